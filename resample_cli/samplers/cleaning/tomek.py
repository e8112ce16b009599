"""Tomek links (Tomek 1976)."""

import numpy as np
from numpy.random import Generator

from resample_cli.neighbors.class_queries import mark_tomek_links
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.result import SamplerResult
from resample_cli.samplers.strategy import SamplingStrategy
from resample_cli.utils.arrays import IntArray


def remove_tomek_links(
    features: FeatureMatrix, labels: IntArray, strategy: SamplingStrategy, rng: Generator
) -> SamplerResult:
    """Remove the rows of cleaned classes that are mutual nearest neighbors with another class."""
    is_linked = mark_tomek_links(features, labels)
    return SamplerResult(np.flatnonzero(~(is_linked & strategy.is_cleaned[labels])))
