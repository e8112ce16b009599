"""Finds the header among the first records of a delimited text file.

A *parse* is the list of those records as one candidate delimiter splits them. Titles and comments
may precede the header, and a data row may contain the target's name as a value.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, zip_longest

from resample_cli.exceptions import DataError
from resample_cli.io.table import normalize_column_name
from resample_cli.messages import MessageLike, Parameter
from resample_cli.utils.numerals import parse_decimal
from resample_cli.utils.text import quote_text, suggest_names

FIELD_SAMPLE_SIZE = 500  # fields of a record, enough to distinguish names from data
SHAPE_SAMPLE_SIZE = 30  # data records, enough to show the shapes of a column's values
MAX_NAME_WORD_COUNT = 4  # a longer field is a sentence, and not a column name
MAX_TITLE_RECORD_COUNT = 2  # a title may fill this many records of the header's width
MIN_DATA_NUMERIC_FRACTION = 0.25  # of the fields, for an error to suggest that a line is data


@dataclass(frozen=True)
class Record:
    """The stripped fields of one record, and the 0-based, half-open range of its lines."""

    delimiter: str
    fields: list[str]
    start_line: int
    end_line: int

    @property
    def nonempty_count(self) -> int:
        return sum(map(bool, self.fields))

    @cached_property
    def numeric_fields(self) -> list[str]:
        """Those of the first `FIELD_SAMPLE_SIZE` fields that are numbers."""
        sample = self.fields[:FIELD_SAMPLE_SIZE]
        return [field for field in sample if parse_decimal(field) is not None]

    @property
    def is_comment(self) -> bool:
        """Whether it starts with a comment sign. A lone "#" is the name of a column."""
        return self.fields[0].startswith(("#", "//")) and self.fields[0] != "#"


def find_header(
    parses: list[list[Record]], source_name: str, target: str, trusts_first_record: bool
) -> tuple[Record, list[Record]]:
    """Return the header among `parses`, and the records below it.

    Any record that has the field `target` and is not a data row is a candidate. With
    `trusts_first_record`, the first record is never taken for a data row. If there is no
    candidate, the error names `source_name`.
    """
    normalized_target = normalize_column_name(target)
    candidates = []
    for records in parses:
        for index, record in enumerate(records):
            if normalized_target not in map(normalize_column_name, record.fields):
                continue
            if (trusts_first_record and index == 0) or not _is_data_row(records, index, target):
                candidates.append((record, records[index + 1 :]))
    if not candidates:
        advice = _explain_missing_target(select_most_regular_parse(parses), target)
        raise DataError(t"{source_name} has no column {quote_text(target)}. {advice}")
    return min(candidates, key=lambda candidate: _rank_header(*candidate))


def _rank_header(header: Record, data_records: list[Record]) -> tuple[bool, bool, bool, int, int]:
    """Return a sort key that is lowest for the most plausible `header` above `data_records`.

    Among equally plausible ones, the earliest wins, and then the one with the most fields.
    """
    is_title = header.nonempty_count < 2
    has_other_width = (
        bool(data_records) and abs(len(data_records[0].fields) - len(header.fields)) > 1
    )
    return is_title, has_other_width, header.is_comment, header.start_line, -len(header.fields)


def _is_data_row(records: list[Record], index: int, target: str) -> bool:
    """Return whether `records[index]` is a data row in which a value happens to equal `target`."""
    record = records[index]
    numbers = record.numeric_fields
    if parse_decimal(target) is not None:
        # Column names may be numbers, but then they are ascending integers: 0, 1, 2.
        are_ascending_integers = all(map(str.isdigit, numbers)) and all(
            int(left) < int(right) for left, right in pairwise(numbers)
        )
        if not are_ascending_integers:
            return True
    next_records = records[index + 1 : index + 3]
    if not numbers and any(other.numeric_fields for other in next_records):
        return False  # words above numbers are a header
    # Otherwise it is data if it follows other rows like it.
    same_width_records = [
        other
        for other in records
        if len(other.fields) == len(record.fields) and other is not record
    ]
    preceding_row_count = sum(
        other.start_line < record.start_line
        and 2 * other.nonempty_count > len(other.fields)
        and (not other.is_comment or bool(numbers))
        for other in same_width_records
    )
    normalized_fields = list(map(normalize_column_name, record.fields))
    target_index = normalized_fields.index(normalize_column_name(target))
    is_repeated_value = any(
        other.fields[target_index] == record.fields[target_index] for other in same_width_records
    )
    return preceding_row_count > (0 if is_repeated_value else MAX_TITLE_RECORD_COUNT)


def select_most_regular_parse(parses: list[list[Record]]) -> list[Record]:
    """Return the one of `parses` whose widths are most consistent, without its leading comments."""
    records = max(filter(None, parses), key=_score_regularity)
    typical_width = len(_get_middle_record(records).fields)
    data_indices = (
        index
        for index, record in enumerate(records)
        if not record.is_comment or len(record.fields) == typical_width
    )
    return records[next(data_indices, 0) :]


def _score_regularity(records: list[Record]) -> tuple[float, bool, int]:
    """Return a sort key that is highest if `records` were split at the correct delimiter.

    It starts with the rounded fraction of adjacent records that have the same width, above 1. Ties
    are broken by a typical record, since a wrong delimiter splits quoted fields and numbers.
    """
    pairs = list(pairwise(records)) or [(records[0], records[0])]
    same_width_count = sum(len(first.fields) == len(second.fields) > 1 for first, second in pairs)
    typical = _get_middle_record(records)
    has_balanced_quotes = not any(field.count('"') % 2 for field in typical.fields)
    return round(same_width_count / len(pairs), 1), has_balanced_quotes, len(typical.numeric_fields)


def _get_middle_record(records: list[Record]) -> Record:
    """Return the middle one of `records`, which is unlikely to be a title or a header."""
    return records[len(records) // 2]


def suggest_delimiter(records: list[Record]) -> MessageLike | None:
    """Return advice if `records` appear to be split at the wrong delimiter, and else None."""
    typical = _get_middle_record(records)
    # Split at its decimal commas, "1,5 2,5 yes" gives the fields "1", "5 2" and "5 yes".
    is_split_inside_numbers = (
        typical.delimiter == ","
        and len(typical.fields) > 2
        and all(re.fullmatch(r"\d+ +-?\d+", field) for field in typical.fields[1:-1])
    )
    if len(typical.fields) > 1 and not is_split_inside_numbers:
        return None
    if typical.delimiter != " " and any(" " in field for field in typical.fields):
        return (
            t"If single spaces separate its fields, pass {Parameter('delimiter', 'space')}, or "
            t"specify another character."
        )
    return t"Each line has one field: specify the delimiter with {Parameter('delimiter')}."


def _explain_missing_target(records: list[Record], target: str) -> MessageLike:
    """Return the most likely reason that no header in `records` has `target`, with its fix."""
    width = len(_get_middle_record(records).fields)
    likely_header = next(
        (record for record in records if 2 * record.nonempty_count > width), records[0]
    )
    no_header_advice = t"If there is no header, pass {Parameter('no_header', True)}"
    if "\0" in "".join(likely_header.fields):
        return t"It has NUL bytes; if it is UTF-16, pass {Parameter('encoding', 'utf-16-le')}."
    if delimiter_advice := suggest_delimiter(records):
        return t"{delimiter_advice} {no_header_advice}."
    sample_size = min(len(likely_header.fields), FIELD_SAMPLE_SIZE)
    if len(likely_header.numeric_fields) >= MIN_DATA_NUMERIC_FRACTION * sample_size:
        return (
            t"Line {likely_header.start_line + 1} looks like data. {no_header_advice} and the "
            t"column's number, as in {Parameter('target', width)}; if that line is a title, pass "
            t"{Parameter('skip_rows')}."
        )
    return t"{suggest_names(target, likely_header.fields)} {no_header_advice}."


def is_header_like_data(header: Record, data_records: list[Record], target: str) -> bool:
    """Return whether `header` may be a data row like `data_records`.

    It may if at least half of its names, `target` aside, have the shape of a value in their column.
    """
    numbers = header.numeric_fields
    are_integers = len(numbers) > 1 and all(map(str.isdigit, numbers))
    if are_integers and all(int(right) == int(left) + 1 for left, right in pairwise(numbers)):
        return False  # consecutive integers, such as 0, 1, 2 or years, are names
    sample = data_records[:SHAPE_SAMPLE_SIZE]
    rows = [record.fields for record in sample if record.fields != header.fields]
    columns = zip_longest(*rows, fillvalue="")
    has_data_shape = [
        _compute_shape(name) in map(_compute_shape, values)
        for name, values in zip(header.fields[:FIELD_SAMPLE_SIZE], columns, strict=False)
        if name and normalize_column_name(name) != normalize_column_name(target)
    ]
    return any(has_data_shape) and 2 * sum(has_data_shape) >= len(has_data_shape)


def _compute_shape(field: str) -> str:
    """Return `field` with its digits masked, so that "51.1" and "39.65" are both "00.0".

    All sentences have the same shape.
    """
    if len(field.split()) > MAX_NAME_WORD_COUNT:
        return "a sentence"
    return re.sub(r"(?<=[.,])\d+|\d", "0", field)
