"""Tests of functional dependency: whether rows with an equal determinant agree in a dependent.

- `determines_exactly` allows no exception. It confirms a candidate on all rows.
- `AttributeSample` asks whether a possible entity id determines any other column, before the
  columns have roles.
- `DependencyFinder` finds all approximate dependents of a fitted column, such as the latitude of a
  zip code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from resample_cli.runtime.context import compute_block_width
from resample_cli.schema.parsing.cells import factorize_cells
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.row_hashes import hash_rows
from resample_cli.schema.roles import thresholds
from resample_cli.schema.roles.column import (
    Column,
    FeatureColumn,
    NumberColumn,
    Role,
    gather_scaled_values,
)
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    combine_chunks,
    find_unique,
    has_string_values,
    iter_slices,
    mark_run_starts,
    subsample_evenly,
)


def determines_exactly(codes: IntArray, values: FloatArray, min_rows_per_code: float = 0) -> bool:
    """Return whether all rows with the same one of the non-negative `codes` have equal `values`.

    Rows with a missing value are ignored. The others must average `min_rows_per_code` per code,
    since codes that never repeat determine anything.
    """
    is_present = ~np.isnan(values)
    codes, values = codes[is_present], values[is_present]
    value_by_code = np.full(codes.max(initial=0) + 1, np.nan)
    value_by_code[codes] = values
    code_count = np.count_nonzero(~np.isnan(value_by_code))
    has_enough_rows = len(codes) >= min_rows_per_code * code_count
    return bool(has_enough_rows and (value_by_code[codes] == values).all())


@dataclass(frozen=True)
class AttributeSample:
    """The leading fit rows of the columns that could be an entity's attributes, such as its age."""

    column_indices: IntArray
    values: FloatArray  # one matrix row per column: its numbers, or else its category codes

    @classmethod
    def from_parser(cls, parser: ColumnParser) -> AttributeSample:
        """Return the sample of the numeric and text columns of `parser` that no option claims."""
        table, profile, options = parser.table, parser.profile, parser.options
        claimed = [*options.number, *options.group, *filter(None, [options.key, options.weight])]
        excluded = set(map(table.find_column, claimed))
        column_indices = [
            index
            for index in profile.feature_indices
            if index not in excluded
            and (index in profile.numeric_columns or has_string_values(table.types[index]))
        ][: thresholds.MAX_ATTRIBUTE_COLUMNS]
        row_indices = parser.fit_indices[: thresholds.ID_SAMPLE_SIZE]
        values = np.empty((len(column_indices), len(row_indices)))
        for position, index in enumerate(column_indices):
            if numeric_column := profile.numeric_columns.get(index):
                values[position] = np.nan_to_num(numeric_column.scaled_values.take(row_indices))
            else:
                cells = combine_chunks(table.take(row_indices, [index]).column(0))
                values[position] = factorize_cells(cells)[0]
        return cls(np.array(column_indices, int), values)

    def has_dependent(self, id_column_index: int, ids: FloatArray, has_runs: bool) -> bool:
        """Return whether `ids`, one per fit row, determine a column other than `id_column_index`.

        `has_runs` says that equal ids are in consecutive rows. That is evidence in itself, so then
        a dependent with any number of distinct values counts.
        """
        ids = ids[: thresholds.ID_SAMPLE_SIZE]
        order = np.argsort(ids, kind="stable")[: np.count_nonzero(~np.isnan(ids))]  # NaN is last
        is_new_id = mark_run_starts(ids[order])
        repeats = subsample_evenly(np.flatnonzero(~is_new_id), thresholds.SCREENING_PAIR_COUNT)
        if not len(repeats):
            return False
        differs = self.values[:, order[repeats]] != self.values[:, order[repeats - 1]]
        # The limit is doubled, to allow for the noise of so few pairs.
        passes_screening = differs.mean(axis=1) <= 2 * thresholds.MAX_ATTRIBUTE_VIOLATION_FRACTION
        candidates = list(self.values[(self.column_indices != id_column_index) & passes_screening])
        if not has_runs:  # a text may be the number in words, and a binary column its parity
            max_count = thresholds.MAX_ATTRIBUTE_DISTINCT_FRACTION * is_new_id.sum()
            candidates = [
                attribute
                for attribute in candidates
                if thresholds.MIN_ID_DISTINCT_COUNT <= len(find_unique(attribute)) < max_count
            ]
        return any(_varies_only_between_ids(values[order], is_new_id) for values in candidates)


def _varies_only_between_ids(attribute: FloatArray, is_new_id: BoolArray) -> bool:
    """Return whether `attribute`, sorted by id, seldom changes except where `is_new_id`.

    It must both rise and fall from id to id, since the bins of a numeric feature would only rise.
    """
    steps = np.diff(attribute[is_new_id])
    turn_count = min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    violation_count = np.count_nonzero(mark_run_starts(attribute) & ~is_new_id)
    return bool(
        violation_count <= thresholds.MAX_ATTRIBUTE_VIOLATION_FRACTION * turn_count
        and turn_count >= thresholds.MIN_ATTRIBUTE_TURN_FRACTION * is_new_id.sum()
    )


class DependencyFinder:
    """Finds dependents on one seeded sample of the fit rows of `parser`.

    A column is a dependent if pairs of rows with an equal determinant agree in it far more often
    than random pairs do. Rows that are equal in `feature_columns` are duplicates, and no evidence.
    """

    def __init__(self, feature_columns: Sequence[FeatureColumn], parser: ColumnParser) -> None:
        self._parser = parser
        positions = subsample_evenly(
            np.arange(len(feature_columns)), thresholds.DUPLICATE_COLUMN_SAMPLE_SIZE
        )
        self._compared_columns = [feature_columns[position] for position in positions]

    def find_dependents(
        self, determinant: Column, candidates: list[FeatureColumn]
    ) -> list[FeatureColumn]:
        """Return the `candidates` that `determinant` determines, exactly or approximately."""
        pairs, distinct_count = self._find_equal_pairs(determinant)
        # A few well-separated groups are ordinary in measurements, so they must agree exactly.
        must_be_exact = distinct_count <= thresholds.MAX_DISCRETE_VALUES
        if must_be_exact:
            candidates = [column for column in candidates if column.role is not Role.CONTINUOUS]
        sample_size = len(self._sample_indices)
        sampled_fraction = sample_size / len(self._parser.fit_indices)
        min_pair_count = thresholds.MIN_REPEATED_FRACTION * sampled_fraction * sample_size
        has_enough_pairs = len(pairs) >= max(min_pair_count, thresholds.MIN_EXPECTED_DISAGREEMENTS)
        if not (candidates and has_enough_pairs):
            return []

        pair_positions = np.arange(len(pairs))
        screening_pairs = pairs[subsample_evenly(pair_positions, thresholds.SCREENING_PAIR_COUNT)]
        test_pairs = pairs[subsample_evenly(pair_positions, thresholds.TEST_PAIR_COUNT)]
        is_frequent = sample_size >= thresholds.MIN_ROWS_PER_CATEGORY * distinct_count
        if not (determinant.role is Role.CATEGORY and is_frequent):
            screening_pairs = self._drop_duplicates(screening_pairs)
            test_pairs = self._drop_duplicates(test_pairs)
        pairs_per_test_pair = max(len(pairs) / thresholds.TEST_PAIR_COUNT, 1)
        if len(test_pairs) * pairs_per_test_pair < min_pair_count:
            return []

        observed, expected = _count_disagreements(candidates, screening_pairs)
        max_ratio = 0 if must_be_exact else thresholds.MAX_SCREENING_RATIO
        candidates = list(compress(candidates, observed <= max_ratio * expected))
        observed, expected = _count_disagreements(candidates, test_pairs)
        max_ratio = 0 if must_be_exact else thresholds.MAX_DISAGREEMENT_RATIO
        is_testable = expected >= thresholds.MIN_EXPECTED_DISAGREEMENTS
        return list(compress(candidates, (observed <= max_ratio * expected) & is_testable))

    @cached_property
    def _sample_indices(self) -> IntArray:
        """Rows in random order, since adjacent rows of a time series agree without a dependency."""
        fit_indices = self._parser.fit_indices
        sample_size = min(len(fit_indices), thresholds.DEPENDENCY_SAMPLE_SIZE)
        return np.random.default_rng(0).choice(fit_indices, sample_size, replace=False)

    def _find_equal_pairs(self, determinant: Column) -> tuple[IntArray, int]:
        """Return pairs of rows with an equal `determinant`, and its number of distinct values."""
        row_indices = self._sample_indices
        if isinstance(determinant, FeatureColumn):
            keys = determinant.values.take(row_indices)
        else:  # a passthrough column stores no values, so hash its cells in file order
            order = np.argsort(row_indices)
            keys = np.empty(len(order), np.uint64)
            keys[order] = hash_rows(self._parser.table, row_indices[order], [determinant.index])
        is_present = ~np.isnan(keys)
        _, codes, counts = np.unique(keys[is_present], return_inverse=True, return_counts=True)
        order = np.argsort(codes, kind="stable")
        row_indices, codes = row_indices[is_present][order], codes[order]
        is_repeat = ~mark_run_starts(codes)
        if len(counts) > thresholds.MAX_DISCRETE_VALUES:
            is_repeat &= codes != counts.argmax()  # the mode often means missing or "other"
        repeats = np.flatnonzero(is_repeat)
        return np.column_stack([row_indices[repeats - 1], row_indices[repeats]]), len(counts)

    def _drop_duplicates(self, pairs: IntArray) -> IntArray:
        """Return the `pairs` of rows that differ in some feature."""
        differs: BoolArray = (_compute_differences(self._compared_columns, pairs) > 0).any(axis=0)
        return pairs[differs]


def _count_disagreements(
    columns: list[FeatureColumn], pairs: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return how many `pairs` disagree in each of `columns`, and how many random pairs would."""
    observed, expected = np.zeros((2, len(columns)))
    if not len(pairs):
        return observed, expected
    random_pairs = np.random.default_rng(0).permutation(pairs.ravel()).reshape(pairs.shape)
    for block in iter_slices(len(columns), compute_block_width(pairs.size)):
        differences = _compute_differences(columns[block], pairs)
        baseline = _compute_differences(columns[block], random_pairs)
        tolerances = _compute_tolerances(columns[block], baseline)[:, None]
        observed[block] = np.count_nonzero(differences > tolerances, axis=1)
        baseline_rates = (baseline > tolerances).sum(axis=1) / _count_present(baseline).clip(1)
        expected[block] = baseline_rates * _count_present(differences)
    return observed, expected


def _compute_differences(columns: Sequence[FeatureColumn], pairs: IntArray) -> FloatArray:
    """Return the absolute difference per column and pair of rows, or NaN if a value is missing."""
    values = gather_scaled_values(columns, pairs.ravel())
    differences: FloatArray = np.abs(values[:, ::2] - values[:, 1::2])
    return differences


def _compute_tolerances(columns: Sequence[FeatureColumn], baseline: FloatArray) -> FloatArray:
    """Return the largest difference at which two values agree, for each of `columns`.

    It is a fraction of the median `baseline` difference in a continuous column, and else 0.
    """
    medians = np.sort(baseline, axis=1)[np.arange(len(columns)), _count_present(baseline) // 2]
    is_continuous = [
        isinstance(column, NumberColumn) and column.role is Role.CONTINUOUS for column in columns
    ]
    return np.where(is_continuous, thresholds.AGREEMENT_TOLERANCE * medians, 0)


def _count_present(values: FloatArray) -> IntArray:
    """Return the number of non-missing entries in each row of `values`."""
    counts: IntArray = np.count_nonzero(~np.isnan(values), axis=1)
    return counts
