"""The tables of predictions and the helpers that the tests of `score` share."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from resample_cli import score

SCORE_COMMAND = "score test.csv -t y -p p"


def make_predictions(seed, row_count=600):
    """Return 15% fraud, with the rounded scores `p` of a good model and `old` of a weak one."""
    rng = np.random.default_rng(seed)
    is_fraud = rng.random(row_count) < 0.15

    def sample_scores(skill):
        return 1 / (1 + np.exp(2 - rng.normal(size=row_count) - skill * is_fraud))

    return pd.DataFrame(
        {
            "y": np.where(is_fraud, "fraud", "ok"),
            "p": sample_scores(skill=2.5).round(2),
            "old": sample_scores(skill=1),
            "w": rng.integers(4, size=row_count),
            "Amount": rng.integers(1, 90, row_count),
            "site": rng.choice(["a", "NA", "c"], row_count),
        }
    )


def make_ranked_predictions(labels):
    """Return `labels` with scores that fall from 0.9 in steps of 0.1."""
    return pd.DataFrame({"y": labels, "p": (9 - np.arange(len(labels))) / 10})


def write_predictions(make_frame=make_predictions):
    """Write test.csv and valid.csv, which `make_frame` makes from the seeds 0 and 1."""
    make_frame(0).to_csv("test.csv", index=False)
    make_frame(1).to_csv("valid.csv", index=False)


def compute_expected_metrics(frame, threshold, column="p", weight=None):
    """Return scikit-learn's metrics of `column` for the class fraud, weighted by `weight`."""
    is_fraud, scores = frame["y"] == "fraud", frame[column]
    is_predicted = scores >= threshold
    weights = frame[weight] if weight else None
    return {
        "pr_auc": metrics.average_precision_score(is_fraud, scores, sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(is_fraud, scores, sample_weight=weights),
        "precision": metrics.precision_score(is_fraud, is_predicted, sample_weight=weights),
        "recall": metrics.recall_score(is_fraud, is_predicted, sample_weight=weights),
        "f1": metrics.f1_score(is_fraud, is_predicted, sample_weight=weights),
        "brier": metrics.brier_score_loss(is_fraud, scores, sample_weight=weights),
    }


def assert_metrics_match(result, expected):
    """Assert that `result` has the `expected` metrics, and that its intervals contain them."""
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    for name, value in expected.items():
        lower, upper = result["intervals"][name]
        assert lower <= value <= upper, name


def unwrap_text(text):
    """Return `text` on one line, as the terminal wraps long lines."""
    return " ".join(text.split())


def create_interface_fixture():
    """Return a fixture like `resample_cli.score`, which runs the command and then that function."""

    @pytest.fixture(params=["command", "python"])
    def score_frame(request, report):
        return partial(score_with_command, report) if request.param == "command" else score

    return score_frame


def score_with_command(report, frame, target, probability, **options):
    """Return the JSON report of the command, given the arguments of `resample_cli.score`."""
    frame.to_parquet("scored.parquet")
    arguments = [
        f"--{name.replace('_', '-')} '{text}'"
        for name, value in {"target": target, "probability": probability, **options}.items()
        for text in format_option_values(name, value)
    ]
    return report(f"score scored.parquet {' '.join(arguments)}")


def format_option_values(name, value):
    """Return the command-line values for the argument `name`. A frame is written to a file."""
    if isinstance(value, pd.DataFrame):
        value.to_parquet(f"{name}.parquet")
        return [f"{name}.parquet"]
    if isinstance(value, dict):
        pairs = [f"{key}={item}" for key, item in value.items()]
        return [",".join(pairs)] if name == "cost" else pairs
    return value if isinstance(value, list) else [value]
