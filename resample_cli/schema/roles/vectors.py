"""Fits a column of float lists of one length, such as embeddings, as one number per coordinate."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.io.table import Table
from resample_cli.neighbors.distance import normalize_vectors
from resample_cli.runtime.context import get_context
from resample_cli.runtime.on_disk import ColumnRef
from resample_cli.runtime.store import SpillStore
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.type_inference import MAX_MAGNITUDE
from resample_cli.schema.roles import thresholds
from resample_cli.schema.roles.column import NumberColumn, Role, VectorColumn, VectorFormat
from resample_cli.utils.arrays import (
    FloatArray,
    combine_chunks,
    iter_slices,
    subsample_evenly,
    to_arrow,
    to_numpy,
)

TRANSPOSE_BLOCK_CELLS = 2**18  # few enough to transpose within the CPU cache


def fit_vector_column(parser: ColumnParser, store: SpillStore, index: int) -> VectorColumn | None:
    """Return the list column `index` fitted on `parser`'s fit rows, with its values in `store`.

    An empty list is a missing value. The result is None if the other lists differ in length, are
    too short or too long, or are all missing.
    """
    table, train_indices = parser.table, parser.fit_indices
    lengths = to_numpy(table.load_column(index, pc.list_value_length))[train_indices]
    dimension = int(lengths.max())
    if not thresholds.MIN_VECTOR_DIMENSION <= dimension <= thresholds.MAX_VECTOR_DIMENSION:
        return None
    if ((lengths > 0) & (lengths < dimension)).any():
        return None
    coordinates = _store_coordinates(table, store, index, dimension)
    present_indices = train_indices[~np.isnan(coordinates[0].take(train_indices))]
    if not len(present_indices):
        return None

    sample_size = max(thresholds.VECTOR_SAMPLE_CELLS // dimension, 2)
    sample_indices = subsample_evenly(present_indices, sample_size)
    sample = np.array([coordinate.take(sample_indices) for coordinate in coordinates], float)
    vector_format = VectorFormat.from_sample(table.types[index], sample)
    directions = normalize_vectors(sample)
    deviation = float(np.sqrt(directions.var(axis=1).sum()))
    scale = deviation if parser.options.scale == "standard" and deviation > 0 else 1.0
    name = table.get_display_name(index)
    reason = f"lists of {dimension:,} numbers"
    missing_count = len(train_indices) - len(present_indices)
    coordinate_columns = [
        NumberColumn(
            index,
            name,
            Role.CONTINUOUS,
            reason,
            missing_count=missing_count,
            values=values,
            low=-1,
            high=1,
            median=mean,
            scale=scale,
        )
        for values, mean in zip(coordinates, directions.mean(axis=1).tolist(), strict=True)
    ]
    return VectorColumn(
        index,
        name,
        Role.VECTOR,
        reason,
        missing_count=missing_count,
        coordinates=coordinate_columns,
        format=vector_format,
    )


def _store_coordinates(
    table: Table, store: SpillStore, index: int, dimension: int
) -> list[ColumnRef]:
    """Transpose the list column `index` into `dimension` columns in `store`, and return them.

    Each pass over the column extracts as many coordinates as the memory budget allows.
    """
    dtype = np.dtype("f8" if table.types[index].value_type == pa.float64() else "f4")
    coordinates_per_pass = get_context().budget.vector_bytes // (dtype.itemsize * len(table))
    coordinates: list[ColumnRef] = []
    for coordinate_slice in iter_slices(dimension, coordinates_per_pass):
        matrix = np.empty((coordinate_slice.stop - coordinate_slice.start, len(table)), dtype)
        start = 0
        for cells in table.iter_column_blocks(index):
            for row_slice in iter_slices(len(cells), TRANSPOSE_BLOCK_CELLS // dimension):
                vectors = _convert_lists(combine_chunks(cells[row_slice]), dimension)
                matrix[:, start : start + len(vectors)] = vectors[:, coordinate_slice].T
                start += len(vectors)
        coordinates.extend(store.store_columns(matrix))
    return coordinates


def _convert_lists(cells: pa.Array, dimension: int) -> FloatArray:
    """Return the lists in `cells` as the rows of a matrix with `dimension` columns.

    A list of another length, or with a missing or huge element, becomes a row of NaN.
    """
    has_full_length = to_numpy(pc.list_value_length(cells)) == dimension
    full_lists = cells if has_full_length.all() else cells.filter(to_arrow(has_full_length))
    vectors = to_numpy(full_lists.flatten(), np.nan).reshape(-1, dimension)
    is_valid = np.abs(vectors).max(axis=1, initial=0).astype(float) < MAX_MAGNITUDE
    if has_full_length.all() and is_valid.all():
        return vectors
    matrix = np.full((len(cells), dimension), np.nan)
    matrix[np.flatnonzero(has_full_length)[is_valid]] = vectors[is_valid]
    return matrix
