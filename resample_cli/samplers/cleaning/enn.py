"""Edited nearest neighbors (ENN), and the cleaners that are built on it."""

import numpy as np
from numpy.random import Generator

from resample_cli.neighbors.class_queries import find_misclassified_rows
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.search import iter_neighbor_indices
from resample_cli.samplers.result import SamplerResult
from resample_cli.samplers.strategy import SamplingStrategy, limit_option
from resample_cli.utils.arrays import IntArray


def apply_enn(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    k: int,
    vote: str,
) -> SamplerResult:
    """Remove the rows of cleaned classes that their `k` neighbors misclassify (Wilson 1972).

    With `vote="majority"` most neighbors must be of another class, and with `"all"` any one.
    """
    return SamplerResult.from_removed(
        len(labels), _find_misclassified(features, labels, strategy, k, vote)
    )


def apply_repeated_enn(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    k: int,
    vote: str,
) -> SamplerResult:
    """Repeat `apply_enn` with `k` and `vote` until it removes no row (Tomek 1976)."""
    kept = np.arange(len(labels))
    while len(removed := _find_misclassified(features.take(kept), labels[kept], strategy, k, vote)):
        kept = np.delete(kept, removed)
    return SamplerResult(kept)


def apply_all_knn(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    k: int,
    vote: str,
) -> SamplerResult:
    """Run `apply_enn` with 1, 2, ... `k` neighbors, each on the rows left so far (Tomek 1976)."""
    kept = np.arange(len(labels))
    for neighbor_count in range(1, limit_option("k", k, len(labels) - 1) + 1):
        removed = _find_misclassified(
            features.take(kept), labels[kept], strategy, neighbor_count, vote
        )
        kept = np.delete(kept, removed)
    return SamplerResult(kept)


def apply_neighborhood_cleaning(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, rng: Generator, *, k: int
) -> SamplerResult:
    """Run `apply_enn`, and clean around the misclassified minority rows (Laurikkala 2001).

    Where most of a minority row's `k` neighbors are of other classes, those are removed too.
    """
    k = limit_option("k", k, len(labels) - 1)
    minority = strategy.classes.minority
    minority_indices, all_indices = np.flatnonzero(labels == minority), np.arange(len(labels))
    outvotes_minority = np.zeros(len(labels), bool)
    for _, neighbors in iter_neighbor_indices(features, minority_indices, all_indices, k):
        is_other_class = labels[neighbors] != minority
        is_misclassified = 2 * is_other_class.sum(axis=1, keepdims=True) > k
        outvotes_minority[neighbors[is_other_class & is_misclassified]] = True
    return SamplerResult.from_removed(
        len(labels),
        _find_misclassified(features, labels, strategy, k, "majority"),
        np.flatnonzero(outvotes_minority & strategy.is_cleaned[labels]),
    )


def _find_misclassified(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, k: int, vote: str
) -> IntArray:
    """Return the indices of the rows of cleaned classes that lose the `vote` of `k` neighbors."""
    if len(labels) < 2:
        return np.empty(0, np.intp)
    k = limit_option("k", k, len(labels) - 1)
    min_other_class_count = 1 if vote == "all" else k // 2 + 1
    query_indices = np.flatnonzero(strategy.is_cleaned[labels])
    return find_misclassified_rows(features, labels, query_indices, k, min_other_class_count)
