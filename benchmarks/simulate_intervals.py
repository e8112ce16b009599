"""Measures the coverage and mean width of the 95% intervals when classes are rare.

Usage: simulate_intervals.py [RUN_COUNT] [binary|macro]

A metric's true value is computed on a large sample of the same population. A macro average is
compared with the true average over the classes that it includes.
"""

import sys
from itertools import product
from typing import NamedTuple

import numpy as np

from resample_cli.metrics.intervals import BayesianBootstrap, ScoreDraws
from resample_cli.metrics.scores import Prediction, Scorer

DEFAULT_RUN_COUNT = 400
BINARY_SCORER = Scorer(classes=[0, 1], positive=1)
BINARY_METRICS = ("pr_auc", "roc_auc", "tpr", "precision", "f1")
BINARY_POPULATION_SIZE = 2_000_000
BINARY_THRESHOLD = 1.5  # on a score with unit variance, whose mean is 0 for negatives
NEGATIVES_PER_POSITIVE = 25
MEAN_GROUP_SIZE = 3
WITHIN_GROUP_STD = 0.4
LOG_WEIGHT_STD = 0.7

MACRO_METRICS = (*BINARY_METRICS, "fpr", "brier")
MACRO_POPULATION_SIZE = 300_000
MAX_LABEL_PRIOR = 0.3  # of the most frequent label in a multilabel scenario
WEAK_MODEL_FACTOR = 0.75  # the separation of the second model, relative to the first


class Scenario(NamedTuple):
    """A population whose class frequencies fall geometrically, and the size of its samples."""

    class_count: int
    row_count: int
    imbalance_ratio: int  # of the most frequent class to the rarest
    separation: float  # between a class's scores and the others', in standard deviations
    is_multilabel: bool = False
    is_weighted: bool = False

    @property
    def threshold(self):
        """The decision threshold, or None to predict the most probable class."""
        return 0.5 if self.is_multilabel else None

    @property
    def positive_labels(self):
        """For each class, its label in its `Prediction` from `sample_long_tail`."""
        return [1] * self.class_count if self.is_multilabel else range(self.class_count)

    def __str__(self):
        classes = "labels" if self.is_multilabel else "classes"
        rows = "weighted rows" if self.is_weighted else "rows"
        return (
            f"{self.class_count} {classes}, {self.row_count} {rows}, {self.imbalance_ratio}:1, "
            f"separation {self.separation}"
        )


MACRO_SCENARIOS = (
    Scenario(class_count=6, row_count=200, imbalance_ratio=100, separation=1.5),
    Scenario(class_count=6, row_count=200, imbalance_ratio=100, separation=3.5),
    Scenario(class_count=20, row_count=150, imbalance_ratio=50, separation=2),
    Scenario(class_count=20, row_count=150, imbalance_ratio=50, separation=3.5),
    Scenario(class_count=10, row_count=300, imbalance_ratio=10, separation=2, is_weighted=True),
    Scenario(class_count=10, row_count=200, imbalance_ratio=50, separation=1.5, is_multilabel=True),
    Scenario(class_count=10, row_count=200, imbalance_ratio=50, separation=3.5, is_multilabel=True),
)


def draw_weights(rng, row_count, is_weighted):
    """Return `row_count` weights from `rng`: log-normal if `is_weighted`, and otherwise all 1."""
    return rng.lognormal(0, LOG_WEIGHT_STD if is_weighted else 0, row_count)


def compute_true_metrics(population, label, threshold):
    """Return the metrics of class `label` in the `Prediction` `population`, at `threshold`."""
    scorer = Scorer(classes=[label], positive=label)
    squared_errors = (population.probabilities[:, label] - (population.labels == label)) ** 2
    return {
        **scorer.compute_aucs(population),
        **scorer.compute_rates(population, threshold),
        "brier": np.average(squared_errors, weights=population.weights),
    }


def sample_binary(rng, positive_count, separation, design):
    """Return a `Prediction` with `positive_count` positives from `rng`, and its rows' group ids.

    The mean score of the positives is higher by `separation`. `design` is "plain", "weights" or
    "groups". With "groups", each row becomes a group of rows with correlated scores.
    """
    labels = np.repeat([1, 0], [positive_count, NEGATIVES_PER_POSITIVE * positive_count])
    scores = rng.normal(size=len(labels)) + separation * labels
    group_ids = np.arange(len(labels))
    if design == "groups":
        group_ids = group_ids.repeat(rng.integers(1, 2 * MEAN_GROUP_SIZE, len(group_ids)))
        labels = labels[group_ids]
        scores = scores[group_ids] + WITHIN_GROUP_STD * rng.normal(size=len(group_ids))
    weights = draw_weights(rng, len(labels), is_weighted=design == "weights")
    return Prediction(group_ids, labels, weights, np.column_stack([-scores, scores])), group_ids


def simulate_binary(positive_count, separation, design, run_count):
    """Return the coverage of each of `BINARY_METRICS`, then the mean interval width of PR-AUC.

    Each of `run_count` runs calls `sample_binary` with `positive_count`, `separation` and `design`.
    """
    rng = np.random.default_rng(0)
    population_positive_count = BINARY_POPULATION_SIZE // (1 + NEGATIVES_PER_POSITIVE)
    population, _ = sample_binary(rng, population_positive_count, separation, design)
    true_metrics = compute_true_metrics(population, 1, BINARY_THRESHOLD)
    true_values = np.array([true_metrics[name] for name in BINARY_METRICS])
    results = []
    for _ in range(run_count):
        prediction, group_ids = sample_binary(rng, positive_count, separation, design)
        bootstrap = BayesianBootstrap(group_ids, rng)
        draws = bootstrap.draw_scores(BINARY_SCORER, prediction, BINARY_THRESHOLD)
        results.append(evaluate_intervals(draws, BINARY_METRICS, true_values))
    coverages, widths = np.mean(results, axis=0).T
    return [*coverages, widths[BINARY_METRICS.index("pr_auc")]]


def evaluate_intervals(draws, metric_names, true_values):
    """Return (is covered, width) for the interval of each of `metric_names` in `draws`.

    A metric is covered if its interval contains its entry in `true_values`.
    """
    intervals = draws.compute_intervals()
    lower, upper = np.transpose([intervals[name] for name in metric_names])
    return np.column_stack([(lower <= true_values) & (true_values <= upper), upper - lower])


def sample_long_tail(rng, scenario, row_count):
    """Return a strong and a weak model's predictions for `row_count` rows of `scenario`.

    Each model has a `Prediction` per class: a binary one if the scenario is multilabel, and
    otherwise the same multiclass one. Both models share the noise that is drawn from `rng`.
    """
    priors = np.geomspace(1, 1 / scenario.imbalance_ratio, scenario.class_count)
    row_indices = np.arange(row_count)
    weights = draw_weights(rng, row_count, scenario.is_weighted)
    if scenario.is_multilabel:
        priors *= MAX_LABEL_PRIOR
        is_member = rng.random((row_count, scenario.class_count)) < priors
        intercepts = np.log(priors / (1 - priors))
    else:
        labels = rng.choice(scenario.class_count, row_count, p=priors / priors.sum())
        is_member = labels[:, None] == np.arange(scenario.class_count)
        intercepts = np.log(priors)
    noise = rng.normal(size=is_member.shape)

    def predict_classes(separation):
        # The log-likelihood ratio of two unit Gaussians, so that the probabilities are calibrated.
        log_ratios = separation * (noise + separation * is_member - separation / 2)
        odds = np.exp(log_ratios + intercepts)
        if not scenario.is_multilabel:
            probabilities = odds / odds.sum(axis=1, keepdims=True)
            return [Prediction(row_indices, labels, weights, probabilities)] * scenario.class_count
        return [
            Prediction(row_indices, has_label.astype(int), weights, np.column_stack([1 - p, p]))
            for has_label, p in zip(is_member.T, (odds / (1 + odds)).T, strict=True)
        ]

    weak_separation = WEAK_MODEL_FACTOR * scenario.separation
    return predict_classes(scenario.separation), predict_classes(weak_separation)


def compute_class_metrics(predictions, scenario):
    """Return a matrix of classes by `MACRO_METRICS`, for a model's `predictions` in `scenario`."""
    rows = []
    for prediction, label in zip(predictions, scenario.positive_labels, strict=True):
        metrics = compute_true_metrics(prediction, label, scenario.threshold)
        rows.append([metrics[name] for name in MACRO_METRICS])
    return np.array(rows)


def draw_macro_scores(bootstrap, predictions, class_indices, scenario) -> ScoreDraws:
    """Return the `bootstrap` draws of the average over `class_indices` of a model's `predictions`.

    `scenario` gives the threshold, and whether the classes are separate binary labels.
    """
    if not scenario.is_multilabel:
        scorer = Scorer(classes=class_indices, positive=None)
        return bootstrap.draw_scores(scorer, predictions[0], scenario.threshold)
    label_draws = [
        bootstrap.draw_scores(BINARY_SCORER, predictions[index], scenario.threshold)
        for index in class_indices
    ]
    return ScoreDraws.average_classes(label_draws)


def simulate_macro(scenario, run_count):
    """Return (coverage, mean width) per metric over `run_count` samples of `scenario`.

    There are two such matrices: for the strong model, and for its difference from the weak one.
    """
    rng = np.random.default_rng(0)
    strong_metrics, weak_metrics = (
        compute_class_metrics(predictions, scenario)
        for predictions in sample_long_tail(rng, scenario, MACRO_POPULATION_SIZE)
    )
    model_results = []
    difference_results = []
    for _ in range(run_count):
        strong_predictions, weak_predictions = sample_long_tail(rng, scenario, scenario.row_count)
        present_classes = [
            index
            for index, label in enumerate(scenario.positive_labels)
            if label in strong_predictions[index].labels
        ]
        bootstrap = BayesianBootstrap(np.arange(scenario.row_count), rng)
        strong_draws = draw_macro_scores(bootstrap, strong_predictions, present_classes, scenario)
        weak_draws = draw_macro_scores(bootstrap, weak_predictions, present_classes, scenario)
        true_values = strong_metrics[present_classes].mean(axis=0)
        true_differences = true_values - weak_metrics[present_classes].mean(axis=0)
        model_results.append(evaluate_intervals(strong_draws, MACRO_METRICS, true_values))
        difference_results.append(
            evaluate_intervals(
                strong_draws.subtract_paired(weak_draws), MACRO_METRICS, true_differences
            )
        )
    return np.mean(model_results, axis=0), np.mean(difference_results, axis=0)


def print_binary_table(run_count):
    """Print a Markdown table of the coverage for two classes, with `run_count` runs per row."""
    print(f"| Positives | Separation | Design | {' | '.join(BINARY_METRICS)} | Width of pr_auc |")
    print("| --- |" + " ---: |" * (len(BINARY_METRICS) + 3))
    cases = product((8, 20, 100), (1, 3), ("plain", "weights", "groups"))
    for positive_count, separation, design in cases:
        results = simulate_binary(positive_count, separation, design, run_count)
        cells = " | ".join(f"{value:.3f}" for value in results)
        print(f"| {positive_count} | {separation} | {design} | {cells} |", flush=True)


def print_macro_table(run_count):
    """Print a Markdown table of the coverage of macro averages, with `run_count` runs per row."""
    print(f"| Scenario: coverage (width) | {' | '.join(MACRO_METRICS)} |")
    print("| --- |" + " ---: |" * len(MACRO_METRICS))
    for scenario in MACRO_SCENARIOS:
        model_results, difference_results = simulate_macro(scenario, run_count)
        for row_name, results in ((scenario, model_results), ("Difference", difference_results)):
            cells = " | ".join(f"{coverage:.3f} ({width:.3f})" for coverage, width in results)
            print(f"| {row_name} | {cells} |", flush=True)


def main(run_count=DEFAULT_RUN_COUNT, table_name=None):
    """Print the table `table_name`, or both if it is None, with `run_count` runs per row."""
    if table_name in (None, "binary"):
        print_binary_table(int(run_count))
    if table_name in (None, "macro"):
        print_macro_table(int(run_count))


if __name__ == "__main__":
    main(*sys.argv[1:])
