"""The facts about a table's cells that do not depend on the split, computed once.

Most columns of most tables are numeric whichever rows are examined, and are parsed here in blocks.
Any other column is left to `ColumnParser`, which infers its type from a subset of the rows.
"""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.io.strings import to_strings
from resample_cli.io.table import FormatMetadata, Table
from resample_cli.options.table import TableOptions
from resample_cli.runtime.budget import BYTES_PER_CELL
from resample_cli.runtime.context import compute_block_width, get_context
from resample_cli.runtime.on_disk import ColumnRef
from resample_cli.schema.parsing.cells import (
    DEFAULT_NA_VALUES,
    factorize_cells,
    mark_missing,
    require_flat_column,
)
from resample_cli.schema.parsing.dates import MIN_COMPACT_DATE, parse_compact_dates
from resample_cli.schema.parsing.numbers import parse_numbers
from resample_cli.schema.parsing.precision import scale_to_integers
from resample_cli.schema.roles_file import read_roles_file
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    combine_chunks,
    concat_columns,
    find_max_magnitude,
    get_string_buffers,
    is_string_type,
    iter_runs,
    to_arrow,
    to_numpy,
)
from resample_cli.utils.numerals import MAX_EXACT_INTEGER, parse_decimal

NEGATION_PREFIX = "not:"  # in the option `missing`, "not:NA" makes NA an ordinary value
# With more unique strings, a cached factorization may take as much memory as the column itself.
MAX_CACHED_CATEGORY_COUNT = 2**14


class NumericColumn(NamedTuple):
    """A parsed numeric column, in memory or on disk."""

    scaled_values: ColumnRef  # the values times `scale_factor`, which is lossless in every row
    decimal_places: int
    is_float32: bool = False  # whether the input has the type float32

    @property
    def scale_factor(self) -> float:
        return float(10.0 ** max(self.decimal_places, 0))

    def load_values(self) -> FloatArray:
        """Return the unscaled value of each row, with NaN where it is missing."""
        values: FloatArray = self.scaled_values.load_all() / self.scale_factor
        return values.astype(np.float32).astype(float) if self.is_float32 else values


class TableProfile:
    """A table with its options, its `na_values` by column, and its parsed numeric columns."""

    def __init__(self, table: Table, options: TableOptions) -> None:
        self.table = table
        self.options = options
        self._store = get_context().store
        self._na_entries = _group_na_entries_by_column(table, options)
        self._factorizations: dict[int, tuple[ColumnRef, pa.Array]] = {}
        self.target_indices = list(dict.fromkeys(map(table.find_column, options.targets)))
        # The targets, the key and the weights, which are not ordinary features.
        self._reserved_indices = {
            *self.target_indices,
            *map(table.find_column, filter(None, [options.key, options.weight])),
        }
        self.roles_file = (
            None
            if options.roles is None
            else read_roles_file(options.roles, table, self._reserved_indices)
        )
        self.feature_indices = sorted(set(range(len(table.names))) - set(self.target_indices))
        candidate_indices = list(filter(self._is_numeric_candidate, self.feature_indices))
        self.numeric_columns = _parse_numeric_columns(table, candidate_indices)

    def get_na_values(
        self, column_index: int, defaults: frozenset[str] = DEFAULT_NA_VALUES
    ) -> frozenset[str]:
        """Return the lower-case strings that mean a missing value in the column `column_index`.

        They are `defaults`, as extended or reduced by the option `missing`.
        """
        if not (self.options.missing or column_index in self._na_entries):
            return defaults
        custom_values = {text.strip().lower() for text in self.get_custom_na_values(column_index)}
        return (defaults - self.get_disabled_na_values(column_index)) | custom_values

    def get_custom_na_values(self, column_index: int) -> list[str]:
        """Return the `na_values` that the option `missing` adds for the column `column_index`."""
        shared_entries = self._na_entries[None]
        if column_index in self._reserved_indices:
            # A sentinel such as 0 that is meant for the features must not remove class 0.
            shared_entries = [
                entry for entry in shared_entries if parse_decimal(entry.strip()) is None
            ]
        entries = shared_entries + self._na_entries.get(column_index, [])
        return [entry for entry in entries if not entry.startswith(NEGATION_PREFIX)]

    def get_disabled_na_values(self, column_index: int) -> set[str]:
        """Return each lower-case TEXT that `not:TEXT` makes valid in the column `column_index`."""
        return {
            entry.removeprefix(NEGATION_PREFIX).strip().lower()
            for entry in self._na_entries[None] + self._na_entries.get(column_index, [])
            if entry.startswith(NEGATION_PREFIX)
        }

    def factorize_column(self, column_index: int) -> tuple[IntArray, pa.Array]:
        """Return each row's code in the column `column_index`, and the unique trimmed strings."""
        if column_index in self._factorizations:
            stored_codes, unique_strings = self._factorizations[column_index]
            return stored_codes.load_all().astype(np.int32), unique_strings
        require_flat_column(self.table, column_index)
        codes, unique_strings = factorize_cells(self.table.load_column(column_index))
        if len(unique_strings) <= MAX_CACHED_CATEGORY_COUNT:
            narrow_codes = codes.astype(np.min_scalar_type(len(unique_strings)))
            stored_codes = self._store.store_column(narrow_codes)
            self._factorizations[column_index] = stored_codes, unique_strings
        return codes, unique_strings

    def has_fractions(self, column_index: int) -> bool:
        """Return whether the column `column_index` is in `numeric_columns` with non-integers."""
        return (
            column_index in self.numeric_columns
            and self.numeric_columns[column_index].decimal_places != 0
        )

    def mark_missing_cells(self, column_index: int) -> BoolArray:
        """Return which rows have a missing value in the column `column_index`."""

        def mark_block(block: pa.ChunkedArray) -> pa.ChunkedArray:
            if not is_string_type(block.type):
                return pc.is_null(block, nan_is_null=True)
            trimmed = pc.utf8_trim_whitespace(to_strings(combine_chunks(block)))
            is_missing = mark_missing(trimmed, self.get_na_values(column_index))
            return pa.chunked_array([to_arrow(is_missing)])

        return to_numpy(self.table.load_column(column_index, mark_block))

    def _is_numeric_candidate(self, column_index: int) -> bool:
        """Return whether the type and the options allow parsing `column_index` in a block."""
        if self.get_na_values(column_index) != DEFAULT_NA_VALUES:
            return False
        has_time_format = bool(self.options.time_format)  # then digits may be dates
        if not self.table.is_typed:
            return self.options.decimal != "," and not has_time_format
        dtype = self.table.types[column_index]
        return bool(
            pa.types.is_floating(dtype) or (pa.types.is_integer(dtype) and not has_time_format)
        )


def _group_na_entries_by_column(table: Table, options: TableOptions) -> dict[int | None, list[str]]:
    """Return the entries of `options.missing` by column index, or under None if for all columns.

    An entry `COLUMN=TEXT` applies to one column. A category such as NA that the header of `table`
    declares is a valid value, so it gets the entry `not:NA`.
    """
    entries_by_column: dict[int | None, list[str]] = {None: []}
    for name, categories in table.metadata.categories.items():
        negations = [
            NEGATION_PREFIX + category
            for category in categories
            if category.lower() in DEFAULT_NA_VALUES - {"?", ""}
        ]
        if negations:
            entries_by_column[table.names.index(name)] = negations
    for entry in options.missing:
        # A column name may contain "=", so every split into a name and a text is tried.
        splits = [(entry[: sign.start()], entry[sign.end() :]) for sign in re.finditer("=", entry)]
        valid_splits = [(name, text) for name, text in splits if table.find_matching_columns(name)]
        if valid_splits or (splits and re.search(r"\w", splits[0][0])):
            name, text = (valid_splits or splits)[0]
            column_index = table.find_column(name)  # raises an error if the name is mistyped
            entries_by_column.setdefault(column_index, []).append(text)
        else:
            entries_by_column[None].append(entry)
    return entries_by_column


def _parse_numeric_columns(table: Table, column_indices: Sequence[int]) -> dict[int, NumericColumn]:
    """Return, by index, those of `column_indices` that are unambiguously numeric in `table`.

    Adjacent columns of one type are parsed as a block, so that width costs no Python per column.
    """
    context = get_context()
    first_rows = table.get_first_rows()

    def parse_block(indices: Sequence[int]) -> dict[int, NumericColumn]:
        dtype = table.types[indices[0]]
        if is_string_type(dtype):  # the first rows rule out text columns without a full parse
            first_cells = concat_columns(first_rows.select(indices).columns)
            _, is_numeric = _parse_stacked_columns(first_cells, len(indices), table.metadata)
            indices = list(compress(indices, is_numeric))
        if not indices:
            return {}
        values, is_numeric = _parse_stacked_columns(
            table.load_stacked_columns(indices), len(indices), table.metadata
        )
        if not is_numeric.all():
            indices = list(compress(indices, is_numeric))
            values = values[is_numeric]
        is_float32 = dtype == pa.float32()
        scaled_values, decimal_places = scale_to_integers(values, slice(None), is_float32)
        column_refs = context.store.store_columns(scaled_values)
        return {
            index: NumericColumn(column_ref, decimal_place_count, is_float32)
            for index, column_ref, decimal_place_count in zip(
                indices, column_refs, decimal_places.tolist(), strict=True
            )
        }

    block_width = compute_block_width(len(table))
    dtypes = (table.types[index] for index in column_indices)
    blocks = [column_indices[run] for _, run in iter_runs(dtypes, block_width)]
    parsed_blocks = context.map(parse_block, blocks, BYTES_PER_CELL * block_width * len(table))
    return {**columns for columns in parsed_blocks}


def _parse_stacked_columns(
    cells: pa.Array, column_count: int, metadata: FormatMetadata
) -> tuple[FloatArray, BoolArray]:
    """Return the values of `column_count` concatenated columns, and which columns are numeric.

    The values have the shape (column count, row count). A column is not numeric if any of its
    `cells` is invalid, or may be a code, a long id or a compact date.
    """
    is_ambiguous = np.zeros(column_count, bool)
    if is_string_type(cells.type):
        cells = to_strings(cells)
        values, invalid_indices = parse_numbers(cells, ".", DEFAULT_NA_VALUES)
        is_ambiguous = _mark_ambiguous_cells(cells, metadata).reshape(column_count, -1).any(axis=1)
        row_count = len(cells) // column_count
        is_ambiguous[invalid_indices // row_count] = True
    else:
        values = to_numpy(cells.cast(pa.float64(), safe=False), np.nan)
    columns = values.reshape(column_count, -1)
    magnitudes = find_max_magnitude(columns)
    is_ambiguous |= magnitudes >= MAX_EXACT_INTEGER
    for position in np.flatnonzero(magnitudes >= MIN_COMPACT_DATE):
        is_ambiguous[position] |= not np.isnan(parse_compact_dates(columns[position])).all()
    return columns, ~is_ambiguous


def _mark_ambiguous_cells(cells: pa.Array, metadata: FormatMetadata) -> BoolArray:
    """Return which of `cells` may be codes such as 007, or may use a decimal comma."""
    offsets, text_bytes = get_string_buffers(cells)
    starts = offsets[:-1].astype(np.intp)
    ends = offsets[1:]
    if metadata.is_padded:
        starts += text_bytes.take(starts, mode="clip") == ord(" ")
    starts += text_bytes.take(starts, mode="clip") == ord("-")
    first_bytes = text_bytes.take(starts, mode="clip")
    second_bytes = text_bytes.take(starts + 1, mode="clip")
    # The unsigned subtraction wraps around, so only a digit gives 9 or less.
    has_leading_zero = (first_bytes == ord("0")) & (second_bytes - np.uint8(ord("0")) <= 9)
    has_leading_symbol = first_bytes < ord(".")  # such as "+" or a space
    is_ambiguous: BoolArray = (has_leading_zero | has_leading_symbol) & (ends - starts > 1)
    if (text_bytes[offsets[0] : offsets[-1]] == ord(",")).any():
        is_ambiguous |= to_numpy(pc.match_substring(cells, ","))
    if metadata.delimiter != ",":  # such a file may use decimal commas, so 1.234 may mean 1234
        is_ambiguous |= _mark_three_decimal_places(cells)
    return is_ambiguous


def _mark_three_decimal_places(cells: pa.Array) -> BoolArray:
    """Return which of `cells` end in a point and three more characters, as 1.234 does."""
    offsets, text_bytes = get_string_buffers(pc.ascii_rtrim_whitespace(cells))
    suffix_length = len(".234")
    has_point = text_bytes.take(offsets[1:] - suffix_length, mode="clip") == ord(".")
    has_three_decimal_places: BoolArray = has_point & (np.diff(offsets) > suffix_length)
    return has_three_decimal_places
