"""Parses lines of JSON into typed columns.

Arrow's parser is tried first. If the lines do not fit the expected schema, or Arrow would round a
number, Python's slower parser finds the invalid line or the new types. A key whose values have no
common type becomes a column of strings.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from resample_cli.exceptions import DataError
from resample_cli.io.delimited.records import MAX_FIELD_BYTES
from resample_cli.io.row_blocks import LineNumbers
from resample_cli.io.table import MAX_COLUMN_COUNT, check_column_count, normalize_column_name
from resample_cli.utils.arrays import combine_chunks, get_string_buffers, to_arrow
from resample_cli.utils.numerals import MAX_EXACT_INTEGER

type JsonObject = dict[str, Any]

MIXED_TYPE = pa.large_string()  # of a key whose values have no common type
MAX_NESTED_KEY_COUNT = 200  # an object with more is a mapping, such as word counts, not a struct
MAX_CELLS_PER_BYTE = 10  # a table has a cell for every key in every row, even if few are set
MAX_UNCHECKED_CELL_COUNT = 10**7  # a table this small may be arbitrarily sparse
MAX_UTF8_CHARACTER_BYTES = 4
SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


class _SparseColumn(NamedTuple):
    """The values of one key, and the rows that have it."""

    row_indices: list[int]
    values: list[Any]


def parse_lines(
    lines: pa.Array,
    line_numbers: LineNumbers,
    source_name: str,
    target: str,
    expected_schema: pa.Schema,
) -> pa.Table:
    """Return the JSON objects in `lines` as a table, with one column per key.

    The columns of `expected_schema`, which may be empty, come first and keep their types if the
    values allow it. A row without a value for `target` does not influence any type. An error
    names `source_name` and one of `line_numbers`.
    """
    is_target = cache(lambda key: normalize_column_name(key) == normalize_column_name(target))
    with suppress(pa.ArrowException, UnicodeError):
        if (rows := _parse_with_arrow(lines, expected_schema)) is not None:
            # Arrow infers types from all rows, so they are valid only if all rows have a label.
            target_columns = (rows[key] for key in filter(is_target, rows.column_names))
            if expected_schema or any(not labels.null_count for labels in target_columns):
                return rows
    objects = (
        _parse_object(line, f"{source_name}, line {line_number}")
        for line, line_number in zip(lines.to_pylist(), line_numbers, strict=True)
    )
    sparse_columns = _collect_columns(objects, expected_schema.names, is_target)
    check_table_size(source_name, len(sparse_columns), len(lines), lines.nbytes)
    expected_types = dict(zip(expected_schema.names, expected_schema.types, strict=True))
    columns = [
        _build_column(sparse_column, len(lines), expected_types.get(key))
        for key, sparse_column in sparse_columns.items()
    ]
    return pa.Table.from_arrays(columns, list(sparse_columns))


def check_table_size(source_name: str, key_count: int, row_count: int, text_bytes: int) -> None:
    """Raise if a table of `key_count` columns and `row_count` rows is too wide or too sparse.

    It is too sparse if it has far more cells than `text_bytes`, the size of `source_name`.
    """
    check_column_count(source_name, key_count)
    if key_count * row_count > max(MAX_UNCHECKED_CELL_COUNT, MAX_CELLS_PER_BYTE * text_bytes):
        raise DataError(
            f"{source_name} has {key_count:,} keys, and each line has few of them: as a table, it "
            f"would exceed the limit of {MAX_CELLS_PER_BYTE} cells per byte of input. Nest the "
            "rare keys in an object under one key, or keep only those that the model needs."
        )


def unify_schemas(schemas: Collection[pa.Schema]) -> pa.Schema:
    """Return a schema with every column of `schemas`, each in the common type of its types."""
    types_by_name: dict[str, dict[pa.DataType, None]] = {}  # the inner dict is an ordered set
    for schema in schemas:
        for field in schema:
            types_by_name.setdefault(field.name, {})[field.type] = None
    return pa.schema([(name, _unify_types(dtypes)) for name, dtypes in types_by_name.items()])


def _unify_types(dtypes: Iterable[pa.DataType]) -> pa.DataType:
    """Return the type to which all `dtypes` can be promoted, or else `MIXED_TYPE`."""
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("value", dtype)]) for dtype in dtypes]
        common_type = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        description = str(common_type)
        has_empty_struct = "struct<>" in description  # which Parquet cannot store
        nested_field_count = description.count(": ")
        if not has_empty_struct and nested_field_count <= MAX_NESTED_KEY_COUNT:
            return common_type
    return MIXED_TYPE


def _parse_with_arrow(lines: pa.Array, expected_schema: pa.Schema) -> pa.Table | None:
    """Return `lines` as Arrow parses them, or None if its result might not be exact.

    Types are inferred if `expected_schema` is empty. Otherwise Arrow raises on any other key.
    """
    if MIXED_TYPE in expected_schema.types:
        return None
    # Arrow ignores line boundaries. But inside one object no "{" follows a "}", so if each line is
    # in braces and there are as many rows as lines, each line is exactly one row.
    trimmed = pc.ascii_trim_whitespace(lines)
    if pc.and_(pc.starts_with(trimmed, "{"), pc.ends_with(trimmed, "}")).false_count:
        return None
    offsets, content = get_string_buffers(lines)
    if np.diff(offsets).max() > MAX_FIELD_BYTES:
        return None
    if not expected_schema and _may_exceed_column_limit(lines):
        return None
    data = pa.py_buffer(content[: offsets[-1]])

    def read_with_schema(schema: pa.Schema) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=data.size + 1),
            # Inference would give every row a cell for each new key, however many there are.
            pyarrow.json.ParseOptions(
                schema, unexpected_field_behavior="error" if expected_schema else "infer"
            ),
        )

    rows = read_with_schema(expected_schema)
    # Arrow infers timestamps from some strings, which would lose their format and time zone.
    schema = pa.schema([field.with_type(_replace_timestamps(field.type)) for field in rows.schema])
    if schema != rows.schema:
        rows = read_with_schema(schema)
    rows.validate(full=True)
    is_exact = not any(_may_have_rounded_integer(combine_chunks(column)) for column in rows.columns)
    return rows if rows.num_rows == len(lines) and is_exact else None


def _may_exceed_column_limit(lines: pa.Array) -> bool:
    """Return whether `lines` have over `MAX_COLUMN_COUNT` distinct keys, nested ones included.

    Arrow's parser must not see such lines: its time is quadratic in the number of keys.
    """
    offsets, content = get_string_buffers(lines)
    data = content[offsets[0] : offsets[-1]].tobytes()
    if data.count(b":") <= MAX_COLUMN_COUNT:
        return False
    return len(set(re.findall(rb'"([^"]*+)"\s*+:', data))) > MAX_COLUMN_COUNT


def _replace_timestamps(dtype: pa.DataType) -> pa.DataType:
    """Return `dtype` with the string type for each timestamp type, at any depth."""
    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_replace_timestamps(field.type)) for field in dtype])
    if pa.types.is_list(dtype):
        return pa.list_(_replace_timestamps(dtype.value_type))
    return pa.string() if pa.types.is_timestamp(dtype) else dtype


def _may_have_rounded_integer(array: pa.Array) -> bool:
    """Return whether `array` has, at any depth, a float too large to hold an integer exactly."""
    if pa.types.is_struct(array.type):
        return any(map(_may_have_rounded_integer, array.flatten()))
    if pa.types.is_list(array.type):
        return _may_have_rounded_integer(array.values)
    if not pa.types.is_floating(array.type):
        return False
    extremes = pc.min_max(array).as_py().values()
    return any(abs(value or 0) >= MAX_EXACT_INTEGER for value in extremes)


def _parse_object(line: str, location: str) -> JsonObject:
    """Return the JSON object in `line`. If it is invalid, raise an error that names `location`."""
    try:
        json_object = json.loads(line)
        if not isinstance(json_object, dict):
            raise json.JSONDecodeError("it is another type of JSON value", line, 0)
    except ValueError as error:
        # Any error but a JSONDecodeError comes from Python's limit on the digits of an integer.
        cause = getattr(error, "msg", "a number is too long")
        raise DataError(
            f"{location} is not a JSON object ({cause}). Fix or remove it: JSON Lines has one "
            "complete object on each line."
        ) from error
    if "\\u" in line and any(map(SURROGATE_PATTERN.search, _iter_keys(json_object))):
        raise DataError(f"{location} has an unpaired surrogate in a key. Fix or remove it.")
    if len(line) > MAX_FIELD_BYTES // MAX_UTF8_CHARACTER_BYTES:
        max_value_bytes = max(map(len, map(_encode_as_text, json_object.values())), default=0)
        if max_value_bytes > MAX_FIELD_BYTES:
            raise DataError(f"{location}: a value is longer than the limit of 16 MB. Shorten it.")
    return json_object


def _iter_keys(value: Any) -> Iterator[str]:
    """Yield the keys of all objects in the JSON `value`, at any depth."""
    if isinstance(value, dict):
        yield from value
        for child in value.values():
            yield from _iter_keys(child)
    elif isinstance(value, list):
        for child in value:
            yield from _iter_keys(child)


def _collect_columns(
    objects: Iterable[JsonObject], first_keys: list[str], is_target: Callable[[str], bool]
) -> dict[str, _SparseColumn]:
    """Return the values of `objects` by key: `first_keys`, and then the others as they occur.

    An object with no value for a key that satisfies `is_target`, such as a totals row, gets None
    for all its keys. It is written to no output, so it must not influence a type.
    """
    # Objects with the same keys are grouped, so that one `zip` transposes them.
    objects_by_keys: dict[tuple[str, ...], dict[int, JsonObject]] = {}
    for row_index, json_object in enumerate(objects):
        objects_by_keys.setdefault(tuple(json_object), {})[row_index] = json_object
    columns = {key: _SparseColumn([], []) for key in first_keys}
    for keys, objects_by_row in objects_by_keys.items():
        target_keys = list(filter(is_target, keys))
        null_row = [None] * len(keys)
        rows = [
            row.values() if any(row[key] is not None for key in target_keys) else null_row
            for row in objects_by_row.values()
        ]
        for key, values in zip(keys, zip(*rows, strict=True), strict=True):
            column = columns.setdefault(key, _SparseColumn([], []))
            column.row_indices.extend(objects_by_row)
            column.values.extend(values)
    return columns


def _build_column(
    sparse_column: _SparseColumn, row_count: int, expected_type: pa.DataType | None
) -> pa.Array:
    """Return `sparse_column` as an array of `row_count` values, with nulls in the other rows."""
    row_indices = np.array(sparse_column.row_indices, np.int64)
    values = sparse_column.values
    if (row_indices[1:] < row_indices[:-1]).any():
        # In row order, the fields of a struct are ordered as they first occur in the file.
        order = np.argsort(row_indices)
        row_indices = row_indices[order]
        values = [values[index] for index in order.tolist()]
    value_indices = np.zeros(row_count, np.int64)
    value_indices[row_indices] = np.arange(len(row_indices))
    has_value = np.zeros(row_count, bool)
    has_value[row_indices] = True
    array = _convert_to_arrow([*values, None], expected_type)  # with None, it is never empty
    return array.take(to_arrow(value_indices, has_value))


def _convert_to_arrow(values: list[Any], expected_type: pa.DataType | None) -> pa.Array:
    """Return the JSON `values` in their common type with `expected_type`, or else as text."""
    if expected_type != MIXED_TYPE and _count_nested_keys(values) <= MAX_NESTED_KEY_COUNT:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            array = pa.array(values)
            dtype = _unify_types([array.type, expected_type or array.type])
            if dtype != MIXED_TYPE:
                return array if dtype == array.type else pa.array(values, dtype)
    texts = [None if value is None else _encode_as_text(value) for value in values]
    return pa.array(texts, MIXED_TYPE)


def _count_nested_keys(values: list[Any]) -> float:
    """Return the number of nested fields that the Arrow type of the JSON `values` would have.

    It is infinite if booleans and numbers are mixed at any depth, so that the values become text.
    Arrow would convert `true` to 1.0.
    """
    python_types = set(map(type, values))
    if bool in python_types and python_types & {int, float}:
        return math.inf
    if not python_types & {dict, list}:
        return 0
    children_by_key: dict[str | None, list[Any]] = {}  # the items of lists are under None
    for value in values:
        if isinstance(value, dict):
            for key, child in value.items():
                children_by_key.setdefault(key, []).append(child)
        elif isinstance(value, list):
            children_by_key.setdefault(None, []).extend(value)
    return len(children_by_key) + sum(map(_count_nested_keys, children_by_key.values()))


def _encode_as_text(value: Any) -> bytes:
    """Return `value` as UTF-8: a string as it is, and any other value as JSON."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace")
