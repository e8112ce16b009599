"""The Methods section of a saved report, from which its run can be repeated and cited."""

from resample_cli.pipeline.reports.base import InputSummary, Report
from resample_cli.pipeline.reports.dataset import DatasetSummary, SplitSummary
from resample_cli.pipeline.reports.resample import ResampleReport, StepSummary
from resample_cli.reporting.common_blocks import describe_split
from resample_cli.reporting.document import Block, HeadingBlock, TextBlock
from resample_cli.samplers.registry import REGISTRY
from resample_cli.utils.text import format_count, format_list, quote_text
lazy from resample_cli.evaluation.compare.report import CompareReport
lazy from resample_cli.evaluation.inspection import InspectReport
lazy from resample_cli.evaluation.score.report_types import ScoreReport

NOUN_BY_PARTITION = {"train": "training", "valid": "validation", "test": "test"}


def build_methods_blocks(report: Report) -> list[Block]:
    """Return the Methods section of `report`, which must have its provenance attached."""
    assert report.provenance is not None
    inputs = _describe_inputs(report.provenance.inputs)
    # Each case imports its class, so that of `compare`, which needs SciPy, comes last.
    match report:
        case ResampleReport():
            sentences = _describe_dataset(report.dataset, inputs, report.seed)
            sentences += _describe_resampling(report)
        case InspectReport():
            sentences = _describe_dataset(report.dataset, inputs, report.seed)
        case ScoreReport():
            sentences = _describe_scoring(report, inputs)
        case CompareReport():
            sentences = _describe_dataset(report.dataset, inputs, report.seed)
            sentences.append(_describe_comparison(report))
        case _:
            raise TypeError(f"{type(report).__name__} has no Methods section.")
    versions = ", ".join(
        f"{library} {version}" for library, version in report.provenance.library_versions.items()
    )
    sentences.append(
        f"All of this used resample {report.version} with seed {report.seed} ({versions})."
    )
    return [HeadingBlock("Methods"), TextBlock(" ".join(sentences))]


def _describe_inputs(inputs: list[InputSummary]) -> str:
    """Return the name and digest of the only one of `inputs`, or else their number."""
    if len(inputs) > 1:
        return format_count(len(inputs), "file")
    return f"{inputs[0].name}, SHA-256 {inputs[0].sha256}"


def _describe_dataset(dataset: DatasetSummary, inputs: str, seed: int) -> list[str]:
    """Return the sentences on how `dataset`, read from `inputs`, was split with `seed`."""
    row_counts = dataset.split.row_counts
    subject = (
        f"The {format_count(row_counts['input'], 'row')} ({inputs}), with target "
        f"{quote_text(dataset.target.display_name)},"
    )
    *first_sizes, last_size = [
        f"{row_counts[partition]:,} {noun}"
        for partition, noun in NOUN_BY_PARTITION.items()
        if row_counts[partition]
    ]
    if first_sizes:
        sentence = (
            f"{subject} were split {describe_split(dataset, seed)}, into {', '.join(first_sizes)} "
            f"and {last_size} rows."
        )
    else:
        sentence = f"{subject} were all used for training."
    return [sentence, *_describe_duplicates_and_exclusions(dataset.split)]


def _describe_duplicates_and_exclusions(split: SplitSummary) -> list[str]:
    """Return the sentences on the rows that `split` kept together, or put in no partition."""
    sentences = []
    if split.duplicate_count:
        sentences.append("Identical rows were kept in one partition.")
    if split.near_duplicate_count:
        sentences.append(
            f"Near duplicates ({format_count(split.near_duplicate_count, 'row')} that equal "
            "another in most high-cardinality numeric columns) were kept in one partition."
        )
    if split.excluded_rows:
        exclusions = format_list(
            f"{format_count(excluded.row_count, 'row')} ({excluded.reason})"
            for excluded in split.excluded_rows
        )
        sentences.append(f"The split excluded {exclusions}.")
    return sentences


def _describe_resampling(report: ResampleReport) -> list[str]:
    """Return the sentences on the steps of `report` that had an effect, its weights and folds."""
    steps = [
        _describe_step(step) for step in report.steps if step.added_count or step.removed_count
    ]
    if steps:
        class_sizes = format_list(
            f"{entry.resampled_count:,} of class {quote_text(entry.summary.label)}"
            for entry in report.classes
        )
        sentences = [
            f"Only the training rows were resampled, by {' and then '.join(steps)}, which gave "
            f"{class_sizes}."
        ]
    else:
        sentences = ["No row was added or removed by resampling."]
    if weights := report.weights:
        sentences.append(f"Training rows have weights from {weights.min:.4g} to {weights.max:.4g}.")
    if fold_count := report.dataset.split.fold_count:
        sentences.append(
            f"For cross-validation the training rows were divided into {fold_count} folds "
            f"{describe_split(report.dataset, report.seed)}, and resampled within each."
        )
    return sentences


def _describe_step(step: StepSummary) -> str:
    """Return the sampler of `step`, with its options and its citation in parentheses."""
    details = [f"{name}={value}" for name, value in step.options.items()]
    if citation := REGISTRY[step.sampler].citation:
        details.append(citation)
    return f"{step.sampler} ({', '.join(details)})" if details else step.sampler


def _describe_scoring(report: ScoreReport, inputs: str) -> list[str]:
    """Return the sentences on how the predictions of `report`, read from `inputs`, were scored."""
    sentences = [
        f"The {format_count(report.scores.row_count, 'prediction')} ({inputs}) were scored against "
        "their labels, with 95% intervals by a Bayesian bootstrap that allows for one unseen "
        "positive and one unseen negative row."
    ]
    if report.threshold_source == "valid":
        sentences.append("The threshold was chosen on other rows.")
    return sentences


def _describe_comparison(report: CompareReport) -> str:
    """Return the sentences on how the candidates of `report` were compared and tested."""
    splits = "bootstrap draws" if report.scheme == "bootstrap" else "folds"
    return (
        f"{len(report.candidates)} candidates were compared by average precision with a "
        f"{report.model} model on up to {report.split_count} shared {splits} of the training "
        "rows, resampling within each. Gains over no resampling were tested by a one-sided "
        "paired t-test at 5% with the corrections of Nadeau and Bengio and of Bonferroni, which "
        f"selected {report.recommended}."
    )
