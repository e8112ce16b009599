"""Converting between formats keeps every value, and infers types only where nothing is lost."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from io_support import read_lines, write_jsonl
from support import CUSTOMERS, read_rows, write_file, write_rows

TIMESTAMP_MS = pa.timestamp("ms")
YEAR_10000_MS = 253_402_300_800_000
YEAR_10000_TEXT = "10000-01-01 00:00:00.000"


@pytest.mark.parametrize("sampler", ["smote+enn", "rose", "cluster-centroids", "weighted-under"])
def test_every_input_format_gives_the_same_rows(cli, sampler):
    def run_on_format(suffix):
        stem = suffix.replace(".", "_")
        cli(f"{sampler} in.{suffix} -t churned -o {stem}.parquet --origin {stem}.csv")
        return read_lines(f"{stem}.csv"), pq.read_table(f"{stem}.parquet")["total_paid"].to_pylist()

    write_file("in.csv", "\n".join(read_lines(CUSTOMERS)[:401]) + "\n")
    expected = run_on_format("csv")
    for suffix in ("parquet", "arrow", "jsonl", "ndjson.zst"):
        cli(f"none in.csv -t churned -o in.{suffix} --no-split")
        assert run_on_format(suffix) == expected


def test_csv_and_parquet_inputs_give_the_same_parquet_output(cli):
    cli(f"smote+enn {CUSTOMERS} -t churned -o from_csv.parquet")
    cli(f"smote+enn {CUSTOMERS.with_suffix('.parquet')} -t churned -o from_parquet.parquet")
    expected = pq.read_table("from_parquet.parquet").to_pylist()
    assert pq.read_table("from_csv.parquet").to_pylist() == expected


def test_parquet_round_trips_through_csv(cli):
    input_path = CUSTOMERS.with_suffix(".parquet")
    cli(f"none {input_path} -t churned -o text.csv --no-split")
    cli("none text.csv -t churned -o back.parquet --no-split")
    assert pq.read_table("back.parquet").to_pylist() == pq.read_table(input_path).to_pylist()


@pytest.mark.parametrize(
    ("fields", "expected_type", "expected_values"),
    [
        (["1", "N/A", " -3"], pa.int64(), [1, None, -3]),
        (["0.420", "", "1e3"], pa.float64(), [0.42, None, 1000]),
        (["1,234.50", "2", "inf"], pa.float64(), [1234.5, 2, float("inf")]),
        (["007", "12", "13"], pa.string(), ["007", "12", "13"]),
        (["9007199254740993", "1", ""], pa.int64(), [9007199254740993, 1, None]),
        (["18446744073709551615", "1", "2"], pa.uint64(), [2**64 - 1, 1, 2]),
        (["1" * 30, "1", "2"], pa.decimal128(38, 0), [Decimal("1" * 30), 1, 2]),
        (["TRUE", "false", ""], pa.bool_(), [True, False, None]),
        (
            ["2024-01-31", "", "1999-12-01"],
            pa.date32(),
            [date(2024, 1, 31), None, date(1999, 12, 1)],
        ),
        (["2024-01-31 10:00"] * 3, pa.timestamp("us"), [datetime(2024, 1, 31, 10)] * 3),
        (
            ["2024-01-31T10:00Z"] * 3,
            pa.timestamp("us", "UTC"),
            [datetime(2024, 1, 31, 10, tzinfo=UTC)] * 3,
        ),
        (["2024-01-31T10:00+02:00"] * 3, pa.string(), ["2024-01-31T10:00+02:00"] * 3),
        (["2024-01-31T10:00-05:30"] * 3, pa.string(), ["2024-01-31T10:00-05:30"] * 3),
        (["1.5", "#DIV/0!", "2"], pa.string(), ["1.5", "#DIV/0!", "2"]),
        (["+447700900001"] * 3, pa.string(), ["+447700900001"] * 3),
        (["1.5", "007.5", "2"], pa.string(), ["1.5", "007.5", "2"]),
        (
            ["12345678901234567.89", "1.50", ""],
            pa.decimal128(38, 2),
            [Decimal("12345678901234567.89"), Decimal("1.5"), None],
        ),
        (["0.30000000000000004", "1.5", "2"], pa.float64(), [0.1 + 0.2, 1.5, 2]),
        (["None", "N/A", "x"], pa.string(), ["None", "N/A", "x"]),
    ],
)
def test_csv_to_parquet_infers_a_lossless_type(cli, fields, expected_type, expected_values):
    write_rows("in.csv", [["x", "y"], *zip(fields, "aba", strict=True)])
    cli("none in.csv -t y -o out.parquet --no-split")
    column = pq.read_table("out.parquet")["x"]
    assert (column.type, column.to_pylist()) == (expected_type, expected_values)


def test_label_named_none_is_kept_among_numeric_labels(cli):
    write_rows("in.csv", [["x", "y"], [1, "None"], [2, "1"], [3, "2"]])
    cli("none in.csv -t y -o out.parquet --no-split")
    assert pq.read_table("out.parquet")["y"].to_pylist() == ["None", "1", "2"]


def test_invalid_value_that_keeps_a_column_as_text_is_named(cli):
    write_rows("in.csv", [["x", "y"], *([i / 4, i % 2] for i in range(50)), ["n.a.", 0]])
    assert "'n.a.' (line 52)" in cli("none in.csv -t y -o out.parquet").err
    cli("none in.csv -t y -o out.parquet --missing n.a. --strict")
    assert pq.read_schema("out.parquet").field("x").type == pa.float64()


@pytest.mark.parametrize("row_index", [1, 1001, 2999])
def test_one_value_beyond_float_precision_makes_the_column_decimal(cli, row_index):
    fields = [repr(value) for value in (np.random.default_rng(0).random(3000) + 1).tolist()]
    fields[row_index] = "12345678901234567.89"
    write_rows("in.csv", [["x", "y"], *zip(fields, "ab" * 1500, strict=True)])
    cli("none in.csv -t y -o out.parquet --no-split")
    assert pq.read_table("out.parquet")["x"].to_pylist() == list(map(Decimal, fields))


@pytest.mark.parametrize("input_path", ["in.csv", "in.jsonl"])
@pytest.mark.parametrize("row_index", [0, 60])
def test_unlabeled_row_does_not_influence_types(cli, input_path, row_index):
    labeled_records = [{"n": i, "kg": i / 8, "flag": i % 3 == 0, "y": i % 2} for i in range(60)]
    records = labeled_records.copy()
    records.insert(row_index, {"n": "total", "kg": "kg", "flag": "-", "y": None})
    write_rows("in.csv", [records[0].keys(), *(record.values() for record in records)])
    write_jsonl("in.jsonl", records)
    cli(f"none {input_path} -t y -o out.parquet --no-split")
    assert pq.read_table("out.parquet").to_pylist() == labeled_records


def test_nanoseconds_from_csv_are_written_as_int96_for_spark(cli):
    timestamps = [f"2024-01-01 00:00:00.{nanoseconds:09}" for nanoseconds in range(60)]
    rows = [[text, "9999-12-31 00:00:00", index % 2] for index, text in enumerate(timestamps)]
    write_rows("in.csv", [["at", "end", "y"], *rows])
    cli("none in.csv -t y -o out.parquet --no-split")
    assert pq.read_metadata("out.parquet").schema[0].physical_type == "INT96"
    output = pq.read_table("out.parquet")
    assert output["at"].cast(pa.string()).to_pylist() == timestamps
    assert output["end"][0].as_py() == "9999-12-31 00:00:00"


@pytest.mark.parametrize("array", [pa.array(["", None]).dictionary_encode(), pa.array([b"", None])])
def test_empty_dictionary_and_binary_values_are_quoted_in_csv(cli, array):
    pq.write_table(pa.table({"x": array, "y": [0, 1]}), "in.parquet")
    cli("none in.parquet -t y -o out.csv --no-split")
    assert Path("out.csv").read_text() == 'x,y\n"",0\n,1\n'


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        (pa.list_(TIMESTAMP_MS), [YEAR_10000_MS, None], [YEAR_10000_TEXT, None]),
        (pa.list_(TIMESTAMP_MS, 1), [YEAR_10000_MS], [YEAR_10000_TEXT]),
        (
            pa.struct({"at": pa.large_list(TIMESTAMP_MS)}),
            {"at": [YEAR_10000_MS]},
            {"at": [YEAR_10000_TEXT]},
        ),
        (pa.map_(pa.string(), TIMESTAMP_MS), [("end", YEAR_10000_MS)], [["end", YEAR_10000_TEXT]]),
        (pa.list_(pa.timestamp("ms", "UTC")), [YEAR_10000_MS], [YEAR_10000_TEXT + "Z"]),
        (pa.list_(pa.date32()), [-719_163], ["0000-12-31"]),
        (pa.list_(pa.duration("s")), [2**60], [str(2**60)]),
        (pa.list_(pa.time64("ns")), [1], ["00:00:00.000000001"]),
    ],
)
def test_nested_times_beyond_python_datetime_are_written_to_csv(cli, dtype, value, expected):
    pq.write_table(pa.table({"x": pa.array([value] * 2, dtype), "y": [0, 1]}), "in.parquet")
    cli("none in.parquet -t y -o out.csv --no-split")
    assert json.loads(read_rows("out.csv")[1][0]) == expected


def test_struct_with_duplicate_field_names_cannot_be_written_to_csv(refusal):
    structs = pa.StructArray.from_arrays([pa.array([1, 2])] * 2, ["a", "a"])
    pq.write_table(pa.table({"pair": structs, "y": [0, 1]}), "in.parquet")
    error = refusal("none in.parquet -t y -o out.csv --no-split")
    assert "'pair' cannot be written as text" in error
