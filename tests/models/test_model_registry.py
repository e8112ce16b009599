"""A model option replaces a default under any of the library's names for that parameter."""

import json

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

from resample_cli.exceptions import UsageError
from resample_cli.models.registry import build_model

LABELS = np.repeat([0, 1], [150, 50])
X = np.random.default_rng(0).normal(size=(200, 3)) + LABELS[:, None]


def fit_booster(model, options):
    return build_model(model, 0, {"n_estimators": 2, **options}).estimator.fit(X, LABELS)


def read_lightgbm_parameters(estimator):
    """Return the parameters that the fitted `estimator` used, by their canonical names."""
    lines = estimator.booster_.model_to_string().splitlines()
    return dict(line[1:-1].split(": ", 1) for line in lines if line.startswith("["))


@pytest.mark.parametrize(
    ("alias", "canonical_name", "value"),
    [
        ("l2_regularization", "lambda_l2", 7),
        ("lambda", "lambda_l2", 7),
        ("min_sum_hessian_per_leaf", "min_sum_hessian_in_leaf", 3),
        ("min_data_per_leaf", "min_data_in_leaf", 4),
        ("shrinkage_rate", "learning_rate", 0.5),
        ("num_thread", "num_threads", 2),
        ("nthread", "num_threads", 2),
        ("verbosity", "verbosity", 0),
        ("random_seed", "seed", 9),
        ("max_bins", "max_bin", 31),
    ],
)
def test_lightgbm_alias_replaces_the_default(alias, canonical_name, value):
    parameters = read_lightgbm_parameters(fit_booster("lightgbm", {alias: value}))
    assert parameters[canonical_name] == str(value)


def test_lightgbm_alias_replaces_the_value_of_an_instance():
    instance = LGBMClassifier(lambda_l2=2, random_seed=5, verbose=-1)
    parameters = read_lightgbm_parameters(fit_booster(instance, {"l2_regularization": 7}))
    assert (parameters["lambda_l2"], parameters["seed"]) == ("7", "5")


@pytest.mark.parametrize("model", ["xgboost", XGBClassifier(reg_lambda=2, reg_alpha=2)])
def test_xgboost_alias_replaces_the_default(model):
    options = {"nthread": 2, "seed": 9, "lambda": 7, "alpha": 3}
    learner = json.loads(fit_booster(model, options).get_booster().save_config())["learner"]
    parameters = learner["generic_param"] | learner["gradient_booster"]["tree_train_param"]
    assert {name: int(parameters[name]) for name in options} == options


@pytest.mark.parametrize("model", ["lightgbm", "xgboost"])
def test_aliases_with_different_values_raise(model):
    with pytest.raises(UsageError, match="are aliases") as raised:
        build_model(model, 0, {"lambda": 2, "reg_lambda": 3})
    assert [parameter.name for parameter in raised.value.parameters] == ["model_options"]
