"""Applies the synthesis rules of a table to the values that a sampler generates."""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.sparse.csgraph import connected_components

from resample_cli.messages import Parameter
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.postprocessor import ClassPostprocessor, Postprocessor, VotingGroup
from resample_cli.schema.feature_schema import FeatureSchema
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.roles.column import gather_scaled_values
from resample_cli.schema.roles.thresholds import MAX_DISCRETE_VALUES
from resample_cli.synthesis.constraints.base import enforce_constraints
from resample_cli.synthesis.number_format import NumberFormat
from resample_cli.synthesis.quantization import QUANTIZER_SAMPLE_SIZE, find_point_masses
from resample_cli.synthesis.rules import RegressionTarget, SynthesisRules, TargetFinisher
from resample_cli.utils.arrays import (
    CACHE_BLOCK_SIZE,
    FloatArray,
    IntArray,
    find_unique,
    iter_runs,
    subsample_evenly,
)
from resample_cli.utils.text import format_list, quote_text

# The sample in which binary columns are compared. It can only join more of them than all rows.
MAX_BINARY_CELLS = 2**22


@dataclass(frozen=True)
class TablePostprocessor(Postprocessor):
    """Rounds, quantizes and constrains synthetic values, as fitted on the train rows."""

    rules: SynthesisRules
    regression_target: RegressionTarget | None
    source_indices: IntArray  # the input row of each row that the sampler is given

    @classmethod
    def from_schema(
        cls, schema: FeatureSchema, parser: ColumnParser, labels: IntArray
    ) -> TablePostprocessor:
        """Return the postprocessor for the train rows of `schema`, whose cells `parser` reads.

        `labels` holds the class of each input row. No rule is fitted until it is used.
        """
        target_column = schema.regression_target
        target = RegressionTarget(target_column, parser, labels) if target_column else None
        return cls(SynthesisRules(schema, parser), target, schema.train_indices)

    @property
    def number_formats(self) -> list[NumberFormat]:
        """The format of each of the schema's `continuous_scalars`."""
        return self.rules.number_formats

    def describe_synthesis_rules(self) -> dict[int, str]:
        """Return, by table index, how each continuous column gets its synthetic values."""
        return self.rules.describe_columns()

    def bind_rows(self, source_indices: IntArray) -> TablePostprocessor:
        """Return a copy, with the same rules, for rows that stem from `source_indices`."""
        return replace(self, source_indices=source_indices)

    def fit_class(self, class_features: FeatureMatrix, label: int) -> TableClassPostprocessor:
        """Return the postprocessor of the class `label`, whose rows are `class_features`."""
        schema = self.rules.schema
        if not schema.continuous_columns:
            _warn_about_copied_dependents(schema)
        columns = schema.continuous_scalars
        sample_indices = subsample_evenly(np.arange(len(class_features)), QUANTIZER_SAMPLE_SIZE)
        sample = class_features.take(sample_indices).load_values(range(len(columns)))
        point_masses = {
            feature_index: values
            for feature_index, values in find_point_masses(sample).items()
            if not columns[feature_index].is_forced
        }
        lows, highs = _compute_clip_bounds(schema, point_masses)
        target = self.regression_target
        return TableClassPostprocessor(
            rules=self.rules,
            number_formats=self.number_formats,
            point_masses=point_masses,
            lows=lows,
            highs=highs,
            source_indices=self.source_indices,
            finish_target=target.build_finisher(label) if target else None,
        )

    def find_voting_groups(self, features: FeatureMatrix) -> list[VotingGroup]:
        """Return the categorical columns of `features`, grouped as neighbors vote on them.

        Binary columns that exclude each other, as one-hot columns do, form one group. A column
        with a determinant is not voted on: it comes from the same row as that determinant. Nor is
        a constrained column, which comes from the base row.
        """
        schema = self.rules.schema
        category_counts = {
            feature_index: column.category_count
            for feature_index, column in enumerate(
                schema.categorical_columns, len(schema.numeric_columns)
            )
            if column.determinant_index is None
            and column.index not in self.rules.constrained_table_indices
        }
        binary_indices = [index for index, count in category_counts.items() if count == 2]
        groups = [[index] for index, count in category_counts.items() if count != 2]
        groups += _group_binary_columns(features, binary_indices, schema.train_indices)

        def find_dependents(group: list[int]) -> list[int]:
            """Return the feature indices outside `group` whose root determinant is in it."""
            table_indices = {schema.feature_columns[index].index for index in group}
            return [
                index
                for index, root in enumerate(schema.root_determinants)
                if root in table_indices and index not in group
            ]

        return [VotingGroup(group, find_dependents(group)) for group in groups]


@dataclass(frozen=True)
class TableClassPostprocessor(ClassPostprocessor):
    """Postprocesses the synthetic rows of one class.

    A matrix of `values` has a row for each feature, then one for any regression target, and a
    column for each synthetic row. `base_values` holds their base rows in the same shape.
    """

    rules: SynthesisRules
    number_formats: list[NumberFormat]  # those of `rules`, fitted before worker threads read them
    point_masses: dict[int, FloatArray]  # by feature index: values that are copied, as NaN is
    lows: FloatArray  # the bounds to which each continuous scalar is clipped
    highs: FloatArray
    source_indices: IntArray  # the input row of each row that the sampler is given
    finish_target: TargetFinisher | None  # None without a regression target

    @property
    def has_point_masses(self) -> bool:
        return bool(self.point_masses)

    @property
    def needs_base_values(self) -> bool:
        """Whether `finish_values` reads `base_values`. Clipping and rounding alone do not."""
        # Both are read unconditionally, so that they are fitted before worker threads need them.
        quantizers = self.rules.quantizers
        constraints = self.rules.constraints
        is_quantized = not all(quantizer.is_identity for quantizer in quantizers)
        return bool(is_quantized or constraints or self.point_masses or self.finish_target)

    def mask_point_masses(self, values: FloatArray) -> FloatArray:
        """Set the point masses in `values` to NaN, in place, and return `values`."""
        for feature_index, point_masses in self.point_masses.items():
            values[feature_index, np.isin(values[feature_index], point_masses)] = np.nan
        return values

    def finish_values(
        self, values: FloatArray, base_values: FloatArray, base_indices: IntArray
    ) -> None:
        """Clip, quantize, round and constrain `values` in place, so that they fit their columns.

        Their base rows are at `base_indices`, hold `base_values`, and supply the passthrough cells.
        """
        rules = self.rules
        for column, coordinates in rules.schema.vector_columns:
            values[coordinates] = column.format.round_vectors(values[coordinates])
        self._round_scalars(values, base_values)
        if self.finish_target:
            values[-1] = self.finish_target(values[-1], base_values[-1])
        constrains_passthrough = any(
            max(constraint.feature_indices) >= len(values) for constraint in rules.constraints
        )
        if constrains_passthrough:
            passthrough_values = gather_scaled_values(
                list(rules.passthrough_numbers.values()), self.source_indices[base_indices]
            )
            extended = np.vstack([values, passthrough_values])
            self._apply_constraints(extended, np.vstack([base_values, passthrough_values]))
            values[:] = extended[: len(values)]
        elif rules.constraints:
            self._apply_constraints(values, base_values)

    def _round_scalars(self, values: FloatArray, base_values: FloatArray) -> None:
        """Clip, quantize and round the continuous scalars in `values`, in place.

        In a column with a quantizer or point masses, a masked or unchanged value is restored from
        `base_values` exactly.
        """
        quantizers = self.rules.quantizers
        # Adjacent features with one rounding form a block. A feature that needs its base values
        # has its index in its key, which makes it a block of its own.
        block_keys = (
            (
                number_format.rounding,
                None if quantizers[index].is_identity and index not in self.point_masses else index,
            )
            for index, number_format in enumerate(self.number_formats)
        )
        max_block_width = CACHE_BLOCK_SIZE // values.shape[1]
        for (rounding, feature_index), block in iter_runs(block_keys, max_block_width):
            bounds = self.lows[block, None], self.highs[block, None]
            if feature_index is None:
                clipped = values[block].clip(*bounds, out=values[block])
                values[block] = rounding.round_values(clipped)
                continue
            keeps_base_value = np.isnan(values[block]) | (values[block] == base_values[block])
            clipped = values[block].clip(*bounds)
            quantized = quantizers[feature_index].quantize_values(clipped, base_values[block])
            rounded = rounding.round_values(quantized).clip(*bounds)
            values[block] = np.where(keeps_base_value, base_values[block], rounded)

    def _apply_constraints(self, values: FloatArray, base_values: FloatArray) -> None:
        """Make `values` satisfy all constraints, in place.

        It repairs what it can, computes the results of formulas, and reverts the remaining
        violations to `base_values`. The categorical rows of `base_values` are overwritten.
        """
        rules = self.rules
        schema = rules.schema
        categorical_rows = slice(len(schema.numeric_columns), len(schema.feature_columns))
        category_codes = values[categorical_rows].copy()
        # Constraints refer to the numbers that the categories stand for, not to their codes.
        for index, column in enumerate(schema.categorical_columns, categorical_rows.start):
            if column.category_values is not None:
                numbers = column.category_values[values[index].astype(int)]
                values[index] = base_values[index] = numbers
        for constraint in rules.constraints:
            constraint.repair_values(values, base_values)
        for index, formula in rules.formulas.items():
            results = formula.compute_result(values)
            values[index] = self._finish_results(index, results, base_values[index])
        enforce_constraints(rules.constraints, values, base_values)
        values[categorical_rows] = category_codes

    def _finish_results(
        self, feature_index: int, results: FloatArray, base_values: FloatArray
    ) -> FloatArray:
        """Return the `results` of a formula, rounded for the feature at `feature_index`.

        An entry of `base_values` is returned instead if it is missing or a point mass, or if the
        result is out of range or not a quantized value. `enforce_constraints` then reverts the
        operands too.
        """
        results = np.where(np.isfinite(results), results, base_values)
        if self.finish_target and feature_index == self.rules.target_feature_index:
            return self.finish_target(results, base_values)
        column = self.rules.schema.continuous_scalars[feature_index]
        rounded = self.number_formats[feature_index].rounding.round_values(results)
        quantized = self.rules.quantizers[feature_index].quantize_values(rounded, base_values)
        is_valid = (column.low <= rounded) & (rounded <= column.high) & (quantized == rounded)
        is_point_mass = np.isin(base_values, self.point_masses.get(feature_index, []))
        keeps_base_value = np.isnan(base_values) | is_point_mass
        return np.where(is_valid & ~keeps_base_value, rounded, base_values)


def _compute_clip_bounds(
    schema: FeatureSchema, point_masses: dict[int, FloatArray]
) -> tuple[FloatArray, FloatArray]:
    """Return the lowest and highest train value of each continuous scalar of `schema`.

    The `point_masses` of a feature are excluded, so that no synthetic value falls between a point
    mass such as 0 and the range of the other values.
    """
    columns = schema.continuous_scalars
    lows = np.array([column.low for column in columns])
    highs = np.array([column.high for column in columns])
    for index, excluded_values in point_masses.items():
        if np.isin([lows[index], highs[index]], excluded_values).any():
            values = columns[index].values.take(schema.train_indices)
            other_values = values[~(np.isin(values, excluded_values) | np.isnan(values))]
            if len(other_values):
                lows[index] = other_values.min()
                highs[index] = other_values.max()
    return lows, highs


def _group_binary_columns(
    features: FeatureMatrix, feature_indices: list[int], train_indices: IntArray
) -> list[list[int]]:
    """Return the binary columns at `feature_indices` as groups that must change together.

    Two columns are in one group if one of their four combinations of values is absent from the
    rows of `features` whose ids are `train_indices`.
    """
    if len(feature_indices) < 2:
        return [[index] for index in feature_indices]
    sample_indices = subsample_evenly(train_indices, MAX_BINARY_CELLS // len(feature_indices) + 1)
    indicators = features.with_ids(sample_indices).load_values(feature_indices).astype(np.float32)
    counts = indicators.sum(axis=1)
    both_counts = indicators @ indicators.T
    neither_counts = len(sample_indices) - counts - counts[:, None] + both_counts
    lacks_combination = (both_counts == 0) | (both_counts == counts) | (neither_counts == 0)
    group_count, group_ids = connected_components(lacks_combination, directed=False)
    return [np.array(feature_indices)[group_ids == group].tolist() for group in range(group_count)]


def _warn_about_copied_dependents(schema: FeatureSchema) -> None:
    """Warn about the columns of `schema` that would be continuous if no other determined them."""
    names = []
    for column in schema.numeric_columns:
        if column.determinant_index is not None and not column.is_date:
            values = column.values.take(schema.train_indices)
            if len(find_unique(values[~np.isnan(values)])) > MAX_DISCRETE_VALUES:
                names.append(quote_text(column.name))
    if names:
        issue_warning(
            "fallback",
            t"No feature is interpolated, because a copied column determines {format_list(names)}. "
            t"To interpolate such a column, pass it to {Parameter('number')}.",
        )
