"""Format-independent writing: a writer for any Arrow table, and the compression of text."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, BinaryIO
lazy import bz2
lazy import gzip
lazy from compression import zstd

import pyarrow as pa

from resample_cli.io.atomic_writes import Writer
from resample_cli.io.formats import FileFormat, infer_compression
from resample_cli.io.table import Table, WriteRequest

CELLS_PER_BATCH = 2**20  # bounds the memory that formatting one batch takes
GZIP_COMPRESSION_LEVEL = 3  # the default is five times slower
ZSTD_COMPRESSION_LEVEL = 1  # the fastest of the standard settings


def build_table_writer(table: pa.Table, path: str, file_format: FileFormat) -> Writer:
    """Return a writer of `table` in `file_format`, compressed as the suffix of `path` says.

    This is for a computed table, which has no input file whose metadata it should preserve.
    """
    batch_size = CELLS_PER_BATCH // table.num_columns + 1
    batch_starts = range(0, table.num_rows, batch_size)
    request = WriteRequest(
        file_format=file_format,
        compression=infer_compression(path),
        source_table=Table(path, table.schema),
        schema=table.schema,
        batch_builders=[partial(table.slice, start, batch_size) for start in batch_starts],
    )
    return partial(file_format.load_function("write"), request)


def open_compressed(sink: BinaryIO, compression: str | None) -> AbstractContextManager[Any]:
    """Return a stream that writes to `sink` with `compression`. Closing it leaves `sink` open."""
    match compression:
        case "gzip":  # no file name and no timestamp, so that the bytes are reproducible
            return gzip.GzipFile("", "wb", GZIP_COMPRESSION_LEVEL, fileobj=sink, mtime=0)
        case "zstd":
            return zstd.ZstdFile(sink, "w", level=ZSTD_COMPRESSION_LEVEL)
        case "bz2":
            return bz2.BZ2File(sink, "w")
    return nullcontext(sink)
