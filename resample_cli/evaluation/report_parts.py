"""The parts that the reports of `compare` and `score` share."""

from dataclasses import dataclass, field

from resample_cli.metrics.scores import Prediction, Scorer
from resample_cli.options.threshold import Cost, ThresholdObjective


@dataclass(frozen=True, kw_only=True)
class ObjectiveSummary:
    """What a threshold is tuned for. At most one field is set, and none means the highest F1."""

    min_precision: float | None = field(metadata={"omit_if_none": True})
    min_recall: float | None = field(metadata={"omit_if_none": True})
    cost: dict[str, Cost] | None = field(metadata={"omit_if_none": True})  # by "fn" and "fp"


@dataclass(frozen=True, kw_only=True)
class DecisionSummary:
    """The confusion matrix and its rates at one threshold. Only the rates are weighted."""

    threshold: float | None  # None if each row is predicted as its most probable class
    # Row counts by true class and then predicted class. Of two, the positive class is the second.
    confusion_matrix: list[list[int]] = field(metadata={"key": "confusion"})
    recall: float = field(metadata={"key": "tpr"})
    fpr: float  # the false positive rate
    precision: float
    f1: float


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The predicted and observed rates of one class."""

    predicted_rate: float | None  # the mean probability; None if the scores are no probabilities
    observed_rate: float  # the weighted fraction of the rows

    @property
    def rate_ratio(self) -> float | None:
        """The predicted rate over the observed rate, or None if that is undefined."""
        if self.predicted_rate is None or not self.observed_rate:
            return None
        return self.predicted_rate / self.observed_rate


@dataclass(frozen=True, kw_only=True)
class ClassScores:
    """The metrics of one class of a multiclass target, against the rest."""

    label: str
    pr_auc: float
    recall: float  # with each row predicted as its most probable class
    calibration: Calibration = field(metadata={"inline": True})


def summarize_objective(objective: ThresholdObjective) -> ObjectiveSummary:
    """Return `objective` as a report shows it."""
    return ObjectiveSummary(
        min_precision=objective.min_precision,
        min_recall=objective.min_recall,
        cost=None if objective.cost is None else dict(objective.cost),
    )


def summarize_decisions(
    scorer: Scorer, prediction: Prediction, threshold: float | None
) -> DecisionSummary:
    """Return the confusion matrix and the rates that `scorer` gives `prediction` at `threshold`."""
    rates = scorer.compute_rates(prediction, threshold)
    return DecisionSummary(
        threshold=threshold,
        confusion_matrix=scorer.compute_confusion_matrix(prediction, threshold).tolist(),
        recall=rates["tpr"],
        fpr=rates["fpr"],
        precision=rates["precision"],
        f1=rates["f1"],
    )


def summarize_calibration(
    prediction: Prediction, label: int, has_probabilities: bool = True
) -> Calibration:
    """Return the rates of class `label` in `prediction`.

    Unless `has_probabilities`, the scores only rank the rows, and there is no predicted rate.
    """
    return Calibration(
        predicted_rate=prediction.compute_predicted_rate(label) if has_probabilities else None,
        observed_rate=prediction.compute_observed_rate(label),
    )


def summarize_class_scores(
    scorer: Scorer, prediction: Prediction, class_names: list[str], has_probabilities: bool = True
) -> list[ClassScores]:
    """Return the metrics of each of `scorer.classes` that `prediction` can score.

    `class_names` are indexed by label. `has_probabilities` is as in `summarize_calibration`.
    """
    return [
        ClassScores(
            label=class_names[label],
            pr_auc=float(prediction.compute_curve(label).pr_auc),
            recall=prediction.compute_class_rates(label, threshold=None)["tpr"],
            calibration=summarize_calibration(prediction, label, has_probabilities),
        )
        for label in Scorer(scorer.classes, positive=None).find_scored_classes(prediction)
    ]
