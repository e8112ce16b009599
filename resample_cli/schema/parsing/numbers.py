"""Parses numbers from text, with either decimal separator and with thousands separators."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError
from resample_cli.io.table import Table
from resample_cli.messages import Parameter
from resample_cli.schema.parsing.cells import (
    CAST_SAMPLE_SIZE,
    mark_missing,
    match_pattern,
    quote_column_name,
)
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    get_string_buffers,
    is_string_type,
    to_arrow,
    to_numpy,
)
from resample_cli.utils.numerals import (
    NUMBER_PATTERNS,
    THOUSANDS_SEPARATORS,
    infer_decimal_separator,
    is_number_text,
)
from resample_cli.utils.text import quote_text

# This many cells nearly always show the decimal separator of a column.
SEPARATOR_SAMPLE_SIZE = 32
# The unique cells of the full column to examine if its sample does not show the separator.
MAX_SEPARATOR_EXAMPLE_COUNT = 2000
# Another column is evidence for the separator only if more of its cells than this are numbers.
MIN_NUMERIC_FRACTION = 3 / 4
# The ASCII codes of "." and "," differ only in this bit.
POINT_COMMA_BIT = ord(".") ^ ord(",")


def parse_numbers(
    cells: pa.Array, decimal_separator: str, na_values: frozenset[str]
) -> tuple[FloatArray, IntArray]:
    """Return the value of each of `cells` or NaN, and the indices of the invalid cells.

    A cell is invalid if it is neither a number with `decimal_separator` nor one of `na_values`.
    """
    if decimal_separator == "." and (values := _cast_to_floats(cells)) is not None:
        return values, np.empty(0, np.int64)
    cells = pc.ascii_trim_whitespace(cells)
    values, is_parsed = _cast_cells_ending_in_digit(cells, decimal_separator)
    unparsed_indices = np.flatnonzero(~is_parsed)
    if not len(unparsed_indices):
        return values, unparsed_indices
    # Only the remaining cells go through the regular expression, which is far slower than a cast.
    unparsed = pc.utf8_trim_whitespace(cells.take(to_arrow(unparsed_indices)))
    is_number = match_pattern(unparsed, NUMBER_PATTERNS[decimal_separator])
    normalized = normalize_number_text(unparsed.filter(to_arrow(is_number)), decimal_separator)
    values = values.copy()  # it may be a read-only view of an Arrow buffer
    values[unparsed_indices[is_number]] = to_numpy(normalized.cast(pa.float64()))
    return values, unparsed_indices[~is_number & ~mark_missing(unparsed, na_values)]


def normalize_number_text(cells: pa.Array, decimal_separator: str) -> pa.Array:
    """Return the trimmed numbers in `cells` in the form that Arrow's casts accept.

    That form has a point for `decimal_separator`, an ASCII minus, and no thousands separator.
    """
    text_bytes = get_string_buffers(cells)[1].tobytes()
    removals = [(separator, "") for separator in THOUSANDS_SEPARATORS[decimal_separator]]
    for old, new in (*removals, (",", "."), ("−", "-")):
        if old.encode() in text_bytes:
            cells = pc.replace_substring(cells, old, new)
    return pc.ascii_ltrim(cells, "+") if b"+" in text_bytes else cells


def mark_zero_padded_codes(cells: pa.Array) -> BoolArray:
    """Return which of `cells` are codes such as `007`, or phone numbers such as `+447700900000`."""
    offsets, text_bytes = get_string_buffers(pc.ascii_ltrim(cells, " \t+-"))
    first_bytes = text_bytes.take(offsets[:-1], mode="clip")
    second_bytes = text_bytes.take(offsets[:-1] + 1, mode="clip")
    is_code: BoolArray = (
        (first_bytes == ord("0")) & _mark_digits(second_bytes) & (np.diff(offsets) > 1)
    )
    if (get_string_buffers(cells)[1] == ord("+")).any():
        is_code |= match_pattern(cells, r"\s*\+\d{9,}\s*")
    return is_code


def _cast_cells_ending_in_digit(
    cells: pa.Array, decimal_separator: str
) -> tuple[FloatArray, BoolArray]:
    """Return the values of the trimmed `cells` that end in a digit, and a mask of those parsed.

    This skips missing values without a regular expression. If any other cell fails the cast, or
    has a thousands separator, no cell counts as parsed.
    """
    offsets, text_bytes = get_string_buffers(cells)
    last_bytes = text_bytes.take(offsets[1:] - 1, mode="clip")
    ends_in_digit = _mark_digits(last_bytes) & (np.diff(offsets) > 0)
    if decimal_separator == ",":  # swap commas and points, as Arrow accepts only a decimal point
        is_separator = _mark_points_and_commas(text_bytes)
        text_bytes = text_bytes ^ is_separator.view(np.uint8) * np.uint8(POINT_COMMA_BIT)
    validity_bitmap = to_arrow(ends_in_digit).buffers()[1]
    buffers = [validity_bitmap, pa.py_buffer(offsets), pa.py_buffer(text_bytes)]
    values = _cast_to_floats(pa.Array.from_buffers(cells.type, len(cells), buffers))
    if values is None or (decimal_separator == "," and (text_bytes == ord(",")).any()):
        return np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    return values, ends_in_digit


def _cast_to_floats(cells: pa.Array) -> FloatArray | None:
    """Return Arrow's cast of `cells` to float64 with NaN for null, or None if any cell fails."""
    with suppress(pa.ArrowInvalid):
        cells[:CAST_SAMPLE_SIZE].cast(pa.float64())
        return to_numpy(cells.cast(pa.float64()), np.nan)
    return None


def _mark_digits(text_bytes: IntArray) -> BoolArray:
    return (text_bytes >= ord("0")) & (text_bytes <= ord("9"))


def _mark_points_and_commas(text_bytes: IntArray) -> BoolArray:
    is_separator: BoolArray = (text_bytes | POINT_COMMA_BIT) == ord(".")
    return is_separator


@dataclass
class DecimalSeparatorInferrer:
    """Infers whether a column of `table` has decimal points or decimal commas.

    A cell such as `1,234` is valid with either, so it is no evidence.
    """

    table: Table
    sample_strings: Callable[[int], list[str]]  # returns a sample of a column, given its index
    is_fit_row: BoolArray  # the rows that inference may use

    def infer_separator(self, column_index: int, cells: pa.Array, sample: list[str]) -> str:
        """Return "." or "," for the column `column_index`, given its `cells` and their `sample`.

        If the column is ambiguous, the other columns and the file's delimiter decide. If they
        are inconclusive too, this raises a `DataError`.
        """
        separator = infer_decimal_separator(sample[: SEPARATOR_SAMPLE_SIZE // 2])
        separator = separator or infer_decimal_separator(sample)
        examples = [] if separator else self._find_numbers_with_separator(cells)
        separator = separator or infer_decimal_separator(examples)
        if separator == "." or not (separator or examples):
            return "."
        delimiter = self.table.metadata.delimiter
        point_count, comma_count = self._column_counts_by_separator
        if separator == ",":
            # In a comma-delimited file whose other columns have points, "1,2" is a list.
            return "." if delimiter == "," and point_count >= max(comma_count, 1) else ","
        if point_count > comma_count or (delimiter == "," and point_count == comma_count):
            return "."
        if comma_count > point_count and delimiter != ",":
            return ","
        if delimiter != ";" and "," not in "".join(examples):
            return "."
        raise DataError(
            t"{self.table.source_name}, column {quote_column_name(self.table, column_index)}: "
            t"{quote_text(examples[0])} could have a decimal separator or a thousands separator. "
            t"Pass {Parameter('decimal', ',')} or {Parameter('decimal', '.')}"
        )

    def _find_numbers_with_separator(self, cells: pa.Array) -> list[str]:
        """Return unique numbers with a point or a comma from the fit rows of `cells`."""
        if not _mark_points_and_commas(get_string_buffers(cells)[1]).any():
            return []
        has_separator = match_pattern(cells, r"[^a-zA-Z]*[.,].*") & self.is_fit_row
        examples = pc.unique(cells.filter(to_arrow(has_separator)))[:MAX_SEPARATOR_EXAMPLE_COUNT]
        return list(filter(is_number_text, map(str.strip, examples.to_pylist())))

    @cached_property
    def _column_counts_by_separator(self) -> tuple[int, int]:
        """The number of text columns with decimal points, and the number with decimal commas."""
        samples = (
            self.sample_strings(column_index)[:SEPARATOR_SAMPLE_SIZE]
            for column_index, dtype in enumerate(self.table.types)
            if is_string_type(dtype)
        )
        separators = [
            infer_decimal_separator(sample)
            for sample in samples
            if sum(map(is_number_text, sample)) > MIN_NUMERIC_FRACTION * len(sample)
        ]
        return separators.count("."), separators.count(",")
