"""Under-sampling by instance hardness (Smith et al. 2014)."""

from functools import cache

import numpy as np
from numpy.random import Generator

from resample_cli.models.out_of_fold import estimate_forest_probabilities
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.result import SamplerResult
from resample_cli.samplers.strategy import SamplingStrategy, reduce_classes, select_lowest_scores
from resample_cli.splitting.splitter import Splitter
from resample_cli.utils.arrays import FloatArray, IntArray


def keep_easiest_rows(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    folds: int,
    trees: int,
    splitter: Splitter | None = None,
) -> SamplerResult:
    """Keep the rows whose own class gets the highest out-of-fold probability.

    The model is a forest of `trees` trees, on `folds` folds that keep the groups of `splitter`
    whole.
    """

    @cache
    def estimate_own_class_probability() -> FloatArray:
        probabilities = estimate_forest_probabilities(
            features, labels, len(strategy.classes), folds, trees, splitter or Splitter(labels), rng
        )
        return np.nan_to_num(probabilities[np.arange(len(labels)), labels])

    def select_easiest(class_indices: IntArray, target_count: int) -> IntArray:
        hardness = -estimate_own_class_probability()[class_indices]
        return select_lowest_scores(hardness, features.tie_break_ranks[class_indices], target_count)

    return reduce_classes(labels, strategy, select_easiest)
