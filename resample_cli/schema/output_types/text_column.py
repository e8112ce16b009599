"""Finds the Arrow type that represents one text column without loss."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.io.strings import swap_empty_and_null, to_strings
from resample_cli.messages import MessageLike, Parameter
from resample_cli.schema.output_types.long_numbers import can_round_trip_as_floats
from resample_cli.schema.parsing.affixes import NO_AFFIX
from resample_cli.schema.parsing.cells import CAST_SAMPLE_SIZE, mark_missing, match_pattern
from resample_cli.schema.parsing.dates import cast_iso_times
from resample_cli.schema.parsing.numbers import (
    mark_zero_padded_codes,
    normalize_number_text,
    parse_numbers,
)
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.type_inference import (
    MAX_UNIQUE_FRACTION,
    InferredType,
    ParsedColumn,
)
from resample_cli.utils.arrays import (
    FloatArray,
    find_unique,
    get_string_buffers,
    mark_run_starts,
    to_arrow,
    to_numpy,
)
from resample_cli.utils.numerals import is_number_text
from resample_cli.utils.text import quote_text

type Converter = Callable[[pa.Array], pa.Array]

DECIMAL_TYPES = tuple(pa.decimal128(38, scale) for scale in (0, 2, 4, 8, 18, 28))
INTEGER_TYPES = (pa.int64(), pa.uint64(), DECIMAL_TYPES[0])
MAX_DECIMAL_LENGTH = 48  # in characters; Arrow's cast silently overflows on far longer numbers
MAX_SMALL_TABLE_ROW_COUNT = 20  # too few rows to expect that any code repeats
INTEGER_PATTERN = r"-?\d+"
# A time with a nonzero UTC offset, which an Arrow timestamp would not keep.
LOCAL_OFFSET_PATTERN = r".*:\d\d(?:\.\d+)?[-+](?:\d\d:?)?(?:[1-9]\d|\d[1-9])(?::?00)?"


class Conversion(NamedTuple):
    """An output type, and the function that converts text cells to it."""

    dtype: pa.DataType
    convert: Converter


class TextColumn:
    """The text column `index`, restricted to the fit rows of `parser`."""

    def __init__(self, parser: ColumnParser, index: int) -> None:
        self._parser = parser
        self._index = index
        self._na_values = parser.profile.get_na_values(index)

    @cached_property
    def cells(self) -> pa.Array:
        """The text of each fit row."""
        cells = to_strings(self._parser.table.load_column(self._index))
        fit_indices = self._parser.fit_indices
        return cells if len(fit_indices) == len(cells) else cells.take(to_arrow(fit_indices))

    def infer_conversion(self) -> Conversion:
        """Return a lossless conversion to numbers, booleans or times, or else the one to text."""
        parsed = self._parsed
        sample = self._parser.sample_strings(self._index)
        if (
            parsed.first_invalid_value
            or parsed.inferred_type is InferredType.FREE_TEXT
            or parsed.affix != NO_AFFIX
        ):
            return self.build_text_conversion()
        if all(map(is_number_text, sample)) and (conversion := self._try_numeric_types(sample)):
            return conversion
        is_sample_boolean = all(cell.lower() in ("true", "false") for cell in sample)
        if is_sample_boolean and self._is_each_cell_matched("(?i:true|false)"):
            return Conversion(pa.bool_(), partial(_cast_cells, self._na_values, pa.bool_()))
        return self._try_temporal_types() or self.build_text_conversion()

    def build_text_conversion(self) -> Conversion:
        """Return the conversion that keeps the cells as text, with null for an empty cell."""
        table = self._parser.table

        def convert_padded_cells(cells: pa.Array) -> pa.Array:
            unpadded = pc.replace_substring_regex(cells, "^ ", "", max_replacements=1)
            return swap_empty_and_null(unpadded)

        # Some formats define their own missing values, as ARFF does with "?".
        if na_values := table.metadata.na_values:
            return Conversion(
                pa.string(), lambda cells: _nullify_missing(na_values, swap_empty_and_null(cells))
            )
        if table.is_column_padded(self._index):
            return Conversion(pa.string(), convert_padded_cells)
        return Conversion(pa.string(), swap_empty_and_null)

    def is_altered_by_conversion(self) -> bool:
        """Return whether a type might change a cell's text. Of numbers, only integers are safe."""
        if self._parsed.inferred_type is not InferredType.NUMBER:
            return bool(self._parsed.first_invalid_value)
        return not match_pattern(self._present_cells, INTEGER_PATTERN).all()

    def describe_lost_cells(self, is_continuous: bool) -> MessageLike | None:
        """Return the end of a warning about the cells that a type would lose, if there are any.

        They are invalid values or, unless the user declared `is_continuous`, number-like codes.
        """
        parsed = self._parsed
        if parsed.affix != NO_AFFIX:  # such a column always stays text, so it needs no warning
            return None
        if parsed.first_invalid_value:
            return (
                t"cells such as {parsed.first_invalid_value}. Pass them to "
                t"{Parameter('missing')} to write nulls instead"
            )
        if is_continuous or parsed.inferred_type is not InferredType.NUMBER:
            return None
        codes = _find_exponent_like_code(self.cells, parsed.decimal_separator)
        if not codes:
            codes = _find_colliding_codes(self.cells, self._values, parsed.decimal_separator)
        if not codes:
            return None
        return (
            t"codes such as {' and '.join(map(quote_text, codes))}. Declare its type with "
            t"{Parameter('category')} or {Parameter('number')}"
        )

    def _try_numeric_types(self, sample: list[str]) -> Conversion | None:
        """Return a lossless conversion for a column whose `sample` is all numbers, or None."""
        inferred_type = self._parsed.inferred_type
        separator = self._parsed.decimal_separator
        to_floats = Conversion(pa.float64(), partial(_parse_floats, self._na_values, separator))
        may_have_codes = self._index not in self._parser.profile.numeric_columns
        if may_have_codes and mark_zero_padded_codes(self.cells).any():
            return self.build_text_conversion()
        if inferred_type is InferredType.TEXT:  # as for integers that are too long for a float
            is_integer = self._is_each_cell_matched(INTEGER_PATTERN)
            return self._try_exact_types(INTEGER_TYPES) if is_integer else None
        if inferred_type is InferredType.NUMBER:
            if not can_round_trip_as_floats(self.cells, self._values, separator):
                return self._try_exact_types(DECIMAL_TYPES)
            if separator in "".join(sample):
                return to_floats
        if not len(self._present_cells):
            return None
        return self._try_exact_types([pa.int64()]) or to_floats

    def _try_exact_types(self, dtypes: Sequence[pa.DataType]) -> Conversion | None:
        """Return the conversion to the first of `dtypes` that holds every number, or None."""
        separator = self._parsed.decimal_separator
        cells = normalize_number_text(self._present_cells, separator)
        if to_numpy(pc.binary_length(cells)).max() > MAX_DECIMAL_LENGTH:
            return None
        for dtype in dtypes:
            with suppress(pa.ArrowInvalid):
                cells[:CAST_SAMPLE_SIZE].cast(dtype)
                cells.cast(dtype)
                return Conversion(dtype, partial(_cast_numbers, self._na_values, separator, dtype))
        return None

    def _try_temporal_types(self) -> Conversion | None:
        """Return the conversion of ISO 8601 dates or times without a local offset, or None."""
        if self._parsed.inferred_type is not InferredType.DATE:
            return None
        if match_pattern(self._present_cells, LOCAL_OFFSET_PATTERN).any():
            return None
        if (times := cast_iso_times(self._present_cells)) is None:
            return None
        return Conversion(times.type, partial(_cast_cells, self._na_values, times.type))

    def _is_each_cell_matched(self, pattern: str) -> bool:
        """Return whether there are non-missing cells, and all of them match `pattern`."""
        return bool(len(self._present_cells) and match_pattern(self._present_cells, pattern).all())

    @cached_property
    def _parsed(self) -> ParsedColumn:
        return self._parser.parse_column(self._index)

    @cached_property
    def _values(self) -> FloatArray:
        """The parsed value of each of `cells`."""
        return self._parsed.values[self._parser.fit_indices]

    @cached_property
    def _present_cells(self) -> pa.Array:
        """The trimmed `cells`, without missing values."""
        return _clean_cells(self._na_values, self.cells).drop_null()


def _clean_cells(na_values: frozenset[str], cells: pa.Array) -> pa.Array:
    """Return `cells` trimmed, with null in place of `na_values`."""
    return _nullify_missing(na_values, pc.utf8_trim_whitespace(cells))


def _nullify_missing(na_values: frozenset[str], cells: pa.Array) -> pa.Array:
    """Return `cells` with null in place of `na_values`."""
    is_missing = mark_missing(cells, na_values)
    if not is_missing.any():
        return cells
    return pc.if_else(to_arrow(is_missing), pa.nulls(1, cells.type)[0], cells)


def _cast_cells(na_values: frozenset[str], dtype: pa.DataType, cells: pa.Array) -> pa.Array:
    """Return the text `cells` as `dtype`, with null in place of `na_values`."""
    return _clean_cells(na_values, cells).cast(dtype)


def _cast_numbers(
    na_values: frozenset[str], decimal_separator: str, dtype: pa.DataType, cells: pa.Array
) -> pa.Array:
    """Return the text `cells` as the integer or decimal `dtype`, with null for `na_values`."""
    normalized = normalize_number_text(_clean_cells(na_values, cells), decimal_separator)
    # The input cells are known to fit, but those of synthetic rows may need rounding.
    return normalized.cast(dtype, safe=False)


def _parse_floats(na_values: frozenset[str], decimal_separator: str, cells: pa.Array) -> pa.Array:
    """Return the text `cells` as float64, with null in place of `na_values`."""
    strings = to_strings(_clean_cells(na_values, cells))
    values, _ = parse_numbers(strings, decimal_separator, na_values)
    return to_arrow(values, ~np.isnan(values))


def _find_exponent_like_code(cells: pa.Array, decimal_separator: str) -> list[str]:
    """Return a list of the first of `cells` like the seat number `7E1`, or an empty list.

    As a number, a program would write that as `7E+01` or `7.0E1`, and a person as `7e1`.
    """
    text_bytes = get_string_buffers(cells)[1]
    if not (text_bytes == ord("E")).any() or (text_bytes == ord(decimal_separator)).any():
        return []
    codes = cells.filter(to_arrow(match_pattern(cells, r"\s*\d+E\d+\s*")))
    return [code.strip() for code in codes[:1].to_pylist()]


def _find_colliding_codes(cells: pa.Array, values: FloatArray, decimal_separator: str) -> list[str]:
    """Return two `cells` with equal `values`, as the versions `3.1` and `3.10`, or an empty list.

    Codes repeat, so mostly unique values are continuous and a string that occurs once is a typo.
    `2` beside `2.0` is no evidence, because programs differ in how they write integers.
    """
    is_small_table = len(cells) <= MAX_SMALL_TABLE_ROW_COUNT
    values = values[~np.isnan(values)]
    if not is_small_table and len(find_unique(values)) > MAX_UNIQUE_FRACTION * len(values):
        return []
    if not _has_trailing_zero(cells, decimal_separator):
        return []
    unique_strings, counts = pc.value_counts(cells).flatten()
    is_repeated = is_small_table | (to_numpy(counts) > 1)
    has_fraction = match_pattern(unique_strings, rf"\s*-?\d+[{decimal_separator}]\d+\s*")
    codes = pc.utf8_trim_whitespace(unique_strings.filter(to_arrow(is_repeated & has_fraction)))
    numbers = to_numpy(normalize_number_text(codes, decimal_separator).cast(pa.float64()))
    # The sign is not counted, so that -0.0 does not collide with 0.0.
    lengths = to_numpy(pc.binary_length(pc.ascii_ltrim(codes, "-")))
    order = np.lexsort((lengths, numbers))
    collisions = np.flatnonzero(~mark_run_starts(numbers[order]) & mark_run_starts(lengths[order]))
    if not len(collisions):
        return []
    return [codes[int(order[position])].as_py() for position in (collisions[0] - 1, collisions[0])]


def _has_trailing_zero(cells: pa.Array, decimal_separator: str) -> bool:
    """Return whether any of `cells` may end in a redundant zero, as `3.10` does and `3.0` does not.

    This is a fast necessary condition for colliding codes, and most columns fail it.
    """
    offsets, text_bytes = get_string_buffers(pc.ascii_rtrim_whitespace(cells))
    ends_in_zero = text_bytes.take(offsets[1:] - 1, mode="clip") == ord("0")
    has_one_decimal_place = text_bytes.take(offsets[1:] - 2, mode="clip") == ord(decimal_separator)
    is_redundant = ends_in_zero & ~has_one_decimal_place
    return bool(is_redundant.any() and (text_bytes == ord(decimal_separator)).any())
