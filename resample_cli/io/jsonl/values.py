"""Formats Arrow values as strict JSON, which has no NaN and no infinity."""

import json
import math
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.io.strings import (
    enclose_strings,
    format_value,
    is_opaque_type,
    to_nullable_strings,
    to_python_values,
)
from resample_cli.utils.arrays import (
    build_string_array,
    build_string_scalar,
    get_string_buffers,
    is_float_list_type,
    to_numpy,
)

JSON_STRING_PATTERN = r'"(?:[^"\\]|\\.)*"'
# Strings are matched too, so that group 1 is set only outside them.
NON_FINITE_PATTERN = rf"{JSON_STRING_PATTERN}|(-?(?:NaN|Inf(?:inity)?))"
# The backslash is first, because escaping the others adds backslashes.
ESCAPED_CHARACTERS = ["\\", '"', *map(chr, range(32))]


def format_json_values(array: pa.Array, item_separator: str) -> pa.Array:
    """Return the JSON text of each value in `array`. NaN and infinity become `null`.

    `item_separator` separates the items of a list of floats.
    """
    dtype = array.type
    if pa.types.is_dictionary(dtype):
        return format_json_values(array.dictionary_decode(), item_separator)
    if is_float_list_type(dtype):
        texts = _format_float_lists(array.cast(pa.list_(dtype.value_type)), item_separator)
    elif pa.types.is_floating(dtype):
        texts = to_nullable_strings(array)
        if (is_finite := pc.is_finite(array)).false_count:
            texts = pc.if_else(is_finite, texts, build_string_scalar("null"))
    elif is_opaque_type(dtype):
        json_values = (_to_json_value(value, dtype) for value in to_python_values(array))
        texts = build_string_array(
            [json.dumps(value, default=format_value, ensure_ascii=False) for value in json_values]
        )
    else:
        texts = to_nullable_strings(array).cast(pa.string())
        is_number = pa.types.is_integer(dtype) or pa.types.is_decimal(dtype)
        if not (is_number or pa.types.is_boolean(dtype)):
            texts = _quote_strings(texts)
    return pc.coalesce(texts, build_string_scalar("null")) if texts.null_count else texts


def replace_non_finite(lines: pa.Array) -> pa.Array:
    """Return the JSON `lines` with `null` for each NaN or infinity outside a string.

    Python writes those tokens, and most other readers reject them.
    """
    content = get_string_buffers(lines)[1].tobytes()
    # Searching for one byte is many times faster than for three, and often settles it.
    if not any(token[:1] in content and token in content for token in (b"NaN", b"Inf")):
        return lines

    def replace_token(match: re.Match[str]) -> str:
        return "null" if match[1] else match[0]

    return build_string_array(
        [re.sub(NON_FINITE_PATTERN, replace_token, line) for line in lines.to_pylist()]
    )


def has_infinity(array: pa.Array) -> bool:
    """Return whether `array` has an infinite float, at any depth."""
    dtype = array.type
    if isinstance(dtype, pa.BaseExtensionType):
        return has_infinity(array.storage)
    if pa.types.is_dictionary(dtype):
        return has_infinity(array.dictionary)
    if pa.types.is_struct(dtype):
        return any(map(has_infinity, array.flatten()))
    if pa.types.is_nested(dtype) and hasattr(array, "values"):
        return has_infinity(array.values)
    return pa.types.is_floating(dtype) and bool(np.isinf(to_numpy(array)).any())


def _to_json_value(value: Any, dtype: pa.DataType | None) -> Any:
    """Return the Python `value`, of the Arrow type `dtype` if that is known, for `json.dumps`.

    Non-finite floats become None, JSON strings are parsed, tensors become nested lists, and maps
    become lists of pairs.
    """
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(dtype, pa.JsonType):
        with suppress(ValueError, RecursionError):  # invalid JSON stays a string
            return _to_json_value(json.loads(value), None)
    if isinstance(dtype, pa.FixedShapeTensorType):
        tensor = np.array(_to_json_value(value, None), object).reshape(dtype.shape)
        return tensor.transpose(dtype.permutation).tolist()
    if isinstance(value, dict):
        fields = dtype if isinstance(dtype, pa.StructType) else []
        field_types = {field.name: field.type for field in fields}
        return {key: _to_json_value(item, field_types.get(key)) for key, item in value.items()}
    if isinstance(dtype, pa.MapType):
        return [
            [_to_json_value(key, dtype.key_type), _to_json_value(item, dtype.item_type)]
            for key, item in value
        ]
    if isinstance(value, list | tuple):
        return [_to_json_value(item, getattr(dtype, "value_type", None)) for item in value]
    return value


def _format_float_lists(lists: pa.Array, item_separator: str) -> pa.Array:
    """Return each of the float `lists` as a JSON array, with `item_separator` between items."""
    # `lists` may be a slice, whose offsets do not start at 0.
    offsets = pc.subtract(lists.offsets, lists.offsets[0])
    numbers = lists.values[lists.offsets[0].as_py() : lists.offsets[-1].as_py()]
    number_texts = format_json_values(numbers, item_separator)
    text_lists = pa.ListArray.from_arrays(offsets, number_texts, mask=lists.is_null())
    joined = pc.binary_join(text_lists, build_string_scalar(item_separator))
    return enclose_strings(joined, "[", "]")


def _quote_strings(strings: pa.Array) -> pa.Array:
    """Return each of `strings` as a JSON string literal."""
    byte_counts = np.bincount(get_string_buffers(strings)[1], minlength=256)
    for character in ESCAPED_CHARACTERS:
        if byte_counts[ord(character)]:
            escape_sequence = json.dumps(character)[1:-1]
            strings = pc.replace_substring(strings, character, escape_sequence)
    return enclose_strings(strings, '"', '"')
