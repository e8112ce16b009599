"""The texts and tables that the reports of `compare` and `score` share."""

from resample_cli.evaluation.report_parts import Calibration, DecisionSummary, ObjectiveSummary
from resample_cli.reporting.common_blocks import build_number_table
from resample_cli.reporting.document import Block, ImageBlock

MAX_MATRIX_CLASS_COUNT = 12  # a wider confusion matrix fits no page, and is in the JSON


def describe_objective(objective: ObjectiveSummary) -> str:
    """Return what a threshold for `objective` achieves, as in "a recall of 0.8"."""
    if objective.cost is not None:
        costs = ", ".join(
            f"{error_type}={cost if isinstance(cost, str) else format(cost, 'g')}"
            for error_type, cost in objective.cost.items()
        )
        return f"the lowest cost ({costs})"
    if objective.min_precision is not None:
        return f"a precision of {objective.min_precision:g}"
    if objective.min_recall is not None:
        return f"a recall of {objective.min_recall:g}"
    return "the best F1"


def format_rate_ratio(calibration: Calibration) -> str:
    """Return the predicted over the observed rate of `calibration`, or "" if that is undefined."""
    ratio = calibration.rate_ratio
    if ratio is None:
        return ""
    return f"{ratio:.2f}" if ratio < 9.95 else f"{ratio:.0f}"  # at most four characters up to 10


def build_confusion_blocks(
    corner_header: str, class_names: list[str], decision: DecisionSummary
) -> list[Block]:
    """Return the confusion matrix of `decision` as a table, unless `class_names` are too many.

    `corner_header` is the header of the first column.
    """
    if len(class_names) > MAX_MATRIX_CLASS_COUNT:
        return []
    rows = [
        [name, *(f"{count:,}" for count in counts)]
        for name, counts in zip(class_names, decision.confusion_matrix, strict=True)
    ]
    return [build_number_table([corner_header, *class_names], rows)]


def build_curve_blocks(png: bytes | None) -> list[Block]:
    """Return the figure of the curves in `png`, if there is one."""
    return [ImageBlock(png, "Precision-recall, ROC and reliability curves")] if png else []
