"""The rows between two steps of a chain, and what a step changed in them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.classes import ClassInfo
from resample_cli.samplers.result import LabelIssues, SamplerResult
from resample_cli.samplers.syntax import Step
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class SampleSet:
    """Real rows in input order, and then synthetic rows. Every array has one entry per row."""

    features: FeatureMatrix
    labels: IntArray
    source_indices: IntArray  # the input row that supplies every cell that is not generated
    row_ids: IntArray  # the output order: a real row's input index, and higher for synthetic rows
    weights: FloatArray | None  # None: every row weighs 1
    classes: ClassInfo
    input_row_count: int

    @classmethod
    def from_input(
        cls,
        features: FeatureMatrix,
        labels: IntArray,
        weights: FloatArray | None = None,
        class_names: list[str] | None = None,
    ) -> SampleSet:
        """Return the real rows `features`, whose ids are their input indices, with `labels`."""
        classes = ClassInfo.from_labels(labels, class_names)
        input_row_count = features.value_store.starts[1]
        return cls(features, labels, features.ids, features.ids, weights, classes, input_row_count)

    @classmethod
    def from_parts(cls, parts: Sequence[SampleSet]) -> SampleSet:
        """Return the concatenation of `parts`, which share one value store."""
        weights = [part.weights for part in parts if part.weights is not None]
        return replace(
            parts[0],
            features=parts[0].features.with_ids(
                np.concatenate([part.features.ids for part in parts])
            ),
            labels=np.concatenate([part.labels for part in parts]),
            source_indices=np.concatenate([part.source_indices for part in parts]),
            row_ids=np.concatenate([part.row_ids for part in parts]),
            weights=np.concatenate(weights) if weights else None,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def class_counts(self) -> IntArray:
        return self.classes.count_rows(self.labels)

    @property
    def class_totals(self) -> FloatArray:
        """The total weight of each class."""
        return self.classes.sum_weights(self.labels, self.weights)

    @property
    def minority_count(self) -> int:
        return int(self.class_counts[self.classes.minority])

    @property
    def is_synthetic(self) -> BoolArray:
        """Per row, whether a sampler added it. An unchanged repeat is synthetic too."""
        return self.row_ids >= self.input_row_count

    @property
    def has_generated_values(self) -> bool:
        """Whether any row has feature values that are not those of an input row."""
        return bool(self.features.ids.max() >= self.input_row_count)

    def compute_digest(self) -> bytes | None:
        """Return a digest of the input rows and their weights, or None for generated values."""
        if self.has_generated_values:
            return None
        digest = hashlib.sha256(self.features.ids.astype(np.int64).data)
        if self.weights is not None and (self.weights != 1).any():
            digest.update(np.ascontiguousarray(self.weights).data)
        return digest.digest()

    def find_class_indices(self, label: int) -> IntArray:
        """Return the indices of the rows of the class `label`."""
        return np.flatnonzero(self.labels == label)

    def take(self, indices: IntArray) -> SampleSet:
        """Return the rows at `indices`."""
        return replace(
            self,
            features=self.features.take(indices),
            labels=self.labels[indices],
            source_indices=self.source_indices[indices],
            row_ids=self.row_ids[indices],
            weights=None if self.weights is None else self.weights[indices],
        )

    def scale_weights(self, factors: FloatArray) -> SampleSet:
        """Return the same rows, with each weight multiplied by its entry of `factors`."""
        return replace(self, weights=factors if self.weights is None else self.weights * factors)

    def apply_result(self, result: SamplerResult) -> SampleSet:
        """Return the rows that a sampler's `result` keeps of these, and then those it generates."""
        kept = self.take(result.kept_indices)
        if result.weight_factors is not None:
            kept = kept.scale_weights(result.weight_factors)
        if result.synthetic is None:
            return kept
        base_rows = self.take(result.synthetic.base_indices)
        first_row_id = max(self.input_row_count, int(self.row_ids.max()) + 1)
        row_ids = np.arange(first_row_id, first_row_id + len(base_rows))
        synthetic = replace(base_rows, features=result.synthetic.features, row_ids=row_ids)
        return SampleSet.from_parts([kept, synthetic])


@dataclass(frozen=True)
class StepResult:
    """The effect of one step. Its indices are row ids, which for real rows are input indices."""

    step: Step
    added_count: int
    removed_count: int
    removed_real_indices: IntArray  # ascending
    label_issues: LabelIssues | None = None

    @classmethod
    def from_change(
        cls, step: Step, before: SampleSet, after: SampleSet, issues: LabelIssues | None = None
    ) -> StepResult:
        """Return how `step` turned the rows `before` into `after`. `issues` index `before`."""
        kept_count = int(np.searchsorted(after.row_ids, before.row_ids[-1], side="right"))
        removed_real_indices = before.row_ids[:0]
        if kept_count < len(before):
            is_removed = ~before.is_synthetic
            is_removed[np.searchsorted(before.row_ids, after.row_ids[:kept_count])] = False
            removed_real_indices = before.row_ids[is_removed]
        if issues is not None:
            issues = issues._replace(indices=before.row_ids[issues.indices])
        added_count, removed_count = len(after) - kept_count, len(before) - kept_count
        return cls(step, added_count, removed_count, removed_real_indices, issues)

    @classmethod
    def from_parts(cls, parts: Sequence[StepResult]) -> StepResult:
        """Return the sum of `parts`, which are the results of one step on disjoint rows."""
        issues = None
        if part_issues := [part.label_issues for part in parts if part.label_issues]:
            indices, probabilities, suggested = map(np.concatenate, zip(*part_issues, strict=True))
            order = np.argsort(indices)
            issues = LabelIssues(indices[order], probabilities[order], suggested[order])
        return cls(
            parts[0].step,
            added_count=sum(part.added_count for part in parts),
            removed_count=sum(part.removed_count for part in parts),
            removed_real_indices=np.sort(
                np.concatenate([part.removed_real_indices for part in parts])
            ),
            label_issues=issues,
        )
