"""The report of `compare`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from resample_cli.evaluation.compare.comparison import CandidateSummary, Comparison, TestEvaluation
from resample_cli.evaluation.compare.fitting import CandidateState
from resample_cli.evaluation.compare.options import NO_RESAMPLING
from resample_cli.evaluation.report_parts import (
    Calibration,
    ClassScores,
    DecisionSummary,
    ObjectiveSummary,
    summarize_calibration,
    summarize_class_scores,
    summarize_decisions,
    summarize_objective,
)
from resample_cli.messages import Message
from resample_cli.metrics.intervals import Intervals
from resample_cli.metrics.scores import DEFAULT_THRESHOLD, Prediction, compute_prevalence
from resample_cli.pipeline.reports.base import Report, summarize_warnings
from resample_cli.pipeline.reports.dataset import DatasetSummary, summarize_dataset
from resample_cli.runtime.warnings import RenderedWarning
from resample_cli.samplers.syntax import needs_calibration


@dataclass(frozen=True, kw_only=True)
class FoldStatistics:
    """One metric of one candidate over the folds."""

    mean: float  # for a dropped candidate, the baseline's mean plus their paired difference
    std: float = field(metadata={"key": "sd"})  # the sample standard deviation


@dataclass(frozen=True, kw_only=True)
class TunedRates:
    """The rates of the pooled out-of-fold predictions, at the threshold tuned on them."""

    threshold: float | None  # None if each row is predicted as its most probable class
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True, kw_only=True)
class CandidateScores:
    """One candidate in cross-validation."""

    sampler: str  # a chain, "none" or "class-weight"
    pr_auc: FoldStatistics
    roc_auc: FoldStatistics
    precision: FoldStatistics  # this, `recall` and `f1` are at the default threshold
    recall: FoldStatistics
    f1: FoldStatistics
    brier: FoldStatistics
    brier_corrected: FoldStatistics  # after the prior correction
    gain: float  # the mean paired difference in PR-AUC from the baseline
    critical_difference: float = field(metadata={"key": "noise"})  # a larger gain is significant
    at_threshold: TunedRates
    calibration: Calibration = field(metadata={"inline": True})  # of the positive or minority class
    corrected_rate: float | None  # the predicted rate after the prior correction, if one applies
    classes: list[ClassScores]  # empty for two classes
    row_count: int = field(metadata={"key": "rows"})  # the mean train size of a fold
    row_fraction: float = field(metadata={"omit": True})  # of the baseline's `row_count`
    fold_count: int = field(metadata={"key": "folds"})  # that it ran
    is_on_sample: bool = field(metadata={"key": "on_sample"})  # it ran on a sample of the majority
    is_dropped: bool = field(metadata={"key": "dropped"})  # it left the race early
    total_seconds: float = field(metadata={"key": "seconds"})  # to resample, fit and predict
    fit_seconds: float  # the mean of one fit


@dataclass(frozen=True, kw_only=True)
class CandidateFailure:
    """A candidate that raised an error."""

    sampler: str
    error: Message


@dataclass(frozen=True, kw_only=True)
class SmallerTrainSet:
    """A candidate that trains on fewer rows than the baseline."""

    sampler: str
    command: str  # that writes this train set
    row_count: int = field(metadata={"key": "rows"})  # when it resamples all of train
    row_fraction: float = field(metadata={"omit": True})  # of train
    gain: float  # in PR-AUC over the baseline
    # The upper confidence bound of its loss, as a fraction of the baseline's PR-AUC.
    max_relative_loss: float = field(metadata={"key": "most_loss"})
    seconds_saved: float  # per fit

    @property
    def sufficient_tolerance(self) -> float:
        """The lowest `tolerance`, in steps of 0.01, that accepts this train set."""
        return math.ceil(100 * self.max_relative_loss) / 100


@dataclass(frozen=True, kw_only=True)
class HeldOutScores:
    """One candidate, fitted on all of train and scored on the test partition."""

    sampler: str
    pr_auc: float
    roc_auc: float
    decisions: list[DecisionSummary]  # at the default threshold, and last at the tuned one
    intervals: Intervals  # those of the rates are at the tuned threshold
    # The classes that the macro average excludes, or None if one class is scored.
    excluded_class_count: int | None = field(metadata={"key": "classes_left_out"})
    calibration: Calibration = field(metadata={"inline": True})
    corrected_rate: float | None  # as in `CandidateScores`
    classes: list[ClassScores]  # empty for two classes


@dataclass(frozen=True, kw_only=True)
class CompareReport(Report):
    """The report of `compare`. The baseline is the candidate "none"."""

    dataset: DatasetSummary = field(metadata={"inline": True})
    class_names: list[str] = field(metadata={"key": "labels"})
    positive: str | None  # the scored class, or None for a macro average
    prevalence: float  # the PR-AUC of random scores
    # The classes that the macro average excludes in all folds, and in each; None with `positive`.
    excluded_class_count: int | None = field(metadata={"key": "classes_left_out"})
    fold_excluded_class_counts: list[int] | None = field(
        metadata={"key": "classes_left_out_by_fold"}
    )
    model: str
    model_options: dict[str, object]  # a value that JSON cannot hold is given by its `repr`
    scheme: str  # "folds" or "bootstrap"
    split_count: int = field(metadata={"key": "splits"})  # of folds or bootstrap draws
    objective: ObjectiveSummary = field(metadata={"key": "goal"})
    train_row_count: int = field(metadata={"key": "train_rows"})
    test_row_count: int = field(metadata={"key": "test_rows"})
    candidates: list[CandidateScores] = field(metadata={"key": "results"})  # the best first
    failures: list[CandidateFailure] = field(metadata={"key": "failed"})
    skipped: list[str]  # the candidates that need weights, if the model takes none
    recommended: str  # the best candidate with a significant gain, or else the baseline
    smallest: SmallerTrainSet | None  # the smallest whose loss is within `tolerance`
    closest: SmallerTrainSet | None  # if there is no such one, that with the lowest loss bound
    tolerance: float  # the acceptable loss, as a fraction of the baseline's PR-AUC
    # The critical difference of a candidate with the typical variance.
    min_detectable_gain: float = field(metadata={"key": "resolution"})
    is_inconclusive: bool = field(metadata={"key": "inconclusive"})  # a useful gain could be missed
    test: list[HeldOutScores] | None  # None if the test partition cannot be scored

    @property
    def model_name(self) -> str:
        return self.model

    @property
    def baseline(self) -> CandidateScores:
        return self.get_candidate(NO_RESAMPLING)

    @property
    def relative_min_detectable_gain(self) -> float:
        return self.min_detectable_gain / self.baseline.pr_auc.mean

    def get_candidate(self, sampler: str) -> CandidateScores:
        """Return the cross-validation scores of the candidate that is named `sampler`."""
        return next(candidate for candidate in self.candidates if candidate.sampler == sampler)


def build_compare_report(
    comparison: Comparison, command_for: Callable[[str], str], warnings: list[RenderedWarning]
) -> CompareReport:
    """Return the report of `comparison`, with its `warnings`.

    `command_for` takes a chain, and returns the command that runs it on the same split.
    """
    dataset, options, scorer = comparison.dataset, comparison.options, comparison.scorer
    baseline = comparison.baseline.state
    test = None
    if comparison.test_evaluations is not None:
        test = [
            _summarize_test(comparison, evaluation) for evaluation in comparison.test_evaluations
        ]
    return CompareReport(
        command=command_for(_get_chain(comparison.recommended)),
        seed=dataset.options.seed,
        dataset=summarize_dataset(dataset),
        class_names=dataset.labels.names,
        positive=None if scorer.positive is None else dataset.labels.names[scorer.positive],
        prevalence=compute_train_prevalence(comparison),
        excluded_class_count=scorer.count_excluded_classes(baseline.pooled_prediction),
        fold_excluded_class_counts=_count_excluded_classes_by_fold(comparison),
        model=comparison.model_name,
        model_options={key: _to_json_scalar(value) for key, value in options.model_options.items()},
        scheme="bootstrap" if options.bootstrap else "folds",
        split_count=len(comparison.fold_positions),
        objective=summarize_objective(options.objective),
        train_row_count=len(dataset.train_indices),
        test_row_count=len(dataset.test_indices),
        candidates=[_summarize_candidate(comparison, summary) for summary in comparison.summaries],
        failures=[
            CandidateFailure(sampler=name, error=error)
            for name, error in comparison.failures.items()
        ],
        skipped=comparison.skipped_names,
        recommended=comparison.recommended.name,
        smallest=_summarize_smaller_train_set(comparison, comparison.smallest, command_for),
        closest=_summarize_smaller_train_set(comparison, comparison.closest, command_for),
        tolerance=options.tolerance,
        min_detectable_gain=comparison.min_detectable_gain,
        is_inconclusive=comparison.is_inconclusive,
        test=test,
        warnings=summarize_warnings(warnings),
    )


def compute_train_prevalence(comparison: Comparison) -> float:
    """Return the mean fraction of train that is of a class that `comparison` scores."""
    dataset = comparison.dataset
    class_totals = dataset.sum_class_weights(dataset.train_indices)
    return compute_prevalence(class_totals, comparison.scorer.requested_classes)


def _get_chain(summary: CandidateSummary) -> str:
    """Return the chain that writes the train set of `summary`. Class weights need no sampler."""
    return summary.name if summary.state.candidate.steps else NO_RESAMPLING


def _count_excluded_classes_by_fold(comparison: Comparison) -> list[int] | None:
    """Return how many classes each fold's macro average excludes; None if one class is scored."""
    scorer = comparison.scorer
    if scorer.positive is not None:
        return None
    folds = comparison.baseline.state.fold_results
    return [scorer.count_excluded_classes(fold.prediction) or 0 for fold in folds]


def _to_json_scalar(value: object) -> object:
    """Return `value` if it is a JSON scalar, and otherwise its `repr`."""
    is_finite_float = isinstance(value, float) and math.isfinite(value)
    return value if is_finite_float or isinstance(value, str | int | None) else repr(value)


def _summarize_candidate(comparison: Comparison, summary: CandidateSummary) -> CandidateScores:
    """Return the cross-validation scores of `summary`, one candidate of `comparison`."""
    state = summary.state
    pooled = state.pooled_prediction
    threshold = None if summary.threshold is None else summary.threshold.value
    rates = comparison.scorer.compute_rates(pooled, threshold)
    corrected_rate = None
    if _has_prior_correction(comparison, summary):
        corrected_rate = summary.compute_mean_score("corrected_rate")

    def summarize_metric(name: str) -> FoldStatistics:
        std = float(state.get_fold_scores(name).std(ddof=1))
        return FoldStatistics(mean=summary.compute_mean_score(name), std=std)

    return CandidateScores(
        sampler=summary.name,
        pr_auc=summarize_metric("pr_auc"),
        roc_auc=summarize_metric("roc_auc"),
        precision=summarize_metric("precision"),
        recall=summarize_metric("recall"),
        f1=summarize_metric("f1"),
        brier=summarize_metric("brier"),
        brier_corrected=summarize_metric("brier_corrected"),
        gain=summary.gain,
        critical_difference=summary.critical_difference,
        at_threshold=TunedRates(
            threshold=threshold, precision=rates["precision"], recall=rates["tpr"], f1=rates["f1"]
        ),
        calibration=_compute_adjusted_calibration(summary, comparison.calibration_class),
        corrected_rate=corrected_rate,
        classes=_summarize_classes(comparison, pooled),
        row_count=summary.train_row_count,
        row_fraction=summary.train_row_count / comparison.baseline.train_row_count,
        fold_count=len(state.fold_results),
        is_on_sample=bool(state.is_screened),
        is_dropped=not summary.is_finalist,
        total_seconds=round(sum(fold.total_seconds for fold in state.fold_results), 2),
        fit_seconds=_compute_mean_fit_seconds(summary),
    )


def _compute_adjusted_calibration(summary: CandidateSummary, label: int) -> Calibration:
    """Return the out-of-fold rates of class `label`, adjusted for the folds `summary` skipped."""

    @cache
    def get_pooled_prediction(state: CandidateState) -> Prediction:
        return state.pooled_prediction

    return Calibration(
        predicted_rate=summary.compute_adjusted_score(
            lambda state: get_pooled_prediction(state).compute_predicted_rate(label)
        ),
        observed_rate=summary.compute_adjusted_score(
            lambda state: get_pooled_prediction(state).compute_observed_rate(label)
        ),
    )


def _has_prior_correction(comparison: Comparison, summary: CandidateSummary) -> bool:
    """Return whether one class is scored, and a factor can calibrate the candidate `summary`."""
    steps = summary.state.candidate.steps
    return comparison.scorer.positive is not None and not needs_calibration(steps)


def _summarize_classes(comparison: Comparison, prediction: Prediction) -> list[ClassScores]:
    """Return the metrics of each class in `prediction`, if `comparison` has more than two."""
    if len(comparison.scorer.classes) <= 2:
        return []
    return summarize_class_scores(comparison.scorer, prediction, comparison.dataset.labels.names)


def _compute_mean_fit_seconds(summary: CandidateSummary) -> float:
    return round(float(np.mean([fold.fit_seconds for fold in summary.state.fold_results])), 3)


def _summarize_smaller_train_set(
    comparison: Comparison, summary: CandidateSummary | None, command_for: Callable[[str], str]
) -> SmallerTrainSet | None:
    """Return the size, loss and time saved of the candidate `summary`, or None if it is None."""
    if summary is None:
        return None
    baseline = comparison.baseline
    train_row_count = len(comparison.dataset.train_indices)
    # Extrapolate from the folds, unless the candidate has resampled all of train for the test.
    row_count = round(summary.train_row_count / baseline.train_row_count * train_row_count)
    for evaluation in comparison.test_evaluations or []:
        if evaluation.summary is summary:
            row_count = evaluation.result.train_row_count
    seconds_saved = _compute_mean_fit_seconds(baseline) - _compute_mean_fit_seconds(summary)
    return SmallerTrainSet(
        sampler=summary.name,
        command=command_for(_get_chain(summary)),
        row_count=row_count,
        row_fraction=row_count / train_row_count,
        gain=summary.gain,
        max_relative_loss=summary.max_relative_loss,
        seconds_saved=round(seconds_saved, 3),
    )


def _summarize_test(comparison: Comparison, evaluation: TestEvaluation) -> HeldOutScores:
    """Return the scores of `evaluation`, one candidate of `comparison` on the test partition."""
    scorer, summary = comparison.scorer, evaluation.summary
    prediction, scores = evaluation.result.prediction, evaluation.result.scores
    thresholds: list[float | None] = [None]
    if summary.threshold is not None:
        thresholds = [DEFAULT_THRESHOLD, summary.threshold.value]
    has_correction = _has_prior_correction(comparison, summary)
    return HeldOutScores(
        sampler=summary.name,
        pr_auc=scores["pr_auc"],
        roc_auc=scores["roc_auc"],
        decisions=[summarize_decisions(scorer, prediction, threshold) for threshold in thresholds],
        intervals=evaluation.intervals,
        excluded_class_count=scorer.count_excluded_classes(prediction),
        calibration=summarize_calibration(prediction, comparison.calibration_class),
        corrected_rate=scores["corrected_rate"] if has_correction else None,
        classes=_summarize_classes(comparison, prediction),
    )
