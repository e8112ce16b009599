"""The macro averages of `score` over several classes, and over several labels per row."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from score_support import (
    create_interface_fixture,
    unwrap_text,
    write_predictions,
)
from sklearn import metrics
from support import make_blobs

from resample_cli import ResampleError, compare, score

score_frame = create_interface_fixture()


def make_multilabel_frame(seed):
    """Return the labels a, b and c, each with informative scores and random ones."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"site": rng.choice(["north", "south"], 120)})
    for label in "abc":
        frame[label] = (rng.random(120) < 0.25).astype(int)
        frame[f"p{label}"] = 0.7 * rng.random(120) + 0.3 * frame[label]
        frame[f"old{label}"] = rng.random(120)
    return frame


def make_long_tail_frame(seed):
    """Return six classes. Classes 2 to 5 have one or two rows, and `p` never predicts them."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(6), [80, 40, 2, 1, 1, 1])
    frame = pd.DataFrame({"y": labels, "w": rng.lognormal(size=len(labels))})
    frame["site"] = np.where(labels < 3, rng.choice(["north", "south"], len(labels)), "south")
    for prefix, tail_divisor in (("p", 100), ("old", 1)):
        odds = rng.random((len(labels), 6)) + np.eye(6)[labels] * (labels < 2)[:, None]
        odds[:, 2:] /= tail_divisor
        frame[[f"{prefix}{code}" for code in range(6)]] = odds / odds.sum(axis=1, keepdims=True)
    return frame


def assert_intervals_contain_estimates(result):
    assert result["intervals"]
    for name, (lower, upper) in result["intervals"].items():
        assert 0 <= lower <= result["recall" if name == "tpr" else name] <= upper, name
    if reference := result.get("against"):
        assert_intervals_contain_estimates(reference)
        for name, difference in reference["difference"].items():
            lower, upper = reference["difference_intervals"][name]
            assert lower <= difference <= upper, name


def test_macro_averages_equal_scikit_learns_and_need_column_per_class():
    frame = make_blobs((200, 90, 40), columns=3)
    likelihoods = np.exp(-np.square(frame[["x0"]].to_numpy() - [0, 1, 2]))
    probabilities = likelihoods / likelihoods.sum(axis=1, keepdims=True)
    frame[["a", "b", "c"]] = probabilities
    result = score(frame, "y", {2: "c", 0: "a", 1: "b"})
    assert result["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(frame["y"], probabilities, multi_class="ovr")
    )
    assert result["f1"] == pytest.approx(
        metrics.f1_score(frame["y"], probabilities.argmax(axis=1), average="macro")
    )
    assert result["threshold"] is None
    with pytest.raises(ResampleError, match="class '1', and no column"):
        score(frame, "y", {2: "c", 0: "a"})


def test_class_without_rows_is_not_scored():
    frame = make_blobs((60, 30, 20))
    frame["site"] = frame["y"] == 2
    frame[["a", "b", "c", "d"]] = np.eye(4)[frame["y"]]
    with pytest.warns(UserWarning, match="no row of class '3'"):
        result = score(frame, "y", dict(enumerate("abcd")), by="site")
    assert [entry["recall"] for entry in (result, *result["by"])] == [1, 1, 1]


@pytest.mark.parametrize(
    ("seed", "options"), [(0, {}), (1, {"weight": "w"}), (2, {}), (3, {"weight": "w"})]
)
def test_macro_intervals_contain_their_estimates(score_frame, seed, options):
    frame = make_long_tail_frame(seed)
    columns = {code: f"p{code}" for code in range(6)}
    reference_columns = {code: f"old{code}" for code in range(6)}
    result = score_frame(frame, "y", columns, against=reference_columns, by="site", **options)
    for entry in (result, *result["by"]):
        assert_intervals_contain_estimates(entry)
    excluded_counts = {entry["value"]: entry["classes_left_out"] for entry in result["by"]}
    assert excluded_counts == (6 - frame.groupby("site")["y"].nunique()).to_dict()


def test_score_shows_classes_that_macro_average_excludes(cli):
    make_long_tail_frame(0).query("y < 4").to_csv("test.csv", index=False)
    columns = " ".join(f"-p {code}=p{code}" for code in range(6))
    output = cli(f"score test.csv -t y {columns} --by site --require 'precision_low>=0.55'", 3).out
    assert "leaves out 2 classes" in unwrap_text(output)
    assert "left out" in output


def test_compare_reports_excluded_classes_and_intervals_that_contain_their_estimates(cli):
    frame = make_blobs((200, 100, 10, 10, 10, 2))
    frame.loc[frame["y"] >= 2, frame.columns.drop("y")] *= 0
    frame["x0"] += np.random.default_rng(0).normal(size=len(frame))
    frame.to_csv("in.csv", index=False)
    output = cli("compare in.csv -t y -s none --model logistic --folds 2 --report r.json").out
    assert "leaves out 1 class of 6" in unwrap_text(output)
    with pytest.warns(UserWarning, match="stray-class"):
        python_result = compare(frame, "y", "none", model="logistic", folds=2)
    for result in (json.loads(Path("r.json").read_text()), python_result):
        test_scores = result["test"][0]
        assert (result["classes_left_out"], test_scores["classes_left_out"]) == (1, 1)
        assert result["classes_left_out_by_fold"] == [1, 1]
        estimates = test_scores | test_scores["decisions"][-1]
        for name in ("pr_auc", "roc_auc", "precision", "tpr", "f1", "fpr"):
            lower, upper = test_scores["intervals"][name]
            assert lower <= estimates[name] <= upper, name


def test_multilabel_metrics_are_averaged_over_scored_labels(score_frame):
    frame = make_multilabel_frame(0)
    result = score_frame(
        frame, list("abc"), {"a": "pa", "b": "pb"}, against={"a": "olda", "b": "oldb"}
    )
    expected = metrics.average_precision_score(frame[["a", "b"]], frame[["pa", "pb"]])
    assert result["pr_auc"] == pytest.approx(expected)
    assert result["classes_left_out"] == 1
    assert [entry["rows"] for entry in result["classes"]] == [120, 120]
    assert_intervals_contain_estimates(result)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--by site --against a=olda --against b=oldb --valid valid.csv",
        "--threshold 0.4 --cost fn=3",
    ],
)
def test_every_report_format_shows_each_label(cli, options):
    write_predictions(make_multilabel_frame)
    reports = "--report r.json --report r.md --report r.html"
    output = cli(f"score test.csv -t a -t b -t c -p a=pa -p b=pb {options} {reports}").out
    result = json.loads(Path("r.json").read_text())
    for text in (output, Path("r.md").read_text(), Path("r.html").read_text()):
        assert "leaves out 1 label" in unwrap_text(text)
        for entry in result["classes"]:
            assert f"{entry['positives']}/120" in text
            assert repr(entry["threshold"]) in text
