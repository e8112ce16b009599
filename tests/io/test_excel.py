"""A sheet of an Excel workbook gives the table that its CSV export would give."""

from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from support import read_rows, write_file, write_rows


def write_workbook(**rows_by_sheet):
    """Write in.xlsx, with one sheet per keyword."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save("in.xlsx")


def build_order_rows():
    """Return a header and 80 rows, with dates, precise floats, leading zeros and mixed types."""
    rng = np.random.default_rng(0)
    return [["day", "rate", "tiny", "code", "mixed", "y"]] + [
        [
            date(2024, 1, 1 + index % 28),
            round(rng.random(), 13),
            (index + 1) * 1e-12,
            f"0{index % 3}",
            index if index % 9 else "n/a",
            "a" if index % 4 else "b",
        ]
        for index in range(80)
    ]


def test_sheet_gives_the_same_output_as_csv(cli):
    rows = build_order_rows()
    glossary = [["Name", "Meaning"], *([name, f"The {name}"] for name in rows[0])]
    write_workbook(Glossary=glossary, Orders=[["Orders of 2024"], [], *rows])
    write_rows("in.csv", rows)
    for suffix in ("xlsx", "csv"):
        cli(f"smote in.{suffix} -t y -o {suffix}.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet("xlsx.parquet"), pd.read_parquet("csv.parquet"), rtol=1e-14, atol=0
    )


def test_sheet_option_is_required_if_several_sheets_have_the_target(cli, refusal):
    write_workbook(North=build_order_rows(), South=build_order_rows()[:41])
    assert "'North', 'South' with --sheet" in refusal("none in.xlsx -t y -o out.csv")
    assert "Did you mean 'South'" in refusal("none in.xlsx -t y -o out.csv --sheet suoth")
    assert len(cli("none in.xlsx -t y --no-split --sheet south").out.splitlines()) == 41


def test_error_for_missing_target_keeps_the_suggestion_and_its_option(refusal):
    write_workbook(Notes=[["author", "title"], ["a", "b"]], Orders=build_order_rows())
    error = refusal("none in.xlsx -t rates -o out.csv")
    assert "No sheet of in.xlsx has the target" in error
    assert "Did you mean 'rate'? If there is no header, pass --no-header" in error


def test_truncated_workbook_is_rejected(refusal):
    write_workbook(North=build_order_rows(), South=build_order_rows()[:41])
    write_file("in.xlsx", Path("in.xlsx").read_bytes()[:2000])
    assert "not a valid .xlsx workbook" in refusal("none in.xlsx -t y -o out.csv")


def test_long_durations_and_early_dates_are_distinguished(cli):
    rows = [
        ["worked", "born", "y"],
        [timedelta(days=4000), None, 0],
        [datetime(2020, 1, 2), None, 0],
    ]
    for index, hours in enumerate([3, 27.5, 24 * 70, -2] * 5):
        rows.append([timedelta(hours=hours), datetime(1900, 1, 1 + index), index % 2])
    write_workbook(Shifts=rows)
    assert cli("none in.xlsx -t y --no-split").out.splitlines()[1:7] == [
        "96000:00:00,,0",
        "2020-01-02 00:00:00,,0",
        "03:00:00,1900-01-01,0",
        "27:30:00,1900-01-02,1",
        "1680:00:00,1900-01-03,0",
        "-02:00:00,1900-01-04,1",
    ]


def test_midnight_keeps_its_time_in_a_datetime_column(cli):
    rows = [["at", "y"], *([datetime(2024, 1, 1 + i, 6 * (i % 4)), "ab"[i % 2]] for i in range(12))]
    write_workbook(Visits=rows)
    cli("none in.xlsx -t y --no-split -o out.csv")
    assert read_rows("out.csv") == [list(map(str, row)) for row in rows]
