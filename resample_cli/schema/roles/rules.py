"""Infers a column's role from its statistics: the first rule in `RULES` that applies decides.

To add a rule, write a function from `ColumnStatistics` to a `RoleAssignment` or None, and list it
in `RULES`. Put its thresholds in `thresholds.py`, and any new statistic in `statistics.py`.
"""

from resample_cli.schema.identifiers.detection import detect_identifier
from resample_cli.schema.identifiers.names import is_id_name
from resample_cli.schema.profile.type_inference import InferredType, is_mostly_distinct
from resample_cli.schema.roles import thresholds
from resample_cli.schema.roles.column import Role, RoleAssignment
from resample_cli.schema.roles.statistics import ColumnStatistics

CONSTANT_REASON = "constant"
EMPTY_REASON = "empty"
FREE_TEXT_REASON = "text, mostly distinct"


def infer_role(statistics: ColumnStatistics, declared: RoleAssignment | None) -> RoleAssignment:
    """Return the role of the column with `statistics`: `declared` if given, else by `RULES`.

    An empty or constant column cannot distinguish rows, so it is passthrough in any case.
    """
    if not statistics.present_count:
        return RoleAssignment(Role.PASSTHROUGH, EMPTY_REASON)
    if not statistics.missing_count and statistics.low == statistics.high:
        return RoleAssignment(Role.PASSTHROUGH, CONSTANT_REASON)
    if declared:
        return declared
    for rule in RULES:
        if assignment := rule(statistics):
            return assignment
    return RoleAssignment(Role.CONTINUOUS, "integers" if statistics.is_integer else "numbers")


def _assign_indicator_role(statistics: ColumnStatistics) -> RoleAssignment | None:
    """Treat a column that has one value, and is otherwise missing, as a binary category."""
    if statistics.low != statistics.high:
        return None
    return RoleAssignment(Role.CATEGORY, "one value or missing")


def _assign_date_role(statistics: ColumnStatistics) -> RoleAssignment | None:
    """Treat dates and times as discrete, so that synthetic rows copy them."""
    if statistics.inferred_type is not InferredType.DATE:
        return None
    return RoleAssignment(Role.DISCRETE, "dates or times")


def _assign_text_role(statistics: ColumnStatistics) -> RoleAssignment | None:
    """Treat text as a category if it repeats, and else as passthrough."""
    if statistics.inferred_type is not InferredType.TEXT:
        return None
    if is_mostly_distinct(statistics.distinct_count, statistics.present_count):
        return RoleAssignment(Role.PASSTHROUGH, FREE_TEXT_REASON)
    return RoleAssignment(Role.CATEGORY, f"text with {statistics.distinct_count:,} values")


def _assign_identifier_role(statistics: ColumnStatistics) -> RoleAssignment | None:
    """Treat a certain id or code as a category, or as passthrough if it is mostly distinct.

    A suspected one is discrete: it is copied but stays in distances, so an error costs little.
    """
    repeats_few_values = (
        statistics.has_few_values and statistics.distinct_count < statistics.present_count
    )
    if repeats_few_values and not is_id_name(statistics.name):
        return None
    numbers = None
    if statistics.index not in statistics.parser.profile.numeric_columns:
        numbers = statistics.scaled_values.load_all() / statistics.scale_factor
    identifier = detect_identifier(statistics.parser, statistics.index, numbers)
    if identifier is None:
        return None
    if not identifier.is_certain:
        return RoleAssignment(Role.DISCRETE, identifier.reason)
    if identifier.distinct_fraction > thresholds.MOSTLY_DISTINCT_FRACTION:
        return RoleAssignment(Role.PASSTHROUGH, identifier.reason)
    return RoleAssignment(Role.CATEGORY, identifier.reason)


def _assign_low_cardinality_role(statistics: ColumnStatistics) -> RoleAssignment | None:
    """Treat numbers with two values as a category, and those with a few more as discrete."""
    if not statistics.has_few_values:
        return None
    if statistics.distinct_count == 2:
        return RoleAssignment(Role.CATEGORY, "numbers with two values")
    return RoleAssignment(Role.DISCRETE, f"{statistics.distinct_count} distinct numbers")


# In order of precedence. A column to which none applies is continuous.
RULES = (
    _assign_indicator_role,
    _assign_date_role,
    _assign_text_role,
    _assign_identifier_role,
    _assign_low_cardinality_role,
)
