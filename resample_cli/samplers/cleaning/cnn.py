"""Condensed nearest neighbors (CNN), and one-sided selection."""

import numpy as np
from numpy.random import Generator

from resample_cli.neighbors.condensing import CondensedSubset
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.search import compute_mean_distances
from resample_cli.samplers.cleaning.tomek import remove_tomek_links
from resample_cli.samplers.result import SamplerResult
from resample_cli.samplers.strategy import SamplingStrategy
from resample_cli.utils.arrays import IntArray


def apply_cnn(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    order: str,
) -> SamplerResult:
    """Keep a subset of the rows on which 1-NN classifies all the others correctly (Hart 1968).

    The subset starts with the classes that are not cleaned, and one random row of each other
    class. Each pass, in `order` ("random" or "boundary"), adds the rows that it misclassifies.
    """
    is_cleaned = strategy.is_cleaned
    cleaned_labels = np.flatnonzero(is_cleaned & (strategy.classes.count_rows(labels) > 0)).tolist()
    is_initial = ~is_cleaned[labels]
    is_initial[[rng.choice(np.flatnonzero(labels == label)) for label in cleaned_labels]] = True
    candidates = np.flatnonzero(~is_initial)
    if order == "random":
        scan_order: IntArray = rng.permutation(candidates)
    else:
        scan_order = _sort_by_boundary_distance(features, labels, candidates)
    subset = CondensedSubset(features, labels, np.flatnonzero(is_initial))
    while subset.add_misclassified_rows(scan_order):
        pass
    return SamplerResult(np.flatnonzero(subset.is_member))


def apply_one_sided_selection(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    order: str,
) -> SamplerResult:
    """Run `remove_tomek_links`, and then `apply_cnn` in `order` (Kubat and Matwin 1997)."""
    kept = remove_tomek_links(features, labels, strategy, rng).kept_indices
    condensed = apply_cnn(features.take(kept), labels[kept], strategy, rng, order=order)
    return SamplerResult(kept[condensed.kept_indices])


def _sort_by_boundary_distance(
    features: FeatureMatrix, labels: IntArray, indices: IntArray
) -> IntArray:
    """Return `indices`, sorted by each row's distance to the nearest row of another class."""
    distances = np.zeros(len(indices))
    for label in np.unique(labels[indices]):
        is_in_class, other_class_indices = labels[indices] == label, np.flatnonzero(labels != label)
        if len(other_class_indices):
            distances[is_in_class] = compute_mean_distances(
                features, indices[is_in_class], other_class_indices, 1
            )
    return indices[np.lexsort((features.tie_break_ranks[indices], distances))]
