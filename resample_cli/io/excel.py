"""Reads Excel workbooks. A sheet is converted to CSV first, so that both give the same table."""

import io
from dataclasses import replace
from datetime import timedelta
from typing import Any

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError
from resample_cli.io.delimited.layout import HEADER_SEARCH_RECORD_COUNT, detect_layout
from resample_cli.io.delimited.read import read_csv
from resample_cli.io.delimited.records import Dialect
from resample_cli.io.delimited.write import encode_rows
from resample_cli.io.sources import InputSource
from resample_cli.io.strings import to_strings
from resample_cli.io.table import Table, normalize_column_name
from resample_cli.messages import Message, Parameter
from resample_cli.options.table import TableOptions
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import to_arrow, to_numpy
from resample_cli.utils.text import format_list, quote_text, suggest_names

# How fastexcel formats cells as strings.
NUMBER_PATTERN = r"^-?\d+(\.\d+)?$"  # rounded to nine decimal places
EARLY_DATE_PATTERN = r"^(1899|19[0-2]\d)-\d\d-\d\d"  # a date, or a duration of up to 30 years
TIME_OF_DAY_PATTERN = r"^1899-12-31 (\d\d:)"  # a time without a date gets Excel's epoch
MIDNIGHT_PATTERN = r"^(\d{4}-\d\d-\d\d) 00:00:00$"  # a date without a time gets midnight
AFTER_MIDNIGHT_PATTERN = r"^\d{4}-\d\d-\d\d [\d:.]*[1-9]"


def read_excel(sources: list[InputSource], source_name: str, options: TableOptions) -> Table:
    """Return one sheet of each workbook in `sources`, as one table called `source_name`.

    The sheet is `options.sheet`, or else the only one that has the column `options.target`.
    """
    csv_options = replace(options, delimiter=",", encoding="utf-8", no_quotes=False)
    csv_sources = []
    for source in sources:
        try:
            csv_bytes = _convert_sheet_to_csv(source, csv_options)
        except fastexcel.FastExcelError as error:
            cause = str(error).partition("\n")[0]
            raise DataError(
                f"{source.name} is not a valid .xlsx workbook ({cause}). Save it again."
            ) from error
        csv_sources.append(InputSource(source.name, io.BufferedReader(io.BytesIO(csv_bytes))))
    return read_csv(csv_sources, source_name, csv_options)


def _convert_sheet_to_csv(source: InputSource, options: TableOptions) -> bytes:
    """Return, as CSV, the sheet of the workbook `source` that `options` select."""
    with source.open_stream() as stream:
        workbook = stream.read()
    sheet_name = _select_sheet(workbook, source.name, options)
    # As strings, numbers are rounded, so the sheet is also loaded as floats.
    string_columns, float_columns = get_context().map(
        lambda dtype: _load_columns(workbook, sheet_name, dtype), ["string", "float"]
    )
    columns = [
        _trim_datetimes(_restore_precision(to_strings(strings), floats))
        for strings, floats in zip(string_columns, float_columns, strict=True)
    ]
    return _encode_csv(_restore_durations(workbook, sheet_name, columns))


def _select_sheet(workbook: bytes, source_name: str, options: TableOptions) -> str:
    """Return the name of the sheet to read: `options.sheet`, the only one, or the target's."""
    sheet_names = fastexcel.read_excel(workbook).sheet_names
    if options.sheet is not None:
        for name in sheet_names:
            if normalize_column_name(name) == normalize_column_name(options.sheet):
                return name
        raise DataError(
            f"{source_name} has no sheet {quote_text(options.sheet)}. "
            f"{suggest_names(options.sheet, sheet_names)}"
        )
    if len(sheet_names) == 1:
        return sheet_names[0]
    return _find_sheet_with_target(workbook, sheet_names, source_name, options)


def _find_sheet_with_target(
    workbook: bytes, sheet_names: list[str], source_name: str, options: TableOptions
) -> str:
    """Return the one of `sheet_names` whose header has `options.target`. Raise unless it is one."""
    matching_names = []
    error_messages: list[Message] = []
    for name in sheet_names:
        try:
            columns = _load_columns(workbook, name, "string", row_count=HEADER_SEARCH_RECORD_COUNT)
            detect_layout(_encode_csv(columns), f"Sheet {quote_text(name)}", options)
            matching_names.append(name)
        except DataError as error:
            error_messages.append(error.message)
        except fastexcel.FastExcelError:  # a chart is a sheet without cells
            continue
    if not matching_names:
        # A sheet with a similar column name is probably the intended one.
        suggestions = [message for message in error_messages if "Did you mean" in str(message)]
        detail = next(iter(suggestions or error_messages), "")
        raise DataError(t"No sheet of {source_name} has the target column. {detail}")
    if len(matching_names) > 1:
        raise DataError(
            t"Several sheets of {source_name} have a column {quote_text(options.target)}. Choose "
            t"from {format_list(map(quote_text, matching_names))} with {Parameter('sheet')}."
        )
    return matching_names[0]


def _load_columns(
    workbook: bytes, sheet_name: str, dtype: Any, row_count: int | None = None, first_row: int = 0
) -> list[pa.Array]:
    """Return the columns of `sheet_name`, for `row_count` rows from `first_row`, or for all.

    Every cell is coerced to the fastexcel type `dtype`. With None, the types are inferred.
    """
    batch = fastexcel.read_excel(workbook).load_sheet(
        sheet_name, header_row=None, skip_rows=first_row, n_rows=row_count, dtypes=dtype, eager=True
    )
    return list(batch.columns)


def _restore_precision(strings: pa.Array, floats: pa.Array) -> pa.Array:
    """Return `strings`, with each rounded number replaced by its exact value from `floats`."""
    is_number = pc.match_substring_regex(strings, NUMBER_PATTERN)
    rounded_values = pc.if_else(is_number, strings, pa.nulls(1)[0]).cast(pa.float64())
    is_inexact = np.abs(to_numpy(rounded_values, np.nan) - to_numpy(floats, np.nan)) > 0
    if is_inexact.any():
        return pc.if_else(to_arrow(is_inexact), floats.cast(pa.string()), strings)
    return strings


def _trim_datetimes(strings: pa.Array) -> pa.Array:
    """Return `strings` without the date that Excel adds to a time, or the time it adds to a date.

    Midnight is kept if another value of the column has a time of day.
    """
    strings = pc.replace_substring_regex(strings, TIME_OF_DAY_PATTERN, r"\1")
    if pc.match_substring_regex(strings, AFTER_MIDNIGHT_PATTERN).true_count:
        return strings
    return pc.replace_substring_regex(strings, MIDNIGHT_PATTERN, r"\1")


def _restore_durations(workbook: bytes, sheet_name: str, columns: list[pa.Array]) -> list[pa.Array]:
    """Return the string `columns` of `sheet_name`, with durations as hours and not as dates."""
    duration_indices = [
        index
        for index, strings in enumerate(columns)
        if _has_durations(workbook, sheet_name, index, strings)
    ]
    if not duration_indices:
        return columns
    duration_columns = _load_columns(workbook, sheet_name, "duration")
    columns = columns.copy()
    for index in duration_indices:
        strings = columns[index]
        durations = duration_columns[index].to_pylist()
        formatted = pa.array(map(_format_duration, durations), pa.string())
        is_early_date = pc.match_substring_regex(strings, EARLY_DATE_PATTERN)
        columns[index] = pc.if_else(is_early_date, pc.coalesce(formatted, strings), strings)
    return columns


def _has_durations(workbook: bytes, sheet_name: str, column_index: int, strings: pa.Array) -> bool:
    """Return whether the early dates in `strings`, the column `column_index`, are durations.

    As a string, a long duration looks like an early date, so the first is loaded with its type.
    """
    row_indices = np.flatnonzero(to_numpy(pc.match_substring_regex(strings, EARLY_DATE_PATTERN)))
    if not len(row_indices):
        return False
    cells = _load_columns(workbook, sheet_name, None, row_count=1, first_row=int(row_indices[0]))
    return bool(pa.types.is_duration(cells[column_index].type))


def _format_duration(duration: timedelta | None) -> str | None:
    """Return `duration` as Excel shows it, such as "27:30:00", or None for None."""
    if duration is None:
        return None
    sign = "-" if duration < timedelta(0) else ""
    hours, remainder = divmod(abs(duration), timedelta(hours=1))
    minutes_and_seconds = str(remainder).removeprefix("0:")
    return f"{sign}{hours:02}:{minutes_and_seconds}"


def _encode_csv(columns: list[pa.Array]) -> bytes:
    """Return the rows of `columns` as UTF-8 CSV, without adding a header."""
    if not columns or not len(columns[0]):
        return b""
    rows = pa.Table.from_arrays(list(map(to_strings, columns)), [""] * len(columns))
    return bytes(encode_rows(rows, Dialect()))
