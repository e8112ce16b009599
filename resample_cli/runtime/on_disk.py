"""Arrays and tables in temporary files.

Each read maps or copies only what it needs and then releases it, so that neither the pages nor the
addresses stay in the process.
"""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from resample_cli.utils.arrays import IntArray, iter_runs, iter_slices

MAX_COPIED_BYTES = 2**19  # a longer range is quicker to map than to read
COLUMNS_PER_BLOCK = 8


@dataclass(frozen=True)
class ArrayOnDisk:
    """A reference to an array in C order at byte `offset` of the file `path`."""

    path: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int

    def open(self) -> NDArray[Any]:
        """Return the whole array, read-only."""
        with open(self.path, "rb", buffering=0) as file:
            return self.read_range(file, 0, prod(self.shape)).reshape(self.shape)

    def read_range(self, file: BinaryIO, start: int, stop: int) -> NDArray[Any]:
        """Return the flat elements from `start` to `stop`, read or mapped from the open `file`."""
        offset = self.offset + start * self.dtype.itemsize
        byte_count = (stop - start) * self.dtype.itemsize
        if byte_count <= MAX_COPIED_BYTES:
            file.seek(offset)
            return np.frombuffer(file.read(byte_count), self.dtype, stop - start)
        misalignment = offset % mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(
            file.fileno(),
            misalignment + byte_count,
            access=mmap.ACCESS_READ,
            offset=offset - misalignment,
        )
        return np.frombuffer(mapped, self.dtype, stop - start, misalignment)


type StoredMatrix = NDArray[Any] | ArrayOnDisk


class ColumnRef(NamedTuple):
    """A reference to one column's values: the row `position` of a block of several columns."""

    block: StoredMatrix
    position: int

    def take(self, indices: IntArray) -> NDArray[Any]:
        """Return the column's values at `indices`."""
        values = np.empty((1, len(indices)), self.block.dtype)
        gather_columns([self], indices, values)
        return values.ravel()

    def load_all(self) -> NDArray[Any]:
        """Return all of the column's values. They are not a copy, so they must not be changed."""
        block = self.block.open() if isinstance(self.block, ArrayOnDisk) else self.block
        values: NDArray[Any] = block[self.position]
        return values


def gather_columns(columns: Sequence[ColumnRef], indices: IntArray, out: NDArray[Any]) -> None:
    """Fill each row of `out` with the values at `indices` of one of `columns`.

    Adjacent columns of a block in memory are taken in one step, and each file is opened once.
    """
    on_disk: dict[str, list[tuple[ArrayOnDisk, int, NDArray[Any]]]] = {}
    for _, run in iter_runs(
        (id(block), position - row) for row, (block, position) in enumerate(columns)
    ):
        block, first_position = columns[run.start]
        if isinstance(block, ArrayOnDisk):
            positions = enumerate(out[run], first_position)
            on_disk.setdefault(block.path, []).extend((block, *target) for target in positions)
        else:
            _take_into(
                block[first_position : first_position + run.stop - run.start], indices, out[run]
            )
    if not len(indices):
        return
    for path, reads in on_disk.items():
        start, stop = int(indices.min()), int(indices.max()) + 1
        relative_indices = indices - start
        with open(path, "rb", buffering=0) as file:
            for block, position, row in reads:
                column_start = position * block.shape[1]
                _take_into(
                    block.read_range(file, column_start + start, column_start + stop),
                    relative_indices,
                    row,
                )


def _take_into(values: NDArray[Any], indices: IntArray, out: NDArray[Any]) -> None:
    if values.dtype == out.dtype:
        values.take(indices, axis=-1, out=out, mode="wrap")  # the default mode works on a copy
    else:
        out[:] = values.take(indices, axis=-1)


@dataclass(frozen=True)
class TableOnDisk:
    """A table in a file of Arrow streams, each of which holds a block of its columns.

    Opening a stream takes time in proportion to its width, so one column is quick to read.
    """

    path: str
    schema: pa.Schema
    block_offsets: list[int]  # and the end of the last

    @classmethod
    def write(cls, table: pa.Table, file: BinaryIO) -> TableOnDisk:
        """Append `table` to the empty `file`, and return a reference to it."""
        starts, columns = [0], range(table.num_columns)
        for block_slice in iter_slices(len(columns), COLUMNS_PER_BLOCK):
            block = table.select(columns[block_slice])
            with pa.ipc.new_stream(file, block.schema) as writer:
                writer.write_table(block)
            starts.append(file.tell())
        return cls(file.name, table.schema, starts)

    def get_block_bytes(self, block_index: int) -> int:
        """Return the size of the column block at `block_index`."""
        return self.block_offsets[block_index + 1] - self.block_offsets[block_index]

    def read_block(self, block_index: int) -> pa.Table:
        """Return a copy in memory of the column block at `block_index`."""
        with open(self.path, "rb") as file:
            file.seek(self.block_offsets[block_index])
            return pa.ipc.open_stream(file.read(self.get_block_bytes(block_index))).read_all()

    def map_columns(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        """Return the columns at `indices`, which keep the file mapped while they exist."""
        blocks = {}
        with pa.memory_map(self.path) as memory_map:
            for block_index in {index // COLUMNS_PER_BLOCK for index in indices}:
                memory_map.seek(self.block_offsets[block_index])
                blocks[block_index] = pa.ipc.open_stream(memory_map).read_all()
        return [
            blocks[index // COLUMNS_PER_BLOCK].column(index % COLUMNS_PER_BLOCK)
            for index in indices
        ]
