"""Every sampler option is a parameter of `Sampler`, which a search can vary."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score

from resample_cli import ResampledClassifier, ResampleError, Sampler
from resample_cli.api.estimator import SAMPLER_KEYWORDS
from resample_cli.samplers.registry import SAMPLER_SPECS

OPTION_KEYWORDS = sorted({name.replace("-", "_") for s in SAMPLER_SPECS for name in s.options})


@pytest.fixture
def data():
    y = np.repeat([0, 1], [240, 60])
    return np.random.default_rng(0).normal(size=(300, 3)) + y[:, None], y


@pytest.mark.parametrize(
    ("sampler", "parameters", "chain"),
    [
        ("borderline-smote", {"m": 5}, "borderline-smote:m=5"),
        ("borderline-smote", {"variant": 2, "k": 3}, "borderline-smote:variant=2,k=3"),
        ("svm-smote", {"out_step": 0.2}, "svm-smote:out-step=0.2"),
        ("rose", {"shrink": 0.1}, "rose:shrink=0.1"),
        ("smote", {"per_row": 2}, "smote:per-row=2"),
        ("random-under", {"max": 80}, "random-under:max=80"),
        ("smote", {"count": {1: 100}}, "smote:count=1=100"),
        ("tomek", {"classes": ["all"]}, "tomek:classes=all"),
        ("smote+enn", {"vote": "all"}, "smote+enn:vote=all"),
    ],
)
def test_a_parameter_equals_the_option_in_the_chain(data, sampler, parameters, chain):
    expected_rows, _ = Sampler(chain).fit_resample(*data)
    assert not np.array_equal(expected_rows, Sampler(sampler).fit_resample(*data)[0])
    for estimator in (Sampler(sampler, **parameters), Sampler(sampler).set_params(**parameters)):
        for copy in (estimator, clone(estimator), pickle.loads(pickle.dumps(estimator))):
            np.testing.assert_array_equal(copy.fit_resample(*data)[0], expected_rows)


@pytest.mark.parametrize("keyword", OPTION_KEYWORDS)
def test_every_option_survives_a_clone(keyword):
    assert clone(Sampler().set_params(**{keyword: 7})).get_params()[keyword] == 7
    assert keyword not in SAMPLER_KEYWORDS  # else the one parameter would have two meanings


def test_an_option_that_is_set_as_an_attribute_survives_a_clone():
    sampler = Sampler("borderline-smote")
    sampler.m = 3
    assert clone(sampler).m == 3


def test_none_restores_the_default(data):
    sampler = Sampler("borderline-smote", m=3).set_params(m=None)
    expected_rows, _ = Sampler("borderline-smote").fit_resample(*data)
    np.testing.assert_array_equal(sampler.fit_resample(*data)[0], expected_rows)


def test_a_search_scores_each_value_like_its_chain(data):
    grid = {"sampler__m": [3, 20], "sampler__sampler": ["borderline-smote", "none"]}
    model = ResampledClassifier(LogisticRegression(), "smote")
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=2).fit(*data)
    expected_scores = [
        cross_val_score(
            ResampledClassifier(LogisticRegression(), chain), *data, scoring="neg_log_loss", cv=2
        ).mean()
        for chain in ("borderline-smote:m=3", "none", "borderline-smote:m=20", "none")
    ]
    assert len(set(expected_scores)) == 3
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected_scores)


def test_the_repr_shows_only_the_options_that_are_set():
    assert repr(Sampler(m=5)) == "Sampler(m=5)"


def test_an_unknown_parameter_is_rejected(data):
    with pytest.raises(ResampleError, match=r"no parameter 'shrnk'.*shrink"):
        clone(Sampler("rose", shrnk=0.1)).fit(*data)
    with pytest.raises(ValueError, match="shrnk"):
        Sampler("rose").set_params(shrnk=0.1)


@pytest.mark.parametrize(
    ("sampler", "parameters", "message"),
    [
        ("borderline-smote", {"m": 0}, "m must be"),
        ("borderline-smote:m=4", {"m": 5}, "m is given twice"),
        ("tomek+enn", {"classes": "all"}, "applies to several steps"),
    ],
)
def test_an_invalid_option_fails_when_fitting(data, sampler, parameters, message):
    estimator = Sampler(sampler, **parameters)
    with pytest.raises(ResampleError, match=message):
        estimator.fit_resample(*data)
