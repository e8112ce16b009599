"""Exact nearest rows through an inverted file index, which stores rows by their nearest center.

Real tables are clustered at any width, so a query needs to *probe*, or scan, only a few clusters.

Proof of the hyperplane bound. Write D for the squared distance, and take a cluster's center c and
any other center o. The function f(x) = D(x, o) - D(x, c) is linear in x, with slope 2 |c - o|. Its
minimum over the cluster's rows is the *hyperplane bound* H of c against o. A row x within the
distance r of a query q has f(q) >= f(x) - 2 |c - o| r. So with o as its nearest center, q can have
a row of the cluster within r only if

    D(q, c) <= D(q, o) - H + 2 |c - o| r.

High-cardinality features are ignored here, since omitting a feature only makes a distance smaller.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from resample_cli.neighbors.distance import DistanceMetric, LoadedFeatures
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kernels.bounds import (
    PAIRS_PER_TILE,
    DistanceBounds,
    Precision,
    TileScanner,
    choose_precision,
    select_kth_smallest,
)
from resample_cli.neighbors.kernels.brute_force import (
    InsufficientPrecisionError,
    compute_max_candidates,
    compute_stripe_count,
    run_with_precision_fallback,
)
from resample_cli.neighbors.kernels.pairs import (
    Pairs,
    SearchTask,
    batch_candidates,
    concat_pairs,
    get_max_pair_count,
)
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    iter_slices,
    mark_run_starts,
    subsample_evenly,
)

# A query is compared with every center and then with entire clusters, so the best number of
# clusters is proportional to the square root of the number of rows.
CLUSTERS_PER_SQRT_ROWS = 0.6
SAMPLE_SIZE_PER_CENTER = 16
MAX_SAMPLE_BLOCKS = 4
MIN_DISTANCE_TO_TOLERANCE_RATIO = 10  # such a squared distance is well above its rounding error
KMEANS_ITERATIONS = 2  # on real tables they halve the probed rows, and more gain little


def compute_default_cluster_count(row_count: int) -> int:
    """Return the default number of clusters in an index of `row_count` rows."""
    return int(CLUSTERS_PER_SQRT_ROWS * row_count**0.5) + 1


def fit_centers(features: FeatureMatrix, cluster_count: int) -> FloatArray:
    """Return up to `cluster_count` rough k-means centers of `features`, one in each column.

    They are float32, unless its rounding would hide the distances from rows to centers.
    """
    sample_size = min(
        SAMPLE_SIZE_PER_CENTER * cluster_count, MAX_SAMPLE_BLOCKS * features.block_rows
    )
    sample_indices = subsample_evenly(np.arange(len(features)), max(sample_size, cluster_count))
    rows = features.take(sample_indices).load_for_distances()
    sample = DistanceBounds(rows, choose_precision(features.metric))
    initial_indices = subsample_evenly(np.arange(len(sample)), cluster_count)
    initial_centers = ClusterCenters(sample.coordinates[:, initial_indices], sample.precision)
    if initial_centers.is_precision_insufficient(sample):
        sample = DistanceBounds(rows, np.float64)
    centers = sample.coordinates[:, initial_indices]
    for _ in range(KMEANS_ITERATIONS):
        cluster_of_row = ClusterCenters(centers, sample.precision).find_nearest_centers(sample)
        sizes = np.bincount(cluster_of_row)
        sums = np.array([np.bincount(cluster_of_row, values) for values in sample.coordinates])
        centers = sums.reshape(-1, len(sizes))[:, sizes > 0] / sizes[sizes > 0]
    return centers.astype(sample.precision)


def assign_to_clusters(centers: FloatArray, features: FeatureMatrix) -> IntArray:
    """Return the index of the nearest column of `centers` for each row of `features`."""
    precision = centers.dtype.type
    rows = DistanceBounds(features.load_for_distances(), precision)
    return ClusterCenters(centers, precision).find_nearest_centers(rows)


class ClusterCenters:
    """Compares rows with the centers in the columns of `coordinates`, in the given `precision`.

    The `select_*` methods return one array per cluster: the indices of the queries that probe it.
    """

    def __init__(self, coordinates: FloatArray, precision: Precision) -> None:
        metric = DistanceMetric.from_dimension(len(coordinates))
        no_codes = np.empty((0, coordinates.shape[1]), np.int32)
        self._centers = DistanceBounds(LoadedFeatures(metric, coordinates, no_codes), precision)

    def __len__(self) -> int:
        return len(self._centers)

    def find_nearest_centers(self, rows: DistanceBounds) -> IntArray:
        """Return the index of the nearest center, up to rounding, for each of `rows`."""
        nearest_centers = np.empty(len(rows), np.min_scalar_type(len(self)))
        for tile, lower_bounds in self._iter_lower_bounds(rows):
            nearest_centers[tile] = lower_bounds.argmin(axis=1)
        return nearest_centers

    def is_precision_insufficient(self, rows: DistanceBounds) -> bool:
        """Return whether rounding hides the distance to the nearest center for most of `rows`."""
        minima = np.concatenate([bounds.min(axis=1) for _, bounds in self._iter_lower_bounds(rows)])
        return bool(np.mean(minima < MIN_DISTANCE_TO_TOLERANCE_RATIO * rows.tolerances) > 0.5)

    def compute_hyperplane_bounds(
        self, rows: DistanceBounds, span: slice, cluster: int
    ) -> FloatArray:
        """Return the hyperplane bound of `cluster` against each center, over `span` of `rows`."""
        minima = np.full(len(self), np.inf, rows.precision)
        for tile, differences in self._iter_lower_bounds(rows, span):
            # A lower bound on D(x, o) minus an upper bound on D(x, c) never exceeds f(x).
            own_distances = rows.compute_upper_bounds(differences[:, cluster], tile, self._centers)
            differences -= own_distances[:, None]
            np.minimum(minima, differences.min(axis=0), out=minima)
        return minima

    def select_assigned_probes(self, cluster_of_query: IntArray) -> list[IntArray]:
        """Return, for each cluster, the queries that `cluster_of_query` assigns to it."""
        return self._group_by_cluster(cluster_of_query, np.arange(len(cluster_of_query)))

    def select_nearest_probes(self, queries: DistanceBounds, probe_count: int) -> list[IntArray]:
        """Return, for each cluster, the `queries` with it among their `probe_count` nearest."""
        if probe_count == 1:
            return self.select_assigned_probes(self.find_nearest_centers(queries))

        def mark_probes(lower_bounds: FloatArray) -> BoolArray:
            nearest_bounds = np.sort(lower_bounds, axis=1)[:, :probe_count]
            return lower_bounds <= nearest_bounds[:, -1:]

        return self._collect_probes(
            (tile, mark_probes(bounds)) for tile, bounds in self._iter_lower_bounds(queries)
        )

    def select_probes_in_radius(
        self,
        queries: DistanceBounds,
        hyperplane_bounds: FloatArray,
        squared_radii: FloatArray,
        skipped_clusters: IntArray | None = None,
    ) -> list[IntArray]:
        """Return, for each cluster, the `queries` that can have a row of it within `squared_radii`.

        It applies the module's inequality, with `hyperplane_bounds[o, c]` as H. `skipped_clusters`
        names one cluster per query that is not to be probed again.
        """
        centers = self._centers
        center_bounds = np.concatenate([bounds for _, bounds in self._iter_lower_bounds(centers)])
        # The transposes are for `compute_upper_bounds`, which takes one column per query.
        slopes = 2 * np.sqrt(centers.compute_upper_bounds(center_bounds.T, slice(None), centers).T)
        radii = np.sqrt(squared_radii)

        def mark_probes(tile: slice, lower_bounds: FloatArray) -> BoolArray:
            positions = np.arange(len(lower_bounds))
            nearest_centers = lower_bounds.argmin(axis=1)
            nearest_distances = queries.compute_upper_bounds(
                lower_bounds[positions, nearest_centers], tile, centers
            )
            limits = slopes[nearest_centers]  # becomes 2 |c - o| r + D(q, o) - H, in place
            limits *= radii[tile, None]
            limits += nearest_distances[:, None]
            limits -= hyperplane_bounds[nearest_centers]
            if skipped_clusters is not None:
                limits[positions, skipped_clusters[tile]] = -np.inf
            return lower_bounds <= limits

        return self._collect_probes(
            (tile, mark_probes(tile, bounds)) for tile, bounds in self._iter_lower_bounds(queries)
        )

    def _iter_lower_bounds(
        self, rows: DistanceBounds, span: slice | None = None
    ) -> Iterator[tuple[slice, FloatArray]]:
        """Yield tiles of `span` of `rows`, with their lower bounds in shape (rows, centers)."""
        start, stop, _ = (span or slice(None)).indices(len(rows))
        for tile in iter_slices(stop, PAIRS_PER_TILE // (2 * len(self)), start):
            yield tile, rows.query_matrix[tile] @ self._centers.reference_matrix

    def _collect_probes(self, masks: Iterable[tuple[slice, BoolArray]]) -> list[IntArray]:
        """Convert `masks`, one of shape (queries, clusters) per tile, to the queries by cluster."""
        cluster_parts, query_parts = [], []
        for tile, mask in masks:
            positions, clusters = np.divmod(np.flatnonzero(mask).astype(np.int32), len(self))
            cluster_parts.append(clusters.astype(np.min_scalar_type(len(self))))  # for a radix sort
            query_parts.append(positions + tile.start)
        return self._group_by_cluster(np.concatenate(cluster_parts), np.concatenate(query_parts))

    def _group_by_cluster(self, clusters: IntArray, query_indices: IntArray) -> list[IntArray]:
        """Split `query_indices` into one array per cluster, by the parallel array `clusters`."""
        ends = np.bincount(clusters, minlength=len(self)).cumsum()
        return np.split(query_indices[np.argsort(clusters, kind="stable")], ends[:-1])


class IndexBlock(NamedTuple):
    """Consecutive rows of an index, and the slice of them that each cluster occupies."""

    rows: FeatureMatrix
    cluster_spans: dict[int, slice]


class ProbedBlock(NamedTuple):
    """Loaded rows of the clusters that some query probes."""

    bounds: DistanceBounds
    original_indices: IntArray
    probes: list[tuple[slice, IntArray]]  # a cluster's slice of the rows, and its queries


@dataclass(frozen=True)
class InvertedFileIndex:
    """Rows sorted by the cluster of their nearest center. Its length is the number of clusters."""

    centers: FloatArray  # one in each column
    rows: FeatureMatrix
    original_indices: IntArray  # of `rows`, before they were sorted
    cluster_of_row: IntArray

    @classmethod
    def from_features(cls, features: FeatureMatrix, cluster_count: int) -> InvertedFileIndex:
        """Return an index of `features`, with up to `cluster_count` centers fitted on them."""
        return cls.from_centers(features, fit_centers(features, cluster_count))

    @classmethod
    def from_centers(cls, features: FeatureMatrix, centers: FloatArray) -> InvertedFileIndex:
        """Return an index that assigns each row of `features` to the nearest of `centers`."""
        blocks = [features.take(span) for span in iter_slices(len(features), features.block_rows)]
        assignments = get_context().map_kernel(partial(assign_to_clusters, centers), blocks)
        cluster_of_row = np.concatenate(list(assignments))
        order = np.argsort(cluster_of_row, kind="stable")
        return cls(centers, features.take(order).pack_rows(), order, cluster_of_row[order])

    def __len__(self) -> int:
        return int(self.centers.shape[1])

    def split_blocks(self) -> list[IndexBlock]:
        """Return all rows in blocks that fit in memory. A cluster can straddle several blocks."""
        return [
            IndexBlock(self.rows.take(block), _find_cluster_spans(self.cluster_of_row[block]))
            for block in iter_slices(len(self.rows), self.rows.block_rows)
        ]

    def compute_hyperplane_bounds(self) -> FloatArray:
        """Return the matrix whose entry [o, c] is the hyperplane bound of cluster c against o."""
        bounds = np.full((len(self), len(self)), np.inf, self.centers.dtype)
        kernel = partial(_compute_block_hyperplane_bounds, self.centers)
        for clusters, block_bounds in get_context().map_kernel(kernel, self.split_blocks()):
            bounds[:, clusters] = np.minimum(bounds[:, clusters], block_bounds.T)
        bounds[np.isposinf(bounds)] = 0  # an empty cluster costs nothing to probe
        return bounds

    def iter_probed_blocks(
        self, queries_by_cluster: list[IntArray], precision: Precision, block_rows: int
    ) -> Iterator[ProbedBlock]:
        """Yield the clusters that have any `queries_by_cluster`, loading `block_rows` at a time."""
        is_probed = np.array([len(query_indices) > 0 for query_indices in queries_by_cluster])
        probed_indices = np.flatnonzero(is_probed.take(self.cluster_of_row))
        for block in iter_slices(len(probed_indices), block_rows):
            indices = probed_indices[block]
            cluster_spans = _find_cluster_spans(self.cluster_of_row[indices])
            yield ProbedBlock(
                DistanceBounds(self.rows.take(indices).load_for_distances(), precision),
                self.original_indices[indices],
                [(span, queries_by_cluster[cluster]) for cluster, span in cluster_spans.items()],
            )


def search_inverted_file(
    index: InvertedFileIndex, hyperplane_bounds: FloatArray, task: SearchTask
) -> Pairs:
    """Return the nearest pairs of `task`, given its references' `index` and `hyperplane_bounds`."""

    def search_with_precision(task: SearchTask, precision: Precision) -> Pairs:
        return _IndexSearch(index, task, precision).find_nearest_pairs(hyperplane_bounds)

    return run_with_precision_fallback(search_with_precision, task)


def _find_cluster_spans(sorted_clusters: IntArray) -> dict[int, slice]:
    """Return the slice that each cluster occupies in `sorted_clusters`."""
    boundaries = [*np.flatnonzero(mark_run_starts(sorted_clusters)).tolist(), len(sorted_clusters)]
    return {int(sorted_clusters[start]): slice(start, stop) for start, stop in pairwise(boundaries)}


def _compute_block_hyperplane_bounds(
    center_coordinates: FloatArray, block: IndexBlock
) -> tuple[list[int], FloatArray]:
    """Return the clusters in `block`, and a row of bounds for each over its rows in `block`."""
    precision = center_coordinates.dtype.type
    centers = ClusterCenters(center_coordinates, precision)
    rows = DistanceBounds(block.rows.load_for_distances(), precision)
    bounds = [
        centers.compute_hyperplane_bounds(rows, span, cluster)
        for cluster, span in block.cluster_spans.items()
    ]
    return list(block.cluster_spans), np.array(bounds)


class _IndexSearch:
    """The state of one task's search of an inverted file index."""

    def __init__(self, index: InvertedFileIndex, task: SearchTask, precision: Precision) -> None:
        self._index = index
        self._task = task
        self._precision = precision
        self._queries = DistanceBounds(task.queries.load_for_distances(), precision)
        # An upper bound on each query's k-th distance.
        self._squared_radii = np.full(len(self._queries), np.inf, precision)
        self._buffered_pairs: list[Pairs] = []
        max_candidates = compute_max_candidates(precision, task.block_rows, task.k)
        self._remaining_candidates = len(self._queries) * max_candidates

    def find_nearest_pairs(self, hyperplane_bounds: FloatArray) -> Pairs:
        """Probe each query's own cluster for a radius, and then the other clusters within it."""
        centers = ClusterCenters(self._index.centers, self._precision)
        own_clusters = centers.find_nearest_centers(self._queries)
        self._probe_clusters(centers.select_assigned_probes(own_clusters), tighten_radii=True)
        other_probes = centers.select_probes_in_radius(
            self._queries, hyperplane_bounds, self._squared_radii, skipped_clusters=own_clusters
        )
        self._probe_clusters(other_probes, tighten_radii=False)
        return self._task.select_nearest(concat_pairs(self._buffered_pairs))

    def _probe_clusters(self, queries_by_cluster: list[IntArray], tighten_radii: bool) -> None:
        """Buffer, with exact distances, the candidate pairs of each cluster and its queries.

        With `tighten_radii`, the search radius of a query shrinks as its candidates are found.
        Raises `InsufficientPrecisionError` if the bounds leave too many candidates, for a retry in
        float64.
        """
        for block in self._index.iter_probed_blocks(
            queries_by_cluster, self._precision, self._task.block_rows
        ):
            candidates = chain.from_iterable(
                self._iter_candidates(block.bounds, span, probing_queries, tighten_radii)
                for span, probing_queries in block.probes
            )
            for query_indices, offsets in batch_candidates(candidates):
                self._remaining_candidates -= len(offsets)
                if self._remaining_candidates < 0:
                    raise InsufficientPrecisionError
                distances = self._queries.rows.compute_squared_distances(
                    query_indices, block.bounds.rows, offsets
                )
                self._buffer_pairs(Pairs(query_indices, block.original_indices[offsets], distances))

    def _buffer_pairs(self, pairs: Pairs) -> None:
        """Add `pairs`, and reduce the buffer to the nearest once it is large and has doubled."""
        self._buffered_pairs.append(pairs)
        first_count, *later_counts = (len(part.query_indices) for part in self._buffered_pairs)
        if sum(later_counts) > max(get_max_pair_count(), first_count):
            nearest = self._task.select_nearest(concat_pairs(self._buffered_pairs))
            nearest.tighten_radii(self._squared_radii, self._task.k)
            self._buffered_pairs = [nearest]

    def _iter_candidates(
        self, rows: DistanceBounds, span: slice, probing_queries: IntArray, tighten_radii: bool
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the pairs of `probing_queries` and `span` of `rows` within each query's radius.

        Those rows first lower the radii of a tile, if `tighten_radii` is set or any is infinite.
        """
        queries, k = self._queries, self._task.k
        scanner = TileScanner(rows, compute_stripe_count(k), span)
        for tile in iter_slices(len(probing_queries), scanner.tile_size):
            query_indices = probing_queries[tile]
            lower_bounds, stripe_minima = scanner.scan_tile(queries, query_indices)
            radii = self._squared_radii[query_indices]
            if scanner.stripe_count >= k and (tighten_radii or np.isinf(radii).any()):
                kth_bounds = select_kth_smallest(stripe_minima, k)
                upper_bounds = queries.compute_upper_bounds(kth_bounds, query_indices, rows)
                radii = np.minimum(radii, upper_bounds)
                self._squared_radii[query_indices] = radii
            positions, offsets = scanner.find_candidates(lower_bounds, stripe_minima, radii)
            yield query_indices[positions], offsets
