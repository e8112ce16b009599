"""How affixes, invalid values and labels are read from text, and synthetic cells formatted."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import make_blobs, read_rows, write_rows

INTEGERS = np.random.default_rng(0).integers(1, 10**6, 200)
ROW_COUNT = 600  # of the tables with affixes
SMOTE_COMMAND = "smote in.csv -t y -o out.csv"


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def write_input(cells):
    """Write in.csv with a continuous feature, the target, and `cells` as the column `c`."""
    rng = np.random.default_rng(0)
    feature = rng.normal(size=len(cells)).round(4)
    labels = (rng.random(len(cells)) < 0.15).astype(int)
    write_rows("in.csv", [["x", "y", "c"], *zip(feature, labels, cells, strict=True)])


def write_labels(labels):
    feature = np.random.default_rng(0).random(len(labels)).round(4)
    write_rows("in.csv", [["x", "y"], *zip(feature, labels, strict=True)])


def get_role(record):
    return next(column["role"] for column in record["columns"] if column["name"] == "c")


def test_invalid_values_count_as_missing_and_keep_their_text(cli, report):
    cells = [f"{n / 100:.2f}" for n in INTEGERS]
    cells[3], cells[50] = "#DIV/0!", "n.a."
    write_rows("in.csv", [["c", "y"], *zip(cells, "aaab" * 50, strict=True)])
    record = report(f"{SMOTE_COMMAND} --no-split")
    assert get_role(record) == "continuous"
    assert re.search(r"'c'.* 2 cells.*'#DIV/0!' \(line 5\)", record["warnings"][0])
    assert [row[0] for row in read_rows("out.csv")].count("#DIV/0!") == 3
    assert not report(f"{SMOTE_COMMAND} --missing '#div/0!' --missing n.a.")["warnings"]


@pytest.mark.parametrize(("word", "options"), [("none", ""), ("NA", "--missing not:NA")])
def test_text_category_among_numbers_is_preserved(cli, rng, word, options):
    cells = rng.choice([word, "1", "2", "3"], ROW_COUNT).tolist()
    write_input(cells)
    cli(f"none in.csv -t y -o out.parquet --no-split {options}")
    assert pd.read_parquet("out.parquet")["c"].tolist() == cells


def test_row_of_descriptions_is_refused_until_skipped(cli, refusal, rng):
    write_input(rng.random(ROW_COUNT))
    cli("smote in.csv -t y -o clean.csv")
    header, body = Path("in.csv").read_text().split("\n", 1)
    Path("in.csv").write_text(f"{header}\nThe score,Has left,A share\n{body}")
    assert "line 2" in refusal(SMOTE_COMMAND)
    cli(f"{SMOTE_COMMAND} --skip-under-header 1")
    assert Path("out.csv").read_bytes() == Path("clean.csv").read_bytes()


def test_first_row_of_missing_values_is_data(report):
    rows = [[n, n % 7, int(n > 40)] for n in range(60)]
    write_rows("in.csv", [["a", "b", "y"], ["NA", "?", 1], *rows])
    assert report("none in.csv -t y -o out.csv")["split"]["rows"]["input"] == 61


def test_held_out_dates_do_not_decide_the_order_of_day_and_month(cli):
    dates = [f"{n % 28 + 1:02}/{n % 12 + 1:02}/2024" for n in INTEGERS]
    rows = [[index, date, "aaab"[index % 4]] for index, date in enumerate(dates)]
    write_rows("in.csv", [["id", "day", "y"], *rows])
    cli("enn in.csv -t y -o first.csv")
    for row in read_rows("first.test.csv")[1:]:
        rows[int(row[0])][1] = "01/31/2024"
    write_rows("in.csv", [["id", "day", "y"], *rows])
    cli("enn in.csv -t y -o second.csv")
    assert read_rows("first.csv") == read_rows("second.csv")


def test_labels_are_matched_after_trimming_and_as_numbers(report):
    write_labels(["1", " 1.0", "0", "None", "?", "0 ", "", "01"] * 25)
    record = report("none in.csv -t y -o out.csv")
    class_counts = {entry["label"]: entry["input"] for entry in record["classes"]}
    assert class_counts == {"1": 50, "0": 50, "None": 25, "01": 25}
    assert "50 rows with no label in 'y' (lines 6, 8, 14, 16, 22, …)" in record["warnings"][0]
    assert len(read_rows("out.csv")) + len(read_rows("out.test.csv")) == 152


def test_labels_that_differ_in_case_get_a_warning(report):
    write_labels(["Yes", "yes", "no", "no"] * 50)
    record = report("none in.csv -t y -o out.csv")
    assert len(record["classes"]) == 3
    assert "'Yes', 'yes' differ only in letter case" in record["warnings"][0]


@pytest.mark.parametrize(
    ("format_cell", "pattern"),
    [
        (lambda n: n - 500_000, r"-?[1-9]\d*"),
        (lambda n: f"{n}.0", r"\d+\.0"),
        (lambda n: f"{n / 1000:.3f}", r"\d+\.\d{3}"),
        (lambda n: f"{n % 1000 / 100:g}", r"\d+(\.\d?[1-9])?"),
        (lambda n: str(float(n % 1000 / 100)), r"\d+\.(\d|\d[1-9])"),
        (lambda n: f"{(n - 500_000) / 1e12:.12f}", r"-?0\.0{6}\d{6}"),
        (lambda n: f"{n % 20 / 10 - 1:.1f}", r"-[01]\.[1-9]|-1\.0|0\.\d"),
        (lambda n: f"{n * 1000:,}", r"\d{1,3}(,\d{3})+"),
        (lambda n: f"{n:.2e}", r"\d\.\d\de\+0\d"),
    ],
)
def test_synthetic_cells_have_the_format_and_range_of_the_column(cli, format_cell, pattern):
    input_cells = [str(format_cell(int(n))) for n in INTEGERS]
    write_input(input_cells)
    cli("smote:per-row=10 in.csv -t y -o out.csv --no-split")
    synthetic_cells = [row[2] for row in read_rows("out.csv")[len(input_cells) + 1 :]]
    assert [cell for cell in synthetic_cells if not re.fullmatch(pattern, cell)] == []
    assert len(set(synthetic_cells)) > 15
    synthetic_values = [float(cell.replace(",", "")) for cell in synthetic_cells]
    input_values = [float(cell.replace(",", "")) for cell in input_cells]
    assert min(input_values) <= min(synthetic_values) < max(synthetic_values) <= max(input_values)


@pytest.mark.parametrize(
    ("template", "pattern"),
    [("${:,.2f}", r"\$\d{1,3}(,\d{3})*\.\d\d"), ("{:.1f}%", r"\d+\.\d%"), ("{:.0f} kg", r"\d+ kg")],
)
def test_numbers_with_one_affix_are_interpolated_and_keep_it(cli, rng, template, pattern):
    input_cells = list(map(template.format, rng.uniform(1, 90_000, ROW_COUNT)))
    write_input(input_cells)
    cli(SMOTE_COMMAND)
    output_cells = pd.read_csv("out.csv")["c"]
    assert output_cells.str.fullmatch(pattern).all()
    assert (~output_cells.isin(input_cells)).sum() > 200


@pytest.mark.parametrize(
    ("format_cell", "pattern"),
    [
        (lambda x: f"{x / 100 - 20:+.1f}%", r"[-+]\d+\.\d%"),
        (lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")), r"(\d\.)?\d+,\d\d €"),
    ],
)
def test_affix_combines_with_signs_and_decimal_commas(cli, format_cell, pattern):
    frame = make_blobs((300, 60)).round(3)
    frame["amount"] = list(map(format_cell, np.random.default_rng(0).uniform(1, 4000, len(frame))))
    frame.to_csv("in.csv", index=False)
    cli(f"{SMOTE_COMMAND} --strict")
    output_cells = pd.read_csv("out.csv", dtype=str)["amount"]
    assert output_cells.str.fullmatch(pattern).all()
    assert not output_cells.isin(frame["amount"]).all()


@pytest.mark.parametrize("negative_prefix", ["-$", "$-"])
def test_minus_sign_keeps_its_position_beside_the_currency_symbol(cli, rng, negative_prefix):
    values = rng.uniform(-900, 900, ROW_COUNT)
    input_cells = [f"{negative_prefix if value < 0 else '$'}{abs(value):.2f}" for value in values]
    write_input(input_cells)
    cli(SMOTE_COMMAND)
    synthetic_cells = set(pd.read_csv("out.csv")["c"]) - set(input_cells)
    assert {cell.rstrip("0123456789.") for cell in synthetic_cells} == {"$", negative_prefix}


def test_letter_after_a_code_is_not_an_affix(report, rng):
    write_input([f"{number}b" for number in rng.integers(100, 400, ROW_COUNT)])
    assert get_role(report(SMOTE_COMMAND)) != "continuous"


def test_ambiguous_thousands_separator_before_an_affix_gets_a_warning(report, rng):
    cells = [f"{n:,} €".replace(",", ".") for n in rng.integers(500, 4000, 360)]
    make_blobs((300, 60)).assign(price=cells).to_csv("in.csv", index=False)
    assert "--decimal" in report(SMOTE_COMMAND)["warnings"][0]


def test_numbers_with_two_frequent_affixes_get_a_warning(report):
    write_input([f"{n % 90} {'kg' if n % 2 else 'lb'}" for n in INTEGERS])
    assert "'c' looks numeric" in report(SMOTE_COMMAND)["warnings"][0]


@pytest.mark.parametrize(
    ("period", "expected_role"), [(5, "category"), (30, "continuous"), (299, "continuous")]
)
def test_second_affix_is_reported_and_never_mixed_in(report, rng, period, expected_role):
    units = ["kg" if (index + 7) % period else "lb" for index in range(ROW_COUNT)]
    values = rng.integers(1, 90, ROW_COUNT)
    write_input([f"{value} {unit}" for value, unit in zip(values, units, strict=True)])
    record = report(SMOTE_COMMAND)
    assert get_role(record) == expected_role
    assert " lb'" in record["warnings"][0]
