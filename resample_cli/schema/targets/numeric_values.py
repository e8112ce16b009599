"""Parses a numeric target, and finds its invalid cells and its totals rows."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.schema.parsing.affixes import AFFIXED_NUMBER_PATTERN, Affix
from resample_cli.schema.parsing.cells import (
    factorize_rows,
    format_first_locations,
    mark_missing,
    quote_column_name,
)
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.profile.type_inference import InferredType, ParsedColumn
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray, to_arrow, to_numpy
from resample_cli.utils.numerals import parse_decimal
from resample_cli.utils.text import format_count, format_list, quote_text

MAX_SHOWN_VALUE_COUNT = 3  # invalid values in an error message
MAX_SUGGESTION_LENGTH = 200  # in characters; a longer value of `missing` would swamp the message

RELATIVE_TOLERANCE = 1e-3  # a total is often computed before its terms are rounded
MIN_TERM_COUNT = 10  # fewer nonzero terms can add up to another value by coincidence
MIN_TOTAL_TO_TERM_RATIO = 2  # of magnitudes; a signed column's sum can equal any ordinary value
MIN_TERMS_PER_SUBTOTAL = 2  # on average; with one term each, the rows are merely duplicated
MAX_FOOTER_ROW_COUNT = 5  # rows after the total, such as a mean
MAX_FEATURE_COUNT = 8  # limits the cost of searching a wide table for totals
MIN_AGREEING_FEATURE_COUNT = 2  # a sum in one feature alone may be a coincidence


def parse_numeric_target(profile: TableProfile, column_index: int) -> ParsedColumn:
    """Return the column `column_index` as numbers, with NaN where it is missing.

    This raises a `DataError` if any cell is neither a finite number nor missing.
    """
    table = profile.table
    parser = ColumnParser(profile, np.arange(len(table)))
    parsed = parser.parse_column(column_index, as_number=True)
    if parsed.inferred_type is InferredType.TEXT:
        _refuse_invalid_affixed_values(parser, column_index)
    if parsed.inferred_type is not InferredType.NUMBER or np.isnan(parsed.values).all():
        raise DataError(
            t"Column {quote_column_name(table, column_index)} holds no numbers. "
            t"Drop {Parameter('above')}, {Parameter('below')} and {Parameter('bins')}."
        )
    if len(nan_rows := np.flatnonzero(np.isnan(parsed.values))):
        is_missing = _mark_missing_rows(profile, column_index, nan_rows, parsed.affix)
        _refuse_invalid_rows(profile, column_index, nan_rows[~is_missing])
    return replace(parsed, values=_widen_through_text(parsed.values, table.types[column_index]))


def _widen_through_text(values: FloatArray, dtype: pa.DataType) -> FloatArray:
    """Return `values`, which came from the type `dtype`, as the float64 of their shortest text.

    The float32 0.1 exceeds the float64 0.1, so it would otherwise count as above a bound of 0.1.
    """
    if pa.types.is_float32(dtype):
        return to_numpy(to_arrow(values.astype(np.float32)).cast(pa.string()).cast(pa.float64()))
    if pa.types.is_float16(dtype):  # Arrow prints it with the digits of a wider type
        unique_values, inverse = np.unique(values, return_inverse=True)
        widened: FloatArray = unique_values.astype(np.float16).astype(str).astype(float)
        return widened[inverse]
    return values


def _mark_missing_rows(
    profile: TableProfile, column_index: int, row_indices: IntArray, affix: Affix
) -> BoolArray:
    """Return which of `row_indices` hold one of the `na_values` of the column `column_index`.

    A sentinel is compared as a number, after `affix` is stripped from the cell.
    """
    codes, unique_strings = factorize_rows(profile.table, column_index, row_indices)
    custom_na_values = profile.get_custom_na_values(column_index)
    sentinels = {parse_decimal(text.strip()) for text in custom_na_values} - {None}
    stripped_strings = affix.strip_from(unique_strings).to_pylist()
    is_sentinel = np.array([parse_decimal(cell) in sentinels for cell in stripped_strings])
    is_na_value = mark_missing(unique_strings, profile.get_na_values(column_index))
    is_missing: BoolArray = is_na_value | is_sentinel
    return is_missing[codes]


def _refuse_invalid_affixed_values(parser: ColumnParser, column_index: int) -> None:
    """Refuse the invalid cells of a target that was inferred to be text, but is mostly like $500.

    Many cells such as >$1000 cause that inference, and the error should name them.
    """
    profile = parser.profile
    sample = parser.sample_strings(column_index)
    number_count = sum(bool(AFFIXED_NUMBER_PATTERN.fullmatch(cell)) for cell in sample)
    if number_count <= len(sample) / 2:
        return
    codes, unique_strings = profile.factorize_column(column_index)
    is_number = np.array(
        [bool(AFFIXED_NUMBER_PATTERN.fullmatch(cell)) for cell in unique_strings.to_pylist()]
    )
    is_valid = is_number | mark_missing(unique_strings, profile.get_na_values(column_index))
    _refuse_invalid_rows(profile, column_index, np.flatnonzero(~is_valid[codes]))


def _refuse_invalid_rows(profile: TableProfile, column_index: int, row_indices: IntArray) -> None:
    """Raise a `DataError` that names the invalid target cells at `row_indices`, if there are any.

    A censored value such as >1000 is usually in the rare range, so dropping it would bias train.
    """
    if not len(row_indices):
        return
    table = profile.table
    name = table.get_display_name(column_index)
    cells = factorize_rows(table, column_index, row_indices)[1].to_pylist()
    na_entry = f"{name}={cells[0]}"
    is_short = len(na_entry) <= MAX_SUGGESTION_LENGTH
    remedy = Parameter("missing", na_entry if is_short else "COLUMN=TEXT")
    ending = ", and likewise for each other value" if len(cells) > 1 else ""
    raise DataError(
        t"The target {quote_text(name)} is not a finite number in "
        t"{format_count(len(row_indices), 'row')} ({format_first_locations(table, row_indices)}), "
        t"where it holds {format_list(map(quote_text, cells), MAX_SHOWN_VALUE_COUNT)}. Replace "
        t"those cells with numbers or, to leave their rows out, pass {remedy}{ending}."
    )


def find_totals_rows(profile: TableProfile, target_values: FloatArray) -> IntArray:
    """Return the rows that sum other rows in `target_values`, or else in several numeric features.

    Only values are examined, because a caption may be in any language or absent. The features of
    `profile` identify a totals row whose target is a mean, a rate or a sum of mixed signs.
    """
    totals_rows = _find_sum_rows(target_values)
    if not totals_rows:
        features = islice(profile.numeric_columns.values(), MAX_FEATURE_COUNT)
        votes = Counter(
            row for feature in features for row in _find_sum_rows(feature.load_values())
        )
        totals_rows = [row for row, count in votes.items() if count >= MIN_AGREEING_FEATURE_COUNT]
    return np.array(sorted(totals_rows), int)


def _find_sum_rows(values: FloatArray) -> list[int]:
    """Return the indices of the grand total and of any subtotals in the column `values`."""
    terms = np.where(np.isnan(values), 0.0, values)
    if subtotal_rows := _find_subtotal_rows(terms):
        return subtotal_rows
    total_row = int(np.abs(terms).argmax())
    total = terms[total_row]
    terms[total_row] = 0
    subtotal_rows = _find_subtotal_rows(terms)
    terms[subtotal_rows] = 0
    is_in_footer = len(terms) - 1 - total_row <= MAX_FOOTER_ROW_COUNT
    if _is_grand_total(total, terms) or (
        is_in_footer and _is_grand_total(total, terms[:total_row])
    ):
        return [total_row, *subtotal_rows]
    return []


def _is_grand_total(total: float, terms: FloatArray) -> bool:
    """Return whether `total` is the sum of `terms`, and unlikely to be so by coincidence."""
    return bool(
        _is_close(float(terms.sum()), total)
        and np.count_nonzero(terms) >= MIN_TERM_COUNT
        and abs(total) > MIN_TOTAL_TO_TERM_RATIO * np.abs(terms).max()
    )


def _find_subtotal_rows(values: FloatArray) -> list[int]:
    """Return the last row of each run, if `values` consists of runs that each end in their sum.

    One such run is often a coincidence, so every row must belong to one, and there must be several.
    """
    nonzero_rows = np.flatnonzero(values)
    nonzero_values = values[nonzero_rows]
    # Magnitudes keep the prefix sums sorted. A run of mixed signs then fails to match.
    magnitudes = np.abs(nonzero_values)
    prefix_sums = np.append(0, np.cumsum(magnitudes))
    subtotal_rows = []
    end = len(nonzero_rows) - 1
    while end >= 0:
        expected_prefix = prefix_sums[end] - magnitudes[end]
        start = int(np.searchsorted(prefix_sums, expected_prefix))
        if start and np.mean(prefix_sums[start - 1 : start + 1]) > expected_prefix:
            start -= 1  # the previous prefix sum is nearer
        if not _is_close(float(nonzero_values[start:end].sum()), nonzero_values[end]):
            return []
        subtotal_rows.append(int(nonzero_rows[end]))
        end = start - 1
    min_term_count = max(MIN_TERM_COUNT, MIN_TERMS_PER_SUBTOTAL * len(subtotal_rows))
    has_enough_terms = len(nonzero_rows) - len(subtotal_rows) >= min_term_count
    # A repeating design such as 1, 2, 3, 1, 2, 3 also has such runs, but their sums are equal.
    distinct_sum_count = len(np.unique(values[subtotal_rows]))
    are_sums_varied = distinct_sum_count > max(1, len(subtotal_rows) / 2)
    return subtotal_rows if are_sums_varied and has_enough_terms else []


def _is_close(term_sum: float, total: float) -> bool:
    """Return whether `term_sum` is within `RELATIVE_TOLERANCE` of `total`."""
    return bool(abs(term_sum - total) <= RELATIVE_TOLERANCE * abs(total))
