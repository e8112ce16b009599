"""The median and standard deviation of many columns at once."""

from collections.abc import Iterable

import numpy as np

from resample_cli.utils.arrays import CACHE_BLOCK_SIZE, FloatArray, iter_runs, iter_slices


def compute_medians_and_deviations(
    columns: FloatArray, ranges: FloatArray, missing_counts: Iterable[int]
) -> list[tuple[float, float]]:
    """Return the median and standard deviation of each row of `columns`, which it may reorder.

    `ranges` holds each row's maximum minus its minimum, and `missing_counts` its number of NaNs.
    Those are skipped, and a row without any other value gives (0, 0).
    """
    # Adjacent complete columns share the key None. A column with missing values is alone.
    keys = (position if count else None for position, count in enumerate(missing_counts))
    results = []
    for key, run in iter_runs(keys):
        values = columns[run]
        if key is not None:
            values = values[~np.isnan(values)][None]
        if values.size:
            results += _summarize_complete_rows(values, ranges[run])
        else:
            results.append((0.0, 0.0))
    return results


def _summarize_complete_rows(values: FloatArray, ranges: FloatArray) -> list[tuple[float, float]]:
    """Return the median and standard deviation of each row of `values`, which it reorders in place.

    `ranges` holds each row's maximum minus its minimum.
    """
    count = values.shape[1]
    # Dividing by a power of two is exact, and keeps the squares from overflowing.
    divisors = 2.0 ** np.frexp(ranges)[1]
    means = values.mean(axis=1, keepdims=True)
    square_sums = np.zeros(len(values))
    for chunk in iter_slices(count, CACHE_BLOCK_SIZE):
        residuals = values[:, chunk] - means
        residuals /= divisors[:, None]
        square_sums += np.square(residuals, out=residuals).sum(axis=1)
    deviations = np.sqrt(square_sums / count) * divisors

    middle = count // 2
    values.partition(middle, axis=1)
    lower_medians = values[:, middle] if count % 2 else values[:, :middle].max(axis=1)
    medians = (lower_medians + values[:, middle]) / 2
    return list(zip(medians.tolist(), deviations.tolist(), strict=True))
