"""Runs samplers on plain arrays, without a table or an execution context."""

import numpy as np
from support import make_blobs

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.warnings import collect_warnings
from resample_cli.samplers.chain import ChainRunner
from resample_cli.samplers.registry import REGISTRY
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.samplers.strategy import SamplingStrategy
from resample_cli.samplers.syntax import parse_chain

# Smaller models than the defaults, for the tests that run every sampler.
QUICK_STEPS = {
    "instance-hardness": "instance-hardness:trees=5",
    "label-errors": "label-errors:folds=2",
}


def list_samplers(*sampler_types):
    """Return a quick chain step for each registered sampler of `sampler_types`."""
    return [
        QUICK_STEPS.get(name, name)
        for name, spec in REGISTRY.items()
        if spec.sampler_type in sampler_types
    ]


def make_blob_arrays(class_sizes, **options):
    """Return the feature matrix and the labels of `make_blobs`, as writable arrays."""
    frame = make_blobs(class_sizes, **options)
    return frame.drop(columns="y").to_numpy(copy=True), frame["y"].to_numpy(copy=True)


def call_sampler(function, X, labels, *, seed=0, standardize=True, strategy=None, **options):
    """Return the `SamplerResult` of the sampler `function` with its `options`.

    `strategy` is a dictionary of the fields of `SamplingStrategy`.
    """
    return function(
        FeatureMatrix.from_array(X, standardize),
        labels,
        SamplingStrategy.from_labels(labels, **(strategy or {})),
        np.random.default_rng(seed),
        **options,
    )


def run_chain(chain, X, labels, *, seed=0, add_weight=False, **metric_options):
    """Return the `SampleSet` that the text `chain` produces, and discard its warnings.

    `metric_options` are keywords of `FeatureMatrix.from_array`.
    """
    rows = SampleSet.from_input(FeatureMatrix.from_array(X, **metric_options), labels)
    with collect_warnings():
        resampled, _ = ChainRunner(seed).run_chain(rows, parse_chain(chain), add_weight)
    return resampled


def load_matrix(rows):
    """Return the values of a `SampleSet` or of `SyntheticRows`, with shape (rows, features)."""
    return rows.features.load_values().T


def count_kept_classes(result, labels):
    """Return the number of rows of each class of `labels` that a `SamplerResult` keeps."""
    return np.bincount(labels[result.kept_indices]).tolist()
