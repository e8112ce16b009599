"""Reads delimited text files into a table of strings."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError
from resample_cli.io.delimited.decoding import DEFAULT_ENCODING, Utf8Transcoder
from resample_cli.io.delimited.header import FIELD_SAMPLE_SIZE
from resample_cli.io.delimited.layout import Layout, detect_layout
from resample_cli.io.delimited.parsing import mark_merged_rows, parse_chunk
from resample_cli.io.delimited.records import (
    MAX_RECORD_BYTES,
    Dialect,
    build_field_size_error,
    iter_record_chunks,
)
from resample_cli.io.formats import CSV, TSV, infer_compression
from resample_cli.io.sources import InputSource, require_same_schema
from resample_cli.io.table import InputFile, Table
from resample_cli.messages import Parameter
from resample_cli.options.table import TableOptions
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import issue_warning
from resample_cli.utils.numerals import NA_VALUES, is_number_text
from resample_cli.utils.text import quote_text

MIN_HEAD_BYTES = 2**16  # of the text from which the layout is detected
MIN_HEAD_LINE_COUNT = 30  # in that text, beyond the skipped lines
DESCRIPTION_SAMPLE_SIZE = 30  # rows that show whether the first one describes the columns
MIN_CHUNK_BYTES_PER_COLUMN = 2**11  # amortizes the few calls that each column of a chunk costs


class _CachedLayout(NamedTuple):
    """The layout of an earlier file. A file that also starts with `prefix` has the same one."""

    prefix: bytes
    layout: Layout


def read_csv(sources: list[InputSource], source_name: str, options: TableOptions) -> Table:
    """Return the delimited text files `sources` as one table of strings called `source_name`.

    The delimiter, the encoding and the header line are detected, unless `options` set them.
    """
    first_source, *other_sources = sources
    table, cached_layout = _read_file(first_source, options, None)
    for other in _iter_file_tables(other_sources, options, cached_layout):
        require_same_schema(first_source.name, table.schema, other.source_name, other.schema)
        table.metadata = _merge_dialects(table, other)
        table.extend(other)
    table.source_name = source_name
    return table


def _iter_file_tables(
    sources: list[InputSource], options: TableOptions, cached_layout: _CachedLayout | None
) -> Iterator[Table]:
    """Yield one table for each of `sources`, in order.

    Small files are parsed in parallel, as the chunks of a large file are.
    """
    context = get_context()

    def is_small_file(source: InputSource) -> bool:
        is_uncompressed_file = isinstance(source.file, str) and not infer_compression(source.name)
        return is_uncompressed_file and os.path.getsize(source.name) <= context.budget.block_bytes

    def read_source(source: InputSource) -> Table:
        return _read_file(source, options, cached_layout)[0]

    for are_small, group in groupby(sources, is_small_file):
        if are_small:
            yield from map(_copy_to_current_store, context.map(read_source, list(group)))
        else:
            yield from map(read_source, group)


def _copy_to_current_store(table: Table) -> Table:
    """Return a copy of `table`, which a task has read, whose rows count toward the run's memory."""
    copy = Table(
        table.source_name,
        table.schema,
        table.file_format,
        table.metadata,
        input_files=table.input_files,
        dropped_row_offsets=table.dropped_row_offsets,
    )
    for rows, line_numbers in table.iter_blocks():
        copy.append_rows(rows, line_numbers)
    return copy


def _merge_dialects(table: Table, other: Table) -> Dialect:
    """Return the dialect of `table`, extended so that it can also write the fields of `other`."""
    dialect = table.metadata
    other_dialect = other.metadata
    assert isinstance(dialect, Dialect) and isinstance(other_dialect, Dialect)
    has_same_delimiter = (
        dialect.delimiter == other_dialect.delimiter
        and dialect.is_padded == other_dialect.is_padded
    )
    if len(other) and not has_same_delimiter:
        raise DataError(
            f"{other.source_name} and {table.source_name} differ in their delimiter, or in the "
            "space after it. Export both with the same settings."
        )
    if dialect.encoding == DEFAULT_ENCODING:  # all text so far is ASCII
        dialect = replace(
            dialect,
            encoding=other_dialect.encoding,
            is_encoding_guessed=other_dialect.is_encoding_guessed,
        )
    elif other_dialect.encoding not in (dialect.encoding, DEFAULT_ENCODING):
        for file_table in (table, other):
            file_table.require_known_encoding("combining it with a file in another encoding")
        dialect = replace(dialect, encoding="utf-8")
    return replace(dialect, uses_quotes=dialect.uses_quotes or other_dialect.uses_quotes)


def _read_file(
    source: InputSource, options: TableOptions, cached_layout: _CachedLayout | None
) -> tuple[Table, _CachedLayout | None]:
    """Return the rows of the single file `source`, and the layout to cache for later files.

    Layout detection is skipped if `cached_layout` matches the start of the file.
    """
    with source.open_stream() as stream:
        transcoder = Utf8Transcoder(stream, source.name, options.encoding)
        chunks = iter(transcoder)
        head, sample_length = _read_head(chunks, source.name, options.skip_rows or 0)
        if cached_layout and head.startswith(cached_layout.prefix):
            layout = replace(cached_layout.layout, is_header_like_data=False)
        else:
            layout = detect_layout(head[:sample_length], source.name, options)
        data_chunks = chain([head[layout.data_offset :]], chunks)
        table = read_data_rows(data_chunks, layout, source.name, options)
    table.metadata = replace(
        layout.dialect,
        encoding=transcoder.encoding,
        is_encoding_guessed=transcoder.is_encoding_guessed,
        has_bom=transcoder.has_bom,
    )
    table.input_files = [InputFile(source.name, len(table))]
    # Only a header identifies a layout, and only data rows show all of it.
    if len(table) and layout.dialect.header is not None:
        return table, _CachedLayout(head[: layout.data_offset], layout)
    return table, cached_layout


def _read_head(chunks: Iterator[bytes], source_name: str, skip_count: int) -> tuple[bytes, int]:
    """Consume enough of `chunks` to detect the layout below the first `skip_count` lines.

    Returns the consumed bytes, and the length of the complete lines among them to detect it from.
    """
    head = b""
    for chunk in chunks:
        head += chunk
        length = MIN_HEAD_BYTES
        while length < len(head):
            line_count = max(head.count(b"\n", 0, length), head.count(b"\r", 0, length))
            if line_count > skip_count + MIN_HEAD_LINE_COUNT:
                # A CR in the last byte is ignored, as it may be half of a CR LF.
                last_line_end = max(head.rfind(b"\n", 0, length), head.rfind(b"\r", 0, length - 1))
                return head, last_line_end + 1
            length *= 2
        if len(head) > MAX_RECORD_BYTES:
            if complete_length := head.rfind(b"\n") + 1:
                return head, complete_length
            raise build_field_size_error(source_name, 1)
    return head, len(head)


def read_data_rows(
    data_chunks: Iterator[bytes], layout: Layout, source_name: str, options: TableOptions
) -> Table:
    """Return the UTF-8 text `data_chunks`, parsed by `layout`, as a table called `source_name`.

    The text starts below the header. Its first `options.skip_under_header` rows are dropped.
    """
    context = get_context()
    min_chunk_bytes = min(
        MIN_CHUNK_BYTES_PER_COLUMN * len(layout.column_names), context.budget.text_chunk_bytes
    )
    record_chunks = iter_record_chunks(
        data_chunks, source_name, layout.dialect, layout.leading_line_count + 1, min_chunk_bytes
    )
    schema = pa.schema([(name, pa.string()) for name in layout.column_names])
    table = Table(source_name, schema, TSV if layout.dialect.delimiter == "\t" else CSV)
    table.record_dropped_rows(np.zeros(layout.leading_row_count, bool))
    remaining_skip_count = options.skip_under_header or 0
    first_merged_line: int | None = None
    parse = partial(parse_chunk, layout, source_name)
    for rows, line_numbers, is_kept in context.map(parse, record_chunks):
        if skip_count := min(remaining_skip_count, len(rows)):
            rows = rows[skip_count:]
            line_numbers = line_numbers[skip_count:]
            is_kept[np.flatnonzero(is_kept)[:skip_count]] = False
            remaining_skip_count -= skip_count
        is_first_batch = not len(table) and len(rows) > 0
        if is_first_batch and options.skip_under_header is None:
            location = f"{source_name}, line {line_numbers[0]}"
            _reject_description_row(rows, table.find_column(options.target), location)
        table.record_dropped_rows(is_kept)
        table.append_rows(rows, line_numbers)
        # With a `range` of line numbers, no row spans several lines.
        if first_merged_line is None and not isinstance(line_numbers, range):
            merged_lines = line_numbers[mark_merged_rows(rows, layout.dialect)]
            first_merged_line = int(merged_lines[0]) if len(merged_lines) else None
    if first_merged_line is not None:
        issue_warning(
            "quoted-rows",
            t"{source_name}, line {first_merged_line}: a quoted field spans lines that look like "
            t"rows. If they are, remove its quotes or pass {Parameter('no_quotes', True)}.",
        )
    if layout.is_header_like_data:
        _reject_data_as_header(table, table.find_column(options.target), layout.leading_line_count)
    return table


def _reject_description_row(rows: pa.Table, target_index: int, location: str) -> None:
    """Raise if the first of `rows`, at `location`, appears to hold descriptions or units.

    It does if its label in the column `target_index` is unique among the sampled rows, and it has
    varied words in most of the columns that are otherwise numeric.
    """
    first_label, *other_labels = rows.column(target_index)[:DESCRIPTION_SAMPLE_SIZE].to_pylist()
    if not (first_label or "").strip() or first_label in other_labels or not other_labels:
        return
    first_fields = []  # of the numeric columns
    for column in rows.columns[:FIELD_SAMPLE_SIZE]:
        sample = column[:DESCRIPTION_SAMPLE_SIZE].to_pylist()
        first_field, *other_fields = ((field or "").strip() for field in sample)
        if first_field and 2 * sum(map(is_number_text, other_fields)) > len(other_fields):
            first_fields.append(first_field)
    words = [
        field for field in first_fields if not (is_number_text(field) or field.lower() in NA_VALUES)
    ]
    if len(set(words)) > 1 and 2 * len(words) > len(first_fields):
        raise DataError(
            t"{location} looks like descriptions of the columns, and not like data. Pass "
            t"{Parameter('skip_under_header', 1)} to skip it, or "
            t"{Parameter('skip_under_header', 0)} if it is data."
        )


def _reject_data_as_header(table: Table, target_index: int, header_line_number: int) -> None:
    """Raise if the name of the column `target_index` is also one of its labels in `table`.

    The line `header_line_number` is then probably the first data row of a file without a header.
    """
    if not len(table):
        return
    name = table.get_display_name(target_index)
    labels = pc.unique(table.load_column(target_index)).drop_null().to_pylist()
    if name in map(str.strip, labels):
        raise DataError(
            t"{table.source_name}, line {header_line_number} looks like data, and "
            t"{quote_text(name)} like one of its labels. If there is no header, pass "
            t"{Parameter('no_header', True)} and {Parameter('target', target_index + 1)}; if that "
            t"line is the header, pass {Parameter('skip_rows', header_line_number - 1)}."
        )
