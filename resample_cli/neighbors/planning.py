"""Chooses the cheapest kernel for a search, and the size of its tasks.

Costs are per query. Their unit is one pair's lower bound in the brute-force kernel, so brute force
costs the number of reference rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kernels.bounds import DistanceBounds
from resample_cli.neighbors.kernels.brute_force import search_brute_force
from resample_cli.neighbors.kernels.inverted_file import (
    ClusterCenters,
    InvertedFileIndex,
    assign_to_clusters,
    compute_default_cluster_count,
    fit_centers,
    search_inverted_file,
)
from resample_cli.neighbors.kernels.kd_tree import estimate_kd_tree_cost, search_kd_tree
from resample_cli.neighbors.kernels.pairs import Pairs, SearchTask, get_max_pair_count
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import FloatArray, IntArray

# Below these sizes, the start-up of a task outweighs its work.
MIN_TREE_TASK_QUERIES = 2**16
MIN_BRUTE_FORCE_TASK_QUERIES = 512
MIN_SHARD_ROWS = 2048
MIN_QUERIES_AT_LARGE_K = 16  # per brute-force task, even if their pairs exceed the budget
MIN_BLOCKS_FOR_PACKING = 4  # each block of queries loads all reference rows again

TREE_REFERENCE_K = 6  # a tree's cost was measured at this k, and grows in proportion above it
TREE_BYTES_PER_VALUE = 32  # per coordinate or neighbor of a row

MIN_ROWS_FOR_INDEX = 1024  # on fewer reference rows, an inverted file index never pays
MAX_INDEX_TASK_QUERIES = 2**17
QUERY_SAMPLE_SIZE = 64  # queries that estimate the probed fraction
SAMPLE_SIZE_PER_CLUSTER = 32  # reference rows that estimate it
CLUSTER_COUNT_FACTORS = (0.25, 0.5, 1, 2, 4)  # the multiples of the default count that are compared
BYTES_PER_CLUSTER_PAIR = 16  # a hyperplane bound and its slope
QUERY_BYTES_PER_VALUE = 16  # per coordinate or candidate pair
QUERY_BYTES_PER_CLUSTER = 8
CANDIDATES_PER_NEIGHBOR = 4  # pairs that a query holds, per neighbor that it needs

# Measured costs of the inverted file kernel.
ROW_LOAD_COST = 60
ROW_LOAD_COST_PER_FEATURE = 10
CENTER_COST = 3  # of comparing a query with one center
PROBED_ROW_COST = 3  # of comparing a query with one row of a probed cluster


@dataclass(frozen=True)
class SearchPlan:
    """A kernel, and how to divide a search into tasks for it."""

    kernel: Callable[[SearchTask], Pairs]
    references: FeatureMatrix  # in their original order, but possibly packed
    queries_per_task: int
    references_per_task: int


class _KernelEstimate(NamedTuple):
    """A kernel's cost, and the function that plans it from the queries, references and k."""

    cost: float
    build_plan: Callable[[FeatureMatrix, FeatureMatrix, int], SearchPlan]


def plan_search(
    queries: FeatureMatrix, references: FeatureMatrix, k: int, farthest: bool = False
) -> SearchPlan:
    """Return the plan for finding the `k` nearest, or `farthest`, `references` of `queries`."""
    config = references.search_config
    if farthest:  # no other kernel can find the farthest rows
        return _plan_brute_force(queries, references, k)
    match config.algorithm:
        case "auto":
            return _find_cheapest_kernel(queries, references, k).build_plan(queries, references, k)
        case "kd_tree" if not len(references.metric.high_cardinality_columns):
            return _plan_kd_tree(queries, references, k)
        case "inverted_file":
            cluster_count = config.cluster_count or compute_default_cluster_count(len(references))
            return _plan_inverted_file(queries, references, k, cluster_count)
        case _:
            return _plan_brute_force(queries, references, k)


def estimate_search_cost(queries: FeatureMatrix, references: FeatureMatrix, k: int) -> float:
    """Return the cost per query of finding the `k` nearest `references` with the best kernel."""
    return _find_cheapest_kernel(queries, references, k).cost


def choose_cluster_count(
    queries: FeatureMatrix, references: FeatureMatrix, k: int, probed_fraction: float
) -> tuple[float, int]:
    """Return the lowest cost per query of an inverted file search, and its number of clusters.

    `probed_fraction` is the fraction of `references` that a query scans at the default number.
    """
    default_count = compute_default_cluster_count(len(references))

    def estimate_cost(cluster_count: int) -> float:
        # With one cluster every row is probed, and the fraction falls as a power of their number.
        exponent = math.log(cluster_count, default_count)
        probed_rows = len(references) * math.pow(probed_fraction, exponent)
        overhead = _estimate_index_overhead(queries, references, k, cluster_count)
        return overhead + PROBED_ROW_COST * probed_rows

    if configured_count := references.search_config.cluster_count:
        return estimate_cost(configured_count), configured_count
    max_pair_count = get_context().budget.cluster_bounds_bytes // BYTES_PER_CLUSTER_PAIR
    max_count = max(default_count, math.isqrt(max_pair_count))
    counts = (math.ceil(factor * default_count) for factor in CLUSTER_COUNT_FACTORS)
    return min((estimate_cost(count), count) for count in counts if count <= max_count)


def compute_index_task_size(queries: FeatureMatrix, cluster_count: int, k: int) -> int:
    """Return how many of `queries` one task should probe an index of `cluster_count` clusters for.

    Each task loads most of the index, so tasks are as large as memory allows, and of equal size.
    """
    context = get_context()
    value_count = queries.metric.embedding_width + CANDIDATES_PER_NEIGHBOR * k
    query_bytes = QUERY_BYTES_PER_VALUE * value_count + QUERY_BYTES_PER_CLUSTER * cluster_count
    max_queries = min(
        context.budget.search_task_bytes // (context.worker_count * query_bytes),
        MAX_INDEX_TASK_QUERIES,
    )
    tasks_per_worker = -(-len(queries) // (context.worker_count * max(max_queries, 1)))
    return -(-len(queries) // (context.worker_count * tasks_per_worker))


def sample_query_positions(query_count: int) -> IntArray:
    """Return a fixed, sorted sample of `QUERY_SAMPLE_SIZE` integers below `query_count`."""
    return np.sort(np.random.default_rng(0).integers(query_count, size=QUERY_SAMPLE_SIZE))


def build_sample_index(references: FeatureMatrix) -> InvertedFileIndex:
    """Return an index of a fixed sample of `references`, with the default number of clusters."""
    cluster_count = compute_default_cluster_count(len(references))
    sample_size = SAMPLE_SIZE_PER_CLUSTER * cluster_count
    sample_indices = np.sort(np.random.default_rng(1).integers(len(references), size=sample_size))
    centers = fit_centers(references, cluster_count)
    return InvertedFileIndex.from_centers(references.take(sample_indices), centers)


def measure_probed_fraction(
    queries: FeatureMatrix, squared_radii: FloatArray, index: InvertedFileIndex
) -> float:
    """Return the mean fraction of `index` that `queries` must scan to cover `squared_radii`."""
    query_bounds = DistanceBounds(queries.load_for_distances(), np.float64)
    queries_by_cluster = ClusterCenters(index.centers, np.float64).select_probes_in_radius(
        query_bounds, index.compute_hyperplane_bounds(), squared_radii
    )
    probe_counts = np.array([len(query_indices) for query_indices in queries_by_cluster])
    return float(probe_counts[index.cluster_of_row].mean() / len(queries))


def _find_cheapest_kernel(
    queries: FeatureMatrix, references: FeatureMatrix, k: int
) -> _KernelEstimate:
    """Return the kernel with the lowest estimated cost, sampling the data only if that can pay."""

    def estimate_tree(probed_rows: float) -> _KernelEstimate:
        cost = estimate_kd_tree_cost(queries.metric, len(queries), probed_rows)
        return _KernelEstimate(cost * max(1, k / TREE_REFERENCE_K), _plan_kd_tree)

    brute_force = _KernelEstimate(len(references), _plan_brute_force)
    cheapest = min(brute_force, estimate_tree(np.inf), key=lambda estimate: estimate.cost)
    default_count = compute_default_cluster_count(len(references))
    min_cluster_count = math.ceil(min(CLUSTER_COUNT_FACTORS) * default_count)
    if 2 * _estimate_index_overhead(queries, references, k, min_cluster_count) > cheapest.cost:
        return cheapest

    query_sample = queries.take(sample_query_positions(len(queries)))
    sample_index = build_sample_index(references)
    squared_radii = _estimate_initial_radii(query_sample, references, k, sample_index.centers)
    probed_fraction = measure_probed_fraction(query_sample, squared_radii, sample_index)
    index_cost, cluster_count = choose_cluster_count(queries, references, k, probed_fraction)
    return min(
        brute_force,
        estimate_tree(probed_fraction * len(references)),
        _KernelEstimate(index_cost, partial(_plan_inverted_file, cluster_count=cluster_count)),
        key=lambda estimate: estimate.cost,
    )


def _estimate_index_overhead(
    queries: FeatureMatrix, references: FeatureMatrix, k: int, cluster_count: int
) -> float:
    """Return the cost per query of an inverted file search before it probes any cluster.

    It is infinite if there are too few `references` in total, or per cluster for `k` neighbors.
    """
    if len(references) < MIN_ROWS_FOR_INDEX or 2 * k > len(references) / cluster_count:
        return np.inf
    row_cost = ROW_LOAD_COST + ROW_LOAD_COST_PER_FEATURE * references.metric.feature_count
    # One pass assigns the rows to clusters, and a second computes the hyperplane bounds.
    build_cost = 2 * (row_cost + cluster_count) * len(references) / len(queries)
    load_cost = row_cost * len(references) / compute_index_task_size(queries, cluster_count, k)
    return build_cost + load_cost + CENTER_COST * cluster_count


def _estimate_initial_radii(
    queries: FeatureMatrix, references: FeatureMatrix, k: int, centers: FloatArray
) -> FloatArray:
    """Estimate each query's squared distance to the `k`-th nearest row of its own cluster.

    It starts from the true `k`-th distance. Clusters ignore high-cardinality features, so where the
    true neighbors are in other clusters, the rows of its own may differ in all those features.
    """
    task = SearchTask(queries, references, k, references.block_rows)
    (pairs,) = get_context().map_kernel(search_brute_force, [task])
    query_clusters = assign_to_clusters(centers, queries)
    neighbor_clusters = assign_to_clusters(centers, references.take(pairs.reference_indices))
    is_other_cluster = neighbor_clusters.reshape(len(queries), -1) != query_clusters[:, None]
    kth_distances: FloatArray = pairs.squared_distances.reshape(len(queries), -1)[:, -1]
    max_mismatches = len(references.metric.high_cardinality_columns)
    return kth_distances + is_other_cluster.mean(axis=1) * max_mismatches


def _plan_inverted_file(
    queries: FeatureMatrix, references: FeatureMatrix, k: int, cluster_count: int
) -> SearchPlan:
    """Build an index of `references` with `cluster_count` clusters, which all tasks share."""
    index = InvertedFileIndex.from_features(references, cluster_count)
    kernel = partial(search_inverted_file, index, index.compute_hyperplane_bounds())
    queries_per_task = compute_index_task_size(queries, cluster_count, k)
    return SearchPlan(kernel, references, queries_per_task, len(references))


def _plan_kd_tree(queries: FeatureMatrix, references: FeatureMatrix, k: int) -> SearchPlan:
    """Plan few and large tasks, since each may have to build its own tree."""
    context = get_context()
    row_bytes = TREE_BYTES_PER_VALUE * (queries.metric.embedding_width + k)
    max_rows = context.budget.search_task_bytes // (context.worker_count * row_bytes)
    queries_per_worker = -(-len(queries) // context.worker_count)
    queries_to_amortize_build = max(len(references) // 4, MIN_TREE_TASK_QUERIES)
    queries_per_task = min(queries_per_worker, max_rows, queries_to_amortize_build)
    return SearchPlan(search_kd_tree, references, queries_per_task, max_rows)


def _plan_brute_force(queries: FeatureMatrix, references: FeatureMatrix, k: int) -> SearchPlan:
    """Plan one task per block of `queries` or, if they are few, per shard of `references`."""
    worker_count = get_context().worker_count
    block_rows = queries.block_rows
    queries_per_task = min(block_rows, max(get_max_pair_count() // k, MIN_QUERIES_AT_LARGE_K))
    references_per_task = len(references)
    if len(queries) >= MIN_BLOCKS_FOR_PACKING * queries_per_task:
        references = references.pack_rows()
    elif len(references) > len(queries):
        references_per_worker = -(-len(references) // worker_count)
        references_per_task = max(references_per_worker, min(block_rows, MIN_SHARD_ROWS))
    else:
        queries_per_worker = -(-len(queries) // worker_count)
        queries_per_task = min(
            queries_per_task, max(queries_per_worker, MIN_BRUTE_FORCE_TASK_QUERIES)
        )
    return SearchPlan(search_brute_force, references, queries_per_task, references_per_task)
