"""The published definitions of the samplers, computed directly from a full distance matrix."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from support import encode_features

SHAPES = ("smooth", "integers", "duplicates", "gaps", "mixed", "categories", "offset", "range")
CLASS_FRACTIONS = ([0.8, 0.2], [0.6, 0.25, 0.15], [0.4, 0.3, 0.18, 0.12])


def make_degenerate_table(shape, seed, rows=90):
    """Return a frame with the difficulty `shape`, and options that set the role of every column.

    `seed` also selects the number of classes and columns, their overlap, and the scaling.
    """
    rng = np.random.default_rng([seed, SHAPES.index(shape)])
    class_counts = np.rint(np.multiply(CLASS_FRACTIONS[seed % 3], rows)).astype(int)
    labels = rng.permutation(np.repeat(np.arange(len(class_counts)), class_counts))
    column_count = 1 + seed % 4
    class_separation = seed % 2
    values = rng.normal(size=(len(labels), column_count)) + class_separation * labels[:, None]
    if shape in ("integers", "mixed", "offset"):
        values = np.rint(values * 2)
    if shape == "duplicates":
        values = values[rng.integers(15, size=len(labels))]
    if shape == "offset":
        values += 1e12
    if shape == "range":
        values[:, 0] += rng.choice([-1e7, 0, 1e7], len(labels))
    if shape in ("gaps", "mixed"):
        values[rng.random(values.shape) < 0.15] = np.nan

    numeric_columns = {}
    if shape != "categories":
        numeric_columns = {f"n{index}": column for index, column in enumerate(values.T)}
    categorical_columns = {}
    if shape in ("mixed", "categories"):
        for category_count in (2, 5, 25):
            categories = [None, *(f"v{index}" for index in range(category_count - 1))]
            categorical_columns[f"c{category_count}"] = rng.choice(categories, len(labels))
    options = {
        "number": list(numeric_columns),
        "category": list(categorical_columns),
        "scale": "none" if shape in ("offset", "range") or seed % 5 == 0 else "standard",
    }
    return pd.DataFrame(numeric_columns | categorical_columns).assign(y=labels), options


def convert_to_array(frame, scale="standard", category=(), number=()):
    """Return the features of `frame` as a matrix, and the keywords that describe its metric.

    The parameters are the options of `make_degenerate_table`, and the keywords are those of
    `FeatureMatrix.from_array`.
    """
    features = frame.drop(columns="y")
    for name in category:
        features[name] = pd.factorize(features[name])[0]
    metric_options = {
        "standardize": scale == "standard",
        "categorical_columns": [features.columns.get_loc(name) for name in category],
    }
    return features.to_numpy(float), metric_options


@dataclass(frozen=True)
class DistanceMatrix:
    """Squared distances between all rows, and the ranks that break their ties."""

    squared: np.ndarray
    tie_break_ranks: np.ndarray

    @classmethod
    def from_array(cls, X, tie_break_ranks=None, standardize=True, categorical_columns=()):
        """Return the distances between the rows of `X`. By default the earlier row wins a tie.

        A missing value counts as its column's median, and as a mismatch with any present value.
        """
        numeric_distances, mismatch_counts = np.zeros((2, len(X), len(X)))
        for index, column in enumerate(X.T):
            if index in categorical_columns:
                mismatch_counts += column[:, None] != column
                continue
            is_missing = np.isnan(column)
            imputed = np.where(is_missing, np.nanmedian(column), column)
            scale_factor = np.nanstd(column) if standardize else 1
            numeric_distances += ((imputed[:, None] - imputed) / scale_factor) ** 2
            mismatch_counts += is_missing[:, None] != is_missing
        if tie_break_ranks is None:
            tie_break_ranks = np.arange(len(X))
        return cls(numeric_distances + mismatch_counts, tie_break_ranks)

    def __getitem__(self, pairs):
        return self.squared[pairs]


def compute_squared_distances(frame, scale="standard", category=(), number=()):
    """Return the `DistanceMatrix` of `frame`, with the tie-break ranks of a run with seed 0."""
    X, metric_options = convert_to_array(frame, scale, category)
    features = encode_features(frame, scale=scale, category=category, number=number)
    return DistanceMatrix.from_array(X, features.tie_break_ranks, **metric_options)


def find_nearest(distances, row, reference_rows, k):
    """Return the `k` of `reference_rows` that are nearest to `row`, which is itself excluded."""
    others = np.array([other for other in reference_rows if other != row], int)
    order = np.lexsort((distances.tie_break_ranks[others], distances[row, others]))
    return others[order[:k]].tolist()


def find_other_class_neighbors(distances, labels, rows, row, k):
    """Return those of the `k` nearest `rows` to `row` that have another label."""
    neighbors = find_nearest(distances, row, rows, k)
    return [neighbor for neighbor in neighbors if labels[neighbor] != labels[row]]


def find_minority(labels):
    """Return the least frequent of `labels`. The first to appear wins a tie."""
    labels = list(labels)
    return min(dict.fromkeys(labels), key=labels.count)


def restore_emptied_classes(labels, kept_rows):
    """Return `kept_rows`, and all rows of any class of `labels` that they lack."""
    kept_labels = {labels[row] for row in kept_rows}
    return [row for row in range(len(labels)) if row in kept_rows or labels[row] not in kept_labels]


def apply_tomek(distances, labels, rows, cleaned_labels):
    """Return `rows` without those of `cleaned_labels` that are in a Tomek link."""
    nearest_distances = {
        row: distances[row, [other for other in rows if other != row]].min() for row in rows
    }

    def is_linked(row):
        return any(
            labels[row] != labels[other]
            and distances[row, other] == nearest_distances[row] == nearest_distances[other]
            for other in rows
        )

    return [row for row in rows if not (labels[row] in cleaned_labels and is_linked(row))]


def apply_enn(distances, labels, rows, cleaned_labels, k=3, vote="majority"):
    """Return `rows` without those of `cleaned_labels` that lose the `vote` of `k` neighbors."""
    max_other_class_count = 0 if vote == "all" else min(k, len(rows) - 1) / 2
    return [
        row
        for row in rows
        if labels[row] not in cleaned_labels
        or len(find_other_class_neighbors(distances, labels, rows, row, k)) <= max_other_class_count
    ]


def apply_renn(distances, labels, rows, cleaned_labels):
    """Return the `rows` that remain once `apply_enn` removes no more of them."""
    while (edited_rows := apply_enn(distances, labels, rows, cleaned_labels)) != rows:
        rows = edited_rows
    return rows


def apply_allknn(distances, labels, rows, cleaned_labels):
    """Return the `rows` that remain after `apply_enn` with 1, 2 and 3 neighbors."""
    for k in (1, 2, 3):
        rows = apply_enn(distances, labels, rows, cleaned_labels, k)
    return rows


def apply_ncr(distances, labels, rows, cleaned_labels):
    """Return `apply_enn` of `rows`, without the neighbors that outvote a minority row."""
    minority = find_minority(labels)
    outvoting_rows = set()
    for row in rows:
        if labels[row] != minority:
            continue
        neighbors = find_other_class_neighbors(distances, labels, rows, row, 3)
        if len(neighbors) > 1:
            outvoting_rows.update(other for other in neighbors if labels[other] in cleaned_labels)
    edited_rows = apply_enn(distances, labels, rows, cleaned_labels)
    return [row for row in edited_rows if row not in outvoting_rows]


def apply_cnn(distances, labels, initial_rows, scan_order):
    """Return `initial_rows` and the rows that 1-NN misclassifies in passes over `scan_order`."""
    subset = set(initial_rows)
    previous_size = 0
    while previous_size < len(subset):
        previous_size = len(subset)
        for row in scan_order:
            if row in subset:
                continue
            (nearest,) = find_nearest(distances, row, subset, 1)
            if labels[nearest] != labels[row]:
                subset.add(row)
    return sorted(subset)


def apply_nearmiss(distances, labels, version):
    """Return the minority rows, and as many of each other class by NearMiss `version` 1, 2 or 3."""
    minority = find_minority(labels)
    minority_rows = [row for row in range(len(labels)) if labels[row] == minority]
    kept_rows = list(minority_rows)
    for label in set(labels) - {minority}:
        class_rows = [row for row in range(len(labels)) if labels[row] == label]
        if version == 3:
            ranked_rows = _sort_by_neighbor_rank(distances, class_rows, minority_rows)
        else:
            ranked_rows = _sort_by_mean_distance(
                distances, class_rows, minority_rows, farthest=version == 2
            )
        kept_rows += ranked_rows[: len(minority_rows)]
    return sorted(kept_rows)


def _sort_by_mean_distance(distances, class_rows, minority_rows, farthest):
    """Return `class_rows` by mean distance to their 3 nearest, or `farthest`, `minority_rows`."""

    def compute_sort_key(row):
        sorted_distances = sorted(np.sqrt(distances[row, minority_rows]), reverse=farthest)
        return sum(sorted_distances[:3]) / 3, distances.tie_break_ranks[row]

    return sorted(class_rows, key=compute_sort_key)


def _sort_by_neighbor_rank(distances, class_rows, minority_rows):
    """Return `class_rows`: first the nearest to each of `minority_rows`, then the second, etc."""
    sort_keys = sorted(
        (rank, distances[minority_row, row], distances.tie_break_ranks[row], row)
        for minority_row in minority_rows
        for rank, row in enumerate(
            find_nearest(distances, minority_row, class_rows, len(class_rows))
        )
    )
    return list(dict.fromkeys(row for *_, row in sort_keys))
