"""Case-control sampling with a pilot model, and the inverse probability weights that undo it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from resample_cli.models.pilot import assign_regions, estimate_other_class_probability
from resample_cli.models.subsampling import compute_max_sample_size
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.result import SamplerResult
from resample_cli.samplers.strategy import SamplingStrategy, find_classes_to_reduce
from resample_cli.samplers.under_sampling.unequal_probability import (
    apply_default_fraction,
    compute_inclusion_probabilities,
    draw_systematic_sample,
    mix_with_uniform,
)
from resample_cli.splitting.splitter import Splitter
from resample_cli.utils.arrays import FloatArray, IntArray
from resample_cli.utils.hashing import argsort_hashes

UNIFORM_FRACTION = 0.1  # of each score, so that every row can be drawn and weights are bounded
# Two pilot models, each on its own sample, miss fewer hard rows than one of twice the size. One is
# enough where this many rows are kept for each row of the other classes.
PILOT_COUNT = 2
MIN_KEPT_RATIO_FOR_ONE_PILOT = 25
MAX_PILOTED_CLASSES = 8  # the largest; any others get a uniform sample
# Between these recalls, the pilots go from being ignored to being trusted in full. Weak pilots
# select the rows near the minority rows that they saw, and a model then overfits those.
MIN_PILOT_RECALL = 0.37
FULL_PILOT_RECALL = 0.45
MIN_KEPT_RATIO_FOR_FULL_TRUST = 3  # per minority row; with fewer, hard rows would displace the rest
MAX_REGION_SAMPLE_SIZE = 10_000  # more rows are slower to fit, and gain little
# The fields of the sort key of a draw, from the most significant down.
STRATUM_BITS, REGION_BITS, OFFSET_BITS = 7, 15, 8


class PilotScores(NamedTuple):
    """What the pilot models say about the rows of one class."""

    other_class_probabilities: FloatArray
    trust: float  # from 0, for useless pilots, to 1
    regions: IntArray


def keep_weighted_rows(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    sample_weight: FloatArray | None = None,
    splitter: Splitter | None = None,
    cache: dict[Any, PilotScores] | None = None,
) -> SamplerResult:
    """Keep rows by how much they resemble another class, weighted by 1 / inclusion probability.

    Weighted sums, such as a model's loss, are then unbiased estimates of the sums over all rows
    (Fithian and Hastie 2014; Wang, Zhang and Wang 2021). Rows with a high `sample_weight` are kept
    more often. `splitter` keeps groups whole when the pilot models are validated, and `cache`
    shares those models between calls on the same rows.
    """
    classes, cache = strategy.classes, {} if cache is None else cache
    reduced = find_classes_to_reduce(labels, apply_default_fraction(strategy, labels))
    largest_first = sorted(range(len(reduced)), key=lambda position: -len(reduced[position][0]))
    piloted = largest_first[:MAX_PILOTED_CLASSES]
    minority_count = np.count_nonzero(labels == classes.minority)

    def run_pilots(class_indices: IntArray, target_count: int, seed: int) -> PilotScores:
        keeps_many = target_count >= MIN_KEPT_RATIO_FOR_ONE_PILOT * (
            len(labels) - len(class_indices)
        )
        pilot_count, max_sample_size = (
            1 if keeps_many else PILOT_COUNT,
            compute_max_sample_size(features, len(piloted)),
        )
        key = int(class_indices[0]), pilot_count, max_sample_size, seed
        if key not in cache:
            pilot_rng = default_rng(seed)
            probabilities, recall = estimate_other_class_probability(
                features,
                labels,
                class_indices,
                classes.sum_weights(labels, sample_weight),
                splitter or Splitter(labels),
                pilot_count,
                max_sample_size,
                pilot_rng,
            )
            trust = np.clip(
                (recall - MIN_PILOT_RECALL) / (FULL_PILOT_RECALL - MIN_PILOT_RECALL), 0, 1
            )
            scores = mix_with_uniform(probabilities**trust, UNIFORM_FRACTION)
            region_codes = _assign_regions_by_score(
                features.take(class_indices), scores, max_sample_size, pilot_rng
            )
            cache[key] = PilotScores(probabilities, trust, region_codes)
        return cache[key]

    weight_factors = np.ones(len(labels))
    for position, (class_indices, target_count) in enumerate(reduced):
        if position in piloted:
            pilot = run_pilots(class_indices, target_count, int(rng.integers(2**63)))
            exponent = min(
                pilot.trust, target_count / (MIN_KEPT_RATIO_FOR_FULL_TRUST * minority_count)
            )
            scores = mix_with_uniform(pilot.other_class_probabilities**exponent, UNIFORM_FRACTION)
            sort_scores = mix_with_uniform(pilot.other_class_probabilities, UNIFORM_FRACTION)
            region_codes = pilot.regions
        else:
            scores = sort_scores = np.ones(len(class_indices))
            region_codes = rng.integers(2**REGION_BITS, size=len(class_indices))
        if sample_weight is not None:  # a heavy row matters as much as several light ones
            scores = scores * mix_with_uniform(sample_weight[class_indices], UNIFORM_FRACTION)
        probabilities = compute_inclusion_probabilities(scores, target_count)
        order = _sort_for_drawing(
            compute_inclusion_probabilities(sort_scores, target_count), region_codes
        )
        drawn = draw_systematic_sample(probabilities, order, rng)
        weight_factors[class_indices] = 0
        weight_factors[class_indices[drawn]] = 1 / probabilities[drawn]
    kept_indices = np.flatnonzero(weight_factors)
    return SamplerResult(kept_indices, weight_factors=weight_factors[kept_indices])


def _assign_regions_by_score(
    class_features: FeatureMatrix, scores: FloatArray, max_sample_size: int, rng: Generator
) -> IntArray:
    """Return a region for each row of `class_features`, finest where `scores` are highest."""
    sample_size = min(MAX_REGION_SAMPLE_SIZE, max_sample_size, math.ceil(len(scores) / 2))
    probabilities = compute_inclusion_probabilities(scores, sample_size)
    sample_indices = draw_systematic_sample(probabilities, np.arange(len(scores)), rng)
    return assign_regions(class_features, np.sort(sample_indices), rng)


def _sort_for_drawing(probabilities: FloatArray, region_codes: IntArray) -> IntArray:
    """Return the row order by stratum of `probabilities`, then by region, then by probability.

    A systematic sample is even along its order. Along this one, every region keeps close to its
    expected weight, which spares a boosted model a quarter of its loss if the minority is
    scattered.
    """
    strata, offsets = np.divmod(-np.log(probabilities), 1)
    keys = strata.clip(0, 2**STRATUM_BITS - 1).astype(np.int64) << REGION_BITS | region_codes
    keys = keys << OFFSET_BITS | (offsets * 2**OFFSET_BITS).astype(np.int64)
    return argsort_hashes(
        keys.view(np.uint64) << np.uint64(64 - STRATUM_BITS - REGION_BITS - OFFSET_BITS)
    )
