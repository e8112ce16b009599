"""Combinations of the split options either partition the rows without leakage, or are refused."""

import itertools
import json
from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import make_blobs, read_rows

from resample_cli import resample

FEATURES = ["x0", "x1", "x2"]
ROW_COUNT = 460
UNLABELED_INDICES = [50, 60]
CONSTRAINT_OPTIONS = [
    "--group shop",
    "--key card",
    "--stratify site",
    "--time day",
    "--gap 9d",
    "--test-from 2024-09-01",
]
PARTITION_OPTIONS = ["--valid-size 0.15", "--cv 3", "--no-split"]
CONFLICTING_FLAGS = [
    {"--key", "--group"},
    {"--key", "--time"},
    {"--key", "--stratify"},
    {"--time", "--stratify"},
    {"--test-from", "--no-split"},
]


def make_table():
    """Return `ROW_COUNT` rows of text, with 40 duplicates and a column for each split option."""
    rng = np.random.default_rng(0)
    frame = make_blobs((330, 90)).round(3)
    days = rng.integers(300, size=len(frame))
    frame["day"] = (np.datetime64("2024-01-01") + days.astype("m8[D]")).astype(str)
    frame["shop"] = [f"s{shop}" for shop in days // 3 + rng.integers(8, size=len(frame))]
    frame["card"] = rng.integers(250, size=len(frame))
    frame["site"] = rng.choice(list("abcd"), len(frame), p=[0.6, 0.25, 0.1, 0.05])
    frame = pd.concat([frame, frame[:40]], ignore_index=True).astype(str)
    frame.loc[UNLABELED_INDICES, "y"] = ""
    return frame


def list_subsets(options):
    sizes = range(len(options) + 1)
    return [subset for size in sizes for subset in itertools.combinations(options, size)]


def is_valid_combination(flags):
    if any(conflict <= flags for conflict in CONFLICTING_FLAGS):
        return False
    if flags & {"--gap", "--test-from"} and "--time" not in flags:
        return False
    holds_out_nothing = "--no-split" in flags and not flags & {"--valid-size", "--cv"}
    return not (holds_out_nothing and flags & {"--time", "--key", "--stratify"})


def count_expected_files(flags):
    """Return the number of output files: train, the report, and those that `flags` imply."""
    test_files = 0 if "--no-split" in flags else 1
    valid_files = 1 if "--valid-size" in flags else 0
    fold_files = 6 if "--cv" in flags else 0
    return 2 + test_files + valid_files + fold_files


def read_partition(infix):
    """Return the rows of out{infix}.csv, or no rows if that file does not exist."""
    path = Path(f"out{infix}.csv")
    return [tuple(row) for row in read_rows(path)[1:]] if path.exists() else []


def assert_no_leakage(train, held_out, flags, column_names):
    """Check that the partitions share no duplicate, group or key, and are ordered in time."""

    def collect_values(rows, names):
        indices = [column_names.index(name) for name in names]
        return {tuple(row[index] for index in indices) for row in rows}

    def collect_days(rows):
        return [date.fromisoformat(day) for (day,) in collect_values(rows, ["day"])]

    disjoint_columns = [FEATURES]
    if "--group" in flags:
        disjoint_columns.append(["shop"])
    if "--key" in flags:
        disjoint_columns.append(["card"])
    for names in disjoint_columns:
        assert collect_values(train, names).isdisjoint(collect_values(held_out, names))
    if "--time" in flags and train and held_out:
        separation = min(collect_days(held_out)) - max(collect_days(train))
        assert separation.days >= (10 if "--gap" in flags else 1)


def assert_partitions_are_valid(frame, flags):
    """Check the train, validation and test files against the input `frame` and the report."""
    train, valid, test = map(read_partition, ("", ".valid", ".test"))
    split = json.loads(Path("out.json").read_text())["split"]
    assert list(split["rows"].values()) == [ROW_COUNT, len(train), len(valid), len(test)]
    excluded_count = sum(exclusion["rows"] for exclusion in split["left_out"])
    assert len(train + valid + test) + excluded_count == ROW_COUNT
    if "--gap" not in flags and not {"--group", "--time"} <= flags:
        assert excluded_count == len(UNLABELED_INDICES)
    assert Counter(train + valid + test) <= Counter(map(tuple, frame.to_numpy()))
    for earlier, later in itertools.combinations((train, valid, test), 2):
        assert_no_leakage(earlier, later, flags, list(frame.columns))


def assert_folds_are_valid(frame, flags):
    """Check that the three folds divide the train file."""
    train = read_partition("")
    folds = [
        (read_partition(f".fold{number}"), read_partition(f".fold{number}.valid"))
        for number in (1, 2, 3)
    ]
    for fold_train, fold_valid in folds:
        assert_no_leakage(fold_train, fold_valid, flags, list(frame.columns))
        assert Counter(fold_train + fold_valid) <= Counter(train)
    if "--time" not in flags:
        assert sorted(row for _, fold_valid in folds for row in fold_valid) == sorted(train)
        for fold_train, fold_valid in folds:
            assert sorted(fold_train + fold_valid) == sorted(train)


@pytest.mark.parametrize(
    "constraint_options",
    list_subsets(CONSTRAINT_OPTIONS),
    ids=lambda options: "".join(option.split()[0] for option in options),
)
def test_combination_splits_without_leakage_or_is_a_usage_error(cli, constraint_options):
    frame = make_table()
    frame.to_csv("in.csv", index=False)
    test_partitions = []
    for partition_options in list_subsets(PARTITION_OPTIONS):
        for path in Path().glob("out*"):
            path.unlink()
        options = [*constraint_options, *partition_options]
        flags = {option.split()[0] for option in options}
        command = f"none in.csv -t y -o out.csv --report out.json -q {' '.join(options)}"
        if not is_valid_combination(flags):
            cli(command, status=2)
            assert not list(Path().glob("out*"))
            continue
        cli(command)
        assert len(list(Path().glob("out*"))) == count_expected_files(flags)
        assert_partitions_are_valid(frame, flags)
        if "--cv" in flags:
            assert_folds_are_valid(frame, flags)
        if "--no-split" not in flags:
            test_partitions.append(read_partition(".test"))
    # Neither a validation partition nor folds change the test partition.
    assert all(test == test_partitions[0] for test in test_partitions)


@pytest.mark.parametrize("memory", ["1GB", "100KB"])
@pytest.mark.parametrize(
    "flags",
    ["", "--stratify site", "--group shop", "--key card", "--time day --gap 9d --group shop"],
)
def test_held_out_rows_do_not_affect_any_train_file(cli, flags, memory):
    frame = make_table().drop_duplicates(FEATURES).reset_index(drop=True)

    def run_smote(table, output_stem):
        """Return the bytes of the train file, and of the train files of both folds."""
        table.to_csv("in.csv", index=False)
        options = f"--valid-size 0.15 --cv 2 --memory {memory} {flags}"
        cli(f"smote in.csv -t y {options} -o {output_stem}.csv")
        infixes = ("", ".fold1", ".fold2")
        return [Path(f"{output_stem}{infix}.csv").read_bytes() for infix in infixes]

    def perturb_partitions(*infixes):
        """Return `frame` with extreme values in the rows that the first run put in `infixes`."""
        held_out = {row[: len(FEATURES)] for infix in infixes for row in read_partition(infix)}
        is_held_out = [row in held_out for row in map(tuple, frame[FEATURES].to_numpy())]
        perturbed = frame.copy()
        perturbed.loc[is_held_out, "x0"] += "7e9"
        return perturbed

    expected = run_smote(frame, "out")
    assert run_smote(perturb_partitions(".valid", ".test"), "perturbed") == expected
    assert run_smote(perturb_partitions(".fold2.valid"), "perturbed")[2] == expected[2]


def test_group_with_time_tests_on_the_later_rows_of_unseen_groups():
    frame = make_table().query("y != ''")
    result = resample(frame, "y", "none", time="day", group="shop", test_from="2024-08-01")
    earlier = frame[frame["day"] < "2024-08-01"]
    assert result.train.equals(earlier)
    assert result.test.equals(frame[~frame["shop"].isin(earlier["shop"])])
