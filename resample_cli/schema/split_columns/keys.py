"""Reads the key column as one hash per row.

The hash function and the normalized text of a key are frozen. Users rely on a key staying in its
partition from one release to the next.
"""

from decimal import Decimal
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from xxhash import xxh64_intdigest

from resample_cli.exceptions import DataError
from resample_cli.io.strings import to_nullable_strings, to_strings
from resample_cli.messages import Parameter
from resample_cli.schema.parsing.cells import (
    DEFAULT_NA_VALUES,
    format_first_locations,
    mark_missing,
    match_pattern,
    quote_column_name,
    require_flat_column,
)
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.utils.arrays import (
    BoolArray,
    build_string_array,
    build_string_scalar,
    combine_chunks,
    get_string_buffers,
    iter_slices,
    to_arrow,
    to_numpy,
)
from resample_cli.utils.hashing import HashArray
from resample_cli.utils.text import format_count

# Patterns and replacements that remove what a file format or a program may add to a value.
KEY_SUBSTITUTIONS = (
    # A plus sign, and leading or trailing zeros: +007.50 becomes 7.5.
    (r"^(?:\+|(-))?0*(\d+(?:\.\d*[1-9])?)(?:\.?0*)$", r"\1\2"),
    # A timestamp's "T", the trailing zeros of its seconds, and a UTC offset of zero.
    (r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d(?:\.\d*[1-9])?)\.?0*(?:Z|\+00:?00)?$", r"\1 \2"),
    # Midnight after a date.
    (r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1"),
)
# Patterns and replacements that turn Arrow's text form of a time into Python's.
TIME_SUBSTITUTIONS = (
    (r"(\.\d{3})(\D|$)", r"\1000\2"),  # milliseconds get six digits
    (r"(\.\d{6})000", r"\1"),  # and so do nanoseconds, if that is lossless
    (r"\.0{6}(\D|$)", r"\1"),  # a zero fraction is dropped
    (r"([-+]\d\d)(\d\d)$", r"\1:\2"),  # the UTC offset gets a colon
)
KEY_BLOCK_SIZE = 2**16  # limits the keys that exist as Python objects at one time


def read_keys(parser: ColumnParser, column_index: int) -> HashArray:
    """Return the seeded XXH64 hash of each row's key in the column `column_index`.

    Each fit row of `parser` must have a key.
    """
    table = parser.table
    require_flat_column(table, column_index)
    default_na_values = frozenset({""}) if table.is_typed else DEFAULT_NA_VALUES
    na_values = parser.profile.get_na_values(column_index, default_na_values)
    seed = parser.options.seed % 2**64
    cells = table.load_column(column_index)
    hashes = np.empty(len(table), np.uint64)
    is_missing = np.empty(len(table), bool)
    for block in iter_slices(len(table), KEY_BLOCK_SIZE):
        keys = normalize_keys(combine_chunks(cells[block]))
        is_missing[block] = _mark_missing_keys(keys, na_values)
        key_bytes = keys.cast(pa.large_binary()).to_pylist()
        if not pc.all(pc.string_is_ascii(keys)).as_py():
            table.require_known_encoding("the hash of the key column")
        hashes[block] = np.fromiter(map(xxh64_intdigest, key_bytes, repeat(seed)), np.uint64)
    missing_rows = parser.fit_indices[is_missing[parser.fit_indices]]
    if len(missing_rows):
        raise DataError(
            t"{table.source_name}: column {quote_column_name(table, column_index)} has no key in "
            t"{format_count(len(missing_rows), 'row')} "
            t"({format_first_locations(table, missing_rows)}), so {Parameter('key')} cannot assign "
            t"them to a partition. Fill or remove them, or choose another column."
        )
    return hashes


def _mark_missing_keys(keys: pa.Array, na_values: frozenset[str]) -> BoolArray:
    """Return which of `keys` are among `na_values`. For speed, longer keys are not compared."""
    max_length = max(len(na_value.encode()) for na_value in na_values)
    is_short = to_numpy(pc.binary_length(keys)) <= max_length
    is_missing = np.zeros(len(keys), bool)
    is_missing[is_short] = mark_missing(keys.filter(to_arrow(is_short)), na_values)
    return is_missing


def normalize_keys(cells: pa.Array) -> pa.Array:
    """Return the text to hash for each of `cells`, which is the same in every file format."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_integer(cells.type):
        return to_strings(cells)
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), pa.nulls(1, cells.type)[0], cells)
    keys = pc.utf8_trim_whitespace(to_strings(_format_keys(cells)))
    offsets, text_bytes = get_string_buffers(keys)
    first_bytes = text_bytes.take(offsets[:-1], mode="clip")
    # Without these characters, no substitution can change a key.
    if np.isin(first_bytes, list(b"+-0")).any() or np.isin(text_bytes, list(b".:")).any():
        for pattern, replacement in KEY_SUBSTITUTIONS:
            keys = pc.replace_substring_regex(keys, pattern, replacement)
    return keys


def format_key_column(rows: pa.Table, key_index: int, keeps_numbers: bool) -> pa.Table:
    """Return the typed `rows` with the column `key_index` as text that has the same hashes.

    A text writer's default format could change them. If the output format `keeps_numbers` as
    numbers, as JSON does, only a temporal key is formatted.
    """
    cells = combine_chunks(rows.column(key_index))
    if keeps_numbers and not pa.types.is_temporal(cells.type):
        return rows
    return rows.set_column(key_index, rows.column_names[key_index], _format_keys(cells))


def _format_keys(cells: pa.Array) -> pa.Array:
    """Return `cells` as text if they are floats, decimals, times of day or zoned timestamps.

    Times get Python's ISO 8601 form. Other types are returned as they are.
    """
    dtype = cells.type
    if pa.types.is_dictionary(dtype):
        return _format_keys(cells.dictionary_decode())
    if pa.types.is_floating(dtype) or pa.types.is_decimal(dtype):
        return _format_without_exponent(cells)
    if pa.types.is_time(dtype) or (pa.types.is_timestamp(dtype) and dtype.tz):
        cells = cells.cast(pa.string())
        for pattern, replacement in TIME_SUBSTITUTIONS:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _format_without_exponent(cells: pa.Array) -> pa.Array:
    """Return the floats or decimals in `cells` as text in positional notation."""
    strings = to_nullable_strings(cells)
    if pa.types.is_floating(cells.type):
        # An integral float gets all its digits, so that it matches the same key as an integer.
        values = to_numpy(cells.cast(pa.float64()), np.nan)
        is_integer = (np.abs(values) < 2**63) & (values == np.rint(values))
        digits = to_arrow(np.where(is_integer, values, 0).astype(np.int64)).cast(pa.string())
        integer_strings = pc.binary_join_element_wise(
            digits, build_string_scalar(".0"), build_string_scalar("")
        )
        strings = pc.if_else(to_arrow(is_integer), integer_strings, strings)
    has_exponent = to_arrow(match_pattern(strings, ".*[eE].*"))
    expanded = [format(Decimal(cell), "f") for cell in strings.filter(has_exponent).to_pylist()]
    return pc.replace_with_mask(strings, has_exponent, build_string_array(expanded))
