"""Reads a column of non-negative numbers: sample weights or misclassification costs."""

import numpy as np

from resample_cli.exceptions import DataError
from resample_cli.messages import MessageLike, Parameter
from resample_cli.schema.parsing.cells import format_first_locations, quote_column_name
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.type_inference import MAX_MAGNITUDE, InferredType
from resample_cli.utils.arrays import FloatArray, IntArray
from resample_cli.utils.text import format_count

MIN_WEIGHT = 1 / MAX_MAGNITUDE  # dividing by a smaller weight could overflow, so it counts as 0


def read_weights(parser: ColumnParser, column_index: int) -> FloatArray:
    """Return each row's weight in the column `column_index`. Each fit row must have one."""
    remedy = (
        t"If the column holds no weights, pass it to {Parameter('carry')}, {Parameter('category')} "
        t"or {Parameter('number')} instead of {Parameter('weight')}."
    )
    weights = read_non_negative_column(parser, column_index, parser.fit_indices, "weight", remedy)
    return np.where((weights > 0) & (weights < MIN_WEIGHT), 0, weights)


def read_non_negative_column(
    parser: ColumnParser, column_index: int, row_indices: IntArray, noun: str, remedy: MessageLike
) -> FloatArray:
    """Return each row's number in the column `column_index`, which is 0 or more at `row_indices`.

    Otherwise this raises a `DataError` that calls the values `noun` and ends with `remedy`.
    """
    table = parser.table
    name = quote_column_name(table, column_index)
    parsed = parser.parse_column(column_index, as_number=True)
    if parsed.inferred_type is not InferredType.NUMBER:
        raise DataError(t"Column {name} holds no numbers, so it cannot be the {noun}s. {remedy}")
    invalid_rows = row_indices[~(parsed.values[row_indices] >= 0)]  # NaN is invalid too
    if len(invalid_rows):
        raise DataError(
            t"{table.source_name}: column {name} has a negative or missing {noun} in "
            t"{format_count(len(invalid_rows), 'row')} "
            t"({format_first_locations(table, invalid_rows)}). "
            t"Give each row a {noun} of 0 or more. {remedy}"
        )
    return parsed.values
