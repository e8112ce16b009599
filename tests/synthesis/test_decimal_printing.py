"""Scaled integers are printed as exact decimals."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from resample_cli.synthesis.number_format import NumberFormat, Rounding, TextFormat


@pytest.mark.parametrize("decimal_places", [1, 2, 6, 7, 15, 17, 18, 19, 22])
@pytest.mark.parametrize("max_digit_count", [3, 15, 18])
def test_synthetic_numbers_are_printed_digit_for_digit(decimal_places, max_digit_count):
    rng = np.random.default_rng(decimal_places)
    magnitudes = np.floor(10 ** rng.uniform(0, max_digit_count - 0.01, 300))
    scaled_values = np.append(magnitudes * rng.choice([-1, 1], 300), [0, 1, -1, 999, -1000])
    number_format = NumberFormat(
        Rounding(pa.string(), decimal_places), TextFormat(min_decimal_places=decimal_places)
    )
    expected = [f"{Decimal(int(value)).scaleb(-decimal_places):f}" for value in scaled_values]
    assert number_format.to_cells(scaled_values).to_pylist() == expected
