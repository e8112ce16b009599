"""The dataclasses of the report of `score`."""

from dataclasses import asdict, dataclass, field

from resample_cli.evaluation.report_parts import ClassScores, DecisionSummary, ObjectiveSummary
from resample_cli.metrics.intervals import Intervals
from resample_cli.pipeline.reports.base import Report
from resample_cli.pipeline.reports.dataset import TargetSummary

# The keys of `ModelScores` in the nested objects of a multilabel report, in their public order.
MULTILABEL_KEYS = (
    *("precision", "recall", "f1", "fpr", "brier", "predicted_rate", "observed_rate", "cost"),
    *("threshold", "positives", "pr_auc", "roc_auc", "prevalence", "columns", "rows"),
    *("classes_left_out", "intervals", "decisions"),
)


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """The metrics of one model. Each is None where it is undefined."""

    pr_auc: float | None = None  # both AUCs need positive and negative rows
    roc_auc: float | None = None
    precision: float | None = None  # the four rates need a threshold, unless macro-averaged
    recall: float | None = None
    f1: float | None = None
    fpr: float | None = None
    brier: float | None = None  # this and the next two need scores between 0 and 1
    predicted_rate: float | None = None  # the mean probability of the positive or smallest class
    observed_rate: float | None = None  # the weighted fraction of the rows in that class
    cost: float | None = None  # the total of all errors, if the objective has costs

    def to_dict(self) -> dict[str, float]:
        """Return the metrics that are defined, by name."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class ModelScores:
    """One model on one set of rows."""

    columns: list[str]  # that hold its scores
    row_count: int = field(metadata={"key": "rows"})
    positive_count: int | None = field(metadata={"key": "positives"})  # None for an average
    prevalence: float | None  # the PR-AUC of random scores; None if no class can be scored
    # The classes or labels that the average excludes, or None if one class is scored.
    excluded_class_count: int | None = field(metadata={"key": "classes_left_out"})
    threshold: float | None  # None for an average, or for raw scores without a given one
    metrics: Metrics = field(metadata={"inline": True})
    intervals: Intervals  # 95%; "tpr" repeats "recall", as the report of `compare` names it
    decisions: list[DecisionSummary]  # one, or none if there is no confusion matrix
    classes: list[ClassScores]  # empty unless the classes are macro-averaged


@dataclass(frozen=True, kw_only=True)
class ReferenceScores:
    """The reference model, which `against` names, and the first model's difference from it."""

    scores: ModelScores = field(metadata={"inline": True})
    differences: dict[str, float] = field(metadata={"key": "difference"})  # first minus reference
    difference_intervals: Intervals  # from paired draws


@dataclass(frozen=True, kw_only=True)
class MeanReferenceScores(ReferenceScores):
    """The reference model, averaged over the labels of a multilabel target."""

    scores: ModelScores = field(metadata={"inline_keys": MULTILABEL_KEYS})


@dataclass(frozen=True, kw_only=True)
class SubgroupScores:
    """The models on the rows that have one `value` in one `column`."""

    column: str
    value: str  # empty for a missing value
    scores: ModelScores = field(metadata={"inline": True})
    reference: ReferenceScores | None = field(metadata={"key": "against"})


@dataclass(frozen=True, kw_only=True)
class LabelScores:
    """The models on one label of a multilabel target."""

    label: str
    scores: ModelScores = field(metadata={"inline_keys": MULTILABEL_KEYS})
    reference: ReferenceScores | None = field(metadata={"key": "against", "omit_if_none": True})
    subgroups: list[SubgroupScores] = field(metadata={"key": "by"})


@dataclass(frozen=True, kw_only=True)
class RequirementResult:
    """One requirement, and whether the model meets it."""

    requirement: str  # such as "pr_auc>=0.6"
    value: float  # of the metric that it names
    is_met: bool = field(metadata={"key": "met"})


@dataclass(frozen=True, kw_only=True)
class ScoreReport(Report):
    """The report of `score`."""

    target: TargetSummary = field(metadata={"inline": True})
    weight_column: str | None
    group_columns: list[str] = field(metadata={"key": "groups"})  # the bootstrap draws groups
    class_names: list[str] = field(metadata={"key": "labels"})  # or those of the scored labels
    positive: str | None  # the scored class, or None for an average
    objective: ObjectiveSummary = field(metadata={"key": "goal"})
    # "valid", "given" or "default"; None without a threshold.
    threshold_source: str | None = field(metadata={"key": "threshold_from"})
    scores: ModelScores = field(metadata={"inline": True})  # for several labels, their mean
    # If several labels are scored, they replace the empty `scores.classes` in JSON.
    labels: list[LabelScores] | None = field(metadata={"key": "classes", "omit_if_none": True})
    reference: ReferenceScores | None = field(metadata={"key": "against"})
    subgroups: list[SubgroupScores] = field(metadata={"key": "by"})  # empty for several labels
    sampler: str | None  # in the output of `compare`, the candidate that `scores` are of
    requirements: list[RequirementResult]
    has_passed: bool = field(metadata={"key": "passed"})  # every requirement is met
