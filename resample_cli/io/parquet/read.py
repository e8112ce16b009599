"""Reads Parquet files with their Arrow types, in batches whose decoded size is bounded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from resample_cli.exceptions import DataError
from resample_cli.io.formats import PARQUET
from resample_cli.io.parquet.metadata import build_parquet_metadata, list_int96_columns
from resample_cli.io.row_blocks import compute_row_sizes, is_string_or_binary_type, slice_by_size
from resample_cli.io.schemas import create_typed_table, widen_output_dictionaries
from resample_cli.io.sources import (
    MAX_FOOTER_BYTES,
    READ_BUFFER_BYTES,
    InputSource,
    reject_concatenated_files,
    require_same_schema,
    translate_read_errors,
)
from resample_cli.io.table import InputFile, Table
from resample_cli.options.table import TableOptions
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import IntArray, build_string_scalar, to_numpy

FILE_MAGIC = b"PAR1"
MAX_NANOSECOND_TIMESTAMP_US = 2**63 // 1000  # the range of int64 nanoseconds, in microseconds
DECODED_VALUE_BYTES = 8  # assumed for every value, however well it is packed on disk
MAX_DICTIONARY_INDEX_BYTES = 3  # per value of a dictionary-encoded page
MAX_PAGE_HEADER_BYTES = 2**14  # a page header may hold two values, as statistics
MAX_SINGLE_THREAD_ROW_COUNT = 2048  # threads do not pay off on a file this short
MAX_UNMEASURED_BATCH_SIZE = 1024  # rows, where the decoded size of the strings is unknown


def read_parquet(sources: list[InputSource], source_name: str, options: TableOptions) -> Table:
    """Return the Parquet files `sources` as one table called `source_name`.

    Hive partition keys are appended as string columns. `options` is part of every reader's
    signature, and is not used.
    """
    footers = list(map(_read_footer, sources))
    int96_unit = _choose_int96_unit(sources) if any(map(list_int96_columns, footers)) else "ns"
    first_schema = None
    for source, footer in zip(sources, footers, strict=True):
        with _open_parquet(source, int96_unit, metadata=footer) as file:
            schema = _append_partition_fields(file.schema_arrow, source)
            if first_schema is None:
                first_schema = schema
                metadata = build_parquet_metadata(file, int96_unit)
        require_same_schema(sources[0].name, first_schema, source.name, schema)
    table = create_typed_table(source_name, first_schema, PARQUET)
    table.metadata = metadata
    for source, footer in zip(sources, footers, strict=True):
        names = _find_dictionary_columns(footer, first_schema)
        with _open_parquet(source, int96_unit, metadata=footer, read_dictionary=names) as file:
            row_count = _append_file_rows(table, file, source)
        table.input_files.append(InputFile(source.name, row_count))
    widen_output_dictionaries(table)
    return table


@contextmanager
def _open_parquet(source: InputSource, int96_unit: str, **options: Any) -> Iterator[pq.ParquetFile]:
    """Open `source`, with INT96 timestamps in `int96_unit`. `options` go to `ParquetFile`."""
    with translate_read_errors(source.name):
        try:
            file = pq.ParquetFile(
                source.file,
                coerce_int96_timestamp_unit=int96_unit,
                pre_buffer=False,
                buffer_size=READ_BUFFER_BYTES,
                page_checksum_verification=True,
                **options,
            )
        except UnicodeError as error:
            raise pa.ArrowInvalid("a column name is not valid UTF-8") from error
        yield file


def _read_footer(source: InputSource) -> pq.FileMetaData:
    """Return the footer of `source`, after checking that it is a single file."""
    with _open_parquet(source, "ns") as file:
        footer = file.metadata
    _require_single_file(source, footer)
    return footer


def _require_single_file(source: InputSource, footer: pq.FileMetaData) -> None:
    """Raise if `source` is several Parquet files concatenated.

    Arrow would apply `footer`, that of the last file, to the rows of the first. If those rows can
    be decoded at all, the second file starts soon after the data that `footer` accounts for.
    """
    with translate_read_errors(source.name), pa.OSFile(source.file) as file:
        data_bytes = sum(
            row_group.column(index).total_compressed_size
            for row_group in _iter_row_groups(footer)
            for index in range(row_group.num_columns)
        )
        file.seek(min(data_bytes, file.size()))
        trailing_bytes = file.read(min(MAX_FOOTER_BYTES, file.size() - file.tell()))
        reject_concatenated_files(source.name, trailing_bytes, FILE_MAGIC)


def _iter_row_groups(footer: pq.FileMetaData) -> Iterator[pq.RowGroupMetaData]:
    return map(footer.row_group, range(footer.num_row_groups))


def _append_partition_fields(schema: pa.Schema, source: InputSource) -> pa.Schema:
    """Return `schema` with a string field for each partition key of `source` that it lacks."""
    for name in source.partitions:
        if name not in schema.names:
            schema = schema.append(pa.field(name, pa.string()))
    return schema


def _append_file_rows(table: Table, file: pq.ParquetFile, source: InputSource) -> int:
    """Append the rows of `file`, with the partition values of `source`, and return their count."""
    row_count = 0
    for batch in _iter_batches(file):
        columns = batch.columns
        partition_names = table.names[len(columns) :]
        for name in partition_names:
            value = source.partitions[name]
            scalar = pa.nulls(1, pa.string())[0] if value is None else build_string_scalar(value)
            columns.append(pa.repeat(scalar, batch.num_rows))
        table.append_rows(pa.Table.from_arrays(columns, schema=table.schema))
        row_count += batch.num_rows
    footer = file.metadata
    # Some writers leave the total at 0.
    expected_count = footer.num_rows or sum(group.num_rows for group in _iter_row_groups(footer))
    if row_count != expected_count:
        raise pa.ArrowInvalid(f"{row_count} of {expected_count} rows can be read")
    return row_count


# Batch sizes. The stored size of a column is no bound on its decoded size: a dictionary of five
# long strings can expand to gigabytes.


def _find_dictionary_columns(footer: pq.FileMetaData, schema: pa.Schema) -> list[str]:
    """Return the string and binary columns of `schema` that `footer` stores only as dictionaries.

    They are read as dictionaries, so that their size can be measured before they are decoded.
    The dictionary of any other column would grow without bound.
    """
    candidates = {field.name for field in schema if is_string_or_binary_type(field.type)}
    if not candidates:
        return []
    encoded_columns = set[str]()
    unencoded_columns = set[str]()
    for chunk in _iter_byte_array_chunks(footer):
        if _is_fully_dictionary_encoded(chunk):
            encoded_columns.add(chunk.path_in_schema)
        else:
            unencoded_columns.add(chunk.path_in_schema)
    return sorted((candidates & encoded_columns) - unencoded_columns)


def _iter_batches(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    """Yield the rows of `file` in validated batches that fit the memory budget once decoded."""
    max_bytes = get_context().budget.decoded_batch_bytes
    has_dictionaries = any(map(pa.types.is_dictionary, file.schema_arrow.types))
    use_threads = file.metadata.num_rows > MAX_SINGLE_THREAD_ROW_COUNT
    for batch in file.iter_batches(_choose_batch_size(file, max_bytes), use_threads=use_threads):
        batch.validate(full=True)
        if has_dictionaries:
            yield from (batch[rows] for rows in slice_by_size(compute_row_sizes(batch), max_bytes))
        else:
            yield batch


def _choose_batch_size(file: pq.ParquetFile, max_bytes: int) -> int:
    """Return how many rows of `file` fit `max_bytes`, going by the row group with the largest."""
    footer = file.metadata
    list_indices = [
        index for index, column in enumerate(file.schema) if column.max_repetition_level
    ]
    row_bytes = 1
    for row_group in _iter_row_groups(footer):
        list_item_count = sum(row_group.column(index).num_values for index in list_indices)
        group_bytes = max(row_group.total_byte_size, DECODED_VALUE_BYTES * list_item_count)
        mean_row_bytes = group_bytes // max(row_group.num_rows, 1)
        row_bytes = max(row_bytes, mean_row_bytes, DECODED_VALUE_BYTES * footer.num_columns)
    batch_size = max(max_bytes // row_bytes, 1)
    # Columns that are read as dictionaries are measured later, in `_iter_batches`.
    measured_columns = {
        field.name for field in file.schema_arrow if pa.types.is_dictionary(field.type)
    }
    may_expand = any(
        chunk.path_in_schema not in measured_columns
        and (_is_fully_dictionary_encoded(chunk) or "DELTA_BYTE_ARRAY" in chunk.encodings)
        for chunk in _iter_byte_array_chunks(footer)
    )
    return min(batch_size, MAX_UNMEASURED_BATCH_SIZE) if may_expand else batch_size


def _is_fully_dictionary_encoded(chunk: pq.ColumnChunkMetaData) -> bool:
    """Return whether `chunk` has a dictionary, and data pages no larger than its indices need."""
    if not chunk.has_dictionary_page:
        return False
    dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
    max_data_bytes = MAX_DICTIONARY_INDEX_BYTES * chunk.num_values + MAX_PAGE_HEADER_BYTES
    return bool(chunk.total_compressed_size - dictionary_bytes <= max_data_bytes)


def _iter_byte_array_chunks(footer: pq.FileMetaData) -> Iterator[pq.ColumnChunkMetaData]:
    """Yield the column chunks in `footer` that hold strings or binary values."""
    column_indices = [
        index for index, column in enumerate(footer.schema) if column.physical_type == "BYTE_ARRAY"
    ]
    for row_group in _iter_row_groups(footer):
        yield from map(row_group.column, column_indices)


# INT96 timestamps, which have both a wider range and a finer precision than one int64 unit.


def _choose_int96_unit(sources: list[InputSource]) -> str:
    """Return the unit, "ns" or "us", in which to read the INT96 timestamps of `sources`.

    Nanoseconds are written back as INT96, and so are preferred. Microseconds are used if a value
    would overflow, or if they lose nothing and there are timestamps of another physical type.
    """
    has_other_timestamps = False
    for source in sources:
        with _open_parquet(source, "us") as file:
            if not _is_in_nanosecond_range(file):
                if _has_nanosecond_digits(sources):
                    raise DataError(
                        f"{sources[0].name} has timestamps with nanoseconds, and timestamps "
                        "outside the years 1677 to 2262. No type holds both: export it with "
                        "microseconds."
                    )
                return "us"
            logical_types = (column.logical_type.type for column in file.schema)
            has_other_timestamps |= "TIMESTAMP" in logical_types
    # Arrow writes all timestamps as INT96 or none, which would change the type of the others.
    return "us" if has_other_timestamps and not _has_nanosecond_digits(sources) else "ns"


def _is_in_nanosecond_range(file: pq.ParquetFile) -> bool:
    """Return whether the INT96 timestamps of `file`, opened in microseconds, fit int64 nanoseconds.

    Outside that range they wrap around: the year 9999 becomes 1816.
    """
    return all(
        (abs(microseconds) < MAX_NANOSECOND_TIMESTAMP_US).all()
        for microseconds in _iter_int96_values(file)
    )


def _has_nanosecond_digits(sources: list[InputSource]) -> bool:
    """Return whether any INT96 timestamp of `sources` is not a multiple of a microsecond."""
    for source in sources:
        with _open_parquet(source, "ns") as ns_file, _open_parquet(source, "us") as us_file:
            pairs = zip(_iter_int96_values(ns_file), _iter_int96_values(us_file), strict=True)
            # A value that overflows wraps around in both terms, so the difference stays exact.
            if any(
                (nanoseconds - 1000 * microseconds).any() for nanoseconds, microseconds in pairs
            ):
                return True
    return False


def _iter_int96_values(file: pq.ParquetFile) -> Iterator[IntArray]:
    """Yield the INT96 timestamps of `file` as integers, in the unit that it was opened with."""
    if column_paths := list_int96_columns(file):
        for batch in file.iter_batches(columns=column_paths):
            for column in batch.columns:
                yield from _iter_timestamp_values(column)


def _iter_timestamp_values(array: pa.Array) -> Iterator[IntArray]:
    """Yield the timestamps in `array`, at any depth, as integers."""
    if pa.types.is_timestamp(array.type):
        yield to_numpy(array.view(pa.int64()))
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _iter_timestamp_values(child)
    elif pa.types.is_nested(array.type):
        yield from _iter_timestamp_values(array.values)
