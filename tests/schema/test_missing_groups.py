"""A group column with many missing values is refused."""

import numpy as np
import pandas as pd
import pytest
from target_tables import build_shops

import resample_cli
from resample_cli import ResampleError, resample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # they are not under test

ROW_INDICES = np.arange(100)


def build_visits(is_missing):
    """Return four visits per patient, without the patient's id where `is_missing` is true."""
    patients = pd.Series([f"p{row // 4}" for row in ROW_INDICES]).mask(is_missing)
    return build_shops().assign(y=ROW_INDICES // 4 % 2, patient=patients)


@pytest.mark.parametrize("is_missing", [ROW_INDICES % 4 > 0, ROW_INDICES >= 40, ROW_INDICES >= 0])
def test_mostly_missing_group_is_refused(run_error, is_missing):
    message = run_error(build_visits(is_missing), group="patient")
    assert f"'patient' is missing in {is_missing.sum()} of 100 rows" in message


def test_merged_cells_are_refused_when_most_groups_have_one_row(run_error):
    patients = [None if row % 4 == 3 else f"p{row}" for row in ROW_INDICES]
    frame = build_visits(np.zeros(100, bool)).assign(patient=patients)
    assert "missing in 25 of 100 rows" in run_error(frame, group="patient")


def test_score_refuses_a_mostly_missing_group(refusal):
    frame = build_visits(ROW_INDICES % 4 > 0).eval("p = area / 400")
    frame.to_csv("in.csv", index=False)
    assert "missing in 75 of 100" in refusal("score in.csv -t y -p p --group patient")
    with pytest.raises(ResampleError, match="missing in 75 of 100"):
        resample_cli.score(frame, "y", "p", group="patient")


def test_few_rows_with_a_missing_group_stay_in_one_partition():
    result = resample(build_visits(ROW_INDICES % 10 == 0), "y", "none", group="patient")
    missing_counts = [rows["patient"].isna().sum() for rows in (result.train, result.test)]
    assert sorted(missing_counts) == [0, 10]
