"""Detects the encoding of a text file, and converts its bytes to UTF-8."""

import codecs
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

lazy import chardet

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import iter_slices

CANDIDATE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "latin-1"]
# The encoding of a file that is pure ASCII, and so compatible with most others. It is an alias of
# UTF-8 that `codecs.lookup` never returns, which distinguishes it from a detected "utf-8".
DEFAULT_ENCODING = "utf_8"
# On tables, chardet reaches this for Unicode, and stays under 0.4 for any code page.
MIN_DETECTION_CONFIDENCE = 0.8
DETECTION_SAMPLE_SIZE = 2**20  # bytes, from the first one that is not ASCII
ERROR_CONTEXT_BYTES = 12  # shown on each side of an invalid byte
ASCII_BYTES = bytes(range(128))
BOM = "\ufeff"
ENCODING_ADVICE = t"If it is not corrupt, specify its encoding with {Parameter('encoding')}."


class Utf8Transcoder:
    """Iterates over `stream` in chunks of UTF-8, without a byte-order mark.

    If `encoding` is None, it is detected at the first non-ASCII byte. The attributes `encoding`,
    `is_encoding_guessed` and `has_bom` are therefore final only after the last chunk.
    """

    def __init__(self, stream: BinaryIO, source_name: str, encoding: str | None) -> None:
        self.encoding = DEFAULT_ENCODING
        self.is_encoding_guessed = False
        self.has_bom = False
        self._stream = stream
        self._source_name = source_name
        self._requested_encoding = encoding

    def __iter__(self) -> Iterator[bytes]:
        chunk_size = get_context().budget.block_bytes
        chunks = iter(partial(self._stream.read, chunk_size), b"")
        is_first_chunk = True
        for chunk in chunks:
            if self._requested_encoding or not chunk.isascii():
                break
            yield chunk  # ASCII needs no decoding, whichever encoding is detected later
            is_first_chunk = False
        else:
            return
        sample = chunk + self._stream.read(DETECTION_SAMPLE_SIZE)
        encoding = self._requested_encoding or self._detect_encoding(sample)
        self.encoding = _resolve_codec(encoding, sample)
        decoder = codecs.getincrementaldecoder(self.encoding)()
        sample_chunks = (sample[span] for span in iter_slices(len(sample), chunk_size))
        for chunk in chain(sample_chunks, chunks, [b""]):
            text = self._decode_chunk(decoder, chunk)
            if is_first_chunk and text.startswith(BOM):
                self.has_bom = True
                text = text.removeprefix(BOM)
            yield text.encode()
            is_first_chunk = False

    def _detect_encoding(self, sample: bytes) -> str:
        """Return the most likely encoding of `sample`, and record whether it is only a guess."""
        detection = chardet.detect(
            sample.lstrip(ASCII_BYTES),
            max_bytes=DETECTION_SAMPLE_SIZE,
            include_encodings=CANDIDATE_ENCODINGS,
            no_match_encoding="latin-1",  # which round-trips any bytes
            compat_names=False,
        )
        if detection["encoding"] is None:
            raise DataError(t"{self._source_name} does not look like text. {ENCODING_ADVICE}")
        self.is_encoding_guessed = detection["confidence"] < MIN_DETECTION_CONFIDENCE
        return detection["encoding"]

    def _decode_chunk(self, decoder: codecs.IncrementalDecoder, chunk: bytes) -> str:
        """Return `chunk` as `decoder` decodes it. An empty chunk marks the end of the stream."""
        try:
            return decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            raise DataError(
                t"{self._source_name} is not valid {self.encoding} {_describe_error(error)}. "
                t"{ENCODING_ADVICE}"
            ) from error


def _describe_error(error: UnicodeError) -> str:
    """Return the bytes around `error`, to search the file for. Its offset is only in a chunk."""
    if not isinstance(error, UnicodeDecodeError):
        return f"({error})"
    start = max(error.start - ERROR_CONTEXT_BYTES, 0)
    context_bytes = error.object[start : error.end + ERROR_CONTEXT_BYTES]
    return f"near {repr(context_bytes).removeprefix('b')}"


def _resolve_codec(encoding: str, head: bytes) -> str:
    """Return the variant of `encoding` that neither drops nor adds a byte-order mark.

    The output can then mirror the input. `head`, the file's first bytes, gives the byte order.
    """
    name = codecs.lookup(encoding).name
    if name in ("utf-16", "utf-32"):
        is_big_endian = head.startswith(BOM.encode(f"{name}-be"))
        return f"{name}-be" if is_big_endian else f"{name}-le"
    return name.removesuffix("-sig")
