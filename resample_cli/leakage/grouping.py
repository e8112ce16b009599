"""Decides which rows must stay in one partition: named groups, entity ids and duplicates."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from resample_cli.io.table import CELL_SAMPLE_SIZE
from resample_cli.leakage.duplicates import find_duplicates, get_max_duplicate_count
from resample_cli.leakage.entity_ids import (
    MAX_NAMED_ID_FRACTION,
    EntityId,
    find_entity_ids,
    select_label_determinants,
)
from resample_cli.leakage.near_duplicates import find_near_duplicates
from resample_cli.runtime.context import compute_block_width, get_context
from resample_cli.runtime.on_disk import ColumnRef, gather_columns
from resample_cli.runtime.warnings import issue_warning
from resample_cli.schema.parsing.cells import renumber_by_appearance
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.type_inference import InferredType
from resample_cli.schema.roles.thresholds import MAX_DISCRETE_VALUES
from resample_cli.schema.roles_file import build_unique_names
from resample_cli.schema.split_columns.groups import read_groups, read_ids
from resample_cli.schema.targets.labels import Labels
from resample_cli.splitting.groups import NO_ID, link_groups
from resample_cli.utils.arrays import IntArray, count_unique_per_row, iter_slices, subsample_evenly
from resample_cli.utils.text import format_list, quote_text

# A number with any separators and a short affix, as in `$1,200`, `3,5` or `70 kg`.
FORMATTED_NUMBER_PATTERN = re.compile(r"\W{0,3}\d[\d.,' ]*(?:[eE][-+]?\d+)? ?\D{0,6}")
MAX_LINKAGE_COLUMNS = 16  # of a wider table, evenly spaced columns are compared


@dataclass(frozen=True)
class Grouping:
    """The rows that a split keeps together, and the entity ids that it does not keep together."""

    column_indices: list[int] = field(
        default_factory=list
    )  # the indices of the group or key columns
    is_inferred: bool = False  # they are ids that determine the label, and no option named them
    is_certain: bool = True  # otherwise only its values suggest an id: it may be a leaking feature
    groups: IntArray | None = None  # the group of each input row
    duplicate_ids: IntArray | None = None  # each input row's first exact or near duplicate
    exact_duplicate_count: int = 0  # the rows that stay with an exact duplicate
    near_duplicate_count: int = 0  # the rows that stay with a near duplicate
    ungrouped_ids: list[EntityId] = field(
        default_factory=list
    )  # these may occur in several partitions

    @property
    def id_column_indices(self) -> list[int]:
        """The indices of the group columns that are certainly not features."""
        return self.column_indices if self.is_certain else []


def read_explicit_grouping(parser: ColumnParser) -> Grouping:
    """Return the grouping that the `key` or `group` option of `parser` names, or an empty one."""
    table, options = parser.table, parser.options
    if options.key is not None:  # the hash of a key keeps its rows together, so it needs no groups
        return Grouping([table.find_column(options.key)])
    column_indices = list(dict.fromkeys(map(table.find_column, options.group)))
    if not column_indices:
        return Grouping()
    return Grouping(column_indices, groups=read_groups(parser, column_indices))


def infer_grouping(parser: ColumnParser, labels: Labels) -> Grouping:
    """Return the grouping that keeps the fit rows of `parser` from leaking across a split.

    It keeps together duplicates, and the rows of an entity id that determines `labels`. If the
    `group`, `key` or `time` option defines the split, entity ids are only listed in `other_ids`.
    """
    table, options, fit_indices = parser.table, parser.options, parser.fit_indices
    explicit = read_explicit_grouping(parser)
    has_explicit_split = bool(explicit.column_indices) or options.time is not None
    features = [
        index for index in parser.profile.feature_indices if index not in explicit.column_indices
    ]
    numeric_names = [*options.number, *filter(None, [options.weight])]
    declared_numeric = set(map(table.find_column, numeric_names))
    id_candidates = [index for index in features if index not in declared_numeric]
    entity_ids = find_entity_ids(parser, id_candidates, labels)
    reported_ids = [
        entity_id
        for entity_id in entity_ids
        if (entity_id.is_named or entity_id.determines_attribute)
        and not parser.profile.has_fractions(entity_id.index)
    ]

    compared = [index for index in features if table.names[index] not in table.index_columns]
    first_duplicates = None
    if entity_ids or not has_explicit_split:
        first_duplicates = find_duplicates(parser, labels, compared)
    distinct_indices = fit_indices
    if first_duplicates is not None:
        distinct_indices = fit_indices[first_duplicates[fit_indices] == fit_indices]
    grouping_ids = select_label_determinants(entity_ids, labels.codes, distinct_indices)

    roles_file = parser.profile.roles_file
    if roles_file and roles_file.entity_id_names is not None:
        reported_ids = _deduplicate_ids([*reported_ids, *grouping_ids])
        grouping_ids = [
            _read_listed_id(parser, entity_ids, name) for name in roles_file.entity_id_names
        ]
    if has_explicit_split:
        all_ids = _deduplicate_ids([*grouping_ids, *reported_ids])
        return replace(explicit, ungrouped_ids=_exclude_columns(all_ids, explicit.column_indices))
    grouping = _group_duplicates(parser, labels, compared, first_duplicates)
    if grouping_ids:
        grouping = _group_by_entity(parser, labels, grouping_ids, grouping)
    return replace(grouping, ungrouped_ids=_exclude_columns(reported_ids, grouping.column_indices))


def _deduplicate_ids(entity_ids: Iterable[EntityId]) -> list[EntityId]:
    """Return one of `entity_ids` per column, in the order of their first occurrence."""
    return list({entity_id.index: entity_id for entity_id in entity_ids}.values())


def _exclude_columns(entity_ids: list[EntityId], column_indices: list[int]) -> list[EntityId]:
    return [entity_id for entity_id in entity_ids if entity_id.index not in column_indices]


def _read_listed_id(parser: ColumnParser, entity_ids: list[EntityId], name: str) -> EntityId:
    """Return the id that the roles file lists as `name`: one of `entity_ids`, or else read anew."""
    names = build_unique_names(parser.table)
    index = names.index(name) if name in names else parser.table.find_column(name)
    for entity_id in entity_ids:
        if entity_id.index == index:
            return entity_id
    return EntityId(index, read_ids(parser.profile, index), is_named=True)


def _group_duplicates(
    parser: ColumnParser,
    labels: Labels,
    column_indices: list[int],
    first_duplicates: IntArray | None,
) -> Grouping:
    """Return the grouping of the rows that are exact or near duplicates in `column_indices`.

    `first_duplicates` is the result of `find_duplicates`. A set of more rows than
    `get_max_duplicate_count` is a frequent case and not one record, so it may be split.
    """
    table, fit_indices = parser.table, parser.fit_indices
    max_count = get_max_duplicate_count(len(fit_indices))
    all_indices = np.arange(len(table))
    grouping = Grouping()
    if first_duplicates is None:
        first_duplicates = all_indices
    else:
        set_sizes = np.bincount(first_duplicates)[first_duplicates]
        is_duplicate = (set_sizes > 1) & (set_sizes <= max_count)
        if is_duplicate.any():
            grouping = Grouping(
                duplicate_ids=np.where(is_duplicate, first_duplicates, all_indices),
                exact_duplicate_count=int(is_duplicate.sum()),
            )

    if parser.options.weight is not None:
        weight_index = table.find_column(parser.options.weight)
        column_indices = [index for index in column_indices if index != weight_index]
    first_near_duplicates = find_near_duplicates(
        _read_high_cardinality_columns(parser, column_indices),
        labels.codes,
        fit_indices[first_duplicates[fit_indices] == fit_indices],
    )
    if first_near_duplicates is None:
        return grouping
    record_ids = first_near_duplicates[first_duplicates]
    is_frequent = np.bincount(record_ids)[record_ids] > max_count
    has_near_duplicate = (np.bincount(first_near_duplicates)[record_ids] > 1) & ~is_frequent
    if not has_near_duplicate.any():
        return grouping
    exact_ids = all_indices if grouping.duplicate_ids is None else grouping.duplicate_ids
    return replace(
        grouping,
        duplicate_ids=np.where(has_near_duplicate, record_ids, exact_ids),
        near_duplicate_count=int(has_near_duplicate.sum()),
    )


def _read_high_cardinality_columns(
    parser: ColumnParser, column_indices: Sequence[int]
) -> list[ColumnRef]:
    """Return the values of the `column_indices` in which to look for near duplicates.

    They have over `MAX_DISCRETE_VALUES` distinct numbers in a sample of `parser`'s fit rows.
    """
    numeric_columns = parser.profile.numeric_columns
    selected = [
        index
        for index in column_indices
        if index not in numeric_columns and _has_many_numbers(parser.sample_strings(index))
    ]
    numeric_indices = [index for index in column_indices if index in numeric_columns]
    sample_indices = subsample_evenly(parser.fit_indices, CELL_SAMPLE_SIZE)
    for block in iter_slices(len(numeric_indices), compute_block_width(CELL_SAMPLE_SIZE)):
        block_columns = [numeric_columns[index].scaled_values for index in numeric_indices[block]]
        sample = np.empty((len(block_columns), len(sample_indices)))
        gather_columns(block_columns, sample_indices, sample)
        has_many_values = count_unique_per_row(sample) > MAX_DISCRETE_VALUES
        selected += np.compress(has_many_values, numeric_indices[block]).tolist()
    column_values = []
    for index in subsample_evenly(np.sort(selected), MAX_LINKAGE_COLUMNS).tolist():
        if index in numeric_columns:
            column_values.append(numeric_columns[index].scaled_values)
        elif (parsed := parser.parse_column(index)).inferred_type is InferredType.NUMBER:
            column_values.append(get_context().store.store_column(parsed.values))
    return column_values


def _has_many_numbers(cells: list[str]) -> bool:
    """Return whether more than `MAX_DISCRETE_VALUES` distinct `cells` look like numbers."""
    number_count = sum(bool(FORMATTED_NUMBER_PATTERN.fullmatch(cell)) for cell in set(cells))
    return number_count > MAX_DISCRETE_VALUES


def _group_by_entity(
    parser: ColumnParser, labels: Labels, entity_ids: list[EntityId], duplicates: Grouping
) -> Grouping:
    """Return the grouping by `entity_ids`, merged with the grouping `duplicates`."""
    entity_ids, codes = _link_entity_ids(parser, labels, entity_ids)
    all_indices = np.arange(len(parser.table))
    duplicate_ids = duplicates.duplicate_ids
    near_duplicate_count = duplicates.near_duplicate_count
    # A row without an id gets a new group, which it shares only with its duplicates.
    new_groups = codes.max() + 1 + (all_indices if duplicate_ids is None else duplicate_ids)
    groups = np.where(codes == NO_ID, new_groups, codes)
    if duplicate_ids is not None:
        if (groups != groups[duplicate_ids]).any():  # a record occurs under a second id
            groups = link_groups([groups, duplicate_ids + 1])
        elif (codes[duplicate_ids != all_indices] != NO_ID).all():
            near_duplicate_count = 0  # the ids alone keep them together
    return Grouping(
        [entity_id.index for entity_id in entity_ids],
        is_inferred=True,
        is_certain=entity_ids[0].is_named,
        groups=renumber_by_appearance(groups, parser.fit_indices)[0],
        near_duplicate_count=near_duplicate_count,
    )


def _link_entity_ids(
    parser: ColumnParser, labels: Labels, entity_ids: list[EntityId]
) -> tuple[list[EntityId], IntArray]:
    """Return the `entity_ids` to split by, and each row's connected component under them.

    If together they link too many labeled rows into one group, this warns and uses the first.
    """
    codes = link_groups([entity_id.codes for entity_id in entity_ids])
    group_sizes = np.bincount(codes[labels.labeled_indices], minlength=2)[NO_ID + 1 :]
    max_group_size = MAX_NAMED_ID_FRACTION * len(labels.labeled_indices)
    if len(entity_ids) == 1 or group_sizes.max() <= max_group_size:
        return entity_ids, codes
    first_name, *other_names = (
        quote_text(parser.table.get_display_name(entity_id.index)) for entity_id in entity_ids
    )
    issue_warning(
        "shared-id",
        f"Like {first_name}, {format_list(other_names)} repeats and determines the label, but no "
        "split keeps them all apart. Scores will be too high unless the model omits such ids.",
    )
    return entity_ids[:1], entity_ids[0].codes
