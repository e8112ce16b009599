"""The rules around every step of a chain, and the warnings and files that report their effect."""

import numpy as np
import pandas as pd
import pytest
from sampler_support import make_blob_arrays, run_chain
from support import CUSTOMERS, count_train_classes, make_blobs, read_rows, run_sampler

from resample_cli.samplers import none
from resample_cli.samplers.result import SamplerResult


@pytest.mark.parametrize(
    ("class_sizes", "sampler", "expects_warning"),
    [
        ((3000, 50, 8), "random-under", True),
        ((3000, 50, 8), "random-under:ratio=1", False),
        ((3000, 8), "random-under", False),
        ((2000, 50, 8), "random-under", False),
    ],
)
def test_default_multiclass_balancing_warns_if_it_keeps_few_rows(
    class_sizes, sampler, expects_warning
):
    warnings = run_sampler(make_blobs(class_sizes), sampler).report["warnings"]
    assert any("max=" in warning for warning in warnings) == expects_warning


@pytest.mark.parametrize(
    ("class_sizes", "expected_counts"), [((200, 30, 3), [200, 90, 3]), ((20, 3, 1), [20, 3, 1])]
)
def test_per_row_does_not_grow_a_rare_class(class_sizes, expected_counts):
    resampled = run_chain("smote:per-row=2", *make_blob_arrays(class_sizes))
    assert resampled.class_counts.tolist() == expected_counts


def test_class_is_not_rare_if_there_are_only_two():
    X, labels = make_blob_arrays((200, 30, 3))
    resampled = run_chain("smote", X[labels != 1], labels[labels != 1])
    assert resampled.class_counts.tolist() == [200, 0, 200]


def test_explicit_count_grows_a_rare_class_without_a_warning():
    result = run_sampler(make_blobs((200, 30, 3)), "random-over", count={2: 50})
    assert count_train_classes(result) == {0: 200, 1: 30, 2: 50}
    assert not result.report["warnings"]


def test_class_that_a_step_would_empty_is_restored_with_a_warning():
    labels = np.zeros(90, int)
    labels[5:36:5] = 1
    labels[50:76:5] = 2
    result = run_sampler(pd.DataFrame({"x": np.arange(90) * 1.5, "y": labels}), "enn")
    assert count_train_classes(result)[1] == 7
    assert "would remove all of class '1'" in result.report["warnings"][0]


def test_majority_that_ends_smaller_than_the_minority_gets_a_warning():
    warnings = run_sampler(make_blobs((200, 30), apart=9), "cnn").report["warnings"]
    assert warnings == ["Class '0' ends up with fewer rows (1) than the minority, '1' (30)."]


def test_class_that_ends_as_mostly_duplicates_gets_a_warning():
    frame = make_blobs((400, 40))
    frame.loc[frame.index % 3 == 0, ["x0", "x1", "x2"]] = 1.0
    warnings = run_sampler(frame, "nearmiss-1").report["warnings"]
    assert "Most of class '0' is now duplicates of one row." in warnings


def test_similar_warnings_are_merged_into_one():
    (warning,) = run_sampler(make_blobs([40, *[7] * 30]), "smote:k=9").report["warnings"]
    assert "k is lowered" in warning
    assert "29 more like it, for '" in warning


def test_sampler_may_return_its_rows_in_any_order(monkeypatch):
    def keep_reversed_rows(features, *_):
        return SamplerResult(np.arange(len(features))[::-1])

    frame = make_blobs((200, 90))
    expected = run_sampler(frame, "none+tomek")
    monkeypatch.setattr(none, "keep_all_rows", keep_reversed_rows)
    result = run_sampler(frame, "none+tomek")
    assert result.train.equals(expected.train)
    assert result.report == expected.report


def test_sampler_that_keeps_a_row_twice_raises(monkeypatch):
    def keep_rows_twice(features, *_):
        return SamplerResult(np.arange(len(features)).repeat(2))

    monkeypatch.setattr(none, "keep_all_rows", keep_rows_twice)
    with pytest.raises(RuntimeError, match="a row twice"):
        run_chain("none", *make_blob_arrays((20, 9)))


def test_shuffle_permutes_the_output_and_the_origin_file_alike(cli):
    def read_rows_with_origin(flags):
        cli(f"smote {CUSTOMERS} -t churned -o out.csv --origin origin.csv {flags}")
        return list(zip(read_rows("out.csv"), read_rows("origin.csv"), strict=True))

    ordered = read_rows_with_origin("")
    shuffled = read_rows_with_origin("--shuffle")
    assert shuffled != ordered
    assert sorted(shuffled) == sorted(ordered)


@pytest.mark.parametrize("chain", ["tomek+smote+label-errors", "cluster-centroids", "none"])
@pytest.mark.parametrize(
    ("path", "read_frame"), [("removed.csv", pd.read_csv), ("removed.parquet", pd.read_parquet)]
)
def test_removed_file_lists_each_real_row_that_train_lost(report, chain, path, read_frame):
    flags = f"-o out.csv --origin origin.csv --removed {path}"
    first_step = report(f"{chain} {CUSTOMERS} -t churned {flags}")["steps"][0]
    removed = read_frame(path)
    customers = pd.read_csv(CUSTOMERS)
    customers.index += 1  # row numbers start at 1
    is_test = customers["customer_id"].isin(pd.read_csv("out.test.csv")["customer_id"])
    origin = pd.read_csv("origin.csv")
    kept_row_numbers = origin["row"][origin["synthetic"] == 0]
    assert sorted(removed["row"]) == sorted(set(customers.index[~is_test]) - set(kept_row_numbers))
    assert removed["label"].tolist() == customers["churned"][removed["row"].astype(int)].tolist()
    assert list(removed.columns[:3]) == ["row", "step", "label"]
    assert ("chance" in removed) == ("label-errors" in chain)
    assert (removed["step"] == first_step["sampler"]).sum() == first_step["removed"]
