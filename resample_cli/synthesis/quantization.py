"""Fits which values a continuous column takes, beyond its range and its decimal places.

The probability that a further real row has an unseen value is about the fraction of train rows
that are singletons, whose value occurs only once (the Good-Turing estimate). A synthetic row should
have an unseen value no more often than that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from resample_cli.runtime.context import compute_block_width
from resample_cli.runtime.on_disk import gather_columns
from resample_cli.schema.parsing.precision import UNROUNDED
from resample_cli.schema.roles.column import NumberColumn
from resample_cli.synthesis.number_format import Rounding
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    iter_runs,
    iter_slices,
    mark_run_starts,
    subsample_evenly,
)

QUANTIZER_SAMPLE_SIZE = 2048  # all of train is counted only if values repeat in so many rows
MIN_SINGLETON_FRACTION = 0.05  # with fewer singletons, a column takes only its train values
MAX_SINGLETON_FRACTION = 0.995  # with more in the sample, a column never snaps to train values
MAX_OFF_STEP_FRACTION = 0.05  # of the values, which may be no multiple of the step size
MIN_UNIQUE_VALUES_FOR_STEP = 10  # fewer values can all be round by coincidence

POINT_MASS_FRACTION = 0.1  # a value in more of the rows, such as the 0 of "no loan", is one
MIN_POINT_MASS_ROWS = 3  # in a small class, two equal values are a coincidence

# Interpolation is simulated between sorted values about as far apart as a row and its neighbor.
SIMULATION_SAMPLE_SIZE = 8192
NEIGHBOR_RANK_FRACTION = 0.02
MIN_NEIGHBOR_RANK_OFFSET = 5
# The simulated fraction of unseen values must exceed the singleton fraction by both margins.
MIN_UNSEEN_EXCESS = 0.03
STANDARD_ERROR_COUNT = 2.5


@dataclass(frozen=True)
class StepSize:
    """The step `10**-decimal_places / divisor`, in a column's scaled values."""

    decimal_places: int
    divisor: int  # 1, or 2 for half a power of ten

    def round_values(self, values: FloatArray) -> FloatArray:
        """Return `values` rounded to the nearest multiple of the step."""
        return np.round(values * self.divisor, self.decimal_places) / self.divisor


# Both lists ascend: from 5 to 10**18, and from 0.0000005 to 1.
INTEGER_STEP_SIZES = [
    StepSize(decimal_places, divisor) for decimal_places in range(-1, -19, -1) for divisor in (2, 1)
]
FLOAT_STEP_SIZES = [
    StepSize(decimal_places, divisor) for decimal_places in range(6, -1, -1) for divisor in (2, 1)
]


@dataclass(frozen=True)
class ValueQuantizer:
    """Snaps the synthetic values of one column to its step size or to its train values."""

    step_size: StepSize | None = None  # nearly all train values are multiples of it
    train_values: FloatArray | None = None  # unique and ascending; None if they rarely repeat
    is_singleton: BoolArray | None = None  # per train value; None if no unseen value is allowed

    @property
    def is_identity(self) -> bool:
        """Whether `quantize_values` returns its input unchanged."""
        return self.step_size is None and self.train_values is None

    def quantize_values(self, values: FloatArray, base_values: FloatArray) -> FloatArray:
        """Return `values` snapped to the nearest train value, or else rounded to the step size.

        A value may stay unseen if its entry in `base_values` is a singleton, so that synthetic
        rows have unseen values as often as real rows do.
        """
        rounded = values if self.step_size is None else self.step_size.round_values(values)
        if self.train_values is None:
            return rounded
        nearest = self.train_values[_find_nearest(self.train_values, values)]
        if self.is_singleton is None:
            return nearest
        has_singleton_base = self.is_singleton[_find_nearest(self.train_values, base_values)]
        return np.where(has_singleton_base, rounded, nearest)

    def describe_rule(self) -> str:
        """Return, for reports, how the column gets its synthetic values."""
        if self.is_identity:
            return "interpolated"
        if self.train_values is None:
            return "interpolated, and rounded to the step size of the real values"
        if self.is_singleton is None:
            return "the nearest real value"
        return "the nearest real value, unless the base row's value is unique"


def fit_quantizers(
    columns: list[NumberColumn], train_indices: IntArray, get_rounding: Callable[[int], Rounding]
) -> list[ValueQuantizer]:
    """Return a quantizer for each of `columns`, fitted on the rows at `train_indices`.

    `get_rounding(i)` returns the rounding of `columns[i]`. It is called only where needed, since
    it may have to infer number formats. A column whose role the user forced is not quantized.
    """
    sample_indices = subsample_evenly(train_indices, QUANTIZER_SAMPLE_SIZE)
    quantizers = []
    for block in iter_slices(len(columns), compute_block_width(len(sample_indices))):
        unquantized_mask = _mark_unquantized_columns(columns[block], sample_indices)
        for position, is_unquantized in enumerate(unquantized_mask, block.start):
            column = columns[position]
            if is_unquantized or column.is_forced:
                quantizers.append(ValueQuantizer())
            else:
                get_column_rounding = partial(get_rounding, position)
                quantizers.append(_fit_quantizer(column, train_indices, get_column_rounding))
    return quantizers


def find_point_masses(values: FloatArray) -> dict[int, FloatArray]:
    """Return the values that fill over `POINT_MASS_FRACTION` of a row of the matrix `values`.

    The result is keyed by row, and omits the rows that have no such value.
    """
    sorted_values = np.sort(values, axis=1)
    sample_count = sorted_values.shape[1]
    offset = max(int(POINT_MASS_FRACTION * sample_count), MIN_POINT_MASS_ROWS - 1)
    # A value occurs more than `offset` times if it equals the one `offset` positions before it.
    is_point_mass = sorted_values[:, offset:] == sorted_values[:, : max(sample_count - offset, 0)]
    return {
        int(row): np.unique(sorted_values[row, offset:][is_point_mass[row]])
        for row in np.flatnonzero(is_point_mass.any(axis=1))
    }


def _mark_unquantized_columns(columns: list[NumberColumn], sample_indices: IntArray) -> list[bool]:
    """Return whether each of `columns` certainly needs no quantizer, from `sample_indices` alone.

    The values of such a column rarely repeat, and are off even the smallest step size. This
    vectorized test spares most measurements the call of `_fit_quantizer`.
    """
    sample = np.empty((len(columns), len(sample_indices)))
    gather_columns([column.values for column in columns], sample_indices, sample)
    sample.sort(axis=1)
    present_counts = np.count_nonzero(~np.isnan(sample), axis=1)
    max_repeated_counts = 2 * np.count_nonzero(sample[:, 1:] == sample[:, :-1], axis=1)
    off_step_counts = np.empty(len(columns))
    for step_size, block in iter_runs(_get_step_sizes(column)[0] for column in columns):
        rounding_errors = np.abs(step_size.round_values(sample[block]) - sample[block])
        off_step_counts[block] = np.count_nonzero(rounding_errors > 0, axis=1)
    rarely_repeats = present_counts - max_repeated_counts > MAX_SINGLETON_FRACTION * present_counts
    is_off_step = off_step_counts > MAX_OFF_STEP_FRACTION * present_counts
    return list((rarely_repeats & is_off_step).tolist())


def _fit_quantizer(
    column: NumberColumn, train_indices: IntArray, get_rounding: Callable[[], Rounding]
) -> ValueQuantizer:
    """Return the quantizer of `column`, chosen by its singleton fraction at `train_indices`."""
    sample = _load_sorted_values(column, subsample_evenly(train_indices, QUANTIZER_SAMPLE_SIZE))
    step_size = _find_step_size(column, sample)
    _, sample_counts = _count_unique_values(sample)
    if _compute_singleton_fraction(sample_counts) > MAX_SINGLETON_FRACTION:
        return ValueQuantizer(step_size)
    sorted_values = _load_sorted_values(column, train_indices)
    unique_values, counts = _count_unique_values(sorted_values)
    singleton_fraction = _compute_singleton_fraction(counts)
    if singleton_fraction < MIN_SINGLETON_FRACTION:
        return ValueQuantizer(step_size, unique_values)
    if _has_excess_unseen_values(
        sorted_values, unique_values, singleton_fraction, step_size, get_rounding()
    ):
        return ValueQuantizer(step_size, unique_values, is_singleton=counts == 1)
    return ValueQuantizer(step_size)


def _get_step_sizes(column: NumberColumn) -> list[StepSize]:
    """Return the step sizes that are coarser than the precision of `column`, ascending."""
    return FLOAT_STEP_SIZES if column.decimal_places == UNROUNDED else INTEGER_STEP_SIZES


def _find_step_size(column: NumberColumn, sorted_values: FloatArray) -> StepSize | None:
    """Return the largest step size that divides nearly all `sorted_values` of `column`, or None.

    Point masses are ignored, or a column that is mostly 0 would fit every step size.
    """
    point_masses = find_point_masses(sorted_values[None]).get(0, np.empty(0))
    values = sorted_values[~np.isin(sorted_values, point_masses)]
    if np.count_nonzero(mark_run_starts(values)) < MIN_UNIQUE_VALUES_FOR_STEP:
        return None
    largest = None
    for step_size in _get_step_sizes(column):
        if np.mean(step_size.round_values(values) != values) >= MAX_OFF_STEP_FRACTION:
            break
        largest = step_size
    return largest


def _has_excess_unseen_values(
    sorted_values: FloatArray,
    unique_values: FloatArray,
    singleton_fraction: float,
    step_size: StepSize | None,
    rounding: Rounding,
) -> bool:
    """Return whether interpolation gives unseen values more often than `singleton_fraction`.

    It interpolates between nearby `sorted_values`, applies `step_size` and `rounding`, and counts
    the results that are not among `unique_values`.
    """
    row_count = len(sorted_values)
    standard_error = np.sqrt(2 * singleton_fraction * (1 - singleton_fraction) / row_count)
    max_unseen = singleton_fraction + MIN_UNSEEN_EXCESS + STANDARD_ERROR_COUNT * standard_error
    rank_offset = max(int(NEIGHBOR_RANK_FRACTION * row_count), MIN_NEIGHBOR_RANK_OFFSET)
    if max_unseen >= 1 or row_count <= rank_offset:
        return False
    ranks = subsample_evenly(np.arange(row_count - rank_offset), SIMULATION_SAMPLE_SIZE)
    lower = sorted_values[ranks]
    upper = sorted_values[ranks + rank_offset]
    # Multiples of the golden ratio cover (0, 1) evenly, and are never round numbers.
    fractions = np.arange(1, len(lower) + 1) * (5**0.5 - 1) / 2 % 1
    interpolated = lower + fractions * (upper - lower)
    if step_size is not None:
        interpolated = step_size.round_values(interpolated)
    interpolated = rounding.round_values(interpolated)
    is_unseen = unique_values[_find_nearest(unique_values, interpolated)] != interpolated
    return bool(np.mean(is_unseen) > max_unseen)


def _load_sorted_values(column: NumberColumn, row_indices: IntArray) -> FloatArray:
    """Return the values of `column` at `row_indices`, sorted and without NaN."""
    values: FloatArray = column.values.take(row_indices)
    return np.sort(values[~np.isnan(values)])


def _count_unique_values(sorted_values: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the unique values among `sorted_values`, and how often each occurs."""
    starts = np.flatnonzero(mark_run_starts(sorted_values))
    return sorted_values[starts], np.diff(starts, append=len(sorted_values))


def _compute_singleton_fraction(value_counts: IntArray) -> float:
    """Return the fraction of rows whose value occurs once in `value_counts`, or 1 with no rows."""
    if not len(value_counts):
        return 1.0
    return float(np.count_nonzero(value_counts == 1) / value_counts.sum())


def _find_nearest(sorted_values: FloatArray, queries: FloatArray) -> IntArray:
    """Return the index of the entry of `sorted_values` that is nearest to each of `queries`."""
    midpoints = sorted_values[:-1] / 2 + sorted_values[1:] / 2  # halved first, to avoid overflow
    return np.searchsorted(midpoints, queries)
