"""Random splits through the command and Python: stratified, grouped and cross-validated."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import CUSTOMERS, build_compare_folds, make_blobs, read_rows, run_sampler, write_rows

from resample_cli import resample
from resample_cli.options.table import TableOptions


def read_column(path, column_index):
    return [row[column_index] for row in read_rows(path)[1:]]


@pytest.mark.parametrize(
    ("test_size", "expected_counts"),
    [(0.2, [200, 11, 1, 0]), (0.01, [10, 1, 1, 0]), (0.99, [990, 52, 1, 0])],
)
def test_test_file_has_the_stratified_class_counts(cli, test_size, expected_counts):
    labels = ["a"] * 1000 + ["b"] * 53 + ["c"] * 2 + ["d"]
    write_rows("in.csv", [["n", "y"], *enumerate(labels)])
    cli(f"none in.csv -t y -o out.csv --test-size {test_size}")
    test_counts = Counter(read_column("out.test.csv", 1))
    assert [test_counts[label] for label in "abcd"] == expected_counts
    row_numbers = read_column("out.csv", 0) + read_column("out.test.csv", 0)
    assert sorted(map(int, row_numbers)) == list(range(1056))


def test_seed_changes_the_split(cli):
    write_rows("in.csv", [["n", "y"], *enumerate("ab" * 100)])
    for seed in (0, 1):
        cli(f"none in.csv -t y -o {seed}.csv --seed {seed}")
    assert read_rows("0.test.csv") != read_rows("1.test.csv")


def test_valid_size_is_a_fraction_of_all_rows():
    valid = resample(make_blobs((900, 100)), "y", "smote", valid_size=0.1, test_size=0.3).valid
    assert valid["y"].value_counts().to_dict() == {0: 90, 1: 10}


@pytest.mark.parametrize("duplicate_count", [0, 300])
@pytest.mark.parametrize("column", ["site", "x0"])
def test_stratify_preserves_the_column_distribution_and_the_class_counts(column, duplicate_count):
    sites = np.random.default_rng(0).integers(40, size=2000) ** 2 // 99
    frame = make_blobs((1800, 200)).assign(site=sites)
    frame = pd.concat([frame, frame[:duplicate_count]], ignore_index=True)
    strata = frame["site"] if column == "site" else pd.qcut(frame["x0"], 10, labels=False)

    result = resample(frame, "y", "none", stratify=column, valid_size=0.2, cv=3)

    for partition in (result.test, result.valid, *(fold.valid for fold in result.folds)):
        stratum_errors = strata[partition.index].value_counts() - strata.value_counts() / 5
        assert (abs(stratum_errors) <= 3).all()
    class_errors = result.test["y"].value_counts() - frame["y"].value_counts() / 5
    assert (abs(class_errors) <= (1.5 if duplicate_count else 0.5)).all()


@pytest.mark.parametrize("group_count", [25, 1500])
@pytest.mark.parametrize("group_determines_label", [False, True])
def test_grouped_split_is_stratified_and_separates_no_group(
    report, group_count, group_determines_label
):
    rng = np.random.default_rng(group_count)
    groups = rng.integers(group_count, size=4000)
    labels = groups % 5 == 0 if group_determines_label else rng.random(4000) < 0.05
    write_rows("in.csv", [["g", "x", "y"], *zip(groups, rng.random(4000), labels, strict=True)])
    result = report("smote in.csv -t y -o out.csv --group g")
    assert set(read_column("out.csv", 0)).isdisjoint(read_column("out.test.csv", 0))
    assert all(abs(counts["test"] / counts["input"] - 0.2) < 0.03 for counts in result["classes"])
    assert result["columns"][0]["role"] == "carried"


def test_single_group_is_refused(refusal):
    write_rows("in.csv", [["k", "y"], *zip("gggg", "abab", strict=True)])
    assert "--group column has too few groups" in refusal("none in.csv -t y -o out.csv --group k")


@pytest.mark.parametrize("seed", range(4))
def test_typed_group_names_that_look_like_missing_values_are_groups(seed):
    names = ["NA", "None", "null", "?", "EU", "US", "AS", "AF"]
    frame = make_blobs((300, 100)).assign(area=names * 50, shop=np.arange(400))
    result = resample(frame, "y", "none", group=["area", "shop"], seed=seed)
    assert set(result.train["area"]).isdisjoint(result.test["area"])


@pytest.mark.parametrize(
    "options", [{}, {"valid_size": 0.1}, {"key": "x0"}, {"time": "x0", "gap": "0.1"}]
)
def test_cv_folds_equal_those_of_compare_and_are_resampled(options):
    frame = make_blobs((400, 100))
    result = resample(frame, "y", "smote", cv=3, add_weight=True, **options)
    compare_folds = build_compare_folds(frame, TableOptions("y", **options), folds=3)
    for fold, (train_indices, valid_indices) in zip(result.folds, compare_folds, strict=True):
        assert fold.valid.equals(frame.iloc[valid_indices])
        assert fold.train[: len(train_indices)].equals(frame.iloc[train_indices])
        assert fold.train["y"].mean() == 0.5
        assert fold.weights.sum() == pytest.approx(len(train_indices))


def test_failed_fold_leaves_no_file(refusal):
    arguments = f"{CUSTOMERS} -t churned -o out.csv --cv 5"
    error = refusal(f"random-under:count=no=1100 {arguments}")
    assert "fold 1" in error and "'no'" in error
    assert "--cv" in refusal(f"none {arguments} --group plan")
    Path("out.fold2.csv").write_text("mine")
    assert "out.fold2.csv" in refusal(f"none {arguments}")


@pytest.mark.parametrize(("seed", "site_count"), list(enumerate([5, 6, 7] * 7)))
def test_each_of_few_groups_is_in_exactly_one_nonempty_fold(seed, site_count):
    rng = np.random.default_rng(seed)
    frame = make_blobs((500, 100), seed=seed)
    frame["site"] = rng.choice(site_count, 600, p=rng.dirichlet(np.full(site_count, 4)))
    folds = run_sampler(frame, "none", group="site", cv=5).folds
    sites_by_fold = [set(fold.valid["site"]) for fold in folds]
    assert all(sites_by_fold)
    assert sorted(site for sites in sites_by_fold for site in sites) == list(range(site_count))


def test_messages_name_the_group_that_leaves_a_fold_without_a_class(refusal, report):
    frame = make_blobs((90, 30)).sort_values("y")
    command = "none in.csv -t y -o out.csv --group site --no-split --cv 3"
    frame.assign(site=[*"abc" * 30, *"ab" * 15]).to_csv("in.csv", index=False)
    assert "site 'c'" in report(command)["warnings"][0]
    frame.assign(site=[*"abc" * 30, *"b" * 30]).to_csv("in.csv", index=False)
    error = refusal(command)
    assert "'1'" in error and "site 'b'" in error
