"""Statistics of a column's train rows, which the role rules read.

Each is computed for a block of columns at once, so that a wide table needs few Python calls.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from resample_cli.runtime.on_disk import ColumnRef, gather_columns
from resample_cli.schema.parsing.affixes import NO_AFFIX, Affix
from resample_cli.schema.parsing.precision import UNROUNDED, scale_to_integers
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.type_inference import InferredType, ParsedColumn
from resample_cli.schema.roles.thresholds import HEAD_SAMPLE_SIZE, MAX_DISCRETE_VALUES
from resample_cli.utils.arrays import (
    FloatArray,
    count_unique_per_row,
    find_unique,
)
from resample_cli.utils.statistics import compute_medians_and_deviations


class BlockStatistics:
    """Statistics of a block of columns. Each list has one entry per column.

    `values` holds the train rows, with one matrix row per column and NaN for a missing value. It is
    not copied, and `medians_and_deviations` reorders its rows in place.
    """

    def __init__(self, values: FloatArray) -> None:
        self.values = values
        self.missing_counts: list[int] = np.count_nonzero(np.isnan(values), axis=1).tolist()
        self.lows: list[float] = np.fmin.reduce(values, axis=1).tolist()
        self.highs: list[float] = np.fmax.reduce(values, axis=1).tolist()
        head = values[:, :HEAD_SAMPLE_SIZE]
        self.head_distinct_counts: list[int] = count_unique_per_row(head).tolist()

    @cached_property
    def extreme_counts(self) -> list[list[int]]:
        """The number of rows at the minimum, and the number at the maximum."""
        counts = [
            np.count_nonzero(self.values == np.array(extremes)[:, None], axis=1)
            for extremes in (self.lows, self.highs)
        ]
        return list(np.transpose(counts).tolist())

    @cached_property
    def medians_and_deviations(self) -> list[tuple[float, float]]:
        """The median and the standard deviation of the non-missing values."""
        ranges = np.subtract(self.highs, self.lows)
        return compute_medians_and_deviations(self.values, ranges, self.missing_counts)


@dataclass
class ColumnStatistics:
    """Statistics of the train rows of one column. Its numbers are multiplied by `scale_factor`."""

    parser: ColumnParser
    index: int  # in the input table
    name: str
    inferred_type: InferredType
    scaled_values: ColumnRef  # one per input row; category codes for text
    decimal_places: int
    block: BlockStatistics
    block_position: int = 0  # of this column in `block`
    decimal_separator: str = "."
    affix: Affix = NO_AFFIX

    def __post_init__(self) -> None:
        self.low = self.block.lows[self.block_position]
        self.high = self.block.highs[self.block_position]
        self.missing_count = self.block.missing_counts[self.block_position]
        self.present_count = self.block.values.shape[1] - self.missing_count
        self.scale_factor: float = 10.0 ** max(self.decimal_places, 0)
        self.is_integer = self.inferred_type is InferredType.NUMBER and self.decimal_places == 0

    @cached_property
    def present_values(self) -> FloatArray:
        """The non-missing train values, in arbitrary order."""
        values: FloatArray = self.block.values[self.block_position]
        return values[~np.isnan(values)] if self.missing_count else values

    @cached_property
    def distinct_count(self) -> int:
        return len(find_unique(self.present_values))

    @property
    def has_few_values(self) -> bool:
        """Whether the column has at most `MAX_DISCRETE_VALUES`. The head usually spares a sort."""
        return (
            self.block.head_distinct_counts[self.block_position] <= MAX_DISCRETE_VALUES
            and self.distinct_count <= MAX_DISCRETE_VALUES
        )

    def mask_values(self, unscaled_values: Sequence[float]) -> ColumnStatistics:
        """Return the statistics of this column with `unscaled_values` treated as missing."""
        values = self.scaled_values.load_all()
        is_masked = np.isin(values / self.scale_factor, unscaled_values)
        masked = np.where(is_masked, np.nan, values)[None]
        return replace(
            self,
            scaled_values=ColumnRef(masked, 0),
            block=BlockStatistics(masked.take(self.parser.fit_indices, axis=1)),
            block_position=0,
        )


def compute_column_statistics(
    parser: ColumnParser, index: int, parsed: ParsedColumn
) -> ColumnStatistics:
    """Return the statistics, on the fit rows of `parser`, of the column `index` as `parsed`."""
    values = parsed.values[None]
    decimal_places = UNROUNDED
    if parsed.inferred_type is not InferredType.TEXT:
        is_float32 = parser.table.types[index] == pa.float32()
        values, block_decimal_places = scale_to_integers(values, parser.fit_indices, is_float32)
        decimal_places = int(block_decimal_places[0])
    return ColumnStatistics(
        parser,
        index,
        name=parser.table.get_display_name(index),
        inferred_type=parsed.inferred_type,
        scaled_values=ColumnRef(values, 0),
        decimal_places=decimal_places,
        block=BlockStatistics(values.take(parser.fit_indices, axis=1)),
        decimal_separator=parsed.decimal_separator,
        affix=parsed.affix,
    )


def compute_numeric_statistics(
    parser: ColumnParser, indices: Sequence[int]
) -> list[ColumnStatistics | None]:
    """Return the statistics, on `parser`'s fit rows, of the numeric columns `indices` of one type.

    The profile has scaled them by the decimal places of all rows, but held-out rows must not affect
    the fit. An entry is None if the fit rows may need fewer: use `compute_column_statistics` then.
    """
    columns = [parser.profile.numeric_columns[index] for index in indices]
    values = np.empty((len(columns), len(parser.fit_indices)))
    gather_columns([column.scaled_values for column in columns], parser.fit_indices, values)
    head = values[:, :HEAD_SAMPLE_SIZE]
    decimal_places = np.array([column.decimal_places for column in columns])
    uses_last_digit = (np.rint(head / 10) * 10 != head).any(axis=1, where=~np.isnan(head))
    is_confirmed = (decimal_places == 0) | ((decimal_places > 0) & uses_last_digit)
    is_unrounded = decimal_places == UNROUNDED
    if is_unrounded.any():
        _, head_places = scale_to_integers(head[is_unrounded], slice(None), columns[0].is_float32)
        is_confirmed[is_unrounded] = head_places == UNROUNDED
    block = BlockStatistics(values)
    return [
        ColumnStatistics(
            parser,
            index,
            name=parser.table.get_display_name(index),
            inferred_type=InferredType.NUMBER,
            scaled_values=column.scaled_values,
            decimal_places=column.decimal_places,
            block=block,
            block_position=position,
        )
        if is_confirmed[position]
        else None
        for position, (index, column) in enumerate(zip(indices, columns, strict=True))
    ]
