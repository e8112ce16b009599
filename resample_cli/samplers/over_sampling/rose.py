"""ROSE, a smoothed bootstrap (Menardi and Torelli 2014)."""

import numpy as np
from numpy.random import Generator, default_rng

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.generation import BLOCK_ALIGNMENT, derive_rows
from resample_cli.samplers.postprocessor import NO_POSTPROCESSING, Postprocessor
from resample_cli.samplers.result import SamplerResult, SyntheticRows
from resample_cli.samplers.strategy import SamplingStrategy, grow_classes
from resample_cli.utils.arrays import FloatArray, IntArray, iter_slices


def apply_rose(
    features: FeatureMatrix,
    labels: IntArray,
    strategy: SamplingStrategy,
    rng: Generator,
    *,
    shrink: float,
    postprocessor: Postprocessor = NO_POSTPROCESSING,
) -> SamplerResult:
    """Repeat random rows, with Gaussian noise of `shrink` times Silverman's bandwidth."""
    column_count = features.continuous_count

    def draw_smoothed_rows(class_indices: IntArray, synthetic_count: int) -> SyntheticRows:
        if not column_count:
            issue_warning("fallback", "No column is continuous, so rose only repeats rows.")
        class_features = features.take(class_indices)
        class_postprocessor = postprocessor.fit_class(class_features, labels[class_indices[0]])
        silverman_factor = (4 / ((column_count + 2) * len(class_indices))) ** (
            1 / (column_count + 4)
        )
        columns = class_postprocessor.mask_point_masses(class_features.load_continuous())
        deviations = np.array([_compute_deviation(column) for column in columns])
        bandwidths = shrink * silverman_factor * deviations[:, None]
        noise_seed = int(rng.integers(2**63))
        base_indices = rng.choice(class_indices, synthetic_count)
        target_noise = None
        if features.has_target:
            bandwidth = (
                shrink * silverman_factor * _compute_deviation(class_features.load_targets())
            )
            target_noise = bandwidth * rng.standard_normal(synthetic_count)

        def add_noise(values: FloatArray, block: slice) -> None:
            # Each batch has a stream of its own, so the noise does not depend on the block size.
            for batch in iter_slices(block.stop - block.start, BLOCK_ALIGNMENT):
                continuous = values[:column_count, batch]
                batch_rng = default_rng([noise_seed, block.start + batch.start])
                continuous += bandwidths * batch_rng.standard_normal(continuous.shape)
            if target_noise is not None:
                values[-1] += target_noise[block]

        return derive_rows(features, base_indices, add_noise, class_postprocessor)

    return grow_classes(features, labels, strategy, draw_smoothed_rows)


def _compute_deviation(values: FloatArray) -> float:
    """Return the sample standard deviation of `values` without NaN, or 0 if under two remain."""
    present = values[~np.isnan(values)]
    return float(present.std(ddof=1)) if len(present) > 1 else 0.0
