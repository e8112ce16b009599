"""Screening: on a large table, ranks the costly candidates on a sample of each fold.

The sample keeps all minority rows and nearly every row close to them. So a cleaner finds the same
class boundaries there, and a model learns nearly what it would from all rows. Only the best
screened candidate then runs on all rows.

Screening saves a third of the CPU time. In one run each with `-j 1`, on generated tables with 30
features, `compare` chose the same candidates with and without it:

| Rows    | Minority | Candidates and model                    | Screened | Not screened |
| ------- | -------- | --------------------------------------- | -------- | ------------ |
| 100,000 | 0.3%     | the defaults                            | 29 s     | 44 s         |
| 15,000  | 1%       | smote and enn, and a forest of 20 trees | 12 s     | 18 s         |

Gains on the sample are approximate. In the second run, smote gained 0.00 on two screened folds,
and 0.12 on five full ones, which was not significant either.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from resample_cli.models.registry import Model
from resample_cli.pipeline.encoding import EncodedTrain
from resample_cli.samplers.chain import ChainRunner
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.samplers.syntax import Step, has_weighting_step, parse_chain
from resample_cli.samplers.under_sampling.unequal_probability import MIN_KEPT_PER_MINORITY_ROW
from resample_cli.utils.arrays import subsample_evenly

MIN_SCREENED_ROW_COUNT = 60_000  # in train; below it, the fixed cost of a fit leaves little to save
MIN_SCREENED_FOREST_ROW_COUNT = 10_000  # a forest costs far more per row
MAX_SAMPLE_FRACTION = 0.4  # of train; a larger sample saves too little
MIN_SCREENED_FRACTION = 0.5  # a candidate that keeps less of a fold is cheap without screening
ABSOLUTE_SIZE_OPTIONS = {"count", "min", "max"}  # row counts, which do not scale to a sample

type ScreeningSample = UnweightedSample | WeightedSample


class TrainRows(NamedTuple):
    """The rows that a model is fitted on for one candidate."""

    rows: SampleSet
    full_row_count: int  # how many rows the candidate has without screening
    is_sampled: bool


def should_screen(train: EncodedTrain, model: Model) -> bool:
    """Return whether `model` fits much faster, and nearly as well, on a sample of `train`."""
    if train.dataset.subgroups:  # a sample would leave some subgroups without a class
        return False
    rows = train.rows
    max_class_size = MIN_KEPT_PER_MINORITY_ROW * rows.minority_count
    min_sample_size = np.minimum(rows.class_counts, max_class_size).sum()
    if min_sample_size > MAX_SAMPLE_FRACTION * len(rows):
        return False
    if model.is_forest:
        return len(rows) >= MIN_SCREENED_FOREST_ROW_COUNT
    return model.family.supports_weighted_sample and len(rows) >= MIN_SCREENED_ROW_COUNT


def draw_screening_sample(
    fit_rows: SampleSet, runner: ChainRunner, model: Model
) -> ScreeningSample:
    """Return the sample of `fit_rows` that suits `model`. `runner` runs the chains on it."""
    sample_type = UnweightedSample if model.is_forest else WeightedSample
    return sample_type(fit_rows, runner)


class UnweightedSample:
    """The rows that `hard-under` keeps of a fold, for forests, which need unweighted rows."""

    def __init__(self, fit_rows: SampleSet, runner: ChainRunner) -> None:
        self._fit_rows = fit_rows
        self._runner = runner
        self._sample = runner.run_chain(fit_rows, parse_chain("hard-under"))[0]

    def run_chain(self, steps: list[Step], allow_unsampled: bool) -> TrainRows:
        """Return the result of `steps` on the sample.

        With `allow_unsampled`, return their result on all rows if it is small or has a fixed size.
        """
        full_result = self._runner.run_chain(self._fit_rows, steps)[0]
        has_fixed_size = any(step.given_options.keys() & ABSOLUTE_SIZE_OPTIONS for step in steps)
        is_small = len(full_result) < MIN_SCREENED_FRACTION * len(self._fit_rows)
        if allow_unsampled and (has_fixed_size or is_small):
            return TrainRows(full_result, len(full_result), is_sampled=False)
        sample_result = self._runner.run_chain(self._sample, steps)[0]
        return TrainRows(sample_result, len(full_result), is_sampled=True)


class WeightedSample:
    """The rows that `weighted-under` keeps of a fold, with weights that represent the others."""

    def __init__(self, fit_rows: SampleSet, runner: ChainRunner) -> None:
        self._fit_rows = fit_rows
        self._runner = runner
        self._sample = runner.run_chain(fit_rows, parse_chain("weighted-under"))[0]
        self._weight_by_input_row = np.zeros(fit_rows.input_row_count)  # 0 outside the sample
        self._weight_by_input_row[self._sample.source_indices] = self._sample.weights

    def run_chain(self, steps: list[Step], allow_unsampled: bool) -> TrainRows:
        """Return a weighted sample that represents the result of `steps` on all rows.

        Cleaners that only look at a row's neighbors run on the sample itself. Other chains run on
        all rows; with `allow_unsampled`, their result is returned in full if it is small or
        already weighted.
        """
        if all(step.sampler.is_local for step in steps):
            return self._subtract_removed_weights(self._runner.run_chain(self._sample, steps)[0])
        full_result = self._runner.run_chain(self._fit_rows, steps)[0]
        is_small = len(full_result) < MIN_SCREENED_FRACTION * len(self._fit_rows)
        if allow_unsampled and (is_small or has_weighting_step(steps)):
            return TrainRows(full_result, len(full_result), is_sampled=False)
        return TrainRows(self._subsample_result(full_result), len(full_result), is_sampled=True)

    def _subtract_removed_weights(self, cleaned: SampleSet) -> TrainRows:
        """Return the sample, minus the input weight of each row that is not in `cleaned`.

        A removed row keeps the weight of the other rows that it represents: the sparser the sample
        is around a row, the likelier its neighbors are to be of another class.
        """
        fit_rows = self._fit_rows
        source_indices = self._sample.source_indices
        is_removed = ~np.isin(source_indices, cleaned.source_indices, assume_unique=True)
        input_weights = (
            1
            if fit_rows.weights is None
            else fit_rows.weights[np.searchsorted(fit_rows.source_indices, source_indices)]
        )
        weights = self._weight_by_input_row[source_indices] - input_weights * is_removed
        kept_indices = np.flatnonzero((weights > 0) | ~is_removed)
        rows = replace(self._sample, weights=weights).take(kept_indices)
        return TrainRows(rows, len(fit_rows) - int(is_removed.sum()), is_sampled=True)

    def _subsample_result(self, rows: SampleSet) -> SampleSet:
        """Return the real `rows` that are in the sample, and a subsample of the synthetic ones.

        The subsample is at most as large as the sample, and is weighted to represent them all.
        """
        weights = np.where(rows.is_synthetic, 0, self._weight_by_input_row[rows.source_indices])
        synthetic_indices = np.flatnonzero(rows.is_synthetic)
        kept_indices = subsample_evenly(synthetic_indices, len(self._sample))
        kept_weights = 1 if rows.weights is None else rows.weights[kept_indices]
        weights[kept_indices] = kept_weights * len(synthetic_indices) / max(len(kept_indices), 1)
        return replace(rows, weights=weights).take(np.flatnonzero(weights))
