"""Random over-sampling."""

from numpy.random import Generator

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.result import SamplerResult, SyntheticRows
from resample_cli.samplers.strategy import SamplingStrategy, grow_classes
from resample_cli.utils.arrays import IntArray


def repeat_random_rows(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, rng: Generator
) -> SamplerResult:
    """Repeat rows of the classes that `strategy` grows, drawn with replacement."""

    def draw_repeats(class_indices: IntArray, synthetic_count: int) -> SyntheticRows:
        return SyntheticRows.from_repeats(features, rng.choice(class_indices, synthetic_count))

    return grow_classes(features, labels, strategy, draw_repeats)
