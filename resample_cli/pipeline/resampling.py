"""Runs a chain of samplers on the train rows of a table, and on each cross-validation fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from resample_cli.exceptions import DataError
from resample_cli.io.table import Table
from resample_cli.messages import MessageLike, Parameter
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.dataset import Dataset, split_table
from resample_cli.pipeline.encoding import (
    EncodedTrain,
    encode_fold,
    encode_train,
    warn_about_rare_classes,
)
from resample_cli.runtime.warnings import collect_warnings, issue_warning
from resample_cli.samplers.sample_set import SampleSet, StepResult
from resample_cli.samplers.syntax import Step
from resample_cli.splitting.splitter import Fold
from resample_cli.utils.random_streams import RandomStream, create_rng
from resample_cli.utils.text import format_count, quote_text


@dataclass(frozen=True)
class ResampleOptions:
    """The samplers to run, and what to produce besides the resampled train rows."""

    steps: Sequence[Step]
    shuffle: bool = False
    weight_name: str | None = None  # the name of the weight column to add to train, if any
    fold_count: int | None = None  # the number of cross-validation folds to resample as well
    allows_target_sentinels: bool = (
        False  # skips the check for sentinel values, as for an estimator's y
    )


@dataclass(frozen=True)
class ResampleResult:
    """The train rows before and after resampling, with the result of each step and each fold."""

    train: EncodedTrain
    resampled: SampleSet
    step_results: list[StepResult]
    weight_name: str | None
    folds: list[ResampleResult] = field(default_factory=list)  # each holds out its `valid` rows

    @property
    def dataset(self) -> Dataset:
        return self.train.dataset


def resample_table(
    table: Table, table_options: TableOptions, options: ResampleOptions
) -> ResampleResult:
    """Split `table` by `table_options`, and return its train rows resampled by `options`."""
    dataset = split_table(
        table,
        table_options,
        for_folds=bool(options.fold_count),
        allows_target_sentinels=options.allows_target_sentinels,
    )
    train = encode_train(dataset)
    warn_about_rare_classes(train.rows, options.steps)
    result = _resample_train(train, options)
    return replace(result, folds=_resample_folds(train, options))


def _resample_train(train: EncodedTrain, options: ResampleOptions) -> ResampleResult:
    """Return `train` after the steps of `options`, and shuffled if they ask for that."""
    adds_weights = options.weight_name is not None
    rows, step_results = train.runner.run_chain(train.rows, options.steps, adds_weights)
    if options.shuffle:
        rng = create_rng(train.dataset.options.seed, RandomStream.SHUFFLE)
        rows = rows.take(rng.permutation(len(rows)))
    return ResampleResult(train, rows, step_results, options.weight_name)


def _resample_folds(train: EncodedTrain, options: ResampleOptions) -> list[ResampleResult]:
    """Split `train` into `options.folds` folds, and return the resampled fit rows of each.

    A fold's errors and warnings are prefixed with its number.
    """
    if not options.fold_count:
        return []
    dataset = train.dataset
    (folds,) = dataset.splitter.build_repeated_folds(
        dataset.train_indices, options.fold_count, dataset.options.seed
    )
    for number, fold in enumerate(folds, 1):
        _check_fold(dataset, fold, f"Fold {number} of {len(folds)}", options.fold_count)
    results = []
    for number, fold in enumerate(folds, 1):
        try:
            with collect_warnings() as fold_warnings:
                results.append(_resample_train(encode_fold(train, fold), options))
        except DataError as error:
            raise DataError(t"In fold {number}: {error.message}") from error
        for name, message in fold_warnings:
            issue_warning(name, t"In fold {number}: {message}")
        for sentence in _describe_absent_classes(train, fold):
            issue_warning("class-absent", t"In fold {number}: {sentence}")
    return results


def _check_fold(dataset: Dataset, fold: Fold, fold_name: str, fold_count: int) -> None:
    """Raise a `DataError` if `fold` has no held-out row, or under two classes to fit on.

    The message calls it `fold_name`, and advises fewer folds than `fold_count`.
    """
    fit_indices, held_out_indices = fold
    remedy = t"Lower {Parameter('cv', fold_count)}"
    if not len(held_out_indices):
        cause: MessageLike = ""
        if dataset.options.key:
            cause = t": no key hashes to it. With so few keys, use {Parameter('group')}"
        elif dataset.grouping.column_indices:
            group_count = dataset.splitter.get_group_ids(dataset.train_indices).max() + 1
            cause = f": train has {format_count(group_count, 'group')}"
        raise DataError(t"{fold_name} would have no validation rows{cause}. {remedy}.")
    fit_counts = dataset.count_classes(fit_indices)
    if np.count_nonzero(fit_counts) < 2:
        is_absent = (fit_counts == 0) & (dataset.count_classes(dataset.train_indices) > 0)
        explanation = dataset.explain_missing_class(int(np.flatnonzero(is_absent)[0]))
        raise DataError(
            t"{fold_name} would have fewer than two classes to train on.{explanation} "
            t"{remedy}, or choose another split."
        )


def _describe_absent_classes(train: EncodedTrain, fold: Fold) -> Iterator[str]:
    """Yield a sentence for each class of `train` that the fit rows of `fold` lack.

    Rare classes are skipped. One more sentence says if the held-out rows lack the minority class.
    """
    dataset = train.dataset
    classes = train.rows.classes
    fit_indices, held_out_indices = fold
    is_expected = (train.rows.class_counts > 0) & ~classes.is_rare
    for label in np.flatnonzero(is_expected & (dataset.count_classes(fit_indices) == 0)).tolist():
        name = quote_text(classes.names[label])
        yield f"No row of class {name} is left to train on.{dataset.explain_missing_class(label)}"
    if not dataset.count_classes(held_out_indices)[classes.minority]:
        groups = dataset.describe_groups(held_out_indices)
        cause = f": there is none in {groups}" if groups else ""
        yield f"No row of class {quote_text(classes.names[classes.minority])} is held out{cause}."
