"""The blocks that several reports share: the target, the split, class sizes and warnings."""

from resample_cli.pipeline.reports.base import WarningSummary
from resample_cli.pipeline.reports.dataset import (
    ClassDistribution,
    DatasetSummary,
    MultilabelSummary,
    SplitSummary,
    TargetSummary,
)
from resample_cli.reporting.document import (
    Bar,
    Block,
    DetailsBlock,
    TableBlock,
    TextBlock,
    WarningBlock,
)
from resample_cli.utils.text import format_count, format_list, quote_text

MAX_TERMINAL_ROW_COUNT = 30  # a longer table would scroll the rest of the report off the screen


def format_percent(fraction: float) -> str:
    """Return `fraction` as a percentage with one decimal place, or two if it is below 1%."""
    return f"{fraction:.2%}" if 0 < fraction < 0.01 else f"{fraction:.1%}"


def format_imbalance_ratio(distribution: ClassDistribution, stage: str = "") -> str:
    """Return the imbalance ratio of `distribution`, followed by `stage`, such as "before"."""
    ratio = distribution.imbalance_ratio
    return _format_ratio(ratio.value, stage, ratio.excluded_count, "rare or empty class")


def _format_ratio(ratio: float, stage: str, excluded_count: int, excluded_noun: str) -> str:
    """Return a text such as "9.0 before (excluding 2 absent labels)"."""
    words = [f"{ratio:,.1f}"]
    if stage:
        words.append(stage)
    if excluded_count:
        words.append(f"(excluding {format_count(excluded_count, excluded_noun)})")
    return " ".join(words)


def build_distribution_cells(distribution: ClassDistribution) -> list[list[str | Bar]]:
    """Return three cells for each class of `distribution`: its count, its percentage and a bar."""
    max_count = max(distribution.counts)
    return [
        [f"{count:,}", format_percent(fraction), Bar(count / max_count)]
        for count, fraction in zip(distribution.counts, distribution.fractions, strict=True)
    ]


def build_number_table(headers: list[str], rows: list[list[str]]) -> TableBlock:
    """Return a table of `headers` and `rows` with all columns but the first aligned right."""
    return TableBlock(headers, rows, "l" + "r" * (len(headers) - 1))


def collapse_large_table(table: TableBlock, row_noun: str, is_wide: bool = False) -> list[Block]:
    """Return `table`, or keep it for saved reports if it has many rows or `is_wide`.

    The terminal then says how many `row_noun`, a plural, it omits.
    """
    if len(table.rows) <= MAX_TERMINAL_ROW_COUNT and not is_wide:
        return [table]
    return [
        TextBlock(f"A saved --report lists the {len(table.rows):,} {row_noun}."),
        DetailsBlock([table]),
    ]


def build_warning_blocks(warnings: WarningSummary) -> list[WarningBlock]:
    """Return one block for each of `warnings`, which ends in the name of the warning."""
    return [
        WarningBlock(f"{text} [{name}]")
        for text, name in zip(warnings.texts, warnings.names, strict=True)
    ]


def build_range_blocks(target: TargetSummary) -> list[Block]:
    """Return a sentence on where a numeric `target` is cut into classes, if it is numeric."""
    ranges = target.ranges
    if ranges is None:
        return []
    cutoffs = ranges.edges or [value for value in (ranges.below, ranges.above) if value is not None]
    values = format_list(f"{cutoff:.15g}" for cutoff in cutoffs)
    name = quote_text(target.display_name)
    return [TextBlock(f"The classes are ranges of {name}, cut at {values}.")]


def build_multilabel_blocks(multilabel: MultilabelSummary) -> list[Block]:
    """Return the label counts and mean imbalance ratios of `multilabel`, if it has any."""
    labels = multilabel.label_counts
    ratios, absent_counts = multilabel.mean_imbalance_ratios, multilabel.absent_label_counts
    if not (labels and ratios and absent_counts):
        return []
    partitions = [
        name
        for name in ("input", "test", "valid", "train", "resampled")
        if any(entry.row_counts.get(name) for entry in labels)
    ]
    rows = [
        [entry.label, *(f"{entry.row_counts[name]:,}" for name in partitions)] for entry in labels
    ]
    table = build_number_table(["Label", *map(str.title, partitions)], rows)
    formatted_ratios = ", ".join(
        _format_ratio(ratio, stage, absent_counts[stage], "absent label")
        for stage, ratio in ratios.items()
    )
    return [
        TextBlock("A row's class is its rarest label. Counting every label of a row:"),
        *collapse_large_table(table, "labels"),
        TextBlock(f"Mean imbalance ratio: {formatted_ratios}"),
    ]


def build_dataset_blocks(dataset: DatasetSummary, seed: int) -> list[Block]:
    """Return the sentences on how `dataset` was read, and how it was split with `seed`."""
    split = dataset.split
    lines = []
    if dataset.encoding not in (None, "utf-8"):
        advice = ", which is inferred: if the labels look wrong, pass --encoding"
        lines.append(f"Read as {dataset.encoding}{advice if dataset.is_encoding_guessed else ''}.")
    if dataset.weight_column:
        column = quote_text(dataset.weight_column)
        lines.append(f"Column {column} is the rows' weights, and is not a feature.")
    if split.row_counts["test"] or split.row_counts["valid"] or split.fold_count:
        lines.append(f"Split {describe_split(dataset, seed)}.")
    else:
        lines.append("Not split: every row is train.")
    lines += [
        f"Left out: {format_count(excluded.row_count, 'row')} ({excluded.reason})."
        for excluded in split.excluded_rows
    ]
    lines += [f"{sentence} --no-group turns this off." for sentence in _describe_grouping(split)]
    return [*build_range_blocks(dataset.target), *map(TextBlock, lines)]


def _describe_grouping(split: SplitSummary) -> list[str]:
    """Return a sentence for each reason why `split` kept rows together without being asked to."""
    sentences = []
    if split.is_group_inferred:
        columns = format_list(map(quote_text, split.group_columns))
        if split.is_group_from_roles_file:
            sentences.append(f"Split by {columns}, as the roles file says.")
        else:
            sentences.append(f"Split by {columns}, as its values repeat and determine the label.")
    if split.duplicate_count:
        sentences.append(
            f"{format_count(split.duplicate_count, 'row')} have a duplicate, and stay in one "
            "partition with it."
        )
    if split.near_duplicate_count:
        sentences.append(
            f"{format_count(split.near_duplicate_count, 'row')} have a near duplicate (equal in "
            "most high-cardinality numeric columns), and stay in one partition with it."
        )
    return sentences


def describe_split(dataset: DatasetSummary, seed: int) -> str:
    """Return the method by which `dataset` was split with `seed`, to follow the word "split"."""
    split = dataset.split
    group_columns = format_list(map(quote_text, split.group_columns))
    if split.time:
        description = f"by time in {quote_text(split.time)}"
        if split.test_from:
            description += f", with test from {split.test_from}"
        if split.gap:
            description += f" and a gap of {split.gap} before each cut"
        if group_columns:
            description += f", holding out only unseen values of {group_columns}"
        return description
    if split.key:
        return f"by a hash of {quote_text(split.key)} (XXH64, seed {seed})"
    description = f"at random (seed {seed})"
    if group_columns:
        description += f", by groups of {group_columns}"
    strata = ["label" if dataset.is_multilabel else "class"]
    strata += map(quote_text, split.stratify_columns)
    return f"{description}, stratified by {' and '.join(strata)}"
