"""Finds the pairs of columns where one never exceeds the other, and durations between two dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, permutations, product
from typing import Any

import numpy as np

from resample_cli.schema.roles.column import NumberColumn, Role, gather_unscaled_values
from resample_cli.schema.roles.thresholds import SECONDS_PER_TIME_UNIT
from resample_cli.synthesis.constraints.base import MAX_SEARCHED_COLUMNS, Constraint, NumberColumns
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray, find_unique, subsample_evenly

ALL_PAIRS_SAMPLE_SIZE = 16  # rows on which all pairs of columns are compared at once
INEQUALITY_SAMPLE_SIZE = 1000  # rows on which each remaining pair is compared before all of train
MIN_COMPLETE_ROWS = 12  # a false inequality that holds in so many rows is rarely violated anyway

DURATION_SAMPLE_SIZE = 64  # rows that rule out most durations before all of train is read
MAX_DATE_COLUMNS = 20  # every ordered pair is tried with every unit
MAX_DURATION_RESIDUAL = 2  # the residuals' range, in time units: each date may be rounded to one
MIN_DURATION_SIGNAL_RATIO = 5  # the range of the elapsed time, over that of the residuals


@dataclass(frozen=True)
class Inequality(Constraint):
    """The first feature is at most the second, or less than it if `is_strict`."""

    scale_factors: tuple[float, float]
    is_strict: bool = False

    def mark_violations(self, values: FloatArray, base_values: FloatArray) -> BoolArray:
        """Return whether the two features are out of order in each synthetic row in `values`."""
        lower_index, upper_index = self.feature_indices
        lower = values[lower_index] / self.scale_factors[0]
        upper = values[upper_index] / self.scale_factors[1]
        is_violated: BoolArray = lower >= upper if self.is_strict else lower > upper
        return is_violated


@dataclass(frozen=True)
class Duration(Constraint):
    """The one feature is the time between two dates. Dates are copied, so it must be copied too."""

    def mark_violations(self, values: FloatArray, base_values: FloatArray) -> BoolArray:
        """Return whether the duration in each row in `values` differs from `base_values`."""
        (index,) = self.feature_indices
        is_violated: BoolArray = np.abs(values[index] - base_values[index]) > 0  # false for NaN
        return is_violated


def find_inequalities(
    columns: NumberColumns, feature_indices: list[int], train_indices: IntArray
) -> list[Inequality]:
    """Return the inequalities among the `columns` at `feature_indices`, true in `train_indices`.

    Those that follow from two others are omitted, or cumulative totals would yield thousands.
    """
    feature_indices = [index for index in feature_indices if not columns[index].is_date]
    if not 1 < len(feature_indices) <= MAX_SEARCHED_COLUMNS:
        return []
    searched = [columns[index] for index in feature_indices]
    sample_indices = subsample_evenly(train_indices, INEQUALITY_SAMPLE_SIZE)
    sample = gather_unscaled_values(searched, sample_indices)
    is_complete = np.array([not column.missing_count for column in searched])
    is_at_most = np.zeros((len(searched), len(searched)), bool)
    inequalities = []
    for first, second in _find_candidate_pairs(searched, sample):
        # Transitivity holds only through a column that has no missing value.
        if (is_at_most[first] & is_at_most[:, second] & is_complete).any():
            is_at_most[first, second] = True
            continue
        if (sample[first] > sample[second]).any():
            continue
        values = gather_unscaled_values([searched[first], searched[second]], train_indices)
        lower, upper = values[:, ~np.isnan(values).any(axis=0)]
        if len(lower) < MIN_COMPLETE_ROWS or not (lower <= upper).all():
            continue
        is_at_most[first, second] = True
        is_strict = bool((lower < upper).all())
        # Otherwise, clipping each column to its range already enforces the inequality.
        if is_strict or lower.max() > upper.min() or not is_complete[[first, second]].all():
            pair_indices = [feature_indices[first], feature_indices[second]]
            scale_factors = searched[first].scale_factor, searched[second].scale_factor
            inequalities.append(Inequality(pair_indices, scale_factors, is_strict))
    return inequalities


def _find_candidate_pairs(columns: list[NumberColumn], sample: FloatArray) -> list[list[int]]:
    """Return the positions `[lower, upper]` in `columns` that are ordered in some `sample` rows.

    Only pairs that a synthetic row could violate are returned: one column is continuous, and their
    ranges overlap. The closest pairs come first, so that the others can follow by transitivity.
    """
    is_continuous = np.array([column.role is Role.CONTINUOUS for column in columns])
    lows = np.array([column.low / column.scale_factor for column in columns])
    highs = np.array([column.high / column.scale_factor for column in columns])
    is_candidate = (is_continuous[:, None] | is_continuous) & (highs[:, None] >= lows)
    np.fill_diagonal(is_candidate, False)
    peak_rows = np.nan_to_num(sample).argmax(axis=1)  # these tell even sparse columns apart
    evenly_spaced_rows = subsample_evenly(np.arange(sample.shape[1]), ALL_PAIRS_SAMPLE_SIZE)
    for row in sample.T[find_unique(np.append(peak_rows, evenly_spaced_rows))]:
        is_candidate &= ~(row[:, None] > row)
    pairs = np.argwhere(is_candidate)
    column_sums = np.nansum(sample, axis=1)
    order = np.argsort(column_sums[pairs[:, 1]] - column_sums[pairs[:, 0]], kind="stable")
    return list(pairs[order].tolist())


def find_durations(
    columns: NumberColumns, feature_indices: list[int], train_indices: IntArray
) -> list[Duration]:
    """Return the continuous `columns` that are the time between two date columns.

    Only the columns at `feature_indices` and the rows at `train_indices` are considered.
    """
    date_columns = [columns[index] for index in feature_indices if columns[index].is_date]
    continuous_indices = [i for i in feature_indices if columns[i].role is Role.CONTINUOUS]
    if len(date_columns) < 2 or not continuous_indices:
        return []
    continuous_columns = [columns[index] for index in continuous_indices]
    sample_indices = subsample_evenly(train_indices, DURATION_SAMPLE_SIZE)
    date_pairs = permutations(date_columns[:MAX_DATE_COLUMNS], 2)
    duration_indices = set[int]()
    for date_pair, unit_seconds in product(date_pairs, SECONDS_PER_TIME_UNIT):
        is_candidate = _mark_durations(continuous_columns, date_pair, unit_seconds, sample_indices)
        for index in compress(continuous_indices, is_candidate):
            if _mark_durations([columns[index]], date_pair, unit_seconds, train_indices)[0]:
                duration_indices.add(index)
    return [Duration([index]) for index in sorted(duration_indices)]


def _mark_durations(
    columns: Sequence[NumberColumn],
    date_pair: Sequence[NumberColumn],
    unit_seconds: float,
    row_indices: IntArray,
) -> BoolArray:
    """Return whether each of `columns` is the time from one date in `date_pair` to the other.

    The time is in units of `unit_seconds`. A column may differ from it by a constant and by
    rounding, in the rows at `row_indices`.
    """
    elapsed = np.diff(gather_unscaled_values(date_pair, row_indices), axis=0)[0] / unit_seconds
    residual_ranges = _compute_range(gather_unscaled_values(columns, row_indices) - elapsed)
    max_range = min(MAX_DURATION_RESIDUAL, _compute_range(elapsed) / MIN_DURATION_SIGNAL_RATIO)
    is_duration: BoolArray = residual_ranges <= max_range
    return is_duration


def _compute_range(values: FloatArray) -> Any:
    """Return the maximum minus the minimum of `values` along the last axis, ignoring NaN."""
    return np.fmax.reduce(values, axis=-1) - np.fmin.reduce(values, axis=-1)
