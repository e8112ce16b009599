"""The text report of `score`."""

from resample_cli.evaluation.report_parts import ClassScores
from resample_cli.evaluation.score.report_types import (
    LabelScores,
    ModelScores,
    RequirementResult,
    ScoreReport,
    SubgroupScores,
)
from resample_cli.reporting.common_blocks import (
    build_number_table,
    build_range_blocks,
    build_warning_blocks,
    collapse_large_table,
    format_percent,
)
from resample_cli.reporting.document import Block, DetailsBlock, HeadingBlock, TableBlock, TextBlock
from resample_cli.reporting.metric_blocks import (
    build_confusion_blocks,
    build_curve_blocks,
    describe_objective,
    format_rate_ratio,
)
from resample_cli.utils.text import format_count, format_list

DISPLAY_NAME_BY_METRIC = {
    "pr_auc": "PR-AUC",
    "roc_auc": "ROC-AUC",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "brier": "Brier",
}
BREAKDOWN_METRICS = ("pr_auc", "precision", "recall")  # with intervals, three fill 80 columns
NO_THRESHOLD_ADVICE = "For precision and recall, give --threshold, or --valid to choose one on."


def build_score_blocks(report: ScoreReport, curves: bytes | None) -> list[Block]:
    """Return the blocks that show `report`. `curves` is a PNG for a saved report."""
    if report.labels:
        subject = format_count(len(report.labels), "label")
        breakdown = _build_label_blocks(report, report.labels)
    else:
        subject = "all classes" if report.positive is None else f"class {report.positive}"
        breakdown = [
            *_build_decision_blocks(report),
            *_build_class_blocks(report.scores.classes),
            *_build_subgroup_blocks(report, report.subgroups),
        ]
    predictions = format_count(report.scores.row_count, "prediction")
    return [
        HeadingBlock(f"{predictions} scored for {subject}, target {report.target.display_name}"),
        _build_metric_table(report),
        TextBlock(" ".join(_describe_metric_table(report))),
        *build_range_blocks(report.target),
        *breakdown,
        DetailsBlock(build_curve_blocks(curves)),
        *map(_build_requirement_block, report.requirements),
        *build_warning_blocks(report.warnings),
    ]


def _build_metric_table(report: ScoreReport) -> TableBlock:
    """Return the main metrics, beside those of the reference model or else of random scores."""
    scores, reference = report.scores, report.reference
    values = scores.metrics.to_dict()
    no_skill_values = {"pr_auc": scores.prevalence, "roc_auc": 0.5}
    rows = []
    for metric, display_name in DISPLAY_NAME_BY_METRIC.items():
        if metric not in values:
            continue
        spec = ".4f" if metric == "brier" else ".3f"
        row = [display_name, _format_estimate(values[metric], scores.intervals.get(metric), spec)]
        if reference is None:
            row.append(_format_estimate(no_skill_values.get(metric), None, ".3g"))
        else:
            reference_value = reference.scores.metrics.to_dict().get(metric)
            interval = reference.difference_intervals.get(metric)
            row.append(_format_estimate(reference_value, None, spec))
            row.append(_format_estimate(reference.differences.get(metric), interval, f"+{spec}"))
        rows.append(row)
    headers = ["", format_list(scores.columns, 1)]
    if reference is None:
        headers.append("No skill")
    else:
        headers += [format_list(reference.scores.columns, 1), "Difference"]
    return build_number_table(headers, rows)


def _format_estimate(
    value: float | None, interval: list[float] | None, spec: str, separator: str = " to "
) -> str:
    """Return `value` and its `interval` in the format `spec`, or "" if `value` is None."""
    if value is None:
        return ""
    if interval is None:
        return f"{value:{spec}}"
    lower, upper = interval
    return f"{value:{spec}} ({lower:{spec}}{separator}{upper:{spec}})"


def _describe_metric_table(report: ScoreReport) -> list[str]:
    """Return the sentences that say how the main metrics of `report` were computed."""
    groups = f", drawn by {format_list(report.group_columns)}" if report.group_columns else ""
    notes = [f"With 95% intervals{groups}."]
    if report.reference:
        notes.append(f"PR-AUC without skill is {report.scores.prevalence:.3g}.")
    if report.sampler:
        notes.append(f"These are the predictions of {report.sampler}; each candidate's are below.")
    if report.weight_column:
        notes.append(
            f"Rows are weighted by {report.weight_column}, except in the confusion matrix."
        )
    return [*notes, *_describe_average(report), *_describe_calibration(report)]


def _describe_average(report: ScoreReport) -> list[str]:
    """Return the sentences on the classes or labels that `report` averages over, if it does."""
    if report.positive is not None:
        return []
    excluded_count = report.scores.excluded_class_count or 0
    if report.labels:
        average = "Each metric is the mean over the labels."
        excluded = f"{format_count(excluded_count, 'label')} without scores"
    else:
        average = (
            "Each metric is the mean over the classes, with each row predicted as its most "
            "probable class."
        )
        excluded = f"{format_count(excluded_count, 'class')} without rows"
    return [average, f"It leaves out {excluded}."] if excluded_count else [average]


def _describe_calibration(report: ScoreReport) -> list[str]:
    """Return a sentence on the predicted and observed rates, or on why there are none."""
    metrics = report.scores.metrics
    if metrics.brier is None:
        return ["The scores are not between 0 and 1, so they have no calibration."]
    if report.positive is None or metrics.predicted_rate is None or metrics.observed_rate is None:
        return []
    interval = " to ".join(map(format_percent, report.scores.intervals["observed_rate"]))
    return [
        f"The predicted rate is {format_percent(metrics.predicted_rate)}, and the observed one "
        f"{format_percent(metrics.observed_rate)} ({interval})."
    ]


def _build_decision_blocks(report: ScoreReport) -> list[Block]:
    """Return the threshold and the confusion matrix, or advice if `report` has neither."""
    scores = report.scores
    if not scores.decisions:
        return [TextBlock(NO_THRESHOLD_ADVICE)]
    blocks: list[Block] = []
    class_names = report.class_names
    if scores.threshold is not None and report.positive is not None:
        blocks.append(_build_threshold_block(report, scores.threshold))
        negatives = [name for name in class_names if name != report.positive]
        class_names = [negatives[0] if len(negatives) == 1 else "the rest", report.positive]
    return [*blocks, *build_confusion_blocks("True \\ predicted", class_names, scores.decisions[0])]


def _build_threshold_block(report: ScoreReport, threshold: float | None) -> TextBlock:
    # With every digit, since a rounded threshold can exclude rows that it was tuned to include.
    return TextBlock(f"Threshold {threshold!r}, {_describe_threshold_source(report)}")


def _describe_threshold_source(report: ScoreReport) -> str:
    """Return where the threshold of `report` came from, and the cost of its errors if known."""
    if report.threshold_source == "valid":
        text = f"chosen on --valid for {describe_objective(report.objective)}."
    elif report.threshold_source == "given":
        text = "as given."
    else:
        text = "by default; --valid chooses a better one."
    cost = report.scores.metrics.cost
    return text if cost is None else f"{text} The errors cost {cost:,.10g}."


def _build_class_blocks(classes: list[ClassScores]) -> list[Block]:
    """Return a table of the metrics of each of `classes`, if there are any."""
    rows = [
        [
            entry.label,
            f"{entry.pr_auc:.3f}",
            f"{entry.calibration.observed_rate:.3g}",
            f"{entry.recall:.2f}",
            format_rate_ratio(entry.calibration),
        ]
        for entry in classes
    ]
    headers = ["Class", "PR-AUC", "No skill", "Recall", "Rate"]
    return [build_number_table(headers, rows)] if rows else []


def _build_label_blocks(report: ScoreReport, labels: list[LabelScores]) -> list[Block]:
    """Return the metrics, thresholds and subgroups of the `labels` of a multilabel `report`."""
    named_scores = [(entry.label, entry.scores) for entry in labels]
    blocks = _build_breakdown_blocks(report, "Label", named_scores)
    blocks += _build_label_threshold_blocks(report, labels)
    for entry in labels:
        blocks += _build_subgroup_blocks(report, entry.subgroups, f", for {entry.label}")
    return blocks


def _build_label_threshold_blocks(report: ScoreReport, labels: list[LabelScores]) -> list[Block]:
    """Return a table of the thresholds of `labels`, or one line if they all have the same."""
    thresholds = {entry.scores.threshold for entry in labels}
    if None in thresholds:
        return [TextBlock(NO_THRESHOLD_ADVICE)]
    if len(thresholds) == 1:
        return [_build_threshold_block(report, thresholds.pop())]
    rows = [[entry.label, repr(entry.scores.threshold)] for entry in labels]
    return [
        TextBlock(f"Each label has its own threshold, {_describe_threshold_source(report)}"),
        *collapse_large_table(build_number_table(["Label", "Threshold"], rows), "thresholds"),
    ]


def _build_subgroup_blocks(
    report: ScoreReport, subgroups: list[SubgroupScores], header_suffix: str = ""
) -> list[Block]:
    """Return a table for each column of `subgroups`, headed by its name and `header_suffix`."""
    blocks = []
    for column in dict.fromkeys(subgroup.column for subgroup in subgroups):
        named_scores = [
            (subgroup.value, subgroup.scores) for subgroup in subgroups if subgroup.column == column
        ]
        blocks += _build_breakdown_blocks(report, column + header_suffix, named_scores)
    return blocks


def _build_breakdown_blocks(
    report: ScoreReport, header: str, named_scores: list[tuple[str, ModelScores]]
) -> list[Block]:
    """Return a table with a row for each subgroup or label in `named_scores`, under `header`.

    It shows those of `BREAKDOWN_METRICS` that `report` has for all rows.
    """
    overall_values = report.scores.metrics.to_dict()
    metrics = [metric for metric in BREAKDOWN_METRICS if metric in overall_values]
    headers = [header, "Rows", *(DISPLAY_NAME_BY_METRIC[metric] for metric in metrics)]
    has_excluded_classes = any(scores.excluded_class_count for _, scores in named_scores)
    if has_excluded_classes:
        headers.append("Classes left out")
    rows = []
    for name, scores in named_scores:
        values = scores.metrics.to_dict()
        positives = "" if scores.positive_count is None else f"{scores.positive_count:,}/"
        row = [name or "(none)", f"{positives}{scores.row_count:,}"]
        row += [
            _format_estimate(values.get(metric), scores.intervals.get(metric), ".2f", separator="–")
            for metric in metrics
        ]
        if has_excluded_classes:
            row.append(f"{scores.excluded_class_count:,}")
        rows.append(row)
    return collapse_large_table(build_number_table(headers, rows), f"rows by {header}")


def _build_requirement_block(result: RequirementResult) -> TextBlock:
    """Return a line with the requirement and the value of `result`, in bold if it is not met."""
    status = "Met" if result.is_met else "Missed"
    text = f"{status}: {result.requirement}, with {result.value:.12g}"
    return TextBlock(text, strong=not result.is_met)
