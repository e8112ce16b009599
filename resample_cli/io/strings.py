"""Converts Arrow values to the strings of text formats, and joins those into lines."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.utils.arrays import (
    build_string_array,
    build_string_scalar,
    get_string_buffers,
    is_string_type,
    to_numpy,
)


def to_strings(array: pa.Array) -> pa.Array:
    """Return the values of `array` as strings, with an empty string for each null."""
    strings = to_nullable_strings(array)
    if strings.null_count:
        return pc.coalesce(strings, build_string_scalar("", strings.type))
    return strings


def to_nullable_strings(array: pa.Array) -> pa.Array:
    """Return the values of `array` as strings, and keep its nulls.

    Binary values become hexadecimal, and nested values become JSON.
    """
    if pa.types.is_dictionary(array.type):
        return to_nullable_strings(array.dictionary_decode())
    if is_opaque_type(array.type):
        strings = build_string_array(list(map(format_value, to_python_values(array))))
        return pc.if_else(array.is_valid(), strings, pa.nulls(1)[0])
    if pa.types.is_floating(array.type):
        numbers = to_numpy(array, np.nan)
        strings = array.cast(pa.string())
        if (np.rint(numbers) == numbers).any():
            # Arrow formats 1.0 as "1". The ".0" makes the column read back as floats.
            return pc.replace_substring_regex(strings, r"^(-?\d+)$", r"\1.0")
        return strings
    return array if is_string_type(array.type) else array.cast(pa.string())


def to_python_values(array: pa.Array) -> list[Any]:
    """Return the values of `array` as Python objects, with temporal values as strings.

    Python's dates, times and durations have less range and precision than Arrow's.
    """
    dtype = _replace_temporal_types(array.type)
    return list((array if dtype == array.type else array.cast(dtype)).to_pylist())


def format_value(value: Any) -> str:
    """Return `value` as a string: JSON for a container, and hexadecimal for bytes."""
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=format_value, ensure_ascii=False)
    return value.hex() if isinstance(value, bytes) else str(value)


def enclose_strings(strings: pa.Array, prefix: str, suffix: str) -> pa.Array:
    """Return each of `strings` between `prefix` and `suffix`."""
    return concat_strings([build_string_scalar(prefix), strings, build_string_scalar(suffix)])


def concat_strings(operands: Sequence[pa.Array | pa.Scalar]) -> pa.Array:
    """Return the element-wise concatenation of `operands`. A scalar is repeated in every row."""
    return pc.binary_join_element_wise(*operands, build_string_scalar(""))


def join_fields(columns: list[pa.Array], separator: str, newline: str) -> pa.Buffer:
    """Return the rows of the string `columns` as UTF-8 lines, with `separator` and `newline`."""
    last_column = concat_strings([columns[-1], build_string_scalar(newline)])
    lines = pc.binary_join_element_wise(*columns[:-1], last_column, build_string_scalar(separator))
    offsets, content = get_string_buffers(lines)
    return pa.py_buffer(content[: offsets[-1]])


def is_opaque_type(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is a nested, binary, interval or extension type.

    Such values are copied to the output, but never compared.
    """
    if pa.types.is_dictionary(dtype):
        return is_opaque_type(dtype.value_type)
    return bool(
        isinstance(dtype, pa.BaseExtensionType)
        or pa.types.is_nested(dtype)
        or pa.types.is_interval(dtype)
        or pa.types.is_binary(dtype)
        or pa.types.is_large_binary(dtype)
        or pa.types.is_fixed_size_binary(dtype)
    )


def _replace_temporal_types(dtype: pa.DataType) -> pa.DataType:
    """Return `dtype` with the string type for each date, time or duration type, at any depth."""

    def convert_field(field: pa.Field) -> pa.Field:
        return field.with_type(_replace_temporal_types(field.type))

    if pa.types.is_temporal(dtype) and not pa.types.is_interval(dtype):
        return pa.string()
    if pa.types.is_struct(dtype):
        return pa.struct(map(convert_field, dtype))
    if pa.types.is_map(dtype):
        return pa.map_(convert_field(dtype.key_field), convert_field(dtype.item_field))
    if isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.large_list(convert_field(dtype.value_field))
    return dtype


def swap_empty_and_null(strings: pa.Array) -> pa.Array:
    """Return `strings` with each null as an empty string, and each empty string as a null.

    In typed data, a blank field is a null and a quoted `""` is an empty string. A table read from
    text stores them the other way around: blanks are common, `""` is rare, and Arrow's `take` is
    over a third slower on a column with nulls. This converts in either direction.
    """
    empty_string = build_string_scalar("", strings.type)
    is_empty = pc.equal(strings, empty_string)  # null where the string is null
    if is_empty.true_count:
        strings = pc.if_else(is_empty, pa.nulls(1, strings.type)[0], strings)
    if is_empty.null_count:
        strings = pc.if_else(is_empty.is_null(), empty_string, strings)
    return strings
