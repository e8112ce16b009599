"""Which base rows each over-sampler uses, and where its synthetic rows lie."""

from functools import partial

import brute_force
import numpy as np
import pandas as pd
import pytest
from sampler_support import call_sampler, load_matrix, make_blob_arrays, run_chain
from sklearn.svm import SVC

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.generation import interpolate_rows
from resample_cli.samplers.over_sampling.kmeans_smote import apply_kmeans_smote
from resample_cli.samplers.over_sampling.random_over import repeat_random_rows
from resample_cli.samplers.over_sampling.rose import apply_rose
from resample_cli.samplers.over_sampling.smote import (
    apply_adasyn,
    apply_borderline_smote,
    apply_smote,
)
from resample_cli.samplers.over_sampling.svm_smote import apply_svm_smote, find_support_vectors
from resample_cli.samplers.postprocessor import ClassPostprocessor

X, LABELS = make_blob_arrays((300, 40), columns=4, apart=0.9)
DISTANCES = brute_force.DistanceMatrix.from_array(X)
MINORITY_INDICES = np.flatnonzero(LABELS == 1)
SYNTHETIC_COUNT = 300 - 40  # at the default ratio


def generate_rows(sampler_function, **options):
    return call_sampler(sampler_function, X, LABELS, **options).synthetic


def find_same_class_neighbors(base_index, k=5):
    return brute_force.find_nearest(DISTANCES, base_index, MINORITY_INDICES, k)


def find_other_class_neighbors(base_index, k):
    return brute_force.find_other_class_neighbors(DISTANCES, LABELS, range(len(X)), base_index, k)


def recover_interpolations(synthetic, find_neighbors=find_same_class_neighbors):
    """Return the `base`, `neighbor` and `step` of each of the `synthetic` rows, as a frame.

    The last two are missing if the row is on no line from its base row to `find_neighbors(base)`.
    """
    records = []
    for values, base_index in zip(load_matrix(synthetic), synthetic.base_indices, strict=True):
        record = (base_index, None, np.nan)
        for neighbor_index in find_neighbors(base_index):
            column_steps = (values - X[base_index]) / (X[neighbor_index] - X[base_index])
            if np.ptp(column_steps) < 1e-6:
                record = (base_index, neighbor_index, column_steps[0])
        records.append(record)
    return pd.DataFrame(records, columns=["base", "neighbor", "step"])


def count_base_row_uses(synthetic):
    return np.bincount(synthetic.base_indices, minlength=len(X))[MINORITY_INDICES]


def test_smote_steps_uniformly_toward_each_of_k_neighbors():
    synthetic = generate_rows(apply_smote, k=3, strategy={"per_minority_row": 50})
    interpolations = recover_interpolations(synthetic, partial(find_same_class_neighbors, k=3))
    assert interpolations["step"].between(0, 1).all()
    assert abs(np.sort(interpolations["step"]) - np.linspace(0, 1, 2000)).max() < 0.04
    assert (interpolations.groupby("base")["neighbor"].nunique() == 3).all()


def test_smote_uses_base_rows_evenly():
    synthetic = generate_rows(apply_smote, k=5)
    assert set(count_base_row_uses(synthetic)) == {6, 7}
    assert len(synthetic.base_indices) == SYNTHETIC_COUNT


def test_interpolation_moves_each_column_by_the_step():
    synthetic = interpolate_rows(
        FeatureMatrix.from_array([[-12.5, -5], [-10.5, -2.5], [0.25, 0.25]]),
        base_indices=np.array([0]),
        neighbor_indices=np.array([1]),
        steps=np.array([0.7]),
        postprocessor=ClassPostprocessor(),
    )
    assert load_matrix(synthetic).tolist() == [[-11.1, -3.25]]


@pytest.mark.parametrize(("per_row", "expected_count"), [(10, 583), (50, 2703)])
def test_per_row_adds_that_many_rows_for_each_minority_row(per_row, expected_count):
    resampled = run_chain(f"smote:k=4,per-row={per_row}", *make_blob_arrays((28_427, 53)))
    assert resampled.class_counts.tolist() == [28_427, expected_count]


def test_adasyn_uses_base_rows_in_proportion_to_their_other_class_neighbors():
    synthetic = generate_rows(apply_adasyn, k=5)
    hardness = np.array([len(find_other_class_neighbors(row, 5)) for row in MINORITY_INDICES])
    expected_counts = SYNTHETIC_COUNT * hardness / hardness.sum()
    assert abs(count_base_row_uses(synthetic) - expected_counts).max() < 1
    assert recover_interpolations(synthetic)["step"].between(0, 1).all()


def test_borderline_smote_uses_danger_rows_but_not_noise():
    other_class_counts = {row: len(find_other_class_neighbors(row, 10)) for row in MINORITY_INDICES}
    assert set(other_class_counts.values()) >= {4, 5, 10}  # the data tests both bounds
    danger_rows = {row for row, count in other_class_counts.items() if 5 <= count < 10}
    synthetic = generate_rows(apply_borderline_smote, k=5, m=10, variant=1)
    assert set(synthetic.base_indices) == danger_rows
    assert recover_interpolations(synthetic)["step"].between(0, 1).all()


def test_borderline_smote_2_steps_at_most_halfway_to_another_class():
    def find_neighbors(row):
        return find_same_class_neighbors(row) + find_other_class_neighbors(row, 10)[:1]

    synthetic = generate_rows(apply_borderline_smote, k=5, m=10, variant=2)
    interpolations = recover_interpolations(synthetic, find_neighbors)
    steps = interpolations["step"]
    is_same_class = interpolations["neighbor"].isin(MINORITY_INDICES)
    assert steps.between(0, 1).all()
    assert 0.4 < steps[~is_same_class].max() <= 0.5 < steps[is_same_class].max()


def test_svm_smote_interpolates_or_extrapolates_from_support_vectors():
    support_indices = SVC().fit((X - np.median(X, axis=0)) / X.std(axis=0), LABELS).support_
    synthetic = generate_rows(
        apply_svm_smote, k=5, m=10, out_step=0.5, strategy={"per_minority_row": 30}
    )
    minority_support = set(support_indices) & set(MINORITY_INDICES)
    assert set(synthetic.base_indices) == minority_support < set(MINORITY_INDICES)
    steps = recover_interpolations(synthetic)["step"]
    is_outnumbered = np.array(
        [len(find_other_class_neighbors(row, 10)) >= 5 for row in synthetic.base_indices]
    )
    assert steps[is_outnumbered].between(0, 1).all()
    assert steps[~is_outnumbered].between(-0.5, 0).all()
    assert np.count_nonzero(~is_outnumbered) > 20


def test_working_set_finds_the_support_vectors_of_a_full_fit():
    inputs, labels = make_blob_arrays((9000, 120), columns=4, apart=2)
    class_indices = np.flatnonzero(labels)
    expected = np.isin(class_indices, SVC().fit(inputs, labels).support_)
    assert 20 < expected.sum() < 100
    assert (find_support_vectors(inputs, class_indices) == expected).all()


def test_kmeans_smote_uses_only_minority_clusters_and_favors_the_sparse_one():
    rng = np.random.default_rng(0)
    dense_cluster = rng.normal(0, 1, (22, 2))
    sparse_cluster = rng.normal(100, 3, (22, 2))
    majority_cluster = rng.normal(200, 1, (303, 2))
    inputs = np.vstack([dense_cluster, sparse_cluster, majority_cluster])
    labels = np.repeat([1, 0, 1, 0, 1, 0], [20, 2, 20, 2, 3, 300])
    result = call_sampler(apply_kmeans_smote, inputs, labels, k=5, clusters=3)
    first_column = load_matrix(result.synthetic)[:, 0]
    dense_count = np.count_nonzero(abs(first_column) < 5)
    sparse_count = np.count_nonzero(abs(first_column - 100) < 15)
    assert dense_count + sparse_count == 304 - 43
    assert sparse_count > 4 * dense_count > 0


@pytest.mark.parametrize("shrink", [0, 0.3])
def test_rose_noise_has_silverman_bandwidth(shrink):
    synthetic = generate_rows(apply_rose, shrink=shrink, strategy={"target_counts": {1: 8000}})
    noise = load_matrix(synthetic) - X[synthetic.base_indices]
    row_count, column_count = X[MINORITY_INDICES].shape
    silverman_factor = (4 / ((column_count + 2) * row_count)) ** (1 / (column_count + 4))
    bandwidths = silverman_factor * X[MINORITY_INDICES].std(axis=0, ddof=1)
    assert np.allclose(noise.std(axis=0), shrink * bandwidths, rtol=0.06)


def test_random_over_repeats_minority_rows():
    synthetic = generate_rows(repeat_random_rows, strategy={"per_minority_row": 20})
    assert set(synthetic.base_indices) == set(MINORITY_INDICES)
    assert np.array_equal(load_matrix(synthetic), X[synthetic.base_indices])
