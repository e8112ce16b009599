"""Approximates consecutive rows that lie on lines, as SMOTE's do, by the vertices of a polyline.

Distances between a few vertices then bound those between all rows. That more than halves the CPU
time of `smote+enn` on a generated table of 60,000 rows, 30 columns and 0.17% minority rows: 1.0 s
with this pass, and 3.4 s without. Where the search is already fast, as for `smote+tomek` or with
8 columns, the pass adds up to 0.4 s.

Proof of the bound. Write D for the squared distance. The point p at the fraction t of the chord
from a to b has, to any point x,

    D(p, x) = (1 - t) D(a, x) + t D(b, x) - t (1 - t) D(a, b).

So D(p, x) is at least that of the nearer endpoint minus the last term, the *chord correction*. By
the triangle inequality, a row beside the chord is nearer to x than p is by at most its offset.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from resample_cli.neighbors.distance import LoadedFeatures
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.context import get_context
from resample_cli.utils.arrays import (
    FloatArray,
    IntArray,
    iter_slices,
    mark_run_starts,
    subsample_evenly,
)

TARGET_CHORD_FRACTION = 0.85  # of the maximum length, since a chord ends one step past its target
MAX_OFFSET_FRACTION = 0.04  # of the maximum chord length
MIN_DETOUR_FRACTION = 0.2  # of the shorter of two steps, for them to count as a turn
RELATIVE_TOLERANCE = 1e-9  # a generous bound on the rounding of an exact distance
SAMPLE_RUN_COUNT = 8  # runs of consecutive rows that show whether the rows form lines
SAMPLE_RUN_LENGTH = 128
MAX_VERTEX_FRACTION = 0.7  # with more vertices, a polyline saves too little


class Polyline(NamedTuple):
    """The chord that each row lies beside. That of a vertex starts and ends at the row itself."""

    start_indices: IntArray
    end_indices: IntArray
    chord_corrections: FloatArray  # squared distances
    offsets: FloatArray  # the distance from each row to its chord, not squared

    @property
    def vertex_indices(self) -> IntArray:
        return np.flatnonzero(self.start_indices == self.end_indices)


def fit_polyline(features: FeatureMatrix, max_chord_length: float) -> Polyline:
    """Return a polyline through the rows of `features`, with chords up to about `max_chord_length`.

    If a sample shows that few rows lie on lines, every row is a vertex.
    """
    all_indices = np.arange(len(features))
    run_starts = subsample_evenly(all_indices[::SAMPLE_RUN_LENGTH], SAMPLE_RUN_COUNT)
    sample_indices = np.concatenate(
        [all_indices[start : start + SAMPLE_RUN_LENGTH] for start in run_starts]
    )
    sample_polyline = _fit_block(features.take(sample_indices), max_chord_length)
    if len(sample_polyline.vertex_indices) > MAX_VERTEX_FRACTION * len(sample_indices):
        return Polyline(all_indices, all_indices, np.zeros(len(features)), np.zeros(len(features)))

    blocks = list(iter_slices(len(features), features.block_rows))
    block_polylines = get_context().map_kernel(
        partial(_fit_block, max_chord_length=max_chord_length),
        [features.take(block) for block in blocks],
    )
    parts = [
        polyline._replace(
            start_indices=polyline.start_indices + block.start,
            end_indices=polyline.end_indices + block.start,
        )
        for block, polyline in zip(blocks, block_polylines, strict=True)
    ]
    return Polyline(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_block(features: FeatureMatrix, max_chord_length: float) -> Polyline:
    """Return the polyline of one block. A row that is far from its chord becomes a vertex."""
    rows = features.load_for_distances()
    indices = np.arange(len(rows))
    vertices = _select_vertices(rows, max_chord_length)
    starts = vertices[np.searchsorted(vertices, indices, side="right") - 1]
    ends = vertices[np.searchsorted(vertices, indices)]

    # Project each row onto its chord, from the three squared side lengths of their triangle.
    to_start = rows.compute_squared_distances(indices, rows, starts)
    to_end = rows.compute_squared_distances(indices, rows, ends)
    chords = rows.compute_squared_distances(starts, rows, ends)
    fractions = ((to_start - to_end + chords) / np.where(chords > 0, 2 * chords, 1)).clip(0, 1)
    corrections = fractions * (1 - fractions) * chords
    tolerances = RELATIVE_TOLERANCE * (to_start + to_end)
    offsets = np.sqrt((1 - fractions) * to_start + fractions * to_end - corrections + tolerances)

    max_correction = max_chord_length**2 / 4  # at the middle of a chord of the maximum length
    is_on_chord = (offsets <= MAX_OFFSET_FRACTION * max_chord_length) & (
        corrections <= max_correction
    )
    return Polyline(
        start_indices=np.where(is_on_chord, starts, indices),
        end_indices=np.where(is_on_chord, ends, indices),
        chord_corrections=np.where(is_on_chord, corrections + tolerances, 0),
        offsets=np.where(is_on_chord, offsets, 0),
    )


def _select_vertices(rows: LoadedFeatures, max_chord_length: float) -> IntArray:
    """Return the first and last of `rows`, each turn of their path, and one per chord length."""
    indices = np.arange(len(rows))
    steps = np.sqrt(rows.compute_squared_distances(indices[:-1], rows, indices[1:]))
    # A step counts as at most one chord, so that a huge one cannot absorb later ones in the sum.
    steps_in_chords = np.minimum(steps / (TARGET_CHORD_FRACTION * max_chord_length), 1)
    is_vertex = mark_run_starts(np.floor(np.append(0, np.cumsum(steps_in_chords))))

    shortcuts = np.sqrt(rows.compute_squared_distances(indices[:-2], rows, indices[2:]))
    shorter_steps = np.minimum(steps[:-1], steps[1:])
    longer_steps = np.maximum(steps[:-1], steps[1:])
    is_turn = shorter_steps + longer_steps - shortcuts > MIN_DETOUR_FRACTION * shorter_steps
    # Between tiny steps, the rounding of the values alone makes turns.
    max_offset = MAX_OFFSET_FRACTION * max_chord_length
    is_vertex[1:-1] |= is_turn & (longer_steps > 2 * max_offset)
    is_vertex[-1] = True
    return np.flatnonzero(is_vertex)
