"""Finds target leakage: columns that alone predict a class of the train rows."""

from collections.abc import Sequence

import numpy as np

from resample_cli.io.strings import to_strings
from resample_cli.leakage.grouping import Grouping
from resample_cli.runtime.budget import BYTES_PER_CELL
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import issue_warning
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.type_inference import InferredType
from resample_cli.schema.roles.column import Column, NumberColumn, Role
from resample_cli.schema.roles.thresholds import MAX_DISCRETE_VALUES
from resample_cli.schema.targets.labels import Labels
from resample_cli.splitting.splitter import Splitter
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    find_unique,
    mark_run_starts,
    subsample_evenly,
)
from resample_cli.utils.text import format_count, format_list, quote_text

MIN_MATTHEWS_CORRELATION = 0.95  # of a class with its prediction from one column
CLASS_SAMPLE_SIZE = 10_000  # rows per class, enough to measure a correlation that high
MIN_VALIDATION_ROWS = 4  # inside a class and outside it; fewer are predicted right by chance
MIN_PURE_VALUE_ROWS = 4  # a rarer value has a single class by chance
LOCAL_RATE_NEIGHBOR_COUNT = 20  # rows with the nearest values, for the local rate of a class
FAMILYWISE_ERROR_RATE = 0.01  # of the tests for pure values, over all columns of a table


def find_leaking_columns(
    parser: ColumnParser,
    columns: Sequence[Column],
    labels: Labels,
    splitter: Splitter,
    grouping: Grouping,
    train_indices: IntArray,
) -> dict[str, list[str]]:
    """Return the classes that each leaking one of `columns` predicts, by column name, and warn.

    Only `train_indices` are examined, with the values that `parser` reads. A prediction must hold
    across the groups of `splitter`, and the id columns of `grouping` are skipped. If `labels` has
    several labels per row, each is tested as a binary target.
    """
    columns = [column for column in columns if column.index not in grouping.id_column_indices]

    def find_leaks(target: Labels) -> dict[str, list[str]]:
        return _LeakDetector(parser, target, splitter, grouping, train_indices).find_leaks(columns)

    label_sets = labels.label_sets
    if label_sets is None:
        return find_leaks(labels)
    leaked_labels: dict[str, list[str]] = {}
    label_counts = label_sets.count_labels(train_indices, len(parser.table))
    for code in np.flatnonzero((label_counts > 0) & (label_counts < len(train_indices))):
        label_name = label_sets.names[code]
        for column_name in find_leaks(labels.binarize_label(label_name)):
            leaked_labels.setdefault(column_name, []).append(label_name)
    return leaked_labels


def load_column_values(parser: ColumnParser, column: Column) -> tuple[FloatArray | None, bool]:
    """Return `column` as one number per input row, and whether these numbers are ordered.

    The numbers are None for free text, opaque types and a column that the user made passthrough.
    `parser` reads a column that stores no numbers.
    """
    if isinstance(column, NumberColumn):
        return column.values.load_all(), True
    if column.role is Role.PASSTHROUGH and column.is_forced:
        return None, False
    parsed = parser.parse_column(column.index)
    if parsed.inferred_type in (InferredType.OPAQUE, InferredType.FREE_TEXT):
        return None, False
    return parsed.values, parsed.inferred_type is not InferredType.TEXT


class _LeakDetector:
    """Tests columns against a target that has one class per row."""

    def __init__(
        self,
        parser: ColumnParser,
        labels: Labels,
        splitter: Splitter,
        grouping: Grouping,
        train_indices: IntArray,
    ) -> None:
        self._parser = parser
        self._labels = labels
        self._group_columns = grouping.column_indices
        self._train_indices = train_indices
        class_count = len(labels.names)
        train_labels = labels.codes[train_indices]
        self._sample_indices = np.concatenate(
            [
                subsample_evenly(train_indices[train_labels == label], CLASS_SAMPLE_SIZE)
                for label in range(class_count)
            ]
        )
        # Two ways to hold out half of the sample for validation: by row, and by group.
        self._is_odd_row = np.arange(len(self._sample_indices)) % 2 == 1
        self._is_odd_group = (
            splitter.get_group_ids(self._sample_indices) % 2 == 1
            if grouping.column_indices
            else self._is_odd_row
        )
        # The rows of a group are not independent, so one row stands for each group and class.
        group_class_pairs = splitter.get_group_ids(train_indices) * class_count + train_labels
        _, first_positions = np.unique(group_class_pairs, return_index=True)
        self._independent_indices = train_indices[first_positions]

    def find_leaks(self, columns: Sequence[Column]) -> dict[str, list[str]]:
        """Return the class names that each leaking one of `columns` predicts, by column name."""
        class_names_per_column = get_context().map(
            lambda column: self._test_column(column, FAMILYWISE_ERROR_RATE / len(columns)),
            columns,
            BYTES_PER_CELL * len(self._parser.table),
        )
        return {
            column.name: class_names
            for column, class_names in zip(columns, class_names_per_column, strict=True)
            if class_names
        }

    def _test_column(self, column: Column, significance: float) -> list[str]:
        """Return the names of the classes that `column` leaks, and warn if there are any."""
        values, is_ordered = load_column_values(self._parser, column)
        # A group column cannot predict other groups, so it is validated on other rows.
        is_validation = (
            self._is_odd_row if column.index in self._group_columns else self._is_odd_group
        )
        if values is None or is_validation.all() or not is_validation.any():
            return []
        if isinstance(column, NumberColumn) and column.sentinels:
            # The stored values have NaN for a sentinel, which may be the value that leaks.
            values = self._parser.parse_column(column.index).values
        label_codes = self._labels.codes

        sample = self._sample_indices
        predicted_labels = _find_predictable_classes(
            values[sample], is_ordered, label_codes[sample], is_validation
        )
        if len(predicted_labels):
            class_names = [self._labels.names[label] for label in predicted_labels]
            _warn_of_leak(column, f"alone predicts {self._describe_classes(class_names)}")
            return class_names

        independent = self._independent_indices
        pure_positions = _find_pure_value_rows(
            values[independent], is_ordered, label_codes[independent], significance
        )
        if not len(pure_positions):
            return []
        row_index = int(independent[pure_positions[0]])
        class_name = self._labels.names[label_codes[row_index]]
        rows = self._describe_rows_with_same_value(column, values, row_index)
        _warn_of_leak(column, f"predicts class {quote_text(class_name)} in all {rows}")
        return [class_name]

    def _describe_classes(self, class_names: list[str]) -> str:
        """Return a phrase for `class_names`, or for the target if they are all of its classes."""
        if len(class_names) < len(self._labels.names):
            return f"class {format_list(map(quote_text, class_names))}"
        if len(self._parser.profile.target_indices) > 1:
            return f"label {quote_text(self._labels.names[1])}"
        return "the target"

    def _describe_rows_with_same_value(
        self, column: Column, values: FloatArray, row_index: int
    ) -> str:
        """Return a phrase for the train rows that equal the row `row_index` in `column`."""
        cells = self._parser.table.take(np.array([row_index]), [column.index]).column(0).chunk(0)
        cell = to_strings(cells)[0].as_py().strip()
        train_values = np.nan_to_num(values[self._train_indices], nan=np.inf)
        row_count = np.count_nonzero(train_values == np.nan_to_num(values[row_index], nan=np.inf))
        return f"{format_count(int(row_count), 'train row')} where it is {quote_text(cell)}"


def _warn_of_leak(column: Column, finding: str) -> None:
    issue_warning(
        "giveaway",
        f"Column {quote_text(column.name)} {finding}. If that is a leak, remove the column.",
    )


def _find_pure_value_rows(
    values: FloatArray, is_ordered: bool, labels: IntArray, significance: float
) -> IntArray:
    """Return the indices of the largest set of rows that have one value and one non-majority class.

    The set must be too large for chance at the level `significance`, after a Bonferroni correction
    for the number of distinct `values`. The result is empty if there is no such set.
    """
    values = np.nan_to_num(values, nan=np.inf)  # so that missing values equal each other
    class_counts = np.bincount(labels)
    distinct_count = len(find_unique(values))
    is_continuous = is_ordered and distinct_count > MAX_DISCRETE_VALUES
    is_in_smaller_class = class_counts[labels] < class_counts.max()
    candidates, frequencies = np.unique(values[is_in_smaller_class], return_counts=True)
    most_frequent = np.argsort(-frequencies, kind="stable")[:MAX_DISCRETE_VALUES]
    pure_sets = []
    for value in candidates[most_frequent[frequencies[most_frequent] >= MIN_PURE_VALUE_ROWS]]:
        row_indices = np.flatnonzero(values == value)
        label = labels[row_indices[0]]
        if class_counts[label] == class_counts.max() or (labels[row_indices] != label).any():
            continue
        class_rate = class_counts[label] / len(labels)
        if is_continuous and np.isfinite(value):
            # The tail of a strong feature is pure without leaking, so use the class's rate there.
            by_distance = np.argsort(np.abs(np.where(values == value, np.nan, values) - value))
            neighbor_labels = labels[by_distance[:LOCAL_RATE_NEIGHBOR_COUNT]]
            same_class_count = np.count_nonzero(neighbor_labels == label)
            class_rate = max(class_rate, (same_class_count + 1) / (LOCAL_RATE_NEIGHBOR_COUNT + 1))
        if class_rate ** len(row_indices) * distinct_count < significance:
            pure_sets.append(row_indices)
    return max(pure_sets, key=len, default=labels[:0])


def _find_predictable_classes(
    values: FloatArray, is_ordered: bool, labels: IntArray, is_validation: BoolArray
) -> IntArray:
    """Return the classes that `values` alone predict almost perfectly in the `is_validation` rows.

    The score of a class is its one-vs-rest Matthews correlation with the predictions.
    """
    class_count = int(labels.max()) + 1
    predictions = _predict_from_values(values, is_ordered, labels, is_validation)
    true_labels = labels[is_validation]
    row_count = len(true_labels)
    actual, predicted, true_positives = (
        np.bincount(counted, minlength=class_count).astype(float)
        for counted in (true_labels, predictions, true_labels[predictions == true_labels])
    )
    numerator = true_positives * row_count - actual * predicted
    denominator = np.sqrt(actual * predicted * (row_count - actual) * (row_count - predicted))
    is_correlated = numerator > MIN_MATTHEWS_CORRELATION * denominator
    has_enough_rows = np.minimum(actual, row_count - actual) >= MIN_VALIDATION_ROWS
    return np.flatnonzero(is_correlated & has_enough_rows)


def _predict_from_values(
    values: FloatArray, is_ordered: bool, labels: IntArray, is_validation: BoolArray
) -> IntArray:
    """Return, for each `is_validation` row, the most frequent label of its value in the other rows.

    An unseen value gets the nearest seen value's label if `is_ordered`, else the majority class.
    """
    values = np.nan_to_num(values, nan=np.inf)  # so that missing values equal each other
    class_count = int(labels.max()) + 1
    seen_values, value_codes = np.unique(values[~is_validation], return_inverse=True)
    pairs, pair_counts = np.unique(
        value_codes * class_count + labels[~is_validation], return_counts=True
    )
    pair_values, pair_labels = np.divmod(pairs, class_count)
    order = np.lexsort((-pair_counts, pair_values))
    label_of_value: IntArray = pair_labels[order][mark_run_starts(pair_values[order])]

    queries = values[is_validation]
    above = np.searchsorted(seen_values, queries).clip(max=len(seen_values) - 1)
    if not is_ordered:
        is_seen = seen_values[above] == queries
        return np.where(is_seen, label_of_value[above], np.bincount(labels).argmax())
    below = (above - 1).clip(0)
    with np.errstate(invalid="ignore"):  # inf - inf, for missing values
        is_below_nearer = queries - seen_values[below] < seen_values[above] - queries
    return label_of_value[np.where(is_below_nearer, below, above)]
