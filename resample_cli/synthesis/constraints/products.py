"""Finds columns that are a multiple of the product or ratio of two others, up to rounding."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from resample_cli.schema.parsing.precision import UNROUNDED
from resample_cli.schema.roles.column import NumberColumn, Role, gather_scaled_values
from resample_cli.synthesis.constraints.base import (
    EXACT_TOLERANCE,
    RELATIVE_TOLERANCE,
    Formula,
    NumberColumns,
)
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray, subsample_evenly

MAX_PRODUCT_COLUMNS = 150  # the cost of the search is cubic in the column count
PRODUCT_SAMPLE_SIZE = 64  # rows that rule out most candidates before all of train is read
MIN_NONZERO_ROWS = 12  # of the sample; with fewer, unrelated columns fit too often
# Powers of one column give a cubic number of candidates, nearly all of them redundant or false.
MAX_CANDIDATES_PER_COLUMN = 4
# The standard deviation that rounding may give the log residual, over that of either log operand.
MAX_RESIDUAL_RATIO = 0.2
VARIANCE_EPSILON = 1e-12  # keeps floating-point error from making a constant column an operand
MAX_ROUNDING_ERROR = 0.5  # in units of the last decimal place
ROUNDING_TOLERANCE = MAX_ROUNDING_ERROR + EXACT_TOLERANCE
COEFFICIENT_DIGIT_COUNTS = (1, 2, 3, 4, 15)  # the shortest coefficient that fits is used


@dataclass(frozen=True)
class Product(Formula):
    """The formula `result = coefficient * first * second**exponent`."""

    coefficient: float
    exponent: int  # 1, or -1 for a ratio

    def compute_result(self, values: FloatArray) -> FloatArray:
        """Return the product or ratio of the two operands, for each synthetic row in `values`."""
        first, second = self.operand_indices
        return _compute_product(values[first], values[second], self.exponent, self.coefficient)


class _Candidate(NamedTuple):
    """A product whose coefficient is not fitted yet."""

    feature_indices: list[int]  # the result, then the two operands
    exponent: int


def find_products(
    columns: NumberColumns, feature_indices: list[int], train_indices: IntArray
) -> list[Product]:
    """Return the products among the `columns` at `feature_indices`, true in `train_indices`."""
    feature_indices = [index for index in feature_indices if not columns[index].is_date]
    if not 1 < len(feature_indices) <= MAX_PRODUCT_COLUMNS:
        return []
    searched = [columns[index] for index in feature_indices]
    sample_indices = subsample_evenly(train_indices, PRODUCT_SAMPLE_SIZE)
    magnitudes = np.abs(gather_scaled_values(searched, sample_indices))
    is_continuous = np.array([column.role is Role.CONTINUOUS for column in searched])

    def compute_relative_tolerance(product: Product) -> float:
        result_column = columns[product.result_index]
        return product.tolerance / (result_column.high - result_column.low or 1)

    products = []
    for positions in _iter_log_linear_triples(magnitudes, is_continuous):
        total, first, second = (feature_indices[position] for position in positions)
        # The same equation solved for each column. Rounding decides which of these hold.
        candidates = [
            _Candidate([total, first, second], exponent=1),
            _Candidate([first, total, second], exponent=-1),
            _Candidate([second, total, first], exponent=-1),
        ]
        fitted = [
            _fit_product(candidate, columns, train_indices)
            for candidate in candidates
            if _has_feasible_coefficient(candidate, columns, sample_indices)
        ]
        # The result with the finest resolution is the one to compute. If that column is copied,
        # it cannot be computed, but its form is kept as a stricter check of the next form.
        for product in sorted(filter(None, fitted), key=compute_relative_tolerance):
            products.append(product)
            if columns[product.result_index].role is Role.CONTINUOUS:
                break
    return products


def _iter_log_linear_triples(
    magnitudes: FloatArray, is_continuous: BoolArray
) -> Iterator[tuple[int, int, int]]:
    """Yield each `(total, first, second)` where `log first + log second - log total` barely varies.

    They are indices into `magnitudes`, which has a row for each column. A sample counts for a
    triple only if none of the three is zero or missing. One of them must be `is_continuous`.
    """
    is_positive = magnitudes > 0
    logs = np.log(magnitudes, where=is_positive, out=np.zeros_like(magnitudes))
    counts = is_positive.sum(axis=1).clip(1)
    log_variances = np.square(logs).sum(axis=1) / counts - np.square(logs.sum(axis=1) / counts)
    max_variances = MAX_RESIDUAL_RATIO**2 * np.minimum.outer(log_variances, log_variances)
    for total in range(len(magnitudes)):
        # The residual of (total, i, j) is halves[i] + halves[j], so matrix products give its mean
        # and variance for all pairs at once.
        mask = (is_positive & is_positive[total]).astype(float)
        halves = (logs - logs[total] / 2) * mask
        pair_counts = mask @ mask.T
        sums = halves @ mask.T
        squares = np.square(halves) @ mask.T
        means = (sums + sums.T) / pair_counts.clip(1)
        mean_squares = (squares + squares.T + 2 * halves @ halves.T) / pair_counts.clip(1)
        variances = mean_squares - np.square(means)

        has_small_residual = variances < max_variances - VARIANCE_EPSILON
        is_candidate = np.triu(has_small_residual & (pair_counts >= MIN_NONZERO_ROWS))
        is_candidate &= is_continuous[total] | is_continuous[:, None] | is_continuous
        is_candidate[total] = is_candidate[:, total] = False
        best = np.argsort(variances[is_candidate], kind="stable")[:MAX_CANDIDATES_PER_COLUMN]
        for first, second in np.argwhere(is_candidate)[np.sort(best)].tolist():
            yield total, first, second


def _has_feasible_coefficient(
    candidate: _Candidate, columns: NumberColumns, row_indices: IntArray
) -> bool:
    """Return whether one coefficient fits `candidate` in all rows at `row_indices`, up to rounding.

    Each row allows an interval of coefficients, and these intervals must intersect.
    """
    triple = [columns[index] for index in candidate.feature_indices]
    results, first, second = np.abs(gather_scaled_values(triple, row_indices))
    products = _compute_product(first, second, candidate.exponent)
    is_usable = (products > 0) & np.isfinite(products + results)
    results = results[is_usable]
    products = products[is_usable]
    tolerance = _compute_tolerance(triple[0])
    min_coefficient = ((results - tolerance) / products).max(initial=0)
    max_coefficient = ((results + tolerance) / products).min(initial=np.inf)
    return bool(min_coefficient <= max_coefficient)


def _fit_product(
    candidate: _Candidate, columns: NumberColumns, train_indices: IntArray
) -> Product | None:
    """Return `candidate` with a coefficient that fits every row at `train_indices`, or None."""
    triple = [columns[index] for index in candidate.feature_indices]
    results, first, second = gather_scaled_values(triple, train_indices)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = results / _compute_product(first, second, candidate.exponent)
    ratios = ratios[np.isfinite(ratios) & (ratios != 0)]
    if not len(ratios):
        return None
    median_ratio = float(np.median(ratios))
    result_column = triple[0]
    tolerance = _compute_tolerance(result_column)
    for digit_count in COEFFICIENT_DIGIT_COUNTS:
        coefficient = float(f"{median_ratio:.{digit_count}g}")
        errors = np.abs(_compute_product(first, second, candidate.exponent, coefficient) - results)
        if (errors > tolerance).any():
            continue
        if result_column.decimal_places != UNROUNDED and not (errors > ROUNDING_TOLERANCE).any():
            tolerance = min(tolerance, ROUNDING_TOLERANCE)  # train has no float32 error
        return Product(candidate.feature_indices, tolerance, coefficient, candidate.exponent)
    return None


def _compute_product(
    first: FloatArray, second: FloatArray, exponent: int, coefficient: float = 1
) -> FloatArray:
    """Return `coefficient * first * second**exponent`, with no warning for a division by zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        product: FloatArray = coefficient * first * second**exponent
    return product


def _compute_tolerance(column: NumberColumn) -> float:
    """Return the error that decimal rounding and float32 can give a scaled value of `column`."""
    rounding_error = 0.0 if column.decimal_places == UNROUNDED else MAX_ROUNDING_ERROR
    return rounding_error + RELATIVE_TOLERANCE * max(column.high, -column.low)
