"""What the variants of SMOTE share: from base rows to synthetic rows, categories included."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.search import iter_neighbor_indices
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.classes import ClassInfo
from resample_cli.samplers.generation import derive_rows, interpolate_rows
from resample_cli.samplers.postprocessor import ClassPostprocessor, Postprocessor, VotingGroup
from resample_cli.samplers.result import SyntheticRows
from resample_cli.samplers.strategy import apportion_count, limit_option
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Interpolator:
    """Generates rows between base rows and their `k` nearest neighbors in the same class."""

    features: FeatureMatrix
    labels: IntArray
    classes: ClassInfo
    rng: Generator
    k: int
    categories: str | None  # "parent" or "vote"; None votes only if no column is continuous
    postprocessor: Postprocessor

    def generate_uniformly(self, class_indices: IntArray, synthetic_count: int) -> SyntheticRows:
        """Return `synthetic_count` rows, with each of `class_indices` as often their base row."""
        return self.generate_weighted(class_indices, synthetic_count, np.ones(len(class_indices)))

    def generate_fallback(
        self, class_indices: IntArray, synthetic_count: int, cause: str
    ) -> SyntheticRows:
        """Return `generate_uniformly`, and warn that a variant has no base rows for `cause`."""
        described = self.classes.describe_class(self.labels[class_indices[0]])
        issue_warning("fallback", f"In {described} {cause}, so every row serves as a base row.")
        return self.generate_uniformly(class_indices, synthetic_count)

    def limit_neighbor_count(self, class_indices: IntArray) -> int:
        """Return `k`, lowered with a warning if the class of `class_indices` is too small."""
        described = self.classes.describe_class(self.labels[class_indices[0]])
        return limit_option("k", self.k, len(class_indices) - 1, described)

    def generate_weighted(
        self,
        class_indices: IntArray,
        synthetic_count: int,
        base_weights: FloatArray | IntArray | BoolArray,
        step_scales: FloatArray | None = None,
        other_class_neighbors: IntArray | None = None,
    ) -> SyntheticRows:
        """Return `synthetic_count` rows whose base rows are chosen in proportion to `base_weights`.

        Each array has an entry for each of `class_indices`. `step_scales` multiplies a base row's
        steps, which extrapolate if it is negative. `other_class_neighbors` gives a base row one
        more neighbor, which it approaches at most halfway.
        """
        counts = apportion_count(synthetic_count, base_weights.astype(float), self.rng)
        selected = np.flatnonzero(counts)
        base_indices = class_indices[selected]
        base_of_row = np.arange(len(selected)).repeat(counts[selected])  # into `base_indices`
        k = self.limit_neighbor_count(class_indices)
        neighbor_ranks = self.rng.integers(
            k + (other_class_neighbors is not None), size=synthetic_count
        )
        steps = self.rng.random(synthetic_count)
        # Sorted along each segment, so that a later cleaner need only measure a few of the rows.
        order = np.argsort(base_of_row * (k + 1) + neighbor_ranks + steps)
        neighbor_ranks, steps = neighbor_ranks[order], steps[order]
        steps[neighbor_ranks == k] /= 2  # toward the other class
        if step_scales is not None:
            steps *= step_scales[selected][base_of_row]

        voter = self._create_voter()
        neighbor_indices = np.empty(synthetic_count, np.int64)
        for block, neighbors in iter_neighbor_indices(
            self.features, base_indices, class_indices, k
        ):
            if voter:
                voter.count_votes(neighbors)
            if other_class_neighbors is not None:
                neighbors = np.column_stack([neighbors, other_class_neighbors[selected[block]]])
            rows = slice(*np.searchsorted(base_of_row, [block.start, block.stop]))
            neighbor_indices[rows] = neighbors[
                base_of_row[rows] - block.start, neighbor_ranks[rows]
            ]

        label = self.labels[class_indices[0]]
        # Fitted on the whole class, of which `class_indices` may be one cluster.
        class_features = self.features.take(np.flatnonzero(self.labels == label))
        postprocessor = self.postprocessor.fit_class(class_features, label)
        synthetic = interpolate_rows(
            self.features, base_indices[base_of_row], neighbor_indices, steps, postprocessor
        )
        return voter.apply_votes(synthetic, base_of_row) if voter else synthetic

    def _create_voter(self) -> CategoryVoter | None:
        """Return a voter if the neighbors decide the categories, or None if the base row does."""
        default = "parent" if self.features.continuous_count else "vote"
        if (self.categories or default) != "vote":
            return None
        return CategoryVoter(self.features, self.postprocessor.find_voting_groups(self.features))


class CategoryVoter:
    """Gives a synthetic row the most frequent categories among the neighbors of its base row."""

    def __init__(self, features: FeatureMatrix, groups: list[VotingGroup]) -> None:
        self._features, self._groups = features, groups
        # Per group and block of base rows, the index of a neighbor with the winning categories.
        self._winners: list[list[IntArray]] = [[] for _ in groups]

    def count_votes(self, neighbors: IntArray) -> None:
        """Record the winners for the next base rows. `neighbors` has a row of indices for each.

        They are sorted by distance, so the nearer neighbor wins a tie.
        """
        neighbor_features, ranks = self._features.take(neighbors.ravel()), range(neighbors.shape[1])
        for group, winners in zip(self._groups, self._winners, strict=True):
            categories = neighbor_features.load_values(group.voting_columns).reshape(
                -1, *neighbors.shape
            )
            agreements = ((categories == categories[:, :, [rank]]).all(axis=0) for rank in ranks)
            votes = np.array([agrees.sum(axis=1) for agrees in agreements])
            winners.append(neighbors[np.arange(len(neighbors)), votes.argmax(axis=0)])

    def apply_votes(self, synthetic: SyntheticRows, base_of_row: IntArray) -> SyntheticRows:
        """Return `synthetic` with the winning categories.

        `base_of_row` gives each row's base row, numbered in the order of `count_votes`.
        """
        winning_values: dict[int, FloatArray] = {}
        for group, winners in zip(self._groups, self._winners, strict=True):
            columns = [*group.voting_columns, *group.dependent_columns]
            values = self._features.take(np.concatenate(winners)).load_values(columns)
            winning_values.update(zip(columns, values, strict=True))

        def set_winning_values(values: FloatArray, block: slice) -> None:
            for column, value_of_base in winning_values.items():
                values[column] = value_of_base[base_of_row[block]]

        # The values come from real rows, so they need no postprocessing.
        all_indices = np.arange(len(base_of_row))
        voted = derive_rows(
            synthetic.features, all_indices, set_winning_values, ClassPostprocessor()
        )
        return replace(synthetic, features=voted.features)
