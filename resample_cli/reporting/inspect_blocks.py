"""The text report of `inspect`."""

from resample_cli.evaluation.inspection import InspectedColumn, InspectReport
from resample_cli.reporting.common_blocks import (
    build_dataset_blocks,
    build_distribution_cells,
    build_multilabel_blocks,
    build_warning_blocks,
    format_imbalance_ratio,
)
from resample_cli.reporting.document import Block, HeadingBlock, TableBlock, TextBlock
from resample_cli.utils.text import format_count


def build_inspect_blocks(report: InspectReport) -> list[Block]:
    """Return the blocks that show `report`: classes, columns, the split, duplicates and leaks."""
    target = report.dataset.target
    column_count = len(report.columns) + len(target.columns)
    shape = f"{format_count(report.row_count, 'row')}, {format_count(column_count, 'column')}"
    class_cells = build_distribution_cells(report.distribution)
    class_rows = [
        [summary.label, *cells] for summary, cells in zip(report.classes, class_cells, strict=True)
    ]
    column_rows = list(map(_format_column_row, report.columns))
    blocks: list[Block] = [
        HeadingBlock(f"{shape}, target {target.display_name}"),
        TableBlock(["Class", "Rows", "", ""], class_rows, "lrrl"),
        TextBlock(f"Imbalance ratio: {format_imbalance_ratio(report.distribution)}"),
        *build_multilabel_blocks(report.multilabel),
        TableBlock(["Column", "Role", "Missing", "Reason"], column_rows, "llrl"),
        *build_dataset_blocks(report.dataset, report.seed),
        TextBlock(_describe_duplicates(report)),
        TextBlock(f"Identical rows with different labels: {report.conflicting_row_count:,}"),
    ]
    if not report.leaking_columns:  # each leaking column has a warning
        blocks.append(TextBlock("No single column leaks the target."))
    return [*blocks, *build_warning_blocks(report.warnings)]


def _format_column_row(column: InspectedColumn) -> list[str]:
    """Return the name, role, missing count and reason of `column`, as cells of a table."""
    summary = column.summary
    reason = summary.reason
    if summary.synthesis_rule:
        reason += f"; in a synthetic row, {summary.synthesis_rule}"
    return [summary.name, summary.role, f"{column.missing_count:,}", reason]


def _describe_duplicates(report: InspectReport) -> str:
    """Return the count of duplicate rows, and that without passthrough columns if it is higher."""
    text = f"Duplicate rows: {report.duplicate_row_count:,}"
    if report.duplicate_feature_count > report.duplicate_row_count:
        text += f" ({report.duplicate_feature_count:,} if passthrough columns are ignored)"
    return text
