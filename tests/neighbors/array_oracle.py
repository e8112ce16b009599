"""Degenerate arrays, and their neighbors as computed from the full distance matrix."""

from typing import NamedTuple

import numpy as np
from brute_force import make_degenerate_table

from resample_cli.neighbors.config import DEFAULT_SEARCH_CONFIG
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.tie_breaking import assign_tie_break_ranks


class Problem(NamedTuple):
    features: FeatureMatrix
    labels: np.ndarray
    squared_distances: np.ndarray


def make_problem(shape, seed, row_count, search_config=DEFAULT_SEARCH_CONFIG):
    """Return the degenerate data of `shape`, with seeded tie-break ranks and all its distances."""
    frame, options = make_degenerate_table(shape, seed, row_count)
    labels = frame.pop("y").to_numpy()
    for name in options["category"]:
        frame[name] = frame[name].factorize()[0]
    X = frame.to_numpy(float)
    arguments = {
        "standardize": options["scale"] == "standard",
        "categorical_columns": frame.columns.get_indexer(options["category"]),
    }
    features = FeatureMatrix.from_array(X, search_config=search_config, **arguments)
    return Problem(
        assign_tie_break_ranks(features, labels, seed=0),
        labels,
        compute_distance_matrix(X, **arguments),
    )


def compute_distance_matrix(X, standardize=True, categorical_columns=()):
    """Return the squared distances between all rows of `X`, by the definition in the manual."""
    numeric_distances, mismatches = np.zeros((2, len(X), len(X)))
    for index, column in enumerate(X.T):
        is_missing = np.isnan(column)
        values = column[~is_missing]
        if index in categorical_columns:
            mismatches += (column[:, None] != column) & ~(is_missing[:, None] & is_missing)
            continue
        mismatches += is_missing[:, None] != is_missing
        if len(set(values)) > 1:
            imputed = np.where(is_missing, np.median(values), column)
            scale = np.nanstd(column) if standardize else 1
            numeric_distances += ((imputed[:, None] - imputed) / scale) ** 2
    return numeric_distances + mismatches


def find_expected_neighbors(
    squared_distances, tie_break_ranks, query_indices, reference_indices, k
):
    """Return each query's `k` nearest other `reference_indices`, with ties broken by rank."""
    by_rank = reference_indices[np.argsort(tie_break_ranks[reference_indices])]
    distances = squared_distances[np.ix_(query_indices, by_rank)]
    distances[query_indices[:, None] == by_rank] = np.inf
    return by_rank[np.argsort(distances, axis=1, kind="stable")[:, :k]]


def make_overlapping_classes(class_sizes=(200, 40), column_count=3, separation=0.5):
    """Return the values and the labels of shuffled Gaussian classes, without ties."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    return rng.normal(size=(len(labels), column_count)) + separation * labels[:, None], labels
