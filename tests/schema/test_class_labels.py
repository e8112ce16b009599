"""Which cells of a target are classes, which are missing, and which targets are refused."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import read_rows, run_sampler, write_rows
from target_tables import build_costs, get_class_sizes

from resample_cli import ResampleError


def write_labels(labels):
    write_rows("in.csv", [["x", "y"], *([row / 7, label] for row, label in enumerate(labels))])


@pytest.mark.parametrize("na_value", ["NA", "n/a", "null", "?"])
def test_frequent_na_value_among_words_is_refused_until_declared(refusal, report, na_value):
    write_labels(["EU"] * 60 + ["APAC"] * 34 + [na_value] * 6)
    error = refusal("none in.csv -t y -o out.csv")
    assert "--class" in error and "--missing" in error
    assert "a class or a missing value" in error
    record = report(f"none in.csv -t y -o out.csv --missing {na_value}")
    assert get_class_sizes(record) == {"EU": 60, "APAC": 34}
    assert f"holds '{na_value}'" in record["warnings"][0]
    record = report(f"none in.csv -t y -o out.parquet --class EU --class APAC --class {na_value}")
    assert get_class_sizes(record) == {"EU": 60, "APAC": 34, na_value: 6}
    assert pq.read_table("out.parquet")["y"].to_pylist().count(na_value) == 5


@pytest.mark.parametrize(
    "labels",
    [
        ["EU"] * 60 + ["US"] * 35 + ["NA"] * 5,
        ["EU"] * 60 + ["US"] * 35 + [""] * 50,
        ["0"] * 60 + ["1"] * 35 + ["NA"] * 50,
        ["No"] * 60 + ["Yes"] * 35 + ["?"] * 50,
        ["FALSE"] * 60 + ["TRUE"] * 35 + ["NA"] * 50,
    ],
)
def test_unambiguous_na_values_are_missing(report, labels):
    write_labels(labels)
    assert list(get_class_sizes(report("none in.csv -t y -o out.csv")).values()) == [60, 35]


@pytest.mark.parametrize("encode", [lambda cells: cells, pa.Array.dictionary_encode])
def test_only_null_is_missing_in_typed_text(report, encode):
    labels = ["NA", "?", "nan", "1", "1.0", "", None] * 10
    pq.write_table(pa.table({"y": encode(pa.array(labels))}), "in.parquet")
    expected = dict.fromkeys(labels[:6], 10)
    assert get_class_sizes(report("none in.parquet -t y -o out.parquet")) == expected
    assert get_class_sizes(run_sampler(pd.DataFrame({"y": labels}), "none").report) == expected


def test_nan_is_missing_in_typed_floats(report):
    pq.write_table(pa.table({"y": [0.0, 1.0, np.nan, None] * 10}), "in.parquet")
    assert get_class_sizes(report("none in.parquet -t y -o out.parquet")) == {"0.0": 10, "1.0": 10}


def test_declared_classes_must_equal_those_present(refusal, cli):
    write_labels(["ok"] * 20 + ["fraud"] * 8 + ["fruad"])
    command = "none in.csv -t y -o out.csv --class ok --class fraud"
    assert "'fruad' in 1 row (line 30)" in refusal(command)
    assert "no row of class 'hold'" in refusal(f"{command} --missing fruad --class hold")
    cli(f"{command} --missing fruad")


def test_equal_integers_are_one_class_but_equal_fractions_are_not(report):
    write_labels(["3.1", "3.10", "3", "3.0", "3.00", "0.5", ".5"] * 10)
    record = report("random-over in.csv -t y -o out.parquet --no-split --count 3.10=15")
    assert get_class_sizes(record) == {"3": 30, "3.1": 10, "3.10": 10, "0.5": 10, ".5": 10}
    assert pq.read_table("out.parquet")["y"].to_pylist().count("3.10") == 15


@pytest.mark.parametrize("row_count", [16, 300])
def test_continuous_target_is_refused(refusal, row_count):
    write_labels(np.random.default_rng(0).uniform(0, 9, row_count).round(1))
    assert "--above or --below" in refusal("smote in.csv -t y -o out.csv")


@pytest.mark.parametrize("values", [np.arange(1, 11) / 2, np.arange(21) / 2, np.arange(1, 40)])
def test_ratings_and_small_counts_are_classes(cli, values):
    write_labels(values.repeat(8))
    cli("none in.csv -t y -o out.csv --no-split")
    assert read_rows("out.csv") == read_rows("in.csv")


def build_integer_target(draw_target):
    target = draw_target(np.random.default_rng(0)).astype(int)
    return build_costs(len(target)).assign(y=target)


@pytest.mark.parametrize(
    "draw_target",
    [lambda rng: rng.gamma(6, 8, 500).round(), lambda rng: rng.lognormal(6, 1, 500).round()],
)
def test_integers_distributed_like_measurements_are_refused(draw_target):
    with pytest.raises(ResampleError, match=r"`above`.*`bins`"):
        run_sampler(build_integer_target(draw_target), "none")


ZIPF_WEIGHTS = 1 / np.arange(1, 301)


@pytest.mark.parametrize(
    "draw_target",
    [
        lambda rng: rng.normal(10, 3.5, 4000).clip(1).round(),
        lambda rng: rng.integers(100, 400, 4000),
        lambda rng: np.repeat(np.arange(100), [20] * 50 + [100] * 50),
        lambda rng: 10 * np.repeat(np.arange(100), np.arange(100, 0, -1)),
        lambda rng: 7 * rng.integers(100, size=4000),
        lambda rng: rng.choice(300, 4000, p=ZIPF_WEIGHTS / ZIPF_WEIGHTS.sum()),
    ],
)
def test_integers_that_may_be_class_ids_are_accepted(draw_target):
    frame = build_integer_target(draw_target)
    assert len(run_sampler(frame, "none").train) == len(frame)


def test_truncated_label_does_not_become_the_minority_class(report):
    write_labels(["ok"] * 200 + ["fraud"] * 20 + ["fra"])
    record = report("random-under in.csv -t y -o out.csv")
    assert [entry["resampled"] for entry in record["classes"]] == [16, 16, 1]
    assert report("inspect in.csv -t y")["imbalance_ratio"] == 10
    assert report("compare in.csv -t y -s none --model logistic")["positive"] == "fraud"


def write_sentinel_table():
    rows = [[row % 40, row % 40, label] for row, label in enumerate(["0", "1", "-1"] * 40)]
    write_rows("in.csv", [["a", "b=c", "y"], *rows])


@pytest.mark.parametrize(
    ("options", "missing_counts", "classes"),
    [
        ("--missing 0", [3, 3], ["0", "1", "-1"]),
        ("--missing A=0", [3, 0], ["0", "1", "-1"]),
        ("--missing b=c=0 --missing y=-1", [0, 2], ["0", "1"]),
    ],
)
def test_sentinel_applies_to_the_named_column_or_else_to_all_features(
    report, options, missing_counts, classes
):
    write_sentinel_table()
    record = report(f"inspect in.csv -t y {options}")
    assert [column["gaps"] for column in record["columns"]] == missing_counts
    assert list(get_class_sizes(record)) == classes


def test_sentinel_for_an_unknown_column_is_refused(refusal):
    write_sentinel_table()
    assert "no column 'aa'" in refusal("inspect in.csv -t y --missing aa=0")


def test_sentinel_becomes_null_in_features_but_not_in_the_target(cli):
    write_sentinel_table()
    cli("none in.csv -t y -o out.parquet --no-split --missing 0")
    assert [column.null_count for column in pq.read_table("out.parquet").columns] == [3, 3, 0]
