"""Prepares a comparison: the checks of its input, its scorer, and its folds."""

import numpy as np

from resample_cli.evaluation.compare.options import (
    DEFAULT_FOLD_COUNT,
    Candidate,
    CompareOptions,
    build_candidates,
    choose_default_chains,
)
from resample_cli.exceptions import DataError, UsageError
from resample_cli.leakage.oversampling import warn_if_oversampled
from resample_cli.leakage.target_leakage import find_leaking_columns
from resample_cli.messages import Parameter
from resample_cli.metrics.scores import Scorer
from resample_cli.models.registry import Model, ModelFamily
from resample_cli.models.weighting import explain_missing_weight_support
from resample_cli.pipeline.dataset import Dataset
from resample_cli.pipeline.encoding import EncodedTrain, warn_about_rare_classes
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.classes import MIN_CLASS_ROWS, find_class
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.splitting.splitter import Fold
from resample_cli.utils.arrays import IntArray
from resample_cli.utils.random_streams import RandomStream, create_rng
from resample_cli.utils.text import format_count, format_list, quote_text


def warn_about_train(train: EncodedTrain) -> None:
    """Warn about what would distort scores on `train`.

    That is rare classes, input that is already oversampled, target leakage and unusable columns.
    """
    dataset = train.dataset
    rows = train.rows
    warn_about_rare_classes(rows)
    input_class_counts = dataset.count_classes(dataset.labels.labeled_indices)
    warn_if_oversampled(rows.features, rows.labels, dataset.labels.names, input_class_counts)
    find_leaking_columns(
        train.parser,
        train.schema.columns,
        dataset.labels,
        dataset.splitter,
        dataset.grouping,
        dataset.train_indices,
    )
    unusable = [
        f"{quote_text(column.name)} ({column.reason})"
        for column in train.schema.columns
        if column.is_unusable
    ]
    if unusable:
        issue_warning(
            "unusable-column",
            f"The model cannot use {format_list(unusable)}, so the scores omit that information.",
        )


def build_scorer(train: EncodedTrain, options: CompareOptions) -> Scorer:
    """Return the scorer of the classes in `train` that are neither empty nor rare.

    The positive class is `options.positive`, the rare range of a regression target, or the smaller
    of two classes. Without one, the scorer macro-averages the classes.
    """
    rows = train.rows
    classes = np.flatnonzero((rows.class_counts > 0) & ~rows.classes.is_rare).tolist()
    positive_name = options.positive or train.dataset.labels.rare_range
    if positive_name is not None:
        return Scorer(classes, find_class(rows.classes.names, positive_name))
    if len(classes) < 2:
        raise DataError(
            t"Too few rows to compare: fewer than 2 classes have {MIN_CLASS_ROWS} train rows. Add "
            t"rows, or name the class to score with {Parameter('positive')}."
        )
    if len(classes) == 2:
        return Scorer(classes, rows.classes.minority)
    if options.objective.is_given:
        raise UsageError(
            t"A threshold applies to one class, but the target has {len(classes)}. Name one with "
            t"{Parameter('positive')}."
        )
    return Scorer(classes, None)


def select_candidates(
    train: EncodedTrain, model: Model, options: CompareOptions
) -> tuple[list[Candidate], list[str]]:
    """Return the candidates to run, baseline first, and the names of those that are skipped.

    They are `options.samplers`, or else the defaults for `train` and `model`. A candidate is
    skipped if it needs sample weights and `model` takes none.
    """
    unsupported_reason = explain_missing_weight_support(model.estimator)
    supports_weights = unsupported_reason is None
    imbalance_ratio = train.rows.class_counts.max() / train.rows.minority_count
    candidates = build_candidates(
        options.samplers
        or choose_default_chains(imbalance_ratio, model.is_forest, supports_weights)
    )
    if supports_weights:
        return candidates, []
    if train.dataset.weights is not None:
        weight = Parameter("weight", train.dataset.options.weight)
        raise DataError(
            t"The model takes no weights: {unsupported_reason}. Remove {weight}, or choose another "
            t"{Parameter('model')}."
        )
    skipped_names = [candidate.name for candidate in candidates if candidate.needs_weights]
    return [candidate for candidate in candidates if not candidate.needs_weights], skipped_names


MIN_SINGLE_REPEAT_CLASS_SIZE = 2000  # with fewer rows, one repeat often misses a gain of 0.05
MAX_DEFAULT_REPEAT_COUNT = 4  # more add little, as all repeats use the same rows
SINGLE_REPEAT_FIT_SECONDS = 4.0  # a fit that is n * n times faster than this gets n repeats

type FoldPosition = tuple[int, int]  # the index of a repeat, and of a fold within it


def estimate_fit_seconds(family: ModelFamily, rows: SampleSet) -> float:
    """Return the approximate time of one fit of `family` on `rows`.

    It is a formula and not a measurement, as the folds must not depend on the machine.
    """
    constant_seconds, seconds_per_million_values = family.fit_seconds
    value_count = len(rows) * rows.features.metric.feature_count
    binary_seconds = constant_seconds + seconds_per_million_values * value_count / 1e6
    class_count = int(np.count_nonzero(rows.class_counts))
    return binary_seconds if class_count == 2 else binary_seconds * class_count


def choose_repeat_count(
    dataset: Dataset, options: CompareOptions, minority_count: int, fit_seconds: float
) -> int:
    """Return how often to repeat the cross-validation of `dataset`.

    Unless `options` sets the folds, a small `minority_count` gets several repeats if
    `fit_seconds`, the time of one fit, allows them.
    """
    if options.repeats:
        return options.repeats
    if options.folds or dataset.options.time or minority_count >= MIN_SINGLE_REPEAT_CLASS_SIZE:
        return 1
    affordable_count = np.sqrt(SINGLE_REPEAT_FIT_SECONDS / fit_seconds)
    return int(np.clip(affordable_count, 1, MAX_DEFAULT_REPEAT_COUNT))


def build_comparison_folds(
    dataset: Dataset, options: CompareOptions, default_repeat_count: int = 1
) -> list[list[Fold]]:
    """Return the folds that `options` requests of the train rows of `dataset`, a list per repeat.

    No row is held out twice within a repeat, so each bootstrap draw is a repeat with one fold.
    `default_repeat_count` applies if `options.repeats` is not set.
    """
    splitter = dataset.splitter
    seed = dataset.options.seed
    if options.bootstrap:
        rng = create_rng(seed, RandomStream.FOLDS)
        return [
            [splitter.draw_bootstrap(dataset.train_indices, rng)] for _ in range(options.bootstrap)
        ]
    fold_count = options.folds or DEFAULT_FOLD_COUNT
    repeat_count = options.repeats or default_repeat_count
    return splitter.build_repeated_folds(dataset.train_indices, fold_count, seed, repeat_count)


def select_scorable_folds(
    dataset: Dataset, repeats: list[list[Fold]], scorer: Scorer
) -> dict[FoldPosition, Fold]:
    """Return, by position, the folds in `repeats` with the classes of `scorer` in both partitions.

    Warn if any fold is skipped, and raise a `DataError` if fewer than two remain.
    """
    scorable = {
        (repeat_index, fold_index): fold
        for repeat_index, folds in enumerate(repeats)
        for fold_index, fold in enumerate(folds)
        if all(can_score_rows(dataset, indices, scorer) for indices in fold)
    }
    if scorer.positive is None:
        required = "two classes"
        class_counts = dataset.count_classes(dataset.train_indices)
        rarest_class = min(scorer.classes, key=lambda label: class_counts[label])
    else:
        required = f"class {quote_text(dataset.labels.names[scorer.positive])}"
        rarest_class = scorer.positive
    cause = dataset.explain_missing_class(rarest_class)
    fold_count = sum(map(len, repeats))
    if len(scorable) < 2:
        raise DataError(
            t"Too few rows to compare: {len(scorable)} of {fold_count} folds have {required} in "
            t"both their fit and held-out rows, and 2 are required.{cause} Add rows, or lower "
            t"{Parameter('folds')}."
        )
    if skipped_count := fold_count - len(scorable):
        issue_warning(
            "class-absent",
            t"Skipped {format_count(skipped_count, 'fold')} without {required} in both the fit "
            t"and the held-out rows.{cause}",
        )
    return scorable


def can_score_rows(dataset: Dataset, indices: IntArray, scorer: Scorer) -> bool:
    """Return whether the rows of `dataset` at `indices` have the classes that `scorer` needs."""
    weights = None if dataset.weights is None else dataset.weights[indices]
    return bool(scorer.find_scorable_classes(dataset.labels.codes[indices], weights))
