"""Fits a model on one encoded matrix, and predicts the class probabilities of another."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sklearn
from numpy.typing import NDArray

from resample_cli.models.encoding import decode_bins
from resample_cli.models.registry import MODEL_FAMILIES, Model
from resample_cli.runtime.threads import limit_model_threads
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray
lazy from resample_cli.models.weighting import fit_with_weights  # samplers do not need it


@dataclass(frozen=True)
class FitTask:
    """Everything that one fit needs, so that a thread, a process or a Dask worker can run it."""

    model: Model
    train_inputs: NDArray[Any]  # in the encoding of the model's family
    labels: IntArray
    sample_weight: FloatArray | None
    held_out_inputs: NDArray[Any]
    class_count: int
    is_categorical: BoolArray  # per input column


class FitResult(NamedTuple):
    """The predictions and the timings of a `FitTask`."""

    probabilities: FloatArray  # a row per held-out row, and a column per class
    fit_seconds: float
    total_seconds: float  # fitting and predicting


def fit_and_predict(task: FitTask) -> FitResult:
    """Fit a clone of the model of `task`, and return its probabilities for the held-out rows."""
    start_time = time.perf_counter()
    estimator = sklearn.clone(task.model.estimator, safe=False)
    fit_params = _declare_categorical_columns(estimator, task.is_categorical)
    train_inputs = task.train_inputs
    held_out_inputs = task.held_out_inputs
    if task.model.family.encoding == "binned":
        train_inputs = decode_bins(train_inputs)
        held_out_inputs = decode_bins(held_out_inputs)
    is_in_train = np.bincount(task.labels, minlength=task.class_count) > 0
    consecutive_labels = (np.cumsum(is_in_train) - 1)[task.labels]  # XGBoost requires these
    may_use_pandas = bool(task.is_categorical.any()) or task.model.name not in MODEL_FAMILIES
    with limit_model_threads(may_use_pandas), sklearn.config_context(assume_finite=True):
        fit_with_weights(
            estimator, train_inputs, consecutive_labels, task.sample_weight, fit_params
        )
        fit_seconds = time.perf_counter() - start_time
        if isinstance(getattr(estimator, "estimators_", None), list):
            estimator.n_jobs = None  # threads would add the trees' votes in any order
        probabilities = predict_all_classes(
            estimator,
            np.ascontiguousarray(held_out_inputs),
            fitted_classes=np.flatnonzero(is_in_train),
            class_count=task.class_count,
        )
    return FitResult(probabilities, fit_seconds, time.perf_counter() - start_time)


def predict_all_classes(
    estimator: Any, inputs: NDArray[Any], fitted_classes: IntArray, class_count: int
) -> FloatArray:
    """Return `estimator.predict_proba(inputs)`, widened to `class_count` columns.

    `fitted_classes` gives the class of each of the estimator's columns. The others get 0.
    """
    probabilities = np.zeros((len(inputs), class_count))
    probabilities[:, fitted_classes] = estimator.predict_proba(inputs)
    return probabilities


def _declare_categorical_columns(estimator: Any, is_categorical: BoolArray) -> dict[str, Any]:
    """Set the categorical columns on `estimator`, or return the `fit` parameters that do so."""
    if not is_categorical.any():
        return {}
    parameters = estimator.get_params()
    if "categorical_features" in parameters:  # scikit-learn
        estimator.set_params(categorical_features=is_categorical)
    elif "feature_types" in parameters:  # XGBoost
        estimator.set_params(feature_types=np.where(is_categorical, "c", "q").tolist())
    else:  # LightGBM
        return {"categorical_feature": np.flatnonzero(is_categorical).tolist()}
    return {}
