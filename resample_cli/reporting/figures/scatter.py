"""Draws a `Projection` as a grid of scatter plots, one for each sampler."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from resample_cli.evaluation.plot import Panel, Projection
from resample_cli.reporting.figures.style import COLORS, add_legend, create_figure, format_label
from resample_cli.utils.arrays import FloatArray

type MarkerStyle = dict[str, Any]  # keyword arguments of `Axes.plot`

CLASS_MARKERS = "osD^vP"  # the marker changes each time that the colors run out
REMOVED_STYLE = {"marker": "x", "color": "#222222", "markeredgewidth": 1.1}
FAINT_REMOVED_STYLE = REMOVED_STYLE | {"color": "#BBBBBB", "markeredgewidth": 0.6}
SYNTHETIC_TINT = 0.45  # the fraction of white in synthetic points that would hide the real ones
# The drawing order, from bottom to top.
FAINT_REMOVED_ZORDER = 0
MAJORITY_ZORDER = 0.5
SYNTHETIC_ZORDER = 1
REMOVED_ZORDER = 1.5
MINORITY_ZORDER = 2  # up to 3, with the rarest class on top

PANEL_WIDTH = 3.4  # in inches
PANEL_HEIGHT = 3.3
AXIS_LABEL_WIDTH = 1.2
AXIS_LABEL_HEIGHT = 0.3
DEFAULT_GRID_WIDTH = 4
GRID_WIDTH_BY_PANEL_COUNT = {1: 1, 2: 2, 3: 3, 4: 2, 5: 3, 6: 3, 9: 3}  # these leave fewer blanks
MAX_LEGEND_CLASS_COUNT = 30  # more would dwarf the panels
MAX_TITLE_CLASS_COUNT = 3  # more would not fit the width of a panel
MAX_VECTOR_POINT_COUNT = 3000  # more are rasterized, to keep SVG and PDF files small


def draw_projection(projection: Projection) -> Figure:
    """Return a figure with a scatter plot for each panel of `projection`, on shared axes."""
    panel_count = len(projection.panels)
    grid_width = GRID_WIDTH_BY_PANEL_COUNT.get(panel_count, DEFAULT_GRID_WIDTH)
    grid_height = math.ceil(panel_count / grid_width)
    figure = create_figure(
        PANEL_WIDTH * grid_width + AXIS_LABEL_WIDTH, PANEL_HEIGHT * grid_height + AXIS_LABEL_HEIGHT
    )
    subplots = figure.subplots(
        grid_height, grid_width, sharex=True, sharey=True, squeeze=False
    ).ravel()
    for axes, panel in zip(subplots, projection.panels, strict=False):
        _draw_panel(axes, panel, projection.classes_by_size)
        axes.set_title(_format_panel_title(panel, projection), fontsize=9)
    for index in range(panel_count, len(subplots)):  # the panel above a blank gets the tick labels
        subplots[index].set_visible(False)
        subplots[index - grid_width].tick_params(labelbottom=True)
    x_title, y_title = map(format_label, projection.axis_titles)
    for axes in subplots[panel_count - grid_width : panel_count]:
        axes.set_xlabel(x_title)
    for axes in subplots[::grid_width]:
        axes.set_ylabel(y_title)
    entries = _list_legend_entries(projection)
    handles = [Line2D([], [], linestyle="", markersize=6, **style) for _, style in entries]
    add_legend(figure, handles, [label for label, _ in entries])
    return figure


def _draw_panel(axes: Axes, panel: Panel, classes_by_size: list[int]) -> None:
    """Draw the rows of `panel` on `axes`, with later classes of `classes_by_size` on top.

    Removed rows are dark and above the majority if they are few, and otherwise faint and below it.
    """
    if 4 * len(panel.removed.labels) < len(panel.kept.labels):
        _draw_points(axes, panel.removed.coordinates, REMOVED_ZORDER, REMOVED_STYLE)
    else:
        _draw_points(axes, panel.removed.coordinates, FAINT_REMOVED_ZORDER, FAINT_REMOVED_STYLE)
    for rank, label in enumerate(classes_by_size):
        style = _get_class_style(rank) | {"markeredgecolor": "white"}
        kept = panel.kept.coordinates[panel.kept.labels == label]
        if rank == 0:
            _draw_points(axes, kept, MAJORITY_ZORDER, style | {"markeredgewidth": 0.0})
        else:
            zorder = MINORITY_ZORDER + rank / len(classes_by_size)
            _draw_points(axes, kept, zorder, style | {"markeredgewidth": 0.3}, emphasize=True)
        synthetic = panel.synthetic.coordinates[panel.synthetic.labels == label]
        would_hide_real_rows = len(kept) > 0 and len(synthetic) > 2 * len(kept)
        tint = SYNTHETIC_TINT if would_hide_real_rows else 0
        color = np.multiply(to_rgb(style["color"]), 1 - tint) + tint
        synthetic_style = {"marker": "+", "color": color, "markeredgewidth": 1.1}
        _draw_points(axes, synthetic, SYNTHETIC_ZORDER, synthetic_style)


def _draw_points(
    axes: Axes, coordinates: FloatArray, zorder: float, style: MarkerStyle, emphasize: bool = False
) -> None:
    """Plot the (x, y) `coordinates` on `axes`, smaller and more transparent the more there are.

    With `emphasize`, the markers are slightly larger and stay mostly opaque.
    """
    point_count = len(coordinates)
    if not point_count:
        return
    marker_size = float(np.clip(16 / point_count**0.2, 1.5, 4.5))
    min_alpha = 0.12
    if emphasize:
        marker_size *= 1.1
        min_alpha = 0.6
    x, y = coordinates.T
    axes.plot(
        x,
        y,
        linestyle="",
        markersize=marker_size,
        alpha=float(np.clip(30 / point_count**0.5, min_alpha, 0.9)),
        zorder=zorder,
        rasterized=point_count > MAX_VECTOR_POINT_COUNT,
        **style,
    )


def _format_panel_title(panel: Panel, projection: Projection) -> str:
    """Return the title of `panel` above its class counts: all, or the largest and the smallest."""
    labels = projection.classes_by_size
    separator = "  ·  "
    if len(labels) > MAX_TITLE_CLASS_COUNT:
        labels = [labels[0], labels[-1]]
        separator = "  …  "
    counts = []
    for label in labels:
        class_name = format_label(projection.class_names[label], max_length=12)
        counts.append(f"{class_name}: {panel.class_counts[label]:,}")
    return f"{format_label(panel.title)}\n{separator.join(counts)}"


def _get_class_style(rank: int) -> MarkerStyle:
    """Return the color and the marker of the class with `rank`, where 0 is the largest class."""
    marker_index, color_index = divmod(rank, len(COLORS))
    return {
        "color": COLORS[color_index],
        "marker": CLASS_MARKERS[marker_index % len(CLASS_MARKERS)],
    }


def _list_legend_entries(projection: Projection) -> list[tuple[str, MarkerStyle]]:
    """Return the label and the style of each class, and of removed and synthetic rows if any."""
    entries = []
    for rank, label in enumerate(projection.classes_by_size[:MAX_LEGEND_CLASS_COUNT]):
        class_name = format_label(projection.class_names[label], max_length=24)
        entries.append((f"class {class_name}", _get_class_style(rank)))
    if any(len(panel.removed.labels) for panel in projection.panels):
        entries.append(("removed", REMOVED_STYLE | {"color": "#666666"}))
    if any(len(panel.synthetic.labels) for panel in projection.panels):
        entries.append(("new", {"marker": "+", "color": "#444444"}))
    return entries
