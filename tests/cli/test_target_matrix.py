"""Each command runs with each type of target, and writes each report format."""

import json
from dataclasses import dataclass
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from support import make_blobs

ROW_COUNT = 150


@dataclass(frozen=True)
class Target:
    options: str
    probability_options: str
    label: str  # one that every report must show
    is_multilabel: bool = False


TARGETS = {
    "two classes": Target("-t binary", "-p p_rare", "fraud"),
    "many classes": Target(
        "-t grade", "-p low=p_low -p middle=p_middle -p premium=p_rare", "premium"
    ),
    "above": Target("-t cost --above 124.5", "-p p_rare", "124.5"),
    "bins": Target("-t cost --bins 79.5,124.5", "-p p_rare --positive 'above 124.5'", "124.5"),
    "label columns": Target(
        "-t urgent -t billing", "-p urgent=p_rare -p billing=p_middle", "billing", True
    ),
    "label lists": Target(
        "-t tags --label-separator ;", "-p urgent=p_rare -p billing=p_middle", "billing", True
    ),
}
COMMANDS = {
    "smote": "-o train.csv",
    "inspect": "",
    "compare": "-s random-under --model logistic --folds 2 -j 1",
    "score": "",
}


def write_table(target, with_probabilities=False):
    """Write the features or the probabilities, and only the columns of `target`."""
    features = make_blobs((ROW_COUNT,)).drop(columns="y").round(3)
    noise = np.random.default_rng(1).normal(size=ROW_COUNT)
    cost = (features["x0"] + noise).rank().astype(int) - 1
    urgent = cost >= 125
    billing = cost.between(80, 134)
    columns = {
        "binary": np.where(urgent, "fraud", "normal"),
        "grade": np.select([urgent, cost >= 80], ["premium", "middle"], "low"),
        "cost": cost,
        "urgent": urgent.astype(int),
        "billing": billing.astype(int),
        "tags": np.select(
            [urgent & billing, urgent, billing], ["urgent;billing", "urgent", "billing"], "other"
        ),
    }
    if with_probabilities:
        odds = np.exp(np.outer(features["x0"], [-1, 0, 1]))
        names = ["p_low", "p_middle", "p_rare"]
        features = features.set_axis(names, axis=1)
        features[names] = odds / odds.sum(axis=1, keepdims=True)
    selected = {name: values for name, values in columns.items() if name in target.options.split()}
    features.assign(**selected).to_csv("in.csv", index=False)


@pytest.mark.parametrize("report_format", ["terminal", "json", "md", "html"])
@pytest.mark.parametrize("target_type", TARGETS)
@pytest.mark.parametrize("command", COMMANDS)
def test_report_names_the_classes(cli, refusal, command, target_type, report_format):
    target = TARGETS[target_type]
    write_table(target, with_probabilities=command == "score")
    line = f"{command} in.csv {target.options} {COMMANDS[command]}"
    if command == "score":
        line += f" {target.probability_options}"
    if report_format != "terminal":
        line += f" --report report.{report_format}"
    if command == "compare" and target.is_multilabel:
        assert "multi-label" in refusal(line, 2)
        return
    finished = cli(line)
    if report_format == "terminal":
        text = finished.out + finished.err
    else:
        text = Path(f"report.{report_format}").read_text()
    if report_format == "json":
        report = json.loads(text, parse_constant=pytest.fail)  # NaN is not JSON
        text = json.dumps({key: value for key, value in report.items() if key != "command"})
    # With many classes, compare's terminal report has only macro averages.
    is_averaged = (command, target_type, report_format) == ("compare", "many classes", "terminal")
    assert ("target grade" if is_averaged else target.label) in unescape(text)


@pytest.mark.parametrize(
    ("suffix", "signature"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
@pytest.mark.parametrize("target_type", TARGETS)
def test_plot_writes_each_figure_format(cli, target_type, suffix, signature):
    """`plot` has no --report: its formats are those of the figure."""
    write_table(TARGETS[target_type])
    cli(f"plot in.csv {TARGETS[target_type].options} -s smote -o figure.{suffix}")
    assert Path(f"figure.{suffix}").read_bytes().startswith(signature)
