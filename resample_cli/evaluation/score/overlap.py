"""Refuses validation rows that are also being scored."""

import filecmp
import os
from itertools import product

import numpy as np

from resample_cli.exceptions import DataError
from resample_cli.io.table import Table
from resample_cli.messages import Parameter
from resample_cli.metrics.scores import Prediction
from resample_cli.utils.arrays import IntArray

SIGNIFICANCE_LEVEL = 1e-4  # low, since a false positive refuses a valid input


def refuse_shared_files(table: Table, valid_table: Table) -> None:
    """Raise `DataError` if a file of `valid_table` has the same bytes as a file of `table`."""
    for scored_file, valid_file in product(table.input_files, valid_table.input_files):
        paths = scored_file.name, valid_file.name
        if (
            0 < scored_file.rows == valid_file.rows
            and all(map(os.path.isfile, paths))
            and filecmp.cmp(*paths, shallow=False)
        ):
            raise _build_overlap_error(f" ({valid_file.name} equals the input {scored_file.name})")


def refuse_shared_rows(
    table: Table, prediction: Prediction, valid_table: Table, valid_prediction: Prediction
) -> None:
    """Raise `DataError` if an input of `table` or of `valid_table` is contained in the other.

    An input is a file or a frame. Rows are compared by their label and score in the binary
    `prediction` and `valid_prediction`, so that a duplicate is found in any file format.
    """
    pooled = Prediction.from_parts([prediction, valid_prediction])
    score_ranks = np.unique(pooled.probabilities[:, 1], return_inverse=True)[1]
    keys, valid_keys = np.split(2 * score_ranks + pooled.labels, [len(table)])
    if (
        np.array_equal(np.sort(keys), np.sort(valid_keys))
        or _has_duplicated_input(table, keys, valid_keys)
        or _has_duplicated_input(valid_table, valid_keys, keys)
    ):
        raise _build_overlap_error()


def _has_duplicated_input(table: Table, keys: IntArray, other_keys: IntArray) -> bool:
    """Return whether `other_keys` contain all the `keys` of one input of `table`.

    `keys` has one entry per row of `table`. Rounded scores also match by coincidence, so a match
    counts only if it is significant under the null hypothesis that the rows are independent.
    """
    other_counts = np.bincount(other_keys, minlength=keys.max() + 1)
    # The Good-Turing estimate of the probability that an independent row is among `other_keys`.
    match_probability = 1 - np.count_nonzero(other_counts == 1) / (len(other_keys) + 1)
    input_starts = np.cumsum([file.rows for file in table.input_files])[:-1]
    for input_keys in np.split(keys, input_starts):
        unique_keys, counts = np.unique(input_keys, return_counts=True)
        if not len(input_keys) or (counts > other_counts[unique_keys]).any():
            continue
        p_value = match_probability ** len(input_keys)
        if input_keys.tobytes() in other_keys.tobytes():  # in the same order too
            # Repeats of the previous row are no evidence, since both tables may be sorted.
            changed_keys = input_keys[np.diff(input_keys, prepend=-1) != 0]
            order_probability = np.prod(other_counts[changed_keys] / len(other_keys))
            p_value = min(p_value, len(other_keys) * order_probability)
        if p_value * len(table.input_files) < SIGNIFICANCE_LEVEL:  # Bonferroni's correction
            return True
    return False


def _build_overlap_error(detail: str = "") -> DataError:
    return DataError(
        t"{Parameter('valid')} contains predictions that are also being scored{detail}. A "
        t"threshold tuned on them would inflate the metrics. Pass predictions for other rows."
    )
