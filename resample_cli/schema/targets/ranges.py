"""Reads a numeric target, such as a cost, with ranges of its values as the classes."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.table import Table
from resample_cli.messages import Parameter
from resample_cli.options.table import TableOptions
from resample_cli.options.value_types import parse_percentile
from resample_cli.runtime.warnings import issue_warning
from resample_cli.schema.parsing.cells import format_first_locations, quote_column_name
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.targets.labels import (
    MAX_CLASS_COUNT,
    UNLABELED,
    Labels,
    TargetRanges,
    warn_about_unlabeled_rows,
)
from resample_cli.schema.targets.numeric_values import find_totals_rows, parse_numeric_target
from resample_cli.utils.arrays import FloatArray, IntArray, find_unique
from resample_cli.utils.text import format_count, quote_text

# A number with commas as thousands separators, such as 1,500.
GROUPED_NUMBER_PATTERN = re.compile(r"(?<![\d.])-?[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?")


def read_ranges(
    profile: TableProfile, column_index: int, fit_indices: IntArray | None = None
) -> Labels:
    """Return the classes that `above`, `below` or `bins` define on the column `column_index`.

    Percentiles are computed on the rows at `fit_indices`, by default on all labeled rows. Totals
    rows get no class.
    """
    table = profile.table
    options = profile.options
    quoted_name = quote_column_name(table, column_index)
    parsed = parse_numeric_target(profile, column_index)
    if parsed.affix.suffix.strip() == "%":
        _refuse_percent_bounds(options, quoted_name)
    values = parsed.values.copy()
    is_missing = np.isnan(values)
    totals_rows = find_totals_rows(profile, values)
    totals_rows = totals_rows[~is_missing[totals_rows]]
    values[totals_rows] = np.nan
    fit_values = values[~np.isnan(values) if fit_indices is None else fit_indices]
    if not len(fit_values):
        raise DataError(
            t"Column {quoted_name} has values only in totals rows. "
            t"Choose another {Parameter('target')}."
        )

    if options.bins is not None:
        _refuse_thousands_separators(options.bins, fit_values)
    ranges = TargetRanges(
        above=_resolve_bound(options.above, fit_values),
        below=_resolve_bound(options.below, fit_values),
        edges=_resolve_bin_edges(options.bins, fit_values),
    )
    if ranges.edges is None:
        names, codes = _assign_tails(values, ranges.below, ranges.above)
    else:
        names, codes = _assign_bins(values, ranges.edges)
    labels = Labels.from_codes(names, np.where(np.isnan(values), UNLABELED, codes))
    # Some bins may be empty, but neither a tail nor the remaining range may be.
    if len(labels.names) < (2 if options.bins else len(names)):
        empty_range = next(name for name in [*names, "in a second bin"] if name not in labels.names)
        bounds = t"{Parameter('above')} or {Parameter('below')}"
        raise DataError(
            t"No value of {quoted_name} is {empty_range}: they run from {fit_values.min():.15g} to "
            t"{fit_values.max():.15g}. Change {Parameter('bins') if options.bins else bounds}."
        )
    warn_about_unlabeled_rows(table, column_index, np.flatnonzero(is_missing))
    _warn_about_totals_rows(table, totals_rows)
    return replace(labels, ranges=ranges)


def _warn_about_totals_rows(table: Table, row_indices: IntArray) -> None:
    """Warn that the totals rows at `row_indices`, if there are any, go to no output."""
    if len(row_indices):
        issue_warning(
            "no-label",
            f"Left out of every output: {format_count(len(row_indices), 'totals row')} "
            f"({format_first_locations(table, row_indices)}), holding the sum of other rows.",
        )


def _refuse_percent_bounds(options: TableOptions, quoted_name: str) -> None:
    """Refuse a bound such as 20% in `options`, which is ambiguous on a target of percentages."""
    for option_name, bound in (("above", options.above), ("below", options.below)):
        if bound is not None and bound.endswith("%"):
            number = bound.removesuffix("%")
            as_value = Parameter(option_name, number)
            as_percentile = Parameter(option_name, f"p{number}")
            raise DataError(
                t"Column {quoted_name} holds percentages, so {bound} could be a value or a "
                t"percentile. For the value, pass {as_value}; for the percentile, {as_percentile}."
            )


def _refuse_thousands_separators(bins: str, fit_values: FloatArray) -> None:
    """Refuse `bins` if a comma in it may be a thousands separator, as in 5,000 or 1,500.

    A number outside the range of `fit_values` cannot be the intended edge, so it is not ambiguous.
    """
    grouped_numbers = GROUPED_NUMBER_PATTERN.findall(bins)
    if not grouped_numbers:
        return
    if re.search(r",0\d\d", bins):  # no edge is written as 000
        raise UsageError(
            t"In {Parameter('bins')}, commas separate edges, but {quote_text(bins)} has a "
            t"thousands separator. Write edges without one, as in {Parameter('bins', '1000,5000')} "
            t"or, for a single edge, {Parameter('bins', '5000,')}"
        )
    if bins.endswith(","):
        return
    edges = list(map(float, bins.split(",")))
    is_ambiguous = grouped_numbers == [bins] or edges != sorted(edges)
    number = grouped_numbers[0].replace(",", "")
    if is_ambiguous and fit_values.min() <= float(number) <= fit_values.max():
        raise DataError(
            t"In {Parameter('bins')}, {quote_text(grouped_numbers[0])} could be one edge or "
            t"several. For one, write it as {quote_text(number + ',')}; for several, end the list "
            t"with a comma: {quote_text(bins + ',')}."
        )


def _resolve_bound(bound: str | None, fit_values: FloatArray) -> float | None:
    """Return the value of `bound`, which is a number or a percentile of `fit_values`."""
    if bound is None:
        return None
    percentile = parse_percentile(bound)
    if percentile is None:
        return float(bound)
    return _compute_quantiles(fit_values, [percentile / 100])[0]


def _resolve_bin_edges(bins: str | None, fit_values: FloatArray) -> list[float] | None:
    """Return the sorted edges for `bins`: a list of edges, or a number of quantile bins."""
    if bins is None:
        return None
    bin_count = int(bins) if bins.isdigit() else bins.count(",") + 1
    if bin_count > MAX_CLASS_COUNT:
        single_edge = Parameter("bins", f"{bin_count},")
        raise UsageError(
            t"{Parameter('bins')} allows up to {MAX_CLASS_COUNT:,} bins, not {bin_count:,}. "
            t"For one edge, pass {single_edge}"
        )
    if bins.isdigit():
        return _compute_quantiles(fit_values, list(np.arange(1, bin_count) / bin_count))
    return sorted({float(edge) for edge in bins.split(",") if edge.strip()})


def _compute_quantiles(values: FloatArray, fractions: list[float]) -> list[float]:
    """Return the unique quantiles of `values` at `fractions`, to 15 significant digits.

    Reports print as many digits, so a printed bound that is passed back gives the same classes.
    """
    return [float(f"{quantile:.15g}") for quantile in find_unique(np.quantile(values, fractions))]


def _assign_bins(values: FloatArray, edges: list[float]) -> tuple[list[str], IntArray]:
    """Return the names of the right-closed bins that `edges` define, and the bin of each value."""
    inner_names = [f"above {low:.15g} up to {high:.15g}" for low, high in pairwise(edges)]
    names = [f"up to {edges[0]:.15g}", *inner_names, f"above {edges[-1]:.15g}"]
    return names, np.searchsorted(edges, values)


def _assign_tails(
    values: FloatArray, below: float | None, above: float | None
) -> tuple[list[str], IntArray]:
    """Return the names of the classes, and the class code of each of `values`.

    Values strictly under `below` form a class, as do those strictly over `above`. Class 0 has the
    rest.
    """
    if above is not None and below is not None and below > above:
        middle_range = Parameter("bins", f"{above:.15g},{below:.15g}")
        raise UsageError(
            t"The ranges of {Parameter('below')} ({below:.15g}) and {Parameter('above')} "
            t"({above:.15g}) overlap. For a rare range between two values, use {middle_range}."
        )
    middle_bounds = []
    tail_names = []
    codes = np.zeros(len(values), int)
    if below is not None:
        middle_bounds.append(f"from {below:.15g}")
        tail_names.append(f"below {below:.15g}")
        codes[values < below] = len(tail_names)
    if above is not None:
        middle_bounds.append(f"up to {above:.15g}")
        tail_names.append(f"above {above:.15g}")
        codes[values > above] = len(tail_names)
    return [" ".join(middle_bounds), *tail_names], codes
