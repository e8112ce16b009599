"""Converts an estimator's `X` and `y` to Arrow, and the resampled rows back to their types."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import issparse

from resample_cli.api.column_blocks import (
    is_block_dtype,
    resample_block,
    to_arrow_columns,
    to_column_block,
)
from resample_cli.api.frames import FrameAdapter, create_frame_adapter, is_frame, is_polars_instance
from resample_cli.api.pandas_frames import PandasAdapter
from resample_cli.exceptions import DataError
from resample_cli.pipeline.assembly import OutputBatch, RowAssembler
from resample_cli.pipeline.resampling import ResampleResult
from resample_cli.runtime.machine import format_byte_size, get_default_memory
from resample_cli.utils.arrays import IntArray, combine_chunks, is_string_type

# The names of the columns that hold `y` and `sample_weight`. Messages and the report show them.
TARGET_COLUMN_NAME = "the target y"
INPUT_WEIGHT_COLUMN_NAME = "the weights"
# Four float64 matrices: the dense copy, its feature values, the generated values and the result.
DENSE_BYTES_PER_CELL = 32


class MatrixAdapter:
    """Converts between `matrix`, a numeric array or a sparse matrix, and the pipeline's data.

    A sparse matrix is made dense only if the sampler `needs_values`.
    """

    def __init__(self, matrix: Any, needs_values: bool) -> None:
        self._matrix = matrix
        if not issparse(matrix):
            self._block = to_column_block(np.asarray(matrix))
        elif needs_values:
            self._block = to_dense_matrix(matrix).T
        else:
            self._block = np.empty((0, matrix.shape[0]))

    def to_arrow(self) -> pa.Table:
        """Return the matrix as an Arrow table whose columns are named 0, 1, ..."""
        names = [str(index) for index in range(len(self._block))]
        return pa.Table.from_arrays(to_arrow_columns(self._block), names)

    def build_train(self, result: ResampleResult) -> Any:
        """Return the resampled rows of `result` in the matrix's dtype and sparse format."""
        matrix = self._matrix
        batch = OutputBatch(RowAssembler(result), slice(None))
        if issparse(matrix) and not len(batch.generated_positions):
            return take_rows(matrix, batch.source_indices)
        rows = resample_block(self._block, 0, batch, batch.find_category_sources()).T
        return type(matrix)(rows, dtype=matrix.dtype) if issparse(matrix) else rows


class ObjectArrayAdapter(PandasAdapter):
    """Converts a non-numeric or masked array through pandas. Masked values count as missing."""

    def build_train(self, result: ResampleResult) -> Any:
        """Return the resampled rows of `result` as a NumPy array."""
        return super().build_train(result).to_numpy()


def check_features(X: Any) -> None:
    """Raise `DataError` unless `X` has two dimensions, a column, and no complex dtype."""
    # scikit-learn's estimator checks match parts of these messages.
    if len(X.shape) != 2:
        raise DataError(
            "X must be a DataFrame, an array or a sparse matrix with two dimensions, and has "
            f"shape {X.shape}."
        )
    if not X.shape[1]:
        raise DataError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if not is_frame(X) and X.dtype.kind == "c":
        raise DataError(
            "Complex data not supported. Put the real and imaginary parts of X in separate columns."
        )


def check_vector_shape(values: NDArray[Any] | pd.Series, name: str, row_count: int) -> None:
    """Raise a `DataError` that names `name` unless `values` are one column of `row_count` rows."""
    if values.shape not in ((row_count,), (row_count, 1)):
        raise DataError(
            f"X has {row_count:,} rows, so {name} must have as many, in one column. It has shape "
            f"{values.shape}."
        )


def create_feature_adapter(X: Any, needs_values: bool) -> MatrixAdapter | FrameAdapter:
    """Check `X`, and return the adapter for its type. `needs_values` is as in `MatrixAdapter`."""
    check_features(X)
    if is_frame(X):
        return create_frame_adapter(X)
    if issparse(X) or (is_block_dtype(X.dtype) and not np.ma.is_masked(X)):
        return MatrixAdapter(X, needs_values)
    return ObjectArrayAdapter(pd.DataFrame(X, copy=False))


def to_dense_matrix(X: Any) -> Any:
    """Return the sparse `X` as a column-major array, or raise `DataError` if it is too large."""
    required_bytes = DENSE_BYTES_PER_CELL * X.shape[0] * X.shape[1]
    available_bytes = get_default_memory()
    if required_bytes > available_bytes:
        raise DataError(
            f"This sampler needs a dense copy of X, which would take "
            f"{format_byte_size(required_bytes)} of the {format_byte_size(available_bytes)} "
            "allowed. Use random-under or random-over, or fewer columns."
        )
    return (X if is_block_dtype(X.dtype) else X.astype(float)).toarray(order="F")


def ensure_array(X: Any) -> Any:
    """Return `X` unchanged if it has a shape, and otherwise as a NumPy array.

    An Arrow record batch becomes a table.
    """
    if isinstance(X, pa.RecordBatch):
        return pa.table(X)
    if hasattr(X, "shape"):
        return X
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise DataError("The rows of X differ in length. Give each the same columns.") from error
    if array.dtype.kind == "U" and array.ndim == 2:  # NumPy turns numbers among strings into text
        return pd.DataFrame(X).to_numpy()
    return array


def decode_dictionary(column: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    """Return the Arrow `column` with its values in place of dictionary codes, if it has any."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def to_numpy(values: Any) -> NDArray[Any]:
    """Return the array-like `values` as a NumPy array.

    Arrow's own conversion of a chunked dictionary column would turn each null into a value.
    """
    if isinstance(values, pa.Table):
        values = pa.table(list(map(decode_dictionary, values.columns)), values.column_names)
    elif isinstance(values, pa.ChunkedArray):
        values = decode_dictionary(values)
    return np.asarray(values)


def _to_vector(values: Any) -> NDArray[Any]:
    """Return `values` as an array. A list of label lists or sets gives one object per row."""
    has_label_lists = isinstance(values, list) and any(
        isinstance(item, list | set) and len(item) != 1 for item in values
    )
    return np.fromiter(values, object, len(values)) if has_label_lists else to_numpy(values)


def to_arrow_column(values: Any, name: str, row_count: int) -> pa.Array:
    """Return the array-like `values` as an Arrow array.

    Raises a `DataError` that names `name` unless they form one column of `row_count` rows.
    """
    if not isinstance(values, pd.Series):
        values = _to_vector(values)
    check_vector_shape(values, name, row_count)
    series = values if isinstance(values, pd.Series) else pd.Series(values.ravel(), copy=False)
    return combine_chunks(PandasAdapter(series.to_frame()).to_arrow().column(0))


def split_target_columns(y: Any, name: str) -> dict[str, Any]:
    """Return `{name: y}`, or one numbered entry per column if `y` is a label indicator matrix."""
    matrix = y.toarray() if issparse(y) else y
    shape: tuple[int, ...] = getattr(matrix, "shape", ())
    if len(shape) != 2 or shape[1] < 2:
        return {name: y}
    return {f"{name} {index}": column for index, column in enumerate(to_numpy(matrix).T)}


def build_resampled_target(y: Any, result: ResampleResult, X_resampled: Any) -> Any:
    """Return the target of each resampled row of `result`, in the type of `y`.

    A pandas `y` gets the index of `X_resampled`.
    """
    y_resampled = take_target_rows(y, result.resampled.source_indices, X_resampled)
    regression_target = result.train.postprocessor.regression_target
    if regression_target is None or not result.resampled.has_generated_values:
        return y_resampled

    # Synthetic rows of a regression target have generated values, not those of their base rows.
    base_values = np.asarray(y_resampled)
    scaled_values = result.resampled.features.load_targets()
    number_format = regression_target.number_format
    if base_values.dtype.kind in "OU" and is_string_type(number_format.rounding.dtype):
        base_values = base_values.astype(object)
        generated_values = np.array(number_format.to_cells(scaled_values).to_pylist(), object)
    else:
        generated_values = scaled_values / regression_target.column.scale_factor
    is_synthetic = result.resampled.is_synthetic.reshape(base_values.shape)
    values = np.where(is_synthetic, generated_values.reshape(base_values.shape), base_values)
    values = values.astype(base_values.dtype)

    if isinstance(y, pd.Series | pd.DataFrame):
        y_resampled[:] = values
        return y_resampled
    if isinstance(y, pa.Array | pa.ChunkedArray):
        return pa.array(values, y.type)
    return type(y)(y.name, values) if is_polars_instance(y, "Series") else values


def take_target_rows(y: Any, indices: IntArray, X_resampled: Any) -> Any:
    """Return the rows `indices` of `y`. A pandas `y` gets the index of `X_resampled`."""
    if issparse(y):
        return y.tocsr()[indices]
    if isinstance(y, pd.Series | pd.DataFrame):
        index = X_resampled.index if isinstance(X_resampled, pd.DataFrame) else range(len(indices))
        if isinstance(y, pd.Series):  # `y.take` would also take its index, only to discard it
            return pd.Series(y.array.take(indices), index, y.dtype, y.name, copy=False)
        return y.take(indices).set_axis(index)
    if is_frame(y) or isinstance(y, pa.Array | pa.ChunkedArray) or is_polars_instance(y, "Series"):
        return take_rows(y, indices)
    return _to_vector(y)[indices]


def take_rows(values: Any, indices: IntArray) -> Any:
    """Return the rows of `values` at `indices`, in the same container type and dtypes."""
    if issparse(values):
        return values.tocsr()[indices].asformat(values.format)
    if isinstance(values, pd.DataFrame | pa.Table | pa.Array | pa.ChunkedArray):
        return values.take(indices)
    return values[indices]
