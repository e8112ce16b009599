"""Generates the values of synthetic rows from those of their base rows, block by block."""

from collections.abc import Callable

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.context import get_context
from resample_cli.runtime.on_disk import StoredMatrix
from resample_cli.samplers.postprocessor import ClassPostprocessor
from resample_cli.samplers.result import SyntheticRows
from resample_cli.utils.arrays import FloatArray, IntArray, iter_slices

# `modify_values(values, block)` changes, in place, the base values of that slice of the rows.
type ValueModifier = Callable[[FloatArray, slice], None]

# Every block starts at a multiple of this, so random streams need not depend on the block size.
BLOCK_ALIGNMENT = 2**8
MAX_BLOCK_ROWS = 2**15  # one column of a block fits the CPU cache


def interpolate_rows(
    features: FeatureMatrix,
    base_indices: IntArray,
    neighbor_indices: IntArray,
    steps: FloatArray,
    postprocessor: ClassPostprocessor,
) -> SyntheticRows:
    """Return the rows `base + step * (neighbor - base)`, one for each entry of `steps`.

    Only the continuous columns of `features` and the regression target move. A value stays that
    of the base row if either row's is missing, or is a point mass to `postprocessor`.
    """
    continuous_count = features.continuous_count
    has_missing = (features.metric.missing_columns < continuous_count).any()
    may_have_nan = has_missing or postprocessor.has_point_masses
    neighbor_features = features.take(neighbor_indices)

    def step_toward_neighbors(values: FloatArray, block: slice) -> None:
        offsets = postprocessor.mask_point_masses(neighbor_features.take(block).load_continuous())
        offsets -= values[:continuous_count]
        offsets *= steps[block]
        values[:continuous_count] += np.nan_to_num(offsets, copy=False) if may_have_nan else offsets
        if features.has_target:
            values[-1] += steps[block] * (neighbor_features.take(block).load_targets() - values[-1])

    return derive_rows(features, base_indices, step_toward_neighbors, postprocessor)


def derive_rows(
    features: FeatureMatrix,
    base_indices: IntArray,
    modify_values: ValueModifier,
    postprocessor: ClassPostprocessor,
) -> SyntheticRows:
    """Return copies of the rows at `base_indices`, changed by `modify_values` and `postprocessor`.

    Their values are appended to the value store of `features`.
    """
    base_features = features.take(base_indices)
    context, value_store = get_context(), base_features.value_store
    feature_count = base_features.metric.feature_count
    stored_columns = range(feature_count + base_features.has_target)
    needs_base_values = postprocessor.needs_base_values

    def generate_block(block: slice) -> StoredMatrix:
        values = base_features.take(block).load_values(stored_columns)
        base_values = values.copy() if needs_base_values else values
        modify_values(postprocessor.mask_point_masses(values), block)
        postprocessor.finish_values(values, base_values, base_indices[block])
        return context.store.store_array(values)

    affordable_rows = context.budget.synthetic_block_bytes // (8 * max(feature_count, 1))
    block_rows = min(max(affordable_rows // BLOCK_ALIGNMENT, 1) * BLOCK_ALIGNMENT, MAX_BLOCK_ROWS)
    blocks = list(iter_slices(len(base_features), block_rows))
    first_id = value_store.starts[-1]
    for block, values in zip(blocks, context.map(generate_block, blocks), strict=True):
        value_store.append_segment(values, block.stop - block.start)
    return SyntheticRows(base_indices, features.with_ids(first_id + np.arange(len(base_indices))))
