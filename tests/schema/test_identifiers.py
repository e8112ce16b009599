"""Roles, the duplicate finder and the split agree on which columns are ids or codes."""

import numpy as np
import pandas as pd
import pytest
from support import get_synthetic_rows, run_sampler

import resample_cli
from resample_cli.api.frames import convert_frame
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.dataset import split_table
from resample_cli.pipeline.encoding import encode_train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROW_COUNT = 600
GENERATORS = {
    "restarting": lambda rng: rng.permutation(np.arange(ROW_COUNT) % 150),
    "sparse": lambda rng: rng.choice(90_000, ROW_COUNT, replace=False) + 10_000,
    "dense": lambda rng: rng.choice(4 * ROW_COUNT, ROW_COUNT, replace=False),
    "rising": lambda rng: np.cumsum(rng.integers(1, 500, ROW_COUNT)),
    "runs": lambda rng: rng.choice(900_000, ROW_COUNT // 4, replace=False).repeat(4),
    "long": lambda rng: rng.integers(10**12, 10**13, ROW_COUNT),
    "six digits": lambda rng: rng.choice(900_000, ROW_COUNT, replace=False) + 100_000,
    "jagged": lambda rng: rng.choice(np.arange(1, 21), ROW_COUNT, p=np.tile([0.09, 0.01], 10)),
    "skewed": lambda rng: rng.lognormal(6, 2, ROW_COUNT).astype(int),
    "uniform": lambda rng: rng.integers(50, size=ROW_COUNT),
    "currency": lambda rng: np.array([f"${n}" for n in rng.integers(10**5, size=ROW_COUNT)]),
}
NAMES = ["c", "index", "level_0", "Customer", "call_number", "item_code", "bid", "pid", "order_id"]


def build_frame(name, values, duplicate_count=0):
    """Return a frame whose last `duplicate_count` rows repeat the first, except in `name`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 2)).round(5), columns=["a", "b"])
    frame["y"] = (rng.random(ROW_COUNT) < 0.15).astype(int)
    source_rows = np.r_[: ROW_COUNT - duplicate_count, :duplicate_count]
    return frame.iloc[source_rows].reset_index(drop=True).assign(**{name: values})


def is_copied(frame, name):
    synthetic, base_rows = get_synthetic_rows(run_sampler(frame, "smote"))
    return synthetic[name].tolist() == frame[name][base_rows].tolist()


@pytest.mark.parametrize("name", ["index", "level_0", "Unnamed: 0", "Unnamed: 0.1"])
def test_saved_index_that_repeats_is_copied(name):
    assert is_copied(build_frame(name, GENERATORS["restarting"](np.random.default_rng(1))), name)


@pytest.mark.parametrize("name", ["PatientId", "c"])
@pytest.mark.parametrize("digit_count", [9, 13])
def test_one_fractional_cell_does_not_hide_long_ids(report, name, digit_count):
    ids = np.random.default_rng(1).integers(10 ** (digit_count - 1), 10**digit_count, ROW_COUNT)
    frame = build_frame(name, np.r_[51234.625, ids[1:]])
    assert is_copied(frame, name)
    frame.to_csv("in.csv", index=False)
    assert report("smote in.csv -t y -o out.csv --no-split")["columns"][-1]["role"] != "continuous"


@pytest.mark.parametrize("name", ["bid", "mid", "max_bid", "maxbid"])
def test_price_whose_name_ends_in_id_is_interpolated(report, name):
    frame = build_frame(name, GENERATORS["uniform"](np.random.default_rng(1)))
    assert not is_copied(frame, name)
    frame.to_csv("in.csv", index=False)
    assert report("smote in.csv -t y -o out.csv")["warning_names"] == []


def test_values_outrank_an_ambiguous_name():
    frame = build_frame("mid", GENERATORS["restarting"](np.random.default_rng(1)))
    assert is_copied(frame, "mid")
    assert resample_cli.resample(frame, "y", "none").report["warning_names"] == ["shared-id"]


@pytest.mark.parametrize("code_type", ["port", "industry", "mostly none"])
def test_codes_are_detected_by_their_values(code_type):
    rng = np.random.default_rng(1)
    frequent, other = {
        "port": ([21, 53, 123, 443, 3306], rng.integers(32_768, 61_000, ROW_COUNT)),
        "industry": ([236115, 484121], rng.choice(rng.integers(111_110, 928_120, 20), ROW_COUNT)),
        "mostly none": ([0, 1], rng.choice(rng.integers(10_000, 99_999, 20), ROW_COUNT)),
    }[code_type]
    codes = np.where(rng.random(ROW_COUNT) < 0.6, rng.choice(frequent, ROW_COUNT), other)
    assert is_copied(build_frame("c", codes), "c")


def test_round_point_masses_are_interpolated():
    rng = np.random.default_rng(1)
    round_payments = rng.choice([100, 499, 1000, 5000], ROW_COUNT)
    payments = np.where(
        rng.random(ROW_COUNT) < 0.6, round_payments, rng.integers(60_000, size=ROW_COUNT)
    )
    assert not is_copied(build_frame("c", payments), "c")


@pytest.mark.parametrize(
    ("name", "generator"),
    [
        ("Customer", "sparse"),
        ("Customer", "restarting"),
        ("zip", "sparse"),
        *(("c", generator) for generator in ("dense", "six digits", "runs", "jagged")),
    ],
)
def test_suspected_id_does_not_hide_duplicates(name, generator):
    frame = build_frame(name, GENERATORS[generator](np.random.default_rng(1)), duplicate_count=90)
    result = resample_cli.resample(frame, "y", "none")
    assert not set(result.train["a"]) & set(result.test["a"])


@pytest.mark.parametrize("generator", GENERATORS)
def test_column_that_the_split_treats_as_an_id_is_never_interpolated(generator):
    rng = np.random.default_rng(list(GENERATORS).index(generator))
    id_count = 0
    for name in NAMES:
        frame = build_frame(name, GENERATORS[generator](rng), duplicate_count=90)
        dataset = split_table(convert_frame(frame), TableOptions("y"))
        grouping = dataset.grouping
        first_indices = grouping.duplicate_ids
        if first_indices is None:
            first_indices = np.arange(ROW_COUNT)
        values = frame[name].to_numpy()
        # Near duplicates may differ in any column, so they do not show that it is an id.
        is_ignored = (values != values[first_indices]).any() and not grouping.near_duplicate_count
        if is_ignored or grouping.column_indices or grouping.ungrouped_ids:
            id_count += 1
            assert encode_train(dataset).schema.columns[-1].role != "continuous", name
    assert id_count
