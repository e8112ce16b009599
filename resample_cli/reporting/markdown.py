"""Renders report blocks as GitHub-flavored Markdown, with all text escaped."""

import re
from collections.abc import Sequence

from resample_cli.reporting.document import (
    Bar,
    CommandBlock,
    HeadingBlock,
    LeafBlock,
    TableBlock,
    TextBlock,
    WarningBlock,
    escape_control_characters,
    format_bar,
)

BAR_WIDTH = 10  # in characters
MIN_FENCE_LENGTH = 3  # as CommonMark requires
MARKUP_PATTERN = re.compile(
    r"""
    (?P<emoji_or_mention>(?::[\w+-]+:|@\w+)+)
    | [\\`*_\[\]<>|$~&\#]  # punctuation that starts markup or math
    | :(?=//) | (?<=www)\.  # the start of an automatic link
    """,
    re.VERBOSE,
)


def render_markdown(blocks: Sequence[LeafBlock]) -> str:
    """Return `blocks` as Markdown, without their images.

    The text ends with a blank line, so that several reports can be appended to one file.
    """
    paragraphs = []
    for index, block in enumerate(blocks):
        match block:
            case HeadingBlock(text):
                prefix = "###" if index == 0 else "####"
                paragraphs.append(f"{prefix} {_escape_markdown(text)}")
            case TextBlock(text, strong=True):
                paragraphs.append(f"**{_escape_markdown(text)}**")
            case TextBlock(text):
                paragraphs.append(_escape_markdown(text))
            case WarningBlock(text):
                paragraphs.append(f"> **Warning:** {_escape_markdown(text)}")
            case CommandBlock(text):
                paragraphs.append(_format_code_block(text))
            case TableBlock():
                paragraphs.append(_format_markdown_table(block))
    return "\n\n".join(paragraphs) + "\n\n"


def _format_code_block(command: str) -> str:
    """Return `command` in a code fence that is longer than any run of backticks in it."""
    longest_run = max(map(len, re.findall("`+", command)), default=0)
    fence = "`" * max(MIN_FENCE_LENGTH, longest_run + 1)
    return f"{fence}sh\n{escape_control_characters(command)}\n{fence}"


def _format_markdown_table(table: TableBlock) -> str:
    delimiters = (" ---: " if alignment == "r" else " --- " for alignment in table.align)
    header = [_format_markdown_row(table.headers), f"|{'|'.join(delimiters)}|"]
    return "\n".join([*header, *map(_format_markdown_row, table.rows)])


def _format_markdown_row(cells: Sequence[str | Bar]) -> str:
    texts = (
        format_bar(cell.fraction, BAR_WIDTH) if isinstance(cell, Bar) else _escape_markdown(cell)
        for cell in cells
    )
    return f"| {' | '.join(texts)} |"


def _escape_markdown(text: str) -> str:
    """Return `text` with everything that GitHub would interpret escaped.

    GitHub finds emoji and mentions after it removes backslashes, so those are put in code spans.
    """

    def escape_match(match: re.Match[str]) -> str:
        return f"`{match[0]}`" if match["emoji_or_mention"] else f"\\{match[0]}"

    return MARKUP_PATTERN.sub(escape_match, escape_control_characters(text))
