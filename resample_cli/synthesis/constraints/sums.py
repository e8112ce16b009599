"""Finds the columns that are a linear combination of others, with short coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from resample_cli.schema.parsing.precision import UNROUNDED
from resample_cli.schema.roles.column import Role, gather_unscaled_values
from resample_cli.synthesis.constraints.base import (
    EXACT_TOLERANCE,
    MAX_SEARCHED_COLUMNS,
    RELATIVE_TOLERANCE,
    Formula,
    NumberColumns,
)
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray, subsample_evenly

# With no more rows than columns, any column is a linear combination of the others. These are the
# numbers of rows beyond the column count that a search takes, and that it requires.
DEFAULT_EXTRA_ROWS = 200
MIN_EXTRA_ROWS = 8
SUM_SAMPLE_SIZE = 2048  # rows among which complete ones are sought, and on which a sum fails early
MAX_MISSING_FRACTION = 0.1  # a column with more is searched only with those that correlate with it
MAX_SUBSET_COUNT = 32  # each subset of columns costs a QR decomposition
MAX_SUBSET_SIZE = 24  # each further column leaves fewer complete rows
RIDGE = 1e-3  # makes a singular correlation matrix invertible
COEFFICIENT_DIGITS = 4  # enough for a unit conversion such as 2.54
MIN_STANDARDIZED_COEFFICIENT = 1e-5  # a smaller one is floating-point error


@dataclass(frozen=True)
class Sum(Formula):
    """The formula `result = coefficients @ operands + intercept`, in scaled values."""

    coefficients: FloatArray
    intercept: float

    def compute_result(self, values: FloatArray) -> FloatArray:
        """Return the linear combination of the operands, for each synthetic row in `values`."""
        terms = self.coefficients[:, None] * values[list(self.operand_indices)]
        result: FloatArray = terms.sum(axis=0) + self.intercept
        return result

    def mark_violations(self, values: FloatArray, base_values: FloatArray) -> BoolArray:
        """Return whether each synthetic row in `values` violates the sum.

        A row with a missing term cannot be checked, so its other terms must equal `base_values`.
        """
        terms = values[list(self.feature_indices)]
        has_changed = (np.abs(terms - base_values[list(self.feature_indices)]) > 0).any(axis=0)
        is_violated: BoolArray = super().mark_violations(values, base_values)
        is_violated |= np.isnan(terms).any(axis=0) & has_changed
        return is_violated

    def solve_for_operand(self, operand_index: int) -> Sum:
        """Return the same equation, rearranged so that `operand_index` is the result."""
        operand_indices = list(self.operand_indices)
        position = operand_indices.index(operand_index)
        pivot = float(self.coefficients[position])
        coefficients = -self.coefficients / pivot
        coefficients[position] = 1 / pivot
        operand_indices[position] = self.result_index
        return Sum(
            [operand_index, *operand_indices],
            tolerance=self.tolerance / abs(pivot),
            coefficients=coefficients,
            intercept=-self.intercept / pivot,
        )


class _LinearFit(NamedTuple):
    """A candidate for a sum, with coefficients for unscaled values and no intercept yet."""

    result_index: int
    operand_indices: IntArray
    coefficients: FloatArray


def find_sums(
    columns: NumberColumns, feature_indices: list[int], train_indices: IntArray
) -> list[Sum]:
    """Return the sums among the `columns` at `feature_indices` whose result is continuous.

    A sum must hold in every row at `train_indices` in which none of its terms is missing.
    """
    feature_indices = [index for index in feature_indices if not columns[index].is_date]
    if not 1 < len(feature_indices) <= MAX_SEARCHED_COLUMNS:
        return []
    searched = [columns[index] for index in feature_indices]
    has_missing = any(column.missing_count for column in searched)
    sample_size = SUM_SAMPLE_SIZE if has_missing else len(searched) + DEFAULT_EXTRA_ROWS
    sample = gather_unscaled_values(searched, subsample_evenly(train_indices, sample_size))
    sums_by_terms: dict[frozenset[int], Sum] = {}
    for subset in _iter_column_subsets(sample):
        complete_rows: IntArray = np.flatnonzero(~np.isnan(sample[subset]).any(axis=0))
        complete_rows = subsample_evenly(complete_rows, len(subset) + DEFAULT_EXTRA_ROWS)
        subset_indices = np.array(feature_indices)[subset]
        for fit in _iter_linear_fits(
            columns, subset_indices, sample[np.ix_(subset, complete_rows)]
        ):
            terms = frozenset([fit.result_index, *fit.operand_indices.tolist()])
            if terms not in sums_by_terms and (formula := _verify_sum(fit, columns, train_indices)):
                sums_by_terms[terms] = formula
    return list(sums_by_terms.values())


def _iter_column_subsets(sample: FloatArray) -> Iterator[list[int]]:
    """Yield subsets of columns that have enough complete rows to be searched together.

    `sample` has a row for each column. The first subset holds the columns with few missing values,
    and each later one holds a column with those that correlate most with it.
    """
    is_present = ~np.isnan(sample)
    missing_fractions = 1 - is_present.mean(axis=1)
    order = np.argsort(missing_fractions, kind="stable")
    dense_subset = _select_complete_columns(
        is_present, order[missing_fractions[order] <= MAX_MISSING_FRACTION]
    )
    if len(dense_subset) > 1:
        yield dense_subset
    if len(dense_subset) == len(sample) or is_present.all():
        return
    # The terms of a sum have high partial correlations, even with missing values imputed.
    precision = _compute_precision_matrix(sample, is_present)
    partial_correlations = np.abs(precision) / np.sqrt(precision.diagonal())  # up to a row's scale
    yielded_subsets = [set(dense_subset)]
    for column in np.argsort(-precision.diagonal(), kind="stable")[:MAX_SUBSET_COUNT]:
        most_correlated = np.argsort(-partial_correlations[column], kind="stable")[:MAX_SUBSET_SIZE]
        subset = _select_complete_columns(is_present, most_correlated)
        if len(subset) > 1 and not any(earlier.issuperset(subset) for earlier in yielded_subsets):
            yielded_subsets.append(set(subset))
            yield subset


def _select_complete_columns(is_present: BoolArray, candidates: IntArray) -> list[int]:
    """Return `candidates`, sorted, without those that would leave too few complete rows.

    They are taken greedily in the given order. `is_present` has a row for each column.
    """
    selected: list[int] = []
    is_complete = np.ones(is_present.shape[1], bool)
    for column in candidates.tolist():
        if np.count_nonzero(is_complete & is_present[column]) > len(selected) + MIN_EXTRA_ROWS:
            selected.append(column)
            is_complete &= is_present[column]
    return sorted(selected)


def _compute_precision_matrix(sample: FloatArray, is_present: BoolArray) -> FloatArray:
    """Return the inverse correlation matrix of the rows of `sample`, with means imputed for NaN."""
    means = np.nansum(sample, axis=1) / is_present.sum(axis=1).clip(1)
    centered = np.where(is_present, sample - means[:, None], 0)
    norms = np.linalg.norm(centered, axis=1, keepdims=True)
    centered /= np.where(norms > 0, norms, 1)
    correlations = centered @ centered.T
    np.fill_diagonal(correlations, 1 + RIDGE)
    precision: FloatArray = np.linalg.inv(correlations)
    return precision


def _iter_linear_fits(
    columns: NumberColumns, feature_indices: IntArray, sample: FloatArray
) -> Iterator[_LinearFit]:
    """Yield a least-squares fit for each continuous column that is linear in other columns.

    `sample` has a row for each of the `columns` at `feature_indices`, and no missing value. The
    diagonal of its QR decomposition is zero for a column that depends on those before it.
    """
    deviations = sample.std(axis=1)
    is_continuous = [columns[index].role is Role.CONTINUOUS for index in feature_indices]
    decimal_places = [
        np.inf if columns[index].decimal_places == UNROUNDED else columns[index].decimal_places
        for index in feature_indices
    ]
    # The last column of a dependent set becomes its result. That should be a continuous one with
    # the most decimal places, since no other can hold the exact result, and then the one that
    # varies most, as a total does.
    ranked = np.lexsort((deviations, decimal_places, is_continuous))
    order = [position for position in ranked if 0 < deviations[position] < np.inf]
    if len(order) < 2:
        return
    centered = sample[order] - sample[order].mean(axis=1, keepdims=True)
    standardized = centered / deviations[order, None]
    upper_triangle = np.asarray(np.linalg.qr(standardized.T, mode="r"))
    residual_deviations = np.abs(upper_triangle.diagonal()) / np.sqrt(sample.shape[1])
    is_independent = residual_deviations > RELATIVE_TOLERANCE
    for rank in np.flatnonzero(~is_independent):
        result = order[rank]
        if not is_continuous[result]:
            continue
        basis = np.flatnonzero(is_independent[:rank])
        standardized_coefficients = np.linalg.lstsq(standardized[basis].T, standardized[rank])[0]
        operands = np.array(order)[basis]
        coefficients = standardized_coefficients * deviations[result] / deviations[operands]
        is_term = np.abs(standardized_coefficients) > MIN_STANDARDIZED_COEFFICIENT
        is_term |= np.abs(np.rint(coefficients)) == 1  # a small term of a large total
        yield _LinearFit(
            int(feature_indices[result]), feature_indices[operands[is_term]], coefficients[is_term]
        )


def _verify_sum(fit: _LinearFit, columns: NumberColumns, train_indices: IntArray) -> Sum | None:
    """Return `fit` as a sum with rounded coefficients if it holds at `train_indices`, or None.

    Integer coefficients are tried first, and then coefficients with a few significant digits.
    """
    sample_indices = subsample_evenly(train_indices, SUM_SAMPLE_SIZE)
    integer_coefficients = np.rint(fit.coefficients)
    short_coefficients = np.array(list(map(_round_coefficient, fit.coefficients)))
    for coefficients in (integer_coefficients, short_coefficients):
        is_term = coefficients != 0
        rounded = _LinearFit(fit.result_index, fit.operand_indices[is_term], coefficients[is_term])
        if not _fit_intercept(rounded, columns, sample_indices):
            continue
        if formula := _fit_intercept(rounded, columns, train_indices):
            return formula
    return None


def _round_coefficient(coefficient: float) -> float:
    """Return the number nearest to `coefficient` that has few digits, or whose reciprocal has.

    The reciprocal admits unit conversions such as 1/60.
    """
    rounded = float(f"{coefficient:.{COEFFICIENT_DIGITS}g}")
    rounded_reciprocal = float(f"{1 / coefficient:.{COEFFICIENT_DIGITS}g}")
    return min(rounded, 1 / rounded_reciprocal, key=lambda value: abs(value - coefficient))


def _fit_intercept(fit: _LinearFit, columns: NumberColumns, row_indices: IntArray) -> Sum | None:
    """Return `fit` as a sum if its residual is constant in the rows at `row_indices`, or None."""
    result_column = columns[fit.result_index]
    operand_scales = np.array([columns[index].scale_factor for index in fit.operand_indices])
    scaled_coefficients = fit.coefficients * result_column.scale_factor / operand_scales
    residuals = result_column.values.take(row_indices)
    for index, coefficient in zip(fit.operand_indices, scaled_coefficients, strict=True):
        residuals -= coefficient * columns[index].values.take(row_indices)
    residuals = residuals[~np.isnan(residuals)]
    if not (len(fit.operand_indices) and len(residuals)):
        return None
    tolerance = RELATIVE_TOLERANCE * max(abs(result_column.low), abs(result_column.high))
    intercept = 0.0 if np.abs(residuals).max() <= tolerance else float(np.median(residuals))
    max_error = np.abs(residuals - intercept).max()
    if max_error > tolerance:
        return None
    if result_column.decimal_places != UNROUNDED and max_error < EXACT_TOLERANCE:
        tolerance = min(tolerance, EXACT_TOLERANCE)  # train has no float32 error
    feature_indices = [fit.result_index, *fit.operand_indices.tolist()]
    # A synthetic row adds its own rounding error to that of the real rows.
    return Sum(feature_indices, 2 * tolerance, scaled_coefficients, intercept)
