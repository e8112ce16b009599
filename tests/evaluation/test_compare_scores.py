"""The scores and thresholds of `compare` equal independent computations, and nothing leaks."""

import numpy as np
import pandas as pd
import pytest
from compare_support import index_results
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import build_compare_folds, make_blobs, run_compare

from resample_cli.api.frames import convert_frame
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.dataset import split_table

METRICS = ("pr_auc", "roc_auc", "precision", "recall", "f1", "brier", "brier_corrected")
ALL_ROWS = slice(None)


def compute_enn_mask(X, y, min_other_class_count):
    """Return which rows `enn` keeps, by brute force: it removes majority rows by 3 neighbors."""
    distances = metrics.pairwise_distances(X / X.std(axis=0))
    np.fill_diagonal(distances, np.inf)
    other_class_counts = (y[distances.argsort(axis=1)[:, :3]] != y[:, None]).sum(axis=1)
    return (other_class_counts < min_other_class_count) | (y == np.bincount(y).argmin())


def fit_scaled_model(model, X, y, is_kept):
    """Return a pipeline that is scaled by all of `X`, with `model` fitted on the kept rows."""
    scaler = StandardScaler().fit(X)
    return make_pipeline(scaler, model.fit(scaler.transform(X[is_kept]), y[is_kept]))


def compute_expected_scores(labels, probabilities, prior_corrections, scored_classes):
    """Return the `METRICS` of `probabilities`, macro-averaged over `scored_classes`."""
    indicators = np.eye(probabilities.shape[1])[labels]
    corrected = probabilities * prior_corrections
    corrected /= corrected.sum(axis=1, keepdims=True)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, probabilities.argmax(1), labels=scored_classes, average="macro", zero_division=0
    )
    y_true = indicators[:, scored_classes]
    y_score = probabilities[:, scored_classes]
    return [
        metrics.average_precision_score(y_true, y_score),
        metrics.roc_auc_score(y_true, y_score),
        precision,
        recall,
        f1,
        ((y_score - y_true) ** 2).mean(),
        ((corrected[:, scored_classes] - y_true) ** 2).mean(),
    ]


def find_test_indices(frame):
    return split_table(convert_frame(frame), TableOptions("y")).test_indices


@pytest.mark.parametrize(
    ("class_sizes", "scored_classes"), [((600, 80), [1]), ((400, 150, 60), [0, 1, 2])]
)
@pytest.mark.parametrize("scheme", [{"folds": 3, "repeats": 2}, {"bootstrap": 3}])
def test_scores_equal_independent_cross_validation(report, class_sizes, scored_classes, scheme):
    frame = make_blobs(class_sizes, apart=0.8)
    leaking_ids = frame["y"] * 10_000 + frame.index  # the model must not get this column
    frame.assign(id=leaking_ids).to_parquet("in.parquet")
    flags = " ".join(f"--{name} {value}" for name, value in scheme.items())
    command = f"compare in.parquet -t y -s enn:vote=all --model logistic {flags}"
    results = index_results(report(command))
    folds = build_compare_folds(frame, **scheme)
    X = frame.drop(columns="y").to_numpy()
    y = frame["y"].to_numpy()
    assert results.keys() == {"none", "class-weight", "enn:vote=all"}
    for name, result in results.items():
        class_weight = "balanced" if name == "class-weight" else None
        expected = []
        for fit, held_out in folds:
            is_kept = compute_enn_mask(X[fit], y[fit], 1) if name == "enn:vote=all" else ALL_ROWS
            model = LogisticRegression(class_weight=class_weight, tol=1e-8)
            pipeline = fit_scaled_model(model, X[fit], y[fit], is_kept)
            probabilities = pipeline.predict_proba(X[held_out])
            fitted_totals = 1 if class_weight else np.bincount(y[fit][is_kept])
            corrections = np.bincount(y[fit]) / fitted_totals
            expected.append(
                compute_expected_scores(y[held_out], probabilities, corrections, scored_classes)
            )
        means = [result[metric]["mean"] for metric in METRICS]
        deviations = [result[metric]["sd"] for metric in METRICS]
        assert means == pytest.approx(np.mean(expected, axis=0), abs=2e-3)
        assert deviations == pytest.approx(np.std(expected, axis=0, ddof=1), abs=2e-3)


@pytest.mark.parametrize(
    ("model", "seed"),
    [("forest --model-option n_estimators=20", 0), ("logistic", 1), ("boosting", 2)],
)
def test_random_labels_score_like_a_random_classifier(report, model, seed):
    make_blobs((1200, 200), apart=0, seed=seed).to_csv("in.csv", index=False)
    comparison = report(f"compare in.csv -t y -s smote -s smote+enn --model {model} --folds 3 -j 1")
    assert comparison["recommended"] == "none"
    assert all(abs(result["roc_auc"]["mean"] - 0.5) < 0.12 for result in comparison["results"])
    assert comparison["prevalence"] == pytest.approx(1 / 7)


def test_critical_difference_is_corrected_for_fold_overlap_and_multiple_tests(report):
    frame = make_blobs((500, 80))
    frame.to_parquet("in.parquet")
    comparison = report("compare in.parquet -t y -s enn -s tomek --model logistic --folds 4")
    X = frame.drop(columns="y").to_numpy()
    y = frame["y"].to_numpy()

    def compute_pr_auc(fit, held_out, is_kept):
        model = fit_scaled_model(LogisticRegression(), X[fit], y[fit], is_kept)
        return metrics.average_precision_score(y[held_out], model.predict_proba(X[held_out])[:, 1])

    gains = [
        compute_pr_auc(fit, held_out, compute_enn_mask(X[fit], y[fit], 2))
        - compute_pr_auc(fit, held_out, ALL_ROWS)
        for fit, held_out in build_compare_folds(frame, folds=4)
    ]
    t_quantile = 3.7405  # at 1 - 0.05 / 3, with 3 degrees of freedom
    expected = t_quantile * np.sqrt((1 / 4 + 1 / 3) * np.var(gains, ddof=1))
    assert expected > 0.005
    assert index_results(comparison)["enn"]["noise"] == pytest.approx(expected, rel=0.15)


def test_test_rows_affect_neither_cross_validation_nor_thresholds(report):
    frame = make_blobs((500, 80))
    frame.to_csv("original.csv", index=False)
    frame.loc[find_test_indices(frame), "x0"] *= -50
    frame.to_csv("modified.csv", index=False)
    original = report("compare original.csv -t y --model logistic -s smote --jobs 1")
    modified = report("compare modified.csv -t y --model logistic -s smote --jobs 3")

    def list_scores(comparison):
        return [result["pr_auc"] for result in comparison["results"]]

    def list_thresholds(comparison):
        return [decision["threshold"] for decision in comparison["test"][0]["decisions"]]

    assert original["test"] != modified["test"]
    assert list_scores(original) == list_scores(modified)
    assert list_thresholds(original) == list_thresholds(modified)


@pytest.mark.parametrize("model", ["logistic", "forest"])
def test_missing_value_that_occurs_only_in_test_is_imputed(report, model):
    frame = make_blobs((200, 40), apart=2)
    frame.loc[find_test_indices(frame)[0], "x0"] = np.nan
    frame.to_csv("in.csv", index=False)
    comparison = report(f"compare in.csv -t y -s none --model {model} --folds 2")
    assert comparison["test"][0]["roc_auc"] > 0.9


def test_rare_class_is_not_scored():
    comparison = run_compare(make_blobs((90, 60, 30, 1)), "none", folds=3)
    assert comparison["prevalence"] == pytest.approx((72 + 48 + 24) / 145 / 3)
    assert {scores["label"] for scores in comparison["results"][0]["classes"]} == {"0", "1", "2"}


def test_per_class_scores_match_the_written_predictions(report):
    make_blobs((300, 120, 60)).to_csv("in.csv", index=False)
    comparison = report(
        "compare in.csv -t y --model logistic -s none --folds 3 --predictions p.csv"
    )
    predictions = pd.read_csv("p.csv").query("sampler == 'none'")
    probabilities = predictions[[f"probability_{label}" for label in range(3)]].to_numpy()
    class_scores = index_results(comparison)["none"]["classes"]
    assert len(class_scores) == 3
    for scores in class_scores:
        label = int(scores["label"])
        is_in_class = predictions["label"] == label
        expected_pr_auc = metrics.average_precision_score(is_in_class, probabilities[:, label])
        expected_recall = (probabilities.argmax(1) == label)[is_in_class].mean()
        assert scores["pr_auc"] == pytest.approx(expected_pr_auc)
        assert scores["recall"] == pytest.approx(expected_recall)


@pytest.mark.parametrize(
    ("flags", "objective"),
    [
        ("", lambda tp, fp, fn: 2 * tp / (2 * tp + fp + fn)),
        ("--min-precision 0.8", lambda tp, fp, fn: (tp >= 0.8 * (tp + fp), tp, -fp)),
        ("--min-recall 0.9", lambda tp, fp, fn: (tp >= 0.9 * (tp + fn), tp / (tp + fp))),
        ("--cost fn=7.3,fp=1", lambda tp, fp, fn: -7.3 * fn - fp),
    ],
)
def test_threshold_maximizes_the_objective_on_the_written_predictions(report, flags, objective):
    frame = make_blobs((800, 100), apart=1.3)
    frame.to_csv("in.csv", index=False)
    comparison = report(
        f"compare in.csv -t y --model logistic -s enn --folds 3 --predictions p.parquet {flags}"
    )
    predictions = pd.read_parquet("p.parquet").query("sampler == 'none'")
    row_indices = predictions["row"] - 1
    for fold_number, (_, held_out) in enumerate(build_compare_folds(frame, folds=3), 1):
        assert row_indices[predictions["fold"] == fold_number].tolist() == held_out.tolist()
    is_positive = frame["y"].to_numpy()[row_indices] == 1
    probabilities = predictions["probability"].to_numpy()

    def count_outcomes(threshold):
        _, fp, fn, tp = np.bincount(2 * is_positive + (probabilities >= threshold), minlength=4)
        return tp, fp, fn

    best = max(np.unique(probabilities), key=lambda value: objective(*count_outcomes(value)))
    tp, fp, fn = count_outcomes(best)
    baseline = index_results(comparison)["none"]
    assert list(baseline["at_threshold"].values()) == pytest.approx(
        [best, tp / (tp + fp), tp / (tp + fn), 2 * tp / (2 * tp + fp + fn)]
    )
    assert comparison["test"][0]["decisions"][1]["threshold"] == best
    assert baseline["predicted_rate"] == pytest.approx(probabilities.mean())
    assert baseline["observed_rate"] == pytest.approx(1 / 9)


def test_constant_cost_column_gives_the_threshold_of_a_fixed_cost():
    frame = make_blobs((600, 90)).assign(amount=7.0)
    fixed = index_results(run_compare(frame, ["none"], folds=2, cost={"fn": 7}))
    by_column = index_results(run_compare(frame, ["none"], folds=2, cost={"fn": "amount"}))
    assert fixed["none"]["at_threshold"] == by_column["none"]["at_threshold"]
