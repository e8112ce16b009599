"""A column that alone predicts a class is reported, and a strong feature is not."""

import numpy as np
import pandas as pd
import pytest
from support import make_blobs, write_rows

import resample_cli


def get_leaking_columns(record):
    return [entry["column"] for entry in record["giveaways"]]


def test_inspect_counts_missing_values_and_duplicates_and_finds_leaks(report):
    rows = [[n, n % 17, f"c{n % 3}", "" if n % 10 == 0 else n % 13, "", "no"] for n in range(200)]
    for row in rows[::5]:
        row[4:] = [row[0] * 2.5, "yes"]
    exact_duplicate = rows[1]
    duplicate_with_new_id = [1001, *rows[2][1:]]
    duplicate_with_other_label = [1002, *rows[3][1:5], "yes"]
    rows += [exact_duplicate, duplicate_with_new_id, duplicate_with_other_label]
    write_rows("in.csv", [["id", "a", "b", "c", "refund", "y"], *rows])
    record = report("inspect in.csv -t y")
    class_counts = [(entry["label"], entry["input"]) for entry in record["classes"]]
    assert class_counts == [("no", 162), ("yes", 41)]
    assert record["imbalance_ratio"] == 162 / 41
    assert [column["gaps"] for column in record["columns"]] == [0, 0, 0, 20, 163]
    assert record["duplicate_rows"] == 1
    assert record["duplicate_features"] == 2
    assert record["conflicting_rows"] == 2
    assert get_leaking_columns(record) == ["c", "refund"]  # through their missing values


@pytest.mark.parametrize("command", ["inspect", "compare -s none --model logistic"])
def test_binary_column_that_implies_the_minority_class_is_reported(report, command):
    frame = make_blobs((900, 100))
    rng = np.random.default_rng(0)
    frame["cause"] = (frame["y"] == 1) & (rng.random(1000) < 0.15)
    frame["rare"] = rng.random(1000) < 0.01
    frame["safe"] = (frame["y"] == 0) & (rng.random(1000) < 0.3)
    frame["text"] = [f"note {n}" for n in range(1000)]
    frame.to_csv("in.csv", index=False)
    warnings = report(f"{command} in.csv -t y")["warnings"]
    assert [text.split("'")[1] for text in warnings if "predicts class" in text] == ["cause"]
    assert any("cannot use 'text'" in text for text in warnings) == (command != "inspect")


def test_sentinel_that_predicts_a_class_is_reported(report):
    row_indices = np.arange(600)
    labels = (row_indices % 10 == 0).astype(int)
    values = np.random.default_rng(1).random(600).round(3) * 100
    values[(labels == 1) & (row_indices < 400)] = 9999
    feature = np.random.default_rng(0).normal(size=600).round(4)
    pd.DataFrame({"x": feature, "y": labels, "c": values}).to_csv("in.csv", index=False)
    assert "giveaway" in report("inspect in.csv -t y")["warning_names"]


def test_group_column_inferred_from_its_values_alone_is_still_reported(report):
    frame = make_blobs((1400, 600))
    reasons = np.random.default_rng(0).integers(35, size=2000) * 2 + frame["y"]
    frame.assign(reason=reasons.map("because of {}".format)).to_csv("in.csv", index=False)
    record = report("inspect in.csv -t y")
    assert get_leaking_columns(record) == ["reason"]
    assert record["columns"][-1]["role"] == "category"


def test_long_names_with_a_common_prefix_get_separate_warnings():
    frame = make_blobs((200, 50))
    leak = (frame["y"] == frame["y"][0]) + np.random.default_rng(0).random(250) / 10
    frame = frame.assign(**{"chance_" * 12 + "1": leak, "chance_" * 12 + "2": -leak})
    warnings = resample_cli.inspect(frame, "y")["warnings"]
    assert [sum(f"_{number}'" in text for text in warnings) for number in (1, 2)] == [1, 1]


def test_attribute_that_repeats_within_each_patient_is_not_a_leak(report):
    frame = pd.DataFrame(
        {
            "x": np.random.default_rng(0).normal(size=600).round(4),
            "y": (np.random.default_rng(1).random(60) < 0.25).repeat(10).astype(int),
            "patient_id": np.arange(60).repeat(10),
            "age": np.random.default_rng(5).uniform(20, 80, 60).round(2).repeat(10),
        }
    )
    frame.to_csv("in.csv", index=False)
    assert get_leaking_columns(report("inspect in.csv -t y")) == []


def test_repeated_value_in_the_tail_of_a_strong_feature_is_not_a_leak():
    frame = make_blobs((4000, 120), apart=2.5)
    tail = frame["x0"].nlargest(30)
    frame.loc[tail.index, "x0"] = tail.round(0)
    frame.loc[frame["x0"] > 3.4, "y"] = 1
    assert get_leaking_columns(resample_cli.inspect(frame, "y")) == []
