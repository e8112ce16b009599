"""Finds same-class neighbors that are provably within each query's pruning radius.

A query is *resolved* once it has enough of them. The search tries the center of the class, then the
nearest clusters, and then any rows of the class. It counts a row only if an upper bound on its
distance is within the radius, so it can miss a neighbor, but never counts a wrong one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kernels.bounds import (
    DistanceBounds,
    TileScanner,
    choose_precision,
    embed_rows,
    select_kth_smallest,
)
from resample_cli.neighbors.kernels.inverted_file import (
    ClusterCenters,
    IndexBlock,
    InvertedFileIndex,
    compute_default_cluster_count,
)
from resample_cli.neighbors.planning import compute_index_task_size
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import FloatArray, IntArray, iter_slices, subsample_evenly

PROBE_COUNTS = (1, 4, 16)  # nearest clusters, each tried by the queries that are still unresolved
NEAREST_CLUSTER_COST = 3000  # the measured cost of probing one, in brute-force pairs per query
# The first few rows resolve most queries, so the batches start small and grow.
INITIAL_BATCH_SIZE = 128
BATCH_GROWTH = 3
MIN_PAIRS_PER_BATCH = 2**16  # within a cluster; a smaller batch is mostly overhead
STRIPES_PER_REQUIRED_NEIGHBOR = 8  # a stripe counts as one neighbor, so two should seldom share one
REFERENCES_PER_PRODUCT = 1024  # keeps the lower bounds in the cache
NEAREST_BOUND_STRIPES = 8  # keeps the stripe minima few

# Each query's squared pruning radius, or else the other-class rows, whose nearest gives the radius.
type PruningRadii = FloatArray | FeatureMatrix


class _CountingTask(NamedTuple):
    """A request to find `required_counts[i]` rows within the pruning radius of query i."""

    queries: FeatureMatrix
    radii: PruningRadii
    required_counts: IntArray
    block_rows: int


@dataclass(frozen=True)
class SameClassSearch:
    """Looks for `neighbor_count` neighbors of queries within their class, at `class_indices`."""

    features: FeatureMatrix
    class_indices: IntArray
    neighbor_count: int

    def prune_by_central_rows(
        self, query_indices: IntArray, other_class_rows: FeatureMatrix
    ) -> IntArray:
        """Return the `query_indices` with too few central rows nearer than any `other_class_rows`.

        It takes a single pass, which loads each query once.
        """
        unresolved = self._scan_rows(
            query_indices, other_class_rows, self._central_indices, NEAREST_CLUSTER_COST
        )
        return query_indices[unresolved]

    def prune_within_radii(
        self, query_indices: IntArray, squared_radii: FloatArray, max_scanned_rows: int
    ) -> IntArray:
        """Return the `query_indices` for which too few neighbors are found within `squared_radii`.

        The last stage scans up to `max_scanned_rows` rows from anywhere in the class.
        """
        fallback_cost = NEAREST_CLUSTER_COST if self._should_index(len(query_indices)) else np.inf
        unresolved = self._scan_rows(
            query_indices, squared_radii, self._central_indices, fallback_cost
        )
        if self._should_index(len(unresolved)):
            for probe_count in PROBE_COUNTS:
                if len(unresolved) <= self.features.search_config.min_queries_for_probing:
                    break
                remaining = self._probe_index(
                    query_indices[unresolved], squared_radii[unresolved], probe_count
                )
                unresolved = unresolved[remaining]
        scanned_indices = subsample_evenly(self.class_indices, max_scanned_rows)
        remaining = self._scan_rows(
            query_indices[unresolved], squared_radii[unresolved], scanned_indices
        )
        return query_indices[unresolved[remaining]]

    def compute_knn_radii(self) -> tuple[IntArray, FloatArray]:
        """Return the class's row indices in order of cluster, and the squared k-NN radius of each.

        A row has at least `neighbor_count` other rows of its cluster within that radius.
        """
        kernel = partial(_compute_block_knn_radii, self.neighbor_count)
        radii = get_context().map_kernel(kernel, self._index.split_blocks())
        return self.class_indices[self._index.original_indices], np.concatenate(list(radii))

    @cached_property
    def _central_indices(self) -> IntArray:
        """The rows to try first: those nearest to the class mean, then an even sample of the rest.

        In many dimensions, the central rows are near to most rows.
        """
        count = self.features.search_config.central_row_count
        sample_indices = subsample_evenly(self.class_indices, 2 * self.features.block_rows)
        coordinates = embed_rows(
            self.features.take(sample_indices).load_for_distances(),
            choose_precision(self.features.metric),
        )
        coordinates -= coordinates.mean(axis=1, keepdims=True)
        by_centrality = sample_indices[np.argsort(np.einsum("ij,ij->j", coordinates, coordinates))]
        peripheral_indices = subsample_evenly(np.sort(by_centrality[count:]), count)
        return np.concatenate([by_centrality[:count], peripheral_indices])

    @cached_property
    def _index(self) -> InvertedFileIndex:
        """The inverted file index of the class."""
        rows = self.features.take(self.class_indices)
        return InvertedFileIndex.from_features(rows, compute_default_cluster_count(len(rows)))

    def _should_index(self, query_count: int) -> bool:
        """Return whether an index of the class pays for `query_count` queries."""
        config = self.features.search_config
        return (
            query_count > config.min_queries_for_index
            and len(self.class_indices) > config.min_class_size_for_index
        )

    def _scan_rows(
        self,
        query_indices: IntArray,
        radii: PruningRadii,
        scanned_indices: IntArray,
        fallback_cost: float = np.inf,
    ) -> IntArray:
        """Return the positions in `query_indices` that `scanned_indices` do not resolve.

        `_count_in_rows` describes `fallback_cost`.
        """
        if not (len(query_indices) and len(scanned_indices)):
            return np.arange(len(query_indices))
        is_scanned = np.zeros(len(self.features), bool)
        is_scanned[scanned_indices] = True
        # A query that is scanned finds itself, and so needs one more row.
        required_counts = self.neighbor_count + is_scanned[query_indices]
        scanned_rows = self.features.take(scanned_indices).pack_rows()
        kernel = partial(_count_in_rows, scanned_rows, fallback_cost)
        queries = self.features.take(query_indices)
        blocks = _split_among_workers(queries)
        return _run_counting_tasks(kernel, queries, radii, required_counts, blocks)

    def _probe_index(
        self, query_indices: IntArray, squared_radii: FloatArray, probe_count: int
    ) -> IntArray:
        """Return the positions in `query_indices` that `probe_count` clusters do not resolve."""
        queries = self.features.take(query_indices)
        task_size = compute_index_task_size(queries, len(self._index), k=1)
        blocks = list(iter_slices(len(queries), task_size))
        required_counts = np.full(len(queries), self.neighbor_count + 1)  # each finds itself
        kernel = partial(_count_in_clusters, self._index, probe_count)
        return _run_counting_tasks(kernel, queries, squared_radii, required_counts, blocks)


def bound_nearest_distances(queries: FeatureMatrix, references: FeatureMatrix) -> FloatArray:
    """Return, for each of `queries`, a lower bound on its squared distance to all `references`."""
    blocks = [queries.take(block) for block in _split_among_workers(queries)]
    kernel = partial(_load_and_bound_nearest, references, queries.block_rows)
    return np.concatenate(list(get_context().map_kernel(kernel, blocks)))


def _split_among_workers(queries: FeatureMatrix) -> list[slice]:
    """Return blocks of `queries` that fit in memory, and are enough to occupy every worker."""
    queries_per_worker = -(-len(queries) // get_context().worker_count)
    return list(iter_slices(len(queries), min(queries.block_rows, queries_per_worker)))


def _run_counting_tasks(
    kernel: Callable[[_CountingTask], IntArray],
    queries: FeatureMatrix,
    radii: PruningRadii,
    required_counts: IntArray,
    blocks: list[slice],
) -> IntArray:
    """Run `kernel` on each of `blocks`, and return the positions of the unresolved `queries`."""
    tasks = [
        _CountingTask(
            queries.take(block),
            radii if isinstance(radii, FeatureMatrix) else radii[block],
            required_counts[block],
            queries.block_rows,
        )
        for block in blocks
    ]
    results = zip(blocks, get_context().map_kernel(kernel, tasks), strict=True)
    return np.concatenate([unresolved + block.start for block, unresolved in results])


def _count_in_rows(rows: FeatureMatrix, fallback_cost: float, task: _CountingTask) -> IntArray:
    """Return the positions of the queries of `task` that a scan of `rows` leaves unresolved.

    The scan stops once a batch saves less than it costs, given that the next stage costs
    `fallback_cost` pairs for each unresolved query.
    """
    counter = _NeighborCounter(task)
    pending: IntArray = np.flatnonzero(counter.thresholds > 0)
    for batch in _iter_growing_batches(slice(0, len(rows)), task.block_rows):
        pending_count = len(pending)
        if not pending_count:
            break
        batch_rows = DistanceBounds(rows.take(batch).load_for_distances(), counter.precision)
        pending = counter.count_neighbors(pending, batch_rows)
        resolved_count = pending_count - len(pending)
        if resolved_count < pending_count * len(batch_rows) / fallback_cost:
            break
    return np.flatnonzero(counter.remaining_counts > 0)


def _count_in_clusters(index: InvertedFileIndex, probe_count: int, task: _CountingTask) -> IntArray:
    """Return the positions of the queries unresolved by their `probe_count` nearest clusters."""
    counter = _NeighborCounter(task)
    centers = ClusterCenters(index.centers, counter.precision)
    queries_by_cluster = centers.select_nearest_probes(counter.queries, probe_count)
    for block in index.iter_probed_blocks(queries_by_cluster, counter.precision, task.block_rows):
        for span, probing_queries in block.probes:
            pending = probing_queries[counter.remaining_counts[probing_queries] > 0]
            initial_size = MIN_PAIRS_PER_BATCH // max(len(pending), 1)
            for batch in _iter_growing_batches(span, task.block_rows, initial_size):
                pending = counter.count_neighbors(pending, block.bounds, batch)
    return np.flatnonzero(counter.remaining_counts > 0)


def _iter_growing_batches(span: slice, max_size: int, initial_size: int = 0) -> Iterator[slice]:
    """Yield slices that cover `span`, and grow geometrically from `initial_size` to `max_size`."""
    start = span.start
    size = min(max(initial_size, INITIAL_BATCH_SIZE), max_size)
    while start < span.stop:
        yield slice(start, min(start + size, span.stop))
        start += size
        size = min(BATCH_GROWTH * size, max_size)


class _NeighborCounter:
    """Counts down, for each query of a task, the neighbors that it still needs in its radius."""

    def __init__(self, task: _CountingTask) -> None:
        self.precision = choose_precision(task.queries.metric)
        self.queries = DistanceBounds(task.queries.load_for_distances(), self.precision)
        if isinstance(task.radii, FeatureMatrix):
            squared_radii = _bound_nearest(self.queries, task.radii, task.block_rows)
        else:
            squared_radii = task.radii
        thresholds = self.queries.compute_inclusion_thresholds(squared_radii)
        self.thresholds = thresholds.astype(self.precision)
        self.remaining_counts = task.required_counts.copy()
        self._stripe_count = STRIPES_PER_REQUIRED_NEIGHBOR * int(self.remaining_counts.max())

    def count_neighbors(
        self, pending: IntArray, rows: DistanceBounds, span: slice | None = None
    ) -> IntArray:
        """Count `span` of `rows` for the queries at `pending`, and return those that need more."""
        scanner = TileScanner(rows, self._stripe_count, span)
        for tile in iter_slices(len(pending), scanner.tile_size):
            positions = pending[tile]
            _, stripe_minima = scanner.scan_tile(self.queries, positions)
            is_within = stripe_minima < self.thresholds[positions]
            self.remaining_counts[positions] -= is_within.sum(axis=0)
        return pending[self.remaining_counts[pending] > 0]


def _load_and_bound_nearest(
    references: FeatureMatrix, block_rows: int, queries: FeatureMatrix
) -> FloatArray:
    """Load `queries`, and return the result of `_bound_nearest` for them."""
    query_bounds = DistanceBounds(queries.load_for_distances(), choose_precision(queries.metric))
    return _bound_nearest(query_bounds, references, block_rows)


def _bound_nearest(
    queries: DistanceBounds, references: FeatureMatrix, block_rows: int
) -> FloatArray:
    """Return each query's smallest lower bound to `references`, loading `block_rows` at a time."""
    minima = np.full(len(queries), np.inf, queries.precision)
    for block in iter_slices(len(references), block_rows):
        rows = DistanceBounds(references.take(block).load_for_distances(), queries.precision)
        for span in iter_slices(len(rows), REFERENCES_PER_PRODUCT):
            scanner = TileScanner(rows, NEAREST_BOUND_STRIPES, span)
            for tile in iter_slices(len(queries), scanner.tile_size):
                _, stripe_minima = scanner.scan_tile(queries, tile)
                np.minimum(minima[tile], stripe_minima.min(axis=0), out=minima[tile])
    return minima


def _compute_block_knn_radii(neighbor_count: int, block: IndexBlock) -> FloatArray:
    """Return, per row of `block`, a squared radius with `neighbor_count` others of its cluster.

    The radius is infinite where the cluster has too few rows in `block`.
    """
    rows = DistanceBounds(block.rows.load_for_distances(), choose_precision(block.rows.metric))
    squared_radii = np.full(len(rows), np.inf, rows.precision)
    k = neighbor_count + 1  # each row finds itself
    for span in block.cluster_spans.values():
        scanner = TileScanner(rows, STRIPES_PER_REQUIRED_NEIGHBOR * k, span)
        if scanner.stripe_count < k:
            continue
        for tile in iter_slices(span.stop, scanner.tile_size, span.start):
            _, stripe_minima = scanner.scan_tile(rows, tile)
            kth_bounds = select_kth_smallest(stripe_minima, k)
            squared_radii[tile] = rows.compute_upper_bounds(kth_bounds, tile, rows)
    return squared_radii
