"""The parts of a report that describe a dataset: its input, target, classes and split."""

import codecs
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from resample_cli.io.strings import to_strings
from resample_cli.io.table import Table
from resample_cli.metrics.imbalance import (
    ImbalanceRatio,
    compute_imbalance_ratio,
    compute_mean_imbalance_ratio,
)
from resample_cli.pipeline.dataset import Dataset
from resample_cli.samplers.classes import mark_rare_classes
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.roles.column import Column, get_sentinels
from resample_cli.schema.targets.labels import Labels
from resample_cli.splitting.splitter import ExclusionReason
from resample_cli.utils.arrays import IntArray
from resample_cli.utils.text import format_list


@dataclass(frozen=True, kw_only=True)
class RangeSummary:
    """The values at which a numeric target is cut into classes."""

    above: float | None  # higher values are a class
    below: float | None  # lower values are a class
    edges: list[float] | None  # the inclusive upper edge of each bin but the last


@dataclass(frozen=True, kw_only=True)
class TargetSummary:
    """The target columns."""

    display_name: str = field(metadata={"key": "target"})  # `columns` as one abbreviated text
    columns: list[str] = field(metadata={"key": "targets"})
    ranges: RangeSummary | None  # None unless the target is numeric


@dataclass(frozen=True, kw_only=True)
class ExcludedRows:
    """The rows that are in no partition for one reason."""

    reason: str  # a value of `ExclusionReason`
    row_count: int = field(metadata={"key": "rows"})


@dataclass(frozen=True, kw_only=True)
class SharedId:
    """An entity id column that has values in both train and test."""

    column: str
    fraction: float = field(metadata={"key": "share"})  # of the test rows, whose id is in train


@dataclass(frozen=True, kw_only=True)
class SplitSummary:
    """How the rows were split, and the result. The options of the split keep their names."""

    # "stratified", "none", or those of "group", "time" and "key" that apply, joined by "+".
    method: str = field(metadata={"key": "kind"})
    test_size: float | None  # None if `test_from` was given, or no test rows are held out
    valid_size: float | None
    stratify: str | list[str] | None  # a list only for several columns
    key: str | None  # the column whose hash assigns the rows
    time: str | None  # the column that orders the rows
    test_from: str | None  # as given, or else the earliest time in test
    gap: str | None  # the time that is excluded before each cutoff
    group_columns: list[str] = field(metadata={"key": "groups"})
    is_group_inferred: bool = field(metadata={"key": "group_found"})
    is_group_from_roles_file: bool = field(metadata={"key": "group_pinned"})
    fold_count: int | None = field(metadata={"key": "folds"})  # of the folds that were written
    # By "input", "train", "valid" and "test".
    row_counts: dict[str, int] = field(metadata={"key": "rows"})
    excluded_rows: list[ExcludedRows] = field(metadata={"key": "left_out"})
    # The rows that were kept in one partition with an exact duplicate, or with a near duplicate.
    duplicate_count: int = field(metadata={"key": "copies"})
    near_duplicate_count: int = field(metadata={"key": "near_duplicates"})
    shared_ids: list[SharedId]

    @property
    def stratify_columns(self) -> list[str]:
        return [self.stratify] if isinstance(self.stratify, str) else self.stratify or []


@dataclass(frozen=True, kw_only=True)
class DatasetSummary:
    """How the input was read and split."""

    target: TargetSummary = field(metadata={"inline": True})
    encoding: str | None  # None unless the input is text
    is_encoding_guessed: bool = field(metadata={"key": "encoding_guessed"})
    weight_column: str | None  # the input's column of row weights
    split: SplitSummary
    is_multilabel: bool = field(metadata={"omit": True})


@dataclass(frozen=True, kw_only=True)
class ColumnSummary:
    """The role of one column that is not a target."""

    name: str
    role: str  # as in the roles file
    reason: str  # why it has that role
    # How a synthetic row gets its value; None unless values are generated for this column.
    synthesis_rule: str | None = field(metadata={"key": "new_values"})
    sentinels: list[float] = field(metadata={"key": "markers"})  # numbers that mean missing


def summarize_dataset(dataset: Dataset, fold_count: int | None = None) -> DatasetSummary:
    """Return how `dataset` was read and split. `fold_count` folds of it are written."""
    metadata = dataset.table.metadata
    return DatasetSummary(
        target=summarize_target(dataset.profile, dataset.labels),
        encoding=metadata.encoding and codecs.lookup(metadata.encoding).name,
        is_encoding_guessed=metadata.is_encoding_guessed,
        weight_column=resolve_optional_column(dataset.table, dataset.options.weight),
        split=_summarize_split(dataset, fold_count),
        is_multilabel=dataset.labels.label_sets is not None,
    )


def summarize_target(profile: TableProfile, labels: Labels) -> TargetSummary:
    """Return the target columns of `profile`, and the ranges that define `labels`, if any."""
    columns = [profile.table.get_display_name(index) for index in profile.target_indices]
    ranges = None
    if labels.ranges is not None:
        ranges = RangeSummary(
            above=labels.ranges.above, below=labels.ranges.below, edges=labels.ranges.edges
        )
    return TargetSummary(display_name=format_list(columns), columns=columns, ranges=ranges)


def summarize_column(column: Column, synthesis_rule: str | None) -> ColumnSummary:
    """Return the role of `column`, with its sentinel values and its `synthesis_rule`."""
    sentinels = list(get_sentinels(column))
    notes = [f"{sentinel:.15g} is treated as missing" for sentinel in sentinels]
    return ColumnSummary(
        name=column.name,
        role=str(column.role),
        reason="; ".join([column.reason, *notes]),
        synthesis_rule=synthesis_rule,
        sentinels=sentinels,
    )


def resolve_column(table: Table, name: str) -> str:
    """Return the display name of the column of `table` that the user's `name` matches."""
    return table.get_display_name(table.find_column(name))


def resolve_optional_column(table: Table, name: str | None) -> str | None:
    """Return `resolve_column(table, name)`, or None if `name` is None."""
    return None if name is None else resolve_column(table, name)


def _summarize_split(dataset: Dataset, fold_count: int | None) -> SplitSummary:
    """Return the options and the result of the split of `dataset`, with its `fold_count`."""
    table, options, grouping = dataset.table, dataset.options, dataset.grouping
    roles_file = dataset.profile.roles_file
    stratify = [resolve_column(table, name) for name in options.stratify]
    # The grouping of a split by key is the key column, which is reported as `key`.
    group_columns = (
        [] if options.key else list(map(table.get_display_name, grouping.column_indices))
    )
    constraints = {"group": group_columns, "time": options.time, "key": options.key}
    method = "+".join(name for name, value in constraints.items() if value)
    partition_sizes = {name: len(indices) for name, indices in dataset.split.by_name.items()}
    excluded = dataset.split.excluded
    return SplitSummary(
        method=method or ("stratified" if options.has_held_out_rows else "none"),
        test_size=None if options.test_from else options.test_size,
        valid_size=options.valid_size,
        stratify=stratify if len(stratify) > 1 else next(iter(stratify), None),
        key=resolve_optional_column(table, options.key),
        time=resolve_optional_column(table, options.time),
        test_from=options.test_from or _find_first_test_time(dataset),
        gap=options.gap,
        group_columns=group_columns,
        is_group_inferred=grouping.is_inferred,
        is_group_from_roles_file=bool(
            grouping.is_inferred and roles_file and roles_file.entity_id_names
        ),
        fold_count=fold_count,
        row_counts={"input": len(table), **partition_sizes},
        excluded_rows=[
            ExcludedRows(reason=str(reason), row_count=len(excluded[reason]))
            for reason in ExclusionReason
            if len(excluded.get(reason, ()))
        ],
        duplicate_count=grouping.exact_duplicate_count,
        near_duplicate_count=grouping.near_duplicate_count,
        shared_ids=_find_shared_ids(dataset),
    )


def _find_first_test_time(dataset: Dataset) -> str | None:
    """Return the earliest test time as the input writes it, or None if no time splits `dataset`."""
    times, test_indices = dataset.splitter.times, dataset.test_indices
    if times is None or dataset.options.time is None or not len(test_indices):
        return None
    earliest_indices = test_indices[[times[test_indices].argmin()]]
    time_index = dataset.table.find_column(dataset.options.time)
    cells = dataset.table.take(earliest_indices, [time_index]).column(0)
    return str(to_strings(cells.chunk(0))[0].as_py()).strip()


def _find_shared_ids(dataset: Dataset) -> list[SharedId]:
    """Return the entity id columns of `dataset` that have a value in both train and test."""
    if not len(dataset.test_indices):
        return []
    shared_ids = []
    for entity_id in dataset.grouping.ungrouped_ids:
        fraction = entity_id.compute_shared_fraction(dataset.train_indices, dataset.test_indices)
        if fraction:
            column = dataset.table.get_display_name(entity_id.index)
            shared_ids.append(SharedId(column=column, fraction=fraction))
    return shared_ids


@dataclass(frozen=True, kw_only=True)
class ClassSummary:
    """The number of rows of one class in each partition."""

    label: str
    input_count: int = field(metadata={"key": "input"})
    train_count: int = field(metadata={"key": "train"})  # before resampling
    valid_count: int = field(metadata={"key": "valid"})
    test_count: int = field(metadata={"key": "test"})
    excluded_count: int = field(metadata={"key": "left_out"})  # in no partition
    is_rare: bool = field(metadata={"key": "stray"})  # it has too few train rows to be resampled


class ClassDistribution(NamedTuple):
    """The class sizes in one set of rows, in the order of the report's classes."""

    counts: list[int]
    fractions: list[float]  # of the rows
    imbalance_ratio: ImbalanceRatio


@dataclass(frozen=True, kw_only=True)
class LabelCounts:
    """The number of rows that have one label of a multilabel target."""

    label: str
    # By "input", "train", "valid", "test" and, after resampling, "resampled".
    row_counts: dict[str, int] = field(metadata={"inline": True})


@dataclass(frozen=True, kw_only=True)
class MultilabelSummary:
    """The label frequencies of a multilabel target. For any other target, each field is None."""

    label_counts: list[LabelCounts] | None = None  # the most frequent first
    # Of train, by "before" and, after resampling, "after".
    mean_imbalance_ratios: dict[str, float] | None = field(
        default=None, metadata={"key": "mean_imbalance_ratio"}
    )
    # The labels that each of those ratios excludes.
    absent_label_counts: dict[str, int] | None = field(
        default=None, metadata={"key": "mean_imbalance_ratio_excluded"}
    )


def summarize_classes(dataset: Dataset) -> dict[int, ClassSummary]:
    """Return the row counts of each class of `dataset`, by its code and the largest first."""
    counts = {name: dataset.count_classes(rows) for name, rows in dataset.split.by_name.items()}
    input_counts = dataset.count_classes(dataset.labels.labeled_indices)
    excluded_counts = input_counts - sum(counts.values())
    is_rare = mark_rare_classes(counts["train"])
    return {
        code: ClassSummary(
            label=dataset.labels.names[code],
            input_count=int(input_counts[code]),
            train_count=int(counts["train"][code]),
            valid_count=int(counts["valid"][code]),
            test_count=int(counts["test"][code]),
            excluded_count=int(excluded_counts[code]),
            is_rare=bool(is_rare[code]),
        )
        for code in dataset.sort_classes_by_size()
    }


def compute_class_distribution(classes: list[ClassSummary], counts: list[int]) -> ClassDistribution:
    """Return the fractions and the imbalance ratio of `counts`, one for each of `classes`."""
    total = sum(counts)
    is_rare = np.array([summary.is_rare for summary in classes])
    return ClassDistribution(
        counts=counts,
        fractions=[count / total for count in counts],
        imbalance_ratio=compute_imbalance_ratio(np.array(counts), is_rare),
    )


def summarize_labels(
    dataset: Dataset, resampled_indices: IntArray | None = None
) -> MultilabelSummary:
    """Return the label frequencies of `dataset`, if its target is multilabel.

    `resampled_indices` holds the source row of each train row after resampling.
    """
    label_sets = dataset.labels.label_sets
    if label_sets is None:
        return MultilabelSummary()
    partitions = {"input": dataset.labels.labeled_indices, **dataset.split.by_name}
    if resampled_indices is not None:
        partitions["resampled"] = resampled_indices
    counts = {
        name: label_sets.count_labels(indices, len(dataset.table))
        for name, indices in partitions.items()
    }
    ratios = {"before": compute_mean_imbalance_ratio(counts["train"])}
    if resampled_indices is not None:
        ratios["after"] = compute_mean_imbalance_ratio(counts["resampled"])
    return MultilabelSummary(
        label_counts=[
            LabelCounts(
                label=label_sets.names[code],
                row_counts={name: int(counts[name][code]) for name in partitions},
            )
            for code in np.argsort(-counts["input"], kind="stable")
        ],
        mean_imbalance_ratios={stage: ratio.value for stage, ratio in ratios.items()},
        absent_label_counts={stage: ratio.excluded_count for stage, ratio in ratios.items()},
    )
