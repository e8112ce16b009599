"""How well a model's scores rank one class above the rest, at every threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from resample_cli.metrics.confusion import compute_precision
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray, find_unique, subsample_evenly


class Ranking:
    """The position of each row among the thresholds, found once and reused for any weights.

    The `thresholds` are the distinct scores of the positive rows, in descending order. No other
    value matters, since lowering the threshold between two of them adds no true positive.
    """

    def __init__(
        self, is_positive: BoolArray, scores: FloatArray, max_threshold_count: int | None = None
    ) -> None:
        """Rank `scores`. With `max_threshold_count`, keep only so many evenly spaced thresholds."""
        positive_scores = find_unique(scores[is_positive])
        kept_indices = subsample_evenly(
            np.arange(len(positive_scores)), max_threshold_count or len(positive_scores)
        )
        self.is_positive = is_positive
        self.thresholds: FloatArray = positive_scores[kept_indices][::-1]
        # Per row, the index of the first threshold that its score reaches, and of the first that
        # it exceeds. Either is len(thresholds) if there is none.
        self.first_reached: IntArray = np.searchsorted(-self.thresholds, -scores)
        is_tied = self.thresholds.take(self.first_reached, mode="clip") == scores
        self.first_exceeded: IntArray = self.first_reached + is_tied

    @property
    def bin_count(self) -> int:
        """The number of values that `first_reached` and `first_exceeded` can take."""
        return len(self.thresholds) + 1

    def compute_curve(self, weights: FloatArray) -> Curve:
        """Return the true and false positives at each threshold, with rows counted by `weights`."""
        positive_weights = weights * self.is_positive
        negative_weights = weights - positive_weights
        true_positives = np.bincount(self.first_reached, positive_weights, self.bin_count).cumsum()
        false_positives = np.bincount(self.first_reached, negative_weights, self.bin_count).cumsum()
        strict = np.bincount(self.first_exceeded, negative_weights, self.bin_count).cumsum()
        return Curve(
            true_positives=true_positives[:-1],
            false_positives=false_positives[:-1],
            strict_false_positives=strict[:-1],
            negative_total=false_positives[-1:],
        )

    def compute_false_negatives(self, weights: FloatArray) -> FloatArray:
        """Return the total `weights` of the positive rows that score below each threshold."""
        bin_totals = np.bincount(self.first_reached, weights * self.is_positive, self.bin_count)
        # Summed from the lowest score up, since subtracting from the total would lose precision.
        false_negatives: FloatArray = bin_totals[::-1].cumsum()[::-1][1:]
        return false_negatives


@dataclass(frozen=True)
class Curve:
    """Weighted counts at descending thresholds, which lie along the last axis.

    A leading axis, if there is one, holds bootstrap draws.
    """

    true_positives: FloatArray
    false_positives: FloatArray
    strict_false_positives: FloatArray  # without the rows whose score equals the threshold
    negative_total: FloatArray  # the last axis has length 1

    @property
    def recall(self) -> FloatArray:
        return self.true_positives / self.true_positives[..., -1:]

    @property
    def precision(self) -> FloatArray:
        return compute_precision(self.true_positives, self.false_positives)

    @property
    def pr_auc(self) -> Any:
        """The average precision: a scalar, or one value per draw."""
        return np.vecdot(np.diff(self.recall, prepend=0), self.precision)

    @property
    def roc_auc(self) -> Any:
        """The probability that a positive row outscores a negative one. A tie counts as half."""
        fpr = (self.false_positives + self.strict_false_positives) / (2 * self.negative_total)
        return 1 - np.vecdot(np.diff(self.recall, prepend=0), fpr)
