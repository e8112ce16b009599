"""Detects the layout of a delimited text file from its first lines: the dialect and the columns."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

from resample_cli.exceptions import DataError
from resample_cli.io.delimited.header import (
    Record,
    find_header,
    is_header_like_data,
    select_most_regular_parse,
    suggest_delimiter,
)
from resample_cli.io.delimited.records import MAX_FIELD_BYTES, Dialect, move_padding_inside_quotes
from resample_cli.io.table import check_column_count
from resample_cli.options.table import TableOptions
from resample_cli.utils.text import quote_text

# The comma is last, because in a file with another delimiter it may be a decimal separator.
CANDIDATE_DELIMITERS = ";\t|,"
HEADER_SEARCH_RECORD_COUNT = 200  # the header must be among these first non-blank records
MAX_SEARCHED_LINE_COUNT = 2**20  # bounds the search in a file of mostly blank lines
MAX_SEARCHED_FIELD_COUNT = 20_000  # ends the search early in a wide file
MIN_SEARCHED_RECORD_COUNT = 4  # however wide the file is
WIDTH_SAMPLE_SIZE = 20  # data records whose field count is compared with the header's


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where the data rows of a delimited text file start, and how to parse them.

    Attributes:
        dialect: The delimiter, newline, quoting and header line.
        column_names: One name per field of a data row. Without a header, they are "1", "2", ...
        leading_line_count: The number of lines above the data, the header included.
        data_offset: The length of those lines in bytes of UTF-8.
        leading_row_count: In a file without a header, the blank and comment lines above the data.
            They count as dropped rows.
        has_trailing_delimiter: Whether the data rows end in a delimiter that the header lacks.
        has_doubled_cr: Whether lines end in CR CR LF, as CR LF written in text mode does.
        is_header_like_data: Whether the header, the target's name aside, resembles the data rows.
    """

    dialect: Dialect
    column_names: list[str]
    leading_line_count: int
    data_offset: int = 0
    leading_row_count: int = 0
    has_trailing_delimiter: bool = False
    has_doubled_cr: bool = False
    is_header_like_data: bool = False


def detect_layout(head: bytes, source_name: str, options: TableOptions) -> Layout:
    """Return the layout of the file `source_name`, whose first lines are the UTF-8 bytes `head`.

    Those lines are parsed with each candidate delimiter. The parse whose header has the column
    `options.target` is chosen or, with `options.no_header`, the most regular parse.
    """
    csv.field_size_limit(max(csv.field_size_limit(), len(head), MAX_FIELD_BYTES))
    text_stream = io.StringIO(head.decode(errors="ignore"), newline="")
    lines = list(islice(text_stream, MAX_SEARCHED_LINE_COUNT))
    uses_quotes = not options.no_quotes
    delimiters, first_line = _choose_candidate_delimiters(lines, source_name, options)
    parses = [_parse_records(lines, first_line, delimiter, uses_quotes) for delimiter in delimiters]
    if not parses[0]:
        raise DataError(f"{source_name} is empty. Check the program that wrote it.")
    check_column_count(source_name, max(len(records[0].fields) for records in parses if records))
    if options.no_header:
        data_records = select_most_regular_parse(parses)
        if advice := suggest_delimiter(data_records):
            raise DataError(t"Cannot detect the columns of {source_name}. {advice}")
        return _build_layout(lines, None, data_records, first_line, options)
    trusts_first_record = options.skip_rows is not None
    header, data_records = find_header(parses, source_name, options.target, trusts_first_record)
    return _build_layout(lines, header, data_records, first_line, options)


def _choose_candidate_delimiters(
    lines: list[str], source_name: str, options: TableOptions
) -> tuple[str, int]:
    """Return the delimiters to try, one per character, and the index of the first line to parse.

    Excel's `sep=;` as the first of `lines` declares the delimiter, unless `options` set one.
    """
    skip_count = options.skip_rows or 0
    declaration = re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE) if lines else None
    if not declaration:
        return options.delimiter or CANDIDATE_DELIMITERS, skip_count
    delimiter = options.delimiter or declaration[1]
    if not delimiter.isascii() or delimiter in '"\r\0':
        raise DataError(
            f"{source_name} declares {quote_text(delimiter)} as its delimiter, which must be an "
            "ASCII character other than a quote. Export it with commas, semicolons or tabs."
        )
    return delimiter, max(skip_count, 1)


def _parse_records(
    lines: list[str], first_line: int, delimiter: str, uses_quotes: bool
) -> list[Record]:
    """Return the first non-blank records of `lines[first_line:]`, split at `delimiter`."""
    reader = csv.reader(
        islice(lines, first_line, None),
        delimiter=delimiter,
        quotechar='"' if uses_quotes else None,
        skipinitialspace=True,
    )
    records: list[Record] = []
    start_line = first_line
    field_count = 0
    for fields in reader:
        end_line = first_line + reader.line_num
        if "".join(fields).strip():
            stripped_fields = [field.strip() for field in fields]
            records.append(Record(delimiter, stripped_fields, start_line, end_line))
        start_line = end_line
        field_count += len(fields)
        if len(records) >= HEADER_SEARCH_RECORD_COUNT or (
            field_count > MAX_SEARCHED_FIELD_COUNT and len(records) >= MIN_SEARCHED_RECORD_COUNT
        ):
            break
    return records


def _build_layout(
    lines: list[str],
    header: Record | None,
    data_records: list[Record],
    first_line: int,
    options: TableOptions,
) -> Layout:
    """Return the layout of `lines`, given their `header` and the `data_records` that follow it.

    `header` is None if the file has none. The lines before the index `first_line` were skipped.
    """
    first_record = header or data_records[0]
    uses_quotes = not options.no_quotes
    # `lines` has CR CR LF as two lines: one that ends in CR, and then CR LF.
    last_line = first_record.end_line - 1
    has_doubled_cr = "".join(lines[last_line : last_line + 2]).endswith("\r\r\n")
    newline = "\r\n" if has_doubled_cr else _detect_newline(lines[last_line])
    if header is None:
        names = [str(index + 1) for index in range(len(first_record.fields))]
        leading_line_count = data_line = first_record.start_line
        leading_row_count = "".join(lines[first_line:data_line]).count(newline[-1])
    else:
        names = _parse_header_fields(lines, header, uses_quotes)
        leading_line_count = header.end_line
        data_line = header.end_line + 1 if has_doubled_cr else header.end_line
        leading_row_count = 0
    dialect = Dialect(
        delimiter=first_record.delimiter,
        newline=newline,
        is_padded=_is_padded(lines, data_records[0] if data_records else first_record),
        uses_quotes=uses_quotes,
        header=None if header is None else tuple(names),
    )
    column_names, has_trailing_delimiter = _align_names_with_data(names, lines, data_records)
    return Layout(
        dialect=dialect,
        column_names=column_names,
        leading_line_count=leading_line_count,
        data_offset=len("".join(lines[:data_line]).encode()),
        leading_row_count=leading_row_count,
        has_trailing_delimiter=has_trailing_delimiter,
        has_doubled_cr=has_doubled_cr,
        is_header_like_data=(
            header is not None
            and options.skip_rows is None
            and is_header_like_data(header, data_records, options.target)
        ),
    )


def _detect_newline(line: str) -> str:
    """Return the CR or CR LF that ends `line`, and otherwise LF."""
    match = re.search(r"\r\n?$", line)
    return match[0] if match else "\n"


def _is_padded(lines: list[str], record: Record) -> bool:
    """Return whether a space follows at least half of the delimiters in the `lines` of `record`."""
    text = "".join(lines[record.start_line : record.end_line])
    unquoted_text = re.sub(r'"[^"]*"', "", text).rstrip().removesuffix(record.delimiter)
    delimiter_count = unquoted_text.count(record.delimiter)
    return 0 < delimiter_count <= 2 * unquoted_text.count(record.delimiter + " ")


def _parse_header_fields(lines: list[str], header: Record, uses_quotes: bool) -> list[str]:
    """Return the fields of `header` as `lines` have them, with their surrounding spaces."""
    text = "".join(lines[header.start_line : header.end_line])
    if uses_quotes:
        text = move_padding_inside_quotes(text.encode(), header.delimiter).decode()
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=header.delimiter,
        quotechar='"' if uses_quotes else None,
    )
    return next(reader)


def _align_names_with_data(
    names: list[str], lines: list[str], data_records: list[Record]
) -> tuple[list[str], bool]:
    """Return `names`, with a blank one added or removed to match the width of `data_records`.

    The second value is whether the records end in a delimiter that the header lacks.
    """
    sample = data_records[:WIDTH_SAMPLE_SIZE]
    extra_field_counts = {len(record.fields) - len(names) for record in sample}
    if extra_field_counts == {1}:
        if not any(record.fields[-1] for record in sample):
            return [*names, ""], True
        if all(re.match(r'"\d+"', lines[record.start_line]) for record in sample):
            return ["", *names], False  # R writes row names, and omits them from the header
    if extra_field_counts == {-1} and not names[-1].strip():  # only the header ends in a delimiter
        return names[:-1], False
    return names, False
