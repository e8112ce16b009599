"""Measures of how unequal the sizes of classes, or the frequencies of labels, are."""

from typing import NamedTuple

import numpy as np

from resample_cli.utils.arrays import BoolArray, IntArray


class ImbalanceRatio(NamedTuple):
    """An imbalance ratio, and the number of classes or labels that it excludes."""

    value: float
    excluded_count: int


def compute_imbalance_ratio(class_counts: IntArray, is_rare: BoolArray) -> ImbalanceRatio:
    """Return the largest of `class_counts` over the smallest.

    Empty classes are excluded. So are those that `is_rare` marks, unless no other class remains.
    """
    is_present = class_counts > 0
    is_included = is_present & ~is_rare
    counts = class_counts[is_included if is_included.any() else is_present]
    return ImbalanceRatio(float(counts.max() / counts.min()), len(class_counts) - len(counts))


def compute_mean_imbalance_ratio(label_counts: IntArray) -> ImbalanceRatio:
    """Return the mean, over the labels that occur, of the largest of `label_counts` over each.

    This is MeanIR for multilabel targets (Charte et al. 2015). It is 1 if no label occurs.
    """
    counts = label_counts[label_counts > 0]
    mean_ratio = float(np.mean(counts.max() / counts)) if len(counts) else 1.0
    return ImbalanceRatio(mean_ratio, len(label_counts) - len(counts))
