"""Opens the input paths, and passes them to the reader of their format."""

import hashlib
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.directories import list_table_files, parse_hive_partitions
from resample_cli.io.formats import EXCEL, KEEL, FileFormat
from resample_cli.io.sources import InputSource, decompress_stream, translate_read_errors
from resample_cli.io.table import Table
from resample_cli.messages import Parameter
from resample_cli.options.table import TableOptions
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import issue_warning
from resample_cli.utils.text import format_count, quote_text
lazy from resample_cli.io.arff import read_keel_targets

STDIN_NAME = "standard input"


def read_table(paths: Sequence[str], options: TableOptions, with_digests: bool = False) -> Table:
    """Return the rows of all `paths` as one table, parsed as `options` specify.

    Each path is a file, a directory, a pipe, or "-" for standard input, and all must have one
    format. With `with_digests`, the table records the SHA-256 digest of each file.
    """
    source_name = _get_display_name(paths[0])
    if len(paths) > 1:
        source_name += f" and {format_count(len(paths) - 1, 'other input')}"
    with translate_read_errors(source_name), ExitStack() as exit_stack:
        sources = [
            source
            for path in paths
            for source in _open_sources(path, exit_stack, is_read_twice=with_digests)
        ]
        _reject_duplicate_sources(sources)
        sources = _drop_empty_sources(sources)
        file_format = _detect_common_format(sources)
        if options.sheet is not None and file_format is not EXCEL:
            raise UsageError(
                t"{source_name} is {file_format.display_name}, which has no sheets. "
                t"Remove {Parameter('sheet', options.sheet)}."
            )
        readable_sources = sources if file_format.is_text else list(map(_ensure_seekable, sources))
        table: Table = file_format.load_function("read")(readable_sources, source_name, options)
        table.finalize_blocks()
        for source, input_file in zip(sources, table.input_files, strict=True):
            input_file.sha256 = _compute_sha256(source) if with_digests else None
            input_file.name = "-" if source.name == STDIN_NAME else source.name
    if not len(table):
        raise DataError(f"{source_name} has no data rows. Check the program that wrote it.")
    return table


def read_declared_targets(path: str) -> list[str]:
    """Return the target columns that the header of `path` declares. Raise unless it is KEEL."""
    if os.path.isfile(path) and (source := InputSource(path, path)).file_format is KEEL:
        return read_keel_targets(source)
    raise UsageError(
        t"Missing option {Parameter('target')}. Name the target column, as in "
        t"{Parameter('target', 'Class')}."
    )


def _get_display_name(path: str) -> str:
    return STDIN_NAME if path == "-" else path


def _open_sources(path: str, exit_stack: ExitStack, is_read_twice: bool) -> list[InputSource]:
    """Return one source for the file or pipe `path`, or one per file if it is a directory.

    `exit_stack` closes a named pipe. With `is_read_twice`, a pipe is copied to a temporary file.
    """
    if path != "-" and os.path.isdir(path):
        directory = Path(path)
        return [
            InputSource(str(file), str(file), parse_hive_partitions(file, directory))
            for file in list_table_files(directory)
        ]
    name = _get_display_name(path)
    with translate_read_errors(name):
        if path != "-" and os.path.isfile(path):
            return [InputSource(path, path)]
        stream = sys.stdin.buffer if path == "-" else exit_stack.enter_context(open(path, "rb"))  # noqa: SIM115
        pipe = cast(io.BufferedReader, stream)
        if is_read_twice:
            return [InputSource(name, _copy_to_temporary_file(pipe))]
        return [InputSource(name, decompress_stream(pipe))]


def _reject_duplicate_sources(sources: list[InputSource]) -> None:
    """Raise if two of `sources` resolve to the same path."""
    real_paths = set()
    for source in sources:
        real_path = os.path.realpath(source.name)
        if real_path in real_paths:
            raise UsageError(f"{source.name} is among the inputs twice. Pass each file once.")
        real_paths.add(real_path)


def _drop_empty_sources(sources: list[InputSource]) -> list[InputSource]:
    """Return `sources` without the empty text files, and warn about each of those.

    Spark and Hive write one for a task without rows. If all are empty, the first is kept, so that
    its reader reports the error.
    """
    kept_sources = []
    for source in sources:
        if len(sources) > 1 and source.file_format.is_text and source.is_empty:
            issue_warning(
                "empty-file",
                f"{source.name} is empty, and is skipped. If it should have rows, copy it again.",
            )
        else:
            kept_sources.append(source)
    return kept_sources or sources[:1]


def _detect_common_format(sources: list[InputSource]) -> FileFormat:
    """Return the format of `sources`. Raise if it varies, or does not support their partitions."""
    file_format = sources[0].file_format
    for source in sources:
        if source.file_format is not file_format:
            raise DataError(
                f"{source.name} is {source.file_format.name} and {sources[0].name} is "
                f"{file_format.name}. Pass files of one format only, or move the others out of "
                "the directory."
            )
        if source.partitions and not file_format.supports_partitions:
            column_name = next(iter(source.partitions))
            raise DataError(
                f"{source.name} has the partition column {quote_text(column_name)} in its "
                "directory name, which is supported only for Parquet. Export as Parquet, or "
                "without partitions."
            )
    return file_format


def _ensure_seekable(source: InputSource) -> InputSource:
    """Return `source` if it is an uncompressed regular file, and else a temporary copy that is."""
    with source.open_stream() as stream:
        if isinstance(source.file, str) and isinstance(stream.raw, io.FileIO):
            return source
        return InputSource(source.name, _copy_to_temporary_file(stream), source.partitions)


def _copy_to_temporary_file(stream: io.BufferedReader) -> str:
    """Copy the rest of `stream` into the run's temporary directory, and return the new path."""
    descriptor, path = tempfile.mkstemp(dir=get_context().store.get_directory())
    with open(descriptor, "wb") as file:
        shutil.copyfileobj(stream, file)
    return path


def _compute_sha256(source: InputSource) -> str:
    """Return the hexadecimal SHA-256 digest of `source`, before any decompression."""
    assert isinstance(source.file, str), "a pipe is copied to a file when digests are requested"
    with open(source.file, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
