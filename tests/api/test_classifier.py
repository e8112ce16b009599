"""`ResampledClassifier` passes sample weights to every part of its model, or raises."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC, NuSVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import make_blobs, run_compare, run_sampler

from resample_cli import ResampledClassifier, ResampleError, Sampler

FRAME = make_blobs((2000, 50))
X = FRAME.drop(columns="y")
Y = FRAME["y"]


def test_weights_are_returned_separately_from_the_train_columns():
    result = run_sampler(FRAME, "weighted-under")
    sampler = Sampler("weighted-under", add_weight=True)
    rows, _ = sampler.fit_resample(X, Y)
    assert list(result.train.columns) == list(FRAME.columns)
    assert rows.equals(result.train.drop(columns="y"))
    assert sampler.sample_weight_.tolist() == result.weights.tolist()
    assert result.weights.index.equals(result.train.index)
    assert run_sampler(FRAME, "smote").weights is None


@pytest.mark.parametrize("input_weights", [None, 1 + np.arange(len(Y)) % 3])
@pytest.mark.parametrize("sampler", ["weighted-under", "smote"])
def test_classifier_fits_on_the_resampled_rows_and_weights(sampler, input_weights):
    if input_weights is None:
        result = run_sampler(FRAME, sampler)
    else:
        result = run_sampler(FRAME.assign(w=input_weights), sampler, weight="w")
    expected = LogisticRegression().fit(result.train[X.columns], result.train["y"], result.weights)
    fitted = ResampledClassifier(LogisticRegression(), sampler).fit(
        X, Y, sample_weight=input_weights
    )
    assert np.allclose(fitted.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("chain", ["weighted-under", "enn+weighted-under"])
def test_weighting_sampler_requires_add_weight(chain):
    with pytest.raises(ResampleError, match="add_weight=True"):
        Sampler(chain).fit_resample(X, Y)


def prepend_scaler(model):
    return make_pipeline(StandardScaler(), model)


class UnroutedClassifier:
    """A classifier without scikit-learn's tags or metadata routing."""

    def get_params(self, deep=True):
        return {}

    def fit(self, X, y, **fit_params):
        self.rate_ = np.average(y, weights=fit_params.get("sample_weight"))
        self.classes_ = [0, 1]
        return self

    def predict(self, X):
        return np.zeros(len(X))

    def predict_proba(self, X):
        return np.tile([1 - self.rate_, self.rate_], (len(X), 1))


class UnroutedTransformer(TransformerMixin):
    """An identity transformer that accepts any fit parameter, without metadata routing."""

    def get_params(self, deep=True):
        return {}

    def fit(self, X, y=None, **fit_params):
        return self

    def transform(self, X):
        return X


class CustomWrapper(ClassifierMixin, BaseEstimator):
    """A user-defined meta-estimator that forwards `sample_weight` itself."""

    def __init__(self, pipeline):
        self.pipeline = pipeline

    def fit(self, X, y, sample_weight=None):
        self.pipeline.fit(X, y, logisticregression__sample_weight=sample_weight)
        self.classes_ = self.pipeline.classes_
        return self

    def predict_proba(self, X):
        return self.pipeline.predict_proba(X)


@pytest.mark.parametrize(
    "model",
    [
        prepend_scaler(LogisticRegression()),
        GridSearchCV(LogisticRegression(), {"tol": [1e-4]}, cv=2),
        GridSearchCV(prepend_scaler(LogisticRegression()), {}, cv=2, scoring="neg_log_loss"),
        CalibratedClassifierCV(),
        CalibratedClassifierCV(prepend_scaler(LogisticRegression())),
        CalibratedClassifierCV(AdaBoostClassifier(n_estimators=5)),
        prepend_scaler(CalibratedClassifierCV(AdaBoostClassifier(n_estimators=5))),
        CalibratedClassifierCV(FrozenEstimator(KNeighborsClassifier(50).fit(X, Y))),
        BaggingClassifier(prepend_scaler(LogisticRegression()), max_samples=2000, random_state=0),
        StackingClassifier([("linear", prepend_scaler(LogisticRegression()))]),
        prepend_scaler(HistGradientBoostingClassifier(max_iter=20, l2_regularization=1)),
        make_pipeline(UnroutedTransformer(), CustomWrapper(prepend_scaler(LogisticRegression()))),
        make_pipeline(PCA(), StandardScaler(), LogisticRegression()),
    ],
    ids=lambda model: " ".join(re.findall(r"(\w+)\(", repr(model))),
)
def test_weights_reach_every_part_of_a_model(model):
    rate = ResampledClassifier(model).fit(X, Y).predict_proba(X)[:, 1].mean()
    assert rate == pytest.approx(Y.mean(), rel=0.25)  # without weights it is two to four times that


def test_step_without_metadata_routing_receives_the_weights():
    model = ResampledClassifier(prepend_scaler(UnroutedClassifier())).fit(X, Y).model_
    assert model[-1].rate_ == pytest.approx(Y.mean(), rel=0.1)
    assert model[0].mean_ == pytest.approx(X.mean(), abs=0.1)


def test_search_scores_with_the_weights():
    search = GridSearchCV(prepend_scaler(DummyClassifier()), {}, cv=2, scoring="accuracy")
    best_score = ResampledClassifier(search).fit(X, Y).model_.best_score_
    assert best_score == pytest.approx(1 - Y.mean(), abs=0.01)


@pytest.mark.parametrize(
    "model", ["ensemble:BaggingClassifier", "calibration:CalibratedClassifierCV"]
)
def test_compare_accepts_a_meta_estimator_with_its_default_estimator(model):
    report = run_compare(FRAME, ["weighted-under"], f"sklearn.{model}", folds=2, jobs=1)
    assert (len(report["results"]), report["failed"]) == (3, [])


class RecordingClassifier(LogisticRegression):
    def fit(self, X, y, sample_weight=None, eval_set=None, groups=None):
        self.fit_arguments_ = X, eval_set, groups
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("sampler", ["weighted-under", "random-under"])
@pytest.mark.parametrize("prefix", ["", "recordingclassifier__"])
def test_per_row_fit_parameters_are_resampled_and_validation_data_is_not(sampler, prefix):
    model = RecordingClassifier()
    if prefix:
        model = GridSearchCV(make_pipeline(FunctionTransformer(), model), {}, cv=2)
    fit_params = {f"{prefix}eval_set": X, f"{prefix}groups": X["x0"].to_numpy()}
    fitted = ResampledClassifier(model, sampler).fit(X, Y, **fit_params).model_
    rows, eval_set, groups = (fitted.best_estimator_[-1] if prefix else fitted).fit_arguments_
    assert eval_set is X
    assert groups.tolist() == rows["x0"].tolist()


@parametrize_with_checks(
    [ResampledClassifier(LogisticRegression()), Sampler(), Sampler(infer_roles=False)]
)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        check(estimator)


def test_classifier_supports_grid_search_and_cross_validation():
    model = ResampledClassifier(LogisticRegression())
    grid = {"sampler__share": [0.2], "model__alpha": [1e9, 1]}
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=2, error_score="raise").fit(X, Y)
    assert search.best_params_["model__alpha"] == 1
    assert len(search.best_estimator_.sampler_.sample_weight_) == 450
    svm = ResampledClassifier(LinearSVC())
    assert not hasattr(svm, "predict_proba")
    assert cross_val_score(svm, X, Y.map({0: "a", 1: "b"}), scoring="roc_auc", cv=2).min() > 0.8


def test_input_sample_weight_column_gets_the_new_weights():
    result = run_sampler(FRAME.assign(sample_weight=2), "weighted-under", weight="sample_weight")
    assert result.train["sample_weight"].equals(result.weights)


@pytest.mark.parametrize(
    ("model", "expected_pattern"),
    [
        (KNeighborsClassifier(), "KNeighborsClassifier takes no sample_weight"),
        (CalibratedClassifierCV(KNeighborsClassifier()), "KNeighborsClassifier takes no"),
        (make_pipeline(SelectKBest(k=1), LogisticRegression()), "SelectKBest takes no"),
        (
            GridSearchCV(prepend_scaler(LinearSVC()), {"linearsvc": [KNeighborsClassifier()]}),
            "KNeighborsClassifier takes no",
        ),
        (
            BaggingClassifier(prepend_scaler(KNeighborsClassifier())),
            "KNeighborsClassifier takes no",
        ),
        (GridSearchCV(LinearSVC(), {}, scoring=lambda *_: 0), "unlike make_scorer's"),
        (
            GridSearchCV(make_pipeline(UnroutedTransformer(), LinearSVC()), {}),
            "cannot pass sample_weight on",
        ),
        (
            CalibratedClassifierCV(prepend_scaler(AdaBoostClassifier())),
            "cannot pass sample_weight on",
        ),
    ],
)
def test_model_with_a_component_that_ignores_weights_is_refused(model, expected_pattern):
    with pytest.raises(ResampleError, match=expected_pattern):
        ResampledClassifier(model).fit(X, Y)


STEP_WEIGHTS = 1.0 + np.arange(len(Y)) % 3


def fit_on_weight_product(model, fitted):
    """Fit `model` directly on the rows of `fitted`, with sampler weights times `STEP_WEIGHTS`."""
    indices = fitted.sampler_.sample_indices_
    weights = fitted.sampler_.sample_weight_
    product = STEP_WEIGHTS[indices] * (1 if weights is None else weights)
    return model.fit(X.iloc[indices], Y.iloc[indices], sample_weight=product)


@pytest.mark.parametrize("enable_routing", [False, True])
@pytest.mark.parametrize("sampler", ["weighted-under", Sampler("random-under", add_weight=True)])
@pytest.mark.parametrize(
    "step",
    [
        LogisticRegression(),
        AdaBoostClassifier(n_estimators=5, random_state=0),  # it cannot route
        CalibratedClassifierCV(LogisticRegression(), cv=2),
        GridSearchCV(LogisticRegression(), {}, cv=2, scoring="neg_log_loss"),
        BaggingClassifier(LogisticRegression(), 2, max_samples=500, random_state=0),
        StackingClassifier([("linear", LogisticRegression())], cv=2),
    ],
    ids=lambda step: type(step).__name__,
)
def test_step_weights_multiply_sampler_weights(step, sampler, enable_routing):
    classifier = ResampledClassifier(Pipeline([("model", step)]), sampler)
    with config_context(enable_metadata_routing=enable_routing):
        classifier.fit(X, Y, model__sample_weight=STEP_WEIGHTS)
    expected = fit_on_weight_product(clone(step), classifier)
    assert np.allclose(classifier.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("sampler", ["weighted-under", "random-under"])
@pytest.mark.parametrize("convert", [list, pd.Series])
def test_weights_of_a_nested_step_apply_to_that_step_only(sampler, convert):
    inner = Pipeline([("val", DummyClassifier())])  # named like a validation parameter
    model = Pipeline([("scaler", StandardScaler()), ("inner", inner)])
    classifier = ResampledClassifier(model, sampler)
    classifier.fit(X, Y, inner__val__sample_weight=convert(STEP_WEIGHTS))
    expected = fit_on_weight_product(DummyClassifier(), classifier)
    assert np.allclose(classifier.predict_proba(X), expected.predict_proba(X))
    scaler_weights = classifier.sampler_.sample_weight_
    rows = X.iloc[classifier.sampler_.sample_indices_]
    assert classifier.model_[0].mean_ == pytest.approx(np.average(rows, 0, scaler_weights))


@pytest.mark.parametrize("wrap", [make_pipeline, lambda step: step], ids=["pipeline", "bare"])
def test_step_weights_under_a_requested_alias_multiply_sampler_weights(wrap):
    with config_context(enable_metadata_routing=True):
        step = LogisticRegression().set_fit_request(sample_weight="exposure")
        classifier = ResampledClassifier(wrap(step)).fit(X, Y, exposure=STEP_WEIGHTS)
    expected = fit_on_weight_product(LogisticRegression(), classifier)
    assert np.allclose(classifier.predict_proba(X), expected.predict_proba(X))


def test_step_weights_that_cannot_reach_an_ensembles_pipeline_are_refused():
    model = Pipeline([("model", BaggingClassifier(prepend_scaler(LogisticRegression())))])
    with pytest.raises(ResampleError, match="Pass the weights as sample_weight="):
        ResampledClassifier(model).fit(X, Y, model__sample_weight=STEP_WEIGHTS)


def test_step_weights_of_none_keep_sampler_weights():
    classifier = ResampledClassifier(Pipeline([("model", LogisticRegression())]))
    expected = classifier.fit(X, Y).predict_proba(X)
    assert np.allclose(classifier.fit(X, Y, model__sample_weight=None).predict_proba(X), expected)


@pytest.mark.parametrize("sample_weight", [None, STEP_WEIGHTS])
@pytest.mark.parametrize("sampler", ["random-under", "smote+enn", "hard-under"])
@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(),
        TunedThresholdClassifierCV(LogisticRegression()),
        prepend_scaler(CalibratedClassifierCV()),
        CustomWrapper(prepend_scaler(CalibratedClassifierCV())),
        GridSearchCV(prepend_scaler(LinearSVC()), {"linearsvc": [CalibratedClassifierCV()]}),
    ],
)
def test_calibrator_on_resampled_priors_is_refused(model, sampler, sample_weight):
    with pytest.raises(ResampleError, match=r"outside: \w+CV\(ResampledClassifier\("):
        ResampledClassifier(model, sampler).fit(X, Y, sample_weight)


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(ResampledClassifier(LogisticRegression(), "random-under")),
        ResampledClassifier(CalibratedClassifierCV(), Sampler("smote", add_weight=True)),
        ResampledClassifier(CalibratedClassifierCV(), "none"),
        ResampledClassifier(FrozenEstimator(CalibratedClassifierCV().fit(X, Y)), "random-under"),
    ],
)
def test_calibrator_on_real_priors_predicts_the_observed_rate(model):
    assert model.fit(X, Y).predict_proba(X)[:, 1].mean() == pytest.approx(Y.mean(), rel=0.25)


def test_threshold_is_tuned_with_sampler_weights():
    tuner = TunedThresholdClassifierCV(LogisticRegression(), scoring="accuracy", cv=2)
    classifier = ResampledClassifier(tuner, Sampler("random-over", add_weight=True)).fit(X, Y)
    assert classifier.predict(X).mean() < 2 * Y.mean()  # unweighted, a fifth would be positive


def test_predict_log_proba_is_available_if_the_model_has_it():
    classifier = ResampledClassifier(LogisticRegression()).fit(X, Y)
    assert np.allclose(np.exp(classifier.predict_log_proba(X)), classifier.predict_proba(X))
    assert not hasattr(ResampledClassifier(LinearSVC()), "predict_log_proba")


@pytest.mark.parametrize("sampler", ["weighted-under", Sampler("random-under", add_weight=True)])
@pytest.mark.parametrize("model", [SVC(probability=True), prepend_scaler(NuSVC(probability=True))])
def test_svm_that_calibrates_without_sampler_weights_is_refused(model, sampler):
    with pytest.raises(ResampleError, match=r"SVC\(probability=True\) calibrates without"):
        ResampledClassifier(model, sampler).fit(X, Y)


def test_weighted_svm_with_outer_calibrator_predicts_the_observed_rate():
    model = CalibratedClassifierCV(ResampledClassifier(SVC(), "weighted-under"), cv=2).fit(X, Y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(Y.mean(), rel=0.25)
