"""Proves, without a neighbor list, that most rows are surrounded by their own class.

A row's *pruning radius* is the distance to its m-th nearest other-class row. If s same-class rows
lie strictly within it, fewer than m of the row's s + m - 1 nearest neighbors are of another class.
Other-class rows are usually few, and same-class neighbors are usually easy to find, so the proof
takes a small fraction of all pairs. Costs are in the unit of `planning`.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kernels.bounds import DistanceBounds, TileScanner, choose_precision
from resample_cli.neighbors.kernels.inverted_file import ClusterCenters, InvertedFileIndex
from resample_cli.neighbors.kernels.kd_tree import estimate_kd_tree_cost
from resample_cli.neighbors.planning import (
    MIN_ROWS_FOR_INDEX,
    build_sample_index,
    choose_cluster_count,
    compute_index_task_size,
    estimate_search_cost,
    measure_probed_fraction,
    sample_query_positions,
)
from resample_cli.neighbors.pruning.polylines import fit_polyline
from resample_cli.neighbors.pruning.same_class import SameClassSearch, bound_nearest_distances
from resample_cli.neighbors.search import compute_mean_distances, iter_neighbor_blocks
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import FloatArray, IntArray, iter_slices, subsample_evenly

MAX_OTHER_CLASS_FRACTION = 0.7  # with more, the pruning radii cost as much as the search
TRIAL_SAMPLE_SIZE = 256  # queries on which a pass is tried, before it runs on all
OTHER_CLASS_SAMPLE_SIZE = 4096  # rows that estimate the typical distance to another class
MAX_SCAN_COST_FRACTION = 0.5  # of a search: the most that an unresolved query can waste
KNN_RADIUS_COST = 4  # per row of a class, times the square root of the class size
# Chord lengths, relative to the typical distance to another class. A query on a line has same-class
# neighbors close by, and so can afford a much looser bound.
QUERY_CHORD_FACTOR = 1.5
OTHER_CLASS_CHORD_FACTOR = 0.4


def prune_queries(
    features: FeatureMatrix,
    labels: IntArray,
    query_indices: IntArray,
    same_class_count: int,
    other_class_count: int = 1,
) -> IntArray:
    """Return the `query_indices` that still need a search, in ascending order.

    A row is dropped only if `same_class_count` rows of its class are strictly nearer than its
    `other_class_count`-th nearest row of another class. Not every such row is dropped.
    """
    is_unresolved = np.zeros(len(features), bool)
    for label in np.flatnonzero(np.bincount(labels[query_indices])):
        class_queries = query_indices[labels[query_indices] == label]
        is_same_class = labels == label
        other_class_indices = np.flatnonzero(~is_same_class)
        max_other_class_size = MAX_OTHER_CLASS_FRACTION * len(features)
        if other_class_count <= len(other_class_indices) < max_other_class_size:
            same_class = SameClassSearch(features, np.flatnonzero(is_same_class), same_class_count)
            class_queries = _ClassPruner(
                features, same_class, other_class_indices, other_class_count
            ).run_passes(class_queries)
        is_unresolved[class_queries] = True
    return np.flatnonzero(is_unresolved)


@dataclass(frozen=True)
class _ClassPruner:
    """The pruning passes for the queries of one class.

    Each `_prune_by_*` method returns the `query_indices` that it leaves unresolved: all of them, if
    it estimates that it would not pay.
    """

    features: FeatureMatrix
    same_class: SameClassSearch
    other_class_indices: IntArray
    other_class_count: int  # the pruning radius ends at this many other-class rows

    def run_passes(self, query_indices: IntArray) -> IntArray:
        """Run the passes that suit the sizes, and return the unresolved `query_indices`."""
        config = self.features.search_config
        other_class_size = len(self.other_class_indices)
        coordinate_count = other_class_size * self.features.metric.embedding_width
        if coordinate_count <= config.max_central_pass_coordinates:
            query_indices = self._prune_by_central_rows(query_indices)
        if min(len(query_indices), other_class_size) > config.min_rows_for_setup:
            query_indices = self._prune_by_polylines(query_indices)
        query_count = len(query_indices)
        if query_count > config.min_rows_for_setup:
            query_indices = self._prune_by_knn_radii(query_indices)
            if 2 * len(query_indices) < query_count:
                # The rest have other-class rows close by, so the last pass would resolve few.
                return query_indices
        return self._prune_by_exact_radii(query_indices) if len(query_indices) else query_indices

    @cached_property
    def _other_class_rows(self) -> FeatureMatrix:
        return self.features.take(self.other_class_indices).pack_rows()

    def _prune_by_central_rows(self, query_indices: IntArray) -> IntArray:
        """Drop the queries with enough central rows nearer than any other-class row."""
        if len(query_indices) > self.features.search_config.min_rows_for_setup:
            sample = subsample_evenly(query_indices, TRIAL_SAMPLE_SIZE)
            unresolved = self.same_class.prune_by_central_rows(sample, self._other_class_rows)
            if 2 * len(unresolved) > len(sample):
                return query_indices
        return self.same_class.prune_by_central_rows(query_indices, self._other_class_rows)

    def _prune_by_polylines(self, query_indices: IntArray) -> IntArray:
        """Prune with a lower bound on each radius, from the distances between polyline vertices.

        It applies the bound of `polylines` twice: to the query's chord, and to the other class's.
        """
        typical_distance = self._estimate_other_class_distance(query_indices)
        if not typical_distance:
            return query_indices
        query_line = fit_polyline(
            self.features.take(query_indices), QUERY_CHORD_FACTOR * typical_distance
        )
        other_line = fit_polyline(
            self._other_class_rows, OTHER_CLASS_CHORD_FACTOR * typical_distance
        )
        query_vertices, other_vertices = query_line.vertex_indices, other_line.vertex_indices
        cost = len(query_vertices) * len(other_vertices) / len(query_indices)
        is_too_expensive = 2 * cost > len(self.other_class_indices)
        if is_too_expensive or cost > self._estimate_search_cost(query_indices):
            return query_indices

        vertex_bounds = np.zeros(len(query_indices))
        vertex_bounds[query_vertices] = bound_nearest_distances(
            self.features.take(query_indices[query_vertices]),
            self._other_class_rows.take(other_vertices).pack_rows(),
        )
        chord_bounds = np.minimum(
            vertex_bounds[query_line.start_indices], vertex_bounds[query_line.end_indices]
        )
        chord_bounds -= query_line.chord_corrections + other_line.chord_corrections.max()
        radii = np.sqrt(chord_bounds.clip(0)) - query_line.offsets - other_line.offsets.max()
        return self.same_class.prune_within_radii(
            query_indices, radii.clip(0) ** 2, max_scanned_rows=0
        )

    def _prune_by_knn_radii(self, query_indices: IntArray) -> IntArray:
        """Drop the queries with too few other-class rows within their same-class k-NN radius.

        This reverses the other passes: same-class neighbors come first, and only the other-class
        clusters within their radius are probed.
        """
        is_forced = self.features.search_config.force_knn_radii
        if not (is_forced or self._can_afford_knn_radii(len(query_indices))):
            return query_indices
        indices, squared_radii = self.same_class.compute_knn_radii()
        is_query = np.isin(indices, query_indices, kind="table")
        indices, squared_radii = indices[is_query], squared_radii[is_query]
        queries = self.features.take(indices)

        sample = sample_query_positions(len(queries))
        probed_fraction = measure_probed_fraction(
            queries.take(sample), squared_radii[sample], build_sample_index(self._other_class_rows)
        )
        cost, cluster_count = choose_cluster_count(
            queries, self._other_class_rows, self.other_class_count, probed_fraction
        )
        if 2 * cost > len(self.other_class_indices) and not is_forced:
            return query_indices

        index = InvertedFileIndex.from_features(self._other_class_rows, cluster_count)
        blocks = iter_slices(len(queries), compute_index_task_size(queries, cluster_count, k=1))
        tasks = [(queries.take(block), squared_radii[block]) for block in blocks]
        kernel = partial(_bound_counts_in_radii, index, index.compute_hyperplane_bounds())
        max_counts = np.concatenate(list(get_context().map_kernel(kernel, tasks)))
        return np.sort(indices[max_counts >= self.other_class_count])

    def _prune_by_exact_radii(self, query_indices: IntArray) -> IntArray:
        """Search the other classes for each pruning radius, and look for neighbors within it."""
        search_cost = float(len(self.features))
        if len(query_indices) > self.features.search_config.min_rows_for_setup:
            search_cost = self._estimate_search_cost(query_indices)
            if not self._can_afford_exact_radii(query_indices, search_cost):
                return query_indices
        return self.same_class.prune_within_radii(
            query_indices,
            self._compute_pruning_radii(query_indices),
            max_scanned_rows=int(MAX_SCAN_COST_FRACTION * search_cost),
        )

    def _can_afford_knn_radii(self, query_count: int) -> bool:
        """Return whether the class's k-NN radii cost less than searching the other classes."""
        other_class_size = len(self.other_class_indices)
        if other_class_size < MIN_ROWS_FOR_INDEX:
            return False
        cost = KNN_RADIUS_COST * len(self.same_class.class_indices) ** 1.5 / query_count
        tree_cost = estimate_kd_tree_cost(self.features.metric, query_count)
        return bool(cost <= min(other_class_size, tree_cost))

    def _can_afford_exact_radii(self, query_indices: IntArray, search_cost: float) -> bool:
        """Return whether pruning by exact radii costs less than the `search_cost` that it saves."""
        radius_cost = estimate_search_cost(
            self.features.take(query_indices), self._other_class_rows, self.other_class_count
        )
        cost_fraction = radius_cost / search_cost
        if cost_fraction >= 1:
            return False
        if cost_fraction <= self.features.search_config.max_untested_cost_fraction:
            return True
        sample = subsample_evenly(query_indices, TRIAL_SAMPLE_SIZE)
        unresolved = self.same_class.prune_within_radii(
            sample, self._compute_pruning_radii(sample), max_scanned_rows=len(self.features)
        )
        # An unresolved query costs its scan, and then the full search as well.
        return cost_fraction + (1 + MAX_SCAN_COST_FRACTION) * len(unresolved) / len(sample) < 1

    def _compute_pruning_radii(self, query_indices: IntArray) -> FloatArray:
        """Return each query's squared distance to its `other_class_count`-th other-class row."""
        blocks = iter_neighbor_blocks(
            self.features, query_indices, self.other_class_indices, self.other_class_count
        )
        return np.concatenate([neighbors.squared_distances[:, -1] for _, neighbors in blocks])

    def _estimate_other_class_distance(self, query_indices: IntArray) -> float:
        """Return the median distance from a query to the nearest other-class row, on samples."""
        query_sample = subsample_evenly(query_indices, TRIAL_SAMPLE_SIZE)
        other_class_sample = subsample_evenly(self.other_class_indices, OTHER_CLASS_SAMPLE_SIZE)
        distances = compute_mean_distances(self.features, query_sample, other_class_sample, 1)
        return float(np.median(distances))

    def _estimate_search_cost(self, query_indices: IntArray) -> float:
        """Return the cost per query of the search among all rows that pruning would save."""
        k = self.same_class.neighbor_count + self.other_class_count
        return estimate_search_cost(self.features.take(query_indices), self.features, k)


def _bound_counts_in_radii(
    index: InvertedFileIndex, hyperplane_bounds: FloatArray, task: tuple[FeatureMatrix, FloatArray]
) -> IntArray:
    """Return an upper bound on the number of rows of `index` within, or at, each query's radius.

    `task` is the queries and their squared radii.
    """
    query_rows, squared_radii = task
    precision = choose_precision(query_rows.metric)
    queries = DistanceBounds(query_rows.load_for_distances(), precision)
    queries_by_cluster = ClusterCenters(index.centers, precision).select_probes_in_radius(
        queries, hyperplane_bounds, squared_radii
    )
    counts = np.zeros(len(queries), np.int64)
    for block in index.iter_probed_blocks(queries_by_cluster, precision, query_rows.block_rows):
        for span, probing_queries in block.probes:
            scanner = TileScanner(block.bounds, span=span)
            for tile in iter_slices(len(probing_queries), scanner.tile_size):
                query_indices = probing_queries[tile]
                lower_bounds, (minima,) = scanner.scan_tile(queries, query_indices)
                columns = np.flatnonzero(minima <= squared_radii[query_indices])
                hit_queries = query_indices[columns]
                is_within = lower_bounds[:, columns] <= squared_radii[hit_queries]
                counts[hit_queries] += is_within.sum(axis=0)
    return counts
