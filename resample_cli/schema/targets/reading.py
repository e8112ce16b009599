"""Selects the reader of the target from the options and the column's type."""

import pyarrow as pa

from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.targets.labels import Labels, read_labels, renumber_classes
from resample_cli.utils.arrays import IntArray
lazy from resample_cli.schema.targets.label_sets import read_label_sets, refit_rarest_labels
lazy from resample_cli.schema.targets.ranges import read_ranges


def read_target(profile: TableProfile) -> Labels:
    """Return the class of each row of `profile`.

    Percentiles and the rarity of labels are computed on all labeled rows.
    """
    target_index = profile.target_indices[0]
    if profile.options.has_ranges:
        return read_ranges(profile, target_index)
    dtype = profile.table.types[target_index]
    has_list_type = isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    if len(profile.target_indices) > 1 or has_list_type or profile.options.label_separator:
        return read_label_sets(profile)
    return read_labels(profile, target_index)


def refit_classes(profile: TableProfile, labels: Labels, train_indices: IntArray) -> Labels:
    """Return `labels` with percentiles, label rarity and class order from `train_indices` alone.

    The order matters because samplers draw for one class after another.
    """
    if labels.ranges:
        labels = read_ranges(profile, profile.target_indices[0], train_indices)
    elif labels.label_sets:
        labels = refit_rarest_labels(labels, train_indices)
    return renumber_classes(labels, train_indices)
