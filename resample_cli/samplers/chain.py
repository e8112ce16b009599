"""Runs the steps of a chain one after another, under the rules that all samplers share."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from resample_cli.neighbors.duplicates import find_first_duplicates
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.classes import ClassInfo, find_class
from resample_cli.samplers.contract import prepare_features, validate_output
from resample_cli.samplers.postprocessor import NO_POSTPROCESSING, Postprocessor
from resample_cli.samplers.result import SamplerResult
from resample_cli.samplers.sample_set import SampleSet, StepResult
from resample_cli.samplers.spec import SamplerSpec, SamplerType
from resample_cli.samplers.strategy import SamplingStrategy
from resample_cli.samplers.subgroups import Subgroups, run_in_subgroups
from resample_cli.samplers.syntax import SIZE_OPTIONS, Step, has_weighting_step
from resample_cli.splitting.splitter import Splitter
from resample_cli.utils.arrays import BoolArray, FloatArray, IntArray
from resample_cli.utils.random_streams import RandomStream, create_rng
from resample_cli.utils.text import quote_text

DUPLICATE_SAMPLE_SIZE = 200  # rows of a class, which rule out most classes before a full pass


@dataclass(frozen=True)
class ChainRunner:
    """Runs chains on rows of one input."""

    seed: int = 0
    postprocessor: Postprocessor = NO_POSTPROCESSING
    splitter: Splitter | None = None  # of the input rows; a sampler's folds keep its groups whole
    subgroups: Subgroups | None = None  # each is resampled separately
    cache: dict[bytes, dict[Any, Any]] | None = None  # lets several chains share pilot models

    def run_chain(
        self, rows: SampleSet, steps: Sequence[Step], add_weight: bool = False
    ) -> tuple[SampleSet, list[StepResult]]:
        """Return `rows` after each of `steps` in turn, and the result of each step.

        With `add_weight`, or a sampler that returns weights, every step preserves the total weight
        of each class. `rows` are left unchanged.
        """
        rows = replace(rows, features=rows.features.fork_store())
        add_weight = add_weight or has_weighting_step(steps)
        if add_weight:
            rows = rows.scale_weights(np.ones(len(rows)))
        run_steps = partial(self._run_steps, steps=steps, preserves_totals=add_weight)
        if self.subgroups is None or all(
            step.sampler.sampler_type is SamplerType.SPLIT for step in steps
        ):
            resampled, step_results = run_steps(rows)
            _warn_about_damaged_classes(rows, resampled)
            return resampled, step_results
        return run_in_subgroups(rows, self.subgroups, steps, run_steps)

    def _run_steps(
        self, rows: SampleSet, *stream_key: int, steps: Sequence[Step], preserves_totals: bool
    ) -> tuple[SampleSet, list[StepResult]]:
        """Return `rows` after `steps`, and their results. `stream_key` selects other draws."""
        step_results = []
        for step_index, step in enumerate(steps):
            get_context().start_stage(step.sampler.name)
            sampler_function = _load_sampler_function(step.sampler)
            features = prepare_features(step.sampler, rows, self.seed)
            strategy = _build_strategy(step, steps[:step_index], rows.classes)
            rng = create_rng(self.seed, RandomStream.SAMPLER, step_index, *stream_key)
            keywords = _get_own_options(step) | self._build_extra_inputs(sampler_function, rows)
            result = sampler_function(features, rows.labels, strategy, rng, **keywords)
            resampled = validate_output(step.sampler, rows, rows.apply_result(result))
            if preserves_totals and not step.sampler.returns_weights:
                resampled = _restore_class_totals(resampled, rows.class_totals)
            step_results.append(StepResult.from_change(step, rows, resampled, result.label_issues))
            rows = resampled
        return rows, step_results

    def _build_extra_inputs(
        self, sampler_function: Callable[..., SamplerResult], rows: SampleSet
    ) -> dict[str, Any]:
        """Return the optional inputs for `rows` that `sampler_function` has a keyword for."""
        builders: dict[str, Callable[[], Any]] = {
            "sample_weight": lambda: rows.weights,
            "postprocessor": lambda: self.postprocessor.bind_rows(rows.source_indices),
            "splitter": lambda: self.splitter and self.splitter.take(rows.source_indices),
            "cache": lambda: self._get_cache(rows),
        }
        keywords = inspect.signature(sampler_function).parameters
        return {name: build() for name, build in builders.items() if name in keywords}

    def _get_cache(self, rows: SampleSet) -> dict[Any, Any] | None:
        """Return the cache that every chain shares for exactly these `rows`, if there is one."""
        if self.cache is None or (digest := rows.compute_digest()) is None:
            return None
        return self.cache.setdefault(digest, {})


def _load_sampler_function(sampler: SamplerSpec) -> Callable[..., SamplerResult]:
    """Import and return the function that implements `sampler`."""
    for library in sampler.libraries:  # first, so as to wait for a thread that is importing it
        import_module(library)
    module_name, _, function_name = sampler.function.rpartition(".")
    module = import_module(f"{__package__}.{module_name}")
    function: Callable[..., SamplerResult] = getattr(module, function_name)
    return function


def _get_own_options(step: Step) -> dict[str, Any]:
    """Return the options of `step` that are not part of its strategy, by their Python keywords."""
    return {
        name.replace("-", "_"): value
        for name, value in step.options.items()
        if name not in (*SIZE_OPTIONS, "classes")
    }


def _build_strategy(
    step: Step, earlier_steps: Sequence[Step], classes: ClassInfo
) -> SamplingStrategy:
    """Return the strategy that the options of `step` request, after `earlier_steps`."""
    options = step.options
    if step.sampler.sampler_type is SamplerType.CLEAN:
        return SamplingStrategy(
            classes, cleaned_labels=_find_cleaned_labels(step, earlier_steps, classes)
        )
    return SamplingStrategy(
        classes,
        target_counts={
            find_class(classes.names, name): count for name, count in options.get("count") or []
        },
        ratio=options.get("ratio"),
        per_minority_row=options.get("per-row"),
        kept_fraction=options.get("share"),
        max_count=options.get("max"),
        min_count=options.get("min"),
    )


def _find_cleaned_labels(
    step: Step, earlier_steps: Sequence[Step], classes: ClassInfo
) -> BoolArray | None:
    """Return, per label, whether the cleaner `step` may remove its rows; None for the default."""
    class_names = step.options["classes"]
    if class_names is None:
        follows_over_sampler = any(
            earlier.sampler.sampler_type is SamplerType.OVER for earlier in earlier_steps
        )
        return ~classes.is_rare if follows_over_sampler or step.sampler.cleans_minority else None
    if "all" in class_names:
        return np.ones(len(classes), bool)
    return np.isin(
        np.arange(len(classes)), [find_class(classes.names, name) for name in class_names]
    )


def _restore_class_totals(rows: SampleSet, class_totals: FloatArray) -> SampleSet:
    """Return `rows`, reweighted so that the weights of each class sum to `class_totals`.

    Given the totals from before a step, this undoes the change that the step made to the priors.
    """
    actual_totals = rows.class_totals
    factors = np.divide(
        class_totals, actual_totals, out=np.ones(len(class_totals)), where=actual_totals > 0
    )
    return rows.scale_weights(factors[rows.labels])


def _warn_about_damaged_classes(before: SampleSet, after: SampleSet) -> None:
    """Warn about each class that is very small, or mostly duplicates, `after` a chain."""
    names, minority = after.classes.names, after.classes.minority
    min_count = min(before.minority_count, after.minority_count)  # synthetic rows do not count
    for label in np.flatnonzero(after.class_counts).tolist():
        count_before, count_after = before.class_counts[label], after.class_counts[label]
        if count_before > before.minority_count and count_after < min_count:
            issue_warning(
                "class-damaged",
                f"Class {quote_text(names[label])} ends up with fewer rows ({count_after:,}) than "
                f"the minority, {quote_text(names[minority])} ({after.minority_count:,}).",
            )
        # A class of one row has had its own warning.
        is_resampled = count_before > 1 and count_after != count_before
        if is_resampled and count_after > 2 and _is_mostly_one_row(after, label):
            issue_warning(
                "class-damaged",
                f"Most of class {quote_text(names[label])} is now duplicates of one row.",
            )


def _is_mostly_one_row(rows: SampleSet, label: int) -> bool:
    """Return whether over half of the `rows` of the class `label` are equal to each other."""

    def compute_mode_fraction(indices: IntArray) -> float:
        features = rows.features.take(indices)
        row_codes = (
            find_first_duplicates(features)
            if features.metric.feature_count
            else rows.source_indices[indices]
        )
        return float(np.bincount(row_codes).max() / len(indices))

    class_indices = rows.find_class_indices(label)
    sample_indices = class_indices[:: len(class_indices) // DUPLICATE_SAMPLE_SIZE + 1]
    return (
        compute_mode_fraction(sample_indices) > 0.3 and compute_mode_fraction(class_indices) > 0.5
    )
