"""The header of delimited text is found, and is not confused with a data row."""

from pathlib import Path

import pytest
from io_support import read_lines
from support import CUSTOMER_ROWS, read_rows, write_file, write_rows

# The first row of each has the label "sick".
HEADERLESS_ROWS = {
    "numbers": [[i * 7 % 90 / 4, i % 13 - 3, "well" if i % 5 else "sick"] for i in range(60)],
    "categories": [["rgb"[i % 3], "sm"[i % 2], "well" if i % 5 else "sick"] for i in range(60)],
    "rare label": [[f"P{i:04}", i % 9, "well" if i % 900 else "sick"] for i in range(1000)],
    "sentences": [
        [f"to {'abc'[i % 3] * i}", f"{'so ' * i}it is as it was", "well" if i % 2 else "sick"]
        for i in range(30)
    ],
}


@pytest.mark.parametrize("case", HEADERLESS_ROWS)
def test_label_in_first_data_row_is_not_taken_for_a_column_name(cli, refusal, case):
    write_rows("in.csv", HEADERLESS_ROWS[case])
    assert "--no-header and --target 3" in refusal("none in.csv -t sick -o out.csv")
    cli("none in.csv -t 3 --no-header -o out.csv --no-split")
    assert Path("out.csv").read_bytes() == Path("in.csv").read_bytes()
    cli("none in.csv -t sick --skip-rows 0 -o out.csv --no-split")


@pytest.mark.parametrize("feature_names", [("a", "b"), (0, 1), (1990, 1995), ("", "x1")])
@pytest.mark.parametrize("case", HEADERLESS_ROWS)
def test_target_may_be_named_after_one_of_its_labels(cli, case, feature_names):
    write_rows("in.csv", [[*feature_names, "sick"], *HEADERLESS_ROWS[case]])
    cli("none in.csv -t sick -o out.csv --no-split")
    assert Path("out.csv").read_bytes() == Path("in.csv").read_bytes()


@pytest.mark.parametrize("target", ["churned", "10", "1", "yes"])
def test_error_for_headerless_file_suggests_no_header(refusal, target):
    write_rows("in.csv", CUSTOMER_ROWS[1:])
    assert "--no-header" in refusal(f"none in.csv -t {target} -o out.csv")


@pytest.mark.parametrize("decimal_separator", ".,")
@pytest.mark.parametrize("options", ["-t 4", "-t 4 --no-header", "-t 1 --no-header", "-t a"])
def test_error_for_space_delimited_file_suggests_the_delimiter(
    cli, refusal, options, decimal_separator
):
    text = "".join(f"{i}.5 {i % 7}.25 -1.5 {'ab'[i % 2]}\n" for i in range(30))
    write_file("in.data", text.replace(".", decimal_separator))
    assert "--delimiter space" in refusal(f"none in.data {options} -o out.data")
    cli("none in.data -t 4 --no-header --delimiter space -o out.data --no-split")
    assert Path("out.data").read_bytes() == Path("in.data").read_bytes()


def test_decimal_comma_is_not_the_delimiter_of_a_headerless_file(report):
    write_file("in.csv", "".join(f"{i},5;{i % 7},25;{i % 2}\n" for i in range(40)))
    assert len(report("smote in.csv -t 3 --no-header -o out.csv")["columns"]) == 2


def test_ascending_integers_are_a_header(cli):
    write_rows("in.csv", [range(10), *CUSTOMER_ROWS[1:]])
    cli("none in.csv -t 9 -o out.csv --no-split")
    assert read_rows("out.csv") == read_rows("in.csv")


def test_r_row_names_without_a_header_field_round_trip(cli):
    write_file("in.csv", '"x","y"\n"1",0.5,"a"\n"2",0.7,"b"\n')
    cli("none in.csv -t y -o out.csv --no-split")
    assert read_rows("out.csv") == [["x", "y"], ["1", "0.5", "a"], ["2", "0.7", "b"]]


@pytest.mark.parametrize("header", ["x,y\n", '\ufeff"x","y"\n'])
def test_header_repeated_by_concatenation_is_skipped(cli, header):
    data = "".join(f"{index},{index % 2}\n" for index in range(9))
    write_file("in.csv", (header + data) * 3)
    cli("none in.csv -t y -o out.csv --no-split")
    assert read_lines("out.csv")[1:] == data.split() * 3
