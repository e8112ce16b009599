"""Splits rows into train, validation and test partitions or into folds, as index arrays."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.splitting.holdout import (
    apportion_quotas,
    assign_groups_to_folds,
    compute_class_quotas,
    draw_group_holdout,
    draw_holdout_with_duplicates,
    draw_stratified_holdout,
)
from resample_cli.splitting.multilabel import LabelSets, balance_label_counts
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray, find_unique, mark_run_starts
from resample_cli.utils.hashing import HashArray, mix_hashes
from resample_cli.utils.random_streams import RandomStream, create_rng
from resample_cli.utils.text import format_count

Fold = tuple[IntArray, IntArray]  # the train indices and the held-out indices, each ascending


class ExclusionReason(StrEnum):
    """Why a row is in no partition. The values appear in the JSON report."""

    NO_LABEL = "no label"
    GAP = "in the gap before a cut"
    SEEN_GROUP = "after a cut, in a group seen before it"


@dataclass(frozen=True)
class SplitIndices:
    """The ascending row indices of each partition. Every input row is in exactly one array."""

    train: IntArray
    valid: IntArray
    test: IntArray
    excluded: dict[ExclusionReason, IntArray] = field(default_factory=dict)

    @property
    def by_name(self) -> dict[str, IntArray]:
        return {"train": self.train, "valid": self.valid, "test": self.test}


class _Holdout(NamedTuple):
    """The row indices of a two-way split, and those that it excludes from both partitions."""

    train: IntArray
    held_out: IntArray
    excluded: dict[ExclusionReason, IntArray]


@dataclass(frozen=True)
class Splitter:
    """Splits rows at random and stratified by `labels`, unless another field constrains the split.

    Each array has one entry per input row.
    """

    labels: IntArray  # class codes; a negative one marks an unlabeled row
    groups: IntArray | None = None  # rows of one group stay in one partition
    times: FloatArray | None = None  # the latest rows are held out
    duplicate_ids: IntArray | None = None  # equal for duplicates; groups, times or keys override it
    keys: HashArray | None = None  # a row's hash alone determines its partition
    strata: IntArray | None = None  # codes to stratify by within each class
    gap: float = 0.0  # the duration to exclude before a cutoff, in the unit of `times`
    label_sets: LabelSets | None = None  # a multilabel target, each label of which is stratified

    def split_rows(
        self, test_size: float, valid_size: float, seed: int, test_from: float | None = None
    ) -> SplitIndices:
        """Return the train, validation and test indices.

        `test_size` and `valid_size` are fractions of all labeled rows or, above 1, row counts.
        `test_from` is a cutoff in `times` that replaces `test_size`. The test partition does not
        depend on `valid_size`.
        """
        indices = np.flatnonzero(self.labels >= 0)
        if self.keys is not None:
            test, valid = _split_by_key(indices, self.keys[indices], test_size, valid_size)
        else:
            test = self._hold_out_test(indices, test_size, test_from, seed)
            valid = self._hold_out_validation(test.train, valid_size, len(indices), seed)
        excluded = {ExclusionReason.NO_LABEL: np.flatnonzero(self.labels < 0), **test.excluded}
        for reason, more_indices in valid.excluded.items():
            excluded[reason] = np.union1d(excluded.get(reason, more_indices), more_indices)
        return SplitIndices(valid.train, valid.held_out, test.held_out, excluded)

    def build_repeated_folds(
        self, indices: IntArray, fold_count: int, seed: int, repeats: int = 1
    ) -> list[list[Fold]]:
        """Return `repeats` lists of `fold_count` folds of the rows at `indices`."""
        rng = create_rng(seed, RandomStream.FOLDS)
        return [self.build_folds(indices, fold_count, rng, repeat) for repeat in range(repeats)]

    def build_folds(
        self, indices: IntArray, fold_count: int, rng: Generator, repeat: int = 0
    ) -> list[Fold]:
        """Return `fold_count` cross-validation folds of the rows at the ascending `indices`.

        Folds by key do not use `rng`, so the number of the `repeat` varies them. With fewer groups
        than folds, some folds hold out no row.
        """
        if self.times is not None:
            return self._build_time_folds(indices, fold_count)
        fold_of_row: IntArray
        if self.keys is not None:
            fold_of_row = _assign_folds_by_key(self.keys[indices], fold_count, repeat)
        elif self._grouping_ids is None and self.label_sets is None:
            fold_of_row = self._assign_stratified_folds(indices, fold_count, rng)
        else:
            fold_of_row = self._assign_folds_by_holdout(indices, fold_count, rng)
        return [
            (indices[fold_of_row != fold], indices[fold_of_row == fold])
            for fold in range(fold_count)
        ]

    def draw_bootstrap(self, indices: IntArray, rng: Generator) -> Fold:
        """Return the distinct in-bag and the out-of-bag `indices` of a bootstrap over groups."""
        group_ids = self.get_group_ids(indices)
        is_drawn = np.zeros(group_ids.max() + 1, bool)
        is_drawn[rng.integers(len(is_drawn), size=len(is_drawn))] = True
        return indices[is_drawn[group_ids]], indices[~is_drawn[group_ids]]

    def get_group_ids(self, indices: IntArray) -> IntArray:
        """Return consecutive ids from 0 for `indices`, equal for rows that must stay together."""
        ids = self._grouping_ids
        return np.unique(indices if ids is None else ids[indices], return_inverse=True)[1]

    def take(self, indices: IntArray) -> Splitter:
        """Return a splitter of the rows at `indices`, which keeps the same rows together.

        An index may repeat, as for synthetic rows of one base row. Its repeats stay together too.
        """
        if self.groups is not None:
            return Splitter(self.labels[indices], groups=self.groups[indices])
        return Splitter(self.labels[indices], duplicate_ids=self.get_group_ids(indices))

    def with_labels(self, source_indices: IntArray, labels: IntArray) -> Splitter:
        """Return a splitter of new rows with `labels`, grouped like their `source_indices`."""
        if self.groups is not None:
            return Splitter(labels, groups=self.groups[source_indices])
        group_ids = self.get_group_ids(source_indices)
        has_duplicates = group_ids.max() + 1 < len(group_ids)
        return Splitter(labels, duplicate_ids=group_ids if has_duplicates else None)

    @property
    def _grouping_ids(self) -> IntArray | None:
        """Ids that are equal for rows that must stay together, or None if rows are independent."""
        candidates = (self.groups, self.keys, self.duplicate_ids)
        return next((ids for ids in candidates if ids is not None), None)

    def _hold_out_test(
        self, indices: IntArray, test_size: float, test_from: float | None, seed: int
    ) -> _Holdout:
        """Split off the test rows: those from the time `test_from` on, or else `test_size`."""
        if test_from is not None:
            return self._split_at_time(indices, test_from)
        if not test_size:
            return _Holdout(indices, indices[:0], {})
        is_row_count = test_size > 1
        fraction = test_size / len(indices) if is_row_count else test_size
        rng = create_rng(seed, RandomStream.SPLIT)
        return self._hold_out_fraction(indices, fraction, rng, exact_total=is_row_count)

    def _hold_out_validation(
        self, indices: IntArray, valid_size: float, labeled_count: int, seed: int
    ) -> _Holdout:
        """Split off `valid_size`, which is a row count or a fraction of `labeled_count`."""
        if not (valid_size and len(indices)):
            return _Holdout(indices, indices[:0], {})
        is_row_count = valid_size > 1
        valid_count = valid_size if is_row_count else valid_size * labeled_count
        fraction = min(valid_count / len(indices), 1)
        rng = create_rng(seed, RandomStream.SPLIT, 1)
        return self._hold_out_fraction(indices, fraction, rng, exact_total=is_row_count)

    def _hold_out_fraction(
        self, indices: IntArray, fraction: float, rng: Generator, exact_total: bool = False
    ) -> _Holdout:
        """Split off about `fraction` of `indices`: the latest rows, or else a stratified draw."""
        if self.times is not None:
            return self._split_at_time(indices, _find_time_cutoff(self.times[indices], fraction))
        is_held_out = self._draw_holdout_mask(indices, fraction, rng, exact_total)
        if self.label_sets is not None:
            label_pairs = self._collect_label_pairs(indices, self.label_sets)
            is_held_out = balance_label_counts(
                is_held_out, self.get_group_ids(indices), label_pairs, fraction, rng
            )
        return _Holdout(indices[~is_held_out], indices[is_held_out], {})

    def _draw_holdout_mask(
        self, indices: IntArray, fraction: float, rng: Generator, exact_total: bool
    ) -> BoolArray:
        """Mark `fraction` of `indices` by class and stratum, separating no group or duplicates."""
        joint_strata = self._compute_joint_strata(indices)
        if self.groups is not None:
            return draw_group_holdout(joint_strata, self.groups[indices], fraction, rng)
        quotas = compute_class_quotas(np.bincount(self.labels[indices]), fraction, exact_total)
        if self.strata is not None:
            quotas = apportion_quotas(self.labels[indices], self.strata[indices], quotas, rng)
        if self.duplicate_ids is None:
            return draw_stratified_holdout(joint_strata, quotas, rng)
        duplicate_ids = self.duplicate_ids[indices]
        return draw_holdout_with_duplicates(joint_strata, duplicate_ids, quotas, fraction, rng)

    def _compute_joint_strata(self, indices: IntArray) -> IntArray:
        """Return a code for the combination of class and stratum of each row at `indices`."""
        if self.strata is None:
            return self.labels[indices]
        strata = self.strata[indices]
        stratum_count = int(strata.max()) + 1
        codes: IntArray = self.labels[indices].astype(np.int64) * stratum_count + strata
        return codes

    def _collect_label_pairs(
        self, indices: IntArray, label_sets: LabelSets
    ) -> tuple[IntArray, IntArray]:
        """Return a position in `indices` and a label code for each label that those rows have.

        Each stratum counts as one more label.
        """
        position_of_row = np.full(len(self.labels), -1)
        position_of_row[indices] = np.arange(len(indices))
        positions = position_of_row[label_sets.row_indices]
        is_selected = positions >= 0
        positions, codes = positions[is_selected], label_sets.codes[is_selected]
        if self.strata is not None:
            positions = np.append(positions, position_of_row[indices])
            codes = np.append(codes, len(label_sets.names) + self.strata[indices])
        return positions, codes

    def _split_at_time(self, indices: IntArray, cutoff: float) -> _Holdout:
        """Hold out the rows from the time `cutoff` on.

        Rows within `gap` before the cutoff are excluded, as are later rows of a group in train.
        """
        assert self.times is not None
        is_later = self.times[indices] >= cutoff
        is_train = self.times[indices] < cutoff - self.gap
        is_seen_group = np.zeros(len(indices), bool)
        if self.groups is not None:
            is_seen_group = is_later & np.isin(self.groups[indices], self.groups[indices[is_train]])
        excluded = {
            ExclusionReason.GAP: indices[~is_later & ~is_train],
            ExclusionReason.SEEN_GROUP: indices[is_seen_group],
        }
        return _Holdout(indices[is_train], indices[is_later & ~is_seen_group], excluded)

    def _build_time_folds(self, indices: IntArray, fold_count: int) -> list[Fold]:
        """Return expanding-window folds, the earliest first, as `TimeSeriesSplit` does.

        The rows form `fold_count + 1` periods, and each fold trains on those before its own.
        """
        assert self.times is not None
        folds = []
        for period_count in range(fold_count + 1, 1, -1):
            cutoff = _find_time_cutoff(self.times[indices], 1 / period_count)
            holdout = self._split_at_time(indices, cutoff)
            folds.append((holdout.train, holdout.held_out))
            indices = indices[self.times[indices] < cutoff]
        return folds[::-1]

    def _assign_stratified_folds(
        self, indices: IntArray, fold_count: int, rng: Generator
    ) -> IntArray:
        """Return a fold number per index, in rotation over the shuffled rows of each stratum."""
        order = rng.permutation(len(indices))
        order = order[np.argsort(self._compute_joint_strata(indices)[order], kind="stable")]
        fold_of_row = np.zeros(len(indices), int)
        fold_of_row[order] = np.arange(len(indices)) % fold_count
        return fold_of_row

    def _assign_folds_by_holdout(
        self, indices: IntArray, fold_count: int, rng: Generator
    ) -> IntArray:
        """Return a fold number per index, by holding out one fold at a time from the remainder."""
        grouping_ids = self._grouping_ids
        if grouping_ids is None:
            grouping_ids = np.arange(len(self.labels))
        fold_of_row = np.zeros(len(indices), int)  # fold 0 is the remainder
        for fold in range(fold_count - 1, 0, -1):
            remaining = indices[fold_of_row == 0]
            has_several_groups = np.ptp(grouping_ids[remaining]) > 0
            if has_several_groups:
                held_out = self._hold_out_fraction(remaining, 1 / (fold + 1), rng).held_out
                fold_of_row[np.searchsorted(indices, held_out)] = fold
        if len(find_unique(fold_of_row)) == fold_count:
            return fold_of_row
        return assign_groups_to_folds(self.labels[indices], grouping_ids[indices], fold_count, rng)


def _split_by_key(
    indices: IntArray, keys: HashArray, test_fraction: float, valid_fraction: float
) -> tuple[_Holdout, _Holdout]:
    """Return the test split of `indices` by their hashed `keys`, and the validation split."""
    # The top 53 bits, which a float64 holds exactly, as a number in [0, 1).
    uniforms = (keys >> np.uint64(11)) / 2.0**53
    is_test = uniforms < test_fraction
    is_test_or_valid = uniforms < test_fraction + valid_fraction
    return (
        _Holdout(indices[~is_test], indices[is_test], {}),
        _Holdout(indices[~is_test_or_valid], indices[is_test_or_valid & ~is_test], {}),
    )


def _assign_folds_by_key(keys: HashArray, fold_count: int, repeat: int) -> IntArray:
    """Return each of the hashed `keys` modulo `fold_count`. A later `repeat` rehashes them."""
    if repeat:
        keys = mix_hashes(keys, repeat) >> np.uint64(32)
    return (keys % np.uint64(fold_count)).astype(int)


def _find_time_cutoff(times: FloatArray, fraction: float) -> float:
    """Return the time at which the latest `fraction` of `times` starts, as nearly as ties allow."""
    sorted_times = np.sort(times)
    boundaries = np.flatnonzero(mark_run_starts(sorted_times))[1:]
    if not len(boundaries):
        raise DataError(
            t"The {Parameter('time')} column has too few distinct times to split: they do not vary "
            t"in the {format_count(len(times), 'row')} to be split. Choose a column with more "
            t"distinct times."
        )
    nearest_boundary = boundaries[np.abs(boundaries - (1 - fraction) * len(times)).argmin()]
    return float(sorted_times[nearest_boundary])
