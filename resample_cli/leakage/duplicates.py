"""Finds duplicate rows: one record that was entered twice, perhaps under another id."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow.compute as pc

from resample_cli.io.strings import is_opaque_type
from resample_cli.io.table import CELL_SAMPLE_SIZE, Table
from resample_cli.leakage.entity_ids import count_label_changes
from resample_cli.schema.identifiers.detection import detect_identifiers
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.row_hashes import hash_rows
from resample_cli.schema.roles.thresholds import NEARLY_UNIQUE_FRACTION
from resample_cli.schema.targets.labels import Labels
from resample_cli.utils.arrays import FloatArray, IntArray, find_unique, subsample_evenly
from resample_cli.utils.hashing import (
    HashArray,
    find_first_equal_rows,
    find_first_occurrences,
    mix_hashes,
    to_uint64_bits,
)

MAX_LABEL_CHANGES = 8  # so many label changes among equal rows may still be label noise
AGREEMENT_SAMPLE_SIZE = 4096  # rows, to estimate how often two rows agree in a column
MAX_TESTED_COLUMNS = 12  # each costs several passes over the rows
MAX_AGREEMENT_PROBABILITY = 0.75  # a column that agrees more often has too few near misses to test
# If this fraction of the rows match in columns with this much collision entropy, then they are
# duplicates, however many near misses there are.
CONCLUSIVE_MATCH_FRACTION = 0.05
CONCLUSIVE_ENTROPY_BITS = 40
# A set of equal rows that exceeds both limits is a frequent case, and not a duplicated record.
MAX_DUPLICATE_COUNT = 20
MAX_DUPLICATE_FRACTION = 0.01


def match_equal_rows(
    table: Table,
    row_indices: IntArray,
    column_indices: Sequence[int],
    load_values: Callable[[int], FloatArray | None] | None = None,
) -> IntArray:
    """Return, for each of `row_indices`, the position in it of the first equal row of `table`.

    Rows are compared in `column_indices`, which is fastest with the most varied column first.
    Cells are compared as stored, unless `load_values(column_index)` returns one number per input
    row. Then "1" equals "1.0", and all missing values are equal.
    """

    def mix_columns(positions: IntArray, batch: Sequence[int], hashes: HashArray) -> HashArray:
        candidate_indices = row_indices[positions]
        if load_values is None:
            return hash_rows(table, candidate_indices, batch, hashes)
        for column_index in batch:
            values = load_values(column_index)
            if values is None:
                hashes = hash_rows(table, candidate_indices, [column_index], hashes)
            else:
                values = np.nan_to_num(values[candidate_indices], nan=np.inf)
                hashes = mix_hashes(hashes, to_uint64_bits(values))
        return hashes

    return find_first_equal_rows(len(row_indices), column_indices, mix_columns)


def find_identical_rows(parser: ColumnParser, column_indices: Sequence[int]) -> IntArray | None:
    """Return, for each input row, the index of the first row that equals it in `column_indices`.

    Only the fit rows of `parser` are compared, and any other row maps to itself. The result is None
    if no two rows are equal.
    """
    table, fit_indices = parser.table, parser.fit_indices

    def estimate_cardinality(index: int) -> int:
        if parser.profile.has_fractions(index):
            return CELL_SAMPLE_SIZE
        if is_opaque_type(table.types[index]):
            return 0
        return len(pc.unique(parser.sample_cells(index)))

    most_varied_first = sorted(column_indices, key=estimate_cardinality, reverse=True)
    positions = match_equal_rows(table, fit_indices, most_varied_first)
    if not column_indices or (positions == np.arange(len(fit_indices))).all():
        return None
    first_indices = np.arange(len(table))
    first_indices[fit_indices] = fit_indices[positions]
    return first_indices


def find_duplicates(
    parser: ColumnParser, labels: Labels, column_indices: Sequence[int]
) -> IntArray | None:
    """Return `find_identical_rows` of `parser` and `column_indices`, ignoring ids and the weight.

    These columns are compared after all if the rows that match without them could match by chance,
    or have unrelated `labels`.
    """
    table, fit_indices, options = parser.table, parser.fit_indices, parser.options
    declared_numeric = set(map(table.find_column, options.number))
    weight_columns = {table.find_column(options.weight)} if options.weight else set()
    identifiers = detect_identifiers(
        parser, [index for index in column_indices if index not in declared_numeric]
    )
    row_id_columns = {
        index for index, identifier in identifiers.items() if identifier.identifies_rows
    }
    # A suspected id may be a feature, so the second attempt ignores only the row ids.
    attempts = [row_id_columns]
    if len(row_id_columns) < len(identifiers):
        attempts.insert(0, set(identifiers))
    for ignored in attempts:
        compared = [
            index
            for index in column_indices
            if index not in ignored and index not in weight_columns
        ]
        if not 0 < len(compared) < len(column_indices):
            continue
        first_indices = find_identical_rows(parser, compared)
        if first_indices is None:
            return None
        record_ids = first_indices[fit_indices]
        if ignored != row_id_columns and not _has_nearly_unique_column(table, record_ids, compared):
            continue
        change_count, expected_under_null = count_label_changes(
            record_ids, labels.codes[fit_indices]
        )
        has_unrelated_labels = change_count > max(expected_under_null / 2, MAX_LABEL_CHANGES)
        if not (has_unrelated_labels or _could_match_by_chance(table, fit_indices, compared)):
            return first_indices
    return find_identical_rows(parser, column_indices)


def get_max_duplicate_count(row_count: int) -> float:
    """Return the size of the largest set of equal rows, among `row_count`, that is one record."""
    return max(MAX_DUPLICATE_COUNT, MAX_DUPLICATE_FRACTION * row_count)


def _has_nearly_unique_column(
    table: Table, first_indices: IntArray, column_indices: Sequence[int]
) -> bool:
    """Return whether one of `column_indices` distinguishes nearly all distinct `first_indices`.

    Without such a column, equal rows under two repeating ids may be two similar entities.
    """
    record_indices = find_unique(first_indices)
    min_distinct_count = NEARLY_UNIQUE_FRACTION * len(record_indices)
    return any(
        len(find_unique(hash_rows(table, record_indices, [index]))) >= min_distinct_count
        for index in column_indices
    )


def _could_match_by_chance(
    table: Table, row_indices: IntArray, column_indices: Sequence[int]
) -> bool:
    """Return whether chance explains the number of `row_indices` that match in `column_indices`.

    A near miss is a pair of rows that differ in one column only. With the frequency of that
    column's values, the near misses give the expected number of chance matches. Unlike a product
    of frequencies, that estimate holds where the other columns depend on each other.
    """
    row_count = len(row_indices)

    def hash_column(index: int) -> HashArray:
        return mix_hashes(hash_rows(table, row_indices, [index]), index)

    # A row's hash is the sum over its columns, so that a subtraction leaves a column out.
    row_hashes = np.zeros(row_count, np.uint64)
    sample_positions = subsample_evenly(np.arange(row_count), AGREEMENT_SAMPLE_SIZE)
    sample_hashes = {}
    for index in column_indices:
        column_hashes = hash_column(index)
        row_hashes += column_hashes
        sample_hashes[index] = column_hashes[sample_positions]
    agreement_probabilities = {
        index: _count_equal_hashes(hashes).mean() / len(hashes)
        for index, hashes in sample_hashes.items()
    }
    match_counts = _count_equal_hashes(row_hashes)
    is_infrequent = match_counts <= get_max_duplicate_count(row_count)
    observed_count = int(np.count_nonzero(is_infrequent & (match_counts > 1)))
    entropy_bits = -np.log2(list(agreement_probabilities.values())).sum()
    if (
        entropy_bits >= CONCLUSIVE_ENTROPY_BITS
        and observed_count >= CONCLUSIVE_MATCH_FRACTION * row_count
    ):
        return False

    testable_columns = [
        index
        for index in column_indices
        if agreement_probabilities[index] <= MAX_AGREEMENT_PROBABILITY
    ] or [index for index in column_indices if agreement_probabilities[index] < 1]
    if not testable_columns or is_infrequent.mean() < 0.5:
        return True
    for index in subsample_evenly(np.array(testable_columns), MAX_TESTED_COLUMNS).tolist():
        column_hashes = hash_column(index)
        # The rows that share a row's value in this column, without matching it in all columns.
        same_value_counts = _count_equal_hashes(column_hashes) - match_counts
        other_value_counts = row_count - same_value_counts - match_counts
        dependents = _find_dependent_columns(index, sample_hashes, row_hashes[sample_positions])
        omitted_hashes = sum(map(hash_column, dependents), column_hashes)
        near_miss_counts = _count_equal_hashes(row_hashes - omitted_hashes) - match_counts
        poisson_rates = near_miss_counts * (same_value_counts + 1) / (other_value_counts + 1)
        expected_under_null = float(-np.expm1(-poisson_rates[is_infrequent]).sum())
        # Allow twice the estimate, plus three standard deviations of a Poisson count.
        if observed_count <= 2 * expected_under_null + 3 * expected_under_null**0.5:
            return True
    return False


def _find_dependent_columns(
    index: int, hashes_by_column: dict[int, HashArray], row_hashes: HashArray
) -> list[int]:
    """Return the columns that the column `index` determines, as an age does the year of birth.

    A column with over half as many distinct values as `row_hashes` determines others trivially,
    and gets an empty list.
    """
    column_hashes = hashes_by_column[index]
    distinct_count = len(find_unique(column_hashes))
    if 2 * distinct_count > len(find_unique(row_hashes)):
        return []
    return [
        other_index
        for other_index, other_hashes in hashes_by_column.items()
        if other_index != index and len(find_unique(column_hashes + other_hashes)) == distinct_count
    ]


def _count_equal_hashes(hashes: HashArray) -> IntArray:
    """Return the number of occurrences of each element of `hashes`, itself included."""
    first_positions = find_first_occurrences(hashes)
    return np.bincount(first_positions)[first_positions]
