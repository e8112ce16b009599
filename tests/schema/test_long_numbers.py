"""The vectorized round-trip check of long numbers agrees with printing each float."""

import numpy as np
import pandas as pd
import pytest
from support import make_blobs

from resample_cli.schema.output_types.long_numbers import (
    _can_round_trip,
    _mark_proven_round_trips,
    can_round_trip_as_floats,
)
from resample_cli.utils.arrays import build_string_array

COMMON_FORMATS = ["%.18e", "%.17g", "%.16E", "%.20f", "%r"]


def draw_floats(seed, count=3000):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=count) * 10.0 ** rng.integers(-25, 25, count)).tolist()


def change_trailing_digit(cell, rng):
    significand = cell.lower().partition("e")[0]
    digit_indices = [index for index, character in enumerate(significand) if character.isdigit()]
    index = rng.choice(digit_indices[-10:])
    return f"{cell[:index]}{rng.integers(10)}{cell[index + 1 :]}"


@pytest.mark.parametrize("number_format", [*COMMON_FORMATS, "%.22e", "%.30e"])
def test_vectorized_check_accepts_only_cells_that_round_trip(number_format):
    rng = np.random.default_rng(0)
    cells = [change_trailing_digit(number_format % value, rng) for value in draw_floats(1)]
    is_proven = _mark_proven_round_trips(build_string_array(cells), np.array(cells, float), ".")
    assert all(_can_round_trip(cells[index]) for index in np.flatnonzero(is_proven))
    assert not all(map(_can_round_trip, cells))


@pytest.mark.parametrize("number_format", COMMON_FORMATS)
@pytest.mark.parametrize("decimal_separator", [".", ","])
def test_vectorized_check_decides_common_formats(number_format, decimal_separator):
    values = np.random.default_rng(0).normal(size=3000)
    cells = [(number_format % value).replace(".", decimal_separator) for value in values.tolist()]
    is_proven = _mark_proven_round_trips(build_string_array(cells), values, decimal_separator)
    assert is_proven.mean() > 0.99


@pytest.mark.parametrize("precise_cell", ["1.000000000000000001e+00", "0.1234567890123456789e5"])
def test_one_cell_beyond_float_precision_is_detected_among_many(precise_cell):
    cells = [f"{value:.18e}" for value in draw_floats(2, 40_000)]
    assert can_round_trip_as_floats(build_string_array(cells), np.array(cells, float), ".")
    cells[35_000] = precise_cell
    assert not can_round_trip_as_floats(build_string_array(cells), np.array(cells, float), ".")


@pytest.mark.parametrize("number_format", ["%.18e", "%.3e", "%.5g", "%.2f", "%r"])
@pytest.mark.parametrize("sampler", ["smote", "rose"])
def test_parquet_and_csv_outputs_hold_the_same_floats(cli, number_format, sampler):
    frame = make_blobs((300, 30)).mul([1, 1e-7, 1e9, 1])
    frame.iloc[::17, 0] = np.nan
    frame.iloc[5, 1] = np.inf
    cells = frame.drop(columns="y").map(lambda value: number_format % value)
    cells.assign(y=frame["y"].astype(int)).to_csv("in.csv", index=False)
    for extension in ("csv", "parquet"):
        cli(f"{sampler} in.csv -t y -o out.{extension}")
    for stem in ("out", "out.test"):
        expected = pd.read_csv(f"{stem}.csv", dtype=str).astype(float)
        assert pd.read_parquet(f"{stem}.parquet").astype(float).equals(expected)
