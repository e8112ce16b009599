"""The manifest: a hidden file with the digests of the outputs named after one train file.

Each train file has a separate manifest, so parallel runs in one directory need no lock.
"""

import hashlib
import io
import json
import os
from collections.abc import Buffer, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, override
lazy import tomllib

lazy from xxhash import xxh3_128

from resample_cli.exceptions import DataError
from resample_cli.messages import MessageLike
from resample_cli.utils.text import format_list

MANIFEST_VERSION = 1
DIGEST_TABLE_NAME = "xxh128"
ENCODING_ERROR_HANDLER = "surrogateescape"  # file names that are not valid UTF-8 must round-trip
MAX_LISTED_CONFLICTS = 30  # in one error message


@dataclass(frozen=True)
class Manifest:
    """What `write_atomically` needs to replace, and then record, the outputs with derived names."""

    path: str
    previous_digests: Mapping[str, str]  # by file name
    derived_paths: frozenset[str]  # the outputs of this run to record
    # The derived paths that no option names, each with the option that would name it.
    protected_paths: Mapping[str, MessageLike]

    def check_replaceable(self, new_digests: Mapping[str, str]) -> None:
        """Raise if a protected file matches neither its recorded digest nor `new_digests`."""
        conflicts = [
            path
            for path, new_digest in new_digests.items()
            if path in self.protected_paths and os.path.exists(path)
            if compute_file_digest(path)
            not in (new_digest, self.previous_digests.get(os.path.basename(path)))
        ]
        if not conflicts:
            return
        first_path, *other_paths = conflicts
        others_note = ""
        if other_paths:
            others_note = f" The same holds for {format_list(other_paths, MAX_LISTED_CONFLICTS)}."
        raise DataError(
            t"{first_path} already exists with other content, no option names it, and {self.path} "
            t"does not record that content as an earlier output. No file was changed; move or "
            t"delete it, or name the output with {self.protected_paths[first_path]}.{others_note}"
        )

    def serialize(self, new_digests: Mapping[str, str]) -> bytes:
        """Return the TOML that records `new_digests`, which are keyed by path."""
        lines = [f"version = {MANIFEST_VERSION}", "", f"[{DIGEST_TABLE_NAME}]"]
        for path, digest in sorted(new_digests.items()):
            # A JSON string is a TOML string, except that TOML also escapes DEL.
            key = json.dumps(os.path.basename(path), ensure_ascii=False).replace("\x7f", r"\u007f")
            lines.append(f'{key} = "{digest}"')
        return "\n".join([*lines, ""]).encode(errors=ENCODING_ERROR_HANDLER)


class HashingWriter(io.RawIOBase):
    """Hashes the bytes that it forwards to `sink`, so that a new file is not read back."""

    def __init__(self, sink: BinaryIO) -> None:
        self._sink = sink
        self.hasher = xxh3_128()

    @override
    def writable(self) -> bool:
        return True

    @override
    def write(self, data: Buffer) -> int:
        self.hasher.update(data)
        return self._sink.write(data)


def build_manifest_path(train_path: str) -> str:
    """Return the manifest of `train_path`: `data/.out.csv.resample.toml` for `data/out.csv`."""
    directory, name = os.path.split(train_path)
    return os.path.join(directory, f".{name}.resample.toml")


def read_digests(manifest_path: str) -> dict[str, Any]:
    """Return the recorded digests by file name, or none if `manifest_path` does not exist."""
    try:
        text = Path(manifest_path).read_bytes().decode(errors=ENCODING_ERROR_HANDLER)
        content = tomllib.loads(text)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise _build_read_error(manifest_path, str(error.strerror)) from error
    except tomllib.TOMLDecodeError as error:
        raise _build_read_error(manifest_path, f"invalid TOML ({error})") from error
    version = content.get("version")
    if isinstance(version, int) and version > MANIFEST_VERSION:
        raise DataError(
            f"The manifest {manifest_path} has version = {version}, and this release reads "
            f"version = {MANIFEST_VERSION}. Upgrade resample, or delete the manifest."
        )
    digests = content.get(DIGEST_TABLE_NAME)
    if version != MANIFEST_VERSION or not isinstance(digests, dict):
        raise _build_read_error(
            manifest_path, f"expected version = {MANIFEST_VERSION} and [{DIGEST_TABLE_NAME}]"
        )
    return digests


def compute_file_digest(path: str) -> str:
    """Return the hexadecimal XXH3-128 digest of the file `path`."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, xxh3_128).hexdigest()
    except OSError as error:
        raise DataError(
            f"Cannot read {path} to verify that it is an earlier output: {error.strerror}. "
            "No file was changed; make it readable, or move it."
        ) from error


def _build_read_error(manifest_path: str, cause: str) -> DataError:
    return DataError(
        f"Cannot read the manifest {manifest_path}: {cause}. Delete it; it holds only the digests "
        "of earlier outputs."
    )
