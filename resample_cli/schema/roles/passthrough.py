"""Parses passthrough columns, which are in no distance but can constrain a synthetic row."""

from collections.abc import Sequence

import numpy as np

from resample_cli.exceptions import DataError
from resample_cli.io.strings import is_opaque_type
from resample_cli.options.table import WEIGHT_COLUMN_NAME
from resample_cli.runtime.context import get_context
from resample_cli.schema.parsing.dates import is_date_text
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.type_inference import InferredType
from resample_cli.schema.roles import thresholds
from resample_cli.schema.roles.column import Column, NumberColumn, Role
from resample_cli.schema.roles.statistics import compute_column_statistics
from resample_cli.utils.arrays import has_string_values
from resample_cli.utils.numerals import is_number_text


def select_passthrough_columns(columns: Sequence[Column], parser: ColumnParser) -> list[Column]:
    """Return the first scalar passthrough `columns` of the table of `parser`.

    Weights are left out, since a sampler may change them.
    """
    table = parser.table
    weight_indices = set(table.find_matching_columns(WEIGHT_COLUMN_NAME))
    if parser.options.weight is not None:
        weight_indices.add(table.find_column(parser.options.weight))
    return [
        column
        for column in columns
        if column.role is Role.PASSTHROUGH
        and column.index not in weight_indices
        and not is_opaque_type(table.types[column.index])
    ][: thresholds.MAX_PASSTHROUGH_COUNT]


def parse_passthrough_numbers(
    columns: Sequence[Column], parser: ColumnParser
) -> list[NumberColumn]:
    """Return the passthrough `columns` whose numbers or dates vary in the fit rows of `parser`."""
    selected = select_passthrough_columns(columns, parser)
    return list(filter(None, (_parse_as_numbers(column, parser) for column in selected)))


def _parse_as_numbers(column: Column, parser: ColumnParser) -> NumberColumn | None:
    """Return `column` with its values, or None unless it holds numbers or dates that vary."""
    if _has_only_text(column.index, parser):
        return None
    try:
        parsed = parser.parse_column(column.index)
    except DataError:  # passthrough is the remedy for a column that cannot be parsed
        return None
    if parsed.inferred_type not in (InferredType.NUMBER, InferredType.DATE):
        return None
    if np.isnan(parsed.values[parser.fit_indices]).all():
        return None
    statistics = compute_column_statistics(parser, column.index, parsed)
    if statistics.low == statistics.high:
        return None
    return NumberColumn(
        column.index,
        column.name,
        column.role,
        column.reason,
        missing_count=statistics.missing_count,
        values=get_context().store.store_column(statistics.scaled_values.load_all()),
        low=statistics.low,
        high=statistics.high,
        median=statistics.low,  # `median` and `scale` only matter in distances
        scale=1,
        decimal_places=statistics.decimal_places,
        is_date=parsed.inferred_type is InferredType.DATE,
    )


def _has_only_text(index: int, parser: ColumnParser) -> bool:
    """Return whether a sample of column `index` has no number or date, which spares parsing it."""
    if not has_string_values(parser.table.types[index]) or parser.options.time_format:
        return False
    return not any(
        is_number_text(cell) or is_date_text(cell) for cell in parser.sample_strings(index)
    )
