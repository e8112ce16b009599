"""Converts and resamples adjacent numeric columns as one matrix, with no Python per column.

A column block has the shape (column count, row count), so that each column is contiguous.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from resample_cli.pipeline.assembly import OutputBatch
from resample_cli.runtime.context import compute_block_width, get_context
from resample_cli.utils.arrays import (
    BoolArray,
    IntArray,
    as_slice,
    iter_runs,
    iter_slices,
    to_arrow,
)

TILE_CELL_COUNT = 2**15  # transposed at a time, so that the tile stays in the CPU cache
MIN_TILE_ROW_COUNT = 64  # so that a wide matrix is not transposed row by row

type ColumnBlock = NDArray[Any]


def is_block_dtype(dtype: Any) -> bool:
    """Return whether `dtype` is a NumPy integer or float type that Arrow can view in place."""
    return (
        isinstance(dtype, np.dtype)
        and dtype.kind in "iuf"
        and dtype.isnative
        and dtype.itemsize <= 8
    )


def to_column_block(matrix: NDArray[Any]) -> ColumnBlock:
    """Return the C-contiguous transpose of `matrix`: a view if possible, or else a copy."""
    if matrix.T.flags.c_contiguous:
        return matrix.T
    row_count, column_count = matrix.shape
    block = np.empty((column_count, row_count), matrix.dtype)
    tile_row_count = max(TILE_CELL_COUNT // column_count, MIN_TILE_ROW_COUNT)

    def transpose_rows(rows: slice) -> None:
        for tile in iter_slices(rows.stop - rows.start, tile_row_count):
            block[:, rows][:, tile] = matrix[rows][tile].T

    context = get_context()
    rows_per_thread = row_count // context.thread_count + 1
    list(context.map(transpose_rows, list(iter_slices(row_count, rows_per_thread))))
    return block


def to_arrow_columns(block: ColumnBlock) -> list[pa.Array]:
    """Return an Arrow view of each column of `block`. A NaN stays NaN, and counts as missing."""
    column_count, row_count = block.shape
    values = to_arrow(block.ravel())
    return [values.slice(index * row_count, row_count) for index in range(column_count)]


def resample_block(
    block: ColumnBlock,
    first_index: int,
    batch: OutputBatch,
    category_sources: Mapping[int, IntArray],
) -> ColumnBlock:
    """Return the output rows of `batch` for the input `block`, as a block of the same dtype.

    `first_index` is the table index of the block's first column. `category_sources` maps the table
    index of a column with voted categories to the input row that each output row copies.
    """
    column_indices = range(first_index, first_index + len(block))
    output = np.empty((len(block), len(batch.source_indices)), block.dtype)
    feature_slices = batch.find_column_blocks(column_indices)
    is_overwritten = _find_overwritten_columns(batch, feature_slices, column_indices)

    real_count = len(batch.source_indices) - len(batch.generated_positions)
    real_indices = as_slice(batch.source_indices[:real_count])

    def copy_columns(columns: slice) -> None:
        source_indices = real_indices if is_overwritten[columns.start] else batch.source_indices
        _copy_source_rows(block[columns], output[columns], source_indices)

    context = get_context()
    column_runs = iter_runs(is_overwritten, compute_block_width(output.shape[1]))
    list(context.map(copy_columns, [columns for _, columns in column_runs]))
    generated_rows = as_slice(batch.generated_positions)
    write_columns = partial(_write_generated_values, output, first_index, batch, generated_rows)
    list(context.map(write_columns, feature_slices))
    for index in category_sources.keys() & column_indices:
        output[index - first_index] = block[index - first_index, category_sources[index]]
    return output


def _find_overwritten_columns(
    batch: OutputBatch, feature_slices: list[slice], column_indices: range
) -> BoolArray:
    """Return, for each of `column_indices`, whether only its real rows need to be copied.

    That holds for the continuous columns in `feature_slices` that have no missing values, if the
    generated rows come last: each of those rows gets a generated value.
    """
    is_overwritten = np.zeros(len(column_indices), bool)
    generated_rows = as_slice(batch.generated_positions)
    if isinstance(generated_rows, slice) and generated_rows.stop == len(batch.source_indices):
        continuous_columns = batch.schema.continuous_scalars
        positions = [
            column.index - column_indices.start
            for features in feature_slices
            for column in continuous_columns[features]
            if not column.missing_count
        ]
        is_overwritten[positions] = True
    return is_overwritten


def _copy_source_rows(
    block: ColumnBlock, output: ColumnBlock, source_indices: IntArray | slice
) -> None:
    """Copy the rows `source_indices` of `block` to the first rows of `output`."""
    if isinstance(source_indices, slice):
        values = block[:, source_indices]
        output[:, : values.shape[1]] = values
        return
    for column, output_column in zip(block, output, strict=True):
        # The indices are in range. The default mode, "raise", would buffer `out`.
        column.take(source_indices, out=output_column[: len(source_indices)], mode="wrap")


def _write_generated_values(
    output: ColumnBlock,
    first_index: int,
    batch: OutputBatch,
    generated_rows: IntArray | slice,
    features: slice,
) -> None:
    """Write the values that `batch` has for the continuous `features` to `generated_rows`.

    `first_index` is the table index of the first column of `output`.
    """
    indices, number_format, scaled_values, is_changed = batch.load_generated_numbers(features)
    columns = slice(indices[0] - first_index, indices[-1] + 1 - first_index)
    scale_factor = number_format.rounding.scale_factor
    if is_changed is None and isinstance(generated_rows, slice):  # a view, so no copy is needed
        np.divide(
            scaled_values, scale_factor, out=output[columns, generated_rows], casting="unsafe"
        )
        return
    values = np.divide(scaled_values, scale_factor, out=scaled_values)
    if is_changed is not None:
        values = np.where(is_changed, values, output[columns, generated_rows])
    output[columns, generated_rows] = values
