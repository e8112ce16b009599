"""The t-tests by which `compare` recommends a candidate, and drops candidates from a race."""

import numpy as np
import pytest

from resample_cli.evaluation.compare.fitting import CandidateState, FoldResult
from resample_cli.evaluation.compare.race import CorrectedTTest, Race

GAINS = np.array([0.01, 0.03, 0.05, 0.07, 0.09])  # their variance is 0.001
TEST_TRAIN_RATIO = 1 / 4
CORRECTED_STANDARD_ERROR = np.sqrt((1 / len(GAINS) + TEST_TRAIN_RATIO) * 0.001)
T_QUANTILE_95 = 2.1318  # with 4 degrees of freedom
T_QUANTILE_99 = 3.7469
TOLERANCE = 0.02
BASELINE_SCORE = 0.5


@pytest.mark.parametrize(
    ("candidate_count", "t_quantile"), [(1, T_QUANTILE_95), (5, T_QUANTILE_99)]
)
def test_critical_difference_corrects_for_overlap_and_candidate_count(candidate_count, t_quantile):
    t_test = CorrectedTTest(TEST_TRAIN_RATIO, candidate_count, len(GAINS), TOLERANCE)
    assert t_test.compute_critical_difference(GAINS) == pytest.approx(
        t_quantile * CORRECTED_STANDARD_ERROR, 1e-4
    )


def test_non_inferiority_requires_loss_bound_within_tolerance():
    t_test = CorrectedTTest(TEST_TRAIN_RATIO, 5, len(GAINS), TOLERANCE)
    margin = T_QUANTILE_95 * CORRECTED_STANDARD_ERROR
    boundary_gains = GAINS - GAINS.mean() + margin - TOLERANCE * BASELINE_SCORE
    assert t_test.is_non_inferior(boundary_gains + 1e-4, BASELINE_SCORE)
    assert not t_test.is_non_inferior(boundary_gains - 1e-4, BASELINE_SCORE)


def test_non_inferiority_of_several_candidates_has_5_percent_error_rate():
    boundary_gain = -TOLERANCE * BASELINE_SCORE
    runs = np.random.default_rng(0).normal(boundary_gain, 0.02, (2000, 4, 5))
    t_test = CorrectedTTest(0, 9, 5, TOLERANCE, smaller_candidate_count=4)
    is_error = [any(t_test.is_non_inferior(gains, BASELINE_SCORE) for gains in run) for run in runs]
    assert 0.03 < np.mean(is_error) < 0.06


@pytest.mark.parametrize(("fold_count", "effect_size"), [(5, 4), (15, 2)])
def test_interim_tests_keep_winners_and_drop_most_null_candidates(fold_count, effect_size):
    t_test = CorrectedTTest(TEST_TRAIN_RATIO, 8, fold_count, TOLERANCE)
    std = 0.02

    def is_kept(gains):
        return all(t_test.can_become_significant(gains[:count], std) for count in (2, 3, 4))

    null_gains = std * np.random.default_rng(0).normal(size=(500, fold_count))
    shifted_gains = null_gains + std * effect_size
    winners = [
        gains for gains in shifted_gains if gains.mean() > t_test.compute_critical_difference(gains)
    ]
    assert np.mean([is_kept(gains) for gains in winners]) > 0.97
    assert np.mean([is_kept(gains) for gains in null_gains]) < 0.4


@pytest.mark.parametrize(("smaller_loss", "is_kept"), [(0.015, True), (0.001, False)])
def test_small_candidate_is_kept_until_smaller_one_is_non_inferior(smaller_loss, is_kept):
    def build_state(row_count, loss):
        scores = np.array([1, 1.0001, 0.9999]) - loss
        results = [FoldResult(None, {"pr_auc": score}, row_count, 0, 0) for score in scores]
        return CandidateState(None, fold_results=results)

    baseline = build_state(1000, loss=0)
    small = build_state(100, loss=0)
    smaller = build_state(20, loss=smaller_loss)
    t_test = CorrectedTTest(TEST_TRAIN_RATIO, 2, 5, TOLERANCE)
    race = Race(None, [None] * 5, t_test, baseline, None, [small, smaller])
    assert race._should_keep_running(small, [baseline, small, smaller]) is is_kept
