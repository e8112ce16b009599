"""Synthetic rows have the step sizes, point masses, sentinels and text formats of real rows."""

import re
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from support import get_synthetic_rows, run_sampler

import resample_cli
from resample_cli.reporting.figures.columns import draw_distributions

ROW_COUNT = 1500
MINORITY_COUNT = 200
GENERATING_SAMPLERS = ["smote", "adasyn", "borderline-smote", "rose", "cluster-centroids"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def build_frame(rng=None, **columns):
    """Return a table with the continuous feature "size", `columns` and the target "y"."""
    rng = rng or np.random.default_rng(99)
    y = rng.permutation(np.arange(ROW_COUNT) < MINORITY_COUNT).astype(int)
    return pd.DataFrame({"size": rng.normal(y, 1), **columns, "y": y})


def generate_synthetic_rows(frame, **options):
    """Return the synthetic rows that SMOTE adds to all of `frame`."""
    synthetic, _ = get_synthetic_rows(run_sampler(frame, "smote", **options))
    assert len(synthetic) >= MINORITY_COUNT
    return synthetic


def generate_synthetic_text(cli, **columns):
    """Return, as strings, the synthetic rows that the command writes for a table with `columns`."""
    build_frame(**columns).to_csv("in.csv", index=False)
    cli("smote in.csv -t y -o out.csv --no-split")
    return pd.read_csv("out.csv", dtype=str)[ROW_COUNT:]


def inspect_column(frame, name):
    """Return the entry of the column `name` in the inspection report of `frame`."""
    columns = resample_cli.inspect(frame, "y", test_size=None)["columns"]
    return next(column for column in columns if column["name"] == name)


@pytest.mark.parametrize("sampler", GENERATING_SAMPLERS)
@pytest.mark.parametrize("seed", range(2))
def test_synthetic_rows_keep_step_sizes_point_masses_sentinels_and_constraints(sampler, seed):
    rng = np.random.default_rng(seed)
    gross = rng.integers(10_000, 900_000, ROW_COUNT)
    tax = rng.integers(100, 9_000, ROW_COUNT)
    seconds = rng.integers(0, 3e7, ROW_COUNT)
    timestamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s")
    frame = build_frame(
        rng,
        limit=rng.integers(1, 50, ROW_COUNT) * 10_000,
        dose=rng.choice(rng.uniform(0, 90, 25).round(2), ROW_COUNT),
        loan=np.where(rng.random(ROW_COUNT) < 0.4, 0, rng.uniform(500, 9000, ROW_COUNT)),
        days=np.where(rng.random(ROW_COUNT) < 0.06, 365243, -rng.integers(1, 9000, ROW_COUNT)),
        gross=gross,
        tax=tax,
        net=gross - tax,
        timestamp=timestamps,
        hour=timestamps.hour,
        month=timestamps.month,
        **pd.get_dummies(rng.choice(list("abcde"), ROW_COUNT), dtype=int),
    )
    synthetic, base_indices = get_synthetic_rows(run_sampler(frame, sampler, seed=seed))
    assert len(synthetic) >= MINORITY_COUNT
    assert synthetic["limit"].isin(frame["limit"]).all()
    assert synthetic["dose"].isin(frame["dose"]).all()
    assert ((synthetic["loan"] == 0) | (synthetic["loan"] >= 500)).all()
    assert ((synthetic["days"] == 365243) | (synthetic["days"] < 0)).all()
    assert (synthetic["net"] == synthetic["gross"] - synthetic["tax"]).all()
    assert (synthetic[list("abcde")].sum(axis=1) == 1).all()
    assert (synthetic["hour"] == synthetic["timestamp"].dt.hour).all()
    assert (synthetic["month"] == synthetic["timestamp"].dt.month).all()
    assert (~synthetic["size"].isin(frame["size"])).mean() > 0.8
    assert (~synthetic["gross"].isin(frame["gross"])).mean() > 0.4
    if sampler != "cluster-centroids":
        base_loans = frame["loan"].to_numpy()[base_indices]
        assert ((synthetic["loan"] == 0).to_numpy() == (base_loans == 0)).all()


def test_column_with_repeated_values_snaps_to_nearest_train_value(rng):
    frame = build_frame(dose=rng.choice(rng.uniform(0, 90, 40), ROW_COUNT))
    interpolated = generate_synthetic_rows(frame, number=["dose"])["dose"].to_numpy()
    train_values = frame["dose"].unique()
    assert not np.isin(interpolated, train_values).all()
    expected = train_values[np.abs(interpolated[:, None] - train_values).argmin(axis=1)]
    assert generate_synthetic_rows(frame)["dose"].tolist() == expected.tolist()


def test_column_whose_values_repeat_only_beyond_the_sample_snaps_to_train_values(rng):
    prices = rng.choice(rng.uniform(0, 900, 5000).round(3), 40_000)
    frame = pd.DataFrame({"price": prices, "y": rng.random(40_000) < 0.1})
    assert generate_synthetic_rows(frame)["price"].isin(prices).all()


@pytest.mark.parametrize("step_size", [0.5, 1, 10, 500])
def test_column_with_unique_values_keeps_its_step_size(rng, step_size):
    amounts = rng.integers(1, 10**6, ROW_COUNT) * float(step_size)
    amounts[0] += 0.01
    synthetic = generate_synthetic_rows(build_frame(amount=amounts))["amount"]
    assert (synthetic % step_size == 0).mean() > 0.99
    assert (synthetic % (2 * step_size) != 0).mean() > 0.3
    assert synthetic.isin(amounts).mean() < 0.1


def test_measurements_are_interpolated_like_forced_numbers(rng):
    frame = build_frame(mass=rng.gamma(2, 30, ROW_COUNT))
    expected = generate_synthetic_rows(frame, number=["size", "mass"])
    assert generate_synthetic_rows(frame).equals(expected)


@pytest.mark.parametrize("sentinel", [365243, -999, 9999])
def test_sentinel_is_treated_like_missing_value(rng, sentinel):
    ages = rng.uniform(18, 90, ROW_COUNT)
    is_missing = rng.random(ROW_COUNT) < 0.05
    with_sentinels = generate_synthetic_rows(build_frame(age=np.where(is_missing, sentinel, ages)))
    with_nan = generate_synthetic_rows(build_frame(age=np.where(is_missing, np.nan, ages)))
    assert (with_sentinels["age"] == sentinel).any()
    assert with_sentinels.replace(sentinel, np.nan).equals(with_nan)


def test_single_outlier_is_not_a_sentinel(rng):
    amounts = np.append(rng.uniform(1, 90, ROW_COUNT - 1), 50_000)
    column = inspect_column(build_frame(amount=amounts), "amount")
    assert column["markers"] == []
    assert column["gaps"] == 0


@pytest.mark.parametrize(
    ("name", "distribution", "expected_role"),
    [
        ("policy_number", "serial", "carried"),
        ("AccountNo", "serial", "carried"),
        ("EmployeeNumber", "serial", "carried"),
        ("insured_zip", "serial", "carried"),
        ("Postal Code", "area", "category"),
        ("number_of_views", "serial", "discrete"),
        ("number_of_views", "count", "continuous"),
        ("lines_of_code", "count", "continuous"),
        ("visit_number", "count", "continuous"),
    ],
)
def test_role_of_integer_column_depends_on_name_and_values(rng, name, distribution, expected_role):
    values_by_distribution = {
        "serial": rng.choice(np.arange(100_000, 999_999), ROW_COUNT, replace=False),
        "area": rng.choice(rng.integers(10_000, 99_999, 60), ROW_COUNT),
        "count": rng.geometric(0.05, ROW_COUNT),
    }
    frame = build_frame(**{name: values_by_distribution[distribution]})
    assert inspect_column(frame, name)["role"] == expected_role


def test_numeric_codes_with_a_few_alphanumeric_ones_are_categorical(cli, rng):
    codes = rng.choice([*map(str, rng.integers(100, 999, 300)), "V57", "E888"], ROW_COUNT)
    assert generate_synthetic_text(cli, diagnosis=codes)["diagnosis"].isin(codes).all()
    assert inspect_column(pd.read_csv("in.csv"), "diagnosis")["role"] == "category"


def test_synthetic_cells_have_the_text_format_of_real_cells(cli, rng):
    synthetic = generate_synthetic_text(
        cli,
        concentration=[f"{value:.4g}" for value in rng.lognormal(0, 2, ROW_COUNT)],
        average=[f"{value:.3f}"[1:] for value in rng.uniform(0.1, 0.9, ROW_COUNT)],
        change=[f"{value:+.3f}" for value in rng.normal(0, 9, ROW_COUNT)],
    )
    assert all(cell == f"{float(cell):.4g}" for cell in synthetic["concentration"])
    assert synthetic["average"].str.fullmatch(r"\.\d{3}").all()
    assert synthetic["change"].str.fullmatch(r"[+-]\d+\.\d{3}").all()


def test_reports_describe_the_synthesis_rule_of_each_column(cli, report, rng):
    limits = rng.integers(1, 50, ROW_COUNT) * 10_000
    build_frame(limit=limits, shop=["a", "b"] * (ROW_COUNT // 2)).to_csv("in.csv", index=False)
    columns = report("smote in.csv -t y -o out.csv --report smote.html")["columns"]
    rules = [column["new_values"] for column in columns]
    assert rules == ["interpolated", "the nearest real value", None]
    assert "Interpolated: size, limit" in cli("smote in.csv -t y -o a.csv").err
    assert "Interpolated" not in cli("random-under in.csv -t y -o b.csv --report under.html").err
    assert "nearest real" in " ".join(cli("inspect in.csv -t y").out.split())
    assert re.search(r"<img[^>]+Real and \w+ values", Path("smote.html").read_text())
    assert not re.search(r"Real and \w+ values", Path("under.html").read_text())


def test_plot_draws_real_and_synthetic_values_of_minority_class(cli, refusal, monkeypatch):
    draw = Mock(wraps=draw_distributions)
    monkeypatch.setattr("resample_cli.cli.plot.draw_distributions", draw)
    build_frame().round(3).to_csv("in.csv", index=False)
    cli("plot in.csv -t y -s smote --columns -o columns.png")
    cli("smote in.csv -t y -o out.csv --origin origin.csv")
    train = pd.read_csv("out.csv")
    is_synthetic = pd.read_csv("origin.csv")["synthetic"].astype(bool)
    (distribution,) = draw.call_args.args[0].columns
    real_minority_values = train["size"][~is_synthetic & (train["y"] == 1)].to_numpy()
    assert distribution.real == pytest.approx(real_minority_values)
    assert distribution.synthetic["smote"] == pytest.approx(train["size"][is_synthetic].to_numpy())
    assert "smote" in refusal("plot in.csv -t y -s enn --columns -o none.png")
