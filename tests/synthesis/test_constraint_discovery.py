"""Each type of constraint is found in train and enforced, and synthetic values stay diverse."""

import numpy as np
import pandas as pd
import pytest
from support import get_synthetic_rows

import resample_cli
from resample_cli.api.frames import convert_frame
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.dataset import split_table
from resample_cli.pipeline.encoding import encode_train

ROW_COUNT = 600
AGE_BIN_EDGES = [0, 25, 40, 65, 99]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def build_frame(rng, row_count=ROW_COUNT):
    """Return a table with an inequality, a binning, a product and a duration."""
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=row_count), "D")
    age = rng.integers(18, 80, row_count)
    days = rng.integers(1, 90, row_count)
    area = rng.integers(500, 4000, row_count)
    price = rng.integers(100, 9000, row_count) / 100
    weight = rng.integers(1, 60, row_count)
    frame = pd.DataFrame(
        {
            "area": area,
            "first_floor": np.where(rng.random(row_count) < 0.5, area, area * 0.6).astype(int),
            "age": age,
            "age_group": pd.cut(age, AGE_BIN_EDGES).astype(str),
            "price": price,
            "weight": weight,
            "cost": (price * weight).round(2),
            "start": start,
            "days": days,
            "end": start + pd.to_timedelta(days, "D"),
        }
    )
    return frame.assign(y=(rng.random(row_count) < 0.15).astype(int))


def generate_synthetic_rows(frame, sampler="smote"):
    """Return the synthetic rows that `sampler` adds to all of `frame`."""
    synthetic, _ = get_synthetic_rows(resample_cli.resample(frame, "y", sampler, test_size=None))
    return synthetic


@pytest.mark.parametrize(
    ("seed", "sampler"), [(0, "smote"), (1, "adasyn"), (2, "rose"), (3, "smote+rose")]
)
def test_inequalities_binnings_products_and_durations_hold(seed, sampler):
    frame = build_frame(np.random.default_rng(seed))
    result = resample_cli.resample(frame, "y", sampler, test_size=None)
    synthetic, base_indices = get_synthetic_rows(result)
    assert (synthetic["first_floor"] <= synthetic["area"]).all()
    assert (pd.cut(synthetic["age"], AGE_BIN_EDGES).astype(str) == synthetic["age_group"]).all()
    expected_costs = synthetic["price"] * synthetic["weight"]
    assert np.allclose(synthetic["cost"], expected_costs, rtol=0, atol=0.006)
    assert ((synthetic["end"] - synthetic["start"]).dt.days == synthetic["days"]).all()

    base = frame.iloc[base_indices]
    for name in ("area", "age", "cost"):
        assert (synthetic[name].to_numpy() != base[name].to_numpy()).mean() > 0.4, name


def test_violation_in_test_rows_changes_no_synthetic_row(rng):
    frame = build_frame(rng)
    expected = resample_cli.resample(frame, "y", "smote")
    frame.loc[expected.test.index, ["first_floor", "age", "cost", "days"]] = 7777
    pd.testing.assert_frame_equal(resample_cli.resample(frame, "y", "smote").train, expected.train)


def test_chained_formulas_hold_with_few_duplicate_rows(rng):
    frame = build_frame(rng)[["price", "weight", "cost", "y"]]
    frame = frame.assign(tax=rng.integers(9000, size=ROW_COUNT) / 100)
    frame["total"] = (frame["cost"] + frame["tax"]).round(2)
    train = resample_cli.resample(frame, "y", "smote", test_size=None).train
    assert np.allclose(train["total"], train["cost"] + train["tax"])
    assert train.duplicated().sum() < 100


def test_product_with_negative_values_holds(rng):
    frame = build_frame(rng)[["price", "y"]].assign(quantity=rng.integers(-40, 60, ROW_COUNT))
    frame["paid"] = (-frame["price"] * frame["quantity"]).round(2)
    synthetic = generate_synthetic_rows(frame)
    assert (synthetic["paid"] + synthetic["price"] * synthetic["quantity"]).abs().max() < 0.006
    assert synthetic["price"].isin(frame["price"]).mean() <= 0.5


def test_binary_column_never_exceeds_the_count_that_bounds_it(rng):
    row_count = 3000
    frame = build_frame(rng, row_count)[["price", "y"]]
    frame = frame.assign(visits=rng.integers(0, 25, row_count))
    frame["admitted"] = ((frame["visits"] > 0) & (rng.random(row_count) < 0.97)).astype(int)
    noise_columns = {f"x{index}": rng.random(row_count) for index in range(12)}
    synthetic = generate_synthetic_rows(frame.assign(**noise_columns))
    assert (synthetic["admitted"] <= synthetic["visits"]).all()


def test_cumulative_totals_stay_ordered_with_about_one_inequality_per_column(rng):
    totals = rng.integers(0, 9, (500, 40)).cumsum(axis=1) * rng.integers(1, 30, (500, 1))
    frame = pd.DataFrame(totals).add_prefix("week ").assign(y=(rng.random(500) < 0.2).astype(int))
    assert (np.diff(generate_synthetic_rows(frame).drop(columns="y")) >= 0).all()
    train = encode_train(split_table(convert_frame(frame), TableOptions("y", None)))
    assert len(train.postprocessor.rules.constraints) < 45


@pytest.mark.parametrize(
    ("first", "operator", "second", "decimal_places"),
    [
        ("(weight * (age / 80)) // 1", "/", "weight", 3),
        ("price", "*", "(1 + age % 2)", 2),
        ("price", "*", "(5 + age % 5) / 100", 2),
    ],
)
def test_ratio_or_product_with_coarse_operand_holds(rng, first, operator, second, decimal_places):
    source = build_frame(rng)
    frame = pd.DataFrame({"a": source.eval(first), "b": source.eval(second), "y": source["y"]})
    formula = f"a {operator} b"
    synthetic = generate_synthetic_rows(frame.assign(c=frame.eval(formula).round(decimal_places)))
    assert (synthetic["c"] - synthetic.eval(formula)).abs().max() < 0.51 * 10**-decimal_places


def test_sum_of_binary_columns_holds(rng):
    answers = rng.random((ROW_COUNT, 20)) < rng.random((ROW_COUNT, 1))
    items = pd.DataFrame(answers).astype(int).add_prefix("q")
    frame = items.assign(score=items.sum(axis=1), y=build_frame(rng)["y"])
    synthetic = generate_synthetic_rows(frame)
    assert (synthetic[items.columns].sum(axis=1) == synthetic["score"]).all()


def test_binning_with_many_bins_holds(rng):
    frame = build_frame(rng)[["age", "price", "y"]]
    synthetic = generate_synthetic_rows(frame.assign(group=frame["age"] // 5 * 5))
    assert (synthetic["age"] // 5 * 5 == synthetic["group"]).all()


def test_sum_with_intercept_holds(rng):
    frame = build_frame(rng)[["area", "age", "y"]]
    synthetic = generate_synthetic_rows(frame.assign(total=frame["area"] + frame["age"] + 25))
    assert (synthetic["total"] == synthetic["area"] + synthetic["age"] + 25).all()
    assert (~synthetic["area"].isin(frame["area"])).mean() > 0.5


def test_strict_inequality_stays_strict(rng):
    low = rng.integers(60, size=ROW_COUNT)
    high = low + rng.geometric(0.6, ROW_COUNT)
    frame = pd.DataFrame({"low": low, "high": high, "y": build_frame(rng)["y"]})
    synthetic = generate_synthetic_rows(frame, "rose")
    assert (synthetic["high"] - synthetic["low"]).min() == 1
