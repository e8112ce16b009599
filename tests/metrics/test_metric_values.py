"""AUCs, curves, imbalance ratios and thresholds, on plain arrays."""

import numpy as np
import pytest
from sklearn import metrics

from resample_cli.metrics.curves import compute_mean_curves, compute_reliability_curve
from resample_cli.metrics.imbalance import compute_imbalance_ratio, compute_mean_imbalance_ratio
from resample_cli.metrics.ranking import Ranking
from resample_cli.metrics.scores import Prediction, Scorer
from resample_cli.metrics.thresholds import choose_threshold
from resample_cli.options.threshold import ThresholdObjective


def build_binary_prediction(labels, scores, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    probabilities = np.column_stack([1 - scores, scores])
    return Prediction(np.arange(len(labels)), labels, weights, probabilities)


@pytest.mark.parametrize("decimal_places", [1, 2, 3])
@pytest.mark.parametrize("seed", range(10))
def test_aucs_equal_scikit_learns_with_ties_and_weights(seed, decimal_places):
    rng = np.random.default_rng(seed)
    is_positive = rng.random(300) < 0.2
    scores = (rng.random(300) + is_positive / 3).round(decimal_places)
    weights = rng.integers(4, size=300)
    curve = Ranking(is_positive, scores).compute_curve(weights.astype(float))
    assert curve.pr_auc == pytest.approx(
        metrics.average_precision_score(is_positive, scores, sample_weight=weights)
    )
    assert curve.roc_auc == pytest.approx(
        metrics.roc_auc_score(is_positive, scores, sample_weight=weights)
    )


def test_areas_under_mean_curves_equal_mean_aucs():
    rng = np.random.default_rng(0)
    labels = (rng.random(2000) < 0.3).astype(int)
    score_sets = [(rng.random(2000) + skill * labels).round(2) for skill in (0.2, 0.6)]
    predictions = [build_binary_prediction(labels, scores) for scores in score_sets]
    curves = compute_mean_curves(predictions, Scorer([0, 1], 1))
    for values, compute_auc in (
        (curves.precision, metrics.average_precision_score),
        (curves.true_positive_rate, metrics.roc_auc_score),
    ):
        expected = np.mean([compute_auc(labels, scores) for scores in score_sets])
        assert np.trapezoid(values, curves.grid) == pytest.approx(expected, abs=0.005)


def test_reliability_curve_shows_probabilities_that_are_too_high():
    rng = np.random.default_rng(0)
    risk = rng.random(100_000) ** 3 / 4
    labels = (rng.random(len(risk)) < risk).astype(int)
    curve = compute_reliability_curve(build_binary_prediction(labels, 3 * risk), 1)
    assert curve.predicted_rates / curve.observed_rates == pytest.approx([3] * 8, rel=0.15)


@pytest.mark.parametrize(
    ("is_rare", "expected"),
    [([False, False, True, False], (9, 2)), ([True, True, True, True], (45, 1))],
)
def test_imbalance_ratio_excludes_empty_classes_and_rare_ones_unless_all_are(is_rare, expected):
    assert compute_imbalance_ratio(np.array([90, 10, 2, 0]), np.array(is_rare)) == expected


@pytest.mark.parametrize(("counts", "expected"), [([40, 10, 0], (2.5, 1)), ([0, 0], (1, 2))])
def test_mean_imbalance_ratio_excludes_absent_labels(counts, expected):
    assert compute_mean_imbalance_ratio(np.array(counts)) == expected


@pytest.fixture
def weak_prediction():
    return build_binary_prediction(np.array([0, 1, 0, 0, 1]), np.array([0.9, 0.8, 0.7, 0.6, 0.5]))


def test_unreachable_precision_gives_threshold_with_highest_precision(weak_prediction):
    threshold = choose_threshold(weak_prediction, 1, ThresholdObjective(min_precision=0.9))
    assert (threshold.value, threshold.meets_objective) == (0.8, False)


def test_threshold_exceeds_1_if_predicting_no_positive_is_cheapest(weak_prediction):
    objective = ThresholdObjective(cost={"fn": 1, "fp": 9})
    costs = np.where(weak_prediction.labels == 1, 1.0, 9.0)
    assert choose_threshold(weak_prediction, 1, objective, costs).value > 1


@pytest.mark.parametrize(
    "objective",
    [
        ThresholdObjective(),
        ThresholdObjective(min_recall=0.8),
        ThresholdObjective(min_precision=0.5),
        ThresholdObjective(cost={"fn": 1, "fp": 1}),
    ],
)
def test_scale_of_weights_does_not_change_threshold(objective):
    rng = np.random.default_rng(0)
    costs = np.ones(20) if objective.cost else None
    for _ in range(100):
        labels = rng.permutation(np.repeat([1, 0], 10))
        scores = rng.random(20)
        weights = rng.integers(1, 3, 20).astype(float)
        prediction = build_binary_prediction(labels, scores, weights)
        scaled = build_binary_prediction(labels, scores, 0.1 * weights)
        expected = choose_threshold(prediction, 1, objective, costs)
        assert choose_threshold(scaled, 1, objective, costs) == expected
