"""The hook through which a caller rounds synthetic values and enforces constraints on them.

It runs inside a sampler, since a later cleaner must see the values that will be written. The
classes here change nothing; `synthesis/` has the subclasses for tables. A matrix of values has a
row for each feature, and then one for the regression target if there is one.
"""

from typing import NamedTuple

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.utils.arrays import FloatArray, IntArray


class VotingGroup(NamedTuple):
    """Categorical features that take their values from one neighbor."""

    voting_columns: list[int]  # the neighbors vote on the combination of these
    dependent_columns: list[int]  # copied from the neighbor that wins


class ClassPostprocessor:
    """The postprocessing of the synthetic rows of one class."""

    @property
    def has_point_masses(self) -> bool:
        """Whether `mask_point_masses` can change a value."""
        return False

    @property
    def needs_base_values(self) -> bool:
        """Whether `finish_values` reads `base_values`. If not, they are not copied for it."""
        return False

    def mask_point_masses(self, values: FloatArray) -> FloatArray:
        """Set to NaN, in place, the `values` that must not be interpolated, and return them."""
        return values

    def finish_values(
        self, values: FloatArray, base_values: FloatArray, base_indices: IntArray
    ) -> None:
        """Make `values` valid for their columns, in place.

        Their base rows are at `base_indices`, and hold `base_values`.
        """


class Postprocessor:
    """The postprocessing of the synthetic rows of one table."""

    def bind_rows(self, source_indices: IntArray) -> Postprocessor:
        """Return the postprocessor for a sampler whose rows stem from these input rows."""
        return self

    def fit_class(self, class_features: FeatureMatrix, label: int) -> ClassPostprocessor:
        """Return the postprocessor of the class `label`, whose rows are `class_features`."""
        return ClassPostprocessor()

    def find_voting_groups(self, features: FeatureMatrix) -> list[VotingGroup]:
        """Return the categorical columns of `features`, grouped as neighbors vote on them."""
        categorical_columns = range(len(features.metric.medians), features.metric.feature_count)
        return [VotingGroup([column], []) for column in categorical_columns]


NO_POSTPROCESSING = Postprocessor()
