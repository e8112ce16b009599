"""The hook through which a caller changes synthetic values before the next step sees them."""

import brute_force
import numpy as np
import pytest
from sampler_support import call_sampler, list_samplers, load_matrix, make_blob_arrays

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.chain import ChainRunner
from resample_cli.samplers.over_sampling.smote import apply_smote
from resample_cli.samplers.postprocessor import (
    NO_POSTPROCESSING,
    ClassPostprocessor,
    Postprocessor,
)
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.samplers.spec import SamplerType
from resample_cli.samplers.syntax import parse_chain

X, LABELS = make_blob_arrays((150, 30), apart=0.5)
GENERATING_SAMPLERS = [
    *(name for name in list_samplers(SamplerType.OVER) if name != "random-over"),
    "cluster-centroids",
]


class RecordingPostprocessor(Postprocessor):
    """Gives every class the same `class_postprocessor`, and records the arguments of its calls."""

    def __init__(self, class_postprocessor):
        self.class_postprocessor = class_postprocessor
        self.bound_indices = []
        self.fitted_classes = []

    def bind_rows(self, source_indices):
        self.bound_indices.append(source_indices.tolist())
        return self

    def fit_class(self, class_features, label):
        self.fitted_classes.append((label, class_features.ids.tolist()))
        return self.class_postprocessor


class FirstColumnRounder(ClassPostprocessor):
    def finish_values(self, values, base_values, base_indices):
        values[0] = np.rint(values[0])


class ZeroPreserver(ClassPostprocessor):
    """Treats 0 as a point mass, which a synthetic row copies from its base row."""

    has_point_masses = True
    needs_base_values = True

    def mask_point_masses(self, values):
        values[values == 0] = np.nan
        return values

    def finish_values(self, values, base_values, base_indices):
        np.copyto(values, base_values, where=np.isnan(values))


def run_postprocessed_chain(chain, postprocessor):
    rows = SampleSet.from_input(FeatureMatrix.from_array(X, standardize=False), LABELS)
    resampled, _ = ChainRunner(postprocessor=postprocessor).run_chain(rows, parse_chain(chain))
    return resampled


@pytest.mark.parametrize("sampler", GENERATING_SAMPLERS)
def test_postprocessor_changes_the_synthetic_values_and_no_others(sampler):
    unrounded = run_postprocessed_chain(sampler, NO_POSTPROCESSING)
    expected = load_matrix(unrounded)
    expected[unrounded.is_synthetic, 0] = np.rint(expected[unrounded.is_synthetic, 0])
    rounded = run_postprocessed_chain(sampler, RecordingPostprocessor(FirstColumnRounder()))
    assert np.array_equal(load_matrix(rounded), expected)
    assert not np.array_equal(load_matrix(unrounded), expected)


def test_later_cleaner_sees_the_postprocessed_values():
    def clean_by_brute_force(rows):
        distances = brute_force.DistanceMatrix.from_array(load_matrix(rows), standardize=False)
        return brute_force.apply_enn(distances, rows.labels, range(len(rows)), {0, 1})

    postprocessor = RecordingPostprocessor(FirstColumnRounder())
    oversampled = run_postprocessed_chain("smote", postprocessor)
    expected = clean_by_brute_force(oversampled)
    cleaned = run_postprocessed_chain("smote+enn", postprocessor)
    assert np.array_equal(load_matrix(cleaned), load_matrix(oversampled)[expected])
    assert expected != clean_by_brute_force(run_postprocessed_chain("smote", NO_POSTPROCESSING))


def test_postprocessor_receives_the_rows_that_earlier_steps_kept():
    kept = run_postprocessed_chain("enn:classes=all", NO_POSTPROCESSING).source_indices
    postprocessor = RecordingPostprocessor(ClassPostprocessor())
    run_postprocessed_chain("enn:classes=all+smote:k=1", postprocessor)
    assert len(kept) < len(X)
    assert postprocessor.bound_indices == [kept.tolist()]
    assert postprocessor.fitted_classes == [(1, kept[LABELS[kept] == 1].tolist())]


def test_point_mass_in_either_row_copies_the_value_of_the_base_row():
    inputs = np.array([[0, 1], [8, 2], *([50 + index, 50] for index in range(20))])
    labels = np.repeat([1, 0], [2, 20])
    postprocessor = RecordingPostprocessor(ZeroPreserver())
    result = call_sampler(apply_smote, inputs, labels, k=1, postprocessor=postprocessor)
    masked_column, interpolated_column = load_matrix(result.synthetic).T
    assert masked_column.tolist() == inputs[result.synthetic.base_indices, 0].tolist()
    assert ((interpolated_column > 1) & (interpolated_column < 2)).all()
