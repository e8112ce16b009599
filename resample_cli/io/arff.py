"""Reads and writes Weka's ARFF, and KEEL's variant of it.

The data section is converted to CSV for the reader of delimited text. An output is written under
the header of its input.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import BinaryIO, Self

import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.delimited.decoding import Utf8Transcoder
from resample_cli.io.delimited.layout import Layout
from resample_cli.io.delimited.read import read_data_rows
from resample_cli.io.delimited.records import MAX_RECORD_BYTES, Dialect, build_field_size_error
from resample_cli.io.formats import ARFF, infer_format
from resample_cli.io.sources import READ_BUFFER_BYTES, InputSource, require_same_schema
from resample_cli.io.strings import enclose_strings, join_fields, to_strings
from resample_cli.io.table import BatchBuilder, InputFile, Table, WriteRequest
from resample_cli.io.write import open_compressed
from resample_cli.options.table import TableOptions
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import combine_chunks, get_string_buffers
from resample_cli.utils.text import quote_text

QUOTED_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ATTRIBUTE_PATTERN = re.compile(
    rf"(?im)^\s*@attribute\s+(?P<name>{QUOTED_STRING}|[^\s{{]+)"
    rf"[ \t]*(?P<type>{{(?:{QUOTED_STRING}|[^}}])*}}|.*)"
)
LIST_ITEM_PATTERN = re.compile(rf"{QUOTED_STRING}|[^\s,{{}}][^,{{}}]*")
INPUTS_PATTERN = re.compile(r"(?im)^\s*@inputs?[ \t]+(.*)$")
OUTPUTS_PATTERN = re.compile(r"(?im)^\s*@outputs?[ \t]+(.*)$")
DATA_LINE_PATTERN = re.compile(rb"(?im)^[ \t]*@data\b.*\n?")
# What Weka rejects in a KEEL header: @inputs, @outputs, and the range of a numeric attribute.
KEEL_SYNTAX_PATTERN = re.compile(r"(?im)^[ \t]*@(in|out)puts?\b.*\n|(?<=real|eger)[ \t]*\[.*\]")
# One field of a data line, and what ends it: a comma, a comment or the end of the line.
FIELD_PATTERN = re.compile(
    rf"""\s*(?P<value>{QUOTED_STRING}|(?!['"{{])[^,%]*?)\s*(?P<terminator>,|%.*|$)"""
)
CHARACTERS_BY_ESCAPE = {"n": "\n", "r": "\r", "t": "\t"}
CHARACTERS_TO_QUOTE = " \t\r\n,'\"%{}\\"
NON_CSV_TOKENS = (b"'", b'"', b"%", b"{", b" ", b"\t", b",\n")  # lines without these are CSV
MIN_LOOKAHEAD_LINES = 20  # read after @data, to get past comments to the first row


@dataclass(frozen=True, kw_only=True)
class ArffMetadata(Dialect):
    """The header of an ARFF or KEEL file."""

    header_text: str  # up to and including the @data line
    field_separator: str = ","  # KEEL files often have a space after the comma

    def with_column(self, name: str) -> Self:
        """Return this header with a numeric attribute `name` after its last attribute."""
        text = self.header_text
        # KEEL requires a range for each numeric attribute, and Weka rejects one.
        attribute_type = "real [0.0, 1.0E15]" if KEEL_SYNTAX_PATTERN.search(text) else "numeric"
        quoted_name = name if re.fullmatch(r"\w+", name) else repr(name)
        new_line = f"@attribute {quoted_name} {attribute_type}{self.newline}"
        *_, last_attribute = ATTRIBUTE_PATTERN.finditer(text)
        offset = text.index("\n", last_attribute.end()) + 1
        new_text = text[:offset] + new_line + text[offset:]
        return replace(super().with_column(name), header_text=new_text)


def read_arff(sources: list[InputSource], source_name: str, options: TableOptions) -> Table:
    """Return the ARFF or KEEL files `sources`, read by `options`, as the table `source_name`."""
    table, *other_tables = (_read_file(source, options) for source in sources)
    for other in other_tables:
        require_same_schema(table.source_name, table.schema, other.source_name, other.schema)
        if _list_attribute_types(other) != _list_attribute_types(table):
            raise DataError(
                f"{other.source_name} declares other attribute types than {table.source_name}. "
                "Give both files the same header."
            )
        table.extend(other)
    table.source_name = source_name
    return table


def read_keel_targets(source: InputSource) -> list[str]:
    """Return the targets of the KEEL file `source`: its @outputs, or else its last attribute."""
    with source.open_stream() as stream:
        chunks = iter(partial(stream.read, READ_BUFFER_BYTES), b"")
        metadata, _ = _read_header(chunks, source.name)
    if outputs := OUTPUTS_PATTERN.search(metadata.header_text):
        return [_unquote_value(name.strip()) for name in outputs[1].split(",")]
    assert metadata.header is not None
    return [metadata.header[-1]]


def _read_file(source: InputSource, options: TableOptions) -> Table:
    """Return the rows of the single file `source`, with its header as the table's metadata."""
    with source.open_stream() as stream:
        transcoder = Utf8Transcoder(stream, source.name, options.encoding)
        chunks = iter(transcoder)
        metadata, lookahead = _read_header(chunks, source.name)
        header_line_count = metadata.header_text.count("\n")
        layout = Layout(
            dialect=Dialect(),
            column_names=list(metadata.header or ()),
            leading_line_count=header_line_count,
        )
        csv_chunks = _convert_to_csv(chain([lookahead], chunks), source.name, header_line_count + 1)
        csv_options = replace(options, skip_under_header=0)
        table = read_data_rows(csv_chunks, layout, source.name, csv_options)
    table.dropped_row_offsets = []  # comments and blank lines are not instances, so not counted
    table.file_format = source.file_format
    table.input_files = [InputFile(source.name, len(table))]
    first_row = re.search(rb"(?m)^[^%\r\n].*", lookahead)
    is_padded = first_row and first_row[0].count(b", ") == first_row[0].count(b",")
    table.metadata = replace(
        metadata,
        field_separator=", " if is_padded else ",",
        encoding=transcoder.encoding,
        is_encoding_guessed=transcoder.is_encoding_guessed,
    )
    return table


def _list_attribute_types(table: Table) -> list[str]:
    """Return the normalized attribute types that the header of `table` declares.

    KEEL's ranges are removed, since they differ between the files of one data set.
    """
    assert isinstance(table.metadata, ArffMetadata)
    attributes = ATTRIBUTE_PATTERN.finditer(table.metadata.header_text)
    return [re.sub(r"\s|\[.*", "", attribute["type"].lower()) for attribute in attributes]


def _read_header(chunks: Iterator[bytes], source_name: str) -> tuple[ArffMetadata, bytes]:
    """Consume the header from `chunks`, and return it with the bytes that were read beyond it."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) > MAX_RECORD_BYTES:
            break
        data_line = DATA_LINE_PATTERN.search(head)
        if data_line and head.count(b"\n", data_line.end()) > MIN_LOOKAHEAD_LINES:
            break
    if not (data_line := DATA_LINE_PATTERN.search(head)):
        raise DataError(f"{source_name} has no @data line. Copy or export it again.")
    header_text = head[: data_line.end()].decode(errors="replace")
    return _parse_header(header_text, source_name), head[data_line.end() :]


def _parse_header(header_text: str, source_name: str) -> ArffMetadata:
    """Return the column names, categories and unused columns that `header_text` declares."""
    attributes = [
        (_unquote_value(match["name"]), match["type"].strip())
        for match in ATTRIBUTE_PATTERN.finditer(header_text)
    ]
    if not attributes:
        raise DataError(f"{source_name} has no @attribute line above @data. Fix its header.")
    categories = {}
    for name, attribute_type in attributes:
        if attribute_type.lower().startswith("relational"):
            raise DataError(
                f"{source_name}: the attribute {quote_text(name)} is relational, which is not "
                "supported. Flatten it in Weka first."
            )
        if attribute_type.startswith("{"):
            categories[name] = _parse_list(attribute_type)
    names = tuple(name for name, _ in attributes)
    unused_columns = frozenset[str]()
    if inputs := INPUTS_PATTERN.search(header_text):
        input_names = set(_parse_list(inputs[1]))
        if input_names.issubset(names):  # a list with undeclared names is unreliable
            unused_columns = frozenset(names) - input_names
    return ArffMetadata(
        header_text=header_text,
        na_values=frozenset({"?", "<null>"}),
        newline="\r\n" if header_text.endswith("\r\n") else "\n",
        header=names,
        categories=categories,
        unused_columns=unused_columns,
    )


def _parse_list(text: str) -> list[str]:
    """Return the unquoted items of the comma-separated `text`, which may be in braces."""
    return [_unquote_value(item.strip()) for item in LIST_ITEM_PATTERN.findall(text)]


def _unquote_value(value: str) -> str:
    """Return `value` without its quotes and backslash escapes, or unchanged if it is not quoted."""
    if not re.fullmatch(QUOTED_STRING, value):
        return value
    return re.sub(r"\\(.)", lambda match: CHARACTERS_BY_ESCAPE.get(match[1], match[1]), value[1:-1])


def _convert_to_csv(chunks: Iterator[bytes], source_name: str, line_number: int) -> Iterator[bytes]:
    """Yield the data section `chunks`, which starts at `line_number`, as CSV, line for line."""
    partial_line = b""
    for chunk in chain(chunks, [b"\n"]):
        lines, newline, partial_line = (partial_line + chunk).rpartition(b"\n")
        if len(partial_line) > MAX_RECORD_BYTES:
            raise build_field_size_error(source_name, line_number)
        lines = (lines + newline).replace(b"\r", b"")
        unpadded_lines = lines.replace(b", ", b",")
        if not any(token in unpadded_lines for token in NON_CSV_TOKENS):
            yield unpadded_lines
        else:
            numbered_lines = enumerate(lines.decode().split("\n")[:-1], line_number)
            yield "".join(
                _convert_line_to_csv(line, source_name, number) for number, line in numbered_lines
            ).encode()
        line_number += lines.count(b"\n")


def _convert_line_to_csv(line: str, source_name: str, line_number: int) -> str:
    """Return the ARFF data `line` as a line of quoted CSV fields, without its comment."""
    if "," not in re.sub(rf"{QUOTED_STRING}|%.*", "", line):  # spaces or tabs separate the fields
        line = ",".join(re.findall(rf"{QUOTED_STRING}|%.*|\S+", line))
    fields = []
    offset = 0
    while match := FIELD_PATTERN.match(line, offset):
        value = match["value"]
        fields.append('"' + _unquote_value(value).replace('"', '""') + '"' if value else "")
        if match["terminator"] != ",":
            return ",".join(fields).removesuffix(",") + "\n"
        offset = match.end()
    location = f"{source_name}, line {line_number}"
    if not line[offset:].lstrip().startswith("{"):
        raise DataError(f"{location}: a quote is not closed, or text follows it. Fix that line.")
    if fields:
        raise DataError(
            f"{location} has a weight in braces, which is not supported. Remove the weights."
        )
    raise DataError(
        f"{location} is a sparse row, which is not supported. Apply Weka's SparseToNonSparse "
        "filter first."
    )


def write_arff(request: WriteRequest, sink: BinaryIO) -> None:
    """Write the batches of `request` to `sink`, under the header of the ARFF or KEEL input."""
    source_table = request.source_table
    metadata = source_table.metadata
    is_compatible = request.file_format in (source_table.file_format, ARFF)
    if not isinstance(metadata, ArffMetadata) or not is_compatible:
        format_name = request.file_format.display_name
        raise UsageError(
            f"{format_name} is written only from {format_name} input, whose header it keeps. "
            "Write to .csv instead."
        )
    # Weka must be able to read the output, unless the input is named .arff too.
    removes_keel_syntax = (
        request.file_format is ARFF and infer_format(source_table.source_name) is not ARFF
    )
    header_text = metadata.header_text
    if removes_keel_syntax:
        header_text = KEEL_SYNTAX_PATTERN.sub("", header_text)

    def encode_batch(build_batch: BatchBuilder) -> bytes:
        columns = [
            _format_fields(combine_chunks(column), removes_keel_syntax)
            for column in build_batch().columns
        ]
        lines = join_fields(columns, metadata.field_separator, metadata.newline)
        return str(lines, "utf-8").encode(metadata.encoding)

    with open_compressed(sink, request.compression) as stream:
        stream.write(header_text.encode(metadata.encoding))
        for data in get_context().map(
            encode_batch, request.batch_builders, request.batch_peak_bytes
        ):
            stream.write(data)


def _format_fields(column: pa.Array, removes_keel_syntax: bool) -> pa.Array:
    """Return the values of `column` as ARFF fields, quoted and escaped where necessary.

    With `removes_keel_syntax`, KEEL's missing value, `<null>`, becomes `?`.
    """
    is_empty_string = column.is_null()  # as in any table that is read from text
    strings = to_strings(column)
    if removes_keel_syntax:
        strings = pc.replace_substring_regex(strings, "^<null>$", "?")
    content = get_string_buffers(strings)[1].tobytes()
    has_special_character = any(character.encode() in content for character in CHARACTERS_TO_QUOTE)
    if not (is_empty_string.true_count or has_special_character):
        return strings
    escaped = pc.replace_substring_regex(strings, r"(['\\])", r"\\\1")
    for letter, character in CHARACTERS_BY_ESCAPE.items():
        escaped = pc.replace_substring(escaped, character, f"\\{letter}")
    is_special = pc.match_substring_regex(strings, f"[{re.escape(CHARACTERS_TO_QUOTE)}]")
    needs_quotes = pc.or_(is_empty_string, is_special)
    return pc.if_else(needs_quotes, enclose_strings(escaped, "'", "'"), strings)
