"""The distance between rows, computed exactly: in float64, from differences, in column order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from resample_cli.runtime.context import compute_block_width, get_context
from resample_cli.utils.arrays import FloatArray, IntArray, iter_slices
from resample_cli.utils.statistics import compute_medians_and_deviations

MAX_ONE_HOT_CATEGORIES = 16  # above this, comparing codes is cheaper than a wider matrix product
DIFFERENCES_PER_BATCH = 2**16  # so many stay in the cache
MIN_PAIRS_PER_BATCH = 64  # a smaller batch is mostly overhead


@dataclass(frozen=True)
class DistanceMetric:
    """A Euclidean distance over scaled numeric features, followed by categorical features.

    Each categorical feature that differs adds 1 to the squared distance. A missing number is
    imputed with the median, and its missing indicator is compared like a binary category.
    """

    medians: FloatArray  # per numeric feature
    scales: FloatArray  # per numeric feature, the divisor of its differences
    missing_columns: IntArray  # the numeric features that have missing values
    missing_indicator_columns: IntArray  # those with an indicator: of a vector, only the first
    vector_slices: list[slice]  # the numeric features that form vectors, compared by direction
    category_counts: IntArray  # per categorical feature
    extent: float  # the largest range of a numeric feature, after scaling

    @classmethod
    def from_dimension(cls, dimension: int) -> DistanceMetric:
        """Return the plain Euclidean metric over `dimension` coordinates."""
        empty = np.empty(0, int)
        return cls(
            medians=np.zeros(dimension),
            scales=np.ones(dimension),
            missing_columns=empty,
            missing_indicator_columns=empty,
            vector_slices=[],
            category_counts=empty,
            extent=np.inf,
        )

    @classmethod
    def from_columns(
        cls, columns: FloatArray, standardize: bool, category_counts: Sequence[int] = ()
    ) -> DistanceMetric:
        """Return the metric of the numeric `columns`, a matrix with a row for each column.

        With `standardize`, each column's differences are divided by its standard deviation.
        `category_counts` has the size of each categorical feature that follows them.
        """
        statistics = np.empty((4, len(columns)))

        def summarize_block(block: slice) -> None:
            statistics[:, block] = _summarize_columns(columns[block])

        blocks = list(iter_slices(len(columns), compute_block_width(columns.shape[1])))
        list(get_context().map(summarize_block, blocks))
        missing_counts, medians, deviations, ranges = statistics
        with_missing = np.flatnonzero(missing_counts)
        scales = np.where((ranges > 0) & standardize, deviations, 1)
        return cls(
            medians=medians,
            scales=scales,
            missing_columns=with_missing,
            missing_indicator_columns=with_missing,
            vector_slices=[],
            category_counts=np.array(category_counts, int),
            extent=float((ranges / scales).max(initial=0)),
        )

    @property
    def feature_count(self) -> int:
        return len(self.medians) + len(self.category_counts)

    @cached_property
    def code_counts(self) -> IntArray:
        """The number of codes in each code column: the categorical features, then indicators."""
        indicator_counts = np.full(len(self.missing_indicator_columns), 2)
        return np.concatenate([self.category_counts, indicator_counts]).astype(int)

    @cached_property
    def encoding_widths(self) -> IntArray:
        """The coordinates that embed each code column: 1 if binary, 0 if of high cardinality."""
        counts = self.code_counts
        return np.where(counts <= 2, 1, np.where(counts <= MAX_ONE_HOT_CATEGORIES, counts, 0))

    @cached_property
    def embedding_width(self) -> int:
        """The number of coordinates of a row, with its code columns one-hot encoded."""
        return len(self.medians) + int(self.encoding_widths.sum())

    @cached_property
    def high_cardinality_columns(self) -> IntArray:
        """The indices of the code columns that have too many categories to be embedded."""
        return np.flatnonzero(self.encoding_widths == 0)

    @cached_property
    def code_dtype(self) -> np.dtype[np.integer]:
        """The narrowest signed type that holds every code, which is the fastest to compare."""
        return np.min_scalar_type(-int(self.category_counts.max(initial=0)) - 1)

    def prepare_values(self, values: FloatArray) -> LoadedFeatures:
        """Return `values` with vectors normalized and missing numbers imputed.

        `values` has a row for each feature, and is modified in place.
        """
        numbers = values[: len(self.medians)]
        codes = values[len(self.medians) :]
        for vector_slice in self.vector_slices:
            numbers[vector_slice] = normalize_vectors(numbers[vector_slice])
        if len(self.missing_columns):
            codes = np.concatenate([codes, np.isnan(numbers[self.missing_indicator_columns])])
            is_missing = np.isnan(numbers[self.missing_columns])
            numbers[self.missing_columns] = np.where(
                is_missing, self.medians[self.missing_columns, None], numbers[self.missing_columns]
            )
        return LoadedFeatures(self, numbers, codes.astype(np.int32))


@dataclass(frozen=True)
class LoadedFeatures:
    """Rows in memory, ready for distances. Both matrices have shape (columns, rows)."""

    metric: DistanceMetric
    numbers: FloatArray  # imputed, but not scaled
    codes: IntArray  # the categorical features, then the missing indicators

    def __len__(self) -> int:
        return int(self.numbers.shape[1])

    def compute_squared_distances(
        self, indices: IntArray, other: LoadedFeatures, other_indices: IntArray
    ) -> FloatArray:
        """Return the squared distance from row `indices[i]` to row `other_indices[i]` of `other`.

        The result for a pair does not depend on the pairs that are computed with it.
        """
        squared_distances = np.empty(len(indices))
        batch_size = DIFFERENCES_PER_BATCH // max(self.metric.feature_count, 1)
        for batch in iter_slices(len(indices), max(batch_size, MIN_PAIRS_PER_BATCH)):
            left, right = indices[batch], other_indices[batch]
            if len(left) == 1:  # NumPy would sum a single pair in another order
                left, right = left.repeat(2), right.repeat(2)
            differences = self.numbers.take(left, axis=1)
            differences -= other.numbers.take(right, axis=1)
            differences /= self.metric.scales[:, None]
            totals = np.square(differences, out=differences).sum(axis=0)
            if len(self.codes):
                is_mismatch = self.codes.take(left, axis=1) != other.codes.take(right, axis=1)
                totals += is_mismatch.sum(axis=0, dtype=np.int32)
            squared_distances[batch] = totals[: batch.stop - batch.start]
        return squared_distances


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Return the columns of `vectors` scaled to unit length. A zero vector stays zero."""
    norms = compute_vector_norms(vectors)
    return vectors / np.where(norms == 0, 1, norms)


def compute_vector_norms(vectors: FloatArray) -> FloatArray:
    """Return the Euclidean norm of each column of `vectors`."""
    # A single vector is repeated, since NumPy would sum its squares in another order.
    matrix = vectors.repeat(2, axis=1) if vectors.shape[1] == 1 else np.ascontiguousarray(vectors)
    norms: FloatArray = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    return norms[: vectors.shape[1]]


def _summarize_columns(columns: FloatArray) -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
    """Return the missing count, median, standard deviation and range of each row of `columns`.

    Missing values are skipped, and a column without any value counts as the constant 0.
    """
    missing_counts = np.count_nonzero(np.isnan(columns), axis=1)
    ranges = np.nan_to_num(np.fmax.reduce(columns, axis=1) - np.fmin.reduce(columns, axis=1))
    medians, deviations = np.transpose(
        compute_medians_and_deviations(columns.copy(), ranges, missing_counts.tolist())
    )
    return missing_counts, medians, deviations, ranges
