"""Splits by `--time`: date formats, cutoffs and gaps."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from support import CUSTOMERS, read_rows, write_rows

from resample_cli import resample

START = datetime(2024, 1, 1)
TIMES = [
    datetime(2023, 12, 20, 9) + timedelta(days=int(index) // 4)
    for index in np.random.default_rng(0).permutation(200)
]
LATEST_INDICES = sorted(np.argsort(TIMES)[-40:])
COMMAND = "none in.csv -t y -o out.csv --time when"


def write_times(cells):
    """Write in.csv with a row number, the column `when` of `cells`, and alternating labels."""
    rows = ([index, cell, index % 2] for index, cell in enumerate(cells))
    write_rows("in.csv", [["n", "when", "y"], *rows])


def read_test_indices():
    return sorted(int(row[0]) for row in read_rows("out.test.csv")[1:])


@pytest.mark.parametrize(
    "datetime_format",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S",
        "%Y%m%d",
        "%s",
    ],
)
def test_time_holds_out_the_latest_rows(cli, datetime_format):
    write_times(f"{time:{datetime_format}}" for time in TIMES)
    cli(f"{COMMAND} --test-size 0.205")
    assert read_test_indices() == LATEST_INDICES


def test_ambiguous_day_and_month_need_a_time_format(cli, refusal):
    cells = [f"{day:02}/{month:02}/2024" for day in range(1, 11) for month in range(1, 11)]
    write_rows("in.csv", [["when", "y"], *zip(cells, "aab" * 34, strict=False)])
    assert "--time-format" in refusal(COMMAND)
    cli(f"{COMMAND} --time-format %d/%m/%Y")
    test_months = {row[0][3:5] for row in read_rows("out.test.csv")[1:]}
    assert test_months == {"09", "10"}


def test_day_first_integer_dates_need_a_time_format(cli, refusal):
    write_times(int(f"{time:%d%m%Y}") for time in TIMES)
    assert "%d%m%Y" in refusal(COMMAND)
    cli(f"{COMMAND} --time-format %d%m%Y --test-size 0.205")
    assert read_test_indices() == LATEST_INDICES


def test_two_digit_year_that_may_come_first_needs_a_time_format(refusal):
    write_rows("in.csv", [["when", "y"], *([f"{time:%y/%m/%d}", time.day % 2] for time in TIMES)])
    assert "--time-format" in refusal(COMMAND)


@pytest.mark.parametrize(
    ("cells", "expected_text"),
    [
        ([1, 2, "", 4], "line 4"),
        ([1, 1, 1, 1], "--time column has too few distinct times"),
        (["p", "q", "r", "s"], "neither numbers nor dates"),
        ([1, 9, 1, 9], "class 'a'"),
    ],
)
def test_unusable_time_column_is_refused(refusal, cells, expected_text):
    write_rows("in.csv", [["when", "y"], *zip(cells, "abab", strict=True)])
    assert expected_text in refusal(COMMAND)


@pytest.mark.parametrize(
    ("format_day", "options"),
    [
        (lambda day: day, {"test_from": "2024-03-21", "gap": "10d"}),
        (lambda day: day, {"test_from": datetime(2024, 3, 21), "gap": timedelta(10)}),
        (lambda day: f"{day:%d/%m/%Y}", {"test_from": "21/03/2024", "gap": "240h"}),
        (lambda day: int(f"{day:%Y%m%d}"), {"test_from": 20240321, "gap": "10 days"}),
        (
            lambda day: f"{day:%d%m%y}",
            {"test_from": "210324", "gap": "10d", "time_format": "%d%m%y"},
        ),
        (lambda day: (day - START).days, {"test_from": 80, "gap": 10}),
    ],
)
def test_gap_is_excluded_before_the_test_and_validation_cutoffs(format_day, options):
    days = [format_day(START + timedelta(offset)) for offset in range(100)]
    frame = pd.DataFrame({"t": days, "y": [0, 1] * 50})
    result = resample(frame, "y", "none", time="t", valid_size=0.15, **options)
    assert list(result.train.index) == list(range(45))
    assert list(result.valid.index) == list(range(55, 70))
    assert list(result.test.index) == list(range(80, 100))
    assert result.report["split"]["left_out"] == [{"reason": "in the gap before a cut", "rows": 20}]


@pytest.mark.parametrize(
    ("flags", "expected_text"),
    [
        ("--time signed_up --gap 30", "30d"),
        ("--time signed_up --gap 3m", "30d"),
        ("--time signed_up --gap 9999d", "no row in train"),
        ("--time signed_up --test-from 01/02/2025", "01/02/2025"),
        ("--time signed_up --test-from 2099-01-01", "no test row"),
        ("--time total_paid --gap 30d", "number"),
        ("--time signed_up --group plan", "group"),
    ],
)
def test_cutoff_or_gap_that_does_not_suit_the_data_is_refused(refusal, flags, expected_text):
    assert expected_text in refusal(f"none {CUSTOMERS} -t churned -o out.csv {flags}")
