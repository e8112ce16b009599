"""Access to the cells of one column, for the rules of type inference."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.io.strings import to_strings
from resample_cli.schema.parsing.cells import factorize_cells, mark_missing, quote_column_name
from resample_cli.schema.parsing.numbers import parse_numbers
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    combine_chunks,
    to_arrow,
    to_numpy,
)
from resample_cli.utils.numerals import MAX_EXACT_INTEGER
from resample_cli.utils.text import quote_text

CELL_END_LENGTH = 24  # this many bytes at each end distinguish most long cells
MAX_SHOWN_CELL_LENGTH = 30  # characters of an example in a message


class ColumnCells:
    """The column `index` of a table. The fit rows are those that inference may examine."""

    def __init__(self, profile: TableProfile, index: int, is_fit_row: BoolArray) -> None:
        self.profile = profile
        self.index = index
        self.is_fit_row = is_fit_row
        self.table = profile.table
        self.dtype = self.table.types[index]
        self.na_values = profile.get_na_values(index)
        self.quoted_name = quote_column_name(self.table, index)

    @cached_property
    def strings(self) -> pa.Array:
        """The cell of each row as text."""
        return to_strings(self.table.load_column(self.index))

    def parse_numbers(self, cells: pa.Array, decimal_separator: str) -> tuple[FloatArray, IntArray]:
        """Return the values of `cells`, one per row, and the fit rows whose cell is invalid."""
        values, invalid_rows = parse_numbers(cells, decimal_separator, self.na_values)
        return values, invalid_rows[self.is_fit_row[invalid_rows]]

    def load_numbers(self) -> FloatArray:
        """Return a column that has a numeric Arrow type as floats, with NaN for null."""
        cells = self.table.load_column(self.index)
        if pa.types.is_decimal(self.dtype):  # Arrow's direct cast can be wrong in the last bit
            cells = cells.cast(pa.string())
        return to_numpy(cells.cast(pa.float64(), safe=False), np.nan)

    def encode_categories(self) -> FloatArray:
        """Return the category code of each row, with NaN where the cell is missing."""
        return self._mask_missing_codes(*self.profile.factorize_column(self.index))

    def encode_categories_in_blocks(self) -> FloatArray:
        """Return the same as `encode_categories`, without loading the full column at once."""

        def encode_block(block: pa.ChunkedArray) -> pa.ChunkedArray:
            return pa.chunked_array([pc.dictionary_encode(to_strings(combine_chunks(block)))])

        encoded = self.table.load_column(self.index, encode_block)
        codes = self._mask_missing_codes(*factorize_cells(encoded.dictionary))
        row_codes: FloatArray = codes[to_numpy(encoded.indices)]
        return row_codes

    def load_cell_ends(self) -> pa.Array:
        """Return the first and last `CELL_END_LENGTH` bytes of the cell in each fit row."""

        def remove_middles(block: pa.ChunkedArray) -> pa.ChunkedArray:
            binary = block.cast(pa.large_binary())
            return pc.binary_replace_slice(binary, CELL_END_LENGTH, -CELL_END_LENGTH, b"")

        return self.table.load_column(self.index, remove_middles).filter(to_arrow(self.is_fit_row))

    def select_fit_values(self, values: FloatArray) -> FloatArray:
        """Return the `values` of the fit rows, without NaN."""
        return values[self.is_fit_row & ~np.isnan(values)]

    def find_oversized_rows(self, values: FloatArray) -> IntArray:
        """Return the fit rows whose `values` are too large for a float to hold every integer."""
        return np.flatnonzero((np.abs(values) >= MAX_EXACT_INTEGER) & self.is_fit_row)

    def describe_first_cell(self, row_indices: IntArray) -> str:
        """Return the cell at the first of `row_indices` and its location, as `'abc' (line 7)`."""
        cell = str(self.strings[int(row_indices[0])].as_py()).strip()
        location = self.table.format_locations(row_indices[:1])
        return f"{quote_text(cell, MAX_SHOWN_CELL_LENGTH)} ({location})"

    def _mask_missing_codes(self, codes: IntArray, unique_strings: pa.Array) -> FloatArray:
        """Return `codes` as floats, with NaN where they index a missing value."""
        is_missing = mark_missing(unique_strings, self.na_values)
        float_codes: FloatArray = np.where(is_missing, np.nan, np.arange(len(unique_strings)))
        return float_codes[codes]
