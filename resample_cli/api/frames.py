"""Converts a frame to a `Table`, and result rows back to that frame's type.

`ArrowAdapter` and `PandasAdapter` have the same methods. They do not use narwhals: it rejects an
Arrow table with duplicate column names, and each conversion here is already one library call.
"""

import sys
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from resample_cli.api.calls import Frame
from resample_cli.api.pandas_frames import PandasAdapter
from resample_cli.exceptions import DataError
from resample_cli.io.formats import IN_MEMORY_FORMAT
from resample_cli.io.schemas import (
    cast_to_working_types,
    create_typed_table,
    widen_output_dictionaries,
)
from resample_cli.io.table import InputFile, Table
from resample_cli.pipeline.assembly import RowAssembler
from resample_cli.pipeline.resampling import ResampleResult
from resample_cli.utils.arrays import FloatArray, IntArray
from resample_cli.utils.text import quote_text


@dataclass(frozen=True)
class ArrowAdapter:
    """Converts between `frame`, an Arrow table or a Polars DataFrame, and the pipeline's data."""

    frame: Frame

    def to_arrow(self) -> pa.Table:
        """Return the frame as an Arrow table."""
        if isinstance(self.frame, pa.Table):
            return self.frame
        for name, dtype in self.frame.schema.items():
            if "Int128" in str(dtype):  # also unsigned, or nested in a list or a struct
                raise DataError(
                    f"Column {quote_text(name)} holds 128-bit integers, which Arrow does not "
                    "support. Cast it to Int64, Decimal or String."
                )
        return self.frame.to_arrow()

    def take_rows(self, result: ResampleResult, indices: IntArray) -> Frame:
        """Return the rows at `indices` of the input of `result`."""
        return self._restore_frame(result, result.dataset.table.take(indices), indices)

    def build_train(self, result: ResampleResult) -> Frame:
        """Return the resampled train rows of `result`, with the input's dtypes."""
        cells = RowAssembler(result).assemble_cells(slice(None))
        return self._restore_frame(result, cells, result.resampled.source_indices)

    def build_aligned_frame(self, train: Frame, columns: dict[str, Any]) -> Frame:
        """Return a frame of `columns`, which have one value per row of `train`."""
        return pa.table(columns) if isinstance(self.frame, pa.Table) else type(self.frame)(columns)

    def convert_table(self, table: pa.Table) -> Frame:
        """Return `table` as a frame of the input's type."""
        return table if isinstance(self.frame, pa.Table) else type(self.frame)(table)

    def replace_column(self, frame: Frame, index: int, values: FloatArray) -> Frame:
        """Return `frame` with `values` in its column at `index`."""
        if isinstance(frame, pa.Table):
            return frame.set_column(index, frame.column_names[index], [values])
        return frame.with_columns(type(frame)({frame.columns[index]: values}).to_series())

    def _restore_frame(
        self, result: ResampleResult, cells: pa.Table, source_indices: IntArray
    ) -> Frame:
        """Return `cells`, derived from the input rows `source_indices`, in the input's types."""
        table = pa.Table.from_arrays(cells.columns, schema=result.dataset.table.output_schema)
        table = table.select(range(self.frame.shape[1]))  # drops the y that `Sampler` appended
        if isinstance(self.frame, pa.Table):
            return table
        # Arrow holds only the address of a Python object, so those are copied from the input.
        objects = [column[source_indices] for column in self.frame if column.dtype.is_object()]
        return self.convert_table(table).with_columns(objects)


type FrameAdapter = ArrowAdapter | PandasAdapter


def is_polars_instance(value: Any, class_name: str) -> bool:
    """Return whether `value` is an instance of Polars's `class_name`, without importing Polars."""
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(value, getattr(polars, class_name))


def is_frame(value: Any) -> bool:
    """Return whether `value` is a pandas DataFrame, a Polars DataFrame or an Arrow table."""
    return isinstance(value, pd.DataFrame | pa.Table) or is_polars_instance(value, "DataFrame")


def create_frame_adapter(frame: Frame) -> FrameAdapter:
    """Return the adapter for the type of `frame`, or raise `TypeError` if there is none."""
    if not is_frame(frame):
        raise TypeError(
            "frame must be a pandas DataFrame, a Polars DataFrame or an Arrow Table, "
            f"not {type(frame).__module__}.{type(frame).__name__}"
        )
    return PandasAdapter(frame) if isinstance(frame, pd.DataFrame) else ArrowAdapter(frame)


def convert_frame(frame: Frame) -> Table:
    """Return `frame`, a pandas or Polars DataFrame or an Arrow table, as a `Table`."""
    return build_input_table(create_frame_adapter(frame).to_arrow())


def build_input_table(arrow_table: pa.Table) -> Table:
    """Return `arrow_table` as a `Table`, as if it had been read from a typed file."""
    if not arrow_table.num_rows:
        raise DataError("The frame has no rows or no columns.")
    table = create_typed_table("The frame", arrow_table.schema, IN_MEMORY_FORMAT)
    table.append_rows(cast_to_working_types(arrow_table.columns, table.schema))
    table.finalize_blocks()
    widen_output_dictionaries(table)
    table.input_files = [InputFile("frame", len(table))]
    return table
