"""The objects that version 0.3.0 pickled load and work."""

import pickle
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from resample_cli import ResampledClassifier, Result, Sampler

# The pickles hold no model or frame, so that they do not depend on the version of a library.
DATA_DIRECTORY = Path(__file__).with_name("data")


def test_a_stored_classifier_and_its_sampler_keep_their_parameters():
    stored = pickle.loads((DATA_DIRECTORY / "classifier-0.3.0.pkl").read_bytes())
    assert type(stored) is ResampledClassifier
    assert stored.sampler.get_params() == Sampler("random-under", ratio=0.5, seed=3).get_params()
    X, y = np.random.default_rng(0).normal(size=(100, 2)), np.arange(100) < 10
    fitted = clone(stored).set_params(model=LogisticRegression()).fit(X, y)
    assert np.bincount(y[fitted.sampler_.sample_indices_]).tolist() == [20, 10]


def test_a_stored_result_keeps_its_fields():
    stored = pickle.loads((DATA_DIRECTORY / "result-0.3.0.pkl").read_bytes())
    assert type(stored) is Result
    assert (stored.train, stored.report, stored.removed) == ("train", {"seed": 0}, "removed")
    assert (stored.folds[0].train, stored.folds[0].valid) == ("fit", "held out")
