"""Reads and writes Arrow IPC, in its file format (also called Feather) and its stream format."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError
from resample_cli.io.formats import ARROW
from resample_cli.io.schemas import (
    cast_to_working_types,
    create_typed_table,
    widen_output_dictionaries,
)
from resample_cli.io.sources import (
    MAX_FOOTER_BYTES,
    InputSource,
    reject_concatenated_files,
    require_same_schema,
    translate_read_errors,
)
from resample_cli.io.table import FormatMetadata, InputFile, Table, WriteRequest
from resample_cli.options.table import TableOptions
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import combine_chunks

FILE_MAGIC = b"ARROW1"
FILE_HEADER_BYTES = 8  # the magic with its padding, after which a file contains a stream


@dataclass(frozen=True, kw_only=True)
class ArrowStreamMetadata(FormatMetadata):
    """Marks an input in the stream format. Outputs keep it, as some programs read no other."""


def read_arrow(sources: list[InputSource], source_name: str, options: TableOptions) -> Table:
    """Return the Arrow files or streams `sources` as one table called `source_name`.

    `options` is part of every reader's signature, and is not used.
    """
    table = None
    for source in sources:
        with translate_read_errors(source.name), pa.OSFile(source.file) as file:
            previous_row_count = 0 if table is None else len(table)
            for schema, batches in _iter_streams(file, source):
                if table is None:
                    first_schema = schema
                    table = create_typed_table(source_name, schema, ARROW)
                    if not _has_file_format(source):
                        table.metadata = ArrowStreamMetadata()
                require_same_schema(sources[0].name, first_schema, source.name, schema)
                for batch in batches:
                    batch.validate(full=True)
                    table.append_rows(cast_to_working_types(batch.columns, table.schema))
            assert table is not None
            table.input_files.append(InputFile(source.name, len(table) - previous_row_count))
    assert table is not None
    widen_output_dictionaries(table)
    return table


def _has_file_format(source: InputSource) -> bool:
    """Return whether `source` is in the IPC file format, as opposed to the stream format."""
    with source.open_stream() as stream:
        return stream.read(len(FILE_MAGIC)) == FILE_MAGIC


def _iter_streams(
    file: pa.NativeFile, source: InputSource
) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """Yield the schema and the batches of each stream in `file`, which is `source` opened.

    The file format contains one stream. In the stream format, several may be concatenated.
    """
    if _has_file_format(source):
        _require_single_file(source)
        reader = pa.ipc.open_file(file)
        yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        return
    while True:
        reader = pa.ipc.open_stream(file)
        yield reader.schema, iter(reader)
        if file.tell() == file.size():
            return


def _require_single_file(source: InputSource) -> None:
    """Raise if `source` is several IPC files concatenated.

    Arrow would apply the footer of the last file to the rows of the first.
    """
    with pa.memory_map(source.file) as file, suppress(pa.ArrowInvalid, OSError):
        file.seek(FILE_HEADER_BYTES)
        for _ in pa.ipc.MessageReader.open_stream(file):  # advances `file` to the first footer
            pass
        reject_concatenated_files(source.name, file.read(MAX_FOOTER_BYTES), FILE_MAGIC)


def write_arrow(request: WriteRequest, sink: BinaryIO) -> None:
    """Write the batches of `request` to `sink` in Arrow's file format.

    If the input was in the stream format, so is the output, unless it is named .feather.
    """
    schema = request.schema
    # A file has one dictionary per column, whereas the input may have one per block.
    dictionaries = {
        index: request.source_table.load_column(index).dictionary
        for index, field in enumerate(schema)
        if pa.types.is_dictionary(field.type)
    }
    is_input_stream = isinstance(request.source_table.metadata, ArrowStreamMetadata)
    if is_input_stream and not request.path.lower().endswith(".feather"):
        writer = pa.ipc.new_stream(sink, schema)
    else:
        writer = pa.ipc.new_file(sink, schema)
    for batch in get_context().map(
        lambda build: build(), request.batch_builders, request.batch_peak_bytes
    ):
        columns = batch.columns
        for index, dictionary in dictionaries.items():
            columns[index] = _replace_dictionary(combine_chunks(columns[index]), dictionary)
        try:
            writer.write_table(pa.Table.from_arrays(columns, schema=schema).combine_chunks())
        except pa.ArrowInvalid as error:
            cause = str(error).partition(".")[0]
            raise DataError(
                f"Arrow IPC cannot store this table ({cause}). Write to .parquet instead."
            ) from error
    writer.close()  # not after a failure: a footer would make the partial output look complete


def _replace_dictionary(array: pa.Array, dictionary: pa.Array) -> pa.Array:
    """Return the values of the dictionary-encoded `array`, encoded with `dictionary` instead."""
    codes = pc.index_in(array.dictionary, dictionary).take(array.indices)
    return pa.DictionaryArray.from_arrays(codes, dictionary, ordered=array.type.ordered)
