"""Reads JSON Lines as typed columns, and keeps each line so that it can be written unchanged."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError
from resample_cli.io.delimited.decoding import Utf8Transcoder
from resample_cli.io.delimited.records import Dialect, RecordChunk, iter_record_chunks
from resample_cli.io.formats import JSONL
from resample_cli.io.jsonl.parsing import check_table_size, parse_lines, unify_schemas
from resample_cli.io.jsonl.values import JSON_STRING_PATTERN
from resample_cli.io.row_blocks import LineNumbers
from resample_cli.io.sources import InputSource
from resample_cli.io.table import FormatMetadata, InputFile, Table
from resample_cli.options.table import TableOptions
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import (
    BoolArray,
    IntArray,
    combine_chunks,
    get_string_buffers,
    to_arrow,
    to_numpy,
)

SCHEMA_SAMPLE_SIZE = 200  # the first lines of a chunk, from which its schema is inferred
MAX_NESTING_DEPTH = 40  # Parquet readers stop at a depth of 100, and a list counts as two
ASCII_LOWERCASE_BIT = 0x20  # also the only bit in which "[" differs from "{", and "]" from "}"
LINE_TABLE_SCHEMA = pa.schema([("line", pa.string())])


@dataclass(frozen=True, kw_only=True)
class JsonLinesMetadata(FormatMetadata):
    """The original text of each row of a JSON Lines input."""

    line_table: Table  # with `LINE_TABLE_SCHEMA`

    def take_lines(self, row_indices: IntArray) -> pa.Array:
        """Return the lines of the rows `row_indices`, with their line endings."""
        return combine_chunks(self.line_table.take(row_indices).column(0))


class _ParsedChunk(NamedTuple):
    """The non-blank lines of one chunk of a file, and their values."""

    lines: pa.Array
    line_numbers: IntArray
    is_kept: BoolArray  # for every line of the chunk, whether it is among `lines`
    rows: pa.Table | None  # None if all lines are blank


def read_jsonl(sources: list[InputSource], source_name: str, options: TableOptions) -> Table:
    """Return the JSON Lines files `sources`, read by `options`, as the table `source_name`.

    The first chunk sets the schema. If a later one has another, all lines are parsed again with
    the union of the schemas.
    """
    line_table = Table(source_name, LINE_TABLE_SCHEMA)
    table = Table(source_name, pa.schema([]), JSONL)
    input_files = []
    chunk_schemas: list[pa.Schema] = []
    for source in sources:
        previous_row_count = len(line_table)
        file_schemas = []
        parse_chunk = partial(_parse_chunk, source_name=source.name, target=options.target)
        chunks = _iter_line_chunks(source, options.encoding)
        for lines, line_numbers, is_kept, rows in get_context().map(parse_chunk, chunks):
            line_table.record_dropped_rows(is_kept)
            if rows is None:
                continue
            if not len(line_table):
                table = Table(source_name, rows.schema, JSONL)
            line_rows = pa.Table.from_arrays([lines], schema=LINE_TABLE_SCHEMA)
            line_table.append_rows(line_rows, line_numbers)
            file_schemas.append(rows.schema)
            if rows.schema == table.schema:
                table.append_rows(rows, line_numbers)
        input_files.append(InputFile(source.name, len(line_table) - previous_row_count))
        if file_schemas:  # each file must have the target, though it may lack any other key
            Table(source.name, unify_schemas(file_schemas)).find_column(options.target)
        chunk_schemas += file_schemas
    schema = unify_schemas(chunk_schemas)
    check_table_size(source_name, len(schema), len(line_table), line_table.byte_count)
    if len(table) < len(line_table) or schema != table.schema:
        table = _reparse_lines(line_table, options.target, schema)
    line_table.finalize_blocks()
    table.input_files = input_files
    table.metadata = JsonLinesMetadata(line_table=line_table)
    table.dropped_row_offsets = line_table.dropped_row_offsets
    return table


def _iter_line_chunks(source: InputSource, encoding: str | None) -> Iterator[RecordChunk]:
    """Yield `source`, decoded from `encoding` or from UTF-8, in chunks of complete lines."""
    with source.open_stream() as stream:
        byte_chunks = Utf8Transcoder(stream, source.name, encoding or "utf-8")
        dialect = Dialect(uses_quotes=False)  # so that every line is a record
        yield from iter_record_chunks(byte_chunks, source.name, dialect, first_line_number=1)


def _parse_chunk(chunk: RecordChunk, source_name: str, target: str) -> _ParsedChunk:
    """Return the lines and the rows of `chunk`. Each limit is checked before the work it bounds."""
    lines, line_numbers, is_kept = _split_lines(chunk)
    if not len(lines):
        return _ParsedChunk(lines, line_numbers, is_kept, None)
    _check_nesting_depth(lines, line_numbers, source_name)
    sample = slice(SCHEMA_SAMPLE_SIZE)
    schema = parse_lines(
        lines[sample], line_numbers[sample], source_name, target, pa.schema([])
    ).schema
    check_table_size(source_name, len(schema), len(lines), lines.nbytes)
    rows = parse_lines(lines, line_numbers, source_name, target, schema)
    return _ParsedChunk(lines, line_numbers, is_kept, rows)


def _split_lines(chunk: RecordChunk) -> tuple[pa.Array, IntArray, BoolArray]:
    """Return the non-blank lines of `chunk` with their endings, their numbers, and their mask."""
    line_ends = np.flatnonzero(np.frombuffer(chunk.data, np.uint8) == ord("\n")) + 1
    offsets = to_arrow(np.append(0, line_ends).astype(np.int32)).buffers()[1]
    buffers = [None, offsets, pa.py_buffer(chunk.data)]
    lines = pa.Array.from_buffers(pa.string(), len(line_ends), buffers)
    is_kept = ~to_numpy(pc.ascii_is_space(lines))
    kept_indices = np.flatnonzero(is_kept)
    if len(kept_indices) < len(lines):
        lines = lines.take(to_arrow(kept_indices))
    return lines, kept_indices + chunk.first_line_number, is_kept


def _check_nesting_depth(lines: pa.Array, line_numbers: IntArray, source_name: str) -> None:
    """Raise if one of `lines` nests arrays and objects deeper than `MAX_NESTING_DEPTH`."""
    # Each line opens one object. With few opening brackets beyond those, none can be too deep.
    if np.count_nonzero(_fold_brackets(lines) == ord("{")) < len(lines) + MAX_NESTING_DEPTH:
        return
    without_strings = pc.replace_substring_regex(lines, JSON_STRING_PATTERN, "")
    characters = _fold_brackets(without_strings)
    line_offsets, _ = get_string_buffers(without_strings)
    bracket_offsets = np.flatnonzero((characters == ord("{")) | (characters == ord("}")))
    depth_changes = np.where(characters[bracket_offsets] == ord("{"), 1, -1)
    depths = np.append(0, np.cumsum(depth_changes))  # before each bracket, and after the last
    line_indices = np.searchsorted(line_offsets - line_offsets[0], bracket_offsets, "right") - 1
    # An invalid line may leave brackets open, so depth counts from the first bracket of each line.
    line_start_depths = depths[np.searchsorted(line_indices, line_indices)]
    too_deep_indices = line_indices[depths[1:] - line_start_depths > MAX_NESTING_DEPTH]
    if len(too_deep_indices):
        raise DataError(
            f"{source_name}, line {line_numbers[too_deep_indices[0]]} is nested deeper than the "
            f"limit of {MAX_NESTING_DEPTH}. Flatten it, or store that value as a string."
        )


def _fold_brackets(lines: pa.Array) -> IntArray:
    """Return the bytes of `lines` case-folded, which also turns square brackets into braces."""
    offsets, content = get_string_buffers(lines)
    return content[offsets[0] : offsets[-1]] | np.uint8(ASCII_LOWERCASE_BIT)


def _reparse_lines(line_table: Table, target: str, schema: pa.Schema) -> Table:
    """Return all lines of `line_table` parsed with `schema`, widened if a value needs it."""

    def parse_block(block: tuple[pa.Table, LineNumbers]) -> tuple[pa.Table, LineNumbers]:
        line_rows, line_numbers = block
        lines = combine_chunks(line_rows.column(0))
        return parse_lines(
            lines, line_numbers, line_table.source_name, target, schema
        ), line_numbers

    table = Table(line_table.source_name, schema, JSONL)
    for rows, line_numbers in get_context().map(parse_block, line_table.iter_blocks()):
        if rows.schema != schema:  # an integer is too large for the float type of another block
            return _reparse_lines(line_table, target, unify_schemas([schema, rows.schema]))
        table.append_rows(rows, line_numbers)
    return table
