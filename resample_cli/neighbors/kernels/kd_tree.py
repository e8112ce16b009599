"""Nearest rows through a k-d tree, which is fastest for few columns and many rows."""

from threading import Lock
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
lazy from scipy.spatial import cKDTree

from resample_cli.neighbors.distance import DistanceMetric, LoadedFeatures
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kernels.bounds import embed_rows
from resample_cli.neighbors.kernels.pairs import Pairs, SearchTask, concat_pairs
from resample_cli.utils.arrays import iter_slices

MAX_DIMENSION = 16  # beyond it, a query visits nearly every leaf
# Beyond this, an inverted file index is faster, unless the rows are many and tightly clustered.
MAX_LOW_DIMENSION = 4
# Measured costs, in pairs of the brute-force kernel.
SCIPY_IMPORT_COST = 1e9
BASE_QUERY_COST = 1000  # in low dimensions, where each one multiplies it by the next factor
COST_FACTOR_PER_DIMENSION = 1.6
COST_PER_PROBED_ROW = 6  # in higher dimensions, per row that an inverted file index would scan

LEAF_SIZE = 24
RELATIVE_TOLERANCE = 1e-13  # the rounding of the tree's distances, relative to the coordinates
RETRY_GROWTH = 4  # the factor on the number of neighbors, when the last one ties with the k-th


def estimate_kd_tree_cost(
    metric: DistanceMetric, query_count: int, probed_rows: float = np.inf
) -> float:
    """Return a tree's cost per query in brute-force pairs, or infinity if `metric` does not suit.

    `probed_rows` is how many rows an inverted file index would scan, a measure of clustering.
    """
    if len(metric.high_cardinality_columns) or metric.embedding_width > MAX_DIMENSION:
        return np.inf
    if metric.embedding_width <= MAX_LOW_DIMENSION:
        query_cost = BASE_QUERY_COST * COST_FACTOR_PER_DIMENSION**metric.embedding_width
    else:
        query_cost = COST_PER_PROBED_ROW * probed_rows
    return float(query_cost + SCIPY_IMPORT_COST / max(query_count, 1))


def search_kd_tree(task: SearchTask) -> Pairs:
    """Return the nearest pairs of `task`, from the candidates of a k-d tree of its references."""
    shared_tree = _SharedTree.from_references(task.references)  # this variable keeps it shared
    references, tree = shared_tree.get_or_build()
    results = []
    for block in iter_slices(len(task.queries), task.block_rows):
        queries = task.queries.take(block).load_for_distances()
        pairs = _find_candidate_pairs(tree, queries, references, task.k)
        pairs = pairs._replace(query_indices=pairs.query_indices + block.start)
        results.append(task.select_nearest(pairs))
    return concat_pairs(results)


def _find_candidate_pairs(
    tree: Any, queries: LoadedFeatures, references: LoadedFeatures, k: int
) -> Pairs:
    """Return, with exact distances, every pair within rounding of its query's `k`-th distance.

    The `tree` of `references` breaks ties arbitrarily, so a query is repeated with more neighbors
    until the last one is clearly farther than the `k`-th.
    """
    coordinates = embed_rows(queries, np.float64).T
    pending = np.arange(len(queries), dtype=np.int32)
    neighbor_count = k + 1
    parts = []
    while len(pending):
        neighbor_count = min(neighbor_count, len(references))
        points = coordinates[pending]
        distances, neighbors = tree.query(points, np.arange(1, neighbor_count + 1))
        kth_distances = distances[:, min(k, neighbor_count) - 1]
        tolerances = RELATIVE_TOLERANCE * (kth_distances + np.abs(points).sum(axis=1))
        is_candidate = distances <= (kth_distances + tolerances)[:, None]
        needs_retry = is_candidate[:, -1] & (neighbor_count < len(references))
        is_candidate[needs_retry] = False
        query_indices = pending.repeat(is_candidate.sum(axis=1))
        reference_indices = neighbors[is_candidate]
        exact = queries.compute_squared_distances(query_indices, references, reference_indices)
        parts.append(Pairs(query_indices, reference_indices, exact))
        pending = pending[needs_retry]
        neighbor_count *= RETRY_GROWTH
    return concat_pairs(parts)


class _SharedTree:
    """A k-d tree that is built once for all the threads that search the same rows concurrently."""

    _instances: ClassVar[WeakValueDictionary[int, _SharedTree]] = WeakValueDictionary()
    _instances_lock = Lock()

    def __init__(self, references: FeatureMatrix) -> None:
        self._references = references
        self._build_lock = Lock()
        self._rows_and_tree: tuple[LoadedFeatures, Any] | None = None

    @classmethod
    def from_references(cls, references: FeatureMatrix) -> _SharedTree:
        """Return the instance that another task holds for this very object, or else a new one."""
        with cls._instances_lock:
            return cls._instances.setdefault(id(references), cls(references))

    def get_or_build(self) -> tuple[LoadedFeatures, Any]:
        """Return the loaded reference rows and their `cKDTree`, which the first caller builds."""
        with self._build_lock:
            if self._rows_and_tree is None:
                rows = self._references.load_for_distances()
                # In this layout, the tree does not copy the coordinates.
                coordinates = embed_rows(rows, np.float64, order="F").T
                tree = cKDTree(coordinates, LEAF_SIZE, balanced_tree=False, compact_nodes=False)
                self._rows_and_tree = rows, tree
            return self._rows_and_tree
