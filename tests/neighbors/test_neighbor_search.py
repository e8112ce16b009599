"""Every kernel gives the result of the full distance matrix, and the planner picks a fast one."""

import numpy as np
import pytest
from array_oracle import find_expected_neighbors, make_overlapping_classes, make_problem
from brute_force import SHAPES

from resample_cli.neighbors import duplicates
from resample_cli.neighbors.class_queries import find_misclassified_rows, mark_tomek_links
from resample_cli.neighbors.config import SearchConfig
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.planning import estimate_search_cost, plan_search
from resample_cli.neighbors.search import compute_mean_distances, find_nearest_neighbors
from resample_cli.runtime.context import open_context

TINY_MEMORY = 200_000  # in bytes, which forces many small blocks


@pytest.mark.parametrize(("seed", "k"), [(0, 1), (1, 3), (2, 5), (3, 40)])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("algorithm", "memory"),
    [
        ("brute_force", None),
        ("brute_force", TINY_MEMORY),
        ("kd_tree", None),
        ("inverted_file", None),
        ("inverted_file", TINY_MEMORY),
    ],
)
def test_kernel_finds_the_exact_neighbors(algorithm, memory, shape, seed, k):
    config = SearchConfig(algorithm, cluster_count=12)
    features, _, distances = make_problem(shape, seed, 400, config)
    query_indices, reference_indices = np.arange(0, 400, 3), np.arange(100, 400)

    with open_context(jobs=3, memory=memory):
        neighbors = find_nearest_neighbors(features, query_indices, reference_indices, k)

    expected = find_expected_neighbors(
        distances, features.tie_break_ranks, query_indices, reference_indices, k
    )
    np.testing.assert_array_equal(neighbors.indices, expected)
    np.testing.assert_allclose(
        neighbors.squared_distances, distances[query_indices[:, None], expected], rtol=1e-12
    )


@pytest.mark.parametrize(
    ("algorithm", "shape", "farthest", "expected_kernel"),
    [
        ("auto", "smooth", False, "search_brute_force"),
        ("brute_force", "smooth", False, "search_brute_force"),
        ("kd_tree", "smooth", False, "search_kd_tree"),
        ("inverted_file", "smooth", False, "search_inverted_file"),
        ("kd_tree", "categories", False, "search_brute_force"),
        ("inverted_file", "smooth", True, "search_brute_force"),
    ],
)
def test_plan_uses_the_configured_kernel_where_it_applies(
    algorithm, shape, farthest, expected_kernel
):
    features = make_problem(shape, 0, 100, SearchConfig(algorithm)).features
    kernel = plan_search(features, features, 3, farthest).kernel
    assert getattr(kernel, "func", kernel).__name__ == expected_kernel


@pytest.mark.parametrize("factor", [1e-140, 1e-30, 1e30, 1e140])
@pytest.mark.parametrize("standardize", [True, False])
def test_magnitudes_beyond_float32_change_no_result(factor, standardize):
    X, labels = make_overlapping_classes()
    majority, minority = np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)

    def run_queries(values):
        features = FeatureMatrix.from_array(values, standardize)
        mean_distances = compute_mean_distances(features, majority, minority, 3, farthest=True)
        return [
            find_misclassified_rows(features, labels, majority, 3, 2).tolist(),
            mark_tomek_links(features, labels).tolist(),
            np.argsort(mean_distances).tolist(),
        ]

    assert run_queries(X * factor) == run_queries(X)


def test_colliding_hashes_do_not_merge_rows(monkeypatch):
    X, labels = make_overlapping_classes()
    features, indices = FeatureMatrix.from_array(X), np.arange(len(X))
    expected = find_misclassified_rows(features, labels, indices, 3, 2).tolist()
    monkeypatch.setattr(duplicates, "mix_hashes", lambda hashes, _: hashes)  # all rows collide
    assert duplicates.find_first_duplicates(features).tolist() == indices.tolist()
    assert find_misclassified_rows(features, labels, indices, 3, 2).tolist() == expected


def compute_relative_cost(features):
    """Return the planner's cost of a search among all rows, where brute force costs 1."""
    return estimate_search_cost(features, features, 4) / len(features)


def test_planner_indexes_clustered_rows_but_not_noise():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(20_000, 20))
    clustered = noise + 20 * rng.normal(size=(40, 20))[rng.integers(40, size=20_000)]
    assert compute_relative_cost(FeatureMatrix.from_array(clustered)) < 0.3
    assert compute_relative_cost(FeatureMatrix.from_array(noise)) == 1


def test_planner_does_not_index_rows_that_only_high_cardinality_features_cluster():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(20_000, 3))
    codes = rng.integers(200, size=(200, 8))[rng.integers(200, size=20_000)]
    features = FeatureMatrix.from_array(np.hstack([codes, numbers]), categorical_columns=range(8))
    assert compute_relative_cost(features) == 1
