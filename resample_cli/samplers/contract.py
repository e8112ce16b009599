"""The checks around every step of a chain: what a sampler may assume, and what it must return.

A sampler that needs features gets at least one, and rows with tie-break ranks. One that needs
memory gets rows that fit. It returns each kept row once, in any order.
"""

from dataclasses import replace

import numpy as np

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.tie_breaking import assign_tie_break_ranks
from resample_cli.runtime.context import get_context
from resample_cli.runtime.machine import format_byte_size
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.samplers.spec import SamplerSpec, SamplerType

BYTES_PER_COORDINATE = 24  # a sampler that loads its rows holds about three float64 copies
SUGGESTED_RATIOS = (0.001, 0.01, 0.1, 1)


def prepare_features(sampler: SamplerSpec, rows: SampleSet, seed: int) -> FeatureMatrix:
    """Return the features of `rows` as `sampler` needs them, with ties ordered by `seed`.

    Raises `DataError` if the sampler cannot run on these rows.
    """
    if sampler.needs_features and not rows.features.metric.feature_count:
        raise DataError(
            t"{sampler.name} needs distances, and no column is usable for them: each is an id, a "
            t"constant or free text. Pass one to {Parameter('number')} or {Parameter('category')}, "
            t"or use random-under or random-over."
        )
    if sampler.needs_memory:
        _require_memory(sampler, rows)
    return (
        assign_tie_break_ranks(rows.features, rows.labels, seed)
        if sampler.needs_features
        else rows.features
    )


def validate_output(sampler: SamplerSpec, before: SampleSet, after: SampleSet) -> SampleSet:
    """Return `after`, the output of `sampler` on `before`, sorted by row id.

    A class that the sampler left without rows, or without weight, is restored.
    """
    is_emptied = (after.class_counts == 0) & (before.class_counts > 0)
    for label in np.flatnonzero(is_emptied).tolist():
        described = before.classes.describe_class(label)
        issue_warning(
            "fallback", f"{sampler.name} would remove all of {described}, so it is left as it was."
        )
    if is_emptied.any():
        after = SampleSet.from_parts(
            [after, before.take(np.flatnonzero(is_emptied[before.labels]))]
        )
    if before.weights is not None:
        for label in np.flatnonzero((after.class_totals == 0) & (before.class_totals > 0)).tolist():
            after = _restore_heaviest_row(sampler, before, after, label)
    if not _has_ascending_ids(after):
        after = after.take(np.argsort(after.row_ids))
        if not _has_ascending_ids(after):
            raise RuntimeError(f"{sampler.name} kept a row twice. Repeats must be SyntheticRows.")
    return after


def _restore_heaviest_row(
    sampler: SamplerSpec, before: SampleSet, after: SampleSet, label: int
) -> SampleSet:
    """Return `after` with the heaviest row that the class `label` had in `before`.

    A class that keeps only rows of weight 0 would otherwise be invisible to a model.
    """
    assert before.weights is not None
    class_indices = before.find_class_indices(label)
    heaviest = before.take(class_indices[[before.weights[class_indices].argmax()]])
    if sampler.returns_weights:
        heaviest = replace(heaviest, weights=before.class_totals[[label]])
    if (
        sampler.sampler_type is SamplerType.UNDER
    ):  # its target count is exact, so another row must make room
        after = after.take(np.delete(np.arange(len(after)), after.find_class_indices(label)[-1:]))
    return SampleSet.from_parts([after, heaviest])


def _has_ascending_ids(rows: SampleSet) -> bool:
    return bool((rows.row_ids[1:] > rows.row_ids[:-1]).all())


def _require_memory(sampler: SamplerSpec, rows: SampleSet) -> None:
    """Raise `DataError` if `rows` do not fit in memory, with a chain that shrinks them first."""
    metric = rows.features.metric
    row_bytes = BYTES_PER_COORDINATE * max(metric.embedding_width, metric.feature_count)
    max_row_count = get_context().budget.total_bytes // row_bytes
    if len(rows) <= max_row_count:
        return
    alternative = ""
    for ratio in SUGGESTED_RATIOS:
        if np.minimum(rows.class_counts, round(rows.minority_count / ratio)).sum() <= max_row_count:
            alternative = (
                f", or shrink the table first, as in random-under:ratio={ratio}+{sampler.name}"
            )
            break
    raise DataError(
        t"{sampler.name} needs its {len(rows):,} rows in memory, which takes "
        t"{format_byte_size(len(rows) * row_bytes)}. Raise {Parameter('memory')}{alternative}."
    )
