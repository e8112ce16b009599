"""Finds near duplicates: rows that repeat a record's numbers while other cells differ.

This is record linkage. Blocking on a few high-cardinality numeric columns gives candidate pairs.
A sample of the pairs shows which columns the duplicates share (the key), and whether chance
explains them. Only then are all rows linked, so a table without near duplicates costs a few sorts.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from resample_cli.io.table import CELL_SAMPLE_SIZE
from resample_cli.leakage.duplicates import get_max_duplicate_count
from resample_cli.runtime.on_disk import ColumnRef
from resample_cli.schema.roles.thresholds import MAX_DISCRETE_VALUES
from resample_cli.splitting.groups import link_groups
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    find_unique,
    subsample_evenly,
)
from resample_cli.utils.hashing import (
    HashArray,
    find_first_equal_rows,
    find_first_occurrences,
    mix_hashes,
    to_uint64_bits,
)

MAX_CANDIDATE_BLOCKS = 6  # sets of blocking columns; each costs a sort of all rows
MAX_ROUNDS_PER_BLOCK = 16  # each round separates one more record from those with equal block values
COLLISION_SAMPLE_SIZE = 2048  # rows, to estimate how often two rows share a value
CLASS_SAMPLE_SIZE = 1024  # rows per class, enough to measure `MIN_DUPLICATE_FRACTION`
ADJACENCY_SAMPLE_SIZE = 64  # pairs; each costs a scan of one column

MIN_KEY_COLUMNS = 2  # equal values in a single column do not identify a record
MAX_KEY_MISMATCH_FRACTION = 0.1  # of the pairs, in one key column: a few cells may be wrong
# Matches per row under independence. One wrong link costs little, so the bound for a single pair is
# looser than that for the median pair, which decides whether the table has near duplicates at all.
MAX_EXPECTED_MATCHES = 0.5
MAX_MEDIAN_EXPECTED_MATCHES = 0.1
NEGLIGIBLE_MATCHES = 0.01  # a pair this improbable always helps to select the key
MIN_DUPLICATE_FRACTION = 0.05  # of the rows of some class; fewer hardly affect a score
MIN_PAIR_COUNT = 8  # in that class, since a few pairs may be chance
# A small class needs fewer pairs, if they are a larger fraction of its rows.
SMALL_CLASS_MIN_PAIR_COUNT = 4
SMALL_CLASS_MIN_DUPLICATE_FRACTION = 0.25
MIN_LABEL_EVIDENCE = 8  # the negative log probability that unrelated pairs all share their label
MAX_LABEL_MISMATCH_RATIO = 0.25  # of the mismatches that unrelated rows would have
MAX_ADJACENT_FRACTION = 1 / 3  # of the pairs; with more, rows are dense enough to match by chance
DEPENDENCY_TOLERANCE = (
    0.05  # a column is redundant if omitting it adds so small a fraction of repeats
)
MAX_MEAN_GROUP_SIZE = 10  # with more rows per key, the key describes a site or a product


class _Pairs(NamedTuple):
    """Pairs of possible duplicates, as positions among the searched rows."""

    later: IntArray
    earlier: IntArray

    def select(self, mask: BoolArray) -> _Pairs:
        """Return the pairs that `mask` marks."""
        return _Pairs(self.later[mask], self.earlier[mask])


class _Column:
    """The searched rows of one column. Values are read on demand, as they may be on disk."""

    def __init__(self, values: ColumnRef, row_indices: IntArray) -> None:
        self._values = values
        self._row_indices = row_indices
        self.row_count = len(row_indices)

    def take(self, positions: IntArray | slice = slice(None)) -> FloatArray:
        """Return the values at `positions` among the searched rows, by default all of them."""
        return self._values.take(self._row_indices[positions]).astype(float, copy=False)

    @cached_property
    def collision_probability(self) -> float:
        """The probability that two rows have the same value."""
        # Evenly spaced rows could skip, or always hit, duplicates that lie at a fixed distance.
        size = min(self.row_count, COLLISION_SAMPLE_SIZE)
        sample = self.take(np.random.default_rng(0).choice(self.row_count, size, replace=False))
        _, counts = np.unique(sample, return_counts=True, equal_nan=False)
        return float((counts * (counts - 1)).sum() / (size * (size - 1)))


def find_near_duplicates(
    column_values: Sequence[ColumnRef], labels: IntArray, row_indices: IntArray
) -> IntArray | None:
    """Return, per input row, the first of `row_indices` that it nearly duplicates, or else itself.

    `column_values` (numeric columns, NaN where missing) and `labels` (negative where missing) have
    one entry per input row. `row_indices` is ascending and holds no exact duplicates, which would
    hide the columns that differ. The result is None unless near duplicates exceed chance.
    """
    if len(column_values) < MIN_KEY_COLUMNS or len(row_indices) <= MAX_DISCRETE_VALUES:
        return None
    columns = [_Column(values, row_indices) for values in column_values]
    columns = [column for column in columns if not _has_unique_integers(column)]
    if len(columns) < MIN_KEY_COLUMNS:
        return None
    columns.sort(key=lambda column: column.collision_probability)
    key = _find_key(columns, labels[row_indices])
    if key is None:
        return None
    first_positions = _link_rows(key, labels[row_indices])
    group_count = len(row_indices) - _count_repeats(first_positions)
    if np.count_nonzero(labels >= 0) > MAX_MEAN_GROUP_SIZE * group_count:
        return None
    first_indices = np.arange(len(labels))
    first_indices[row_indices] = row_indices[first_positions]
    return first_indices


def _has_unique_integers(column: _Column) -> bool:
    """Return whether `column` is like a row number or timestamp, which duplicates never share."""
    if column.collision_probability or (column.take(slice(CELL_SAMPLE_SIZE)) % 1 > 0).any():
        return False
    return not (np.diff(np.sort(column.take())) == 0).any()


def _find_key(columns: list[_Column], labels: IntArray) -> list[_Column] | None:
    """Return the `columns` in which near duplicates agree, or None if there is no evidence of any.

    They must be most of `columns`, and the pairs that they match must be frequent, share their
    `labels`, and be too improbable and too isolated for chance.
    """
    sample = _sample_each_class(labels)
    pairs = _find_candidate_pairs(columns, sample)
    if not _are_frequent(pairs, labels, sample):
        return None
    key = _select_shared_columns(columns, pairs)
    if len(key) < MIN_KEY_COLUMNS or 2 * len(key) <= len(columns):
        return None
    pairs = _select_improbable(key, pairs.select(_mark_compatible(key, pairs)))
    if not (_are_frequent(pairs, labels, sample) and _have_consistent_labels(pairs, labels)):
        return None
    return key if _are_beyond_chance(key, pairs) and not _have_adjacent_rows(key, pairs) else None


def _select_shared_columns(columns: list[_Column], pairs: _Pairs) -> list[_Column]:
    """Return the `columns` in which `pairs` seldom differ, ignoring pairs that may be chance."""
    expected_matches = _compute_expected_matches(columns, pairs)
    max_expected_matches = max(NEGLIGIBLE_MATCHES, float(np.median(expected_matches)))
    certain = pairs.select(expected_matches <= max_expected_matches)
    max_mismatches = MAX_KEY_MISMATCH_FRACTION * len(certain.later)
    return [column for column in columns if _mark_unequal(column, certain).sum() <= max_mismatches]


def _sample_each_class(labels: IntArray) -> IntArray:
    """Return the positions of up to `CLASS_SAMPLE_SIZE` rows of each class in `labels`."""
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return np.concatenate([subsample_evenly(rows, CLASS_SAMPLE_SIZE) for rows in by_class])


def _find_candidate_pairs(columns: list[_Column], sample: IntArray) -> _Pairs:
    """Pair each row of `sample`, if possible, with an earlier one equal in most `columns`."""
    matches = sample.copy()
    blocks = list(_iter_blocks(columns, MAX_CANDIDATE_BLOCKS, max_matches=1))
    if len(blocks[0]) > 1:  # duplicates raise a column's collision probability, so try it alone
        blocks.append(columns[:1])
    for block in blocks:
        first = _find_first_equal(block)[sample]
        unpaired = np.flatnonzero((matches == sample) & (first != sample))
        pairs = _Pairs(sample[unpaired], first[unpaired])
        comparisons = [_compare_pairs(column, pairs) for column in columns]
        equal_counts, unequal_counts = np.sum(comparisons, axis=0)
        is_similar = (equal_counts > unequal_counts) & (equal_counts >= MIN_KEY_COLUMNS)
        matches[unpaired[is_similar]] = pairs.earlier[is_similar]
    return _Pairs(sample, matches).select(matches != sample)


def _iter_blocks(
    columns: list[_Column], max_count: int, max_matches: int
) -> Iterator[list[_Column]]:
    """Yield up to `max_count` sets of blocking columns, each a cyclic run of `columns`.

    A run is just long enough that a row equals at most `max_matches` others in it by chance.
    """
    for start in subsample_evenly(np.arange(len(columns)), max_count).tolist():
        block = []
        expected_matches = float(columns[0].row_count)
        for column in columns[start:] + columns[:start]:
            block.append(column)
            expected_matches *= column.collision_probability
            if expected_matches <= max_matches:
                break
        yield block


def _find_first_equal(columns: list[_Column]) -> IntArray:
    """Return the position of each row's first equal row in `columns`. NaN equals nothing."""

    def hash_columns(positions: IntArray, indices: Sequence[int], hashes: HashArray) -> HashArray:
        for index in indices:
            values = columns[index].take(positions)
            bits = to_uint64_bits(values)
            is_missing = np.isnan(values)
            bits[is_missing] = ~positions[is_missing].astype(np.uint64)  # unique to the row
            hashes = mix_hashes(hashes, bits)
        return hashes

    return find_first_equal_rows(columns[0].row_count, range(len(columns)), hash_columns)


def _compare_pairs(column: _Column, pairs: _Pairs) -> tuple[BoolArray, BoolArray]:
    """Return which `pairs` are equal in `column`, and which unequal. With NaN they are neither."""
    later, earlier = column.take(pairs.later), column.take(pairs.earlier)
    return later == earlier, (later < earlier) | (later > earlier)


def _mark_unequal(column: _Column, pairs: _Pairs) -> BoolArray:
    """Return which `pairs` have two different, non-missing values in `column`."""
    return _compare_pairs(column, pairs)[1]


def _compute_expected_matches(
    columns: list[_Column], pairs: _Pairs, duplicate_counts: IntArray | int = 1
) -> FloatArray:
    """Return how many rows would by chance have the values that each of `pairs` shares.

    `columns` are assumed independent. Each value counts by its frequency, so a point mass such as
    zero is little evidence. A row's `duplicate_counts` duplicates are left out of the frequencies.
    """
    expected_matches = np.full(len(pairs.later), float(columns[0].row_count))
    for column in columns:
        is_equal, _ = _compare_pairs(column, pairs)
        sorted_values = np.sort(column.take())
        shared = column.take(pairs.later)
        counts = sorted_values.searchsorted(shared, "right") - sorted_values.searchsorted(shared)
        expected_matches[is_equal] *= (counts - duplicate_counts)[is_equal] / column.row_count
    return expected_matches


def _select_improbable(columns: list[_Column], pairs: _Pairs) -> _Pairs:
    """Return the `pairs` whose shared values in `columns` would seldom coincide by chance."""
    return pairs.select(_compute_expected_matches(columns, pairs) <= MAX_EXPECTED_MATCHES)


def _mark_compatible(key: list[_Column], pairs: _Pairs) -> BoolArray:
    """Return which `pairs` differ in no column of `key`, missing values aside."""
    is_compatible = np.ones(len(pairs.later), bool)
    for column in key:
        is_compatible[is_compatible] = ~_mark_unequal(column, pairs.select(is_compatible))
    return is_compatible


def _are_frequent(pairs: _Pairs, labels: IntArray, sample: IntArray) -> bool:
    """Return whether, in some class, enough rows of `sample` are in `pairs` to affect a score."""
    sample_counts = np.bincount(labels[sample])
    pair_counts = np.bincount(labels[pairs.later], minlength=len(sample_counts))
    lower_bounds = np.clip(
        SMALL_CLASS_MIN_DUPLICATE_FRACTION * sample_counts,
        SMALL_CLASS_MIN_PAIR_COUNT,
        MIN_PAIR_COUNT,
    )
    min_counts = np.maximum(MIN_DUPLICATE_FRACTION * sample_counts, lower_bounds)
    return bool((pair_counts >= min_counts).any())


def _have_consistent_labels(pairs: _Pairs, labels: IntArray) -> bool:
    """Return whether `pairs` differ in their `labels` far less often than unrelated rows do."""
    match_probabilities = np.bincount(labels)[labels[pairs.later]] / len(labels)
    expected = (1 - match_probabilities).sum()
    observed = np.count_nonzero(labels[pairs.later] != labels[pairs.earlier])
    is_testable = -np.log(match_probabilities).sum() >= MIN_LABEL_EVIDENCE
    return bool(is_testable and observed <= MAX_LABEL_MISMATCH_RATIO * expected)


def _are_beyond_chance(key: list[_Column], pairs: _Pairs) -> bool:
    """Return whether the median of `pairs` is improbable in the non-redundant columns of `key`."""
    first = _find_first_equal(key)
    duplicate_counts = (np.bincount(first)[first[pairs.later]] - 1).clip(1, MAX_MEAN_GROUP_SIZE)
    # A total adds no evidence to its price and quantity: without it, no more rows are equal.
    max_repeat_count = (1 + DEPENDENCY_TOLERANCE) * _count_repeats(first)
    while len(key) > MIN_KEY_COLUMNS:
        if _count_repeats(_find_first_equal(key[1:])) > max_repeat_count:
            break
        key = key[1:]
    expected_matches = _compute_expected_matches(key, pairs, duplicate_counts)
    return bool(np.median(expected_matches) <= MAX_MEDIAN_EXPECTED_MATCHES)


def _count_repeats(first: IntArray) -> int:
    """Return the number of rows that `first` maps to an earlier row."""
    return int(np.count_nonzero(first != np.arange(len(first))))


def _have_adjacent_rows(key: list[_Column], pairs: _Pairs) -> bool:
    """Return whether many `pairs` have another row within one distinct value in each `key` column.

    Where rows are that dense, some are equal by chance. True duplicates are isolated.
    """
    queries = subsample_evenly(pairs.later, ADJACENCY_SAMPLE_SIZE)
    is_complete = _mark_complete_rows(key)
    windows = [_find_adjacent_values(column, queries, is_complete) for column in key]
    leading_values = key[0].take()  # the first column is the most selective
    adjacent_count = 0
    for query, bounds in zip(queries, np.stack(windows, axis=1), strict=True):
        low, high = bounds[0]
        near = np.flatnonzero((leading_values >= low) & (leading_values <= high))
        is_unequal = np.zeros(len(near), bool)
        for column, (low, high) in zip(key, bounds, strict=True):
            values = column.take(near)
            is_unequal |= _mark_unequal(column, _Pairs(near, np.full(len(near), query)))
            is_inside = np.isnan(low) | ((values >= low) & (values <= high))
            near, is_unequal = near[is_inside], is_unequal[is_inside]
        adjacent_count += bool(is_unequal.any())
    return adjacent_count > MAX_ADJACENT_FRACTION * len(queries)


def _find_adjacent_values(
    column: _Column, positions: IntArray, is_complete: BoolArray
) -> FloatArray:
    """Return the next lower and next higher value of `column` for each of `positions`.

    Only the `is_complete` rows supply values. Both are NaN where the value itself is missing.
    """
    values = column.take(positions)
    distinct_values = find_unique(np.append(column.take()[is_complete], [-np.inf, np.inf]))
    below = distinct_values.take(distinct_values.searchsorted(values) - 1, mode="clip")
    above = distinct_values.take(distinct_values.searchsorted(values, "right"), mode="clip")
    return np.where(np.isnan(values), np.nan, [below, above]).T


def _mark_complete_rows(columns: list[_Column]) -> BoolArray:
    """Return which rows have no missing value in `columns`."""
    is_complete = np.ones(columns[0].row_count, bool)
    for column in columns:
        is_complete &= ~np.isnan(column.take())
    return is_complete


def _link_rows(key: list[_Column], labels: IntArray) -> IntArray:
    """Return, per row, the first position in its connected component of matches in `key`."""

    def find_matches(block: list[_Column]) -> IntArray:
        pairs = _select_improbable(key, _find_compatible_pairs(key, block))
        matches = np.arange(key[0].row_count)
        matches[pairs.later] = pairs.earlier
        return matches

    def merge_components(first: IntArray, matches: IntArray) -> IntArray:
        return find_first_occurrences(to_uint64_bits(link_groups([first + 1, matches + 1])))

    first = merge_components(find_matches(key), _find_first_identical(key, labels))
    if not _mark_complete_rows(key).all():  # a row is found only in blocks where it has every value
        for block in _iter_blocks(key, len(key), max_matches=MAX_ROUNDS_PER_BLOCK // 2):
            first = merge_components(first, find_matches(block))
    return first


def _find_first_identical(key: list[_Column], labels: IntArray) -> IntArray:
    """Return the position of each row's first row with the same label and the same `key` cells.

    This links the duplicates whose key is mostly zeros or missing values, and so is not improbable.
    A row maps to itself if it has no value in `key`, or over `get_max_duplicate_count` such rows.
    """
    hashes = mix_hashes(to_uint64_bits(labels), 0)
    has_value = np.zeros(len(labels), bool)
    for column in key:
        values = column.take()
        is_missing = np.isnan(values)
        hashes = mix_hashes(hashes, to_uint64_bits(np.where(is_missing, np.nan, values)))
        has_value |= ~is_missing
    first = find_first_occurrences(hashes)
    is_linked = has_value & (np.bincount(first)[first] <= get_max_duplicate_count(len(labels)))
    return np.where(is_linked, first, np.arange(len(labels)))


def _find_compatible_pairs(key: list[_Column], block: list[_Column]) -> _Pairs:
    """Pair each row with the first one that equals it in `block` and differs in no `key` column."""
    block_ids = _find_first_equal(block)
    all_positions = np.arange(len(block_ids))
    matches = all_positions.copy()
    unpaired: IntArray = all_positions
    for _ in range(MAX_ROUNDS_PER_BLOCK):
        first_in_block = unpaired[find_first_occurrences(to_uint64_bits(block_ids[unpaired]))]
        pairs = _Pairs(unpaired, first_in_block).select(unpaired != first_in_block)
        is_compatible = _mark_compatible(key, pairs)
        matches[pairs.later[is_compatible]] = pairs.earlier[is_compatible]
        unpaired = pairs.later[~is_compatible]
    return _Pairs(all_positions, matches).select(matches != all_positions)
