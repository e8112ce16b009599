"""Racing: runs candidates fold by fold, and drops those that can no longer be selected.

A candidate can be selected in two ways: as the recommended one, with the largest significant gain,
or as the smallest train set that is non-inferior to the baseline. Both are decided by significance
tests on its per-fold PR-AUC gains over the baseline.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import stdtrit

from resample_cli.evaluation.compare.fitting import CandidateState, FoldRunner, FoldTask
from resample_cli.evaluation.compare.options import Candidate
from resample_cli.exceptions import DataError
from resample_cli.runtime.context import StageProgress, get_context
from resample_cli.splitting.splitter import Fold
from resample_cli.utils.arrays import FloatArray

MIN_INTERIM_FOLD_COUNT = 2  # a standard deviation needs two gains
INTERIM_GROWTH_FACTOR = 1.5  # interim tests get rarer, as the workers are idle during each
MAX_INTERIM_FOLD_FRACTION = 0.7  # dropping a candidate later saves too little
SCREENING_FOLD_COUNT = 3  # enough to rank the screened candidates
SAFE_TOLERANCE_FRACTION = 0.5  # a candidate nearer to the tolerated loss may yet exceed it
MAX_SMALLER_ROW_FRACTION = 0.9  # of the baseline's rows; keeping more is not counted as smaller


@dataclass
class Race:
    """The state of all candidates, which run on the same `folds` in the same order."""

    runner: FoldRunner
    folds: list[Fold]
    t_test: CorrectedTTest
    baseline: CandidateState
    screening_baseline: CandidateState | None  # the baseline on the screening sample, if any
    challengers: list[CandidateState]  # every candidate but the baseline
    # Tasks that are needed whichever candidate wins. They run with the last folds, to keep all
    # workers busy.
    extra_tasks: list[FoldTask] = field(default_factory=list)
    _progress: StageProgress = field(default_factory=StageProgress)

    @classmethod
    def from_candidates(
        cls,
        runner: FoldRunner,
        folds: list[Fold],
        candidates: list[Candidate],
        *,
        use_screening: bool,
        tolerance: float,
    ) -> Race:
        """Return a race of `candidates` on `folds`. The first candidate is the baseline.

        `tolerance` is the fraction of the baseline's PR-AUC that a smaller train set may lose.
        """
        baseline, *others = candidates
        t_test = CorrectedTTest(
            test_train_ratio=float(np.mean([len(held_out) / len(fit) for fit, held_out in folds])),
            candidate_count=max(len(others), 1),
            fold_count=len(folds),
            tolerance=tolerance,
        )
        if use_screening:
            screening_baseline = CandidateState(baseline, is_screened=True, reports_warnings=False)
            challengers = [CandidateState(candidate, is_screened=None) for candidate in others]
        else:
            screening_baseline = None
            challengers = [CandidateState(candidate) for candidate in others]
        return cls(runner, folds, t_test, CandidateState(baseline), screening_baseline, challengers)

    def run_candidates(self, allow_dropping: bool) -> None:
        """Cross-validate all candidates. With `allow_dropping`, interim tests may stop some early.

        The best candidate that survives screening then starts again, on all rows.
        """
        get_context().progress = self._progress = StageProgress("Cross-validating")
        screened = self._run_rounds([self.baseline, *self.challengers], allow_dropping)
        if screened:
            best = max(screened, key=lambda state: self.compute_gains(state).mean())
            restarted = CandidateState(best.candidate, reports_warnings=False)
            self.challengers[self.challengers.index(best)] = restarted
            self._run_rounds([restarted], allow_dropping)

    def compute_gains(self, state: CandidateState) -> FloatArray:
        """Return the PR-AUC of `state` minus the baseline's, for each fold that it has run."""
        reference = self.get_paired_baseline(state)
        return state.get_fold_scores("pr_auc") - reference.get_fold_scores("pr_auc")

    def get_paired_baseline(self, state: CandidateState) -> CandidateState:
        """Return the baseline's results on the same folds, and the same sample, as `state`."""
        baseline = self.baseline
        if state.is_screened and self.screening_baseline:
            baseline = self.screening_baseline
        return replace(baseline, fold_results=baseline.fold_results[: len(state.fold_results)])

    def is_finalist(self, state: CandidateState) -> bool:
        """Return whether `state` has completed every fold, on all rows."""
        return len(state.fold_results) == len(self.folds) and not (state.is_screened or state.error)

    def is_smaller(self, state: CandidateState) -> bool:
        """Return whether `state` trains on substantially fewer rows than the baseline."""
        baseline_rows = self.get_paired_baseline(state).train_row_count
        return state.train_row_count <= MAX_SMALLER_ROW_FRACTION * baseline_rows

    @property
    def median_gain_std(self) -> float:
        """The median over candidates of the standard deviation of their gains.

        With few folds, it is more reliable than the estimate from a single candidate.
        """
        deviations = [
            self.compute_gains(state).std(ddof=1) for state in self.challengers if not state.error
        ]
        return float(np.median(deviations)) if deviations else 0.0

    def _run_rounds(
        self, running: list[CandidateState], allow_dropping: bool
    ) -> list[CandidateState]:
        """Run the candidates `running` from the first fold, with an interim test after each round.

        Candidates on the screening sample stop after `SCREENING_FOLD_COUNT` folds. Those of them
        that were not dropped are returned.
        """
        completed_count = 0
        screened = []
        while running and completed_count < len(self.folds):
            if allow_dropping and running != [self.baseline]:
                stop = self._schedule_interim_test(completed_count)
            else:
                stop = len(self.folds)
            self._run_folds(running, completed_count, stop)
            completed_count = stop
            running = [state for state in running if not state.error]
            smaller_count = sum(
                self.is_smaller(state) for state in self.challengers if not state.error
            )
            self.t_test = replace(self.t_test, smaller_candidate_count=max(smaller_count, 1))
            if allow_dropping:
                running = [state for state in running if self._should_keep_running(state, running)]
            if completed_count >= min(SCREENING_FOLD_COUNT, len(self.folds)):
                screened += [state for state in running if state.is_screened]
                running = [state for state in running if not state.is_screened]
        return screened

    def _schedule_interim_test(self, completed_count: int) -> int:
        """Return the fold count at the next test after `completed_count` folds, or at the end."""
        fold_count = max(round(completed_count * INTERIM_GROWTH_FACTOR), MIN_INTERIM_FOLD_COUNT)
        if fold_count > MAX_INTERIM_FOLD_FRACTION * len(self.folds):
            return len(self.folds)
        return fold_count

    def _run_folds(self, running: list[CandidateState], start: int, stop: int) -> None:
        """Run the candidates `running` on `folds[start:stop]`. Raise if the baseline fails."""
        progress = self._progress
        fold_count = len(self.folds)
        if self.screening_baseline and any(state.is_screened is not False for state in running):
            running = [*running, self.screening_baseline]
        progress.total = progress.done + len(running) * (fold_count - start)

        def update_progress(state: CandidateState) -> None:
            progress.label = f"Fold {len(state.fold_results)}/{fold_count}: {state.candidate.name}"
            progress.done += 1

        tasks = [FoldTask(fold, running) for fold in self.folds[start:stop]]
        if stop == fold_count:
            tasks = [*self.extra_tasks, *tasks]
            self.extra_tasks = []
        self.runner.run_tasks(tasks, on_result=update_progress)
        for baseline in (self.baseline, self.screening_baseline):
            if baseline and baseline.error:
                raise DataError(t"The model cannot be fitted: {baseline.error}")

    def _should_keep_running(self, state: CandidateState, running: list[CandidateState]) -> bool:
        """Return whether `state`, one of `running`, passes the interim test and keeps running."""
        return (
            state is self.baseline
            or self._can_become_smallest(state, running)
            or self._can_become_recommended(state, running)
        )

    def _can_become_smallest(self, state: CandidateState, running: list[CandidateState]) -> bool:
        """Return whether `state` could end as the smallest non-inferior train set of `running`.

        The smaller candidate with the best gain also counts, so that its loss can be reported.
        """
        if state.is_screened or not self.is_smaller(state):
            return False
        baseline_score = float(self.baseline.get_fold_scores("pr_auc").mean())
        on_all_rows = [other for other in running if not other.is_screened]
        is_dominated = any(
            self.t_test.is_non_inferior(
                self.compute_gains(other), SAFE_TOLERANCE_FRACTION * baseline_score
            )
            for other in on_all_rows
            if other.train_row_count < state.train_row_count
        )
        if is_dominated:
            return False
        gains = self.compute_gains(state)
        if self.t_test.can_become_non_inferior(gains, self.median_gain_std, baseline_score):
            return True
        smaller = filter(self.is_smaller, on_all_rows)
        return state is max(smaller, key=lambda other: self.compute_gains(other).mean())

    def _can_become_recommended(self, state: CandidateState, running: list[CandidateState]) -> bool:
        """Return whether `state` could end with the largest significant gain of `running`."""
        gains = self.compute_gains(state)
        prior_std = self.median_gain_std
        if not self.t_test.can_become_significant(gains, prior_std):
            return False
        # A candidate that is already significant will be recommended, unless it is overtaken.
        comparable_gains = (
            self.compute_gains(other) for other in running if other.is_screened == state.is_screened
        )
        return all(
            self.t_test.can_reach_leader(gains, other_gains, prior_std)
            for other_gains in comparable_gains
            if other_gains.mean() > self.t_test.compute_critical_difference(other_gains)
        )


ALPHA = 0.05  # the one-sided significance level
MIN_GAIN = 0.005  # in PR-AUC; a consistent but smaller gain does not justify a pipeline step
PRIOR_DEGREES_OF_FREEDOM = 2  # the weight of all candidates' deviation in an interim estimate
OPTIMISTIC_STD_FACTOR = 0.7  # the final deviation may plausibly be this fraction of an interim one


@dataclass(frozen=True)
class CorrectedTTest:
    """A one-sided paired t-test on cross-validation folds, with a Bonferroni correction.

    Folds share most of their train rows, so the variance is corrected as in Nadeau and Bengio
    (2003). The interim tests take the gains of the first folds, and predict whether the final test
    could still pass. Their `prior_std` is a typical standard deviation of other candidates' gains.
    """

    test_train_ratio: float  # held-out rows per fit row, in a fold
    candidate_count: int  # all that are tested against the baseline, dropped ones included
    fold_count: int  # that a candidate runs unless it is dropped
    tolerance: float  # the fraction of the baseline's PR-AUC that a smaller train set may lose
    smaller_candidate_count: int = (
        1  # how many candidates shrink the train set, and are tested for non-inferiority
    )

    def compute_critical_difference(self, gains: FloatArray) -> float:
        """Return the critical difference: the mean of `gains` is significant if it is larger."""
        return self.compute_min_detectable_gain(float(gains.std(ddof=1)), len(gains))

    def compute_min_detectable_gain(self, std: float, fold_count: int) -> float:
        """Return the critical difference for `fold_count` gains with standard deviation `std`."""
        return max(self._compute_margin(std, fold_count, ALPHA / self.candidate_count), MIN_GAIN)

    def compute_max_loss(self, gains: FloatArray) -> float:
        """Return the upper confidence bound of the loss in PR-AUC, given the per-fold `gains`."""
        margin = self._compute_margin(
            float(gains.std(ddof=1)), len(gains), ALPHA / self.smaller_candidate_count
        )
        return float(margin - gains.mean())

    def is_non_inferior(self, gains: FloatArray, baseline_score: float) -> bool:
        """Return whether `gains` rule out a loss of more than `tolerance * baseline_score`."""
        return self.compute_max_loss(gains) <= self.tolerance * baseline_score

    def can_become_significant(self, gains: FloatArray, prior_std: float) -> bool:
        """Return whether the interim `gains` could still be significant after all folds."""
        max_mean, min_std = self._compute_optimistic_bounds(gains, prior_std)
        return max_mean > self.compute_min_detectable_gain(min_std, self.fold_count)

    def can_become_non_inferior(
        self, gains: FloatArray, prior_std: float, baseline_score: float
    ) -> bool:
        """Return whether the interim `gains` could still end within the tolerated loss.

        That loss is `tolerance * baseline_score`.
        """
        max_mean, min_std = self._compute_optimistic_bounds(gains, prior_std)
        margin = self._compute_margin(
            min_std, self.fold_count, ALPHA / self.smaller_candidate_count
        )
        return margin - max_mean <= self.tolerance * baseline_score

    def can_reach_leader(
        self, gains: FloatArray, leader_gains: FloatArray, prior_std: float
    ) -> bool:
        """Return whether the interim `gains` could still reach `leader_gains`, on average."""
        max_difference, _ = self._compute_optimistic_bounds(gains - leader_gains, prior_std)
        return max_difference >= 0

    def _compute_margin(self, std: float, fold_count: int, alpha: float) -> float:
        """Return the one-sided margin of error at `alpha` of a mean of `fold_count` gains."""
        standard_error = std * np.sqrt(1 / fold_count + self.test_train_ratio)
        return float(stdtrit(fold_count - 1, 1 - alpha) * standard_error)

    def _compute_optimistic_bounds(
        self, gains: FloatArray, prior_std: float
    ) -> tuple[float, float]:
        """Return the highest plausible mean, and the lowest plausible deviation, after all folds.

        The interim `gains` are few, so their variance is shrunk toward that of `prior_std`.
        """
        degrees_of_freedom = len(gains) - 1 + PRIOR_DEGREES_OF_FREEDOM
        sum_of_squares = (len(gains) - 1) * gains.var(ddof=1)
        sum_of_squares += PRIOR_DEGREES_OF_FREEDOM * prior_std**2
        std = float(np.sqrt(sum_of_squares / degrees_of_freedom))
        # The standard error of the final mean, given the folds that have run.
        remaining_error = std * np.sqrt(1 / len(gains) - 1 / self.fold_count)
        max_mean = float(gains.mean() + stdtrit(degrees_of_freedom, 1 - ALPHA) * remaining_error)
        return max_mean, OPTIMISTIC_STD_FACTOR * std
