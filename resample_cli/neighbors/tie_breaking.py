"""Assigns the seeded ranks that order equally distant rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.utils.arrays import IntArray, rank_within_runs
from resample_cli.utils.hashing import (
    HashArray,
    argsort_hashes,
    find_repeat_candidates,
    mix_hashes,
    to_uint64_bits,
)
from resample_cli.utils.random_streams import RandomStream, create_rng

LEADING_COLUMN_COUNT = 2  # these alone distinguish most rows
MISSING_VALUE_SUBSTITUTE = 2  # outside [-1, 1], the range of the values that are hashed


def assign_tie_break_ranks(features: FeatureMatrix, labels: IntArray, seed: int) -> FeatureMatrix:
    """Return `features` with tie-break ranks from a hash of `seed` and each row's values and label.

    Row order plays no part, so a sorted file is treated like a shuffled one. The codes of `labels`
    and categories do depend on row order, so each is hashed as its number of rows.
    """
    salt = int(create_rng(seed, RandomStream.TIES).integers(2**63))
    columns = range(features.metric.feature_count)
    hashes = mix_hashes(to_uint64_bits(np.bincount(labels))[labels], salt)
    hashes = _mix_in_columns(hashes, features, columns[:LEADING_COLUMN_COUNT])
    if len(colliding := find_repeat_candidates(hashes)):
        full_hashes = _mix_in_columns(
            hashes[colliding], features.take(colliding), columns[LEADING_COLUMN_COUNT:]
        )
        # Each duplicate gets a hash of its own, or else one class would win all of their ties.
        order = argsort_hashes(full_hashes)
        sorted_hashes = full_hashes[order]
        hashes[colliding[order]] = mix_hashes(sorted_hashes, rank_within_runs(sorted_hashes))
    ranks = np.empty(len(features), np.min_scalar_type(-len(features) - 1))
    ranks[argsort_hashes(hashes)] = np.arange(len(features))
    return replace(features, assigned_ranks=ranks)


def _mix_in_columns(
    hashes: HashArray, features: FeatureMatrix, columns: Sequence[int]
) -> HashArray:
    """Return the row `hashes` mixed with `columns`, whatever their units and category codes."""
    for column in columns:
        values = features.load_values([column])[0]
        is_categorical = column >= len(features.metric.medians)
        if is_categorical:
            codes = values.astype(np.intp)
            values = np.bincount(codes)[codes]
        else:
            max_magnitude = np.fmax.reduce(np.abs(values))
            values = values / (max_magnitude or 1)
            values = np.nan_to_num(values, nan=MISSING_VALUE_SUBSTITUTE, copy=False)
        hashes = mix_hashes(hashes, to_uint64_bits(values))
    return hashes
