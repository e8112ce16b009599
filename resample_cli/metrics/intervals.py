"""95% intervals for the metrics, by a Bayesian bootstrap (Rubin 1981) that allows for unseen rows.

If all eight positive rows are true positives, no reweighting of them gives a recall below 1,
although a ninth might be a false negative. So the lower bound comes from draws that add one unseen
positive and one unseen negative row with the worst possible scores, and the upper bound from draws
that add them with the best. For a proportion, this gives the Clopper-Pearson interval.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from resample_cli.metrics.confusion import (
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    OUTCOME_COUNT,
    TINY,
    TRUE_NEGATIVE,
    TRUE_POSITIVE,
    compute_confusion_rates,
    compute_precision,
    encode_outcomes,
)
from resample_cli.metrics.ranking import Curve, Ranking
from resample_cli.metrics.scores import Prediction, Scorer, compute_squared_errors
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray

DRAW_COUNT = 1000  # leaves 25 draws beyond each end of an interval
LOWER_PERCENTILE = 2.5
UPPER_PERCENTILE = 97.5
# More groups are merged at random into this many clusters, which are as independent as the groups
# were. A draw then costs the same however many rows there are.
MAX_CLUSTER_COUNT = 2000
# The weight of an unseen row in the AUCs. With a weight of 1, their coverage would be 99%.
UNSEEN_WEIGHT_IN_AUC = 0.5
# The thresholds of a draw's curve. The error of so coarse a curve is measured, and subtracted.
MAX_THRESHOLD_COUNT = 200
PR_AUC_BIAS_FACTOR = 1.5  # the leave-one-out estimate of the bias is too small; set by simulation

type Intervals = dict[str, list[float]]  # [lower, upper], by the name of the metric


class MetricDraws(NamedTuple):
    """One metric: its estimate and, per draw, its bounds over the scores of the unseen rows."""

    estimate: float
    lower: FloatArray
    upper: FloatArray
    # The fraction of those bounds that allows for bias, which averaging does not reduce.
    bias_fraction: float = 0

    def compute_interval(self) -> list[float]:
        """Return the percentile interval, extended to `estimate` if that is outside it."""
        lower = float(np.percentile(self.lower, LOWER_PERCENTILE))
        upper = float(np.percentile(self.upper, UPPER_PERCENTILE))
        return [min(lower, self.estimate), max(upper, self.estimate)]

    def compute_center(self) -> FloatArray:
        """Return the draws, interpolated between the bounds, whose mean is nearest `estimate`."""
        width = self.upper - self.lower
        distance = np.clip(self.estimate - self.lower.mean(), 0, width.mean())
        center: FloatArray = self.lower + width * (distance / max(width.mean(), TINY))
        return center


class ScoreDraws(NamedTuple):
    """The bootstrap draws of all the metrics of one model."""

    metrics: dict[str, MetricDraws]
    pr_auc_bias: float = 0  # upward, since each positive row counts in its own precision

    def compute_intervals(self) -> Intervals:
        """Return the 95% interval of each metric."""
        return {name: draws.compute_interval() for name, draws in self.metrics.items()}

    @staticmethod
    def average_classes(class_draws: Sequence[ScoreDraws]) -> ScoreDraws:
        """Return the draws of the macro average of `class_draws`.

        Averaging narrows the interval of PR-AUC but keeps its bias, so its lower bound is reduced
        by the mean bias of the classes.
        """
        if len(class_draws) == 1:
            return class_draws[0]
        metrics = {
            name: _average_metric_draws([draws.metrics[name] for draws in class_draws])
            for name in class_draws[0].metrics
        }
        bias = PR_AUC_BIAS_FACTOR * np.mean([draws.pr_auc_bias for draws in class_draws])
        pr_auc = metrics["pr_auc"]
        metrics["pr_auc"] = pr_auc._replace(lower=(pr_auc.lower - bias).clip(0))
        return ScoreDraws(metrics)

    def subtract_paired(self, other: ScoreDraws) -> ScoreDraws:
        """Return the paired differences from `other`, a second model in the same bootstrap.

        An unseen row may favor either model, so each bound is paired with the opposite one.
        """
        differences = {}
        for name, draws in self.metrics.items():
            other_draws = other.metrics[name]
            differences[name] = MetricDraws(
                estimate=draws.estimate - other_draws.estimate,
                lower=draws.lower - other_draws.upper,
                upper=draws.upper - other_draws.lower,
            )
        return ScoreDraws(differences)


def _average_metric_draws(class_draws: Sequence[MetricDraws]) -> MetricDraws:
    """Return the macro average of one metric's `class_draws`.

    The classes' margins add in quadrature, except for their `bias_fraction`, which adds linearly.
    Margins are measured from the estimate, since a rare class's bounds are far from symmetric.
    """
    centers = np.array([draws.compute_center() for draws in class_draws])
    bias_fractions = np.array([[draws.bias_fraction] for draws in class_draws])

    def combine_margins(bounds: list[FloatArray]) -> FloatArray:
        """Return the margin of the average in each draw, from one of the `bounds` per class."""
        margins = np.abs(np.array(bounds) - centers)
        systematic = (bias_fractions * margins).sum(axis=0)
        independent = np.linalg.norm((1 - bias_fractions) * margins, axis=0)
        combined: FloatArray = (systematic + independent) / len(class_draws)
        return combined

    center = centers.mean(axis=0)
    return MetricDraws(
        estimate=float(np.mean([draws.estimate for draws in class_draws])),
        lower=(center - combine_margins([draws.lower for draws in class_draws])).clip(0, 1),
        upper=(center + combine_margins([draws.upper for draws in class_draws])).clip(0, 1),
    )


class _DrawnWeights(NamedTuple):
    """The total weights that the metrics of one class need. The first axis holds the draws."""

    positives: FloatArray  # by `Ranking.first_reached`
    negatives: FloatArray  # by `Ranking.first_reached`
    strict_negatives: FloatArray  # by `Ranking.first_exceeded`
    outcomes: FloatArray  # by cell of the confusion matrix
    squared_error: FloatArray  # the weighted sum over all rows
    unseen_positive: FloatArray
    unseen_negative: FloatArray

    def build_curve(self, is_best_case: bool) -> Curve:
        """Return each draw's curve, with the unseen rows ranked above or below all others.

        If `is_best_case`, the unseen positive comes first and the unseen negative last.
        """
        # Prepend a bin above all rows. The last bin is already below every threshold.
        positives, negatives, strict_negatives = (
            np.pad(totals, ((0, 0), (1, 0)))
            for totals in (self.positives, self.negatives, self.strict_negatives)
        )
        positive_bin, negative_bin = (0, -1) if is_best_case else (-1, 0)
        positives[:, positive_bin] += UNSEEN_WEIGHT_IN_AUC * self.unseen_positive
        for totals in (negatives, strict_negatives):
            totals[:, negative_bin] += UNSEEN_WEIGHT_IN_AUC * self.unseen_negative
        false_positives = negatives.cumsum(axis=1)
        return Curve(
            true_positives=positives.cumsum(axis=1),
            false_positives=false_positives,
            strict_false_positives=strict_negatives.cumsum(axis=1),
            negative_total=false_positives[:, -1:],
        )

    def compute_metrics(
        self, exact_curve: Curve, coarse_curve: Curve, is_best_case: bool
    ) -> dict[str, FloatArray]:
        """Return each metric in each draw. The unseen rows are correct only if `is_best_case`.

        The draws have the thresholds of `coarse_curve`, so their AUCs are corrected by the
        difference between `exact_curve` and it.
        """
        curve = self.build_curve(is_best_case)
        outcomes = self.outcomes.T.copy()
        outcomes[TRUE_POSITIVE if is_best_case else FALSE_NEGATIVE] += self.unseen_positive
        outcomes[TRUE_NEGATIVE if is_best_case else FALSE_POSITIVE] += self.unseen_negative
        total_weight = outcomes.sum(axis=0)
        # In the worst case, the unseen positive has a squared error of 1 and raises the rate.
        worst_case_weight = 0 if is_best_case else self.unseen_positive
        return {
            "pr_auc": (curve.pr_auc + exact_curve.pr_auc - coarse_curve.pr_auc).clip(0, 1),
            "roc_auc": (curve.roc_auc + exact_curve.roc_auc - coarse_curve.roc_auc).clip(0, 1),
            **compute_confusion_rates(outcomes),
            "brier": (self.squared_error + worst_case_weight) / total_weight,
            "observed_rate": (self.positives.sum(axis=1) + worst_case_weight) / total_weight,
        }


class BayesianBootstrap:
    """Random weights for a set of rows, drawn once so that several models can be paired."""

    def __init__(self, group_ids: IntArray, rng: Generator) -> None:
        """Draw from `rng` one weight per group. `group_ids` number the rows' groups from 0."""
        group_count = int(group_ids.max()) + 1
        self._group_ids = group_ids
        self._cluster_ids = group_ids
        if group_count > MAX_CLUSTER_COUNT:
            self._cluster_ids = (rng.permutation(group_count) % MAX_CLUSTER_COUNT)[group_ids]
        self._cluster_count = min(group_count, MAX_CLUSTER_COUNT)
        self._cluster_weights = rng.standard_exponential((DRAW_COUNT, self._cluster_count))
        self._unseen_seed = int(rng.integers(2**63))  # every model gets the same unseen weights

    def draw_scores(
        self, scorer: Scorer, prediction: Prediction, threshold: float | None
    ) -> ScoreDraws:
        """Return the draws of the metrics of `prediction` at `threshold`, averaged by `scorer`."""
        rng = np.random.default_rng(self._unseen_seed)
        class_draws = [
            self._draw_class_scores(prediction, label, threshold, rng)
            for label in scorer.find_scored_classes(prediction)
        ]
        return ScoreDraws.average_classes(class_draws)

    def _draw_class_scores(
        self, prediction: Prediction, label: int, threshold: float | None, rng: Generator
    ) -> ScoreDraws:
        """Return the draws of the metrics of class `label` against the rest, at `threshold`."""
        weights = prediction.weights
        ranking = prediction.rank_rows(label, MAX_THRESHOLD_COUNT)
        is_positive = ranking.is_positive
        is_predicted = prediction.mark_predicted_rows(label, threshold)
        squared_errors = compute_squared_errors(
            prediction.probabilities[:, label].clip(0, 1), is_positive
        )
        drawn = self._draw_weights(ranking, is_predicted, squared_errors, weights, rng)

        exact_curve = prediction.compute_curve(label)
        coarse_curve = ranking.compute_curve(weights)
        worst = drawn.compute_metrics(exact_curve, coarse_curve, is_best_case=False)
        best = drawn.compute_metrics(exact_curve, coarse_curve, is_best_case=True)
        estimates = {
            "pr_auc": exact_curve.pr_auc,
            "roc_auc": exact_curve.roc_auc,
            **prediction.compute_class_rates(label, threshold),
            "brier": prediction.compute_weighted_mean(squared_errors),
            "observed_rate": prediction.compute_observed_rate(label),
        }
        group_weight = float(drawn.unseen_positive.mean())
        bias_fractions = _compute_bias_fractions(
            positive_count=float((weights * is_positive).sum()) / group_weight,
            predicted_count=float(weights @ is_predicted) / group_weight,
        )
        metrics = {
            name: MetricDraws(
                estimate=float(estimate),
                lower=np.minimum(worst[name], best[name]),
                upper=np.maximum(worst[name], best[name]),
                bias_fraction=bias_fractions.get(name, 0),
            )
            for name, estimate in estimates.items()
        }
        return ScoreDraws(metrics, _estimate_pr_auc_bias(exact_curve, group_weight))

    def _draw_weights(
        self,
        ranking: Ranking,
        is_predicted: BoolArray,
        squared_errors: FloatArray,
        weights: FloatArray,
        rng: Generator,
    ) -> _DrawnWeights:
        """Return each draw's totals of the row `weights`, for the class that `ranking` is of.

        `is_predicted` and `squared_errors` have one entry per row. `rng` draws the unseen rows.
        """
        positive_weights = weights * ranking.is_positive
        negative_weights = weights * ~ranking.is_positive
        outcomes = encode_outcomes(ranking.is_positive, is_predicted)
        single_bin = np.zeros(len(weights), int)
        bin_count = ranking.bin_count
        return _DrawnWeights(
            positives=self._sum_by_bin(ranking.first_reached, positive_weights, bin_count),
            negatives=self._sum_by_bin(ranking.first_reached, negative_weights, bin_count),
            strict_negatives=self._sum_by_bin(ranking.first_exceeded, negative_weights, bin_count),
            outcomes=self._sum_by_bin(outcomes, weights, OUTCOME_COUNT),
            squared_error=self._sum_by_bin(single_bin, weights * squared_errors, 1)[:, 0],
            unseen_positive=self._draw_unseen_weight(positive_weights, rng),
            unseen_negative=self._draw_unseen_weight(negative_weights, rng),
        )

    def _sum_by_bin(self, bins: IntArray, weights: FloatArray, bin_count: int) -> FloatArray:
        """Return the total of the reweighted row `weights` in `bins`, as draws by `bin_count`."""
        cluster_totals = np.bincount(
            self._cluster_ids * bin_count + bins, weights, self._cluster_count * bin_count
        )
        return self._cluster_weights @ cluster_totals.reshape(self._cluster_count, bin_count)

    def _draw_unseen_weight(self, weights: FloatArray, rng: Generator) -> FloatArray:
        """Return the weight of one more group in each draw.

        Its mean is the total of `weights` in the group of a row that is sampled by weight.
        """
        group_totals = np.bincount(self._group_ids, weights)
        mean_total = (group_totals / group_totals.sum()) @ group_totals
        unseen_weight: FloatArray = mean_total * rng.standard_exponential(DRAW_COUNT)
        return unseen_weight


def _compute_bias_fractions(positive_count: float, predicted_count: float) -> dict[str, float]:
    """Return `bias_fraction` for the metrics that are biased alike in every rare class.

    A class that is never predicted has precision 0 by convention, and one that is scored only
    because a row of it happened to be sampled has too many true positives. Both effects shrink
    with `positive_count` and `predicted_count`, the effective numbers of groups.
    """
    return {
        "precision": 1 / max(min(positive_count, predicted_count + 1), 1),
        "f1": 1 / max(positive_count, 1),
    }


def _estimate_pr_auc_bias(curve: Curve, group_weight: float) -> float:
    """Return the average precision of `curve` minus its leave-one-out estimate.

    That estimate removes a true positive of at most `group_weight` at each threshold.
    """
    increments = np.diff(curve.true_positives, prepend=0)
    remaining = curve.true_positives - increments.clip(max=group_weight)
    leave_one_out = compute_precision(remaining, curve.false_positives)
    return float(increments @ (curve.precision - leave_one_out) / curve.true_positives[-1])
