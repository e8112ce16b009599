"""`InputSource`, a file or pipe that a reader is given, and the errors that all readers share."""

import errno
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import pyarrow as pa

from resample_cli.exceptions import DataError
from resample_cli.io.formats import FileFormat, detect_format
from resample_cli.utils.text import quote_text

READ_BUFFER_BYTES = 2**16  # also how much of a file is available to detect its format
MAX_FOOTER_BYTES = 2**26  # searched, after the rows of a binary file, for the start of another
MAX_CAUSE_LENGTH = 120  # characters of a library's error that a message quotes
COMPRESSION_SIGNATURE_BYTES = 10  # the longest one, that of bzip2
COMPRESSION_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # or a skippable frame, as from pzstd
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",  # followed by a block, or by the end of the stream
}
# The libraries below Arrow report a failed allocation only in the text of a generic error.
OUT_OF_MEMORY_PATTERN = re.compile(
    "(?i)bad_alloc|out of memory|not enough memory|alloc of size|failed to launch worker thread"
)


@dataclass(frozen=True)
class InputSource:
    """One input file or pipe."""

    name: str  # what messages call it
    file: io.BufferedReader | str  # the path of a regular file, or an open, decompressed stream
    partitions: Mapping[str, str | None] = field(default_factory=dict)  # Hive's, by column name

    @contextmanager
    def open_stream(self) -> Iterator[io.BufferedReader]:
        """Open the decompressed bytes. A regular file starts again, and a pipe continues."""
        with translate_read_errors(self.name):
            if isinstance(self.file, str):
                with open(self.file, "rb", READ_BUFFER_BYTES) as file:
                    yield decompress_stream(cast(io.BufferedReader, file))
            else:
                yield self.file

    @cached_property
    def file_format(self) -> FileFormat:
        """The format that the first bytes and the name indicate."""
        with self.open_stream() as stream:
            head = stream.peek(READ_BUFFER_BYTES)
        return detect_format(self.name, head)

    @property
    def is_empty(self) -> bool:
        with self.open_stream() as stream:
            return not stream.peek(1)


def decompress_stream(stream: io.BufferedReader) -> io.BufferedReader:
    """Return `stream`, wrapped in a decompressor if it starts with the signature of one."""
    head = stream.peek(COMPRESSION_SIGNATURE_BYTES)
    for compression, signature in COMPRESSION_SIGNATURES.items():
        if re.match(signature, head):
            decompressed = pa.CompressedInputStream(stream, compression)
            return io.BufferedReader(decompressed, READ_BUFFER_BYTES)
    return stream


@contextmanager
def translate_read_errors(source_name: str) -> Iterator[None]:
    """Turn an OS or Arrow error into a `DataError` that names `source_name` and the cause.

    A failed allocation becomes a `MemoryError`. A file is reported as corrupt only if neither the
    operating system nor a limitation of Arrow explains the error.
    """
    try:
        yield
    except MemoryError:  # ArrowMemoryError is also an ArrowException
        raise
    except (OSError, pa.ArrowException) as error:
        error_number = error.errno if isinstance(error, OSError) else None
        if error_number == errno.ENOMEM or (
            not error_number and OUT_OF_MEMORY_PATTERN.search(str(error))
        ):
            raise MemoryError from error
        cause = str(error).strip().partition("\n")[0][:MAX_CAUSE_LENGTH]
        if error_number:
            message = f"Cannot read {source_name}: {os.strerror(error_number)}. Check the path."
        elif isinstance(error, pa.ArrowNotImplementedError):
            message = (
                f"{source_name} uses a type or feature that Arrow cannot read ({cause}). "
                "Export it without that: for instance, cast Int128 to Int64, Decimal or text."
            )
        else:
            message = f"{source_name} is truncated or corrupt ({cause}). Copy or export it again."
        raise DataError(message) from error


def require_same_schema(
    first_name: str, first_schema: pa.Schema, other_name: str, other_schema: pa.Schema
) -> None:
    """Raise unless the files `first_name` and `other_name` have equal schemas.

    The message names the first column in which `other_schema` differs from `first_schema`.
    """
    if other_schema.equals(first_schema):
        return
    column_pairs = zip(
        [*map(_describe_field, first_schema), "no column"],
        [*map(_describe_field, other_schema), "no column"],
        strict=False,
    )
    mismatches = ((first, other) for first, other in column_pairs if first != other)
    expected, actual = next(mismatches, ("one schema", "another"))
    raise DataError(
        f"{other_name} has {actual} where {first_name} has {expected}. "
        "Give every file the same schema: the same columns, in the same order."
    )


def _describe_field(column: pa.Field) -> str:
    constraint = "" if column.nullable else " not null"
    return f"{quote_text(column.name)} ({column.type}{constraint})"


def reject_concatenated_files(source_name: str, trailing_bytes: bytes, magic: bytes) -> None:
    """Raise if `trailing_bytes`, which follow the rows of `source_name`, start a second file.

    The format's files must start and end with `magic`, so that it occurs twice where two meet.
    """
    if magic + magic in trailing_bytes:
        raise DataError(
            f"{source_name} is several files concatenated, as by cat. Pass each as an input."
        )
