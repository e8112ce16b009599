"""Tables and helpers that the tests of targets and groups share."""

import numpy as np
import pandas as pd
import pytest
from support import make_blobs

from resample_cli.samplers.registry import REGISTRY

FAST_SAMPLER_SPECS = {
    "instance-hardness": "instance-hardness:trees=3,folds=2",
    "label-errors": "label-errors:folds=2",
}
parametrize_samplers = pytest.mark.parametrize(
    "sampler", [FAST_SAMPLER_SPECS.get(name, name) for name in REGISTRY]
)


def build_costs(row_count=400, seed=0):
    """Return a frame whose numeric target `y` is 100 + 30 * x0 - 10 * x1."""
    frame = make_blobs((row_count // 2, row_count - row_count // 2), apart=0, seed=seed).round(5)
    return frame.assign(y=(100 + 30 * frame["x0"] - 10 * frame["x1"]).round(2))


def build_shops(row_count=100, seed=0):
    """Return a frame of positive, independent columns, with an integer target `y`."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "staff": rng.integers(2, 60, row_count),
            "area": rng.uniform(50, 400, row_count).round(1),
            "y": rng.integers(500, 5000, row_count),
        }
    )


def format_options(options):
    """Return the Python keywords in `options` as command-line options."""
    return " ".join(f"--{name.replace('_', '-')} '{value}'" for name, value in options.items())


def get_class_sizes(record):
    """Return the number of input rows of each class in the report `record`."""
    return {entry["label"]: entry["input"] for entry in record["classes"]}


def get_label_counts(record, stage="input"):
    """Return the number of rows with each label, at `stage` of the multilabel report `record`."""
    return {entry["label"]: entry[stage] for entry in record["label_counts"]}
