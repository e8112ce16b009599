"""Finds duplicate rows, so that thousands of duplicates cost a search no more than a few."""

from collections.abc import Sequence

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.utils.arrays import BoolArray, IntArray, rank_within_runs
from resample_cli.utils.hashing import HashArray, find_first_equal_rows, mix_hashes, to_uint64_bits


def find_first_duplicates(features: FeatureMatrix, labels: IntArray | None = None) -> IntArray:
    """Return, for each row, the index of the first row with equal `features` and equal `labels`."""

    def hash_columns(indices: IntArray, columns: Sequence[int], hashes: HashArray) -> HashArray:
        rows = features if len(indices) == len(features) else features.take(indices)
        if labels is not None and 0 in columns:  # only with the first batch of columns
            hashes = mix_hashes(hashes, labels[indices])
        for column in columns:
            hashes = mix_hashes(hashes, to_uint64_bits(rows.load_values([column])[0]))
        return hashes

    all_columns = range(features.metric.feature_count)
    first_indices = find_first_equal_rows(len(features), all_columns, hash_columns)
    # Hashes can collide, so each match is verified.
    matches = np.flatnonzero(first_indices != np.arange(len(features)))
    if len(matches):
        originals = first_indices[matches]
        is_equal = _mark_equal_rows(features.take(matches), features.take(originals))
        if labels is not None:
            is_equal &= labels[matches] == labels[originals]
        collisions = matches[~is_equal]
        first_indices[collisions] = collisions
    return first_indices


def limit_duplicates(first_indices: IntArray, ranks: IntArray, max_count: int) -> IntArray:
    """Return the row indices that keep, of each set of duplicates, the `max_count` lowest `ranks`.

    `first_indices` is the result of `find_first_duplicates`.
    """
    is_kept = np.bincount(first_indices)[first_indices] <= max_count
    in_large_set = np.flatnonzero(~is_kept)
    sort_keys = first_indices[in_large_set] * (int(ranks.max(initial=0)) + 1) + ranks[in_large_set]
    in_large_set = in_large_set[np.argsort(sort_keys)]
    is_kept[in_large_set[rank_within_runs(first_indices[in_large_set]) < max_count]] = True
    return np.flatnonzero(is_kept)


def _mark_equal_rows(left: FeatureMatrix, right: FeatureMatrix) -> BoolArray:
    """Return whether each row of `left` equals that of `right`, by bits so that NaN equals NaN."""
    is_equal = np.ones(len(left), bool)
    for column in range(left.metric.feature_count):
        left_bits = to_uint64_bits(left.load_values([column])[0])
        is_equal &= left_bits == to_uint64_bits(right.load_values([column])[0])
    return is_equal
