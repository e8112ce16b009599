"""Out-of-fold class probabilities, from models that saw neither a row nor its group."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from sklearn import config_context
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
lazy from sklearn.linear_model import LogisticRegression

from resample_cli.models.encoding import Encoder, fit_encoder
from resample_cli.models.fitting import predict_all_classes
from resample_cli.models.subsampling import (
    apply_in_blocks,
    compute_max_sample_size,
    sample_by_class,
)
from resample_cli.neighbors.duplicates import find_first_duplicates
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.context import get_context
from resample_cli.runtime.threads import limit_model_threads
from resample_cli.splitting.groups import link_groups
from resample_cli.splitting.splitter import Fold, Splitter
from resample_cli.utils.arrays import FloatArray, IntArray, find_unique

# Strong regularization, as small leaves would fit the wrong labels too.
BOOSTING_PARAMETERS = {
    "max_iter": 60,
    "learning_rate": 0.15,
    "max_leaf_nodes": 16,
    "l2_regularization": 10,
    "max_features": 0.4,
    "early_stopping": False,
}
MAX_BOOSTED_CLASS_COUNT = 8  # boosting grows a tree per class in every iteration
MAX_TREE_FEATURE_COUNT = 250  # a wider table is treated like an embedding
FOREST_TREE_COUNT = 40  # for tables with too many classes for boosting
MAX_TREE_VALUE_COUNT = 2**17  # leaves times classes; it bounds the memory of a tree
SAMPLE_ROWS_PER_NON_MAJORITY_ROW = 10  # more majority rows add little to a fit
MIN_LABEL_SAMPLE_SIZE = 6000  # so that the majority is covered even if the other classes are tiny
MAX_LABEL_SAMPLE_SIZE = 20_000  # it bounds the time of a fit

# A fitted model, as a function from rows to a matrix with a column of probabilities per class.
type Predictor = Callable[[FeatureMatrix], FloatArray]


class FoldModel(NamedTuple):
    """The rows that one model is fitted on, the rows that it predicts, and how to fit it."""

    fit_indices: IntArray
    held_out_indices: IntArray
    fit_model: Callable[[], Predictor]


def estimate_forest_probabilities(
    features: FeatureMatrix,
    labels: IntArray,
    class_count: int,
    fold_count: int,
    tree_count: int,
    splitter: Splitter,
    rng: Generator,
) -> FloatArray:
    """Return each row's class probabilities, from a forest of `tree_count` trees.

    The forest is fitted on the other of `fold_count` folds, which keep the groups of `splitter`
    together. A row whose class those folds lack gets NaN.
    """
    all_indices = np.arange(len(labels))
    thread_count = get_context().thread_count

    def fit_forest(fit_indices: IntArray, seed: int) -> Predictor:
        train = features.take(fit_indices)
        encoder = fit_encoder("one-hot", train)
        forest = RandomForestClassifier(tree_count, n_jobs=thread_count, random_state=seed)
        with limit_model_threads():
            forest.fit(encoder.transform(train), labels[fit_indices])
        forest.n_jobs = None  # threads would add the trees' votes in any order
        return partial(_predict_probabilities, forest, encoder, class_count)

    folds = splitter.with_labels(all_indices, labels).build_folds(
        all_indices, min(fold_count, len(labels)), rng
    )
    fold_models = [
        FoldModel(fit_indices, held_out, partial(fit_forest, fit_indices, int(rng.integers(2**31))))
        for fit_indices, held_out in folds
        if len(fit_indices) and len(held_out)
    ]
    probabilities = np.empty((len(labels), class_count))
    # Full-depth forests are large, so only one is in memory at a time.
    _predict_out_of_fold(
        features, labels, fold_models, probabilities, model_bytes=get_context().budget.total_bytes
    )
    return probabilities


def estimate_label_probabilities(
    features: FeatureMatrix,
    labels: IntArray,
    class_count: int,
    fold_count: int,
    splitter: Splitter,
    rng: Generator,
) -> FloatArray:
    """Return each row's class probabilities, from a model too regularized to learn wrong labels.

    It is fitted on a sample of the other of `fold_count` folds, which keep duplicates and the
    groups of `splitter` together. A row whose class those folds lack gets NaN.
    """
    class_counts = np.bincount(labels)
    non_empty_class_count = int(np.count_nonzero(class_counts))
    non_majority_count = len(labels) - int(class_counts.max())
    sample_size = min(
        max(SAMPLE_ROWS_PER_NON_MAJORITY_ROW * non_majority_count, MIN_LABEL_SAMPLE_SIZE),
        MAX_LABEL_SAMPLE_SIZE,
        compute_max_sample_size(features),
    )

    def fit_model(fit_indices: IntArray, sample_indices: IntArray, seed: int) -> Predictor:
        sample = features.take(sample_indices)
        sample_labels = labels[sample_indices]
        classifier, encoder = _build_regularized_classifier(sample, non_empty_class_count, seed)
        with _limit_threads(sample):
            classifier.fit(encoder.transform(sample), sample_labels)
        sample_counts = np.bincount(sample_labels, minlength=class_count)
        factors = np.bincount(labels[fit_indices], minlength=class_count) / sample_counts.clip(1)
        predict = partial(_predict_probabilities, classifier, encoder, class_count)
        return partial(_predict_with_corrected_priors, predict, factors)

    fold_models = []
    for fit_indices, held_out in _build_folds(features, labels, fold_count, splitter, rng):
        if len(find_unique(labels[fit_indices])) > 1:
            sample_indices = fit_indices[sample_by_class(labels[fit_indices], sample_size, rng)]
            fit = partial(fit_model, fit_indices, sample_indices, int(rng.integers(2**31)))
            fold_models.append(FoldModel(fit_indices, held_out, fit))
    probabilities = np.empty((len(labels), class_count), np.float32)
    _predict_out_of_fold(features, labels, fold_models, probabilities)
    return probabilities


def _predict_out_of_fold(
    features: FeatureMatrix,
    labels: IntArray,
    fold_models: list[FoldModel],
    out: FloatArray,
    model_bytes: int = 1,
) -> None:
    """Fit each of `fold_models`, and write its probabilities for its held-out rows to `out`.

    A row gets NaN if no model holds it out, or if that model did not see its class. `model_bytes`,
    the memory of one model, limits how many are fitted at a time.
    """
    out.fill(np.nan)
    predictors = get_context().map(lambda fold: fold.fit_model(), fold_models, model_bytes)
    for fold, predict in zip(fold_models, predictors, strict=True):
        is_fitted_class = np.bincount(labels[fold.fit_indices], minlength=out.shape[1]) > 0
        indices = fold.held_out_indices[is_fitted_class[labels[fold.held_out_indices]]]
        if len(indices):
            out[indices] = apply_in_blocks(predict, features.take(indices))


def _predict_probabilities(
    classifier: Any, encoder: Encoder, class_count: int, features: FeatureMatrix
) -> FloatArray:
    """Return the probabilities of `classifier` for `features`, in `class_count` columns."""
    with _limit_threads(features), config_context(assume_finite=True):
        inputs = encoder.transform(features)
        return predict_all_classes(classifier, inputs, classifier.classes_, class_count)


def _predict_with_corrected_priors(
    predict: Predictor, factors: FloatArray, features: FeatureMatrix
) -> FloatArray:
    """Return `predict(features)`, with each class multiplied by its factor, and normalized."""
    probabilities = predict(features) * factors
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _build_folds(
    features: FeatureMatrix, labels: IntArray, fold_count: int, splitter: Splitter, rng: Generator
) -> list[Fold]:
    """Return `fold_count` stratified folds that keep duplicates and `splitter`'s groups together.

    Duplicates in different folds would each confirm the other's label.
    """
    group_ids = link_groups(
        [splitter.get_group_ids(np.arange(len(labels))) + 1, find_first_duplicates(features) + 1]
    )
    _, first_indices, group_codes = np.unique(group_ids, return_index=True, return_inverse=True)
    group_count = len(first_indices)
    group_folds = Splitter(labels[first_indices]).build_folds(
        np.arange(group_count), min(fold_count, group_count), rng
    )
    masks = (np.isin(group_codes, held_out) for _, held_out in group_folds)
    return [(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)) for is_held_out in masks]


def _build_regularized_classifier(
    train: FeatureMatrix, class_count: int, seed: int
) -> tuple[Any, Encoder]:
    """Return an unfitted classifier that suits `train` and `class_count`, with its encoder.

    It is linear for embeddings, which trees model poorly; a forest for many classes, which make
    boosting slow; and otherwise boosted trees.
    """
    has_vectors = bool(train.metric.vector_slices)
    if has_vectors or train.metric.feature_count > MAX_TREE_FEATURE_COUNT:
        linear_model = LogisticRegression(alpha=0.1 if has_vectors else 10, max_iter=200)
        return linear_model, fit_encoder("one-hot", train)
    if class_count > MAX_BOOSTED_CLASS_COUNT:
        leaf_count = max(MAX_TREE_VALUE_COUNT // class_count, 2 * class_count)
        forest = RandomForestClassifier(
            FOREST_TREE_COUNT, min_samples_leaf=3, max_leaf_nodes=leaf_count, random_state=seed
        )
        return forest, fit_encoder("standardized", train)
    encoder = fit_encoder("native", train)
    booster = HistGradientBoostingClassifier(
        categorical_features=encoder.is_categorical, random_state=seed, **BOOSTING_PARAMETERS
    )
    if len(train) < 2 * booster.min_samples_leaf:
        # No tree can split, so boosting would spend its iterations on predicting the priors.
        return DummyClassifier(strategy="prior"), encoder
    return booster, encoder


def _limit_threads(features: FeatureMatrix) -> AbstractContextManager[None]:
    """Return the context that limits a model of `features` to one thread."""
    return limit_model_threads(may_use_pandas=bool(len(features.metric.category_counts)))
