"""Infers how columns round and write their numbers, from a sample of many columns at once."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from resample_cli.io.strings import to_strings
from resample_cli.io.table import CELL_SAMPLE_SIZE
from resample_cli.runtime.context import compute_block_width, get_context
from resample_cli.schema.parsing.affixes import Affix
from resample_cli.schema.parsing.numbers import parse_numbers
from resample_cli.schema.parsing.precision import FLOAT64_DIGITS, UNROUNDED
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.roles.column import NumberColumn
from resample_cli.synthesis.number_format import (
    NumberFormat,
    Rounding,
    TextFormat,
    compute_decimal_exponents,
    round_to_significant_digits,
)
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    concat_columns,
    get_string_buffers,
    is_string_type,
    iter_runs,
    to_numpy,
)
from resample_cli.utils.numerals import THOUSANDS_SEPARATORS

ARRAYS_PER_SAMPLE = 4  # about so many arrays of a sample's size are in use at once
DIGIT_SAMPLE_SIZE = 64  # the cells of a column whose significant digits are compared
MIN_FULL_LENGTH_FRACTION = 0.7  # a tenth of the cells end in a zero, which is not written
MIN_FULL_LENGTH_CELLS = 10  # fewer cells can have equally many digits by coincidence
MIN_SCIENTIFIC_MAGNITUDE = 1e10  # below it, an integral float is printed with ".0"


class _CellEncoding(NamedTuple):
    """How a column's cells are parsed. Columns with equal encodings are sampled together."""

    dtype: pa.DataType
    decimal_separator: str
    affix: Affix
    na_values: frozenset[str]
    is_padded: bool


class _NumberStyle(NamedTuple):
    """What a sample shows of a column's format. The fields are those of its `NumberFormat`."""

    significant_digits: int | None
    min_decimal_places: int = 0
    format_spec: str = ""
    thousands_separator: str = ""
    omits_leading_zero: bool = False
    shows_plus_sign: bool = False


def infer_number_formats(columns: list[NumberColumn], parser: ColumnParser) -> list[NumberFormat]:
    """Return the format of each of `columns`, inferred from a sample of the rows of `parser`."""
    table = parser.table
    encodings = (
        _CellEncoding(
            table.types[column.index],
            column.decimal_separator,
            column.affix,
            parser.profile.get_na_values(column.index),
            table.is_column_padded(column.index),
        )
        for column in columns
    )
    block_width = compute_block_width(ARRAYS_PER_SAMPLE * CELL_SAMPLE_SIZE)

    def infer_block_formats(run: tuple[_CellEncoding, slice]) -> list[NumberFormat]:
        """Return the formats of a slice of `columns` that share one encoding."""
        encoding, block = run
        table_indices = [column.index for column in columns[block]]
        decimal_places = [column.decimal_places for column in columns[block]]
        cells = concat_columns(table.sample_rows(parser.fit_indices, table_indices).columns)
        if is_string_type(encoding.dtype):
            styles = _TextSample(cells, len(table_indices), encoding).iter_styles(decimal_places)
        else:
            digit_counts = _infer_typed_significant_digits(cells, len(table_indices))
            styles = (_NumberStyle(digit_count or None) for digit_count in digit_counts)
        return [
            _build_format(encoding, column_decimal_places, style)
            for column_decimal_places, style in zip(decimal_places, styles, strict=True)
        ]

    runs = list(iter_runs(encodings, block_width))
    return [*formats for formats in get_context().map(infer_block_formats, runs)]


@lru_cache  # equal formats are then one object, which is the fastest to compare
def _build_format(
    encoding: _CellEncoding, decimal_places: int, style: _NumberStyle
) -> NumberFormat:
    text_format = TextFormat(
        min_decimal_places=style.min_decimal_places,
        format_spec=style.format_spec,
        decimal_separator=encoding.decimal_separator,
        thousands_separator=style.thousands_separator,
        omits_leading_zero=style.omits_leading_zero,
        shows_plus_sign=style.shows_plus_sign,
        affix=encoding.affix,
        is_padded=encoding.is_padded,
    )
    rounding = Rounding(encoding.dtype, decimal_places, style.significant_digits)
    return NumberFormat(rounding, text_format)


class _TextSample:
    """Sampled cells of several text columns. Each matrix has a row for each of those columns."""

    def __init__(self, cells: pa.Array, column_count: int, encoding: _CellEncoding) -> None:
        """Parse `cells`, which holds the samples of `column_count` columns end to end."""
        self._column_count = column_count
        self._decimal_separator = separator = encoding.decimal_separator
        self._cells = pc.utf8_trim_whitespace(to_strings(encoding.affix.strip_from(cells)))
        self._unsigned_cells = pc.utf8_ltrim(self._cells, "+-−")

        values, invalid_positions = parse_numbers(self._cells, separator, encoding.na_values)
        self._values = values.reshape(column_count, -1)
        self._is_number = np.isfinite(self._values)
        self._is_present = ~np.isnan(self._values)
        self._is_present.flat[invalid_positions] = True

        # These positions are byte offsets within a cell, and -1 if the text is not found.
        exponent_positions = self._to_matrix(pc.find_substring(pc.ascii_lower(self._cells), "e"))
        self._separator_positions = self._to_matrix(pc.find_substring(self._cells, separator))
        self._lengths = self._to_matrix(pc.binary_length(self._cells))
        self._has_exponent = (exponent_positions >= 0) & self._is_number
        self._mantissa_ends = np.where(self._has_exponent, exponent_positions, self._lengths)
        self._exponent_letters = np.where(
            self._has_exponent, self._get_bytes_at(self._mantissa_ends), 0
        )
        self._decimal_counts = np.where(
            self._separator_positions >= 0, self._mantissa_ends - self._separator_positions - 1, 0
        )

    def iter_styles(self, decimal_places: list[int]) -> Iterator[_NumberStyle]:
        """Yield the style of each column, given the `decimal_places` that were fitted for it."""
        exponent_letters = self._find_exponent_letters()
        has_any_exponent = self._has_exponent.any(axis=1)
        min_decimal_places = self._find_min_decimal_places(exponent_letters > 0).tolist()
        digit_counts = self._find_significant_digits()
        thousands_separators = self._find_thousands_separators()
        omits_leading_zero = self._detect_omitted_leading_zeros()
        shows_plus_sign = self._detect_plus_signs()
        for column in range(self._column_count):
            digit_count = digit_counts[column]
            format_spec = ""
            if exponent_letters[column]:
                digit_count = min_decimal_places[column] + 1
                format_spec = f".{min_decimal_places[column]}{chr(exponent_letters[column])}"
            elif digit_count and (has_any_exponent[column] or decimal_places[column] == UNROUNDED):
                format_spec = f".{digit_count}g"
            yield _NumberStyle(
                significant_digits=digit_count if 0 < digit_count <= FLOAT64_DIGITS else None,
                min_decimal_places=min_decimal_places[column],
                format_spec=format_spec,
                thousands_separator=thousands_separators[column],
                omits_leading_zero=omits_leading_zero[column],
                shows_plus_sign=shows_plus_sign[column],
            )

    def _find_exponent_letters(self) -> IntArray:
        """Return the byte "e" or "E" for each column whose numbers all have an exponent, else 0."""
        exponent_counts = self._has_exponent.sum(axis=1)
        is_scientific = (exponent_counts > 1) & (exponent_counts == self._is_number.sum(axis=1))
        first_cells = self._has_exponent.argmax(axis=1)
        letters = self._exponent_letters[np.arange(self._column_count), first_cells]
        return np.where(is_scientific, letters, 0)

    def _find_min_decimal_places(self, is_scientific: BoolArray) -> IntArray:
        """Return, for each column, the decimal places up to which it writes trailing zeros.

        If the number of decimals varies, zeros are kept only as far as some cell shows one. Cells
        with an exponent count only in the columns that are `is_scientific`.
        """
        is_counted = self._is_number & (is_scientific[:, None] | ~self._has_exponent)
        min_counts, max_counts = _find_row_extremes(self._decimal_counts, is_counted)
        ends_in_zero = self._get_bytes_at(self._mantissa_ends - 1) == ord("0")
        has_trailing_zero = is_counted & (self._decimal_counts > 0) & ends_in_zero
        zero_padded_counts = self._decimal_counts.max(axis=1, where=has_trailing_zero, initial=1)
        has_varying_decimals = (min_counts < max_counts) & ~is_scientific
        return np.where(
            has_varying_decimals, np.minimum(min_counts, zero_padded_counts), max_counts.clip(0)
        )

    def _find_significant_digits(self) -> list[int]:
        """Return each column's count of significant digits, or 0 if it has no constant count.

        It is also 0 if all numbers of the column have the same decimal places and exponent letter.
        """
        layout_keys = 256 * self._decimal_counts + self._exponent_letters  # a letter is one byte
        min_keys, max_keys = _find_row_extremes(layout_keys, self._is_number)
        has_fixed_decimals = min_keys == max_keys
        if has_fixed_decimals.all():
            return [0] * self._column_count
        from_first_digit = pc.ascii_ltrim(self._unsigned_cells, f"0{self._decimal_separator}")
        digit_starts = self._lengths - self._to_matrix(pc.binary_length(from_first_digit))
        has_inner_separator = self._separator_positions >= digit_starts
        digit_counts = self._mantissa_ends - digit_starts - has_inner_separator
        thousands_pattern = f"[{THOUSANDS_SEPARATORS[self._decimal_separator]}]"
        has_thousands = self._to_matrix(pc.match_substring_regex(self._cells, thousands_pattern))
        constant_counts = _find_constant_digit_counts(
            self._values, digit_counts, self._is_present, self._is_number & ~has_thousands
        )
        return list(np.where(has_fixed_decimals, 0, constant_counts).tolist())

    def _find_thousands_separators(self) -> list[str]:
        """Return the first thousands separator in each column, or "" if it has none."""
        separators = [""] * self._column_count
        candidates = THOUSANDS_SEPARATORS[self._decimal_separator]
        content = get_string_buffers(self._cells)[1].tobytes()
        if not any(candidate.encode() in content for candidate in candidates):
            return separators  # which saves the slower regular expression
        matches = pc.extract_regex(self._cells, rf"\d(?P<separator>[{candidates}])\d{{3}}")
        for column, is_match in enumerate(self._to_matrix(matches.is_valid())):
            if is_match.any():
                first_match = matches[column * len(is_match) + int(is_match.argmax())]
                separators[column] = first_match["separator"].as_py()
        return separators

    def _detect_omitted_leading_zeros(self) -> list[bool]:
        """Return whether each column has more cells such as ".5" than such as "0.5"."""
        without_zero_counts = self._count_cells_with_prefix(self._decimal_separator)
        with_zero_counts = self._count_cells_with_prefix(f"0{self._decimal_separator}")
        return list((without_zero_counts > with_zero_counts).tolist())

    def _detect_plus_signs(self) -> list[bool]:
        """Return whether each column has positive numbers, and writes all of them with a "+"."""
        is_positive = self._is_present & ~(self._values <= 0)
        plus_counts = (self._to_matrix(pc.starts_with(self._cells, "+")) & is_positive).sum(axis=1)
        return list(((plus_counts > 0) & (plus_counts == is_positive.sum(axis=1))).tolist())

    def _count_cells_with_prefix(self, prefix: str) -> IntArray:
        """Return how many cells of each column start with `prefix`, after any sign."""
        has_prefix = self._to_matrix(pc.starts_with(self._unsigned_cells, prefix))
        counts: IntArray = (has_prefix & self._is_present).sum(axis=1)
        return counts

    def _get_bytes_at(self, positions: IntArray) -> IntArray:
        """Return the byte of each cell at its offset in the matrix `positions`."""
        offsets, content = get_string_buffers(self._cells)
        return content.take(offsets[:-1].reshape(self._column_count, -1) + positions, mode="clip")

    def _to_matrix(self, cell_results: pa.Array) -> NDArray[Any]:
        """Return `cell_results`, which has an entry for each cell, with a row for each column."""
        return to_numpy(cell_results).reshape(self._column_count, -1)


def _infer_typed_significant_digits(cells: pa.Array, column_count: int) -> list[int]:
    """Return the constant count of significant digits of each float64 column, or 0 without one.

    `cells` holds the samples of `column_count` columns end to end. Digits are counted as a float
    is printed, so that a typed file and its text form get the same count.
    """
    if cells.type != pa.float64():
        return [0] * column_count
    sample = to_numpy(cells, np.nan).reshape(column_count, -1)
    is_finite = np.isfinite(sample)
    values = np.where(is_finite, sample, 0)
    digit_counts = np.full(sample.shape, FLOAT64_DIGITS)
    for digit_count in range(FLOAT64_DIGITS - 1, 0, -1):
        errors = np.abs(round_to_significant_digits(values, digit_count) - values)
        is_unchanged = errors <= 2 * np.spacing(np.abs(values))
        if not is_unchanged.any():
            break
        digit_counts[is_unchanged] = digit_count
    ends_in_point_zero = (values % 1 == 0) & (np.abs(values) < MIN_SCIENTIFIC_MAGNITUDE)
    integer_digit_counts = compute_decimal_exponents(values).astype(int) + 1
    digit_counts = np.where(ends_in_point_zero, integer_digit_counts + 1, digit_counts)
    digit_counts[values == 0] = 0
    constant_counts = _find_constant_digit_counts(
        sample, digit_counts, is_present=~np.isnan(sample), is_counted=is_finite
    )
    return list(constant_counts.tolist())


def _find_constant_digit_counts(
    values: FloatArray, digit_counts: IntArray, is_present: BoolArray, is_counted: BoolArray
) -> IntArray:
    """Return the number of significant digits to which each column was rounded, or 0 if it was not.

    Each argument has a row for each column. A column was rounded so if most of its unique `values`
    have the largest of its `digit_counts`, although their orders of magnitude differ. Only the
    cells that are `is_counted`, among the first that are `is_present`, are compared.
    """
    is_sampled = is_counted & (is_present.cumsum(axis=1) <= DIGIT_SAMPLE_SIZE)
    values = np.where(is_sampled, values, np.nan)
    order = np.argsort(values, axis=1)
    values = np.take_along_axis(values, order, axis=1)
    digit_counts = np.take_along_axis(digit_counts, order, axis=1)
    is_unique = np.diff(values, axis=1, prepend=-np.inf) > 0
    _, max_counts = _find_row_extremes(digit_counts, is_unique)
    is_full_length = is_unique & (digit_counts == max_counts[:, None])
    exponents = compute_decimal_exponents(np.nan_to_num(values)).astype(int)
    min_exponents, max_exponents = _find_row_extremes(exponents, is_full_length)
    required_counts = np.maximum(
        MIN_FULL_LENGTH_FRACTION * is_unique.sum(axis=1), MIN_FULL_LENGTH_CELLS
    )
    is_constant = (is_full_length.sum(axis=1) >= required_counts) & (min_exponents < max_exponents)
    return np.where(is_constant & (max_counts < FLOAT64_DIGITS), max_counts, 0)


def _find_row_extremes(matrix: IntArray, is_counted: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the minimum and maximum of each row of `matrix`, over the entries in `is_counted`.

    A row with no such entry gets a minimum above its maximum.
    """
    sentinel = 2**30
    minimums = np.where(is_counted, matrix, sentinel).min(axis=1)
    maximums = np.where(is_counted, matrix, -sentinel).max(axis=1)
    return minimums, maximums
