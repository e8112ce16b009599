"""Draws the precision-recall, ROC and reliability curves of `compare` and `score`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from resample_cli.evaluation.curves import (
    CurveSet,
    ModelCurves,
    compute_compare_curves,
    compute_score_curves,
)
from resample_cli.reporting.figures.style import COLORS, add_legend, create_figure, format_label
lazy from resample_cli.evaluation.compare.comparison import Comparison
lazy from resample_cli.evaluation.score.report_types import ScoreReport
lazy from resample_cli.evaluation.score.scoring import TargetEvaluation

FIGURE_SIZE = (11.5, 4.0)  # in inches, for three square panels
LINE_STYLES = ("-", "--", "-.")  # the next one is used whenever the colors repeat
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": "gray", "linestyle": ":"}
UNIT_LIMITS = (-0.01, 1.01)  # with a margin, so that the frame hides no line
MAX_CLASS_NAME_LENGTH = 20  # so that a title fits above its panel
MIN_SHOWN_RATE = 1e-5  # the lowest limit of the logarithmic axes
LOWER_MARGIN_FACTOR = 1.5  # between the lowest rate and the lower limit of those axes
UPPER_RATE_LIMIT = 1.2  # leaves a margin above a rate of 1


def draw_compare_curves(comparison: Comparison) -> Figure:
    """Return a figure of the out-of-fold curves of each candidate of `comparison`."""
    curves = compute_compare_curves(comparison)
    figure = _draw_curves(curves)
    subject = "All classes" if curves.is_macro_average else f"Class {_format_class_name(curves)}"
    figure.suptitle(f"{subject}, in cross-validation, with each sampler's PR-AUC")
    return figure


def draw_score_curves(evaluations: list[TargetEvaluation], report: ScoreReport) -> Figure:
    """Return a figure of the curves of each model of `evaluations`, whose report is `report`."""
    assert report.scores.prevalence is not None
    return _draw_curves(compute_score_curves(evaluations, report.scores.prevalence))


def _draw_curves(curves: CurveSet) -> Figure:
    """Return a figure of `curves` in three panels, with one legend."""
    figure = create_figure(*FIGURE_SIZE)
    precision_axes, roc_axes, reliability_axes = figure.subplots(1, 3)
    lines = _draw_precision_recall(precision_axes, curves)
    _draw_roc(roc_axes, curves)
    _draw_reliability(reliability_axes, curves)
    add_legend(figure, lines, [str(line.get_label()) for line in lines])
    return figure


def _draw_precision_recall(axes: Axes, curves: CurveSet) -> list[Line2D]:
    """Draw the precision-recall `curves` on `axes`, and return the lines for the legend."""
    lines = []
    for index, model in enumerate(curves.models):
        points = model.mean_curves
        style = _choose_line_style(index, model)
        lines += axes.plot(points.grid, points.precision, label=_format_legend(model), **style)
    no_skill_label = f"no skill ({curves.prevalence:.3f})"
    lines.append(axes.axhline(curves.prevalence, label=no_skill_label, **REFERENCE_LINE_STYLE))
    axes.set(title="Precision and recall", xlabel="Recall", ylabel="Precision")
    axes.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
    return lines


def _draw_roc(axes: Axes, curves: CurveSet) -> None:
    """Draw the ROC `curves` on `axes`, each from the origin."""
    for index, model in enumerate(curves.models):
        points = model.mean_curves
        style = _choose_line_style(index, model)
        axes.plot([0, *points.grid], [0, *points.true_positive_rate], **style)
    axes.plot([0, 1], [0, 1], **REFERENCE_LINE_STYLE)
    axes.set(title="ROC", xlabel="False positive rate", ylabel="True positive rate")
    axes.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)


def _draw_reliability(axes: Axes, curves: CurveSet) -> None:
    """Draw the reliability `curves` on `axes`, with logarithmic scales for the low rates."""
    min_rate = 1.0
    for index, model in enumerate(curves.models):
        if model.reliability is not None:
            predicted_rates, observed_rates = model.reliability
            style = _choose_line_style(index, model)
            axes.plot(predicted_rates, observed_rates, marker=".", **style)
            all_rates = np.concatenate([predicted_rates, observed_rates])
            min_rate = float(all_rates.min(initial=min_rate))
    lower_limit = max(min_rate / LOWER_MARGIN_FACTOR, MIN_SHOWN_RATE)
    axes.plot([lower_limit, 1], [lower_limit, 1], **REFERENCE_LINE_STYLE)
    title = f"Reliability for class {_format_class_name(curves)}"
    limits = (lower_limit, UPPER_RATE_LIMIT)
    axes.set(title=title, xlabel="Predicted rate", ylabel="Observed rate")
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")


def _choose_line_style(index: int, model: ModelCurves) -> dict[str, Any]:
    """Return the line properties of `model`, which is at `index` in the figure.

    The first line is thick and alone has the last color. That of a dropped candidate is thin.
    """
    if index == 0:
        return {"color": COLORS[-1], "linewidth": 2.0, "zorder": 3}
    cycle, color_index = divmod(index - 1, len(COLORS) - 1)
    return {
        "color": COLORS[color_index],
        "linestyle": LINE_STYLES[cycle % len(LINE_STYLES)],
        "linewidth": 1.5 if model.dropped_after is None else 0.9,
    }


def _format_legend(model: ModelCurves) -> str:
    """Return the name of `model`, with a candidate's PR-AUC and, if dropped, its fold count."""
    name = format_label(model.name)
    if model.pr_auc is None:
        return name
    folds = "" if model.dropped_after is None else f", {model.dropped_after} folds"
    return f"{name} ({model.pr_auc:.3f}{folds})"


def _format_class_name(curves: CurveSet) -> str:
    """Return the class of the reliability `curves`, to follow the word "class" in a title."""
    if curves.reliability_class is None:
        return "of each curve"
    return format_label(curves.reliability_class, MAX_CLASS_NAME_LENGTH)
