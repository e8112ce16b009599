"""Pilot models: small models that are fitted on a sample, and guide an under-sampler.

Boosted trees find the rows that resemble another class, a forest finds those that a forest would
misclassify, and one tree divides a class into regions of similar rows.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor

from resample_cli.models.encoding import Encoder, NativeEncoder, fit_encoder
from resample_cli.models.subsampling import (
    apply_in_blocks,
    compute_max_sample_size,
    sample_by_class,
)
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.context import get_context
from resample_cli.runtime.threads import limit_model_threads
from resample_cli.splitting.splitter import Splitter
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray, subsample_evenly

# Few iterations with large steps, as a pilot must cost much less than the user's model.
PILOT_PARAMETERS = {
    "max_iter": 30,
    "learning_rate": 0.25,
    "l2_regularization": 1,
    "max_features": 0.4,
    "early_stopping": False,
}
MAX_OTHER_CLASS_SAMPLE_SIZE = 5000  # it bounds the time of a fit
CLASS_ROWS_PER_OTHER_ROW = 3  # in a pilot's sample
MIN_CLASS_SAMPLE_SIZE = 1000  # so that the class is covered even if the other classes are tiny
VALIDATION_FOLD_COUNT = 3  # one of the folds is held out
FALSE_POSITIVE_RATE = 0.1  # at which the recall of a pilot is measured


class PilotEstimate(NamedTuple):
    """What the pilot models predict for the rows of one class, and how reliable they are."""

    probabilities: FloatArray  # per row of the class, that it is of another class
    pilot_recall: float  # a lower bound of the hold-out recall of the other classes


@dataclass(frozen=True)
class _Pilot:
    """A fitted binary classifier of one class against all others."""

    encoder: NativeEncoder
    classifier: Any
    log_odds_offset: float  # it corrects for the class ratio of the sample


def estimate_other_class_probability(
    features: FeatureMatrix,
    labels: IntArray,
    class_indices: IntArray,
    class_totals: FloatArray,
    splitter: Splitter,
    model_count: int,
    max_sample_size: int,
    rng: Generator,
) -> PilotEstimate:
    """Return the probability that each row of one class, `class_indices`, is of another class.

    It is the mean over `model_count` boosted models, each fitted on at most `max_sample_size` rows
    and corrected to the priors in `class_totals`, the total weight of each class. One extra model
    measures hold-out recall, on a split that keeps the groups of `splitter` together.
    """
    label = int(labels[class_indices[0]])
    other_indices = np.flatnonzero(labels != label)
    other_sample_size = min(
        MAX_OTHER_CLASS_SAMPLE_SIZE, max_sample_size // (1 + CLASS_ROWS_PER_OTHER_ROW)
    )
    prior_odds = _compute_other_class_odds(labels, class_totals, label)

    def draw_sample() -> IntArray:
        other_sample = other_indices[sample_by_class(labels[other_indices], other_sample_size, rng)]
        size = max(CLASS_ROWS_PER_OTHER_ROW * len(other_sample), MIN_CLASS_SAMPLE_SIZE)
        size = min(size, max_sample_size, len(class_indices))
        class_sample = rng.choice(class_indices, size, replace=False, shuffle=False)
        return np.union1d(class_sample, other_sample)

    def fit_on_sample(task: tuple[IntArray, int]) -> _Pilot:
        indices, seed = task
        return _fit_pilot(features.take(indices), labels[indices] != label, prior_odds, seed)

    samples = [draw_sample() for _ in range(model_count)]
    fit_indices, validation_indices = _split_validation(labels, label, draw_sample(), splitter, rng)
    if len(fit_indices):
        samples.append(fit_indices)
    tasks = [(indices, int(rng.integers(2**31))) for indices in samples]
    pilots = list(get_context().map(fit_on_sample, tasks))
    probabilities = apply_in_blocks(
        partial(_predict_mean_probability, pilots[:model_count]), features.take(class_indices)
    )
    if not len(validation_indices):
        return PilotEstimate(probabilities, pilot_recall=0)
    scores = _predict_mean_probability(pilots[model_count:], features.take(validation_indices))
    recall = _compute_recall_lower_bound(scores, labels[validation_indices] != label)
    return PilotEstimate(probabilities, recall)


def _compute_other_class_odds(labels: IntArray, class_totals: FloatArray, label: int) -> float:
    """Return the prior odds against the class `label`, by the total weights `class_totals`.

    If a class of `labels` has a total weight of 0, row counts are used instead.
    """
    class_counts = np.bincount(labels, minlength=len(class_totals))
    totals = class_totals if class_totals.all(where=class_counts > 0) else class_counts
    return float((totals.sum() - totals[label]) / totals[label])


def _split_validation(
    labels: IntArray, label: int, sample_indices: IntArray, splitter: Splitter, rng: Generator
) -> tuple[IntArray, IntArray]:
    """Split `sample_indices` into fit and validation indices, with no group of `splitter` in both.

    Both are empty unless each has rows of the class `label` and rows of other classes.
    """
    is_other_class = (labels[sample_indices] != label).astype(int)
    folds = splitter.with_labels(sample_indices, is_other_class).build_folds(
        np.arange(len(sample_indices)), VALIDATION_FOLD_COUNT, rng
    )
    fit, validation = folds[-1]
    if all(0 < is_other_class[partition].sum() < len(partition) for partition in (fit, validation)):
        return sample_indices[fit], sample_indices[validation]
    return sample_indices[:0], sample_indices[:0]


def _compute_recall_lower_bound(scores: FloatArray, is_positive: BoolArray) -> float:
    """Return the recall of `scores` at `FALSE_POSITIVE_RATE`, minus two standard errors.

    The margin keeps a few positives that score high at random from counting as recall.
    """
    threshold = np.quantile(scores[~is_positive], 1 - FALSE_POSITIVE_RATE)
    # Laplace's rule of succession adds one success and one failure.
    trial_count = is_positive.sum() + 2
    recall = ((scores[is_positive] > threshold).sum() + 1) / trial_count
    return float(recall - 2 * np.sqrt(recall * (1 - recall) / trial_count))


def _fit_pilot(
    sample: FeatureMatrix, is_other_class: BoolArray, prior_odds: float, seed: int
) -> _Pilot:
    """Return a pilot that predicts `is_other_class` from `sample`, corrected to `prior_odds`."""
    encoder = fit_encoder("native", sample)
    classifier = HistGradientBoostingClassifier(
        categorical_features=encoder.is_categorical, random_state=seed, **PILOT_PARAMETERS
    )
    with limit_model_threads(may_use_pandas=bool(encoder.is_categorical.any())):
        classifier.fit(encoder.transform(sample), is_other_class)
    log_odds_offset = np.log(prior_odds * (~is_other_class).sum() / is_other_class.sum())
    return _Pilot(encoder, classifier, float(log_odds_offset))


def _predict_mean_probability(pilots: list[_Pilot], features: FeatureMatrix) -> FloatArray:
    """Return the mean probability over `pilots` that each row of `features` is of another class."""
    values = features.load_values()
    total = np.zeros(len(features))
    has_categories = bool(pilots[0].encoder.is_categorical.any())
    with limit_model_threads(may_use_pandas=has_categories), config_context(assume_finite=True):
        for pilot in pilots:
            log_odds = pilot.classifier.decision_function(pilot.encoder.transform_values(values))
            total += expit(log_odds + pilot.log_odds_offset)
    return total / len(pilots)


SUB_FOREST_COUNT = 4  # they are fitted in parallel
TREES_PER_SUB_FOREST = 5  # the error rates only weight a random draw, so few trees suffice
MAX_FOREST_SAMPLE_SIZE = 50_000  # it bounds the time of a fit
# The time and size of a tree grow with its class count. So each sub-forest merges the classes into
# a few random groups, and predicts only the group.
MAX_CLASS_GROUP_COUNT = 8


class _SubForest(NamedTuple):
    """A forest that predicts a row's class group, and the group of each class."""

    forest: Any
    group_by_class: IntArray


def estimate_forest_error_rates(
    features: FeatureMatrix,
    labels: IntArray,
    class_count: int,
    fit_indices: IntArray,
    query_indices: IntArray,
    rng: Generator,
) -> FloatArray:
    """Return, for each of `query_indices`, the fraction of trees that misclassify the row.

    The trees are fitted on a sample of the `features` and `labels` at `fit_indices`.
    """
    sample_size = min(MAX_FOREST_SAMPLE_SIZE, compute_max_sample_size(features))
    sample_indices = fit_indices[sample_by_class(labels[fit_indices], sample_size, rng)]
    sample = features.take(sample_indices)
    sample_labels = labels[sample_indices]
    encoder = fit_encoder("standardized", sample)
    inputs = encoder.transform(sample)

    def fit_sub_forest(seed: int) -> _SubForest:
        shuffled_classes = np.random.default_rng(seed).permutation(class_count)
        group_by_class = shuffled_classes % MAX_CLASS_GROUP_COUNT
        forest = RandomForestClassifier(TREES_PER_SUB_FOREST, random_state=seed)
        with limit_model_threads():
            forest.fit(inputs, group_by_class[sample_labels])
        return _SubForest(forest, group_by_class)

    seeds = rng.integers(2**31, size=SUB_FOREST_COUNT).tolist()
    sub_forests = list(get_context().map(fit_sub_forest, seeds))
    return apply_in_blocks(
        partial(_compute_error_rates, sub_forests, encoder),
        features.take(query_indices),
        labels[query_indices],
    )


def _compute_error_rates(
    sub_forests: list[_SubForest], encoder: Encoder, features: FeatureMatrix, labels: IntArray
) -> FloatArray:
    """Return each row's probability of a wrong class group, averaged over `sub_forests`."""
    inputs = encoder.transform(features)
    correct_total = np.zeros(len(features))
    with limit_model_threads():
        for forest, group_by_class in sub_forests:
            is_true_group = forest.classes_ == group_by_class[labels][:, None]
            correct_total += (forest.predict_proba(inputs) * is_true_group).sum(axis=1)
    return (1 - correct_total / len(sub_forests)).clip(0)


MAX_REGION_FEATURE_COUNT = 64  # enough to locate a row, and it bounds the cost on wide tables
REGION_COMPONENT_COUNT = 8  # the tree's time grows with its number of outputs


def assign_regions(features: FeatureMatrix, sample_indices: IntArray, rng: Generator) -> IntArray:
    """Return a region code for each row of `features`. Close codes mean similar rows.

    The regions are the leaves of a regression tree that is fitted on `sample_indices`, and
    predicts the principal components of the features' ranks.
    """
    all_columns = np.arange(features.metric.feature_count)
    columns = subsample_evenly(all_columns, MAX_REGION_FEATURE_COUNT).tolist()
    sample = features.take(sample_indices)
    encoder = fit_encoder("standardized", sample, columns)
    inputs = encoder.transform(sample)
    ranks = rankdata(np.nan_to_num(inputs, nan=np.inf), axis=0)
    ranks -= ranks.mean(axis=0)
    principal_axes = np.linalg.eigh(ranks.T @ ranks).eigenvectors[:, -REGION_COMPONENT_COUNT:]
    seed = int(rng.integers(2**31))
    tree = DecisionTreeRegressor(max_features="sqrt", min_samples_leaf=2, random_state=seed)
    with limit_model_threads():
        tree.fit(inputs, ranks @ principal_axes)
    return apply_in_blocks(partial(_find_leaves, tree, encoder), features).astype(np.int64)


def _find_leaves(tree: Any, encoder: Encoder, features: FeatureMatrix) -> IntArray:
    """Return the index of the leaf of `tree` that each row of `features` falls in."""
    with limit_model_threads():
        leaf_indices: IntArray = tree.apply(encoder.transform(features))
    return leaf_indices
