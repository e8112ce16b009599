"""Runs candidates on folds: resamples the fit rows, fits the model, and scores the held-out rows.

The schema and the encoder are fitted once per fold, on its fit rows only. Samplers run in the
calling thread, while workers fit the models.
"""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from resample_cli.evaluation.compare.options import Candidate
from resample_cli.evaluation.compare.screening import (
    ScreeningSample,
    TrainRows,
    draw_screening_sample,
)
from resample_cli.exceptions import DataError, ResampleError
from resample_cli.messages import Message, Parameter
from resample_cli.metrics.scores import Prediction, Scorer
from resample_cli.models.encoding import fit_encoder
from resample_cli.models.fitting import FitResult, FitTask, fit_and_predict
from resample_cli.models.registry import Model
from resample_cli.pipeline.dataset import Dataset
from resample_cli.pipeline.encoding import EncodedTrain, encode_fold
from resample_cli.runtime.context import TaskFailure, get_context
from resample_cli.runtime.warnings import collect_warnings, issue_warning
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.samplers.strategy import compute_prior_corrections
from resample_cli.splitting.splitter import Fold
from resample_cli.utils.arrays import FloatArray, IntArray

MAX_WARNINGS_PER_CANDIDATE = 3  # a sampler may warn once per class, which would flood the report


@dataclass(frozen=True)
class FoldResult:
    """The predictions, scores and timings of one candidate on one fold."""

    prediction: Prediction
    scores: dict[str, float]
    train_row_count: int  # the row count after resampling
    fit_seconds: float
    total_seconds: float  # resampling, fitting and predicting


@dataclass(eq=False)
class CandidateState:
    """A candidate, with its results on the folds that it has run so far."""

    candidate: Candidate
    # Whether it runs on the screening sample. None leaves that to its size in the first fold.
    is_screened: bool | None = False
    fold_results: list[FoldResult] = field(default_factory=list)
    error: Message | None = None  # the first failure, after which it runs no further fold
    reports_warnings: bool = True  # a sampler's warnings are reported for its first fold only

    def get_fold_scores(self, metric: str) -> FloatArray:
        """Return the value of `metric`, such as "pr_auc", for each fold that has run."""
        return np.array([result.scores[metric] for result in self.fold_results])

    @property
    def pooled_prediction(self) -> Prediction:
        """The held-out predictions of all folds, concatenated."""
        return Prediction.from_parts([result.prediction for result in self.fold_results])

    @property
    def train_row_count(self) -> int:
        """The mean row count after resampling."""
        return round(float(np.mean([result.train_row_count for result in self.fold_results])))


class FoldTask(NamedTuple):
    """A fold, and the candidates to run on it."""

    fold: Fold
    states: Sequence[CandidateState]


@dataclass
class _PendingResult:
    """A candidate that has been resampled on a fold, and waits for its model's predictions."""

    state: CandidateState
    held_out_indices: IntArray
    train_row_count: int
    prior_corrections: FloatArray  # per class or, with subgroups, per held-out row and class
    sampler_seconds: float
    fit_index: int = 0  # into the sequence of fits; candidates with equal rows share a fit


@dataclass(frozen=True)
class FoldRunner:
    """Runs `FoldTask`s with one dataset, model and scorer."""

    dataset: Dataset
    train: EncodedTrain  # it determines the minority and the rare classes of every fold
    model: Model
    scorer: Scorer
    process_pool: Executor | None  # if None, models are fitted in threads or on the cluster

    def run_tasks(
        self,
        tasks: Sequence[FoldTask],
        on_result: Callable[[CandidateState], None] | None = None,
    ) -> None:
        """Append a `FoldResult` to each state of each of `tasks`, or set the state's `error`.

        `on_result` is called with a state each time that its fit ends.
        """
        # `_iter_fit_tasks` appends to `pending` as it runs the samplers. Candidates with identical
        # train rows share a fit, so several pending results can refer to one outcome.
        pending: list[_PendingResult] = []
        outcomes: list[FitResult | TaskFailure] = []

        def record_ready_results() -> None:
            while pending and pending[0].fit_index < len(outcomes):
                ready = pending.pop(0)
                self._record_outcome(ready, outcomes[ready.fit_index])
                if on_result:
                    on_result(ready.state)

        with (
            get_context().open_nested_context() as context,
            closing(self._iter_fit_tasks(tasks, pending)) as fit_tasks,
        ):
            for outcome in context.map_fits(_run_fit_task, fit_tasks, self.process_pool):
                outcomes.append(outcome)
                record_ready_results()
        record_ready_results()

    def _iter_fit_tasks(
        self, tasks: Sequence[FoldTask], pending: list[_PendingResult]
    ) -> Generator[FitTask]:
        """Resample for each of `tasks`, and yield a `FitTask` per distinct train set of a fold.

        Each resampled candidate is appended to `pending`, with the index of the fit that it needs.
        """
        fit_count = 0
        for fold, states in tasks:
            with get_context().open_nested_context():
                encoded_fold = _EncodedFold(self.train, fold, self.model)
                fit_index_by_digest: dict[bytes, int] = {}
                for pending_result, rows in encoded_fold.iter_resampled(states):
                    fit_index = fit_count
                    if (digest := rows.compute_digest()) is not None:
                        fit_index = fit_index_by_digest.setdefault(digest, fit_count)
                    pending_result.fit_index = fit_index
                    pending.append(pending_result)
                    if fit_index == fit_count:  # no earlier candidate has the same rows
                        fit_count += 1
                        yield encoded_fold.build_fit_task(rows)

    def _record_outcome(self, pending: _PendingResult, outcome: FitResult | TaskFailure) -> None:
        """Score `outcome`, and store the result or the error in `pending.state`."""
        state = pending.state
        if isinstance(outcome, TaskFailure):
            state.error = state.error or _describe_error(outcome.error)
            return
        dataset = self.dataset
        indices = pending.held_out_indices
        weights = np.ones(len(indices)) if dataset.weights is None else dataset.weights[indices]
        labels = dataset.labels.codes[indices]
        prediction = Prediction(indices, labels, weights, outcome.probabilities)
        result = FoldResult(
            prediction,
            scores=self.scorer.compute_fold_scores(prediction, pending.prior_corrections),
            train_row_count=pending.train_row_count,
            fit_seconds=outcome.fit_seconds,
            total_seconds=pending.sampler_seconds + outcome.total_seconds,
        )
        state.fold_results.append(result)


class _EncodedFold:
    """What all candidates share on one fold: its fit rows, its encoder and its held-out inputs."""

    def __init__(self, train: EncodedTrain, fold: Fold, model: Model) -> None:
        fit_indices, self._held_out_indices = fold
        self._dataset = train.dataset
        self._model = model
        is_full_train = fit_indices is self._dataset.train_indices
        encoded = train if is_full_train else encode_fold(train, fold)
        self._fit_rows = encoded.rows
        require_features(self._fit_rows)
        self._chain_runner = replace(encoded.runner, cache={})
        self._screening_sample: ScreeningSample | None = None  # drawn on first use
        features = self._fit_rows.features
        self._encoder = fit_encoder(model.family.encoding, features)
        self._held_out_inputs = self._encoder.transform(features.with_ids(self._held_out_indices))

    def iter_resampled(
        self, states: Sequence[CandidateState]
    ) -> Iterator[tuple[_PendingResult, SampleSet]]:
        """Yield a pending result and the resampled fit rows for each of `states`.

        A state whose sampler fails gets an `error`. It is skipped, as is one that failed earlier.
        """
        for state in states:
            if state.error:
                continue
            start_time = time.perf_counter()
            try:
                with collect_warnings() as warnings:
                    rows, row_count, state.is_screened = self._resample_candidate(state)
            except (ValueError, MemoryError) as error:  # a ResampleError is a ValueError too
                state.error = _describe_error(error)
                continue
            if state.reports_warnings:
                state.reports_warnings = False
                for warning in warnings[:MAX_WARNINGS_PER_CANDIDATE]:
                    message = t"{state.candidate.name}, in the first fold: {warning.message}"
                    issue_warning(warning.name, message)
            if state.candidate.uses_class_weights:
                rows = _balance_class_weights(rows)
            pending = _PendingResult(
                state,
                self._held_out_indices,
                train_row_count=row_count,
                prior_corrections=self._compute_corrections(state.candidate, rows),
                sampler_seconds=time.perf_counter() - start_time,
            )
            yield pending, rows

    def build_fit_task(self, rows: SampleSet) -> FitTask:
        """Return the task that fits the model on `rows`, and predicts the held-out rows."""
        return FitTask(
            self._model,
            train_inputs=self._encoder.transform(rows.features),
            labels=rows.labels,
            sample_weight=rows.weights,
            held_out_inputs=self._held_out_inputs,
            class_count=len(rows.class_counts),
            is_categorical=self._encoder.is_categorical,
        )

    def _resample_candidate(self, state: CandidateState) -> TrainRows:
        """Return the result of the chain of `state`, on all fit rows or on the screening sample."""
        steps = state.candidate.steps
        if state.is_screened is False:
            rows = self._chain_runner.run_chain(self._fit_rows, steps)[0]
            return TrainRows(rows, len(rows), is_sampled=False)
        if self._screening_sample is None:
            self._screening_sample = draw_screening_sample(
                self._fit_rows, self._chain_runner, self._model
            )
        return self._screening_sample.run_chain(steps, allow_unsampled=state.is_screened is None)

    def _compute_corrections(self, candidate: Candidate, rows: SampleSet) -> FloatArray:
        """Return the prior corrections for the held-out rows, for `candidate` fitted on `rows`."""
        dataset = self._dataset
        original = self._fit_rows
        pooled = compute_prior_corrections(original.class_totals, rows.class_totals)
        if (
            dataset.subgroups is None or candidate.uses_class_weights
        ):  # class weights ignore subgroups
            return pooled
        totals_before = dataset.sum_by_subgroup(original.source_indices, original.weights)
        totals_after = dataset.sum_by_subgroup(rows.source_indices, rows.weights)
        corrections = compute_prior_corrections(totals_before, totals_after)
        corrections[~totals_before.any(axis=1)] = pooled  # subgroups that the model has not seen
        return corrections[dataset.subgroups.codes[self._held_out_indices]]


def require_features(rows: SampleSet) -> None:
    """Raise a `DataError` if `rows` has no feature that a model could be fitted on."""
    if not rows.features.metric.feature_count:
        raise DataError(
            t"No column is usable as a feature of the model. Name one with {Parameter('number')} "
            t"or {Parameter('category')}."
        )


def _balance_class_weights(rows: SampleSet) -> SampleSet:
    """Return `rows` weighted as by `class_weight="balanced"`, except for the rare classes."""
    totals = rows.class_totals
    is_balanced = (totals > 0) & ~rows.classes.is_rare
    target_total = totals[is_balanced].sum() / max(int(is_balanced.sum()), 1)
    factors = np.divide(target_total, totals, out=np.ones(len(totals)), where=is_balanced)
    return rows.scale_weights(factors[rows.labels])


def _run_fit_task(task: FitTask) -> FitResult:
    """Return `fit_and_predict(task)`, or raise an error that a worker can send back."""
    try:
        result = fit_and_predict(task)
    except Exception as error:  # a user's exception class may not be picklable
        raise RuntimeError(_summarize_error(error)) from None
    if not np.isfinite(result.probabilities).all():
        raise DataError("predict_proba returned NaN or an infinite value.")
    return result


def _describe_error(error: Exception) -> Message:
    """Return the message of `error` if it is a `ResampleError`, or else a one-line summary."""
    if isinstance(error, ResampleError):
        return error.message
    return Message.from_text(_summarize_error(error))


def _summarize_error(error: Exception) -> str:
    """Return the first line of `error`, or its class name if it has no text."""
    if isinstance(error, MemoryError):
        return "Out of memory."
    return str(error).strip().partition("\n")[0] or type(error).__name__
