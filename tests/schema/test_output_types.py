"""From CSV to Parquet, codes stay text and continuous values become numbers."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import write_rows

PRICES = [f"{row % 40 / 4:.2f}" for row in range(400)]
MEASUREMENTS = [str(row % 50 / 10) for row in range(400)]


@pytest.fixture
def convert_column(cli):
    """Return a function that converts CSV cells, and returns the Parquet column and stderr."""

    def convert_cells(cells, options="", delimiter=","):
        rows = [[cell, "ab"[row % 2]] for row, cell in enumerate(cells)]
        write_rows("in.csv", [["x", "y"], *rows], delimiter=delimiter)
        stderr = cli(f"none in.csv -t y -o out.parquet --no-split {options}").err
        return pq.read_table("out.parquet")["x"], " ".join(stderr.split())

    return convert_cells


@pytest.mark.parametrize(
    ("cells", "examples"),
    [
        (["1.2", "1.20", "1.3"], "'1.2' and '1.20'"),
        (["2.1", "2.2", "2.9"] * 500 + ["2.10"] * 2, "'2.1' and '2.10'"),
        (["414.0", "414.00", "428", "414.01"] * 20, "'414.0' and '414.00'"),
        (["4,1", "4,10", "4,2"] * 20, "'4,1' and '4,10'"),
        ([f"{number}E{number % 12}" for number in range(1, 60)], "'1E1'"),
        ([*map(str, range(500, 900, 3)), "12E45"], "'12E45'"),
    ],
)
def test_codes_stay_text_with_a_warning(convert_column, cells, examples):
    column, stderr = convert_column(cells, delimiter=";")
    assert column.to_pylist() == cells
    assert f"codes such as {examples}" in stderr


@pytest.mark.parametrize(
    "cells",
    [
        PRICES,
        [*PRICES, "1.5"],
        [*MEASUREMENTS, "2", "2", "1.30"],
        [*MEASUREMENTS, "-0.0", "-0.0"],
        [*(f"{cents / 100:.2f}" for cents in range(400)), "1.5", "1.5", "1.50"],
        ["1e3", "1e4", "250"] * 9,
        ["1E+03", "2E-04", "5"] * 9,
        ["1.0E7", "2E7", "0.5"] * 9,
    ],
)
def test_continuous_values_become_numbers(convert_column, cells):
    column, _ = convert_column(cells, "--strict")
    assert column.to_pylist() == list(map(float, cells))


@pytest.mark.parametrize("option", ["--category", "--carry"])
def test_categorical_and_passthrough_columns_keep_their_text(convert_column, option):
    cells = ["3.10", "3.9", "3.11"] * 9
    column, _ = convert_column(cells, f"{option} x --strict")
    assert column.to_pylist() == cells


@pytest.mark.parametrize(
    ("cells", "option", "dtype"),
    [
        (["1", "2", "3"], "--category", pa.string()),
        (["1", "2", ""], "--carry", pa.int64()),
        (["2024-01-31", "2024-02-01", ""], "--carry", pa.date32()),
        (["1.2", "1.20", "1.3"], "--number", pa.float64()),
    ],
)
def test_output_type_follows_the_declared_role(convert_column, cells, option, dtype):
    column, _ = convert_column(cells, f"{option} x --strict")
    assert column.type == dtype
