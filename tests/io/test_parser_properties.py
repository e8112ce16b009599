"""The text parsers round-trip seeded random inputs. Set `SEEDS=500` to try more of them."""

import csv
import io
import json
import os
import random
from itertools import pairwise
from pathlib import Path

import pytest
from support import format_csv, write_file

from resample_cli.io.delimited.layout import detect_layout
from resample_cli.io.delimited.records import Dialect, iter_record_chunks
from resample_cli.options.table import TableOptions

pytestmark = pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 15))))

TEXT_FRAGMENTS = [*'",;\t|\n', "\r\n", *" \\é😀{}", "NaN", "a", "12"]
MAX_JSON_DEPTH = 3


def generate_text(rng):
    return "".join(rng.choices(TEXT_FRAGMENTS, k=rng.randrange(6)))


def build_value_generator(rng, depth=0):
    """Return a function that generates None or JSON values of one randomly chosen type."""
    generators = [
        lambda: rng.randrange(-(2**62), 2**62),
        lambda: rng.uniform(-1, 1) * 10.0 ** rng.randrange(-30, 12),
        lambda: rng.random() < 0.5,
        lambda: generate_text(rng),
    ]
    if depth < MAX_JSON_DEPTH:
        generate_child = build_value_generator(rng, depth + 1)
        key = generate_text(rng)
        generators.append(lambda: [generate_child() for _ in range(rng.randrange(3))])
        generators.append(lambda: {key: generate_child()})
    generate_value = rng.choice(generators)
    return lambda: None if rng.random() < 0.1 else generate_value()


def test_chunks_end_at_record_boundaries(seed):
    rng = random.Random(seed)
    delimiter = rng.choice(",;\t|")
    newline = rng.choice(["\n", "\r\n"])
    rows = [[generate_text(rng) for _ in range(3)] for _ in range(60)]
    data = format_csv(rows, delimiter=delimiter, lineterminator=newline).encode()
    offsets = sorted(rng.sample(range(len(data)), 40))
    byte_chunks = [data[start:stop] for start, stop in pairwise([0, *offsets, len(data)])]
    dialect = Dialect(delimiter=delimiter, newline=newline)
    parsed_rows = []
    for chunk in iter_record_chunks(byte_chunks, "in", dialect, first_line_number=1):
        parsed_rows += csv.reader(io.StringIO(chunk.data.decode(), newline=""), delimiter=delimiter)
    assert parsed_rows == rows


def test_header_is_detected_below_any_title(seed):
    rng = random.Random(seed)
    delimiter = rng.choice(",;\t|")
    column_count = rng.randrange(2, 9)
    names = [f"n{index}{generate_text(rng)}z" for index in range(column_count)]
    names[rng.randrange(column_count)] = "label"
    rows = [[round(rng.uniform(0, 99), 2) for _ in names] for _ in range(40)]
    title = rng.choice(["", "Export of March\n", "# made today\n\n", f"sep={delimiter}\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
    prefix = title + format_csv([names], delimiter=delimiter, quoting=quoting)
    text = prefix + format_csv(rows, delimiter=delimiter)
    layout = detect_layout(text.encode(), "in", TableOptions("label"))
    assert layout.dialect.delimiter == delimiter
    assert layout.column_names == names
    assert layout.data_offset == len(prefix.encode())


def test_json_lines_round_trip_through_parquet(cli, seed):
    rng = random.Random(seed)
    generators = {f"k{i}{generate_text(rng)}": build_value_generator(rng) for i in range(4)}
    records = [
        {**{key: generate() for key, generate in generators.items()}, "y": index % 2}
        for index in range(250)
    ]
    lines = (json.dumps(record, ensure_ascii=bool(seed % 2)) for record in records)
    write_file("in.jsonl", "\n".join(lines))
    cli(f"none in.jsonl -t y --no-split -o typed.parquet --memory {rng.choice(['1GB', '1MB'])}")
    cli("none typed.parquet -t y --no-split -o out.jsonl")
    assert [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()] == records
