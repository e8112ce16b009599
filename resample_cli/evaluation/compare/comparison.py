"""Runs a comparison: races the candidates, selects among them, and only then scores on test."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from resample_cli.evaluation.compare.fitting import (
    CandidateState,
    FoldResult,
    FoldRunner,
    FoldTask,
    require_features,
)
from resample_cli.evaluation.compare.options import (
    DEFAULT_SAMPLERS,
    NO_RESAMPLING,
    CompareOptions,
    build_candidates,
)
from resample_cli.evaluation.compare.preparation import (
    FoldPosition,
    build_comparison_folds,
    build_scorer,
    can_score_rows,
    choose_repeat_count,
    estimate_fit_seconds,
    select_candidates,
    select_scorable_folds,
    warn_about_train,
)
from resample_cli.evaluation.compare.race import Race
from resample_cli.evaluation.compare.screening import should_screen
from resample_cli.evaluation.costs import read_error_costs
from resample_cli.exceptions import DataError, UsageError
from resample_cli.messages import Message, Parameter
from resample_cli.metrics.intervals import BayesianBootstrap
from resample_cli.metrics.scores import Scorer
from resample_cli.metrics.thresholds import Threshold, choose_threshold
from resample_cli.models.registry import ModelFamily, build_model, get_model_family
from resample_cli.pipeline.dataset import Dataset
from resample_cli.pipeline.encoding import EncodedTrain, encode_train
from resample_cli.runtime.context import get_context
from resample_cli.runtime.processes import open_worker_processes
from resample_cli.runtime.warnings import issue_warning
from resample_cli.utils.random_streams import RandomStream, create_rng

# Both are estimated times of all fits together.
MIN_RACING_SECONDS = 3  # below it, dropping candidates saves nothing
MIN_PROCESS_POOL_SECONDS = 5  # below it, starting processes costs more than it saves
# A fraction of the baseline's PR-AUC. If only larger gains are detectable, useful ones are missed.
MAX_CONCLUSIVE_GAIN_FRACTION = 0.05

type ThresholdSelector = Callable[[CandidateState], Threshold | None]


@dataclass(frozen=True)
class CandidateSummary:
    """The cross-validation result of one candidate, relative to the baseline."""

    state: CandidateState
    paired_baseline: CandidateState  # the baseline, on the same folds and sample as `state`
    baseline: CandidateState  # the baseline, on all folds and rows
    is_finalist: bool  # whether it ran every fold, on all rows
    gain: float  # its mean PR-AUC, minus that of `reference`
    critical_difference: float  # a larger gain is significant
    threshold: Threshold | None  # None if the classes are macro-averaged
    max_relative_loss: float  # a confidence bound, as a fraction of the baseline's PR-AUC

    def compute_mean_score(self, metric: str) -> float:
        """Return the mean of `metric` over the folds, adjusted if the candidate was dropped."""
        return self.compute_adjusted_score(
            lambda state: float(state.get_fold_scores(metric).mean())
        )

    def compute_adjusted_score(self, compute_score: Callable[[CandidateState], float]) -> float:
        """Return `compute_score(self.state)`, a value from 0 to 1, made comparable with finalists'.

        Folds differ in difficulty. So a dropped candidate gets the baseline's score on all folds,
        plus its difference from the baseline on the folds that it ran.
        """
        score = compute_score(self.state)
        if self.is_finalist:
            return score
        difference = score - compute_score(self.paired_baseline)
        return float(np.clip(difference + compute_score(self.baseline), 0, 1))

    @property
    def train_row_count(self) -> int:
        """The mean row count after resampling, extrapolated to all folds."""
        return round(
            self.state.train_row_count
            * self.baseline.train_row_count
            / self.paired_baseline.train_row_count
        )

    @property
    def name(self) -> str:
        return self.state.candidate.name


@dataclass(frozen=True)
class TestEvaluation:
    """A selected candidate, fitted on all train rows and scored on the test split."""

    summary: CandidateSummary
    result: FoldResult
    intervals: dict[str, list[float]]  # the confidence interval of each metric


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_candidates`."""

    dataset: Dataset
    options: CompareOptions
    model_name: str  # its display name
    scorer: Scorer
    fold_positions: list[FoldPosition]  # of the folds that ran
    summaries: list[CandidateSummary]  # by descending gain
    baseline: CandidateSummary
    recommended: CandidateSummary  # the largest significant gain, or else the baseline
    smallest: CandidateSummary | None  # the smallest non-inferior train set
    closest: CandidateSummary | None  # if there is no `smallest`, the one nearest to qualifying
    min_detectable_gain: float  # the critical difference of a typical candidate
    failures: dict[str, Message]  # by candidate name
    skipped_names: list[str]  # the candidates that need sample weights, if the model takes none
    test_evaluations: list[TestEvaluation] | None  # None without a test split that can be scored

    @property
    def calibration_class(self) -> int:
        """The class whose calibration is reported: the positive one, or else the rarest."""
        if self.scorer.positive is not None:
            return self.scorer.positive
        class_counts = self.dataset.count_classes(self.dataset.train_indices)
        return min(self.scorer.classes, key=lambda label: class_counts[label], default=0)

    @property
    def is_inconclusive(self) -> bool:
        """Whether no gain is significant, and the folds are too noisy to show a useful one."""
        baseline_score = self.baseline.compute_mean_score("pr_auc")
        is_noisy = self.min_detectable_gain > MAX_CONCLUSIVE_GAIN_FRACTION * baseline_score
        return self.recommended is self.baseline and is_noisy


def compare_candidates(dataset: Dataset, options: CompareOptions) -> Comparison:
    """Cross-validate the candidates of `options` on `dataset`, and return their `Comparison`.

    Candidates and thresholds are selected on the train rows alone. The test split only scores them.
    """
    if dataset.labels.label_sets:
        raise UsageError(
            t"compare requires one class per row, but the target is multi-label. Compare one label "
            t"at a time, with its binary column as {Parameter('target')}."
        )
    train = encode_train(dataset)
    require_features(train.rows)
    warn_about_train(train)
    scorer = build_scorer(train, options)
    select_threshold = _build_threshold_selector(train, scorer, options)

    family = get_model_family(options.model)
    fit_seconds = estimate_fit_seconds(family, train.rows)
    minority = train.rows.classes.minority if scorer.positive is None else scorer.positive
    minority_count = int(train.rows.class_counts[minority])
    repeat_count = choose_repeat_count(dataset, options, minority_count, fit_seconds)
    repeats = build_comparison_folds(dataset, options, repeat_count)
    folds = select_scorable_folds(dataset, repeats, scorer)
    candidate_count = len(build_candidates(options.samplers or DEFAULT_SAMPLERS))
    total_seconds = fit_seconds * len(folds) * candidate_count

    with _open_process_pool(family, total_seconds) as process_pool:
        model = build_model(options.model, dataset.options.seed, options.model_options)
        candidates, skipped_names = select_candidates(train, model, options)
        runner = FoldRunner(dataset, train, model, scorer, process_pool)
        use_screening = not options.no_race and should_screen(train, model)
        is_worth_racing = not options.no_race and total_seconds > MIN_RACING_SECONDS
        race = Race.from_candidates(
            runner,
            list(folds.values()),
            candidates,
            use_screening=use_screening,
            tolerance=options.tolerance,
        )
        baseline_on_test = CandidateState(candidates[0], reports_warnings=False)
        has_test_split = _check_test_split(dataset, scorer)
        if has_test_split:
            race.extra_tasks.append(_build_test_task(dataset, [baseline_on_test]))
        race.run_candidates(allow_dropping=use_screening or is_worth_racing)

        summaries = [
            _summarize_candidate(race, state, select_threshold(state))
            for state in [race.baseline, *race.challengers]
            if not state.error
        ]
        baseline = summaries[0]
        summaries.sort(key=lambda summary: -summary.gain)
        recommended = next(filter(_has_significant_gain, summaries), baseline)
        smallest, closest = _select_smallest(race, summaries)
        selected = [recommended, baseline, smallest or baseline]
        test = _score_on_test(runner, selected, baseline_on_test) if has_test_split else None

    comparison = Comparison(
        dataset=dataset,
        options=options,
        model_name=model.name,
        scorer=scorer,
        fold_positions=list(folds),
        summaries=summaries,
        baseline=baseline,
        recommended=recommended,
        smallest=smallest,
        closest=closest,
        min_detectable_gain=race.t_test.compute_min_detectable_gain(
            race.median_gain_std, len(folds)
        ),
        failures={state.candidate.name: state.error for state in race.challengers if state.error},
        skipped_names=skipped_names,
        test_evaluations=test,
    )
    _warn_about_results(comparison)
    return comparison


def _open_process_pool(
    family: ModelFamily, total_seconds: float
) -> AbstractContextManager[Executor | None]:
    """Return a context with worker processes, or with None if threads or the cluster fit as fast.

    `total_seconds` is the estimated time of all fits of `family`.
    """
    context = get_context()
    needs_processes = family.holds_gil and total_seconds > MIN_PROCESS_POOL_SECONDS
    if needs_processes and context.thread_count > 1 and not context.cluster:
        return open_worker_processes(context.thread_count, [family.module_name])
    return nullcontext()


def _build_threshold_selector(
    train: EncodedTrain, scorer: Scorer, options: CompareOptions
) -> ThresholdSelector:
    """Return a function that tunes a candidate's threshold on its out-of-fold predictions.

    The function returns None if `scorer` has no positive class. The error costs are read now, so
    that an invalid cost column is reported before any model is fitted.
    """
    positive = scorer.positive
    if positive is None:
        return lambda state: None
    objective = options.objective
    costs = read_error_costs(train.parser, objective, train.dataset.labels.codes, positive)
    return lambda state: choose_threshold(state.pooled_prediction, positive, objective, costs)


def _summarize_candidate(
    race: Race, state: CandidateState, threshold: Threshold | None
) -> CandidateSummary:
    """Return the summary of `state` in the finished `race`, with its tuned `threshold`."""
    gains = race.compute_gains(state)
    baseline_score = float(race.baseline.get_fold_scores("pr_auc").mean())
    return CandidateSummary(
        state,
        paired_baseline=race.get_paired_baseline(state),
        baseline=race.baseline,
        is_finalist=race.is_finalist(state),
        gain=float(gains.mean()),
        critical_difference=0.0
        if state is race.baseline
        else race.t_test.compute_critical_difference(gains),
        threshold=threshold,
        max_relative_loss=race.t_test.compute_max_loss(gains) / baseline_score,
    )


def _has_significant_gain(summary: CandidateSummary) -> bool:
    return summary.is_finalist and summary.gain > summary.critical_difference


def _select_smallest(
    race: Race, summaries: list[CandidateSummary]
) -> tuple[CandidateSummary | None, CandidateSummary | None]:
    """Return `(smallest, closest)` among the finalists in `summaries` that shrink the train set.

    `smallest` has the lowest row count of those within the tolerance of `race`. Only if there is
    none, `closest` is the one with the lowest bound on its loss.
    """
    smaller = [
        summary for summary in summaries if summary.is_finalist and race.is_smaller(summary.state)
    ]
    tolerance = race.t_test.tolerance
    if non_inferior := [summary for summary in smaller if summary.max_relative_loss <= tolerance]:
        return min(non_inferior, key=lambda summary: summary.train_row_count), None
    return None, min(smaller, key=lambda summary: summary.max_relative_loss, default=None)


def _check_test_split(dataset: Dataset, scorer: Scorer) -> bool:
    """Return whether `scorer` can score the test split, and warn if one exists but it cannot."""
    can_score = can_score_rows(dataset, dataset.test_indices, scorer)
    if not can_score and dataset.options.test_size is not None:
        issue_warning("class-absent", "The test split lacks a class that is required to score it.")
    return can_score


def _build_test_task(dataset: Dataset, states: list[CandidateState]) -> FoldTask:
    """Return the task that fits `states` on all train rows, and predicts the test split."""
    return FoldTask((dataset.train_indices, dataset.test_indices), states)


def _score_on_test(
    runner: FoldRunner, selected: list[CandidateSummary], baseline_on_test: CandidateState
) -> list[TestEvaluation]:
    """Return the test scores, with confidence intervals, of each distinct candidate in `selected`.

    `baseline_on_test` has already run on the test split, so only the others are fitted.
    """
    dataset = runner.dataset
    get_context().start_stage("Scoring on the test split")
    summaries = {summary.name: summary for summary in selected}
    states = {
        name: CandidateState(summary.state.candidate, reports_warnings=False)
        for name, summary in summaries.items()
        if name != NO_RESAMPLING
    }
    if states:
        runner.run_tasks([_build_test_task(dataset, list(states.values()))])
    states[NO_RESAMPLING] = baseline_on_test
    rng = create_rng(dataset.options.seed, RandomStream.INTERVALS)
    bootstrap = BayesianBootstrap(dataset.splitter.get_group_ids(dataset.test_indices), rng)

    def evaluate_candidate(summary: CandidateSummary) -> TestEvaluation:
        state = states[summary.name]
        if state.error:
            raise DataError(t"{summary.name} failed on the full train split: {state.error}")
        (result,) = state.fold_results
        threshold = None if summary.threshold is None else summary.threshold.value
        draws = bootstrap.draw_scores(runner.scorer, result.prediction, threshold)
        return TestEvaluation(summary, result, draws.compute_intervals())

    return list(get_context().map(evaluate_candidate, list(summaries.values())))


def _warn_about_results(comparison: Comparison) -> None:
    """Warn about each failed candidate, and about a required precision that was not reached."""
    for name, error in comparison.failures.items():
        issue_warning("candidate-failed", t"{name} failed: {error}")
    recommended = comparison.recommended
    if recommended.threshold and not recommended.threshold.meets_objective:
        required = Parameter("min_precision", comparison.options.objective.min_precision)
        issue_warning(
            "goal-missed",
            t"No threshold gives {recommended.name} {required}, so the one with the highest "
            t"precision is used.",
        )
