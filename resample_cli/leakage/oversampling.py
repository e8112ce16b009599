"""Detects input that was already oversampled, so that any split of it leaks."""

import numpy as np

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.search import find_nearest_neighbors
from resample_cli.neighbors.tie_breaking import assign_tie_break_ranks
from resample_cli.runtime.warnings import issue_warning
from resample_cli.utils.arrays import IntArray, subsample_evenly
from resample_cli.utils.text import format_list, quote_text

QUERY_SAMPLE_SIZE = 300  # rows per class, enough to estimate a quartile
MAX_TESTED_CLASSES = 20  # each costs a neighbor search
NEIGHBOR_COUNT = 20  # the distance to the last of these is a row's local scale
MIN_CLASS_SIZE = 2 * NEIGHBOR_COUNT  # in a smaller class, that distance is not local
# A class is suspect below this fraction of the largest spacing. SMOTE's output is below 0.5.
MAX_RELATIVE_SPACING = 0.65


def warn_if_oversampled(
    features: FeatureMatrix,
    labels: IntArray,
    class_names: list[str],
    input_class_counts: IntArray,
) -> None:
    """Warn if the input is exactly balanced, and the rows of a class lie unusually close together.

    `features` and `labels` are the train rows, and `labels` index `class_names`.
    `input_class_counts` are the class sizes before the split.
    """
    is_balanced = np.ptp(input_class_counts) == 0
    if not is_balanced or np.bincount(labels, minlength=len(class_names)).min() < MIN_CLASS_SIZE:
        return
    features = assign_tie_break_ranks(features, labels, 0)
    tested_labels = range(min(len(class_names), MAX_TESTED_CLASSES))
    spacings = np.array(
        [_compute_spacing(features, np.flatnonzero(labels == label)) for label in tested_labels]
    )
    oversampled_labels = np.flatnonzero(spacings < MAX_RELATIVE_SPACING * spacings.max())
    if len(oversampled_labels):
        names = format_list(quote_text(class_names[label]) for label in oversampled_labels)
        issue_warning(
            "already-resampled",
            f"The classes are exactly equal in size, and many rows of class {names} are duplicates "
            "or interpolations of others. If this table was oversampled, every score here is far "
            "too high: compare on the original table.",
        )


def _compute_spacing(features: FeatureMatrix, class_indices: IntArray) -> float:
    """Return the lower quartile of the ratio of the first to the last neighbor distance in a class.

    The ratio is scale-invariant. It is small for many rows of an oversampled class, because
    synthetic rows lie on their base rows or on the segments between them.
    """
    query_indices = subsample_evenly(class_indices, QUERY_SAMPLE_SIZE)
    neighbors = find_nearest_neighbors(features, query_indices, class_indices, NEIGHBOR_COUNT)
    squared_distances = neighbors.squared_distances
    ratios = np.sqrt(squared_distances[:, 0] / squared_distances[:, -1].clip(np.finfo(float).tiny))
    return float(np.quantile(ratios, 0.25))
