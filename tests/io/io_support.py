"""Tables and file helpers that several test modules of `resample_cli.io` use."""

import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from support import make_blobs, write_file

BLOB_TABLE = pa.table(make_blobs((50, 10)))
BLOB_CSV = BLOB_TABLE.to_pandas().to_csv(index=False).encode()


def build_records(row_count=60):
    """Return `row_count` dicts with a float `x`, and a label `y` that is 1 in every sixth."""
    return [{"x": index * 1.37, "y": int(index % 6 == 0)} for index in range(row_count)]


def read_lines(path):
    return Path(path).read_text().splitlines()


def write_jsonl(path, records):
    write_file(path, "".join(json.dumps(record) + "\n" for record in records))


def write_parquet(path, table=None, **options):
    """Write `table`, or two rows of `x` and `y`, to `path`, and create its directories."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table or pa.table({"x": [1, 2], "y": [0, 1]}), path, **options)


def serialize_arrow(table, create_writer=pa.ipc.new_file):
    sink = io.BytesIO()
    with create_writer(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def serialize_parquet(table):
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


def read_strict_jsonl(path):
    """Return the objects in `path`, and fail on the NaN and Infinity that Python would accept."""

    def reject_constant(token):
        raise ValueError(token)

    return [json.loads(line, parse_constant=reject_constant) for line in read_lines(path)]


def select_string_id(value):
    """Return a test id for a parameter: a string as it is, and nothing for any other value."""
    return value if isinstance(value, str) else ""
