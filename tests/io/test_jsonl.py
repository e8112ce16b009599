"""JSON Lines keeps its lines and values, is written as strict JSON, and has enforced limits."""

import gzip
import json
import math
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from io_support import (
    BLOB_TABLE,
    build_records,
    read_lines,
    read_strict_jsonl,
    select_string_id,
    serialize_arrow,
    write_jsonl,
)
from support import write_file


def write_after_valid_lines(*lines):
    """Write in.jsonl with 300 valid lines, followed by `lines`."""
    valid_lines = (json.dumps({"y": index % 2}) for index in range(300))
    write_file("in.jsonl", "\n".join([*valid_lines, *lines, ""]))


def iter_irregular_lines(line_count):
    """Yield lines with irregular spacing, optional keys, and types that change near the end."""
    rng = np.random.default_rng(0)
    for index in range(line_count):
        is_near_end = index > line_count - 20  # so that the last block changes the schema
        optional_members = [
            '"meta": {"tags": ["a", 1], "at": "2024-01-01T00:00:00+02:00"}',
            '"meta": "none"',
            f'"big": {2**70 + index}',
            '"note": "caf\\u00e9 \\"q\\" \\n \\ud83d"',
            '"nothing": null',
            '"late": {}' if is_near_end else '"when": "2024-03-01 10:00:00"',
        ]
        amount = f"{rng.uniform(1, 900):.2f}" if is_near_end else rng.integers(1, 10**6)
        member = optional_members[index % 6]
        yield f'{{"x": {rng.normal():.6f},"n":  {amount}, {member}, "y": {int(index % 7 == 0)}}}'


@pytest.mark.parametrize("memory_option", ["", "--memory 1MB"])
def test_real_rows_keep_their_text_and_synthetic_rows_keep_their_base_keys(cli, memory_option):
    input_lines = list(iter_irregular_lines(6000))
    write_file("in.jsonl", "\ufeff" + "\n\n".join(input_lines))
    cli(f"smote in.jsonl -t y -o out.jsonl --origin origin.csv {memory_option}")
    origin = pd.read_csv("origin.csv").assign(line=read_lines("out.jsonl"))
    real_lines = origin.query("synthetic == 0")["line"].tolist()
    assert sorted(real_lines + read_lines("out.test.jsonl")) == sorted(input_lines)
    changed_count = 0
    for synthetic in origin.query("synthetic == 1").itertuples():
        record = json.loads(synthetic.line)
        base_record = json.loads(input_lines[synthetic.row // 2])  # even rows are blank lines
        changed_count += record["x"] != base_record["x"]
        assert {**record, "x": 0, "n": 0} == {**base_record, "x": 0, "n": 0}
    assert changed_count > 3000


def test_weight_is_appended_to_the_lines_or_replaces_its_key(cli):
    write_jsonl("in.jsonl", [{"w": 2, **record} for record in build_records()])
    cli("random-under in.jsonl -t y -o appended.jsonl --no-split --add-weight extra")
    cli("random-under in.jsonl -t y -o replaced.jsonl --no-split --weight w --add-weight w")
    for record in read_strict_jsonl("appended.jsonl"):
        assert (record["w"], record["extra"]) == (2, 1 if record["y"] else 5)
    replaced_records = read_strict_jsonl("replaced.jsonl")
    assert {(record["y"], record["w"]) for record in replaced_records} == {(1, 2), (0, 10)}


def test_json_values_reach_parquet_unchanged(cli):
    records = [
        record
        | {"at": "2024-01-01T00:00:00+02:00", "id": 2**62 + i, "huge": 2**70 + i, "s": {"a": i}}
        for i, record in enumerate(build_records())
    ]
    write_jsonl("in.jsonl", records)
    cli("none in.jsonl -t y -o out.parquet --no-split")
    expected = [{**record, "huge": str(record["huge"])} for record in records]
    assert pq.read_table("out.parquet").to_pylist() == expected


def test_large_integer_among_floats_is_not_rounded(cli):
    records = [{**record, "n": 0.5} for record in build_records(300)]
    records[250]["n"] = 2**60 + 1
    write_jsonl("in.jsonl", records)
    cli("none in.jsonl -t y -o out.csv --no-split")
    assert read_lines("out.csv")[251].endswith(f",{2**60 + 1}")


@pytest.mark.parametrize(
    "wrap_value",
    [lambda value: value, lambda value: [value], lambda value: {"a": value}],
    ids=["scalar", "list", "object"],
)
@pytest.mark.parametrize("values", [[2.5, True], [True, 2.5]])
def test_booleans_mixed_with_numbers_become_strings(cli, values, wrap_value):
    write_after_valid_lines(*(json.dumps({"y": 0, "z": wrap_value(value)}) for value in values))
    cli("none in.jsonl -t y -o out.parquet --no-split")
    expected = [json.dumps(wrap_value(value)) for value in values]
    assert pq.read_table("out.parquet")["z"][-2:].to_pylist() == expected


def test_struct_fields_are_ordered_by_first_occurrence(cli):
    records = [
        {"m": 1, "n": {"a": 1}, "y": 0},
        {"m": "x", "n": {"b": 2}, "more": 1, "y": 1},
        {"m": 2, "n": {"c": 3}, "y": 0},
    ]
    write_jsonl("in.jsonl", records * 4)
    cli("none in.jsonl -t y --no-split -o out.parquet")
    assert pq.read_schema("out.parquet").field("n").type.names == ["a", "b", "c"]


def test_object_with_many_distinct_keys_becomes_a_string(cli):
    records = [{**record, "words": {f"w{i}": 1}} for i, record in enumerate(build_records(900))]
    write_jsonl("in.jsonl", records)
    cli("none in.jsonl -t y -o out.parquet --no-split")
    assert pq.read_table("out.parquet")["words"][7].as_py() == '{"w7": 1}'


def test_special_characters_are_escaped(cli):
    notes = ['a "b"', "back\\slash", "tab\tand\nline\x01", "é😀", "", None] * 10
    records = [
        {**record, 'k"ey': note} for record, note in zip(build_records(), notes, strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(records), "in.parquet")
    cli("none in.parquet -t y -o out.jsonl.gz --no-split")
    lines = gzip.decompress(Path("out.jsonl.gz").read_bytes()).splitlines()
    assert list(map(json.loads, lines)) == records


@pytest.mark.parametrize("input_path", ["in.csv", "in.parquet", "in.jsonl"])
def test_non_finite_floats_become_null_with_a_warning(report, input_path):
    values = [math.inf, -math.inf, math.nan, 1.5] * 15
    table = pa.table({"x": values, "s": [{"v": [value]} for value in values], "y": BLOB_TABLE["y"]})
    pq.write_table(table, "in.parquet")
    write_jsonl("in.jsonl", [{**record, "t": "NaN"} for record in table.to_pylist()])
    table.drop_columns("s").to_pandas().to_csv("in.csv", index=False)
    warnings = report(f"none {input_path} -t y -o out.jsonl --no-split")["warnings"]
    assert any("infinity" in warning and "'x'" in warning for warning in warnings)
    records = read_strict_jsonl("out.jsonl")
    assert [record["x"] for record in records] == [None, None, None, 1.5] * 15
    if input_path == "in.jsonl":
        assert records[0] == {"x": None, "s": {"v": [None]}, "y": ANY, "t": "NaN"}


def test_extension_types_are_written_as_their_logical_values(cli):
    columns = {
        "flag": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1] * 30, pa.int8())),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(240).reshape(60, 2, 2)),
        "doc": pa.array(['{"a":\n [1]}'] * 60, pa.json_()),
    }
    write_file("in.arrow", serialize_arrow(pa.table({**columns, "y": BLOB_TABLE["y"]})))
    cli("none in.arrow -t y -o out.jsonl --no-split")
    record = read_strict_jsonl("out.jsonl")[1]
    assert record == {"flag": True, "tensor": [[4, 5], [6, 7]], "doc": {"a": [1]}, "y": ANY}


@pytest.mark.parametrize(
    "invalid_line", ['{"x": 1, "y"', "[1, 2]", "null", '{"y": 1} {"y": 0}', "x,y"]
)
def test_line_that_is_not_one_object_is_reported_with_its_number(refusal, invalid_line):
    valid_lines = list(map(json.dumps, build_records(300)))
    write_file("in.jsonl", "\n".join([*valid_lines[:200], "", invalid_line, *valid_lines[200:]]))
    assert "in.jsonl, line 202" in refusal("none in.jsonl -t y -o out.jsonl")


@pytest.mark.parametrize(
    ("invalid_lines", "expected_message"),
    [
        (['{"y": 0}{"y": 1}', '{"y": 0, "a":', '{"b": 1}}'], "not a JSON object"),
        (['{"y": 0, "\\udc00": 1}'], "surrogate"),
        (['{"y": 0, "a": {"\\ud800": 1}}'], "surrogate"),
        (['{"y": 0, "a": ' + "[" * 5000 + "]" * 5000 + "}"], "limit of 40"),
        (['{"y": 0, "a": ' + '{"a":' * 40 + "1" + "}" * 41], "limit of 40"),
        (['{"y": 0, "a": "' + "x" * 17 * 2**20 + '"}'], "limit of 16 MB"),
    ],
    ids=select_string_id,
)
def test_unsupported_line_is_reported_with_its_number_and_cause(
    refusal, invalid_lines, expected_message
):
    write_after_valid_lines(*invalid_lines)
    error = refusal("none in.jsonl -t y -o out.parquet")
    assert "line 301" in error
    assert expected_message in error


def test_maximum_nesting_depth_can_be_written_to_parquet(cli):
    nested_list = "[" * 39 + "1" + "]" * 39
    write_after_valid_lines(f'{{"y": 0, "t": "{"[" * 99}", "a": {nested_list}}}')
    cli("none in.jsonl -t y -o out.parquet --no-split")
    assert str(pq.read_table("out.parquet")["a"][-1].as_py()) == nested_list


def test_unique_key_on_each_line_exceeds_the_column_limit(refusal):
    records = [{**record, f"k{i}": 1} for i, record in enumerate(build_records(21_000))]
    write_jsonl("in.jsonl", records)
    assert "the limit is 20,000" in refusal("none in.jsonl -t y -o out.jsonl")


@pytest.mark.parametrize(
    ("row_count", "keys_per_row", "expected_message"),
    [(20_000, 1, "few of them"), (2, 30_000, "limit is")],
)
def test_too_sparse_or_too_wide_table_is_rejected(
    refusal, row_count, keys_per_row, expected_message
):
    records = (
        {"y": index % 2, **{f"k{index % 3000 + offset}": 1 for offset in range(keys_per_row)}}
        for index in range(row_count)
    )
    write_jsonl("in.jsonl", records)
    assert expected_message in refusal("none in.jsonl -t y -o out.jsonl")


def test_very_long_line_with_an_empty_object_is_a_row_without_a_label(report):
    write_after_valid_lines("{" + " " * 5 * 2**20 + "}", '{"y": 0, "a": NaN}')
    assert "no-label" in report("none in.jsonl -t y -o out.jsonl")["warning_names"]
