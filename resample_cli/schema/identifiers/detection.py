"""Combines the evidence from names, values and other columns into one result per column."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from resample_cli.io.table import CELL_SAMPLE_SIZE
from resample_cli.runtime.context import compute_block_width
from resample_cli.runtime.on_disk import gather_columns
from resample_cli.schema.identifiers.names import NameHint, classify_name
from resample_cli.schema.identifiers.values import (
    CONSECUTIVE_REPEATS,
    IntegerValues,
    are_serial_codes,
    extract_integers,
    find_id_patterns,
    has_even_counts,
    has_fixed_width,
    is_id_token,
    is_spread_like_ids,
    resembles_serials,
)
from resample_cli.schema.parsing.affixes import infer_affix
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.row_hashes import hash_rows
from resample_cli.schema.profile.type_inference import InferredType
from resample_cli.schema.roles import thresholds
from resample_cli.schema.roles.dependencies import AttributeSample
from resample_cli.utils.arrays import FloatArray, find_unique, iter_slices, subsample_evenly
from resample_cli.utils.numerals import is_integer_text, is_number_text


@dataclass(frozen=True)
class Identifier:
    """A column that is, or may be, an id or a code. No such column is interpolated."""

    reason: str
    distinct_fraction: float  # of the non-missing cells
    is_certain: bool = False  # otherwise it may be a feature, so it stays in distances
    identifies_rows: bool = False  # nearly every record has a different value
    is_named_entity: bool = False  # its name or format denotes an entity, such as a patient
    determines_attribute: bool = False  # it repeats, and another column is constant within it


@dataclass
class _Cache:
    """What the detector has computed on the fit rows of one `ColumnParser`."""

    identifiers: dict[int, Identifier | None] = field(default_factory=dict)
    fractional_columns: set[int] | None = None
    attributes: AttributeSample | None = None


_CACHES: WeakKeyDictionary[ColumnParser, _Cache] = WeakKeyDictionary()


def detect_identifiers(
    parser: ColumnParser, column_indices: Sequence[int]
) -> dict[int, Identifier]:
    """Return, by index, those of `column_indices` that are ids or codes in `parser`'s fit rows."""
    results = ((index, detect_identifier(parser, index)) for index in column_indices)
    return {index: identifier for index, identifier in results if identifier}


def detect_identifier(
    parser: ColumnParser, index: int, numbers: FloatArray | None = None
) -> Identifier | None:
    """Return the evidence that the column `index` is an id or a code, or None if there is none.

    The fit rows of `parser` decide, and the result is cached. If the column has been parsed
    already, `numbers`, one per input row, spares parsing it again.
    """
    cache = _CACHES.get(parser) or _CACHES.setdefault(parser, _Cache())
    if cache.fractional_columns is None:
        cache.fractional_columns = _find_fractional_columns(parser)
    if index in cache.fractional_columns:
        return None
    if index not in cache.identifiers:
        cache.identifiers[index] = _classify_column(parser, index, numbers)
    return cache.identifiers[index]


def _find_fractional_columns(parser: ColumnParser) -> set[int]:
    """Return the indices of the numeric columns with too many fractional values to be ids.

    They are tested a block at a time, so that a wide table needs no Python call per column.
    """
    profile = parser.profile
    sample_indices = subsample_evenly(parser.fit_indices, CELL_SAMPLE_SIZE)
    candidates = list(filter(profile.has_fractions, profile.numeric_columns))
    fractional_columns: set[int] = set()
    for block in iter_slices(len(candidates), compute_block_width(len(sample_indices))):
        columns = [profile.numeric_columns[index] for index in candidates[block]]
        sample = np.empty((len(columns), len(sample_indices)))
        gather_columns([column.scaled_values for column in columns], sample_indices, sample)
        sample /= np.array([[column.scale_factor] for column in columns])
        fractional_counts = np.count_nonzero(np.abs(sample - np.rint(sample)) > 0, axis=1)
        nonzero_counts = np.count_nonzero(np.abs(sample) > 0, axis=1)
        max_counts = np.maximum(1, nonzero_counts / thresholds.NONZERO_VALUES_PER_FRACTIONAL)
        is_fractional = fractional_counts > max_counts
        fractional_columns.update(np.array(candidates[block])[is_fractional].tolist())
    return fractional_columns


def _classify_column(
    parser: ColumnParser, index: int, numbers: FloatArray | None
) -> Identifier | None:
    """Classify the column `index` as numbers if it holds any, and else as text."""
    if numeric_column := parser.profile.numeric_columns.get(index):
        values = numeric_column.scaled_values.take(parser.fit_indices) / numeric_column.scale_factor
        return _classify_numbers(parser, index, values)
    if numbers is not None:
        return _classify_numbers(parser, index, numbers[parser.fit_indices])
    if pa.types.is_nested(parser.table.types[index]):
        return None
    cells = parser.sample_strings(index)
    numeric_cells = list(filter(is_number_text, cells))
    is_mostly_numeric = len(numeric_cells) > len(cells) / 2
    is_mostly_fractional = sum(map(is_integer_text, numeric_cells)) < len(numeric_cells) / 2
    if is_mostly_numeric and is_mostly_fractional:
        return None
    if numeric_cells or infer_affix(cells):
        parsed = parser.parse_column(index)
        if parsed.inferred_type is InferredType.NUMBER:
            return _classify_numbers(parser, index, parsed.values[parser.fit_indices])
    return _classify_text(parser, index, cells)


def _classify_text(parser: ColumnParser, index: int, cells: list[str]) -> Identifier | None:
    """Classify the text column `index`, of which `cells` are a sample.

    Text is never interpolated, so the result matters only to the split.
    """
    table, fit_indices = parser.table, parser.fit_indices
    distinct_cells = set(cells)
    hint = classify_name(table.get_display_name(index))
    may_be_entity = (
        hint.suggests_entity or hint is NameHint.AMBIGUOUS or are_serial_codes(distinct_cells)
    )
    may_identify_rows = (
        _is_varied_enough_for_row_id(len(distinct_cells), len(fit_indices))
        and not pa.types.is_temporal(table.types[index])
        and all(map(is_id_token, cells))
    )
    if not (may_be_entity or may_identify_rows):
        return None
    distinct_count = len(find_unique(hash_rows(table, fit_indices, [index])))
    distinct_fraction = distinct_count / len(fit_indices)
    identifies_rows = may_identify_rows and distinct_fraction >= _get_min_distinct_fraction(hint)
    is_entity = may_be_entity and distinct_count >= thresholds.MIN_NAMED_ID_COUNT
    if not (is_entity or identifies_rows):
        return None
    return Identifier(
        "an id: text", distinct_fraction, identifies_rows=identifies_rows, is_named_entity=is_entity
    )


def _is_varied_enough_for_row_id(distinct_count: int, row_count: int) -> bool:
    """Return whether `distinct_count` values are many for a sample of up to `row_count` cells."""
    sample_size = min(row_count, CELL_SAMPLE_SIZE)
    return thresholds.MAX_ROWS_PER_SAMPLED_ROW_ID * distinct_count > sample_size


def _get_min_distinct_fraction(hint: NameHint) -> float:
    """Return the fraction of distinct values from which a column with `hint` identifies rows."""
    if hint.suggests_saved_index:  # it restarts in concatenated frames
        return 0
    if hint is NameHint.ID or hint.suggests_code:
        return thresholds.MOSTLY_DISTINCT_FRACTION
    return thresholds.NEARLY_UNIQUE_FRACTION


def _classify_numbers(parser: ColumnParser, index: int, values: FloatArray) -> Identifier | None:
    """Classify the numeric column `index`, whose `values` are one per fit row of `parser`."""
    integers = extract_integers(values)
    if integers is None:
        return None
    hint = classify_name(parser.table.get_display_name(index))
    row_count = len(parser.table)
    patterns = find_id_patterns(integers)
    has_attribute = _determines_attribute(
        parser, index, values, integers, has_runs=CONSECUTIVE_REPEATS in patterns
    )
    is_entity = _is_named_entity(hint, integers, bool(patterns), has_attribute)
    certain_reason = _find_certain_reason(hint, integers, patterns, row_count)
    if certain_reason:
        reason = certain_reason
    elif patterns:
        reason = f"perhaps an id or a code: {patterns[0]}"
    elif has_attribute:
        reason = "perhaps an id: it repeats, and determines another column"
    elif is_entity or _is_named_row_id(hint, integers):
        reason = "perhaps an id, by its name"
    elif _is_nearly_unique(integers) and resembles_serials(integers, row_count):
        reason = "perhaps an id: nearly distinct serial numbers"
    else:
        return None
    return Identifier(
        reason,
        distinct_fraction=integers.distinct_count / integers.count,
        is_certain=certain_reason is not None,
        identifies_rows=integers.distinct_count >= _get_min_distinct_fraction(hint) * len(values),
        is_named_entity=is_entity,
        determines_attribute=has_attribute,
    )


def _find_certain_reason(
    hint: NameHint, integers: IntegerValues, patterns: list[str], row_count: int
) -> str | None:
    """Return why `integers` are certainly an id or a code, or None if they may be a feature.

    A certain id is left out of distances, which takes stronger evidence than copying it does.
    """
    if hint is NameHint.ID:
        if integers.is_mostly_distinct:
            return "an id: integers, mostly distinct"
        return "an id that repeats"
    head = integers.head  # tested first, as it is quicker to sort
    is_unique = head.distinct_count == head.count and integers.distinct_count == integers.count
    if is_unique and integers.high - integers.low < thresholds.MAX_RANGE_PER_ROW * row_count:
        return "a row number: distinct integers in a narrow range"
    if is_unique and hint.suggests_saved_index:
        return "a saved index"
    if _is_named_code(hint, integers):
        if integers.is_mostly_distinct:
            return "a code, by its name: integers, mostly distinct"
        return "a code, by its name: integers"
    if is_unique and len(patterns) > 1:
        return f"an id: {patterns[0]} and {patterns[1]}"
    return None


def _is_named_code(hint: NameHint, integers: IntegerValues) -> bool:
    """Return whether `hint` suggests a code, and `integers` are not distributed like a count."""
    if not (hint is NameHint.STANDARD_CODE or hint.suggests_code):
        return False
    if integers.low < 0 or integers.distinct_count < thresholds.MIN_ID_DISTINCT_COUNT:
        return False
    return hint is NameHint.STANDARD_CODE or bool(
        np.median(integers.values) >= thresholds.MIN_CODE_MEDIAN * integers.high
        and (integers.is_mostly_distinct or integers.high >= thresholds.MIN_CODE_MAXIMUM)
    )


def _is_named_entity(
    hint: NameHint, integers: IntegerValues, has_id_pattern: bool, has_attribute: bool
) -> bool:
    """Return whether `hint` suggests an entity id, and `integers` support that.

    The name is not enough: `student` may be a binary column, `family` a count, and `bid` a price.
    """
    if not (hint.suggests_entity or hint is NameHint.AMBIGUOUS):
        return False
    if integers.distinct_count < thresholds.MIN_NAMED_ID_COUNT:
        return False
    if hint is NameHint.ID or has_attribute:
        return True
    _, counts = integers.histogram
    if counts.max() > thresholds.MAX_ENTITY_FRACTION * integers.count:
        return False
    if has_id_pattern:
        return True
    if hint is NameHint.NUMBERED_ENTITY:
        max_median = thresholds.MAX_COUNT_MEDIAN * integers.high
        is_count = integers.low <= 1 and np.median(integers.values) < max_median
        return not is_count
    if hint is NameHint.AMBIGUOUS:
        is_long = has_fixed_width(integers.low, integers.high, thresholds.MIN_SERIAL_DIGITS)
        return is_long or has_even_counts(counts)
    return True


def _is_named_row_id(hint: NameHint, integers: IntegerValues) -> bool:
    """Return whether `hint` and `integers` show a mostly distinct code or a restarting index."""
    if hint.suggests_code:
        return integers.distinct_count >= max(
            thresholds.MIN_ID_DISTINCT_COUNT, thresholds.MOSTLY_DISTINCT_FRACTION * integers.count
        )
    if not hint.suggests_saved_index:
        return False
    if not _is_varied_enough_for_row_id(integers.distinct_count, integers.count):
        return False
    starts_near_zero = 0 <= integers.low <= thresholds.MAX_INDEX_START_FRACTION * integers.high
    return hint is NameHint.INDEX or starts_near_zero or _is_nearly_unique(integers)


def _is_nearly_unique(integers: IntegerValues) -> bool:
    """Return whether nearly all `integers` are distinct. The head is quicker to rule that out."""
    return all(
        subset.distinct_count >= thresholds.NEARLY_UNIQUE_FRACTION * subset.count
        for subset in (integers.head, integers)
    )


def _determines_attribute(
    parser: ColumnParser, index: int, values: FloatArray, integers: IntegerValues, has_runs: bool
) -> bool:
    """Return whether the column `index` repeats like an entity id and determines another column.

    `values` has one number per fit row, and `integers` describes them. `has_runs` says that equal
    values are in consecutive rows.
    """
    head = integers.head
    max_distinct_count = thresholds.NEARLY_UNIQUE_FRACTION * head.count
    if not thresholds.MIN_ENTITY_COUNT <= head.distinct_count < max_distinct_count:
        return False
    distinct_values, _ = head.histogram
    if not is_spread_like_ids(distinct_values):
        return False
    cache = _CACHES[parser]
    if cache.attributes is None:
        cache.attributes = AttributeSample.from_parser(parser)
    return cache.attributes.has_dependent(index, values, has_runs)
