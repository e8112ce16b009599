"""Encodes the columns that divide rows into groups, subgroups or strata."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from resample_cli.exceptions import DataError
from resample_cli.messages import MessageLike, Parameter
from resample_cli.schema.parsing.cells import (
    DEFAULT_NA_VALUES,
    mark_missing,
    quote_column_name,
    renumber_by_appearance,
    require_flat_column,
)
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.profile import NEGATION_PREFIX, TableProfile
from resample_cli.schema.profile.type_inference import InferredType, is_mostly_distinct
from resample_cli.splitting.groups import NO_ID, link_groups
from resample_cli.utils.arrays import IntArray, has_string_values, to_arrow, to_numpy
from resample_cli.utils.text import format_list, quote_text

# Numbers or dates with more unique values are continuous, and are stratified by their deciles.
MAX_NUMERIC_STRATUM_COUNT = 20
# A column with more categories is probably an id, whose strata are too small to divide.
MAX_STRATUM_COUNT = 1000
# Rows without a group stay together, so from this fraction on they would dominate one partition.
MAX_MISSING_FRACTION = 0.5
# The limit if no id repeats. Merged cells look like that: only a group's first row has its id.
MAX_MISSING_FRACTION_WITHOUT_REPEATS = 0.2
BLANK_NA_VALUES = frozenset({""})  # for a column in which NA may be a name, as of a region


def read_ids(
    profile: TableProfile, column_index: int, default_na_values: frozenset[str] = DEFAULT_NA_VALUES
) -> IntArray:
    """Return an integer id for each row's value in the column `column_index`.

    `1` and `1.0` get the same id. A missing value gets `NO_ID`: that is any of
    `default_na_values`, as adjusted by the option `missing`.
    """
    codes, unique_strings = profile.factorize_column(column_index)
    normalized = pc.replace_substring_regex(unique_strings, r"^(-?\d+)\.0*$", r"\1")
    merged_codes = to_numpy(pc.dictionary_encode(normalized).indices)
    na_values = profile.get_na_values(column_index, default_na_values)
    ids: IntArray = np.where(mark_missing(unique_strings, na_values), NO_ID, merged_codes + 1)
    return ids[codes]


def read_groups(parser: ColumnParser, column_indices: Sequence[int]) -> IntArray:
    """Return each row's group. Rows that share an id in any of `column_indices` are in one group.

    All rows without any id form one group, because they might belong together.
    """
    table = parser.table
    column_ids = []
    for index in column_indices:
        # A typed file has nulls for missing values, so the text NA is an id that links its rows.
        is_typed_text = table.is_typed and has_string_values(table.types[index])
        is_na_an_id = is_typed_text and len(column_indices) > 1
        na_values = BLANK_NA_VALUES if is_na_an_id else DEFAULT_NA_VALUES
        column_ids.append(read_ids(parser.profile, index, na_values))
    groups = link_groups(column_ids)
    if parser.options.group:
        _require_group_values(parser, dict(zip(column_indices, column_ids, strict=True)), groups)
    return renumber_by_appearance(groups, parser.fit_indices)[0]


def _require_group_values(
    parser: ColumnParser, ids_by_column: dict[int, IntArray], groups: IntArray
) -> None:
    """Refuse a group column with too many missing values to keep each group in one partition.

    A sparse column may still link the groups of another column, if its values repeat.
    """
    rows = parser.fit_indices
    is_mostly_ungrouped = np.mean(groups[rows] == NO_ID) >= MAX_MISSING_FRACTION
    for column_index, ids in ids_by_column.items():
        missing_rows = rows[ids[rows] == NO_ID]
        has_repeats = (np.bincount(ids[rows])[NO_ID + 1 :] > 1).any()
        is_sparse = len(missing_rows) >= MAX_MISSING_FRACTION_WITHOUT_REPEATS * len(rows)
        if is_mostly_ungrouped or (is_sparse and not has_repeats):
            raise _build_missing_groups_error(parser, column_index, missing_rows)


def _build_missing_groups_error(
    parser: ColumnParser, column_index: int, missing_rows: IntArray
) -> DataError:
    """Return the error for the group column `column_index`, which has no id at `missing_rows`."""
    name = parser.table.get_display_name(column_index)
    codes, unique_strings = parser.profile.factorize_column(column_index)
    missing_strings = unique_strings.take(to_arrow(np.unique(codes[missing_rows]))).to_pylist()
    message: MessageLike = (
        t"The {Parameter('group')} column {quote_text(name)} is missing in {len(missing_rows):,} "
        t"of {len(parser.fit_indices):,} rows, so it cannot keep each group's rows together. Give "
        t"every row its group (in a workbook, unmerge the cells and fill down), or use another "
        t"column."
    )
    if na_values := list(filter(None, missing_strings)):
        remedy = Parameter("missing", f"{name}={NEGATION_PREFIX}{na_values[0]}")
        message = (
            t"{message} It holds {format_list(map(quote_text, na_values))}: for a group of that "
            t"name, pass {remedy}."
        )
    return DataError(message)


def find_subgroups(
    profile: TableProfile, column_indices: Sequence[int], row_indices: IntArray
) -> dict[tuple[str, ...], IntArray]:
    """Return the positions in `row_indices` of each combination of values in `column_indices`.

    The combinations are in order of first appearance. All missing values count as the empty
    string, and NA is an ordinary value.
    """
    ids = np.array(
        [read_ids(profile, index, BLANK_NA_VALUES)[row_indices] for index in column_indices]
    )
    order = np.lexsort(ids)
    run_starts = np.flatnonzero((np.diff(ids[:, order], prepend=-1) != 0).any(axis=0))
    subgroups = sorted(np.split(order, run_starts[1:]), key=lambda positions: positions[0])
    first_positions = np.array([positions[0] for positions in subgroups])
    values_by_column = []
    for index, column_ids in zip(column_indices, ids, strict=True):
        codes, unique_strings = profile.factorize_column(index)
        strings = unique_strings.take(to_arrow(codes[row_indices[first_positions]])).to_pylist()
        is_missing = column_ids[first_positions] == NO_ID
        values_by_column.append(
            ["" if is_missing[number] else string for number, string in enumerate(strings)]
        )
    return dict(zip(zip(*values_by_column, strict=True), subgroups, strict=True))


def read_strata(parser: ColumnParser, column_indices: Sequence[int]) -> IntArray:
    """Return each row's stratum: one code for each combination of values in `column_indices`."""
    strata = _read_column_strata(parser, column_indices[0])
    for index in column_indices[1:]:
        column_strata = _read_column_strata(parser, index)
        combinations = strata * (column_strata.max() + 1) + column_strata
        strata = np.unique(combinations, return_inverse=True)[1]
    return strata


def _read_column_strata(parser: ColumnParser, column_index: int) -> IntArray:
    """Return each row's category in the column `column_index`, or its decile if continuous."""
    rows = parser.fit_indices
    require_flat_column(parser.table, column_index)
    parsed = parser.parse_column(column_index)
    values = parsed.values  # empty for free text and binary data
    unique_count = len(np.unique(values[rows])) if len(values) else len(rows)
    is_ordered = parsed.inferred_type in (InferredType.NUMBER, InferredType.DATE)
    if is_ordered and unique_count > MAX_NUMERIC_STRATUM_COUNT:
        deciles = np.nanquantile(values[rows], np.arange(1, 10) / 10)
        # NaN sorts after infinity, so missing values get a stratum to themselves.
        return np.searchsorted(np.append(deciles, np.inf), values)
    if (
        not len(values)
        or unique_count > MAX_STRATUM_COUNT
        or is_mostly_distinct(unique_count, len(rows))
    ):
        raise DataError(
            t"Column {quote_column_name(parser.table, column_index)} has too many values to "
            t"stratify by. Give {Parameter('stratify')} a categorical column, or keep the rows of "
            t"each id together with {Parameter('group')}."
        )
    return np.searchsorted(np.unique(values[rows]), values)
