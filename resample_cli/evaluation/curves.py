"""The data of the figures of `compare` and `score`: precision-recall, ROC and reliability."""

from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from resample_cli.evaluation.score.scoring import POSITIVE, TargetEvaluation
from resample_cli.metrics.curves import (
    MeanCurves,
    ReliabilityCurve,
    compute_mean_curves,
    compute_reliability_curve,
)
from resample_cli.metrics.scores import Prediction
lazy from resample_cli.evaluation.compare.comparison import CandidateSummary, Comparison
lazy from resample_cli.evaluation.compare.report import compute_train_prevalence

MAX_MODEL_COUNT = 19  # of `score`: the figure has no more combinations of color and line style


@dataclass(frozen=True, kw_only=True)
class ModelCurves:
    """The curves of one model or candidate."""

    name: str
    mean_curves: MeanCurves
    reliability: ReliabilityCurve | None  # None if the scores are not probabilities
    pr_auc: float | None = None  # of a candidate of `compare`
    dropped_after: int | None = None  # the folds that a candidate ran, if it left the race


@dataclass(frozen=True, kw_only=True)
class CurveSet:
    """The curves of all the models in one figure."""

    models: list[ModelCurves]  # the first is the baseline, or the user's model
    prevalence: float  # the precision of random scores
    reliability_class: str | None  # None if each curve is of another label
    is_macro_average: bool  # the precision-recall and ROC curves average over all classes


def compute_compare_curves(comparison: Comparison) -> CurveSet:
    """Return the out-of-fold curves of each candidate of `comparison`, the baseline first."""
    others = [summary for summary in comparison.summaries if summary is not comparison.baseline]
    return CurveSet(
        models=[
            _compute_candidate_curves(comparison, summary)
            for summary in [comparison.baseline, *others]
        ],
        prevalence=compute_train_prevalence(comparison),
        reliability_class=comparison.dataset.labels.names[comparison.calibration_class],
        is_macro_average=comparison.scorer.positive is None,
    )


def _compute_candidate_curves(comparison: Comparison, summary: CandidateSummary) -> ModelCurves:
    """Return the curves of the candidate `summary` over the folds that it ran."""
    predictions = [fold.prediction for fold in summary.state.fold_results]
    pooled = Prediction.from_parts(predictions)
    return ModelCurves(
        name=summary.name,
        mean_curves=compute_mean_curves(predictions, comparison.scorer),
        reliability=compute_reliability_curve(pooled, comparison.calibration_class),
        pr_auc=summary.compute_mean_score("pr_auc"),
        dropped_after=None if summary.is_finalist else len(predictions),
    )


def compute_score_curves(evaluations: list[TargetEvaluation], prevalence: float) -> CurveSet:
    """Return the curves of each model of `evaluations`, whose classes have this `prevalence`.

    The reliability curves are of the positive class or, for a macro average, of the smallest.
    """
    first = evaluations[0]
    labels = first.data.labels
    label = POSITIVE if first.positive else int(np.bincount(labels.codes).argmin())
    class_name = first.positive or labels.names[label]
    all_models = chain.from_iterable(evaluation.models for evaluation in evaluations)
    curves = []
    for model in islice(all_models, MAX_MODEL_COUNT):
        reliability = None
        if model.has_probabilities:
            reliability = compute_reliability_curve(model.prediction, label)
        curves.append(
            ModelCurves(
                name=", ".join(model.columns.values()),
                mean_curves=compute_mean_curves([model.prediction], first.scorer),
                reliability=reliability,
            )
        )
    return CurveSet(
        models=curves,
        prevalence=prevalence,
        reliability_class=class_name if len(evaluations) == 1 else None,
        is_macro_average=first.positive is None,
    )
