"""Draws a histogram of the real and the synthetic values of each column."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from resample_cli.evaluation.plot import Distribution, Distributions
from resample_cli.reporting.figures.style import COLORS, add_legend, create_figure, format_label
from resample_cli.utils.arrays import FloatArray

MAX_HISTOGRAMS_PER_ROW = 4  # more would not fit the width of a report
HISTOGRAM_WIDTH = 2.7  # in inches
HISTOGRAM_HEIGHT = 1.8
MIN_FIGURE_WIDTH = 5  # in inches, so that the title fits
TITLE_HEIGHT = 0.5
MAX_BIN_COUNT = 30
RANGE_PERCENTILES = (0.5, 99.5)  # outliers count in the outer bins, so that the rest is visible
MIN_ABBREVIATED_VALUE = 1e4  # longer tick labels would overlap, so they are written as 10k


def draw_distributions(distributions: Distributions) -> Figure:
    """Return a figure with a grid of histograms, one for each column of `distributions`."""
    histogram_count = len(distributions.columns)
    grid_width = min(histogram_count, MAX_HISTOGRAMS_PER_ROW)
    grid_height = math.ceil(histogram_count / grid_width)
    figure = create_figure(
        max(HISTOGRAM_WIDTH * grid_width, MIN_FIGURE_WIDTH),
        HISTOGRAM_HEIGHT * grid_height + TITLE_HEIGHT,
    )
    subplots = figure.subplots(grid_height, grid_width, squeeze=False).ravel()
    for axes, distribution in zip(subplots, distributions.columns, strict=False):
        _draw_histogram(axes, distribution)
    for axes in subplots[histogram_count:]:
        axes.set_visible(False)
    title = f"Class {format_label(distributions.class_name)}: share of real and new rows by value"
    if histogram_count < distributions.total_column_count:
        title += f" ({histogram_count} of {distributions.total_column_count} columns)"
    figure.suptitle(title)
    add_legend(figure, *subplots[0].get_legend_handles_labels())
    return figure


def _draw_histogram(axes: Axes, distribution: Distribution) -> None:
    """Draw `distribution` on `axes`: the real values filled, and each sampler's as an outline."""
    edges = _compute_bin_edges(
        np.concatenate([distribution.real, *distribution.synthetic.values()])
    )
    real_fractions = _compute_bin_fractions(distribution.real, edges)
    axes.stairs(real_fractions, edges, fill=True, color="#BBBBBB", label="real")
    for color_index, (sampler_name, values) in enumerate(distribution.synthetic.items(), start=1):
        axes.stairs(
            _compute_bin_fractions(values, edges),
            edges,
            color=COLORS[color_index % len(COLORS)],
            linewidth=1.4,
            label=f"new: {format_label(sampler_name)}",
        )
    axes.set_title(format_label(distribution.column_name, max_length=30), fontsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter("{x:.0%}")
    # Over a narrow range, abbreviated tick labels would all be equal.
    if np.abs(edges).max() >= MIN_ABBREVIATED_VALUE and np.ptp(edges) >= MIN_ABBREVIATED_VALUE / 2:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _compute_bin_fractions(values: FloatArray, edges: FloatArray) -> FloatArray:
    """Return the fraction of `values` in each bin. Those beyond `edges` count in an outer bin."""
    clipped = values[~np.isnan(values)].clip(edges[0], edges[-1])
    return np.asarray(np.histogram(clipped, edges)[0] / max(len(values), 1))


def _compute_bin_edges(values: FloatArray) -> FloatArray:
    """Return the edges of a bin per distinct value, or of uniform bins if `values` has many."""
    non_missing = values[~np.isnan(values)]
    unique_values = np.unique(non_missing) if len(non_missing) else np.zeros(1)
    if len(unique_values) <= MAX_BIN_COUNT:
        # The outer bins extend by half the smallest step. A single value has no step to go by.
        default_step = float(np.max([abs(unique_values[0]), np.ptp(unique_values), 1]))
        margin = np.diff(unique_values).min(initial=default_step) / 2
        midpoints = (unique_values[:-1] + unique_values[1:]) / 2
        return np.concatenate([unique_values[:1] - margin, midpoints, unique_values[-1:] + margin])
    low, high = np.percentile(non_missing, RANGE_PERCENTILES)
    if low == high:
        low, high = unique_values[0], unique_values[-1]
    return np.linspace(float(low), float(high), MAX_BIN_COUNT + 1)
