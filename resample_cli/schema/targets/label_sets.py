"""Reads a multilabel target from binary indicator columns, from lists, or from delimited text."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.strings import to_strings
from resample_cli.messages import Parameter
from resample_cli.runtime.context import get_context
from resample_cli.schema.parsing.cells import (
    factorize_cells,
    mark_missing,
    match_pattern,
    quote_column_name,
)
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.targets.labels import (
    MAX_CLASS_COUNT,
    UNLABELED,
    Labels,
    warn_about_unlabeled_rows,
)
from resample_cli.splitting.multilabel import LabelSets
from resample_cli.utils.arrays import (
    BoolArray,
    IntArray,
    combine_chunks,
    find_unique,
    to_arrow,
    to_numpy,
)
from resample_cli.utils.numerals import parse_decimal
from resample_cli.utils.text import quote_text

EMPTY_SET_CLASS_NAME = "(no label)"
TRUE_VALUES = {1, "true", "t", "yes", "y"}
FALSE_VALUES = {0, "false", "f", "no", "n"}
INDICATOR_BYTES_PER_ROW = 16  # the working memory for reading one indicator column

QUOTED_STRING_PATTERN = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
LITERAL_PATTERN = rf"{QUOTED_STRING_PATTERN}|-?\d+"
# A list as pandas, NumPy or JSON prints it. Its items are literals, so they need no separator.
LITERAL_LIST_PATTERN = rf"\[\s*(?:(?:{LITERAL_PATTERN})[,\s]*)*\]"
# One pair of brackets around the entire cell: a PostgreSQL array, a Python set or tuple, an R
# vector, a Spark list. Other brackets, as in [bug]|[ui], are part of the labels.
COLLECTION_PATTERN = "|".join(
    [
        rf"\{{(?:{QUOTED_STRING_PATTERN}|[^{{}}])*\}}",
        rf"\[(?:{QUOTED_STRING_PATTERN}|[^\[\]])*\]",
        rf"(?:c|set|frozenset)?\((?:{QUOTED_STRING_PATTERN}|[^()])*\)",
    ]
)
COLLECTION_CONTENT_PATTERN = re.compile(r"(?:frozenset\(\{(.*)\}\)|[a-z]*.(.*).)", re.DOTALL)


def read_label_sets(profile: TableProfile) -> Labels:
    """Return the multilabel target of `profile`, with each row's rarest label as its class."""
    if len(profile.target_indices) > 1:
        label_sets, is_missing = _read_indicator_columns(profile)
    else:
        label_sets, is_missing = _read_list_column(profile, profile.target_indices[0])
    names = label_sets.names
    if len(names) >= MAX_CLASS_COUNT:  # one class is reserved for the empty set
        raise DataError(
            t"The target has {len(names):,} labels, and the limit is {MAX_CLASS_COUNT - 1:,}. "
            t"Drop the rarest, or check {Parameter('label_separator')}."
        )
    is_kept = ~is_missing[label_sets.row_indices]
    label_sets = LabelSets(names, label_sets.row_indices[is_kept], label_sets.codes[is_kept])
    label_counts = np.bincount(label_sets.codes, minlength=len(names))
    codes_by_rarity = np.argsort(label_counts, kind="stable")
    labels = _classify_by_rarest_label(label_sets, is_missing, codes_by_rarity)
    if len(labels.names) < 2:
        raise DataError(
            t"Every row has the same labels, or none. Check {Parameter('target')} and "
            t"{Parameter('label_separator')}."
        )
    return labels


def refit_rarest_labels(labels: Labels, train_indices: IntArray) -> Labels:
    """Return the multilabel `labels` with each label's rarity counted at `train_indices` alone."""
    label_sets = labels.label_sets
    assert label_sets is not None
    train_counts = label_sets.count_labels(train_indices, len(labels.codes))
    # Names break ties, because the order of the label codes depends on held-out rows.
    codes_by_rarity = np.lexsort((np.array(label_sets.names), train_counts))
    return _classify_by_rarest_label(label_sets, labels.codes == UNLABELED, codes_by_rarity)


def _classify_by_rarest_label(
    label_sets: LabelSets, is_missing: BoolArray, codes_by_rarity: IntArray
) -> Labels:
    """Return classes in which each row has the first of its labels in `codes_by_rarity`.

    Rows with an empty set of labels form one more class. Rows that `is_missing` marks have none.
    """
    empty_set_code = len(codes_by_rarity)
    rarity_ranks = np.argsort(codes_by_rarity)
    min_ranks = np.full(len(is_missing), empty_set_code)
    np.minimum.at(min_ranks, label_sets.row_indices, rarity_ranks[label_sets.codes])
    codes = np.where(is_missing, UNLABELED, np.append(codes_by_rarity, empty_set_code)[min_ranks])
    labels = Labels.from_codes([*label_sets.names, EMPTY_SET_CLASS_NAME], codes)
    return replace(labels, label_sets=label_sets)


def _read_indicator_columns(profile: TableProfile) -> tuple[LabelSets, BoolArray]:
    """Return a label for each binary target column, and which rows have a missing value in any."""
    table = profile.table
    columns = get_context().map(
        lambda column_index: _read_indicator_column(profile, column_index),
        profile.target_indices,
        INDICATOR_BYTES_PER_ROW * len(table),
    )
    positive_rows, missing_rows = zip(*columns, strict=True)
    is_missing = np.zeros(len(table), bool)
    is_missing[np.concatenate(missing_rows)] = True
    names = list(map(table.get_display_name, profile.target_indices))
    codes = np.arange(len(names)).repeat([len(rows) for rows in positive_rows])
    return LabelSets(names, np.concatenate(positive_rows), codes), is_missing


def _read_indicator_column(profile: TableProfile, column_index: int) -> tuple[IntArray, IntArray]:
    """Return the rows where the binary column `column_index` is true, and where it is missing."""
    table = profile.table
    codes, unique_strings = factorize_cells(table.load_column(column_index))
    is_missing = mark_missing(unique_strings, profile.get_na_values(column_index))
    is_true = np.zeros(len(unique_strings), bool)
    for code in np.flatnonzero(~is_missing):
        cell = unique_strings[code].as_py()
        number = parse_decimal(cell)
        value = cell.lower() if number is None else number
        if value not in TRUE_VALUES | FALSE_VALUES:
            raise UsageError(
                t"{Parameter('target')} is repeated, which requires binary columns, but "
                t"{quote_column_name(table, column_index)} holds {quote_text(cell)}. Keep one "
                t"target, or encode each label as 0 and 1."
            )
        is_true[code] = value in TRUE_VALUES
    missing_rows = np.flatnonzero(is_missing[codes] if is_missing.any() else [])
    warn_about_unlabeled_rows(table, column_index, missing_rows)
    return np.flatnonzero(is_true[codes]), missing_rows


def _read_list_column(profile: TableProfile, column_index: int) -> tuple[LabelSets, BoolArray]:
    """Return the labels in the lists or delimited text of a column, and which rows are missing.

    An empty list or cell is an empty set of labels. A null is missing, as is NA in a text file.
    """
    table = profile.table
    cells = table.load_column(column_index)
    is_missing = to_numpy(cells.is_null()) & table.is_typed
    if not pa.types.is_nested(cells.type):
        cells = pc.utf8_trim_whitespace(to_strings(cells))
        if not table.is_typed:
            is_missing |= mark_missing(cells, profile.get_na_values(column_index) - {""})
        assert profile.options.label_separator is not None
        cells = _split_label_lists(cells, is_missing, profile.options.label_separator)
    elif pa.types.is_nested(getattr(cells.type, "value_type", cells.type)):
        raise DataError(
            f"Column {quote_column_name(table, column_index)} must hold flat lists of labels."
        )
    label_sets = _encode_label_lists(cells, is_missing)
    warn_about_unlabeled_rows(table, column_index, np.flatnonzero(is_missing))
    return label_sets, is_missing


def _encode_label_lists(lists: pa.Array, is_missing: BoolArray) -> LabelSets:
    """Return the unique, non-empty labels in each of `lists` that `is_missing` does not mark."""
    item_codes, unique_strings = factorize_cells(combine_chunks(pc.list_flatten(lists)))
    item_rows = np.arange(len(lists)).repeat(to_numpy(pc.list_value_length(lists)))
    strings = unique_strings.to_pylist()
    if strings:
        is_label = np.not_equal(strings, "")[item_codes] & ~is_missing[item_rows]
    else:
        is_label = np.zeros(0, bool)
    string_codes, label_codes = np.unique(item_codes[is_label], return_inverse=True)
    # Each (row, label) pair is packed into one integer, to drop labels that repeat in a row.
    unique_pairs = find_unique(item_rows[is_label] * len(strings) + label_codes)
    rows, codes = np.divmod(unique_pairs, max(len(strings), 1))
    return LabelSets([strings[code] for code in string_codes], rows, codes)


def _split_label_lists(cells: pa.Array, is_missing: BoolArray, separator: str) -> pa.Array:
    """Return a list of labels for each of the trimmed `cells`.

    A cell is text delimited by `separator`, or a printed collection such as `['a', 'b']` or
    `{a,b}`. The cells that `is_missing` marks are no evidence for either.
    """
    is_blank = is_missing | match_pattern(cells, "")
    has_only_literal_lists = (is_blank | match_pattern(cells, LITERAL_LIST_PATTERN)).all()
    is_collection = match_pattern(cells, COLLECTION_PATTERN)
    if not (has_only_literal_lists or is_collection.any()):
        return pc.split_pattern(cells, separator)
    codes, unique_strings = factorize_cells(cells)
    strings: list[str] = unique_strings.to_pylist()
    if has_only_literal_lists:
        lists = [list(map(_unquote_label, re.findall(LITERAL_PATTERN, cell))) for cell in strings]
    else:
        pairs = list(zip(strings, match_pattern(unique_strings, COLLECTION_PATTERN), strict=True))
        has_separator = any(separator in cell for cell, is_bracketed in pairs if is_bracketed)
        if not (has_separator or (is_blank | is_collection).all()):
            return pc.split_pattern(cells, separator)  # the brackets are in a label, as in (none)
        item_separator = separator if has_separator else ","
        lists = [
            _split_collection(cell, item_separator) if is_bracketed else cell.split(separator)
            for cell, is_bracketed in pairs
        ]
    return pa.array(lists, pa.list_(pa.string())).take(to_arrow(codes))


def _split_collection(cell: str, separator: str) -> list[str]:
    """Return the labels between the brackets of `cell`, split at each unquoted `separator`."""
    match = COLLECTION_CONTENT_PATTERN.fullmatch(cell)
    assert match is not None
    content = match[1] or match[2] or ""
    item_pattern = rf"\s*(?:({QUOTED_STRING_PATTERN}),?\s*?|(.*?))(?:{re.escape(separator)}|\Z)"
    items = re.findall(item_pattern, content, re.DOTALL)
    if cell.startswith("{"):  # in a PostgreSQL array, an unquoted NULL is a null element
        items = [(quoted, bare) for quoted, bare in items if bare.strip().upper() != "NULL"]
    return [_unquote_label(quoted) if quoted else bare for quoted, bare in items]


def _unquote_label(literal: str) -> str:
    """Return the text of the JSON or Python `literal`. If it is invalid, only strip its quotes."""
    with suppress(ValueError, SyntaxError):
        label = json.loads(literal) if literal.startswith('"') else ast.literal_eval(literal)
        return str(label).encode(errors="backslashreplace").decode()  # escapes lone surrogates
    return literal.strip("'\"")
