"""Builds the schema of a typed output from a text input, converting only where it is lossless."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.io.strings import to_strings
from resample_cli.io.table import Table
from resample_cli.runtime.budget import BYTES_PER_CELL
from resample_cli.runtime.context import get_context
from resample_cli.runtime.on_disk import gather_columns
from resample_cli.runtime.warnings import issue_warning
from resample_cli.schema.output_types.text_column import Conversion, Converter, TextColumn
from resample_cli.schema.parsing.cells import match_pattern, quote_column_name
from resample_cli.schema.parsing.dates import to_seconds
from resample_cli.schema.parsing.precision import UNROUNDED
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.profile import NumericColumn
from resample_cli.schema.targets.labels import Labels
from resample_cli.utils.arrays import (
    IntArray,
    build_string_array,
    combine_chunks,
    find_max_magnitude,
    to_arrow,
    to_numpy,
)
lazy from resample_cli.schema.split_columns.keys import normalize_keys

MAX_NANOSECOND_TIMESTAMP = 2**63 / 1e9  # in seconds from 1970: the range of int64 nanoseconds


@dataclass(frozen=True)
class OutputTypes:
    """Converts rows of the text table `table` to `schema`: call `take`, then `apply`."""

    table: Table
    schema: pa.Schema
    converters: dict[int, Converter]  # by input column index, for each column of `schema`
    float_columns: dict[int, NumericColumn]  # parsed once, however many outputs take their rows

    def take(self, row_indices: IntArray, column_indices: Sequence[int] | None = None) -> pa.Table:
        """Return the cells at `row_indices` in `column_indices`, by default in all columns.

        Float columns are already parsed, and all others are still text.
        """
        if column_indices is None:
            column_indices = range(len(self.table.names))
        float_indices = [index for index in column_indices if index in self.float_columns]
        text_indices = [index for index in column_indices if index not in self.float_columns]
        float_columns = [self.float_columns[index] for index in float_indices]
        values = np.empty((len(float_columns), len(row_indices)))
        gather_columns([column.scaled_values for column in float_columns], row_indices, values)
        values /= np.array([column.scale_factor for column in float_columns])[:, None]
        cells = {
            index: to_arrow(column_values, ~np.isnan(column_values))
            for index, column_values in zip(float_indices, values, strict=True)
        }
        if text_indices:
            text_columns = self.table.take(row_indices, text_indices).columns
            cells |= zip(text_indices, text_columns, strict=True)
        columns = [cells[index] for index in column_indices]
        return pa.Table.from_arrays(columns, names=[""] * len(columns))

    def convert_rows(self, rows: pa.Table) -> pa.Table:
        """Return `rows`, which have the column types that `take` returns, converted to `schema`."""
        columns = [
            rows.column(index)
            if index in self.float_columns
            else convert(combine_chunks(rows.column(index)))
            for index, convert in self.converters.items()
        ]
        return pa.Table.from_arrays(columns, schema=self.schema)


def infer_output_types(parser: ColumnParser, labels: Labels) -> OutputTypes:
    """Return the output type of each column of `parser`. No type merges two classes of `labels`.

    `parser` must be fitted on the rows of all outputs, because they share one schema.
    """
    table = parser.table
    column_indices = [
        index
        for index, name in enumerate(table.names)
        if name.strip() or not _is_blank_column(table, index)
    ]
    selector = _ConversionSelector(parser, labels)
    selected = get_context().map(
        selector.select_conversion, column_indices, BYTES_PER_CELL * len(table)
    )
    conversions = dict(zip(column_indices, selected, strict=True))
    # In Parquet, one column with nanoseconds gives that unit to all timestamps.
    if any(getattr(conversion.dtype, "unit", "") == "ns" for conversion in conversions.values()):
        conversions = {
            index: _limit_to_nanosecond_range(TextColumn(parser, index), conversion)
            for index, conversion in conversions.items()
        }
    converters = {index: conversion.convert for index, conversion in conversions.items()}
    schema = _build_schema(table, conversions)
    return OutputTypes(table, schema, converters, selector.float_columns)


class _ConversionSelector:
    """Selects each column's conversion from its cells and from the options that name it."""

    def __init__(self, parser: ColumnParser, labels: Labels) -> None:
        def find_columns(names: Iterable[str]) -> set[int]:
            return set(map(parser.table.find_column, names))

        options = parser.options
        self._parser = parser
        self._store = get_context().store
        self._class_names = labels.names
        self._class_index = (
            parser.profile.target_indices[0] if labels.names_are_cell_values else None
        )
        self._category_indices = find_columns(options.category)
        self._passthrough_indices = find_columns(options.carry)
        regression_targets = options.targets[:1] if options.has_ranges else []
        self._continuous_indices = find_columns([*options.number, *regression_targets])
        self._key_indices = find_columns([options.key] if options.key else [])
        self.float_columns: dict[int, NumericColumn] = {}

    def select_conversion(self, index: int) -> Conversion:
        """Return the conversion of the column `index`. Add a float column to `float_columns`."""
        parser = self._parser
        column = TextColumn(parser, index)
        if parser.options.label_separator and index in parser.profile.target_indices:
            # An empty cell is a row without labels, whereas a null would be a missing target.
            return Conversion(pa.string(), to_strings)
        if index in self._category_indices or (
            index in self._passthrough_indices and column.is_altered_by_conversion()
        ):
            return column.build_text_conversion()
        is_class_column = index == self._class_index
        is_continuous = index in self._continuous_indices
        if not is_class_column and (lost_cells := column.describe_lost_cells(is_continuous)):
            name = quote_column_name(parser.table, index)
            issue_warning(
                "written-as-text", t"Column {name} is written as text, to keep {lost_cells}."
            )
            return column.build_text_conversion()
        conversion = column.infer_conversion()
        if is_class_column and not self._is_each_class_distinct(conversion.convert):
            return column.build_text_conversion()
        if index in self._key_indices and not _is_each_key_preserved(column, conversion.convert):
            return column.build_text_conversion()
        if conversion.dtype == pa.float64() and not is_class_column:
            self.float_columns[index] = self._parse_float_column(index, conversion.convert)
        return conversion

    def _is_each_class_distinct(self, convert: Converter) -> bool:
        """Return whether the class names stay distinct under `convert`, unlike 3.1 and 3.10."""
        converted_names = convert(build_string_array(self._class_names))
        return bool(pc.count_distinct(converted_names).as_py() >= len(self._class_names))

    def _parse_float_column(self, index: int, convert: Converter) -> NumericColumn:
        """Return the column `index` from the profile, or else parse it with `convert`."""
        if numeric_column := self._parser.profile.numeric_columns.get(index):
            return numeric_column
        values = to_numpy(convert(self._parser.table.load_column(index)), np.nan)
        return NumericColumn(self._store.store_column(values), UNROUNDED)


def _is_each_key_preserved(column: TextColumn, convert: Converter) -> bool:
    """Return whether `convert` keeps each key's hash, and so its partition in a later run."""
    return bool(normalize_keys(convert(column.cells)).equals(normalize_keys(column.cells)))


def _limit_to_nanosecond_range(column: TextColumn, conversion: Conversion) -> Conversion:
    """Return `conversion`, or one to text if `column` has timestamps that overflow nanoseconds."""
    if pa.types.is_timestamp(conversion.dtype):
        seconds = to_seconds(conversion.convert(column.cells))
        if find_max_magnitude(seconds) >= MAX_NANOSECOND_TIMESTAMP:
            return column.build_text_conversion()
    return conversion


def _build_schema(table: Table, conversions: dict[int, Conversion]) -> pa.Schema:
    """Return the schema of `conversions`. A repeated name gets its column number as a suffix."""
    dtypes_by_name: dict[str, pa.DataType] = {}
    for index, conversion in conversions.items():
        name = table.get_display_name(index)
        while name in dtypes_by_name:
            name += f"_{index + 1}"
        dtypes_by_name[name] = conversion.dtype
    return pa.schema(dtypes_by_name.items())


def _is_blank_column(table: Table, index: int) -> bool:
    """Return whether all cells of the column `index` are blank, as after a trailing delimiter."""
    return bool(match_pattern(to_strings(table.load_column(index)), " *").all())
