"""The storage behind `Table`: rows grouped into blocks, and the size of each row in bytes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.runtime.context import get_context
from resample_cli.runtime.on_disk import COLUMNS_PER_BLOCK, TableOnDisk
from resample_cli.runtime.store import RowBlock
from resample_cli.utils.arrays import (
    IntArray,
    get_string_buffers,
    is_string_type,
    to_arrow,
    to_numpy,
)

MIN_BLOCK_ROW_COUNT = 2**9  # amortizes the few calls that each column of a block costs
MAX_UNCOMBINED_TABLES = 16  # each costs about a kilobyte per column, however few its rows
CACHED_COLUMN_BLOCK_COUNT = 2  # column blocks that stay in memory after a read from disk
OFFSET_BYTES = 4  # what Arrow stores per string or list, besides its content
MAX_ROW_BYTES = 2**32 - 1  # row sizes are stored as uint32

type LineNumbers = range | IntArray  # the 1-based line of a text file on which each row starts
type NumberedRows = tuple[pa.Table, LineNumbers | None]


@dataclass
class RowBlockList:
    """Rows in blocks, each of which is in memory or on disk.

    Appended rows are pending until they fill a block, or until `flush_pending` is called.
    """

    blocks: list[RowBlock] = field(default_factory=list)
    # The index of the first row of each block, and then the end of the last block.
    block_starts: list[int] = field(default_factory=lambda: [0])
    line_numbers: list[LineNumbers | None] = field(default_factory=list)  # per block
    row_sizes: list[IntArray] = field(default_factory=list)  # per block
    _pending: list[NumberedRows] = field(default_factory=list)
    _pending_row_count: int = 0
    _pending_bytes: int = 0
    _column_block_cache: dict[int, list[pa.Table]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.block_starts[-1] + self._pending_row_count

    def __iter__(self) -> Iterator[RowBlock]:
        self.flush_pending()
        return iter(self.blocks)

    def append_rows(self, rows: pa.Table, line_numbers: LineNumbers | None) -> None:
        """Add `rows` and their `line_numbers` to the pending rows, and store a full block."""
        self._pending.append((rows, line_numbers))
        self._pending_row_count += rows.num_rows
        self._pending_bytes += rows.get_total_buffer_size()
        context = get_context()
        # Blocks on disk are made as large as the budget allows, since a shuffled batch opens all.
        fills_memory_block = (
            self._pending_row_count >= MIN_BLOCK_ROW_COUNT
            and self._pending_bytes >= context.budget.block_bytes // 2
            and not context.store.has_spilled
        )
        if fills_memory_block or self._pending_bytes >= context.budget.row_block_bytes:
            self.flush_pending()

    def extend(self, other: RowBlockList) -> None:
        """Append the blocks and the pending rows of `other`."""
        if other.blocks:
            self.flush_pending()
            row_count = self.block_starts[-1]
            self.block_starts += [row_count + start for start in other.block_starts[1:]]
            self.blocks += other.blocks
            self.line_numbers += other.line_numbers
            self.row_sizes += other.row_sizes
        for rows, line_numbers in other._pending:
            self.append_rows(rows, line_numbers)

    def flush_pending(self) -> None:
        """Store the pending rows, if there are any, as one block."""
        if not self._pending:
            return
        rows, line_numbers = _concat_numbered_rows(self._pending)
        self._pending = []
        self._pending_row_count = 0
        self._pending_bytes = 0
        self.blocks.append(get_context().store.store_rows(rows))
        self.block_starts.append(self.block_starts[-1] + rows.num_rows)
        self.line_numbers.append(line_numbers)
        self.row_sizes.append(compute_row_sizes(rows))

    def iter_numbered_rows(self) -> Iterator[NumberedRows]:
        """Yield the rows and line numbers of each block, and then the pending ones, unflushed."""
        yield from zip((block.open() for block in self.blocks), self.line_numbers, strict=True)
        yield from self._pending

    def take(self, row_indices: IntArray, column_indices: Sequence[int] | None) -> pa.Table:
        """Return the ascending `row_indices` of the columns `column_indices`, or of all columns."""
        self.flush_pending()
        bounds = np.searchsorted(row_indices, self.block_starts)
        # An empty result still needs one block for its schema.
        block_indices = np.flatnonzero(np.diff(bounds)) if len(row_indices) else [0]
        combined: list[pa.Table] = []
        uncombined: list[pa.Table] = []
        for block_index in block_indices:
            selected = row_indices[bounds[block_index] : bounds[block_index + 1]]
            indices_in_block = to_arrow(selected - self.block_starts[block_index])
            uncombined.append(self.blocks[block_index].open(column_indices).take(indices_in_block))
            if len(uncombined) == MAX_UNCOMBINED_TABLES:
                combined.append(pa.concat_tables(uncombined).combine_chunks())
                uncombined = []
        return pa.concat_tables(combined + uncombined)

    def iter_column(self, column_index: int) -> Iterator[pa.ChunkedArray]:
        """Yield the values of the column `column_index` in each block of rows.

        On disk, adjacent columns are stored together as a column block. One that fits the memory
        budget is read in full and cached, since callers usually ask for the next column too.
        """
        column_block, index_in_block = divmod(column_index, COLUMNS_PER_BLOCK)
        files = [block.content for block in self if isinstance(block.content, TableOnDisk)]
        is_cacheable = len(files) == len(self.blocks) and (
            sum(file.get_block_bytes(column_block) for file in files)
            <= get_context().budget.stored_columns_bytes
        )
        if not is_cacheable:
            return (block.load_column(column_index) for block in self)
        if (tables := self._column_block_cache.get(column_block)) is None:
            tables = [file.read_block(column_block) for file in files]
            # The cache is replaced, not updated, because other threads may be reading it.
            entries = [*self._column_block_cache.items(), (column_block, tables)]
            self._column_block_cache = dict(entries[-CACHED_COLUMN_BLOCK_COUNT:])
        return (table.column(index_in_block) for table in tables)

    def find_line_number(self, row_index: int) -> int | None:
        """Return the line on which the row `row_index` starts, or None for a binary input."""
        self.flush_pending()
        block_index = int(np.searchsorted(self.block_starts, row_index, side="right")) - 1
        line_numbers = self.line_numbers[block_index]
        if line_numbers is None:
            return None
        return int(line_numbers[row_index - self.block_starts[block_index]])


def _concat_numbered_rows(batches: list[NumberedRows]) -> NumberedRows:
    """Return `batches` as one table. Consecutive line numbers remain a `range`, to save memory."""
    if len(batches) == 1:
        return batches[0]
    tables, line_numbers = zip(*batches, strict=True)
    rows = pa.concat_tables(tables).combine_chunks()
    if line_numbers[0] is None:
        return rows, None
    are_ranges = all(isinstance(numbers, range) for numbers in line_numbers)
    if are_ranges and all(first.stop == second.start for first, second in pairwise(line_numbers)):
        return rows, range(line_numbers[0].start, line_numbers[-1].stop)
    return rows, np.concatenate(line_numbers)


def slice_by_size(row_sizes: IntArray, max_bytes: int) -> list[slice]:
    """Return consecutive slices of `row_sizes` that each exceed `max_bytes` by under one row."""
    cumulative_bytes = np.cumsum(row_sizes, dtype=np.int64)
    total_bytes = cumulative_bytes[-1] if len(row_sizes) else 0
    thresholds = np.arange(max_bytes, total_bytes, max(max_bytes, 1))
    stops = np.searchsorted(cumulative_bytes, thresholds) + 1
    bounds = sorted({0, *stops.tolist(), len(row_sizes)})
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def compute_row_sizes(rows: pa.Table | pa.RecordBatch) -> IntArray:
    """Return the bytes that each of `rows` takes once decoded, which can be far from the mean."""
    batches = rows.to_batches() if isinstance(rows, pa.Table) else [rows]
    batch_sizes = [
        _sum_value_sizes(batch.columns, len(batch)).clip(max=MAX_ROW_BYTES).astype(np.uint32)
        for batch in batches
    ]
    return np.concatenate(batch_sizes)


def is_string_or_binary_type(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is a variable-length string or binary type, views excepted."""
    return is_string_type(dtype) or pa.types.is_binary(dtype) or pa.types.is_large_binary(dtype)


def _sum_value_sizes(columns: list[pa.Array], row_count: int) -> IntArray:
    """Return, for each of `row_count` rows, the total bytes of its values in `columns`."""
    # Strings are the common case, so their offsets are summed first and differenced only once.
    string_offsets = np.zeros(row_count + 1, np.int64)
    variable_bytes = np.zeros(row_count, np.int64)
    fixed_bytes = 0
    for column in columns:
        if is_string_type(column.type):
            fixed_bytes += OFFSET_BYTES
            if row_count:
                string_offsets += get_string_buffers(column)[0]
        elif isinstance(sizes := _compute_value_sizes(column), int):
            fixed_bytes += sizes
        else:
            variable_bytes += sizes
    return np.diff(string_offsets) + variable_bytes + fixed_bytes


def _compute_value_sizes(array: pa.Array) -> IntArray | int:
    """Return the decoded bytes of each value in `array`, or one integer that applies to all."""
    dtype = array.type
    if is_string_or_binary_type(dtype):
        lengths: IntArray = to_numpy(pc.binary_length(array))
        return lengths + OFFSET_BYTES
    if pa.types.is_primitive(dtype) and not pa.types.is_null(dtype):
        return max(int(dtype.bit_width) // 8, 1)
    if pa.types.is_dictionary(dtype) and len(array.dictionary):
        codes: IntArray = to_numpy(array.indices)
        return _sum_value_sizes([array.dictionary], len(array.dictionary))[codes]
    if pa.types.is_struct(dtype):
        return _sum_value_sizes(array.flatten(), len(array))
    if isinstance(dtype, pa.BaseExtensionType):
        return _compute_value_sizes(array.storage)
    if isinstance(dtype, pa.ListType | pa.LargeListType):
        item_sizes = _compute_value_sizes(array.values)
        item_offsets = to_numpy(array.offsets).astype(np.int64)
        if isinstance(item_sizes, int):
            byte_offsets = item_offsets * item_sizes
        else:
            byte_offsets = np.append(0, item_sizes.cumsum())[item_offsets]
        return np.diff(byte_offsets) + OFFSET_BYTES
    return int(array.nbytes) // max(len(array), 1)
