"""Counts how often `compare` is correct on seeded tables for which the best candidate is known.

Usage: simulate_compare.py [RUN_COUNT]. Every run uses the default candidates and folds, and racing.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import resample_cli
from resample_cli.evaluation.compare import comparison
from resample_cli.models import registry

DEFAULT_RUN_COUNT = 40
DEFAULT_ROW_COUNT = 10_000
DEFAULT_INTERCEPT = -4.5  # gives a minority of about 4%
# Ignoring the last feature costs about 0.05 of PR-AUC.
DEFAULT_COEFFICIENTS = (1.5, 1.0, 0.0, 0.66)
# Ignoring the last feature costs slightly more than the 2% of PR-AUC that `compare` tolerates.
SMALL_LOSS_COEFFICIENTS = (1.5, 1.0, 0.0, 0.28)
MIN_SCORE_RATIO = 0.98  # the same tolerance
POPULATION_SAMPLE_SIZE = 200_000
POPULATION_SEED = 2**31  # differs from the seed of every run
# The two models below use the last feature only if their train set reaches these limits.
MIN_TRAIN_ROW_COUNT = DEFAULT_ROW_COUNT / 2
MIN_DISTINCT_MINORITY_FRACTION = 0.45


def generate_table(
    seed,
    row_count=DEFAULT_ROW_COUNT,
    coefficients=DEFAULT_COEFFICIENTS,
    intercept=DEFAULT_INTERCEPT,
):
    """Return `row_count` rows of Gaussian features and a target `y`, drawn with `seed`.

    `y` follows a logistic model with `coefficients` and `intercept`.
    """
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(row_count, len(coefficients)))
    probabilities = 1 / (1 + np.exp(-intercept - values @ coefficients))
    labels = (rng.random(row_count) < probabilities).astype(int)
    return pd.DataFrame(values).add_prefix("x").assign(y=labels)


class SizeSensitiveModel(LogisticRegression):
    """A logistic regression that ignores the last feature after any default under-sampler."""

    def should_drop_last_feature(self, X, y):
        """Return whether `X` has fewer than `MIN_TRAIN_ROW_COUNT` rows. `y` is unused."""
        return len(X) < MIN_TRAIN_ROW_COUNT

    def fit(self, X, y, sample_weight=None):
        """Fit on `X`, `y` and `sample_weight`, possibly without the last feature. Return self."""
        self.feature_count_ = X.shape[1] - 1 if self.should_drop_last_feature(X, y) else X.shape[1]
        return super().fit(X[:, : self.feature_count_], y, sample_weight)

    def predict_proba(self, X):
        """Return the class probabilities of `X`, from the features that `fit` used."""
        return super().predict_proba(X[:, : self.feature_count_])


class SmoteDependentModel(SizeSensitiveModel):
    """A logistic regression that uses the last feature after `smote`, but no other default."""

    def should_drop_last_feature(self, X, y):
        """Return whether `X` is small, or too few of its rows are distinct ones with `y` = 1."""
        distinct_minority_count = len(np.unique(X[y == 1, 0]))
        lacks_minority = distinct_minority_count < MIN_DISTINCT_MINORITY_FRACTION * len(X)
        return lacks_minority or super().should_drop_last_feature(X, y)


def compute_population_score(frame, chain, model, seed, coefficients=DEFAULT_COEFFICIENTS):
    """Return the PR-AUC of `model`, fitted after resampling `frame` with `chain` and `seed`.

    It is scored on a large independent sample, generated with the `coefficients` of `frame`.
    """
    result = resample_cli.resample(frame, "y", chain, seed=seed)
    X_train = result.train.drop(columns="y").to_numpy()
    model.fit(X_train, result.train["y"].to_numpy(), sample_weight=result.weights)
    population = generate_table(POPULATION_SEED, POPULATION_SAMPLE_SIZE, coefficients)
    probabilities = model.predict_proba(population.drop(columns="y").to_numpy())[:, 1]
    return average_precision_score(population["y"], probabilities)


def run_compare(frame, model, seed):
    """Return the report of `compare` on `frame` with `model` and `seed`, with racing forced on."""
    # Both settings are made here because each trial runs in a worker process.
    warnings.simplefilter("ignore")
    comparison.MIN_RACING_SECONDS = 0
    return resample_cli.compare(frame, "y", model=model, seed=seed, jobs=1)


def simulate_true_model(seed):
    """Run `compare` with `seed` and the data-generating model, which no sampler can improve.

    Return whether it recommends a sampler, and the PR-AUC of its `smallest` candidate relative to
    no resampling: on the population, and on the test set. Both are NaN without such a candidate.
    """
    frame = generate_table(seed)
    report = run_compare(frame, "logistic", seed)
    recommends_sampler = report["recommended"] != "none"
    if not report["smallest"]:
        return recommends_sampler, np.nan, np.nan
    chain = report["smallest"]["sampler"]
    smallest_score = compute_population_score(frame, chain, LogisticRegression(), seed)
    baseline_score = compute_population_score(frame, "none", LogisticRegression(), seed)
    test_scores = {entry["sampler"]: entry["pr_auc"] for entry in report["test"]}
    test_ratio = test_scores[chain] / test_scores["none"]
    return recommends_sampler, smallest_score / baseline_score, test_ratio


def simulate_random_labels(seed):
    """Return whether `compare` with `seed` recommends a sampler for labels that are pure noise."""
    frame = generate_table(seed, row_count=2000, coefficients=(0, 0, 0, 0), intercept=-2.5)
    return run_compare(frame, "boosting", seed)["recommended"] != "none"


def simulate_known_gain(row_count, seed):
    """Run `compare` with `seed` on `row_count` rows, with a model that only `smote` improves.

    Return whether it recommends `smote`, and the true gain in PR-AUC.
    """
    # With the default model's estimated fit time, it gets the same number of fold repetitions.
    # The dict is accessed through its module, as joblib would send a worker a copy of a global.
    registry.MODEL_FAMILIES["smote-dependent"] = registry.ModelFamily(
        "simulate_compare:SmoteDependentModel",
        fit_seconds=registry.MODEL_FAMILIES["boosting"].fit_seconds,
    )
    frame = generate_table(seed, row_count)
    smote_score = compute_population_score(frame, "smote", SmoteDependentModel(), seed)
    baseline_score = compute_population_score(frame, "none", SmoteDependentModel(), seed)
    report = run_compare(frame, "smote-dependent", seed)
    return report["recommended"] == "smote", smote_score - baseline_score


def simulate_known_loss(seed):
    """Run `compare` with `seed` and a model for which every under-sampler loses slightly too much.

    Return whether it wrongly reports a `smallest` candidate, and the true relative loss of PR-AUC.
    """
    frame = generate_table(seed, coefficients=SMALL_LOSS_COEFFICIENTS)
    under_sampled_score, baseline_score = (
        compute_population_score(frame, chain, SizeSensitiveModel(), seed, SMALL_LOSS_COEFFICIENTS)
        for chain in ("weighted-under:share=0.3", "none")
    )
    report = run_compare(frame, SizeSensitiveModel(), seed)
    return report["smallest"] is not None, 1 - under_sampled_score / baseline_score


def run_trials(simulate, run_count):
    """Call `simulate` with `run_count` seeds in parallel, and return an array per return value."""
    results = Parallel(n_jobs=-1)(delayed(simulate)(seed) for seed in range(run_count))
    return np.array(results, float).T


def main(run_count):
    """Print the outcome of `run_count` runs of each simulation."""

    def format_count(outcomes):
        return f"{outcomes.sum():.0f} of {run_count}"

    is_wrong, population_ratios, test_ratios = run_trials(simulate_true_model, run_count)
    has_smallest = ~np.isnan(population_ratios)
    print(f"Logistic data, logistic model: a sampler recommended in {format_count(is_wrong)}")
    print(
        f"  smallest reported in {has_smallest.sum()}; within 2% of none on the test set in "
        f"{(test_ratios[has_smallest] >= MIN_SCORE_RATIO).sum()}, and on the population in "
        f"{(population_ratios[has_smallest] >= MIN_SCORE_RATIO).sum()}"
    )
    is_wrong, losses = run_trials(simulate_known_loss, run_count)
    print(f"A loss of {losses.mean():.1%}: smallest reported in {format_count(is_wrong)}")
    for row_count in (DEFAULT_ROW_COUNT, 3 * DEFAULT_ROW_COUNT):
        is_detected, gains = run_trials(partial(simulate_known_gain, row_count), run_count)
        print(
            f"A gain of {gains.mean():.3f} in {row_count:,} rows: detected in "
            f"{format_count(is_detected)}"
        )
    is_wrong = run_trials(simulate_random_labels, run_count)
    print(f"Random labels, boosting: a sampler recommended in {format_count(is_wrong)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_RUN_COUNT)
