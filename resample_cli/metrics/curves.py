"""The points of the precision-recall, ROC and reliability curves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from resample_cli.metrics.ranking import Curve
from resample_cli.metrics.scores import Prediction, Scorer
from resample_cli.utils.arrays import FloatArray

GRID_SIZE = 201  # steps of 0.005, about one pixel of a figure
MIN_RECALL = 1e-12  # precision is undefined at a recall of 0, so it is read just above
MIN_BIN_COUNT = 2  # of a reliability curve, so that it has a slope
MAX_BIN_COUNT = 8  # more points would clutter a panel that several models share
POSITIVES_PER_BIN = 20  # with fewer, the observed rate is mostly sampling error


class MeanCurves(NamedTuple):
    """Precision-recall and ROC curves, averaged vertically on one grid."""

    grid: FloatArray  # from 0 to 1
    precision: FloatArray  # where the recall is `grid`
    true_positive_rate: FloatArray  # where the false positive rate is `grid`


class ReliabilityCurve(NamedTuple):
    """The mean probability and the fraction of positives in each bin of probability."""

    predicted_rates: FloatArray
    observed_rates: FloatArray


def compute_mean_curves(predictions: Sequence[Prediction], scorer: Scorer) -> MeanCurves:
    """Return the mean curves over `predictions`, and over the classes that `scorer` scores."""
    grid = np.linspace(0, 1, GRID_SIZE)
    precisions, true_positive_rates = [], []
    for prediction in predictions:
        for label in scorer.find_scored_classes(prediction):
            curve = prediction.compute_curve(label)
            precisions.append(curve.precision[np.searchsorted(curve.recall, grid.clip(MIN_RECALL))])
            true_positive_rates.append(_interpolate_roc(curve, grid))
    return MeanCurves(grid, np.mean(precisions, axis=0), np.mean(true_positive_rates, axis=0))


def _interpolate_roc(curve: Curve, false_positive_rates: FloatArray) -> FloatArray:
    """Return the true positive rate of `curve` at each of `false_positive_rates`."""
    # Each threshold gives two vertices: one before the rows that tie with it, and one after them.
    false_positives = np.column_stack([curve.strict_false_positives, curve.false_positives]).ravel()
    recalls = np.concatenate([[0], curve.recall.repeat(2)[:-1]])
    vertex_rates = false_positives / curve.negative_total
    true_positive_rates: FloatArray = np.interp(false_positive_rates, vertex_rates, recalls)
    return true_positive_rates


def compute_reliability_curve(prediction: Prediction, label: int) -> ReliabilityCurve:
    """Return the reliability curve of class `label` in `prediction`.

    Each bin holds equally many positive rows, so that its observed rate is equally precise.
    """
    is_positive = prediction.labels == label
    probabilities = prediction.probabilities[:, label]
    if not is_positive.any():
        return ReliabilityCurve(np.empty(0), np.empty(0))
    bin_count = int(np.clip(is_positive.sum() // POSITIVES_PER_BIN, MIN_BIN_COUNT, MAX_BIN_COUNT))
    edges = np.quantile(probabilities[is_positive], np.arange(1, bin_count) / bin_count)
    bins = np.searchsorted(edges, probabilities)
    bin_weights = np.bincount(bins, prediction.weights)
    predicted_totals = np.bincount(bins, prediction.weights * probabilities)
    observed_totals = np.bincount(bins, prediction.weights * is_positive)
    has_positives = observed_totals > 0
    return ReliabilityCurve(
        predicted_rates=predicted_totals[has_positives] / bin_weights[has_positives],
        observed_rates=observed_totals[has_positives] / bin_weights[has_positives],
    )
