"""Which rows `weighted-under` keeps, with which weights, and their effect on a model."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sampler_support import call_sampler, count_kept_classes, make_blob_arrays, run_chain
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss
from sklearn.model_selection import train_test_split
from support import make_blobs, run_sampler

from resample_cli.samplers.under_sampling import weighted_under
from resample_cli.samplers.under_sampling.unequal_probability import (
    compute_inclusion_probabilities,
    draw_systematic_sample,
)
from resample_cli.samplers.under_sampling.weighted_under import (
    FULL_PILOT_RECALL,
    MIN_PILOT_RECALL,
    keep_weighted_rows,
)


def compute_probabilities_by_definition(scores, sample_size):
    """Divide `sample_size` by `scores`, cap the results at 1, and repeat for the other rows."""
    probabilities = np.ones(len(scores))
    is_capped = np.zeros(len(scores), bool)
    while True:
        uncapped_scores = scores[~is_capped]
        remaining_size = sample_size - is_capped.sum()
        probabilities[~is_capped] = uncapped_scores * remaining_size / uncapped_scores.sum()
        if probabilities.max() <= 1:
            return probabilities
        is_capped |= probabilities > 1
        probabilities[is_capped] = 1


def draw_sample_by_definition(probabilities, order, start):
    """Return the certain rows, and those at which the running sum passes `start` + 0, 1, 2..."""
    drawn = []
    cumulative_probability = 0
    next_threshold = start
    for row in order:
        if probabilities[row] == 1:
            drawn.append(row)
            continue
        cumulative_probability += probabilities[row]
        if cumulative_probability >= next_threshold:
            drawn.append(row)
            next_threshold += 1
    return drawn


def compute_expected_probabilities(labels, majority_scores, sample_size):
    """Return each row's inclusion probability, if class 0 is sampled by `majority_scores`."""
    mixed_scores = 0.9 * majority_scores / majority_scores.mean() + 0.1
    probabilities = np.ones(len(labels))
    probabilities[labels == 0] = compute_probabilities_by_definition(mixed_scores, sample_size)
    return probabilities


def stub_pilot(monkeypatch, recall, probabilities=None):
    """Replace the pilot models by ones with `recall` that predict `probabilities`, by default 1.

    Returns a list that receives the size of each class that gets a pilot model.
    """
    piloted_class_sizes = []

    def predict_probabilities(features, labels, class_indices, *_):
        piloted_class_sizes.append(len(class_indices))
        return np.ones(len(class_indices)) if probabilities is None else probabilities, recall

    monkeypatch.setattr(weighted_under, "estimate_other_class_probability", predict_probabilities)
    return piloted_class_sizes


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("log_deviation", [0, 1, 2, 3])
def test_probabilities_and_systematic_sample_match_their_definitions(log_deviation, seed):
    rng = np.random.default_rng([log_deviation, seed])
    scores = rng.lognormal(0, log_deviation, rng.integers(2, 60))
    sample_size = int(rng.integers(1, len(scores)))
    order = rng.permutation(len(scores))
    probabilities = compute_inclusion_probabilities(scores, sample_size)
    assert probabilities == pytest.approx(compute_probabilities_by_definition(scores, sample_size))
    drawn = draw_systematic_sample(probabilities, order, np.random.default_rng(seed))
    start = np.random.default_rng(seed).random()
    assert sorted(drawn) == sorted(draw_sample_by_definition(probabilities, order, start))
    assert len(set(drawn)) == sample_size


def test_weight_is_the_inverse_of_how_often_a_row_is_kept(monkeypatch):
    pilot_probabilities = np.linspace(0, 1, 60) ** 6
    stub_pilot(monkeypatch, recall=1, probabilities=pilot_probabilities)
    X, labels = make_blob_arrays((60, 7))
    expected = compute_expected_probabilities(labels, pilot_probabilities, sample_size=21)
    run_count = 100
    kept_counts = np.zeros(len(labels))
    for seed in range(run_count):
        resampled = run_chain("weighted-under:share=0.35", X, labels, seed=seed)
        assert resampled.weights == pytest.approx(1 / expected[resampled.source_indices])
        kept_counts[resampled.source_indices] += 1
    standard_errors = np.sqrt(expected * (1 - expected) / run_count)
    assert (abs(kept_counts / run_count - expected) <= 4 * standard_errors).all()


def test_weighted_sums_are_unbiased_with_categories_and_missing_values():
    frame = make_blobs((1500, 40))
    frame["segment"] = np.where(frame["x0"] > 0.5, "a", "b")
    frame.loc[::7, "x1"] = np.nan

    def sum_by_class(rows, weights):
        terms = {
            "row_count": 1,
            "x0": rows["x0"],
            "missing_count": rows["x1"].isna(),
            "category_count": rows["segment"] == "a",
        }
        return pd.DataFrame(terms).mul(weights, axis=0).groupby(rows["y"]).sum().to_numpy()

    results = (run_sampler(frame, "weighted-under", seed=seed) for seed in range(12))
    estimates = np.array([sum_by_class(result.train, result.weights) for result in results])
    standard_errors = estimates.std(axis=0, ddof=1) / np.sqrt(len(estimates))
    biases = estimates.mean(axis=0) - sum_by_class(frame, 1)
    assert (abs(biases) <= 3.5 * standard_errors + 1e-9).all()
    assert (standard_errors[:, 0] < 0.01 * np.bincount(frame["y"])).all()


@pytest.mark.parametrize("signal", ["number", "category", "missing value"])
def test_rows_that_resemble_the_minority_in_any_column_type_are_kept(signal):
    frame = make_blobs((4000, 100), apart=0)
    resembles_minority = (frame["y"] == 1) | (frame.index % 40 == 0)
    shop_names = [f"shop {number}" for number in range(0, 600, 2)]
    shops = np.random.default_rng(0).choice(shop_names, len(frame))
    frame["signal"] = {
        "number": frame["x0"] + 9 * resembles_minority,
        "category": np.where(resembles_minority, "shop 301", shops),
        "missing value": frame["x0"].mask(resembles_minority),
    }[signal]
    weights = run_sampler(frame, "weighted-under").weights.reindex(frame.index)
    assert weights[resembles_minority].notna().mean() > 0.95
    assert (weights[frame["y"] == 1] == 1).all()
    assert 10 < weights[~resembles_minority].median() < weights.max() <= 100


def test_total_weight_of_each_cluster_stays_close_to_its_size(monkeypatch):
    stub_pilot(monkeypatch, recall=1)
    X, labels = make_blob_arrays((8000, 50), apart=0)
    cluster_of_row = np.random.default_rng(0).integers(40, size=len(X))
    X += 50 * cluster_of_row[:, None]
    result = call_sampler(keep_weighted_rows, X, labels)
    total_weights = np.bincount(cluster_of_row[result.kept_indices], result.weight_factors)
    assert (total_weights - np.bincount(cluster_of_row)).std() < 15  # a uniform sample gives 42


@pytest.mark.parametrize(
    ("class_sizes", "expected_counts"),
    [((3000, 30), [300, 30]), ((3000, 200), [800, 200]), ((90, 30), [90, 30])],
)
def test_default_keeps_a_tenth_and_at_least_four_times_the_minority(class_sizes, expected_counts):
    X, labels = make_blob_arrays(class_sizes)
    result = call_sampler(keep_weighted_rows, X, labels)
    assert count_kept_classes(result, labels) == expected_counts
    assert result.weight_factors.min() == 1


def test_multiclass_default_keeps_as_many_rows_of_each_class_as_of_the_largest():
    X, labels = make_blob_arrays((4000, 1500, 180, 44, 7))
    result = call_sampler(keep_weighted_rows, X, labels)
    assert count_kept_classes(result, labels) == [400, 400, 180, 44, 7]


def test_multiclass_default_reduces_no_class_below_200_rows(monkeypatch):
    stub_pilot(monkeypatch, recall=0)
    X, labels = make_blob_arrays((600, 150, 10))
    result = call_sampler(keep_weighted_rows, X, labels)
    assert count_kept_classes(result, labels) == [200, 150, 10]


def score_model(model, chain, X, labels, seed_count):
    """Return the mean test metrics of `model` after `chain`, over `seed_count` random splits."""
    records = []
    for seed in range(seed_count):
        X_train, X_test, y_train, y_test = train_test_split(
            X, labels, test_size=0.5, stratify=labels, random_state=seed
        )
        resampled = run_chain(chain, X_train, y_train, seed=seed, add_weight=True)
        kept = resampled.source_indices
        model.fit(X_train[kept], y_train[kept], sample_weight=resampled.weights)
        probabilities = model.predict_proba(X_test)[:, 1]
        records.append(
            {
                "average_precision": average_precision_score(y_test, probabilities),
                "mean_probability": probabilities.mean(),
                "brier_score": brier_score_loss(y_test, probabilities),
            }
        )
    return pd.DataFrame(records).mean()


def test_boosted_model_loses_far_less_precision_than_with_a_uniform_sample():
    X, labels = make_blob_arrays((30_000, 500), columns=6, apart=1.3)
    model = LGBMClassifier(n_estimators=50, reg_lambda=1, min_child_weight=1, verbose=-1, n_jobs=1)
    full, weighted, uniform = (
        score_model(model, chain, X, labels, seed_count=2)
        for chain in ("none", "weighted-under:share=0.05", "random-under:share=0.05")
    )
    assert (full - weighted)["average_precision"] < 0.4 * (full - uniform)["average_precision"]
    assert weighted["mean_probability"] == pytest.approx(labels.mean(), rel=0.15)


def test_model_of_pure_noise_is_no_worse_than_with_a_uniform_sample():
    X, labels = make_blob_arrays((20_000, 400), columns=6, apart=0)
    weighted, uniform = (
        score_model(LogisticRegression(), chain, X, labels, seed_count=3)
        for chain in ("weighted-under:share=0.1", "random-under:share=0.1")
    )
    assert weighted["mean_probability"] == pytest.approx(labels.mean(), rel=0.03)
    assert weighted["brier_score"] < 1.002 * uniform["brier_score"]


def test_pilot_with_low_recall_is_ignored():
    X, labels = make_blob_arrays((4000, 100), columns=8, apart=0.1)
    weights = call_sampler(keep_weighted_rows, X, labels).weight_factors
    assert set(weights.round(9)) == {1, 10}


def test_pilot_with_intermediate_recall_gets_the_exponent_one_half(monkeypatch):
    pilot_probabilities = np.linspace(0.01, 1, 200) ** 2
    stub_pilot(monkeypatch, (MIN_PILOT_RECALL + FULL_PILOT_RECALL) / 2, pilot_probabilities)
    X, labels = make_blob_arrays((200, 10))
    expected = compute_expected_probabilities(labels, np.sqrt(pilot_probabilities), sample_size=40)
    result = call_sampler(keep_weighted_rows, X, labels)
    assert result.weight_factors == pytest.approx(1 / expected[result.kept_indices])


def test_only_the_eight_largest_classes_get_a_pilot(monkeypatch):
    piloted_class_sizes = stub_pilot(monkeypatch, recall=0)
    X, labels = make_blob_arrays([10, *range(60, 100)])
    resampled = run_chain("weighted-under:share=0.5", X, labels)
    assert sorted(piloted_class_sizes) == list(range(92, 100))
    assert resampled.class_totals == pytest.approx(np.bincount(labels))


def test_rows_with_a_large_value_in_the_weight_column_are_kept(monkeypatch):
    stub_pilot(monkeypatch, recall=0)
    frame = make_blobs((400, 10)).assign(w=1)
    heavy_indices = frame.index[::41]
    frame.loc[heavy_indices, "w"] = 500
    weights = run_sampler(frame, "weighted-under", weight="w").weights
    assert weights.reindex(heavy_indices).tolist() == [500] * 10
