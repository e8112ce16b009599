"""Evidence from the values of one integer or text column, whatever its name."""

import re
from functools import cached_property

import numpy as np

from resample_cli.io.table import CELL_SAMPLE_SIZE
from resample_cli.schema.parsing.dates import is_date_text
from resample_cli.schema.roles import thresholds
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    mark_run_starts,
    subsample_evenly,
)
from resample_cli.utils.numerals import is_integer_text, is_number_text

TOKEN_PATTERN = re.compile(r"\S{1,64}|\S+ \S*\d\S*")  # a8Xk2, ORD 17
SERIAL_CODE_PATTERN = re.compile(r"[A-Za-z]+[-_]?\d+[A-Za-z]?|[\dA-Fa-f-]{16,}")  # P0012, a UUID
CONSECUTIVE_REPEATS = "equal values are in consecutive rows"  # a result of `find_id_patterns`


def is_id_token(cell: str) -> bool:
    """Return whether `cell` is an integer or a short token, and no date or sentence."""
    if is_number_text(cell):
        return is_integer_text(cell)
    return bool(TOKEN_PATTERN.fullmatch(cell)) and not is_date_text(cell)


def are_serial_codes(cells: set[str]) -> bool:
    """Return whether `cells` are like P0012. Grades such as A1 to G5 have no second digit."""
    return (
        len(cells) >= thresholds.MIN_SERIAL_CODE_COUNT
        and all(map(SERIAL_CODE_PATTERN.fullmatch, cells))
        and any(re.search(r"\d\d", cell) for cell in cells)
    )


class IntegerValues:
    """A column's non-missing integers in file order, with lazily computed statistics."""

    def __init__(self, values: FloatArray) -> None:
        self.values = values
        self.count = len(values)
        self.low = float(values.min())
        self.high = float(values.max())

    @cached_property
    def histogram(self) -> tuple[FloatArray, IntArray]:
        """The sorted distinct values, and the row count of each."""
        sorted_values = np.sort(self.values)
        run_starts = np.flatnonzero(mark_run_starts(sorted_values))
        return sorted_values[run_starts], np.diff(run_starts, append=self.count)

    @property
    def distinct_count(self) -> int:
        return len(self.histogram[0])

    @property
    def is_mostly_distinct(self) -> bool:
        return self.distinct_count > thresholds.MOSTLY_DISTINCT_FRACTION * self.count

    @cached_property
    def head(self) -> IntegerValues:
        """The first `ID_SAMPLE_SIZE` values, which spare sorting a long column."""
        return IntegerValues(self.values[: thresholds.ID_SAMPLE_SIZE])


def extract_integers(values: FloatArray) -> IntegerValues | None:
    """Return the integers of `values`, or None if more than a few values are fractional."""
    values = values[~np.isnan(values)]
    is_integer = values == np.rint(values)
    if not is_integer.any():
        return None
    if is_integer.all():
        return IntegerValues(values)
    integers = IntegerValues(values[is_integer])
    if integers.distinct_count < thresholds.MIN_ID_DISTINCT_COUNT:
        return None
    max_fractional_count = max(1, thresholds.MAX_CORRUPT_ID_FRACTION * integers.distinct_count)
    return integers if len(values) - integers.count <= max_fractional_count else None


def find_id_patterns(integers: IntegerValues) -> list[str]:
    """Return a description of each pattern in `integers` that suggests an id or a code."""
    head = integers.head
    distinct_values, counts = head.histogram
    if head.distinct_count < thresholds.MIN_ID_DISTINCT_COUNT:
        return []
    steps = np.diff(head.values)
    change_count = np.count_nonzero(steps)
    repeat_count = head.count - head.distinct_count
    has_runs = (
        repeat_count > thresholds.MIN_RUN_REPEAT_FRACTION * head.count
        and change_count < thresholds.MAX_RUNS_PER_VALUE * head.distinct_count
    )
    is_rising = np.count_nonzero(steps > 0) >= thresholds.MIN_RISING_FRACTION * change_count
    # A rising column is excluded, so that a sorted feature shows only one pattern.
    has_long_serials = (
        not (repeat_count or is_rising)
        and head.count >= thresholds.MIN_SERIAL_COUNT
        and has_fixed_width(head.low, head.high, thresholds.MIN_SERIAL_DIGITS)
    )
    is_present_by_description = {
        CONSECUTIVE_REPEATS: has_runs,
        "it increases through the file": is_rising,
        "it repeats less than chance would": _lacks_chance_repeats(distinct_values, repeat_count),
        "nearby rows repeat less than chance would": (
            repeat_count > 0 and _is_locally_unique(head.values)
        ),
        "it counts from 1, with irregular frequencies": _is_jagged(distinct_values, counts),
        "its values are distinct, long and of one width": has_long_serials,
        "it repeats scattered values of one width": _has_fixed_width_codes(distinct_values, counts),
        "a few arbitrary values dominate many rare ones": (
            _has_reserved_numbers(distinct_values, counts)
        ),
    }
    return [pattern for pattern, is_present in is_present_by_description.items() if is_present]


def has_fixed_width(low: float, high: float, min_digits: int) -> bool:
    """Return whether `low` and `high` have the same number of digits, at least `min_digits`."""
    return low > 0 and len(f"{low:.0f}") == len(f"{high:.0f}") >= min_digits


def resembles_serials(integers: IntegerValues, row_count: int) -> bool:
    """Return whether a sample of `integers` rises, spans about `row_count` or has fixed width."""
    sample = integers.values[subsample_evenly(np.arange(integers.count), CELL_SAMPLE_SIZE)]
    return bool(
        (np.diff(sample) > 0).all()
        or np.ptp(sample) < thresholds.MAX_RANGE_PER_ROW * row_count
        or has_fixed_width(float(sample.min()), float(sample.max()), thresholds.LONG_SERIAL_DIGITS)
    )


def is_spread_like_ids(distinct_values: FloatArray) -> bool:
    """Return whether the sorted `distinct_values` are dense, unskewed or of a fixed width."""
    low, median, high = distinct_values[[0, len(distinct_values) // 2, -1]]
    is_dense = (
        len(distinct_values) > 1
        and np.median(np.diff(distinct_values)) <= thresholds.MAX_DENSE_ID_STEP
    )
    return bool(
        is_dense
        or median - low >= thresholds.MIN_RELATIVE_MEDIAN * (high - low)
        or has_fixed_width(low, high, thresholds.MIN_SPARSE_ID_DIGITS)
    )


def has_even_counts(counts: IntArray) -> bool:
    """Return whether `counts` vary far less than those of independent draws, which are Poisson."""
    return bool(
        counts.mean() >= thresholds.MIN_ROWS_PER_EVEN_ID
        and counts.var() < counts.mean() / thresholds.MIN_MEAN_TO_VARIANCE_RATIO
    )


def _lacks_chance_repeats(distinct_values: FloatArray, repeat_count: int) -> bool:
    """Return whether the sorted `distinct_values` nearly collide far more often than they repeat.

    In a continuous feature, each small distance has about twice as many pairs as distance 0.
    """
    steps = np.diff(distinct_values)
    near_miss_count = max(
        np.count_nonzero(steps <= radius) / radius for radius in thresholds.NEAR_MISS_RADII
    )
    min_count = thresholds.MIN_NEAR_MISSES + thresholds.NEAR_MISSES_PER_REPEAT * repeat_count
    return bool(near_miss_count >= min_count)


def _is_locally_unique(values: FloatArray) -> bool:
    """Return whether nearby `values` often differ by 1 but are seldom equal.

    Such numbers are unique within a block of rows, as when each school counts its pupils from 1.
    """
    lags = range(1, thresholds.MAX_LOCAL_LAG + 1)
    distances = np.concatenate([np.abs(values[lag:] - values[:-lag]) for lag in lags])
    near_miss_count = np.count_nonzero(distances == 1)
    repeat_count = np.count_nonzero(distances == 0)
    min_count = 2 * thresholds.MIN_NEAR_MISSES + thresholds.NEAR_MISSES_PER_REPEAT * repeat_count
    return bool(near_miss_count >= min_count)


def _is_jagged(distinct_values: FloatArray, counts: IntArray) -> bool:
    """Return whether `distinct_values` run from 1 and their `counts` have many local extrema."""
    is_dense = len(distinct_values) >= thresholds.MIN_JAGGED_COVERAGE * distinct_values[-1]
    if distinct_values[0] != 1 or not is_dense:
        return False
    counts = np.bincount(distinct_values.astype(int), counts).astype(int)[1:]  # 0 if absent
    steps = np.diff(counts)
    standard_errors = np.sqrt(counts[1:] + counts[:-1])
    is_significant = np.abs(steps) > thresholds.MIN_JAGGED_Z_SCORE * standard_errors
    extremum_count = np.count_nonzero(np.diff(np.sign(steps[is_significant])))
    return bool(
        extremum_count >= thresholds.MIN_JAGGED_EXTREMA
        and extremum_count >= thresholds.MIN_JAGGED_FRACTION * len(distinct_values)
    )


def _has_fixed_width_codes(distinct_values: FloatArray, counts: IntArray) -> bool:
    """Return whether a histogram is mostly isolated values of one width, like industry codes."""
    is_code = distinct_values > 1  # 0 or 1 may stand for "none"
    codes, counts = distinct_values[is_code], counts[is_code]
    if not (len(codes) and has_fixed_width(codes[0], codes[-1], thresholds.MIN_CODE_DIGITS)):
        return False
    is_point_mass = _mark_point_masses(codes, counts, thresholds.MIN_POINT_MASS_ROWS)
    is_repetitive = counts.sum() >= thresholds.MIN_ROWS_PER_CODE * len(codes)
    return bool(
        (is_repetitive or codes[0] >= thresholds.MIN_LONG_CODE)
        and counts[is_point_mass].sum() >= thresholds.MIN_CODE_COVERAGE * counts.sum()
        and _are_arbitrary(codes[is_point_mass])
    )


def _has_reserved_numbers(distinct_values: FloatArray, counts: IntArray) -> bool:
    """Return whether a few frequent values dominate rare ones, like ports 53 and 443."""
    min_rows = max(thresholds.MIN_POINT_MASS_ROWS, thresholds.MIN_RESERVED_FRACTION * counts.sum())
    if distinct_values[0] < 0 or counts.max() < min_rows:
        return False
    if np.median(counts) > min_rows / thresholds.MIN_RESERVED_TO_MEDIAN_RATIO:
        return False
    is_reserved = _mark_point_masses(distinct_values, counts, min_rows) & (distinct_values > 1)
    reserved = distinct_values[is_reserved]
    return bool(
        counts[is_reserved].sum() >= thresholds.MIN_RESERVED_COVERAGE * counts.sum()
        and _are_arbitrary(reserved)
        and reserved[-1] >= thresholds.MIN_RESERVED_RATIO * reserved[0]
        and distinct_values[-1] >= thresholds.MIN_LONG_CODE
    )


def _mark_point_masses(distinct_values: FloatArray, counts: IntArray, min_rows: float) -> BoolArray:
    """Mark the `distinct_values` whose `counts` reach `min_rows`, between two rare integers."""
    is_adjacent = np.diff(distinct_values) == 1
    adjacent_counts = np.r_[0, counts[:-1] * is_adjacent] + np.r_[counts[1:] * is_adjacent, 0]
    is_isolated = adjacent_counts <= thresholds.MAX_ADJACENT_ROW_RATIO * counts
    is_point_mass: BoolArray = (counts >= min_rows) & is_isolated
    return is_point_mass


def _are_arbitrary(point_masses: FloatArray) -> bool:
    """Return whether `point_masses` are unlike those of a feature.

    A feature's are round numbers, prices such as 499, or multiples of one step.
    """
    is_round = (point_masses % 25 == 0) | (point_masses % 10 == 9)
    return bool(
        np.count_nonzero(~is_round) >= max(thresholds.MIN_POINT_MASS_COUNT, len(point_masses) / 2)
        and np.gcd.reduce(np.diff(point_masses).astype(np.int64)) == 1
    )
