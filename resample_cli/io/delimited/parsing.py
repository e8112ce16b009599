"""Parses one chunk of delimited text into rows of strings, each with its line number."""

import codecs
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from resample_cli.exceptions import DataError
from resample_cli.io.delimited.layout import Layout
from resample_cli.io.delimited.records import (
    MAX_FIELD_BYTES,
    Dialect,
    RecordChunk,
    build_field_size_error,
    move_padding_inside_quotes,
    remove_doubled_cr,
)
from resample_cli.io.row_blocks import LineNumbers
from resample_cli.io.strings import swap_empty_and_null
from resample_cli.messages import Parameter
from resample_cli.utils.arrays import (
    BoolArray,
    IntArray,
    build_string_scalar,
    combine_chunks,
    get_string_buffers,
    iter_slices,
    to_arrow,
    to_numpy,
)
from resample_cli.utils.text import format_count

DOS_END_OF_FILE = "\x1a"


class _InvalidRecord(NamedTuple):
    """A record that is not blank, and has the wrong number of fields."""

    record_index: int
    field_count: int


def parse_chunk(
    layout: Layout, source_name: str, chunk: RecordChunk
) -> tuple[pa.Table, LineNumbers, BoolArray]:
    """Return the data rows of `chunk`, their line numbers, and whether each record was kept.

    Blank records and repeated headers are dropped. A record that does not fit `layout` raises an
    error that names `source_name` and the line.
    """
    data = _normalize_text(chunk.data, layout)
    rows, skipped_indices, invalid_record = _parse_with_arrow(data, layout)
    first_line = chunk.first_line_number
    line_numbers: LineNumbers = range(first_line, first_line + rows.num_rows)
    if skipped_indices or rows.num_rows != chunk.line_count:
        line_end = layout.dialect.newline[-1]
        record_lines = first_line + _compute_line_offsets(rows, skipped_indices, line_end)
        if invalid_record:
            line_number = int(record_lines[invalid_record.record_index])
            raise _build_width_error(source_name, line_number, invalid_record.field_count, layout)
        line_numbers = np.delete(record_lines, skipped_indices)
    is_kept = np.ones(rows.num_rows + len(skipped_indices), bool)
    is_kept[skipped_indices] = False
    if not rows.num_rows:
        return rows, line_numbers, is_kept
    if layout.has_trailing_delimiter:
        overlong_indices = np.flatnonzero(~_mark_blank_fields(rows.columns[-1]))
        if len(overlong_indices):
            line_number = int(line_numbers[overlong_indices[0]])
            raise _build_width_error(source_name, line_number, rows.num_columns, layout)
    may_have_multiline_field = rows.num_rows != chunk.line_count
    if len(data) > MAX_FIELD_BYTES and (may_have_multiline_field or _may_have_long_line(data)):
        _check_field_sizes(rows, line_numbers, source_name)
    is_data = ~(_mark_blank_rows(rows) | _mark_repeated_headers(rows, layout))
    if is_data.all():
        return rows, line_numbers, is_kept
    is_kept[np.flatnonzero(is_kept)] = is_data
    return rows.filter(to_arrow(is_data)), np.asarray(line_numbers)[is_data], is_kept


def _normalize_text(data: bytes, layout: Layout) -> bytes:
    """Return `data`, rewritten where Arrow's parser would misread the syntax of `layout`."""
    dialect = layout.dialect
    if dialect.is_padded and dialect.uses_quotes:
        data = move_padding_inside_quotes(data, dialect.delimiter)
    if layout.has_doubled_cr:
        data = remove_doubled_cr(data, dialect)
    if data.startswith(codecs.BOM_UTF8):  # it is part of a field here, but Arrow drops the first
        data = codecs.BOM_UTF8 + data
    return data


def _parse_with_arrow(
    data: bytes, layout: Layout
) -> tuple[pa.Table, list[int], _InvalidRecord | None]:
    """Parse the records of `data` as strings, and skip those that lack the width of `layout`.

    Returns the rows, the indices of the skipped records, and the first of those that is not blank.
    """
    dialect = layout.dialect
    # Searching for one byte is faster than for two, and usually settles it.
    may_have_empty_string = dialect.uses_quotes and b'"' in data and b'""' in data
    skipped_indices: list[int] = []
    invalid_record: _InvalidRecord | None = None

    def skip_record(record: Any) -> str:
        nonlocal invalid_record
        record_index = record.number - 1
        skipped_indices.append(record_index)
        if not invalid_record and record.text.strip(f'{dialect.delimiter}" \t{DOS_END_OF_FILE}'):
            invalid_record = _InvalidRecord(record_index, record.actual_columns)
        return "skip"

    rows = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(
            column_names=layout.column_names, use_threads=False, block_size=len(data) + 1
        ),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char='"' if dialect.uses_quotes else False,
            newlines_in_values=True,
            ignore_empty_lines=False,  # they count toward the line numbers
            invalid_row_handler=skip_record,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(layout.column_names, pa.string()),
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=may_have_empty_string,
            quoted_strings_can_be_null=False,
        ),
    )
    if may_have_empty_string and rows.num_rows:
        columns = [swap_empty_and_null(combine_chunks(column)) for column in rows.columns]
        rows = pa.Table.from_arrays(columns, schema=rows.schema)
    return rows, skipped_indices, invalid_record


def _compute_line_offsets(rows: pa.Table, skipped_indices: list[int], line_end: str) -> IntArray:
    """Return the 0-based line on which each record starts.

    The records are `rows`, whose fields may contain `line_end`, and the one-line records that were
    skipped at `skipped_indices`.
    """
    line_counts = np.ones(rows.num_rows + len(skipped_indices), np.int64)
    parsed_indices = np.delete(np.arange(len(line_counts)), skipped_indices)
    if rows.num_rows:
        for fields in map(combine_chunks, rows.columns):
            if _contains_character(fields, line_end):
                line_counts[parsed_indices] += to_numpy(pc.count_substring(fields, line_end))
    line_offsets: IntArray = np.cumsum(line_counts) - line_counts
    return line_offsets


def _contains_character(strings: pa.Array, character: str) -> bool:
    """Return whether any of `strings` contains the ASCII `character`."""
    _, content = get_string_buffers(strings)
    return bool((content == ord(character)).any())


def _may_have_long_line(data: bytes) -> bool:
    """Return False only if no line of `data` exceeds `MAX_FIELD_BYTES`.

    A line that long would cover an entire window of half that size.
    """
    windows = iter_slices(len(data), MAX_FIELD_BYTES // 2)
    return any(data.find(b"\n", window.start, window.stop) < 0 for window in windows)


def _check_field_sizes(rows: pa.Table, line_numbers: LineNumbers, source_name: str) -> None:
    """Raise if a field of `rows` exceeds `MAX_FIELD_BYTES`, naming one of `line_numbers`."""
    for column in rows.columns:
        lengths = to_numpy(pc.binary_length(combine_chunks(column)))
        if lengths.max() > MAX_FIELD_BYTES:
            raise build_field_size_error(source_name, int(line_numbers[lengths.argmax()]))


def mark_merged_rows(rows: pa.Table, dialect: Dialect) -> BoolArray:
    """Return, for each of `rows`, whether two stray quotes may have merged several rows into it.

    The sign is a multi-line field with exactly one row's delimiters of `dialect` per line break.
    """
    is_merged = np.zeros(rows.num_rows, bool)
    if not rows.num_rows or rows.num_columns <= 2:  # one delimiter per line is too weak a sign
        return is_merged
    line_end = dialect.newline[-1]
    for fields in map(combine_chunks, rows.columns):
        if _contains_character(fields, line_end):
            line_break_counts = to_numpy(pc.count_substring(fields, line_end))
            delimiter_counts = to_numpy(pc.count_substring(fields, dialect.delimiter))
            expected_counts = line_break_counts * (rows.num_columns - 1)
            is_merged |= (line_break_counts > 0) & (delimiter_counts == expected_counts)
    return is_merged


def _mark_blank_fields(column: pa.ChunkedArray) -> BoolArray:
    """Return, for each field of `column`, whether it is null, empty or only whitespace."""
    trimmed = pc.ascii_trim_whitespace(combine_chunks(column))
    is_blank: BoolArray = to_numpy(pc.binary_length(trimmed)) == 0
    return is_blank


def _mark_blank_rows(rows: pa.Table) -> BoolArray:
    """Return, for each of `rows`, whether all of its fields are blank."""
    is_blank = np.ones(rows.num_rows, bool)
    for column_index in range(rows.num_columns):
        is_blank &= _mark_blank_fields(rows.column(column_index))
        if not is_blank.any():
            break
    return is_blank


def _mark_repeated_headers(rows: pa.Table, layout: Layout) -> BoolArray:
    """Return, for each of `rows`, whether it equals the header of `layout`.

    Concatenated files contain such rows, each of which may start with a byte-order mark.
    """
    is_header = np.full(rows.num_rows, layout.dialect.header is not None)
    for column_index in reversed(range(rows.num_columns)):  # the first column costs the most
        if not is_header.any():
            break
        fields = combine_chunks(rows.column(column_index))
        if column_index == 0:  # after a byte-order mark, Arrow keeps quotes as part of the field
            fields = pc.replace_substring_regex(fields, '^\ufeff"(.*)"$|^\ufeff', r"\1")
        name = build_string_scalar(layout.column_names[column_index])
        is_header &= to_numpy(pc.equal(fields, name))
    return is_header


def _build_width_error(
    source_name: str, line_number: int, field_count: int, layout: Layout
) -> DataError:
    """Return the error for a record with `field_count` fields, which does not fit `layout`."""
    expected_count = len(layout.column_names) - int(layout.has_trailing_delimiter)
    return DataError(
        t"{source_name}, line {line_number}: {format_count(field_count, 'field')} where "
        t"{expected_count} are expected. Fix or remove that line (a field that contains the "
        t"delimiter needs quotes), or check {Parameter('delimiter')}, {Parameter('skip_rows')} "
        t"and {Parameter('encoding')}."
    )
