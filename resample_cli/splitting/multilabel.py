"""Balances a multilabel split, so that about the same fraction of every label is held out.

The initial split is stratified by each row's rarest label, which is the first step of iterative
stratification (Sechidis et al. 2011). A local search then corrects the more frequent labels, by
moving groups of rows between the partitions, singly or in swaps.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from resample_cli.splitting.holdout import compute_class_quotas
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray

CANDIDATE_SAMPLE_SIZE = 192  # groups per partition and round: the cost is its square
MAX_ROUNDS = 200
MAX_ROUNDS_WITHOUT_CHANGE = 3
ROW_COUNT_WEIGHT = 2  # of an error in the number of held-out rows, where a label's has weight 1
MAX_MEAN_SIZE_FOR_EQUAL_WEIGHTS = 1.5  # rows per group
LABEL_COUNT_TOLERANCE = 1.5  # in rows: a label may miss its quota by one
EPSILON = 1e-9  # a smaller weighted count is a rounding error


class LabelSets(NamedTuple):
    """A sparse multilabel target: input row `rows[i]` has the label `names[codes[i]]`."""

    names: list[str]
    row_indices: IntArray
    codes: IntArray

    def count_labels(self, row_indices: IntArray, input_row_count: int) -> IntArray:
        """Return how often each label occurs among `row_indices`, which may repeat."""
        multiplicities = np.bincount(row_indices, minlength=input_row_count)[self.row_indices]
        return np.bincount(self.codes, multiplicities, len(self.names)).astype(int)


def balance_label_counts(
    is_held_out: BoolArray,
    group_ids: IntArray,
    label_pairs: tuple[IntArray, IntArray],
    fraction: float,
    rng: Generator,
) -> BoolArray:
    """Return the row mask `is_held_out`, changed to hold out about `fraction` of each label.

    `label_pairs` has the row index and the label code of each label that a row has. Rows with equal
    `group_ids` stay together. If a partition would become empty, the mask is returned unchanged.
    """
    pair_rows, pair_labels = label_pairs
    row_count = len(is_held_out)
    label_counts = np.bincount(pair_labels)
    group_sizes = np.bincount(group_ids)

    # The number of rows is balanced as one more label, the last, which every row has.
    quotas = np.append(compute_class_quotas(label_counts, fraction), round(fraction * row_count))
    weights = np.append(np.ones(len(label_counts)), ROW_COUNT_WEIGHT)
    if group_sizes.mean() > MAX_MEAN_SIZE_FOR_EQUAL_WEIGHTS:
        # Groups leave larger errors, and an error of a few rows matters more in a rare label.
        weights /= np.sqrt(np.append(label_counts, row_count).clip(1))
    matrix = _GroupLabelMatrix(
        groups=np.concatenate([group_ids[pair_rows], group_ids]),
        labels=np.concatenate([pair_labels, np.full(row_count, len(label_counts))]),
        label_weights=weights,
    )

    is_group_held_out = np.zeros(len(group_sizes), bool)
    is_group_held_out[group_ids[is_held_out]] = True
    excess = matrix.sum_groups(is_group_held_out) - quotas * weights
    rounds_without_change = 0
    for _ in range(MAX_ROUNDS):
        is_balanced = (
            np.abs(excess / weights).max() < LABEL_COUNT_TOLERANCE and abs(excess[-1]) < EPSILON
        )
        if is_balanced or rounds_without_change == MAX_ROUNDS_WITHOUT_CHANGE:
            break
        removal_gains = matrix.multiply_vector(excess)
        removable = _sample_candidates(np.flatnonzero(is_group_held_out), removal_gains, rng)
        addable = _sample_candidates(np.flatnonzero(~is_group_held_out), -removal_gains, rng)
        removed, added = _select_swaps(matrix.to_dense(removable), matrix.to_dense(addable), excess)
        is_group_held_out[removable[removed]] = False
        is_group_held_out[addable[added]] = True
        rounds_without_change = 0 if removed or added else rounds_without_change + 1
    balanced: BoolArray = is_group_held_out[group_ids]
    return balanced if 0 < balanced.sum() < row_count else is_held_out


class _GroupLabelMatrix:
    """A sparse matrix of weighted label counts, with a row per group and a column per label.

    Each pair of `groups[i]` and `labels[i]` adds that label's weight to its cell.
    """

    def __init__(self, groups: IntArray, labels: IntArray, label_weights: FloatArray) -> None:
        self._groups = groups
        self._labels = labels
        self._label_weights = label_weights

    def sum_groups(self, is_selected: BoolArray) -> FloatArray:
        """Return the weighted count of each label in the groups that `is_selected` marks."""
        selected_labels = self._labels[is_selected[self._groups]]
        counts = np.bincount(selected_labels, minlength=len(self._label_weights))
        weighted_counts: FloatArray = counts * self._label_weights
        return weighted_counts

    def multiply_vector(self, vector: FloatArray) -> FloatArray:
        """Return each group's dot product with `vector`, which has one entry per label."""
        return np.bincount(self._groups, (vector * self._label_weights)[self._labels]).astype(float)

    def to_dense(self, group_ids: IntArray) -> FloatArray:
        """Return the matrix rows of `group_ids`, followed by a row of zeros for "no group"."""
        label_count = len(self._label_weights)
        dense_row_of_group = np.full(self._groups.max() + 1, -1)
        dense_row_of_group[group_ids] = np.arange(len(group_ids))
        dense_rows = dense_row_of_group[self._groups]
        is_selected = dense_rows >= 0
        flat_indices = dense_rows[is_selected] * label_count + self._labels[is_selected]
        counts = np.bincount(flat_indices, minlength=(len(group_ids) + 1) * label_count)
        dense: FloatArray = counts.reshape(-1, label_count) * self._label_weights
        return dense


def _sample_candidates(group_ids: IntArray, gains: FloatArray, rng: Generator) -> IntArray:
    """Return up to `CANDIDATE_SAMPLE_SIZE` of `group_ids`: half by `gains`, and half at random."""
    if len(group_ids) <= CANDIDATE_SAMPLE_SIZE:
        return group_ids
    half_size = CANDIDATE_SAMPLE_SIZE // 2
    shuffled = rng.permutation(group_ids)
    largest_gains = np.argpartition(-gains[shuffled], half_size)[:half_size]
    return np.union1d(shuffled[largest_gains], shuffled[:half_size])


def _select_swaps(
    removable: FloatArray, addable: FloatArray, excess: FloatArray
) -> tuple[list[int], list[int]]:
    """Greedily swap groups while that lowers the squared norm of `excess`, updating it in place.

    `removable` and `addable` have the label counts of held-out groups and of train groups. The last
    row of each is zero, so a swap with it moves one group. Return the indices used from each.
    """
    # A swap of r for a changes |excess|^2 by |a - r|^2 - 2 r.excess + 2 a.excess.
    squared_steps = np.square(removable).sum(axis=1)[:, None] + np.square(addable).sum(axis=1)
    squared_steps -= 2 * removable @ addable.T
    removed: list[int] = []
    added: list[int] = []
    while True:
        changes = squared_steps - 2 * (removable @ excess)[:, None] + 2 * (addable @ excess)
        removed_index, added_index = divmod(int(changes.argmin()), len(addable))
        if changes[removed_index, added_index] > -EPSILON:
            return removed, added
        excess += addable[added_index] - removable[removed_index]
        # A group moves at most once, but the rows of zeros stay available.
        if removed_index < len(removable) - 1:
            removed.append(removed_index)
            squared_steps[removed_index] = np.inf
        if added_index < len(addable) - 1:
            added.append(added_index)
            squared_steps[:, added_index] = np.inf
