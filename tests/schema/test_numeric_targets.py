"""Ranges of a numeric target are its classes, and synthetic rows get interpolated targets."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import get_synthetic_rows, run_sampler
from target_tables import build_costs, get_class_sizes, parametrize_samplers

import resample_cli
from resample_cli import Sampler, resample


@pytest.mark.parametrize(
    ("options", "compute_edges"),
    [
        ({"above": 130}, lambda y: [130]),
        ({"above": "90%", "below": "5%"}, lambda y: np.quantile(y, [0.05, 0.9])),
        ({"bins": 4}, lambda y: np.quantile(y, [0.25, 0.5, 0.75])),
        ({"bins": [70, 120.5]}, lambda y: [70, 120.5]),
    ],
)
def test_ranges_are_the_classes(options, compute_edges):
    frame = build_costs()
    record = resample_cli.inspect(frame, "y", **options)
    expected_edges = compute_edges(frame["y"])
    expected_sizes = np.bincount(np.searchsorted(expected_edges, frame["y"]))
    assert sorted(get_class_sizes(record).values()) == sorted(expected_sizes)
    ranges = record["ranges"]
    edges = ranges["edges"] or [bound for bound in (ranges["below"], ranges["above"]) if bound]
    assert edges == pytest.approx(expected_edges)


@pytest.mark.parametrize(
    ("options", "expected_sizes"),
    [
        ({"above": 7}, {"up to 7": 80, "above 7": 20}),
        ({"below": 2}, {"below 2": 20, "from 2": 80}),
        ({"bins": [2, 7]}, {"up to 2": 30, "above 2 up to 7": 50, "above 7": 20}),
    ],
)
def test_value_on_an_edge_is_in_the_range_whose_name_includes_it(options, expected_sizes):
    record = resample_cli.inspect(build_costs(100).assign(y=np.arange(100) % 10), "y", **options)
    assert get_class_sizes(record) == expected_sizes


READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True),
}


@pytest.mark.parametrize("extension", READERS)
@pytest.mark.parametrize("memory", ["1GB", "50KB"])
def test_synthetic_target_is_interpolated_with_its_features(cli, extension, memory):
    frame = build_costs()
    frame.to_csv("in.csv", index=False)
    cli(f"smote in.csv -t y --above 90% -o out.{extension} --origin origin.csv --memory {memory}")
    train = READERS[extension](f"out.{extension}")
    synthetic = train[pd.read_csv("origin.csv")["synthetic"] == 1]
    assert (synthetic["y"] - synthetic.eval("100 + 30 * x0 - 10 * x1")).abs().max() < 0.011
    assert synthetic["y"].isin(frame["y"]).mean() < 0.5
    assert synthetic["y"].to_numpy() == pytest.approx(synthetic["y"].round(2))


@parametrize_samplers
def test_real_targets_are_unchanged_and_synthetic_ones_stay_in_their_range(sampler):
    frame = build_costs()
    result = run_sampler(frame, sampler, above=135)
    synthetic, base_indices = get_synthetic_rows(result)
    real = result.train.drop(synthetic.index)
    pd.testing.assert_frame_equal(real, frame.loc[real.index])
    synthetic_targets = synthetic["y"].to_numpy()
    base_targets = frame["y"][base_indices].to_numpy()
    assert ((synthetic_targets > 135) == (base_targets > 135)).all()
    assert result.train["y"].between(frame["y"].min(), frame["y"].max()).all()
    if sampler in ("rose", "smote", "cluster-centroids"):
        assert (synthetic_targets != base_targets).mean() > 0.5


def test_numeric_target_is_not_used_as_a_feature():
    frame = build_costs().assign(y=np.random.default_rng(1).random(400).round(4))
    record = resample_cli.compare(frame, "y", "smote", above=0.8, model="logistic", folds=3)
    assert max(result["roc_auc"]["mean"] for result in record["results"]) < 0.65


def test_weights_preserve_the_mean_of_the_target():
    frame = build_costs(6000)
    result = run_sampler(frame, "weighted-under", above="98%")
    weighted_mean = np.average(result.train["y"], weights=result.weights)
    assert weighted_mean == pytest.approx(frame["y"].mean(), rel=0.02)


@pytest.mark.parametrize("container", [np.asarray, pd.Series, pa.array])
def test_estimator_returns_the_synthetic_targets(container):
    frame = build_costs()
    target = container(frame["y"].to_numpy())
    X, y = Sampler(above=135).fit_resample(frame.drop(columns="y"), target)
    assert np.asarray(y) == pytest.approx(run_sampler(frame, "smote", above=135).train["y"])
    assert len(X) == len(y)


def test_estimator_keeps_the_currency_format_of_a_text_target():
    frame = build_costs(60)
    target = frame["y"].map("${:.2f}".format)
    _, y = Sampler(above="80%").fit_resample(frame.drop(columns="y"), target)
    assert y.str.fullmatch(r"\$\d+\.\d\d").all()


def test_one_bound_defines_the_classes_of_scored_and_validation_rows():
    test, valid = (build_costs(seed=seed).eval("p = x0") for seed in (0, 1))
    bound = test["y"].quantile(0.9)
    record = resample_cli.score(test, "y", "p", above=bound, valid=valid)
    test, valid = (frame.assign(y=frame["y"] > bound) for frame in (test, valid))
    expected = resample_cli.score(test, "y", "p", valid=valid)
    assert (record["threshold"], record["positives"]) == (expected["threshold"], 40)


def test_named_range_is_the_positive_class_even_if_it_is_the_majority():
    record = resample_cli.score(build_costs().eval("p = x0"), "y", "p", above=80)
    assert record["positive"] == "above 80"


def test_rows_after_the_time_cutoff_do_not_move_a_percentile():
    frame = build_costs().assign(day=np.arange(400))
    changed = frame.assign(y=frame["y"] * np.where(frame["day"] >= 320, 10, 1))
    expected = resample(frame, "y", "smote", above="90%", time="day")
    result = resample(changed, "y", "smote", above="90%", time="day")
    pd.testing.assert_frame_equal(result.train, expected.train)


@pytest.mark.parametrize("sampler", ["smote", "rose", "cluster-centroids"])
@pytest.mark.parametrize("target", ["cost", "paid", "price", "owed"])
def test_constraints_that_involve_the_target_hold_in_synthetic_rows(sampler, target):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"price": rng.integers(20, 900, 400), "count": rng.integers(1, 60, 400)})
    frame["cost"] = frame["price"] * frame["count"]
    frame["paid"] = (frame["cost"] * rng.uniform(0.7, 1, 400)).astype(int)
    frame["owed"] = frame["cost"] - frame["paid"]
    frame["x"] = rng.normal(size=400)
    result = resample(frame, target, sampler, above="85%")
    synthetic, base_indices = get_synthetic_rows(result)
    assert (synthetic["cost"] == synthetic["price"] * synthetic["count"]).all()
    assert (synthetic["owed"] == synthetic["cost"] - synthetic["paid"]).all()
    assert (synthetic["paid"] <= synthetic["cost"]).all()
    is_in_rare_range = synthetic[target] > result.report["ranges"]["above"]
    assert (is_in_rare_range == (sampler != "cluster-centroids")).all()
    assert np.mean(synthetic[target].to_numpy() != frame[target][base_indices]) > 0.3
