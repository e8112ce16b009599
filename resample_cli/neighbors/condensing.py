"""The growing subset of condensed nearest neighbors (Hart 1968), used as a 1-NN classifier."""

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kernels.bounds import DistanceBounds, choose_precision
from resample_cli.neighbors.search import iter_neighbor_blocks
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray

# Rows are classified a batch at a time, and the misclassified ones are then added one by one. That
# is quadratic in their number, so each batch is sized to contain about this many.
TARGET_ERRORS_PER_BATCH = 512
INITIAL_BATCH_SIZE = 256
MIN_BATCH_SIZE = 32
# The error rate is only an estimate, so the batch size changes by a limited factor.
MIN_BATCH_GROWTH = 0.5
MAX_BATCH_GROWTH = 3
MAX_BLOCKS_PER_BATCH = 16  # where only the misclassified rows are loaded, a batch can be larger


class CondensedSubset:
    """A subset of the rows that starts as `initial_indices`, and grows by misclassified rows.

    `is_member` marks the subset. Each row caches its nearest member, and is later compared only
    with the members that were added since.
    """

    def __init__(
        self, features: FeatureMatrix, labels: IntArray, initial_indices: IntArray
    ) -> None:
        self.is_member: BoolArray = np.zeros(len(features), bool)
        self.is_member[initial_indices] = True
        self._features = features
        self._labels = labels
        self._member_indices = initial_indices  # in order of addition
        self._compared_counts = np.zeros(len(features), np.int32)  # a prefix of those, per row
        self._nearest_members = np.zeros(len(features), np.int64)
        self._nearest_squared_distances = np.full(len(features), np.inf)

    def add_misclassified_rows(self, scan_order: IntArray) -> int:
        """Scan the rows in `scan_order`, and add each that the subset so far misclassifies.

        Return the number of added rows.
        """
        indices = scan_order[~self.is_member[scan_order]]
        initial_size = len(self._member_indices)
        # If all scanned rows are of one class, a new member cannot make one of them misclassified.
        is_single_class = not len(indices) or bool(
            (self._labels[indices] == self._labels[indices[0]]).all()
        )
        if is_single_class:
            is_new = self._compared_counts[indices] == 0
            indices = indices[is_new | self._mark_misclassified(indices)]
        max_batch_size = self._features.block_rows
        if is_single_class:
            max_batch_size *= MAX_BLOCKS_PER_BATCH

        start = 0
        batch_size = INITIAL_BATCH_SIZE
        while start < len(indices):
            batch = indices[start : start + batch_size]
            self._compare_with_new_members(np.sort(batch))
            is_misclassified = self._mark_misclassified(batch)
            if is_misclassified.any():
                first_error = is_misclassified.argmax()
                candidates = batch[is_misclassified] if is_single_class else batch[first_error:]
                self._add_sequentially(candidates)
            start += batch_size
            growth = TARGET_ERRORS_PER_BATCH / (1 + is_misclassified.sum())
            growth = np.clip(growth, MIN_BATCH_GROWTH, MAX_BATCH_GROWTH)
            batch_size = int(np.clip(batch_size * growth, MIN_BATCH_SIZE, max_batch_size))
        return len(self._member_indices) - initial_size

    def _mark_misclassified(self, indices: IntArray) -> BoolArray:
        """Return whether the cached nearest member of each of `indices` has another label."""
        predicted_labels = self._labels[self._nearest_members[indices]]
        is_misclassified: BoolArray = predicted_labels != self._labels[indices]
        return is_misclassified

    def _compare_with_new_members(self, indices: IntArray) -> None:
        """Update the nearest member of `indices` with the members added since their last update."""
        new_members = np.sort(self._member_indices[self._compared_counts[indices].min() :])
        if not len(new_members):
            return
        for block, nearest in iter_neighbor_blocks(self._features, indices, new_members, 1):
            self._update_nearest_members(
                indices[block], nearest.indices[:, 0], nearest.squared_distances[:, 0]
            )
        self._compared_counts[indices] = len(self._member_indices)

    def _update_nearest_members(
        self, indices: IntArray, members: IntArray, squared_distances: FloatArray
    ) -> None:
        """Cache `members[i]` for row `indices[i]` where it is nearer than the cached member."""
        ranks = self._features.tie_break_ranks
        cached_distances = self._nearest_squared_distances[indices]
        has_lower_rank = ranks[members] < ranks[self._nearest_members[indices]]
        is_nearer = (squared_distances < cached_distances) | (
            (squared_distances == cached_distances) & has_lower_rank
        )
        self._nearest_members[indices[is_nearer]] = members[is_nearer]
        self._nearest_squared_distances[indices[is_nearer]] = squared_distances[is_nearer]

    def _add_sequentially(self, indices: IntArray) -> None:
        """Add the first misclassified row of `indices`, reclassify the later ones, and repeat."""
        rows = self._features.take(indices).load_for_distances()
        bounds = DistanceBounds(rows, choose_precision(rows.metric))
        lower_bounds = np.empty((len(indices), 1), bounds.precision)
        nearest_distances = self._nearest_squared_distances[indices]
        is_misclassified = self._mark_misclassified(indices)
        added_indices = []
        position = 0
        while position < len(indices):
            position += int(is_misclassified[position:].argmax())
            if not is_misclassified[position]:
                break
            added_indices.append(indices[position])
            # Only a later row whose lower bound is within its nearest distance can be affected.
            later = slice(position + 1, None)
            bounds.compute_lower_bounds(
                bounds, slice(position, position + 1), lower_bounds[later], later
            )
            affected = np.flatnonzero(lower_bounds[later, 0] <= nearest_distances[later])
            affected += position + 1
            if len(affected):
                new_member = np.full(len(affected), position)
                distances = rows.compute_squared_distances(affected, rows, new_member)
                self._update_nearest_members(indices[affected], indices[new_member], distances)
                nearest_distances[affected] = self._nearest_squared_distances[indices[affected]]
                is_misclassified[affected] = self._mark_misclassified(indices[affected])
            position += 1
        self.is_member[added_indices] = True
        self._member_indices = np.concatenate([self._member_indices, added_indices])
