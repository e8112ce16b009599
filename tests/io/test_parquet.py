"""Parquet keeps its Arrow types, logical types and footer metadata, or names what is lost."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from io_support import BLOB_TABLE, write_parquet
from support import CUSTOMERS, read_rows

from resample_cli.io.formats import PARQUET
from resample_cli.io.write import build_table_writer

SPARK_KEY = b"org.apache.spark.sql.parquet.row.metadata"
INT96_OPTIONS = {"use_deprecated_int96_timestamps": True, "store_schema": False}


def build_typed_table(row_count=200):
    """Return a table with one column of each common Arrow type, and a Boolean target `y`."""
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, 5000, row_count).tolist()
    start = datetime(2024, 1, 1, tzinfo=UTC)
    columns = {
        "dictionary": pa.array(rng.choice(["low", "mid", "high"], row_count)).dictionary_encode(),
        "decimal": pa.array([Decimal(n).scaleb(-2) for n in numbers], pa.decimal128(12, 2)),
        "fine": pa.array([Decimal(n).scaleb(-3) for n in numbers], pa.decimal128(38, 18)),
        "zoned": pa.array(
            [start + timedelta(hours=n) for n in numbers], pa.timestamp("ns", "Asia/Tokyo")
        ),
        "day": [date(2020, 1, 1) + timedelta(n) for n in numbers],
        "wait": [timedelta(seconds=n) for n in numbers],
        "unsigned": pa.array([n % 200 + 50 for n in numbers], pa.uint8()),
        "nullable": pa.array([n if n % 5 else None for n in numbers], pa.int32()),
        "single": pa.array([n / 7 if n % 9 else None for n in numbers], pa.float32()),
        "huge": pa.array([2**64 - 1 - 7 * index for index in range(row_count)], pa.uint64()),
        "flag": [n % 2 == 0 if n % 7 else None for n in numbers],
        "list": [[n, None] if n % 3 else None for n in numbers],
        "struct": [{"a": n, "b": str(n)} for n in numbers],
        "bytes": [bytes([255, n % 256]) for n in numbers],
        "view": pa.array([f"v{n % 4}" for n in numbers], pa.string_view()),
        "zip": [str(10_000 + n % 30 * 7) for n in numbers],
        "nothing": pa.nulls(row_count),
        "y": pa.array([index % 8 == 0 for index in range(row_count)]),
    }
    return pa.table(columns, metadata={"owner": "risk"})


def patch_footer(path, old_bytes, new_bytes):
    """Replace `old_bytes` in the Thrift footer of `path`, for a file that PyArrow cannot write."""
    content = Path(path).read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    assert content[start:].count(old_bytes) == 1
    footer = content[start:-8].replace(old_bytes, new_bytes)
    Path(path).write_bytes(content[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


def build_spark_metadata(**types_by_name):
    fields = [
        {"name": name, "type": spark_type, "nullable": True, "metadata": {}}
        for name, spark_type in types_by_name.items()
    ]
    return {SPARK_KEY: json.dumps({"type": "struct", "fields": fields}).encode()}


@pytest.mark.parametrize("memory", ["1GB", "100KB"])
@pytest.mark.parametrize(
    ("sampler", "voted_columns"),
    [
        ("smote", set()),
        ("smote:categories=vote --shuffle", {"dictionary", "flag", "view", "zip"}),
        ("cnn", set()),
    ],
)
def test_types_and_copied_values_are_preserved(cli, sampler, voted_columns, memory):
    pq.write_table(build_typed_table(), "in.parquet", row_group_size=64)
    cli(f"{sampler} in.parquet -t y -o out.parquet --origin origin.parquet --memory {memory}")
    input_table = pq.read_table("in.parquet")
    output = pq.read_table("out.parquet")
    assert output.schema.equals(input_table.schema, check_metadata=True)
    assert pq.read_table("out.test.parquet").schema.equals(input_table.schema)
    synthesized_columns = {"decimal", "fine", "unsigned", "nullable", "single"} | voted_columns
    input_rows = input_table.to_pylist()
    origins = pq.read_table("origin.parquet").to_pylist()
    for row, origin in zip(output.to_pylist(), origins, strict=True):
        base_row = input_rows[origin["row"] - 1]
        changed_columns = {name for name in row if row[name] != base_row[name]}
        assert changed_columns <= (synthesized_columns if origin["synthetic"] else set())
        assert row["fine"] == round(row["fine"], 3)


def test_typed_columns_are_formatted_readably_in_csv(cli):
    pq.write_table(build_typed_table(), "in.parquet")
    cli("none in.parquet -t y -o out.csv --no-split")
    header, first_row = read_rows("out.csv")[:2]
    fields = dict(zip(header, first_row, strict=True))
    assert fields["struct"] == '{"a": 4253, "b": "4253"}'
    assert (fields["decimal"], fields["bytes"], fields["nothing"]) == ("42.53", "ff9d", "")
    assert fields["huge"] == str(2**64 - 1)
    expected_time = pd.Timestamp("2024-01-01", tz="UTC") + pd.Timedelta(hours=4253)
    assert pd.Timestamp(fields["zoned"]) == expected_time


def test_dictionary_index_is_widened_if_the_files_overflow_it(cli):
    names = [f"shop {index}" for index in range(200)]
    for file_index, file_names in enumerate([names[:100], names[100:]]):
        shops = pa.array(file_names, pa.dictionary(pa.int8(), pa.string()))
        write_parquet(f"table/{file_index}.parquet", pa.table({"shop": shops, "y": [0, 1] * 50}))
    cli("none table -t y -o out.parquet --no-split")
    assert pq.read_table("out.parquet")["shop"].to_pylist() == names


def test_pandas_range_index_is_reset(cli):
    pd.read_csv(CUSTOMERS)[100:].to_parquet("in.parquet")
    cli("none in.parquet -t churned -o out.parquet")
    assert pd.read_parquet("out.parquet").index.tolist() == list(range(1120))


def test_pandas_index_column_is_passed_through(report):
    frame = pd.read_csv(CUSTOMERS)
    frame.set_index("total_paid").to_parquet("in.parquet")
    columns = report("smote in.parquet -t churned -o out.parquet")["columns"]
    assert columns[-1] == {
        "name": "total_paid",
        "new_values": None,
        "markers": [],
        "role": "carried",
        "reason": "a saved pandas index",
    }
    assert set(pd.read_parquet("out.parquet").index) <= set(frame["total_paid"])


def test_pandas_metadata_is_updated_for_a_partition_column(cli):
    frame = pd.DataFrame({"x": pd.array([1, None], "Int8"), "y": pd.array([True, False])})
    frame.to_parquet("table", partition_cols=["y"])
    cli("none table -t y -o out.parquet --no-split")
    output = pd.read_parquet("out.parquet")
    assert output["y"].tolist() == ["false", "true"]
    assert output["x"].dtype == "Int8"


def test_spark_metadata_gains_the_partition_columns(cli):
    metadata = build_spark_metadata(wait="interval day to second")
    for label in (0, 1):
        write_parquet(f"table/y={label}/0.parquet", pa.table({"wait": range(5)}, metadata=metadata))
    cli("none table -t y -o out.parquet")
    expected = build_spark_metadata(wait="interval day to second", y="string")
    for path in ("out.parquet", "out.test.parquet"):
        assert pq.read_metadata(path).metadata[SPARK_KEY] == expected[SPARK_KEY]


@pytest.mark.parametrize(
    ("columns", "metadata", "expected"),
    [
        (
            {"a": [1], "w": [0.5]},
            build_spark_metadata(a="long"),
            build_spark_metadata(a="long", w="double"),
        ),
        ({"a": ["1"]}, build_spark_metadata(a="long", b="long"), build_spark_metadata(a="string")),
        ({"a": [1], "more": [[1]]}, build_spark_metadata(a="long"), {}),
        ({"a": [1]}, {SPARK_KEY: b"[", b"owner": b"risk"}, {b"owner": b"risk"}),
        ({"a": [1], "b": [1]}, {b"parquet.avro.schema": b'{"fields": [{"name": "a"}]}'}, {}),
    ],
)
def test_stale_footer_schema_is_updated_or_removed(columns, metadata, expected):
    write_table = build_table_writer(pa.table(columns, metadata=metadata), "out.parquet", PARQUET)
    with open("out.parquet", "wb") as sink:
        write_table(sink)
    assert (pq.read_schema("out.parquet").metadata or {}) == expected


def test_int96_beyond_the_nanosecond_range_round_trips(cli):
    table = pa.table({"until": [datetime(9999, 12, 31)] * 2, "y": [0, 1]})
    write_parquet("in.parquet", table, **INT96_OPTIONS)
    cli("none in.parquet -t y -o out.parquet --no-split")
    assert pq.read_table("out.parquet").to_pylist() == table.to_pylist()


def test_int96_keeps_nanoseconds(cli):
    table = pa.table({"at": pa.array([10**18 + 1, None], pa.timestamp("ns")), "y": [0, 1]})
    write_parquet("in.parquet", table, **INT96_OPTIONS)
    cli("none in.parquet -t y -o out.parquet --no-split")
    assert pq.read_table("out.parquet").equals(table)


def test_int96_is_written_as_int96(cli):
    timestamps = pa.array([-(10**18) - 1000, 10**18], pa.timestamp("ns"))
    lists = pa.ListArray.from_arrays([0, 1, 2], timestamps)
    table = pa.table({"at": timestamps, "log": lists, "y": [0, 1]})
    write_parquet("in.parquet", table, **INT96_OPTIONS)
    cli("none in.parquet -t y -o out.parquet --no-split --strict")
    output = pq.ParquetFile("out.parquet")
    assert [column.physical_type for column in output.schema] == ["INT96", "INT96", "INT64"]
    assert output.read().equals(table)


def test_int96_becomes_microseconds_if_there_are_other_timestamps(cli):
    timestamps = [datetime(2024, 5, 6, 7, 8, 9, 10)] * 2
    table = pa.table({"at": timestamps, "local": [5, 6], "y": [0, 1]})
    write_parquet("in.parquet", table, **INT96_OPTIONS)
    patch_footer("in.parquet", b"\x05local\x00", b"\x05local\x25\x14\x00")  # TIMESTAMP_MICROS
    cli("none in.parquet -t y -o out.parquet --no-split --strict")
    column = pq.read_table("out.parquet")["at"]
    assert (column.type, column.to_pylist()) == (pa.timestamp("us"), timestamps)


def test_int96_with_nanoseconds_and_values_beyond_their_range_is_rejected(refusal):
    columns = {
        "precise": pa.array(range(60), pa.timestamp("ns")),
        "distant": pa.array([2 * 10**11] * 60, pa.timestamp("s")),
        "y": BLOB_TABLE["y"],
    }
    write_parquet("in.parquet", pa.table(columns), use_deprecated_int96_timestamps=True)
    assert "No type holds both" in refusal("none in.parquet -t y -o out.parquet")


def test_corrupt_int96_column_is_reported_with_the_file_name(refusal):
    table = pa.table({"at": pa.array(range(200), pa.timestamp("ns")), "y": [0, 1] * 100})
    write_parquet("in.parquet", table, use_deprecated_int96_timestamps=True)
    with open("in.parquet", "r+b") as file:
        file.seek(4)
        file.write(b"\xff" * 40)
    assert "in.parquet" in refusal("none in.parquet -t y -o out.parquet")


def test_time_column_stays_adjusted_to_utc(cli):
    table = pa.table({"at": pa.array([1, 2], pa.time64("us")), "y": [0, 1]})
    write_parquet("in.parquet", table, write_time_adjusted_to_utc=True)
    cli("none in.parquet -t y -o out.parquet --no-split --strict")
    assert pq.ParquetFile("out.parquet").schema.equals(pq.ParquetFile("in.parquet").schema)


@pytest.mark.parametrize(
    ("logical_type", "array", "original_bytes", "annotated_bytes"),
    [
        ("INTERVAL", pa.array([bytes(12)] * 2, pa.binary(12)), b"\x00", b"\x25\x2a\x00"),
        ("GEOMETRY", pa.array([b"a", b"b"]), b"\x00", b"\x6c\x0c\x22\x00\x00\x00"),
        (
            "VARIANT",
            pa.array([{"metadata": b"\x01\x00\x00", "value": b"\x00"}] * 2),
            b"\x15\x04\x00",
            b"\x15\x04\x5c\x0c\x20\x00\x00\x00",
        ),
    ],
)
def test_lost_logical_type_issues_a_warning(
    report, refusal, logical_type, array, original_bytes, annotated_bytes
):
    table = pa.table({"Price (Net)": [1, 2], "raw": array, "y": [0, 1]})
    write_parquet("in.parquet", table, store_schema=False)
    patch_footer("in.parquet", b"\x03raw" + original_bytes, b"\x03raw" + annotated_bytes)
    command = "none in.parquet -t y -o out.parquet --no-split"
    assert f"type of 'raw' ({logical_type}) cannot be kept" in refusal(f"{command} --strict")
    assert f"'raw' ({logical_type})" in report(command)["warnings"][0]
    assert pq.read_table("out.parquet").to_pylist() == table.to_pylist()


def test_rows_are_read_if_the_footer_total_is_zero(cli):
    write_parquet("in.parquet", pa.table({"x": range(6), "y": [0, 1] * 3}), row_group_size=4)
    patch_footer("in.parquet", b"\x16\x0c\x19\x2c", b"\x16\x00\x19\x2c")
    assert pq.read_metadata("in.parquet").num_rows == 0
    cli("none in.parquet -t y -o out.parquet --no-split")
    assert pq.read_table("out.parquet")["x"].to_pylist() == list(range(6))


def test_unsupported_type_is_not_reported_as_corruption(refusal):
    pl.DataFrame({"x": pl.Series([1, 2], dtype=pl.Int128), "y": [0, 1]}).write_parquet("in.parquet")
    error = refusal("none in.parquet -t y -o out.csv")
    assert "in.parquet uses a type or feature that Arrow cannot read" in error


@pytest.mark.parametrize(
    "error",
    [
        pa.ArrowMemoryError("malloc of size 64 failed"),
        OSError("Couldn't deserialize thrift: std::bad_alloc"),
        OSError(12, "Cannot allocate memory"),
    ],
)
def test_failed_allocation_is_not_reported_as_corruption(refusal, monkeypatch, error):
    def raise_error(*_, **__):
        raise error

    write_parquet("in.parquet")
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", raise_error)
    assert "Out of memory" in refusal("none in.parquet -t y -o out.csv")
