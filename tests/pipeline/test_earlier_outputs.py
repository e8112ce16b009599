"""The outputs of an earlier run: as stale files beside new ones, and as input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import NUMERIC, make_blobs, read_rows, write_file

from resample_cli import ResampleError, Sampler

COMMAND = f"none {NUMERIC} -t class -o out.csv"


def test_stale_partitions_of_an_earlier_split_are_refused_by_name(cli, refusal):
    cli(f"{COMMAND} --valid-size 0.2 --cv 3")
    cli(f"{COMMAND} --valid-size 0.2 --cv 3 --seed 1")
    stale_files = "out.valid.csv, out.fold3.csv, out.fold3.valid.csv"
    assert stale_files in refusal(f"{COMMAND} --cv 2")
    assert "out.test.csv" in refusal(f"{COMMAND} --valid-size 0.2 --cv 3 --no-split")
    for path in Path().iterdir():
        path.touch()  # as a copy or a checkout does
    assert stale_files in refusal(f"{COMMAND} --cv 2")
    cli(f"{COMMAND} --valid-size 0.2 --cv 3 --seed 2")


@pytest.mark.parametrize(
    ("first_flags", "user_file", "second_flags"),
    [
        ("", "out.valid.csv", "--valid-size 0.1"),
        ("", "out.fold2.csv", "--cv 2"),
        ("--no-split", "out.test.csv", ""),
    ],
)
def test_rerun_does_not_overwrite_a_file_of_the_user(
    cli, refusal, first_flags, user_file, second_flags
):
    cli(f"{COMMAND} {first_flags}")
    write_file(user_file, NUMERIC.read_bytes())
    assert f"{user_file} already exists" in refusal(f"{COMMAND} {second_flags}")
    assert user_file in refusal(f"{COMMAND} {first_flags} --seed 1")
    assert Path(user_file).read_bytes() == NUMERIC.read_bytes()


@pytest.fixture
def weighted_table(cli):
    """Write small.csv: pure noise, with the `sample_weight` column of `weighted-under`."""
    make_blobs((4000, 200), apart=0).to_csv("in.csv", index=False)
    cli("weighted-under in.csv -t y -o small.csv --no-split")
    return pd.read_csv("small.csv")


@pytest.mark.usefixtures("weighted_table")
def test_earlier_weight_column_is_a_feature_only_on_request(report):
    def measure_roc_auc(flags):
        result = report(f"compare small.csv -t y -s none --folds 2 {flags}")
        return result["results"][0]["roc_auc"]["mean"]

    assert measure_roc_auc("") < 0.65
    assert measure_roc_auc("--number sample_weight") > 0.9


def test_earlier_weight_column_is_neither_interpolated_nor_repeated(cli, weighted_table):
    assert "'sample_weight'" in cli("smote small.csv -t y -o out.csv").err
    assert set(pd.read_csv("out.csv")["sample_weight"]) <= set(weighted_table["sample_weight"])
    cli("weighted-under:share=0.5 small.csv -t y -o out.csv")
    assert read_rows("out.csv")[0].count("sample_weight") == 1


def test_earlier_weight_column_is_passthrough_unless_it_is_the_weight(report, weighted_table):
    result = report("inspect small.csv -t y --weight sample_weight")
    assert result["weight_column"] == "sample_weight"
    weighted_table.assign(w=1).to_csv("two.csv", index=False)
    assert report("inspect two.csv -t y --weight w")["columns"][3]["role"] == "carried"


def test_estimator_refuses_an_earlier_weight_column_in_x(weighted_table):
    with pytest.raises(ResampleError, match=r"sample_weight.*\bX\b"):
        Sampler().fit_resample(weighted_table, np.arange(1000) % 4 == 0)
