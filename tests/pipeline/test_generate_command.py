"""The `generate` command writes seeded tables with the requested structure."""

import numpy as np
import pandas as pd
import pytest
from support import read_rows


def test_table_has_exact_class_counts_and_rank_and_depends_only_on_seed(cli):
    command = (
        "generate --rows 1001 --features 8 --informative 4 --redundant 2 --repeated 1 "
        "--shares 0.85,0.1,0.05"
    )
    cli(f"{command} -o seed0.csv")
    cli(f"{command} -o seed0.parquet")
    cli(f"{command} -o seed1.csv --seed 1")
    table = pd.read_parquet("seed0.parquet")
    assert table["class"].value_counts().to_dict() == {0: 851, 1: 100, 2: 50}
    assert np.linalg.matrix_rank(table.drop(columns="class"), tol=1e-3) == 5
    assert np.array_equal(pd.read_csv("seed0.csv"), table)
    assert read_rows("seed0.csv") != read_rows("seed1.csv")


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ("--minority 1", "--minority"),
        ("--shares 0.5,0.2", "0.5, 0.2"),
        ("--redundant 10", "--redundant 10"),
        ("--rows 5", "--rows 5"),
        ("--informative 1 --clusters 3", "--informative 1"),
        ("--rows 100 --features 30 --informative 30 --clusters 1000000", "--rows 100"),
    ],
)
def test_impossible_table_is_refused_with_the_option_to_change(refusal, options, expected_text):
    assert expected_text in refusal(f"generate {options} -o out.csv", 2)
