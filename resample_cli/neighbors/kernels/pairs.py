"""The input and output of a kernel: a task, and pairs of rows with their exact distances."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray, rank_within_runs

BLOCK_BYTES_PER_PAIR = 16


class SearchTask(NamedTuple):
    """A request for the `k` nearest `references` of each row of `queries`."""

    queries: FeatureMatrix
    references: FeatureMatrix
    k: int
    block_rows: int  # how many rows to load at once
    farthest: bool = False  # negate the distances, so that the farthest rows rank first
    keep_ties: bool = False  # also keep the rows that are exactly as near as the k-th

    def select_nearest(self, pairs: Pairs) -> Pairs:
        """Return those of the candidate `pairs` that answer this task, in order."""
        return select_nearest(pairs, self.references.tie_break_ranks, self.k, self.keep_ties)


class Pairs(NamedTuple):
    """Three parallel arrays: a query, a reference row, and the squared distance between them."""

    query_indices: IntArray
    reference_indices: IntArray
    squared_distances: FloatArray

    def take(self, selection: IntArray | BoolArray) -> Pairs:
        """Return the pairs that the indices or the mask `selection` picks."""
        return Pairs(
            self.query_indices[selection],
            self.reference_indices[selection],
            self.squared_distances[selection],
        )

    def tighten_radii(self, squared_radii: FloatArray, k: int) -> None:
        """Lower each query's entry of `squared_radii` to its `k`-th distance, in place.

        The pairs must be sorted. A distance is rounded up, so that a float32 radius includes it.
        """
        kth = self.take(rank_within_runs(self.query_indices) == k - 1)
        rounded_up = np.nextafter(kth.squared_distances.astype(squared_radii.dtype), np.inf)
        squared_radii[kth.query_indices] = np.minimum(squared_radii[kth.query_indices], rounded_up)


def get_max_pair_count() -> int:
    """Return how many pairs a task may return or buffer, which bounds its memory."""
    return get_context().budget.block_bytes // BLOCK_BYTES_PER_PAIR


def concat_pairs(parts: Sequence[Pairs]) -> Pairs:
    """Return all `parts` end to end. A single part is not copied."""
    return parts[0] if len(parts) == 1 else Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def batch_candidates(
    candidates: Iterable[tuple[IntArray, IntArray]],
) -> Iterator[tuple[IntArray, ...]]:
    """Concatenate the (query indices, reference indices) of `candidates` into large batches."""
    batch = []
    pair_count = 0
    for query_indices, reference_indices in candidates:
        batch.append((query_indices, reference_indices))
        pair_count += len(reference_indices)
        if pair_count > get_max_pair_count():
            yield tuple(map(np.concatenate, zip(*batch, strict=True)))
            batch = []
            pair_count = 0
    if pair_count:
        yield tuple(map(np.concatenate, zip(*batch, strict=True)))


def select_nearest(pairs: Pairs, tie_break_ranks: IntArray, k: int, keep_ties: bool) -> Pairs:
    """Return each query's first `k` `pairs`, sorted by query, distance and `tie_break_ranks`.

    With `keep_ties`, further pairs at the `k`-th distance are included.
    """
    if not len(pairs.query_indices):
        return pairs
    if not _is_strictly_sorted(pairs):
        by_distance = np.argsort(pairs.squared_distances)
        # NumPy uses a radix sort for integers of up to 16 bits.
        query_keys = pairs.query_indices.astype(np.min_scalar_type(pairs.query_indices.max()))
        pairs = pairs.take(by_distance[np.argsort(query_keys[by_distance], kind="stable")])
        pairs = _sort_ties(pairs, tie_break_ranks)
    neighbor_ranks = rank_within_runs(pairs.query_indices)
    is_kept = neighbor_ranks < k
    if keep_ties:
        beyond_k = np.flatnonzero(~is_kept)
        kth_positions = beyond_k - neighbor_ranks[beyond_k] + k - 1
        distances = pairs.squared_distances
        is_kept[beyond_k] = distances[beyond_k] == distances[kth_positions]
    return pairs if is_kept.all() else pairs.take(is_kept)


def _is_strictly_sorted(pairs: Pairs) -> bool:
    """Return whether `pairs` are sorted by query and then distance, without any tie."""
    query_steps = np.diff(pairs.query_indices)
    if not (query_steps >= 0).all():
        return False
    return bool(((query_steps > 0) | (np.diff(pairs.squared_distances) > 0)).all())


def _sort_ties(pairs: Pairs, tie_break_ranks: IntArray) -> Pairs:
    """Order each run of `pairs` with an equal query and distance by `tie_break_ranks`."""
    queries, references, distances = pairs
    starts_run = (queries[1:] != queries[:-1]) | (distances[1:] != distances[:-1])
    if starts_run.all():
        return pairs
    run_ids = np.concatenate([[0], np.cumsum(starts_run)])
    ranks = tie_break_ranks[references]
    order = np.argsort(run_ids * (int(ranks.max()) + 1) + ranks)
    return pairs._replace(reference_indices=references[order])
