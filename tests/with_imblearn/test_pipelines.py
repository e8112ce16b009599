"""`Sampler` as a step of imbalanced-learn's pipelines and ensembles."""

import numpy as np
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.pipeline import make_pipeline
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags
from support import extract_example, make_blobs

from resample_cli import ResampleError, Sampler

FRAME = make_blobs((250, 50), columns=4)
X = FRAME.drop(columns="y")
Y = FRAME["y"]


class SamplerSubclass(Sampler):
    def fit_resample(self, X, y):
        return super().fit_resample(X, y)


@pytest.mark.parametrize(
    "sampler",
    [
        Sampler("weighted-under"),
        SamplerSubclass("weighted-under", add_weight=True),
        Sampler("smote", add_weight=True),
    ],
)
def test_pipeline_that_would_drop_the_weights_is_rejected(sampler):
    with pytest.raises(ResampleError, match="ResampledClassifier"):
        make_pipeline(sampler, LogisticRegression()).fit(X, Y)


def test_sampler_is_cloned_and_searched_in_a_pipeline():
    frame = make_blobs((400, 30), apart=0.7)
    sampler = Sampler("smote", k=3, carry=["x2"])
    assert clone(sampler).get_params() == sampler.get_params()
    grid = [{"sampler__ratio": [0.1, 1.0]}, {"sampler__sampler": ["enn"]}]
    search = GridSearchCV(
        make_pipeline(sampler, LogisticRegression()),
        grid,
        scoring="recall",
        cv=3,
        error_score="raise",
    )
    search.fit(frame.drop(columns="y"), frame["y"])
    assert search.best_params_ == {"sampler__ratio": 1.0}


def test_each_bagging_member_gets_a_different_random_state():
    ensemble = BalancedBaggingClassifier(
        sampler=Sampler("random-under"), n_estimators=3, random_state=0
    )
    samplers = [member[0] for member in ensemble.fit(X, Y).estimators_]
    assert len({sampler.random_state for sampler in samplers}) == 3
    assert ensemble.score(X, Y) > 0.8


def test_grid_search_ignores_ratio_for_samplers_without_it():
    grid = {"sampler__sampler": ["none", "smote", "enn"], "sampler__ratio": [0.5, 1]}
    search = GridSearchCV(make_pipeline(Sampler(), LogisticRegression()), grid, cv=2)
    assert np.isfinite(search.fit(X, Y).cv_results_["mean_test_score"]).all()


def test_sampler_tags_declare_sample_indices():
    assert get_tags(Sampler()).sampler_tags.sample_indices


def test_python_examples_in_the_manual_run(samples):
    namespace = {}
    for heading in ("`resample`", "`Sampler`", "`ResampledClassifier`", "`compare` and `inspect`"):
        exec(extract_example("docs/python.md", heading, "python"), namespace)
    assert namespace["search"].best_score_ > 0.1
