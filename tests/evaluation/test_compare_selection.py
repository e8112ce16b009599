"""Which candidates `compare` selects, with and without racing and screening."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from compare_support import index_results
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import CUSTOMERS, make_blobs, run_compare

from resample_cli.evaluation.compare.race import CorrectedTTest


def make_table_with_outliers(class_sizes, outlier_count, offset=60):
    """Return blobs with majority outliers, which bias a linear model unless they are removed."""
    frame = make_blobs(class_sizes, columns=2, apart=2)
    frame.loc[frame.index[frame["y"] == 0][:outlier_count], "x0"] += offset
    return frame.assign(x1=np.random.default_rng(1).normal(size=len(frame)))


def test_helpful_sampler_is_recommended_with_a_command_that_reproduces_it(cli, report):
    make_table_with_outliers((2000, 200), outlier_count=300).to_csv("my table.csv", index=False)
    comparison = report(
        "compare 'my table.csv' -t y -s nearmiss-3 -s smote --model logistic --seed 4"
    )
    assert comparison["recommended"] == comparison["results"][0]["sampler"] == "nearmiss-3"
    assert shlex.split(comparison["command"])[:3] == ["resample", "nearmiss-3", "my table.csv"]

    cli(comparison["command"].removeprefix("resample "))
    train = pd.read_csv("train.csv")
    test = pd.read_csv("train.test.csv")
    model = make_pipeline(StandardScaler(), LogisticRegression(alpha=1e-3))
    model.fit(train.drop(columns="y"), train["y"])
    probabilities = model.predict_proba(test.drop(columns="y"))[:, 1]
    expected_pr_auc = metrics.average_precision_score(test["y"], probabilities)
    recommended, baseline = comparison["test"][:2]
    assert (recommended["sampler"], baseline["sampler"]) == ("nearmiss-3", "none")
    assert recommended["pr_auc"] == pytest.approx(expected_pr_auc, abs=0.03)
    for decision in recommended["decisions"]:
        (tn, fp), (fn, tp) = decision["confusion"]
        assert (tn + fp, fn + tp) == (400, 40)
        assert decision["tpr"] == tp / 40
        assert decision["fpr"] == fp / 400
        assert decision["f1"] == 2 * tp / (2 * tp + fp + fn)


def test_failing_candidate_does_not_stop_the_others(report):
    comparison = report(
        f"compare {CUSTOMERS} -t churned --model logistic -s smote:count=yes=3 -s enn"
    )
    assert set(index_results(comparison)) == {"none", "class-weight", "enn"}
    assert comparison["failed"][0]["sampler"] == "smote:count=yes=3"


def test_smallest_non_inferior_train_set_keeps_its_score_on_test(cli, report):
    make_blobs((9000, 300), apart=1.5).to_csv("in.csv", index=False)
    samplers = "-s weighted-under:share=0.2 -s weighted-under:share=0.5 -s nearmiss-1"
    comparison = report(f"compare in.csv -t y --model logistic --repeats 2 {samplers}")
    smallest = comparison["smallest"]
    baseline_on_test, smallest_on_test = comparison["test"]
    assert (smallest["sampler"], smallest["rows"]) == ("weighted-under:share=0.2", 1440 + 240)
    assert smallest_on_test["pr_auc"] > 0.98 * baseline_on_test["pr_auc"]
    cli(smallest["command"].removeprefix("resample "))
    assert len(pd.read_csv("train.csv")) == smallest["rows"]


def test_no_smallest_is_selected_if_candidates_lose_score_or_keep_most_rows():
    assert run_compare(make_blobs((2000, 200)), ["nearmiss-1", "tomek"])["smallest"] is None


def test_closest_candidate_becomes_smallest_at_its_reported_loss():
    frame = make_blobs((2000, 100))
    samplers = ["random-under", "random-under:share=0.3"]
    strict = run_compare(frame, samplers, folds=5, tolerance=0)
    assert strict["smallest"] is None
    closest = strict["closest"]
    tolerant = run_compare(frame, samplers, folds=5, tolerance=closest["most_loss"] + 1e-9)
    assert tolerant["smallest"]["sampler"] == closest["sampler"]
    assert tolerant["closest"] is None


def test_reported_loss_is_relative_to_the_baseline_score(monkeypatch):
    monkeypatch.setattr(CorrectedTTest, "compute_max_loss", lambda *_: 0.015)
    frame = make_blobs((300, 40), apart=0.5)
    comparison = run_compare(frame, ["random-under"], folds=2, no_race=True)
    baseline_score = index_results(comparison)["none"]["pr_auc"]["mean"]
    assert comparison["smallest"] is None
    assert comparison["closest"]["most_loss"] == pytest.approx(0.015 / baseline_score)


@pytest.mark.parametrize(
    ("class_sizes", "separation", "is_inconclusive"),
    [((300, 20), 0.5, True), ((6000, 2000), 1.0, False)],
)
def test_only_a_small_table_is_inconclusive(cli, class_sizes, separation, is_inconclusive):
    make_blobs(class_sizes, apart=separation).to_csv("in.csv", index=False)
    output = cli(
        "compare in.csv -t y --model logistic -s smote -s random-under --report r.json"
    ).out
    assert json.loads(Path("r.json").read_text())["inconclusive"] == is_inconclusive
    assert ("cannot tell the candidates apart" in output) == is_inconclusive


def test_racing_drops_losers_early_and_keeps_the_winner():
    frame = make_table_with_outliers((4000, 300), outlier_count=571)
    samplers = ["nearmiss-3", "nearmiss-2", "tomek", "smote"]
    model = LogisticRegression()  # an estimator instance is assumed to be slow, so it is raced
    raced = run_compare(frame, samplers, model, repeats=4, jobs=1)
    exhaustive = run_compare(frame, samplers, model, repeats=4, jobs=1, no_race=True)
    results = index_results(raced)
    assert raced["recommended"] == exhaustive["recommended"] == "nearmiss-3"
    assert results["nearmiss-3"]["pr_auc"] == index_results(exhaustive)["nearmiss-3"]["pr_auc"]
    assert raced["splits"] == 20
    assert results["tomek"]["dropped"]
    assert results["tomek"]["folds"] < 5
    assert {result["folds"] for result in exhaustive["results"]} == {20}


def test_scores_of_a_dropped_candidate_are_comparable_with_the_baseline():
    frame = make_blobs((1500, 150)).assign(day=np.arange(1650))
    comparison = run_compare(
        frame, ["tomek"], "boosting", time="day", folds=8, model_options={"max_iter": 5}
    )
    results = index_results(comparison)
    baseline = results.pop("none")
    assert results["class-weight"]["dropped"]
    assert results["class-weight"]["rows"] == baseline["rows"]
    for result in results.values():
        expected_pr_auc = baseline["pr_auc"]["mean"] + result["gain"]
        assert result["pr_auc"]["mean"] == pytest.approx(expected_pr_auc)
        assert result["observed_rate"] == pytest.approx(baseline["observed_rate"])


def test_screening_finds_the_winner_and_reruns_it_on_all_rows():
    frame = make_table_with_outliers((75_000, 300), outlier_count=600, offset=300)
    samplers = ["smote:ratio=0.5+nearmiss-1:share=0.97", "tomek", "random-under"]
    screened = run_compare(frame, samplers, folds=4)
    exhaustive = run_compare(frame, samplers, folds=4, no_race=True)
    assert screened["recommended"] == exhaustive["recommended"] != "none"
    results = index_results(screened)
    for name, result in results.items():
        expected = index_results(exhaustive)[name]
        assert result["rows"] == pytest.approx(expected["rows"], rel=0.03)
        assert result["dropped"] or result["pr_auc"] == expected["pr_auc"]
    assert results["tomek"]["on_sample"]
    assert not results["random-under"]["on_sample"]


def test_forest_screens_only_the_candidates_that_keep_many_rows():
    frame = make_blobs((12_600, 150), columns=2, apart=3)
    forest = RandomForestClassifier(5)
    results = index_results(run_compare(frame, ["smote", "random-under"], forest, folds=3, jobs=1))
    assert results["smote"]["on_sample"]
    assert results["smote"]["rows"] == pytest.approx(2 * results["none"]["rows"], rel=0.02)
    assert not results["random-under"]["on_sample"]
