"""Reads a table of predictions: its labels, its weights, and the scores of each model.

Scores become the float64 values of the decimals that they stand for. A threshold is typed as a
decimal, so a score of 0.7 must equal it however the score is stored.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pyarrow as pa

from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.table import Table
from resample_cli.messages import Parameter
from resample_cli.metrics.rounding import RELATIVE_TOLERANCE
from resample_cli.metrics.scores import Prediction
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.dataset import apply_default_weight_column
from resample_cli.runtime.warnings import collect_warnings, issue_warning
from resample_cli.samplers.classes import find_class
from resample_cli.schema.parsing.cells import match_pattern
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.profile.type_inference import InferredType
from resample_cli.schema.split_columns.groups import read_groups, read_ids
from resample_cli.schema.split_columns.weights import read_weights
from resample_cli.schema.targets.labels import Labels
from resample_cli.schema.targets.numeric_values import parse_numeric_target
from resample_cli.schema.targets.reading import read_target
from resample_cli.utils.arrays import FloatArray, IntArray, to_arrow, to_numpy
from resample_cli.utils.text import format_count, format_list, quote_text, suggest_names

# The first columns of the table of predictions that `compare` writes.
COMPARE_COLUMNS = ["sampler", "row", "fold", "label"]
DEFAULT_SCORE_COLUMN = "probability"  # as `compare` names it
MAX_LISTED_ROW_COUNT = 5  # in an error message

# One model's columns of scores, by class name. The key None stands for the positive class.
type ScoreColumns = dict[str | None, str]


@dataclass(frozen=True)
class PredictionTable:
    """A table in which every row has a label, and from which a model's scores can be read."""

    parser: ColumnParser
    labels: Labels
    weights: FloatArray  # in multiples of `weight_scale`
    weight_scale: float
    group_ids: IntArray  # equal for rows that are not independent
    main_indices: IntArray  # all rows or, in the output of `compare`, its first candidate's

    @classmethod
    def from_table(cls, table: Table, options: TableOptions) -> PredictionTable:
        """Return `table` with the labels, weights and groups that `options` name."""
        options = apply_default_weight_column(table, options)
        profile = TableProfile(table, options)
        labels = _read_complete_labels(profile)
        parser = ColumnParser(profile, labels.labeled_indices)
        weights = _read_row_weights(parser, labels)
        # Equal weights are scaled to 1, so that their sums are exact.
        weight_scale = float(weights.max()) if np.ptp(weights[weights > 0]) == 0 else 1.0

        group_ids = main_indices = labels.labeled_indices
        if group_columns := options.group or _find_compare_group_columns(table):
            group_ids = read_groups(parser, list(map(table.find_column, group_columns)))
        if is_compare_output(table):
            sampler_ids = read_ids(profile, table.find_column("sampler"), frozenset())
            main_indices = np.flatnonzero(sampler_ids == sampler_ids[0])
        return cls(
            parser=parser,
            labels=labels,
            weights=weights / weight_scale,
            weight_scale=weight_scale,
            group_ids=group_ids,
            main_indices=main_indices,
        )

    @property
    def table(self) -> Table:
        return self.parser.table

    def add_absent_classes(self, class_names: Iterable[str]) -> PredictionTable:
        """Return a copy that also has those of `class_names` that no row has, with a warning.

        Such a class is not scored, but a model can still predict it.
        """
        absent_names = []
        for name in class_names:
            try:
                find_class(self.labels.names, name)
            except DataError:
                absent_names.append(name)
        if absent_names:
            issue_warning(
                "class-absent",
                f"{self.table.source_name} has no row of class "
                f"{format_list(map(quote_text, absent_names))}, so that class is not scored.",
            )
        return replace(self, labels=replace(self.labels, names=[*self.labels.names, *absent_names]))

    def select_label(self, name: str) -> PredictionTable:
        """Return a copy whose binary target is whether a row has the label `name`."""
        labels = self.labels.binarize_label(name)
        if not np.bincount(labels.codes, self.weights, 2).all():
            raise DataError(
                t"{self.table.source_name}: label {quote_text(name)} is on no row or on every row, "
                t"so it cannot be scored. Remove it from {Parameter('probability')}."
            )
        return replace(self, labels=labels)

    def read_binary_prediction(self, column: str, positive: str) -> Prediction:
        """Return the scores in `column` for the class `positive` (1) against the rest (0)."""
        is_positive = self.labels.codes == self._find_class(positive)
        scores = self._read_scores(column)
        return Prediction(
            row_indices=self.labels.labeled_indices,
            labels=is_positive.astype(np.int64),
            weights=self.weights,
            probabilities=np.column_stack([1 - scores, scores]),
        )

    def read_multiclass_prediction(self, columns: ScoreColumns) -> Prediction:
        """Return the scores in `columns`, which must name one column for every class."""
        if None in columns:
            raise UsageError(
                t"All classes are scored, but {Parameter('against', columns[None])} names no "
                t"class. Give one column for each class, as LABEL=COLUMN."
            )
        class_names = self.labels.names
        column_by_code = {self._find_class(str(name)): column for name, column in columns.items()}
        unscored = [name for code, name in enumerate(class_names) if code not in column_by_code]
        if unscored:
            raise DataError(
                f"{self.table.source_name} has rows of class "
                f"{format_list(map(quote_text, unscored))}, and no column of scores for it. Name "
                "one for each class, as LABEL=COLUMN."
            )
        scores = [self._read_scores(column_by_code[code]) for code in range(len(class_names))]
        return Prediction(
            row_indices=self.labels.labeled_indices,
            labels=self.labels.codes.astype(np.int64),
            weights=self.weights,
            probabilities=np.column_stack(scores),
        )

    def convert_threshold(self, column: str, threshold: float) -> float:
        """Return the user's `threshold` as a value to compare with the scores of `column`.

        Raises `UsageError` if it is above 1 although `column` holds percentages.
        """
        index = self.table.find_column(column)
        if threshold > 1 + RELATIVE_TOLERANCE:
            suffix = self.parser.parse_column(index, as_number=True).affix.suffix.strip()
            if exponent := EXPONENT_BY_SUFFIX.get(suffix):
                fraction = float(f"{threshold * 10.0**exponent:g}")
                raise UsageError(
                    t"Column {quote_text(column)} is in {suffix}, and is read as fractions of 1. "
                    t"For {threshold:g}{suffix}, pass {Parameter('threshold', fraction)}."
                )
        return widen_threshold(threshold, self.table.types[index])

    def _find_class(self, name: str) -> int:
        """Return the code of the class `name`. An error says which table lacks it."""
        try:
            return find_class(self.labels.names, name)
        except DataError as error:
            raise DataError(t"{self.table.source_name}: {error.message}") from None

    def _read_scores(self, column: str) -> FloatArray:
        """Return the finite numbers in `column`, with percentages converted to fractions."""
        table = self.table
        index = table.find_column(column)
        if index in self.parser.profile.target_indices:
            raise UsageError(
                f"{quote_text(column)} is the target. Name the column of the model's scores."
            )
        parsed = self.parser.parse_column(index, as_number=True)
        if parsed.inferred_type is not InferredType.NUMBER:
            raise DataError(
                f"{table.source_name}: column {quote_text(column)} holds no numbers. Name the "
                "column of the model's scores, and not that of its predicted labels."
            )
        suffix = parsed.affix.suffix.strip()
        if len(invalid_indices := np.flatnonzero(np.isnan(parsed.values))):
            _refuse_mixed_units(self.parser.profile, index, invalid_indices, suffix)
            raise _build_missing_value_error(table, index, invalid_indices, "finite number")
        if exponent := EXPONENT_BY_SUFFIX.get(suffix):
            # A bare 0.9 among percentages could mean 90% or 0.9%. Zero is the same in any unit.
            _refuse_mixed_units(self.parser.profile, index, np.flatnonzero(parsed.values), suffix)
            return shift_decimal_point(parsed.values, exponent)
        return widen_floats(parsed.values, table.types[index])


def is_compare_output(table: Table) -> bool:
    """Return whether `table` has the columns of the predictions that `compare` writes."""
    return table.names[: len(COMPARE_COLUMNS)] == COMPARE_COLUMNS


def read_compare_positive(table: Table) -> str | None:
    """Return the positive class that `compare` stored in `table`, if it stored one."""
    if not (is_compare_output(table) and table.find_matching_columns("positive")):
        return None
    return str(table.get_first_rows().column(table.find_column("positive"))[0].as_py())


def _find_compare_group_columns(table: Table) -> list[str]:
    """Return the columns that link dependent rows, if `table` is the output of `compare`."""
    if not is_compare_output(table):
        return []
    return [name for name in ("row", "group") if table.find_matching_columns(name)]


def parse_score_columns(table: Table, arguments: Sequence[str]) -> ScoreColumns:
    """Return the columns of `table` that `arguments` name: one COLUMN, or several LABEL=COLUMN.

    The default is `probability` or else every `probability_LABEL`, as `compare` names them.
    """
    if not arguments and not table.find_matching_columns(DEFAULT_SCORE_COLUMN):
        prefix = f"{DEFAULT_SCORE_COLUMN}_"
        prefixed: ScoreColumns = {
            name.removeprefix(prefix): name for name in table.names if name.startswith(prefix)
        }
        if not prefixed:
            raise UsageError(
                t"Name the column of scores with {Parameter('probability')}. "
                t"{suggest_names(DEFAULT_SCORE_COLUMN, table.names)}"
            )
        return prefixed
    pairs = [_split_label_and_column(table, text) for text in arguments or [DEFAULT_SCORE_COLUMN]]
    columns = dict(pairs)
    if len(columns) < len(pairs) or (None in columns and len(pairs) > 1):
        raise UsageError(
            t"Give each class one column of scores, as LABEL=COLUMN, and not "
            t"{format_list(map(quote_text, arguments))}. For a second model, use "
            t"{Parameter('against')}."
        )
    return columns


def _split_label_and_column(table: Table, text: str) -> tuple[str | None, str]:
    """Split `text`, which is COLUMN or LABEL=COLUMN, so that COLUMN is in `table` if possible.

    Every "=" is tried, since a label such as <=50K, or the name of a column, may contain one.
    """
    splits: list[tuple[str | None, str]] = [(None, text)]
    splits += [(text[: match.start()], text[match.end() :]) for match in re.finditer("=", text)]
    for label, column in splits:
        if table.find_matching_columns(column):
            return label, column
    return splits[-1]


def _read_complete_labels(profile: TableProfile) -> Labels:
    """Return the labels of `profile`, and raise `DataError` if any row has none."""
    # Warnings wait until the labels are accepted: that about unlabeled rows would repeat the error.
    with collect_warnings() as warnings:
        labels = read_target(profile)
    if len(unlabeled_indices := np.flatnonzero(labels.codes < 0)):
        if labels.ranges:
            _refuse_totals_rows(profile, unlabeled_indices)
        target_index = profile.table.find_column(profile.options.target)
        raise _build_missing_value_error(profile.table, target_index, unlabeled_indices, "label")
    for name, message in warnings:
        issue_warning(name, message)
    return labels


def _read_row_weights(parser: ColumnParser, labels: Labels) -> FloatArray:
    """Return the weight of each row, 1 by default. Every class in `labels` must have weight."""
    table, column = parser.table, parser.options.weight
    weights: FloatArray = np.ones(len(table))
    if column is not None:
        index = table.find_column(column)
        weights = widen_floats(read_weights(parser, index), table.types[index])
    if len(weightless_codes := np.flatnonzero(np.bincount(labels.codes, weights) == 0)):
        name = quote_text(labels.names[weightless_codes[0]])
        raise DataError(f"Every row of class {name} has weight 0. Give it a weight above zero.")
    return weights


def _refuse_totals_rows(profile: TableProfile, unlabeled_indices: IntArray) -> None:
    """Raise `DataError` if a row at `unlabeled_indices` has a value in the numeric target.

    Such a row is unlabeled only because it was detected as a totals row.
    """
    table = profile.table
    values = parse_numeric_target(profile, profile.target_indices[0]).values
    if len(totals_indices := unlabeled_indices[~np.isnan(values[unlabeled_indices])]):
        raise DataError(
            f"{table.source_name} has {_describe_rows(table, totals_indices, 'totals row')}, "
            "holding the sum of other rows. A total is not a prediction, so remove it from the "
            "input."
        )


def _refuse_mixed_units(
    profile: TableProfile, column_index: int, checked_indices: IntArray, column_suffix: str
) -> None:
    """Raise `DataError` if a score at `checked_indices` has another unit than `column_suffix`."""
    other_suffixes = "|".join({"", *EXPONENT_BY_SUFFIX} - {column_suffix})
    codes, unique_strings = profile.factorize_column(column_index)
    has_other_unit = match_pattern(unique_strings, rf"[-+]?[\d.,]*\d\s?(?:{other_suffixes})")
    if len(row_indices := checked_indices[has_other_unit[codes[checked_indices]]]):
        table = profile.table
        example = unique_strings[int(codes[row_indices[0]])].as_py()
        raise DataError(
            f"{table.source_name}: column {quote_text(table.get_display_name(column_index))} mixes "
            f"units: {quote_text(example)} ({table.format_locations(row_indices[:1])}) has another "
            "unit than most scores. Write all scores as fractions (0.3), or all as percentages "
            "(30%)."
        )


def _build_missing_value_error(
    table: Table, column_index: int, row_indices: IntArray, expected: str
) -> DataError:
    """Return the error that a column lacks the `expected` type of value at `row_indices`."""
    return DataError(
        f"{table.source_name}: column {quote_text(table.get_display_name(column_index))} has no "
        f"{expected} in {_describe_rows(table, row_indices, 'row')}. Skipping them could inflate "
        "the metrics, so fill or remove them."
    )


def _describe_rows(table: Table, row_indices: IntArray, noun: str) -> str:
    """Return the count and the first locations of `row_indices`, as in "2 rows (lines 3, 9)"."""
    locations = table.format_locations(row_indices[:MAX_LISTED_ROW_COUNT])
    ellipsis = ", …" if len(row_indices) > MAX_LISTED_ROW_COUNT else ""
    return f"{format_count(len(row_indices), noun)} ({locations}{ellipsis})"


# The power of 10 that each unit multiplies a score by.
EXPONENT_BY_SUFFIX = {"%": -2, "pct": -2, "percent": -2, "‰": -3}


def widen_floats(values: FloatArray, dtype: pa.DataType) -> FloatArray:
    """Return the shortest decimals that round to `values` in `dtype`, as a CSV file holds them."""
    if dtype == pa.float32():
        return to_numpy(to_arrow(values).cast(dtype).cast(pa.string()).cast(pa.float64()))
    if dtype == pa.float16():  # Arrow formats these with the digits of a wider type
        unique_values, inverse = np.unique(values.astype(np.float16), return_inverse=True)
        decimals: FloatArray = unique_values.astype(str).astype(float)
        return decimals[inverse]
    return values


def widen_threshold(threshold: float, dtype: pa.DataType) -> float:
    """Return `threshold`, converted as by `widen_floats` if it is exactly a value of `dtype`."""
    value = float(str(threshold) if isinstance(threshold, np.floating) else threshold)
    if dtype not in (pa.float16(), pa.float32()):
        return value
    with np.errstate(over="ignore"):
        narrow_value = np.dtype(f"float{dtype.bit_width}").type(value)
    return float(str(narrow_value)) if float(narrow_value) == value else value


def shift_decimal_point(values: FloatArray, exponent: int) -> FloatArray:
    """Return `values` times 10**`exponent`, computed in decimal: in binary, 33.3 / 100 < 0.333."""
    unique_values, inverse = np.unique(values, return_inverse=True)
    shifted = [float(Decimal(repr(value)).scaleb(exponent)) for value in unique_values.tolist()]
    return np.array(shifted)[inverse]
