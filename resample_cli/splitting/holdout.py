"""Draws the rows to hold out: stratified by class, by group, or with duplicates together."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.utils.arrays import BoolArray, IntArray
from resample_cli.utils.text import format_count

# A class whose groups all exceed its quota still holds one out with this probability, so that the
# best of many trials can choose between holding out too many of its rows and none.
OVERSHOOT_PROBABILITY = 0.25
MAX_TRIAL_WORK = 2_000_000  # (group, class) pairs that all the trials of one split may visit
CLASS_OVERHEAD = 300  # the fixed cost of a class in one trial, in such pairs
MIN_GROUP_TRIALS = 2
MAX_GROUP_TRIALS = 200
MAX_DUPLICATE_TRIALS = 20  # few are needed, since unique rows correct most of the error
QUOTA_TOLERANCE_DIVISOR = 200  # a trial within 1/200 of each quota ends the search


def compute_class_quotas(
    class_counts: IntArray, fraction: float, exact_total: bool = False
) -> IntArray:
    """Return how many rows of each class to hold out: about `fraction` of its `class_counts`.

    A class of two or more rows is in both partitions. With `exact_total`, the quotas sum to
    `fraction` of all rows, as far as that rule allows.
    """
    rounded = np.rint(fraction * class_counts).clip(1)
    quotas: IntArray = np.minimum(rounded, class_counts - 1).clip(0).astype(int)
    if not exact_total:
        return quotas
    target_total = round(fraction * class_counts.sum())
    while step := int(np.sign(target_total - quotas.sum())):
        is_adjustable = (quotas + step > 0) & (quotas + step < class_counts)
        if not is_adjustable.any():
            break
        # Adjust the class that rounding has moved farthest in the opposite direction.
        remainders = step * (fraction * class_counts - quotas)
        quotas[np.where(is_adjustable, remainders, -np.inf).argmax()] += step
    return quotas


def apportion_quotas(
    labels: IntArray, strata: IntArray, class_quotas: IntArray, rng: Generator
) -> IntArray:
    """Divide each of `class_quotas` among the `strata`, in proportion to the class's rows in each.

    `labels` and `strata` have one code per row. Return the quota of each combination, at index
    `label * stratum_count + stratum`.
    """
    stratum_count = int(strata.max()) + 1
    counts = np.bincount(
        labels.astype(np.int64) * stratum_count + strata,
        minlength=len(class_quotas) * stratum_count,
    )
    cumulative_counts = counts.reshape(-1, stratum_count).cumsum(axis=1)
    class_counts = cumulative_counts[:, -1:].clip(1)
    # Systematic sampling: one random offset per class rounds its cumulative quotas up or down.
    offsets = rng.integers(class_counts)
    cumulative_quotas = (cumulative_counts * class_quotas[:, None] + offsets) // class_counts
    quotas: IntArray = np.diff(cumulative_quotas, axis=1, prepend=0).ravel()
    return quotas


def draw_stratified_holdout(labels: IntArray, quotas: IntArray, rng: Generator) -> BoolArray:
    """Return a mask of `quotas[label]` random rows for each class in `labels`."""
    is_held_out = np.zeros(len(labels), bool)
    order = np.argsort(labels, kind="stable")
    class_ends = np.cumsum(np.bincount(labels, minlength=len(quotas)))
    for class_indices, quota in zip(np.split(order, class_ends[:-1]), quotas, strict=True):
        if quota:
            is_held_out[rng.choice(class_indices, quota, replace=False, shuffle=False)] = True
    return is_held_out


def draw_group_holdout(
    labels: IntArray, groups: IntArray, fraction: float, rng: Generator
) -> BoolArray:
    """Return a mask of the rows of entire `groups`, with about `fraction` of each class.

    It is the random trial with the smallest `_SplitLoss`.
    """
    if groups.min() == groups.max():
        raise DataError(
            t"The {Parameter('group')} column has too few groups to split: 1 group in "
            t"{format_count(len(groups), 'row')}. Choose a column with more distinct values."
        )
    class_counts = np.bincount(labels)
    table = _GroupClassCounts(labels, groups, len(class_counts))

    def compute_loss(is_group_held_out: BoolArray) -> _SplitLoss:
        held_out_counts = table.count_held_out_rows(is_group_held_out)
        return _compute_split_loss(held_out_counts, class_counts, fraction)

    work_per_trial = len(table.row_counts) + CLASS_OVERHEAD * len(class_counts)
    trial_count = int(np.clip(MAX_TRIAL_WORK // work_per_trial, MIN_GROUP_TRIALS, MAX_GROUP_TRIALS))
    trials = (table.draw_groups(fraction, rng) for _ in range(trial_count))
    is_group_held_out = min(trials, key=compute_loss)
    if compute_loss(is_group_held_out).has_empty_partition:
        # Fall back on the one group that has the smallest (group, class) count.
        smallest_group = table.groups[table.row_counts.argmin()]
        is_group_held_out = np.arange(len(is_group_held_out)) == smallest_group
    is_held_out: BoolArray = is_group_held_out[groups]
    return is_held_out


def assign_groups_to_folds(
    labels: IntArray, groups: IntArray, fold_count: int, rng: Generator
) -> IntArray:
    """Return a fold number per row, for `groups` so few that a draw would leave a fold empty.

    In order of decreasing weight, each group goes to the fold with the smallest weight so far.
    Rows are weighted so that each class in `labels` has a total weight of 1.
    """
    group_of_row = np.unique(groups, return_inverse=True)[1]
    group_weights = np.bincount(group_of_row, 1 / np.bincount(labels)[labels])
    fold_weights = np.zeros(fold_count)
    fold_of_group = np.zeros(len(group_weights), int)
    for group in np.lexsort((rng.random(len(group_weights)), -group_weights)):
        fold_of_group[group] = fold_weights.argmin()
        fold_weights[fold_of_group[group]] += group_weights[group]
    return fold_of_group[group_of_row]


def draw_holdout_with_duplicates(
    labels: IntArray, duplicate_ids: IntArray, quotas: IntArray, fraction: float, rng: Generator
) -> BoolArray:
    """Return a mask of about `quotas[label]` rows per class that never separates duplicates.

    About `fraction` of the rows with a repeated id in `duplicate_ids` are drawn first, as groups.
    Unique rows then make each class's count exact, as far as there are enough of them.
    """
    class_counts = np.bincount(labels, minlength=len(quotas))
    is_unique = np.bincount(duplicate_ids)[duplicate_ids] == 1
    unique_counts = np.bincount(labels[is_unique], minlength=len(class_counts))
    is_held_out = np.zeros(len(labels), bool)
    if not is_unique.all():
        groups = duplicate_ids[~is_unique]
        table = _GroupClassCounts(labels[~is_unique], groups, len(class_counts))
        trials = []
        for _ in range(MAX_DUPLICATE_TRIALS):
            is_group_held_out = table.draw_groups(fraction, rng)
            drawn_counts = table.count_held_out_rows(is_group_held_out)
            attainable_counts = quotas.clip(drawn_counts, drawn_counts + unique_counts)
            loss = _compute_split_loss(attainable_counts, class_counts, fraction)
            trials.append((loss, is_group_held_out))
            if (abs(attainable_counts - quotas) <= quotas // QUOTA_TOLERANCE_DIVISOR).all():
                break
        _, is_group_held_out = min(trials, key=lambda trial: trial[0])
        is_held_out[~is_unique] = is_group_held_out[groups]
    remaining_quotas = quotas - np.bincount(labels[is_held_out], minlength=len(class_counts))
    is_held_out[is_unique] = draw_stratified_holdout(
        labels[is_unique], remaining_quotas.clip(0, unique_counts), rng
    )
    if not is_held_out.any() and quotas.any():
        distinct_count = int(np.count_nonzero(np.bincount(duplicate_ids)))
        raise DataError(
            t"Cannot hold out {100 * fraction:.3g}% of the rows with duplicates in one partition: "
            t"the {len(labels):,} rows have {format_count(distinct_count, 'distinct value')}. "
            t"Pass {Parameter('no_group', True)} to let the split separate duplicates."
        )
    return is_held_out


class _SplitLoss(NamedTuple):
    """How far a split is from its target fraction. It compares as a tuple, worst defect first."""

    has_empty_partition: bool
    classes_absent_from_train: int
    classes_absent_from_holdout: int
    squared_error: float  # of the classes' held-out fractions


def _compute_split_loss(
    held_out_counts: IntArray, class_counts: IntArray, fraction: float
) -> _SplitLoss:
    """Return the loss of holding out `held_out_counts` of `class_counts` instead of `fraction`."""
    present_classes = _sort_classes_by_size(class_counts)
    fractions = held_out_counts[present_classes] / class_counts[present_classes]
    return _SplitLoss(
        has_empty_partition=not fractions.any() or bool((fractions == 1).all()),
        classes_absent_from_train=int((fractions == 1).sum()),
        classes_absent_from_holdout=int((fractions == 0).sum()),
        squared_error=float(((fractions - fraction) ** 2).sum()),
    )


def _sort_classes_by_size(class_counts: IntArray) -> list[int]:
    """Return the labels of the classes that have rows, the smallest class first."""
    return [label for label in np.argsort(class_counts, kind="stable") if class_counts[label]]


class _GroupClassCounts:
    """A sparse contingency table: group `groups[i]` has `row_counts[i]` rows of `labels[i]`."""

    def __init__(self, labels: IntArray, groups: IntArray, class_count: int) -> None:
        pair_codes, self.row_counts = np.unique(
            groups.astype(np.int64) * class_count + labels, return_counts=True
        )
        self.groups, self.labels = np.divmod(pair_codes, class_count)
        self._class_counts = np.bincount(labels, minlength=class_count)
        self._entries_by_class = {
            label: np.flatnonzero(self.labels == label)
            for label in _sort_classes_by_size(self._class_counts)
        }

    def draw_groups(self, fraction: float, rng: Generator) -> BoolArray:
        """Return a random mask over group ids that holds out about `fraction` of each class.

        From the smallest class to the largest, each decides on its groups that are still undecided.
        The caller keeps the best of many draws, so some draws overshoot on purpose.
        """
        groups, row_counts = self.groups, self.row_counts
        is_held_out = np.zeros(int(groups[-1]) + 1, bool)
        is_decided = is_held_out.copy()
        # `groups` and `row_counts` have one entry for each pair of a group and a class.
        for label, pair_indices in self._entries_by_class.items():
            held_out_count = row_counts[pair_indices][is_held_out[groups[pair_indices]]].sum()
            shortfall = fraction * self._class_counts[label] - held_out_count
            candidates = rng.permutation(pair_indices[~is_decided[groups[pair_indices]]])
            # A group of over twice the shortfall increases the error, so those come last.
            is_too_large = row_counts[candidates] > 2 * shortfall
            candidates = candidates[np.argsort(is_too_large, kind="stable")]
            cumulative_counts = np.concatenate([[0], np.cumsum(row_counts[candidates])])
            selected_count = int(np.abs(cumulative_counts - shortfall).argmin())
            if rng.random() < OVERSHOOT_PROBABILITY:
                selected_count = max(selected_count, 1)
            is_held_out[groups[candidates[:selected_count]]] = True
            is_decided[groups[pair_indices]] = True
        return is_held_out

    def count_held_out_rows(self, is_group_held_out: BoolArray) -> IntArray:
        """Return each class's number of rows in the groups that `is_group_held_out` marks."""
        held_out_counts = self.row_counts * is_group_held_out[self.groups]
        return np.bincount(self.labels, held_out_counts, len(self._class_counts)).astype(int)
