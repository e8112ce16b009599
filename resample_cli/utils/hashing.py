"""64-bit hashes of numbers and cells, for finding equal ones. They are never stored."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from resample_cli.utils.arrays import IntArray, get_string_buffers, mark_run_starts, to_numpy

HashArray = NDArray[np.uint64]

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which is odd
HALF_WIDTH = np.uint64(32)
BATCH_GROWTH = 3  # each batch of columns is a pass over the rows, so there should be few
WORD_BYTES = 8
LEADING_BYTE_MASKS = np.array([2 ** (8 * count) - 1 for count in range(WORD_BYTES + 1)], np.uint64)


def mix_hashes(hashes: HashArray, values: HashArray | IntArray | int) -> HashArray:
    """Return `hashes`, each with its entry of `values` mixed in."""
    result = hashes ^ np.asarray(values).astype(np.uint64, copy=False)
    for _ in range(2):
        result ^= result >> HALF_WIDTH
        result *= MULTIPLIER
    return result


def to_uint64_bits(values: NDArray[np.number]) -> HashArray:
    """Return `values` as 64-bit patterns that are equal where the numbers are."""
    if values.dtype.kind == "f":  # adding zero merges -0.0 with 0.0
        return (values.astype(np.float64, copy=False) + 0.0).view(np.uint64)
    return values.astype(np.uint64)


def hash_numbers(cells: pa.Array) -> HashArray:
    """Return a hash for each of `cells`, which have a fixed-width type of up to 64 bits.

    Nulls and NaN share one hash.
    """
    if pa.types.is_temporal(cells.type):
        cells = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    hashes = to_uint64_bits(to_numpy(cells))
    hashes[to_numpy(pc.is_null(cells, nan_is_null=True))] = MULTIPLIER
    return hashes


def hash_strings(cells: pa.Array) -> HashArray:
    """Return a hash for each of the string `cells`.

    It is the sum of the cell's eight-byte words, each mixed with the number of bytes from that word
    to the end of the cell, so that their order counts.
    """
    offsets, content = get_string_buffers(cells)
    padded = np.concatenate([content[offsets[0] : offsets[-1]], np.zeros(WORD_BYTES, np.uint8)])
    word_at = np.ndarray(len(padded) - WORD_BYTES + 1, "<u8", padded.data, strides=(1,))

    def hash_words(starts: IntArray, remaining_bytes: IntArray) -> HashArray:
        words = word_at[starts] & LEADING_BYTE_MASKS.take(remaining_bytes, mode="clip")
        return mix_hashes(words, remaining_bytes.astype(np.uint64) * MULTIPLIER)

    starts, lengths = (offsets[:-1] - offsets[0]).astype(np.intp), np.diff(offsets).astype(np.intp)
    hashes = hash_words(starts, lengths)
    if len(long_cells := np.flatnonzero(lengths > WORD_BYTES)):
        word_counts = (lengths[long_cells] - 1) // WORD_BYTES  # of the words after the first
        first_words, cell_of_word = (
            np.cumsum(word_counts) - word_counts,
            long_cells.repeat(word_counts),
        )
        word_offsets = WORD_BYTES * (
            np.arange(1, len(cell_of_word) + 1) - first_words.repeat(word_counts)
        )
        later_hashes = hash_words(
            starts[cell_of_word] + word_offsets, lengths[cell_of_word] - word_offsets
        )
        hashes[long_cells] += (
            later_hashes
            if len(cell_of_word) == len(long_cells)
            else np.add.reduceat(later_hashes, first_words)
        )
    return hashes


def hash_float_lists(cells: pa.Array) -> HashArray:
    """Return a hash for each of `cells`, which are lists of floats."""
    numbers = (to_numpy(cells.flatten(), np.nan) + 0).data  # adding zero merges -0.0 with 0.0
    offsets = np.append(0, np.cumsum(to_numpy(pc.list_value_length(cells)))).tolist()
    digests = (xxh3_64_intdigest(numbers[start:end]) for start, end in pairwise(offsets))
    return np.fromiter(digests, np.uint64, len(cells))


def find_first_equal_rows(
    row_count: int,
    columns: Sequence[int],
    hash_columns: Callable[[IntArray, Sequence[int], HashArray], HashArray],
) -> IntArray:
    """Return, for each of `row_count` rows, the index of the first row equal to it in `columns`.

    `hash_columns(row_indices, columns, hashes)` mixes some columns into those rows' hashes. A row
    that is unique in the first few columns is not read again, so the most varied should come first.
    """
    first_equal, candidates = np.arange(row_count), np.arange(row_count)
    hashes, batch_size = np.zeros(row_count, np.uint64), 1
    while columns and len(candidates):
        hashes = hash_columns(candidates, columns[:batch_size], hashes)
        repeated = find_repeat_candidates(hashes)
        candidates, hashes = candidates[repeated], hashes[repeated]
        columns, batch_size = columns[batch_size:], BATCH_GROWTH * batch_size
    first_equal[candidates] = candidates[find_first_occurrences(hashes)]
    return first_equal


def find_repeat_candidates(hashes: HashArray) -> IntArray:
    """Return the indices of all `hashes` that occur more than once, and rarely of a few others.

    Only the leading bits are compared.
    """
    packed, index_mask = _sort_with_indices(hashes)
    equals_next = np.flatnonzero(packed[:-1] ^ packed[1:] <= index_mask)
    is_candidate = np.zeros(len(hashes), bool)
    for adjacent in (packed[equals_next], packed[equals_next + 1]):
        is_candidate[(adjacent & index_mask).view(np.int64)] = True
    return np.flatnonzero(is_candidate)


def find_first_occurrences(hashes: HashArray) -> IntArray:
    """Return, for each of `hashes`, the index of the first one that equals it."""
    order = np.argsort(hashes)
    starts = np.flatnonzero(mark_run_starts(hashes[order]))
    first = np.empty(len(hashes), np.int64)
    if len(hashes):
        first[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(order)))
    return first


def argsort_hashes(hashes: HashArray) -> IntArray:
    """Return the indices that sort `hashes` stably by their leading bits."""
    packed, index_mask = _sort_with_indices(hashes)
    packed &= index_mask
    return packed.view(np.int64)


def _sort_with_indices(hashes: HashArray) -> tuple[HashArray, np.uint64]:
    """Return `hashes` sorted, each with its index in place of its low bits, and the mask of those.

    One sort of such values is far faster than an argsort.
    """
    index_mask = np.uint64(2 ** len(hashes).bit_length() - 1)
    packed = hashes & ~index_mask
    packed |= np.arange(len(hashes), dtype=np.min_scalar_type(len(hashes)))
    packed.sort()
    return packed, index_mask
