"""Arrow IPC files and streams keep their format, their schema and their values."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather
import pytest
from io_support import BLOB_TABLE, build_records, serialize_arrow
from support import CUSTOMERS, make_blobs, write_file

from resample_cli import resample

UNION_TYPE_CODES = pa.array([0, 1] * 30, pa.int8())
UNION_CHILDREN = [pa.array(range(60)), pa.array(["a"] * 60)]
UNION_OFFSETS = pa.array(range(60), pa.int32())
UNCOMMON_ARRAYS = {
    "run-end encoded": pc.run_end_encode(pa.array(["a"] * 20 + ["b"] * 40)),
    "interval": pa.array([pa.MonthDayNano([months, 2, 3]) for months in range(60)]),
    "sparse union": pa.UnionArray.from_sparse(UNION_TYPE_CODES, UNION_CHILDREN),
    "dense union": pa.UnionArray.from_dense(UNION_TYPE_CODES, UNION_OFFSETS, UNION_CHILDREN),
    "list view": pa.array([[index] for index in range(60)], pa.list_view(pa.int8())),
}


@pytest.mark.parametrize(
    ("create_writer", "open_reader"),
    [(pa.ipc.new_stream, pa.ipc.open_stream), (pa.ipc.new_file, pa.ipc.open_file)],
)
def test_output_has_the_ipc_format_of_the_input(cli, create_writer, open_reader):
    write_file("in.arrow", serialize_arrow(pa.table(make_blobs((40, 10))), create_writer))
    cli("smote in.arrow -t y -o out.arrow --add-weight w")
    assert len(open_reader("out.arrow").read_all()) == 64
    assert len(open_reader("out.test.arrow").read_all()) == 10


@pytest.mark.parametrize("memory_option", ["", "--memory 1MB"])
def test_stream_with_changing_dictionaries_keeps_its_schema_and_values(cli, memory_option):
    def build_rows(start):
        numbers = np.arange(start, start + 20_000)
        shops = pa.array([f"shop {number % 3 + start}" for number in numbers])
        return pa.table(
            {
                "x": numbers.astype("f4"),
                "shop": shops.dictionary_encode().cast(pa.dictionary(pa.int8(), pa.string())),
                "note": shops.cast(pa.string_view()),
                "y": numbers % 9 == 0,
            }
        )

    table = pa.concat_tables([build_rows(0), build_rows(20_000)])
    with pa.ipc.new_stream("in.arrow", table.schema) as writer:
        writer.write_table(table, 1000)
    cli(f"none in.arrow -t y -o out.feather --no-split {memory_option}")
    output = pyarrow.feather.read_table("out.feather")
    assert output.schema == table.schema
    assert output.to_pylist() == table.to_pylist()


def test_truncated_arrow_file_is_rejected(cli, refusal):
    cli(f"none {CUSTOMERS} -t churned -o in.arrow --no-split")
    write_file("in.arrow", Path("in.arrow").read_bytes()[:-99])
    assert "truncated or corrupt" in refusal("none in.arrow -t churned -o out.csv")


@pytest.mark.parametrize(
    ("suffix", "read_frame"), [("arrow", pl.read_ipc), ("parquet", pl.read_parquet)]
)
def test_polars_types_round_trip(cli, suffix, read_frame):
    strings = pl.Series(["a", "b", "c"] * 20)
    frame = pl.DataFrame(build_records()).with_columns(
        note=strings,
        shop=strings.cast(pl.Categorical),
        grade=strings.cast(pl.Enum(["c", "b", "a"])),
    )
    frame.write_ipc("in.arrow", compression="zstd")
    cli(f"smote in.arrow -t y -o out.{suffix} --no-split")
    output = read_frame(f"out.{suffix}")
    assert output.schema == frame.schema
    assert output[:60].equals(frame)


@pytest.mark.parametrize("type_name", UNCOMMON_ARRAYS)
def test_column_of_uncommon_type_is_passed_through(cli, type_name):
    table = BLOB_TABLE.append_column("z", UNCOMMON_ARRAYS[type_name])
    write_file("in.arrow", serialize_arrow(table))
    cli("inspect in.arrow -t y")
    for suffix in ("csv", "jsonl", "arrow"):
        cli(f"smote in.arrow -t y -o out.{suffix} --no-split")
    assert pa.ipc.open_file("out.arrow").read_all()["z"][:60].to_pylist() == table["z"].to_pylist()
    assert len(resample(table, "y", "smote").train) == 80


@pytest.mark.parametrize("type_name", ["interval", "sparse union", "dense union"])
def test_type_that_parquet_cannot_store_is_rejected(refusal, type_name):
    table = BLOB_TABLE.append_column("z", UNCOMMON_ARRAYS[type_name])
    write_file("in.arrow", serialize_arrow(table))
    assert "column 'z'" in refusal("smote in.arrow -t y -o out.parquet")
