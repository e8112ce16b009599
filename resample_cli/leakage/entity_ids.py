"""Finds entity ids, such as a patient's over several visits, and those that determine the label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from resample_cli.io.table import Table
from resample_cli.runtime.context import compute_block_width
from resample_cli.schema.identifiers.detection import detect_identifiers
from resample_cli.schema.identifiers.names import classify_name
from resample_cli.schema.identifiers.values import is_spread_like_ids
from resample_cli.schema.parsing.cells import DEFAULT_NA_VALUES, factorize_cells, mark_missing
from resample_cli.schema.parsing.dates import is_date_text
from resample_cli.schema.parsing.numbers import parse_numbers
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.row_hashes import hash_rows
from resample_cli.schema.profile.type_inference import MAX_SHORT_CELL_LENGTH
from resample_cli.schema.roles.thresholds import MIN_ENTITY_COUNT, MIN_NAMED_ID_COUNT
from resample_cli.schema.split_columns.groups import read_ids
from resample_cli.schema.targets.labels import Labels
from resample_cli.splitting.groups import NO_ID
from resample_cli.utils.arrays import (
    IntArray,
    combine_chunks,
    find_unique,
    iter_slices,
    mark_run_starts,
    subsample_evenly,
)
from resample_cli.utils.hashing import find_repeat_candidates
from resample_cli.utils.numerals import is_integer_text, is_number_text

AFFIXED_NUMBER_PATTERN = re.compile(r"[$€£]?[\d.,]+ ?(%|[a-z]{1,6})?")  # $12, 70 kg

SCREENING_SAMPLE_SIZE = 4000  # rows, divided among the classes
MIN_CLASS_SAMPLE_SIZE = 128  # so that a class shows enough ids
MIN_IDS_PER_CLASS = 3  # with fewer, the column is the label under another name
MAX_LABEL_CHANGE_RATIO = 0.05  # of the changes expected under independence: labels may be wrong
# The label changes that independence must predict. With so many, it gives none at all in at most
# one table of 50 for a named id, and one of 3,000 for an unnamed one.
MIN_EXPECTED_CHANGES_IF_NAMED = 4
MIN_EXPECTED_CHANGES_IF_UNNAMED = 8
# A value on a larger fraction of the rows means "none" or "other", and is no entity.
MAX_NAMED_ID_FRACTION = 1 / 3
MAX_UNNAMED_ID_FRACTION = 0.05
MIN_UNNAMED_REPEAT_FRACTION = 0.5  # of the rows; a feature's values repeat now and then too


@dataclass(frozen=True)
class EntityId:
    """A column that may identify the entity, such as a patient, to which each row belongs."""

    index: int  # of the column
    codes: IntArray  # one per input row, with `NO_ID` for a missing value
    is_named: bool  # its name or its format says that it is an id; otherwise only its values do
    determines_attribute: bool = False  # that shows it to be an id, whatever the labels are

    def compute_shared_fraction(self, train_indices: IntArray, test_indices: IntArray) -> float:
        """Return the fraction of `test_indices` whose id also occurs in `train_indices`."""
        is_in_train = np.bincount(self.codes[train_indices], minlength=self.codes.max() + 1) > 0
        is_in_train[NO_ID] = False
        return float(is_in_train[self.codes[test_indices]].mean())


def find_entity_ids(
    parser: ColumnParser, column_indices: Sequence[int], labels: Labels
) -> list[EntityId]:
    """Return those of `column_indices` that repeat in the fit rows of `parser` and may be ids.

    A column qualifies by its name, by determining another column, or by appearing to determine
    `labels` in a sample.
    """
    table = parser.table
    identifiers = detect_identifiers(parser, column_indices)
    named = {index for index, identifier in identifiers.items() if identifier.is_named_entity}
    with_attribute = {
        index for index, identifier in identifiers.items() if identifier.determines_attribute
    }
    unnamed = []
    for index in column_indices:
        if index in named or pa.types.is_nested(table.types[index]):
            continue
        if index not in identifiers and _has_named_fractional_ids(parser, index):
            named.add(index)
        elif index in identifiers or _may_hold_ids(parser, index):
            unnamed.append(index)

    def has_repeats(index: int) -> bool:
        hashes = hash_rows(table, parser.fit_indices, [index])
        return len(find_repeat_candidates(hashes)) >= MIN_NAMED_ID_COUNT

    candidates = sorted({*named, *with_attribute, *_screen_columns(table, unnamed, labels)})
    return [
        EntityId(
            index,
            codes=read_ids(parser.profile, index),
            is_named=index in named,
            determines_attribute=index in with_attribute,
        )
        for index in filter(has_repeats, candidates)
    ]


def select_label_determinants(
    entity_ids: list[EntityId], labels: IntArray, row_indices: IntArray
) -> list[EntityId]:
    """Return the named `entity_ids` that determine `labels`, coarsest first, or else one unnamed.

    The unnamed one is the coarsest. Only `row_indices` count, which must hold no duplicates.
    """
    determinants = sorted(
        (
            entity_id
            for entity_id in entity_ids
            if _determines_label(entity_id, labels, row_indices)
        ),
        key=lambda entity_id: entity_id.codes.max(),
    )
    return [entity_id for entity_id in determinants if entity_id.is_named] or determinants[:1]


def count_label_changes(ids: IntArray, labels: IntArray) -> tuple[int, float]:
    """Return how often `labels` change between successive rows with equal `ids`.

    The second result is the expected count if the labels are independent of the ids.
    """
    order = np.argsort(ids, kind="stable")
    has_same_id = ~mark_run_starts(ids[order])
    change_count = np.count_nonzero(mark_run_starts(labels[order]) & has_same_id)
    return int(change_count), np.count_nonzero(has_same_id) * _compute_gini_impurity(labels)


def _compute_gini_impurity(labels: IntArray) -> float:
    """Return the probability that two random draws from `labels` differ."""
    return float(1 - np.square(np.bincount(labels) / max(len(labels), 1)).sum())


def _has_named_fractional_ids(parser: ColumnParser, index: int) -> bool:
    """Return whether the column `index` has numbers such as 12.5 under a name such as PATNO.

    The identifier detector rejects those, so they count only if they determine the label.
    """
    return (
        parser.profile.has_fractions(index)
        and classify_name(parser.table.get_display_name(index)).suggests_entity
    )


def _may_hold_ids(parser: ColumnParser, index: int) -> bool:
    """Return whether the column `index` holds integers or short texts, which could be ids."""
    if parser.profile.has_fractions(index):
        return False
    if index in parser.profile.numeric_columns:
        return True
    cells = set(parser.sample_strings(index))
    return bool(cells) and all(map(_may_be_id, cells))


def _may_be_id(cell: str) -> bool:
    """Return whether `cell` is an integer, or a short text that is no quantity or date."""
    if is_integer_text(cell):
        return True
    if is_number_text(cell) or is_date_text(cell) or AFFIXED_NUMBER_PATTERN.fullmatch(cell):
        return False
    return len(cell) <= MAX_SHORT_CELL_LENGTH


def _screen_columns(table: Table, column_indices: list[int], labels: Labels) -> list[int]:
    """Return the `column_indices` that may determine `labels` in a stratified sample of `table`.

    The others need not be read in full.
    """
    if not column_indices:
        return []
    class_sample_size = max(SCREENING_SAMPLE_SIZE // len(labels.names), MIN_CLASS_SAMPLE_SIZE)
    labeled_codes = labels.codes[labels.labeled_indices]
    sorted_by_class = labels.labeled_indices[np.argsort(labeled_codes, kind="stable")]
    indices_per_class = np.split(sorted_by_class, np.cumsum(np.bincount(labeled_codes))[:-1])
    samples = [subsample_evenly(indices, class_sample_size) for indices in indices_per_class]
    sample_indices = np.sort(np.concatenate(samples))
    sample_labels = labels.codes[sample_indices]
    selected = []
    for block in iter_slices(len(column_indices), compute_block_width(len(sample_indices))):
        sample = table.take(sample_indices, column_indices[block])
        for index, cells in zip(column_indices[block], sample.columns, strict=True):
            if _may_determine_label(combine_chunks(cells), sample_labels):
                selected.append(index)
    return selected


def _may_determine_label(cells: pa.Array, labels: IntArray) -> bool:
    """Return whether the sampled `cells` look like ids within which `labels` seldom change."""
    ids, unique_strings = factorize_cells(cells)
    if len(unique_strings) < MIN_ENTITY_COUNT:
        return False
    has_id = ~mark_missing(unique_strings, DEFAULT_NA_VALUES)[ids]
    ids, labels = ids[has_id], labels[has_id]
    change_count, expected_under_null = count_label_changes(ids, labels)
    # This limit is looser than the final one, to allow for sampling noise.
    if change_count > 2 * MAX_LABEL_CHANGE_RATIO * expected_under_null + 2:
        return False
    numbers = parse_numbers(unique_strings, ".", DEFAULT_NA_VALUES)[0][ids]
    if np.isnan(numbers).any():
        return True
    if not is_spread_like_ids(find_unique(numbers)):
        return False
    # Adjacent measurements share a label, as when an age decides it. Adjacent ids do not.
    order = np.argsort(numbers)
    label_per_value = labels[order][mark_run_starts(numbers[order])]
    adjacent_change_count = int(np.count_nonzero(np.diff(label_per_value)))
    expected_under_null = len(label_per_value) * _compute_gini_impurity(label_per_value)
    return adjacent_change_count > expected_under_null / 2


def _determines_label(entity_id: EntityId, labels: IntArray, row_indices: IntArray) -> bool:
    """Return whether, in `row_indices`, `labels` are nearly constant within each `entity_id`.

    An id that is known only by its values needs more evidence than a named one.
    """
    row_indices = row_indices[entity_id.codes[row_indices] != NO_ID]
    ids, labels = entity_id.codes[row_indices], labels[row_indices]
    rows_per_id = np.bincount(ids, minlength=1)
    is_named = entity_id.is_named
    min_id_count = MIN_NAMED_ID_COUNT if is_named else MIN_ENTITY_COUNT
    class_count = len(find_unique(labels))
    if np.count_nonzero(rows_per_id) < max(min_id_count, MIN_IDS_PER_CLASS * class_count):
        return False
    max_id_fraction = MAX_NAMED_ID_FRACTION if is_named else MAX_UNNAMED_ID_FRACTION
    if rows_per_id.max() > len(row_indices) * max_id_fraction:
        return False
    if not is_named:
        is_repeated = rows_per_id[ids] > 1
        if is_repeated.mean() < MIN_UNNAMED_REPEAT_FRACTION:
            return False
        if len(find_unique(labels[is_repeated])) < 2:
            return False
        # Shuffle, since in a file that is sorted by label any column has few label changes.
        permutation = np.random.default_rng(0).permutation(len(ids))
        ids, labels = ids[permutation], labels[permutation]
    change_count, expected_under_null = count_label_changes(ids, labels)
    min_expected = MIN_EXPECTED_CHANGES_IF_NAMED if is_named else MIN_EXPECTED_CHANGES_IF_UNNAMED
    return (
        expected_under_null >= min_expected
        and change_count <= MAX_LABEL_CHANGE_RATIO * expected_under_null
    )
