"""A time column of digits is ordered as numbers, unless it may hold dates in an unknown format."""

from datetime import date, timedelta

import numpy as np
import pytest
from support import read_rows, write_rows

DAYS = [date(2021, 1, 3) + timedelta(6 * n) for n in range(240)]
MONTHS = [day.replace(day=1) for day in DAYS]


def split_by_time(cli, cells, options=""):
    """Return the indices of the test rows when `cells` are the time column."""
    write_rows("in.csv", [["n", "when", "y"], *([n, cell, n % 2] for n, cell in enumerate(cells))])
    cli(f"none in.csv -t y -o out.csv --time when {options}")
    return [int(row[0]) for row in read_rows("out.test.csv")[1:]]


@pytest.mark.parametrize("stripped_prefix", ["", "0"])
@pytest.mark.parametrize(
    ("days", "date_format"),
    [
        *((DAYS, pattern) for pattern in ("%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y", "%m.%Y", "%m%Y")),
        *(
            (MONTHS, pattern)
            for pattern in ("%d%m%y", "%m%y", "%m.%y", "%Y.%-m", "%Y%-m", "%y.%-m")
        ),
        (DAYS[:60], "%d.%m"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_dates_as_digits_are_refused_with_a_format_that_works(
    cli, days, date_format, stripped_prefix
):
    cells = [f"{day:{date_format}}".removeprefix(stripped_prefix) for day in days]
    write_rows("in.csv", [["when", "y"], *([cell, n % 2] for n, cell in enumerate(cells))])
    error = cli("none in.csv -t y -o out.csv --time when", 1).err
    suggested_format = error.partition("--time-format ")[2].partition(",")[0]
    test_indices = split_by_time(cli, cells, f"--time-format {suggested_format}")
    assert test_indices == list(range(test_indices[0], len(days)))


@pytest.mark.parametrize(
    "cells",
    [
        range(1, 744),
        range(100, 744),
        range(10_101, 11_200),
        np.arange(1995, 2025).repeat(4),
        np.arange(2001, 2013).repeat(4),
        [10 * year + half for year in range(2015, 2024) for half in (1, 1, 2, 2)],
        [100 * year + week for year in range(2015, 2020) for week in range(1, 53)],
        [f"{day:%Y%j}" for day in DAYS],
        [f"{day:%y%m%d}1230" for day in DAYS],
        range(19_000, 21_000, 7),
        1_600_000_000 + 86_400 * np.arange(300),
        np.arange(2015, 2025, 0.25).repeat(4),
        np.arange(2015, 2025, 0.1).round(1),
        np.sort(np.random.default_rng(0).uniform(1, 13, 500)).round(2),
        np.sort(np.random.default_rng(0).uniform(0, 400, 500)).round(4),
        np.sort(np.random.default_rng(0).integers(100, 1300, 300)),
        1_701_201_512 + 977 * np.arange(300),
        1_701_201_512_000 + 97_700 * np.arange(300),
        *([f"{day:{pattern}}" for day in DAYS] for pattern in ("%y%m%d", "%Y%m", "%Y.%m", "%y%m")),
        [float(f"{day:%Y.%m}") for day in DAYS],
    ],
    ids=lambda cells: str(cells[1]),
)
def test_counters_years_and_epochs_are_ordered_as_numbers(cli, cells):
    test_indices = split_by_time(cli, cells)
    assert test_indices == list(range(test_indices[0], len(cells)))


@pytest.mark.parametrize(
    "date_format",
    [
        "%W.%Y",
        "%W%Y",
        "%Y%-W",
        "%-m%-d%Y",
        "%Y%-m%-d",
        "%Y%d%m",
        "%y%d%m",
        "%j%Y",
        "%d.%m%Y",
        "1230%d%m%Y",
        "%d%m%y1230",
    ],
)
def test_uncommon_digit_date_formats_are_refused(refusal, date_format):
    write_rows(
        "in.csv", [["when", "y"], *([f"{day:{date_format}}", n % 2] for n, day in enumerate(DAYS))]
    )
    assert "--time-format" in refusal("none in.csv -t y -o out.csv --time when")


def test_number_option_overrides_date_detection(cli):
    cells = [f"{day:%m.%Y}" for day in DAYS]
    test_indices = split_by_time(cli, cells, "--number when")
    assert {cells[index][:2] for index in test_indices} == {"10", "11", "12"}
