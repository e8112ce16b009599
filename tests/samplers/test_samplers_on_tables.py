"""How the samplers treat what only a table has: decimals, categories, missing values and groups."""

import brute_force
import numpy as np
import pandas as pd
import pytest
from support import (
    count_train_classes,
    find_kept_indices,
    get_synthetic_rows,
    make_blobs,
    run_sampler,
)

from resample_cli import resample
from resample_cli.api.frames import convert_frame
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.dataset import split_table
from resample_cli.pipeline.encoding import encode_train
from resample_cli.samplers.generation import interpolate_rows

FRAME = make_blobs((300, 40), columns=4, apart=0.9)


def test_cleaner_after_an_over_sampler_sees_the_rounded_values_of_every_class():
    frame = make_blobs((150, 25), apart=0.5).round(1)
    oversampled = run_sampler(frame, "smote", scale="none").train.reset_index(drop=True)
    in_tenths = (oversampled * 10).round().assign(y=oversampled["y"])
    distances = brute_force.compute_squared_distances(in_tenths, "none")
    expected = brute_force.apply_enn(
        distances, oversampled["y"].tolist(), range(len(oversampled)), {0, 1}
    )
    result = run_sampler(frame, "smote+enn", scale="none")
    assert result.train.to_numpy().tolist() == oversampled.loc[expected].to_numpy().tolist()
    assert max(count_train_classes(result).values()) < 150


def test_equal_decimal_distances_tie_despite_float_rounding():
    frame = pd.DataFrame({"x": [0.1, 0.2, 0.3, 5.0, 5.2, 5.3], "y": [1, 0, 0, 0, 0, 0]})
    assert 0.3 - 0.2 < 0.2 - 0.1
    assert find_kept_indices(frame, "tomek", number="x") == [0, 2, 3, 4, 5]


def test_decimal_columns_are_interpolated_as_scaled_integers():
    frame = pd.DataFrame({"a": [-12.5, -10.5, 0.25], "b": [-5, -2.5, 0.25], "y": [1, 1, 0]})
    table_options = TableOptions("y", None, number=["a", "b"])
    train = encode_train(split_table(convert_frame(frame), table_options))
    features = train.rows.features
    synthetic = interpolate_rows(
        features,
        base_indices=np.array([0]),
        neighbor_indices=np.array([1]),
        steps=np.array([0.7]),
        postprocessor=train.postprocessor.fit_class(features.take(np.arange(2)), 0),
    )
    assert (synthetic.features.load_values()[:, 0] / 100).tolist() == [-11.1, -3.25]


def test_synthetic_integers_are_rounded_not_truncated():
    frame = pd.DataFrame({"a": [100, 101, *range(0, 7000, 7)], "y": [1, 1] + [0] * 1000})
    synthetic, _ = get_synthetic_rows(run_sampler(frame, "smote", number="a"))
    assert set(synthetic["a"]) == {100, 101}
    assert abs(synthetic["a"].mean() - 100.5) < 0.06


@pytest.mark.parametrize("shrink", [0, 0.3])
def test_rose_values_stay_in_the_range_of_their_column(shrink):
    synthetic, _ = get_synthetic_rows(run_sampler(FRAME, "rose", shrink=shrink, count={1: 8000}))
    assert (synthetic.min() >= FRAME.min()).all()
    assert (synthetic.max() <= FRAME.max()).all()


def test_random_over_copies_every_cell_of_the_base_row():
    synthetic, base_indices = get_synthetic_rows(run_sampler(FRAME, "random-over:per-row=20"))
    assert np.array_equal(synthetic, FRAME.iloc[base_indices])


def test_missing_value_in_either_row_copies_the_cell_of_the_base_row():
    frame = pd.DataFrame(
        {
            "a": [1.5, np.nan, *range(20)],
            "b": [0.001, 1, *np.arange(20) * 1.037],
            "y": [1, 1] + [0] * 20,
        }
    )
    synthetic, base_indices = get_synthetic_rows(run_sampler(frame, "smote"))
    assert (synthetic["a"][base_indices == 0] == 1.5).all()
    assert synthetic["a"][base_indices == 1].isna().all()
    assert synthetic["b"].nunique() > 10


@pytest.mark.parametrize(
    ("shape", "sampler"), [("mixed", "smote:categories=vote"), ("categories", "smote")]
)
def test_vote_selects_the_most_frequent_category_among_the_neighbors(shape, sampler):
    frame, options = brute_force.make_degenerate_table(shape, 1)
    distances = brute_force.compute_squared_distances(frame, **options)
    synthetic, base_indices = get_synthetic_rows(run_sampler(frame, sampler, **options))
    for name in options["category"]:
        for category, base_index in zip(synthetic[name].fillna(""), base_indices, strict=True):
            class_indices = np.flatnonzero(frame["y"] == frame["y"][base_index])
            neighbors = brute_force.find_nearest(distances, base_index, class_indices, 5)
            votes = frame[name].fillna("")[neighbors].tolist()
            assert category == max(votes, key=votes.count)


@pytest.mark.parametrize("categories", ["parent", "vote"])
def test_numeric_column_keeps_its_functional_dependency_on_a_category(categories):
    codes = np.random.default_rng(0).integers(14, size=len(FRAME))
    frame = FRAME.assign(school=[f"s{code}" for code in codes], years=3 * codes)
    synthetic, _ = get_synthetic_rows(run_sampler(frame, "smote", categories=categories))
    assert (synthetic["years"] == 3 * synthetic["school"].str[1:].astype(int)).all()


def test_centroids_distinguish_the_categories_of_a_high_cardinality_column():
    shops = [f"shop {index % 20}" for index in range(2020)]
    frame = pd.DataFrame({"shop": shops, "y": [0] * 2000 + [1] * 20})
    train = run_sampler(frame, "cluster-centroids").train
    assert train["shop"][train["y"] == 0].nunique() == 20


def test_centroid_copies_passthrough_cells_from_the_row_nearest_to_it():
    rng = np.random.default_rng(0)
    cluster_of_row = rng.integers(6, size=300)
    values = pd.DataFrame(
        rng.normal(size=(300, 2)) + 100 * cluster_of_row[:, None], columns=["a", "b"]
    )
    frame = values.assign(tag=[f"t{index}" for index in range(300)], y=[1] * 6 + [0] * 294)
    majority_clusters = values[6:].groupby(cluster_of_row[6:])
    squared_distances = ((values[6:] - majority_clusters.transform("mean")) ** 2).sum(axis=1)
    central_indices = squared_distances.groupby(cluster_of_row[6:]).idxmin()
    centroids, _ = get_synthetic_rows(run_sampler(frame, "cluster-centroids", scale="none"))
    centroids = centroids.sort_values("a")
    assert np.allclose(centroids[["a", "b"]], majority_clusters.mean())
    assert centroids["tag"].tolist() == frame["tag"][central_indices].tolist()


@pytest.mark.parametrize("group", ["patient", None])
def test_instance_hardness_keeps_groups_and_duplicates_in_one_fold(group):
    """An outlier would look easy to a forest that was fitted on its duplicates."""
    frame = make_blobs((120, 100), apart=8).assign(patient=np.arange(220) * 7.5, outlier=0)
    outliers = frame.index[frame["y"] == 0][:10]
    frame.loc[outliers, ["x0", "x1", "x2", "outlier"]] += [8, 8, 8, 1]
    frame = pd.concat([frame] * 4, ignore_index=True)
    options = {"group": group, "carry": ["patient", "outlier"]}
    train = resample(frame, "y", "instance-hardness:trees=5", test_size=0.01, **options).train
    assert train["outlier"].sum() <= 4


@pytest.mark.parametrize(
    "sampler", ["enn", "renn", "allknn", "ncr", "tomek", "nearmiss-1", "nearmiss-2", "nearmiss-3"]
)
def test_tie_breaking_does_not_depend_on_row_order(sampler):
    """A table numbers its categories and classes in row order, so their codes change too."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "a": rng.integers(3, size=240),
            "b": rng.choice(["p", "q", "r", "s"], 240),
            "y": [0] * 180 + [1] * 60,
        }
    )

    def count_kept_rows(reordered):
        return run_sampler(reordered, sampler, seed=1).train.value_counts().to_dict()

    expected = count_kept_rows(frame)
    assert count_kept_rows(frame[::-1]) == expected
    assert count_kept_rows(frame.sample(frac=1, random_state=0)) == expected
