"""Writes a report in the format that the suffix of its path names."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from resample_cli.exceptions import UsageError
from resample_cli.io.atomic_writes import Writer
from resample_cli.reporting.document import Block, flatten_blocks
lazy from resample_cli.reporting.html import render_html
lazy from resample_cli.reporting.markdown import render_markdown

REPORT_SUFFIXES = (".json", ".md", ".html")
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_suffix(path: str, allowed: Sequence[str]) -> None:
    """Raise `UsageError` unless `path` ends in one of the `allowed` suffixes, in any case."""
    if Path(path).suffix.lower() not in allowed:
        raise UsageError(f"Cannot infer the format of {path}. End it in {' or '.join(allowed)}.")


def build_report_writer(path: str, content: Mapping[str, Any], blocks: Sequence[Block]) -> Writer:
    """Return a writer of `content` as JSON, or of `blocks` as Markdown or HTML.

    The suffix of `path` selects the format. Standard output, "-", gets JSON.
    """
    suffix = Path(path).suffix.lower()
    if suffix == ".json" or path == "-":
        text = json.dumps(content, indent=2, allow_nan=False) + "\n"
    elif suffix == ".md":
        text = render_markdown(flatten_blocks(blocks, with_details=True))
    else:
        text = render_html(flatten_blocks(blocks, with_details=True))
    return lambda sink: sink.write(text.encode())
