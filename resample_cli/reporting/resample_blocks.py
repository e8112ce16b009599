"""The text report of a sampler command."""

from resample_cli.pipeline.reports.dataset import ColumnSummary
from resample_cli.pipeline.reports.resample import ResampleReport, StepSummary, SubgroupSummary
from resample_cli.reporting.common_blocks import (
    build_dataset_blocks,
    build_distribution_cells,
    build_multilabel_blocks,
    build_warning_blocks,
    collapse_large_table,
    format_imbalance_ratio,
    format_percent,
)
from resample_cli.reporting.document import (
    Block,
    DetailsBlock,
    HeadingBlock,
    ImageBlock,
    TableBlock,
    TextBlock,
)
from resample_cli.utils.text import format_count, format_list, quote_text

MAX_TERMINAL_CLASS_COUNT = 5  # in the table of subgroups, which has a column for each class


def build_resample_blocks(report: ResampleReport, figure: bytes | None = None) -> list[Block]:
    """Return the blocks that show `report`. `figure` is a PNG of each column's distribution."""
    dataset = report.dataset
    chain = "+".join(step.sampler for step in report.steps)
    input_rows = format_count(dataset.split.row_counts["input"], "row")
    blocks: list[Block] = [
        HeadingBlock(f"{chain} on {input_rows}, target {dataset.target.display_name}"),
        _build_class_table(report),
        *_build_imbalance_blocks(report),
        *build_multilabel_blocks(report.multilabel),
        *_build_subgroup_blocks(report.subgroups),
        *build_dataset_blocks(dataset, report.seed),
        *(TextBlock(_describe_step(step)) for step in report.steps),
        *_build_weight_blocks(report),
        *_build_calibration_blocks(report),
        *_build_column_blocks(report.columns),
    ]
    if figure:
        image = ImageBlock(figure, "Real and new values of each column")
        blocks.append(DetailsBlock([image]))
    return [*blocks, *_build_file_blocks(report), *build_warning_blocks(report.warnings)]


def _build_class_table(report: ResampleReport) -> TableBlock:
    """Return each class's rows in the held-out partitions, in train, and after resampling."""
    summaries = [entry.summary for entry in report.classes]
    held_out_counts = {"Test": [summary.test_count for summary in summaries]}
    if report.dataset.split.row_counts["valid"]:
        held_out_counts["Valid"] = [summary.valid_count for summary in summaries]
    before_cells = build_distribution_cells(report.before)
    after_cells = build_distribution_cells(report.after)
    rows = [
        [
            summary.label,
            *(f"{counts[index]:,}" for counts in held_out_counts.values()),
            *before_cells[index],
            *after_cells[index],
        ]
        for index, summary in enumerate(summaries)
    ]
    headers = ["Class", *held_out_counts, "Train", "", "", "Resampled", "", ""]
    return TableBlock(headers, rows, "l" + "r" * len(held_out_counts) + "rrlrrl")


def _build_imbalance_blocks(report: ResampleReport) -> list[Block]:
    """Return the imbalance ratios, and the minority's fraction of each partition if those vary."""
    before = format_imbalance_ratio(report.before, "before")
    after = format_imbalance_ratio(report.after, "after")
    blocks: list[Block] = [TextBlock(f"Imbalance ratio: {before}, {after}")]
    if report.dataset.split.method not in ("stratified", "none"):
        fractions = ", ".join(
            f"{format_percent(fraction)} of {partition}"
            for partition, fraction in report.minority_fractions.items()
        )
        blocks.append(TextBlock(f"Class {report.minority_class.label} is {fractions}."))
    return blocks


def _build_subgroup_blocks(subgroups: list[SubgroupSummary]) -> list[Block]:
    """Return a table of the class sizes in each of `subgroups`, before and after resampling."""
    if not subgroups:
        return []
    columns = list(subgroups[0].values)
    class_names = [entry.label for entry in subgroups[0].classes]
    rows = [
        [
            *subgroup.values.values(),
            *(f"{entry.train_count:,} to {entry.resampled_count:,}" for entry in subgroup.classes),
        ]
        for subgroup in subgroups
    ]
    table = TableBlock([*columns, *class_names], rows, "l" * len(columns) + "r" * len(class_names))
    return [
        TextBlock(f"Resampled inside each value of {format_list(map(quote_text, columns))}."),
        *collapse_large_table(table, "values", is_wide=len(class_names) > MAX_TERMINAL_CLASS_COUNT),
    ]


def _describe_step(step: StepSummary) -> str:
    """Return a text such as "Step smote (k=5): 1,100 added, 0 removed"."""
    options = ", ".join(f"{name}={_format_option(value)}" for name, value in step.options.items())
    sampler = f"{step.sampler} ({options})" if options else step.sampler
    return f"Step {sampler}: {step.added_count:,} added, {step.removed_count:,} removed"


def _format_option(value: object) -> str:
    """Return the `value` of a sampler option, with spaces between the items of a dict or list."""
    if isinstance(value, dict):
        return " ".join(f"{label}={count}" for label, count in value.items())
    return " ".join(value) if isinstance(value, list) else str(value)


def _build_weight_blocks(report: ResampleReport) -> list[Block]:
    """Return the range of the output weights and how to use them, if there are any."""
    weights = report.weights
    if weights is None:
        return []
    rows = format_count(sum(report.after.counts), "row")
    return [
        TextBlock(
            f"Weights: {weights.min:.4g} to {weights.max:.4g} on {rows} "
            f"({format_percent(report.retained_fraction)} of train); effective sample size "
            f"{weights.effective_sample_size:,.0f}"
        ),
        TextBlock(f"Fit with sample_weight=train.pop({weights.column!r}): it is not a feature."),
    ]


def _build_calibration_blocks(report: ResampleReport) -> list[Block]:
    """Return advice on correcting probabilities, if the classes have no `prior_correction`."""
    if report.classes[0].prior_correction is not None:
        return []
    if report.subgroups and report.subgroups[0].classes[0].prior_correction is not None:
        text = (
            "The class priors changed by a different factor in each subgroup, so no single "
            'prior_correction is right. A JSON --report has one per subgroup, under "by".'
        )
    else:
        text = (
            "A model of these rows ranks well, but its probabilities are too high. Calibrate "
            "them on rows that were not resampled, such as a --valid-size file."
        )
    return [TextBlock(text)]


def _build_column_blocks(columns: list[ColumnSummary]) -> list[Block]:
    """Return lines that list the interpolated `columns`, their sentinels and passthrough ones."""
    interpolated = [column.name for column in columns if column.synthesis_rule]
    sentinels = [
        f"{sentinel:.15g} in {column.name}" for column in columns for sentinel in column.sentinels
    ]
    passthrough = [
        f"{column.name} ({column.reason})" for column in columns if column.role == "carried"
    ]
    blocks: list[Block] = []
    if interpolated:
        blocks.append(TextBlock(f"Interpolated: {format_list(interpolated)}"))
    if sentinels:
        advice = "To keep one as a number, pass --missing COLUMN=not:NUMBER."
        blocks.append(TextBlock(f"Treated as missing values: {format_list(sentinels)}. {advice}"))
    if passthrough:
        blocks.append(TextBlock(f"Left out of distances: {format_list(passthrough)}"))
    return blocks


def _build_file_blocks(report: ResampleReport) -> list[Block]:
    """Return one line for each output file of `report`, and one for all its folds."""
    resampled_count = sum(report.after.counts)
    row_counts = report.dataset.split.row_counts | {
        "train": resampled_count,
        "origin": resampled_count,
    }
    paths = {
        output: "standard output" if path == "-" else path for output, path in report.files.items()
    }
    lines = [
        f"Wrote {format_count(row_counts[output], f'{output} row')} to {path}"
        for output, path in paths.items()
        if output in row_counts
    ]
    if "removed" in paths:
        lines.append(f"Listed the removed rows in {paths['removed']}")
    if "fold1" in paths:
        examples = f"{paths['fold1']} and {paths['fold1.valid']}"
        lines.append(f"Wrote {len(report.folds)} folds, as {examples}")
    return [TextBlock(line) for line in lines]
