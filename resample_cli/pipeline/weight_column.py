"""Adds the sample weights to a train file, as a new column or in place of the input's weights."""

from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.strings import to_strings
from resample_cli.io.table import Table, WriteRequest, count_named_columns, normalize_column_name
from resample_cli.messages import Parameter
from resample_cli.pipeline.resampling import ResampleResult
from resample_cli.utils.arrays import FloatArray, to_arrow
from resample_cli.utils.text import quote_text


def check_weight_name(table: Table, name: str, input_weight_name: str | None) -> None:
    """Raise an error unless a weight column called `name` can be added to `table`.

    The only existing column that may have this name is `input_weight_name`, which is replaced.
    """
    if not name.strip():
        raise UsageError(
            t"{Parameter('add_weight', name)} is blank. Give it a name for the weight column."
        )
    replaced_index = None if input_weight_name is None else table.find_column(input_weight_name)
    if not name.isascii():
        table.require_known_encoding(f"a column named {quote_text(name)}")
    for index in table.find_matching_columns(name):
        if index != replaced_index:
            raise DataError(
                t"{table.source_name} already has a column "
                t"{quote_text(table.get_display_name(index))}. If it holds the rows' weights, pass "
                t"it to {Parameter('weight')}; otherwise choose another name with "
                t"{Parameter('add_weight')}."
            )


def add_weight_column(
    request: WriteRequest, result: ResampleResult, batch_slices: list[slice]
) -> WriteRequest:
    """Return `request` with a column that holds the weights of the resampled rows of `result`.

    `batch_slices` are the rows in each batch of `request`.
    """
    name = result.weight_name
    weights = result.resampled.weights
    assert name is not None and weights is not None
    column = _WeightColumn.from_request(request, result, name)
    fields = column.insert_item(list(request.schema), column.field)
    schema = pa.schema(fields, request.schema.metadata)
    source_table = request.source_table
    if not column.replaces_existing:
        metadata = source_table.metadata.with_column(name)
        source_table = replace(source_table, schema=schema, metadata=metadata)

    def build_batch(batch_index: int) -> pa.Table:
        cells = column.to_cells(weights[batch_slices[batch_index]])
        columns = column.insert_item(request.batch_builders[batch_index]().columns, cells)
        return pa.Table.from_arrays(columns, schema.names)

    batches = [partial(build_batch, batch_index) for batch_index in range(len(batch_slices))]
    return replace(request, source_table=source_table, schema=schema, batch_builders=batches)


@dataclass(frozen=True)
class _WeightColumn:
    """The position, type and text format of the weight column in an output file."""

    field: pa.Field
    index: int
    replaces_existing: bool
    decimal_separator: str = "."
    padding: str = ""

    @classmethod
    def from_request(
        cls, request: WriteRequest, result: ResampleResult, name: str
    ) -> _WeightColumn:
        """Return the column `name` for `request`, formatted like the input of `result`.

        It replaces a column of that name, or else follows the last named column.
        """
        table = request.source_table
        names = request.schema.names
        normalized_names = list(map(normalize_column_name, names))
        replaces_existing = normalize_column_name(name) in normalized_names
        if replaces_existing:
            index = normalized_names.index(normalize_column_name(name))
            name = names[index]
        else:  # a trailing delimiter gives a text file unnamed columns at its end
            index = len(names) if table.is_typed else count_named_columns(names)
        if table.is_typed or request.file_format.is_typed:
            return cls(pa.field(name, pa.float64()), index, replaces_existing)
        decimal_separator = result.dataset.options.decimal or result.train.schema.decimal_separator
        padding = " " if table.is_column_padded(index) else ""
        return cls(
            pa.field(name, pa.string()), index, replaces_existing, decimal_separator, padding
        )

    def insert_item[Item](self, items: list[Item], weight_item: Item) -> list[Item]:
        """Return `items`, one for each other column, with `weight_item` at this column's index."""
        next_index = self.index + 1 if self.replaces_existing else self.index
        return [*items[: self.index], weight_item, *items[next_index:]]

    def to_cells(self, weights: FloatArray) -> pa.Array:
        """Return `weights` as cells of this column's type."""
        if self.field.type == pa.float64():
            return to_arrow(weights)
        cells = pc.replace_substring(to_strings(to_arrow(weights)), ".", self.decimal_separator)
        return pc.binary_replace_slice(cells, 0, 0, self.padding)
