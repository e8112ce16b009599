"""Which rows `label-errors` removes, and what it reports about them."""

import numpy as np
import pandas as pd
import pytest
from sampler_support import call_sampler, make_blob_arrays, run_chain
from support import make_blobs, run_sampler

from resample_cli.models import out_of_fold
from resample_cli.samplers.cleaning import label_errors
from resample_cli.samplers.cleaning.label_errors import remove_label_errors


def corrupt_labels(labels, stride=12):
    """Return a copy of `labels` in which every `stride`-th has moved to the next class."""
    noisy_labels = np.array(labels)
    noisy_labels[::stride] = (noisy_labels[::stride] + 1) % (labels.max() + 1)
    return noisy_labels


def make_noisy_frame(stride):
    frame = make_blobs((300, 200), apart=4)
    return frame.assign(y=corrupt_labels(frame["y"], stride))


def find_label_issues(X, labels, chance=0.5, limit=0.3):
    """Return the `LabelIssues` of all classes, and check that exactly those rows are removed."""
    strategy = {"cleaned_labels": np.ones(labels.max() + 1, bool)}
    result = call_sampler(
        remove_label_errors, X, labels, strategy=strategy, chance=chance, limit=limit, folds=5
    )
    assert sorted([*result.kept_indices, *result.label_issues.indices]) == list(range(len(labels)))
    return result.label_issues


def estimate_transitions_by_definition(probabilities, labels):
    """Return, per true class, the distribution of `labels` among its anchor points."""
    class_count = probabilities.shape[1]
    transitions = np.eye(class_count)
    for true_label in range(class_count):
        anchor_count = max(round(0.25 * np.count_nonzero(labels == true_label)), 10)
        anchors = np.argsort(-probabilities[:, true_label])[:anchor_count]
        fractions = np.bincount(labels[anchors], minlength=class_count) / anchor_count
        if fractions[true_label] > 0.5:
            transitions[true_label] = fractions
    return transitions


def find_issues_by_definition(probabilities, labels, chance, limit):
    """Return a frame of the rows to remove, with `error_probability` and `suggested` label."""
    transitions = estimate_transitions_by_definition(probabilities, labels)
    records = []
    for row_probabilities, label in zip(probabilities, labels, strict=True):
        joint = np.linalg.solve(transitions.T, row_probabilities).clip(0) * transitions[:, label]
        other_labels = [other for other in range(len(joint)) if other != label]
        records.append(
            {
                "label": label,
                "label_probability": row_probabilities[label],
                "error_probability": 1 - joint[label] / joint.sum(),
                "suggested": max(other_labels, key=joint.__getitem__),
            }
        )
    ranked = pd.DataFrame(records).sort_values(
        ["error_probability", "label_probability"], ascending=[False, True]
    )
    removed_by_class = [
        rows[rows["error_probability"] > chance].head(int(limit * len(rows)))
        for _, rows in ranked.groupby("label")
    ]
    return pd.concat(removed_by_class).sort_index()


def make_noisy_predictions(class_sizes, seed):
    """Return features, noisy labels, and random probabilities that favor the true labels."""
    X, true_labels = make_blob_arrays(class_sizes, seed=seed)
    noise = np.random.default_rng(seed).random((len(X), len(class_sizes))) ** 3
    scores = noise + np.eye(len(class_sizes))[true_labels]
    return X, corrupt_labels(true_labels, 7), scores / scores.sum(axis=1, keepdims=True)


for_each_threshold = pytest.mark.parametrize(
    ("class_sizes", "seed", "chance", "limit"),
    [((300, 150), 0, 0.5, 0.3), ((300, 150, 80), 1, 0.8, 1), ((300, 150), 2, 0.2, 0.05)],
)


@for_each_threshold
@pytest.mark.filterwarnings("ignore:.*loses only the limit")
def test_removed_rows_match_the_definition(monkeypatch, class_sizes, seed, chance, limit):
    X, labels, probabilities = make_noisy_predictions(class_sizes, seed)
    monkeypatch.setattr(label_errors, "estimate_label_probabilities", lambda *_: probabilities)
    issues = find_label_issues(X, labels, chance, limit)
    expected = find_issues_by_definition(probabilities, labels, chance, limit)
    assert len(expected) > 10
    assert issues.indices.tolist() == expected.index.tolist()
    assert issues.error_probabilities == pytest.approx(expected["error_probability"].to_numpy())
    assert issues.suggested_labels.tolist() == expected["suggested"].tolist()


@for_each_threshold
def test_removed_table_lists_the_most_probable_errors_first(
    monkeypatch, class_sizes, seed, chance, limit
):
    X, labels, probabilities = make_noisy_predictions(class_sizes, seed)
    by_class_code = probabilities[:, pd.unique(labels)]  # codes follow the first appearance
    monkeypatch.setattr(label_errors, "estimate_label_probabilities", lambda *_: by_class_code)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=labels)
    removed = run_sampler(frame, "label-errors", chance=chance, limit=limit).removed
    assert removed["chance"].is_monotonic_decreasing
    removed = removed.sort_values("row")
    expected = find_issues_by_definition(probabilities, labels, chance, limit)
    assert (removed["row"] - 1).tolist() == expected.index.tolist()
    expected_probabilities = expected["error_probability"].tolist()
    assert removed["chance"].tolist() == pytest.approx(expected_probabilities, abs=1e-4)
    assert removed["suggested"].tolist() == expected["suggested"].tolist()


def assert_errors_are_found(removed_indices, suggested_labels, noisy_labels, true_labels):
    """Assert the precision and the recall of `removed_indices`, and the accuracy of suggestions."""
    is_error = noisy_labels != true_labels
    assert is_error[removed_indices].mean() > 0.85
    assert is_error[removed_indices].sum() > 0.7 * is_error.sum()
    assert (suggested_labels == true_labels[removed_indices]).mean() > 0.85


@pytest.mark.parametrize("class_sizes", [(900, 200), [90] * 12], ids=["binary", "multiclass"])
def test_label_errors_are_found_and_the_true_labels_suggested(class_sizes):
    X, true_labels = make_blob_arrays(class_sizes, apart=4)
    noisy_labels = corrupt_labels(true_labels)
    issues = find_label_issues(X, noisy_labels)
    assert_errors_are_found(issues.indices, issues.suggested_labels, noisy_labels, true_labels)
    assert len(find_label_issues(X, true_labels).indices) < 0.01 * len(X)


def test_label_errors_are_found_from_an_embedding_column():
    _, true_labels = make_blob_arrays([200] * 3)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(3, 48))[true_labels] + rng.normal(size=(len(true_labels), 48))
    frame = pd.DataFrame({"text": list(vectors), "y": true_labels})
    noisy_labels = corrupt_labels(true_labels)
    removed = run_sampler(frame.assign(y=noisy_labels), "label-errors").removed
    assert_errors_are_found(removed["row"] - 1, removed["suggested"], noisy_labels, true_labels)
    assert len(run_sampler(frame, "label-errors").removed) < 0.01 * len(frame)


def test_uninformative_features_remove_nothing_and_warn():
    result = run_sampler(make_blobs((2000, 200), apart=0), "label-errors")
    assert len(result.removed) == 0
    assert result.report["warning_names"] == ["fallback"]


@pytest.mark.parametrize(
    ("chain", "expected_labels"), [("label-errors", {0, 1}), ("label-errors:classes=1", {1})]
)
def test_all_classes_are_cleaned_unless_some_are_named(chain, expected_labels):
    X, true_labels = make_blob_arrays((600, 200), apart=4)
    labels = corrupt_labels(true_labels)
    kept = run_chain(chain, X, labels).source_indices
    assert set(np.delete(labels, kept)) == expected_labels


def test_no_fold_separates_a_group_or_duplicates(monkeypatch):
    frame = make_blobs((150, 50)).assign(site=np.arange(200) // 4)
    frame = pd.concat([frame, frame[:30].assign(site=np.arange(100, 130))], ignore_index=True)
    predict_out_of_fold = out_of_fold._predict_out_of_fold
    fit_indices_by_fold = []

    def record_folds(features, labels, fold_models, out):
        fit_indices_by_fold.extend(fold.fit_indices for fold in fold_models)
        predict_out_of_fold(features, labels, fold_models, out)

    monkeypatch.setattr(out_of_fold, "_predict_out_of_fold", record_folds)
    run_sampler(frame, "label-errors", group="site", valid_size=0.01)
    train = run_sampler(frame, "none", group="site", valid_size=0.01).train.reset_index(drop=True)
    assert len(fit_indices_by_fold) == 5
    for fit_indices in fit_indices_by_fold:
        for name in ("site", "x0"):
            assert not set(train[name][fit_indices]) & set(train[name].drop(fit_indices))


def stub_probabilities(monkeypatch, frame):
    """Replace the out-of-fold models by a logistic function of the column `x0` of `frame`."""
    positive_probabilities = 1 / (1 + np.exp(4 - 2 * frame["x0"].to_numpy()))
    by_label = np.column_stack([1 - positive_probabilities, positive_probabilities])
    by_class_code = by_label[:, frame["y"].unique()]
    monkeypatch.setattr(
        label_errors,
        "estimate_label_probabilities",
        lambda features, *_: by_class_code[features.ids],
    )


def test_class_with_more_label_issues_than_the_limit_gets_a_warning(monkeypatch):
    frame = make_noisy_frame(stride=5)
    stub_probabilities(monkeypatch, frame)
    result = run_sampler(frame, "label-errors:limit=0.05,classes=1")
    assert len(result.removed) == int(0.05 * frame["y"].sum())
    assert result.report["warning_names"] == ["class-damaged"]


def test_each_subgroup_reports_the_label_issues_of_a_separate_run(monkeypatch):
    frame = make_noisy_frame(stride=7)
    frame["site"] = np.where(frame.index % 2, "a", "b")
    stub_probabilities(monkeypatch, frame)
    removed = run_sampler(frame, "label-errors", by="site").removed.set_index("row")
    for _, subgroup in frame.groupby("site"):
        stub_probabilities(monkeypatch, subgroup)
        expected = run_sampler(subgroup, "label-errors").removed
        actual = removed.loc[subgroup.index[expected["row"] - 1] + 1]
        assert len(expected) > 10
        assert actual["chance"].tolist() == expected["chance"].tolist()
        assert actual["suggested"].tolist() == expected["suggested"].tolist()
