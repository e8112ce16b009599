"""Encodes the train rows of a dataset as the arrays that samplers take."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import numpy as np

from resample_cli.messages import MessageLike, Parameter
from resample_cli.pipeline.dataset import Dataset
from resample_cli.runtime.warnings import collect_warnings, issue_warning
from resample_cli.samplers.chain import ChainRunner
from resample_cli.samplers.classes import MIN_CLASS_ROWS, find_class
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.samplers.syntax import Step
from resample_cli.schema.feature_schema import FeatureSchema
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.roles.column import Column, Role
from resample_cli.schema.roles.fitting import fit_regression_target, fit_schema
from resample_cli.splitting.splitter import Fold, SplitIndices
from resample_cli.synthesis.postprocessor import TablePostprocessor
from resample_cli.utils.numerals import is_number_text
from resample_cli.utils.text import format_list, quote_text


@dataclass(frozen=True)
class EncodedTrain:
    """The train rows of a dataset as arrays, with everything that was fitted on them."""

    dataset: Dataset
    parser: ColumnParser  # fitted on the train rows
    schema: FeatureSchema
    postprocessor: TablePostprocessor
    rows: SampleSet

    @property
    def runner(self) -> ChainRunner:
        """The runner of chains on `rows`, with the dataset's seed, groups and subgroups."""
        dataset = self.dataset
        return ChainRunner(
            dataset.options.seed, self.postprocessor, dataset.splitter, dataset.subgroups
        )


def encode_train(dataset: Dataset) -> EncodedTrain:
    """Return the train rows of `dataset`, encoded by a schema that is fitted on them alone."""
    train_indices = dataset.train_indices
    labels = dataset.labels
    parser = ColumnParser(dataset.profile, train_indices)
    schema = fit_schema(parser, dataset.grouping.id_column_indices)
    schema = replace(
        schema,
        columns=_make_grouping_columns_discrete(schema.columns, dataset.grouping.column_indices),
        regression_target=(
            fit_regression_target(parser, dataset.target_index) if labels.ranges else None
        ),
    )
    features = schema.encode_rows(train_indices)
    weights = None if dataset.weights is None else dataset.weights[train_indices]
    rows = SampleSet.from_input(features, labels.codes[train_indices], weights, labels.names)
    postprocessor = TablePostprocessor.from_schema(schema, parser, labels.codes)
    return EncodedTrain(dataset, parser, schema, postprocessor, rows)


def _make_grouping_columns_discrete(
    columns: list[Column], grouping_indices: Container[int]
) -> list[Column]:
    """Return `columns`, with each continuous one at `grouping_indices` made discrete.

    The split groups by such a column because it determines the label, as an entity id does. Role
    inference does not see the labels, and would interpolate it. A forced role is kept.
    """
    return [
        replace(column, role=Role.DISCRETE, reason="perhaps an id: it determines the label")
        if column.index in grouping_indices
        and column.role is Role.CONTINUOUS
        and not column.is_forced
        else column
        for column in columns
    ]


def encode_fold(train: EncodedTrain, fold: Fold) -> EncodedTrain:
    """Return the fit rows of `fold`, encoded anew, with the minority and rare classes of `train`.

    The fold's held-out rows are the validation partition of the result's dataset.
    """
    dataset = replace(train.dataset, split=SplitIndices(*fold, test=train.dataset.test_indices[:0]))
    with collect_warnings():  # the warnings about columns were already issued for all of train
        encoded = encode_train(dataset)
    classes = train.rows.classes
    if not encoded.rows.class_counts[classes.minority]:
        classes = replace(classes, minority=encoded.rows.classes.minority)
    return replace(encoded, rows=replace(encoded.rows, classes=classes))


def warn_about_rare_classes(rows: SampleSet, steps: Sequence[Step] = ()) -> None:
    """Warn about the rare classes of `rows`, except those that a count in `steps` names."""
    names = rows.classes.names
    requested_labels = {
        find_class(names, name) for step in steps for name, _ in step.given_options.get("count", [])
    }
    rare_labels = set(np.flatnonzero(rows.classes.is_rare)) - requested_labels
    if not rare_labels:
        return
    rare_classes = format_list(
        f"{quote_text(names[label])} ({rows.class_counts[label]})" for label in sorted(rare_labels)
    )
    numeric_hint: MessageLike = ""
    if all(map(is_number_text, names)):
        numeric_hint = t" For a regression target, use {Parameter('above')} or {Parameter('bins')}."
    issue_warning(
        "stray-class",
        t"Not resampled, with under {MIN_CLASS_ROWS} train rows: class {rare_classes}. If such "
        t"a label is a typo or a totals row, correct it; to resample it, name it in "
        t"count=LABEL=N.{numeric_hint}",
    )
