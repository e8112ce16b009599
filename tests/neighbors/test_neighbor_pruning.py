"""Pruning drops most rows that their own class surrounds, and never any other row."""

from dataclasses import replace

import numpy as np
import pytest
from array_oracle import (
    compute_distance_matrix,
    find_expected_neighbors,
    make_overlapping_classes,
    make_problem,
)
from brute_force import SHAPES

from resample_cli.neighbors.class_queries import (
    count_other_class_neighbors,
    find_misclassified_rows,
)
from resample_cli.neighbors.config import SearchConfig
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.pruning.polylines import fit_polyline
from resample_cli.neighbors.pruning.pruner import prune_queries
from resample_cli.runtime.context import open_context
from resample_cli.samplers.over_sampling.smote import apply_smote
from resample_cli.samplers.strategy import SamplingStrategy

# These run, on a small table, the passes that only pay on a large one.
LARGE_TABLE_PASSES = SearchConfig(
    min_rows_for_setup=20,
    max_central_pass_coordinates=0,
    max_untested_cost_fraction=1,
    central_row_count=2,
    min_class_size_for_index=0,
    min_queries_for_index=0,
    min_queries_for_probing=0,
)
CONFIGS = {
    "default": SearchConfig(),
    "exact radii": LARGE_TABLE_PASSES,
    "k-NN radii": replace(LARGE_TABLE_PASSES, force_knn_radii=True, cluster_count=8),
}


@pytest.mark.parametrize(
    ("seed", "k", "min_other_class_count"), [(0, 1, 1), (1, 3, 2), (2, 3, 1), (3, 4, 3), (4, 7, 4)]
)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("config_name", CONFIGS)
def test_misclassified_rows_are_those_of_the_full_matrix(
    config_name, shape, seed, k, min_other_class_count
):
    features, labels, distances = make_problem(shape, seed, 500, CONFIGS[config_name])
    indices = np.arange(500)

    with open_context(jobs=2):
        misclassified = find_misclassified_rows(features, labels, indices, k, min_other_class_count)

    neighbors = find_expected_neighbors(distances, features.tie_break_ranks, indices, indices, k)
    other_class_counts = (labels[neighbors] != labels[:, None]).sum(axis=1)
    assert misclassified.tolist() == indices[other_class_counts >= min_other_class_count].tolist()


def make_oversampled_classes(class_sizes, per_minority_row, decimal_places):
    """Return the values and labels of two overlapping classes, followed by their SMOTE rows."""
    X, labels = make_overlapping_classes(class_sizes, separation=1)
    X = X.round(decimal_places)
    strategy = SamplingStrategy.from_labels(labels, per_minority_row=per_minority_row)
    rng = np.random.default_rng(0)
    synthetic = apply_smote(FeatureMatrix.from_array(X), labels, strategy, rng, k=5).synthetic
    return (
        np.vstack([X, synthetic.features.load_values().T.round(decimal_places)]),
        np.append(labels, labels[synthetic.base_indices]),
    )


@pytest.mark.parametrize("decimal_places", [2, 8])
def test_misclassified_smote_rows_are_those_of_the_full_matrix(decimal_places):
    X, labels = make_oversampled_classes((600, 6), 150, decimal_places)
    features = FeatureMatrix.from_array(X, search_config=LARGE_TABLE_PASSES)
    indices = np.arange(len(X))

    misclassified = find_misclassified_rows(features, labels, indices, 3, 1)

    neighbors = find_expected_neighbors(compute_distance_matrix(X), indices, indices, indices, 3)
    expected = indices[(labels[neighbors] != labels[:, None]).any(axis=1)]
    assert len(expected) > 10
    assert misclassified.tolist() == expected.tolist()


@pytest.mark.parametrize("decimal_places", [1, 2, 8])
def test_polyline_of_smote_rows_bounds_every_distance_from_below(decimal_places):
    X, _ = make_oversampled_classes((90, 10), 590, decimal_places)
    X[3500, 0] = 1e20  # a step that would absorb all later ones in a cumulative sum

    polyline = fit_polyline(FeatureMatrix.from_array(X, standardize=False), max_chord_length=1.0)

    for point in X[:100:3]:
        squared_distances = np.square(X - point).sum(axis=1)
        at_endpoints = np.minimum(
            squared_distances[polyline.start_indices], squared_distances[polyline.end_indices]
        )
        chord_bounds = np.sqrt((at_endpoints - polyline.chord_corrections).clip(0))
        assert (chord_bounds - polyline.offsets <= np.sqrt(squared_distances)).all()
    assert polyline.chord_corrections.max() <= 0.26
    if decimal_places > 1:  # coarser rounding leaves no lines
        assert len(polyline.vertex_indices) < len(X) / 4


@pytest.mark.parametrize("decimal_places", [1, 6])
def test_pruning_drops_most_clustered_rows_and_no_misclassified_row(decimal_places):
    rng, row_count = np.random.default_rng(0), 24_000
    centers = 3 * rng.normal(size=(30, 6))
    clusters = rng.integers(30, size=row_count)
    numbers = (centers[clusters] + 0.3 * rng.normal(size=(row_count, 6))).round(decimal_places)
    labels = ((clusters < 10) ^ (rng.random(row_count) < 0.02)).astype(int)
    X = np.column_stack([numbers, rng.integers(20, size=row_count)])
    features = FeatureMatrix.from_array(X, categorical_columns=[6])
    query_indices = np.flatnonzero(labels == 0)

    unresolved = prune_queries(
        features, labels, query_indices, same_class_count=2, other_class_count=2
    )

    sample = query_indices[::8]
    misclassified = sample[count_other_class_neighbors(features, labels, sample, 3) >= 2]
    assert len(misclassified) > 10
    assert np.isin(misclassified, unresolved).all()
    assert len(unresolved) < len(query_indices) / 10
