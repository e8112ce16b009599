"""Hashes the rows of a table, block by block."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.io.strings import is_opaque_type, to_strings
from resample_cli.io.table import Table
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import IntArray, combine_chunks, is_float_list_type
from resample_cli.utils.hashing import (
    HashArray,
    hash_float_lists,
    hash_numbers,
    hash_strings,
    mix_hashes,
)


def hash_cells(cells: pa.Array | pa.ChunkedArray) -> HashArray:
    """Return a hash of each of `cells`. Whitespace around a text cell does not affect it."""
    cells = combine_chunks(cells)
    dtype = cells.type
    if pa.types.is_primitive(dtype) and not (pa.types.is_null(dtype) or is_opaque_type(dtype)):
        return hash_numbers(cells)
    if is_float_list_type(dtype):
        return hash_float_lists(cells)
    return hash_strings(pc.ascii_trim_whitespace(to_strings(cells)))


def hash_rows(
    table: Table,
    row_indices: IntArray,
    column_indices: Sequence[int],
    initial_hashes: HashArray | None = None,
) -> HashArray:
    """Return a hash of the cells in `column_indices` for each of the `row_indices` of `table`.

    To extend the result of an earlier call with more columns, pass it as `initial_hashes`.
    """
    context = get_context()

    def hash_block(block: slice) -> HashArray:
        if initial_hashes is None:
            hashes = np.zeros(block.stop - block.start, np.uint64)
        else:
            hashes = initial_hashes[block]
        for cells in table.take(row_indices[block], column_indices).columns:
            hashes = mix_hashes(hashes, hash_cells(cells))
        return hashes

    blocks = table.slice_by_bytes(row_indices, 2 * context.budget.block_bytes)
    return np.concatenate([np.empty(0, np.uint64), *context.map(hash_block, blocks)])
