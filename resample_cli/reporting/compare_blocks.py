"""The text report of `compare`: the recommendations, one table, and details for saved reports."""

from resample_cli.evaluation.compare.options import CLASS_WEIGHT, NO_RESAMPLING
from resample_cli.evaluation.compare.report import (
    CandidateScores,
    CompareReport,
    FoldStatistics,
    HeldOutScores,
    SmallerTrainSet,
)
from resample_cli.reporting.common_blocks import (
    build_dataset_blocks,
    build_number_table,
    build_warning_blocks,
    format_percent,
)
from resample_cli.reporting.document import (
    Block,
    CommandBlock,
    DetailsBlock,
    HeadingBlock,
    TableBlock,
    TextBlock,
)
from resample_cli.reporting.metric_blocks import (
    build_confusion_blocks,
    build_curve_blocks,
    describe_objective,
    format_rate_ratio,
)
from resample_cli.utils.text import format_count, format_list


def build_compare_blocks(report: CompareReport, curves: bytes | None) -> list[Block]:
    """Return the blocks that show `report`. `curves` is a PNG for a saved report."""
    target = report.dataset.target.display_name
    headers = ["Sampler", "PR-AUC", "Gain", "Prec", "Rec", "F1", "Rate", "Rows", "Folds"]
    details = [
        *build_curve_blocks(curves),
        *_build_cross_validation_blocks(report),
        *_build_class_blocks(report.candidates),
        *_build_test_blocks(report),
    ]
    return [
        HeadingBlock(
            f"Samplers compared on {report.train_row_count:,} train rows, target {target}"
        ),
        *_build_recommendation_blocks(report),
        *_build_smallest_blocks(report),
        build_number_table(headers, list(map(_format_overview_row, report.candidates))),
        TextBlock(" ".join(_describe_overview(report))),
        *build_dataset_blocks(report.dataset, report.seed),
        DetailsBlock(details),
        *build_warning_blocks(report.warnings),
    ]


def _build_recommendation_blocks(report: CompareReport) -> list[Block]:
    """Return the recommended candidate, with the reason, its command and its test scores."""
    assert report.command is not None
    recommended = report.get_candidate(report.recommended)
    if report.is_inconclusive:
        reason = (
            "This data cannot tell the candidates apart: a gain in PR-AUC under "
            f"{report.min_detectable_gain:.3f} ({report.relative_min_detectable_gain:.0%} of the "
            "score) is not significant. Only more minority rows can settle that. Just split, and "
            "tune the threshold with score --valid:"
        )
    elif recommended.sampler == NO_RESAMPLING:
        reason = "No candidate's gain in PR-AUC over none is significant. Just split:"
    else:
        reason = (
            f"It gains {recommended.gain:.3f} in PR-AUC over none, where a gain above "
            f"{recommended.critical_difference:.3f} is significant."
        )
        if recommended.sampler == CLASS_WEIGHT:
            reason += ' Split, then train with class_weight="balanced":'
    return [
        TextBlock(f"Recommended: {recommended.sampler}", strong=True),
        TextBlock(reason),
        CommandBlock(report.command),
        *_build_test_summary_blocks(report, recommended.sampler),
    ]


def _build_smallest_blocks(report: CompareReport) -> list[Block]:
    """Return the smallest train set whose loss is within the tolerance, or say there is none."""
    smallest = report.smallest
    condition = f"within {100 * report.tolerance:.3g}% of none's PR-AUC"
    if smallest is None:
        text = f"No smaller train set is shown to be {condition}."
        if report.closest is not None:
            text += f" {_describe_closest(report.closest)}"
        return [TextBlock("Smallest: all rows", strong=True), TextBlock(text)]
    fit_seconds = report.get_candidate(smallest.sampler).fit_seconds
    blocks: list[Block] = [
        TextBlock(f"Smallest: {smallest.sampler}", strong=True),
        TextBlock(
            f"Its {smallest.row_count:,} rows ({format_percent(smallest.row_fraction)}) are "
            f"{condition} or better. A fit takes {fit_seconds:.2f} s instead of "
            f"{report.baseline.fit_seconds:.2f} s."
        ),
        CommandBlock(smallest.command),
    ]
    if smallest.sampler != report.recommended:
        blocks += _build_test_summary_blocks(report, smallest.sampler)
    return blocks


def _describe_closest(closest: SmallerTrainSet) -> str:
    """Return how much PR-AUC `closest` may lose, and which options could get it accepted."""
    rows = format_percent(closest.row_fraction)
    subject = f"The closest is {closest.sampler}, with {rows} of the rows:"
    if closest.max_relative_loss >= 1:
        return f"{subject} the folds differ too much to bound its loss. More --repeats may do that."
    return (
        f"{subject} it may lose up to {closest.max_relative_loss:.1%}. To accept that, pass "
        f"--tolerance {closest.sufficient_tolerance:g}; more --repeats may narrow it."
    )


def _build_test_summary_blocks(report: CompareReport, sampler: str) -> list[Block]:
    """Return one line on the test scores of the candidate `sampler`, if `report` has them."""
    scores = next((scores for scores in report.test or [] if scores.sampler == sampler), None)
    if scores is None:
        return []
    tuned = scores.decisions[-1]
    pr_auc = _format_estimate(scores.pr_auc, scores.intervals["pr_auc"])
    threshold = "" if tuned.threshold is None else f"at threshold {tuned.threshold:.3g}, "
    rates = f"precision {tuned.precision:.2f}, recall {tuned.recall:.2f}"
    text = f"On test: PR-AUC {pr_auc}; {threshold}{rates}."
    if excluded_count := scores.excluded_class_count:
        text += f" These macro averages leave out {format_count(excluded_count, 'class')}."
    return [TextBlock(text)]


def _format_overview_row(candidate: CandidateScores) -> list[str]:
    """Return the cells of `candidate` in the table that the terminal shows."""
    tuned = candidate.at_threshold
    rates = (tuned.precision, tuned.recall, tuned.f1)
    row_fraction = candidate.row_fraction
    return [
        candidate.sampler,
        f"{candidate.pr_auc.mean:.3f}",
        "" if candidate.sampler == NO_RESAMPLING else f"{candidate.gain:+.3f}",
        *("" if candidate.is_dropped else f"{rate:.2f}" for rate in rates),
        format_rate_ratio(candidate.calibration),
        f"{row_fraction:.1%}" if row_fraction < 0.0995 else f"{row_fraction:.0%}",  # two digits
        f"{'*' if candidate.is_on_sample else ''}{candidate.fold_count}",
    ]


def _describe_overview(report: CompareReport) -> list[str]:
    """Return the sentences that explain the table that the terminal shows."""
    if report.positive is not None:
        subject = f"Class {report.positive}"
    elif report.excluded_class_count:
        subject = "Classes, macro-averaged"
    else:
        subject = "All classes, macro-averaged"
    notes = [
        f"{subject}; {report.model} model; PR-AUC without skill is {report.prevalence:.3g}.",
        *_describe_excluded_classes(report),
        f"Prec, Rec and F1 are {_describe_decision_rule(report)}.",
        "Rate is the predicted rate over the observed one.",
    ]
    if any(candidate.is_dropped for candidate in report.candidates):
        notes.append(
            f"A candidate with under {report.split_count} folds was dropped then, as it could not "
            "plausibly win. Its metrics are none's, plus its difference from none on those folds."
        )
    if any(candidate.is_on_sample for candidate in report.candidates):
        notes.append("*On a sample of the majority.")
    if report.skipped:
        notes.append(f"Skipped, as the model takes no weights: {format_list(report.skipped)}.")
    return notes


def _describe_excluded_classes(report: CompareReport) -> list[str]:
    """Return the sentences on the classes that the macro averages exclude, if they exclude any."""
    notes = []
    excluded_count = report.excluded_class_count or 0
    if excluded_count:
        notes.append(
            f"The macro average leaves out {format_count(excluded_count, 'class')} of "
            f"{len(report.class_names):,}, with too few train rows."
        )
    max_fold_count = max(report.fold_excluded_class_counts or [0])
    if max_fold_count > excluded_count:
        classes = format_count(max_fold_count, "class")
        notes.append(f"A single fold's average leaves out up to {classes}.")
    return notes


def _describe_decision_rule(report: CompareReport) -> str:
    """Return how rows are classified for the tuned rates, to follow "precision and recall are"."""
    if report.positive is None:
        return "for each row's most probable class"
    return f"at each candidate's own threshold for {describe_objective(report.objective)}"


def _build_cross_validation_blocks(report: CompareReport) -> list[Block]:
    """Return two tables of each candidate over the folds: its ranking, and its calibration."""
    splits = "bootstrap draws" if report.scheme == "bootstrap" else "folds"
    decision_rule = "the most probable class" if report.positive is None else "a threshold of 0.5"
    return [
        HeadingBlock(f"In cross-validation: mean±sd over up to {report.split_count} {splits}"),
        build_number_table(
            ["Sampler", "PR-AUC", "ROC-AUC", "Critical difference", "Threshold", "Rows", "Fit, s"],
            list(map(_format_ranking_row, report.candidates)),
        ),
        TextBlock("A gain in PR-AUC over none is significant above the critical difference."),
        build_number_table(
            ["Sampler", "Precision", "Recall", "F1", "Brier", "Observed", "Predicted", "Corrected"],
            list(map(_format_calibration_row, report.candidates)),
        ),
        TextBlock(
            f"Precision, recall and F1 are for {decision_rule}. The last three are the class's "
            "rate: as observed, as predicted, and as predicted once prior_correction is applied."
        ),
    ]


def _format_ranking_row(candidate: CandidateScores) -> list[str]:
    """Return the AUCs, critical difference, threshold, rows and fit time of `candidate`."""
    threshold = candidate.at_threshold.threshold
    is_tested = candidate.sampler != NO_RESAMPLING and not candidate.is_dropped
    return [
        candidate.sampler,
        _format_statistics(candidate.pr_auc),
        _format_statistics(candidate.roc_auc),
        f"{candidate.critical_difference:.3f}" if is_tested else "",
        "" if threshold is None else f"{threshold:.3g}",
        f"{candidate.row_count:,}",
        f"{candidate.fit_seconds:.2f}",
    ]


def _format_calibration_row(candidate: CandidateScores) -> list[str]:
    """Return the metrics of `candidate` at the default threshold, and its three class rates."""
    calibration = candidate.calibration
    rates = (calibration.observed_rate, calibration.predicted_rate, candidate.corrected_rate)
    return [
        candidate.sampler,
        _format_statistics(candidate.precision, ".2f"),
        _format_statistics(candidate.recall, ".2f"),
        _format_statistics(candidate.f1, ".2f"),
        _format_statistics(candidate.brier),
        *("" if rate is None else format_percent(rate) for rate in rates),
    ]


def _build_class_blocks(candidates: list[CandidateScores]) -> list[Block]:
    """Return a table of the metrics by class of those `candidates` that were not dropped."""
    rows = [
        [
            candidate.sampler,
            entry.label,
            f"{entry.pr_auc:.3f}",
            f"{entry.recall:.2f}",
            format_rate_ratio(entry.calibration),
        ]
        for candidate in candidates
        if not candidate.is_dropped
        for entry in candidate.classes
    ]
    table = TableBlock(["Sampler", "Class", "PR-AUC", "Recall", "Rate"], rows, "llrrr")
    return [HeadingBlock("By class, in cross-validation"), table] if rows else []


def _build_test_blocks(report: CompareReport) -> list[Block]:
    """Return the metrics and confusion matrices on the test partition, if it was scored."""
    if not report.test:
        return []
    headers = ["Sampler", "PR-AUC", "ROC-AUC", "Precision", "Recall", "F1", "Rate"]
    decision_rule = _describe_decision_rule(report)
    blocks: list[Block] = [
        HeadingBlock(f"On the {report.test_row_count:,} held-out rows, scored once"),
        build_number_table(headers, list(map(_format_test_row, report.test))),
        TextBlock(f"With 95% intervals. Precision, recall and F1 are {decision_rule}."),
    ]
    if report.positive is not None:
        return [*blocks, _build_outcome_table(report.test)]
    for scores in report.test:
        corner_header = f"{scores.sampler}: true \\ predicted"
        blocks += build_confusion_blocks(corner_header, report.class_names, scores.decisions[-1])
    return blocks


def _format_test_row(scores: HeldOutScores) -> list[str]:
    """Return the AUCs and the tuned rates of `scores`, with their intervals."""
    tuned, intervals = scores.decisions[-1], scores.intervals
    return [
        scores.sampler,
        _format_estimate(scores.pr_auc, intervals["pr_auc"]),
        _format_estimate(scores.roc_auc, intervals["roc_auc"]),
        _format_estimate(tuned.precision, intervals["precision"], ".2f"),
        _format_estimate(tuned.recall, intervals["tpr"], ".2f"),
        _format_estimate(tuned.f1, intervals["f1"], ".2f"),
        format_rate_ratio(scores.calibration),
    ]


def _build_outcome_table(test: list[HeldOutScores]) -> TableBlock:
    """Return the binary confusion matrices of `test`, with a row per candidate and threshold."""
    rows = []
    for scores in test:
        for decision in scores.decisions:
            (tn, fp), (fn, tp) = decision.confusion_matrix
            counts = [f"{count:,}" for count in (tp, fn, fp, tn)]
            rows.append([scores.sampler, f"{decision.threshold:.3g}", *counts])
    return build_number_table(["Sampler", "Threshold", "TP", "FN", "FP", "TN"], rows)


def _format_statistics(statistics: FoldStatistics, spec: str = ".3f") -> str:
    """Return `statistics` in the format `spec`, as in "0.612±0.030"."""
    return f"{statistics.mean:{spec}}±{statistics.std:{spec}}"


def _format_estimate(value: float, interval: list[float], spec: str = ".3f") -> str:
    """Return `value` in the format `spec` with its `interval` in parentheses."""
    lower, upper = interval
    return f"{value:{spec}} ({lower:.2f}–{upper:.2f})"
