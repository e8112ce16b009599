"""Metrics of predictions: each class against the rest, macro-averaged over the scored classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from resample_cli.metrics.confusion import (
    OUTCOME_COUNT,
    TINY,
    compute_confusion_rates,
    encode_outcomes,
)
from resample_cli.metrics.ranking import Curve, Ranking
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray

DEFAULT_THRESHOLD = 0.5  # for probabilities, as in scikit-learn's `predict`


@dataclass(frozen=True)
class Prediction:
    """A model's scores for some rows, with the true labels and the weights of those rows."""

    row_indices: IntArray  # in the input table
    labels: IntArray
    weights: FloatArray
    probabilities: FloatArray  # one column per class; any scores, where only their order matters

    @staticmethod
    def from_parts(parts: Sequence[Prediction]) -> Prediction:
        """Return the concatenation of the rows of `parts`."""
        return Prediction(
            row_indices=np.concatenate([part.row_indices for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
            probabilities=np.concatenate([part.probabilities for part in parts]),
        )

    def take(self, indices: IntArray) -> Prediction:
        """Return the rows at `indices` of this prediction."""
        return Prediction(
            row_indices=self.row_indices[indices],
            labels=self.labels[indices],
            weights=self.weights[indices],
            probabilities=self.probabilities[indices],
        )

    def compute_weighted_mean(self, values: FloatArray | BoolArray) -> float:
        """Return the mean of `values`, one per row, weighted by the row weights."""
        return float(np.average(values, weights=self.weights))

    def mark_predicted_rows(self, label: int, threshold: float | None) -> BoolArray:
        """Return a mask of the rows whose score for class `label` is at least `threshold`.

        If `threshold` is None, mark the rows whose most probable class is `label`.
        """
        if threshold is None:
            is_most_probable: BoolArray = self.probabilities.argmax(axis=1) == label
            return is_most_probable
        return self.probabilities[:, label] >= threshold

    def rank_rows(self, label: int, max_threshold_count: int | None = None) -> Ranking:
        """Return the `Ranking` of class `label`, with at most `max_threshold_count` thresholds."""
        return Ranking(self.labels == label, self.probabilities[:, label], max_threshold_count)

    def compute_curve(self, label: int) -> Curve:
        """Return the true and false positives of class `label` at every threshold."""
        return self.rank_rows(label).compute_curve(self.weights)

    def compute_class_rates(self, label: int, threshold: float | None) -> dict[str, float]:
        """Return the `tpr`, `fpr`, `precision` and `f1` of class `label` at `threshold`."""
        outcomes = encode_outcomes(self.labels == label, self.mark_predicted_rows(label, threshold))
        outcome_totals = np.bincount(outcomes, self.weights, OUTCOME_COUNT).astype(float)
        return {name: float(rate) for name, rate in compute_confusion_rates(outcome_totals).items()}

    def compute_brier_score(self, label: int) -> float:
        """Return the mean squared error of the probabilities of class `label`."""
        return self.compute_weighted_mean(
            compute_squared_errors(self.probabilities[:, label], self.labels == label)
        )

    def compute_predicted_rate(self, label: int) -> float:
        """Return the mean probability of class `label`."""
        return self.compute_weighted_mean(self.probabilities[:, label])

    def compute_observed_rate(self, label: int) -> float:
        """Return the weighted fraction of the rows that are of class `label`."""
        return self.compute_weighted_mean(self.labels == label)

    def apply_prior_corrections(self, corrections: FloatArray) -> Prediction:
        """Return a copy whose probabilities are multiplied by `corrections`, and normalized."""
        corrected = self.probabilities * corrections
        corrected /= np.maximum(corrected.sum(axis=1, keepdims=True), TINY)
        return replace(self, probabilities=corrected)


@dataclass(frozen=True)
class Scorer:
    """Computes the metrics of the `positive` class, or their macro average over `classes`."""

    classes: list[int]  # those that have enough train rows to be scored
    positive: int | None  # None for the macro average

    @property
    def requested_classes(self) -> list[int]:
        return self.classes if self.positive is None else [self.positive]

    def find_scorable_classes(
        self, labels: IntArray, weights: FloatArray | None = None
    ) -> list[int]:
        """Return the requested classes that occur in `labels` with nonzero `weights`.

        The result is empty if only one class occurs, since that class has no negative rows.
        """
        present_classes = np.flatnonzero(np.bincount(labels, weights)).tolist()
        if len(present_classes) < 2:
            return []
        return [label for label in self.requested_classes if label in present_classes]

    def find_scored_classes(self, prediction: Prediction) -> list[int]:
        """Return the classes that the metrics of `prediction` are averaged over."""
        return self.find_scorable_classes(prediction.labels, prediction.weights)

    def count_excluded_classes(self, prediction: Prediction) -> int | None:
        """Return how many classes the macro average of `prediction` excludes.

        The result is None if only the `positive` class is scored.
        """
        if self.positive is not None:
            return None
        # Where the rows have a single class, the confusion rates are those of that class.
        scored_count = max(len(self.find_scored_classes(prediction)), 1)
        return int(prediction.probabilities.shape[1]) - scored_count

    def compute_aucs(self, prediction: Prediction) -> dict[str, float]:
        """Return the `pr_auc` and `roc_auc` of `prediction`, which must have a scorable class."""
        curves = map(prediction.compute_curve, self.find_scored_classes(prediction))
        return _average_metrics([{"pr_auc": c.pr_auc, "roc_auc": c.roc_auc} for c in curves])

    def compute_rates(self, prediction: Prediction, threshold: float | None) -> dict[str, float]:
        """Return the `tpr`, `fpr`, `precision` and `f1` of `prediction` at `threshold`.

        If `threshold` is None, each row is predicted as its most probable class.
        """
        classes = self.find_scored_classes(prediction)
        if not classes:  # the rows are all of one class
            classes = [int(prediction.labels[0]) if self.positive is None else self.positive]
        return _average_metrics(
            [prediction.compute_class_rates(label, threshold) for label in classes]
        )

    def compute_confusion_matrix(self, prediction: Prediction, threshold: float | None) -> IntArray:
        """Return the unweighted row counts of `prediction`, by true (row) and predicted class.

        With a `positive` class the matrix is 2 by 2, at `threshold`, and that class comes second.
        """
        labels = prediction.labels.astype(np.int64)
        if self.positive is None:
            size = prediction.probabilities.shape[1]
            cells = labels * size + prediction.probabilities.argmax(axis=1)
        else:
            size = 2
            is_predicted = prediction.mark_predicted_rows(self.positive, threshold)
            cells = encode_outcomes(labels == self.positive, is_predicted)
        return np.bincount(cells, minlength=size * size).reshape(size, size)

    def compute_fold_scores(
        self, prediction: Prediction, corrections: FloatArray
    ) -> dict[str, float]:
        """Return the metrics of one fold's `prediction`, at the default threshold.

        `brier_corrected` and `corrected_rate` are computed after the prior `corrections`, which
        undo the change that resampling made to the class priors.
        """
        corrected = prediction.apply_prior_corrections(corrections)
        threshold = None if self.positive is None else DEFAULT_THRESHOLD
        class_metrics = []
        for label in self.find_scored_classes(prediction):
            curve = prediction.compute_curve(label)
            rates = prediction.compute_class_rates(label, threshold)
            class_metrics.append(
                {
                    "pr_auc": curve.pr_auc,
                    "roc_auc": curve.roc_auc,
                    "precision": rates["precision"],
                    "recall": rates["tpr"],
                    "f1": rates["f1"],
                    "brier": prediction.compute_brier_score(label),
                    "brier_corrected": corrected.compute_brier_score(label),
                    "corrected_rate": corrected.compute_predicted_rate(label),
                }
            )
        return _average_metrics(class_metrics)


def compute_squared_errors(probabilities: FloatArray, is_positive: BoolArray) -> FloatArray:
    """Return each row's term of the Brier score of `probabilities` against `is_positive`."""
    return np.square(probabilities - is_positive)


def compute_prevalence(class_totals: FloatArray, classes: list[int]) -> float:
    """Return the mean fraction of `class_totals` in `classes`: the PR-AUC of random scores."""
    return float(class_totals[classes].mean() / class_totals.sum())


def _average_metrics(class_metrics: list[dict[str, Any]]) -> dict[str, float]:
    """Return the unweighted mean of each metric over `class_metrics`, one dict per class."""
    return {
        name: float(np.mean([metrics[name] for metrics in class_metrics]))
        for name in class_metrics[0]
    }
