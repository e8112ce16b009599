"""The value types that several options share, and those of the table options."""

import codecs
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from resample_cli.messages import Parameter
from resample_cli.options.declaration import ValueType, build_number_type, build_text_type

DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
SUPPORTED_TIME_DIRECTIVES = frozenset("aAbBdfHIjmMpSyYzZ")


def parse_percentile(bound: str) -> float | None:
    """Return 95 for the `bound` p95 or 95%, and None for a plain number."""
    if bound.startswith("p"):
        return float(bound.removeprefix("p"))
    return float(bound.removesuffix("%")) if bound.endswith("%") else None


def _parse_delimiter(text: str) -> str:
    character = DELIMITER_NAMES.get(text.lower(), text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise ValueError(text)
    return character


def _parse_encoding(name: str) -> str:
    try:
        "".encode(codecs.lookup(name).name)  # also rejects a codec for bytes, such as base64
    except LookupError:
        raise ValueError(name) from None
    return name


def _parse_time_format(datetime_format: str) -> str:
    """Return `datetime_format` if its directives are supported, distinct, and not %z with %Z."""
    directives = re.findall("%(.?)", datetime_format.replace("%%", ""))
    supported = SUPPORTED_TIME_DIRECTIVES.intersection(directives)
    if not directives or len(supported) < len(directives) or {"z", "Z"} <= supported:
        raise ValueError(datetime_format)
    return datetime_format


def _parse_partition_size(text: str) -> float:
    """Return a fraction between 0 and 1, or an integer row count of at least 2."""
    size = int(text) if text.strip().isdigit() else float(text)
    is_row_count = isinstance(size, int) and size > 1
    if not (0 < size < 1 or is_row_count):
        raise ValueError(text)
    return size


def _parse_bound(text: str) -> str:
    """Return the normalized `text` if it is a finite number or a percentile."""
    bound = text.replace(" ", "").lower()
    percentile = parse_percentile(bound)
    is_valid = math.isfinite(float(bound)) if percentile is None else 0 <= percentile <= 100
    if not is_valid:
        raise ValueError(text)
    return bound


def _parse_bins(text: str) -> str:
    """Return `text` without spaces if it is a bin count of at least 2, or a list of edges."""
    bins = text.replace(" ", "")
    edges = [float(edge) for edge in bins.removesuffix(",").split(",")]
    if not all(map(math.isfinite, edges)) or (bins.isdigit() and int(bins) < 2):
        raise ValueError(text)
    return bins


def _convert_bins(bins: Any) -> str:
    """Return the text form of `bins`, a bin count or a sequence of edges."""
    if isinstance(bins, Iterable):  # the trailing comma distinguishes a single edge from a count
        return _parse_bins("".join(f"{edge}," for edge in bins))
    return _parse_bins(str(bins))


def _parse_nonempty_text(text: str) -> str:
    if not text:
        raise ValueError(text)
    return text


COLUMN = build_text_type("COLUMN")
LABEL = build_text_type("LABEL")
FILE = ValueType("FILE", "a path", str)
NONEMPTY_TEXT = ValueType("TEXT", "a non-empty string", _parse_nonempty_text)
FINITE_NUMBER = build_number_type("X", "a finite number", math.isfinite)
SEED = build_number_type("N", "an integer from 0", lambda seed: seed >= 0, int)
BOUND = ValueType("X", "a number, or a percentile such as 95% or p95", _parse_bound)
BINS = ValueType(
    "N|EDGES",
    "a number of bins from 2, or their edges, as in 0,10,100",
    _parse_bins,
    convert=_convert_bins,
)
PARTITION_SIZE = ValueType(
    "SIZE", "a fraction above 0 and below 1, or a row count", _parse_partition_size, is_numeric=True
)
TEST_SIZE = replace(
    PARTITION_SIZE,
    description=t"{PARTITION_SIZE.description} "
    t"(to hold out nothing, use {Parameter('test_size', None)})",
)
DELIMITER = ValueType(
    "CHAR", "one ASCII character other than a quote, or the word tab", _parse_delimiter
)
ENCODING = ValueType("NAME", "an encoding such as utf-8 or cp1252", _parse_encoding)
TIME_FORMAT = ValueType("FORMAT", "a strptime format such as %d/%m/%Y", _parse_time_format)
