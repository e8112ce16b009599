"""Nearest rows by a lower bound on every pair, and exact distances for the few candidates."""

from collections.abc import Callable, Iterator

import numpy as np

from resample_cli.neighbors.kernels.bounds import (
    DistanceBounds,
    Precision,
    TileScanner,
    choose_precision,
    select_kth_smallest,
)
from resample_cli.neighbors.kernels.pairs import Pairs, SearchTask, batch_candidates, concat_pairs
from resample_cli.utils.arrays import FloatArray, IntArray, iter_slices

# The k-th smallest minimum of a few coarse stripes bounds the k-th nearest distance. With four
# stripes per neighbor, the k nearest rows seldom share one, so the bound is tight.
STRIPES_PER_NEIGHBOR = 4
MIN_STRIPES = 16
# Fine stripes cost one pass over their minima, and one over each stripe within the radius. About
# sqrt(FINE_STRIPE_FACTOR * k * rows) of them balance the two.
FINE_STRIPE_FACTOR = 8
MAX_CANDIDATE_FRACTION = 1 / 64  # beyond it, float64 bounds cost less than the exact distances


class InsufficientPrecisionError(Exception):
    """The float32 lower bounds leave too many candidates. The caller retries in float64."""


def search_brute_force(task: SearchTask) -> Pairs:
    """Return the nearest pairs of `task`, by bounding the distance to every reference row."""
    return run_with_precision_fallback(_search_blocks, task)


def run_with_precision_fallback(
    search: Callable[[SearchTask, Precision], Pairs], task: SearchTask
) -> Pairs:
    """Return the result of `search` on `task`, repeated in float64 if float32 is insufficient."""
    try:
        return search(task, choose_precision(task.queries.metric))
    except InsufficientPrecisionError:
        return search(task, np.float64)


def compute_stripe_count(k: int) -> int:
    """Return the number of stripes whose minima give a tight bound on the `k`-th distance."""
    return max(MIN_STRIPES, STRIPES_PER_NEIGHBOR * k)


def compute_max_candidates(precision: Precision, row_count: int, k: int) -> float:
    """Return the candidates per query, among `row_count` rows, above which `precision` fails."""
    if precision is not np.float32:
        return np.inf
    return STRIPES_PER_NEIGHBOR * k + MIN_STRIPES + MAX_CANDIDATE_FRACTION * row_count


def _search_blocks(task: SearchTask, precision: Precision) -> Pairs:
    """Merge the nearest pairs of each block of reference rows, with bounds in `precision`."""
    queries = DistanceBounds(task.queries.load_for_distances(), precision, task.farthest)
    squared_radii = np.full(len(queries), np.inf, precision)  # bounds on the k-th distances
    nearest = Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    for block in iter_slices(len(task.references), task.block_rows):
        references = DistanceBounds(
            task.references.take(block).load_for_distances(), precision, task.farthest
        )
        parts = [nearest]
        candidates = _iter_candidates(queries, references, task.k, squared_radii)
        for query_indices, offsets in batch_candidates(candidates):
            distances = queries.rows.compute_squared_distances(
                query_indices, references.rows, offsets
            )
            pairs = Pairs(query_indices, offsets + block.start, distances * queries.sign)
            parts.append(task.select_nearest(pairs))
        nonempty_parts = [part for part in parts if len(part.query_indices)]
        nearest = task.select_nearest(concat_pairs(nonempty_parts))
        if block.stop < len(task.references):
            nearest.tighten_radii(squared_radii, task.k)
    return nearest


def _iter_candidates(
    queries: DistanceBounds, references: DistanceBounds, k: int, squared_radii: FloatArray
) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield, per tile, the query and reference indices of each pair that can be among `k` nearest.

    `squared_radii` has an upper bound on each query's `k`-th distance, which may be infinite.
    """
    coarse_count = compute_stripe_count(k)
    target_fine_count = (FINE_STRIPE_FACTOR * k * len(references)) ** 0.5
    fine_per_coarse = max(1, round(target_fine_count / coarse_count))
    scanner = TileScanner(references, coarse_count * fine_per_coarse)
    if scanner.stripe_count % coarse_count:  # too few rows, so each is a stripe
        coarse_count = scanner.stripe_count
    max_candidates = compute_max_candidates(references.precision, len(references), k)
    for tile in iter_slices(len(queries), scanner.tile_size):
        lower_bounds, stripe_minima = scanner.scan_tile(queries, tile)
        query_count = stripe_minima.shape[1]
        radii = squared_radii[tile]
        if coarse_count >= k:
            coarse_minima = stripe_minima.reshape(-1, coarse_count, query_count).min(axis=0)
            kth_bounds = select_kth_smallest(coarse_minima, k)
            radii = np.minimum(radii, queries.compute_upper_bounds(kth_bounds, tile, references))
        positions, reference_indices = scanner.find_candidates(lower_bounds, stripe_minima, radii)
        if len(reference_indices) > query_count * max_candidates:
            raise InsufficientPrecisionError
        yield positions + tile.start, reference_indices
