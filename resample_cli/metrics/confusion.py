"""The rates of a binary confusion matrix. A rate whose denominator is 0 is 0."""

from typing import Any

import numpy as np

from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray

TINY = np.finfo(float).tiny  # replaces a denominator of 0

# The cells of a flattened confusion matrix, in scikit-learn's order.
TRUE_NEGATIVE, FALSE_POSITIVE, FALSE_NEGATIVE, TRUE_POSITIVE = range(4)
OUTCOME_COUNT = 4


def encode_outcomes(is_positive: BoolArray, is_predicted: BoolArray) -> IntArray:
    """Return each row's cell of the confusion matrix of `is_positive` against `is_predicted`."""
    outcomes: IntArray = 2 * is_positive + is_predicted
    return outcomes


def compute_confusion_rates(outcome_totals: FloatArray) -> dict[str, Any]:
    """Return the true and false positive rates, the precision and the F1 score.

    The first axis of `outcome_totals` holds the weight in each cell of the confusion matrix. Each
    rate has the shape of the remaining axes.
    """
    true_negatives, false_positives, false_negatives, true_positives = outcome_totals
    return {
        "tpr": true_positives / np.maximum(true_positives + false_negatives, TINY),
        "fpr": false_positives / np.maximum(false_positives + true_negatives, TINY),
        "precision": compute_precision(true_positives, false_positives),
        "f1": compute_f1(true_positives, errors=(false_negatives, false_positives)),
    }


def compute_precision(true_positives: FloatArray, false_positives: FloatArray) -> FloatArray:
    """Return the fraction that `true_positives` are of themselves plus `false_positives`."""
    precision: FloatArray = true_positives / np.maximum(true_positives + false_positives, TINY)
    return precision


def compute_f1(true_positives: FloatArray, errors: tuple[FloatArray, FloatArray]) -> FloatArray:
    """Return the F1 score of `true_positives`.

    `errors` are the false positives and the false negatives, in either order.
    """
    f1: FloatArray = (
        2 * true_positives / np.maximum(2 * true_positives + errors[0] + errors[1], TINY)
    )
    return f1
