"""Stores arrays and tables in memory or, once they exceed a budget, in a temporary directory."""

import itertools
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.runtime.on_disk import ArrayOnDisk, ColumnRef, StoredMatrix, TableOnDisk

ALIGNMENT_BYTES = 8  # of the widest number


@dataclass
class RowBlock:
    """Some rows of a table, which the store may move from memory to disk."""

    content: pa.Table | TableOnDisk

    def open(self, columns: Sequence[int] | None = None) -> pa.Table:
        """Return the block's rows in `columns`, by default all of them."""
        content = self.content
        if not isinstance(content, TableOnDisk):
            return content if columns is None else content.select(columns)
        if columns is None:
            all_columns = range(len(content.schema))
            return pa.Table.from_arrays(content.map_columns(all_columns), schema=content.schema)
        fields = pa.schema(map(content.schema.field, columns))
        return pa.Table.from_arrays(content.map_columns(columns), schema=fields)

    def load_column(self, index: int) -> pa.ChunkedArray:
        """Return the column at `index`.

        From disk it is a copy, since one column of every block would keep all the files mapped.
        """
        if not isinstance(self.content, TableOnDisk):
            return self.content.column(index)
        (cells,) = self.content.map_columns([index])
        return pa.chunked_array([pa.concat_arrays(cells.chunks)])


class SpillStore:
    """Holds up to `budget` bytes in memory, and then spills to a new directory under `parent`."""

    def __init__(self, budget: float, parent: Path | None = None) -> None:
        self.has_spilled = False
        self._remaining_bytes = self._total_budget = budget
        self._blocks_in_memory: list[RowBlock] = []
        self._parent = parent
        self._directory: Path | None = None
        self._closed = False
        self._file_numbers = itertools.count()
        self._lock = threading.RLock()

    def create_sibling(self) -> SpillStore:
        """Return an empty store with the same budget and parent directory."""
        return SpillStore(self._total_budget, self._parent)

    def reserve_file(self, owner: object) -> str:
        """Return a file name for `store_array`. The file is deleted when `owner` is collected."""
        name = str(next(self._file_numbers))
        weakref.finalize(owner, (self.get_directory() / name).unlink, missing_ok=True)
        return name

    def store_array(self, array: NDArray[Any], file_name: str = "arrays") -> StoredMatrix:
        """Return `array` if it fits the budget, or else a reference to its copy in `file_name`."""
        if self._reserve_memory(array.nbytes):
            return array
        with self._lock, self._open_for_append(file_name) as file:
            offset = file.tell()
            file.write(np.ascontiguousarray(array).data)
            file.write(bytes(-array.nbytes % ALIGNMENT_BYTES))
        return ArrayOnDisk(file.name, array.dtype, array.shape, offset)

    def store_columns(self, block: NDArray[Any]) -> list[ColumnRef]:
        """Store `block`, a matrix with a row for each column, and return a reference to each
        column.
        """
        stored = self.store_array(block)
        return [ColumnRef(stored, position) for position in range(len(block))]

    def store_column(self, values: NDArray[Any]) -> ColumnRef:
        """Store the `values` of one column, and return a reference to them."""
        return ColumnRef(self.store_array(values[None]), 0)

    def store_rows(self, table: pa.Table) -> RowBlock:
        """Store the rows of `table`, and return their block."""
        block = RowBlock(table)
        if self._reserve_memory(table.get_total_buffer_size()):
            self._blocks_in_memory.append(block)
        else:
            self._move_to_disk(block)
        return block

    def get_directory(self) -> Path:
        """Return the temporary directory, which is created on first use."""
        with self._lock:
            if self._closed:
                raise DataError("The run has ended.")
            if self._directory is None:
                self._directory = Path(tempfile.mkdtemp(prefix="resample-", dir=self._parent))
            return self._directory.absolute()

    def get_free_disk_bytes(self) -> int:
        """Return the free space on the file system of the temporary directory."""
        return shutil.disk_usage(self._parent or tempfile.gettempdir()).free

    def close(self) -> None:
        """Delete the temporary directory, if there is one."""
        with self._lock:
            self._closed = True
            if self._directory is not None:
                shutil.rmtree(self._directory, ignore_errors=True)

    def _reserve_memory(self, byte_count: int) -> bool:
        """Charge `byte_count` to the budget, and return whether that data may stay in memory."""
        with self._lock:
            self._remaining_bytes -= byte_count
            if self._remaining_bytes < 0 and not self.has_spilled:
                self.has_spilled = True
                while self._blocks_in_memory:  # the indices of so large a table need the room
                    self._move_to_disk(self._blocks_in_memory.pop())
                pa.default_memory_pool().release_unused()
            return not (self.has_spilled and byte_count)

    def _move_to_disk(self, block: RowBlock) -> None:
        with self._open_for_append(str(next(self._file_numbers))) as file:
            block.content = TableOnDisk.write(block.open(), file)

    @contextmanager
    def _open_for_append(self, name: str) -> Iterator[Any]:
        """Open the temporary file `name` for appending. A failure raises `DataError`."""
        try:
            with self._lock:  # so that no thread adds a file while `close` removes the directory
                file = open(self.get_directory() / name, "ab")  # noqa: SIM115
            with file:
                yield file
        except OSError as error:
            raise DataError(
                t"Cannot write temporary files in {self._parent or tempfile.gettempdir()}: "
                t"{error.strerror or error}. Choose another directory with {Parameter('scratch')}."
            ) from error
