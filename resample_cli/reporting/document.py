"""The blocks that a text report consists of, in any output format. Their text has no markup."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# Control characters, line separators, surrogates, and the marks that reorder text.
CONTROL_CHARACTER_PATTERN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
PARTIAL_BAR_CHARACTERS = ("", "▏", "▎", "▍", "▌", "▋", "▊", "▉")  # by their width in eighths


@dataclass(frozen=True)
class HeadingBlock:
    """A heading. The first of a report is its title."""

    text: str


@dataclass(frozen=True)
class TextBlock:
    """A paragraph, which is bold if `strong`."""

    text: str
    strong: bool = False


@dataclass(frozen=True)
class WarningBlock:
    """A warning, which the terminal shows even when the rest of the report is suppressed."""

    text: str


@dataclass(frozen=True)
class CommandBlock:
    """A command for the user to copy."""

    text: str


@dataclass(frozen=True)
class Bar:
    """A table cell that shows a horizontal bar."""

    fraction: float  # of the full width


@dataclass(frozen=True)
class TableBlock:
    """A table with one row of headers."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str | Bar]]
    align: str  # one letter per column: "l" for left or "r" for right


@dataclass(frozen=True)
class ImageBlock:
    """A figure, which only HTML shows."""

    png: bytes
    description: str  # the alternative text


LeafBlock = HeadingBlock | TextBlock | WarningBlock | CommandBlock | TableBlock | ImageBlock


@dataclass(frozen=True)
class DetailsBlock:
    """Blocks that a saved report includes, and the terminal omits."""

    blocks: Sequence[Block]


Block = LeafBlock | DetailsBlock


def flatten_blocks(blocks: Sequence[Block], with_details: bool) -> list[LeafBlock]:
    """Return `blocks` with each `DetailsBlock` expanded if `with_details`, and else removed."""
    flattened: list[LeafBlock] = []
    for block in blocks:
        if not isinstance(block, DetailsBlock):
            flattened.append(block)
        elif with_details:
            flattened += flatten_blocks(block.blocks, with_details)
    return flattened


def escape_control_characters(text: str) -> str:
    """Return `text` with a backslash escape for each character that a display would act on."""
    return CONTROL_CHARACTER_PATTERN.sub(
        lambda match: match[0].encode("unicode_escape").decode(), text
    )


def format_bar(fraction: float, width: int) -> str:
    """Return a bar that fills `fraction` of `width` characters. It is empty only for 0."""
    min_eighths = 1 if fraction > 0 else 0
    full_count, eighths = divmod(max(round(fraction * width * 8), min_eighths), 8)
    return "█" * full_count + PARTIAL_BAR_CHARACTERS[eighths]
