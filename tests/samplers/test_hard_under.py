"""Which rows `hard-under` keeps, and their effect on a forest."""

import numpy as np
import pytest
from sampler_support import call_sampler, count_kept_classes, make_blob_arrays, run_chain
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from support import CUSTOMERS, make_blobs, run_compare

from resample_cli.samplers.under_sampling import hard_under
from resample_cli.samplers.under_sampling.hard_under import keep_hard_rows


def test_each_round_adds_the_rows_that_the_forest_misclassifies(monkeypatch):
    X, labels = make_blob_arrays((1000, 20))
    majority_indices = np.flatnonzero(labels == 0)
    rounds = []

    def misclassify_next_ten_rows(features, labels, class_count, fit_indices, query_indices, rng):
        start = 10 * len(rounds)
        rounds.append((set(fit_indices), set(query_indices)))
        return np.isin(query_indices, majority_indices[start : start + 10]).astype(float)

    monkeypatch.setattr(hard_under, "estimate_forest_error_rates", misclassify_next_ten_rows)
    kept = set(call_sampler(keep_hard_rows, X, labels).kept_indices)
    assert [len(fit_indices) - 20 for fit_indices, _ in rounds] == [40, 55, 70, 85]
    for round_index, (fit_indices, query_indices) in enumerate(rounds):
        assert query_indices == set(range(len(labels))) - fit_indices
        assert set(majority_indices[: 10 * round_index]) <= fit_indices <= kept
    assert set(majority_indices[:40]) <= kept


@pytest.mark.parametrize("class_count", [2, 12])
def test_majority_rows_that_overlap_other_classes_are_kept(class_count):
    X, labels = make_blob_arrays((3000, *[60] * (class_count - 1)), apart=0)
    is_overlapping = (labels == 0) & (np.arange(len(labels)) % 50 == 0)
    X[(labels > 0) | is_overlapping, 0] += 30
    result = call_sampler(keep_hard_rows, X, labels)
    assert count_kept_classes(result, labels)[0] == 300
    assert is_overlapping[result.kept_indices].sum() > 0.9 * is_overlapping.sum()


def test_forest_loses_far_less_precision_than_with_a_uniform_sample():
    X, _ = make_blob_arrays((10_000, 400), columns=2, apart=0)
    labels = (np.sin(5 * X).prod(axis=1) > 0.9).astype(int)

    def score_split(chain, seed):
        X_train, X_test, y_train, y_test = train_test_split(
            X, labels, test_size=0.4, stratify=labels, random_state=seed
        )
        kept = run_chain(chain, X_train, y_train, seed=seed).source_indices
        forest = RandomForestClassifier(30, random_state=0).fit(X_train[kept], y_train[kept])
        return average_precision_score(y_test, forest.predict_proba(X_test)[:, 1])

    # The noise of a single split is as large as the tolerance.
    full_score, hard_score, uniform_score = (
        np.mean([score_split(chain, seed) for seed in range(4)])
        for chain in ("none", "hard-under", "random-under:share=0.1")
    )
    assert full_score - hard_score < 0.3 * (full_score - uniform_score)


def test_report_advises_calibration_and_has_no_prior_correction(cli, report):
    command = f"hard-under:share=0.3 {CUSTOMERS} -t churned -o out.csv"
    run_report = report(command)
    assert [entry["prior_correction"] for entry in run_report["classes"]] == [None, None]
    assert run_report["weights"] is None
    assert "Calibrate" in cli(command).err


@pytest.mark.parametrize("model", [RandomForestClassifier(3), KNeighborsClassifier()])
def test_compare_tries_hard_under_for_forests_and_models_without_weights(model):
    compare_report = run_compare(make_blobs((300, 30)), [], model, folds=2, jobs=1)
    results = {result["sampler"]: result for result in compare_report["results"]}
    assert results["hard-under:share=0.1"]["corrected_rate"] is None
    assert not [name for name in results if name.startswith("weighted-under")]
