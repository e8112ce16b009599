"""The metrics, intervals and warnings of `score` for one class, against scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from score_support import (
    SCORE_COMMAND,
    assert_metrics_match,
    compute_expected_metrics,
    create_interface_fixture,
    make_predictions,
    make_ranked_predictions,
    unwrap_text,
    write_predictions,
)
from sklearn import metrics
from support import CUSTOMERS, drop_timings, make_blobs

from resample_cli import score

score_frame = create_interface_fixture()


@pytest.mark.parametrize(("weight", "weight_option"), [(None, ""), ("w", "--weight w")])
def test_metrics_equal_scikit_learns(report, weight, weight_option):
    write_predictions()
    frame = make_predictions(0)
    result = report(f"{SCORE_COMMAND} --threshold 0.3 --by site --against old {weight_option}")
    expected = compute_expected_metrics(frame, 0.3, "p", weight)
    expected_reference = compute_expected_metrics(frame, 0.3, "old", weight)
    assert_metrics_match(result, expected)
    assert_metrics_match(result["against"], expected_reference)
    assert result["against"]["difference"]["pr_auc"] == pytest.approx(
        expected["pr_auc"] - expected_reference["pr_auc"]
    )
    assert result["against"]["difference_intervals"]["pr_auc"][0] > 0
    confusion = metrics.confusion_matrix(frame["y"] == "fraud", frame["p"] >= 0.3)
    assert result["decisions"][0]["confusion"] == confusion.tolist()
    assert [subgroup["value"] for subgroup in result["by"]] == list(frame["site"].unique())
    for subgroup in result["by"]:
        rows = frame[frame["site"] == subgroup["value"]]
        assert_metrics_match(subgroup, compute_expected_metrics(rows, 0.3, "p", weight))


def test_python_returns_same_report_as_command(report):
    write_predictions()
    expected = report(f"{SCORE_COMMAND} --valid valid.csv --min-recall 0.7 --require 'f1>0'")
    result = score(
        make_predictions(0), "y", "p", valid=make_predictions(1), min_recall=0.7, require="f1>0"
    )
    interface_keys = {"command": "", "inputs": []}
    assert drop_timings(result | interface_keys) == drop_timings(expected | interface_keys)


def test_scores_outside_unit_interval_have_aucs_but_no_calibration(cli):
    frame = make_predictions(0)
    rescaled = frame.assign(p=frame["p"] * 30 - 9)
    result = score(rescaled, "y", "p")
    assert result["pr_auc"] == pytest.approx(score(frame, "y", "p")["pr_auc"])
    assert (result["brier"], result["threshold"], result["recall"]) == (None, None, None)
    rescaled.to_csv("test.csv", index=False)
    assert "no calibration" in unwrap_text(cli(f"{SCORE_COMMAND} --by site --report r.html").out)
    assert "<img" in Path("r.html").read_text()


def test_repeated_rows_narrow_intervals_only_without_group():
    def measure_width(rows, **options):
        return np.ptp(score(rows, "y", "p", **options)["intervals"]["roc_auc"])

    frame = make_predictions(0, row_count=200)
    repeated = frame.loc[frame.index.repeat(9)].reset_index()
    width = measure_width(frame)
    assert measure_width(repeated, group="index") == pytest.approx(width, rel=0.1)
    assert measure_width(repeated) < width / 2


def test_intervals_of_many_rows_match_normal_approximation():
    result = score(make_predictions(0, row_count=60_000), "y", "old", threshold=0.2)
    intervals = result["intervals"]
    standard_error = np.sqrt(result["recall"] * (1 - result["recall"]) / result["positives"])
    assert np.ptp(intervals["recall"]) == pytest.approx(2 * 1.96 * standard_error, rel=0.15)
    assert np.mean(intervals["pr_auc"]) == pytest.approx(result["pr_auc"], abs=0.002)


def test_interval_of_recall_is_clopper_pearson():
    frame = pd.DataFrame({"y": [1] * 40 + [0] * 60, "p": [0.9] * 20 + [0.1] * 80})
    expected = binomtest(20, 40).proportion_ci(0.95)
    assert score(frame, "y", "p")["intervals"]["recall"] == pytest.approx(expected, abs=0.012)


def test_difference_from_reference_model_is_paired():
    frame = make_predictions(0, row_count=1500).eval("duplicate = old")
    result = score(frame, "y", "old", against="duplicate")
    lower, upper = result["against"]["difference_intervals"]["roc_auc"]
    assert lower < 0 < upper
    assert upper - lower < np.ptp(result["intervals"]["roc_auc"]) / 2


def test_subgroup_without_positives_has_fpr_but_no_auc_or_recall():
    frame = make_predictions(0)
    frame.loc[frame["y"] == "fraud", "site"] = "a"
    subgroups = {entry["value"]: entry for entry in score(frame, "y", "p", by="site")["by"]}
    subgroup = subgroups["c"]
    assert (subgroup["pr_auc"], subgroup["recall"], subgroup["positives"]) == (None, None, 0)
    assert subgroup["fpr"] == pytest.approx((frame["p"][frame["site"] == "c"] >= 0.5).mean())


def test_each_by_column_has_its_own_subgroups():
    frame = make_ranked_predictions([1, 0, 1, 0, 0, 0])
    frame = frame.assign(site=list("aabbbb"), month=list("xyyxyy"))
    result = score(frame, "y", "p", by=["site", "month"])
    assert [(entry["column"], entry["value"], entry["rows"]) for entry in result["by"]] == [
        ("site", "a", 2),
        ("site", "b", 4),
        ("month", "x", 2),
        ("month", "y", 4),
    ]


def test_predictions_of_compare_are_scored_by_candidate(cli, report):
    cli(f"compare {CUSTOMERS} -t churned -s smote --model logistic --folds 2 --predictions out.csv")
    result = report("score out.csv -t label")
    predictions = pd.read_csv("out.csv")
    for candidate in result["by"]:
        rows = predictions[predictions["sampler"] == candidate["value"]]
        expected = metrics.average_precision_score(rows["label"] == "yes", rows["probability"])
        assert candidate["pr_auc"] == pytest.approx(expected)
    assert (result["sampler"], result["pr_auc"]) == ("none", result["by"][0]["pr_auc"])


def test_predictions_of_compare_keep_their_weights_and_positive_class(cli, report):
    frame = make_blobs((300, 60))
    frame = frame.assign(w=1 + 5 * frame["y"], g=np.arange(360) // 3)
    frame.to_csv("in.csv", index=False)
    options = "--weight w --group g --positive 0 --predictions out.csv"
    cli(f"compare in.csv -t y -s none --model logistic --folds 2 {options}")
    rows = pd.read_csv("out.csv").query("sampler == 'none'")
    expected = metrics.average_precision_score(
        rows["label"] == 0, rows["probability"], sample_weight=frame["w"][rows["row"] - 1]
    )
    assert report("score out.csv -t label")["pr_auc"] == pytest.approx(expected)


def test_scores_of_other_class_give_warning():
    with pytest.warns(UserWarning, match="scores-reversed"):
        score(make_predictions(0).eval("p = 1 - p"), "y", "p")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("positive", ["fraud", "ok"])
def test_scores_of_predicted_label_give_warning(score_frame, positive):
    frame = make_predictions(0)
    frame["confidence"] = np.maximum(frame["p"], 1 - frame["p"])
    result = score_frame(frame, "y", "confidence", positive=positive)
    assert "probability of each row's predicted label" in str(result["warnings"])


def test_high_probabilities_of_dominant_class_give_no_warning():
    frame = make_predictions(0).eval("p = 1 - 0.35 * p")
    assert score(frame, "y", "p", positive="ok")["warnings"] == []


def test_calibrated_scores_of_dominant_class_give_no_warning(recwarn):
    scores = np.append([0.51, 0.54], np.linspace(0.7, 0.99, 298))
    labels = (np.random.default_rng(0).random(300) < scores).astype(int)
    score(pd.DataFrame({"y": labels, "p": scores}), "y", probability="p", positive="1")
    assert not [warning for warning in recwarn if "predicted label" in str(warning.message)]
