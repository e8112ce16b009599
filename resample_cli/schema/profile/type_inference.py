"""Infers whether a column holds numbers, dates or text, by the first rule that applies."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.messages import MessageLike, Parameter
from resample_cli.schema.parsing import dates
from resample_cli.schema.parsing.affixes import NO_AFFIX, Affix, infer_affix
from resample_cli.schema.parsing.cells import mark_missing, match_pattern
from resample_cli.schema.parsing.numbers import DecimalSeparatorInferrer, mark_zero_padded_codes
from resample_cli.schema.profile.column_cells import ColumnCells
from resample_cli.utils.arrays import (
    FloatArray,
    IntArray,
    build_string_array,
    find_max_magnitude,
    find_unique,
    is_string_type,
    to_arrow,
)
from resample_cli.utils.numerals import infer_decimal_separator, is_number_text
from resample_cli.utils.text import format_count, quote_text

# A larger number counts as infinite, because its square would overflow in a distance.
MAX_MAGNITUDE = 1e150
# This many unique strings decide which parsers are worth running on the full column.
UNIQUE_SAMPLE_SIZE = 32
# The fraction of them that must be numbers. It is low, because the full parse makes the decision.
MIN_NUMBER_FRACTION = 1 / 4
# The fraction to exceed for dates. It is a majority, because parsing them may import pandas.
MIN_DATE_FRACTION = 1 / 2
# The evidence for warning that text looks numeric. It is strong, because no full parse checks it.
MIN_QUANTITY_FRACTION = 4 / 5
MIN_QUANTITY_COUNT = 4
# Categories and codes repeat, so at most this fraction of their cells is unique.
MAX_UNIQUE_FRACTION = 1 / 2
# This many values may always be categories: in a small table, few of a category's values repeat.
MAX_SMALL_CATEGORY_COUNT = 20
# In characters. A column whose mean cell is longer may not fit in memory, so it is read in blocks.
MAX_SHORT_CELL_LENGTH = 100
# Up to this many unique numbers may be a set of codes or answers. More are probably continuous.
MAX_CODE_COUNT = 10
# Invalid cells per valid value that are tolerated as data entry errors: one cell in twenty.
MAX_INVALID_RATIO = 1 / 19
# That ratio tolerates no error in a small table, so these limits apply where they allow more.
MAX_SMALL_TABLE_INVALID_COUNT = 2
MAX_SMALL_TABLE_INVALID_RATIO = 1 / 4
# A continuous column may use this many words, such as "unknown", for any number of missing values.
MAX_PLACEHOLDER_COUNT = 2

LETTER_CODE_PATTERN = r"\s*[A-Z]{1,2}\d+(?:\.\d+)?\s*"  # as V57, among numeric diagnosis codes
# A number with an optional currency, unit, comparison sign or accounting parentheses.
QUANTITY_PATTERN = re.compile(
    r"[(<>~]?[-+]?(?:[A-Z]{0,2}[$€£¥₹] ?|[A-Z]{3} )?[-+]?[\d.,]*\d"
    r"(?: ?(?:[%$€£°)-]|°?[a-zA-Zµ][a-zA-Z/²³]{0,2})| [a-z][a-zA-Z/²³]{3,9})?"
)


class InferredType(Enum):
    """What the cells of a column hold."""

    NUMBER = auto()
    DATE = auto()
    TEXT = auto()
    FREE_TEXT = auto()  # long and mostly unique, so it is not encoded
    OPAQUE = auto()  # nested or binary


@dataclass
class ParsedColumn:
    """The inferred type and the values of a column, before it is assigned a role."""

    inferred_type: InferredType
    # Per row: a number, seconds since 1970 or a category code, and NaN if missing or invalid.
    values: FloatArray = field(default_factory=lambda: np.empty(0))
    decimal_separator: str = "."
    affix: Affix = NO_AFFIX
    warning: MessageLike | None = None  # why the type may be wrong, for the caller to issue
    first_invalid_value: str | None = None  # the cell and its location, as `'abc' (line 7)`


@dataclass
class TypeInferrer:
    """Parses one column. Each `_try_*` rule returns the result, or None if it does not apply."""

    column: ColumnCells
    sample: list[str]  # trimmed cells of some fit rows, without missing values
    separator_inferrer: DecimalSeparatorInferrer
    as_number: bool  # whether the user declared the column numeric

    def parse_column(self) -> ParsedColumn:
        """Return the result of the first rule that applies, or else the column as categories."""
        is_text = is_string_type(self.column.dtype)
        rules = [self._try_time_format, self._try_long_text if is_text else self._try_arrow_type]
        if is_text or self.as_number:
            rules += [
                self._try_numbers,
                self._try_common_date_formats,
                self._try_affixed_numbers,
                self._try_inconsistent_quantities,
            ]
        for rule in rules:
            if parsed := rule():
                return parsed
        return self._parse_as_text()

    def _try_time_format(self) -> ParsedColumn | None:
        """Parse text or integers as dates, if most of the sample matches the `time_format`."""
        datetime_format = self.column.profile.options.time_format
        dtype = self.column.dtype
        if not (datetime_format and (is_string_type(dtype) or pa.types.is_integer(dtype))):
            return None
        if not dates.is_mostly_in_format(self.sample, datetime_format):
            return None
        return self._try_dates(datetime_format)

    def _try_arrow_type(self) -> ParsedColumn | None:
        """Convert a column that has a temporal or numeric Arrow type."""
        column = self.column
        dtype = column.dtype
        if pa.types.is_temporal(dtype):
            seconds = dates.to_seconds(column.table.load_column(column.index))
            return ParsedColumn(InferredType.DATE, seconds)
        is_decimal = pa.types.is_decimal(dtype)
        if not (pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or is_decimal):
            return None
        values = column.load_numbers()
        is_integer = pa.types.is_integer(dtype) or (is_decimal and dtype.scale <= 0)
        if is_integer and not self.as_number and len(column.find_oversized_rows(values)):
            return self._parse_as_text()  # ids, which floats would merge
        return self._finalize_numbers(ParsedColumn(InferredType.NUMBER, values))

    def _try_long_text(self) -> ParsedColumn | None:
        """Parse a column of long cells as free text or categories, without loading all of it."""
        if sum(map(len, self.sample)) <= MAX_SHORT_CELL_LENGTH * len(self.sample):
            return None
        cell_ends = self.column.load_cell_ends()
        if is_mostly_distinct(len(pc.unique(cell_ends)), len(cell_ends)):
            return ParsedColumn(InferredType.FREE_TEXT)
        if any(map(is_number_text, self.sample)):
            return None
        return ParsedColumn(InferredType.TEXT, self.column.encode_categories_in_blocks())

    def _try_numbers(self) -> ParsedColumn | None:
        """Parse text as numbers, or as categories if its digits or invalid cells suggest codes."""
        column = self.column
        number_count = sum(map(is_number_text, self._unique_sample))
        if not (self.as_number or number_count >= MIN_NUMBER_FRACTION * len(self._unique_sample)):
            return None
        separator = column.profile.options.decimal or self.separator_inferrer.infer_separator(
            column.index, column.strings, self.sample
        )
        values, invalid_rows = column.parse_numbers(column.strings, separator)
        fit_values = column.select_fit_values(values)
        if len(invalid_rows) and not len(fit_values):
            return None
        is_mostly_invalid = len(invalid_rows) > len(fit_values)
        if self.as_number and is_mostly_invalid and infer_affix(self.sample):
            return None  # as for a bare 0 among cells such as 12%, which a later rule parses
        if len(invalid_rows) and not self.as_number:
            invalid_cells = column.strings.take(to_arrow(invalid_rows))
            if _is_code_mixture(invalid_cells, fit_values):
                return self._parse_as_text()
            if not _can_treat_as_missing(invalid_cells, fit_values):
                if _is_answer_scale(invalid_cells, fit_values):
                    return self._parse_as_text()
                if is_mostly_invalid:
                    return None
                return self._parse_as_numeric_text(
                    f"{format_count(len(invalid_rows), 'cell')} such as "
                    f"{column.describe_first_cell(invalid_rows)}",
                    remedy=t"Use {Parameter('number')} or {Parameter('missing')}",
                )
        if not self.as_number and (codes := self._try_digit_codes(values, separator)):
            return codes
        parsed = ParsedColumn(InferredType.NUMBER, values, separator)
        return self._finalize_numbers(self._record_invalid_rows(parsed, invalid_rows))

    def _try_digit_codes(self, values: FloatArray, decimal_separator: str) -> ParsedColumn | None:
        """Parse numeric text as categories, if it has integers beyond a float or signs of codes."""
        oversized_rows = self.column.find_oversized_rows(values)
        oversized_cells = self.column.strings.take(to_arrow(oversized_rows))
        if match_pattern(oversized_cells, r"\s*[-+]?\d+\s*").any():
            return self._parse_as_text()
        if not (evidence := self._describe_code_evidence(values, decimal_separator)):
            return None
        # Many values of different lengths may still be continuous, so they get a warning.
        has_varied_lengths = len({len(cell) for cell in self.sample}) > 1
        if has_varied_lengths and len(set(self.sample)) > MAX_CODE_COUNT:
            remedy = t"Use {Parameter('number')} or {Parameter('category')}"
            return self._parse_as_numeric_text(evidence, remedy)
        return self._parse_as_text()

    def _describe_code_evidence(self, values: FloatArray, decimal_separator: str) -> str | None:
        """Return a phrase that says why the cells parsed as `values` seem to be codes, or None."""
        column = self.column
        if decimal_separator in "".join(self.sample):
            zero_padded = re.search(r"^[-+]?0\d.*", "\n".join(self.sample), re.MULTILINE)
            return f"the leading zero in {quote_text(zero_padded[0])}" if zero_padded else None
        if column.table.is_typed:  # the file could have stored integers, but stores text
            has_fractions = (column.select_fit_values(values) % 1 > 0).any()
            return None if has_fractions else "its type, which is text"
        is_code = mark_zero_padded_codes(column.strings) & column.is_fit_row & ~np.isnan(values)
        code_rows = np.flatnonzero(is_code)
        return f"codes such as {column.describe_first_cell(code_rows)}" if len(code_rows) else None

    def _try_common_date_formats(self) -> ParsedColumn | None:
        """Parse text as dates, if most of the sample is in a format that needs no `time_format`."""
        date_count = sum(bool(dates.is_date_text(cell)) for cell in self._unique_sample)
        if date_count <= MIN_DATE_FRACTION * len(self._unique_sample):
            return None
        if (times := dates.cast_iso_times(self.column.strings)) is not None:
            return ParsedColumn(InferredType.DATE, dates.to_seconds(times))
        return self._try_dates(datetime_format=None)

    def _try_dates(self, datetime_format: str | None) -> ParsedColumn | None:
        """Parse dates with `datetime_format` or an inferred one, unless too many cells fail."""
        column = self.column
        codes, unique_strings = column.profile.factorize_column(column.index)
        is_fit_string = np.bincount(codes[column.is_fit_row], minlength=len(unique_strings)) > 0
        try:
            unique_seconds = dates.parse_dates(unique_strings, is_fit_string, datetime_format)
        except dates.AmbiguousDatesError as error:
            return self._parse_as_text(
                t"Column {column.quoted_name} is read as text, because the order of day, month "
                t"and year is ambiguous in dates such as {quote_text(str(error))}. Give "
                t"{Parameter('time_format')}, as in "
                t"{Parameter('time_format', dates.EXAMPLE_DATETIME_FORMAT)}."
            )
        seconds = unique_seconds[codes]
        is_invalid = np.isnan(unique_seconds) & ~mark_missing(unique_strings, column.na_values)
        invalid_rows = np.flatnonzero(is_invalid[codes] & column.is_fit_row)
        if len(invalid_rows):
            invalid_cells = column.strings.take(to_arrow(invalid_rows))
            if not _can_treat_as_missing(invalid_cells, column.select_fit_values(seconds)):
                return None
        return self._record_invalid_rows(ParsedColumn(InferredType.DATE, seconds), invalid_rows)

    def _try_affixed_numbers(self) -> ParsedColumn | None:
        """Parse text as numbers that share a currency or a unit, as in $5 or 12%."""
        column = self.column
        if not (affix := infer_affix(self.sample)):
            return None
        cells = affix.strip_from(column.strings)
        sample = affix.strip_from(build_string_array(self.sample)).to_pylist()
        if mark_zero_padded_codes(build_string_array(sample)).any():
            return None
        # With an affix, 1,5 cannot be a list, so the sample's own evidence is conclusive.
        separator = column.profile.options.decimal or infer_decimal_separator(sample)
        if not separator and (example := next((cell for cell in sample if "." in cell), None)):
            return self._parse_as_numeric_text(
                f"cells such as {quote_text(example)}, whose point may be a thousands separator",
                remedy=t"Give {Parameter('decimal')}",
            )
        if not separator:
            separator = self.separator_inferrer.infer_separator(column.index, cells, sample)
        values, invalid_rows = column.parse_numbers(cells, separator)
        invalid_cells = cells.take(to_arrow(invalid_rows))
        if not _can_treat_as_missing(invalid_cells, column.select_fit_values(values)):
            return None
        parsed = ParsedColumn(InferredType.NUMBER, values, separator, affix)
        return self._finalize_numbers(self._record_invalid_rows(parsed, invalid_rows))

    def _try_inconsistent_quantities(self) -> ParsedColumn | None:
        """Parse text as categories with a warning, if it looks like numbers in mixed units."""
        sample = self._unique_sample
        quantities = list(filter(QUANTITY_PATTERN.fullmatch, sample))
        is_mostly_quantities = len(quantities) >= MIN_QUANTITY_FRACTION * len(sample)
        if len(sample) < MIN_QUANTITY_COUNT or not is_mostly_quantities:
            return None
        # The example has the rarest unit or, if all units are equal, is not a valid number.
        unit_counts = Counter(map(_extract_unit, sample))
        if len(unit_counts) > 1:
            example = min(sample, key=lambda cell: unit_counts[_extract_unit(cell)])
        else:
            example = min(quantities, key=is_number_text)
        remedy: MessageLike = "Write all cells in one format and unit to use it as a number"
        if is_number_text(example):
            remedy = t"Check {Parameter('decimal')} to use it as a number"
        return self._parse_as_numeric_text(f"cells such as {quote_text(example)}", remedy)

    def _finalize_numbers(self, parsed: ParsedColumn) -> ParsedColumn:
        """Return `parsed` with NaN for infinities and sentinels, as dates if all are YYYYMMDD."""
        column = self.column
        values = parsed.values
        if not find_max_magnitude(values) < MAX_MAGNITUDE:
            values = np.where(np.abs(values) < MAX_MAGNITUDE, values, np.nan)
        for sentinel in column.profile.get_custom_na_values(column.index):
            with suppress(ValueError):  # the text is not a number
                values = np.where(values == float(sentinel.replace(",", ".")), np.nan, values)
        max_value = np.fmax.reduce(values, where=column.is_fit_row, initial=-np.inf)
        if not self.as_number and dates.MIN_COMPACT_DATE <= max_value <= dates.MAX_COMPACT_DATE:
            seconds = dates.parse_compact_dates(values)
            if (np.isnan(seconds) == np.isnan(values))[column.is_fit_row].all():
                return replace(parsed, inferred_type=InferredType.DATE, values=seconds)
        return replace(parsed, values=values)

    def _record_invalid_rows(self, parsed: ParsedColumn, invalid_rows: IntArray) -> ParsedColumn:
        """Return `parsed` with a warning that the cells at `invalid_rows` count as missing."""
        if not len(invalid_rows):
            return parsed
        first_cell = self.column.describe_first_cell(invalid_rows)
        warning = (
            f"Column {self.column.quoted_name} holds {parsed.inferred_type.name.lower()}s, except "
            f"in {format_count(len(invalid_rows), 'cell')} treated as missing. "
            f"The first is {first_cell}."
        )
        return replace(parsed, warning=warning, first_invalid_value=first_cell)

    def _parse_as_text(self, warning: MessageLike | None = None) -> ParsedColumn:
        return ParsedColumn(InferredType.TEXT, self.column.encode_categories(), warning=warning)

    def _parse_as_numeric_text(self, cause: str, remedy: MessageLike) -> ParsedColumn:
        """Return the column as categories, with a warning that gives `cause` and `remedy`."""
        return self._parse_as_text(
            t"Column {self.column.quoted_name} looks numeric but is read as text, because of "
            t"{cause}. {remedy}."
        )

    @cached_property
    def _unique_sample(self) -> list[str]:
        """Unique strings of the sample, so that one frequent "-" cannot outvote the numbers."""
        unique_strings = list(dict.fromkeys(self.sample))
        return unique_strings[:: len(unique_strings) // UNIQUE_SAMPLE_SIZE + 1]


def is_mostly_distinct(unique_count: int, cell_count: int) -> bool:
    """Return whether `unique_count` values in `cell_count` cells are too many to be categories."""
    return unique_count > max(MAX_SMALL_CATEGORY_COUNT, MAX_UNIQUE_FRACTION * cell_count)


def _can_treat_as_missing(invalid_cells: pa.Array, valid_values: FloatArray) -> bool:
    """Return whether `invalid_cells` are rare, or are placeholders in a continuous column."""
    valid_count = len(valid_values)
    small_table_limit = min(
        MAX_SMALL_TABLE_INVALID_COUNT, MAX_SMALL_TABLE_INVALID_RATIO * valid_count
    )
    if len(invalid_cells) <= max(MAX_INVALID_RATIO * valid_count, small_table_limit):
        return True
    return (
        len(pc.unique(invalid_cells)) <= MAX_PLACEHOLDER_COUNT
        and len(find_unique(valid_values)) > MAX_CODE_COUNT
    )


def _is_code_mixture(invalid_cells: pa.Array, valid_values: FloatArray) -> bool:
    """Return whether all `invalid_cells` are codes such as V57, and `valid_values` repeat."""
    if not match_pattern(invalid_cells, LETTER_CODE_PATTERN).all():
        return False
    return len(find_unique(valid_values)) <= MAX_UNIQUE_FRACTION * len(valid_values)


def _is_answer_scale(invalid_cells: pa.Array, valid_values: FloatArray) -> bool:
    """Return whether `invalid_cells` are words beside a few `valid_values`, as in none, 1, 2, 3."""
    if len(find_unique(valid_values)) > MAX_CODE_COUNT:
        return False
    return bool(match_pattern(invalid_cells, r"\s*[\pL ]+\s*").all())


def _extract_unit(cell: str) -> str:
    """Return `cell` without its digits, signs, separators and whitespace."""
    return re.sub(r"[-+\d.,\s]", "", cell)
