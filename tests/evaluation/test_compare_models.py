"""How `compare` configures, feeds and runs each type of model."""

import os
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from compare_support import index_results
from lightgbm import LGBMClassifier
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier
from support import CUSTOMERS, build_compare_folds, drop_timings, make_blobs, run_compare

import resample_cli
from resample_cli.evaluation.compare import fitting
from resample_cli.pipeline import encoding

PID_RECORDING_MODEL = """
import os, pathlib
from sklearn.tree import ExtraTreeClassifier

class Tree(ExtraTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        return super().fit(X, y, sample_weight)
"""


def make_mixed_table():
    """Return blobs with missing values in `x0`, and a predictive categorical column, `shop`."""
    frame = make_blobs((900, 150), apart=0.5).round(1)
    shop_numbers = np.random.default_rng(1).integers(12, size=len(frame)) * (2 - frame["y"])
    return frame.assign(
        x0=frame["x0"].mask(frame.index % 9 == 0), shop=shop_numbers.map("s{}".format)
    )


@pytest.mark.parametrize(
    ("model", "options", "oracle"),
    [
        (
            "boosting",
            {"max_iter": 15},
            HistGradientBoostingClassifier(max_iter=15, l2_regularization=1),
        ),
        (
            "lightgbm",
            {"n_estimators": 15},
            LGBMClassifier(n_estimators=15, reg_lambda=1, min_child_weight=1, verbose=-1, n_jobs=1),
        ),
    ],
)
def test_boosted_models_get_missing_values_categories_and_weights(model, options, oracle):
    frame = make_mixed_table().assign(w=lambda rows: 1 + rows.index % 4)
    comparison = run_compare(frame, "none", model, model_options=options, folds=2, weight="w")
    X = frame.drop(columns=["y", "w"]).astype({"shop": "category"})
    y = frame["y"]
    weights = frame["w"]
    expected = []
    for fit, held_out in build_compare_folds(frame, folds=2):
        oracle.fit(X.iloc[fit], y[fit], sample_weight=weights[fit])
        scores = oracle.predict_proba(X.iloc[held_out])[:, 1]
        expected.append(
            metrics.average_precision_score(y[held_out], scores, sample_weight=weights[held_out])
        )
    pr_auc = index_results(comparison)["none"]["pr_auc"]["mean"]
    assert pr_auc == pytest.approx(np.mean(expected), abs=3e-3)


def test_xgboost_learns_from_a_categorical_column():
    comparison = run_compare(make_mixed_table()[["shop", "y"]], "smote", "xgboost", folds=2)
    assert index_results(comparison)["none"]["roc_auc"]["mean"] > 0.65


def test_default_model_does_not_diverge_on_a_tiny_minority():
    frame = make_blobs((30_000, 60), columns=6, apart=1.3)
    comparison = run_compare(frame, "none", "boosting", model_options={"max_iter": 30}, folds=2)
    assert index_results(comparison)["none"]["pr_auc"]["mean"] > 0.2


def test_schema_is_fitted_once_per_fold_and_equal_train_sets_share_a_fit(monkeypatch):
    fit_schema = Mock(wraps=encoding.fit_schema)
    fit_and_predict = Mock(wraps=fitting.fit_and_predict)
    monkeypatch.setattr(encoding, "fit_schema", fit_schema)
    monkeypatch.setattr(fitting, "fit_and_predict", fit_and_predict)
    separable = make_blobs((300, 60), apart=20)  # so enn and tomek keep the same rows as none
    comparison = run_compare(separable, ["enn", "tomek", "smote"], folds=5)
    assert [result["folds"] for result in comparison["results"]] == [5] * 5
    # The last call of each is for the full train split.
    assert len(fit_schema.call_args_list) == 5 + 1
    assert len(fit_and_predict.call_args_list) == 3 * 5 + 1


def test_model_without_sample_weights_skips_the_weighted_candidates():
    samplers = ["weighted-under", "enn"]
    model = KNeighborsClassifier()
    comparison = run_compare(make_blobs((300, 60)), samplers, model, folds=2, jobs=1)
    assert comparison["skipped"] == ["class-weight", "weighted-under"]
    assert set(index_results(comparison)) == {"none", "enn"}


def test_custom_model_runs_in_worker_processes_with_the_same_report(report):
    Path("custom_model.py").write_text(PID_RECORDING_MODEL)
    command = f"compare {CUSTOMERS} -t churned --model custom_model:Tree --folds 3"
    command += " --model-option max_depth=4"
    parallel = report(f"{command} --jobs 2")
    assert list(Path().glob("*.pid"))
    assert not Path(f"{os.getpid()}.pid").exists()
    assert drop_timings(parallel) == drop_timings(report(f"{command} --jobs 1"))


def test_parameter_alias_gives_the_same_scores_as_the_parameter():
    frame = make_blobs((150, 50))

    def compute_brier(**options):
        comparison = run_compare(
            frame,
            ["none"],
            "lightgbm",
            model_options=options,
            folds=2,
            jobs=1,
        )
        return index_results(comparison)["none"]["brier"]

    assert compute_brier(l2_regularization=500) == compute_brier(reg_lambda=500) != compute_brier()


@pytest.mark.parametrize("model", ["lightgbm", "xgboost"])
@pytest.mark.parametrize(
    ("flags", "expected_text"),
    [
        ("--model-option max_dept=3", "Did you mean 'max_depth'"),
        ("--model-option lambda=2 --model-option reg_lambda=3", "are aliases"),
    ],
)
def test_option_that_a_booster_would_ignore_is_refused(refusal, model, flags, expected_text):
    assert expected_text in refusal(f"compare {CUSTOMERS} -t churned --model {model} {flags}", 2)


@pytest.mark.parametrize(
    ("flags", "status", "expected_text"),
    [
        ("--model tree", 2, "no model 'tree'"),
        ("--model sklearn.svm:LinearSVC", 2, "does not predict probabilities"),
        ("--model sklearn.svm:Svc", 2, "Did you mean 'SVC'"),
        ("--model xgboost", 2, "pip install xgboost"),
        ("--model-option depth=3", 2, "Check --model-option"),
        ("--model-option a=1 --model-option a=2", 2, "--model-option"),
        ("--model-option depth", 2, "KEY=VALUE"),
        ("--model logistic --model-option tol=-1", 1, "cannot be fitted: The 'tol' parameter"),
        ("--model sklearn.neighbors:KNeighborsClassifier --weight autopay", 1, "--weight autopay"),
    ],
)
def test_invalid_model_is_refused(refusal, monkeypatch, flags, status, expected_text):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    assert expected_text in refusal(f"compare {CUSTOMERS} -t churned -s none -j 1 {flags}", status)


def test_none_as_the_model_is_rejected_instead_of_selecting_the_default():
    frame = pd.DataFrame({"x": range(40), "y": [0, 0, 0, 1] * 10})
    with pytest.raises(resample_cli.ResampleError, match=r"`model` must be .*, not None"):
        resample_cli.compare(frame, "y", model=None)
