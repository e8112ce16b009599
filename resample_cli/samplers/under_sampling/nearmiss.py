"""NearMiss: keep the majority rows that lie near the minority (Mani and Zhang 2003)."""

import math

import numpy as np
from numpy.random import Generator

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.search import compute_mean_distances, find_best_neighbor_ranks
from resample_cli.samplers.result import SamplerResult
from resample_cli.samplers.strategy import (
    SamplingStrategy,
    limit_option,
    reduce_classes,
    select_lowest_scores,
)
from resample_cli.utils.arrays import IntArray


def apply_nearmiss_1(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, rng: Generator, *, k: int
) -> SamplerResult:
    """Keep the rows with the smallest mean distance to their `k` nearest minority rows."""
    return _keep_by_mean_distance(features, labels, strategy, k, farthest=False)


def apply_nearmiss_2(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, rng: Generator, *, k: int
) -> SamplerResult:
    """Keep the rows with the smallest mean distance to their `k` farthest minority rows."""
    return _keep_by_mean_distance(features, labels, strategy, k, farthest=True)


def apply_nearmiss_3(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, rng: Generator
) -> SamplerResult:
    """Keep each minority row's nearest row, then its second nearest, up to the target count.

    With `strategy.per_minority_row`, keep exactly that many neighbors of each minority row.
    """
    classes, neighbor_count = strategy.classes, strategy.per_minority_row
    minority_indices = np.flatnonzero(labels == classes.minority)

    def select_by_rank(class_indices: IntArray, target_count: int) -> IntArray:
        rank_limit = 2 * math.ceil(target_count / len(minority_indices))
        while True:  # minority rows share neighbors, so the first limit may reach too few rows
            ranks, squared_distances = find_best_neighbor_ranks(
                features, minority_indices, class_indices, rank_limit
            )
            reached = np.flatnonzero(ranks < rank_limit)
            if len(reached) >= target_count:
                tie_break_ranks = features.tie_break_ranks[class_indices[reached]]
                order = np.lexsort((tie_break_ranks, squared_distances[reached], ranks[reached]))
                return reached[order[:target_count]]
            rank_limit *= 4

    if neighbor_count is None:
        return reduce_classes(labels, strategy, select_by_rank)
    removed = []
    for label in np.flatnonzero(classes.count_rows(labels)).tolist():
        if label != classes.minority and not classes.is_rare[label]:
            class_indices = np.flatnonzero(labels == label)
            ranks, _ = find_best_neighbor_ranks(
                features, minority_indices, class_indices, neighbor_count
            )
            removed.append(class_indices[ranks >= neighbor_count])
    return SamplerResult.from_removed(len(labels), *removed)


def _keep_by_mean_distance(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, k: int, farthest: bool
) -> SamplerResult:
    """Keep the rows that are closest to their `k` nearest, or `farthest`, minority rows."""
    minority = strategy.classes.minority
    minority_indices = np.flatnonzero(labels == minority)

    def select_closest(class_indices: IntArray, target_count: int) -> IntArray:
        # A minority row is not its own neighbor.
        max_k = len(minority_indices) - int(labels[class_indices[0]] == minority)
        neighbor_count = limit_option("k", k, max_k, strategy.classes.describe_class(minority))
        distances = compute_mean_distances(
            features, class_indices, minority_indices, neighbor_count, farthest
        )
        return select_lowest_scores(
            distances, features.tie_break_ranks[class_indices], target_count
        )

    return reduce_classes(labels, strategy, select_closest)
