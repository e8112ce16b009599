"""The k nearest reference rows of each query row. `reference_indices` must be ascending."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from resample_cli.neighbors.duplicates import find_first_duplicates, limit_duplicates
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kernels.pairs import Pairs, SearchTask, concat_pairs, select_nearest
from resample_cli.neighbors.planning import plan_search
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import FloatArray, IntArray, iter_slices

BYTES_PER_NEIGHBOR = 48  # an index and a distance, with their temporary copies


class Neighbors(NamedTuple):
    """Two matrices of shape (queries, k), with the nearest neighbor first."""

    indices: IntArray
    squared_distances: FloatArray


def find_nearest_neighbors(
    features: FeatureMatrix, query_indices: IntArray, reference_indices: IntArray, k: int
) -> Neighbors:
    """Return the `k` nearest of `reference_indices` for each of `query_indices`, except itself.

    Duplicate queries are searched once.
    """
    first_duplicates = find_first_duplicates(features.take(query_indices))
    distinct = np.flatnonzero(first_duplicates == np.arange(len(query_indices)))
    # A query that is also a reference row finds itself, and so needs one more neighbor.
    search_k = k + _has_overlap(features, query_indices, reference_indices)
    indices = np.empty((len(distinct), search_k), np.int64)
    squared_distances = np.empty((len(distinct), search_k))
    blocks = _iter_blocks_with_self(features, query_indices[distinct], reference_indices, search_k)
    for block, neighbors in blocks:
        indices[block] = neighbors.indices
        squared_distances[block] = neighbors.squared_distances
    if len(distinct) < len(query_indices):
        result_of_query = np.searchsorted(distinct, first_duplicates)
        indices = indices[result_of_query]
        squared_distances = squared_distances[result_of_query]
    return _drop_self_matches(query_indices, Neighbors(indices, squared_distances), k)


def iter_neighbor_indices(
    features: FeatureMatrix, query_indices: IntArray, reference_indices: IntArray, k: int
) -> Iterator[tuple[slice, IntArray]]:
    """Yield slices of `query_indices` that fit in memory, with their `k` neighbors' indices."""
    batch_size = get_context().budget.neighbor_list_bytes // (BYTES_PER_NEIGHBOR * (k + 1))
    for batch in iter_slices(len(query_indices), batch_size):
        neighbors = find_nearest_neighbors(features, query_indices[batch], reference_indices, k)
        yield batch, neighbors.indices


def iter_neighbor_blocks(
    features: FeatureMatrix,
    query_indices: IntArray,
    reference_indices: IntArray,
    k: int,
    farthest: bool = False,
) -> Iterator[tuple[slice, Neighbors]]:
    """Yield each task's slice of `query_indices`, with its `k` nearest or `farthest` references.

    It is for callers that reduce each block, and so never hold all the neighbors.
    """
    search_k = k + _has_overlap(features, query_indices, reference_indices)
    search_k = min(search_k, len(reference_indices))
    blocks = _iter_blocks_with_self(features, query_indices, reference_indices, search_k, farthest)
    for block, neighbors in blocks:
        yield block, _drop_self_matches(query_indices[block], neighbors, k)


def compute_mean_distances(
    features: FeatureMatrix,
    query_indices: IntArray,
    reference_indices: IntArray,
    k: int,
    farthest: bool = False,
) -> FloatArray:
    """Return each query's mean distance to its `k` nearest, or `farthest`, reference rows."""
    means = np.empty(len(query_indices))
    blocks = iter_neighbor_blocks(features, query_indices, reference_indices, k, farthest)
    for block, neighbors in blocks:
        means[block] = np.sqrt(neighbors.squared_distances).sum(axis=1) / k
    return means


def find_best_neighbor_ranks(
    features: FeatureMatrix, query_indices: IntArray, reference_indices: IntArray, rank_limit: int
) -> tuple[IntArray, FloatArray]:
    """Return each reference row's lowest rank in any query's neighbor list, counting from 0.

    The second array has its smallest squared distance to a query that gives it that rank. A row
    with no rank below `rank_limit` gets `rank_limit` and an infinite distance.
    """
    best_ranks = np.full(len(reference_indices), rank_limit)
    best_squared_distances = np.full(len(reference_indices), np.inf)
    has_overlap = _has_overlap(features, query_indices, reference_indices)
    if not has_overlap:  # duplicate queries would give the same ranks
        first_duplicates = find_first_duplicates(features.take(query_indices))
        query_indices = query_indices[first_duplicates == np.arange(len(query_indices))]
    k = min(rank_limit, len(reference_indices) - has_overlap)
    for _, neighbors in iter_neighbor_blocks(features, query_indices, reference_indices, k):
        positions = np.searchsorted(reference_indices, neighbors.indices.ravel())
        ranks = np.tile(np.arange(k), len(neighbors.indices))
        previous_ranks = best_ranks[positions]
        np.minimum.at(best_ranks, positions, ranks)
        # A lower rank invalidates the distance that was recorded at the previous one.
        best_squared_distances[positions[best_ranks[positions] < previous_ranks]] = np.inf
        is_best_rank = ranks == best_ranks[positions]
        squared_distances = neighbors.squared_distances.ravel()[is_best_rank]
        np.minimum.at(best_squared_distances, positions[is_best_rank], squared_distances)
    return best_ranks, best_squared_distances


def iter_nearest_pairs(
    queries: FeatureMatrix,
    references: FeatureMatrix,
    k: int,
    *,
    farthest: bool = False,
    keep_ties: bool = False,
) -> Iterator[tuple[slice, Pairs]]:
    """Yield blocks of `queries`, each with the pairs of a query and its `k` nearest `references`.

    It runs one task per block and shard of `references`, and merges the shards. A query can be
    paired with itself. `SearchTask` describes `farthest` and `keep_ties`.
    """
    if not len(queries):
        return
    plan = plan_search(queries, references, k, farthest)
    blocks = list(iter_slices(len(queries), plan.queries_per_task))
    shard_slices = list(iter_slices(len(references), plan.references_per_task))
    # Tasks get the same object for a shard, which lets them share its k-d tree.
    shards = [plan.references.take(shard_slice) for shard_slice in shard_slices]
    tasks = [
        SearchTask(queries.take(block), shard, k, queries.block_rows, farthest, keep_ties)
        for block in blocks
        for shard in shards
    ]
    results = get_context().map_kernel(plan.kernel, tasks)
    for block in blocks:
        nearest = next(results)
        for shard_slice in shard_slices[1:]:
            pairs = next(results)
            pairs = pairs._replace(reference_indices=pairs.reference_indices + shard_slice.start)
            nearest = select_nearest(
                concat_pairs([nearest, pairs]), references.tie_break_ranks, k, keep_ties
            )
        yield block, nearest


def _iter_blocks_with_self(
    features: FeatureMatrix,
    query_indices: IntArray,
    reference_indices: IntArray,
    k: int,
    farthest: bool = False,
) -> Iterator[tuple[slice, Neighbors]]:
    """Yield blocks of `query_indices` with `k` neighbors each, which can include the query."""
    reference_indices = _drop_surplus_duplicates(features, reference_indices, k)
    queries, references = features.take(query_indices), features.take(reference_indices)
    for block, pairs in iter_nearest_pairs(queries, references, k, farthest=farthest):
        indices = reference_indices[pairs.reference_indices].reshape(-1, k)
        # A search for the farthest rows negates its distances.
        yield block, Neighbors(indices, np.abs(pairs.squared_distances).reshape(-1, k))


def _drop_surplus_duplicates(features: FeatureMatrix, indices: IntArray, k: int) -> IntArray:
    """Return `indices` without the duplicates that lose a tie to `k` others, for every query."""
    first_duplicates = find_first_duplicates(features.take(indices))
    return indices[limit_duplicates(first_duplicates, features.tie_break_ranks[indices], k)]


def _has_overlap(
    features: FeatureMatrix, query_indices: IntArray, reference_indices: IntArray
) -> bool:
    """Return whether any row is both a query and a reference row."""
    is_reference = np.zeros(len(features), bool)
    is_reference[reference_indices] = True
    return bool(is_reference[query_indices].any())


def _drop_self_matches(query_indices: IntArray, neighbors: Neighbors, k: int) -> Neighbors:
    """Reduce `k + 1` `neighbors` per query to `k`, dropping the query itself or else the last."""
    if neighbors.indices.shape[1] == k:
        return neighbors
    is_kept = neighbors.indices != query_indices[:, None]
    is_kept[is_kept.all(axis=1), -1] = False
    return Neighbors(
        neighbors.indices[is_kept].reshape(-1, k),
        neighbors.squared_distances[is_kept].reshape(-1, k),
    )
