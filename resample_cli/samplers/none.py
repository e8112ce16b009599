"""The sampler that only splits."""

import numpy as np
from numpy.random import Generator

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.result import SamplerResult
from resample_cli.samplers.strategy import SamplingStrategy
from resample_cli.utils.arrays import IntArray


def keep_all_rows(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, rng: Generator
) -> SamplerResult:
    """Return every row of `features` unchanged."""
    return SamplerResult(np.arange(len(labels)))
