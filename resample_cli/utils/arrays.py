"""Array helpers, and conversions between NumPy and Arrow.

PyArrow's own converters, and any Python scalar passed to a compute function, import pandas, which
costs more than a whole run on a small file. These go through buffers instead.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
CACHE_BLOCK_SIZE = 2**15  # this many values stay in the CPU cache from one pass to the next


def to_arrow(values: NDArray[Any], valid: BoolArray | None = None) -> pa.Array:
    """Return `values` as an Arrow array, with nulls where `valid` is False."""
    data = (
        _pack_bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    )
    validity = None if valid is None or valid.all() else _pack_bits(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def to_numpy(array: pa.Array, null: float = 0) -> NDArray[Any]:
    """Return the numbers or booleans of `array`, with `null` for nulls; maybe a read-only view."""
    arrow_type = array.type
    if not len(array):
        return np.empty(0, _get_numpy_dtype(arrow_type))
    if pa.types.is_boolean(arrow_type):
        values: NDArray[Any] = _unpack_bits(array, 1)
    else:
        values = np.frombuffer(
            array.buffers()[1], _get_numpy_dtype(arrow_type), array.offset + len(array)
        )
        values = values[array.offset :]
    if array.null_count:
        values = np.where(_unpack_bits(array, 0), values, values.dtype.type(null))
    return values


def build_string_array(values: Sequence[str]) -> pa.Array:
    """Return `values` as an Arrow string array."""
    encoded = [value.encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def build_string_scalar(value: str, arrow_type: pa.DataType | None = None) -> pa.Scalar:
    """Return `value` as an Arrow scalar of `arrow_type`, by default a string."""
    return (
        build_string_array([value])
        if arrow_type is None
        else build_string_array([value]).cast(arrow_type)
    )[0]


def is_string_type(arrow_type: pa.DataType) -> bool:
    """Return whether `arrow_type` is a string or a large string."""
    return bool(pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type))


def has_string_values(arrow_type: pa.DataType) -> bool:
    """Return whether `arrow_type` is a string type, or a dictionary of strings."""
    return is_string_type(
        arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    )


def get_string_buffers(cells: pa.Array) -> tuple[IntArray, NDArray[np.uint8]]:
    """Return the offsets of the string `cells`, one more than there are cells, and their bytes."""
    _, offsets, data = cells.buffers()
    offset_dtype = np.int64 if pa.types.is_large_string(cells.type) else np.int32
    all_offsets: NDArray[Any] = np.frombuffer(offsets, offset_dtype, cells.offset + len(cells) + 1)
    return all_offsets[cells.offset :], np.frombuffer(data or b"\0", np.uint8)


def combine_chunks(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Return `column` as one array, with 64-bit offsets if its strings need them."""
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    if pa.types.is_string(column.type) and column.get_total_buffer_size() >= 2**31:
        column = column.cast(pa.large_string())
    return pa.concat_arrays(column.chunks)


def iter_slices(stop: int, size: int, start: int = 0) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` that cover the range from `start` to `stop`."""
    size = max(size, 1)
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def iter_runs[Key](keys: Iterable[Key], max_length: int = 2**62) -> Iterator[tuple[Key, slice]]:
    """Yield each run of equal `keys` as its key and slice, in pieces of at most `max_length`."""
    start = 0
    for key, run in groupby(keys):
        length = len(list(run))
        for piece in iter_slices(length, max_length):
            yield key, slice(start + piece.start, start + piece.stop)
        start += length


def concat_columns(columns: Iterable[pa.ChunkedArray]) -> pa.Array:
    """Return `columns` of one type end to end, so that one call can process them all."""
    return combine_chunks(
        pa.chunked_array([chunk for column in columns for chunk in column.chunks])
    )


def subsample_evenly(values: IntArray, max_count: int) -> IntArray:
    """Return at most `max_count` of `values`, evenly spaced."""
    return (
        values
        if len(values) <= max_count
        else values[np.arange(max_count) * len(values) // max_count]
    )


def mark_run_starts(values: NDArray[Any]) -> BoolArray:
    """Return True for each of `values` that differs from the one before it, and for the first."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def rank_within_runs(values: NDArray[Any]) -> IntArray:
    """Return, for each of `values`, how many equal values immediately precede it."""
    indices = np.arange(len(values))
    return indices - np.maximum.accumulate(np.where(mark_run_starts(values), indices, 0))


def count_unique_per_row(matrix: FloatArray) -> IntArray:
    """Return the number of distinct values in each row of `matrix`, not counting NaN."""
    sorted_rows = np.sort(matrix, axis=1)
    counts: IntArray = np.count_nonzero(sorted_rows[:, 1:] > sorted_rows[:, :-1], axis=1)
    return counts + ~np.isnan(sorted_rows[:, 0])


def find_max_magnitude(values: FloatArray) -> Any:
    """Return the largest absolute value along the last axis of `values`; NaN if all are NaN."""
    return np.fmax(np.fmax.reduce(values, axis=-1), -np.fmin.reduce(values, axis=-1))


def find_unique(values: NDArray[Any]) -> NDArray[Any]:
    """Return `np.unique(values)` by one sort, which is several times faster on many integers."""
    sorted_values = np.sort(values, axis=None)
    return sorted_values[mark_run_starts(sorted_values)]


def _get_numpy_dtype(arrow_type: pa.DataType) -> np.dtype[Any]:
    if pa.types.is_boolean(arrow_type):
        return np.dtype(bool)
    if pa.types.is_floating(arrow_type):
        type_code = "f"
    else:
        type_code = "u" if pa.types.is_unsigned_integer(arrow_type) else "i"
    return np.dtype(f"{type_code}{arrow_type.bit_width // 8}")


def _pack_bits(mask: BoolArray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _unpack_bits(array: pa.Array, buffer_index: int) -> BoolArray:
    """Return the bits in the buffer of `array` at `buffer_index`, as one boolean per element."""
    bits = np.frombuffer(array.buffers()[buffer_index], np.uint8)
    mask = np.unpackbits(bits, count=array.offset + len(array), bitorder="little")
    return mask[array.offset :].view(bool)


def is_float_list_type(arrow_type: pa.DataType) -> bool:
    """Return whether `arrow_type` is a list of floats."""
    is_list = isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and bool(pa.types.is_floating(arrow_type.value_type))


def as_slice(indices: IntArray) -> IntArray | slice:
    """Return `indices` as a slice if they are consecutive, which is far faster to copy."""
    is_consecutive = len(indices) > 0 and indices[-1] - indices[0] == len(indices) - 1
    if is_consecutive and (indices[1:] > indices[:-1]).all():
        return slice(indices[0], indices[-1] + 1)
    return indices
