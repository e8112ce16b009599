"""Removes the rows whose label is probably wrong."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from resample_cli.messages import Parameter
from resample_cli.models.out_of_fold import (
    estimate_label_probabilities,
)
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.classes import ClassInfo
from resample_cli.samplers.result import LabelIssues, SamplerResult
from resample_cli.samplers.strategy import SamplingStrategy
from resample_cli.splitting.splitter import Splitter
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray
from resample_cli.utils.text import format_list, quote_text

# The anchor points of a class are the rows with its highest probabilities, which are assumed to
# belong to it. Their number is a fraction of the class's size.
ANCHOR_FRACTION = 0.25
MIN_ANCHOR_COUNT = 10
# A label that reaches this fraction of its overall frequency among the anchor points of another
# class indicates overlapping classes, and not label noise.
MIN_OVERLAP_FRACTION = 0.4


def remove_label_errors(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    chance: float,
    limit: float,
    folds: int,
    splitter: Splitter | None = None,
) -> SamplerResult:
    """Remove the rows whose label is wrong with a probability above `chance`.

    A class loses at most the fraction `limit` of its rows. Probabilities are predicted out of
    fold, on `folds` folds that keep the groups of `splitter` whole. Label noise is assumed to
    depend only on the true class (Liu and Tao 2016; Patrini et al. 2017).
    """
    classes, row_count = strategy.classes, len(labels)
    get_context().check_matrix_size(row_count, len(classes), "label-errors")
    class_counts = classes.count_rows(labels)
    probabilities = estimate_label_probabilities(
        features, labels, len(classes), folds, splitter or Splitter(labels), rng
    )
    scored_indices = np.flatnonzero(~np.isnan(probabilities[:, 0]))
    if not len(scored_indices):
        return SamplerResult(np.arange(row_count))
    probabilities, labels = probabilities[scored_indices], labels[scored_indices]
    transitions = estimate_transition_matrix(probabilities, labels)
    lacks_anchors = np.isnan(transitions[:, 0])
    _warn_about_overlap(classes, lacks_anchors & (classes.count_rows(labels) >= MIN_ANCHOR_COUNT))
    transitions = np.nan_to_num(transitions) + np.diag(lacks_anchors)
    error_probabilities, suggested = compute_error_probabilities(probabilities, labels, transitions)
    is_removed = np.zeros(len(labels), bool)
    for label in np.flatnonzero(strategy.is_cleaned).tolist():
        suspected = np.flatnonzero((labels == label) & (error_probabilities > chance))
        most_likely_first = np.lexsort(
            (probabilities[suspected, label], -error_probabilities[suspected])
        )
        max_removed_count = int(limit * class_counts[label])
        is_removed[suspected[most_likely_first[:max_removed_count]]] = True
        if len(suspected) > max_removed_count:
            issue_warning(
                "class-damaged",
                f"Class {quote_text(classes.names[label])} has {len(suspected):,} suspected label "
                f"errors, and loses only the limit of {limit:.0%}.",
            )
    issues = LabelIssues(
        scored_indices[is_removed], error_probabilities[is_removed], suggested[is_removed]
    )
    return replace(SamplerResult.from_removed(row_count, issues.indices), label_issues=issues)


def _warn_about_overlap(classes: ClassInfo, is_overlapping: BoolArray) -> None:
    """Warn that the `classes` marked in `is_overlapping` have no anchor points."""
    if is_overlapping.any():
        names = format_list(
            quote_text(classes.names[label]) for label in np.flatnonzero(is_overlapping)
        )
        issue_warning(
            "fallback",
            t"label-errors finds no rows that are surely of class {names}. Any that it removes "
            t"from there may only be unusual, so review them in {Parameter('removed')}.",
        )


def estimate_transition_matrix(probabilities: FloatArray, labels: IntArray) -> FloatArray:
    """Return the matrix whose entry (i, j) is the fraction of true class i that is labelled j.

    Row i is the distribution of `labels` among the anchor points of class i, by the predicted
    `probabilities`. It is NaN for a class without anchor points.
    """
    class_count = probabilities.shape[1]
    transitions = np.full((class_count, class_count), np.nan)
    label_counts = np.bincount(labels, minlength=class_count)
    for label, label_count in enumerate(label_counts.tolist()):
        if label_count < MIN_ANCHOR_COUNT:
            continue
        anchor_count = max(round(ANCHOR_FRACTION * label_count), MIN_ANCHOR_COUNT)
        anchors = np.argpartition(-probabilities[:, label], anchor_count - 1)[:anchor_count]
        fractions = np.bincount(labels[anchors], minlength=class_count) / anchor_count
        if fractions[label] > 0.5:  # else even its most probable rows are mostly of other classes
            transitions[label] = fractions
    lacks_anchors = np.isnan(transitions[:, 0])
    is_overlap = lacks_anchors & (transitions >= MIN_OVERLAP_FRACTION * label_counts / len(labels))
    transitions[np.diag_indices(class_count)] += transitions.sum(axis=1, where=is_overlap)
    transitions[is_overlap] = 0
    return transitions


def compute_error_probabilities(
    probabilities: FloatArray, labels: IntArray, transitions: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Return the probability that each of `labels` is wrong, and the most likely other class.

    `probabilities` predict the noisy labels, and `transitions` is the matrix of label noise.
    Bayes' rule gives the posterior of the true class.
    """
    posterior = (probabilities @ np.linalg.inv(transitions).astype(probabilities.dtype)).clip(0)
    posterior *= transitions.T.astype(probabilities.dtype)[labels]
    totals = posterior.sum(axis=1)
    posterior[np.arange(len(labels)), labels] = 0
    error_probabilities = np.divide(
        posterior.sum(axis=1), totals, out=np.zeros(len(totals)), where=totals > 0
    )
    return error_probabilities, posterior.argmax(axis=1)
