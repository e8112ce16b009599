"""Writes all outputs or none: each is staged in a sibling directory, and then all are renamed."""

import errno
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.directories import list_input_paths
from resample_cli.io.manifest import HashingWriter, Manifest
from resample_cli.runtime.signals import STOP_SIGNALS

Writer = Callable[[BinaryIO], object]  # writes the content of one output to an open file

STDIN_DESCRIPTOR = 0
STDOUT_DESCRIPTOR = 1
DESCRIPTOR_PATH_PREFIXES = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
SYNC_INTERVAL_SECONDS = 0.02  # short, so that little data is left for the final fsync
SYNC_UNSUPPORTED_ERRNOS = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)


class _StagedFile(NamedTuple):
    """An output that is written in the temporary `directory`, and then renamed to `target`."""

    directory: Path
    target: Path

    @property
    def new_path(self) -> Path:
        return self.directory / "new"

    @property
    def backup_path(self) -> Path:
        return self.directory / "old"


def is_stream(path: str) -> bool:
    """Return whether `path` is standard output, a pipe or a device, which no rename can replace."""
    if path == "-" or path.startswith(DESCRIPTOR_PATH_PREFIXES):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def get_free_bytes(path: str) -> float:
    """Return the free space on the file system of the output `path`; infinity for a stream."""
    if is_stream(path):
        return float("inf")
    return shutil.disk_usage(os.path.dirname(os.path.realpath(path))).free


def check_outputs(output_paths: Sequence[str], input_paths: Sequence[str] = ()) -> None:
    """Raise if one of `output_paths` is unwritable, repeated, or would alter `input_paths`."""
    directory_entries = [
        entry
        for path in input_paths
        if os.path.isdir(path)
        for entry in list_input_paths(Path(path))
    ]
    inputs_by_id = {
        _get_file_id(path, STDIN_DESCRIPTOR): path
        for path in [*map(str, directory_entries), *input_paths]
    }
    input_directories = {entry.resolve() for entry in directory_entries if entry.is_dir()}
    output_ids = set()
    for path in output_paths:
        if path == os.devnull:
            continue
        file_id = _get_file_id(path, STDOUT_DESCRIPTOR)
        # A terminal or a socket can be both read and written.
        is_input = file_id in inputs_by_id and (not is_stream(path) or _is_regular_file(path))
        if is_input or file_id in output_ids:
            name = "Standard output" if path == "-" else path
            conflict = f"the input {inputs_by_id[file_id]}" if is_input else "another output"
            raise UsageError(f"{name} is also {conflict}. Give each output a separate path.")
        output_ids.add(file_id)
        if not is_stream(path):
            _check_output_file(path, input_directories)


def _check_output_file(path: str, input_directories: set[Path]) -> None:
    """Raise if `path` is below one of `input_directories`, or cannot be written as a file."""
    target = Path(os.path.realpath(path))
    if not input_directories.isdisjoint(target.parents):
        raise UsageError(f"{path} is inside the input directory. Choose a path outside it.")
    if target.is_dir() or path.endswith(os.sep):
        raise DataError(f"Cannot write {path}: it is a directory. Give the path of a file.")
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {path}: its directory does not exist. Create it first.")
    if not _can_create_files(target.parent) or (target.exists() and not os.access(target, os.W_OK)):
        raise DataError(f"Cannot write {path}: permission denied. Choose another path.")


def _can_create_files(directory: Path) -> bool:
    """Return whether a file can be created in `directory`.

    This creates one, because the permission bits mislead for root and on a read-only mount.
    """
    with suppress(OSError), tempfile.TemporaryFile(dir=directory):
        return True
    return False


def _get_file_id(path: str, standard_descriptor: int) -> object:
    """Return a key that is equal for all paths to one file. "-" means `standard_descriptor`."""
    try:
        status = os.stat(standard_descriptor if path == "-" else path)
    except OSError:  # the file does not exist yet
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _is_regular_file(output_path: str) -> bool:
    return os.path.isfile(STDOUT_DESCRIPTOR if output_path == "-" else output_path)


def write_atomically(
    outputs: Sequence[tuple[str, Writer]], manifest: Manifest | None = None
) -> None:
    """Write each (path, writer) pair of `outputs`. After a failure, no file has changed.

    A write to a stream cannot be undone, so streams are written once all files are staged.
    `manifest` protects the files with derived names, and is committed with them.
    """
    files = [(path, writer) for path, writer in outputs if not is_stream(path)]
    streams = [(path, writer) for path, writer in outputs if is_stream(path)]
    staged_files: list[_StagedFile] = []
    digests: dict[str, str] = {}
    try:
        for path, writer in files:
            with _stage_file(path, staged_files) as file:
                if manifest and path in manifest.derived_paths:
                    hashing_file = HashingWriter(file)
                    writer(cast(BinaryIO, hashing_file))
                    digests[path] = hashing_file.hasher.hexdigest()
                else:
                    writer(file)
        if manifest:
            manifest.check_replaceable(digests)
            with _stage_file(manifest.path, staged_files) as file:
                file.write(manifest.serialize(digests))
        for path, writer in streams:
            with _translate_write_errors(path):
                _write_stream(path, writer)
        with _defer_stop_signals():
            _commit_files(staged_files)
    finally:
        with _defer_stop_signals():
            for staged in staged_files:
                shutil.rmtree(staged.directory, ignore_errors=True)


@contextmanager
def _stage_file(path: str, staged_files: list[_StagedFile]) -> Iterator[BinaryIO]:
    """Open the file that will replace `path`, and append its entry to `staged_files`."""
    with _translate_write_errors(path):
        target = Path(os.path.realpath(path))
        with _defer_stop_signals():  # so that no directory exists without an entry to clean it up
            directory = Path(tempfile.mkdtemp(prefix=".resample-", dir=target.parent))
            staged = _StagedFile(directory, target)
            staged_files.append(staged)
        with _open_synced_file(staged.new_path) as file:
            yield file
        if target.exists():
            shutil.copymode(target, staged.new_path)
            _create_backup(target, staged.backup_path)


def _create_backup(path: Path, backup_path: Path) -> None:
    """Hard-link or copy `path` to `backup_path`, for a rollback."""
    try:
        os.link(path, backup_path)
    except OSError:  # FAT, and many network and bucket mounts, have no hard links
        shutil.copyfile(path, backup_path)
        with suppress(OSError):
            shutil.copystat(path, backup_path)


def _write_stream(path: str, writer: Writer) -> None:
    """Call `writer` on the pipe or device `path`, or on standard output for "-"."""
    if path == "-":
        writer(sys.stdout.buffer)
        sys.stdout.buffer.flush()
    else:
        with open(path, "ab") as stream:
            writer(stream)


def _commit_files(staged_files: list[_StagedFile]) -> None:
    """Rename each of `staged_files` to its target. If one rename fails, undo the earlier ones."""
    committed_files = []
    try:
        for staged in staged_files:
            with _translate_write_errors(str(staged.target)):
                staged.new_path.replace(staged.target)
            committed_files.append(staged)
    except DataError:
        for staged in committed_files:
            with suppress(OSError):
                if staged.backup_path.exists():
                    staged.backup_path.replace(staged.target)
                else:
                    staged.target.unlink()
        raise
    for directory in {staged.target.parent for staged in staged_files}:
        _sync_directory(directory)


@contextmanager
def _translate_write_errors(path: str) -> Iterator[None]:
    """Turn an `OSError` into a `DataError` that names `path`. A broken pipe passes through."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "standard output" if path == "-" else path
        raise DataError(
            f"Cannot write {name}: {error.strerror or error}. "
            "No file was changed; free some disk space or choose another path."
        ) from error


@contextmanager
def _defer_stop_signals() -> Iterator[None]:
    """Delay Ctrl-C and the other `STOP_SIGNALS` until the block ends.

    This replaces their handlers. With a signal mask, another thread would receive them.
    """
    received_signals: list[int] = []
    previous_handlers = {
        signal_number: signal.signal(
            signal_number, lambda number, _: received_signals.append(number)
        )
        for signal_number in STOP_SIGNALS
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        for received_signal in received_signals:
            signal.raise_signal(received_signal)


@contextmanager
def _open_synced_file(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing, and fsync it, so that a crash after its rename cannot empty it.

    A thread also syncs while the file is written, which leaves little for the final fsync.
    """
    finished = threading.Event()

    def sync_until_finished(descriptor: int) -> None:
        while not finished.wait(SYNC_INTERVAL_SECONDS):
            _sync_file(descriptor)

    with open(path, "wb") as file, ThreadPoolExecutor(1) as executor:
        try:
            background_sync = executor.submit(sync_until_finished, file.fileno())
            yield file
            file.flush()
        finally:
            finished.set()
        background_sync.result()  # the kernel reports a failed write-back to only one fsync
        _sync_file(file.fileno())


def _sync_file(descriptor: int) -> None:
    """Call fsync on `descriptor`, and ignore a file system that does not support it."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in SYNC_UNSUPPORTED_ERRNOS:
            raise


def _sync_directory(directory: Path) -> None:
    """Make the renames in `directory` durable. They have happened, so errors are ignored."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
