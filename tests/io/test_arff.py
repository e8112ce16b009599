"""ARFF and KEEL files give the rows that CSV gives, and their headers are applied and kept."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.io import arff
from support import make_blobs, read_rows, run_process, write_file, write_rows

ARFF_HEADER = """% A comment, with 'a quote
@RELATION shops

@ATTRIBUTE 'daily sales' NUMERIC
@attribute zone {1,2,3,4,5,6,7,8,9,10,11,12}
@attribute town {'Le Mans','L\\'Aigle, Orne',Nice}
@attribute y {no,yes}

@DATA
"""
KEEL_HEADER = """@relation shops
@attribute Sales real [0.0, 99.0]
@attribute Class {positive, negative}
@attribute Staff integer[1,50]
@inputs Sales, Staff
@outputs Class
@data
"""
TOWNS_BY_FIELD = {"'Le Mans'": "Le Mans", "'L\\'Aigle, Orne'": "L'Aigle, Orne", "Nice": "Nice"}


def build_shop_rows(row_count=120):
    """Return the fields of `row_count` rows for `ARFF_HEADER`, with some sales missing."""
    rng = np.random.default_rng(0)
    sales = rng.uniform(0, 99, row_count)
    zones = rng.integers(1, 13, row_count)
    towns = rng.choice(list(TOWNS_BY_FIELD), row_count)
    return [
        [
            f"{sales[i]:.2f}" if i % 17 else "?",
            str(zones[i]),
            str(towns[i]),
            "no" if i % 5 else "yes",
        ]
        for i in range(row_count)
    ]


@pytest.mark.parametrize("memory", ["1GB", "20KB"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_arff_gives_the_rows_of_csv_and_keeps_its_header(cli, memory, newline):
    rows = build_shop_rows()
    lines = [",".join(row) for row in rows]
    commented_line = lines[50].replace(",", " , ", 1) + " % more"
    input_lines = [*lines[:50], "% a note", "", commented_line, *lines[51:]]
    write_file("in.arff", (ARFF_HEADER + "\n".join(input_lines)).replace("\n", newline))
    csv_rows = [[sales, zone, TOWNS_BY_FIELD[town], label] for sales, zone, town, label in rows]
    write_rows("in.csv", [["daily sales", "zone", "town", "y"], *csv_rows])
    cli("smote in.csv -t y -o expected.csv --category zone")
    cli(f"smote in.arff -t y -o out.csv --memory {memory}")
    assert read_rows("out.csv") == read_rows("expected.csv")
    cli(f"none in.arff -t y -o out.arff --no-split --memory {memory}")
    expected_text = (ARFF_HEADER + "\n".join([*lines, ""])).replace("\n", newline)
    assert Path("out.arff").read_bytes() == expected_text.encode()


def test_keel_declares_its_target_and_converts_to_valid_arff(cli):
    lines = [
        f"{sales.replace('?', '<null>')}, {'positive' if label == 'yes' else 'negative'}, {zone}"
        for sales, zone, _, label in build_shop_rows()
    ]
    write_file("in.dat", KEEL_HEADER + "\n".join(lines) + "\n")
    run_process("smote", "in.dat", "-o", "out.dat", "--strict", check=True)
    header, data_line, data = Path("out.dat").read_text().partition("@data\n")
    assert header + data_line == KEEL_HEADER
    assert set(data.splitlines()[:96]) <= set(lines)
    assert data.count("positive") == data.count("negative")
    cli("random-under in.dat -o out.arff --add-weight w")
    rows, metadata = arff.loadarff("out.arff")
    assert metadata.names() == ["Sales", "Class", "Staff", "w"]
    assert rows["w"].sum() == pytest.approx(96)


def test_keel_target_defaults_to_the_last_attribute(report):
    header = "@relation r\n@attribute a {p, q}\n@attribute b real [0, 7]\n@attribute c {no, yes}\n"
    lines = (f"{'pq'[i % 2]}, {i * 2.3 % 7:.1f}, {'no' if i % 5 else 'yes'}\n" for i in range(40))
    write_file("in.dat", f"{header}@data\n{''.join(lines)}")
    classes = report("none in.dat -o out.dat")["classes"]
    assert {entry["label"]: entry["input"] for entry in classes} == {"no": 32, "yes": 8}


def test_target_is_required_for_other_formats(refusal):
    make_blobs((20, 10)).to_csv("in.csv", index=False)
    assert "--target" in refusal("none in.csv -o out.csv", 2)


def test_arff_output_requires_arff_input(refusal):
    make_blobs((20, 10)).to_csv("in.csv", index=False)
    assert "only from ARFF" in refusal("none in.csv -t y -o out.arff", 2)


@pytest.mark.parametrize(
    ("invalid_line", "expected_message"),
    [
        ("{0 1.5, 3 yes}", "line 12 is a sparse row"),
        ("1,2,Nice,yes,{3}", "line 12 has a weight"),
        ("1,2,'Nice,yes", "line 12: a quote is not closed"),
        ("1,2,yes", "line 12: 3 fields where 4"),
    ],
)
def test_invalid_row_is_reported_with_its_line(refusal, invalid_line, expected_message):
    write_file("in.arff", f"{ARFF_HEADER}1,2,Nice,no\n% note\n{invalid_line}\n")
    assert expected_message in refusal("none in.arff -t y -o out.csv")


def test_declared_categories_and_inputs_are_applied(report):
    header = "@relation r\n@attribute a real\n@attribute b real\n@attribute c {no,\n NA}\n"
    lines = (f"{i * 1.7 % 9:.1f}\t{i * 2.3 % 7:.1f} {'no' if i % 4 else 'NA'}\n" for i in range(40))
    write_file("in.dat", f"{header}@inputs a\n@outputs c\n@data\n{''.join(lines)}")
    result = report("random-under in.dat -o out.dat --add-weight w")
    assert [entry["label"] for entry in result["classes"]] == ["no", "NA"]
    assert [column["role"] for column in result["columns"]] == ["continuous", "carried"]
    assert Path("out.dat").read_text().startswith(f"{header}@attribute w ")


@pytest.mark.parametrize("na_value", ["?", "<null>"])
def test_missing_value_becomes_null_in_typed_output(cli, na_value):
    header = "@relation r\n@attribute c {u,NA}\n@attribute y {a,b}\n@data\n"
    write_file("in.arff", header + f"u,a\n{na_value},b\nNA,a\n" * 5)
    cli("none in.arff -t y --no-split -o out.parquet")
    assert pq.read_table("out.parquet")["c"].to_pylist() == ["u", None, "NA"] * 5


def test_files_with_different_categories_are_rejected(refusal):
    data = "".join(",".join(row) + "\n" for row in build_shop_rows(20))
    write_file("a.arff", ARFF_HEADER + data)
    write_file("b.arff", ARFF_HEADER.replace("Nice}", "Nice,Pau}") + data + "1,2,Pau,no\n")
    assert "b.arff declares other attribute" in refusal("none a.arff b.arff -t y -o out.arff")
