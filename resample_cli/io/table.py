"""`Table`, which holds the input in memory or on disk, and the types that describe its files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from resample_cli.exceptions import DataError
from resample_cli.io.formats import IN_MEMORY_FORMAT, FileFormat
from resample_cli.io.row_blocks import LineNumbers, RowBlockList, slice_by_size
from resample_cli.messages import MessageLike, Parameter
from resample_cli.utils.arrays import (
    BoolArray,
    IntArray,
    concat_columns,
    subsample_evenly,
    to_arrow,
)
from resample_cli.utils.text import quote_text, suggest_names

MAX_COLUMN_COUNT = 20_000  # the documented limit on the width of a table
CELL_SAMPLE_SIZE = 128  # rows that a cheap test of a column reads

# Returns one batch of output rows. It is called when the batch is needed, on any thread.
type BatchBuilder = Callable[[], pa.Table]


@dataclass(frozen=True, kw_only=True)
class FormatMetadata:
    """The properties of an input file, other than its values, that an output should preserve.

    A format adds its own fields in a subclass. These are the fields that other packages read.

    Attributes:
        encoding: The text encoding, or None if the format does not record one.
        is_encoding_guessed: Whether `encoding` was detected with low confidence. The values can
            then be written back byte for byte, but their non-ASCII characters may be wrong.
        delimiter: The field delimiter. With any but a comma, a comma may be a decimal separator.
        is_padded: Whether a space follows each delimiter. It remains part of the value.
        categories: The categories that the header declares, by column name.
        unused_columns: The columns that the header excludes from the features.
        na_values: The strings that the format itself defines as missing values.
        type_loss_warnings: Warnings about column types that no output can preserve.
    """

    encoding: str | None = None
    is_encoding_guessed: bool = False
    delimiter: str = ","
    is_padded: bool = False
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    unused_columns: frozenset[str] = frozenset()
    na_values: frozenset[str] = frozenset()
    type_loss_warnings: tuple[str, ...] = ()

    def with_column(self, name: str) -> Self:
        """Return the metadata of an output that has a numeric column `name` appended."""
        return self


@dataclass
class InputFile:
    """One of the files that a table was read from. The field names are keys of the JSON report."""

    name: str
    rows: int  # the number of table rows that came from this file
    sha256: str | None = None  # computed only on request


@dataclass
class Table:
    """The rows of all input files, as Arrow blocks that spill to disk under a memory limit.

    A reader creates an empty table, calls `append_rows` repeatedly, and then `finalize_blocks`.
    After that the rows are read-only, and threads may share them. Rows and columns are addressed
    by 0-based index, since column names need not be unique.

    If the format has no types, every column holds strings as they were written. A blank field is
    then an empty string, and a quoted empty field, `""`, is a null (see `swap_empty_and_null`).
    """

    # What messages call the input, such as its path.
    source_name: str
    # The column types of the stored rows.
    schema: pa.Schema
    # The format that the rows were read from.
    file_format: FileFormat = IN_MEMORY_FORMAT
    metadata: FormatMetadata = field(default_factory=FormatMetadata)
    # The names of the columns that hold a saved pandas index.
    index_columns: frozenset[str] = frozenset()
    # The column types to write, if the reader had to store the rows in other types; else None.
    output_schema: pa.Schema = None
    # The files that the rows came from, in row order.
    input_files: list[InputFile] = field(default_factory=list)
    # The total size of the rows' Arrow buffers.
    byte_count: int = 0
    # For each input row that the reader dropped, the number of table rows before it. Ascending.
    dropped_row_offsets: list[IntArray] = field(default_factory=list)
    _blocks: RowBlockList = field(default_factory=RowBlockList)

    def __post_init__(self) -> None:
        check_column_count(self.source_name, len(self.schema))

    def __len__(self) -> int:
        return len(self._blocks)

    @cached_property
    def names(self) -> list[str]:
        """The column names, exactly as the input has them."""
        return list(self.schema.names)

    @cached_property
    def types(self) -> list[pa.DataType]:
        """The Arrow type of each column."""
        return list(self.schema.types)

    @property
    def is_typed(self) -> bool:
        """Whether the input declares column types. If not, they are inferred from the strings."""
        return self.file_format.is_typed

    @property
    def mean_row_bytes(self) -> int:
        """The mean size of a row in bytes, and at least 1."""
        return max(1, self.byte_count // max(len(self), 1))

    @cached_property
    def row_sizes(self) -> IntArray:
        """The decoded size of each row in bytes."""
        self.finalize_blocks()
        return np.concatenate(self._blocks.row_sizes)

    # Building a table

    def append_rows(self, rows: pa.Table, line_numbers: LineNumbers | None = None) -> None:
        """Append `rows`. In a text file, `line_numbers` are the lines on which they start."""
        if rows.num_rows:
            self._blocks.append_rows(rows, line_numbers)
            self.byte_count += rows.get_total_buffer_size()

    def record_dropped_rows(self, is_kept: BoolArray) -> None:
        """Record which of the next input rows the reader drops: those where `is_kept` is false.

        Call this before the kept rows are passed to `append_rows`.
        """
        if not is_kept.all():
            self.dropped_row_offsets.append(len(self) + np.cumsum(is_kept)[~is_kept])

    def extend(self, other: Table) -> None:
        """Append the rows and the input files of `other`, which must have the same schema."""
        self.dropped_row_offsets += [len(self) + offsets for offsets in other.dropped_row_offsets]
        self._blocks.extend(other._blocks)
        self.input_files += other.input_files
        self.byte_count += other.byte_count

    def finalize_blocks(self) -> None:
        """Store the rows that are still buffered. Call this before threads share the table."""
        self._blocks.flush_pending()

    # Reading rows

    def take(self, row_indices: IntArray, column_indices: Sequence[int] | None = None) -> pa.Table:
        """Return the rows `row_indices` of the columns `column_indices`, or of all columns.

        `row_indices` may be in any order, and may repeat. Each block is opened at most once.
        """
        if (row_indices[1:] > row_indices[:-1]).all():
            return self._blocks.take(row_indices, column_indices)
        unique_indices, inverse = np.unique(row_indices, return_inverse=True)
        return self._blocks.take(unique_indices, column_indices).take(to_arrow(inverse))

    def sample_rows(self, row_indices: IntArray, column_indices: Sequence[int]) -> pa.Table:
        """Return the columns `column_indices` of at most `CELL_SAMPLE_SIZE` of `row_indices`.

        The rows are evenly spaced, so that the sample is representative of a sorted file too.
        """
        return self.take(subsample_evenly(row_indices, CELL_SAMPLE_SIZE), column_indices)

    def get_first_rows(self) -> pa.Table:
        """Return at most `CELL_SAMPLE_SIZE` rows from the start of the first block, uncopied."""
        return next(iter(self._blocks)).open()[:CELL_SAMPLE_SIZE]

    def iter_blocks(self) -> Iterator[tuple[pa.Table, LineNumbers]]:
        """Yield the rows of each block with their line numbers, which the table must have."""
        for rows, line_numbers in self._blocks.iter_numbered_rows():
            assert line_numbers is not None
            yield rows, line_numbers

    def slice_by_bytes(self, row_indices: IntArray, max_bytes: int) -> list[slice]:
        """Return consecutive slices of `row_indices` whose rows take about `max_bytes` each."""
        return slice_by_size(self.row_sizes[row_indices], max_bytes)

    # Reading columns

    def iter_column_blocks(self, column_index: int) -> Iterator[pa.ChunkedArray]:
        """Yield the values of the column `column_index`, one block of rows at a time."""
        return self._blocks.iter_column(column_index)

    def load_column(
        self,
        column_index: int,
        convert: Callable[[pa.ChunkedArray], pa.ChunkedArray] = lambda values: values,
    ) -> pa.Array:
        """Return the column `column_index` as one array, with `convert` applied to each block."""
        return concat_columns(map(convert, self.iter_column_blocks(column_index)))

    def load_stacked_columns(self, column_indices: Iterable[int]) -> pa.Array:
        """Return the columns `column_indices`, which share a type, concatenated into one array."""
        return concat_columns(
            values for index in column_indices for values in self.iter_column_blocks(index)
        )

    def is_column_padded(self, column_index: int) -> bool:
        """Return whether values of the column `column_index` start with a padding space."""
        return bool(column_index and self.metadata.is_padded)  # no delimiter precedes column 0

    # Finding columns by name

    def get_display_name(self, column_index: int) -> str:
        """Return the stripped name of the column `column_index`, or "column N" if it is blank."""
        return self.names[column_index].strip() or f"column {column_index + 1}"

    def find_column(self, name: str) -> int:
        """Return the index of the column that matches `name`. Raise unless exactly one does."""
        matches = self.find_matching_columns(name)
        if len(matches) > 1:
            raise DataError(
                f"{self.source_name}: columns {matches[0] + 1} and {matches[1] + 1} are both named "
                f"{quote_text(name)}. Rename one of them."
            )
        if not matches:
            display_names = map(self.get_display_name, range(len(self.names)))
            raise DataError(
                f"{self.source_name} has no column {quote_text(name)}. "
                f"{suggest_names(name, display_names)}"
            )
        return matches[0]

    def find_matching_columns(self, name: str) -> list[int]:
        """Return the indices of the columns called `name`.

        If none matches exactly, letter case, underscores and repeated spaces are ignored.
        """
        loose_matches = self._indices_by_normalized_name.get(normalize_column_name(name), [])
        exact_matches = [
            index for index in loose_matches if self.get_display_name(index) == name.strip()
        ]
        return exact_matches or loose_matches

    @cached_property
    def _indices_by_normalized_name(self) -> dict[str, list[int]]:
        indices_by_name: dict[str, list[int]] = {}
        for index in range(len(self.names)):
            name = normalize_column_name(self.get_display_name(index))
            indices_by_name.setdefault(name, []).append(index)
        return indices_by_name

    # Referring to the input files

    def compute_row_numbers(self, row_indices: IntArray) -> IntArray:
        """Return the 1-based input row of each of `row_indices`. Dropped rows are counted."""
        row_numbers = row_indices.astype(np.int64) + 1
        if self.dropped_row_offsets:
            offsets = np.concatenate(self.dropped_row_offsets)
            row_numbers += np.searchsorted(offsets, row_indices, side="right")
        return row_numbers

    def format_locations(self, row_indices: Iterable[int]) -> str:
        """Return where the input has the rows `row_indices`, for a message.

        That is "line 7" in a text file, "rows 3, 9" in a binary one, and "line 2 of b.csv" if
        there are several files.
        """
        if len(self.input_files) > 1:
            return ", ".join(map(self._format_location_with_file, row_indices))
        numbers = [self._blocks.find_line_number(index) or index + 1 for index in row_indices]
        noun = "line" if self._blocks.find_line_number(0) else "row"
        if len(numbers) > 1:
            noun += "s"
        return f"{noun} {', '.join(map(str, numbers))}"

    def _format_location_with_file(self, row_index: int) -> str:
        """Return the file that holds the row `row_index`, with its line or row in that file."""
        index_in_file = row_index
        for input_file in self.input_files:
            if index_in_file < input_file.rows:
                break
            index_in_file -= input_file.rows
        if line_number := self._blocks.find_line_number(row_index):
            return f"line {line_number} of {input_file.name}"
        return f"row {index_in_file + 1} of {input_file.name}"

    def require_known_encoding(self, purpose: MessageLike) -> None:
        """Raise if the encoding was guessed. `purpose` is a noun phrase for what needs it."""
        if self.metadata.is_encoding_guessed:
            raise DataError(
                t"{self.source_name} is not UTF-8, and {purpose} needs its encoding, which cannot "
                t"be detected reliably. Set {Parameter('encoding')}: cp1252 for Western Europe and "
                t"the Americas, or cp1250, cp1251, gbk, shift_jis, ..."
            )


class RowOrigins(NamedTuple):
    """The input rows behind one batch of output rows."""

    source_indices: (
        IntArray  # per output row, the index of the input row that it copies or is based on
    )
    is_changed: BoolArray  # per output row, whether its values may differ from that input row


@dataclass(frozen=True)
class WriteRequest:
    """The rows and the settings of one output file, as the writer of a format receives them."""

    # The format to write.
    file_format: FileFormat
    # "gzip", "zstd", "bz2" or None. Only text formats are compressed.
    compression: str | None
    # The input. The output preserves its metadata, such as the CSV dialect or the ARFF header.
    source_table: Table
    # The names and types of the output's columns.
    schema: pa.Schema
    # One function per batch of rows, in output order.
    batch_builders: Sequence[BatchBuilder]
    # The peak bytes that building one batch takes, which limits how many are built in parallel.
    batch_peak_bytes: int = 1
    # One function per batch, which returns the input rows behind it. The JSON Lines writer uses
    # them to copy the original lines. Empty if the rows do not come from the input.
    origin_builders: Sequence[Callable[[], RowOrigins]] = ()
    # The output's path. Writers read only its suffix, since they are given an open file.
    path: str = ""


def normalize_column_name(name: str) -> str:
    """Return `name` case-folded, with each run of spaces and underscores as one space."""
    return " ".join(name.casefold().replace("_", " ").split()) or name.strip()


def check_column_count(source_name: str, column_count: int) -> None:
    """Raise if `column_count`, of the table `source_name`, exceeds `MAX_COLUMN_COUNT`."""
    if column_count > MAX_COLUMN_COUNT:
        raise DataError(
            f"{source_name} has {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}. "
            "Select a subset of the features first."
        )


def count_named_columns(names: Sequence[str]) -> int:
    """Return the length of `names`, not counting a blank last name.

    A delimiter at the end of each line creates such a column. New columns are inserted before it.
    """
    return len(names) if names[-1].strip() else len(names) - 1
