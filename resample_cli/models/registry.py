"""The named model families, and the construction of a `Model` from a name or an estimator.

This module imports no NumPy, so that `--help` starts quickly.
"""

import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any
lazy from difflib import get_close_matches

lazy from sklearn.base import clone
lazy from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from resample_cli.exceptions import UsageError
from resample_cli.messages import MessageLike, Parameter
from resample_cli.utils.text import quote_text, suggest_names

if TYPE_CHECKING:  # a dataclass field would load a lazy import
    from resample_cli.models.encoding import Encoding

DEFAULT_MODEL = "boosting"
MIN_TYPO_SIMILARITY = 0.85  # difflib's ratio between a known parameter and a probable typo of it
# XGBoost documents these aliases, and has no function that lists them.
XGBOOST_ALIASES = [
    {"n_jobs", "nthread"},
    {"random_state", "seed"},
    {"learning_rate", "eta"},
    {"gamma", "min_split_loss"},
    {"reg_alpha", "alpha"},
    {"reg_lambda", "lambda"},
]


@dataclass(frozen=True)
class ModelFamily:
    """A classifier class, with its default parameters and the facts needed to schedule its fits."""

    class_path: str  # module:Class
    default_parameters: Mapping[str, Any] = field(default_factory=dict)  # passed to the constructor
    encoding: Encoding = "one-hot"
    holds_gil: bool = True  # for much of a fit, so only processes can run fits in parallel
    supports_weighted_sample: bool = False  # a weighted sample trains it nearly as all rows do
    # The approximate time of one fit on one core: a constant, and a term per million values.
    fit_seconds: tuple[float, float] = (0.2, 20.0)

    @property
    def module_name(self) -> str:
        return self.class_path.partition(":")[0]

    @property
    def package_name(self) -> str:
        return self.module_name.partition(".")[0]


# Without an L2 penalty on their leaves, boosted trees diverge on a rare class. Early stopping is
# off because it would validate on resampled rows.
MODEL_FAMILIES = {
    "boosting": ModelFamily(
        "sklearn.ensemble:HistGradientBoostingClassifier",
        {"l2_regularization": 1, "early_stopping": False},
        encoding="binned",
        supports_weighted_sample=True,
        fit_seconds=(0.25, 0.4),
    ),
    "forest": ModelFamily("sklearn.ensemble:RandomForestClassifier"),
    "logistic": ModelFamily(
        "sklearn.linear_model:LogisticRegression",
        {"max_iter": 1000},
        holds_gil=False,
        supports_weighted_sample=True,
        fit_seconds=(0.01, 0.2),
    ),
    "lightgbm": ModelFamily(
        "lightgbm:LGBMClassifier",
        {
            "reg_lambda": 1,
            "min_child_weight": 1,
            "verbose": -1,
            "force_col_wise": True,
            "n_jobs": 1,
        },
        encoding="native",
        holds_gil=False,
        supports_weighted_sample=True,
        fit_seconds=(0.1, 0.4),
    ),
    "xgboost": ModelFamily(
        "xgboost:XGBClassifier",
        {"enable_categorical": True, "n_jobs": 1},
        encoding="native",
        holds_gil=False,
        supports_weighted_sample=True,
        fit_seconds=(0.1, 0.4),
    ),
}


@dataclass(frozen=True)
class Model:
    """A configured estimator, with its display name and its family."""

    name: str
    family: ModelFamily
    estimator: Any  # never fitted: each fit takes a clone

    @property
    def is_forest(self) -> bool:
        """Whether the estimator, or the last step of a pipeline, is a forest."""
        is_pipeline = hasattr(self.estimator, "steps")
        classifier = self.estimator.steps[-1][1] if is_pipeline else self.estimator
        return isinstance(classifier, RandomForestClassifier | ExtraTreesClassifier)


def get_model_family(model: Any) -> ModelFamily:
    """Return the family of `model`: a key of `MODEL_FAMILIES`, `module:Class` or an estimator."""
    if inspect.isclass(model):
        raise UsageError(
            t"{Parameter('model')} takes an instance, not a class. Pass {model.__name__}()."
        )
    if not isinstance(model, str):
        return ModelFamily(f"{type(model).__module__}:{type(model).__name__}")
    if model in MODEL_FAMILIES:
        return MODEL_FAMILIES[model]
    module_name, _, class_name = model.partition(":")
    if not (module_name and class_name):
        raise UsageError(
            t"There is no model {quote_text(model)}. {suggest_names(model, MODEL_FAMILIES)} "
            t"{Parameter('model')} also takes module:Class."
        )
    return ModelFamily(model)


@contextmanager
def allow_local_imports(model: Any) -> Iterator[None]:
    """Add the working directory to `sys.path` within the block, if `model` is `module:Class`."""
    if not isinstance(model, str) or model in MODEL_FAMILIES:
        yield
        return
    directory = os.getcwd()
    sys.path.append(directory)
    try:
        yield
    finally:
        # An earlier entry for the same directory is the caller's, so the last one is removed.
        del sys.path[-1 - sys.path[::-1].index(directory)]


def build_model(model: Any, seed: int, options: Mapping[str, Any]) -> Model:
    """Return `model`, a name or an estimator, as a `Model` with the parameters in `options`.

    Every `random_state` that is still None is set from `seed`, so that scores are reproducible.
    """
    family = get_model_family(model)
    name = model if isinstance(model, str) else family.class_path
    try:
        estimator = _build_estimator(model, family, options)
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(
            t"Cannot create the model {name}: {error}. Check {Parameter('model_options')}."
        ) from error
    if not hasattr(estimator, "predict_proba"):
        raise UsageError(
            t"{Parameter('model', name)} does not predict probabilities. Choose a classifier with "
            t"predict_proba."
        )
    if hasattr(estimator, "get_params"):
        seeds = {
            key: seed % 2**31
            for key, value in estimator.get_params().items()
            if key.endswith("random_state") and value is None
        }
        estimator.set_params(**seeds)
    return Model(name, family, estimator)


def _build_estimator(model: Any, family: ModelFamily, options: Mapping[str, Any]) -> Any:
    """Return a new estimator for `model`, with `options` in place of its parameters."""
    package = family.package_name
    has_aliases = package in ("lightgbm", "xgboost")
    if not isinstance(model, str):
        estimator = clone(model, safe=False)
    elif has_aliases:  # `options` is resolved against the instance's parameters, so is set below
        defaults = dict(family.default_parameters)
        if "force_row_wise" in options:  # LightGBM refuses the two together
            defaults.pop("force_col_wise", None)
        estimator = _import_estimator_class(family)(**defaults)
    else:
        return _import_estimator_class(family)(**{**family.default_parameters, **options})
    if options and has_aliases:
        alias_groups = _list_alias_groups(package)
        known_names = set(type(estimator)().get_params()).union(*alias_groups)
        _reject_unknown_options(package, known_names, options)
        options = _resolve_aliases(options, alias_groups, set(estimator.get_params()))
    if options:
        estimator.set_params(**options)
    return estimator


def _list_alias_groups(package: str) -> list[set[str]]:
    """Return the sets of names that mean one parameter in `package`, lightgbm or xgboost.

    For LightGBM, every parameter is in one of the sets.
    """
    if package == "xgboost":
        return XGBOOST_ALIASES
    # The private `_ConfigAliases` is the only way: it wraps LGBM_DumpParamAliases of the C API, and
    # the Python package has no public wrapper, nor a public handle or path of the shared library.
    aliases = import_module("lightgbm.basic")._ConfigAliases._get_all_param_aliases()
    return list(map(set, aliases.values()))


def _resolve_aliases(
    options: Mapping[str, Any], alias_groups: list[set[str]], parameter_names: set[str]
) -> dict[str, Any]:
    """Return `options` with each key replaced by its aliases in `parameter_names`, if it has any.

    Given two names of one parameter, LightGBM and XGBoost silently use one of them. So an option
    must overwrite the estimator's value under every name that the estimator has for it.
    """
    resolved: dict[str, Any] = {}
    for key, value in options.items():
        aliases = next((group for group in alias_groups if key in group), {key})
        for alias in sorted((aliases & options.keys()) - {key}):
            if options[alias] != value:
                raise UsageError(
                    t"In {Parameter('model_options')}, {key}={value} and {alias}={options[alias]} "
                    t"are aliases of one parameter. Pass only one of them."
                )
        resolved |= dict.fromkeys((aliases & parameter_names) or {key}, value)
    return resolved


def _reject_unknown_options(
    package: str, known_names: set[str], options: Mapping[str, Any]
) -> None:
    """Raise if a key of `options` is not in `known_names`, as `package` would ignore it."""
    for key in options.keys() - known_names:
        # XGBoost has no complete list of its parameters, so only a probable typo is rejected.
        if package == "lightgbm" or get_close_matches(key, known_names, cutoff=MIN_TYPO_SIMILARITY):
            raise UsageError(
                t"Invalid {Parameter('model_options')}: {package} has no parameter "
                t"{quote_text(key)}. {suggest_names(key, known_names)}"
            )


def _import_estimator_class(family: ModelFamily) -> Any:
    """Import and return the class at `family.class_path`."""
    module_name, _, class_name = family.class_path.partition(":")
    try:
        module = import_module(module_name)
    except Exception as error:
        advice: MessageLike = t"Check {Parameter('model')}."
        if isinstance(error, ModuleNotFoundError) and error.name == family.package_name:
            advice = f"Install it with: pip install {family.package_name}"
        raise UsageError(t"Cannot import {module_name} ({error}). {advice}") from error
    estimator_class = getattr(module, class_name, None)
    if not callable(estimator_class):
        class_names = (name for name in dir(module) if name[0].isupper())
        raise UsageError(
            f"{module_name} has no class {quote_text(class_name)}. "
            f"{suggest_names(class_name, class_names)}"
        )
    return estimator_class
