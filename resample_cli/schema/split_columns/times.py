"""Reads the time column as one number per row, in chronological order.

Dates such as 280121 and 01.2021 parse as numbers but do not sort by time, so they are refused.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.schema.parsing import dates
from resample_cli.schema.parsing.cells import format_first_locations, quote_column_name
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.type_inference import InferredType
from resample_cli.utils.arrays import FloatArray, build_string_array, find_unique
from resample_cli.utils.numerals import is_number_text, parse_decimal
from resample_cli.utils.text import format_count, quote_text

DURATION_PATTERN = re.compile(
    r"(?P<count>\d+(?:\.\d+)?) ?(?P<unit>s|sec|second|min|minute|h|hour|d|day|w|week)s?",
    re.IGNORECASE,
)
SECONDS_BY_UNIT_INITIAL = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}

# The fraction of unique strings that must match a date pattern. A sentinel such as 0 may fail.
MIN_MATCH_FRACTION = 0.95
# In a short column, one string may fail if at least this many match.
MIN_MATCH_COUNT = 3
# Integers that fill more than this fraction of their range are a counter, as dates skip numbers.
MIN_COUNTER_DENSITY = 1 / 2
# The quantile of the differences between sorted values that is taken as their step size.
STEP_QUANTILE = 0.25
# Limits on `DatePattern.max_step_ratio`. By chance, numbers almost never match a pattern with a
# four-digit year, seldom match one of six digits, and often match one of four.
FULL_YEAR_STEP_RATIO = math.inf
SIX_DIGIT_STEP_RATIO = 2.0
FOUR_DIGIT_STEP_RATIO = 0.5


class DatePattern(NamedTuple):
    """A date format of digits only, and the evidence that it takes to read numbers as such dates.

    The correct interpretation of a column tends to leave the smallest holes between its values.
    So matching numbers count as dates if, as dates, they span fewer than `max_step_ratio` times
    the steps that they span as numbers.
    """

    datetime_format: str
    regex: str
    max_step_ratio: float


_DAY = r"(?P<day>0[1-9]|[12]\d|3[01])"
_MONTH = r"(?P<month>0[1-9]|1[0-2])"
# A date that is stored as a number loses its leading zero.
_UNPADDED_DAY = r"(?P<day>0?[1-9]|[12]\d|3[01])"
_UNPADDED_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_YEAR = r"(?P<year>19\d\d|20\d\d)"
_SHORT_YEAR = r"(?P<short_year>\d\d)"
_TRUNCATED_YEAR = r"(?P<year>19\d\d?|20\d?\d?|2)"  # as a number, 1.2020 becomes 1.202
_WEEK = r"(?P<day>[1-9]|[1-4]\d|5[0-3])"  # within a year, weeks sort as days do
_TIME = r"(?:(?:[01]\d|2[0-3])(?:[0-5]\d){0,2})?(?:\.\d+)?"

# No pattern is redundant. Most are the only one to detect some format. The others supply the
# format to suggest, or accept a year-first column that another pattern would refuse.
DATE_PATTERNS = (
    DatePattern("%m.%Y", rf"{_UNPADDED_MONTH}\.{_TRUNCATED_YEAR}", FULL_YEAR_STEP_RATIO),
    DatePattern("%m%Y", _UNPADDED_MONTH + _YEAR, FULL_YEAR_STEP_RATIO),
    DatePattern("%d%m%Y", _UNPADDED_DAY + _MONTH + _YEAR + _TIME, FULL_YEAR_STEP_RATIO),
    DatePattern("%m%d%Y", _UNPADDED_MONTH + _DAY + _YEAR + _TIME, FULL_YEAR_STEP_RATIO),
    DatePattern("%Y%m", _YEAR + _UNPADDED_MONTH, FULL_YEAR_STEP_RATIO),
    DatePattern("%Y.%m", rf"{_YEAR}\.(?P<month>[1-9]|1[0-2])", FULL_YEAR_STEP_RATIO),
    DatePattern("%Y.%j", rf"{_YEAR}\.{_WEEK}", FULL_YEAR_STEP_RATIO),
    DatePattern("%Y%m%d", _YEAR + _MONTH + _DAY + _TIME, FULL_YEAR_STEP_RATIO),
    DatePattern("%Y%d%m", _YEAR + _DAY + _MONTH + _TIME, FULL_YEAR_STEP_RATIO),
    DatePattern("%y%m%d", _SHORT_YEAR + _MONTH + _DAY + _TIME, SIX_DIGIT_STEP_RATIO),
    DatePattern("%y%d%m", _SHORT_YEAR + _DAY + _MONTH + _TIME, SIX_DIGIT_STEP_RATIO),
    DatePattern("%d%m%y", _UNPADDED_DAY + _MONTH + _SHORT_YEAR + _TIME, SIX_DIGIT_STEP_RATIO),
    DatePattern("%m%d%y", _UNPADDED_MONTH + _DAY + _SHORT_YEAR + _TIME, SIX_DIGIT_STEP_RATIO),
    DatePattern("%y%m", _SHORT_YEAR + _MONTH, FOUR_DIGIT_STEP_RATIO),
    DatePattern("%m%y", _UNPADDED_MONTH + _SHORT_YEAR, FOUR_DIGIT_STEP_RATIO),
    DatePattern("%d%m", _UNPADDED_DAY + _MONTH, FOUR_DIGIT_STEP_RATIO),
    DatePattern("%m.%y", rf"{_UNPADDED_MONTH}\.{_SHORT_YEAR}", FOUR_DIGIT_STEP_RATIO),
    DatePattern("%y.%m", rf"{_SHORT_YEAR}\.{_UNPADDED_MONTH}", FOUR_DIGIT_STEP_RATIO),
    DatePattern("%d.%m", rf"{_UNPADDED_DAY}\.{_UNPADDED_MONTH}", FOUR_DIGIT_STEP_RATIO),
)
# Whatever the other digits mean, numbers do not sort by time if the year comes last, or if it
# precedes an unpadded field.
FALLBACK_PATTERNS = (
    DatePattern("%j.%Y", rf"\d+\.\d*{_YEAR}", FULL_YEAR_STEP_RATIO),
    DatePattern("%j%Y", rf"\d+{_YEAR}", FULL_YEAR_STEP_RATIO),
    DatePattern("%Y%j", rf"{_YEAR}[1-9]\d{{0,3}}", FULL_YEAR_STEP_RATIO),
)


@dataclass(frozen=True)
class TimeColumn:
    """The parsed time column, which also parses the options that are in its unit."""

    values: FloatArray  # per input row; for dates, seconds since 1970
    has_dates: bool
    quoted_name: str
    datetime_format: str | None

    def parse_cutoff(self, text: str) -> float:
        """Return the time in `text`, the option `test_from`, in the unit of `values`.

        A date may be in the column's format, in any unambiguous format, or like 20240630.
        """
        if not self.has_dates:
            return self._parse_number("test_from", text)
        cells = build_string_array([text.strip()])
        candidates = []
        for datetime_format in (self.datetime_format, None):
            with suppress(dates.AmbiguousDatesError):
                candidates.append(dates.parse_dates(cells, np.ones(1, bool), datetime_format)[0])
        number = float(parse_decimal(text.strip()) or 0)
        candidates.append(dates.parse_compact_dates(np.array([number]))[0])
        for seconds in candidates:
            if not np.isnan(seconds):
                return float(seconds)
        raise DataError(
            t"{Parameter('test_from', text)} is an invalid or ambiguous date. "
            t"Write it as in 2024-06-30."
        )

    def parse_gap(self, text: str) -> float:
        """Return the duration in `text`, the option `gap`, in the unit of `values`."""
        if not self.has_dates:
            if (duration := self._parse_number("gap", text)) < 0:
                raise DataError(t"{Parameter('gap')} must be 0 or more, not {text}.")
            return duration
        if not (match := DURATION_PATTERN.fullmatch(text.strip())):
            raise DataError(
                t"Column {self.quoted_name} holds dates, so {Parameter('gap')} needs a duration in "
                t"s, min, h, d or w, as in 30d, not {quote_text(text)}."
            )
        return float(match["count"]) * SECONDS_BY_UNIT_INITIAL[match["unit"][0].lower()]

    def _parse_number(self, option_name: str, text: str) -> float:
        """Return `text`, the value of the option `option_name`, as a number."""
        if (number := parse_decimal(text.strip())) is None:
            raise DataError(
                t"Column {self.quoted_name} holds numbers, so {Parameter(option_name)} needs a "
                t"number in the same unit, not {quote_text(text)}."
            )
        return float(number)


def read_times(parser: ColumnParser, column_index: int) -> TimeColumn:
    """Return the column `column_index` as times. Each fit row of `parser` must have one."""
    table = parser.table
    options = parser.options
    parsed = parser.parse_column(column_index)
    sample = parser.sample_strings(column_index)
    if parsed.inferred_type is InferredType.TEXT and all(map(is_number_text, sample)):
        # Zero-padded counters and epoch nanoseconds were inferred to be codes.
        parsed = parser.parse_column(column_index, as_number=True)
    name = quote_column_name(table, column_index)
    example = quote_text(sample[0] if sample else "")
    time_option = Parameter("time", options.time)
    if parsed.inferred_type not in (InferredType.NUMBER, InferredType.DATE):
        cause = parsed.warning or (
            t"Column {name} holds neither numbers nor dates in a known format ({example}). Give "
            t"{Parameter('time_format')}, as in "
            t"{Parameter('time_format', dates.EXAMPLE_DATETIME_FORMAT)}."
        )
        raise DataError(t"Cannot split by {time_option}. {cause}")

    def load_unique_strings() -> list[str]:
        return list(parser.profile.factorize_column(column_index)[1].to_pylist())

    has_dates = parsed.inferred_type is InferredType.DATE
    may_be_digit_dates = not has_dates and column_index not in map(
        table.find_column, options.number
    )
    if may_be_digit_dates and (date_format := find_unsortable_format(sample, load_unique_strings)):
        raise DataError(
            t"Cannot split by {time_option}. Column {name} seems to hold dates written as digits "
            t"({example}), whose numeric order is not chronological. Give their format, as in "
            t"{Parameter('time_format', date_format)}, or pass "
            t"{Parameter('number', options.time)} if they are numbers."
        )
    missing_rows = parser.fit_indices[np.isnan(parsed.values[parser.fit_indices])]
    if len(missing_rows):
        raise DataError(
            t"{table.source_name}: column {name} has a missing or invalid time in "
            t"{format_count(len(missing_rows), 'row')} "
            t"({format_first_locations(table, missing_rows)}), so {Parameter('time')} cannot "
            t"assign them to a partition. Fill or remove them, or check {Parameter('time_format')}."
        )
    return TimeColumn(parsed.values, has_dates, name, options.time_format)


def find_unsortable_format(
    sample: list[str], load_unique_strings: Callable[[], list[str]]
) -> str | None:
    """Return the format of a numeric column, if it holds dates that sort wrongly as numbers.

    `sample` has some of its cells. `load_unique_strings` returns all its values, and is called
    only if the sample matches a pattern.
    """
    patterns = [
        pattern
        for pattern in (*DATE_PATTERNS, *FALLBACK_PATTERNS)
        if _parse_digit_dates(pattern, sample) is not None
    ]
    unique_strings = load_unique_strings() if patterns else []
    sortable_days: list[FloatArray] = []  # under each pattern that agrees with the numeric order
    unsortable: list[tuple[DatePattern, FloatArray]] = []
    for pattern in patterns:
        if (parsed := _parse_digit_dates(pattern, unique_strings)) is None:
            continue
        numbers, days = parsed
        # Equal numbers are sorted by descending day, so that a tie of two dates fails too.
        if (np.diff(days[np.lexsort((-days, numbers))]) >= 0).all():
            is_year_first = pattern.datetime_format.startswith("%Y") and pattern in DATE_PATTERNS
            if is_year_first and not unsortable:
                return None
            sortable_days.append(days)
        elif len(find_unique(days)) > len(find_unique(numbers)):  # as with both 21.1 and 21.10
            return pattern.datetime_format
        elif _is_plausible_pattern(pattern, days, numbers):
            unsortable.append((pattern, days))
    unsortable.sort(key=lambda pair: (pair[0] in FALLBACK_PATTERNS, _count_steps(pair[1])))
    for pattern, days in unsortable:
        has_full_year = pattern.max_step_ratio == FULL_YEAR_STEP_RATIO
        if has_full_year or not any(_is_more_compact(other, days) for other in sortable_days):
            return pattern.datetime_format
    return None


def _is_plausible_pattern(pattern: DatePattern, days: FloatArray, numbers: FloatArray) -> bool:
    """Return whether cells are more likely the dates `days`, under `pattern`, than `numbers`."""
    if pattern.max_step_ratio == FULL_YEAR_STEP_RATIO:
        return True
    is_integer = (numbers % 1 == 0).all()
    if is_integer and len(find_unique(numbers)) > MIN_COUNTER_DENSITY * np.ptp(numbers):
        return False
    return _count_steps(days) < pattern.max_step_ratio * _count_steps(numbers)


def _is_more_compact(days: FloatArray, other_days: FloatArray) -> bool:
    """Return whether `days` span a shorter period than `other_days`, in no more steps."""
    is_shorter = np.ptp(days) < np.ptp(other_days)
    return bool(is_shorter and _count_steps(days) <= _count_steps(other_days))


def _parse_digit_dates(
    pattern: DatePattern, cells: list[str]
) -> tuple[FloatArray, FloatArray] | None:
    """Return the unique `cells` that match `pattern`, as numbers and as approximate day numbers.

    The result is None if too few match.
    """
    unique_strings = {re.sub(r"\.0$", "", cell.replace(",", ".")) for cell in cells if cell}
    matches = [match for cell in unique_strings if (match := re.fullmatch(pattern.regex, cell))]
    unique_count = len(unique_strings)
    required_count = min(MIN_MATCH_FRACTION * unique_count, max(unique_count - 1, MIN_MATCH_COUNT))
    if not matches or len(matches) < required_count:
        return None
    numbers = np.array([float(match[0]) for match in matches])
    days = np.array([_compute_day_number(match.groupdict()) for match in matches], float)
    return numbers, days


def _compute_day_number(fields: dict[str, str]) -> int:
    """Return a number that orders the date in `fields`, counting 31 days for every month."""
    year = int(fields.get("year", "").ljust(4, "0"))  # restores the zeros of a truncated year
    if "short_year" in fields:
        year = 1969 + (int(fields["short_year"]) - 69) % 100  # from 1969 to 2068, as in strptime
    return (year * 12 + int(fields.get("month", 0))) * 31 + int(fields.get("day", 0))


def _count_steps(values: FloatArray) -> float:
    """Return the range of `values` divided by a typical small difference between adjacent ones."""
    unique_values = find_unique(values)
    if len(unique_values) < 2:
        return 1.0
    step_size = np.quantile(np.diff(unique_values), STEP_QUANTILE, method="lower")
    return float(np.ptp(unique_values) / step_size)
