"""Random under-sampling."""

from numpy.random import Generator

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.result import SamplerResult
from resample_cli.samplers.strategy import SamplingStrategy, reduce_classes
from resample_cli.utils.arrays import IntArray


def keep_random_rows(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, rng: Generator
) -> SamplerResult:
    """Keep a uniform sample, without replacement, of each class that `strategy` reduces."""

    def draw_rows(class_indices: IntArray, target_count: int) -> IntArray:
        return rng.choice(len(class_indices), target_count, replace=False)

    return reduce_classes(labels, strategy, draw_rows)
