"""Writes a table for large.py block by block, so that it need not fit in memory.

Usage: large_tables.py PATH. The file name is ROWS-COLUMNS-MINORITY, such as 3M-30-0.1%.csv. With
the suffix .csv the table is one CSV file, and without it a directory of Parquet files.
"""

import re
import sys
from pathlib import Path

import numpy as np
import polars as pl

TABLE_NAME = re.compile(
    r"(?P<rows>\d+)(?P<multiplier>[KM])-(?P<columns>\d+)-(?P<minority_percent>[\d.]+)%"
)
MULTIPLIERS = {"K": 10**3, "M": 10**6}
MAX_BLOCK_ROW_COUNT = 500_000
INFORMATIVE_COLUMN_COUNT = 10
CLASS_SEPARATION = 2  # between the class means of an informative column, in standard deviations
DECIMAL_PLACES = 6


def generate_block(rng, row_count, column_count, minority_percent):
    """Return `row_count` rows of `column_count` Gaussian features and a class, drawn from `rng`.

    Class 1 has `minority_percent` percent of the rows.
    """
    is_minority = rng.permutation(row_count) < row_count * minority_percent / 100
    columns = rng.normal(size=(column_count, row_count))
    columns[:INFORMATIVE_COLUMN_COUNT] += CLASS_SEPARATION * is_minority
    block = pl.DataFrame(
        {f"x{index + 1}": column.round(DECIMAL_PLACES) for index, column in enumerate(columns)}
    )
    return block.with_columns(pl.Series("class", is_minority.astype(int)))


def main(path):
    """Write the table that the file name of `path` describes."""
    spec = TABLE_NAME.match(path.name)
    row_count = int(spec["rows"]) * MULTIPLIERS[spec["multiplier"]]
    block_row_count = min(row_count, MAX_BLOCK_ROW_COUNT)
    partial_path = path.with_name("partial")  # an interrupted run must leave nothing at `path`
    rng = np.random.default_rng(0)
    for block_index in range(row_count // block_row_count):
        block = generate_block(
            rng, block_row_count, int(spec["columns"]), float(spec["minority_percent"])
        )
        if path.suffix == ".csv":
            is_first = block_index == 0
            with open(partial_path, "wb" if is_first else "ab") as file:
                block.write_csv(file, include_header=is_first, float_precision=DECIMAL_PLACES)
        else:
            block_path = partial_path / f"{block_index:03}.parquet"
            block.write_parquet(block_path, compression="snappy", mkdir=True)
    partial_path.rename(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
