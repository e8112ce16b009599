"""Encodes a `FeatureMatrix` as the input matrix of a model.

`fit_encoder` is the entry point. It takes one of four encodings:

| Encoding     | Numbers       | Missing values    | Categories        | For                  |
| ------------ | ------------- | ----------------- | ----------------- | -------------------- |
| one-hot      | standardized  | median, indicator | indicators        | any model            |
| standardized | standardized  | NaN               | codes, as numbers | scikit-learn's trees |
| native       | unchanged     | NaN               | frequency ranks   | boosted trees        |
| binned       | quantile bins | `MISSING_BIN`     | frequency ranks   | histogram boosting   |
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, overload, override

import numpy as np
from numpy.typing import NDArray

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray, find_unique

type Encoding = Literal["one-hot", "standardized", "native", "binned"]
type BinArray = NDArray[np.uint8]

MAX_STANDARDIZED_VALUE = 1e30  # scikit-learn's trees convert their input to float32
MAX_INDICATOR_COUNT = 32  # per digit of a category code; it bounds the width of a one-hot matrix
MAX_BIN_COUNT = 255  # the limit of histogram boosting, for numbers and for categories
MISSING_BIN = MAX_BIN_COUNT  # the one uint8 value that is left
GRID_CELL_COUNT = 2**14  # few cells contain a bin edge, and the lookup table fits the CPU cache


class Encoder(ABC):
    """An encoding that is fitted on train rows. `fit_encoder` creates one."""

    is_categorical: BoolArray  # per output column, whether the model should treat it as a category

    @abstractmethod
    def transform(self, features: FeatureMatrix) -> NDArray[Any]:
        """Return the input matrix for `features`, which have the columns of the train rows."""


@overload
def fit_encoder(encoding: Literal["native"], train: FeatureMatrix) -> NativeEncoder:
    """Return the native encoder of `train`, which can also transform loaded values."""


@overload
def fit_encoder(
    encoding: Encoding, train: FeatureMatrix, columns: Sequence[int] | None = None
) -> Encoder:
    """Return the encoder named `encoding`, fitted on `columns` of `train`."""


def fit_encoder(
    encoding: Encoding, train: FeatureMatrix, columns: Sequence[int] | None = None
) -> Encoder:
    """Return the encoder named `encoding`, fitted on the rows of `train`.

    `columns` restricts the standardized encoding to those feature indices, in ascending order.
    """
    if columns is not None and encoding != "standardized":
        raise ValueError(f"columns requires encoding='standardized', not {encoding!r}.")
    match encoding:
        case "one-hot":
            return OneHotEncoder(train)
        case "standardized":
            return StandardizedEncoder(train, columns)
        case "native":
            return NativeEncoder(train)
        case "binned":
            return BinnedEncoder(train)


class OneHotEncoder(Encoder):
    """Standardized, imputed numbers, then indicators of categories and of missing values.

    A category code is written in base `MAX_INDICATOR_COUNT`, and each digit is one-hot encoded.
    So categories stay distinct, while the width grows only with the logarithm of their count.
    """

    def __init__(self, train: FeatureMatrix) -> None:
        self._medians = train.metric.medians
        self._scales = train.metric.scales
        self._category_counts: list[int] = train.metric.code_counts.tolist()
        indicator_count = sum(map(_count_indicators, self._category_counts))
        self.is_categorical = np.zeros(len(self._medians) + indicator_count, bool)

    @override
    def transform(self, features: FeatureMatrix) -> FloatArray:
        loaded = features.load_for_distances()
        numbers = loaded.numbers
        _standardize_in_place(numbers, self._medians, self._scales)
        numbers[np.isnan(numbers)] = 0  # only columns with missing values in train were imputed
        blocks: list[NDArray[Any]] = [numbers]
        for codes, category_count in zip(loaded.codes, self._category_counts, strict=True):
            if category_count <= 2:
                blocks.append(codes[None] == 1)
                continue
            is_seen_in_train = codes < category_count
            for divisor, digit_count in _list_code_digits(category_count):
                digits = codes // divisor % MAX_INDICATOR_COUNT
                blocks.append((digits == np.arange(digit_count)[:, None]) & is_seen_in_train)
        return np.ascontiguousarray(np.concatenate(blocks).T)


class StandardizedEncoder(Encoder):
    """Standardized numbers and category codes, in float32, with NaN for missing values.

    scikit-learn's trees work in float32, which would merge large values that are close together.
    """

    def __init__(self, train: FeatureMatrix, columns: Sequence[int] | None) -> None:
        metric = train.metric
        self._columns = range(metric.feature_count) if columns is None else columns
        numeric_columns = [column for column in self._columns if column < len(metric.medians)]
        self._medians = metric.medians[numeric_columns]
        self._scales = metric.scales[numeric_columns]
        self.is_categorical = np.zeros(len(self._columns), bool)

    @override
    def transform(self, features: FeatureMatrix) -> NDArray[np.float32]:
        values = features.load_values(self._columns)
        _standardize_in_place(values[: len(self._medians)], self._medians, self._scales)
        return values.T.astype(np.float32)


class NativeEncoder(Encoder):
    """Unchanged numbers and ranked categories, for models that handle NaN and categories."""

    def __init__(self, train: FeatureMatrix) -> None:
        self._category_ranks, self.is_categorical = _rank_categories(train)

    @override
    def transform(self, features: FeatureMatrix) -> FloatArray:
        return self.transform_values(features.load_values())

    def transform_values(self, values: FloatArray) -> FloatArray:
        """Return the input matrix for `values`, a result of `FeatureMatrix.load_values`.

        `values` is not modified, so several encoders can share one load.
        """
        matrix = np.array(values.T, order="C")
        for column, ranks in self._category_ranks.items():
            matrix[:, column] = ranks[values[column].astype(int)]
        return matrix


class BinnedEncoder(Encoder):
    """Quantile bins of numbers, and ranked categories, in one byte per value.

    Histogram boosting would compute such bins in every fit, and ten times as slowly with weights.
    The input rows are binned once, so `transform` requires features that share them with `train`.
    Pass its result through `decode_bins` before a model gets it.
    """

    def __init__(self, train: FeatureMatrix) -> None:
        self._category_ranks, self.is_categorical = _rank_categories(train)
        numeric_columns = np.flatnonzero(~self.is_categorical).tolist()
        bin_edges = get_context().map(
            lambda column: _compute_bin_edges(train.load_values([column])[0]), numeric_columns
        )
        self._bin_edges = dict(zip(numeric_columns, bin_edges, strict=True))
        input_row_count = train.value_store.starts[1]
        self._input_bins = self._compute_bins(train.with_ids(np.arange(input_row_count)))

    @override
    def transform(self, features: FeatureMatrix) -> BinArray:
        is_synthetic = features.ids >= self._input_bins.shape[1]
        bins = self._input_bins.take(features.ids, axis=1, mode="clip")
        if is_synthetic.any():
            bins[:, is_synthetic] = self._compute_bins(features.take(np.flatnonzero(is_synthetic)))
        return bins.T

    def _compute_bins(self, features: FeatureMatrix) -> BinArray:
        """Return the bins of `features`, with a row for each column."""
        bins = np.empty((features.metric.feature_count, len(features)), np.uint8)

        def fill_column(column: int) -> None:
            values = features.load_values([column])[0]
            if column in self._category_ranks:
                bins[column] = self._category_ranks[column][values.astype(int)]
            else:
                bins[column] = _assign_bins(values, self._bin_edges[column])
                bins[column, np.isnan(values)] = MISSING_BIN

        list(get_context().map(fill_column, range(len(bins))))
        return bins


def decode_bins(bins: BinArray) -> FloatArray:
    """Return `bins`, a matrix in the binned encoding, as floats with NaN for missing values."""
    matrix = bins.astype(float)
    matrix[bins == MISSING_BIN] = np.nan
    return matrix


def _standardize_in_place(values: FloatArray, medians: FloatArray, scales: FloatArray) -> None:
    """Center each row of `values` on its median, divide it by its scale, and clip it to float32."""
    values -= medians[:, None]
    values /= scales[:, None]
    values.clip(-MAX_STANDARDIZED_VALUE, MAX_STANDARDIZED_VALUE, out=values)


def _rank_categories(train: FeatureMatrix) -> tuple[dict[int, FloatArray], BoolArray]:
    """Return each code's frequency rank in `train`, by column, and the mask of those columns.

    The most frequent category has rank 0. All beyond the model's limit share the last rank.
    """
    metric = train.metric
    ranks_by_column = {}
    is_categorical = np.zeros(metric.feature_count, bool)
    for column, category_count in enumerate(metric.category_counts.tolist(), len(metric.medians)):
        if category_count > 2:  # a binary column needs only one split, and is faster as a number
            codes = train.load_values([column])[0].astype(int)
            counts = np.bincount(codes, minlength=category_count + 1)  # the last code is "unseen"
            ranks = np.argsort(np.argsort(-counts, kind="stable"))
            ranks_by_column[column] = np.minimum(ranks, MAX_BIN_COUNT - 1).astype(float)
            is_categorical[column] = True
    return ranks_by_column, is_categorical


def _count_indicators(category_count: int) -> int:
    """Return the one-hot width of a column with `category_count` categories."""
    if category_count <= 2:
        return 1
    return sum(digit_count for _, digit_count in _list_code_digits(category_count))


def _list_code_digits(category_count: int) -> list[tuple[int, int]]:
    """Return the divisor and the number of values of each digit of codes below `category_count`.

    The base is `MAX_INDICATOR_COUNT`. With base 32, 100 categories give `[(1, 32), (32, 4)]`.
    """
    digits = []
    divisor = 1
    while divisor < category_count:
        digits.append((divisor, min(math.ceil(category_count / divisor), MAX_INDICATOR_COUNT)))
        divisor *= MAX_INDICATOR_COUNT
    return digits


def _compute_bin_edges(values: FloatArray) -> FloatArray:
    """Return the ascending edges that divide `values` into at most `MAX_BIN_COUNT` bins.

    Each distinct value gets a bin if they are few enough. Otherwise the edges are quantiles.
    """
    ordered = np.sort(values[~np.isnan(values)])
    unique_values = find_unique(ordered) if len(ordered) else ordered
    # Halving before adding keeps a midpoint from overflowing.
    if len(unique_values) <= MAX_BIN_COUNT:
        return unique_values[:-1] / 2 + unique_values[1:] / 2
    bin_starts = np.arange(1, MAX_BIN_COUNT) * len(ordered) // MAX_BIN_COUNT
    return find_unique(ordered[bin_starts - 1] / 2 + ordered[bin_starts] / 2)


def _assign_bins(values: FloatArray, edges: FloatArray) -> BinArray:
    """Return `np.searchsorted(edges, values)` as uint8, several times faster.

    A uniform grid covers the edges. All values in a cell without an edge have the same bin, which
    a lookup table holds. Only the values in the other cells need a binary search.
    """
    if len(edges) < 2:
        return np.searchsorted(edges, values).astype(np.uint8)
    last_cell = GRID_CELL_COUNT + 2  # cell 0 is below the first edge, and this is above the last
    needs_search = MAX_BIN_COUNT  # no bin has this index

    def locate_cells(numbers: FloatArray) -> IntArray:
        with np.errstate(over="ignore", invalid="ignore"):
            positions = (numbers - edges[0]) / (edges[-1] - edges[0]) * GRID_CELL_COUNT + 1
        cells: IntArray = np.fmin(np.fmax(positions, 0), last_cell).astype(np.intp)
        return cells

    edge_counts = np.bincount(locate_cells(edges), minlength=last_cell + 1)
    bin_by_cell = np.where(edge_counts, needs_search, edge_counts.cumsum()).astype(np.uint8)
    bins = bin_by_cell[locate_cells(values)]
    unresolved = np.flatnonzero(bins == needs_search)
    bins[unresolved] = np.searchsorted(edges, values[unresolved])
    return bins
