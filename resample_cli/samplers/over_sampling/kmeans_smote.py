"""k-means SMOTE (Douzas et al. 2018)."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.random import Generator

from resample_cli.neighbors.class_queries import is_class_isolated
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kmeans import compute_scatter, fit_kmeans
from resample_cli.samplers.over_sampling.interpolation import Interpolator
from resample_cli.samplers.postprocessor import (
    NO_POSTPROCESSING,
    Postprocessor,
)
from resample_cli.samplers.result import SamplerResult, SyntheticRows
from resample_cli.samplers.strategy import (
    SamplingStrategy,
    apportion_count,
    grow_classes,
    limit_option,
)
from resample_cli.utils.arrays import IntArray


def apply_kmeans_smote(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    k: int,
    clusters: int,
    threshold: float | None = None,
    categories: str | None = None,
    postprocessor: Postprocessor = NO_POSTPROCESSING,
) -> SamplerResult:
    """Run SMOTE with `k` neighbors inside the k-means `clusters` in which a class is frequent.

    A cluster qualifies if the class's fraction of it reaches `threshold`, by default twice its
    fraction of all rows and at most 0.5. Sparse clusters get more rows.
    """
    interpolator = Interpolator(
        features, labels, strategy.classes, rng, k, categories, postprocessor
    )

    @cache
    def assign_clusters() -> IntArray:
        return fit_kmeans(
            features, limit_option("clusters", clusters, len(labels)), rng
        ).cluster_of_row

    def generate_rows(class_indices: IntArray, synthetic_count: int) -> SyntheticRows:
        if is_class_isolated(features, labels, class_indices, k):
            cause = "no row is near another class"
            return interpolator.generate_fallback(class_indices, synthetic_count, cause)
        cluster_sizes, cluster_of_row = (
            np.bincount(assign_clusters()),
            assign_clusters()[class_indices],
        )
        class_counts = np.bincount(cluster_of_row, minlength=len(cluster_sizes))
        min_fraction = threshold or min(2 * len(class_indices) / len(labels), 0.5)
        qualifies = (class_counts / cluster_sizes >= min_fraction) & (class_counts > 1)
        groups = [class_indices[cluster_of_row == cluster] for cluster in np.flatnonzero(qualifies)]
        if not groups:
            cause = "no cluster reaches the threshold"
            return interpolator.generate_fallback(class_indices, synthetic_count, cause)
        sparsity = np.array(
            [compute_scatter(features.take(group)) / len(group) for group in groups]
        )
        counts = apportion_count(
            synthetic_count, sparsity if sparsity.any() else np.ones(len(groups)), rng
        )
        max_k = interpolator.limit_neighbor_count(class_indices)
        parts = [
            replace(interpolator, k=min(max_k, len(group) - 1)).generate_uniformly(group, count)
            for group, count in zip(groups, counts, strict=True)
            if count
        ]
        return SyntheticRows.from_parts(parts)

    return grow_classes(features, labels, strategy, generate_rows)
