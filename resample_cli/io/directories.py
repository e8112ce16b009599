"""Lists the table files in an input directory. An unreadable entry is an error, never skipped."""

import json
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from resample_cli.exceptions import DataError
from resample_cli.io.formats import FORMAT_DISPLAY_NAMES, JSONL, infer_format

# The glob pattern of each table format's transaction log, with the format's name.
TRANSACTION_LOG_PATTERNS = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}
# Sidecar files accompany a data set, and hold none of its rows.
SIDECAR_STEM_PATTERN = re.compile(
    r"(?i)readme|licen[cs]e|copying|notice|notes?|changelog|manifest|makefile"
)
SIDECAR_SUFFIX_PATTERN = re.compile(
    r"(?i)\.(md|rst|html|pdf|png|jpg|svg|ya?ml|toml|crc|md5|sha\d+|py|ipynb|r|sh|sql)"
)
MAX_SIDECAR_JSON_BYTES = 2**24  # a larger JSON file is treated as data, without being parsed
HIVE_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def list_table_files(directory: Path) -> list[Path]:
    """Return all files below `directory`, except hidden and sidecar files, in order of name.

    A file of an unknown type is included, so that reading it fails and no rows are lost silently.
    """
    for pattern, format_name in TRANSACTION_LOG_PATTERNS.items():
        if any(directory.glob(pattern)):
            raise DataError(
                f"{directory} is {format_name} table, whose files also hold deleted and outdated "
                "rows. Export its current rows as Parquet first."
            )
    files = [path for path in list_input_paths(directory) if not path.is_dir()]
    json_sidecars = _find_json_sidecars(files)
    files = [path for path in files if path not in json_sidecars]
    if all(map(_is_empty_hive_file, files)):
        raise DataError(
            f"The directory {directory} has no table in a supported format "
            f"({FORMAT_DISPLAY_NAMES}). Pass a file as the input."
        )
    return files


def list_input_paths(directory: Path) -> list[Path]:
    """Return `directory` with its subdirectories and table files, symbolic links included."""
    return list(_walk_paths(directory, {}))


def parse_hive_partitions(path: Path, directory: Path) -> dict[str, str | None]:
    """Return the column values in the `key=value` directory names from `directory` to `path`."""
    names = path.parent.relative_to(directory).parts
    pairs = (name.split("=", 1) for name in names if "=" in name)
    return {
        unquote(key): None if value == HIVE_NULL_PARTITION else unquote(value)
        for key, value in pairs
    }


def _walk_paths(path: Path, paths_by_inode: dict[tuple[int, int], Path]) -> Iterator[Path]:
    """Yield `path` and the entries below it in order of name, without hidden or sidecar files.

    Symbolic links are followed. `paths_by_inode` collects the visited entries, to detect a link
    that would repeat rows or form a cycle.
    """
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            child_names = sorted(os.listdir(path))
        elif not stat.S_ISREG(status.st_mode):
            raise DataError(
                f"{path} is not a regular file or a directory. Move it out of the input directory."
            )
        elif _has_sidecar_name(path):
            return
        else:
            child_names = []
    except OSError as error:
        link_note = f" (a link to {os.readlink(path)})" if os.path.islink(path) else ""
        raise DataError(
            f"Cannot read {path}{link_note}: {error.strerror}. "
            "Make it readable, or move it out of the input directory."
        ) from error
    first_path = paths_by_inode.setdefault((status.st_dev, status.st_ino), path)
    if first_path != path:
        raise DataError(
            f"{path} is the same as {first_path}, so its rows would be read twice. Remove the link."
        )
    yield path
    for name in child_names:
        is_hidden = name.startswith((".", "_")) and "=" not in name  # `_key=1` is a partition
        if not is_hidden:
            yield from _walk_paths(path / name, paths_by_inode)


def _is_empty_hive_file(path: Path) -> bool:
    """Return whether `path` is empty and has no suffix, as Hive writes a bucket without rows."""
    return not path.suffix and not path.stat().st_size


def _has_sidecar_name(path: Path) -> bool:
    """Return whether the name of `path` marks it as documentation, code or a checksum."""
    has_sidecar_stem = SIDECAR_STEM_PATTERN.fullmatch(path.stem) and infer_format(path.name) is None
    return bool(has_sidecar_stem or SIDECAR_SUFFIX_PATTERN.fullmatch(path.suffix))


def _find_json_sidecars(files: list[Path]) -> set[Path]:
    """Return those of `files` that are JSON descriptions of the data set, and not rows of it."""
    candidates = set(filter(_is_single_json_object, files))
    other_files = [path for path in files if path not in candidates]
    may_be_json_lines = not other_files or any(
        path.suffix == ".json" or infer_format(path.name) is JSONL for path in other_files
    )
    if may_be_json_lines:  # an object on one line is then a file with one row
        return {path for path in candidates if b"\n" in path.read_bytes().strip()}
    return candidates


def _is_single_json_object(path: Path) -> bool:
    """Return whether `path` is a .json file that holds one object with at least one scalar value.

    An array, or an object that holds only arrays and objects, may be a table.
    """
    with suppress(ValueError, RecursionError):
        if path.suffix == ".json" and path.stat().st_size <= MAX_SIDECAR_JSON_BYTES:
            document = json.loads(path.read_bytes())
            return isinstance(document, dict) and not all(
                isinstance(value, dict | list) for value in document.values()
            )
    return False
