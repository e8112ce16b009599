"""Infers the decimal places of a column, so that its values can be stored as scaled integers.

Differences of integers are exact, so 0.3 - 0.2 ties with 0.2 - 0.1, as in decimal arithmetic.
"""

import numpy as np

from resample_cli.utils.arrays import (
    CACHE_BLOCK_SIZE,
    BoolArray,
    FloatArray,
    IntArray,
    find_max_magnitude,
    iter_slices,
)

UNROUNDED = -1  # the decimal places of a column whose values use the full precision of a float
MAX_DECIMAL_PLACES = 22  # 10**22 is the largest power of ten that a float64 holds exactly
# The significant decimal digits that a float preserves. A column that needs more is unrounded.
FLOAT64_DIGITS = 15
FLOAT32_DIGITS = 7
# This many rows rule out most numbers of decimal places without a pass over the column.
PRECISION_SAMPLE_SIZE = 64


def scale_to_integers(
    columns: FloatArray, fit_indices: IntArray | slice, is_float32: bool
) -> tuple[FloatArray, IntArray]:
    """Return each of `columns` times 10**decimal_places, and those decimal places.

    `columns` has the shape (column count, row count), and `is_float32` says that its values were
    widened from float32. A column gets the smallest number of decimal places that represents its
    values at `fit_indices` exactly; its other values are scaled without rounding. If there is no
    such number, the column is unchanged and gets `UNROUNDED`.
    """
    max_scaled_value = 10.0 ** (FLOAT32_DIGITS if is_float32 else FLOAT64_DIGITS)
    column_count = len(columns)
    scaled_columns = columns  # copied on the first write
    column_decimal_places = np.full(column_count, UNROUNDED)
    is_undecided = np.ones(column_count, bool)
    if isinstance(fit_indices, slice):
        sample = columns[:, :PRECISION_SAMPLE_SIZE].copy()
    else:
        sample = columns[:, fit_indices[:PRECISION_SAMPLE_SIZE]].copy()

    for decimal_places in range(MAX_DECIMAL_PLACES + 1):
        scale_factor = 10.0**decimal_places
        scaled_sample, is_sample_exact = _scale_and_round(sample, scale_factor, is_float32)
        if decimal_places:
            is_undecided &= ~(np.abs(scaled_sample) >= max_scaled_value).any(axis=1)
        candidates = np.flatnonzero(is_undecided & is_sample_exact.all(axis=1))
        if len(candidates):
            values = columns if len(candidates) == column_count else columns[candidates]
            scaled_values, is_exact = _scale_and_round(values, scale_factor, is_float32)
            # A column's first counterexample joins the sample, to spare further full passes.
            first_inexact = is_exact[:, fit_indices].argmin(axis=1)
            sample[candidates, 0] = values[:, fit_indices][np.arange(len(values)), first_inexact]
            is_accepted = is_exact[:, fit_indices].all(axis=1)
            is_undecided[candidates[is_accepted]] = False
            if decimal_places:
                magnitudes = find_max_magnitude(scaled_values[:, fit_indices])
                is_accepted &= ~(magnitudes >= max_scaled_value)  # NaN is accepted
            if not is_exact.all():
                np.multiply(values, scale_factor, out=scaled_values, where=~is_exact)
            column_decimal_places[candidates[is_accepted]] = decimal_places
            if len(candidates) == column_count and is_accepted.all():
                return scaled_values, column_decimal_places
            if scaled_columns is columns:
                scaled_columns = columns.copy()
            scaled_columns[candidates[is_accepted]] = scaled_values[is_accepted]
        if not is_undecided.any():
            break
    return scaled_columns, column_decimal_places


def _scale_and_round(
    columns: FloatArray, scale_factor: float, is_float32: bool
) -> tuple[FloatArray, BoolArray]:
    """Return `columns * scale_factor` rounded to integers, and where the rounding is lossless.

    It is lossless if dividing by `scale_factor` restores the value, or if the value is NaN.
    """
    values = columns.ravel()
    scaled_values = np.empty(len(values))
    is_exact = np.empty(len(values), bool)
    for block in iter_slices(len(values), CACHE_BLOCK_SIZE):
        scaled_block = np.multiply(values[block], scale_factor, out=scaled_values[block])
        restored = np.rint(scaled_block, out=scaled_block) / scale_factor
        if is_float32:
            restored = restored.astype(np.float32)
        np.equal(restored, values[block], out=is_exact[block])
    if not is_exact.all():
        is_exact |= np.isnan(values)
    return scaled_values.reshape(columns.shape), is_exact.reshape(columns.shape)
