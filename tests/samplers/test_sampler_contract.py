"""What every registered sampler and chain guarantees, through `resample` and the command."""

import tracemalloc
from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sampler_support import list_samplers
from support import (
    CUSTOMER_ROWS,
    CUSTOMERS,
    count_train_classes,
    find_kept_indices,
    get_synthetic_rows,
    make_blobs,
    read_rows,
    run_sampler,
    write_rows,
)

from resample_cli.samplers.registry import REGISTRY
from resample_cli.samplers.spec import SamplerType

SAMPLERS = list_samplers(*SamplerType)
OVER_SAMPLERS = list_samplers(SamplerType.OVER)
UNDER_SAMPLERS = list_samplers(SamplerType.UNDER)
CLEANERS = list_samplers(SamplerType.CLEAN)
SMOTE_SAMPLERS = [name for name in OVER_SAMPLERS if "k" in REGISTRY[name].options]
CHAINS = [
    "smote+enn",
    "smote+tomek",
    "tomek+cnn",
    "cnn+ncr",
    "smote:ratio=0.5+smote+enn",
    "smote:ratio=0.1+random-under:ratio=0.5",
    "random-over+cluster-centroids:count=no=50",
]
for_each_sampler_and_chain = pytest.mark.parametrize("sampler", SAMPLERS + CHAINS)
for_each_sampler = pytest.mark.parametrize("sampler", SAMPLERS)
for_each_over_sampler = pytest.mark.parametrize("sampler", OVER_SAMPLERS)
for_each_under_sampler = pytest.mark.parametrize("sampler", UNDER_SAMPLERS)


def count_resampled_classes(frame, sampler, **options):
    return count_train_classes(run_sampler(frame, sampler, **options))


def remove_options(step):
    return step.partition(":")[0]


def compute_default_counts(sampler, input_counts):
    """Return the class sizes that `sampler` produces by default, or None if the data decides."""
    if sampler not in OVER_SAMPLERS + UNDER_SAMPLERS:
        return None
    is_multiclass = len(input_counts) > 2
    rare_counts = {
        label: count for label, count in input_counts.items() if count < 6 and is_multiclass
    }
    counts = [count for label, count in input_counts.items() if label not in rare_counts]
    if sampler in ("weighted-under", "hard-under"):
        max_count = max(round(max(counts) / 10), 4 * min(counts), 200 if len(counts) > 2 else 0)
        return {label: min(count, max_count) for label, count in input_counts.items()}
    balanced_count = max(counts) if sampler in OVER_SAMPLERS else min(counts)
    return dict.fromkeys(input_counts, balanced_count) | rare_counts


def assert_default_counts(frame, sampler):
    """Assert that `sampler` keeps every class of `frame`, at its default size if it has one."""
    input_counts = frame["y"].value_counts().to_dict()
    output_counts = count_resampled_classes(frame, sampler)
    assert output_counts.keys() == input_counts.keys()
    if expected := compute_default_counts(sampler, input_counts):
        assert output_counts == expected


@for_each_sampler_and_chain
def test_output_bytes_do_not_depend_on_jobs(cli, sampler):
    write_rows("in.csv", CUSTOMER_ROWS)
    for jobs in (1, 3):
        cli(f"{sampler} in.csv -t churned -o {jobs}.csv --jobs {jobs} --seed 7")
    cli("none in.csv -t churned -o none.csv --seed 7")
    assert Path("1.csv").read_bytes() == Path("3.csv").read_bytes()
    assert Path("1.test.csv").read_bytes() == Path("none.test.csv").read_bytes()


@for_each_sampler_and_chain
def test_real_rows_are_unchanged_and_the_report_matches_the_output(report, sampler):
    run_report = report(f"{sampler} {CUSTOMERS} -t churned -o out.csv --origin origin.csv")
    input_rows = read_rows(CUSTOMERS)  # after the header, so that a row number is an index
    header, *train_rows = read_rows("out.csv")
    test_rows = read_rows("out.test.csv")[1:]
    weights = np.ones(len(train_rows))
    if run_report["weights"]:
        header.pop()
        weights = np.array([float(row.pop()) for row in train_rows])
    origin = pd.read_csv("origin.csv")
    real_row_numbers = origin["row"][origin["synthetic"] == 0]

    assert header == input_rows[0]
    expected_real_rows = [input_rows[number] for number in sorted(set(real_row_numbers))]
    assert train_rows[: len(real_row_numbers)] == expected_real_rows
    test_ids = {row[0] for row in test_rows}
    for (customer_id, *_, label), number in zip(train_rows, origin["row"], strict=True):
        assert (customer_id, label) == (input_rows[number][0], input_rows[number][-1])
        assert customer_id not in test_ids

    classes = pd.DataFrame(run_report["classes"]).set_index("label")
    labels = np.array([row[-1] for row in train_rows])
    assert classes["resampled"].to_dict() == Counter(labels)
    assert classes["synthetic"].sum() == len(origin) - len(real_row_numbers)
    net_added_count = sum(step["added"] - step["removed"] for step in run_report["steps"])
    assert len(train_rows) == classes["train"].sum() + net_added_count
    for entry in run_report["classes"]:
        prior_before = entry["train"] / (len(input_rows) - 1 - len(test_rows))
        prior_after = weights[labels == entry["label"]].sum() / weights.sum()
        expected = None if sampler == "hard-under" else pytest.approx(prior_before / prior_after)
        assert entry["prior_correction"] == expected


@for_each_sampler_and_chain
def test_train_output_does_not_depend_on_test_rows(cli, sampler):
    write_rows("in.csv", CUSTOMER_ROWS)
    cli(f"{sampler} in.csv -t churned -o before.csv")
    test_ids = {row[0] for row in read_rows("before.test.csv")[1:]}
    invalid_cells = ["soon", "new plan", "", "7", "007", "1e9", "1,5", "0.123456789"]
    changed_rows = [
        [row[0], *invalid_cells, row[-1]] if row[0] in test_ids else row for row in CUSTOMER_ROWS
    ]
    write_rows("changed.csv", changed_rows)
    cli(f"{sampler} changed.csv -t churned -o after.csv")
    assert Path("after.csv").read_bytes() == Path("before.csv").read_bytes()


@for_each_sampler
@pytest.mark.parametrize(
    "class_sizes", [(120, 50, 20, 9), (40, 3), (40, 1), (30, 2, 1), (40, 6, 5, 1), (2, 1), (1, 1)]
)
def test_default_counts_are_exact_and_no_class_is_lost(sampler, class_sizes):
    assert_default_counts(make_blobs(class_sizes), sampler)


@for_each_sampler
def test_default_counts_hold_with_thousands_of_duplicates_of_one_row(sampler):
    frame = make_blobs((6000, 60))
    frame.loc[frame.index % 10 > 0, ["x0", "x1", "x2"]] = 0.5
    assert_default_counts(frame, sampler)


@for_each_over_sampler
def test_ratio_and_count_set_the_sizes_of_an_over_sampler(sampler):
    frame = make_blobs((100, 60, 20))
    assert count_resampled_classes(frame, sampler, ratio=0.29) == {0: 100, 1: 60, 2: 29}
    assert count_resampled_classes(frame, sampler, ratio=0.1) == {0: 100, 1: 60, 2: 20}
    assert count_resampled_classes(frame, sampler, count={1: 77, 2: 21}) == {0: 100, 1: 77, 2: 21}


@for_each_under_sampler
def test_ratio_and_count_set_the_sizes_of_an_under_sampler(sampler):
    frame = make_blobs((100, 60, 20))
    assert count_resampled_classes(frame, sampler, ratio=0.29) == {0: 69, 1: 60, 2: 20}
    assert count_resampled_classes(frame, sampler, ratio=0.1) == {0: 100, 1: 60, 2: 20}
    assert count_resampled_classes(frame, sampler, count={1: 33, 2: 19}) == {0: 100, 1: 33, 2: 19}


@for_each_under_sampler
def test_share_keeps_a_fraction_of_each_class_but_the_minority(sampler):
    frame = make_blobs((200, 65, 20, 3))
    assert count_resampled_classes(frame, sampler, share=0.3) == {0: 60, 1: 20, 2: 20, 3: 3}
    class_counts = count_resampled_classes(frame, sampler, share=0.001, count={1: 9})
    assert class_counts == {0: 1, 1: 9, 2: 20, 3: 3}


@pytest.mark.parametrize(
    ("under_sampler", "over_sampler"),
    list(zip(cycle(map(remove_options, UNDER_SAMPLERS)), OVER_SAMPLERS, strict=False)),
)
def test_max_and_min_bound_the_classes_of_a_long_tail(under_sampler, over_sampler):
    frame = make_blobs((300, 90, 20, 8, 2))
    class_counts = count_resampled_classes(frame, f"{under_sampler}:max=100+{over_sampler}:min=30")
    assert class_counts == {0: 100, 1: 90, 2: 30, 3: 30, 4: 2}


@for_each_over_sampler
def test_nearly_balanced_classes_are_balanced_exactly(sampler):
    assert count_resampled_classes(make_blobs((105, 100)), sampler) == {0: 105, 1: 105}


@pytest.mark.parametrize("sampler", [*SMOTE_SAMPLERS, "nearmiss-1", "nearmiss-2"])
def test_k_is_lowered_with_a_warning(sampler):
    warnings = run_sampler(make_blobs((40, 2), apart=0), sampler).report["warnings"]
    assert any("k is lowered" in warning and "'1'" in warning for warning in warnings)


@for_each_over_sampler
def test_class_of_one_row_is_repeated_with_a_warning(sampler):
    result = run_sampler(make_blobs((40, 1)), sampler)
    assert len(result.train[result.train["y"] == 1].drop_duplicates()) == 1
    assert any("repeated" in warning for warning in result.report["warnings"])


@pytest.mark.parametrize("sampler", [name for name in SMOTE_SAMPLERS if name != "smote"])
def test_smote_variant_uses_every_row_of_an_isolated_class_with_a_warning(sampler):
    result = run_sampler(make_blobs((200, 20), apart=50), sampler)
    _, base_indices = get_synthetic_rows(result)
    assert sorted(Counter(base_indices).values()) == [9] * 20
    assert any("every row serves as a base row" in text for text in result.report["warnings"])


@for_each_over_sampler
def test_binary_columns_small_integers_and_long_ids_stay_valid(sampler):
    frame = make_blobs((1500, 300), apart=0.5)
    rng = np.random.default_rng(1)
    alternating = frame.groupby("y").cumcount() % 2
    frame["binary"] = np.where(frame["y"] == 1, alternating, rng.random(1800) < 0.5)
    frame["small"] = rng.integers(10, 21, 1800).astype(np.uint8)
    frame["account"] = rng.integers(10**18, 9 * 10**18, 1800)
    synthetic, base_indices = get_synthetic_rows(run_sampler(frame, sampler))
    assert set(synthetic["binary"]) == {0, 1}
    assert abs(synthetic["binary"].mean() - 0.5) < 0.1
    assert synthetic["small"].dtype == np.uint8
    assert set(synthetic["small"]) == set(range(10, 21))
    assert synthetic["account"].tolist() == frame["account"][base_indices].tolist()


@pytest.mark.parametrize("sampler", [name for name in UNDER_SAMPLERS if name != "random-under"])
def test_tied_rows_are_kept_regardless_of_their_index(sampler):
    frame = pd.DataFrame({"x": [0.5] * 1000 + [7.5] * 100, "y": [0] * 1000 + [1] * 100})
    kept = np.array(find_kept_indices(frame, sampler, ratio=1))
    assert 400 < kept[kept < 1000].mean() < 600


@pytest.mark.parametrize("first_steps", ["oss", "cnn", "smote:ratio=0.5+cnn:classes=0"])
@for_each_under_sampler
def test_under_sampler_keeps_a_minority_that_has_become_the_larger_class(first_steps, sampler):
    frame = make_blobs((150, 30), apart=3)
    counts_before = count_resampled_classes(frame, first_steps)
    assert counts_before[0] < counts_before[1]
    assert count_resampled_classes(frame, f"{first_steps}+{sampler}") == counts_before


@for_each_under_sampler
def test_under_sampler_reduces_the_minority_to_an_explicit_count(sampler):
    chain = f"oss+{remove_options(sampler)}:count=1=9"
    assert count_resampled_classes(make_blobs((150, 30), apart=3), chain)[1] == 9


@pytest.mark.parametrize("sampler", [*CLEANERS, "smote+enn", "nearmiss-3:per-row=1"])
def test_rare_classes_are_not_cleaned(sampler):
    result = run_sampler(make_blobs((200, 30, 5, 1), apart=0), sampler)
    class_counts = count_train_classes(result)
    assert (class_counts[2], class_counts[3]) == (5, 1)
    assert sum("'2' (5)" in text and "'3' (1)" in text for text in result.report["warnings"]) == 1


@for_each_sampler
def test_kept_rows_do_not_depend_on_class_names_or_column_scale(sampler):
    frame = make_blobs((200, 60, 30), apart=0.7).round(1)
    changed = frame.assign(
        x0=(frame["x0"] * 1000).round(), y=frame["y"].map({0: "z", 1: "a", 2: "m"})
    )
    assert find_kept_indices(changed, sampler) == find_kept_indices(frame, sampler)


@for_each_sampler
def test_memory_does_not_grow_with_the_number_of_categories(sampler):
    category_count = 5000
    frame = make_blobs((10_400, 100), apart=2)
    frame["shop"] = [f"s{index % category_count}" for index in frame.index]
    run_sampler(frame[:500], sampler)  # so that imports are not measured
    tracemalloc.start()
    result = run_sampler(frame, sampler, jobs=2)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.report["columns"][-1]["role"] == "category"
    assert peak_bytes < 1.5 * len(frame) * category_count  # float32 one-hot takes 4 bytes a cell
