"""Checks that a split is usable, and warns about missing classes and ids on both sides of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from resample_cli.exceptions import DataError
from resample_cli.leakage.entity_ids import MAX_NAMED_ID_FRACTION, EntityId
from resample_cli.leakage.grouping import Grouping
from resample_cli.messages import MessageLike, Parameter
from resample_cli.options.table import TableOptions
from resample_cli.runtime.warnings import issue_warning
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.targets.labels import Labels
from resample_cli.splitting.groups import NO_ID, link_groups
from resample_cli.splitting.splitter import SplitIndices, Splitter
from resample_cli.utils.arrays import BoolArray, IntArray
from resample_cli.utils.text import format_count, format_list, quote_text

MIN_SHARED_ID_FRACTION = 0.02  # of the held-out rows; with fewer, a shared id barely biases scores
MAX_RELATIVE_SIZE_ERROR = 0.25  # large groups rarely let a partition have its exact size


def check_held_out_size(options: TableOptions, row_count: int) -> None:
    """Raise a `DataError` if `options` hold out all of the `row_count` labeled rows."""
    sizes = {
        "test_size": None if options.test_from else options.test_size,
        "valid_size": options.valid_size,
    }
    held_out_fraction = sum(_to_fraction(size, row_count) for size in sizes.values())
    if held_out_fraction >= 1:
        parameters = [Parameter(name, size) for name, size in sizes.items() if size]
        raise DataError(
            t"The table has {format_count(row_count, 'labeled row')}, and "
            t"{held_out_fraction * row_count:,.0f} would be held out, which leaves none for train. "
            t"Lower {_join_parameters(parameters, 'or')}."
        )


@dataclass(frozen=True)
class SplitChecker:
    """Checks the `split` that `splitter` made of the rows of a table."""

    profile: TableProfile
    labels: Labels
    grouping: Grouping
    splitter: Splitter
    split: SplitIndices

    def check_partitions(self) -> None:
        """Raise a `DataError` if train has under two classes, or a requested partition is empty.

        Warn if a partition lacks a class, or is far from its requested size.
        """
        options = self.profile.options
        split_name = self._describe_constrained_split()
        train_counts = self._count_classes(self.split.train)
        if np.count_nonzero(train_counts) < 2:
            remainder = "no row"
            if train_counts.any():
                remainder = f"only class {self._format_classes(train_counts > 0)}"
            raise DataError(
                t"{split_name or 'The split'} leaves {remainder} in train. Hold out fewer rows, or "
                t"split by another column."
            )
        if split_name is None:  # a stratified split has the requested sizes and classes
            return
        self._warn_about_absent_classes(split_name, "train", train_counts == 0)
        for partition, size in (("test", options.test_size), ("valid", options.valid_size)):
            if size:
                self._check_held_out_partition(split_name, partition, size)

    def warn_about_shared_ids(self) -> None:
        """Warn about each entity id that occurs both in train and in the held-out rows.

        These are the ids that the split does not group by, because their rows have mixed labels or
        because the options choose another split.
        """
        if not self.grouping.ungrouped_ids:
            return
        fit_indices = self.split.train
        held_out_indices = np.concatenate([self.split.valid, self.split.test])
        if not len(held_out_indices):  # only cross-validation holds rows out, so check one fold
            (folds,) = self.splitter.build_repeated_folds(fit_indices, 2, self.profile.options.seed)
            fit_indices, held_out_indices = folds[-1]
        if not len(held_out_indices):
            return
        for entity_id in self.grouping.ungrouped_ids:
            shared_fraction = entity_id.compute_shared_fraction(fit_indices, held_out_indices)
            if shared_fraction >= MIN_SHARED_ID_FRACTION:
                remedy = self._suggest_id_remedy(entity_id, shared_fraction)
                issue_warning(
                    "shared-id",
                    t"{shared_fraction:.1%} of the held-out rows share their "
                    t"{self._format_column(entity_id.index)} with a train row, so scores may be "
                    t"too high for unseen ids. {remedy}",
                )

    def _check_held_out_partition(
        self, split_name: MessageLike, partition: str, requested_size: float
    ) -> None:
        """Check the `partition` "test" or "valid" for its classes and its `requested_size`."""
        options = self.profile.options
        row_indices = self.split.by_name[partition]
        # Such a split drops the later rows of the groups in train, so it has no exact size.
        is_by_group_and_time = bool(options.group and options.time)
        if not len(row_indices):
            cause = "no row is assigned to it"
            if is_by_group_and_time:
                cause = "every later row belongs to a group seen before"
            raise DataError(
                t"{split_name} leaves no {partition} row: {cause}. Hold out more rows, or choose "
                t"another split."
            )
        is_splittable = self._count_classes(self.split.train) > 1
        is_absent = self._count_classes(row_indices) == 0
        self._warn_about_absent_classes(split_name, partition, is_absent & is_splittable)
        if is_by_group_and_time or (options.test_from and partition == "test"):
            return
        row_count = len(self.labels.labeled_indices)
        fraction = len(row_indices) / row_count
        requested_fraction = _to_fraction(requested_size, row_count)
        if abs(fraction - requested_fraction) > MAX_RELATIVE_SIZE_ERROR * requested_fraction:
            issue_warning(
                "split-size",
                t"{split_name} puts {fraction:.0%} of the rows in {partition}: it cannot reach the "
                t"{requested_fraction:.0%} of {Parameter(f'{partition}_size', requested_size)}.",
            )

    def _warn_about_absent_classes(
        self, split_name: MessageLike, partition: str, is_absent: BoolArray
    ) -> None:
        """Warn that `partition` lacks the classes that are `is_absent`, if there are any."""
        if is_absent.any():
            class_names = self._format_classes(is_absent)
            issue_warning(
                "class-absent", t"{split_name} leaves no row of class {class_names} in {partition}."
            )

    def _describe_constrained_split(self) -> MessageLike | None:
        """Return the split's name as the subject of a sentence, or None if it is only stratified.

        Any other split can leave a class entirely in one partition.
        """
        options = self.profile.options
        values = {"group": options.group, "time": options.time, "key": options.key}
        if parameters := [Parameter(name) for name, value in values.items() if value]:
            return t"The {_join_parameters(parameters, 'and')} split"
        hint = t"(see {Parameter('no_group', True)})"
        if self.grouping.is_inferred:
            return t"The split by {self._format_column(self.grouping.column_indices[0])} {hint}"
        if self.grouping.duplicate_ids is not None:
            return t"Keeping duplicates in one partition {hint}"
        return None

    def _suggest_id_remedy(self, entity_id: EntityId, shared_fraction: float) -> MessageLike:
        """Return a sentence on how to keep the rows of each `entity_id` in one partition.

        `shared_fraction` is the fraction of held-out rows whose id occurs in train.
        """
        options = self.profile.options
        labeled_indices = self.labels.labeled_indices
        if options.key:
            if (entity_id.codes[labeled_indices] == NO_ID).any():  # a key may not be missing
                return t"Pass it to {Parameter('group')}, in place of {Parameter('key')}."
            return t"Make it the {Parameter('key')}."
        if options.time and shared_fraction == 1:
            return "No split in time can avoid that."
        if self.splitter.groups is not None:
            linked_ids = link_groups([self.splitter.groups + 1, entity_id.codes])[labeled_indices]
            if np.bincount(linked_ids).max() > MAX_NAMED_ID_FRACTION * len(labeled_indices):
                return "No split can keep both it and the groups apart."
        if options.group:
            return t"Pass it to {Parameter('group')} as well."
        return t"Pass it to {Parameter('group')}."

    def _count_classes(self, row_indices: IntArray) -> IntArray:
        return np.bincount(self.labels.codes[row_indices], minlength=len(self.labels.names))

    def _format_classes(self, is_listed: BoolArray) -> str:
        """Return the quoted names of the classes that are `is_listed`."""
        names = self.labels.names
        return format_list(quote_text(names[label]) for label in np.flatnonzero(is_listed))

    def _format_column(self, table_index: int) -> str:
        """Return the quoted name of the column at `table_index`."""
        return quote_text(self.profile.table.get_display_name(table_index))


def _to_fraction(size: float | None, row_count: int) -> float:
    """Return `size` as a fraction of `row_count`. A size above 1 is a number of rows."""
    if not size:
        return 0
    return size / row_count if size > 1 else size


def _join_parameters(parameters: Sequence[Parameter], conjunction: str) -> MessageLike:
    """Return a message that lists `parameters`, with `conjunction` between each two."""
    joined: MessageLike = parameters[0]
    for parameter in parameters[1:]:
        joined = t"{joined} {conjunction} {parameter}"
    return joined
