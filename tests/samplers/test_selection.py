"""Which rows the cleaners and the under-samplers keep."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import brute_force
import numpy as np
import pandas as pd
import pytest
from brute_force import SHAPES, DistanceMatrix
from sampler_support import call_sampler, load_matrix, make_blob_arrays, run_chain
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min
from support import find_kept_indices

from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.neighbors.tie_breaking import assign_tie_break_ranks
from resample_cli.samplers.cleaning.cnn import apply_cnn, apply_one_sided_selection
from resample_cli.samplers.cleaning.enn import apply_enn
from resample_cli.samplers.cleaning.tomek import remove_tomek_links
from resample_cli.samplers.strategy import SamplingStrategy
from resample_cli.samplers.under_sampling.cluster_centroids import apply_cluster_centroids
from resample_cli.samplers.under_sampling.instance_hardness import keep_easiest_rows
from resample_cli.samplers.under_sampling.random_under import keep_random_rows
from resample_cli.utils.random_streams import RandomStream, create_rng

BRUTE_FORCE_CLEANERS = {
    "tomek": brute_force.apply_tomek,
    "enn": brute_force.apply_enn,
    "enn:vote=all": partial(brute_force.apply_enn, vote="all"),
    "enn:k=4": partial(brute_force.apply_enn, k=4),
    "renn": brute_force.apply_renn,
    "allknn": brute_force.apply_allknn,
    "ncr": brute_force.apply_ncr,
}
# How a table encodes missing values and categories decides the distances, so these also run as one.
TABLE_SHAPES = ("gaps", "mixed", "categories")
NUMERIC_SHAPES = [shape for shape in SHAPES if shape not in TABLE_SHAPES]
for_each_input = pytest.mark.parametrize(
    ("container", "shape"),
    [*(("array", shape) for shape in SHAPES), *(("table", shape) for shape in TABLE_SHAPES)],
)
for_each_seed = pytest.mark.parametrize("seed", [0, 2, 7])  # for 2, 4 and 3 classes


class Problem(NamedTuple):
    labels: np.ndarray
    distances: DistanceMatrix
    find_kept_indices: Callable[[str], list[int]]  # of a chain, run with seed 0


@cache
def build_problem(container, shape, seed):
    """Return the degenerate data of `shape`, to be resampled as an "array" or as a "table"."""
    frame, options = brute_force.make_degenerate_table(shape, seed)
    labels = pd.factorize(frame["y"])[0]  # a table numbers its classes by first appearance
    frame["y"] = labels
    if container == "table":
        distances = brute_force.compute_squared_distances(frame, **options)
        return Problem(labels, distances, partial(find_kept_indices, frame, **options))
    X, metric_options = brute_force.convert_to_array(frame, **options)
    features = assign_tie_break_ranks(FeatureMatrix.from_array(X, **metric_options), labels, 0)
    return Problem(
        labels,
        DistanceMatrix.from_array(X, features.tie_break_ranks, **metric_options),
        lambda chain: run_chain(chain, X, labels, **metric_options).source_indices.tolist(),
    )


def find_cleaned_labels(labels, cleans_minority):
    return set(labels) - (set() if cleans_minority else {brute_force.find_minority(labels)})


def set_cleaned_classes(step, cleans_minority):
    """Return the chain `step`, with `classes=all` if it `cleans_minority`."""
    separator = "," if ":" in step else ":"
    return f"{step}{separator}classes=all" if cleans_minority else step


def assert_cleaner_matches_brute_force(problem, cleaner, cleans_minority):
    labels = problem.labels.tolist()
    kept_rows = BRUTE_FORCE_CLEANERS[cleaner](
        problem.distances,
        labels,
        list(range(len(labels))),
        find_cleaned_labels(labels, cleans_minority),
    )
    expected = brute_force.restore_emptied_classes(labels, kept_rows)
    assert problem.find_kept_indices(set_cleaned_classes(cleaner, cleans_minority)) == expected


@for_each_seed
@for_each_input
@pytest.mark.parametrize("cleans_minority", [False, True])
@pytest.mark.parametrize("cleaner", BRUTE_FORCE_CLEANERS)
def test_cleaner_matches_brute_force(cleaner, cleans_minority, container, shape, seed):
    problem = build_problem(container, shape, seed)
    assert_cleaner_matches_brute_force(problem, cleaner, cleans_minority)


@for_each_seed
@pytest.mark.parametrize("shape", NUMERIC_SHAPES)
@pytest.mark.parametrize("cleaner", ["tomek", "enn"])
def test_encoding_a_numeric_table_preserves_its_neighbors(cleaner, shape, seed):
    problem = build_problem("table", shape, seed)
    assert_cleaner_matches_brute_force(problem, cleaner, cleans_minority=True)


@for_each_seed
@for_each_input
@pytest.mark.parametrize("version", [1, 2, 3])
def test_nearmiss_matches_brute_force(version, container, shape, seed):
    problem = build_problem(container, shape, seed)
    expected = brute_force.apply_nearmiss(problem.distances, problem.labels.tolist(), version)
    assert problem.find_kept_indices(f"nearmiss-{version}") == expected


@pytest.mark.parametrize("seed", range(3))
@for_each_input
def test_nearmiss_3_per_row_keeps_the_union_of_the_neighbors(container, shape, seed):
    problem = build_problem(container, shape, seed)
    labels = problem.labels
    indices_by_class = {label: np.flatnonzero(labels == label) for label in set(labels)}
    minority_indices = indices_by_class.pop(brute_force.find_minority(labels))
    neighbors = [
        brute_force.find_nearest(problem.distances, row, class_indices, 2)
        for row in minority_indices
        for class_indices in indices_by_class.values()
    ]
    expected = sorted({*minority_indices, *np.ravel(neighbors)})
    assert problem.find_kept_indices("nearmiss-3:per-row=2") == expected


@for_each_seed
@for_each_input
@pytest.mark.parametrize("cleans_minority", [False, True])
@pytest.mark.parametrize("order", ["random", "boundary"])
def test_cnn_matches_brute_force(order, cleans_minority, container, shape, seed):
    problem = build_problem(container, shape, seed)
    labels, distances = problem.labels, problem.distances

    def compute_boundary_key(row):
        other_class_distance = np.sqrt(distances[row, labels != labels[row]].min())
        return other_class_distance, distances.tie_break_ranks[row]

    rng = create_rng(0, RandomStream.SAMPLER)
    cleaned_labels = sorted(find_cleaned_labels(labels, cleans_minority))
    initial_rows = [rng.choice(np.flatnonzero(labels == label)) for label in cleaned_labels]
    initial_rows += list(np.flatnonzero(~np.isin(labels, cleaned_labels)))
    candidates = [row for row in range(len(labels)) if row not in initial_rows]
    if order == "random":
        scan_order = rng.permutation(candidates)
    else:
        scan_order = sorted(candidates, key=compute_boundary_key)
    expected = brute_force.apply_cnn(distances, labels, initial_rows, scan_order)
    chain = set_cleaned_classes(f"cnn:order={order}", cleans_minority)
    assert problem.find_kept_indices(chain) == expected


@pytest.mark.parametrize("is_sorted_by_class", [False, True])
@pytest.mark.parametrize("class_sizes", [(1500, 100), (900, 600, 100)])
def test_cnn_subset_classifies_every_row_correctly(class_sizes, is_sorted_by_class):
    X, labels = make_blob_arrays(class_sizes)
    if is_sorted_by_class:
        order = np.argsort(labels)
        X, labels = X[order], labels[order]
    kept = call_sampler(apply_cnn, X, labels, order="random").kept_indices
    nearest_kept = kept[DistanceMatrix.from_array(X)[:, kept].argmin(axis=1)]
    assert (labels[nearest_kept] == labels).all()
    assert len(kept) < 0.7 * len(labels)


def test_one_sided_selection_condenses_the_rows_without_tomek_links():
    X, labels = make_blob_arrays((400, 60))
    distances = DistanceMatrix.from_array(X)
    unlinked = brute_force.apply_tomek(distances, labels, range(len(labels)), {0})
    kept = call_sampler(apply_one_sided_selection, X, labels, order="random").kept_indices
    assert set(kept) < set(unlinked) < set(range(len(labels)))
    nearest_kept = kept[distances[np.ix_(unlinked, kept)].argmin(axis=1)]
    assert (labels[nearest_kept] == labels[unlinked]).all()


def test_enn_needs_only_arrays_a_strategy_and_a_generator():
    X, labels = make_blob_arrays((150, 50), apart=0.5)
    result = apply_enn(
        FeatureMatrix.from_array(X),
        labels,
        SamplingStrategy.from_labels(labels),
        np.random.default_rng(0),
        k=3,
        vote="majority",
    )
    expected = brute_force.apply_enn(DistanceMatrix.from_array(X), labels, range(200), {0})
    assert result.kept_indices.tolist() == expected
    assert len(expected) < 200


def test_classes_option_limits_cleaning_to_the_named_class():
    X, labels = make_blob_arrays((100, 80, 20), apart=0.5)
    expected = brute_force.apply_enn(DistanceMatrix.from_array(X), labels, range(200), {1})
    assert run_chain("enn:classes=1", X, labels).source_indices.tolist() == expected


def test_duplicates_with_different_labels_are_a_tomek_link():
    X, labels = make_blob_arrays((50, 10), apart=9)
    duplicated_index = np.flatnonzero(labels == 0)[0]
    X = np.vstack([X, X[duplicated_index]])
    labels = np.append(labels, 1)
    strategy = {"cleaned_labels": np.array([True, True])}
    kept = call_sampler(remove_tomek_links, X, labels, strategy=strategy).kept_indices
    assert set(range(61)) - set(kept) == {duplicated_index, 60}


def test_class_wins_ties_in_proportion_to_its_tied_rows():
    X = np.repeat([[0], [9]], [40, 5], axis=0)
    labels = np.repeat([1, 0], [10, 35])
    removed_counts = [
        35 - run_chain("enn:k=1", X, labels, seed=seed).class_counts[0] for seed in range(150)
    ]
    # Each of the 30 tied majority rows has 39 tied neighbors, of which 10 are minority rows.
    assert np.mean(removed_counts) == pytest.approx(30 * 10 / 39, abs=2.5)


def test_random_under_draws_uniformly():
    X, labels = make_blob_arrays((40, 10))
    draws = [call_sampler(keep_random_rows, X, labels, seed=seed) for seed in range(100)]
    kept_counts = np.bincount(np.concatenate([result.kept_indices for result in draws]))
    assert (kept_counts[labels == 1] == 100).all()
    assert abs(kept_counts[labels == 0] - 25).max() < 16


def test_instance_hardness_removes_majority_rows_inside_the_minority():
    X, labels = make_blob_arrays((200, 60), apart=6)
    outliers = np.flatnonzero(labels == 0)[:10]
    X[outliers] += 6
    kept = run_chain("instance-hardness:trees=20,ratio=0.5", X, labels).source_indices
    assert not set(outliers) & set(kept)
    assert kept[labels[kept] == 0].max() > 240  # ties are not broken by row index


def test_instance_hardness_predicts_each_row_out_of_fold():
    """A fully grown tree memorizes its training rows, so it would keep most of the outliers."""
    X, labels = make_blob_arrays((400, 300), apart=8)
    outliers = np.flatnonzero(labels == 0)[:30]
    X[outliers] += 8
    kept = call_sampler(keep_easiest_rows, X, labels, folds=5, trees=1).kept_indices
    assert len(set(outliers) & set(kept)) <= 6


def test_centroids_are_the_means_of_well_separated_clusters():
    rng = np.random.default_rng(0)
    cluster_of_row = rng.integers(6, size=300)
    X = rng.normal(size=(300, 2)) + 100 * cluster_of_row[:, None]
    labels = np.repeat([1, 0], [6, 294])
    means, central_indices = [], []
    for cluster in range(6):
        indices = np.flatnonzero((cluster_of_row == cluster) & (labels == 0))
        means.append(X[indices].mean(axis=0))
        central_indices.append(indices[np.linalg.norm(X[indices] - means[-1], axis=1).argmin()])

    run_centroids = partial(call_sampler, apply_cluster_centroids, X, labels, standardize=False)
    centroids = run_centroids(keep="centroid").synthetic
    order = np.argsort(load_matrix(centroids)[:, 0])
    assert np.allclose(load_matrix(centroids)[order], means)
    assert centroids.base_indices[order].tolist() == central_indices
    kept = run_centroids(keep="nearest").kept_indices
    assert kept.tolist() == [*range(6), *sorted(central_indices)]


@pytest.mark.parametrize(("class_sizes", "column_count"), [((45_000, 40), 6), ((1500, 500), 3)])
def test_centroid_inertia_matches_scikit_learn(class_sizes, column_count):
    X, labels = make_blob_arrays(class_sizes, columns=column_count)
    majority = X[labels == 0]
    resampled = run_chain("cluster-centroids", X, labels, standardize=False)
    centroids = load_matrix(resampled)[resampled.is_synthetic]
    _, distances = pairwise_distances_argmin_min(majority, centroids)
    reference = KMeans(class_sizes[1], random_state=0).fit(majority)
    assert (distances**2).sum() < 1.02 * reference.inertia_
