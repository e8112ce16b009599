"""The columns of a table as fitted on the train rows, and their encoding as a feature matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from resample_cli.neighbors.distance import DistanceMetric
from resample_cli.neighbors.feature_matrix import FeatureMatrix, ValueStore
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.roles.column import (
    CategoryColumn,
    Column,
    FeatureColumn,
    NumberColumn,
    Role,
    VectorColumn,
    trace_determinants,
)
from resample_cli.utils.arrays import IntArray


@dataclass(frozen=True)
class FeatureSchema:
    """The role and the train statistics of every column except the target.

    A column's table index is its position in the table. Its feature index is its position in
    `feature_columns`: continuous scalars, vector coordinates, discrete columns, then categories.
    """

    columns: list[Column]  # in table order
    train_indices: IntArray  # the input rows on which the columns were fitted
    input_row_count: int
    regression_target: NumberColumn | None = None  # stored after the features; in no distance

    @classmethod
    def from_columns(cls, columns: list[Column], parser: ColumnParser) -> FeatureSchema:
        """Return the schema of `columns`, which were fitted on the rows of `parser`."""
        return cls(columns, parser.fit_indices, len(parser.table))

    def encode_rows(self, row_indices: IntArray) -> FeatureMatrix:
        """Return the features of the input rows at `row_indices`, and any regression target."""
        stored_values = [column.values for column in self.feature_columns]
        if self.regression_target:
            stored_values.append(self.regression_target.values)
        value_store = ValueStore()
        value_store.append_segment(stored_values, self.input_row_count)
        return FeatureMatrix(
            self._build_metric(),
            value_store,
            row_indices,
            continuous_count=len(self.continuous_columns),
            has_target=self.regression_target is not None,
        )

    @cached_property
    def feature_columns(self) -> list[FeatureColumn]:
        """The columns that count in distances, by feature index."""
        return [*self.numeric_columns, *self.categorical_columns]

    @cached_property
    def numeric_columns(self) -> list[NumberColumn]:
        """The continuous columns, then the discrete ones."""
        return [*self.continuous_columns, *self._select_columns(NumberColumn, Role.DISCRETE)]

    @cached_property
    def continuous_columns(self) -> list[NumberColumn]:
        """The continuous scalars, then the coordinates of each vector."""
        coordinates = [*column.coordinates for column, _ in self.vector_columns]
        return [*self.continuous_scalars, *coordinates]

    @cached_property
    def continuous_scalars(self) -> list[NumberColumn]:
        """The continuous columns that are not coordinates of a vector."""
        return self._select_columns(NumberColumn, Role.CONTINUOUS)

    @cached_property
    def vector_columns(self) -> list[tuple[VectorColumn, slice]]:
        """Each vector column, with the feature indices of its coordinates."""
        vectors = []
        start = len(self.continuous_scalars)
        for column in self._select_columns(VectorColumn, Role.VECTOR):
            stop = start + len(column.coordinates)
            vectors.append((column, slice(start, stop)))
            start = stop
        return vectors

    @cached_property
    def categorical_columns(self) -> list[CategoryColumn]:
        return self._select_columns(CategoryColumn, Role.CATEGORY)

    @cached_property
    def passthrough_columns(self) -> list[Column]:
        return self._select_columns(Column, Role.PASSTHROUGH)

    @cached_property
    def scalar_feature_indices(self) -> dict[int, int]:
        """The feature index of each numeric column except vector coordinates, by table index."""
        coordinate_indices = range(len(self.continuous_scalars), len(self.continuous_columns))
        return {
            column.index: feature_index
            for feature_index, column in enumerate(self.numeric_columns)
            if feature_index not in coordinate_indices
        }

    @cached_property
    def root_determinants(self) -> list[int]:
        """For each feature, the table index at the end of its chain of functional dependencies.

        A feature that no other column determines is its own root.
        """
        determinants = {column.index: column.determinant_index for column in self.feature_columns}
        return [
            trace_determinants(column.index, determinants)[-1] for column in self.feature_columns
        ]

    @property
    def decimal_separator(self) -> str:
        """The separator for a column added to a text file: a comma if any column has one."""
        return "," if any(column.decimal_separator == "," for column in self.columns) else "."

    def _build_metric(self) -> DistanceMetric:
        """Return the distance metric that the train statistics of the features define."""
        columns = self.numeric_columns
        vector_slices = [coordinates for _, coordinates in self.vector_columns]
        missing_columns = np.flatnonzero([column.missing_count for column in columns])
        # A missing vector counts once in a distance, through its first coordinate.
        later_coordinates = [*range(vector.start + 1, vector.stop) for vector in vector_slices]
        category_counts = [column.category_count for column in self.categorical_columns]
        scaled_ranges = ((column.high - column.low) / column.scale for column in columns)
        return DistanceMetric(
            medians=np.array([column.median for column in columns]),
            scales=np.array([column.scale for column in columns]),
            missing_columns=missing_columns,
            missing_indicator_columns=np.setdiff1d(
                missing_columns, later_coordinates, assume_unique=True
            ),
            vector_slices=vector_slices,
            category_counts=np.array(category_counts, int),
            extent=max(scaled_ranges, default=1.0),
        )

    def _select_columns[T: Column](self, column_type: type[T], role: Role) -> list[T]:
        """Return the columns that have `role`, typed as `column_type`, in table order."""
        return [
            column
            for column in self.columns
            if column.role is role and isinstance(column, column_type)
        ]
