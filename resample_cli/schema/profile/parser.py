"""Parses the columns of a table, with their types inferred from a subset of its rows."""

from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from resample_cli.io.strings import is_opaque_type, to_strings
from resample_cli.schema.parsing.numbers import DecimalSeparatorInferrer
from resample_cli.schema.profile.column_cells import ColumnCells
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.profile.type_inference import InferredType, ParsedColumn, TypeInferrer
from resample_cli.utils.arrays import IntArray, combine_chunks

MAX_CACHED_SAMPLE_COUNT = 64  # a column's sample is requested several times in succession


class ColumnParser:
    """Parses every row of a column, but infers its type only from the rows at `fit_indices`.

    The split uses a parser fitted on all labeled rows. Roles use one fitted on train, so that no
    held-out row affects them.
    """

    def __init__(self, profile: TableProfile, fit_indices: IntArray) -> None:
        self.profile = profile
        self.fit_indices = fit_indices
        self.table = profile.table
        self.options = profile.options
        # Caching a method of `self` would create a reference cycle that keeps the table alive.
        row_sample = _RowSample(profile, fit_indices)
        self.sample_cells = row_sample.load_cells
        self.sample_strings = lru_cache(MAX_CACHED_SAMPLE_COUNT)(row_sample.load_strings)
        self._is_fit_row = np.zeros(len(self.table), bool)
        self._is_fit_row[fit_indices] = True
        self._separator_inferrer = DecimalSeparatorInferrer(
            self.table, self.sample_strings, self._is_fit_row
        )

    def parse_column(self, column_index: int, as_number: bool = False) -> ParsedColumn:
        """Return the inferred type and the values of the column `column_index`.

        With `as_number`, digits are parsed as numbers even if they resemble codes or dates.
        """
        if numeric_column := self.profile.numeric_columns.get(column_index):
            return ParsedColumn(InferredType.NUMBER, numeric_column.load_values())
        if is_opaque_type(self.table.types[column_index]):
            return ParsedColumn(InferredType.OPAQUE)
        inferrer = TypeInferrer(
            ColumnCells(self.profile, column_index, self._is_fit_row),
            self.sample_strings(column_index),
            self._separator_inferrer,
            as_number,
        )
        return inferrer.parse_column()

    def parse_as_categories(self, column_index: int) -> ParsedColumn:
        """Return the column `column_index` as category codes, whatever its cells hold."""
        column = ColumnCells(self.profile, column_index, self._is_fit_row)
        return ParsedColumn(InferredType.TEXT, column.encode_categories())


class _RowSample:
    """An evenly spaced sample of the rows at `row_indices`."""

    def __init__(self, profile: TableProfile, row_indices: IntArray) -> None:
        self._profile = profile
        self._row_indices = row_indices

    def load_cells(self, column_index: int) -> pa.Array:
        """Return the sampled cells of the column `column_index`, in their input type."""
        cells = self._preloaded_columns.get(column_index)
        if cells is None:
            cells = self._profile.table.sample_rows(self._row_indices, [column_index]).column(0)
        return combine_chunks(cells)

    def load_strings(self, column_index: int) -> list[str]:
        """Return the sampled cells of the column `column_index`, trimmed, unless missing."""
        strings = to_strings(self.load_cells(column_index)).to_pylist()
        na_values = self._profile.get_na_values(column_index)
        return [cell for cell in map(str.strip, strings) if cell.lower() not in na_values]

    @cached_property
    def _preloaded_columns(self) -> dict[int, pa.ChunkedArray]:
        """The features' samples, from one pass. Those of non-integer numbers are seldom needed."""
        profile = self._profile
        indices = [index for index in profile.feature_indices if not profile.has_fractions(index)]
        sample = profile.table.sample_rows(self._row_indices, indices)
        return dict(zip(indices, sample.columns, strict=True))
