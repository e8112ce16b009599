"""Converts resampled rows back to table cells.

Real cells are taken from the input table, so they never pass through floats. Only generated values
are formatted: those of the synthetic rows that are not plain copies of their source row.
"""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from resample_cli.pipeline.resampling import ResampleResult
from resample_cli.runtime.context import compute_block_width
from resample_cli.schema.output_types.inference import OutputTypes
from resample_cli.synthesis.number_format import NumberFormat
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    combine_chunks,
    iter_runs,
    iter_slices,
    to_arrow,
)

# For one column: which rows of a batch get a generated cell, and those cells.
type GeneratedCells = tuple[BoolArray, pa.Array]


class GeneratedNumbers(NamedTuple):
    """The values of a batch's generated rows, in adjacent continuous columns with one format."""

    table_indices: list[int]  # the table index of each column
    number_format: NumberFormat
    values: FloatArray  # scaled, with a row for each column
    is_new: BoolArray | None  # the values that replace the source row's cell; None means all


class RowAssembler:
    """Builds the cells of resampled train rows, and holds what all of their batches share."""

    def __init__(self, result: ResampleResult, output_types: OutputTypes | None = None) -> None:
        """Prepare to assemble the rows of `result`.

        With `output_types`, the cells are the input of its `apply`: the text columns that it writes
        as floats are already float64.
        """
        self.rows = result.resampled
        self.schema = result.train.schema
        self.postprocessor = result.train.postprocessor
        self.float_column_indices = set(output_types.float_columns if output_types else ())
        self._table = result.dataset.table
        self._take_cells = (output_types or self._table).take
        self._train_indices = result.dataset.train_indices
        self._examples_by_feature: dict[int, tuple[FloatArray, IntArray]] = {}

    def assemble_cells(self, row_slice: slice) -> pa.Table:
        """Return the resampled rows in `row_slice` as a table with the input's columns."""
        batch = OutputBatch(self, row_slice)
        source_indices = batch.source_indices
        generated = dict(batch.iter_generated_cells()) | batch.build_target_cells()
        columns = {}
        if batch.is_generated.all():
            # A column whose cells are all generated needs none from the input.
            for index, (_, cells) in list(generated.items()):
                if len(cells) == len(source_indices):
                    columns[index] = cells
                    del generated[index]
        for index, category_sources in batch.find_category_sources().items():
            columns[index] = self._take_cells(category_sources, [index]).column(0)
        if not (columns or generated):
            return self._take_cells(source_indices)

        all_indices = range(len(self._table.names))
        copied_indices = [index for index in all_indices if index not in columns]
        copied_columns = self._take_cells(source_indices, copied_indices).columns
        columns.update(zip(copied_indices, copied_columns, strict=True))
        for index, (is_replaced, cells) in generated.items():
            columns[index] = _replace_cells(combine_chunks(columns[index]), is_replaced, cells)
        return pa.Table.from_arrays([columns[index] for index in all_indices], self._table.names)

    def find_rows_with_values(self, feature_index: int, values: FloatArray) -> IntArray:
        """Return, for each of `values`, the first train row that has it at `feature_index`.

        The result holds input row indices. Every one of `values` must occur in train.
        """
        if feature_index not in self._examples_by_feature:
            column = self.schema.feature_columns[feature_index]
            train_values = column.values.take(self._train_indices)
            unique_values, positions = np.unique(train_values, return_index=True)
            self._examples_by_feature[feature_index] = unique_values, self._train_indices[positions]
        unique_values, row_indices = self._examples_by_feature[feature_index]
        return row_indices[np.searchsorted(unique_values, values)]


class OutputBatch:
    """A slice of the resampled rows.

    Each row has a source row in the input, which supplies every cell that is not generated. A
    generated row also has feature values of its own.
    """

    def __init__(self, assembler: RowAssembler, row_slice: slice) -> None:
        """Select the rows of `assembler` in `row_slice`."""
        self._assembler = assembler
        self.schema = assembler.schema
        features = assembler.rows.features.take(row_slice)
        self.source_indices = assembler.rows.source_indices[row_slice]
        self.is_generated = features.ids != self.source_indices
        self.generated_positions = np.flatnonzero(self.is_generated)
        self._generated_features = features.take(self.generated_positions)
        self._source_features = features.with_ids(self.source_indices[self.generated_positions])

    def find_column_blocks(self, table_indices: Container[int] | None = None) -> list[slice]:
        """Return slices of the schema's `continuous_scalars` that can be formatted in one call.

        They cover the columns at `table_indices`, or all by default. The result is empty if the
        batch has no generated row.
        """
        if not len(self.generated_positions):
            return []
        number_formats = self._assembler.postprocessor.number_formats
        float_indices = self._assembler.float_column_indices
        # The last item of a key is constant only among columns that are adjacent in the table.
        block_keys = (
            (
                number_formats[feature_index],
                bool(column.missing_count),
                column.index in float_indices,
                column.index - feature_index,
            )
            if table_indices is None or column.index in table_indices
            else None
            for feature_index, column in enumerate(self.schema.continuous_scalars)
        )
        max_block_width = compute_block_width(len(self.generated_positions))
        return [block for key, block in iter_runs(block_keys, max_block_width) if key]

    def load_generated_numbers(self, block: slice) -> GeneratedNumbers:
        """Return the values of the generated rows in `block`, a slice from `find_column_blocks`."""
        columns = self.schema.continuous_scalars[block]
        feature_indices = range(block.start, block.stop)
        values = self._generated_features.load_values(feature_indices)
        is_new = None
        if columns[0].missing_count:  # a missing value keeps its source cell, such as "NA"
            is_new = _mark_changed(values, self._source_features.load_values(feature_indices))
        number_format = self._assembler.postprocessor.number_formats[block.start]
        return GeneratedNumbers([column.index for column in columns], number_format, values, is_new)

    def iter_generated_cells(
        self, blocks: Iterable[slice] | None = None
    ) -> Iterator[tuple[int, GeneratedCells]]:
        """Yield the table index and generated cells of each column in `blocks`, and of each vector.

        `blocks` are slices from `find_column_blocks`, and default to all continuous scalars.
        """
        for block in self.find_column_blocks() if blocks is None else blocks:
            yield from self._iter_scalar_cells(block)
        if len(self.generated_positions):
            yield from self._iter_vector_cells()

    def build_target_cells(self) -> dict[int, GeneratedCells]:
        """Return the generated cells of a regression target by its table index, if any."""
        target = self._assembler.postprocessor.regression_target
        if target is None or not len(self.generated_positions):
            return {}
        values = self._generated_features.load_targets()
        is_new = values != target.column.values.take(self.source_indices[self.generated_positions])
        if not is_new.any():
            return {}
        cells = self._format_values(values[is_new], target.number_format, target.column.index)
        return {target.column.index: (self._expand_mask(is_new), cells)}

    def find_category_sources(self) -> dict[int, IntArray]:
        """Return, by table index, the input row that supplies each cell of a voted column.

        These are the discrete and categorical columns in which some generated row has another
        value than its source row. Its cell is copied from a train row with that value.
        """
        if not len(self.generated_positions):
            return {}
        columns = self.schema.feature_columns
        max_block_width = compute_block_width(len(self.generated_positions))
        first_index = len(self.schema.continuous_columns)
        sources_by_column = {}
        for block in iter_slices(len(columns), max_block_width, first_index):
            feature_indices = range(block.start, block.stop)
            values = self._generated_features.load_values(feature_indices)
            is_changed = _mark_changed(values, self._source_features.load_values(feature_indices))
            for row in np.flatnonzero(is_changed.any(axis=1)):
                feature_index = feature_indices[row]
                sources = self.source_indices.copy()
                sources[self.generated_positions[is_changed[row]]] = (
                    self._assembler.find_rows_with_values(
                        feature_index, values[row, is_changed[row]]
                    )
                )
                sources_by_column[columns[feature_index].index] = sources
        return sources_by_column

    def _iter_scalar_cells(self, block: slice) -> Iterator[tuple[int, GeneratedCells]]:
        """Yield the table index and generated cells of each continuous scalar in `block`."""
        table_indices, number_format, values, is_new = self.load_generated_numbers(block)
        new_values = values.ravel() if is_new is None else values[is_new]
        if not len(new_values):
            return
        cells = self._format_values(new_values, number_format, table_indices[0])  # end to end
        start = 0
        for row, table_index in enumerate(table_indices):
            if is_new is None:
                is_replaced = self.is_generated
                cell_count = len(self.generated_positions)
            else:
                is_replaced = self._expand_mask(is_new[row])
                cell_count = int(is_new[row].sum())
            yield table_index, (is_replaced, cells.slice(start, cell_count))
            start += cell_count

    def _iter_vector_cells(self) -> Iterator[tuple[int, GeneratedCells]]:
        """Yield the table index and generated cells of each vector column, except missing ones."""
        for column, coordinates in self.schema.vector_columns:
            feature_indices = range(coordinates.start, coordinates.stop)
            values = self._generated_features.load_values(feature_indices)
            is_present = ~np.isnan(values[0])
            if is_present.any():
                cells = column.format.to_cells(
                    values if is_present.all() else values[:, is_present]
                )
                yield column.index, (self._expand_mask(is_present), cells)

    def _format_values(
        self, values: FloatArray, number_format: NumberFormat, table_index: int
    ) -> pa.Array:
        """Return `values` as cells in `number_format`, or as floats if `table_index` has those."""
        if table_index in self._assembler.float_column_indices:
            return number_format.to_floats(values)
        return number_format.to_cells(values)

    def _expand_mask(self, generated_mask: BoolArray) -> BoolArray:
        """Return `generated_mask`, which covers the generated rows, as a mask over all rows."""
        mask = self.is_generated.copy()
        mask[self.generated_positions] = generated_mask
        return mask


def _mark_changed(values: FloatArray, source_values: FloatArray) -> BoolArray:
    """Return where `values` differ from `source_values`, with NaN equal to NaN."""
    is_changed: BoolArray = (values != source_values) & ~(
        np.isnan(values) & np.isnan(source_values)
    )
    return is_changed


def _replace_cells(cells: pa.Array, is_replaced: BoolArray, replacements: pa.Array) -> pa.Array:
    """Return `cells`, with those at `is_replaced` taken in order from `replacements`."""
    indices = np.arange(len(cells))
    indices[is_replaced] = len(cells) + np.arange(len(replacements))
    return pa.concat_arrays([cells, replacements]).take(to_arrow(indices))
