"""Checks whether numbers with more than 15 digits were printed from floats.

If so, float64 stores them without loss. Otherwise they need a decimal type.
"""

from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.schema.parsing.cells import match_pattern
from resample_cli.schema.parsing.numbers import normalize_number_text
from resample_cli.schema.parsing.precision import FLOAT64_DIGITS
from resample_cli.utils.arrays import (
    CACHE_BLOCK_SIZE,
    BoolArray,
    FloatArray,
    IntArray,
    get_string_buffers,
    iter_slices,
    to_arrow,
    to_numpy,
)
from resample_cli.utils.numerals import NUMBER_PATTERNS, parse_decimal

# A cell and its nearest float agree to 15 digits. So in a cell of up to 23 digits, any difference
# shows in the last 8.
TRAILING_DIGIT_COUNT = 8
MAX_DIGIT_COUNT = FLOAT64_DIGITS + TRAILING_DIGIT_COUNT
MAX_POWER_OF_TEN = 140  # exceeds the decimal places of such a cell with any two-digit exponent
MAX_ROUNDING_ERROR = 0.499  # in units of the last digit; ties are left to the exact check
EXPONENT_LENGTH = len("e+05")
ASCII_LOWER_CASE_BIT = 0x20
VELTKAMP_FACTOR = 2.0**27 + 1  # splits the 53-bit significand of a float64 in two


class _TrailingDigits(NamedTuple):
    """Per cell, the last `TRAILING_DIGIT_COUNT` digits before any exponent."""

    values: FloatArray  # those digits as an integer
    decimal_places: IntArray  # the last digit is in units of 10**-decimal_places
    is_parsed: BoolArray  # False if the cell has another form, or fewer decimal digits


def can_round_trip_as_floats(cells: pa.Array, values: FloatArray, decimal_separator: str) -> bool:
    """Return whether each of `values`, printed with as many digits, equals its text in `cells`."""
    needs_check = to_numpy(pc.binary_length(cells)) > FLOAT64_DIGITS
    if needs_check.any():
        for block in iter_slices(len(cells), CACHE_BLOCK_SIZE):
            is_proven = _mark_proven_round_trips(cells[block], values[block], decimal_separator)
            needs_check[block] &= ~is_proven
    remaining = pc.utf8_trim_whitespace(cells.filter(to_arrow(needs_check)))
    is_number = match_pattern(remaining, NUMBER_PATTERNS[decimal_separator])
    numbers = normalize_number_text(remaining.filter(to_arrow(is_number)), decimal_separator)
    shortest_forms = numbers.cast(pa.float64()).cast(numbers.type)
    unproven = pc.unique(numbers.filter(pc.not_equal(numbers, shortest_forms)))
    return all(map(_can_round_trip, unproven.to_pylist()))


def _can_round_trip(cell: str) -> bool:
    """Return whether `cell` equals its nearest float, printed with as many digits or by `repr`."""
    nearest_float = float(cell)
    digit_count = len(cell.lower().partition("e")[0].replace(".", "").lstrip("-0"))
    printed = f"{nearest_float:.{max(digit_count - 1, 0)}e}"
    if parse_decimal(cell) is None:  # inf and nan do; an exponent beyond any float's does not
        return not any(map(str.isdigit, cell))
    return printed == cell or Decimal(cell) in (Decimal(printed), Decimal(repr(nearest_float)))


def _mark_proven_round_trips(
    cells: pa.Array, values: FloatArray, decimal_separator: str
) -> BoolArray:
    """Return where `values` provably print as `cells`. False means only that it is undecided.

    This is a vectorized `_can_round_trip` for common formats. It scales each value so that the
    cell's last digit has the unit 1, and compares the two modulo 10**TRAILING_DIGIT_COUNT.
    """
    modulus = 10**TRAILING_DIGIT_COUNT
    trailing_digits = _parse_trailing_digits(cells, decimal_separator)
    magnitudes = np.abs(np.where(trailing_digits.is_parsed, values, np.nan))
    scaled, scaled_error = _multiply_by_power_of_ten(magnitudes, trailing_digits.decimal_places)
    # `leading` is the multiple of `modulus` that is nearest to `scaled`.
    leading, leading_error = _multiply_by_power_of_ten(
        np.rint(scaled / modulus), np.array([TRAILING_DIGIT_COUNT])
    )
    difference = (scaled - leading) + (scaled_error - leading_error) - trailing_digits.values
    difference -= np.rint(difference / modulus) * modulus
    is_in_range = scaled < 10.0**MAX_DIGIT_COUNT
    is_proven: BoolArray = is_in_range & (np.abs(difference) < MAX_ROUNDING_ERROR)
    return is_proven


def _parse_trailing_digits(cells: pa.Array, decimal_separator: str) -> _TrailingDigits:
    """Return the trailing digits of `cells` such as `0.12345678901` and `1.2345678901e+05`."""
    offsets, text_bytes = get_string_buffers(cells)

    def read_digits(positions: IntArray) -> IntArray:
        # The unsigned subtraction wraps around, so any other byte gives more than 9.
        return text_bytes.take(positions, mode="clip") - np.uint8(ord("0"))

    ends = offsets[1:].astype(np.intp)
    letters = text_bytes.take(ends - EXPONENT_LENGTH, mode="clip") | ASCII_LOWER_CASE_BIT
    signs = text_bytes.take(ends - (EXPONENT_LENGTH - 1), mode="clip")
    has_exponent = (letters == ord("e")) & ((signs == ord("+")) | (signs == ord("-")))
    exponents = 10 * read_digits(ends - 2).astype(np.intp) + read_digits(ends - 1)
    exponents *= np.where(signs == ord("-"), -1, 1) * has_exponent
    ends -= EXPONENT_LENGTH * has_exponent

    separator_positions = to_numpy(pc.find_substring(cells, decimal_separator))
    fraction_lengths = ends - offsets[:-1] - separator_positions - 1
    decimal_places = fraction_lengths - exponents
    is_parsed = (
        (separator_positions >= 0)
        & (fraction_lengths >= TRAILING_DIGIT_COUNT)
        & (np.abs(decimal_places) <= MAX_POWER_OF_TEN)
    )
    trailing_values = np.zeros(len(cells))
    for distance_from_end in range(TRAILING_DIGIT_COUNT, 0, -1):
        digits = read_digits(ends - distance_from_end)
        is_parsed &= digits <= 9
        trailing_values *= 10
        trailing_values += digits
    return _TrailingDigits(trailing_values, decimal_places, is_parsed)


def _multiply_by_power_of_ten(
    values: FloatArray, exponents: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return `values * 10**exponents` and its rounding error, whose sum is good to 30 digits.

    This is the error-free product of Dekker (1971).
    """
    powers = _compute_powers_of_ten()
    factors, factor_errors = powers.take(exponents + MAX_POWER_OF_TEN, axis=1, mode="clip")
    value_high, value_low = _split_significands(values)
    factor_high, factor_low = _split_significands(factors)
    product = values * factors
    error = value_high * factor_high - product
    error += value_high * factor_low
    error += value_low * factor_high
    error += value_low * factor_low
    return product, error + values * factor_errors


def _split_significands(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return two terms that sum to `values`. Each has 26 bits, so products of terms are exact."""
    shifted = VELTKAMP_FACTOR * values
    high = shifted - (shifted - values)
    return high, values - high


@cache
def _compute_powers_of_ten() -> FloatArray:
    """Return two rows: the nearest float to each power of ten, and its rounding error."""
    exponents = range(-MAX_POWER_OF_TEN, MAX_POWER_OF_TEN + 1)
    exact_powers = [Fraction(10) ** exponent for exponent in exponents]
    errors = [power - Fraction(float(power)) for power in exact_powers]
    return np.array([exact_powers, errors], float)
