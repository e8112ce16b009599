"""A table keeps its values, row sizes and line numbers, however it is divided into blocks."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import make_blobs

from resample_cli.io.row_blocks import compute_row_sizes, slice_by_size
from resample_cli.io.table import Table
from resample_cli.runtime.context import open_context

STRINGS = ["a", "b" * 1000, None, "c" * 50]


@pytest.mark.parametrize(
    "array",
    [
        pa.array(STRINGS),
        pa.array(STRINGS, pa.large_binary()),
        pa.array(STRINGS).dictionary_encode(),
        pa.array([[string] for string in STRINGS]),
        pa.array([{"inner": [string]} for string in STRINGS]),
        pa.array([[0] * len(string or "") for string in STRINGS], pa.large_list(pa.int8())),
    ],
    ids=lambda array: str(array.type),
)
def test_row_size_is_the_decoded_size_of_its_values(array):
    sizes = compute_row_sizes(pa.table({"values": array, "number": [1.0] * 4}).slice(1))
    assert np.abs(sizes.astype(int) - [1008, 8, 58]).max() <= 12


@pytest.mark.parametrize("seed", range(20))
def test_slices_cover_all_rows_and_exceed_max_bytes_by_less_than_one_row(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 10, 500], rng.integers(200))
    max_bytes = int(rng.integers(1, 900))
    slices = slice_by_size(sizes, max_bytes)
    all_indices = list(range(len(sizes)))
    assert [index for rows in slices for index in all_indices[rows]] == all_indices
    assert all(len(sizes[rows]) > 0 and sizes[rows][:-1].sum() <= max_bytes for rows in slices)


@pytest.mark.parametrize("memory", [2000, 100_000, 3_000_000, None])
def test_appended_batches_keep_their_values_and_line_numbers(memory):
    rng = np.random.default_rng(0)
    expected = pa.table({f"c{i}": rng.integers(1000, size=3000).astype(str) for i in range(40)})
    line_numbers = np.cumsum(rng.choice([1] * 200 + [3], 3000))
    batch_bounds = [0, *np.sort(rng.integers(3000, size=60)), 3000]
    row_indices = rng.integers(3000, size=500)
    column_indices = [37, 2, 8, 7]
    with open_context(memory=memory):
        table = Table("batches", expected.schema)
        for start, stop in pairwise(batch_bounds):
            numbers = line_numbers[start:stop]
            if len(numbers) and numbers[-1] - numbers[0] == len(numbers) - 1:
                numbers = range(numbers[0], numbers[-1] + 1)
            table.append_rows(expected[start:stop], numbers)
        expected_rows = expected.take(row_indices)
        assert table.take(row_indices).equals(expected_rows)
        assert table.take(row_indices, column_indices).equals(expected_rows.select(column_indices))
        for index in (0, 9, 1, 39):
            assert table.load_column(index).equals(expected.column(index).chunk(0))
        expected_lines = ", ".join(map(str, line_numbers[row_indices]))
        assert table.format_locations(row_indices) == f"lines {expected_lines}"


@pytest.mark.parametrize("sampler", ["smote+enn", "rose --shuffle"])
def test_wide_table_gives_the_same_output_when_spilled(cli, sampler):
    make_blobs((500, 40), columns=70, apart=0.1).round(3).to_csv("in.csv", index=False)
    cli(f"{sampler} in.csv -t y -o in_memory.csv")
    cli(f"{sampler} in.csv -t y -o spilled.csv --memory 600KB")
    assert Path("in_memory.csv").read_bytes() == Path("spilled.csv").read_bytes()


def test_column_lookup_does_not_scan_all_names(cli, monkeypatch):
    column_count = 300
    make_blobs((20, 10), columns=column_count).assign(w=1).to_csv("in.csv", index=False)
    get_display_name = Table.get_display_name
    requested_indices = []

    def record_call(table, column_index):
        requested_indices.append(column_index)
        return get_display_name(table, column_index)

    monkeypatch.setattr(Table, "get_display_name", record_call)
    number_options = " ".join(f"--number x{index}" for index in range(column_count))
    cli(f"smote in.csv -t y -o out.csv --weight w --missing x0=9 {number_options}")
    assert 0 < len(requested_indices) < 40 * column_count
