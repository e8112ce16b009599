"""`ResampledClassifier`, which resamples when it fits and passes the weights to its model."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import _safe_indexing, column_or_1d, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from resample_cli.api.estimator import Sampler
from resample_cli.exceptions import UsageError
from resample_cli.messages import Parameter
from resample_cli.models.weighting import (
    explain_missing_weight_support,
    find_calibrator,
    find_unweighted_calibrator,
    fit_with_weights,
)
from resample_cli.samplers.spec import SamplerType
from resample_cli.samplers.syntax import has_weighting_step, parse_chain

# Matches the fit parameters that hold validation rows, such as `eval_set` and `X_val`.
VALIDATION_PARAMETER_PATTERN = re.compile(r"(?<![a-z])(e?val|validation)(?![a-z])")


def _build_method_check(method_name: str) -> Callable[[Any], bool]:
    """Return a check for `available_if`: whether the model, fitted if it is, has `method_name`."""
    return lambda classifier: hasattr(getattr(classifier, "model_", classifier.model), method_name)


def _is_per_row_parameter(name: str, value: Any, y: Any) -> bool:
    """Return whether the fit parameter `name` has one `value` per row of `y`, as `groups` does.

    Validation data does not count, even if it has that length.
    """
    parameter_name = name.rpartition("__")[2]  # without the step's name, which may be any word
    if VALIDATION_PARAMETER_PATTERN.search(parameter_name):
        return False
    is_sequence = hasattr(value, "__len__") and not isinstance(value, str | Mapping)
    return is_sequence and len(value) == len(np.asarray(y))


def _check_calibration(model: Any, sampler: Sampler) -> None:
    """Raise `UsageError` if a calibrator in `model` would learn the priors after `sampler`."""
    steps = parse_chain(sampler.sampler)
    if all(step.sampler.sampler_type is SamplerType.SPLIT for step in steps):
        return
    chain = Parameter("sampler", sampler.sampler)
    if not sampler.add_weight and (calibrator := find_calibrator(model)) is not None:
        name = type(calibrator).__name__
        raise UsageError(
            t"{name} would be fitted on the rows of {chain}, which have no weights that restore "
            t"the class totals, so it would learn the wrong class priors. Put it outside: "
            t"{name}(ResampledClassifier(model, sampler))."
        )
    if sampler.add_weight and (svm := find_unweighted_calibrator(model)) is not None:
        name = type(svm).__name__
        raise UsageError(
            t"{name}(probability=True) calibrates without the weights of {chain}, so it would "
            t"learn the wrong class priors. Drop probability=True, and calibrate outside: "
            t"CalibratedClassifierCV(ResampledClassifier({name}(), sampler))."
        )


class ResampledClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that fits `model` on the rows and weights from `sampler`.

    Prediction resamples nothing.

    Args:
        model: A scikit-learn classifier, which may be a pipeline, a search or a calibrator.
        sampler: A sampler's name, a chain or a `Sampler`.

    Attributes:
        model_: The fitted clone of `model`.
        sampler_: The fitted `Sampler`.
        classes_: The class labels, in the order of the columns of `predict_proba`.
        n_features_in_: The number of columns in `X`.
    """

    def __init__(self, model: Any, sampler: str | Sampler = "weighted-under") -> None:
        self.model = model
        self.sampler = sampler

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Resample `X` and `y`, and fit a clone of the model on the result.

        Args:
            X: The features, in any type that both `Sampler` and the model accept.
            y: The labels.
            sample_weight: The weight of each input row.
            **fit_params: Passed to the model's `fit`. A parameter with one value per row, such as
                `groups`, is indexed like the resampled rows. A step's `step__sample_weight` is
                multiplied by the sampler's weights.

        Returns:
            This classifier.

        Raises:
            ResampleError: If the model would ignore the weights or learn the resampled priors.
        """
        sampler = self._clone_sampler()
        model = clone(self.model)
        _check_calibration(model, sampler)
        needs_weights = sampler.add_weight or sample_weight is not None
        if needs_weights and (reason := explain_missing_weight_support(model)):
            raise UsageError(
                t"{reason}, and the rows of {Parameter('sampler', sampler.sampler)} have weights. "
                t"Choose another {Parameter('model')}, or a sampler without weights, such as "
                t"random-under."
            )

        X_resampled, y_resampled = sampler.fit_resample(X, y, sample_weight)
        is_column_vector = getattr(y_resampled, "shape", ())[1:] == (1,)
        if is_column_vector:
            y_resampled = column_or_1d(y_resampled, warn=True)
        for name, value in fit_params.items():
            if _is_per_row_parameter(name, value, y):
                fit_params[name] = _safe_indexing(value, sampler.sample_indices_)
        fit_with_weights(model, X_resampled, y_resampled, sampler.sample_weight_, fit_params)
        self.sampler_ = sampler
        self.model_ = model
        self.classes_ = model.classes_
        self.n_features_in_ = sampler.n_features_in_
        return self

    def _clone_sampler(self) -> Sampler:
        """Return `sampler` as an unfitted `Sampler`, with `add_weight` if its chain needs it."""
        sampler = Sampler(self.sampler) if isinstance(self.sampler, str) else clone(self.sampler)
        if not isinstance(sampler, Sampler):
            raise UsageError(
                t"{Parameter('sampler')} must be a name, a chain or a resample_cli.Sampler, not "
                t"{type(sampler).__name__}."
            )
        if has_weighting_step(parse_chain(sampler.sampler)):
            sampler.set_params(add_weight=True)
        return sampler

    def get_metadata_routing(self) -> Any:
        """Return the `MetadataRouter` that forwards the metadata of `fit` to the model."""
        method_mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(model=self.model, method_mapping=method_mapping)

    def set_params(self, **params: Any) -> Any:
        """Set `params` and return self. A `sampler__` parameter turns a name into a `Sampler`."""
        sampler = params.get("sampler", self.sampler)
        if isinstance(sampler, str) and any(name.startswith("sampler__") for name in params):
            params["sampler"] = Sampler(sampler)
        return super().set_params(**params)

    def predict(self, X: Any) -> Any:
        """Return the model's predicted label for each row of `X`."""
        return self._get_fitted_model().predict(X)

    @available_if(_build_method_check("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Return the model's class probabilities for each row of `X`."""
        return self._get_fitted_model().predict_proba(X)

    @available_if(_build_method_check("predict_log_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        """Return the model's log class probabilities for each row of `X`."""
        return self._get_fitted_model().predict_log_proba(X)

    @available_if(_build_method_check("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """Return the model's decision scores for each row of `X`."""
        return self._get_fitted_model().decision_function(X)

    @property
    def feature_names_in_(self) -> Any:
        return self.model_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.model).input_tags
        return tags

    def _get_fitted_model(self) -> Any:
        check_is_fitted(self, "model_")
        return self.model_
