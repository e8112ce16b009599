"""Fits the rules that synthetic values follow: number formats, quantizers and constraints.

Each rule is fitted on the train rows at first use, so a run without synthetic values fits none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from resample_cli.schema.feature_schema import FeatureSchema
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.roles.column import FeatureColumn, NumberColumn
from resample_cli.schema.roles.passthrough import parse_passthrough_numbers
from resample_cli.synthesis.constraints.base import MAX_SEARCHED_COLUMNS, Constraint, Formula
from resample_cli.synthesis.constraints.binning import find_binnings
from resample_cli.synthesis.constraints.inequalities import (
    Duration,
    Inequality,
    find_durations,
    find_inequalities,
)
from resample_cli.synthesis.constraints.products import MAX_PRODUCT_COLUMNS, Product, find_products
from resample_cli.synthesis.constraints.sums import Sum, find_sums
from resample_cli.synthesis.format_detection import infer_number_formats
from resample_cli.synthesis.number_format import NumberFormat
from resample_cli.synthesis.quantization import ValueQuantizer, fit_quantizers
from resample_cli.utils.arrays import FloatArray, IntArray
from resample_cli.utils.text import format_list, quote_text

# `finish_target(values, base_values)` returns the synthetic target values as they are written.
type TargetFinisher = Callable[[FloatArray, FloatArray], FloatArray]


@dataclass(frozen=True)
class SynthesisRules:
    """The rules for the features of `schema`, and the constraints between its columns.

    Constraints extend the schema's feature indices: the features are followed by any regression
    target, and then by `passthrough_numbers`.
    """

    schema: FeatureSchema
    parser: ColumnParser  # fitted on the train rows

    @property
    def target_feature_index(self) -> int:
        """The feature index of the regression target, if the schema has one."""
        return len(self.schema.feature_columns)

    @cached_property
    def number_formats(self) -> list[NumberFormat]:
        """The format of each of the schema's `continuous_scalars`."""
        return infer_number_formats(self.schema.continuous_scalars, self.parser)

    @cached_property
    def quantizers(self) -> list[ValueQuantizer]:
        """The quantizer of each of the schema's `continuous_scalars`."""
        return fit_quantizers(
            self.schema.continuous_scalars,
            self.schema.train_indices,
            get_rounding=lambda feature_index: self.number_formats[feature_index].rounding,
        )

    @cached_property
    def passthrough_numbers(self) -> dict[int, NumberColumn]:
        """The passthrough columns that hold numbers or dates, by feature index."""
        schema = self.schema
        if len(schema.scalar_feature_indices) > MAX_SEARCHED_COLUMNS:  # no search would read them
            return {}
        columns = parse_passthrough_numbers(schema.passthrough_columns, self.parser)
        first_index = len(schema.feature_columns) + (1 if schema.regression_target else 0)
        return dict(enumerate(columns, first_index))

    @cached_property
    def constrainable_columns(self) -> list[FeatureColumn]:
        """The columns that a constraint can refer to, by feature index."""
        target_columns = [self.schema.regression_target] if self.schema.regression_target else []
        return [*self.schema.feature_columns, *target_columns, *self.passthrough_numbers.values()]

    @cached_property
    def constraints(self) -> list[Constraint]:
        """The constraints that hold in every train row.

        A column whose role the user forced is unconstrained, except as an operand of a formula.
        """
        schema = self.schema
        continuous_indices = [
            index for index, column in enumerate(schema.continuous_scalars) if not column.is_forced
        ]
        if schema.regression_target:
            continuous_indices.append(self.target_feature_index)
        if not continuous_indices:
            return []
        features = self._select_numeric_features()
        unforced_indices = [index for index, column in features.items() if not column.is_forced]
        columns = features | self.passthrough_numbers
        noncontinuous_indices = range(len(schema.continuous_columns), len(schema.feature_columns))
        label_indices = [*continuous_indices, *noncontinuous_indices]
        train_indices = schema.train_indices
        return [
            *self._find_formulas(features, continuous_indices),
            *find_durations(columns, [*unforced_indices, *self.passthrough_numbers], train_indices),
            *find_binnings(
                self.constrainable_columns, continuous_indices, label_indices, train_indices
            ),
            # Passthrough columns are in no inequality, since an id exceeds many features anyway.
            *find_inequalities(columns, unforced_indices, train_indices),
        ]

    @cached_property
    def formulas(self) -> dict[int, Formula]:
        """The formula that computes each continuous result, by the result's feature index.

        They are in topological order: a formula follows those that compute its operands. If two
        have the same result, the first in `constraints` is used.
        """
        continuous_indices = set(range(len(self.schema.continuous_scalars)))
        if self.schema.regression_target:
            continuous_indices.add(self.target_feature_index)
        pending = {
            constraint.result_index: constraint
            for constraint in reversed(self.constraints)
            if isinstance(constraint, Formula) and constraint.result_index in continuous_indices
        }
        ordered = {}
        while pending:
            ready_indices = (
                index
                for index, formula in pending.items()
                if pending.keys().isdisjoint(formula.operand_indices)
            )
            cycle_breaking_index = next(reversed(pending))  # used if no formula is ready
            result_index = next(ready_indices, cycle_breaking_index)
            ordered[result_index] = pending.pop(result_index)
        return ordered

    @cached_property
    def constrained_table_indices(self) -> set[int]:
        """The table indices of the columns that must not change after constraints are enforced.

        They include the determinants of constrained columns, except for an inequality's: many of
        those hold only because two ranges barely overlap.
        """
        roots = self.schema.root_determinants
        table_indices = set[int]()
        for constraint in self.constraints:
            for feature_index in constraint.feature_indices:
                table_indices.add(self.constrainable_columns[feature_index].index)
                if feature_index < len(roots) and not isinstance(constraint, Inequality):
                    table_indices.add(roots[feature_index])
        return table_indices

    def describe_columns(self) -> dict[int, str]:
        """Return, by table index, how each continuous or vector column gets synthetic values."""
        schema = self.schema
        descriptions = {
            column.index: ValueQuantizer().describe_rule() for column, _ in schema.vector_columns
        }
        for column, quantizer in zip(schema.continuous_scalars, self.quantizers, strict=True):
            descriptions[column.index] = quantizer.describe_rule()
        for result_index, formula in self.formulas.items():
            operand_names = format_list(
                quote_text(self.constrainable_columns[index].name)
                for index in dict.fromkeys(formula.operand_indices)
            )
            table_index = self.constrainable_columns[result_index].index
            descriptions[table_index] = f"computed from {operand_names}"
        for constraint in self.constraints:
            if isinstance(constraint, Duration):
                table_index = self.constrainable_columns[constraint.feature_indices[0]].index
                descriptions[table_index] = "copied, as it is the duration between two dates"
        return descriptions

    def _select_numeric_features(self) -> dict[int, NumberColumn]:
        """Return the numeric scalar features and any regression target, by feature index.

        Categorical columns whose categories are numbers are included if the table is narrow enough.
        """
        schema = self.schema
        features = {
            index: schema.numeric_columns[index] for index in schema.scalar_feature_indices.values()
        }
        if schema.regression_target:
            features[self.target_feature_index] = schema.regression_target
        if len(features) + len(schema.categorical_columns) <= MAX_PRODUCT_COLUMNS:
            for index, column in enumerate(schema.categorical_columns, len(schema.numeric_columns)):
                if column.numeric_view:
                    features[index] = column.numeric_view
        return features

    def _find_formulas(
        self, features: dict[int, NumberColumn], continuous_indices: list[int]
    ) -> list[Formula]:
        """Return the sums and products among `features` and the passthrough numbers.

        A formula is omitted if the user forced the role of its result. A sum may be rearranged to
        compute one of `continuous_indices`.
        """
        columns = features | self.passthrough_numbers
        train_indices = self.schema.train_indices

        def select_indices(max_count: int) -> list[int]:
            """Return all of `features`, and as many passthrough columns as fit in `max_count`."""
            passthrough_count = max(max_count - len(features), 0)
            return [*features, *list(self.passthrough_numbers)[:passthrough_count]]

        products = find_products(columns, select_indices(MAX_PRODUCT_COLUMNS), train_indices)
        sums = [
            _resolve_result_conflict(formula, products, continuous_indices)
            for formula in find_sums(columns, select_indices(MAX_SEARCHED_COLUMNS), train_indices)
        ]
        formulas: list[Formula] = [*sums, *products]
        return [formula for formula in formulas if not columns[formula.result_index].is_forced]


def _resolve_result_conflict(
    formula: Sum, products: list[Product], continuous_indices: list[int]
) -> Sum:
    """Return `formula`, solved for an operand if one of `products` already computes its result.

    That operand must be among `continuous_indices` and in no product. Without one, `formula` is
    returned unchanged.
    """
    if all(product.result_index != formula.result_index for product in products):
        return formula
    product_indices = {*product.feature_indices for product in products}
    free_indices = [
        index
        for index in formula.operand_indices
        if index in continuous_indices and index not in product_indices
    ]
    return formula.solve_for_operand(free_indices[-1]) if free_indices else formula


@dataclass(frozen=True)
class RegressionTarget:
    """The rules for a numeric target, whose values are interpolated like those of a feature."""

    column: NumberColumn
    parser: ColumnParser  # fitted on the train rows
    labels: IntArray  # the class, a range of the target, of each input row

    @cached_property
    def number_format(self) -> NumberFormat:
        return infer_number_formats([self.column], self.parser)[0]

    @cached_property
    def quantizer(self) -> ValueQuantizer:
        train_indices = self.parser.fit_indices
        return fit_quantizers([self.column], train_indices, lambda _: self.number_format.rounding)[
            0
        ]

    def build_finisher(self, label: int) -> TargetFinisher:
        """Return a function that quantizes, rounds and clips target values for the class `label`.

        Clipping to the class's train range keeps each synthetic row in its class.
        """
        rounding = self.number_format.rounding
        quantizer = self.quantizer
        lows, highs = self._class_ranges

        def finish_target(values: FloatArray, base_values: FloatArray) -> FloatArray:
            rounded = rounding.round_values(quantizer.quantize_values(values, base_values))
            clipped = rounded.clip(lows[label], highs[label])
            return np.where(values == base_values, base_values, clipped)

        return finish_target

    @cached_property
    def _class_ranges(self) -> tuple[FloatArray, FloatArray]:
        """The lowest and the highest train value of each class."""
        train_indices = self.parser.fit_indices
        values = self.column.values.take(train_indices)
        train_labels = self.labels[train_indices]
        class_count = int(self.labels.max()) + 1
        lows = np.full(class_count, np.inf)
        highs = np.full(class_count, -np.inf)
        np.minimum.at(lows, train_labels, values)
        np.maximum.at(highs, train_labels, values)
        return lows, highs
