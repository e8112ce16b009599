"""Finds integer columns whose order means nothing, such as occupation codes, from other columns."""

from dataclasses import replace
from itertools import compress

import numpy as np

from resample_cli.schema.roles import thresholds
from resample_cli.schema.roles.column import (
    CategoryColumn,
    Column,
    FeatureColumn,
    NumberColumn,
    Role,
    gather_scaled_values,
)
from resample_cli.schema.roles.dependencies import determines_exactly
from resample_cli.utils.arrays import (
    FloatArray,
    IntArray,
    find_unique,
    mark_run_starts,
    subsample_evenly,
)
from resample_cli.utils.text import quote_text

MIN_STANDARD_DEVIATION = 1e-9  # avoids dividing a constant column by zero


def find_code_columns(
    candidates: list[FeatureColumn], feature_columns: list[FeatureColumn], train_indices: IntArray
) -> dict[int, Column]:
    """Return, by index and with the discrete role, the integer `candidates` that are codes.

    The evidence is how they relate to `feature_columns` in the rows `train_indices`.
    """
    integer_columns: list[FeatureColumn] = [
        column
        for column in candidates
        if isinstance(column, NumberColumn)
        and column.role is Role.CONTINUOUS
        and column.decimal_places == 0
    ]
    code_columns = _find_determining_codes(integer_columns, feature_columns, train_indices)
    remaining = [column for column in integer_columns if column.index not in code_columns]
    return code_columns | _find_unordered_codes(remaining, feature_columns, train_indices)


def _find_determining_codes(
    candidates: list[FeatureColumn], feature_columns: list[FeatureColumn], train_indices: IntArray
) -> dict[int, Column]:
    """Return the `candidates` that determine one of `feature_columns` non-monotonically.

    A person's number determines the date of birth in that way. A quantity determines a column
    monotonically, as an age does its age group.
    """
    if not candidates:
        return {}
    sample_indices = subsample_evenly(train_indices, thresholds.DETERMINING_CODE_SAMPLE_SIZE)
    sample = gather_scaled_values(feature_columns, sample_indices)
    code_columns: dict[int, Column] = {}
    for column in candidates:
        codes = column.values.take(sample_indices)
        order = np.argsort(codes, kind="stable")
        is_repeat = ~mark_run_starts(codes[order])
        # The last row of a repeated code follows a row with that code, and precedes the next code.
        run_ends = subsample_evenly(
            np.flatnonzero(is_repeat[:-1] & ~is_repeat[1:]), thresholds.SCREENING_PAIR_COUNT
        )
        previous, current, following = (sample[:, order[run_ends + step]] for step in (-1, 0, 1))
        is_constant_per_code = ~(np.abs(previous - current) > 0).any(axis=1)
        change_counts = np.count_nonzero(np.abs(following - current) > 0, axis=1)
        rise_counts = np.count_nonzero(following > current, axis=1)
        turn_counts = np.minimum(rise_counts, change_counts - rise_counts)
        passes_screening = is_constant_per_code & (turn_counts >= thresholds.MIN_CODE_TURNS)
        for dependent in compress(feature_columns, passes_screening):
            if _determines_without_binning(
                column.values.take(train_indices), dependent.values.take(train_indices)
            ):
                reason = f"perhaps an id or a code: it determines {quote_text(dependent.name)}"
                code_columns[column.index] = replace(column, role=Role.DISCRETE, reason=reason)
                break
    return code_columns


def _determines_without_binning(determinant: FloatArray, dependent: FloatArray) -> bool:
    """Return whether `determinant` determines `dependent`, which is not just its coarse bins."""
    is_present = ~(np.isnan(determinant) | np.isnan(dependent))
    _, codes = np.unique(determinant[is_present], return_inverse=True)
    dependent = dependent[is_present]
    # Sorted by the determinant, each bin is one run, and there are far fewer bins than codes.
    run_count = np.count_nonzero(mark_run_starts(dependent[np.argsort(codes)]))
    is_binning = run_count <= len(find_unique(dependent)) < codes.max() / 2
    return not is_binning and determines_exactly(codes, dependent)


def _find_unordered_codes(
    candidates: list[FeatureColumn], feature_columns: list[FeatureColumn], train_indices: IntArray
) -> dict[int, Column]:
    """Return the `candidates` in which adjacent values do not mean similar `feature_columns`."""
    if not 0 < len(candidates) <= thresholds.MAX_UNORDERED_CANDIDATES or len(feature_columns) < 2:
        return {}
    sample_indices = subsample_evenly(train_indices, thresholds.UNORDERED_CODE_SAMPLE_SIZE)
    positions = subsample_evenly(np.arange(len(feature_columns)), thresholds.MAX_REFERENCE_COLUMNS)
    reference_columns = [feature_columns[position] for position in positions]
    reference_values = gather_scaled_values(reference_columns, sample_indices)
    ranks = np.array(list(map(_compute_ranks, reference_columns, reference_values, strict=True)))
    reason = "perhaps an id or a code: rows with adjacent values are not similar"
    code_columns: dict[int, Column] = {}
    candidate_values = gather_scaled_values(candidates, sample_indices)
    for column, values in zip(candidates, candidate_values, strict=True):
        other_ranks = ranks[[reference is not column for reference in reference_columns]]
        is_present = ~np.isnan(values)
        if _is_unordered(values[is_present], other_ranks[:, is_present]):
            code_columns[column.index] = replace(column, role=Role.DISCRETE, reason=reason)
    return code_columns


def _compute_ranks(column: FeatureColumn, values: FloatArray) -> FloatArray:
    """Return twice the midrank of each of `values`. A missing value gets the middle rank.

    A categorical `column` has no order, so it is ranked by the indicator of its first category.
    """
    if isinstance(column, CategoryColumn):
        values = (values == 0).astype(float)
    present = np.sort(values[~np.isnan(values)])
    ranks = np.searchsorted(present, values) + np.searchsorted(present, values, side="right")
    return np.where(np.isnan(values), len(present), ranks).astype(float)


def _is_unordered(values: FloatArray, references: FloatArray) -> bool:
    """Return whether rows with equal `values` are similar, while rows with adjacent ones are not.

    Similarity is the correlation between such rows in each row of `references`, which holds another
    column. For a quantity, the two correlations are about the same.
    """
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if not 2 < len(counts) <= len(values) / 2:
        return False
    references = references - references.mean(axis=1, keepdims=True)
    references /= references.std(axis=1, keepdims=True).clip(MIN_STANDARD_DEVIATION)
    sums = np.array([np.bincount(codes, reference) for reference in references])
    square_sums = np.array([np.bincount(codes, squares) for squares in references**2])
    capped_counts = counts.clip(max=thresholds.MAX_VALUE_WEIGHT)

    # Per reference and value, the mean product of two different rows with that value.
    is_repeated = counts > 1
    same_products = (sums**2 - square_sums)[:, is_repeated] / (counts * (counts - 1))[is_repeated]
    same_weights = capped_counts[is_repeated] / capped_counts[is_repeated].sum()
    same_correlations = same_products @ same_weights
    residuals = same_products - same_products.mean(axis=1, keepdims=True)
    standard_errors = np.sqrt(np.square(residuals) @ same_weights**2)

    # Likewise, the mean product of a row with that value and a row with the next one.
    adjacent_products = sums[:, 1:] * sums[:, :-1] / (counts[1:] * counts[:-1])
    adjacent_weights = np.minimum(capped_counts[1:], capped_counts[:-1])
    adjacent_correlations = np.average(adjacent_products, axis=1, weights=adjacent_weights)

    differences = same_correlations - adjacent_correlations
    is_significant = (differences > thresholds.MIN_CORRELATION_Z_SCORE * standard_errors).any()
    same_mean = same_correlations.clip(0).mean()
    return bool(
        is_significant
        and same_mean >= thresholds.MIN_SAME_VALUE_CORRELATION
        and adjacent_correlations.mean() <= thresholds.MAX_ADJACENT_CORRELATION_RATIO * same_mean
    )
