"""Converts a pandas DataFrame to Arrow, and result rows back with its dtypes and index."""

from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from resample_cli.api.column_blocks import (
    ColumnBlock,
    is_block_dtype,
    resample_block,
    to_arrow_columns,
    to_column_block,
)
from resample_cli.pipeline.assembly import GeneratedCells, OutputBatch, RowAssembler
from resample_cli.pipeline.resampling import ResampleResult
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    combine_chunks,
    is_float_list_type,
    is_string_type,
    iter_runs,
)


class PandasAdapter:
    """Converts between the pandas DataFrame `frame` and the pipeline's data."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        # Adjacent numeric columns of one dtype form a block. Any other column gets a unique key,
        # and so stays a Series.
        run_keys = (
            dtype if is_block_dtype(dtype) else (index,) for index, dtype in enumerate(frame.dtypes)
        )
        self._parts: dict[int, ColumnBlock | pd.Series] = {}  # by the index of the first column
        for key, columns in iter_runs(run_keys):
            if is_block_dtype(key):
                self._parts[columns.start] = to_column_block(frame.iloc[:, columns].to_numpy())
            else:
                self._parts[columns.start] = frame.iloc[:, columns.start]

    def to_arrow(self) -> pa.Table:
        """Return the frame as an Arrow table, with its column labels converted to strings."""
        columns = []
        for part in self._parts.values():
            if isinstance(part, np.ndarray):
                columns += to_arrow_columns(part)
            else:
                columns.append(_convert_series(part))
        return pa.Table.from_arrays(columns, [str(label) for label in self.frame.columns])

    def take_rows(self, result: ResampleResult, indices: IntArray) -> pd.DataFrame:
        """Return the rows at `indices` of the input of `result`, with their index labels."""
        return self.frame.take(indices)

    def build_train(self, result: ResampleResult) -> pd.DataFrame:
        """Return the resampled train rows of `result`, with the input's dtypes."""
        batch = OutputBatch(RowAssembler(result), slice(None))
        series_indices = {
            index for index, part in self._parts.items() if isinstance(part, pd.Series)
        }
        category_sources = batch.find_category_sources()
        generated_cells = dict(batch.iter_generated_cells(batch.find_column_blocks(series_indices)))
        parts = []
        for index, part in self._parts.items():
            if isinstance(part, np.ndarray):
                block = resample_block(part, index, batch, category_sources)
                parts.append(pd.DataFrame(block.T, copy=False))
            else:
                source_indices = category_sources.get(index, batch.source_indices)
                parts.append(_resample_series(part, source_indices, generated_cells.get(index)))
        train = pd.concat(parts, axis=1)
        for index, cells in batch.build_target_cells().items():
            if index < self.frame.shape[1]:  # the y of `Sampler` is not in the frame
                target = self.frame.iloc[:, index]
                train.isetitem(index, _resample_series(target, batch.source_indices, cells))
        train.columns = self.frame.columns
        train.index = build_resampled_index(self.frame.index, result.resampled)
        return train

    def build_aligned_frame(self, train: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
        """Return a frame of `columns` with the index of `train`."""
        return pd.DataFrame(columns, train.index)

    def convert_table(self, table: pa.Table) -> pd.DataFrame:
        """Return `table` as a pandas DataFrame."""
        return table.to_pandas()

    def replace_column(self, frame: pd.DataFrame, index: int, values: FloatArray) -> pd.DataFrame:
        """Set the column at `index` of `frame` to `values` in place, and return `frame`."""
        frame.isetitem(index, values)
        return frame


def _convert_series(series: pd.Series) -> pa.Array:
    """Return `series` as an Arrow array. Values that Arrow cannot convert become strings."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = series.cat.categories.to_series()
        if isinstance(categories.dtype, pd.IntervalDtype | pd.PeriodDtype):  # as from `pd.cut`
            categories = categories.astype(object).map(str)
        codes = series.cat.codes.to_numpy().astype(np.int32)
        dictionary = combine_chunks(_convert_series(categories))
        return pa.DictionaryArray.from_arrays(codes, dictionary, mask=codes < 0)
    if isinstance(series.dtype, pd.PeriodDtype):
        return _convert_series(series.dt.to_timestamp())
    with suppress(pa.ArrowException, OverflowError, TypeError):
        return pa.array(_to_dense_series(series), from_pandas=True)
    strings = series.astype(object).map(str, na_action="ignore")  # as for objects of mixed types
    return pa.array(strings, pa.string(), from_pandas=True)


def _to_dense_series(series: pd.Series) -> pd.Series:
    return series.sparse.to_dense() if isinstance(series.dtype, pd.SparseDtype) else series


def _resample_series(
    series: pd.Series, source_indices: IntArray, generated: GeneratedCells | None
) -> pd.Series:
    """Return the rows `source_indices` of `series`, overwritten with any `generated` cells."""
    values = _to_dense_series(series).array.take(source_indices)
    if generated is not None:
        is_generated, cells = generated
        values[is_generated] = _convert_generated_cells(cells, values, is_generated)
    return pd.Series(values, dtype=series.dtype, copy=False)


def _convert_generated_cells(cells: pa.Array, base_values: Any, is_generated: BoolArray) -> Any:
    """Return `cells` in the Python types of `base_values[is_generated]`, which they replace."""
    if pa.types.is_primitive(cells.type):
        return cells.to_numpy()
    if is_float_list_type(cells.type) and isinstance(base_values, pd.arrays.NumpyExtensionArray):
        return _convert_vectors(cells, example=base_values[is_generated][0])
    if not is_string_type(cells.type):
        return cells.to_pylist()
    # `_convert_series` turned the numbers in a column of mixed objects into strings.
    return [
        pd.to_numeric(text) if isinstance(base_value, Real) else text
        for text, base_value in zip(cells.to_pylist(), base_values[is_generated], strict=True)
    ]


def _convert_vectors(vectors: pa.Array, example: Any) -> Any:
    """Return `vectors` as an object array of ndarrays, lists or tuples: the type of `example`."""
    matrix = vectors.flatten().to_numpy().reshape(len(vectors), -1).copy()
    items = matrix if isinstance(example, np.ndarray) else map(type(example), matrix.tolist())
    return np.fromiter(items, object, len(vectors))


def build_resampled_index(input_index: pd.Index, resampled: SampleSet) -> pd.Index:
    """Return the index labels of the `resampled` rows.

    Real rows keep their labels. Synthetic rows continue an integer `input_index` from its maximum.
    With any other index, they get the label of their base row.
    """
    is_synthetic = resampled.is_synthetic
    labels = input_index.take(resampled.source_indices)
    if input_index.dtype.kind not in "iu" or not is_synthetic.any() or input_index.hasnans:
        return labels
    if input_index.dtype.itemsize < 8:  # the new labels could overflow a narrower type
        labels = labels.astype(np.int64)
    values = labels.to_numpy(f"{labels.dtype.kind}8", copy=True)  # int64 or uint64
    offsets = np.arange(1, np.count_nonzero(is_synthetic) + 1, dtype=values.dtype)
    values[is_synthetic] = offsets + int(input_index.max())
    return pd.Index(values, labels.dtype, copy=False, name=input_index.name)
