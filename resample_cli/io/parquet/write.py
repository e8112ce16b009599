"""Writes batches of rows as one Parquet file."""

from collections.abc import Mapping
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from resample_cli.exceptions import DataError
from resample_cli.io.parquet.metadata import ParquetMetadata, update_footer_schemas
from resample_cli.io.strings import is_opaque_type
from resample_cli.io.table import WriteRequest
from resample_cli.runtime.context import get_context
from resample_cli.utils.text import quote_text


def write_parquet(request: WriteRequest, sink: BinaryIO) -> None:
    """Write the batches of `request` to `sink` as Parquet, each in a separate row group."""
    schema = request.schema
    _check_storable_types(schema)
    # Trying a dictionary on floats takes longer than writing them, and seldom saves space.
    dictionary_columns = [field.name for field in schema if not pa.types.is_floating(field.type)]
    writer = pq.ParquetWriter(
        sink,
        update_footer_schemas(schema),
        use_dictionary=dictionary_columns,
        **_choose_writer_options(request),
    )
    try:
        for batch in get_context().map(
            lambda build: build(), request.batch_builders, request.batch_peak_bytes
        ):
            writer.write_table(pa.Table.from_arrays(batch.columns, schema=schema))
    except BaseException:
        writer.is_open = False  # else its footer would make the partial output look complete
        raise
    writer.close()


def _choose_writer_options(request: WriteRequest) -> Mapping[str, bool]:
    """Return the `ParquetWriter` keywords that decide how the times of `request` are stored."""
    source_table = request.source_table
    has_inferred_nanoseconds = not source_table.is_typed and any(
        getattr(dtype, "unit", "") == "ns" for dtype in request.schema.types
    )
    if has_inferred_nanoseconds:
        return {"use_deprecated_int96_timestamps": True}  # Spark reads nanoseconds only as INT96
    if isinstance(source_table.metadata, ParquetMetadata):
        return source_table.metadata.writer_options
    return {}


def _check_storable_types(schema: pa.Schema) -> None:
    """Raise if `schema` has a type, such as a union, that Parquet cannot write and read back."""
    for field in schema:
        if not is_opaque_type(field.type):
            continue
        buffer = pa.BufferOutputStream()
        try:
            pq.ParquetWriter(buffer, pa.schema([field])).close()
            pq.read_schema(buffer.getvalue())
        except (pa.ArrowException, OSError) as error:
            raise DataError(
                f"Parquet cannot store the type of column {quote_text(field.name)}, "
                f"{quote_text(str(field.type))}. Write to .arrow or .jsonl instead."
            ) from error
