"""Writes JSON Lines. A row read from JSON Lines keeps its text, except for the changed values.

A *member* is one key of an object with its value, as in RFC 8259.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError
from resample_cli.io.formats import JSONL
from resample_cli.io.jsonl.values import format_json_values, replace_non_finite
from resample_cli.io.strings import concat_strings
from resample_cli.io.table import BatchBuilder, RowOrigins, Table, WriteRequest
from resample_cli.io.write import open_compressed
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import (
    IntArray,
    build_string_array,
    build_string_scalar,
    combine_chunks,
    get_string_buffers,
    is_float_list_type,
    to_arrow,
)
from resample_cli.utils.text import quote_text
lazy from resample_cli.io.jsonl.read import JsonLinesMetadata

KEY_PREFIX_PATTERN = re.compile(r"\s*[{,]\s*")
VALUE_PREFIX_PATTERN = re.compile(r"\s*:\s*")
JSON_DECODER = json.JSONDecoder()
END_OF_STRING = 2**30  # a slice bound beyond the end of any line

# Strings that form one text per row when they are concatenated element-wise. Concatenation is
# costly, so it is deferred until the lines are complete.
type Fragments = list[pa.Array | pa.Scalar]


@dataclass(frozen=True)
class JsonStyle:
    """The separators and the line ending with which objects are formatted."""

    item_separator: str = ","
    key_separator: str = ":"
    newline: str = "\n"

    @classmethod
    def from_line(cls, line: str) -> JsonStyle:
        """Return the style of `line`: its line ending, and any space after its first key."""
        space = " " if re.match(r'\s*\{"[^"]*": ', line) else ""
        return cls("," + space, ":" + space, "\r\n" if line.endswith("\r\n") else "\n")

    def format_members(self, key: str, values: pa.Array) -> Fragments:
        """Return the text `,"key":value` for `key` and each of `values`."""
        prefix = self.item_separator + json.dumps(key, ensure_ascii=False) + self.key_separator
        return [build_string_scalar(prefix), format_json_values(values, self.item_separator)]

    def join_members(self, members_by_column: list[Fragments]) -> pa.Array:
        """Return one line per row, with the object that `members_by_column` form.

        Every member starts with a separator, and the first one is replaced by the opening brace.
        """
        first, *others = chain.from_iterable(members_by_column)
        closing = build_string_scalar("}" + self.newline)
        if isinstance(first, pa.Scalar):  # editing it is cheaper than editing every line
            opening = build_string_scalar("{" + first.as_py().removeprefix(self.item_separator))
            return concat_strings([opening, *others, closing])
        lines = concat_strings([first, *others, closing])
        return pc.binary_replace_slice(lines, 0, len(self.item_separator), "{")

    def append_members(self, lines: pa.Array, key: str, values: pa.Array) -> pa.Array:
        """Return `lines`, with `key` and one of `values` as the last member of each object."""
        trimmed_lines = pc.ascii_rtrim_whitespace(lines)
        unclosed_lines = pc.binary_replace_slice(trimmed_lines, -1, END_OF_STRING, "")
        closing = build_string_scalar("}" + self.newline)
        return concat_strings([unclosed_lines, *self.format_members(key, values), closing])


def write_jsonl(request: WriteRequest, sink: BinaryIO) -> None:
    """Write the batches of `request` to `sink` as JSON Lines, in the style of such an input."""
    name, count = Counter(request.schema.names).most_common(1)[0]
    if count > 1:
        raise DataError(
            f"{count} columns are named {quote_text(name)}, and the keys of a JSON object must be "
            "unique. Rename them."
        )
    source_table = request.source_table
    has_source_lines = source_table.file_format is JSONL
    style = JsonStyle()
    if has_source_lines:
        style = JsonStyle.from_line(_take_source_lines(source_table, np.zeros(1, int))[0].as_py())

    def encode_batch(batch_index: int) -> pa.Buffer:
        build_batch = request.batch_builders[batch_index]
        if has_source_lines:
            origins = request.origin_builders[batch_index]()
            lines = replace_non_finite(_edit_lines(source_table, build_batch, origins, style))
        else:
            columns = map(combine_chunks, build_batch().columns)
            members = map(style.format_members, request.schema.names, columns, strict=True)
            lines = style.join_members(list(members))
        offsets, content = get_string_buffers(lines)
        return pa.py_buffer(content[: offsets[-1]])

    batch_indices = range(len(request.batch_builders))
    with open_compressed(sink, request.compression) as stream:
        for data in get_context().map(encode_batch, batch_indices, request.batch_peak_bytes):
            stream.write(data)


def _take_source_lines(source_table: Table, row_indices: IntArray) -> pa.Array:
    """Return the original lines of the rows `row_indices` of a table read from JSON Lines."""
    assert isinstance(source_table.metadata, JsonLinesMetadata)
    return source_table.metadata.take_lines(row_indices)


def _edit_lines(
    source_table: Table, build_batch: BatchBuilder, origins: RowOrigins, style: JsonStyle
) -> pa.Array:
    """Return the lines of `source_table` at `origins`, updated to the rows of `build_batch`.

    Changed values are replaced, and added columns are appended, both in `style`. The batch is not
    built if there are neither.
    """
    lines = _take_source_lines(source_table, origins.source_indices)
    # The schema includes an added weight column, whereas the stored rows do not.
    input_column_count = source_table.take(origins.source_indices[:1]).num_columns
    has_changed_rows = origins.is_changed.any()
    if input_column_count == len(source_table.schema) and not has_changed_rows:
        return lines
    rows = build_batch()
    if has_changed_rows:
        mask = to_arrow(origins.is_changed)
        changed_rows = rows.filter(mask).select(range(input_column_count))
        source_indices = origins.source_indices[origins.is_changed]
        new_lines = _format_changed_rows(source_table, changed_rows, source_indices, style)
        if len(new_lines) == len(lines):
            lines = new_lines
        else:
            lines = pc.replace_with_mask(lines, mask, new_lines)
    for index in range(input_column_count, rows.num_columns):
        values = combine_chunks(rows.column(index))
        lines = style.append_members(lines, rows.field(index).name, values)
    return lines


def _format_changed_rows(
    source_table: Table, rows: pa.Table, source_indices: IntArray, style: JsonStyle
) -> pa.Array:
    """Return `rows` as lines in `style`. They are based on `source_indices` of `source_table`.

    A value that equals its source row's keeps its original text, and a key that the source line
    lacks stays absent.
    """
    unique_indices, inverse = np.unique(source_indices, return_inverse=True)
    source_lines = _take_source_lines(source_table, unique_indices).to_pylist()
    source_members = list(map(_split_members, source_lines))
    source_rows = source_table.take(source_indices)
    members_by_column = []
    for key, column, source_column in zip(
        rows.column_names, rows.columns, source_rows.columns, strict=True
    ):
        values = combine_chunks(column)
        is_changed = _mark_changed_values(values, combine_chunks(source_column))
        if not is_changed.false_count:
            members_by_column.append(style.format_members(key, values))
            continue
        original_texts = [
            style.item_separator + members[key] if key in members else ""
            for members in source_members
        ]
        texts = build_string_array(original_texts).take(to_arrow(inverse))
        if is_changed.true_count:
            texts = pc.if_else(is_changed, concat_strings(style.format_members(key, values)), texts)
        members_by_column.append([texts])
    return style.join_members(members_by_column)


def _mark_changed_values(values: pa.Array, source_values: pa.Array) -> pa.Array:
    """Return, for each of `values`, whether it may differ from the one in `source_values`."""
    if pa.types.is_nested(values.type) or pa.types.is_null(values.type):
        # Arrow cannot compare these element-wise, but only a list of floats is ever synthesized.
        if is_float_list_type(values.type) and not values.equals(source_values):
            return values.is_valid()
        return to_arrow(np.zeros(len(values), bool))
    is_only_one_null = pc.xor(values.is_null(), source_values.is_null())
    return pc.coalesce(pc.not_equal(values, source_values), is_only_one_null)


def _split_members(line: str) -> dict[str, str]:
    """Return the original text, `"key": value`, of each member of the object `line`, by key."""
    members = {}
    offset = 0
    while (key_prefix := KEY_PREFIX_PATTERN.match(line, offset)) and line[key_prefix.end()] == '"':
        member_start = key_prefix.end()
        key, key_end = JSON_DECODER.raw_decode(line, member_start)
        value_prefix = VALUE_PREFIX_PATTERN.match(line, key_end)
        assert value_prefix is not None
        _, offset = JSON_DECODER.raw_decode(line, value_prefix.end())
        members[key] = line[member_start:offset]
    return members
