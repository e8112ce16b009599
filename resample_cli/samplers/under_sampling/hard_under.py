"""Under-sampling for models that take no weights: keep the rows that a forest misclassifies."""

import numpy as np
from numpy.random import Generator

from resample_cli.models.pilot import estimate_forest_error_rates
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.result import SamplerResult
from resample_cli.samplers.strategy import SamplingStrategy, find_classes_to_reduce
from resample_cli.samplers.under_sampling.unequal_probability import (
    apply_default_fraction,
    compute_inclusion_probabilities,
    draw_systematic_sample,
    mix_with_uniform,
)
from resample_cli.utils.arrays import FloatArray, IntArray

INITIAL_FRACTION = 0.4  # of the target count, drawn uniformly, so that easy regions are covered
ROUND_COUNT = 4
# With these, nearly every row that most trees misclassify is drawn.
ERROR_EXPONENT = 4
UNIFORM_FRACTION = 0.05


def keep_hard_rows(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, rng: Generator
) -> SamplerResult:
    """Keep a uniform sample, and then in rounds the rows that a forest of those misclassifies."""
    reduced = find_classes_to_reduce(labels, apply_default_fraction(strategy, labels))
    is_kept = np.ones(len(labels), bool)
    for class_indices, target_count in reduced:
        initial_count = max(round(INITIAL_FRACTION * target_count), 1)
        is_kept[class_indices] = False
        is_kept[rng.choice(class_indices, initial_count, replace=False)] = True
    error_rates = np.zeros(len(labels))
    for rounds_left in range(ROUND_COUNT if reduced else 0, 0, -1):
        kept, remaining = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
        error_rates[remaining] = estimate_forest_error_rates(
            features, labels, len(strategy.classes), kept, remaining, rng
        )
        for class_indices, target_count in reduced:
            candidates = class_indices[~is_kept[class_indices]]
            shortfall = target_count - (len(class_indices) - len(candidates))
            if draw_count := shortfall // rounds_left:
                is_kept[candidates[_draw_by_error(error_rates[candidates], draw_count, rng)]] = True
    return SamplerResult(np.flatnonzero(is_kept))


def _draw_by_error(error_rates: FloatArray, draw_count: int, rng: Generator) -> IntArray:
    """Return the indices of `draw_count` rows, drawn mostly where `error_rates` are high."""
    scores = mix_with_uniform(error_rates**ERROR_EXPONENT, UNIFORM_FRACTION)
    probabilities = compute_inclusion_probabilities(scores, draw_count)
    return draw_systematic_sample(probabilities, rng.permutation(len(error_rates)), rng)
