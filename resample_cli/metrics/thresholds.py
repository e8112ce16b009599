"""Chooses the decision threshold that is best for an objective, and totals the cost of errors."""

from typing import NamedTuple

import numpy as np

from resample_cli.metrics.confusion import compute_f1
from resample_cli.metrics.rounding import RELATIVE_TOLERANCE
from resample_cli.metrics.scores import Prediction
from resample_cli.options.threshold import ThresholdObjective
from resample_cli.utils.arrays import BoolArray, FloatArray


class Threshold(NamedTuple):
    """A tuned decision threshold."""

    value: float
    meets_objective: bool = True  # False if no threshold reaches `min_precision`


def choose_threshold(
    prediction: Prediction,
    label: int,
    objective: ThresholdObjective,
    costs: FloatArray | None = None,
) -> Threshold:
    """Return the threshold on class `label` of `prediction` that is best for `objective`.

    With `min_precision` it maximizes recall, and with `min_recall` precision. With `costs`, the
    cost of misclassifying each input row, it minimizes their total. Otherwise it maximizes F1.
    The lowest threshold wins a tie.
    """
    weights = prediction.weights
    if costs is not None:
        weights = weights * costs[prediction.row_indices]
    ranking = prediction.rank_rows(label)
    curve = ranking.compute_curve(weights)
    false_negatives = ranking.compute_false_negatives(weights)

    if objective.min_precision is not None:
        is_feasible = _is_at_least(curve.precision, objective.min_precision)
        if is_feasible.any():
            return Threshold(float(ranking.thresholds[is_feasible][-1]))
        return Threshold(
            _find_best_threshold(ranking.thresholds, curve.precision), meets_objective=False
        )
    if objective.min_recall is not None:
        utility = np.where(_is_at_least(curve.recall, objective.min_recall), curve.precision, -1)
    elif costs is not None:
        utility = -(false_negatives + curve.false_positives)
        all_negative_cost = curve.true_positives[-1]
        if not _is_at_least(utility, -all_negative_cost).any():
            # Predicting no positive is cheapest, so exceed every score and every probability.
            max_score = prediction.probabilities[:, label].max(initial=1)
            return Threshold(float(np.nextafter(max_score, np.inf)))
    else:
        utility = compute_f1(curve.true_positives, errors=(curve.false_positives, false_negatives))
    return Threshold(_find_best_threshold(ranking.thresholds, utility))


def compute_total_cost(
    prediction: Prediction, label: int, threshold: float, costs: FloatArray
) -> float:
    """Return the weighted cost of the errors of `prediction` for class `label` at `threshold`.

    `costs` holds the cost of misclassifying each input row.
    """
    is_error = prediction.mark_predicted_rows(label, threshold) != (prediction.labels == label)
    return float((prediction.weights * costs[prediction.row_indices]) @ is_error)


def _find_best_threshold(thresholds: FloatArray, utility: FloatArray) -> float:
    """Return the lowest of the descending `thresholds` whose `utility` ties for the maximum."""
    return float(thresholds[_is_at_least(utility, float(utility.max()))][-1])


def _is_at_least(values: FloatArray, bound: float) -> BoolArray:
    """Return `values >= bound`, where a difference within rounding error is a tie."""
    return values >= bound - RELATIVE_TOLERANCE * abs(bound)
