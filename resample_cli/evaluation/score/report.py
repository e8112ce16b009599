"""Builds the report of `score`, and checks its requirements."""

from collections.abc import Iterable

import numpy as np

from resample_cli.evaluation.report_parts import (
    DecisionSummary,
    summarize_class_scores,
    summarize_decisions,
    summarize_objective,
)
from resample_cli.evaluation.score.options import Requirement
from resample_cli.evaluation.score.reading import is_compare_output
from resample_cli.evaluation.score.report_types import (
    LabelScores,
    MeanReferenceScores,
    Metrics,
    ModelScores,
    ReferenceScores,
    RequirementResult,
    ScoreReport,
    SubgroupScores,
)
from resample_cli.evaluation.score.scoring import (
    NEGATIVE,
    POSITIVE,
    ModelEvaluation,
    TargetEvaluation,
)
from resample_cli.exceptions import RequirementError, UsageError
from resample_cli.messages import MessageLike, Parameter
from resample_cli.metrics.intervals import Intervals, ScoreDraws
from resample_cli.metrics.scores import Prediction, Scorer, compute_prevalence
from resample_cli.metrics.thresholds import compute_total_cost
from resample_cli.pipeline.reports.base import summarize_warnings
from resample_cli.pipeline.reports.dataset import (
    resolve_column,
    resolve_optional_column,
    summarize_target,
)
from resample_cli.runtime.warnings import RenderedWarning
from resample_cli.utils.arrays import FloatArray
from resample_cli.utils.text import format_list

# The metrics that are averaged over labels, and subtracted between two models.
COMPARABLE_METRICS = ("pr_auc", "roc_auc", "precision", "recall", "f1", "fpr", "brier")
# What a metric needs in order to be defined, for the error that a requirement cannot be checked.
PREREQUISITE_BY_METRIC: dict[str, MessageLike] = {
    "gain": Parameter("against"),
    "cost": Parameter("cost"),
    "brier": "scores between 0 and 1",
    **dict.fromkeys(
        ("precision", "recall", "f1", "fpr"), t"{Parameter('threshold')} or {Parameter('valid')}"
    ),
}


def build_score_report(
    evaluations: list[TargetEvaluation], warnings: list[RenderedWarning]
) -> ScoreReport:
    """Return the report of `evaluations`, with its `warnings`.

    Several evaluations are the labels of a multilabel target, and their metrics are averaged.
    """
    first = evaluations[0]
    table, table_options = first.data.table, first.data.parser.options
    if len(evaluations) == 1:
        labels = None
        scores, reference = _summarize_models(first, first.models)
    else:
        labels = list(map(_summarize_label, evaluations))
        scores, reference = _average_models(evaluations, labels)
    requirements = [
        _evaluate_requirement(requirement, scores, reference)
        for requirement in first.options.requirements
    ]
    return ScoreReport(
        seed=table_options.seed,
        target=summarize_target(first.data.parser.profile, first.data.labels),
        weight_column=resolve_optional_column(table, table_options.weight),
        group_columns=[resolve_column(table, name) for name in table_options.group],
        class_names=[entry.label for entry in labels] if labels else first.data.labels.names,
        positive=None if labels else first.positive,
        objective=summarize_objective(first.options.objective),
        threshold_source=first.threshold_source,
        scores=scores,
        labels=labels,
        reference=reference,
        subgroups=[] if labels else _summarize_subgroups(first),
        sampler=first.subgroups[0].value if is_compare_output(table) else None,
        requirements=requirements,
        has_passed=all(result.is_met for result in requirements),
        warnings=summarize_warnings(warnings),
    )


def check_requirements(report: ScoreReport) -> None:
    """Raise `RequirementError` if `report` has a requirement that is not met."""
    failures = [
        f"{result.requirement} (it is {result.value:.12g})"
        for result in report.requirements
        if not result.is_met
    ]
    if failures:
        raise RequirementError(f"The model does not meet {format_list(failures)}.")


def _evaluate_requirement(
    requirement: Requirement, scores: ModelScores, reference: ReferenceScores | None
) -> RequirementResult:
    """Check `requirement` against a metric of `scores`, or against one end of its interval.

    The metric "gain" is the difference in PR-AUC from `reference`.
    """
    metric = requirement.metric_name.removesuffix("_low").removesuffix("_high")
    values, intervals = scores.metrics.to_dict(), dict(scores.intervals)
    if reference is not None:
        values["gain"] = reference.differences["pr_auc"]
        intervals["gain"] = reference.difference_intervals["pr_auc"]
    if metric not in values:
        raise UsageError(
            t"{Parameter('require', str(requirement))} needs {PREREQUISITE_BY_METRIC[metric]}."
        )
    value = values[metric]
    if metric != requirement.metric_name:
        lower, upper = intervals[metric]
        value = upper if requirement.metric_name.endswith("_high") else lower
    return RequirementResult(
        requirement=str(requirement), value=value, is_met=requirement.is_met_by(value)
    )


def _summarize_subgroups(evaluation: TargetEvaluation) -> list[SubgroupScores]:
    """Return the scores of the models on each subgroup of `evaluation`."""
    subgroups = []
    for subgroup in evaluation.subgroups:
        scores, reference = _summarize_models(evaluation, subgroup.models)
        subgroups.append(
            SubgroupScores(
                column=subgroup.column, value=subgroup.value, scores=scores, reference=reference
            )
        )
    return subgroups


def _summarize_label(evaluation: TargetEvaluation) -> LabelScores:
    """Return the scores of the models on `evaluation`, one label of a multilabel target."""
    assert evaluation.positive is not None
    scores, reference = _summarize_models(evaluation, evaluation.models)
    return LabelScores(
        label=evaluation.positive,
        scores=scores,
        reference=reference,
        subgroups=_summarize_subgroups(evaluation),
    )


def _summarize_models(
    evaluation: TargetEvaluation, models: list[ModelEvaluation]
) -> tuple[ModelScores, ReferenceScores | None]:
    """Return the scores of the first of `models`, and those of the second if there is one."""
    scores = _summarize_model(evaluation, models[0])
    if len(models) == 1:
        return scores, None
    reference_scores = _summarize_model(evaluation, models[1])
    differences = _subtract_metrics(scores.metrics, reference_scores.metrics)
    draws, reference_draws = models[0].draws, models[1].draws
    intervals: Intervals = {}
    if draws is not None and reference_draws is not None:
        intervals = _select_intervals(draws.subtract_paired(reference_draws), differences)
    return scores, ReferenceScores(
        scores=reference_scores, differences=differences, difference_intervals=intervals
    )


def _summarize_model(evaluation: TargetEvaluation, model: ModelEvaluation) -> ModelScores:
    """Return the metrics and intervals of `model`, by the scorer and costs of `evaluation`."""
    scorer, prediction, threshold = evaluation.scorer, model.prediction, model.threshold
    is_binary = scorer.positive is not None
    class_totals = np.bincount(prediction.labels, prediction.weights, len(scorer.classes))

    metrics: dict[str, float] = {}
    prevalence = None
    if scored_classes := scorer.find_scored_classes(prediction):
        metrics |= scorer.compute_aucs(prediction)
        prevalence = compute_prevalence(class_totals, scored_classes)
    decisions = []
    if threshold is not None or not is_binary:
        decisions.append(summarize_decisions(scorer, prediction, threshold))
        metrics |= _select_defined_rates(decisions[0], class_totals, is_binary)
    if model.has_probabilities and class_totals.any():
        metrics |= _compute_calibration_metrics(scorer, prediction, class_totals)
    if evaluation.costs is not None and threshold is not None:
        metrics["cost"] = compute_total_cost(prediction, POSITIVE, threshold, evaluation.costs)

    # For a macro average, the observed rate is that of one class, but its draws are of all.
    interval_names = [name for name in metrics if is_binary or name != "observed_rate"]
    classes = []
    if not is_binary:
        class_names = evaluation.data.labels.names
        classes = summarize_class_scores(scorer, prediction, class_names, model.has_probabilities)
    return ModelScores(
        columns=list(model.columns.values()),
        row_count=len(prediction.row_indices),
        positive_count=int(prediction.labels.sum()) if is_binary else None,
        prevalence=prevalence,
        excluded_class_count=scorer.count_excluded_classes(prediction),
        threshold=threshold,
        metrics=Metrics(**metrics),
        intervals={} if model.draws is None else _select_intervals(model.draws, interval_names),
        decisions=decisions,
        classes=classes,
    )


def _select_defined_rates(
    decision: DecisionSummary, class_totals: FloatArray, is_binary: bool
) -> dict[str, float]:
    """Return the rates of `decision`, except those that need a class with 0 in `class_totals`."""
    rates = {"precision": decision.precision}
    if not is_binary or class_totals[POSITIVE]:
        rates |= {"recall": decision.recall, "f1": decision.f1}
    if not is_binary or class_totals[NEGATIVE]:
        rates["fpr"] = decision.fpr
    return rates


def _compute_calibration_metrics(
    scorer: Scorer, prediction: Prediction, class_totals: FloatArray
) -> dict[str, float]:
    """Return the mean Brier score of the scored classes, and the two rates of the smallest one."""
    classes = scorer.find_scored_classes(prediction) or scorer.requested_classes
    smallest_class = min(classes, key=lambda label: class_totals[label])
    return {
        "brier": float(np.mean([prediction.compute_brier_score(label) for label in classes])),
        "predicted_rate": prediction.compute_predicted_rate(smallest_class),
        "observed_rate": prediction.compute_observed_rate(smallest_class),
    }


def _subtract_metrics(metrics: Metrics, reference: Metrics) -> dict[str, float]:
    """Return `metrics` minus `reference`, for each comparable metric that both define."""
    values, reference_values = metrics.to_dict(), reference.to_dict()
    return {
        name: values[name] - reference_values[name]
        for name in COMPARABLE_METRICS
        if name in values and name in reference_values
    }


def _select_intervals(draws: ScoreDraws, metric_names: Iterable[str]) -> Intervals:
    """Return the intervals of those `metric_names` that `draws` has.

    That of "recall" is repeated last as "tpr", its name in `draws` and in the report of `compare`.
    """
    available = draws.compute_intervals()
    available["recall"] = available["tpr"]
    selected = {name: available[name] for name in metric_names if name in available}
    if "recall" in selected:
        selected["tpr"] = available["tpr"]
    return selected


def _average_models(
    evaluations: list[TargetEvaluation], labels: list[LabelScores]
) -> tuple[ModelScores, ReferenceScores | None]:
    """Return the scores of the first model and of the reference model, averaged over `labels`.

    `evaluations` hold the bootstrap draws of each label.
    """
    excluded_count = (evaluations[0].label_count or len(labels)) - len(labels)
    costs = [entry.scores.metrics.cost for entry in labels]
    total_cost = None if None in costs else sum(cost or 0.0 for cost in costs)
    draws = _average_draws(evaluations, model_index=0)
    scores = _average_scores([entry.scores for entry in labels], draws, excluded_count, total_cost)

    references = [entry.reference.scores for entry in labels if entry.reference is not None]
    if not references:
        return scores, None
    reference_draws = _average_draws(evaluations, model_index=1)
    reference_scores = _average_scores(references, reference_draws, excluded_count, total_cost=None)
    differences = _subtract_metrics(scores.metrics, reference_scores.metrics)
    return scores, MeanReferenceScores(
        scores=reference_scores,
        differences=differences,
        difference_intervals=_select_intervals(draws.subtract_paired(reference_draws), differences),
    )


def _average_draws(evaluations: list[TargetEvaluation], model_index: int) -> ScoreDraws:
    """Return the draws of the model at `model_index`, averaged over `evaluations`."""
    label_draws = [evaluation.models[model_index].draws for evaluation in evaluations]
    return ScoreDraws.average_classes([draws for draws in label_draws if draws is not None])


def _average_scores(
    label_scores: list[ModelScores],
    draws: ScoreDraws,
    excluded_label_count: int,
    total_cost: float | None,
) -> ModelScores:
    """Return the mean of each metric that all of `label_scores` define, with intervals by `draws`.

    `excluded_label_count` and `total_cost` are reported as they are.
    """
    label_metrics = [scores.metrics.to_dict() for scores in label_scores]
    means = {
        name: float(np.mean([metrics[name] for metrics in label_metrics]))
        for name in COMPARABLE_METRICS
        if all(name in metrics for metrics in label_metrics)
    }
    prevalences = [scores.prevalence for scores in label_scores if scores.prevalence is not None]
    return ModelScores(
        columns=[column for scores in label_scores for column in scores.columns],
        row_count=label_scores[0].row_count,
        positive_count=None,
        prevalence=float(np.mean(prevalences)) if len(prevalences) == len(label_scores) else None,
        excluded_class_count=excluded_label_count,
        threshold=None,
        metrics=Metrics(cost=total_cost, **means),
        intervals=_select_intervals(draws, means),
        decisions=[],
        classes=[],
    )
