"""Preserves what a Parquet file records beyond its Arrow schema: logical types and footer keys."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from resample_cli.io.table import FormatMetadata
from resample_cli.utils.text import format_list, quote_text

type JsonObject = dict[str, Any]

# PyArrow shows the logical type of a group, such as VARIANT, only in the printed schema.
COLUMN_START_PATTERN = re.compile(r"\n  (?=required |optional |repeated )")
LOGICAL_TYPE_PATTERN = re.compile(r" \(([A-Z]\w*(?:\(.*\))?)\)(?:;| \{)$", re.MULTILINE)
ARROW_ANNOTATION_PATTERN = re.compile(r", is_from_converted_type=[^)]*")
# These follow from the physical type or the structure, so omitting them loses nothing.
IMPLIED_LOGICAL_TYPES = {
    "Int(bitWidth=32, isSigned=true)",
    "Int(bitWidth=64, isSigned=true)",
    "List",
    "Map",
}


class TypeNames(NamedTuple):
    """What Spark, pandas and NumPy call one Arrow type."""

    spark: str
    pandas: str
    numpy: str


PRIMITIVE_TYPE_NAMES = {
    pa.bool_(): TypeNames("boolean", "bool", "bool"),
    pa.int8(): TypeNames("byte", "int8", "int8"),
    pa.int16(): TypeNames("short", "int16", "int16"),
    pa.int32(): TypeNames("integer", "int32", "int32"),
    pa.int64(): TypeNames("long", "int64", "int64"),
    pa.float32(): TypeNames("float", "float32", "float32"),
    pa.float64(): TypeNames("double", "float64", "float64"),
    pa.string(): TypeNames("string", "unicode", "object"),
}
PRIMITIVE_SPARK_TYPES = [names.spark for names in PRIMITIVE_TYPE_NAMES.values()]


@dataclass(frozen=True, kw_only=True)
class ParquetMetadata(FormatMetadata):
    """The keyword arguments with which `ParquetWriter` reproduces the types of a Parquet input."""

    writer_options: Mapping[str, bool]


def build_parquet_metadata(file: pq.ParquetFile, int96_unit: str) -> ParquetMetadata:
    """Return the writer options for the types of `file`, and a warning if some are still lost.

    `int96_unit` is the unit, "ns" or "us", in which its INT96 timestamps are read.
    """
    are_times_in_utc = [
        "isAdjustedToUTC=true" in str(column.logical_type)
        for column in file.schema
        if column.logical_type.type == "TIME"
    ]
    writer_options = {
        # Spark reads nanoseconds only as INT96.
        "use_deprecated_int96_timestamps": int96_unit == "ns" and bool(list_int96_columns(file)),
        "write_time_adjusted_to_utc": bool(are_times_in_utc) and all(are_times_in_utc),
    }
    if not (lost_types := _describe_lost_types(file, writer_options)):
        return ParquetMetadata(writer_options=writer_options)
    warning = (
        f"The Parquet type of {format_list(lost_types)} cannot be kept: the stored values are "
        "written without it. To keep the meaning, cast to text or a number before exporting."
    )
    return ParquetMetadata(writer_options=writer_options, type_loss_warnings=(warning,))


def list_int96_columns(file: pq.ParquetFile | pq.FileMetaData) -> list[str]:
    """Return the dotted paths of the columns in `file` that hold INT96 timestamps."""
    return [column.path for column in file.schema if column.physical_type == "INT96"]


def _describe_lost_types(file: pq.ParquetFile, writer_options: Mapping[str, bool]) -> list[str]:
    """Return "'name' (TYPE)" for each column of `file` that loses a logical type when written.

    This writes the schema with `writer_options` to memory, and compares the result.
    """
    buffer = pa.BufferOutputStream()
    pq.ParquetWriter(buffer, file.schema_arrow, **writer_options).close()
    written_file = pq.ParquetFile(buffer.getvalue())
    descriptions = []
    for name, input_types, written_types in zip(
        file.schema_arrow.names,
        _list_logical_types(file),
        _list_logical_types(written_file),
        strict=False,
    ):
        if lost_types := input_types - written_types:
            type_name = min(lost_types).partition("(")[0].upper()
            descriptions.append(f"{quote_text(name)} ({type_name})")
    return descriptions


def _list_logical_types(file: pq.ParquetFile) -> list[set[str]]:
    """Return, per top-level column of `file`, its logical type and those nested in it."""
    printed_schema = ARROW_ANNOTATION_PATTERN.sub("", str(file.schema))
    _, *printed_columns = COLUMN_START_PATTERN.split(printed_schema)
    return [
        set(LOGICAL_TYPE_PATTERN.findall(column)) - IMPLIED_LOGICAL_TYPES
        for column in printed_columns
    ]


def update_footer_schemas(schema: pa.Schema) -> pa.Schema:
    """Return `schema`, with the schemas that other tools keep in its metadata updated to match.

    Spark and pandas trust their footer key over the file, so a stale one hides or mistypes
    columns. A key that cannot be updated is removed.
    """
    footer = dict(schema.metadata or {})
    for key in footer.keys() & FOOTER_UPDATERS.keys():
        try:
            original = json.loads(footer[key])
            updated = FOOTER_UPDATERS[key](original, schema)
        except ValueError, LookupError, TypeError, AttributeError:  # the value is malformed
            updated = None
        if updated is None:
            del footer[key]
        elif updated != original:
            footer[key] = json.dumps(updated).encode()
    return schema.with_metadata(footer)


def _update_spark_schema(spark_schema: JsonObject, schema: pa.Schema) -> JsonObject | None:
    """Return `spark_schema` with the columns of `schema`, or None if a new one is not primitive.

    It is worth keeping, as the only record of intervals, vectors and a timestamp's time zone.
    """
    entries_by_name = {entry["name"]: entry for entry in spark_schema["fields"]}
    entries = []
    for field in schema:
        entry = entries_by_name.get(field.name)
        type_names = PRIMITIVE_TYPE_NAMES.get(field.type)
        if entry is None:
            if type_names is None:
                return None
            entry = {"name": field.name, "type": type_names.spark, "nullable": True, "metadata": {}}
        elif type_names and entry["type"] in PRIMITIVE_SPARK_TYPES:
            entry = {**entry, "type": type_names.spark}
        entries.append(entry)
    return {**spark_schema, "fields": entries}


def _update_pandas_schema(pandas_schema: JsonObject, schema: pa.Schema) -> JsonObject:
    """Return `pandas_schema` with only the columns of `schema`, and with their current types.

    A new column gets no entry, since pandas then infers its type.
    """
    types_by_name = {field.name: field.type for field in schema}
    entries = []
    for entry in pandas_schema["columns"]:
        name = entry.get("field_name", entry["name"])
        if name not in types_by_name:
            continue
        type_names = PRIMITIVE_TYPE_NAMES.get(types_by_name[name])
        if type_names and entry["pandas_type"].lower() not in (type_names.pandas, type_names.numpy):
            entry = entry | {
                "pandas_type": type_names.pandas,
                "numpy_type": type_names.numpy,
                "metadata": None,
            }
        entries.append(entry)
    # An index that is not a column is a RangeIndex, which would mislabel the output's rows.
    index_columns = [
        name
        for name in pandas_schema["index_columns"]
        if isinstance(name, str) and name in types_by_name
    ]
    return {**pandas_schema, "columns": entries, "index_columns": index_columns}


def _keep_schema_if_names_match(footer_schema: JsonObject, schema: pa.Schema) -> JsonObject | None:
    """Return the Avro or Iceberg `footer_schema` if it has the columns of `schema`, else None."""
    names = [entry["name"] for entry in footer_schema["fields"]]
    return footer_schema if names == schema.names else None


FOOTER_UPDATERS: dict[bytes, Callable[[JsonObject, pa.Schema], JsonObject | None]] = {
    b"org.apache.spark.sql.parquet.row.metadata": _update_spark_schema,
    b"pandas": _update_pandas_schema,
    b"parquet.avro.schema": _keep_schema_if_names_match,
    b"avro.schema": _keep_schema_if_names_match,
    b"iceberg.schema": _keep_schema_if_names_match,
}
