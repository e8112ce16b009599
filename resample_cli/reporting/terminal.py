"""Prints report blocks to the terminal, with Rich."""

import os
from collections.abc import Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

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

REDIRECTED_WIDTH = 80  # fixed, so that redirected output does not depend on the terminal
BAR_WIDTH = 8  # in characters; the widest table must fit `REDIRECTED_WIDTH`
MAX_CELL_LENGTH = 200  # a longer label would fill the screen


def create_console(file: TextIO) -> Console:
    """Return a console that writes text to `file` literally, in color only for a terminal."""
    is_terminal = file.isatty()
    use_color = is_terminal and not os.environ.get("NO_COLOR")
    return Console(
        file=file,
        force_terminal=is_terminal,
        color_system="auto" if use_color else None,
        no_color=not use_color,
        width=None if is_terminal else REDIRECTED_WIDTH,
        markup=False,
        emoji=False,
        highlight=False,
    )


def print_blocks(blocks: Sequence[LeafBlock], file: TextIO) -> None:
    """Print `blocks` to `file`. Images are skipped."""
    console = create_console(file)
    console.begin_capture()  # on a closed pipe, Rich's own write would exit with status 1
    for index, block in enumerate(blocks):
        if index > 0 and _needs_blank_line(blocks[index - 1], block):
            console.print()
        _print_block(console, block)
    print(console.end_capture(), end="", file=file, flush=True)


def _needs_blank_line(previous: LeafBlock, block: LeafBlock) -> bool:
    """Return whether a blank line separates `block` from the `previous` one."""
    is_bold = isinstance(block, HeadingBlock) or (isinstance(block, TextBlock) and block.strong)
    return is_bold or isinstance(block, TableBlock) or isinstance(previous, TableBlock)


def _print_block(console: Console, block: LeafBlock) -> None:
    """Print `block`. Warnings and commands are not wrapped, so they can be searched and copied."""
    match block:
        case HeadingBlock(text) | TextBlock(text, strong=True):
            console.print(Text(escape_control_characters(text), "bold"))
        case TextBlock(text):
            console.print(Text(escape_control_characters(text)))
        case WarningBlock(text):
            line = Text.assemble(("Warning: ", "yellow"), escape_control_characters(text))
            console.print(line, soft_wrap=True)
        case CommandBlock(text):
            console.print(Text(f"  {escape_control_characters(text)}", "cyan"), soft_wrap=True)
        case TableBlock():
            console.print(_build_table(block, console.options.ascii_only))


def _build_table(block: TableBlock, ascii_only: bool) -> Table:
    """Return `block` as a Rich table, in which only left-aligned columns with a header wrap."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for header, alignment in zip(block.headers, block.align, strict=True):
        is_right_aligned = alignment == "r"
        table.add_column(
            Text(escape_control_characters(header)),
            justify="right" if is_right_aligned else "left",
            no_wrap=is_right_aligned or not header,
            overflow="fold",
        )
    for row in block.rows:
        table.add_row(*(_format_cell(cell, ascii_only) for cell in row))
    return table


def _format_cell(cell: str | Bar, ascii_only: bool) -> Text:
    """Return `cell` as Rich text. With `ascii_only`, a bar is drawn with `#`."""
    if isinstance(cell, Bar):
        bar = format_bar(cell.fraction, BAR_WIDTH)
        return Text("#" * len(bar) if ascii_only else bar, "cyan")
    if len(cell) > MAX_CELL_LENGTH:
        cell = f"{cell[:MAX_CELL_LENGTH]}…"
    return Text(escape_control_characters(cell))
