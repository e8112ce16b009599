"""Renders report blocks as one self-contained HTML page."""

import base64
import html
from collections.abc import Sequence

from resample_cli.reporting.document import (
    Bar,
    CommandBlock,
    HeadingBlock,
    ImageBlock,
    LeafBlock,
    TableBlock,
    TextBlock,
    WarningBlock,
    escape_control_characters,
)

STYLESHEET = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f24; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2rem }
.grid { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #d8dee4; text-align: left }
.r { text-align: right; white-space: nowrap }
pre { background: #f3f5f7; padding: .7rem; white-space: pre-wrap }
.warning { border-left: 4px solid #e69f00; padding-left: .7rem }
img { max-width: 100% }
"""


def render_html(blocks: Sequence[LeafBlock]) -> str:
    """Return `blocks` as an HTML document. Its title is their first heading."""
    title = next(block.text for block in blocks if isinstance(block, HeadingBlock))
    body = "\n".join(
        _format_element(block, is_first=index == 0) for index, block in enumerate(blocks)
    )
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_escape_html(title)}</title>\n<style>{STYLESHEET}</style>\n</head>\n"
        f"<body>\n{body}\n</body>\n</html>\n"
    )


def _format_element(block: LeafBlock, is_first: bool) -> str:
    """Return `block` as an HTML element. A heading is `h1` if it `is_first`, and otherwise `h2`."""
    match block:
        case HeadingBlock(text):
            tag = "h1" if is_first else "h2"
            return f"<{tag}>{_escape_html(text)}</{tag}>"
        case TextBlock(text, strong=True):
            return f"<p><strong>{_escape_html(text)}</strong></p>"
        case TextBlock(text):
            return f"<p>{_escape_html(text)}</p>"
        case WarningBlock(text):
            return f'<p class="warning">Warning: {_escape_html(text)}</p>'
        case CommandBlock(text):
            return f"<pre>{_escape_html(text)}</pre>"
        case ImageBlock(png, description):
            encoded = base64.b64encode(png).decode()
            return f'<img src="data:image/png;base64,{encoded}" alt="{_escape_html(description)}">'
        case TableBlock(headers, rows, alignments):
            lines = [_format_html_row("th", headers, alignments)]
            lines += [_format_html_row("td", row, alignments) for row in rows]
            return '<div class="grid"><table>\n' + "\n".join(lines) + "\n</table></div>"


def _format_html_row(cell_tag: str, cells: Sequence[str | Bar], alignments: str) -> str:
    """Return `cells` as a `tr` of `cell_tag` elements, with `alignments` as their CSS classes."""
    elements = []
    for cell, alignment in zip(cells, alignments, strict=True):
        if isinstance(cell, Bar):
            content = f'<meter value="{cell.fraction:.4f}"></meter>'
        else:
            content = _escape_html(cell)
        elements.append(f'<{cell_tag} class="{alignment}">{content}</{cell_tag}>')
    return f"<tr>{''.join(elements)}</tr>"


def _escape_html(text: str) -> str:
    return html.escape(escape_control_characters(text))
