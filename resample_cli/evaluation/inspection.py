"""The `inspect` job and its report: missing values, duplicates, column roles and target leakage."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from resample_cli.leakage.duplicates import match_equal_rows
from resample_cli.leakage.target_leakage import find_leaking_columns, load_column_values
from resample_cli.pipeline.dataset import Dataset
from resample_cli.pipeline.encoding import EncodedTrain, encode_train, warn_about_rare_classes
from resample_cli.pipeline.reports.base import Report, summarize_warnings
from resample_cli.pipeline.reports.dataset import (
    ClassDistribution,
    ClassSummary,
    ColumnSummary,
    DatasetSummary,
    MultilabelSummary,
    compute_class_distribution,
    summarize_classes,
    summarize_column,
    summarize_dataset,
    summarize_labels,
)
from resample_cli.runtime.budget import BYTES_PER_CELL
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import RenderedWarning
from resample_cli.schema.feature_schema import FeatureSchema
from resample_cli.schema.roles.column import Column, FeatureColumn, get_sentinels
from resample_cli.schema.roles_file import (
    FORCED_ROLES,
    RoleOverride,
    RolesFile,
    build_unique_names,
    format_roles_file,
)
from resample_cli.utils.arrays import IntArray, find_unique


@dataclass(frozen=True)
class Inspection:
    """The findings of `inspect_dataset`. The counts cover the labeled rows of all partitions."""

    train: EncodedTrain
    missing_counts: list[int]  # one for each of `schema.columns`
    leaking_columns: dict[str, list[str]]  # the classes that a column predicts, by its name
    duplicate_rows: int  # rows that equal an earlier row in the class and in every column
    duplicate_features: int  # the same, ignoring passthrough columns
    conflicting_rows: int  # rows whose features equal those of a row of another class

    @property
    def dataset(self) -> Dataset:
        return self.train.dataset

    @property
    def schema(self) -> FeatureSchema:
        return self.train.schema


def inspect_dataset(dataset: Dataset) -> Inspection:
    """Fit a schema on the train rows of `dataset`, and return the findings about its columns."""
    train = encode_train(dataset)
    schema = train.schema
    warn_about_rare_classes(train.rows)
    get_context().start_stage("Inspecting")
    missing_counts = list(
        get_context().map(
            lambda column: _count_missing_values(train, column),
            schema.columns,
            BYTES_PER_CELL * len(dataset.table),
        )
    )
    leaking_columns = find_leaking_columns(
        train.parser,
        schema.columns,
        dataset.labels,
        dataset.splitter,
        dataset.grouping,
        dataset.train_indices,
    )

    labels = dataset.labels.codes[dataset.labels.labeled_indices]
    class_count = len(dataset.labels.names)
    feature_matches = _match_rows(train, schema.feature_columns or schema.passthrough_columns)
    full_matches = feature_matches
    if schema.passthrough_columns:
        full_matches = _match_rows(train, [*schema.passthrough_columns, *schema.feature_columns])
    return Inspection(
        train,
        missing_counts,
        leaking_columns,
        duplicate_rows=_count_duplicates(full_matches, labels, class_count),
        duplicate_features=_count_duplicates(feature_matches, labels, class_count),
        conflicting_rows=_count_conflicting_rows(feature_matches, labels),
    )


def _count_missing_values(train: EncodedTrain, column: Column) -> int:
    """Return the number of labeled input rows, in any partition, where `column` is missing."""
    dataset = train.dataset
    values, _ = load_column_values(train.parser, column)
    is_missing = (
        dataset.profile.mark_missing_cells(column.index) if values is None else np.isnan(values)
    )
    return int(is_missing[dataset.labels.labeled_indices].sum())


def _match_rows(train: EncodedTrain, columns: Sequence[Column]) -> IntArray:
    """Return, for each labeled row, the position of the first with equal values in `columns`."""
    column_by_index = {column.index: column for column in columns}
    return match_equal_rows(
        train.dataset.table,
        train.dataset.labels.labeled_indices,
        list(column_by_index),
        load_values=lambda index: load_column_values(train.parser, column_by_index[index])[0],
    )


def _count_duplicates(first_matches: IntArray, labels: IntArray, class_count: int) -> int:
    """Return the number of rows that have the same first match and label as an earlier row."""
    return len(labels) - len(find_unique(first_matches * class_count + labels))


def _count_conflicting_rows(first_matches: IntArray, labels: IntArray) -> int:
    """Return the number of rows that have the same first match as a row with another label."""
    mixed_matches = first_matches[labels != labels[first_matches]]
    return int(np.isin(first_matches, mixed_matches).sum())


def build_roles_file(inspection: Inspection) -> bytes:
    """Return the roles file that records the roles and the entity ids in `inspection`."""
    dataset = inspection.dataset
    names = build_unique_names(dataset.table)
    overrides = {}
    for column in inspection.schema.columns:
        determinant_index = column.determinant_index if isinstance(column, FeatureColumn) else None
        overrides[column.index] = RoleOverride(
            str(column.role),
            column.reason,
            get_sentinels(column),
            None if determinant_index is None else names[determinant_index],
            is_forced=column.is_forced and column.role in FORCED_ROLES,
        )
    roles_file = RolesFile(_get_entity_id_names(dataset, names), overrides)
    return format_roles_file(dataset.table, roles_file).encode()


def _get_entity_id_names(dataset: Dataset, names: Sequence[str]) -> list[str] | None:
    """Return the `names` of the inferred group columns, or None if the split inferred no groups.

    An empty list records that the inference ran and found no entity id.
    """
    options = dataset.options
    has_explicit_split = options.group or options.key or options.time or options.no_group
    if has_explicit_split or not options.has_held_out_rows:
        return None
    grouping = dataset.grouping
    return [names[index] for index in grouping.column_indices] if grouping.is_inferred else []


@dataclass(frozen=True, kw_only=True)
class InspectedColumn:
    """The role of one column, and its number of missing values."""

    summary: ColumnSummary = field(metadata={"inline": True})
    missing_count: int = field(metadata={"key": "gaps"})  # in the labeled rows


@dataclass(frozen=True, kw_only=True)
class LeakingColumn:
    """A column that alone predicts some classes of the target."""

    column: str
    classes: list[str]


@dataclass(frozen=True, kw_only=True)
class InspectReport(Report):
    """The report of `inspect`. Its counts cover all labeled rows, and not only train."""

    dataset: DatasetSummary = field(metadata={"inline": True})
    row_count: int = field(metadata={"key": "rows"})
    classes: list[ClassSummary]  # the largest first
    distribution: ClassDistribution = field(metadata={"omit": True})
    multilabel: MultilabelSummary = field(metadata={"inline": True})
    imbalance_ratio: float  # the size of the largest class over that of the smallest
    # The rare or empty classes that the imbalance ratio excludes.
    excluded_class_count: int = field(metadata={"key": "imbalance_ratio_excluded"})
    columns: list[InspectedColumn]
    # The rows that equal an earlier row: in every column, or in all but the passthrough columns.
    duplicate_row_count: int = field(metadata={"key": "duplicate_rows"})
    duplicate_feature_count: int = field(metadata={"key": "duplicate_features"})
    # The rows whose features equal those of a row of another class.
    conflicting_row_count: int = field(metadata={"key": "conflicting_rows"})
    leaking_columns: list[LeakingColumn] = field(metadata={"key": "giveaways"})


def build_inspect_report(inspection: Inspection, warnings: list[RenderedWarning]) -> InspectReport:
    """Return the report of `inspection`, with its `warnings`."""
    dataset, schema = inspection.dataset, inspection.train.schema
    classes = list(summarize_classes(dataset).values())
    distribution = compute_class_distribution(classes, [entry.input_count for entry in classes])
    rules = inspection.train.postprocessor.describe_synthesis_rules()
    columns = [
        InspectedColumn(
            summary=summarize_column(column, rules.get(column.index)), missing_count=missing_count
        )
        for column, missing_count in zip(schema.columns, inspection.missing_counts, strict=True)
    ]
    return InspectReport(
        seed=dataset.options.seed,
        dataset=summarize_dataset(dataset),
        row_count=len(dataset.labels.labeled_indices),
        classes=classes,
        distribution=distribution,
        multilabel=summarize_labels(dataset),
        imbalance_ratio=distribution.imbalance_ratio.value,
        excluded_class_count=distribution.imbalance_ratio.excluded_count,
        columns=columns,
        duplicate_row_count=inspection.duplicate_rows,
        duplicate_feature_count=inspection.duplicate_features,
        conflicting_row_count=inspection.conflicting_rows,
        leaking_columns=[
            LeakingColumn(column=name, classes=labels)
            for name, labels in inspection.leaking_columns.items()
        ],
        warnings=summarize_warnings(warnings),
    )
