"""Fits each feature column on the train rows: its statistics, then its role, then its values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from resample_cli.exceptions import DataError, UsageError
from resample_cli.messages import Parameter
from resample_cli.options.table import WEIGHT_COLUMN_NAME
from resample_cli.runtime.budget import BYTES_PER_CELL
from resample_cli.runtime.context import compute_block_width, get_context
from resample_cli.runtime.store import SpillStore
from resample_cli.runtime.warnings import issue_warning
from resample_cli.schema.feature_schema import FeatureSchema
from resample_cli.schema.identifiers.names import is_id_name
from resample_cli.schema.parsing.cells import renumber_by_appearance
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.type_inference import (
    InferredType,
    ParsedColumn,
    is_mostly_distinct,
)
from resample_cli.schema.roles.column import (
    CategoryColumn,
    Column,
    FeatureColumn,
    NumberColumn,
    Role,
    RoleAssignment,
)
from resample_cli.schema.roles.dependent_columns import assign_determinants
from resample_cli.schema.roles.rules import EMPTY_REASON, FREE_TEXT_REASON, infer_role
from resample_cli.schema.roles.sentinels import drop_disabled_sentinels, find_sentinels
from resample_cli.schema.roles.statistics import (
    ColumnStatistics,
    compute_column_statistics,
    compute_numeric_statistics,
)
from resample_cli.schema.roles_file import RoleOverride, build_unique_names
from resample_cli.utils.arrays import find_unique, is_float_list_type, iter_runs
from resample_cli.utils.text import quote_text
lazy from resample_cli.schema.roles.vectors import fit_vector_column

# The role that each option gives to the columns that it names.
ROLE_BY_OPTION = {
    "carry": RoleAssignment(Role.PASSTHROUGH, "declared passthrough", is_forced=True),
    "category": RoleAssignment(Role.CATEGORY, "declared categorical", is_forced=True),
    "number": RoleAssignment(Role.CONTINUOUS, "declared numeric", is_forced=True),
}
# The types that a column may have for a scalar role in the roles file.
ALLOWED_TYPES_BY_ROLE = {
    Role.CONTINUOUS: [InferredType.NUMBER],
    Role.DISCRETE: [InferredType.NUMBER, InferredType.DATE],
    Role.CATEGORY: [InferredType.NUMBER, InferredType.DATE, InferredType.TEXT],
}


def fit_schema(parser: ColumnParser, id_column_indices: Sequence[int]) -> FeatureSchema:
    """Return the schema of all columns but the target, fitted on the fit rows of `parser`.

    The columns at `id_column_indices` define the split's groups, and are passthrough by default.
    """
    table, roles_file = parser.table, parser.profile.roles_file
    get_context().start_stage("Reading the columns")
    declared_roles = _collect_option_roles(parser)
    _add_implied_roles(declared_roles, parser, id_column_indices)
    overrides: dict[int, RoleOverride] = {}
    for index, override in (roles_file.overrides if roles_file else {}).items():
        if override.is_forced:
            assignment = RoleAssignment(Role(override.role), override.reason, is_forced=True)
            declared_roles.setdefault(index, assignment)
        elif index not in declared_roles:
            overrides[index] = override
    columns = _ColumnFitter(parser, get_context().store, declared_roles, overrides).fit_features()

    subgroup_indices = set(map(table.find_column, parser.options.by))
    for position, column in enumerate(columns):
        if column.index in subgroup_indices and column.role is Role.CONTINUOUS:
            columns[position] = replace(column, role=Role.DISCRETE, reason="defines the subgroups")
    if roles_file:
        columns = _apply_listed_determinants(columns, overrides, build_unique_names(table))
    else:
        columns = assign_determinants(columns, set(declared_roles), parser)
    return FeatureSchema.from_columns(columns, parser)


def fit_regression_target(parser: ColumnParser, index: int) -> NumberColumn | None:
    """Return the target column `index` fitted by `parser`, or None if it cannot be interpolated."""
    declared_roles = {index: RoleAssignment(Role.CONTINUOUS, "the target", is_forced=True)}
    column = _ColumnFitter(parser, get_context().store, declared_roles, {}).fit_column(index)
    if not (isinstance(column, NumberColumn) and column.role is Role.CONTINUOUS):
        return None
    return replace(column, is_forced=False)


def _apply_listed_determinants(
    columns: list[Column], overrides: dict[int, RoleOverride], names: list[str]
) -> list[Column]:
    """Return `columns` with the determinants that `overrides` name. `names` are the table's."""
    index_by_name = {name: index for index, name in enumerate(names)}
    determinant_by_index = {
        index: index_by_name[override.determinant_name]
        for index, override in overrides.items()
        if override.determinant_name
    }
    return [
        replace(column, determinant_index=determinant_by_index.get(column.index))
        if isinstance(column, FeatureColumn)
        else column
        for column in columns
    ]


@dataclass(frozen=True)
class _ColumnFitter:
    """Fits columns on the fit rows of `parser`, and keeps their values in `store`."""

    parser: ColumnParser
    store: SpillStore
    declared_roles: dict[int, RoleAssignment]  # by options, file metadata or `forced` entries
    overrides: dict[int, RoleOverride]  # the roles file's entries for the other columns

    def fit_features(self) -> list[Column]:
        """Return every column but the target, fitted in parallel, in the order of the table."""
        table = self.parser.table
        indices = self.parser.profile.feature_indices
        # Adjacent numeric columns of one type share a key, and so a block. Any other is alone.
        keys = (
            table.types[index] if self._can_share_block(index) else (index,) for index in indices
        )
        block_width = compute_block_width(len(table))
        blocks = [indices[run] for _, run in iter_runs(keys, block_width)]
        block_bytes = BYTES_PER_CELL * len(table) * block_width
        return [*columns for columns in get_context().map(self._fit_block, blocks, block_bytes)]

    def _can_share_block(self, index: int) -> bool:
        return index in self.parser.profile.numeric_columns and index not in self.declared_roles

    def _fit_block(self, indices: Sequence[int]) -> list[Column]:
        """Return the columns `indices`, fitted from shared statistics where that is possible."""
        if self.overrides or not self._can_share_block(indices[0]):
            return list(map(self.fit_column, indices))
        block_statistics = compute_numeric_statistics(self.parser, indices)
        return [
            self.fit_column(index) if statistics is None else self._build_column(statistics, None)
            for index, statistics in zip(indices, block_statistics, strict=True)
        ]

    def fit_column(self, index: int) -> Column:
        """Parse the column `index` on its own, and return it fitted."""
        name = self.parser.table.get_display_name(index)
        dtype = self.parser.table.types[index]
        declared = self.declared_roles.get(index)
        override = self.overrides.get(index)
        if override:
            declared = RoleAssignment(Role(override.role), override.reason)
        if declared and declared.role is Role.PASSTHROUGH:
            return Column(index, name, *declared)

        if override:
            may_be_vector = override.role == Role.VECTOR
        else:
            may_be_vector = declared is None or declared.role is not Role.CATEGORY
        if may_be_vector and is_float_list_type(dtype):
            vector_column = fit_vector_column(self.parser, self.store, index)
            if vector_column:
                return vector_column

        if declared is None:
            parsed = self.parser.parse_column(index)
        elif override:
            parsed = _parse_for_listed_role(self.parser, index, declared.role)
        else:
            parsed = _parse_for_declared_role(self.parser, index, declared.role)
        if parsed.inferred_type is InferredType.OPAQUE:
            return Column(index, name, Role.PASSTHROUGH, "nested or binary", is_unusable=True)
        if parsed.inferred_type is InferredType.FREE_TEXT:
            return Column(index, name, Role.PASSTHROUGH, FREE_TEXT_REASON, is_unusable=True)
        if parsed.warning and not (parsed.inferred_type is InferredType.TEXT and is_id_name(name)):
            issue_warning("column-reading", parsed.warning)
        is_number = parsed.inferred_type is InferredType.NUMBER
        can_interpolate = is_number and not pa.types.is_dictionary(dtype)
        if declared and declared.role is Role.CONTINUOUS and not can_interpolate:
            declared = declared._replace(role=Role.DISCRETE)
        return self._build_column(compute_column_statistics(self.parser, index, parsed), declared)

    def _build_column(
        self, statistics: ColumnStatistics, declared: RoleAssignment | None
    ) -> Column:
        """Return the column with `statistics`, in the role `declared` or else an inferred one."""
        index, name = statistics.index, statistics.name
        assignment = infer_role(statistics, declared)
        if assignment.role is Role.PASSTHROUGH:
            return Column(
                index,
                name,
                *assignment,
                missing_count=statistics.missing_count,
                decimal_separator=statistics.decimal_separator,
                is_unusable=assignment.reason == FREE_TEXT_REASON and not is_id_name(name),
            )
        if assignment.role is Role.CATEGORY:
            return self._build_category_column(statistics, assignment)
        sentinels = self._select_sentinels(statistics, assignment)
        if not sentinels:
            return self._build_number_column(statistics, assignment)
        masked = statistics.mask_values(sentinels)
        if not masked.present_count:
            return Column(
                index, name, Role.PASSTHROUGH, EMPTY_REASON, missing_count=masked.missing_count
            )
        return replace(self._build_number_column(masked, assignment), sentinels=sentinels)

    def _select_sentinels(
        self, statistics: ColumnStatistics, assignment: RoleAssignment
    ) -> Sequence[float]:
        """Return a column's sentinels: those in the roles file, or else those that are detected."""
        if assignment.is_forced or statistics.inferred_type is InferredType.DATE:
            return []
        override = self.overrides.get(statistics.index)
        sentinels = override.sentinels if override else find_sentinels(statistics)
        return drop_disabled_sentinels(sentinels, self.parser.profile, statistics.index)

    def _build_category_column(
        self, statistics: ColumnStatistics, assignment: RoleAssignment
    ) -> CategoryColumn:
        """Return the column with `statistics` as codes. Missing values form one category."""
        fit_indices = self.parser.fit_indices
        values = statistics.scaled_values.load_all()
        if statistics.inferred_type is InferredType.TEXT:
            codes = np.nan_to_num(values + 1, nan=0).astype(np.int64)
        else:  # NaN sorts last
            codes = np.searchsorted(find_unique(values[~np.isnan(values)]), values)
        codes, category_count = renumber_by_appearance(codes, fit_indices)
        stored_codes = self.store.store_column(codes)
        as_number = category_values = None
        if statistics.inferred_type is InferredType.NUMBER and not assignment.is_forced:
            as_number = self._build_number_column(statistics, assignment)
            category_values = np.empty(category_count)
            category_values[codes[fit_indices]] = values[fit_indices]
        return CategoryColumn(
            statistics.index,
            statistics.name,
            *assignment,
            missing_count=statistics.missing_count,
            decimal_separator=statistics.decimal_separator,
            values=stored_codes,
            category_count=category_count,
            numeric_view=as_number,
            category_values=category_values,
        )

    def _build_number_column(
        self, statistics: ColumnStatistics, assignment: RoleAssignment
    ) -> NumberColumn:
        """Return the column with `statistics` as numbers, with its center and scale."""
        median, deviation = statistics.block.medians_and_deviations[statistics.block_position]
        is_standardized = (
            self.parser.options.scale == "standard" and statistics.high > statistics.low
        )
        values = statistics.scaled_values
        profiled = self.parser.profile.numeric_columns.get(statistics.index)
        if profiled is None or profiled.scaled_values is not values:  # else it is stored already
            values = self.store.store_column(values.load_all())
        return NumberColumn(
            statistics.index,
            statistics.name,
            *assignment,
            missing_count=statistics.missing_count,
            decimal_separator=statistics.decimal_separator,
            values=values,
            low=statistics.low,
            high=statistics.high,
            median=median,
            scale=deviation if is_standardized else statistics.scale_factor,
            decimal_places=statistics.decimal_places,
            affix=statistics.affix,
            is_date=statistics.inferred_type is InferredType.DATE,
        )


def _parse_for_declared_role(parser: ColumnParser, index: int, role: Role) -> ParsedColumn:
    """Parse the column `index` as numbers if `role` is continuous, and else as categories."""
    as_number = role is Role.CONTINUOUS
    parsed = parser.parse_column(index, as_number)
    if not as_number and (parsed.warning or parsed.inferred_type is InferredType.FREE_TEXT):
        parsed = parser.parse_as_categories(index)
    is_number = parsed.inferred_type in (InferredType.NUMBER, InferredType.DATE)
    if is_number or not (as_number or parsed.inferred_type is InferredType.OPAQUE):
        return parsed
    name = parser.table.get_display_name(index)
    expected, option = ("numbers", "number") if as_number else ("categories", "category")
    remedy = t"Check the step that wrote it, or change its role in {parser.options.roles}"
    if index in map(parser.table.find_column, getattr(parser.options, option)):
        remedy = t"Remove {Parameter(option, name)}"
    raise DataError(t"Column {quote_text(name)} holds no {expected}. {remedy}.")


def _parse_for_listed_role(parser: ColumnParser, index: int, role: Role) -> ParsedColumn:
    """Parse the column `index`, or raise `DataError` if it cannot have the roles file's `role`."""
    parsed = parser.parse_column(index)
    is_text = parsed.inferred_type is InferredType.TEXT
    if role is Role.CATEGORY and (is_text or parsed.inferred_type is InferredType.FREE_TEXT):
        parsed = parser.parse_as_categories(index)
    elif is_text:  # perhaps codes such as 007, to which the user has given a numeric role
        as_numbers = parser.parse_column(index, as_number=True)
        if not as_numbers.first_invalid_value:
            parsed = as_numbers
    values = parsed.values[~np.isnan(parsed.values)]
    is_allowed = len(values) > 0 and parsed.inferred_type in ALLOWED_TYPES_BY_ROLE.get(role, [])
    if is_allowed and role is Role.CATEGORY and parsed.inferred_type is InferredType.NUMBER:
        has_fractions = (values % 1 > 0).any()
        is_allowed = not (
            has_fractions and is_mostly_distinct(len(find_unique(values)), len(values))
        )
    if not is_allowed:
        raise DataError(
            f"Column {quote_text(parser.table.get_display_name(index))} no longer reads as {role}, "
            f"its role in {parser.options.roles}. Check the step that wrote it, or change the role."
        )
    return parsed


def _collect_option_roles(parser: ColumnParser) -> dict[int, RoleAssignment]:
    """Return, by column index, the roles that the options of `parser` declare."""
    table, options = parser.table, parser.options
    option_by_index: dict[int, str] = {}

    def build_conflict_error(name: str, option: str, other_option: str) -> UsageError:
        return UsageError(
            t"Column {quote_text(name)} is in both {Parameter(option)} and "
            t"{Parameter(other_option)}. Choose one."
        )

    for option in ROLE_BY_OPTION:
        for name in getattr(options, option):
            index = table.find_column(name)
            if index in parser.profile.target_indices:
                raise UsageError(
                    t"Column {quote_text(name)} is the target. Remove {Parameter(option, name)}."
                )
            if option_by_index.setdefault(index, option) != option:
                raise build_conflict_error(name, option_by_index[index], option)
    roles = {index: ROLE_BY_OPTION[option] for index, option in option_by_index.items()}
    if options.weight is not None:
        index = table.find_column(options.weight)
        if index in roles and roles[index].role is not Role.PASSTHROUGH:
            raise build_conflict_error(options.weight, "weight", option_by_index[index])
        roles[index] = RoleAssignment(Role.PASSTHROUGH, "the weight column", is_forced=True)
    return roles


def _add_implied_roles(
    roles: dict[int, RoleAssignment], parser: ColumnParser, id_column_indices: Sequence[int]
) -> None:
    """Add to `roles`, where it has none, what `id_column_indices` and the file's metadata imply."""
    table = parser.table
    weight_indices = table.find_matching_columns(WEIGHT_COLUMN_NAME)
    uses_header = not parser.options.roles  # a roles file replaces the header's declarations
    for index, name in enumerate(table.names):
        if index in roles:
            continue
        if index in id_column_indices:
            roles[index] = RoleAssignment(Role.PASSTHROUGH, "the group or key")
        elif index in weight_indices:
            roles[index] = RoleAssignment(Role.PASSTHROUGH, "other weights", is_forced=True)
        elif uses_header and name in table.metadata.unused_columns:
            roles[index] = RoleAssignment(Role.PASSTHROUGH, "not among the header's inputs")
        elif uses_header and name in table.metadata.categories:
            roles[index] = RoleAssignment(Role.CATEGORY, "declared nominal")
        elif name in table.index_columns:
            roles[index] = RoleAssignment(Role.PASSTHROUGH, "a saved pandas index")
