"""The two schemas of a typed table: the working types in memory, and the types to write."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.io.formats import FileFormat
from resample_cli.io.table import Table


def create_typed_table(source_name: str, input_schema: pa.Schema, file_format: FileFormat) -> Table:
    """Return an empty table called `source_name`, for rows of `input_schema` in `file_format`.

    The table stores its rows in working types, which Arrow's `take` supports. Its outputs have
    `input_schema`, except for the types that cannot be written.
    """
    output_schema = input_schema
    for index, field in enumerate(input_schema):
        if pa.types.is_run_end_encoded(field.type):  # sampling breaks up the runs
            output_schema = output_schema.set(index, field.with_type(field.type.value_type))
    working_schema = pa.schema(list(map(_to_working_field, output_schema)))
    for index, field in enumerate(output_schema):
        # Polars creates dictionaries of string views, which Parquet cannot store.
        if pa.types.is_dictionary(field.type) and pa.types.is_string_view(field.type.value_type):
            dtype = pa.dictionary(field.type.index_type, pa.large_string(), field.type.ordered)
            output_schema = output_schema.set(index, field.with_type(dtype))
    return Table(
        source_name,
        working_schema,
        file_format,
        index_columns=_find_pandas_index_columns(output_schema),
        output_schema=output_schema,
    )


def cast_to_working_types(columns: Sequence[pa.Array], working_schema: pa.Schema) -> pa.Table:
    """Return `columns` as a table with the types of `working_schema`."""
    decoded_columns = [
        pc.run_end_decode(column) if pa.types.is_run_end_encoded(column.type) else column
        for column in columns
    ]
    return pa.Table.from_arrays(decoded_columns, schema=working_schema)


def widen_output_dictionaries(table: Table) -> None:
    """Give the working type to each output dictionary of `table` whose index would overflow.

    The dictionaries of several files or batches can each fit an int8 index while their union
    does not.
    """
    for index, field in enumerate(table.output_schema):
        if pa.types.is_dictionary(field.type) and field != table.schema[index] and len(table):
            category_count = len(table.load_column(index).dictionary)
            if category_count >= 2 ** (field.type.index_type.bit_width - 1):
                table.output_schema = table.output_schema.set(index, table.schema[index])


def _to_working_field(field: pa.Field) -> pa.Field:
    return field.with_type(_to_working_type(field.type))


def _to_working_type(dtype: pa.DataType) -> pa.DataType:
    """Return a type for the values of `dtype` that Arrow's `take` supports.

    At any depth, views become large strings or binaries, and dictionary indices at least int32.
    """
    if pa.types.is_string_view(dtype):
        return pa.large_string()
    if pa.types.is_binary_view(dtype):
        return pa.large_binary()
    if pa.types.is_dictionary(dtype):
        index_type = pa.int32() if dtype.index_type.bit_width < 32 else dtype.index_type
        return pa.dictionary(index_type, _to_working_type(dtype.value_type), dtype.ordered)
    if pa.types.is_map(dtype):
        key_field = _to_working_field(dtype.key_field)
        return pa.map_(key_field, _to_working_field(dtype.item_field), dtype.keys_sorted)
    if pa.types.is_fixed_size_list(dtype):
        return pa.list_(_to_working_field(dtype.value_field), dtype.list_size)
    if pa.types.is_struct(dtype):
        return pa.struct(list(map(_to_working_field, dtype)))
    if pa.types.is_list(dtype):
        return pa.list_(_to_working_field(dtype.value_field))
    if pa.types.is_large_list(dtype):
        return pa.large_list(_to_working_field(dtype.value_field))
    return dtype


def _find_pandas_index_columns(schema: pa.Schema) -> frozenset[str]:
    """Return the columns that the pandas metadata of `schema` lists as the frame's index."""
    try:
        pandas_metadata = schema.pandas_metadata or {}
    except ValueError:  # not valid JSON
        return frozenset()
    entries = pandas_metadata.get("index_columns", [])
    # A RangeIndex is described by a dict, and has no column.
    return frozenset(entry for entry in entries if isinstance(entry, str))
