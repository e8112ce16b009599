"""`FeatureMatrix.from_array` gives the documented distances, and selections keep its settings."""

import pickle

import numpy as np
import pytest
from array_oracle import compute_distance_matrix, find_expected_neighbors, make_overlapping_classes

from resample_cli.neighbors.config import SearchConfig
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.search import find_nearest_neighbors
from resample_cli.runtime.context import open_context

ROW_COUNT = 60
EXTRA_COLUMNS = {
    "continuous": lambda rng: 1000 * rng.normal(size=ROW_COUNT),
    "partly missing": lambda rng: rng.choice([np.nan, 1, 2, 7], ROW_COUNT),
    "entirely missing": lambda rng: np.full(ROW_COUNT, np.nan),
    "zero": lambda rng: np.zeros(ROW_COUNT),
    "constant with an inexact mean": lambda rng: np.full(ROW_COUNT, 0.1),
    "constant or missing": lambda rng: rng.choice([np.nan, 5], ROW_COUNT),
    "30 values": lambda rng: rng.permutation(ROW_COUNT) // 2 - 7.5,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("categorical_columns", [[], [1], [2, 0, 1]], ids=str)
@pytest.mark.parametrize("extra_column", EXTRA_COLUMNS)
def test_from_array_gives_the_neighbors_of_brute_force(
    extra_column, categorical_columns, standardize
):
    rng = np.random.default_rng(0)
    first_column, last_column = rng.integers(5, size=(2, ROW_COUNT))
    X = np.column_stack([first_column, EXTRA_COLUMNS[extra_column](rng), last_column])
    features = FeatureMatrix.from_array(X, standardize, categorical_columns=categorical_columns)
    indices = np.arange(ROW_COUNT)

    neighbors = find_nearest_neighbors(features, indices, indices, k=7)

    distances = compute_distance_matrix(X, standardize, categorical_columns)
    expected = find_expected_neighbors(distances, indices, indices, indices, k=7)
    np.testing.assert_array_equal(neighbors.indices, expected)
    np.testing.assert_allclose(neighbors.squared_distances, distances[indices[:, None], expected])


def test_from_array_recodes_categorical_columns_and_moves_them_to_the_end():
    X = [[30, 1.5], [np.nan, 2.5], [-4, np.nan], [np.nan, 4.5]]
    features = FeatureMatrix.from_array(X, categorical_columns=[0])
    np.testing.assert_array_equal(features.load_values(), [[1.5, 2.5, np.nan, 4.5], [1, 2, 0, 2]])
    assert features.continuous_count == 1
    assert features.metric.category_counts.tolist() == [3]


def test_loading_for_distances_changes_neither_the_input_nor_the_store():
    X = np.asfortranarray([[1.0, np.nan], [2.0, 5.0], [3.0, 7.0]])
    features = FeatureMatrix.from_array(X)
    assert features.load_for_distances().numbers[1].tolist() == [6, 5, 7]
    assert np.isnan(X[0, 1])
    np.testing.assert_array_equal(features.load_values(), X.T)


def test_search_config_survives_selection_packing_and_pickling():
    config = SearchConfig(algorithm="kd_tree")
    features = FeatureMatrix.from_array(make_overlapping_classes()[0], search_config=config)
    indices = np.array([5, 3, 1])
    with open_context(memory=200_000) as context:
        context.store.store_array(np.zeros((1, 200_000)), context.store.reserve_file(features))
        packed = features.take(indices).pack_rows()
    assert packed.value_store is not features.value_store
    unpickled = pickle.loads(pickle.dumps(features))
    for derived in (packed, features.with_ids(indices), features.fork_store(), unpickled):
        assert derived.search_config == config


def test_distance_of_a_pair_does_not_depend_on_its_batch():
    X, _ = make_overlapping_classes((50, 10), column_count=40)
    rows = FeatureMatrix.from_array(X).load_for_distances()
    left, right = np.arange(30), np.arange(30, 60)
    singly = [rows.compute_squared_distances(left[[i]], rows, right[[i]])[0] for i in range(30)]
    assert singly == rows.compute_squared_distances(left, rows, right).tolist()
