"""What all figures share: colors, fonts, legends, and rendering to reproducible bytes."""

import io
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from resample_cli.io.atomic_writes import Writer
from resample_cli.reporting.document import escape_control_characters

# Okabe and Ito's palette, which stays distinguishable under the common types of color blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # labels are the user's text, in which `$` is literal
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "resample",  # by default, element ids are random
}
# Matplotlib's default font, and then fallbacks for the scripts that it lacks.
FONT_FAMILIES = ("DejaVu Sans", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Arial Unicode MS")
MAX_LEGEND_COLUMN_COUNT = 9
MAX_LEGEND_WIDTH_FRACTION = 0.95  # each file format measures text slightly differently
DOTS_PER_INCH = 130
# A timestamp would make the bytes differ between runs.
METADATA_BY_FORMAT = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def create_figure(width: float, height: float) -> Figure:
    """Return an empty figure of `width` by `height` inches, and set Matplotlib's global style."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    matplotlib.rcParams.update(RC_PARAMS | {"font.family": _list_installed_fonts()})
    return Figure((width, height), layout="constrained")


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Add a legend of `handles` and `labels` at the bottom of `figure`, and enlarge it to fit.

    The legend gets as many columns as the figure's width allows.
    """
    renderer = FigureCanvasAgg(figure).get_renderer()  # type: ignore[no-untyped-call]
    for column_count in range(min(len(labels), MAX_LEGEND_COLUMN_COUNT), 0, -1):
        legend = figure.legend(handles, labels, loc="outside lower center", ncols=column_count)
        extent = legend.get_window_extent(renderer)
        if extent.width <= MAX_LEGEND_WIDTH_FRACTION * figure.bbox.width or column_count == 1:
            break
        legend.remove()
    width, height = figure.get_size_inches()
    width = max(width, extent.width / figure.dpi / MAX_LEGEND_WIDTH_FRACTION)
    figure.set_size_inches(width, height + extent.height / figure.dpi)


def format_label(text: str, max_length: int = 40) -> str:
    """Return `text` truncated to `max_length`, with characters that cannot be drawn as escapes.

    Matplotlib draws a missing glyph as a box, so different labels would look the same.
    """
    if len(text) > max_length:
        text = f"{text[: max_length - 1]}…"
    text = escape_control_characters(text)
    if text.isascii():
        return text
    fonts = [get_font(findfont(FontProperties(family=[name]))) for name in _list_installed_fonts()]

    def escape_missing_glyph(character: str) -> str:
        has_glyph = any(font.get_char_index(ord(character)) for font in fonts)
        return character if has_glyph else character.encode("unicode_escape").decode()

    return "".join(map(escape_missing_glyph, text))


def render_figure(figure: Figure, file_format: str) -> bytes:
    """Return the bytes of `figure` in `file_format`: "png", "svg" or "pdf"."""
    buffer = io.BytesIO()
    metadata = METADATA_BY_FORMAT[file_format]
    figure.savefig(buffer, format=file_format, dpi=DOTS_PER_INCH, metadata=metadata)
    return buffer.getvalue()


def build_figure_writer(figure: Figure, path: str) -> Writer:
    """Return a writer that renders `figure` in the format that the suffix of `path` names."""
    file_format = Path(path).suffix.removeprefix(".").lower()
    return lambda sink: sink.write(render_figure(figure, file_format))


def _list_installed_fonts() -> list[str]:
    """Return those of `FONT_FAMILIES` that are installed, in the same order."""
    installed = fontManager.get_font_names()
    return [family for family in FONT_FAMILIES if family in installed]
