"""The report of a sampler command."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from resample_cli.pipeline.dataset import Dataset
from resample_cli.pipeline.reports.base import Report, summarize_warnings
from resample_cli.pipeline.reports.dataset import (
    ClassDistribution,
    ClassSummary,
    ColumnSummary,
    DatasetSummary,
    MultilabelSummary,
    compute_class_distribution,
    summarize_classes,
    summarize_column,
    summarize_dataset,
    summarize_labels,
)
from resample_cli.pipeline.resampling import ResampleResult
from resample_cli.runtime.warnings import RenderedWarning
from resample_cli.samplers.sample_set import SampleSet, StepResult
from resample_cli.samplers.strategy import compute_prior_corrections, compute_priors
from resample_cli.samplers.syntax import needs_calibration
from resample_cli.utils.arrays import FloatArray

PRIOR_TOLERANCE = 0.01  # relative; class sizes are rounded in each subgroup


@dataclass(frozen=True, kw_only=True)
class StepSummary:
    """One sampler of the chain."""

    sampler: str
    options: dict[str, Any]  # with defaults, but without those that the sampler chooses itself
    added_count: int = field(metadata={"key": "added"})
    removed_count: int = field(metadata={"key": "removed"})


@dataclass(frozen=True, kw_only=True)
class ResampledClass:
    """One class before and after resampling."""

    summary: ClassSummary = field(metadata={"inline": True})
    resampled_count: int = field(metadata={"key": "resampled"})
    synthetic_count: int = field(metadata={"key": "synthetic"})  # among the resampled rows
    total_weight: float = field(metadata={"key": "weight"})  # of the resampled rows
    # The factor that restores the class's prior in a model's probabilities, if one factor does.
    prior_correction: float | None


@dataclass(frozen=True, kw_only=True)
class SubgroupClass:
    """One class of one subgroup, before and after resampling."""

    label: str
    train_count: int = field(metadata={"key": "train"})
    resampled_count: int = field(metadata={"key": "resampled"})
    prior_correction: float | None  # as in `ResampledClass`


@dataclass(frozen=True, kw_only=True)
class SubgroupSummary:
    """One subgroup that was resampled separately."""

    values: dict[str, str]  # by the name of each `by` column
    classes: list[SubgroupClass]


@dataclass(frozen=True, kw_only=True)
class FoldSummary:
    """The row counts of one cross-validation fold."""

    train_count: int = field(metadata={"key": "train"})  # before resampling
    resampled_count: int = field(metadata={"key": "resampled"})
    valid_count: int = field(metadata={"key": "valid"})


@dataclass(frozen=True, kw_only=True)
class WeightSummary:
    """The weights of the resampled rows."""

    column: str  # that holds them in the output
    min: float
    max: float
    effective_sample_size: float = field(metadata={"key": "effective_rows"})  # Kish's


@dataclass(frozen=True, kw_only=True)
class ResampleReport(Report):
    """The report of a sampler or a chain of samplers."""

    dataset: DatasetSummary = field(metadata={"inline": True})
    steps: list[StepSummary]
    classes: list[ResampledClass]  # the largest first
    before: ClassDistribution = field(metadata={"omit": True})  # of train
    after: ClassDistribution = field(metadata={"omit": True})  # of the resampled rows
    # The classes that the imbalance ratio excludes, by "before" and "after".
    excluded_class_counts: dict[str, int] = field(metadata={"key": "imbalance_ratio_excluded"})
    multilabel: MultilabelSummary = field(metadata={"inline": True})
    subgroups: list[SubgroupSummary] = field(metadata={"key": "by"})  # those with train rows
    folds: list[FoldSummary]
    weights: WeightSummary | None  # None if the rows are unweighted
    columns: list[ColumnSummary]
    files: dict[str, str]  # the path of each output, such as "train" or "fold1.valid"

    @property
    def retained_fraction(self) -> float:
        """The number of resampled rows over the number of train rows."""
        return sum(self.after.counts) / sum(self.before.counts)

    @property
    def minority_class(self) -> ClassSummary:
        """The smallest class that is not rare or, if all are rare, the smallest."""
        ascending = [entry.summary for entry in reversed(self.classes)]
        return next((summary for summary in ascending if not summary.is_rare), ascending[0])

    @property
    def minority_fractions(self) -> dict[str, float]:
        """The fraction of each nonempty partition that is of `minority_class`."""
        minority, sizes = self.minority_class, self.dataset.split.row_counts
        counts = {
            "train": minority.train_count,
            "test": minority.test_count,
            "valid": minority.valid_count,
        }
        return {name: count / sizes[name] for name, count in counts.items() if sizes[name]}


def build_resample_report(
    result: ResampleResult, warnings: list[RenderedWarning], files: Mapping[str, str]
) -> ResampleReport:
    """Return the report of `result`, with its `warnings` and the paths of its output `files`."""
    dataset, resampled, schema = result.dataset, result.resampled, result.train.schema
    steps = [step_result.step for step_result in result.step_results]
    is_correctable = not needs_calibration(steps)
    classes = _summarize_resampled_classes(dataset, resampled, is_correctable)
    summaries = [entry.summary for entry in classes]
    before = compute_class_distribution(summaries, [entry.train_count for entry in summaries])
    after = compute_class_distribution(summaries, [entry.resampled_count for entry in classes])
    postprocessor = result.train.postprocessor
    rules = postprocessor.describe_synthesis_rules() if resampled.has_generated_values else {}
    return ResampleReport(
        seed=dataset.options.seed,
        dataset=summarize_dataset(dataset, fold_count=len(result.folds) or None),
        steps=list(map(_summarize_step, result.step_results)),
        classes=classes,
        before=before,
        after=after,
        excluded_class_counts={
            "before": before.imbalance_ratio.excluded_count,
            "after": after.imbalance_ratio.excluded_count,
        },
        multilabel=summarize_labels(dataset, resampled.source_indices),
        subgroups=_summarize_subgroups(dataset, resampled, is_correctable),
        folds=list(map(_summarize_fold, result.folds)),
        weights=_summarize_weights(result),
        columns=[summarize_column(column, rules.get(column.index)) for column in schema.columns],
        files=dict(files),
        warnings=summarize_warnings(warnings),
    )


def _summarize_step(result: StepResult) -> StepSummary:
    """Return the options of the step that gave `result`, and the rows it added and removed."""
    options = {name: value for name, value in result.step.options.items() if value is not None}
    if "count" in options:  # a list of (label, count) pairs
        options["count"] = dict(options["count"])
    return StepSummary(
        sampler=result.step.sampler.name,
        options=options,
        added_count=result.added_count,
        removed_count=result.removed_count,
    )


def _summarize_resampled_classes(
    dataset: Dataset, resampled: SampleSet, is_correctable: bool
) -> list[ResampledClass]:
    """Return each class of `dataset` with its rows in `resampled`, the largest class first.

    `prior_correction` is None unless `is_correctable`, and the same factor fits every subgroup.
    """
    synthetic_labels = resampled.labels[resampled.is_synthetic]
    synthetic_counts = np.bincount(synthetic_labels, minlength=len(resampled.class_counts))
    train_totals = dataset.sum_class_weights(dataset.train_indices)
    resampled_totals = resampled.class_totals
    corrections = compute_prior_corrections(train_totals, resampled_totals)
    has_corrections = is_correctable and _is_valid_in_all_subgroups(corrections, dataset, resampled)
    return [
        ResampledClass(
            summary=summary,
            resampled_count=int(resampled.class_counts[code]),
            synthetic_count=int(synthetic_counts[code]),
            total_weight=float(resampled_totals[code]),
            prior_correction=float(corrections[code]) if has_corrections else None,
        )
        for code, summary in summarize_classes(dataset).items()
    ]


def _is_valid_in_all_subgroups(
    corrections: FloatArray, dataset: Dataset, resampled: SampleSet
) -> bool:
    """Return whether `corrections`, one per class, restore every subgroup's class priors."""
    if dataset.subgroups is None:
        return True
    train_totals, resampled_totals = _sum_subgroup_weights(dataset, resampled)
    restored_priors = compute_priors(resampled_totals * corrections)
    return np.allclose(restored_priors, compute_priors(train_totals), rtol=PRIOR_TOLERANCE, atol=0)


def _sum_subgroup_weights(dataset: Dataset, resampled: SampleSet) -> tuple[FloatArray, FloatArray]:
    """Return the total weight by subgroup and class: in train, and in `resampled`."""
    train_weights = None if dataset.weights is None else dataset.weights[dataset.train_indices]
    return (
        dataset.sum_by_subgroup(dataset.train_indices, train_weights),
        dataset.sum_by_subgroup(resampled.source_indices, resampled.weights),
    )


def _summarize_subgroups(
    dataset: Dataset, resampled: SampleSet, is_correctable: bool
) -> list[SubgroupSummary]:
    """Return the class sizes, in train and in `resampled`, of each subgroup that has train rows.

    Unless `is_correctable`, each `prior_correction` is None.
    """
    subgroups = dataset.subgroups
    if subgroups is None:
        return []
    class_order = dataset.sort_classes_by_size()
    train_counts = dataset.sum_by_subgroup(dataset.train_indices, None)
    resampled_counts = dataset.sum_by_subgroup(resampled.source_indices, None)
    corrections = compute_prior_corrections(*_sum_subgroup_weights(dataset, resampled))
    return [
        SubgroupSummary(
            values=dict(zip(subgroups.columns, values, strict=True)),
            classes=[
                SubgroupClass(
                    label=dataset.labels.names[code],
                    train_count=int(train_counts[index, code]),
                    resampled_count=int(resampled_counts[index, code]),
                    prior_correction=float(corrections[index, code]) if is_correctable else None,
                )
                for code in class_order
            ],
        )
        for index, values in enumerate(subgroups.values)
        if train_counts[index].any()
    ]


def _summarize_fold(fold: ResampleResult) -> FoldSummary:
    """Return the row counts of `fold`."""
    return FoldSummary(
        train_count=len(fold.dataset.split.train),
        resampled_count=len(fold.resampled),
        valid_count=len(fold.dataset.split.valid),
    )


def _summarize_weights(result: ResampleResult) -> WeightSummary | None:
    """Return the range and effective sample size of the weights of `result`, if it has any."""
    weights = result.resampled.weights
    if weights is None:
        return None
    table = result.dataset.table
    name = result.weight_name or result.dataset.options.weight
    assert name is not None
    scaled = weights / (weights.max() or 1)  # so that their squares cannot overflow
    return WeightSummary(
        column=next(map(table.get_display_name, table.find_matching_columns(name)), name),
        min=float(weights.min()),
        max=float(weights.max()),
        effective_sample_size=float(scaled.sum() ** 2 / (np.square(scaled).sum() or 1)),
    )
