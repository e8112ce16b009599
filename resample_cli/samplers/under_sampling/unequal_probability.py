"""Sampling with unequal inclusion probabilities, for the samplers that score their rows."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from resample_cli.samplers.strategy import (
    SamplingStrategy,
)
from resample_cli.utils.arrays import FloatArray, IntArray

DEFAULT_KEPT_FRACTION = 0.1
MIN_KEPT_PER_MINORITY_ROW = 4
# Among many classes, reducing one of this size saves no time and lowers its score.
MIN_REDUCED_CLASS_SIZE = 200


def apply_default_fraction(strategy: SamplingStrategy, labels: IntArray) -> SamplingStrategy:
    """Return `strategy` or, if it sets no size, one that keeps a tenth of each majority class.

    With over two classes in `labels`, none is reduced below what the largest one keeps.
    """
    if strategy.has_explicit_sizes:
        return strategy
    classes = strategy.classes
    class_counts = classes.count_rows(labels)
    min_kept_count = MIN_KEPT_PER_MINORITY_ROW * int(class_counts[classes.minority])
    if np.count_nonzero(class_counts[~classes.is_rare]) > 2:
        kept_of_largest = round(DEFAULT_KEPT_FRACTION * class_counts.max())
        min_kept_count = max(min_kept_count, MIN_REDUCED_CLASS_SIZE, kept_of_largest)
    return replace(strategy, kept_fraction=DEFAULT_KEPT_FRACTION, min_kept_count=min_kept_count)


def mix_with_uniform(scores: FloatArray, uniform_fraction: float) -> FloatArray:
    """Return `scores` scaled to a mean of 1, of which `uniform_fraction` is equal for all rows."""
    mixture: FloatArray = (
        scores * ((1 - uniform_fraction) / (scores.mean() or 1)) + uniform_fraction
    )
    return mixture


def compute_inclusion_probabilities(scores: FloatArray, sample_size: int) -> FloatArray:
    """Return probabilities in proportion to `scores`, capped at 1, that sum to `sample_size`."""
    ascending = np.sort(scores)
    highest, remaining_sums = (
        ascending[::-1][:sample_size],
        np.cumsum(ascending)[::-1][:sample_size],
    )
    # With the n highest scores capped, the others share `sample_size - n`. Cap as few as possible.
    factors = (sample_size - np.arange(sample_size)) / remaining_sums
    capped_count = int(np.argmax(highest * factors <= 1))
    probabilities: FloatArray = np.minimum(scores * factors[capped_count], 1)
    return probabilities


def draw_systematic_sample(probabilities: FloatArray, order: IntArray, rng: Generator) -> IntArray:
    """Return the indices of a systematic sample with the given inclusion `probabilities`.

    The probabilities are accumulated in `order`, and a row is drawn at each step of 1 from a
    random start.
    """
    certain, order = np.flatnonzero(probabilities == 1), order[probabilities[order] < 1]
    cumulative = np.cumsum(probabilities[order])
    draw_count = round(float(cumulative[-1])) if len(order) else 0
    if not draw_count:
        return certain
    draws = (rng.random() + np.arange(draw_count)) * (cumulative[-1] / draw_count)
    return np.concatenate([certain, order[np.searchsorted(cumulative, draws)]])
