"""Exports the out-of-fold probabilities of a comparison as a table that `score` can read."""

import numpy as np
import pyarrow as pa

from resample_cli.evaluation.compare.comparison import CandidateSummary, Comparison
from resample_cli.metrics.scores import Prediction
from resample_cli.options.table import WEIGHT_COLUMN_NAME
from resample_cli.utils.arrays import build_string_array, to_arrow


def build_predictions_table(comparison: Comparison) -> pa.Table:
    """Return a table with a row for each finalist of `comparison` and each held-out row.

    It covers the first repeat of the folds, or every bootstrap draw. The baseline comes first.
    """
    positions = comparison.fold_positions
    if comparison.options.bootstrap:
        fold_numbers = [draw_index + 1 for draw_index, _ in positions]
    else:
        first_repeat = positions[0][0]
        fold_numbers = [index + 1 for repeat, index in positions if repeat == first_repeat]
    finalists = [summary for summary in comparison.summaries if summary.is_finalist]
    finalists.sort(key=lambda summary: summary is not comparison.baseline)
    return pa.concat_tables(
        [_build_candidate_table(comparison, summary, fold_numbers) for summary in finalists]
    )


def _build_candidate_table(
    comparison: Comparison, summary: CandidateSummary, fold_numbers: list[int]
) -> pa.Table:
    """Return the predictions of `summary` on its first folds, `fold_numbers`, in input order."""
    dataset = comparison.dataset
    class_names = dataset.labels.names
    positive = comparison.scorer.positive
    predictions = [result.prediction for result in summary.state.fold_results[: len(fold_numbers)]]
    fold_sizes = [len(prediction.row_indices) for prediction in predictions]
    pooled = Prediction.from_parts(predictions)
    row_count = len(pooled.row_indices)
    columns = {
        "sampler": _repeat_string(summary.name, row_count),
        "row": to_arrow(dataset.table.compute_row_numbers(pooled.row_indices)),
        "fold": to_arrow(np.repeat(fold_numbers, fold_sizes)),
        "label": build_string_array(class_names).take(to_arrow(pooled.labels)),
    }
    if positive is None:
        for label, name in enumerate(class_names):
            columns[f"probability_{name}"] = to_arrow(pooled.probabilities[:, label])
    else:
        columns["probability"] = to_arrow(pooled.probabilities[:, positive])
    # With these columns, `score` uses the same weights, groups and positive class as `compare`.
    if dataset.weights is not None:
        columns[WEIGHT_COLUMN_NAME] = to_arrow(pooled.weights)
    if dataset.grouping.column_indices:
        columns["group"] = to_arrow(dataset.splitter.get_group_ids(pooled.row_indices) + 1)
    if positive is not None and (comparison.options.positive or dataset.labels.rare_range):
        columns["positive"] = _repeat_string(class_names[positive], row_count)
    return pa.table(columns).take(to_arrow(np.argsort(pooled.row_indices, kind="stable")))


def _repeat_string(value: str, count: int) -> pa.Array:
    return pa.repeat(build_string_array([value])[0], count)
