"""k-means, initialized and mostly converged on a sample, and then finished on all rows.

The private functions take `points`: one row per sample, with its coordinates followed by a 1. In a
matrix product, that last column adds each center's squared norm.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from resample_cli.neighbors.distance import DistanceMetric
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.kernels.bounds import embed_rows
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import FloatArray, IntArray, iter_slices, mark_run_starts

SAMPLE_SIZE_PER_CLUSTER = 64  # enough rows to position the centers roughly
MIN_SAMPLE_SIZE = 20_000
MAX_INIT_ROUNDS = 48  # each is a pass over the sample, so a round chooses several centers
CANDIDATES_PER_CENTER = 3  # in greedy k-means++, which keeps the one that lowers inertia most
MAX_ITERATIONS = 100
# Lloyd's algorithm stops below this relative decrease in inertia. Iterations on the sample are not
# final and those after it are expensive, so only a run without a sample converges closely.
SAMPLE_TOLERANCE = 3e-3
REFINEMENT_TOLERANCE = 1e-3
UNSAMPLED_TOLERANCE = 2e-4
MAX_FLOAT32_EXTENT = 2000  # beyond it, float32 squares cannot distinguish nearby centers
EMBEDDING_BLOCK_ROWS = 8192  # a block fits the cache
DISTANCES_PER_TILE = 2**17  # a tile fits the cache
MIN_TILE_ROWS = 64
TILES_PER_TASK = 8
PROJECTION_WIDTH = 32  # coordinates for each high-cardinality categorical feature


class Clustering(NamedTuple):
    """The result of k-means, with one entry per row in each array. No cluster is empty."""

    cluster_of_row: IntArray
    squared_distances: FloatArray  # to the center of the row's cluster
    tie_break_ranks: IntArray

    def find_central_rows(self) -> IntArray:
        """Return the index of the row that is nearest to the center of each cluster."""
        order = np.lexsort((self.tie_break_ranks, self.squared_distances, self.cluster_of_row))
        return order[mark_run_starts(self.cluster_of_row[order])]


def fit_kmeans(features: FeatureMatrix, cluster_count: int, rng: Generator) -> Clustering:
    """Return a partition of the rows of `features` into exactly `cluster_count` clusters."""
    points = _embed_points(features)
    ranks = features.tie_break_ranks
    sample_size = max(SAMPLE_SIZE_PER_CLUSTER * cluster_count, MIN_SAMPLE_SIZE)
    if len(points) > 2 * sample_size:
        sample_indices = np.sort(rng.choice(len(points), sample_size, replace=False))
        sample = points[sample_indices]
        centers = _initialize_centers(sample, cluster_count, rng)
        centers, _ = _run_lloyd(sample, ranks[sample_indices], centers, SAMPLE_TOLERANCE)
        tolerance = REFINEMENT_TOLERANCE
    else:
        centers = _initialize_centers(points, cluster_count, rng)
        tolerance = UNSAMPLED_TOLERANCE
    centers, cluster_of_row = _run_lloyd(points, ranks, centers, tolerance)
    offsets = centers[cluster_of_row]
    offsets -= points[:, :-1]
    return Clustering(cluster_of_row, np.einsum("ij,ij->i", offsets, offsets), ranks)


def compute_scatter(features: FeatureMatrix) -> float:
    """Return the mean squared distance of the rows of `features` from their mean."""
    rows = features.load_for_distances()
    # A one-hot encoding with categories 1 apart would have half the Gini impurity as its variance.
    high_cardinality_codes = rows.codes[features.metric.high_cardinality_columns]
    frequencies = (np.bincount(codes) / len(rows) for codes in high_cardinality_codes)
    categorical_variance = sum((1 - np.square(fractions).sum()) / 2 for fractions in frequencies)
    return float(embed_rows(rows, np.float64).var(axis=1).sum() + categorical_variance)


def _embed_points(features: FeatureMatrix) -> FloatArray:
    """Return the coordinates of each row, with high-cardinality features projected, and a 1."""
    metric = features.metric
    precision = np.float32 if metric.extent < MAX_FLOAT32_EXTENT else np.float64
    projections = _draw_category_projections(metric)
    coordinate_count = metric.embedding_width + PROJECTION_WIDTH * len(projections)
    points = np.ones((len(features), coordinate_count + 1), precision)

    def embed_block(block: slice) -> None:
        rows = features.take(block).load_for_distances()
        code_columns = zip(projections, rows.codes[metric.high_cardinality_columns], strict=True)
        projected = [projection[:, codes] for projection, codes in code_columns]
        points[block, :-1] = np.concatenate([embed_rows(rows, precision), *projected]).T

    list(get_context().map(embed_block, list(iter_slices(len(features), EMBEDDING_BLOCK_ROWS))))
    return points


def _draw_category_projections(metric: DistanceMetric) -> list[FloatArray]:
    """Return a matrix for each high-cardinality feature, with a random sign vector per category.

    The vectors are scaled so that two categories lie about 1 apart, as they do in `metric`.
    """
    rng = np.random.default_rng(0)
    magnitude = (0.5 / PROJECTION_WIDTH) ** 0.5
    values = np.array([-magnitude, magnitude], np.float32)
    category_counts = metric.code_counts[metric.high_cardinality_columns]
    return [rng.choice(values, (PROJECTION_WIDTH, count)) for count in category_counts]


def _run_lloyd(
    points: FloatArray, tie_break_ranks: IntArray, centers: FloatArray, tolerance: float
) -> tuple[FloatArray, IntArray]:
    """Run Lloyd's algorithm from `centers`, and return the centers and each point's cluster.

    It stops when an iteration lowers the inertia by at most the fraction `tolerance`.
    """
    columns = np.ascontiguousarray(points[:, :-1].T)
    squared_norms = _compute_squared_norms(points)
    previous_inertia = np.inf
    for _ in range(MAX_ITERATIONS):
        cluster_of_row, partial_distances = _assign_to_centers(points, centers)
        squared_distances = np.maximum(partial_distances + squared_norms, 0)
        cluster_sizes = _fill_empty_clusters(
            cluster_of_row, squared_distances, tie_break_ranks, len(centers)
        )
        centers = np.empty_like(centers)
        for index, column in enumerate(columns):
            centers[:, index] = np.bincount(cluster_of_row, column, len(centers)) / cluster_sizes
        inertia = float(squared_distances.sum(dtype=float))
        if previous_inertia - inertia <= tolerance * inertia:
            break
        previous_inertia = inertia
    return centers, cluster_of_row


def _initialize_centers(points: FloatArray, cluster_count: int, rng: Generator) -> FloatArray:
    """Return `cluster_count` centers from `points` by greedy k-means++, several in each round.

    The last column of `points` holds ones, and is no coordinate. It lets one matrix product give
    each squared distance minus the squared norm of the point: the partial distance.
    """
    squared_norms = _compute_squared_norms(points)

    def assign_to_points(center_indices: IntArray) -> tuple[IntArray, FloatArray]:
        nearest, partial_distances = _assign_to_centers(points, points[center_indices, :-1])
        return nearest, partial_distances + squared_norms

    chosen = [rng.integers(len(points), size=1)]
    squared_distances = np.maximum(assign_to_points(chosen[0])[1], 0)
    centers_per_round = -(-cluster_count // MAX_INIT_ROUNDS)
    for round_slice in iter_slices(cluster_count - 1, centers_per_round):
        center_count = round_slice.stop - round_slice.start
        # The smallest keys are a draw without replacement, in proportion to `squared_distances`.
        keys = rng.exponential(size=len(points)) / (squared_distances.astype(float) + 1e-300)
        candidate_count = min(CANDIDATES_PER_CENTER * center_count, len(points))
        candidates = np.argpartition(keys, candidate_count - 1)[:candidate_count]
        candidates = candidates[np.argsort(keys[candidates])]
        nearest_candidates, candidate_distances = assign_to_points(candidates)
        decreases = np.maximum(squared_distances - candidate_distances, 0)
        inertia_gains = np.bincount(nearest_candidates, decreases, candidate_count)
        chosen.append(candidates[np.argsort(-inertia_gains, kind="stable")[:center_count]])
        squared_distances = np.clip(assign_to_points(chosen[-1])[1], 0, squared_distances)
    return points[np.concatenate(chosen), :-1]


def _assign_to_centers(points: FloatArray, centers: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return each point's nearest center, and the squared distance minus its squared norm."""
    weights = np.vstack([-2 * centers.T, np.einsum("ij,ij->i", centers, centers)])
    nearest_centers = np.empty(len(points), np.int64)
    partial_distances = np.empty(len(points), points.dtype)
    # The tile size is fixed, so that no rounding depends on the number of threads.
    tile_rows = max(DISTANCES_PER_TILE // len(centers), MIN_TILE_ROWS)

    def assign_block(block: slice) -> None:
        for tile in iter_slices(block.stop, tile_rows, block.start):
            distances = points[tile] @ weights
            nearest_centers[tile] = distances.argmin(axis=1)
            partial_distances[tile] = distances[np.arange(len(distances)), nearest_centers[tile]]

    blocks = list(iter_slices(len(points), TILES_PER_TASK * tile_rows))
    list(get_context().map(assign_block, blocks))
    return nearest_centers, partial_distances


def _fill_empty_clusters(
    cluster_of_row: IntArray,
    squared_distances: FloatArray,
    tie_break_ranks: IntArray,
    cluster_count: int,
) -> IntArray:
    """Move the rows farthest from their centers to the empty clusters, and return the new sizes.

    `cluster_of_row` is modified in place. Each cluster keeps its most central row.
    """
    empty_clusters = np.flatnonzero(np.bincount(cluster_of_row, minlength=cluster_count) == 0)
    if len(empty_clusters):
        order = np.lexsort((tie_break_ranks, squared_distances, cluster_of_row))
        movable = order[~mark_run_starts(cluster_of_row[order])]
        farthest_first = np.lexsort((tie_break_ranks[movable], -squared_distances[movable]))
        cluster_of_row[movable[farthest_first[: len(empty_clusters)]]] = empty_clusters
    return np.bincount(cluster_of_row, minlength=cluster_count)


def _compute_squared_norms(points: FloatArray) -> FloatArray:
    """Return the squared norm of each point, without its trailing 1."""
    squared_norms: FloatArray = np.einsum("ij,ij->i", points[:, :-1], points[:, :-1])
    return squared_norms
