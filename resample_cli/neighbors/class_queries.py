"""Queries about the classes of a row's nearest neighbors."""

from collections.abc import Iterator

import numpy as np

from resample_cli.neighbors.duplicates import find_first_duplicates, limit_duplicates
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kernels.pairs import Pairs, concat_pairs, select_nearest
from resample_cli.neighbors.search import (
    find_nearest_neighbors,
    iter_nearest_pairs,
    iter_neighbor_indices,
)
from resample_cli.utils.arrays import BoolArray, IntArray, find_unique
lazy from resample_cli.neighbors.pruning.pruner import prune_queries

ISOLATION_SAMPLE_SIZE = 32  # where classes overlap, one of the first few rows shows it


def count_other_class_neighbors(
    features: FeatureMatrix, labels: IntArray, query_indices: IntArray, k: int
) -> IntArray:
    """Return, for each of `query_indices`, how many of its `k` neighbors have another label."""
    counts = np.empty(len(query_indices), np.int64)
    all_indices = np.arange(len(features))
    for batch, neighbors in iter_neighbor_indices(features, query_indices, all_indices, k):
        counts[batch] = (labels[neighbors] != labels[query_indices[batch], None]).sum(axis=1)
    return counts


def is_class_isolated(
    features: FeatureMatrix, labels: IntArray, class_indices: IntArray, k: int
) -> bool:
    """Return whether all `k` neighbors of every row at `class_indices` are of that row's class."""
    k = min(k, len(class_indices) - 1)
    return not any(
        count_other_class_neighbors(features, labels, query_indices, k).any()
        for query_indices in (class_indices[:ISOLATION_SAMPLE_SIZE], class_indices)
    )


def find_misclassified_rows(
    features: FeatureMatrix,
    labels: IntArray,
    query_indices: IntArray,
    k: int,
    min_other_class_count: int,
) -> IntArray:
    """Return the `query_indices` with `min_other_class_count` or more other-class neighbors.

    Each row has `k` neighbors. Only the rows that pruning cannot rule out are searched.
    """
    # Pruning runs on k + 1 rows of each set of duplicates, since more would prove nothing more.
    first_duplicates = find_first_duplicates(features, labels)
    reduced_indices = limit_duplicates(first_duplicates, np.arange(len(features)), k + 1)
    unresolved = prune_queries(
        features.take(reduced_indices),
        labels[reduced_indices],
        np.searchsorted(reduced_indices, find_unique(first_duplicates[query_indices])),
        same_class_count=k - min_other_class_count + 1,
        other_class_count=min_other_class_count,
    )
    is_unresolved = np.zeros(len(features), bool)
    is_unresolved[reduced_indices[unresolved]] = True
    candidates = query_indices[is_unresolved[first_duplicates[query_indices]]]
    other_class_counts = count_other_class_neighbors(features, labels, candidates, k)
    return candidates[other_class_counts >= min_other_class_count]


def mark_tomek_links(features: FeatureMatrix, labels: IntArray) -> BoolArray:
    """Return a mask of the rows in a Tomek link.

    A link is two rows with different `labels` such that no row is strictly nearer to either.
    """
    # Two rows stand for each set of duplicates, and the others get the result of the first.
    first_duplicates = find_first_duplicates(features, labels)
    reduced_indices = limit_duplicates(first_duplicates, np.arange(len(features)), 2)
    is_linked = np.zeros(len(features), bool)
    features, labels = features.take(reduced_indices), labels[reduced_indices]

    # Every link has a row outside the largest class, so only those rows are queries.
    query_indices: IntArray = np.flatnonzero(labels != np.bincount(labels).argmax())
    query_indices = prune_queries(features, labels, query_indices, same_class_count=1)
    candidate_blocks = [
        pairs.take(labels[pairs.query_indices] != labels[pairs.reference_indices])
        for pairs in _iter_nearest_with_ties(features, query_indices)
    ]
    if candidate_blocks:
        links = _select_mutual_pairs(features, concat_pairs(candidate_blocks))
        is_linked[reduced_indices[links.query_indices]] = True
        is_linked[reduced_indices[links.reference_indices]] = True
    return is_linked[first_duplicates]


def _iter_nearest_with_ties(features: FeatureMatrix, query_indices: IntArray) -> Iterator[Pairs]:
    """Yield blocks that pair each query with every other row at its smallest distance."""
    queries = features.take(query_indices)
    for block, pairs in iter_nearest_pairs(queries, features, 2, keep_ties=True):
        block_indices = query_indices[block]
        without_self = pairs.take(block_indices[pairs.query_indices] != pairs.reference_indices)
        nearest = select_nearest(without_self, features.tie_break_ranks, 1, keep_ties=True)
        yield nearest._replace(query_indices=block_indices[nearest.query_indices])


def _select_mutual_pairs(features: FeatureMatrix, pairs: Pairs) -> Pairs:
    """Return the `pairs` in which no row is nearer to the reference row than the query is."""
    reference_indices, inverse = np.unique(pairs.reference_indices, return_inverse=True)
    nearest = find_nearest_neighbors(features, reference_indices, np.arange(len(features)), 1)
    return pairs.take(pairs.squared_distances == nearest.squared_distances[inverse, 0])
