"""The width and coverage of the bootstrap intervals, on plain arrays."""

import numpy as np
import pytest

from resample_cli.metrics.intervals import BayesianBootstrap
from resample_cli.metrics.scores import Prediction, Scorer

BINARY_SCORER = Scorer([0, 1], 1)


def build_prediction(labels, probabilities):
    return Prediction(np.arange(len(labels)), labels, np.ones(len(labels)), probabilities)


@pytest.mark.parametrize("group_size", [1, 9])
def test_interval_width_matches_sampling_variation(group_size):
    rng = np.random.default_rng(0)

    def sample_prediction():
        labels = (rng.random(1000) < 0.1).astype(int)
        scores = (rng.normal(size=1000) + 1.5 * labels).repeat(group_size)
        return build_prediction(labels.repeat(group_size), np.column_stack([-scores, scores]))

    std = np.std([sample_prediction().compute_curve(1).pr_auc for _ in range(200)])
    bootstrap = BayesianBootstrap(np.arange(1000).repeat(group_size), rng)
    draws = bootstrap.draw_scores(BINARY_SCORER, sample_prediction(), 1)
    lower, upper = draws.compute_intervals()["pr_auc"]
    assert upper - lower == pytest.approx(2 * 1.96 * std, rel=0.35)


def test_interval_of_perfect_recall_is_clopper_pearson():
    labels = np.repeat([1, 0], [8, 100])
    scores = np.where(labels == 1, 0.9, 0.1)
    prediction = build_prediction(labels, np.column_stack([1 - scores, scores]))
    bootstrap = BayesianBootstrap(np.arange(108), np.random.default_rng(0))
    intervals = bootstrap.draw_scores(BINARY_SCORER, prediction, 0.5).compute_intervals()
    assert intervals["tpr"] == pytest.approx([0.025 ** (1 / 8), 1], abs=0.03)


def test_macro_precision_interval_covers_population_value_with_rarely_predicted_classes():
    rng = np.random.default_rng(0)
    scorer = Scorer(list(range(6)), None)
    priors = np.array([0.6, 0.32, 0.02, 0.02, 0.02, 0.02])

    def sample_prediction(row_count):
        labels = rng.choice(6, row_count, p=priors)
        odds = priors * np.exp(rng.normal(size=(row_count, 6)) + np.eye(6)[labels])
        return build_prediction(labels, odds / odds.sum(axis=1, keepdims=True))

    expected = scorer.compute_rates(sample_prediction(200_000), None)["precision"]
    for _ in range(10):
        prediction = sample_prediction(300)
        draws = BayesianBootstrap(np.arange(300), rng).draw_scores(scorer, prediction, None)
        lower, upper = draws.compute_intervals()["precision"]
        assert lower <= expected <= upper
        assert lower < scorer.compute_rates(prediction, None)["precision"] < upper
