"""What a sampler returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.utils.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class SyntheticRows:
    """Generated rows. Each has the label and the weight of its base row."""

    base_indices: IntArray
    features: FeatureMatrix

    @classmethod
    def from_repeats(cls, features: FeatureMatrix, base_indices: IntArray) -> SyntheticRows:
        """Return unchanged copies of the rows of `features` at `base_indices`."""
        return cls(base_indices, features.take(base_indices))

    @classmethod
    def from_parts(cls, parts: Sequence[SyntheticRows]) -> SyntheticRows:
        """Return the concatenation of `parts`, which must not be empty."""
        ids = np.concatenate([part.features.ids for part in parts])
        base_indices = np.concatenate([part.base_indices for part in parts])
        return cls(base_indices, parts[0].features.with_ids(ids))


class LabelIssues(NamedTuple):
    """Rows whose label is probably wrong."""

    indices: IntArray  # ascending
    error_probabilities: FloatArray
    suggested_labels: IntArray


@dataclass(frozen=True)
class SamplerResult:
    """The rows that a sampler keeps and generates. Indices refer to the rows that it was given."""

    kept_indices: IntArray  # each at most once, in any order
    synthetic: SyntheticRows | None = None
    weight_factors: FloatArray | None = None  # per kept row; it multiplies the row's weight
    label_issues: LabelIssues | None = None  # why the other rows were removed

    @classmethod
    def from_removed(cls, row_count: int, *removed_indices: IntArray) -> SamplerResult:
        """Return the result that keeps all `row_count` rows except `removed_indices`."""
        is_kept = np.ones(row_count, bool)
        for indices in removed_indices:
            is_kept[indices] = False
        return cls(np.flatnonzero(is_kept))
