"""Writes rows as delimited text, and quotes only the fields that need it."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from resample_cli.exceptions import DataError
from resample_cli.io.delimited.records import Dialect
from resample_cli.io.formats import CSV, TSV, infer_format
from resample_cli.io.strings import (
    enclose_strings,
    join_fields,
    swap_empty_and_null,
    to_nullable_strings,
)
from resample_cli.io.table import BatchBuilder, WriteRequest
from resample_cli.io.write import open_compressed
from resample_cli.messages import Parameter
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import (
    build_string_array,
    build_string_scalar,
    combine_chunks,
    get_string_buffers,
)
from resample_cli.utils.text import quote_text


def write_csv(request: WriteRequest, sink: BinaryIO) -> None:
    """Write the batches of `request` to `sink` as delimited text, in the input's dialect."""
    dialect = _choose_dialect(request)

    def encode_batch(build_batch: BatchBuilder) -> bytes | pa.Buffer:
        rows = build_batch()
        if request.source_table.is_typed:
            columns = map(_convert_to_text, rows.columns, rows.column_names, strict=True)
            rows = pa.Table.from_arrays(list(columns), rows.column_names)
        return encode_rows(rows, dialect)

    with open_compressed(sink, request.compression) as stream:
        stream.write(_encode_header(dialect))
        for data in get_context().map(
            encode_batch, request.batch_builders, request.batch_peak_bytes
        ):
            stream.write(data)


def encode_rows(rows: pa.Table, dialect: Dialect) -> bytes | pa.Buffer:
    """Return the string columns `rows` as lines in `dialect` and its encoding.

    As in any table read from text, a null stands for a quoted empty string, `""`.
    """
    lines = _format_lines(rows, dialect)
    if dialect.encoding in ("utf_8", "utf-8"):
        return lines
    return str(lines, "utf-8").encode(dialect.encoding)


def _choose_dialect(request: WriteRequest) -> Dialect:
    """Return the dialect of the input of `request`, or the default one if it has none.

    The delimiter changes if the output's format asks for tabs, or for commas instead of tabs. A
    tab-separated input that is itself named .csv keeps its tabs.
    """
    table = request.source_table
    if isinstance(table.metadata, Dialect):
        dialect = table.metadata
    else:
        dialect = Dialect(header=tuple(table.names))
    is_input_tsv = table.file_format is TSV
    if request.file_format is TSV and not is_input_tsv:
        return replace(dialect, delimiter="\t", uses_quotes=True)
    if request.file_format is CSV and is_input_tsv and infer_format(table.source_name) is not CSV:
        return replace(dialect, delimiter=",", uses_quotes=True)
    return dialect


def _convert_to_text(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Return the typed `column` called `name` as a table read from text would store it."""
    try:
        return pa.chunked_array([swap_empty_and_null(to_nullable_strings(combine_chunks(column)))])
    except (ValueError, OverflowError, pa.ArrowNotImplementedError) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(
            f"Column {quote_text(name)} cannot be written as text ({cause}). "
            "Write to .parquet instead."
        ) from error


def _encode_header(dialect: Dialect) -> bytes:
    """Return the byte-order mark and the header line of `dialect`, if it has them."""
    bom = "\ufeff".encode(dialect.encoding) if dialect.has_bom else b""
    if dialect.header is None:
        return bom
    names = _quote_fields(build_string_array(dialect.header), dialect).to_pylist()
    try:
        return bom + (dialect.delimiter.join(names) + dialect.newline).encode(dialect.encoding)
    except UnicodeEncodeError as error:  # only the weight column's name is not from the input
        character = error.object[error.start]
        raise DataError(
            t"The input is encoded in {dialect.encoding}, which lacks {quote_text(character)}. "
            t"Give {Parameter('add_weight')} a name without that character."
        ) from error


def _format_lines(rows: pa.Table, dialect: Dialect) -> pa.Buffer:
    """Return `rows` as UTF-8 lines in `dialect`.

    Arrow's CSV writer is faster, but quotes every field or none, so it is only tried first.
    """
    if not any(column.null_count for column in rows.columns):
        with suppress(pa.ArrowInvalid):  # raised if a field needs quotes
            return _format_unquoted_lines(rows, dialect)
    columns = []
    for column in rows.columns:
        fields = _quote_fields(combine_chunks(column).cast(pa.string()), dialect)
        if fields.null_count:
            fields = pc.coalesce(fields, build_string_scalar('""'))
        columns.append(fields)
    return join_fields(columns, dialect.delimiter, dialect.newline)


def _format_unquoted_lines(rows: pa.Table, dialect: Dialect) -> pa.Buffer:
    """Return `rows` as UTF-8 lines in `dialect`. Raise `ArrowInvalid` if a field needs quotes."""
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        batch_size=len(rows),  # one write, so that the buffer need not grow
        delimiter=dialect.delimiter,
        quoting_style="none",
        eol=dialect.newline,
    )
    buffer = pa.BufferOutputStream()
    pyarrow.csv.write_csv(rows, buffer, options)
    return buffer.getvalue()


def _quote_fields(fields: pa.Array, dialect: Dialect) -> pa.Array:
    """Return `fields`, quoted where they contain a quote, a line break or the delimiter."""
    special_characters = "\r\n" + dialect.delimiter
    if dialect.uses_quotes:
        special_characters += '"'
    content = get_string_buffers(fields)[1].tobytes()
    if not any(character.encode() in content for character in special_characters):
        return fields
    needs_quotes = pc.match_substring_regex(fields, f"[{re.escape(special_characters)}]")
    if needs_quotes.true_count and not dialect.uses_quotes:
        example = fields.filter(needs_quotes)[0].as_py()
        raise DataError(
            t"{quote_text(example)} cannot be written without quotes. Remove "
            t"{Parameter('no_quotes', True)}, or choose a name without the delimiter."
        )
    escaped = pc.replace_substring(fields, '"', '""') if b'"' in content else fields
    quoted = enclose_strings(escaped, '"', '"')
    if dialect.is_padded:  # the reader moved the padding inside the quotes
        quoted = pc.replace_substring_regex(quoted, '^" ', ' "')
    return pc.if_else(needs_quotes, quoted, fields)
