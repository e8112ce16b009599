"""On large tables, the cleaners and NearMiss keep the rows that imbalanced-learn keeps."""

import numpy as np
import pytest
from imblearn import under_sampling
from support import find_kept_indices, make_blobs, run_sampler

from resample_cli import Sampler


@pytest.mark.parametrize(
    ("sampler", "oracle"),
    [
        ("tomek", under_sampling.TomekLinks()),
        ("enn", under_sampling.EditedNearestNeighbours(kind_sel="mode")),
        ("enn:vote=all", under_sampling.EditedNearestNeighbours()),
        ("nearmiss-1", under_sampling.NearMiss(version=1)),
        ("nearmiss-2", under_sampling.NearMiss(version=2)),
    ],
)
@pytest.mark.parametrize(("class_sizes", "column_count"), [((9000, 200), 20), ((3000, 1500), 4)])
def test_sampler_keeps_the_same_rows_as_imbalanced_learn(
    sampler, oracle, class_sizes, column_count
):
    frame = make_blobs(class_sizes, column_count, apart=0.4)
    oracle.fit_resample(frame.drop(columns="y"), frame["y"])
    assert find_kept_indices(frame, sampler, scale="none") == sorted(oracle.sample_indices_)
    estimator = Sampler(sampler, scale="none", infer_roles=False)
    estimator.fit(frame.drop(columns="y").to_numpy(), frame["y"])
    assert estimator.sample_indices_.tolist() == sorted(oracle.sample_indices_)


@pytest.mark.parametrize("column_count", [3, 25])
@pytest.mark.parametrize(
    ("cleaner", "oracle"),
    [
        ("enn", under_sampling.EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode")),
        ("tomek", under_sampling.TomekLinks(sampling_strategy="all")),
    ],
)
def test_pruned_cleaning_after_smote_matches_imbalanced_learn(cleaner, oracle, column_count):
    frame = make_blobs((5000, 12), column_count, apart=0.3)
    oversampled = run_sampler(frame, "smote", scale="none").train
    oracle.fit_resample(oversampled.drop(columns="y"), oversampled["y"])
    cleaned = run_sampler(frame, f"smote+{cleaner}", scale="none").train
    assert np.array_equal(cleaned, oversampled.iloc[np.sort(oracle.sample_indices_)])
