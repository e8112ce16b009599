"""Runs a chain inside each subgroup of the rows, as if that subgroup were the whole table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xxhash import xxh64_intdigest

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import collect_warnings, issue_warning
from resample_cli.samplers.classes import ClassInfo, find_minority_class, mark_rare_classes
from resample_cli.samplers.sample_set import SampleSet, StepResult
from resample_cli.samplers.syntax import Step
from resample_cli.utils.arrays import IntArray, mark_run_starts
from resample_cli.utils.text import format_count, format_list, quote_text

# `run_steps(rows, stream_key)` runs a chain with the random streams of that key.
type StepsRunner = Callable[[SampleSet, int], tuple[SampleSet, list[StepResult]]]


class Subgroups(NamedTuple):
    """A partition of the input rows by their values in some columns."""

    columns: list[str]
    values: list[tuple[str, ...]]  # per subgroup code, its value in each column
    codes: IntArray  # per input row

    def describe_subgroup(self, code: int) -> str:
        """Return the subgroup `code` for a message, as in `site 'north'`."""
        pairs = zip(self.columns, self.values[code], strict=True)
        return ", ".join(f"{column} {quote_text(value)}" for column, value in pairs)


def run_in_subgroups(
    rows: SampleSet, subgroups: Subgroups, steps: Sequence[Step], run_steps: StepsRunner
) -> tuple[SampleSet, list[StepResult]]:
    """Return `rows` after `run_steps` has run `steps` on each of `subgroups`, and their results.

    A subgroup that lacks a class is left unchanged.
    """
    codes = subgroups.codes[rows.source_indices]
    order = np.argsort(codes, kind="stable")
    is_required_class = (rows.class_counts > 0) & ~rows.classes.is_rare
    parts, skipped_subgroups = [], []
    # These empty results stand in if every subgroup is skipped.
    results_by_part = [[StepResult.from_change(step, rows, rows) for step in steps]]
    for indices in np.split(order, np.flatnonzero(mark_run_starts(codes[order]))[1:]):
        part, code = rows.take(indices), codes[indices[0]]
        if (part.class_counts[is_required_class] == 0).any():
            skipped_subgroups.append(subgroups.describe_subgroup(code))
        else:
            part, step_results = _run_in_subgroup(part, subgroups, code, run_steps)
            results_by_part.append(step_results)
        parts.append(part)
    if skipped_subgroups:
        issue_warning(
            "class-absent",
            t"Left as they are, since they lack a class in train: "
            t"{format_count(len(skipped_subgroups), 'value')} of {Parameter('by')} "
            t"({format_list(skipped_subgroups, 5)}).",
        )
    resampled = replace(SampleSet.from_parts(parts), classes=rows.classes)
    get_context().check_output_size(len(resampled), resampled.features.metric.feature_count)
    is_synthetic = resampled.is_synthetic  # each subgroup has numbered its own from the same start
    resampled.row_ids[is_synthetic] = rows.input_row_count + np.arange(
        np.count_nonzero(is_synthetic)
    )
    step_results = list(map(StepResult.from_parts, zip(*results_by_part, strict=True)))
    return resampled.take(np.argsort(resampled.row_ids)), step_results


def _run_in_subgroup(
    rows: SampleSet, subgroups: Subgroups, code: int, run_steps: StepsRunner
) -> tuple[SampleSet, list[StepResult]]:
    """Return the output of `run_steps` on `rows`, the subgroup `code`, which its messages name."""
    description, classes = subgroups.describe_subgroup(code), rows.classes
    is_rare = classes.is_rare | mark_rare_classes(rows.class_counts)
    if len(rare_here := np.flatnonzero(is_rare & ~classes.is_rare)):
        names = format_list(quote_text(classes.names[label]) for label in rare_here)
        issue_warning(
            "stray-class",
            f"In {description}: class {names} has too few train rows, and is left as it is.",
        )
    minority = find_minority_class(rows.class_counts, is_rare)
    rows = replace(rows, classes=ClassInfo(classes.names, minority, is_rare))
    # Without streams of their own, subgroups of one size would all keep the same positions.
    stream_key = xxh64_intdigest("\0".join(subgroups.values[code]).encode())
    try:
        with collect_warnings() as warnings:
            output = run_steps(rows, stream_key)
    except DataError as error:
        raise DataError(t"In {description}: {error.message}") from error
    for name, message in warnings:
        issue_warning(name, t"In {description}: {message}")
    return output
