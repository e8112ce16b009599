"""Tables and helpers that several test modules use."""

import csv
import io
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import resample_cli
from resample_cli.api.frames import convert_frame
from resample_cli.evaluation.compare.options import CompareOptions
from resample_cli.evaluation.compare.preparation import build_comparison_folds
from resample_cli.neighbors.tie_breaking import assign_tie_break_ranks
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.dataset import split_table
from resample_cli.pipeline.encoding import encode_train
from resample_cli.runtime.context import open_context

ROOT = Path(__file__).parent.parent
CUSTOMERS = ROOT / "sample_data" / "customers.csv"
NUMERIC = ROOT / "sample_data" / "numeric.csv"
COMMAND = [sys.executable, "-m", "resample_cli"]


def run_sampler(frame, sampler, **options):
    """Return the result of `sampler` on all of `frame`, whose target is `y`."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return resample_cli.resample(frame, "y", sampler, test_size=None, **options)


def encode_features(frame, **options):
    """Return the features of all of `frame`, as the first step of a chain gets them."""
    with open_context():
        table_options = TableOptions("y", None, **options)
        rows = encode_train(split_table(convert_frame(frame), table_options)).rows
    return assign_tie_break_ranks(rows.features, rows.labels, 0)


def find_kept_indices(frame, sampler, **options):
    """Return the input index of each row that `sampler` outputs for `frame`."""
    return (run_sampler(frame, sampler, **options).origin["row"] - 1).tolist()


def run_compare(frame, samplers, model="logistic", **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return resample_cli.compare(frame, "y", samplers, model=model, **options)


def drop_timings(report):
    """Return `report` without the keys that hold seconds, which vary between runs."""
    if isinstance(report, dict):
        return {key: drop_timings(value) for key, value in report.items() if "seconds" not in key}
    return list(map(drop_timings, report)) if isinstance(report, list) else report


def build_compare_folds(frame, table_options=None, **compare_options):
    """Return the folds on which `compare` scores `frame`."""
    dataset = split_table(convert_frame(frame), table_options or TableOptions("y"))
    return [
        fold
        for folds in build_comparison_folds(dataset, CompareOptions(**compare_options))
        for fold in folds
    ]


def get_synthetic_rows(result):
    """Return the synthetic rows of `result`, and the input index of each one's base row."""
    is_synthetic = result.origin["synthetic"].to_numpy()
    return result.train[is_synthetic], result.origin["row"].to_numpy()[is_synthetic] - 1


def count_train_classes(result):
    return result.train["y"].value_counts().to_dict()


def make_blobs(sizes, columns=3, apart=1.0, seed=0):
    """Return shuffled Gaussian classes 0, 1, ... of `sizes` rows, whose means differ by `apart`."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    values = rng.normal(size=(len(labels), columns)) + apart * labels[:, None]
    return pd.DataFrame(values, columns=[f"x{i}" for i in range(columns)]).assign(y=labels)


def read_rows(path, encoding="utf-8", **dialect):
    with open(path, newline="", encoding=encoding) as file:
        return list(csv.reader(file, **dialect))


def write_rows(path, rows, encoding="utf-8", **dialect):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)


def run_process(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, **options)


def format_csv(rows, **dialect):
    content = io.StringIO()
    csv.writer(content, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return content.getvalue()


def write_file(path, content):
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


CUSTOMER_ROWS = read_rows(CUSTOMERS)[:400]


def extract_example(page, heading, language):
    """Return the code blocks in `language` under `heading` of the manual's `page`."""
    title = re.escape(heading)
    section = re.search(rf"^#+ {title}\n(.*?)(?=^## |\Z)", (ROOT / page).read_text(), re.S | re.M)[
        1
    ]
    blocks = re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)
    assert blocks, f"{page} has no {language} under {heading}"
    return "".join(blocks)
