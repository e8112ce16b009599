"""Under-sampling by k-means."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kmeans import fit_kmeans
from resample_cli.samplers.generation import derive_rows
from resample_cli.samplers.postprocessor import NO_POSTPROCESSING, Postprocessor
from resample_cli.samplers.result import SamplerResult, SyntheticRows
from resample_cli.samplers.strategy import SamplingStrategy, find_classes_to_reduce, reduce_classes
from resample_cli.utils.arrays import FloatArray, IntArray


def apply_cluster_centroids(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    keep: str,
    postprocessor: Postprocessor = NO_POSTPROCESSING,
) -> SamplerResult:
    """Replace each class that `strategy` reduces by as many k-means centroids as its target count.

    With `keep="nearest"`, the real row nearest to each centroid is kept in its place.
    """

    def select_central_rows(class_indices: IntArray, cluster_count: int) -> IntArray:
        return fit_kmeans(features.take(class_indices), cluster_count, rng).find_central_rows()

    def generate_centroids(class_indices: IntArray, cluster_count: int) -> SyntheticRows:
        class_features = features.take(class_indices)
        clusters = fit_kmeans(class_features, cluster_count, rng)
        class_postprocessor = postprocessor.fit_class(class_features, labels[class_indices[0]])
        compute_means = partial(_compute_cluster_means, clusters.cluster_of_row, cluster_count)
        columns = class_postprocessor.mask_point_masses(class_features.load_continuous())
        means = np.reshape([compute_means(column) for column in columns], (-1, cluster_count))
        target_means = compute_means(class_features.load_targets()) if features.has_target else None

        def set_means(values: FloatArray, block: slice) -> None:
            continuous = values[: len(means)]
            np.copyto(continuous, means[:, block], where=~np.isnan(continuous))
            if target_means is not None:
                values[-1] = target_means[block]

        base_indices = class_indices[clusters.find_central_rows()]
        return derive_rows(features, base_indices, set_means, class_postprocessor)

    if keep == "nearest":
        return reduce_classes(labels, strategy, select_central_rows)
    reduced = find_classes_to_reduce(labels, strategy)
    centroids = [generate_centroids(indices, target_count) for indices, target_count in reduced]
    result = SamplerResult.from_removed(len(labels), *(indices for indices, _ in reduced))
    return replace(result, synthetic=SyntheticRows.from_parts(centroids)) if centroids else result


def _compute_cluster_means(
    cluster_of_row: IntArray, cluster_count: int, values: FloatArray
) -> FloatArray:
    """Return the mean of `values` in each cluster, ignoring NaN; 0 where a cluster has no value."""
    is_present = ~np.isnan(values)
    clusters = cluster_of_row[is_present]
    sizes = np.bincount(clusters, minlength=cluster_count).clip(1)
    means: FloatArray = np.bincount(clusters, values[is_present], cluster_count) / sizes
    return means
