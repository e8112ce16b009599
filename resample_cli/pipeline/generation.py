"""Generates seeded `make_classification` tables with exact class counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.random import default_rng
lazy from sklearn.datasets import make_classification

from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.table import check_column_count
from resample_cli.messages import Parameter
from resample_cli.runtime.context import get_context
from resample_cli.runtime.machine import format_byte_size
from resample_cli.samplers.strategy import apportion_count
from resample_cli.schema.targets.labels import MAX_CLASS_COUNT
from resample_cli.synthesis.number_format import NumberFormat, Rounding, TextFormat
from resample_cli.utils.arrays import FloatArray, IntArray, to_arrow
from resample_cli.utils.text import format_list

DECIMAL_PLACES = 6  # so that a text file and a typed file hold the same numbers
DEFAULT_INFORMATIVE_COUNT = 10  # or all the features, if there are fewer
MAX_SEPARATION = 1_000_000  # larger values would not keep their decimal places exactly
FRACTION_SUM_TOLERANCE = 0.011  # accepts 0.33,0.33,0.33
PEAK_BYTES_PER_CELL = 24  # about three float64 copies of the table exist at once


@dataclass(frozen=True)
class GenerateOptions:
    """The size and structure of a generated table. Each field is named after its option."""

    rows: int
    features: int
    shares: Sequence[float]  # the fraction of the rows in each class
    informative: int | None = None
    redundant: int = 0
    repeated: int = 0
    clusters_per_class: int | None = None
    separation: float = 1.5
    seed: int = 0


def generate_table(options: GenerateOptions, as_text: bool) -> pa.Table:
    """Return the table that `options` describe, with the columns x1, x2, ... and "class".

    The features are strings if `as_text`, and otherwise float64.
    """
    _check_class_fractions(options.shares)
    _check_table_size(options)
    class_counts = _compute_class_counts(options)
    informative_count = _resolve_informative_count(options)
    clusters_per_class = _resolve_clusters_per_class(options, informative_count)
    if not 0 <= options.separation <= MAX_SEPARATION:
        raise UsageError(
            t"{Parameter('separation', options.separation)} must be from 0 to {MAX_SEPARATION:,}."
        )
    # scikit-learn rounds each cluster's size down, so generate extra rows and then drop them.
    padded_counts = class_counts + 2 * clusters_per_class
    values, labels = make_classification(
        int(padded_counts.sum()),
        options.features,
        n_informative=informative_count,
        n_redundant=options.redundant,
        n_repeated=options.repeated,
        n_classes=len(class_counts),
        n_clusters_per_class=clusters_per_class,
        weights=list(padded_counts / padded_counts.sum()),
        flip_y=0,
        class_sep=options.separation,
        random_state=options.seed % 2**32,
    )
    indices_by_class = [
        np.flatnonzero(labels == label)[:count] for label, count in enumerate(class_counts)
    ]
    kept_indices = np.sort(np.concatenate(indices_by_class))
    rounding = Rounding(pa.large_string() if as_text else pa.float64(), DECIMAL_PLACES)
    number_format = NumberFormat(rounding, TextFormat(min_decimal_places=DECIMAL_PLACES))

    def build_cells(column: FloatArray) -> pa.Array:
        scaled_values = column[kept_indices] * 10**DECIMAL_PLACES
        return number_format.to_cells(rounding.round_values(scaled_values))

    columns = get_context().map(build_cells, list(values.T))
    names = [f"x{number}" for number in range(1, options.features + 1)]
    return pa.Table.from_arrays([*columns, to_arrow(labels[kept_indices])], [*names, "class"])


def _check_class_fractions(class_fractions: Sequence[float]) -> None:
    """Raise a `UsageError` unless `class_fractions` are two or more positive numbers of sum 1."""
    fractions = np.array(class_fractions)
    has_unit_sum = abs(fractions.sum() - 1) < FRACTION_SUM_TOLERANCE
    if not (2 <= len(fractions) <= MAX_CLASS_COUNT and (fractions > 0).all() and has_unit_sum):
        given = format_list(f"{fraction:g}" for fraction in class_fractions)
        raise UsageError(
            t"The class fractions must be 2 to {MAX_CLASS_COUNT:,} positive numbers that sum to 1, "
            t"but are {given}. Correct {Parameter('minority')} or {Parameter('shares')}."
        )


def _check_table_size(options: GenerateOptions) -> None:
    """Raise a `DataError` if the table of `options` is too wide, or exceeds the memory budget."""
    check_column_count("The table", options.features + 1)
    required_bytes = options.rows * (options.features + 2) * PEAK_BYTES_PER_CELL
    if required_bytes > get_context().budget.total_bytes:
        raise DataError(
            t"The table would need {format_byte_size(required_bytes)} of memory. "
            t"Lower {Parameter('rows', options.rows)}."
        )


def _compute_class_counts(options: GenerateOptions) -> IntArray:
    """Return the row count of each class, which is at least 1. They sum to `options.rows`."""
    counts = apportion_count(options.rows, np.array(options.shares), default_rng(options.seed))
    if not counts.all():
        raise UsageError(
            t"Class {counts.argmin()} would have no row. "
            t"Raise {Parameter('rows', options.rows)} or the fraction of that class."
        )
    return counts


def _resolve_informative_count(options: GenerateOptions) -> int:
    """Return `options.informative` or its default, if the table has enough features."""
    available_count = options.features - options.redundant - options.repeated
    informative_count = options.informative or min(available_count, DEFAULT_INFORMATIVE_COUNT)
    if not 0 < informative_count <= available_count:
        raise UsageError(
            t"{Parameter('informative', options.informative or 1)}, "
            t"{Parameter('redundant', options.redundant)} and "
            t"{Parameter('repeated', options.repeated)} sum to more than "
            t"{Parameter('features', options.features)}. Raise {Parameter('features')}."
        )
    return informative_count


def _resolve_clusters_per_class(options: GenerateOptions, informative_count: int) -> int:
    """Return `options.clusters_per_class` or its default, if the table can have so many clusters.

    Each cluster is at its own vertex of a hypercube with `informative_count` dimensions.
    """
    class_count = len(options.shares)
    vertex_count = 2**informative_count
    clusters_per_class = options.clusters_per_class or (2 if vertex_count >= 2 * class_count else 1)
    cluster_count = class_count * clusters_per_class
    if cluster_count > max(options.rows, 2 * class_count):
        raise UsageError(
            t"{cluster_count:,} clusters need as many rows. "
            t"Raise {Parameter('rows', options.rows)}."
        )
    if cluster_count > vertex_count:
        raise UsageError(
            t"{cluster_count} clusters need {math.ceil(math.log2(cluster_count))} informative "
            t"features. Raise {Parameter('informative', informative_count)}, or lower "
            t"{Parameter('clusters_per_class', clusters_per_class)}."
        )
    return clusters_per_class
