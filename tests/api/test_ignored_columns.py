"""`Sampler` warns when role inference leaves a column of an array out of distances."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from resample_cli import Sampler

ROW_COUNT = 300
LABELS = np.repeat([0, 1], [240, 60])


@pytest.fixture
def X():
    """A feature, a constant column, an empty column and a row counter."""
    feature = np.random.default_rng(0).normal(size=ROW_COUNT)
    constant, empty = np.ones(ROW_COUNT), np.full(ROW_COUNT, np.nan)
    return np.column_stack([feature, constant, empty, np.arange(ROW_COUNT)])


@pytest.mark.parametrize("convert", [np.asarray, csr_array, np.ndarray.tolist])
@pytest.mark.parametrize("chain", ["smote", "enn", "random-under+tomek"])
def test_the_warning_names_only_the_column_that_varies(X, chain, convert):
    sampler = Sampler(chain)
    with pytest.warns(UserWarning, match=r"columns of X: 3 \([^)]*\)\. .*\[column-ignored\]"):
        sampler.fit_resample(convert(X), LABELS)
    assert "column-ignored" in sampler.report_["warning_names"]


@pytest.mark.parametrize(("parameter", "role"), [("number", "continuous"), ("carry", "carried")])
def test_a_declared_role_prevents_the_warning(X, parameter, role):
    report = Sampler("smote", **{parameter: [3]}).fit(X, LABELS).report_
    assert report["columns"][3]["role"] == role
    assert report["warning_names"] == []


def test_a_sampler_without_distances_does_not_warn(X):
    assert Sampler("random-over").fit(X, LABELS).report_["warning_names"] == []


def test_neither_a_frame_nor_sample_weight_warns(X):
    assert Sampler("smote").fit(pd.DataFrame(X), LABELS).report_["warning_names"] == []
    weights = np.arange(1, ROW_COUNT + 1)
    assert Sampler("smote").fit(X[:, :1], LABELS, weights).report_["warning_names"] == []
