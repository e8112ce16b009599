"""How `score` chooses and applies a threshold, and checks its requirements."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from score_support import (
    SCORE_COMMAND,
    assert_metrics_match,
    compute_expected_metrics,
    create_interface_fixture,
    make_predictions,
    make_ranked_predictions,
    write_predictions,
)

from resample_cli import ResampleError, score

score_frame = create_interface_fixture()

COST_OPTION = "--cost fn=Amount,fp=9"


def compute_utility(frame, threshold, objective_option):
    """Return the value that `objective_option` maximizes, on `frame` at `threshold`."""
    is_fraud, is_predicted = frame["y"] == "fraud", frame["p"] >= threshold
    true_positives = (is_fraud & is_predicted).sum()
    false_positives = (~is_fraud & is_predicted).sum()
    recall = true_positives / is_fraud.sum()
    precision = true_positives / is_predicted.sum()
    return {
        "": 2 * true_positives / (is_fraud.sum() + is_predicted.sum()),
        "--min-recall 0.8": precision if recall >= 0.8 else 0,
        "--min-precision 0.7": recall if precision >= 0.7 else 0,
        COST_OPTION: -frame["Amount"][is_fraud & ~is_predicted].sum() - 9 * false_positives,
    }[objective_option]


@pytest.mark.parametrize("option", ["", "--min-recall 0.8", "--min-precision 0.7", COST_OPTION])
def test_tuned_threshold_is_best_on_validation_rows(report, option):
    write_predictions()
    test, valid = make_predictions(0), make_predictions(1)
    result = report(f"{SCORE_COMMAND} --valid valid.csv {option}")
    threshold = result["threshold"]
    max_utility = max(compute_utility(valid, value, option) for value in set(valid["p"]))
    assert compute_utility(valid, threshold, option) == pytest.approx(max_utility)
    assert_metrics_match(result, compute_expected_metrics(test, threshold))
    if option == COST_OPTION:
        assert result["cost"] == -compute_utility(test, threshold, option)


def test_precision_equal_to_min_precision_meets_it():
    valid = make_ranked_predictions([1, 1, 1, 0, 1, 0, 0, 0, 0])
    result = score(make_ranked_predictions([1, 0, 0]), "y", "p", valid=valid, min_precision=0.8)
    assert (result["threshold"], result["warnings"]) == (0.5, [])


def test_unreachable_min_precision_gives_warning_and_highest_precision():
    valid = make_ranked_predictions([0, 1, 1, 0, 0, 0])
    with pytest.warns(UserWarning, match="min_precision=0.8.*goal-missed"):
        result = score(make_ranked_predictions([1, 0, 0]), "y", "p", valid=valid, min_precision=0.8)
    assert result["threshold"] == 0.7


@pytest.mark.parametrize(
    ("options", "threshold", "source"), [({}, 0.5, "default"), ({"threshold": 0.8}, 0.8, "given")]
)
def test_report_names_source_of_threshold(options, threshold, source):
    result = score(make_ranked_predictions([1, 0, 0]), "y", "p", **options)
    assert (result["threshold"], result["threshold_from"]) == (threshold, source)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.7, 0.9])
def test_narrow_floats_are_compared_as_their_decimals(score_frame, dtype, threshold):
    frame = make_ranked_predictions([1, 0, 1, 0, 1, 0, 0, 0, 0])
    expected = score(frame, "y", "p", threshold=threshold)
    narrow_threshold = float(np.dtype(dtype).type(threshold))
    for value in (threshold, narrow_threshold):
        result = score_frame(frame.astype({"p": dtype}), "y", "p", threshold=value)
        assert (result["decisions"], result["brier"]) == (expected["decisions"], expected["brier"])


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_printed_threshold_round_trips(cli, report, dtype):
    make_predictions(0).astype({"old": dtype}).to_parquet("test.parquet")
    make_predictions(1).astype({"old": dtype}).to_parquet("valid.parquet")
    output = cli("score test.parquet -t y -p old --valid valid.parquet").out
    threshold = re.search(r"Threshold (\S+),", output)[1]
    valid_scores = make_predictions(1)["old"].to_numpy(dtype)
    assert float(threshold) in valid_scores.astype(str).astype(float)
    result = report(f"score valid.parquet -t y -p old --threshold {threshold}")
    predicted_count = np.sum(result["decisions"][0]["confusion"], axis=0)[1]
    assert predicted_count == (valid_scores >= np.dtype(dtype).type(threshold)).sum()


def test_percentages_are_scored_as_fractions(score_frame):
    fractions = pd.DataFrame({"y": [1, 1, 1, 0, 0, 0], "p": [0.333, 0.3, 0.9, 0.05, 0.5, 0.2]})
    percentages = fractions.assign(p=["33.3%", "30%", "90%", "5%", "50%", "20%"])
    result = score_frame(percentages, "y", "p", threshold=0.333)
    expected = score_frame(fractions, "y", "p", threshold=0.333)
    assert (result["recall"], result["brier"]) == (2 / 3, expected["brier"])


def test_threshold_above_1_is_refused_for_percentages(refusal):
    frame = pd.DataFrame({"y": [1, 0, 0], "p": ["60%", "30%", "9%"]})
    frame.to_csv("test.csv", index=False)
    assert "--threshold 0.3" in refusal(f"{SCORE_COMMAND} --threshold 30", 2)
    with pytest.raises(ResampleError, match=r"fractions of 1.*threshold=0\.3"):
        score(frame, "y", "p", threshold=30)


@pytest.mark.parametrize("objective", [{}, {"min_recall": 0.8}, {"min_precision": 0.8}])
@pytest.mark.parametrize("weight", [0.1, 1 / 3])
def test_equal_weights_give_same_metrics_as_no_weights(score_frame, objective, weight):
    frame = make_predictions(0, row_count=100).assign(w=weight)
    valid = make_ranked_predictions([1, 1, 1, 0, 1, 0, 0, 1, 0])
    valid = valid.replace({"y": {1: "fraud", 0: "ok"}}).assign(w=weight)
    options = {"valid": valid, "positive": "fraud", **objective}
    result = score_frame(frame, "y", "p", weight="w", **options)
    expected = score_frame(frame, "y", "p", **options)
    for name in ("threshold", "pr_auc", "precision", "recall", "intervals", "warnings"):
        assert result[name] == expected[name]


def test_equal_weights_scale_cost(score_frame):
    frame = make_ranked_predictions([1, 0, 1, 0, 0]).assign(w=0.5)
    assert score_frame(frame, "y", "p", weight="w", threshold=0.8, cost={"fn": 3})["cost"] == 2


def list_met_flags(result):
    return [requirement["met"] for requirement in result["requirements"]]


def test_unmet_requirement_writes_report_and_exits_with_3(cli):
    write_predictions()
    command = f"{SCORE_COMMAND} --require 'pr_auc>=0.5'"
    cli(f"{command} --require 'recall_high > 0.1' --require 'brier<0.2'")
    error = cli(f"{command} --require 'roc_auc_low>=0.99' --report r.json -q", 3).err
    assert list_met_flags(json.loads(Path("r.json").read_text())) == [True, False]
    assert "roc_auc_low>=0.99" in error


def test_metric_equal_to_bound_fails_strict_requirement():
    requirements = [f"precision{operator}0.5" for operator in (">=", ">", "<=", "<")]
    frame = make_ranked_predictions([1, 0, 0])
    result = score(frame, "y", "p", threshold=0.8, require=requirements)
    assert list_met_flags(result) == [True, False, True, False]
    assert result["passed"] is False


def test_required_gain_is_pr_auc_difference_from_reference_model():
    requirements = ["gain>0", "gain_low>0", "gain_high>0"]
    result = score(make_predictions(0), "y", "old", against="p", require=requirements)
    reference = result["against"]
    gain = result["pr_auc"] - reference["pr_auc"]
    expected = [gain, *reference["difference_intervals"]["pr_auc"]]
    assert [requirement["value"] for requirement in result["requirements"]] == expected
    assert max(expected) < 0


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_rounding_error_does_not_decide_requirement(score_frame, dtype):
    frame = make_ranked_predictions([1, 1, 1, 0, 0, 0, 0])
    frame["w"] = np.array([0.1, 0.7, 0.2, 1, 1, 1, 1], dtype)
    options = {"weight": "w", "threshold": 0.8}
    assert score_frame(frame, "y", "p", require=["recall>=0.8", "recall<=0.8"], **options)["passed"]
    strict = score(frame, "y", "p", require=["recall>0.8", "recall<0.8"], **options)
    assert list_met_flags(strict) == [False, False]
