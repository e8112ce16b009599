"""Measures how samplers change the test scores of models, and prints Markdown tables.

Each seed gives one split. Every model is fitted on the full train set and on each sampler's
output. The loss is the fraction of the full model's mean PR-AUC that a sampler loses, and the rate
is the mean predicted probability divided by the fraction of positive test rows.
"""

import argparse
import re
import time
import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from jobs import TABLE_SPEC_HELP, parse_table_spec
from lightgbm import LGBMClassifier
from quality_tables import TABLE_BUILDERS
from realism import print_realism_table
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter
from xgboost import XGBClassifier

import resample_cli

MODEL_BUILDERS = {
    "LightGBM": lambda: LGBMClassifier(reg_lambda=1, min_child_weight=1, verbose=-1),
    "XGBoost": lambda: XGBClassifier(enable_categorical=True, learning_rate=0.1),
    "logistic": lambda: LogisticRegression(max_iter=1000),
    "forest": lambda: RandomForestClassifier(n_jobs=-1, random_state=0),
    "neighbours": lambda: KNeighborsClassifier(15, weights="distance", n_jobs=-1),
    "SVM": SVC,
    "network": lambda: MLPClassifier(64, random_state=0),
}
DEFAULT_MODELS = ("LightGBM", "XGBoost", "logistic")
NATIVE_CATEGORICAL_MODELS = ("LightGBM", "XGBoost")


class Candidate(NamedTuple):
    """A sampler chain, with its display name and whether the model is given its row weights."""

    name: str
    chain: str
    uses_weights: bool = False


BASELINE = Candidate("none", "none")
DEFAULT_CANDIDATES = [
    BASELINE,
    Candidate("weighted-under", "weighted-under:share=0.1", uses_weights=True),
    Candidate("weighted-under, weights ignored", "weighted-under:share=0.1"),
    Candidate("random-under", "random-under:share=0.1"),
    Candidate("random-under --add-weight", "random-under:share=0.1", uses_weights=True),
    Candidate("hard-under", "hard-under:share=0.1"),
]


def read_table(table_spec):
    """Return the table that `table_spec` names, with a target `y` that marks its rarest class."""
    path, target, has_header = parse_table_spec(table_spec)
    if path.endswith(".parquet"):
        frame = pd.read_parquet(path)
    else:
        frame = pd.read_csv(
            path,
            sep=None,
            engine="python",
            encoding="utf-8-sig",
            na_values=["?", " ?", " "],
            header=0 if has_header else None,
        )
        if not has_header:
            frame.columns = [str(index + 1) for index in range(frame.shape[1])]
    frame = frame.dropna(subset=target)
    labels = frame.pop(target)
    # LightGBM and XGBoost reject some punctuation in feature names.
    frame.columns = [re.sub(r"\W", "_", name) or "unnamed" for name in frame]
    return frame.assign(y=(labels == labels.value_counts().idxmin()).astype(int))


def add_table_arguments(parser):
    """Add to `parser` the options whose values `load_tables` takes."""
    parser.add_argument("--table", action="append", default=[], help=TABLE_SPEC_HELP)
    parser.add_argument("--given-only", action="store_true", help="omit the generated tables")


def load_tables(table_specs, skip_generated):
    """Return frames by name: the generated ones unless `skip_generated`, then `table_specs`."""
    tables = {} if skip_generated else {name: build() for name, build in TABLE_BUILDERS.items()}
    for table_spec in table_specs:
        name = table_spec.rpartition("/")[2].partition(".")[0]
        tables[name] = read_table(table_spec)
    return tables


def get_feature_names(report):
    """Return the names of the columns in the JSON `report` that are not passthrough."""
    return [column["name"] for column in report["columns"] if column["role"] != "carried"]


def fit_encoder(train, model_name):
    """Return a function that encodes a frame as input for `model_name`, fitted on `train`.

    Text becomes categorical. Unless the model supports that, categories are one-hot encoded, all
    features are standardized, and missing values are replaced by the mean.
    """
    categorical_dtypes = {
        name: pd.CategoricalDtype(train[name].dropna().unique())
        for name in train
        if train[name].dtype.kind not in "iufb"
    }
    if model_name in NATIVE_CATEGORICAL_MODELS:
        return lambda frame: frame.astype(categorical_dtypes)
    one_hot_train = pd.get_dummies(train.astype(categorical_dtypes)).astype(float)
    mean = one_hot_train.mean()
    scale = one_hot_train.std().replace(0, 1)

    def encode_frame(frame):
        one_hot = pd.get_dummies(frame.astype(categorical_dtypes))
        return ((one_hot - mean) / scale).fillna(0)

    return encode_frame


def evaluate_model(model_name, frame, result, uses_weights):
    """Fit `model_name` on `result`, a resampling of `frame`, and return its test metrics.

    The fit is given the row weights if `uses_weights`. `rate_ratio` is the predicted fraction of
    positives divided by the true one.
    """
    feature_names = get_feature_names(result.report)
    encode_frame = fit_encoder(frame.drop(result.test.index)[feature_names], model_name)
    X_train = encode_frame(result.train[feature_names])
    fit_parameters = {"sample_weight": result.weights} if uses_weights else {}
    start_time = time.perf_counter()
    model = MODEL_BUILDERS[model_name]().fit(X_train, result.train["y"], **fit_parameters)
    fit_seconds = time.perf_counter() - start_time

    X_test = encode_frame(result.test[feature_names])
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(X_test)[:, 1]
        predicted_rate = scores.mean()
    else:
        scores = model.decision_function(X_test)
        predicted_rate = (scores > 0).mean()
    return {
        "pr_auc": average_precision_score(result.test["y"], scores),
        "rate_ratio": predicted_rate / result.test["y"].mean(),
        "fit_seconds": fit_seconds,
    }


def evaluate_candidates(frame, model_names, candidates, seed_count):
    """Return the metrics of `model_names` after `candidates`, on `seed_count` splits of `frame`.

    The result maps (model name, candidate name) to a frame with a row per seed. A model without
    `sample_weight` has no entry for a candidate that uses weights.
    """
    runs = defaultdict(list)
    for seed in range(seed_count):
        for candidate in candidates:
            result = resample_cli.resample(
                frame, "y", candidate.chain, seed=seed, add_weight=candidate.uses_weights
            )
            for model_name in model_names:
                supports_weights = has_fit_parameter(MODEL_BUILDERS[model_name](), "sample_weight")
                if supports_weights or not candidate.uses_weights:
                    metrics = evaluate_model(model_name, frame, result, candidate.uses_weights)
                    runs[model_name, candidate.name].append(metrics)
    return {key: pd.DataFrame(rows) for key, rows in runs.items()}


def print_model_table(model_name, candidates, results_by_table):
    """Print a Markdown table for `model_name`, with a row for each of `candidates`.

    `results_by_table` maps a table's name to its result from `evaluate_candidates`.
    """
    print(f"\n| {model_name} | {' | '.join(results_by_table)} | Mean loss | Rate | Speedup |")
    print("| --- |" + " ---: |" * (len(results_by_table) + 3))
    table_results = list(results_by_table.values())
    baseline_means = pd.DataFrame(
        [results[model_name, BASELINE.name].mean() for results in table_results]
    )
    for candidate in candidates:
        key = (model_name, candidate.name)
        table_runs = [results[key] for results in table_results if key in results]
        if not table_runs:
            continue
        means = pd.DataFrame([runs.mean() for runs in table_runs])
        if candidate == BASELINE:
            cells = ["PR-AUC on all rows", *(f"{score:.3f}" for score in means["pr_auc"]), ""]
        else:
            losses = 1 - means["pr_auc"] / baseline_means["pr_auc"]
            cells = [candidate.name, *(f"{loss:.1%}" for loss in [*losses, losses.mean()])]
        rate_ratio = np.median([runs["rate_ratio"].median() for runs in table_runs])
        speedup = np.median(baseline_means["fit_seconds"] / means["fit_seconds"])
        print(f"| {' | '.join(cells)} | {rate_ratio:.2f} | {speedup:.1f}× |")


def select_candidates(extra_chains, name_pattern):
    """Return the default candidates and `extra_chains` that fully match `name_pattern`, if given.

    The baseline is always included.
    """
    candidates = DEFAULT_CANDIDATES + [Candidate(chain, chain) for chain in extra_chains]
    return [
        candidate
        for candidate in candidates
        if candidate == BASELINE or not name_pattern or re.fullmatch(name_pattern, candidate.name)
    ]


def main():
    """Print the realism table, and a table for each model that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_table_arguments(parser)
    parser.add_argument(
        "--model",
        action="append",
        choices=MODEL_BUILDERS,
        help=f"default: {', '.join(DEFAULT_MODELS)}",
    )
    parser.add_argument(
        "--only", help="measure the samplers whose name matches this regex, and skip realism"
    )
    parser.add_argument("--sampler", action="append", default=[], help="an additional chain")
    parser.add_argument("--seeds", type=int, default=5, help="the number of splits; 0 fits nothing")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    tables = load_tables(arguments.table, skip_generated=arguments.given_only)
    if not arguments.only:
        print_realism_table(tables)
    if not arguments.seeds:
        return
    model_names = arguments.model or DEFAULT_MODELS
    candidates = select_candidates(arguments.sampler, arguments.only)
    results_by_table = {
        name: evaluate_candidates(frame, model_names, candidates, arguments.seeds)
        for name, frame in tables.items()
    }
    for model_name in model_names:
        print_model_table(model_name, candidates, results_by_table)


if __name__ == "__main__":
    main()
