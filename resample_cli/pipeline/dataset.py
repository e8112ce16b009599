"""Reads the target of a table and splits its rows, which is the first stage of every job."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.table import Table
from resample_cli.leakage.grouping import Grouping, infer_grouping, read_explicit_grouping
from resample_cli.messages import Parameter
from resample_cli.options.table import (
    COLUMNS_SECTION,
    SPLIT_SECTION,
    WEIGHT_COLUMN_NAME,
    TableOptions,
)
from resample_cli.pipeline.split_checks import SplitChecker, check_held_out_size
from resample_cli.runtime.context import get_context
from resample_cli.samplers.subgroups import Subgroups
from resample_cli.schema.parsing.cells import factorize_cells
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.profile.type_inference import MAX_MAGNITUDE
from resample_cli.schema.roles.sentinels import refuse_target_sentinels
from resample_cli.schema.split_columns.groups import find_subgroups, read_strata
from resample_cli.schema.targets.labels import Labels
from resample_cli.schema.targets.reading import read_target, refit_classes
from resample_cli.splitting.splitter import SplitIndices, Splitter
from resample_cli.utils.arrays import FloatArray, IntArray, combine_chunks
from resample_cli.utils.text import format_list, quote_text
lazy from resample_cli.schema.split_columns.keys import read_keys
lazy from resample_cli.schema.split_columns.times import read_times
lazy from resample_cli.schema.split_columns.weights import read_weights

MAX_LISTED_GROUPS = 4  # keeps a message short


@dataclass(frozen=True)
class Dataset:
    """A table with its class labels, its partitions, and any weights and subgroups."""

    profile: TableProfile
    grouping: Grouping
    labels: Labels
    splitter: Splitter
    split: SplitIndices
    weights: FloatArray | None  # per input row
    subgroups: Subgroups | None

    @property
    def target_index(self) -> int:
        """The table index of the target, or of the first target if there are several."""
        return self.profile.target_indices[0]

    @property
    def table(self) -> Table:
        return self.profile.table

    @property
    def options(self) -> TableOptions:
        return self.profile.options

    @property
    def train_indices(self) -> IntArray:
        return self.split.train

    @property
    def test_indices(self) -> IntArray:
        return self.split.test

    def count_classes(self, row_indices: IntArray) -> IntArray:
        """Return the number of input rows at `row_indices` in each class."""
        return np.bincount(self.labels.codes[row_indices], minlength=len(self.labels.names))

    def sum_class_weights(self, row_indices: IntArray) -> FloatArray:
        """Return each class's total weight at `row_indices`, or its row count without weights."""
        weights = None if self.weights is None else self.weights[row_indices]
        totals = np.bincount(self.labels.codes[row_indices], weights, len(self.labels.names))
        return totals.astype(float)

    def sum_by_subgroup(self, source_indices: IntArray, weights: FloatArray | None) -> FloatArray:
        """Return the total of `weights`, or else the row count, by subgroup (row) and class.

        `source_indices` are input rows, which give the subgroup and the class.
        """
        assert self.subgroups is not None
        shape = len(self.subgroups.values), len(self.labels.names)
        codes = self.subgroups.codes[source_indices], self.labels.codes[source_indices]
        totals = np.bincount(np.ravel_multi_index(codes, shape), weights, shape[0] * shape[1])
        return totals.reshape(shape).astype(float)

    def sort_classes_by_size(self) -> list[int]:
        """Return the class labels from the largest class to the smallest, as reports list them."""
        class_counts = self.count_classes(self.labels.labeled_indices)
        return list(np.argsort(-class_counts, kind="stable").tolist())

    def describe_groups(self, row_indices: IntArray) -> str | None:
        """Return the group column's name and its values at `row_indices`, such as "site 'a', 'b'".

        Return None if the split has no group or key column.
        """
        if not self.grouping.column_indices:
            return None
        column_index = self.grouping.column_indices[0]
        cells = combine_chunks(self.table.take(row_indices, [column_index]).column(0))
        _, unique_strings = factorize_cells(cells)
        group_names = format_list(map(quote_text, unique_strings.to_pylist()), MAX_LISTED_GROUPS)
        return f"{self.table.get_display_name(column_index)} {group_names}"

    def explain_missing_class(self, label: int) -> str:
        """Return a sentence that names the train groups with the class `label`, or "" if none.

        It explains why a fold lacks that class, and starts with a space so that it can be appended.
        """
        class_indices = self.train_indices[self.labels.codes[self.train_indices] == label]
        if not (groups := self.describe_groups(class_indices)):
            return ""
        return f" In train, class {quote_text(self.labels.names[label])} is only in {groups}."


def split_table(
    table: Table,
    options: TableOptions,
    for_folds: bool = False,
    allows_target_sentinels: bool = False,
) -> Dataset:
    """Return `table` with its target read and its rows split, as `options` specify.

    With `for_folds`, duplicates and entity ids are grouped even if no rows are held out, since
    cross-validation will hold some out. With `allows_target_sentinels`, a numeric target is not
    checked for sentinel values.
    """
    get_context().start_stage("Splitting")
    options = apply_default_weight_column(table, options)
    _check_target_is_not_reused(table, options)
    profile = TableProfile(table, options)
    labels = read_target(profile)
    parser = ColumnParser(profile, labels.labeled_indices)
    if labels.ranges and not allows_target_sentinels:
        refuse_target_sentinels(parser, profile.target_indices[0])

    if (options.has_held_out_rows or for_folds) and not options.no_group:
        grouping = infer_grouping(parser, labels)
    else:
        grouping = read_explicit_grouping(parser)
    splitter, test_cutoff = _build_splitter(parser, labels, grouping)
    check_held_out_size(options, len(labels.labeled_indices))
    split = splitter.split_rows(
        options.test_size or 0, options.valid_size or 0, options.seed, test_cutoff
    )
    # These splits do not depend on the classes, so the classes can be defined by train alone.
    if (options.time or options.key) and len(split.train):
        labels = refit_classes(profile, labels, split.train)
        splitter = replace(splitter, labels=labels.codes)

    dataset = Dataset(
        profile=profile,
        grouping=grouping,
        labels=labels,
        splitter=splitter,
        split=split,
        weights=_read_optional_column(parser, options.weight, read_weights),
        subgroups=_read_subgroups(profile),
    )
    _check_class_weights(dataset, parser.fit_indices)
    checker = SplitChecker(profile, labels, grouping, splitter, split)
    if options.has_held_out_rows:
        checker.check_partitions()
    checker.warn_about_shared_ids()
    return dataset


def apply_default_weight_column(table: Table, options: TableOptions) -> TableOptions:
    """Return `options` with `weight` set to the column `WEIGHT_COLUMN_NAME`, if `table` has it.

    An earlier run may have written that column, and as a feature it would leak the class. The
    `options` are unchanged if they name a weight column, or give this column another use.
    """
    if options.weight is not None or not table.find_matching_columns(WEIGHT_COLUMN_NAME):
        return options
    used_names = [
        *options.targets,
        *options.get_named_columns(SPLIT_SECTION),
        *options.get_named_columns(COLUMNS_SECTION),
    ]
    if table.find_column(WEIGHT_COLUMN_NAME) in map(table.find_column, used_names):
        return options
    return replace(options, weight=WEIGHT_COLUMN_NAME)


def _check_target_is_not_reused(table: Table, options: TableOptions) -> None:
    """Raise a `UsageError` if `options` also use a target for the split, subgroups or weights."""
    other_names = [*options.get_named_columns(SPLIT_SECTION), *options.by]
    if options.weight:
        other_names.append(options.weight)
    target_indices = set(map(table.find_column, options.targets))
    if reused_indices := target_indices & set(map(table.find_column, other_names)):
        target_name = quote_text(table.get_display_name(min(reused_indices)))
        raise UsageError(
            t"The target {target_name} cannot also be {Parameter('weight')}, {Parameter('by')} "
            t"or a column that controls the split. Name another column."
        )


def _build_splitter(
    parser: ColumnParser, labels: Labels, grouping: Grouping
) -> tuple[Splitter, float | None]:
    """Return the splitter that the options of `parser` specify, and the time of `test_from`."""
    options = parser.options
    times = _read_optional_column(parser, options.time, read_times)
    keys = _read_optional_column(parser, options.key, read_keys)
    strata = None
    if options.stratify:
        strata = read_strata(parser, list(map(parser.table.find_column, options.stratify)))
    splitter = Splitter(
        labels.codes,
        grouping.groups,
        times.values if times else None,
        grouping.duplicate_ids,
        keys=keys,
        strata=strata,
        label_sets=labels.label_sets,
        gap=times.parse_gap(options.gap) if times and options.gap is not None else 0,
    )
    if times and options.test_from is not None:
        return splitter, times.parse_cutoff(options.test_from)
    return splitter, None


def _read_optional_column[T](
    parser: ColumnParser, name: str | None, read_column: Callable[[ColumnParser, int], T]
) -> T | None:
    """Return the column `name` as `read_column` reads it, or None if `name` is None."""
    return None if name is None else read_column(parser, parser.table.find_column(name))


def _read_subgroups(profile: TableProfile) -> Subgroups | None:
    """Return the subgroup of each input row, or None if the option `by` names no column."""
    table = profile.table
    column_indices = list(dict.fromkeys(map(table.find_column, profile.options.by)))
    if not column_indices:
        return None
    rows_by_subgroup = find_subgroups(profile, column_indices, np.arange(len(table)))
    codes = np.empty(len(table), np.int32)
    for code, row_indices in enumerate(rows_by_subgroup.values()):
        codes[row_indices] = code
    column_names = list(map(table.get_display_name, column_indices))
    return Subgroups(column_names, list(rows_by_subgroup), codes)


def _check_class_weights(dataset: Dataset, row_indices: IntArray) -> None:
    """Raise a `DataError` if a class of `dataset` has a total weight of 0 at `row_indices`."""
    weightless_labels = np.flatnonzero(dataset.sum_class_weights(row_indices) == 0)
    if len(weightless_labels):
        class_name = quote_text(dataset.labels.names[weightless_labels[0]])
        raise DataError(
            t"Every row of class {class_name} has weight 0, or under {1 / MAX_MAGNITUDE:g}, in "
            t"{Parameter('weight', dataset.options.weight)}. Remove the class from the table, "
            t"or give it a weight above zero."
        )
