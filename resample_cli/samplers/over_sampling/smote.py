"""SMOTE, and the variants that choose their base rows by the classes of their neighbors."""

import numpy as np
from numpy.random import Generator

from resample_cli.neighbors.class_queries import count_other_class_neighbors
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.search import iter_neighbor_indices
from resample_cli.samplers.over_sampling.interpolation import Interpolator
from resample_cli.samplers.postprocessor import NO_POSTPROCESSING, Postprocessor
from resample_cli.samplers.result import SamplerResult, SyntheticRows
from resample_cli.samplers.strategy import SamplingStrategy, grow_classes, limit_option
from resample_cli.utils.arrays import IntArray


def apply_smote(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    k: int,
    categories: str | None = None,
    postprocessor: Postprocessor = NO_POSTPROCESSING,
) -> SamplerResult:
    """Add rows between each row and its `k` nearest neighbors in its class (Chawla et al. 2002).

    `categories` says where categorical values come from: "parent", the base row, or "vote".
    """
    interpolator = Interpolator(
        features, labels, strategy.classes, rng, k, categories, postprocessor
    )
    return grow_classes(features, labels, strategy, interpolator.generate_uniformly)


def apply_adasyn(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    k: int,
    categories: str | None = None,
    postprocessor: Postprocessor = NO_POSTPROCESSING,
) -> SamplerResult:
    """Run SMOTE, with more rows where a class is hard to learn (He et al. 2008).

    A row is a base row in proportion to how many of its `k` neighbors are of another class.
    """
    interpolator = Interpolator(
        features, labels, strategy.classes, rng, k, categories, postprocessor
    )

    def generate_rows(class_indices: IntArray, synthetic_count: int) -> SyntheticRows:
        other_class_counts = count_other_class_neighbors(
            features, labels, class_indices, min(k, len(labels) - 1)
        )
        if not other_class_counts.any():
            cause = "no row has a neighbor of another class"
            return interpolator.generate_fallback(class_indices, synthetic_count, cause)
        return interpolator.generate_weighted(class_indices, synthetic_count, other_class_counts)

    return grow_classes(features, labels, strategy, generate_rows)


def apply_borderline_smote(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    k: int,
    m: int,
    variant: int,
    categories: str | None = None,
    postprocessor: Postprocessor = NO_POSTPROCESSING,
) -> SamplerResult:
    """Run SMOTE with `k` neighbors from the rows on the class border (Han et al. 2005).

    A row is on the border if at least half of its `m` neighbors, but not all, are of other
    classes. With `variant=2` it also steps toward the nearest of those.
    """
    interpolator = Interpolator(
        features, labels, strategy.classes, rng, k, categories, postprocessor
    )

    def generate_rows(class_indices: IntArray, synthetic_count: int) -> SyntheticRows:
        neighbor_count = limit_option("m", m, len(labels) - 1)
        other_class_counts, nearest_other = np.empty((2, len(class_indices)), np.int64)
        all_indices = np.arange(len(labels))
        for block, neighbors in iter_neighbor_indices(
            features, class_indices, all_indices, neighbor_count
        ):
            is_other_class = labels[neighbors] != labels[class_indices[0]]
            other_class_counts[block] = is_other_class.sum(axis=1)
            nearest_other[block] = neighbors[
                np.arange(len(neighbors)), is_other_class.argmax(axis=1)
            ]
        is_on_border = (neighbor_count <= 2 * other_class_counts) & (
            other_class_counts < neighbor_count
        )
        if not is_on_border.any():
            cause = "no row is on a border with another class"
            return interpolator.generate_fallback(class_indices, synthetic_count, cause)
        return interpolator.generate_weighted(
            class_indices,
            synthetic_count,
            is_on_border,
            other_class_neighbors=nearest_other if variant == 2 else None,
        )

    return grow_classes(features, labels, strategy, generate_rows)
