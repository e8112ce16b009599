"""Resamples an estimator's `X` as a matrix of continuous columns, without the table layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import issparse

from resample_cli.api.column_blocks import ColumnBlock, to_column_block
from resample_cli.api.frames import create_frame_adapter, is_frame, is_polars_instance
from resample_cli.api.matrices import (
    INPUT_WEIGHT_COLUMN_NAME,
    TARGET_COLUMN_NAME,
    check_features,
    check_vector_shape,
    decode_dictionary,
    take_rows,
    to_dense_matrix,
    to_numpy,
)
from resample_cli.api.pandas_frames import build_resampled_index
from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.pipeline.encoding import warn_about_rare_classes
from resample_cli.runtime.context import get_context
from resample_cli.samplers.chain import ChainRunner
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.samplers.syntax import Step
from resample_cli.schema.profile.type_inference import MAX_MAGNITUDE
from resample_cli.schema.split_columns.weights import MIN_WEIGHT
from resample_cli.schema.targets.labels import MAX_CLASS_COUNT
from resample_cli.utils.arrays import FloatArray, IntArray, iter_slices
from resample_cli.utils.text import quote_text

CONTINUOUS_MODE = Parameter("infer_roles", False)
OUTPUT_BLOCK_ROWS = 2**15  # per task; fewer would be mostly overhead
NUMERIC_TYPE_PREDICATES = (
    pa.types.is_floating,
    pa.types.is_integer,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_null,
)


class NonNumericError(DataError, TypeError):
    """`X` has a value that is no number. scikit-learn's callers expect a `TypeError` for that."""


def resample_continuous(
    X: Any,
    y: Any,
    sample_weight: Any,
    steps: Sequence[Step],
    *,
    seed: int,
    standardize: bool,
    add_weight: bool,
) -> tuple[Any, SampleSet]:
    """Run `steps` on `X`, whose columns are all continuous, with the class labels `y`.

    Returns the resampled `X` in its own container type, and the resampled rows.
    """
    check_features(X)
    row_count = X.shape[0]
    labels, class_names = _encode_labels(y, row_count)
    weights = None if sample_weight is None else _convert_weights(sample_weight, row_count)
    needs_values = any(step.sampler.needs_values for step in steps)
    block = _convert_features(X) if needs_values else np.empty((0, row_count))
    features = FeatureMatrix.from_array(block.T, standardize)
    rows = SampleSet.from_input(features, labels, weights, class_names)
    if not rows.class_totals.all():
        described = rows.classes.describe_class(int(rows.class_totals.argmin()))
        raise DataError(
            t"Every row of {described} has weight 0. Give one a {Parameter('sample_weight')} "
            t"above zero, or remove the class."
        )
    warn_about_rare_classes(rows, steps)
    resampled, _ = ChainRunner(seed).run_chain(rows, steps, add_weight)

    if resampled.has_generated_values:
        X_resampled = _convert_like(X, _load_block(resampled.features).T)
    else:
        X_resampled = take_rows(X, resampled.source_indices)
    if isinstance(X, pd.DataFrame):
        X_resampled.index = build_resampled_index(X.index, resampled)
    return X_resampled, resampled


def _convert_features(X: Any) -> ColumnBlock:
    """Return `X` as a float64 column block, or raise `DataError` if a value is not usable."""
    if issparse(X):
        matrix = to_dense_matrix(X)
    elif is_frame(X) and not isinstance(X, pd.DataFrame):
        matrix = _convert_arrow_table(create_frame_adapter(X).to_arrow())
    elif np.ma.is_masked(X):
        matrix = np.where(X.mask, None, X.data)
    else:
        matrix = np.asarray(X)
    if matrix.dtype.kind not in "biuf":
        matrix = _convert_objects(matrix)
    block = to_column_block(matrix).astype(float, copy=False)
    # Unlike `max` and `min`, these skip NaN, which is a missing value.
    magnitudes = np.fmax(np.fmax.reduce(block, axis=1), -np.fmin.reduce(block, axis=1))
    if len(invalid_columns := np.flatnonzero(magnitudes > MAX_MAGNITUDE)):
        raise DataError(
            f"Column {invalid_columns[0]} of X has a value that is infinite or whose magnitude "
            f"exceeds {MAX_MAGNITUDE:g}. Replace it with NaN, which is a missing value."
        )
    return block


def _convert_arrow_table(table: pa.Table) -> FloatArray:
    """Return `table` as a float matrix, with NaN for null. Its columns must be numeric."""
    columns = list(map(decode_dictionary, table.columns))
    for name, column in zip(table.column_names, columns, strict=True):
        if not any(has_type(column.type) for has_type in NUMERIC_TYPE_PREDICATES):
            raise _build_non_numeric_error(f"column {quote_text(name)} has type {column.type}")
    return np.array([column.cast(pa.float64(), safe=False).to_numpy() for column in columns]).T


def _convert_objects(matrix: NDArray[Any]) -> FloatArray:
    """Return the non-numeric `matrix` as floats, or raise `DataError` if that is not possible."""
    try:
        # Through objects, so that a date fails instead of becoming a count of time units.
        cells = pd.DataFrame(matrix).astype(object).to_numpy()
        return np.asarray(np.where(pd.isna(cells), np.nan, cells), float)
    except (TypeError, ValueError, OverflowError) as error:
        raise _build_non_numeric_error(str(error)) from error


def _build_non_numeric_error(cause: str) -> NonNumericError:
    """Return the error for an `X` that has other values than numbers, as `cause` describes."""
    return NonNumericError(
        t"With {CONTINUOUS_MODE}, X must hold only numbers ({cause}). Encode the other columns, "
        t"or pass {Parameter('infer_roles', True)}."
    )


def _encode_labels(y: Any, row_count: int) -> tuple[IntArray, list[str]]:
    """Return the class code of each of the `row_count` labels in `y`, and the name of each code."""
    # A list of numbers and strings, or of strings and NaN, would otherwise become all strings.
    values = np.asarray(y, object) if isinstance(y, list) else to_numpy(y)
    check_vector_shape(values, TARGET_COLUMN_NAME, row_count)
    try:
        codes, classes = pd.factorize(
            values.ravel() if values.dtype.isnative else values.ravel().astype(object)
        )
    except TypeError as error:
        raise DataError(
            t"With {CONTINUOUS_MODE}, y must hold one label per row. For several labels, pass "
            t"{Parameter('infer_roles', True)}."
        ) from error
    if len(unlabelled := np.flatnonzero(codes < 0)):
        raise DataError(f"y has no label at index {unlabelled[0]}. Remove the rows without one.")
    if len(classes) < 2:
        raise DataError(f"y has {len(classes)} class(es). Resampling needs at least 2.")
    has_fractions = any(isinstance(value, float) and value % 1 for value in classes.tolist())
    if has_fractions or len(classes) > MAX_CLASS_COUNT:
        raise DataError(
            t"y has {len(classes):,} distinct values, and looks continuous. For a regression "
            t"target, pass {Parameter('infer_roles', True)} with {Parameter('above')} or "
            t"{Parameter('bins')}."
        )
    return codes, list(map(str, classes))


def _convert_weights(sample_weight: Any, row_count: int) -> FloatArray:
    """Return `sample_weight` as `row_count` floats, or raise `DataError` if one is invalid."""
    values = to_numpy(sample_weight)
    check_vector_shape(values, INPUT_WEIGHT_COLUMN_NAME, row_count)
    weights = np.asarray(pd.to_numeric(values.ravel(), errors="coerce"), float)
    is_valid = (weights >= 0) & (weights <= MAX_MAGNITUDE)  # NaN is invalid too
    if not is_valid.all():
        raise DataError(
            t"Each {Parameter('sample_weight')} must be a finite number of 0 or more, and the one "
            t"at index {is_valid.argmin()} is not."
        )
    return np.where(weights < MIN_WEIGHT, 0, weights)


def _load_block(features: FeatureMatrix) -> ColumnBlock:
    """Return all values of `features` as a column block, which several threads fill."""
    block = np.empty((features.metric.feature_count, len(features)))

    def load_rows(rows: slice) -> None:
        features.value_store.gather_values(features.ids[rows], range(len(block)), block[:, rows])

    list(get_context().map(load_rows, list(iter_slices(len(features), OUTPUT_BLOCK_ROWS))))
    return block


def _convert_like(X: Any, matrix: FloatArray) -> Any:
    """Return `matrix` in the container type of `X`, as float32 if that is the dtype of `X`."""
    if isinstance(X, pa.Table):
        return pa.Table.from_arrays(
            [pa.array(column, from_pandas=True) for column in matrix.T], X.column_names
        )
    if isinstance(X, pd.DataFrame):
        return pd.DataFrame(matrix, columns=X.columns, copy=False)
    if is_polars_instance(X, "DataFrame"):
        return type(X)(matrix, schema=X.columns, orient="row").fill_nan(None)
    if X.dtype == np.float32:
        matrix = matrix.astype(np.float32)
    return type(X)(matrix) if issparse(X) else matrix
