"""Synthetic rows keep sums, products and dependencies, whichever of their columns are copied."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from support import get_synthetic_rows, run_sampler

from resample_cli.synthesis.constraints import products

ROW_COUNT = 400
SAMPLERS = [
    "smote",
    "smote:categories=vote",
    "adasyn",
    "borderline-smote",
    "rose",
    "cluster-centroids",
    "smote+rose",
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def base_frame(rng):
    return pd.DataFrame(
        {"x": rng.normal(size=ROW_COUNT).round(4), "y": (rng.random(ROW_COUNT) < 0.2).astype(int)}
    )


@pytest.fixture
def synthesize(cli):
    """Return a function that gives the synthetic rows of Python and the command, and their bases.

    It also checks that an unedited roles file gives the bytes of a run that infers the roles.
    """

    def run_both_interfaces(frame, sampler="smote", carry=()):
        frame.to_csv("input.csv", index=False)
        options = " ".join(f"--carry {name}" for name in carry)
        command = f"{sampler} input.csv -t y --no-split"
        cli(f"{command} {options} -o inferred.csv --origin origin.csv")
        cli(f"inspect input.csv -t y --no-split {options} --roles-out roles.toml")
        cli(f"{command} --roles roles.toml -o from_roles.csv")
        assert Path("from_roles.csv").read_bytes() == Path("inferred.csv").read_bytes()
        origin = pd.read_csv("origin.csv").query("synthetic == 1")
        synthetic, base_indices = get_synthetic_rows(run_sampler(frame, sampler, carry=list(carry)))
        synthetic = pd.concat([synthetic, pd.read_csv("inferred.csv").loc[origin.index]])
        base = frame.iloc[[*base_indices, *origin["row"] - 1]]
        assert len(synthetic) > 100
        return synthetic.reset_index(drop=True), base.reset_index(drop=True)

    return run_both_interfaces


def draw_prices(rng, size=ROW_COUNT):
    return rng.integers(500, 9000, size) / 100


def format_dates(days):
    return (np.datetime64("2025-01-01") + days.astype("timedelta64[D]")).astype(str)


def count_violations(actual, expected, tolerance=1e-6):
    return int(((actual - expected).abs() > tolerance).sum())


def compute_changed_fraction(synthetic, base, name):
    return ((synthetic[name] - base[name]).abs() > 0).mean()


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_keeps_sums_and_dependencies(synthesize, base_frame, rng, sampler):
    zip_indices = rng.integers(130, size=ROW_COUNT)
    born = pd.Timestamp("2025-06-01") - pd.to_timedelta(rng.integers(7000, 30000, ROW_COUNT), "D")
    frame = base_frame.assign(
        a=draw_prices(rng),
        b=draw_prices(rng),
        total=lambda rows: (rows["a"] + rows["b"]).round(2),
        start=rng.integers(15000, 19000, ROW_COUNT),
        term=rng.integers(6, 300, ROW_COUNT),
        days=lambda rows: 30 * rows["term"],
        end=lambda rows: rows["start"] + rows["days"],
        zip_code=90001 + zip_indices,
        city=[f"city {index % 25}" for index in zip_indices],
        latitude=rng.uniform(32, 42, 130).round(5)[zip_indices],
        born=born.strftime("%Y-%m-%d"),
        age=(pd.Timestamp("2025-06-01") - born).days // 365,
    )
    frame.loc[rng.random(ROW_COUNT) < 0.2, "b"] = np.nan
    synthetic, base = synthesize(frame, sampler, carry=["total"])
    assert count_violations(synthetic["total"], synthetic["a"] + synthetic["b"]) == 0
    assert count_violations(synthetic["days"], 30 * synthetic["term"]) == 0
    assert count_violations(synthetic["end"], synthetic["start"] + synthetic["days"]) == 0
    for names in (["zip_code", "city", "latitude"], ["born", "age"]):
        assert {*map(tuple, synthetic[names].values)} <= {*map(tuple, frame[names].values)}
    for name in ("x", "a", "end"):
        assert compute_changed_fraction(synthetic, base, name) > 0.3, name


@pytest.mark.parametrize("factor", [30, -7, 2.54, 1 / 60])
def test_sum_holds_when_term_is_multiple_of_another_column(synthesize, base_frame, rng, factor):
    frame = base_frame.assign(start=draw_prices(rng), term=rng.integers(6, 3000, ROW_COUNT))
    frame["scaled"] = (factor * frame["term"]).round(12)
    frame["end"] = (frame["start"] + frame["scaled"]).round(12)
    synthetic, base = synthesize(frame, "rose")
    assert count_violations(synthetic["end"], synthetic["start"] + synthetic["scaled"]) == 0
    assert count_violations(synthetic["scaled"], factor * synthetic["term"]) == 0
    assert compute_changed_fraction(synthetic, base, "term") > 0.5


@pytest.mark.parametrize(("missing_fraction", "noise_count"), [(0.6, 0), (0.08, 60), (0.3, 40)])
def test_sum_holds_among_columns_with_missing_values(
    synthesize, base_frame, rng, missing_fraction, noise_count
):
    names = [*(f"noise{index}" for index in range(noise_count)), "a", "b"]
    frame = pd.DataFrame({name: draw_prices(rng) for name in names})
    frame["total"] = (frame["a"] + frame["b"]).round(2)
    frame[names] = frame[names].mask(rng.random((ROW_COUNT, len(names))) < missing_fraction)
    synthetic, _ = synthesize(frame.join(base_frame), "rose")
    assert synthetic[["a", "b"]].notna().all(axis=1).sum() > 20
    assert count_violations(synthetic["total"], synthetic["a"] + synthetic["b"]) == 0


def test_sum_that_counts_missing_terms_as_zero_holds(synthesize, base_frame, rng):
    frame = base_frame.assign(a=draw_prices(rng), b=draw_prices(rng), c=draw_prices(rng))
    frame.loc[rng.random(ROW_COUNT) < 0.3, "b"] = np.nan
    synthetic, _ = synthesize(frame.assign(total=frame[["a", "b", "c"]].sum(axis=1).round(2)))
    assert count_violations(synthetic["total"], synthetic[["a", "b", "c"]].sum(axis=1)) == 0


@pytest.mark.parametrize("carry", [["result"], ["a"], ["b"], ["a", "result"]])
@pytest.mark.parametrize("operator", ["+", "*"])
def test_formula_holds_with_passthrough_columns(synthesize, base_frame, rng, operator, carry):
    frame = base_frame.assign(a=draw_prices(rng), b=draw_prices(rng))
    frame["result"] = frame.eval(f"a {operator} b").round(2)
    synthetic, base = synthesize(frame, carry=carry)
    assert count_violations(synthetic["result"], synthetic.eval(f"a {operator} b"), 0.0051) == 0
    pd.testing.assert_frame_equal(synthetic[carry], base[carry])


def test_vote_keeps_product_whose_factor_depends_on_category(synthesize, base_frame, rng):
    items = rng.integers(20, size=ROW_COUNT)
    frame = base_frame.assign(
        item=[f"item {index}" for index in items],
        price=draw_prices(rng, 20)[items],
        weight=rng.integers(1, 90, ROW_COUNT),
        cost=lambda rows: (rows["price"] * rows["weight"]).round(2),
    )
    synthetic, _ = synthesize(frame, "smote:categories=vote")
    assert count_violations(synthetic["cost"], synthetic["price"] * synthetic["weight"]) == 0


@pytest.mark.parametrize("noise", ["none", "jitter", "outliers"])
@pytest.mark.parametrize("determinant", ["category", "number", "date", "passthrough"])
def test_dependent_is_copied_with_its_determinant(synthesize, base_frame, rng, determinant, noise):
    indices = rng.integers(150, size=ROW_COUNT)
    keys = {
        "category": [f"site {index}" for index in indices],
        "number": rng.choice(10**7, 150, replace=False)[indices] + 10**9,
        "date": format_dates(indices),
        "passthrough": [f"site {index}" for index in indices],
    }
    latitudes = rng.uniform(32, 42, 150)[indices]
    if noise == "jitter":
        latitudes += rng.normal(0, 0.02, ROW_COUNT)
    if noise == "outliers":
        latitudes[:8] = rng.uniform(32, 42, 8)
    frame = base_frame.assign(key=keys[determinant], latitude=latitudes.round(5))
    synthetic, base = synthesize(frame, carry=["key"] if determinant == "passthrough" else [])
    assert (synthetic[["key", "latitude"]] == base[["key", "latitude"]]).all(axis=None)
    assert compute_changed_fraction(synthetic, base, "x") > 0.9


@pytest.mark.parametrize("carry", [[], ["joined"]])
@pytest.mark.parametrize("unit_days", [1, -7, 30.4375, 365.25])
def test_elapsed_time_is_copied_with_its_date(synthesize, base_frame, rng, unit_days, carry):
    days = rng.integers(20000, size=ROW_COUNT)
    frame = base_frame.assign(
        joined=format_dates(-days),
        tenure=((days + rng.integers(200, size=ROW_COUNT)) // unit_days).astype(int),
    )
    frame.loc[:3, "tenure"] = 0
    synthetic, base = synthesize(frame, carry=carry)
    assert (synthetic["tenure"] == base["tenure"]).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_warns_when_every_measurement_is_a_dependent(report, base_frame, rng, sampler):
    patients = rng.integers(130, size=ROW_COUNT)
    frame = base_frame.assign(patient_id=patients, height=rng.normal(170, 9, 130)[patients])
    frame["visit"] = rng.integers(5, size=ROW_COUNT)

    def has_warning(result_report):
        return any("determines 'height'" in text for text in result_report["warnings"])

    assert not has_warning(run_sampler(frame, sampler).report)
    frame = frame.drop(columns="x")
    assert has_warning(run_sampler(frame, sampler).report)
    frame.to_csv("input.csv", index=False)
    command = f"{sampler} input.csv -t y --no-split -o output.csv"
    assert has_warning(report(command))
    assert not has_warning(report(f"{command} --number height"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_dependent_is_copied_when_its_category_determines_every_column(synthesize, base_frame, rng):
    sites = rng.integers(30, size=ROW_COUNT)
    frame = base_frame[["y"]].assign(
        site=[f"site {index}" for index in sites], latitude=rng.uniform(32, 42, 30).round(5)[sites]
    )
    synthetic, _ = synthesize(frame)
    names = ["site", "latitude"]
    assert {*map(tuple, synthetic[names].values)} <= {*map(tuple, frame[names].values)}


def test_correlated_measurements_stay_continuous(base_frame, rng):
    sites = rng.integers(60, size=ROW_COUNT)
    species = rng.integers(3, size=ROW_COUNT)
    measurements = {
        "site_effect": rng.normal(size=60)[sites] + rng.normal(0, 0.1, ROW_COUNT),
        "mass": 100 * species + rng.normal(size=ROW_COUNT),
        "random_walk": rng.normal(size=ROW_COUNT).cumsum(),
        "trend": 0.4 * np.arange(ROW_COUNT) + rng.normal(size=ROW_COUNT),
        "mostly_zero": np.where(rng.random(ROW_COUNT) < 0.93, 0, rng.random(ROW_COUNT)),
    }
    frame = base_frame.assign(
        site=[f"site {index}" for index in sites],
        species=np.array(["a", "b", "c"])[species],
        day=format_dates(np.arange(ROW_COUNT)),
        record_id=np.arange(ROW_COUNT),
        **measurements,
    )
    with_duplicates = pd.concat([frame, frame[:100]], ignore_index=True)
    for table in (frame, with_duplicates):
        columns = run_sampler(table, "smote").report["columns"]
        roles = {column["name"]: column["role"] for column in columns}
        assert [name for name in ["x", *measurements] if roles[name] != "continuous"] == []


@pytest.mark.parametrize("sampler", ["smote", "rose", "cluster-centroids"])
def test_regression_target_takes_only_train_values(cli, base_frame, rng, sampler):
    steps = np.where(
        rng.random(ROW_COUNT) < 0.75, rng.integers(3), rng.integers(14, size=ROW_COUNT)
    )
    frame = base_frame.assign(y=(0.37 * steps).round(2))
    frame.to_csv("input.csv", index=False)
    cli(f"{sampler} input.csv -t y --above 1 --no-split -o output.csv")
    result = run_sampler(frame, sampler, above=1)
    for train in (pd.read_csv("output.csv"), result.train):
        assert set(train["y"]) <= set(frame["y"])
    synthetic, base_indices = get_synthetic_rows(result)
    assert (synthetic["y"].to_numpy() != frame["y"].to_numpy()[base_indices]).any()


@pytest.mark.parametrize("column_count", [20, 60])
def test_product_checks_grow_linearly_for_powers_of_one_column(
    base_frame, rng, monkeypatch, column_count
):
    check = Mock(wraps=products._has_feasible_coefficient)
    monkeypatch.setattr(products, "_has_feasible_coefficient", check)
    values = rng.uniform(0.97, 1.03, ROW_COUNT)
    exponents = range(1, column_count + 1)
    powers = pd.DataFrame({f"p{exponent}": values**exponent for exponent in exponents})
    synthetic, _ = get_synthetic_rows(run_sampler(powers.assign(y=base_frame["y"]), "smote"))
    assert 0 < check.call_count <= 12 * column_count
    for exponent in exponents[1:]:
        assert np.allclose(synthetic[f"p{exponent}"], synthetic["p1"] ** exponent, rtol=1e-3)
    assert (~synthetic["p1"].isin(values)).mean() > 0.5
