"""Several files or a directory are read as one table: every row once, or an error."""

import gzip
import lzma
import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from io_support import (
    BLOB_CSV,
    BLOB_TABLE,
    build_records,
    read_lines,
    serialize_arrow,
    serialize_parquet,
    write_jsonl,
    write_parquet,
)
from support import CUSTOMER_ROWS, format_csv, write_file, write_rows


def write_directory(contents_by_name):
    """Create the directory `in`, with one file per item of `contents_by_name`."""
    Path("in").mkdir()
    for name, content in contents_by_name.items():
        write_file(f"in/{name}", content)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow", "jsonl", "ndjson.zst"])
def test_shards_and_their_directory_equal_the_single_file(cli, report, suffix):
    frame = pd.DataFrame(build_records(300))
    Path("shards").mkdir()
    Path("shards/_SUCCESS").touch()
    shard_paths = [f"shards/part-{index}.{suffix}" for index in range(3)]
    frames = [frame, frame[:100], frame[100:130], frame[130:]]
    for path, rows in zip([f"all.{suffix}", *shard_paths], frames, strict=True):
        rows.to_csv("rows.csv", index=False)
        cli(f"none rows.csv -t y -o {path} --no-split")
    cli(f"smote all.{suffix} -t y -o expected.csv")
    for inputs, output_path in [(" ".join(shard_paths), "a.csv"), ("shards", "b.csv")]:
        input_files = report(f"smote {inputs} -t y -o {output_path}")["inputs"]
        assert read_lines(output_path) == read_lines("expected.csv")
        assert [input_file["rows"] for input_file in input_files] == [100, 30, 170]


def test_small_files_with_varying_titles_equal_the_single_file(cli):
    write_rows("all.csv", CUSTOMER_ROWS)
    Path("shards").mkdir()
    for index, start in enumerate(range(1, len(CUSTOMER_ROWS), 20)):
        title = "Exported on Monday\n\n" if index % 5 == 3 else ""
        rows = [CUSTOMER_ROWS[0], *CUSTOMER_ROWS[start : start + 20]]
        write_file(f"shards/{index:02}.csv", title + format_csv(rows))
    cli("smote all.csv -t churned -o expected.csv")
    cli("smote shards -t churned -o out.csv")
    assert Path("out.csv").read_bytes() == Path("expected.csv").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "status", "expected_message"),
    [
        ("a.csv wide.csv -o out.csv", 1, "wide.csv, line 3"),
        ("a.csv b.csv --time t -o out.csv", 1, "line 3 of b.csv"),
        ("a.csv other.csv -o out.csv", 1, "other.csv has 'u'"),
        ("a.jsonl b.jsonl -o out.csv", 1, "b.jsonl has no column 'y'"),
        ("a.csv a.jsonl -o out.csv", 1, "one format"),
        ("a.csv ./a.csv -o out.csv", 2, "twice"),
        ("a.csv b.csv -o b.csv", 2, "also the input"),
    ],
)
def test_error_among_several_inputs_names_the_file_or_cause(
    refusal, arguments, status, expected_message
):
    write_file("a.csv", "t,y\n1,0\n2,1\n")
    write_file("b.csv", "t,y\n3,0\n,1\n")
    write_file("wide.csv", "t,y\n5,0\n6,1,7\n")
    write_file("other.csv", "u,y\n1,0\n")
    write_jsonl("a.jsonl", build_records())
    write_jsonl("b.jsonl", [{"x": 1}])
    assert expected_message in refusal(f"none {arguments} -t y", status)


def test_concatenated_arrow_streams_are_all_read(report):
    write_file("in", 2 * serialize_arrow(BLOB_TABLE, pa.ipc.new_stream))
    assert report("none in -t y -o out.csv")["split"]["rows"]["input"] == 120


@pytest.mark.parametrize("serialize_table", [serialize_arrow, serialize_parquet])
def test_concatenated_files_with_footers_are_rejected(refusal, serialize_table):
    write_file("in", 2 * serialize_table(BLOB_TABLE))
    assert "several files concatenated" in refusal("none in -t y -o out.csv")


def test_directory_includes_files_of_any_name_except_sidecars(report):
    sidecars = {"README": "Rows.", "notes.txt": "Rows.", "a.md": "# Rows", "state.json": '{"a": 1}'}
    tables = dict.fromkeys(["a.csv", "b.txt", "part-3"], BLOB_CSV)
    write_directory({**sidecars, **tables, "c.gz": gzip.compress(BLOB_CSV)})
    assert report("none in -t y -o out.csv")["split"]["rows"]["input"] == 240


def test_json_file_with_one_row_is_not_a_sidecar(report):
    write_directory({"a.json": '{"y": 0}\n{"y": 1}\n', "b.json": '{"y": 1}\n'})
    assert report("none in -t y -o out.csv --no-split")["split"]["rows"]["input"] == 3


@pytest.mark.parametrize(
    "contents_by_name",
    [
        {"a.csv": BLOB_CSV, "b.csv.xz": lzma.compress(BLOB_CSV)},
        {"a.parquet": serialize_parquet(BLOB_TABLE), "b.csv": BLOB_CSV},
        {"a.parquet": serialize_parquet(BLOB_TABLE), "b.arrow": serialize_arrow(BLOB_TABLE)},
        {"a.csv": BLOB_CSV, "b.json": '[{"y": 1}]'},
        {"a.csv": BLOB_CSV, "b.json": BLOB_TABLE.to_pandas().to_json()},
        {"a.csv": BLOB_CSV, "notices.csv.xz": lzma.compress(BLOB_CSV)},
    ],
    ids=" ".join,
)
def test_file_of_another_format_in_a_directory_is_named(refusal, contents_by_name):
    write_directory(contents_by_name)
    _, second_name = contents_by_name
    assert second_name in refusal("none in -t y -o out.csv")


def test_empty_file_without_a_suffix_issues_a_warning(cli):
    write_parquet("table/000000_0", pa.table({"y": [0, 1]}))
    Path("table/000001_0").touch()
    assert "000001_0 is empty" in cli("none table -t y -o out.csv --no-split").err


def test_hive_partitions_become_columns(cli, refusal):
    write_parquet("table/shop=007/0.parquet", pa.table({"x": [0, 1], "y": [0, 1]}))
    write_parquet("table/shop=a%2Fb/0.parquet", pa.table({"x": [2, 3], "y": [0, 1]}))
    Path("table/_SUCCESS").touch()
    cli("none table -t y -o out.csv --no-split")
    assert Path("out.csv").read_text() == "x,y,shop\n0,0,007\n1,1,007\n2,0,a/b\n3,1,a/b\n"
    assert "inside the input directory" in refusal("none table -t y -o table/out.parquet", 2)
    write_parquet("table/shop=007/1.parquet", pa.table({"x": [0.5], "y": [0]}))
    assert "shop=007/1.parquet has 'x' (double)" in refusal("none table -t y -o again.csv")


@pytest.mark.parametrize(
    "log_path", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"]
)
def test_directory_with_a_transaction_log_is_rejected(refusal, log_path):
    Path("table", log_path).parent.mkdir(parents=True)
    Path("table", log_path).touch()
    write_parquet("table/0.parquet", pa.table({"y": [0, 1]}))
    assert "deleted and outdated rows" in refusal("none table -t y -o out.csv")


def test_symlinked_partition_is_read_and_protected_from_outputs(cli, refusal):
    write_parquet("table/day=1/0.parquet")
    write_parquet("archive/0.parquet")
    Path("table/day=2").symlink_to("../archive")
    Path("table/_old").symlink_to("nowhere")
    cli("none table -t y -o out.csv --no-split")
    assert Path("out.csv").read_text() == "x,y,day\n1,0,1\n2,1,1\n1,0,2\n2,1,2\n"
    assert "is also the input" in refusal("none table -t y -o archive/0.parquet", 2)
    assert "inside the input directory" in refusal("none table -t y -o archive/1.parquet", 2)


@pytest.mark.parametrize(
    ("link_path", "link_target", "expected_message"),
    [
        ("day=2", "unmounted", "(a link to unmounted): No such file"),
        ("day=1/1.parquet", "unmounted", "(a link to unmounted): No such file"),
        ("day=2", "day=2", "(a link to day=2): Too many levels"),
        ("day=1/up", "..", "is the same as table,"),
        ("latest", "day=1", "is the same as table/day=1,"),
        ("day=1/1.parquet", "0.parquet", "is the same as table/day=1/0.parquet,"),
    ],
)
def test_symlink_that_would_lose_or_repeat_rows_is_rejected(
    refusal, link_path, link_target, expected_message
):
    write_parquet("table/day=1/0.parquet")
    Path("table", link_path).symlink_to(link_target)
    assert f"table/{link_path} {expected_message}" in refusal("none table -t y -o out.csv")


def test_unreadable_partition_is_rejected(refusal, monkeypatch):
    # The error is injected, since permission bits do not restrict root.
    def patch_listing(function_name):
        original_function = getattr(os, function_name)

        def list_or_fail(path="."):
            if str(path).endswith("day=2"):
                raise PermissionError(13, "Permission denied", str(path))
            return original_function(path)

        monkeypatch.setattr(os, function_name, list_or_fail)

    write_parquet("table/day=1/0.parquet")
    write_parquet("table/day=2/0.parquet")
    patch_listing("listdir")
    patch_listing("scandir")
    assert "table/day=2: Permission denied" in refusal("none table -t y -o out.csv")
