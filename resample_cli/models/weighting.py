"""Passes sample weights to every estimator in a model, such as a calibrator around a pipeline.

scikit-learn's metadata routing does that where it can. A model that does not support routing, such
as AdaBoost, gets the weights as `fit` keywords instead.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
lazy from sklearn.calibration import CalibratedClassifierCV
lazy from sklearn.metrics import get_scorer, get_scorer_names
lazy from sklearn.model_selection import TunedThresholdClassifierCV
lazy from sklearn.svm import SVC, NuSVC

from resample_cli.exceptions import UsageError
from resample_cli.utils.arrays import FloatArray

SAMPLE_WEIGHT = "sample_weight"
SINGLE_SCORER_KEY = ""  # the name of a search's scorer if it has only one

type FitParams = Mapping[str, Any]


def explain_missing_weight_support(model: Any) -> str | None:
    """Return why a part of `model` would be fitted without sample weights, or None if none would.

    An unsupervised step, such as an imputer or PCA, is not required to take them.
    """
    for estimator in _iter_estimators(model):
        name = type(estimator).__name__
        if _is_supervised(estimator) and not _accepts_keyword(estimator.fit, SAMPLE_WEIGHT):
            return f"{name} takes no {SAMPLE_WEIGHT}"
        scorers = _get_search_scorers(estimator).values()
        if not all(hasattr(scorer, "set_score_request") for scorer in scorers):
            return f"The scoring of {name}, unlike make_scorer's, takes no {SAMPLE_WEIGHT}"
    return None if _can_route_metadata(model) else _explain_unreachable_pipeline(model)


def find_calibrator(model: Any) -> Any:
    """Return an unfrozen estimator in `model` that fits a calibration or a threshold, or None."""
    calibrator_types = CalibratedClassifierCV, TunedThresholdClassifierCV
    return _find_unfrozen_estimator(model, lambda inner: isinstance(inner, calibrator_types))


def find_unweighted_calibrator(model: Any) -> Any:
    """Return an unfrozen SVM in `model` with `probability=True`, or None.

    libsvm applies weights to the margin, but not to the Platt scaling that gives probabilities.
    """
    return _find_unfrozen_estimator(
        model, lambda inner: isinstance(inner, SVC | NuSVC) and inner.probability is True
    )


def fit_with_weights(
    model: Any, X: Any, y: Any, sample_weight: FloatArray | None, fit_params: FitParams
) -> None:
    """Fit `model` on `X` and `y`, and pass `sample_weight` to each estimator in it that takes it.

    Weights in `fit_params`, such as `step__sample_weight`, are multiplied by `sample_weight`.
    `model` must pass `explain_missing_weight_support`, and should be a clone, as its metadata
    requests are modified.
    """
    has_metadata = sample_weight is not None or bool(fit_params)
    can_route = has_metadata and _can_route_metadata(model)
    has_ensemble_weights = can_route and _has_ensemble_weights(model, fit_params)
    if has_ensemble_weights and (reason := _explain_unreachable_pipeline(model)):
        raise UsageError(f"{reason} by a step's name. Pass the weights as {SAMPLE_WEIGHT}=.")
    uses_routing = can_route and not has_ensemble_weights
    if not uses_routing:
        fit_params = _rename_weight_aliases(model, fit_params)
    if sample_weight is not None:
        fit_params = _multiply_weight_params(model, fit_params, sample_weight)

    if uses_routing:
        if sample_weight is not None:
            fit_params = {SAMPLE_WEIGHT: sample_weight, **fit_params}
        _fit_with_routing(model, X, y, fit_params)
    elif sample_weight is not None or has_ensemble_weights:
        if sample_weight is not None:
            fit_params = {
                **dict.fromkeys(_list_weight_keywords(model), sample_weight),
                **fit_params,
            }
        with config_context(enable_metadata_routing=False):
            model.fit(X, y, **fit_params)
    else:
        model.fit(X, y, **fit_params)


# Weights among the parameters of `fit`


def _select_weight_params(model: Any, fit_params: FitParams) -> dict[str, Any]:
    """Return the `fit_params` that are sample weights: `[step__]sample_weight`, or an alias."""
    aliases = set(map(_get_weight_alias, _iter_estimators(model))) if fit_params else set()
    return {
        keyword: value
        for keyword, value in fit_params.items()
        if keyword.rpartition("__")[2] == SAMPLE_WEIGHT or keyword in aliases
    }


def _multiply_weight_params(
    model: Any, fit_params: FitParams, sample_weight: FloatArray
) -> dict[str, Any]:
    """Return `fit_params`, with each that is a weight for `model` multiplied by `sample_weight`."""
    products = {
        keyword: sample_weight * np.asarray(1 if weights is None else weights, float)
        for keyword, weights in _select_weight_params(model, fit_params).items()
    }
    return {**fit_params, **products}


def _rename_weight_aliases(model: Any, fit_params: FitParams) -> dict[str, Any]:
    """Return `fit_params`, with each step's alias for weights renamed to `step__sample_weight`.

    Only metadata routing resolves aliases.
    """
    steps = _flatten_steps(model) if fit_params else {}
    keywords = {_get_weight_alias(step): prefix + SAMPLE_WEIGHT for prefix, step in steps.items()}
    return {keywords.get(keyword, keyword): value for keyword, value in fit_params.items()}


def _list_weight_keywords(model: Any) -> list[str]:
    """Return the `fit` keywords, `[step__]sample_weight`, that weight `model` without routing."""
    steps = _flatten_steps(model)
    return [prefix + SAMPLE_WEIGHT for prefix, step in steps.items() if _consumes_weights(step)]


def _explain_unreachable_pipeline(model: Any) -> str | None:
    """Return why `fit` keywords cannot weight `model`, or None if they can.

    They cannot reach a supervised pipeline inside another meta-estimator.
    """
    for step in _flatten_steps(model).values():
        for estimator in _iter_estimators(step):
            if isinstance(estimator, Pipeline) and _is_supervised(estimator):
                return f"{type(step).__name__} cannot pass {SAMPLE_WEIGHT} on to this pipeline"
    return None


def _has_ensemble_weights(model: Any, fit_params: FitParams) -> bool:
    """Return whether a `step__sample_weight` in `fit_params` goes to an ensemble in `model`.

    Routing would need an alias for it. Under one, bagging applies it twice and stacking fails.
    """
    weighted_steps = (
        step
        for pipeline in _iter_pipelines(model)
        for prefix, step in _flatten_steps(pipeline).items()
        if prefix + SAMPLE_WEIGHT in fit_params
    )
    return any(
        estimator.fit.__module__.startswith(("sklearn.ensemble.", "imblearn.ensemble."))
        and _is_meta_estimator(estimator)
        for step in weighted_steps
        for estimator in _iter_estimators(step)
    )


# Metadata routing


def _fit_with_routing(model: Any, X: Any, y: Any, fit_params: FitParams) -> None:
    """Make each estimator in `model` request the `fit_params` that it accepts, and fit `model`."""
    with config_context(enable_metadata_routing=True):
        for estimator in _iter_estimators(model):
            requests: dict[str, bool | str] = dict.fromkeys(fit_params, True)
            if (alias := _get_weight_alias(estimator)) and alias in fit_params:
                requests[SAMPLE_WEIGHT] = alias
            _request_metadata(estimator, "fit", requests)
            if SAMPLE_WEIGHT in fit_params:
                _request_score_weights(estimator, True)
        for keyword in fit_params:
            _request_step_parameter(model, keyword)
        has_step_weights = _select_weight_params(model, fit_params).keys() - {SAMPLE_WEIGHT}
        if has_step_weights and not get_routing_for_object(model).consumes("fit", [SAMPLE_WEIGHT]):
            # Every step has separate weights, and a router rejects metadata that nothing requests.
            fit_params = {key: value for key, value in fit_params.items() if key != SAMPLE_WEIGHT}
        try:
            model.fit(X, y, **fit_params)
        except UnsetMetadataPassedError as error:
            raise UsageError(
                f"An estimator in the model would not get {SAMPLE_WEIGHT}: {error}"
            ) from error


def _request_step_parameter(model: Any, keyword: str) -> None:
    """For a `keyword` of the form `step__name`, make that step request `name` under this alias."""
    step_path, _, name = keyword.rpartition("__")
    for pipeline in _iter_pipelines(model):
        step = pipeline.get_params().get(step_path)
        if name != SAMPLE_WEIGHT:
            _request_metadata(step, "fit", {name: keyword})
        elif hasattr(step, "fit"):
            for estimator in _iter_estimators(step):  # a meta-estimator passes its weights on
                _request_metadata(estimator, "fit", {SAMPLE_WEIGHT: keyword})
                _request_score_weights(estimator, keyword)


def _request_score_weights(estimator: Any, request: bool | str) -> None:
    """Make `estimator.score` and its scorers request weights. `request` is True or an alias."""
    scorers = _get_search_scorers(estimator)
    for consumer in (estimator, *scorers.values()):
        _request_metadata(consumer, "score", {SAMPLE_WEIGHT: request})
    if scorers:  # `get_scorer` returns a copy for a name, so the modified scorers are stored
        estimator.scoring = scorers.get(SINGLE_SCORER_KEY, scorers)


def _request_metadata(consumer: Any, method: str, requests: Mapping[str, bool | str]) -> None:
    """Call `consumer.set_<method>_request`, if it exists, with the `requests` that it accepts."""
    if setter := getattr(consumer, f"set_{method}_request", None):
        setter(**{key: value for key, value in requests.items() if _accepts_keyword(setter, key)})


def _get_search_scorers(estimator: Any) -> dict[str, Any]:
    """Return the scorers of `estimator` by name, if it cross-validates, as `GridSearchCV` does."""
    scoring = getattr(estimator, "scoring", None) if hasattr(estimator, "cv") else None
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    elif not isinstance(scoring, dict):
        scoring = {SINGLE_SCORER_KEY: scoring}
    known_names = get_scorer_names()
    return {
        name: get_scorer(scorer)
        for name, scorer in scoring.items()
        if callable(scorer) or scorer in known_names
    }


def _get_weight_alias(estimator: Any) -> str | None:
    """Return the alias from `estimator.set_fit_request(sample_weight=alias)`, or None."""
    if not _supports_routing(estimator) or not hasattr(estimator, "set_fit_request"):
        return None
    request = get_routing_for_object(estimator)
    if isinstance(request, MetadataRouter):  # a router that also consumes metadata lists itself
        self_route = dict(request).get("$self_request")
        request = self_route and self_route.router
    alias = request and request.fit.requests.get(SAMPLE_WEIGHT)
    return alias if isinstance(alias, str) else None


def _can_route_metadata(model: Any) -> bool:
    """Return whether `model` is a meta-estimator whose estimators all support routing."""
    estimators = list(_iter_estimators(model))
    return len(estimators) > 1 and all(map(_supports_routing, estimators))


def _supports_routing(estimator: Any) -> bool:
    """Return whether routing can deliver the weights that `estimator` consumes, if any."""
    if _is_third_party_wrapper(estimator):  # its code may assume that routing is disabled
        return False
    if not hasattr(estimator, "get_metadata_routing"):
        return False
    if isinstance(estimator, FrozenEstimator) or not _consumes_weights(estimator):
        return True
    try:
        with config_context(enable_metadata_routing=True):
            is_router = isinstance(estimator.get_metadata_routing(), MetadataRouter)
    except NotImplementedError:
        return False
    return is_router or _has_weight_parameter(estimator)


# The structure of a model


def _iter_estimators(model: Any) -> Iterator[Any]:
    """Yield `model` and its nested estimators, except inside frozen or third-party wrappers."""
    yield model
    if not (isinstance(model, FrozenEstimator) or _is_third_party_wrapper(model)):
        for child in _iter_child_estimators(model):
            yield from _iter_estimators(child)


def _iter_pipelines(model: Any) -> Iterator[Any]:
    return (estimator for estimator in _iter_estimators(model) if isinstance(estimator, Pipeline))


def _iter_child_estimators(model: Any) -> Iterator[Any]:
    """Yield the estimators among the parameters of `model`, in lists of steps and grids too."""
    values = list(model.get_params(deep=False).values()) if hasattr(model, "get_params") else []
    while values:
        value = values.pop()
        if isinstance(value, dict):
            values += value.values()
        elif isinstance(value, list | tuple):
            values += value
        elif hasattr(value, "fit") and not inspect.isclass(value):
            yield value


def _flatten_steps(model: Any, prefix: str = "") -> dict[str, Any]:
    """Return the steps of `model` and its nested pipelines, by keyword prefix (`outer__inner__`).

    A `model` that is no pipeline is the only step, under `prefix`.
    """
    if not isinstance(model, Pipeline):
        return {prefix: model} if hasattr(model, "fit") else {}
    steps: dict[str, Any] = {}
    for name, step in model.steps:
        steps |= _flatten_steps(step, f"{prefix}{name}__")
    return steps


def _find_unfrozen_estimator(model: Any, predicate: Callable[[Any], bool]) -> Any:
    """Return the first estimator in `model` that is refitted and satisfies `predicate`, or None."""
    if isinstance(model, FrozenEstimator):
        return None
    if predicate(model):
        return model
    for child in _iter_child_estimators(model):
        if (match := _find_unfrozen_estimator(child, predicate)) is not None:
            return match
    return None


def _is_meta_estimator(estimator: Any) -> bool:
    return any(True for _ in _iter_child_estimators(estimator))


def _is_third_party_wrapper(estimator: Any) -> bool:
    """Return whether `estimator` is a third-party meta-estimator that declares `sample_weight`.

    Such a wrapper is responsible for passing the weights on.
    """
    is_third_party = not estimator.fit.__module__.startswith(("sklearn.", "imblearn."))
    return is_third_party and _has_weight_parameter(estimator) and _is_meta_estimator(estimator)


def _consumes_weights(estimator: Any) -> bool:
    """Return whether `estimator.fit` declares weights, or is supervised and takes `**kwargs`."""
    return _has_weight_parameter(estimator) or (
        _is_supervised(estimator) and _accepts_keyword(estimator.fit, SAMPLE_WEIGHT)
    )


def _has_weight_parameter(estimator: Any) -> bool:
    return SAMPLE_WEIGHT in inspect.signature(estimator.fit).parameters


def _is_supervised(estimator: Any) -> bool:
    """Return whether `estimator` learns from the labels."""
    with suppress(AttributeError):  # it has no tags
        if get_tags(estimator).target_tags.required:
            return True
    # The tags of a univariate selector do not require labels, as its score may be unsupervised.
    is_selector = hasattr(estimator, "score_func")
    return is_selector or (hasattr(estimator, "predict") and not hasattr(estimator, "transform"))


def _accepts_keyword(function: Callable[..., Any], keyword: str) -> bool:
    """Return whether `function` has a parameter named `keyword`, or `**kwargs`."""
    return any(
        parameter.name == keyword or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(function).parameters.values()
    )
