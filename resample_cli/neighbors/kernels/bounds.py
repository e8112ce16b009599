"""Lower and upper bounds on squared distances, from one matrix product.

The bounds never decide which row is nearer, and only rule out pairs. Each product is lowered by
more than its worst rounding error, so a lower bound above a radius proves the pair to be outside.
"""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from resample_cli.neighbors.distance import DistanceMetric, LoadedFeatures
from resample_cli.utils.arrays import CACHE_BLOCK_SIZE, FloatArray, IntArray, iter_slices

Precision = type[np.floating[Any]]

MIN_TILE_QUERIES = 256  # per matrix product
PAIRS_PER_TILE = 2**18  # so many lower bounds stay in the cache
MAX_FLOAT32_EXTENT = 1e15  # beyond it, squares could overflow
MAX_FLOAT32_DIMENSION = 4096  # keeps the relative error of the proof under 0.2%

# Proof of the bounds. Take rows a and b with d terms (coordinates and high-cardinality features),
# and the machine epsilon eps. Their squared distance D is computed as |a|^2 + |b|^2 - 2 a.b. Write
# N for |a|^2 + |b|^2, so that 2 |a.b| <= N. Each operation is off by at most eps / 2 of its result:
#   - rounding the coordinates moves D by at most 2 eps N, as (|a| + |b|)^2 <= 2 N;
#   - the two norms, sums of d products, are together off by at most (d / 2) eps N;
#   - the product adds d + 2 terms of total size 2 N, and is off by at most (d + 2) eps N.
# That makes (1.5 d + 4) eps N. The `relative_error` r is 3 (d + 8) eps, over twice as much, which
# also covers rounding the tolerances, the bounds and the exact distance. A row's tolerance t is r
# times its squared norm, and the lower bound L is the computed value minus both tolerances, so
#     L <= D <= L + 2 (t_a + t_b).
# By the triangle inequality |b|^2 <= 2 |a|^2 + 2 D, so t_b <= 2 t_a + 2 r D, and
#     D <= (L + 6 t_a) / (1 - 4 r).
# The code uses 5 for that 4, to cover rounding this last step.
EPSILONS_PER_TERM = 3
EXTRA_ERROR_TERMS = 8
QUERY_TOLERANCE_FACTOR = 6
RELATIVE_ERROR_FACTOR = 5
MIN_SQUARED_NORM = 1e-25  # so that underflow cannot exceed the tolerance of a row at the origin


def choose_precision(metric: DistanceMetric) -> Precision:
    """Return float32 if the range and the dimension of `metric` allow it, and else float64."""
    fits_float32 = (
        metric.extent < MAX_FLOAT32_EXTENT and metric.embedding_width < MAX_FLOAT32_DIMENSION
    )
    return np.float32 if fits_float32 else np.float64


def embed_rows(
    rows: LoadedFeatures, precision: Precision, padding: int = 0, order: Literal["C", "F"] = "C"
) -> FloatArray:
    """Return Euclidean coordinates of `rows`, with shape (embedding_width + padding, len(rows)).

    Their distances are the metric's, except that high-cardinality features are omitted. The last
    `padding` coordinates are uninitialized, and `order` is the memory layout.
    """
    metric = rows.metric
    matrix = np.empty((metric.embedding_width + padding, len(rows)), precision, order)
    for span in iter_slices(len(rows.numbers), CACHE_BLOCK_SIZE // max(len(rows), 1)):
        centered = rows.numbers[span] - metric.medians[span, None]
        np.divide(centered, metric.scales[span, None], out=matrix[span], casting="same_kind")
    start = len(rows.numbers)
    for codes, width in zip(rows.codes, metric.encoding_widths, strict=True):
        if width == 1:
            matrix[start] = codes
        elif width:
            one_hot = matrix[start : start + width]
            one_hot[:] = codes == np.arange(width)[:, None]
            one_hot *= precision(0.5**0.5)  # two categories then lie 1 apart
        start += width
    return matrix


class DistanceBounds:
    """`rows` prepared, as queries or as references, for bounding distances by a matrix product.

    With `negate`, the bounds are on the negated squared distances, which finds the farthest rows.
    """

    def __init__(self, rows: LoadedFeatures, precision: Precision, negate: bool = False) -> None:
        metric = rows.metric
        self.rows = rows
        self.precision = precision
        self.sign = -1 if negate else 1
        # Each column is a row's coordinates b, then 1, then |b|^2 - t_b. See `query_matrix`.
        self.reference_matrix = embed_rows(rows, precision, padding=2)
        self.coordinates = self.reference_matrix[:-2]
        self._codes = rows.codes[metric.high_cardinality_columns].astype(metric.code_dtype)

        term_count = metric.embedding_width + len(self._codes) + EXTRA_ERROR_TERMS
        epsilon = float(np.finfo(precision).eps)
        self.relative_error: float = EPSILONS_PER_TERM * term_count * epsilon
        squared_norms = np.einsum("ij,ij->j", self.coordinates, self.coordinates)
        self.tolerances: FloatArray = self.relative_error * (
            squared_norms + (len(self._codes) or MIN_SQUARED_NORM)
        )
        self.reference_matrix[-2] = 1
        self.reference_matrix[-1] = self.sign * squared_norms - self.tolerances

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def query_matrix(self) -> FloatArray:
        """For each row a: -2 a, then |a|^2 - t_a, then 1. Row-major, so that any are fast to take.

        Its product with a `reference_matrix` is the lower bound |a - b|^2 - t_a - t_b.
        """
        matrix = np.empty(self.reference_matrix.shape[::-1], self.precision)
        for span in iter_slices(len(self), CACHE_BLOCK_SIZE // len(self.reference_matrix)):
            np.multiply(self.reference_matrix[:, span].T, -2 * self.sign, out=matrix[span])
        matrix[:, -2] = self.reference_matrix[-1]
        matrix[:, -1] = 1
        return matrix

    def compute_lower_bounds(
        self,
        queries: DistanceBounds,
        query_selection: slice | IntArray,
        out: FloatArray,
        reference_slice: slice = slice(None),
    ) -> None:
        """Fill `out` with lower bounds on squared distances, with shape (references, queries).

        The references are `reference_slice` of these rows, against `query_selection` of `queries`.
        """
        if isinstance(query_selection, slice):
            query_matrix = queries.query_matrix[query_selection]
        else:
            query_matrix = queries.query_matrix.take(query_selection, axis=0)
        np.matmul(self.reference_matrix[:, reference_slice].T, query_matrix.T, out=out)
        # High-cardinality features have no coordinates, so their mismatches are counted directly.
        accumulate = np.add if self.sign > 0 else np.subtract
        for reference_codes, query_codes in zip(
            self._codes[:, reference_slice], queries._codes[:, query_selection], strict=True
        ):
            mismatches = (reference_codes[:, None] != query_codes).view(np.uint8)
            accumulate(out, mismatches, out=out)

    def compute_upper_bounds(
        self,
        lower_bounds: FloatArray,
        query_selection: slice | IntArray,
        references: DistanceBounds,
    ) -> FloatArray:
        """Return the largest true values that are consistent with `lower_bounds` to `references`.

        The last axis of `lower_bounds` runs over `query_selection` of these rows.
        """
        tolerances = self.tolerances[query_selection]
        if self.sign < 0:  # the first inequality of the proof, which holds for either sign
            return lower_bounds + 2 * (tolerances + float(references.tolerances.max()))
        return (lower_bounds + QUERY_TOLERANCE_FACTOR * tolerances) / (
            1 - RELATIVE_ERROR_FACTOR * self.relative_error
        )

    def compute_inclusion_thresholds(self, squared_radii: FloatArray) -> FloatArray:
        """Return, per row, the lower bound below which a pair is provably within `squared_radii`.

        It is the inverse of `compute_upper_bounds`.
        """
        shrunk_radii = squared_radii * (1 - RELATIVE_ERROR_FACTOR * self.relative_error)
        return shrunk_radii - QUERY_TOLERANCE_FACTOR * self.tolerances


class TileScanner:
    """Computes lower bounds to `span` of `references`, for one tile of queries at a time.

    The reference rows form `stripe_count` stripes, each of every n-th row. The minima of k stripes
    belong to k different rows, so one vectorized pass bounds a query's k-th nearest distance.
    """

    def __init__(
        self, references: DistanceBounds, stripe_count: int = 1, span: slice | None = None
    ) -> None:
        self._references = references
        self._span = span or slice(0, len(references))
        self._row_count = self._span.stop - self._span.start
        self.stripe_count = min(stripe_count, self._row_count)
        self.tile_size = max(MIN_TILE_QUERIES, PAIRS_PER_TILE // self._row_count)  # in queries
        self._stripe_length = -(-self._row_count // self.stripe_count)
        self._padded_row_count = self._stripe_length * self.stripe_count
        self._buffer = np.empty(self._padded_row_count * self.tile_size, references.precision)

    def scan_tile(
        self, queries: DistanceBounds, selection: slice | IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the lower bounds for `selection` of `queries`, and their minimum in each stripe.

        The bounds have shape (stripe length, stripes * queries), and the next call overwrites them.
        The minima have shape (stripes, queries).
        """
        if isinstance(selection, slice):
            query_count = selection.stop - selection.start
        else:
            query_count = len(selection)
        lower_bounds = self._buffer[: self._padded_row_count * query_count].reshape(-1, query_count)
        self._references.compute_lower_bounds(
            queries, selection, lower_bounds[: self._row_count], self._span
        )
        lower_bounds[self._row_count :] = np.inf
        lower_bounds = lower_bounds.reshape(self._stripe_length, -1)
        return lower_bounds, lower_bounds.min(axis=0).reshape(self.stripe_count, query_count)

    def find_candidates(
        self, lower_bounds: FloatArray, stripe_minima: FloatArray, squared_radii: FloatArray
    ) -> tuple[IntArray, IntArray]:
        """Return the pairs from `scan_tile` with a lower bound within the query's `squared_radii`.

        The result is their positions in the tile of queries, and their reference indices.
        """
        # Only a stripe whose minimum is within the radius can contain a candidate.
        columns = np.flatnonzero(stripe_minima <= squared_radii)
        stripe_of_column, query_of_column = np.divmod(columns, len(squared_radii))
        is_within = lower_bounds.take(columns, axis=1) <= squared_radii[query_of_column]
        depths, hit_columns = np.divmod(np.flatnonzero(is_within), max(len(columns), 1))
        offsets = depths * self.stripe_count + stripe_of_column[hit_columns]
        is_row = offsets < self._row_count  # an infinite radius also admits the padding
        return query_of_column[hit_columns][is_row], offsets[is_row] + self._span.start


def select_kth_smallest(stripe_minima: FloatArray, k: int) -> FloatArray:
    """Return the `k`-th smallest value in each column of `stripe_minima`, counting from 1."""
    kth_smallest: FloatArray = (
        stripe_minima.min(axis=0) if k == 1 else np.sort(stripe_minima.T.copy(), axis=1)[:, k - 1]
    )
    return kth_smallest
