"""The base classes of constraints, and the loop that enforces them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from resample_cli.schema.roles.column import NumberColumn
from resample_cli.utils.arrays import BoolArray, FloatArray

type NumberColumns = Mapping[int, NumberColumn]  # by feature index

MAX_SEARCHED_COLUMNS = 600  # the cost of a search is quadratic or cubic in the column count
RELATIVE_TOLERANCE = 1e-6  # of a column's largest magnitude, which allows for float32
EXACT_TOLERANCE = 0.001  # in units of the last decimal place, where train has no float32 error


@dataclass(frozen=True)
class Constraint:
    """A rule between columns. A row that violates it reverts them to its base row's values."""

    feature_indices: Sequence[int]

    def mark_violations(self, values: FloatArray, base_values: FloatArray) -> BoolArray:
        """Return whether each synthetic row in `values` violates the constraint.

        `values` has a row for each feature, and `base_values` holds the base rows in that shape.
        """
        raise NotImplementedError

    def repair_values(self, values: FloatArray, base_values: FloatArray) -> None:
        """Fix `values` in place, if that takes less than reverting them to `base_values`."""


@dataclass(frozen=True)
class Formula(Constraint):
    """A constraint whose first feature, the result, is computed from the others, the operands."""

    tolerance: float  # the rounding error that real rows have, in scaled units of the result

    @property
    def result_index(self) -> int:
        return self.feature_indices[0]

    @property
    def operand_indices(self) -> Sequence[int]:
        return self.feature_indices[1:]

    def compute_result(self, values: FloatArray) -> FloatArray:
        """Return the unrounded result for each synthetic row, from the operands in `values`."""
        raise NotImplementedError

    def mark_violations(self, values: FloatArray, base_values: FloatArray) -> BoolArray:
        """Return whether each result in `values` is over `tolerance` from the computed one."""
        is_violated: BoolArray = (
            np.abs(self.compute_result(values) - values[self.result_index]) > self.tolerance
        )
        return is_violated


def enforce_constraints(
    constraints: Sequence[Constraint], values: FloatArray, base_values: FloatArray
) -> None:
    """Revert to `base_values`, in place, the `values` that violate one of `constraints`.

    Reverting a value can violate another constraint, so this repeats until nothing changes. It
    terminates because a reverted value never changes again.
    """
    has_changed = True
    while has_changed:
        has_changed = False
        for constraint in constraints:
            violating_rows = np.flatnonzero(constraint.mark_violations(values, base_values))
            cells = np.ix_(constraint.feature_indices, violating_rows)
            if len(violating_rows) and not np.array_equal(
                values[cells], base_values[cells], equal_nan=True
            ):
                values[cells] = base_values[cells]
                has_changed = True
