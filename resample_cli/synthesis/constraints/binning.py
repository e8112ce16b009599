"""Finds the columns that bin a continuous column, as an age group bins an age."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from resample_cli.schema.roles.column import FeatureColumn, gather_scaled_values
from resample_cli.synthesis.constraints.base import MAX_SEARCHED_COLUMNS, Constraint
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    count_unique_per_row,
    mark_run_starts,
    subsample_evenly,
)

BINNING_SAMPLE_SIZE = 256  # rows that rule out most pairs before all of train is sorted
MAX_BINS_PER_CATEGORY = 1.5  # a binary column that marks a middle range has three bins
# Independent columns would have at least this many times as many bins as a binning has.
MIN_BIN_REDUCTION = 3


@dataclass(frozen=True)
class Binning(Constraint):
    """The first feature stays in its base row's bin, and the second, the bin's label, is copied."""

    bin_lows: FloatArray  # the smallest train value in each bin, ascending
    bin_highs: FloatArray

    def repair_values(self, values: FloatArray, base_values: FloatArray) -> None:
        """Clip `values` to the bins of `base_values`, and copy the bins' labels, in place."""
        continuous_index, label_index = self.feature_indices
        values[continuous_index] = self._clip_to_base_bins(values, base_values)
        values[label_index] = base_values[label_index]

    def mark_violations(self, values: FloatArray, base_values: FloatArray) -> BoolArray:
        """Return whether each row in `values` has another bin or label than in `base_values`."""
        continuous_index, label_index = self.feature_indices
        clipped = self._clip_to_base_bins(values, base_values)
        # Unlike `!=`, these comparisons are false for a missing value.
        is_violated: BoolArray = np.abs(clipped - values[continuous_index]) > 0
        is_violated |= np.abs(values[label_index] - base_values[label_index]) > 0
        return is_violated

    def _clip_to_base_bins(self, values: FloatArray, base_values: FloatArray) -> FloatArray:
        """Return the continuous feature of `values`, clipped to each base row's bin."""
        index = self.feature_indices[0]
        bins = (np.searchsorted(self.bin_lows, base_values[index], side="right") - 1).clip(0)
        clipped: FloatArray = values[index].clip(self.bin_lows[bins], self.bin_highs[bins])
        return clipped


def find_binnings(
    columns: Sequence[FeatureColumn],
    continuous_indices: list[int],
    label_indices: list[int],
    train_indices: IntArray,
) -> list[Binning]:
    """Return each pair of `columns` of which one bins the other in the rows at `train_indices`.

    The binned column is one of `continuous_indices`, and its label one of `label_indices`. With
    the rows sorted by the first, the second must change only a few times.
    """
    if len(continuous_indices) > MAX_SEARCHED_COLUMNS:
        return []
    sample_indices = subsample_evenly(train_indices, BINNING_SAMPLE_SIZE)
    labels = gather_scaled_values([columns[index] for index in label_indices], sample_indices)
    category_counts = count_unique_per_row(labels)
    has_few_categories = MIN_BIN_REDUCTION * category_counts < len(sample_indices)
    label_indices = list(compress(label_indices, has_few_categories))
    labels = labels[has_few_categories]
    if not 0 < len(continuous_indices) * len(label_indices) <= MAX_SEARCHED_COLUMNS**2:
        return []
    max_bin_counts = MAX_BINS_PER_CATEGORY * category_counts[has_few_categories].clip(2)
    binnings = []
    for continuous_index in continuous_indices:
        sample = columns[continuous_index].values.take(sample_indices)
        order = np.argsort(sample)[: np.count_nonzero(~np.isnan(sample))]  # NaN sorts last
        change_counts = np.count_nonzero(np.abs(np.diff(labels[:, order])) > 0, axis=1)
        is_candidate = change_counts < max_bin_counts
        is_candidate &= MIN_BIN_REDUCTION * change_counts < len(order)
        for label_index in compress(label_indices, is_candidate):
            if label_index == continuous_index:
                continue
            pair = [columns[continuous_index], columns[label_index]]
            if bin_bounds := _find_bin_bounds(*gather_scaled_values(pair, train_indices)):
                binnings.append(Binning([continuous_index, label_index], *bin_bounds))
    return binnings


def _find_bin_bounds(
    values: FloatArray, labels: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """Return the lowest and highest of `values` in each bin, or None if `labels` do not bin them.

    A bin is a run of equal `labels` when the rows are sorted by `values`.
    """
    is_complete = ~np.isnan(values + labels)
    order = np.argsort(values[is_complete])
    values = values[is_complete][order]
    labels = labels[is_complete][order]
    bin_starts = np.flatnonzero(mark_run_starts(labels))
    category_sizes = np.unique(labels, return_counts=True)[1]
    # The expected number of label changes if the labels were independent of the values.
    expected_under_null = len(labels) - np.square(category_sizes).sum() / max(len(labels), 1)
    max_bin_count = min(
        MAX_BINS_PER_CATEGORY * len(category_sizes), expected_under_null / MIN_BIN_REDUCTION
    )
    if not 1 < len(bin_starts) <= max_bin_count:
        return None
    if not mark_run_starts(values)[bin_starts].all():  # one value has two labels
        return None
    return values[bin_starts], values[np.append(bin_starts[1:], len(values)) - 1]
