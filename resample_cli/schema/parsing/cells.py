"""Operations on the cells of any column: matching, missing values and factorization."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError
from resample_cli.io.strings import to_strings
from resample_cli.io.table import Table
from resample_cli.utils.arrays import (
    BoolArray,
    IntArray,
    build_string_array,
    combine_chunks,
    to_numpy,
)
from resample_cli.utils.numerals import NA_VALUES
from resample_cli.utils.text import quote_text

# What programs write for a missing value. "none" is not included, because it is a valid answer.
DEFAULT_NA_VALUES: frozenset[str] = NA_VALUES | {""}
# Arrow is slow on each cell that fails a cast, so a cast is first tried on this many cells.
CAST_SAMPLE_SIZE = 256
MAX_SHOWN_LOCATIONS = 5  # enough to find the cause, and the message stays short


def mark_missing(trimmed_cells: pa.Array, na_values: frozenset[str]) -> BoolArray:
    """Return which of `trimmed_cells`, in lower case, are among `na_values`."""
    value_set = build_string_array(sorted(na_values)).cast(trimmed_cells.type)
    return to_numpy(pc.is_in(pc.utf8_lower(trimmed_cells), value_set=value_set))


def match_pattern(cells: pa.Array, pattern: str) -> BoolArray:
    """Return which of `cells` match the RE2 regular expression `pattern` in full."""
    return to_numpy(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def factorize_cells(cells: pa.Array) -> tuple[IntArray, pa.Array]:
    """Return a code for each of `cells`, and the unique trimmed strings that the codes index.

    `cells` may have any type. Codes are numbered in order of first appearance.
    """
    # Integers and booleans have one text form each, so only their unique values are formatted.
    is_discrete = pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)
    encoded = pc.dictionary_encode(
        cells if is_discrete else to_strings(cells), null_encoding="encode"
    )
    codes = to_numpy(encoded.indices)
    unique_strings = to_strings(encoded.dictionary)
    trimmed = pc.utf8_trim_whitespace(unique_strings)
    if trimmed.equals(unique_strings):
        return codes, trimmed
    merged = pc.dictionary_encode(trimmed)
    return to_numpy(merged.indices)[codes], merged.dictionary


def factorize_rows(
    table: Table, column_index: int, row_indices: IntArray
) -> tuple[IntArray, pa.Array]:
    """Return `factorize_cells` of the column `column_index` of `table`, at `row_indices` only."""
    return factorize_cells(combine_chunks(table.take(row_indices, [column_index]).column(0)))


def renumber_by_appearance(codes: IntArray, row_indices: IntArray) -> tuple[IntArray, int]:
    """Return `codes` renumbered in order of first appearance at `row_indices`, and their count.

    All codes that do not occur at `row_indices` get that count as their new code.
    """
    row_count = len(row_indices)
    first_positions = np.full(int(codes.max()) + 1, row_count)
    np.minimum.at(first_positions, codes[row_indices], np.arange(row_count))
    seen_count = int(np.count_nonzero(first_positions < row_count))
    new_codes = np.full(len(first_positions), seen_count, np.int32)
    new_codes[np.argsort(first_positions)[:seen_count]] = np.arange(seen_count)
    return new_codes[codes], seen_count


def require_flat_column(table: Table, column_index: int) -> None:
    """Raise a `DataError` if the column `column_index` of `table` has a nested type."""
    if pa.types.is_nested(table.types[column_index]):
        raise DataError(
            f"Column {quote_column_name(table, column_index)} is nested. "
            "Choose a column of scalar values."
        )


def quote_column_name(table: Table, column_index: int) -> str:
    """Return the display name of the column `column_index` of `table`, quoted for a message."""
    return quote_text(table.get_display_name(column_index))


def format_first_locations(table: Table, row_indices: IntArray) -> str:
    """Return where the first few of `row_indices` are in the input of `table`, as `lines 3, 9`."""
    locations = table.format_locations(row_indices[:MAX_SHOWN_LOCATIONS])
    return f"{locations}, …" if len(row_indices) > MAX_SHOWN_LOCATIONS else locations
