"""Splits delimited text into chunks of complete records, by the rules of its `Dialect`.

A record is the text of one row, and spans several lines if a quoted field has line breaks. Quoting
that Arrow's parser would misread is rejected here.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError
from resample_cli.io.table import FormatMetadata, count_named_columns
from resample_cli.messages import MessageLike, Parameter
from resample_cli.utils.arrays import to_arrow

MAX_FIELD_BYTES = 16 * 2**20  # the documented limit
MAX_RECORD_BYTES = 4 * MAX_FIELD_BYTES  # bounds what an unclosed quote makes the reader buffer


@dataclass(frozen=True, kw_only=True)
class Dialect(FormatMetadata):
    """The syntax of a delimited text file."""

    encoding: str = "utf_8"
    newline: str = "\n"
    has_bom: bool = False
    uses_quotes: bool = True  # if false, a double quote is an ordinary character
    header: tuple[str, ...] | None = None  # the fields of the header line, if there is one

    def with_column(self, name: str) -> Self:
        """Return this dialect with `name` after the last named column of its header."""
        if self.header is None:
            return self
        index = count_named_columns(self.header)
        padded_name = f" {name}" if self.is_padded else name
        return replace(self, header=(*self.header[:index], padded_name, *self.header[index:]))


@dataclass(frozen=True)
class RecordChunk:
    """Consecutive complete records, as UTF-8."""

    data: bytes
    first_line_number: int
    line_count: int


def iter_record_chunks(
    byte_chunks: Iterable[bytes],
    source_name: str,
    dialect: Dialect,
    first_line_number: int,
    min_bytes: int = 0,
) -> Iterator[RecordChunk]:
    """Yield the text of `byte_chunks`, split again so that each chunk ends with a record.

    About `min_bytes` are buffered per chunk. Lines are numbered from `first_line_number`. A record
    that is too long, or is not validly quoted in `dialect`, raises an error naming `source_name`.
    """
    line_end = dialect.newline[-1].encode()
    line_number = first_line_number
    buffered_chunks: list[bytes] = []
    scan_threshold = min_bytes
    for byte_chunk in chain(byte_chunks, [None]):  # None marks the end of the input
        if byte_chunk is not None:
            buffered_chunks.append(byte_chunk)
            if sum(map(len, buffered_chunks)) < scan_threshold:
                continue
        is_last = byte_chunk is None
        data = b"".join(buffered_chunks)
        if is_last and data and not data.endswith(line_end):
            data += line_end
        end = data.rfind(line_end) + 1
        if dialect.uses_quotes and data.find(b'"', 0, end) >= 0:
            end = _find_valid_records_end(data, end, dialect)
        remainder = data[end:]
        buffered_chunks = [remainder]
        if end:
            line_count = int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == line_end[0]))
            yield RecordChunk(data[:end], line_number, line_count)
            line_number += line_count
        if remainder and (is_last or len(remainder) > MAX_RECORD_BYTES):
            raise _build_record_error(remainder, source_name, dialect, line_number)
        # Doubling the threshold keeps the rescans of one long record linear in its length.
        scan_threshold = min(max(2 * len(remainder), min_bytes), MAX_RECORD_BYTES)


def move_padding_inside_quotes(data: bytes, delimiter: str) -> bytes:
    """Return `data` with the spaces between `delimiter` and an opening quote moved after the quote.

    `a, "b"` becomes `a," b"`, because a quote opens a field only as its first character.
    """
    if delimiter == " " or b' "' not in data:
        return data
    escaped_delimiter = re.escape(delimiter).encode()
    padded_field = rb'(?:^|(?<=[%b\r\n]))( *)"((?:[^"]++|"")*+")' % escaped_delimiter
    return re.sub(padded_field, rb'"\1\2', data)


def remove_doubled_cr(data: bytes, dialect: Dialect) -> bytes:
    """Return `data` with CR CR LF as CR LF, except in the quoted fields of `dialect`.

    Arrow would otherwise read an extra, empty record.
    """
    if not (dialect.uses_quotes and b'"' in data):
        return data.replace(b"\r\r\n", b"\r\n")
    escaped_delimiter = re.escape(dialect.delimiter).encode()
    quoted_field = rb'(?:^|(?<=[%b\r\n]))"(?:[^"]++|"")*+"' % escaped_delimiter
    return re.sub(rb"(%b)|\r(?=\r\n)" % quoted_field, rb"\1", data)


def build_field_size_error(source_name: str, line_number: int) -> DataError:
    """Return the error for a field over `MAX_FIELD_BYTES`, at `line_number` of `source_name`."""
    return DataError(
        f"{source_name}, line {line_number}: a field is longer than the limit of 16 MB. "
        "Shorten it, or look for a quote that is not closed."
    )


def _escape_delimiter(dialect: Dialect) -> str:
    """Return the delimiter of `dialect` as a hexadecimal escape, which RE2 and `re` both accept."""
    return f"\\x{ord(dialect.delimiter):02x}"


def _build_field_pattern(dialect: Dialect, is_possessive: bool) -> str:
    """Return a regular expression for one valid field of `dialect`, quoted or not.

    `is_possessive` keeps Python's `re` from backtracking. Arrow's RE2 does not support it.
    """
    possessive = "+" if is_possessive else ""
    terminators = _escape_delimiter(dialect) + r"\r\n"
    padding = f" *{possessive}" if dialect.is_padded else ""
    first_character = f'[^"{terminators} ]' if dialect.is_padded else f'[^"{terminators}]'
    quoted_field = f'"(?:[^"]+{possessive}|"")*{possessive}" *'
    unquoted_field = f"{first_character}[^{terminators}]*{possessive}"
    return f"{padding}(?:{quoted_field}|{unquoted_field})?"


def _find_valid_records_end(data: bytes, end: int, dialect: Dialect) -> int:
    """Return the length of the longest prefix of `data[:end]` that is complete, valid records."""
    delimiter = _escape_delimiter(dialect)
    # Arrow's regular expressions are much faster than Python's, but do not report where a match
    # fails. So they handle the common case, in which all of the text is valid.
    offsets = to_arrow(np.array([0, end])).buffers()[1]
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
    field = _build_field_pattern(dialect, is_possessive=False)
    if pc.match_substring_regex(text, rf"^(?:{field}[{delimiter}\r\n])*$")[0].as_py():
        return end
    field = _build_field_pattern(dialect, is_possessive=True)
    records_pattern = re.compile(rf"(?:(?:{field}{delimiter})*+{field}(?:\r\n|\r|\n))*+".encode())
    match = records_pattern.match(data, 0, end)
    return match.end() if match else 0


def _build_record_error(
    record: bytes, source_name: str, dialect: Dialect, line_number: int
) -> DataError:
    """Return the error for the first invalid field of `record`, which starts at `line_number`."""
    field = _build_field_pattern(dialect, is_possessive=True)
    valid_fields = re.match(f"(?:{field}{_escape_delimiter(dialect)})*+ *".encode(), record)
    field_start = valid_fields.end() if valid_fields else 0
    line_number += record.count(dialect.newline[-1].encode(), 0, field_start)
    if not record.startswith(b'"', field_start):
        return build_field_size_error(source_name, line_number)
    advice: MessageLike
    if re.match(rb'"[^"]*\\"', record[field_start:]):
        advice = 'The file escapes a quote inside a field as \\"; export it with "" instead.'
    else:
        advice = (
            t'Close it, escape a quote inside a field as "", or pass '
            t"{Parameter('no_quotes', True)} if no field is quoted."
        )
    limit_note = " within the limit of 16 MB" if len(record) > MAX_RECORD_BYTES else ""
    return DataError(
        t"{source_name}, line {line_number}: a quote opens a field and is not closed at its end"
        t"{limit_note}. {advice}"
    )
