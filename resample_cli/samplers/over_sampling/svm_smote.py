"""SVM-SMOTE (Nguyen et al. 2011)."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.svm import SVC

from resample_cli.models.encoding import fit_encoder
from resample_cli.neighbors.class_queries import count_other_class_neighbors, is_class_isolated
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.context import get_context
from resample_cli.runtime.threads import limit_model_threads
from resample_cli.samplers.over_sampling.interpolation import Interpolator
from resample_cli.samplers.postprocessor import NO_POSTPROCESSING, Postprocessor
from resample_cli.samplers.result import SamplerResult, SyntheticRows
from resample_cli.samplers.strategy import SamplingStrategy, grow_classes, limit_option
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray, iter_slices, subsample_evenly

# How many rows of other classes join the SVM's working set at a time.
WORKING_ROWS_PER_CLASS_ROW = 8
MIN_WORKING_ROWS = 2000
DECISION_BLOCK_ROWS = 512


def apply_svm_smote(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    k: int,
    m: int,
    out_step: float,
    categories: str | None = None,
    postprocessor: Postprocessor = NO_POSTPROCESSING,
) -> SamplerResult:
    """Run SMOTE with `k` neighbors from the support vectors of each class.

    A support vector interpolates if at least half of its `m` neighbors are of other classes.
    Otherwise it extrapolates, by up to `out_step` times the distance to its neighbor.
    """
    interpolator = Interpolator(
        features, labels, strategy.classes, rng, k, categories, postprocessor
    )
    inputs = fit_encoder("one-hot", features).transform(features)

    def generate_rows(class_indices: IntArray, synthetic_count: int) -> SyntheticRows:
        neighbor_count = limit_option("m", m, len(labels) - 1)
        if is_class_isolated(features, labels, class_indices, neighbor_count):
            cause = "no row is near another class"
            return interpolator.generate_fallback(class_indices, synthetic_count, cause)
        other_class_counts = count_other_class_neighbors(
            features, labels, class_indices, neighbor_count
        )
        step_scales = np.where(2 * other_class_counts >= neighbor_count, 1, -out_step)
        is_support = find_support_vectors(inputs, class_indices)
        return interpolator.generate_weighted(
            class_indices, synthetic_count, is_support, step_scales
        )

    return grow_classes(features, labels, strategy, generate_rows)


def find_support_vectors(inputs: FloatArray, class_indices: IntArray) -> BoolArray:
    """Return which of `class_indices` support an RBF SVM that separates them in `inputs`.

    Rows outside the margin do not affect an SVM. So it is fitted on a working set, which gains
    the rows inside the margin until none is left out.
    """
    is_in_class = np.zeros(len(inputs), bool)
    is_in_class[class_indices] = True
    other_indices = np.flatnonzero(~is_in_class)
    increment = max(WORKING_ROWS_PER_CLASS_ROW * len(class_indices), MIN_WORKING_ROWS)
    is_working = is_in_class.copy()
    has_many_others = len(other_indices) > 3 * increment
    is_working[subsample_evenly(other_indices, increment) if has_many_others else other_indices] = (
        True
    )
    model = SVC(gamma=1 / (inputs.shape[1] * inputs.var() or 1))  # "scale", on all rows
    while True:
        working, left_out = np.flatnonzero(is_working), np.flatnonzero(~is_working)
        with limit_model_threads():
            get_context().call_in_thread(partial(model.fit, inputs[working], is_in_class[working]))
        blocks = [left_out[block] for block in iter_slices(len(left_out), DECISION_BLOCK_ROWS)]
        decisions = get_context().map(
            lambda block: _compute_decisions(model, inputs[block]), blocks
        )
        margin_violations = np.concatenate([[], *decisions]) + 1 - model.tol
        if not (margin_violations > 0).any():
            return np.isin(class_indices, working[model.support_])
        is_working[left_out[np.argsort(-margin_violations, kind="stable")[:increment]]] = True


def _compute_decisions(model: Any, inputs: FloatArray) -> FloatArray:
    """Return `model.decision_function(inputs)` by matrix products, which is faster than libsvm."""
    vectors = model.support_vectors_
    exponents = inputs @ (2 * model.gamma * vectors.T)
    exponents -= model.gamma * np.einsum("ij,ij->i", vectors, vectors)
    exponents -= model.gamma * np.einsum("ij,ij->i", inputs, inputs)[:, None]
    decisions: FloatArray = (
        np.exp(exponents, out=exponents) @ model.dual_coef_[0] + model.intercept_
    )
    return decisions
