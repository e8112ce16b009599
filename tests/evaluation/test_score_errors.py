"""The inputs and options that `score` refuses."""

from pathlib import Path

import pandas as pd
import pytest
from score_support import SCORE_COMMAND, make_predictions, write_predictions

from resample_cli import ResampleError, score

OVERLAP_MESSAGE = "predictions that are also being scored"


def remove_fourth_value(column):
    return {column: lambda frame: frame[column].mask(frame.index == 3)}


@pytest.mark.parametrize(
    ("changes", "options", "status", "expected"),
    [
        (remove_fourth_value("p"), "", 1, "no finite number in 1 row (line 5)"),
        (remove_fourth_value("y"), "", 1, "no label in 1 row"),
        ({"y": "ok"}, "", 1, "only one class"),
        ({"p": "high"}, "", 1, "holds no numbers"),
        ({}, "--positive frod", 1, "Did you mean 'fraud'"),
        ({}, "--min-recall 0.8", 2, "never tuned on the rows being scored"),
        ({}, "--valid test.csv", 1, OVERLAP_MESSAGE),
        ({}, "--valid valid.csv --threshold 0.2", 2, "Keep one"),
        ({}, "--require pr_auc", 2, "quote it"),
        ({}, "--require 'gain>0'", 2, "needs --against"),
        ({"Amount": -1}, "--threshold 0.2 --cost fn=Amount", 1, "negative or missing cost"),
    ],
)
def test_invalid_input_is_refused_with_its_cause(refusal, changes, options, status, expected):
    write_predictions()
    make_predictions(0).assign(**changes).to_csv("test.csv", index=False)
    assert expected in refusal(f"{SCORE_COMMAND} {options} --report r.json", status)


@pytest.mark.parametrize(
    ("scores", "example"),
    [
        (["0.9", "30%", "0.3", "0.1"], "30%"),
        (["0.9", "30 %", "60 %", "10 %"], "30 %"),
        (["30%", "3‰", *["60%"] * 38], "3‰"),
        (["30%", "0.9", *["60%"] * 38], "0.9"),
    ],
)
def test_scores_with_mixed_units_are_refused_by_name(refusal, scores, example):
    frame = pd.DataFrame({"y": [1, 0] * (len(scores) // 2), "p": scores})
    frame.to_csv("test.csv", index=False)
    assert f"mixes units: '{example}' (line 3)" in refusal(SCORE_COMMAND)
    with pytest.raises(ResampleError, match=rf"mixes units: '{example}' \(row 2\)"):
        score(frame, "y", "p")


def test_missing_percentage_is_not_reported_as_mixed_units():
    frame = pd.DataFrame({"y": [1, 0, 1, 0], "p": ["90%", None, "60%", "10%"]})
    with pytest.raises(ResampleError, match="no finite number in 1 row"):
        score(frame, "y", "p")


@pytest.mark.parametrize(
    "arguments",
    [
        "test.csv valid.csv --valid ./parts/../valid.csv",
        "parts --valid parts/1.csv",
        "parts --valid valid.csv",
        "parts --valid shuffled.parquet",
        "test.csv --valid other.csv --valid parts/0.csv",
        "test.csv valid.csv --valid other.csv --valid shuffled.csv",
    ],
)
def test_validation_file_among_inputs_is_refused(refusal, arguments):
    write_predictions()
    Path("parts").mkdir()
    for seed in range(2):
        make_predictions(seed).to_csv(f"parts/{seed}.csv", index=False)
    make_predictions(2).to_csv("other.csv", index=False)
    shuffled = make_predictions(1).sample(frac=1, random_state=0)
    shuffled.to_parquet("shuffled.parquet")
    shuffled.to_csv("shuffled.csv", index=False)
    assert OVERLAP_MESSAGE in refusal(f"score {arguments} -t y -p old")


@pytest.mark.parametrize("decimal_places", [0, 2, 9])
def test_validation_frame_among_scored_rows_is_refused(decimal_places):
    first = make_predictions(0).round({"old": decimal_places})
    second = make_predictions(1).round({"old": decimal_places})
    combined = pd.concat([first, second], ignore_index=True)
    for frame, valid in ((combined, second), (first, combined)):
        with pytest.raises(ResampleError, match=OVERLAP_MESSAGE):
            score(frame, "y", "old", valid=valid)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("decimal_places", [0, 1, 2])
def test_independent_rows_with_rounded_scores_are_accepted(decimal_places, is_sorted):
    frame = make_predictions(0, row_count=3000).round({"old": decimal_places})
    valid = make_predictions(1, row_count=40).round({"old": decimal_places})
    if is_sorted:
        frame, valid = frame.sort_values(["y", "old"]), valid.sort_values(["y", "old"])
    assert score(frame, "y", "old", valid=valid)["threshold_from"] == "valid"


@pytest.mark.parametrize(
    ("option", "quantile", "value"), [("above", "90%", 80), ("below", "10%", 9), ("bins", 2, "45,")]
)
def test_quantile_of_scored_target_is_refused(refusal, option, quantile, value):
    write_predictions()
    assert "train" in refusal(f"score test.csv -t Amount -p p --{option} {quantile}", 2)
    with pytest.raises(ResampleError, match="from the scored rows"):
        score(make_predictions(0), "Amount", "p", **{option: quantile})
    assert score(make_predictions(0), "Amount", "p", **{option: value})["rows"] == 600


@pytest.mark.parametrize("option", ["above", "below"])
def test_percentile_with_prefix_is_refused(option):
    with pytest.raises(ResampleError, match=r"p90'? would take a new percentile"):
        score(make_predictions(0), "Amount", probability="p", **{option: "p90"})


def test_totals_row_is_refused_by_name():
    frame = make_predictions(0)[["Amount", "p"]]
    frame.loc[len(frame)] = frame.sum()
    with pytest.raises(ResampleError, match="has 1 totals row"):
        score(frame, "Amount", probability="p", above=70)
