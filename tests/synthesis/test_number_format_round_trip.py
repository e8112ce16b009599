"""Synthetic numbers have the text format of their column. Set `SEEDS=500` to try more formats."""

import os
import random

import pytest
from support import read_rows, write_rows


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 15))))
def test_synthetic_numbers_are_formatted_like_the_real_ones(cli, seed):
    rng = random.Random(seed)
    format_spec = rng.choice([".0f", ".2f", ".9f", ",.2f", "+.3f", ".4e", ".3E", ".6g"])
    decimal_separator = rng.choice(".,")
    separator_swap = str.maketrans(".,", ",.") if decimal_separator == "," else {}

    def format_number(value):
        return format(value, format_spec).translate(separator_swap)

    real_fields = [format_number(rng.uniform(-1, 1) * 10 ** rng.uniform(2, 5)) for _ in range(200)]
    rows = [[field, index % 5 == 0] for index, field in enumerate(real_fields)]
    write_rows("in.csv", [["x", "y"], *rows], delimiter=";")
    cli(f"smote in.csv -t y -o out.csv --no-split --number x --decimal {decimal_separator}")
    synthetic_fields = [row[0] for row in read_rows("out.csv", delimiter=";")[201:]]
    values = [float(field.translate(separator_swap).replace(",", "")) for field in synthetic_fields]
    assert list(map(format_number, values)) == synthetic_fields
    assert len(set(synthetic_fields) - set(real_fields)) > 60
