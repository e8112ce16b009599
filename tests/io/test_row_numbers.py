"""The `row` of --origin, --removed and --predictions counts the rows that a reader drops."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import format_csv, write_file

HEADER = ["number", "x", "note", "y"]
DROPPED_ROWS = [[], ["", "", "", ""], ["", ""], [" "], HEADER]


def build_rows(seed, row_count=120, first_number=1, dropped_rows=DROPPED_ROWS, note="a\nb"):
    """Return input rows whose first cell is their row number, mixed with `dropped_rows`."""
    rng = np.random.default_rng(seed)
    rows = []
    for index in range(row_count):
        if index in (0, row_count - 1) or (index > 3 and rng.random() < 0.2):
            rows.append(dropped_rows[rng.integers(len(dropped_rows)) if index else 0])
        else:
            label = int(rng.random() < 0.3)
            rows.append([first_number + index, round(rng.normal(), 4), note, label])
    return rows


def assert_row_numbers(cli, arguments, data_rows):
    """Check --origin and --removed against the first cell of each of `data_rows`."""
    cli(f"random-under {arguments} --no-split -o t.csv --origin o.csv --removed r.csv --shuffle")
    header = None if "--no-header" in arguments else 0
    kept_numbers = pd.read_csv("t.csv", header=header).iloc[:, 0].tolist()
    assert pd.read_csv("o.csv")["row"].tolist() == kept_numbers
    all_numbers = {row[0] for row in data_rows if row and isinstance(row[0], int)}
    assert pd.read_csv("r.csv")["row"].tolist() == sorted(all_numbers - set(kept_numbers))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("note", ["a", "a\r\r\nb"])
@pytest.mark.parametrize(("row_count", "options"), [(120, ""), (3000, "--memory 50KB")])
def test_csv_row_numbers_count_dropped_rows(cli, newline, note, row_count, options):
    rows = build_rows(row_count, row_count, note=note)
    write_file("in.csv", format_csv([["A title"], [], HEADER, *rows], lineterminator=newline))
    assert_row_numbers(cli, f"in.csv -t y {options}", rows)
    assert set(pd.read_csv("t.csv")["note"]) == {note}


def test_row_numbers_count_description_rows(cli):
    rows = [[], ["Number", "Size", "Note", "Label"], *build_rows(0, first_number=3)]
    write_file("in.csv", format_csv([HEADER, *rows]))
    assert_row_numbers(cli, "in.csv -t y --skip-under-header 1", rows)


def test_row_numbers_without_a_header_start_after_skip_rows(cli):
    rows = build_rows(0, dropped_rows=DROPPED_ROWS[:-1])
    write_file("in.csv", format_csv([["A title"], *rows]))
    assert_row_numbers(cli, "in.csv -t 4 --no-header --skip-rows 1", rows)


@pytest.mark.parametrize("options", ["", "--memory 50KB"])
def test_row_numbers_continue_across_files(cli, options):
    rows_by_file = [
        build_rows(0),
        [[], ["", "", "", ""]],
        build_rows(1, 900, 123),
        build_rows(2, 50, 1023),
    ]
    for index, rows in enumerate(rows_by_file):
        write_file(f"{index}.csv", format_csv([HEADER, *rows]))
    all_rows = [row for rows in rows_by_file for row in rows]
    assert_row_numbers(cli, f"0.csv 1.csv 2.csv 3.csv -t y {options}", all_rows)


def test_excel_row_numbers_count_dropped_rows(cli):
    rows = build_rows(0)
    workbook = openpyxl.Workbook()
    for row in [[], ["A title"], HEADER, *rows]:
        workbook.active.append(row)
    workbook.save("in.xlsx")
    assert_row_numbers(cli, "in.xlsx -t y", rows)


def test_json_lines_row_numbers_count_blank_lines(cli):
    rows_by_file = [build_rows(0, 120, 1, [[]]), build_rows(1, 120, 121, [[]])]
    for index, rows in enumerate(rows_by_file):
        lines = (json.dumps(dict(zip(HEADER, row, strict=True))) if row else "" for row in rows)
        write_file(f"{index}.jsonl", "".join(f"{line}\n" for line in lines))
    assert_row_numbers(cli, "0.jsonl 1.jsonl -t y", rows_by_file[0] + rows_by_file[1])


def test_arff_row_numbers_are_instance_numbers(cli):
    rows = [[number, int(number % 4 == 0)] for number in range(1, 41)]
    header = "@relation r\n@attribute number numeric\n@attribute y {0,1}\n@data\n"
    write_file("in.arff", header + "".join(f"% comment\n\n{number},{y}\n" for number, y in rows))
    assert_row_numbers(cli, "in.arff -t y", rows)


def test_synthetic_rows_have_the_row_number_of_their_base_row(cli):
    write_file("in.csv", format_csv([HEADER, *build_rows(0)]))
    cli("smote in.csv -t y --carry number -o t.csv --origin o.csv")
    origin = pd.read_csv("o.csv")
    assert origin["synthetic"].any()
    assert origin["row"].tolist() == pd.read_csv("t.csv")["number"].tolist()


def test_prediction_row_numbers_count_dropped_rows(cli):
    rows = build_rows(0)
    write_file("in.csv", format_csv([HEADER, *rows]))
    cli("compare in.csv -t y -s none --model logistic --folds 2 --no-split --predictions p.csv")
    predictions = pd.read_csv("p.csv").query("sampler == 'none'")
    expected = [[row[0], row[-1]] for row in rows if row not in DROPPED_ROWS]
    assert predictions[["row", "label"]].to_numpy().tolist() == expected
