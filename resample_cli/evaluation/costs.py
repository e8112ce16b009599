"""Reads the cost of misclassifying each row, for `compare` and `score`."""

import numpy as np

from resample_cli.options.threshold import ThresholdObjective
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.split_columns.weights import read_non_negative_column
from resample_cli.utils.arrays import FloatArray, IntArray


def read_error_costs(
    parser: ColumnParser, objective: ThresholdObjective, labels: IntArray, positive: int
) -> FloatArray | None:
    """Return the cost of misclassifying each input row, or None if `objective` has no costs.

    A row whose entry in `labels` is `positive` has the false negative cost, `fn`, and any other has
    the false positive cost, `fp`. Each is a number, or the name of a column that `parser` reads.
    Rows outside `parser.fit_indices` cost 0.
    """
    if objective.cost is None:
        return None
    costs = np.zeros(len(labels))
    is_positive = labels[parser.fit_indices] == positive
    for error_type, cost in objective.cost.items():
        row_indices = parser.fit_indices[is_positive if error_type == "fn" else ~is_positive]
        if isinstance(cost, str):
            advice = f"Or give the cost {error_type} as a number."
            column_index = parser.table.find_column(cost)
            values = read_non_negative_column(parser, column_index, row_indices, "cost", advice)
            costs[row_indices] = values[row_indices]
        else:
            costs[row_indices] = cost
    return costs
