"""Parses dates and timestamps as seconds since 1970."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd
lazy from pandas.tseries.api import guess_datetime_format

from resample_cli.schema.parsing.cells import CAST_SAMPLE_SIZE, match_pattern
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    build_string_array,
    find_unique,
    to_arrow,
    to_numpy,
)

_TIME = r"(?:(?:T|,? +)\d{1,2}:\d\d.{0,30})?"
_MONTH_NAME = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?)"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
# Three numeric fields whose order must be inferred, as in 03/04/2024.
AMBIGUOUS_DATE_PATTERN = (
    rf"(?P<first>\d{{1,2}})[-/.](?P<second>\d{{1,2}})[-/.](?P<last>{_YEAR}){_TIME}"
)
# A date that starts with a four-digit year, or that names its month.
UNAMBIGUOUS_DATE_PATTERN = (
    rf"(?:\d{{4}}[-/.](?:0?[1-9]|1[0-2])[-/.]\d{{1,2}}|\d{{4}}-\d\d|(?:[A-Za-z]{{3,9}},? )?"
    rf"(?:{_DAY}[- /]?{_MONTH_NAME}[- /,]*{_YEAR}|{_MONTH_NAME}[- ]+(?:{_DAY}[-, ]+)?\d{{4}}))"
    rf"{_TIME}"
)
is_date_text = re.compile(f"{AMBIGUOUS_DATE_PATTERN}|{UNAMBIGUOUS_DATE_PATTERN}").fullmatch

# A compact date is an integer of the form YYYYMMDD. Other years are more likely to be numbers.
MIN_COMPACT_DATE = 1900_01_01
MAX_COMPACT_DATE = 2100_12_31
DEFAULT_YEAR = 2000  # for a format without a year; a leap year, so that February 29 is valid
EXAMPLE_DATETIME_FORMAT = "%d/%m/%Y"  # for messages
SECONDS_PER_DAY = 86_400
TICKS_PER_SECOND: dict[str, float] = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class AmbiguousDatesError(Exception):
    """The order of day, month and year cannot be inferred. The argument is an example cell."""


def parse_dates(
    strings: pa.Array, is_fit_string: BoolArray, datetime_format: str | None
) -> FloatArray:
    """Return the seconds since 1970 of each of the trimmed `strings`, or NaN if it is no date.

    Without a `datetime_format`, the order of day and month is inferred from the strings that
    `is_fit_string` marks. If that fails, this raises an `AmbiguousDatesError`.
    """
    if datetime_format:
        return _parse_with_format(strings, datetime_format)
    is_ambiguous = match_pattern(strings, AMBIGUOUS_DATE_PATTERN) & is_fit_string
    if is_ambiguous.any():
        is_day_first = _is_day_first(strings.filter(to_arrow(is_ambiguous)))
        strings = _rewrite_in_iso_order(strings, is_day_first)
    seconds = np.full(len(strings), np.nan)
    is_date = match_pattern(strings, UNAMBIGUOUS_DATE_PATTERN)
    if is_date.any():
        date_strings = strings.filter(to_arrow(is_date))
        times = cast_iso_times(date_strings)
        seconds[is_date] = (
            _parse_with_inferred_format(date_strings) if times is None else to_seconds(times)
        )
    return seconds


def is_mostly_in_format(sample: list[str], datetime_format: str) -> bool:
    """Return whether more than half of the cells in `sample` parse with `datetime_format`."""
    if not sample:
        return False
    seconds = _parse_with_format(build_string_array(sample), datetime_format)
    return bool(np.isnan(seconds).mean() < 0.5)


def cast_iso_times(cells: pa.Array) -> pa.Array | None:
    """Return `cells` as the coarsest Arrow date or timestamp type that fits all of them.

    The result is None unless all are in ISO 8601 form.
    """
    timestamp_types = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
    for dtype in (pa.date32(), *timestamp_types):
        with suppress(pa.ArrowInvalid):
            cells[:CAST_SAMPLE_SIZE].cast(dtype)
            return cells.cast(dtype)
    return None


def to_seconds(times: pa.Array) -> FloatArray:
    """Return the Arrow dates, times, timestamps or durations `times` in seconds. Null gives NaN."""
    dtype = times.type
    integers = times.view(pa.int32() if dtype.bit_width == 32 else pa.int64())
    ticks: FloatArray = to_numpy(integers.cast(pa.float64(), safe=False), np.nan)
    if pa.types.is_date32(dtype):
        return ticks * SECONDS_PER_DAY
    return ticks / TICKS_PER_SECOND["ms" if pa.types.is_date64(dtype) else dtype.unit]


def parse_compact_dates(values: FloatArray) -> FloatArray:
    """Return the seconds since 1970 of `values` such as 20240131, and NaN for other numbers."""
    is_candidate = (
        (values >= MIN_COMPACT_DATE) & (values <= MAX_COMPACT_DATE) & (values == np.rint(values))
    )
    integers = np.where(is_candidate, values, 1970_01_01).astype(np.int64)
    year, month, day = integers // 10_000, integers // 100 % 100, integers % 100
    month_starts = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = month_starts.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_day_in_month = dates.astype("datetime64[M]") == month_starts
    is_valid = is_candidate & (month >= 1) & (month <= 12) & is_day_in_month
    seconds: FloatArray = np.where(is_valid, dates.astype(np.int64) * SECONDS_PER_DAY, np.nan)
    return seconds


def _is_day_first(cells: pa.Array) -> bool:
    """Return whether the day precedes the month in `cells`, which are like 03/04/2024.

    Raise an `AmbiguousDatesError` if they fit both orders, or if the year may come first.
    """
    fields = pc.extract_regex(cells, AMBIGUOUS_DATE_PATTERN)
    first, second, last = (
        to_numpy(fields.field(name).cast(pa.int32())) for name in ("first", "second", "last")
    )
    first_may_be_month = first.max() <= 12
    second_may_be_month = second.max() <= 12
    last_may_be_day = last.min() > 0 and last.max() <= 31
    # Two signs of a two-digit year in front: years vary less than days, and ISO 8601 uses dashes.
    first_varies_less = len(find_unique(first)) < len(find_unique(last))
    has_dashes = match_pattern(cells, r"\d\d-.*").all()
    first_may_be_year = (
        not first_may_be_month and last_may_be_day and (first_varies_less or has_dashes)
    )
    is_month_ambiguous = first_may_be_month == second_may_be_month and (first != second).any()
    if first_may_be_year or is_month_ambiguous:
        raise AmbiguousDatesError(cells[int(np.argmax(first != second))].as_py())
    return not first_may_be_month


def _rewrite_in_iso_order(cells: pa.Array, is_day_first: bool) -> pa.Array:
    """Return `cells` with each date such as 31/01/24 rewritten as 2024-01-31.

    Otherwise pandas would infer the order from the first cell, which may be in a held-out row.
    """
    month_and_day = r"\2-\1" if is_day_first else r"\1-\2"
    # As in strptime, a two-digit year is between 1969 and 2068.
    for year_pattern, century in ((r"\d{4}", ""), (r"69|[7-9]\d", "19"), (r"\d\d", "20")):
        pattern = rf"^(\d\d?)[-/.](\d\d?)[-/.]({year_pattern})(\D|$)"
        cells = pc.replace_substring_regex(cells, pattern, rf"{century}\3-{month_and_day}\4")
    return cells


def _parse_with_format(cells: pa.Array, datetime_format: str) -> FloatArray:
    """Return the seconds since 1970 of `cells`, or NaN where `datetime_format` does not match."""
    example = datetime(2000, 10, 10).strftime(datetime_format)
    if example.isdigit():
        # A date that was stored as a number may have lost one leading zero. A shorter cell is no
        # date, so it is emptied.
        unpadded_length = len(example) - 1
        cells = pc.replace_substring_regex(cells, rf"^.{{0,{unpadded_length - 1}}}$", "")
        if not datetime_format.startswith("%Y"):
            cells = pc.replace_substring_regex(cells, rf"^\d{{{unpadded_length}}}$", r"0\0")
    if "%d" in datetime_format and "%y" not in datetime_format.lower():
        # strptime requires a year with a day of the month.
        cells = pc.binary_replace_slice(cells, 0, 0, f"{DEFAULT_YEAR} ")
        datetime_format = f"%Y {datetime_format}"
    return _parse_with_pandas(cells, datetime_format)


def _parse_with_inferred_format(cells: pa.Array) -> FloatArray:
    """Return the seconds since 1970 of `cells`, whose formats may differ, or NaN."""
    # One format for all cells is far faster than pandas' "mixed", so that only gets the remainder.
    first_format = guess_datetime_format(cells[0].as_py())
    seconds = _parse_with_pandas(cells, first_format or "mixed")
    if first_format and (is_unparsed := np.isnan(seconds)).any():
        seconds[is_unparsed] = _parse_with_pandas(cells.filter(to_arrow(is_unparsed)), "mixed")
    return seconds


def _parse_with_pandas(cells: pa.Array, datetime_format: str) -> FloatArray:
    """Return `pandas.to_datetime` of `cells` in seconds since 1970, with NaN where it fails."""
    times = pd.to_datetime(cells.to_pylist(), format=datetime_format, utc=True, errors="coerce")
    seconds: FloatArray = np.where(times.isna(), np.nan, times.as_unit("us").asi8 / 1e6)
    return seconds
