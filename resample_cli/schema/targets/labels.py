"""The classes of a target, and the reader of a target that has one label per row."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError
from resample_cli.io.table import Table
from resample_cli.messages import Parameter
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.classes import find_class, parse_label_key
from resample_cli.schema.parsing.cells import (
    DEFAULT_NA_VALUES,
    factorize_rows,
    format_first_locations,
    quote_column_name,
)
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.splitting.multilabel import LabelSets
from resample_cli.utils.arrays import BoolArray, IntArray, has_string_values, to_numpy
from resample_cli.utils.numerals import is_integer_text, is_number_text, parse_decimal
from resample_cli.utils.text import format_count, format_list, quote_text, suggest_names

UNLABELED = -1  # the code of a row without a class
MAX_CLASS_COUNT = 1000  # a target with more values is almost certainly continuous, or an id
# With more unique strings, merging forms such as 1 and 1.0 cannot reach `MAX_CLASS_COUNT`.
MAX_UNIQUE_STRING_COUNT = 8 * MAX_CLASS_COUNT
MAX_NA_FRACTION = 0.05  # a string such as NA in a larger fraction of the rows may be a class
MAX_RATING_COUNT = 20  # a rating scale has no more values than this
MAX_FRACTIONAL_RATING_COUNT = 10  # and no more half steps than this
MAX_ORDINAL_CLASS_COUNT = 40  # up to this many integers may be classes, as an abalone's rings are
# The signs that more integers than that are continuous. Their range is this many times their count.
MIN_SPARSE_RANGE_RATIO = 2
# The median value has at most this many rows, which is too few for a class.
MAX_CONTINUOUS_MEDIAN_COUNT = 2
# The mode has this many times the rows of the smallest and of the largest value.
MIN_PEAK_RATIO = 4
# This many values precede the mode. Class ids that are sorted by frequency start with theirs.
MIN_PEAK_POSITION = 3

CODE_PATTERN = re.compile(r"[-+]?0\d.*|\d+[eE]\d+")  # 007 and 7E1 are names rather than numbers
# Beside only these words and numbers, NA is a missing value rather than an abbreviation.
ANSWER_WORDS = frozenset({"yes", "no", "y", "n", "true", "false", "t", "f", "none"})
NON_BLANK_NA_VALUES = DEFAULT_NA_VALUES - {""}
CONTINUOUS_TARGET_REMEDY = (
    t"Define its rare range with {Parameter('above')} or {Parameter('below')}, or bin it with "
    t"{Parameter('bins')}."
)


class TargetRanges(NamedTuple):
    """The options `above`, `below` and `bins`, resolved to values of the target."""

    above: float | None
    below: float | None
    edges: list[float] | None  # each is the inclusive upper bound of a bin


@dataclass(frozen=True)
class Labels:
    """The class of each row. Classes are numbered by first appearance, never by their names."""

    names: list[str]  # by code
    codes: IntArray  # per input row; `UNLABELED` for a row without a class
    labeled_indices: IntArray  # the rows that have a class
    ranges: TargetRanges | None = None  # set if the classes are ranges of a numeric target
    label_sets: LabelSets | None = None  # set if multilabel; a row's class is its rarest label

    @classmethod
    def from_codes(cls, names: list[str], codes: IntArray) -> Labels:
        """Return the labels for `codes`, which index `names`, renumbered by first appearance.

        A class that has no row is dropped.
        """
        labeled_indices = np.flatnonzero(codes != UNLABELED)
        present_codes, first_positions = np.unique(codes[labeled_indices], return_index=True)
        order = present_codes[np.argsort(first_positions)]
        new_codes = np.full(len(names) + 1, UNLABELED, np.int16)  # `UNLABELED` indexes the last
        new_codes[order] = np.arange(len(order))
        return cls([names[code] for code in order], new_codes[codes], labeled_indices)

    @property
    def rare_range(self) -> str | None:
        """The name of the class that `above` or `below` defines, if exactly one of them is set."""
        if self.ranges is None or self.ranges.edges or len(self.names) > 2:
            return None
        return next(name for name in self.names if name.startswith(("above", "below")))

    @property
    def names_are_cell_values(self) -> bool:
        """Whether `names` are values of the target column."""
        return self.ranges is None and self.label_sets is None

    def binarize_label(self, name: str) -> Labels:
        """Return the binary target of a multilabel one: 1 if a row has the label `name`, else 0."""
        label_sets = self.label_sets
        assert label_sets is not None
        codes = np.where(self.codes == UNLABELED, UNLABELED, 0)
        if name in label_sets.names:
            codes[label_sets.row_indices[label_sets.codes == label_sets.names.index(name)]] = 1
        return Labels([f"not {name}", name], codes, self.labeled_indices)


def read_labels(profile: TableProfile, column_index: int) -> Labels:
    """Return the values of the column `column_index` as classes.

    This raises a `DataError` if the column seems continuous, has fewer than two classes, or
    disagrees with the option `labels`.
    """
    table = profile.table
    quoted_name = quote_column_name(table, column_index)
    string_codes, unique_strings = profile.factorize_column(column_index)
    if len(unique_strings) > MAX_UNIQUE_STRING_COUNT:
        raise _build_class_limit_error(quoted_name, len(unique_strings))
    strings: list[str] = unique_strings.to_pylist()
    declared_labels = [label.strip() for label in profile.options.labels]

    custom_na_values = set(map(parse_label_key, profile.get_na_values(column_index, frozenset())))
    is_missing = np.array([parse_label_key(cell.lower()) in custom_na_values for cell in strings])
    if table.is_typed:
        is_labeled = ~is_missing[string_codes] & ~_mark_nulls(table.load_column(column_index))
    else:
        disabled_na_values = profile.get_disabled_na_values(column_index)
        valid_labels = declared_labels + [
            cell for cell in strings if cell.lower() in disabled_na_values
        ]
        is_missing = is_missing | _mark_default_na_values(
            quoted_name,
            strings,
            row_counts=np.bincount(string_codes, minlength=len(strings)),
            is_declared_missing=is_missing,
            valid_labels=valid_labels,
        )
        is_labeled = ~is_missing[string_codes]

    is_typed_text = table.is_typed and has_string_values(table.types[column_index])
    labels = _encode_classes(strings, string_codes, is_labeled, merge_integers=not is_typed_text)
    if not (declared_labels or is_typed_text):
        _refuse_continuous_target(quoted_name, labels)
    _check_class_count(quoted_name, labels.names)
    if declared_labels:
        _check_declared_labels(table, quoted_name, labels, declared_labels)
    warn_about_unlabeled_rows(table, column_index, np.flatnonzero(~is_labeled))
    _warn_about_letter_case(labels.names)
    return labels


def renumber_classes(labels: Labels, train_indices: IntArray) -> Labels:
    """Return `labels` numbered by first appearance at `train_indices`, with absent classes last."""
    first_positions = np.full(len(labels.names), len(train_indices))
    np.minimum.at(first_positions, labels.codes[train_indices], np.arange(len(train_indices)))
    order = np.argsort(first_positions, kind="stable")
    new_codes = np.append(np.argsort(order), UNLABELED).astype(np.int16)
    names = [labels.names[code] for code in order]
    return replace(labels, names=names, codes=new_codes[labels.codes])


def warn_about_unlabeled_rows(table: Table, column_index: int, row_indices: IntArray) -> None:
    """Warn that the rows at `row_indices`, if any, have no label in the column `column_index`."""
    if not len(row_indices):
        return
    cells = factorize_rows(table, column_index, row_indices)[1].to_pylist()
    examples = format_list(quote_text(cell) if cell else "nothing" for cell in cells)
    issue_warning(
        "no-label",
        f"Left out of every output: {format_count(len(row_indices), 'row')} with no label in "
        f"{quote_column_name(table, column_index)} "
        f"({format_first_locations(table, row_indices)}), where it holds {examples}.",
    )


def _mark_default_na_values(
    quoted_name: str,
    strings: list[str],
    row_counts: IntArray,
    is_declared_missing: BoolArray,
    valid_labels: list[str],
) -> BoolArray:
    """Return which of a target's unique `strings` are blank, or like NA and not in `valid_labels`.

    Among words, NA may mean North America. So unless `is_declared_missing` marks it, it raises a
    `DataError` if it has more than `MAX_NA_FRACTION` of the `row_counts`.
    """
    lowered = np.array([cell.lower() for cell in strings], object)
    is_na_value = np.array(
        [cell.lower() in NON_BLANK_NA_VALUES and cell not in valid_labels for cell in strings]
    )
    is_missing: BoolArray = (lowered == "") | is_na_value
    other_strings = lowered[~(is_missing | is_declared_missing)]
    if all(is_number_text(cell) or cell in ANSWER_WORDS for cell in other_strings):
        return is_missing
    for code in np.flatnonzero(is_na_value & ~is_declared_missing):
        fraction = row_counts[lowered == lowered[code]].sum() / row_counts.sum()
        if fraction > MAX_NA_FRACTION:
            na_value = strings[code]
            raise DataError(
                t"Column {quoted_name} holds {quote_text(na_value)} in {fraction:.0%} of its rows, "
                t"which could be a class or a missing value. Pass {Parameter('missing', na_value)} "
                t"to leave those rows out, or name every class with {Parameter('labels')}, as in "
                t"{Parameter('labels', na_value)}."
            )
    return is_missing


def _mark_nulls(cells: pa.Array) -> BoolArray:
    """Return which of `cells` are null or NaN."""
    decoded = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    return to_numpy(pc.is_null(decoded, nan_is_null=True))


def _encode_classes(
    strings: list[str], string_codes: IntArray, is_labeled: BoolArray, merge_integers: bool
) -> Labels:
    """Return the classes of the rows that `is_labeled` marks. `string_codes` index `strings`.

    With `merge_integers`, `1` and `1.0` are one class, named by the first to appear. `3.1` and
    `3.10` are always two.
    """
    names: list[str] = []
    class_codes_by_key: dict[Decimal | str, int] = {}
    class_codes = np.full(len(strings), UNLABELED, np.int16)
    # `strings` are in order of first appearance, so the classes are too.
    for string_code in np.flatnonzero(np.bincount(string_codes[is_labeled])):
        label = strings[string_code]
        key = parse_label_key(label) if merge_integers and _is_integer_label(label) else label
        if key not in class_codes_by_key:
            class_codes_by_key[key] = len(names)
            names.append(label)
        class_codes[string_code] = class_codes_by_key[key]
    codes = np.where(is_labeled, class_codes[string_codes], np.int16(UNLABELED))
    return Labels(names, codes, np.flatnonzero(is_labeled))


def _is_integer_label(label: str) -> bool:
    """Return whether `label` is an integer, rather than a code such as 007 or 7E1."""
    return is_integer_text(label) and not CODE_PATTERN.fullmatch(label)


def _refuse_continuous_target(quoted_name: str, labels: Labels) -> None:
    """Raise a `DataError` if the class names in `labels` seem to be measurements."""
    names = labels.names
    non_integers = [name for name in names if parse_decimal(name) and not is_integer_text(name)]
    has_many_values = len(names) > min(MAX_RATING_COUNT, len(labels.labeled_indices) / 2)
    has_many_non_integers = has_many_values and len(non_integers) > MAX_FRACTIONAL_RATING_COUNT
    if has_many_non_integers or _is_continuous_integer_target(labels):
        raise DataError(
            t"Column {quoted_name} holds {len(names):,} distinct numbers such as "
            t"{quote_text((non_integers or names)[0])}, so it is probably continuous. "
            t"{CONTINUOUS_TARGET_REMEDY} If they are classes, name each with {Parameter('labels')}."
        )


def _is_continuous_integer_target(labels: Labels) -> bool:
    """Return whether the classes in `labels` are many integers, distributed like measurements.

    Adjacent measurements are about equally frequent, and rise to a peak or spread over a wide
    range. Class ids fill their range, and their frequencies are unordered or descending.
    """
    names = labels.names
    if len(names) <= MAX_ORDINAL_CLASS_COUNT or not all(map(_is_integer_label, names)):
        return False
    values = np.array([parse_decimal(name) for name in names], float)
    log_counts = np.log(np.bincount(labels.codes[labels.labeled_indices])[np.argsort(values)])
    step_size = np.diff(np.sort(values)).min()
    is_sparse = np.ptp(values) > MIN_SPARSE_RANGE_RATIO * step_size * len(values)
    is_mostly_unique = np.median(log_counts) <= np.log(MAX_CONTINUOUS_MEDIAN_COUNT)
    # In random order, the mean squared difference of neighbors would be twice the variance.
    is_smooth = np.square(np.diff(log_counts)).mean() < log_counts.var()
    has_peak = (
        max(log_counts[0], log_counts[-1]) < log_counts.max() - np.log(MIN_PEAK_RATIO)
        and log_counts.argmax() >= MIN_PEAK_POSITION
    )
    return bool((is_sparse and is_mostly_unique) or (is_smooth and (is_sparse or has_peak)))


def _build_class_limit_error(quoted_name: str, unique_count: int) -> DataError:
    """Return the error for a target whose `unique_count` values exceed `MAX_CLASS_COUNT`."""
    return DataError(
        t"Column {quoted_name} has {unique_count:,} distinct values, and the limit is "
        t"{MAX_CLASS_COUNT:,} classes. It is probably continuous. {CONTINUOUS_TARGET_REMEDY} "
        t"Or choose another {Parameter('target')}."
    )


def _check_class_count(quoted_name: str, class_names: list[str]) -> None:
    """Raise a `DataError` unless there are from 2 to `MAX_CLASS_COUNT` `class_names`."""
    if len(class_names) > MAX_CLASS_COUNT:
        raise _build_class_limit_error(quoted_name, len(class_names))
    if len(class_names) < 2:
        content = f"only one class, {quote_text(class_names[0])}" if class_names else "no labels"
        raise DataError(
            t"Column {quoted_name} has {content}. Choose a {Parameter('target')} with two or more "
            t"classes."
        )


def _check_declared_labels(
    table: Table, quoted_name: str, labels: Labels, declared_labels: list[str]
) -> None:
    """Raise a `DataError` unless `declared_labels` are exactly the classes in `labels`."""
    declared_codes = set()
    for label in declared_labels:
        try:
            declared_codes.add(find_class(labels.names, label))
        except DataError:
            raise DataError(
                t"Column {quoted_name} has no row of class {quote_text(label)}, which "
                t"{Parameter('labels')} names. {suggest_names(label, labels.names)}"
            ) from None
    undeclared_codes = [code for code in range(len(labels.names)) if code not in declared_codes]
    if undeclared_codes:
        rows = np.flatnonzero(np.isin(labels.codes, undeclared_codes))
        undeclared_names = format_list(quote_text(labels.names[code]) for code in undeclared_codes)
        raise DataError(
            t"Column {quoted_name} holds {undeclared_names} in {format_count(len(rows), 'row')} "
            t"({format_first_locations(table, rows)}), which {Parameter('labels')} does not name. "
            t"Correct those rows, or add their labels to {Parameter('labels')} or "
            t"{Parameter('missing')}."
        )


def _warn_about_letter_case(class_names: list[str]) -> None:
    """Warn about each set of `class_names` that differ only in letter case."""
    variants_by_name: dict[str, list[str]] = {}
    for name in class_names:
        variants_by_name.setdefault(name.casefold(), []).append(name)
    for variants in variants_by_name.values():
        if len(variants) > 1:
            issue_warning(
                "label-case",
                f"The labels {format_list(map(quote_text, variants))} differ only in letter case, "
                "and count as different classes.",
            )
