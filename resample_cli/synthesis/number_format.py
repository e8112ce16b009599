"""Rounds synthetic values, and converts them to cells in the format of their column.

The values are scaled: those of a column with fixed decimal places are multiplied by
`10**decimal_places`, so that rounding makes them integers.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.schema.parsing.affixes import NO_AFFIX, Affix
from resample_cli.schema.parsing.numbers import normalize_number_text
from resample_cli.schema.parsing.precision import UNROUNDED
from resample_cli.utils.arrays import (
    FloatArray,
    IntArray,
    build_string_array,
    build_string_scalar,
    find_max_magnitude,
    get_string_buffers,
    is_string_type,
    to_arrow,
)

MAX_INT64_POWER = 1e18  # the largest power of ten that an int64 holds
MAX_DECIMAL_EXPONENT = 300  # keeps a power of ten finite in float64
END_OF_STRING = 2**30  # a slice bound beyond any cell, as Arrow requires one


@dataclass(frozen=True)
class Rounding:
    """The precision of a column's values."""

    dtype: pa.DataType  # of the cells
    decimal_places: int  # or UNROUNDED, in which case values are not scaled
    significant_digits: int | None = None  # if cells have this many at every magnitude

    @property
    def scale_factor(self) -> float:
        return float(10.0 ** max(self.decimal_places, 0))

    def round_values(self, values: FloatArray) -> FloatArray:
        """Return the scaled `values`, rounded to the precision that the column's cells have."""
        if self.significant_digits:
            values = round_to_significant_digits(values, self.significant_digits)
        if self.decimal_places != UNROUNDED:
            return np.rint(values) + 0.0  # the addition turns -0.0 into 0.0
        if pa.types.is_decimal(self.dtype):
            return np.round(values, self.dtype.scale)
        if pa.types.is_floating(self.dtype):
            return values.astype(f"f{self.dtype.bit_width // 8}").astype(float)
        return values


@dataclass(frozen=True, kw_only=True)
class TextFormat:
    """How a column writes its numbers as text."""

    min_decimal_places: int = 0  # trailing zeros are kept up to this many decimal places
    format_spec: str = ""  # for Python's `format`, if cells have exponents or significant digits
    decimal_separator: str = "."
    thousands_separator: str = ""
    omits_leading_zero: bool = False  # as in .5
    shows_plus_sign: bool = False
    affix: Affix = NO_AFFIX
    is_padded: bool = False  # cells start with a space

    def format_numbers(self, values: FloatArray, rounding: Rounding) -> pa.Array:
        """Return `values`, which are scaled and rounded by `rounding`, as strings."""
        cells = self._format_digits(values, rounding)
        if self.omits_leading_zero:
            cells = pc.replace_substring_regex(cells, r"^(-?)0\.", r"\1.")
        if self.decimal_separator != ".":
            cells = pc.replace_substring(cells, ".", self.decimal_separator)
        if self.thousands_separator:
            max_magnitude = max(find_max_magnitude(values) / rounding.scale_factor, 1)
            replacement = rf"\1{self.thousands_separator}\2"
            for _ in range(int(np.log10(max_magnitude)) // 3):  # each pass inserts one separator
                cells = pc.replace_substring_regex(cells, r"^(-?\d+)(\d{3})", replacement)
        if self.shows_plus_sign:
            cells = pc.replace_substring_regex(cells, r"^([^-])", r"+\1")
        cells = self.affix.attach_to(cells)
        return pc.binary_replace_slice(cells, 0, 0, " ") if self.is_padded else cells

    def _format_digits(self, values: FloatArray, rounding: Rounding) -> pa.Array:
        """Return `values` as strings, with a decimal point and no other decoration.

        `values` are the numbers times `rounding.scale_factor`.
        """
        if self.format_spec:
            numbers = (values / rounding.scale_factor).tolist()
            return build_string_array([format(number, self.format_spec) for number in numbers])
        decimal_places = rounding.decimal_places
        # Both cases have a scale factor of 1, as a column is scaled only if it stays below 1e15.
        if decimal_places == UNROUNDED or find_max_magnitude(values) >= MAX_INT64_POWER:
            return to_arrow(values).cast(pa.string())
        cells = _format_fixed_point(values.astype(np.int64), decimal_places)
        return self._adjust_trailing_zeros(cells, decimal_places)

    def _adjust_trailing_zeros(self, cells: pa.Array, decimal_places: int) -> pa.Array:
        """Return `cells`, which have `decimal_places`, with zeros only up to `least_places`."""
        if decimal_places == self.min_decimal_places:
            return cells
        no_separator = build_string_scalar("")
        if decimal_places < self.min_decimal_places:
            zeros = "0" * (self.min_decimal_places - decimal_places)
            suffix = zeros if decimal_places else f".{zeros}"
            return pc.binary_join_element_wise(cells, build_string_scalar(suffix), no_separator)
        if not self.min_decimal_places:
            return pc.ascii_rtrim(pc.ascii_rtrim(cells, "0"), ".")
        optional_count = decimal_places - self.min_decimal_places
        required = pc.binary_replace_slice(cells, -optional_count, END_OF_STRING, "")
        optional = pc.binary_replace_slice(cells, 0, -optional_count, "")
        return pc.binary_join_element_wise(required, pc.ascii_rtrim(optional, "0"), no_separator)


class NumberFormat(NamedTuple):
    """The precision and the text form of a column's numbers."""

    rounding: Rounding
    text_format: TextFormat

    def to_cells(self, values: FloatArray) -> pa.Array:
        """Return `values`, which are scaled, rounded and not NaN, as cells of the column's type."""
        dtype = self.rounding.dtype
        if is_string_type(dtype) or pa.types.is_decimal(dtype):
            return self.text_format.format_numbers(values, self.rounding).cast(dtype, safe=False)
        return to_arrow(values / self.rounding.scale_factor).cast(dtype, safe=False)

    def to_floats(self, values: FloatArray) -> pa.Array:
        """Return the float64 numbers that parsing `to_cells(values)` would give."""
        if self.rounding.decimal_places == UNROUNDED and self.rounding.significant_digits:
            # Rounding to significant digits in binary can be off in the last bit; parsing is not.
            cells = self.text_format.format_numbers(values, self.rounding)
            cells = pc.ascii_ltrim_whitespace(cells)
            return normalize_number_text(cells, self.text_format.decimal_separator).cast("double")
        return to_arrow(values / self.rounding.scale_factor)


def round_to_significant_digits(values: FloatArray, digit_count: int) -> FloatArray:
    """Return `values` rounded to `digit_count` significant decimal digits."""
    last_digit_exponents = compute_decimal_exponents(values) - (digit_count - 1)
    # Positive powers of ten are exact in binary, and their reciprocals are not.
    divisors = 10.0 ** np.maximum(last_digit_exponents, 0)
    multipliers = 10.0 ** np.clip(-last_digit_exponents, 0, MAX_DECIMAL_EXPONENT)
    rounded: FloatArray = np.rint(values * multipliers / divisors) * divisors / multipliers
    return rounded


def compute_decimal_exponents(values: FloatArray) -> FloatArray:
    """Return the power of ten of the leading digit of each of `values`, and 0 for a zero."""
    return np.floor(np.log10(np.abs(values), where=values != 0, out=np.zeros_like(values)))


def _format_fixed_point(integers: IntArray, decimal_places: int) -> pa.Array:
    """Return `integers / 10**decimal_places` as strings with exactly `decimal_places` decimals."""
    if not decimal_places:
        return to_arrow(integers).cast(pa.string())
    scale_factor = 10**decimal_places
    magnitudes = np.abs(integers)
    if max(scale_factor, int(magnitudes.max(initial=0))) >= MAX_INT64_POWER / 10:
        return _format_long_fixed_point(integers, decimal_places)
    # Arrow prints integers three times as fast as decimals. So each number is printed with a 0 for
    # its point and a 1 for a leading 0, which are then overwritten: 0.25 is printed as 1025.
    integer_parts = magnitudes // scale_factor
    widened = magnitudes + (10 * np.maximum(integer_parts, 1) - integer_parts) * scale_factor
    signs = np.sign(integers) | 1  # 1 for a zero
    cells = to_arrow(widened * signs).cast(pa.string())
    offsets, content = get_string_buffers(cells)
    point_positions = offsets[1:].astype(np.intp) - (decimal_places + 1)
    content[point_positions] = ord(".")
    content[point_positions - 1] -= integer_parts == 0
    return cells


def _format_long_fixed_point(integers: IntArray, decimal_places: int) -> pa.Array:
    """Return what `_format_fixed_point` does, for `integers` that one more digit would overflow."""
    digits = pc.ascii_lpad(to_arrow(np.abs(integers)).cast(pa.string()), decimal_places + 1, "0")
    signs = build_string_array(["", "-"]).take(to_arrow((integers < 0).view(np.int8)))
    unsigned = pc.binary_replace_slice(digits, -decimal_places, -decimal_places, ".")
    return pc.binary_join_element_wise(signs, unsigned, build_string_scalar(""))
