"""Finds sentinel values: numbers that stand for a missing value, such as -999 or 365243."""

import re
from collections.abc import Sequence

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.roles import thresholds
from resample_cli.schema.roles.statistics import ColumnStatistics, compute_column_statistics
from resample_cli.utils.arrays import FloatArray, find_unique
from resample_cli.utils.numerals import parse_decimal
from resample_cli.utils.text import quote_text

NINES_PATTERN = re.compile(r"-?9{2,}[78]?")  # as surveys and instruments write sentinels


def find_sentinels(statistics: ColumnStatistics) -> list[float]:
    """Return the unscaled minimum and maximum of `statistics` if they repeat and lie far out."""
    extremes = statistics.low, statistics.high
    counts = statistics.block.extreme_counts[statistics.block_position]
    max_zero_count = thresholds.MAX_SENTINEL_ZERO_FRACTION * statistics.present_count
    candidates = [
        extreme
        for extreme, count in zip(extremes, counts, strict=True)
        if count >= thresholds.MIN_SENTINEL_ROWS and (extreme != 0 or count <= max_zero_count)
    ]
    if not candidates:
        return []
    values = statistics.present_values
    inner_values = values[(values > statistics.low) & (values < statistics.high)]
    if not len(inner_values):
        return []
    return [
        extreme / statistics.scale_factor
        for extreme in candidates
        if _is_far_outside(extreme, inner_values, statistics.scale_factor)
    ]


def drop_disabled_sentinels(
    sentinels: Sequence[float], profile: TableProfile, index: int
) -> list[float]:
    """Return `sentinels`, except those that `profile` keeps in column `index` by `not:VALUE`."""
    disabled = set(map(parse_decimal, profile.get_disabled_na_values(index)))
    return [value for value in sentinels if parse_decimal(f"{value:.15g}") not in disabled]


def refuse_target_sentinels(parser: ColumnParser, target_index: int) -> None:
    """Raise `DataError` if `parser` finds a sentinel such as -999 in the column `target_index`.

    An extreme value of a target may be exactly the rare case, so only the user can call it missing.
    """
    parsed = parser.parse_column(target_index, as_number=True)
    statistics = compute_column_statistics(parser, target_index, parsed)
    for value in drop_disabled_sentinels(find_sentinels(statistics), parser.profile, target_index):
        text = f"{value:.15g}"
        if NINES_PATTERN.fullmatch(text):
            as_missing = Parameter("missing", f"{statistics.name}={text}")
            as_value = Parameter("missing", f"{statistics.name}=not:{text}")
            raise DataError(
                t"The target {quote_text(statistics.name)} has {text} far from its other values. "
                t"Pass {as_missing} to treat it as missing, or {as_value} to keep it."
            )


def _is_far_outside(extreme: float, inner_values: FloatArray, scale_factor: float) -> bool:
    """Return whether `extreme` lies far enough outside the range of `inner_values` for a sentinel.

    Both are multiplied by `scale_factor`. A run of nines, such as -99, needs less evidence.
    """
    low, high = inner_values.min(), inner_values.max()
    is_nines = bool(NINES_PATTERN.fullmatch(f"{extreme / scale_factor:.15g}"))
    min_distance = thresholds.MIN_SENTINEL_DISTANCE
    if is_nines and extreme < 0 <= low:
        min_distance = thresholds.MIN_NEGATIVE_NINES_DISTANCE
    if max(low - extreme, extreme - high) <= min_distance * (high - low):
        return False
    min_distinct_count = (
        thresholds.MIN_VALUES_BESIDE_NINES if is_nines else thresholds.MIN_VALUES_BESIDE_SENTINEL
    )
    return len(find_unique(inner_values)) >= min_distinct_count
