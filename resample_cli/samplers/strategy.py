"""The requested class sizes, and the loops over classes that samplers use to reach them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.classes import ClassInfo
from resample_cli.samplers.result import SamplerResult, SyntheticRows
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray
from resample_cli.utils.text import format_count, quote_text

# Balancing many classes by default gets a warning if it keeps a smaller fraction of the rows.
MIN_KEPT_FRACTION = 0.01


@dataclass(frozen=True)
class SamplingStrategy:
    """Which classes a sampler changes, and to what size. By default it balances them."""

    classes: ClassInfo
    target_counts: Mapping[int, int] = field(default_factory=dict)  # by label; overrides the rest
    ratio: float | None = None  # of the smaller class to the larger one, after resampling
    per_minority_row: int | None = None  # the rows to add or keep for each minority row
    kept_fraction: float | None = None  # of each class but the minority
    max_count: int | None = None
    min_count: int | None = None
    min_kept_count: int = 1  # the lower bound on what `kept_fraction` leaves of a class
    cleaned_labels: BoolArray | None = (
        None  # per label; None is all but the minority and rare classes
    )

    @classmethod
    def from_labels(cls, labels: IntArray, **sizes: Any) -> SamplingStrategy:
        """Return the strategy for integer `labels`. `sizes` are the other fields, as `ratio`."""
        return cls(ClassInfo.from_labels(labels), **sizes)

    @property
    def has_explicit_sizes(self) -> bool:
        sizes = (
            self.ratio,
            self.per_minority_row,
            self.kept_fraction,
            self.max_count,
            self.min_count,
        )
        return bool(self.target_counts) or any(size is not None for size in sizes)

    @property
    def effective_ratio(self) -> float | None:
        """The ratio to reach: 1 by default, and None if only other sizes are given."""
        return self.ratio if self.has_explicit_sizes else 1

    @property
    def is_cleaned(self) -> BoolArray:
        """Per label, whether a cleaner may remove rows of that class."""
        if self.cleaned_labels is not None:
            return self.cleaned_labels
        is_cleaned = ~self.classes.is_rare
        is_cleaned[self.classes.minority] = False
        return is_cleaned


def find_classes_to_reduce(
    labels: IntArray, strategy: SamplingStrategy
) -> list[tuple[IntArray, int]]:
    """Return the row indices and the target count of each class that `strategy` reduces."""
    classes = strategy.classes
    class_counts = classes.count_rows(labels)
    minority_count, target_counts = int(class_counts[classes.minority]), []
    for label, row_count in enumerate(class_counts.tolist()):
        is_exempt = label == classes.minority or classes.is_rare[label]
        default = (
            row_count if is_exempt else _compute_reduced_count(strategy, row_count, minority_count)
        )
        target_count = strategy.target_counts.get(label, default)
        if target_count > row_count:
            remedy = "an over-sampler such as smote"
            raise _build_count_error(classes.names[label], row_count, target_count, remedy)
        target_counts.append(target_count)
    is_multiclass = np.count_nonzero(class_counts[~classes.is_rare]) > 2
    keeps_few_rows = sum(target_counts) < MIN_KEPT_FRACTION * len(labels)
    if is_multiclass and keeps_few_rows and not strategy.has_explicit_sizes:
        issue_warning(
            "class-damaged",
            f"Reducing every class to the size of the smallest keeps only {sum(target_counts):,} "
            f"of {len(labels):,} rows. To reduce only the largest classes, set max=N, as in "
            "random-under:max=5000.",
        )
    reduced_labels = np.flatnonzero(target_counts < class_counts).tolist()
    return [(np.flatnonzero(labels == label), target_counts[label]) for label in reduced_labels]


def _compute_reduced_count(strategy: SamplingStrategy, row_count: int, minority_count: int) -> int:
    """Return the size to which `strategy` reduces a majority class of `row_count` rows."""
    limit = min(row_count, strategy.max_count or row_count)
    if strategy.kept_fraction:
        return min(limit, max(round(strategy.kept_fraction * row_count), strategy.min_kept_count))
    if strategy.effective_ratio:
        return round(min(limit, minority_count / strategy.effective_ratio))
    return limit


def reduce_classes(
    labels: IntArray, strategy: SamplingStrategy, select_rows: Callable[[IntArray, int], IntArray]
) -> SamplerResult:
    """Return the rows that remain once each class has the size that `strategy` requests.

    `select_rows(class_indices, target_count)` returns the positions in `class_indices` to keep.
    """
    removed = [
        np.delete(class_indices, select_rows(class_indices, target_count))
        for class_indices, target_count in find_classes_to_reduce(labels, strategy)
    ]
    return SamplerResult.from_removed(len(labels), *removed)


def grow_classes(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    generate_rows: Callable[[IntArray, int], SyntheticRows],
) -> SamplerResult:
    """Return all rows, and the synthetic rows that give each class the size in `strategy`.

    `generate_rows(class_indices, synthetic_count)` is called for classes of two or more rows.
    """
    synthetic_counts = _count_synthetic_rows(labels, strategy)
    get_context().check_output_size(
        len(labels) + sum(synthetic_counts.values()), features.metric.feature_count
    )
    parts = []
    for label, synthetic_count in synthetic_counts.items():
        class_indices = np.flatnonzero(labels == label)
        if len(class_indices) > 1:
            parts.append(generate_rows(class_indices, synthetic_count))
        else:
            described = strategy.classes.describe_class(label)
            issue_warning("few-rows", f"Only one row is in {described}, so it is repeated.")
            parts.append(
                SyntheticRows.from_repeats(features, class_indices.repeat(synthetic_count))
            )
    return SamplerResult(np.arange(len(labels)), SyntheticRows.from_parts(parts) if parts else None)


def _count_synthetic_rows(labels: IntArray, strategy: SamplingStrategy) -> dict[int, int]:
    """Return, by label, how many rows `strategy` adds to each class of `labels` that grows."""
    classes = strategy.classes
    class_counts = classes.count_rows(labels)
    majority_count = int(class_counts[~classes.is_rare].max(initial=0))
    min_count = max(
        round((strategy.effective_ratio or 0) * majority_count), strategy.min_count or 0
    )
    has_minority = np.count_nonzero(class_counts[~classes.is_rare]) > 1
    synthetic_counts = {}
    for label, row_count in enumerate(class_counts.tolist()):
        default = (
            max(row_count, min_count) if row_count and not classes.is_rare[label] else row_count
        )
        if strategy.per_minority_row and has_minority and label == classes.minority:
            default = row_count * (1 + strategy.per_minority_row)
        target_count = strategy.target_counts.get(label, default)
        if target_count < row_count:
            remedy = "an under-sampler such as random-under"
            raise _build_count_error(classes.names[label], row_count, target_count, remedy)
        if target_count > row_count == 0:
            remedy = "a split that leaves the class some train rows"
            raise _build_count_error(classes.names[label], row_count, target_count, remedy)
        if target_count > row_count:
            synthetic_counts[label] = target_count - row_count
    return synthetic_counts


def _build_count_error(name: str, row_count: int, target_count: int, remedy: str) -> DataError:
    """Return the error for a `target_count` that the sampler cannot reach from `row_count`."""
    return DataError(
        t"Class {quote_text(name)} has {format_count(row_count, 'train row')}, and "
        t"{Parameter('count')} requests {target_count:,}. That requires {remedy}."
    )


def apportion_count(total_count: int, weights: FloatArray | IntArray, rng: Generator) -> IntArray:
    """Return integers in proportion to `weights` that sum to `total_count`.

    This is the largest remainder method. `rng` breaks ties between equal remainders.
    """
    quotas = total_count * (weights / weights.sum())
    counts: IntArray = np.floor(quotas).astype(np.int64)
    order = np.lexsort((rng.random(len(weights)), counts - quotas, weights == 0))
    counts[order[: total_count - counts.sum()]] += 1
    return counts


def compute_prior_corrections(totals_before: FloatArray, totals_after: FloatArray) -> FloatArray:
    """Return each class's prior in `totals_before` over its prior in `totals_after`.

    Each is a vector of class totals, or a matrix with a row for each subgroup. A class without
    weight after resampling gets 1.
    """
    priors = compute_priors(totals_before), compute_priors(totals_after)
    corrections: FloatArray = np.divide(
        *priors, out=np.ones(totals_after.shape), where=totals_after > 0
    )
    return corrections


def compute_priors(class_totals: FloatArray) -> FloatArray:
    """Return `class_totals` scaled to sum to 1 along the last axis. All-zero totals stay 0."""
    sums = class_totals.sum(axis=-1, keepdims=True)
    priors: FloatArray = np.divide(
        class_totals, sums, out=np.zeros(class_totals.shape), where=sums > 0
    )
    return priors


def select_lowest_scores(scores: FloatArray, tie_break_ranks: IntArray, count: int) -> IntArray:
    """Return the indices of the `count` lowest `scores`. The lower rank wins a tie."""
    cutoff = np.partition(scores, count - 1)[count - 1]
    below, tied = np.flatnonzero(scores < cutoff), np.flatnonzero(scores == cutoff)
    return np.concatenate([below, tied[np.argsort(tie_break_ranks[tied])[: count - len(below)]]])


def limit_option(name: str, value: int, max_value: int, subject: str = "train") -> int:
    """Return `value`, the sampler option `name`, lowered to `max_value` with a warning.

    `subject` names the rows that are too few for it.
    """
    if value > max_value:
        issue_warning(
            "few-rows",
            f"{name} is lowered from {value} to {max_value}: {subject} has too few rows.",
        )
    return min(value, max_value)
