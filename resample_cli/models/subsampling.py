"""Bounds the cost of the samplers' internal models: they fit on a sample, and predict in blocks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import IntArray, iter_slices, rank_within_runs

# Rows times features. It is a constant, as a sampler's result must not depend on available memory.
MAX_SAMPLE_VALUE_COUNT = 2**22
MIN_SAMPLE_SIZE = 256  # so that a model of a very wide table still has rows to learn from
MAX_BLOCK_VALUE_COUNT = 2**18  # each tree makes a pass over a block, so it should fit the CPU cache
MIN_BLOCK_SIZE = 256  # with fewer rows, the overhead of a call dominates


def compute_max_sample_size(features: FeatureMatrix, model_count: int = 1) -> int:
    """Return how many rows of `features` each of `model_count` models may be fitted on."""
    row_count = MAX_SAMPLE_VALUE_COUNT // (features.metric.feature_count * model_count)
    return max(row_count, MIN_SAMPLE_SIZE)


def sample_by_class(labels: IntArray, sample_size: int, rng: Generator) -> IntArray:
    """Return the ascending indices of a random sample of about `sample_size` of `labels`.

    Small classes are kept in full, and all larger ones are reduced to one common size.
    """
    if len(labels) <= sample_size:
        return np.arange(len(labels))
    class_sizes = np.sort(np.bincount(labels))
    # Entry i is the common size if the i smallest classes are kept and the rest divide the
    # remainder equally. The largest entry is the one that fills the sample.
    smaller_class_totals = np.cumsum(class_sizes) - class_sizes
    remaining_class_counts = np.arange(len(class_sizes), 0, -1)
    common_sizes = (sample_size - smaller_class_totals) // remaining_class_counts
    max_class_size = int(common_sizes.max(initial=1))
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    return np.sort(order[rank_within_runs(labels[order]) < max_class_size])


def apply_in_blocks(
    function: Callable[..., Any], features: FeatureMatrix, *row_arrays: IntArray
) -> NDArray[Any]:
    """Return `function(features, *row_arrays)`, computed in parallel on blocks of rows.

    Each of `row_arrays` has one entry per row. `function` must be picklable, as it runs on the
    cluster if there is one. Only the blocks in progress are loaded, so `features` may be on disk.
    """
    value_count = min(MAX_BLOCK_VALUE_COUNT, get_context().budget.block_bytes // 4)
    block_size = max(value_count // features.metric.feature_count, MIN_BLOCK_SIZE)
    blocks = [
        (features.take(block), *(array[block] for array in row_arrays))
        for block in iter_slices(len(features), block_size)
    ]
    results = get_context().map_kernel(partial(_call_with_arguments, function), blocks)
    return np.concatenate(list(results))


def _call_with_arguments(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(*arguments)
