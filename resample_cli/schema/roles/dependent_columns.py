"""Finds the columns that a copied column determines. A synthetic row must copy them with it."""

from collections import deque
from dataclasses import replace

import numpy as np

from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.roles import thresholds
from resample_cli.schema.roles.codes import find_code_columns
from resample_cli.schema.roles.column import (
    CategoryColumn,
    Column,
    FeatureColumn,
    NumberColumn,
    Role,
    gather_scaled_values,
    gather_unscaled_values,
    trace_determinants,
)
from resample_cli.schema.roles.dependencies import DependencyFinder, determines_exactly
from resample_cli.schema.roles.passthrough import (
    parse_passthrough_numbers,
    select_passthrough_columns,
)
from resample_cli.utils.arrays import FloatArray, IntArray, count_unique_per_row, subsample_evenly
from resample_cli.utils.text import quote_text

SECONDS_PER_DAY = 86_400
# Epoch seconds are clipped to these bounds, which keeps the arrays of date-part codes small.
MIN_EPOCH_SECONDS = -1e11
MAX_EPOCH_SECONDS = 1e12
EPOCH_WEEKDAY = 3  # counted from Monday: 1970 began on a Thursday


def assign_determinants(
    columns: list[Column], forced_indices: set[int], parser: ColumnParser
) -> list[Column]:
    """Return `columns`, with each dependent linked to its determinant and each code made discrete.

    The fit rows of `parser` decide. The columns at `forced_indices` keep their roles.
    """
    train_indices = parser.fit_indices
    column_by_index = {column.index: column for column in columns}
    feature_columns = [column for column in columns if isinstance(column, FeatureColumn)]

    def select_candidates() -> list[FeatureColumn]:
        return [
            column
            for column in column_by_index.values()
            if isinstance(column, FeatureColumn)
            and column.index not in forced_indices
            and column.determinant_index is None
        ]

    numeric_columns = [column for column in feature_columns if isinstance(column, NumberColumn)]
    numeric_columns += parse_passthrough_numbers(columns, parser)
    date_columns = [column for column in numeric_columns if column.is_date]
    column_by_index |= _find_date_parts(select_candidates(), date_columns, train_indices)
    column_by_index |= _find_elapsed_times(select_candidates(), date_columns, train_indices)
    column_by_index |= find_code_columns(select_candidates(), feature_columns, train_indices)
    column_by_index |= _find_dependents(select_candidates(), list(column_by_index.values()), parser)
    return list(column_by_index.values())


def _link_to_determinant(
    column: FeatureColumn, determinant: Column, date_part: str | None = None
) -> Column:
    """Return `column` as a copied dependent of `determinant`, or of its `date_part`."""
    source = quote_text(determinant.name)
    if date_part:
        source = f"the {date_part} of {source}"
    return replace(
        column,
        role=Role.DISCRETE if column.role is Role.CONTINUOUS else column.role,
        reason=f"determined by {source}",
        determinant_index=determinant.index,
    )


def _find_dependents(
    candidates: list[FeatureColumn], columns: list[Column], parser: ColumnParser
) -> dict[int, Column]:
    """Return, by index, the `candidates` that a copied one of `columns` determines."""
    feature_columns = [column for column in columns if isinstance(column, FeatureColumn)]
    if not any(isinstance(column, CategoryColumn) for column in feature_columns):
        # Without a vote on categories, discrete columns come from the base row anyway.
        candidates = [column for column in candidates if column.role is Role.CONTINUOUS]
    if not candidates:
        return {}
    finder = DependencyFinder(feature_columns, parser)
    determinant_by_index = {column.index: column.determinant_index for column in feature_columns}
    pending = deque(select_passthrough_columns(columns, parser))
    pending.extend(_rank_determinants(feature_columns, parser.fit_indices))
    dependents: dict[int, Column] = {}
    for _ in range(max(thresholds.MAX_TESTED_DEPENDENCIES // len(candidates), 1)):
        if not pending:
            break
        determinant = pending.popleft()
        ancestors = trace_determinants(determinant.index, determinant_by_index)
        eligible = [
            column
            for column in candidates
            if determinant_by_index[column.index] is None
            and column.index not in ancestors  # that would close a cycle, which has no root
            and (column.role is not Role.DISCRETE or determinant.role is Role.CATEGORY)
        ]
        for column in finder.find_dependents(determinant, eligible):
            dependents[column.index] = _link_to_determinant(column, determinant)
            determinant_by_index[column.index] = determinant.index
            if column.role is Role.CONTINUOUS:  # it is copied now, so it can be a determinant
                pending.append(column)
    return dependents


def _rank_determinants(
    feature_columns: list[FeatureColumn], train_indices: IntArray
) -> list[FeatureColumn]:
    """Return the non-binary categorical, then the discrete `feature_columns`, most varied first.

    A category must claim a number that is equivalent to it, since only categories are voted on.
    """
    categorical = [
        column
        for column in feature_columns
        if isinstance(column, CategoryColumn) and column.category_count > 2
    ]
    discrete = [column for column in feature_columns if column.role is Role.DISCRETE]
    sample_indices = subsample_evenly(train_indices, thresholds.SCREENING_SAMPLE_SIZE)
    distinct_counts = count_unique_per_row(gather_scaled_values(discrete, sample_indices))
    return [
        *sorted(categorical, key=lambda column: -column.category_count),
        *(discrete[position] for position in np.argsort(-distinct_counts, kind="stable")),
    ]


def _find_elapsed_times(
    candidates: list[FeatureColumn], date_columns: list[NumberColumn], train_indices: IntArray
) -> dict[int, Column]:
    """Return, by index, the `candidates` that count time from or to one of `date_columns`.

    The sum or the difference of such a column and the date is nearly constant in some unit of time,
    as for an age and a date of birth.
    """
    continuous = [
        column
        for column in candidates
        if isinstance(column, NumberColumn) and column.role is Role.CONTINUOUS
    ]
    if not (date_columns and continuous):
        return {}
    sample_indices = subsample_evenly(train_indices, thresholds.SCREENING_SAMPLE_SIZE)
    values = gather_unscaled_values(continuous, sample_indices)
    spreads = _compute_spreads(values)
    date_seconds = gather_unscaled_values(date_columns, sample_indices)
    dependents: dict[int, Column] = {}
    for date_column, seconds in zip(date_columns, date_seconds, strict=True):
        for seconds_per_unit in thresholds.SECONDS_PER_TIME_UNIT:
            times = seconds / seconds_per_unit
            time_spread = _compute_spreads(times[None])[0]
            max_error = thresholds.MAX_ELAPSED_TIME_ERROR * time_spread
            similar = np.flatnonzero(np.abs(spreads - time_spread) < 2 * max_error)
            errors = np.fmin(
                _compute_spreads(values[similar] + times), _compute_spreads(values[similar] - times)
            )
            for position in similar[errors < max_error]:
                column = continuous[position]
                dependents.setdefault(column.index, _link_to_determinant(column, date_column))
    return dependents


def _compute_spreads(values: FloatArray) -> FloatArray:
    """Return the trimmed range of each row of `values`, or NaN if too few of them are present."""
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    trim_counts = (thresholds.SPREAD_TRIM_FRACTION * counts).astype(int)
    sorted_values = np.sort(values, axis=1)  # NaN is last
    rows = np.arange(len(values))
    spreads = sorted_values[rows, counts - 1 - trim_counts] - sorted_values[rows, trim_counts]
    return np.where(counts >= thresholds.MIN_ELAPSED_TIME_COUNT, spreads, np.nan)


def _find_date_parts(
    candidates: list[FeatureColumn], date_columns: list[NumberColumn], train_indices: IntArray
) -> dict[int, Column]:
    """Return, by index, the `candidates` that a part of one of `date_columns` determines.

    This finds an hour, a weekday or a month, however it is numbered or named.
    """
    if len(train_indices) < thresholds.MIN_DATE_PART_ROWS:
        return {}
    head_indices = train_indices[: thresholds.DATE_PART_SAMPLE_SIZE]
    candidates = [
        column for column in candidates if not (isinstance(column, NumberColumn) and column.is_date)
    ]
    dependents: dict[int, Column] = {}
    for date_column in date_columns:
        head_parts = _extract_date_parts(date_column, head_indices)
        for column in candidates:
            if column.index in dependents:
                continue
            head_values = column.values.take(head_indices)
            for part, head_codes in head_parts.items():
                if not _is_determined_where_dated(head_values, head_codes):
                    continue
                codes = _extract_date_parts(date_column, train_indices)[part]
                if codes.any() and _is_determined_where_dated(
                    column.values.take(train_indices),
                    codes,
                    thresholds.MIN_ROWS_PER_DATE_PART_VALUE,
                ):
                    dependents[column.index] = _link_to_determinant(column, date_column, part)
                    break
    return dependents


def _is_determined_where_dated(
    values: FloatArray, part_codes: IntArray, min_rows_per_code: float = 0
) -> bool:
    """Return whether `part_codes` determine `values`, ignoring code 0, which is a missing date."""
    dated_values = np.where(part_codes > 0, values.astype(float), np.nan)
    return determines_exactly(part_codes, dated_values, min_rows_per_code)


def _extract_date_parts(date_column: NumberColumn, row_indices: IntArray) -> dict[str, IntArray]:
    """Return each part of `date_column` at `row_indices`, as codes from 1, or 0 if missing."""
    exact_seconds = date_column.values.take(row_indices) / date_column.scale_factor
    clipped_seconds = np.nan_to_num(exact_seconds).clip(MIN_EPOCH_SECONDS, MAX_EPOCH_SECONDS)
    seconds = np.floor(clipped_seconds).astype(np.int64)
    day_numbers = seconds // SECONDS_PER_DAY
    week_numbers = (day_numbers + EPOCH_WEEKDAY) // 7
    days = day_numbers.astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    years = days.astype("datetime64[Y]")
    parts = {
        "hour": seconds // 3600 % 24,
        "weekday": day_numbers % 7,
        "month": months.astype(np.int64) % 12,
        "day": (days - months).astype(np.int64),
        "year": (years - years.min()).astype(np.int64),
        "minute": seconds // 60 % 60,
        "week": week_numbers - week_numbers.min(),
        "day of the year": (days - years).astype(np.int64),
    }
    is_missing = np.isnan(exact_seconds)
    return {name: np.where(is_missing, 0, codes + 1) for name, codes in parts.items()}
