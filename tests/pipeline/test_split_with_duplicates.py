"""Duplicates that differ only in an id stay in one partition. Coincidental matches need not."""

import numpy as np
import pandas as pd
import pytest
from support import make_blobs

from resample_cli import resample

FEATURES = ["x0", "x1", "x2"]
ID_COLUMNS = {
    "Unnamed: 0": lambda size, rng: np.arange(size) % 400,
    "n": lambda size, rng: rng.permutation(size),
    "record_id": lambda size, rng: rng.choice(10**7, size, replace=False),
    "ticket": lambda size, rng: 10**8 + rng.choice(10**8, size, replace=False),
    "index": lambda size, rng: np.arange(size) % (size // 2),
    "order_id": lambda size, rng: [f"ORD {index}" if index % 50 else "NA" for index in range(size)],
    "sample_weight": lambda size, rng: rng.random(size),
    "ref": lambda size, rng: [f"{number:032x}" for number in rng.integers(2**62, size=size)],
}


def add_duplicates(frame, fraction, rng):
    """Return `frame` shuffled together with `fraction` times as many duplicates of its rows."""
    duplicates = frame.iloc[rng.integers(len(frame), size=round(fraction * len(frame)))]
    return pd.concat([frame, duplicates]).sample(frac=1, random_state=0).reset_index(drop=True)


def count_leaked_rows(result, columns):
    """Return how many test rows of `result` equal a train row in `columns`."""
    return len(result.test[columns].merge(result.train[columns].drop_duplicates()))


def assert_split_is_not_grouped(frame):
    ungrouped = resample(frame, "y", "none", no_group=True)
    assert resample(frame, "y", "none").test.equals(ungrouped.test)


@pytest.mark.parametrize("duplicate_fraction", [0.03, 0.8])
@pytest.mark.parametrize("id_name", ID_COLUMNS)
def test_duplicates_with_different_ids_stay_in_one_partition(id_name, duplicate_fraction):
    rng = np.random.default_rng(0)
    frame = add_duplicates(make_blobs((800, 200)).round(2), duplicate_fraction, rng)
    frame[id_name] = ID_COLUMNS[id_name](len(frame), rng)
    assert count_leaked_rows(resample(frame, "y", "none", no_group=True), FEATURES) > 0
    assert count_leaked_rows(resample(frame, "y", "none"), FEATURES) == 0


def test_duplicates_in_many_skewed_counts_are_not_taken_for_coincidences():
    rng = np.random.default_rng(0)
    intensities = rng.exponential(size=(3000, 1))
    counts = pd.DataFrame(rng.poisson(intensities * rng.uniform(0.1, 9, 30))).add_prefix("count")
    counts = counts[counts.sum(axis=1) > 9]
    frame = add_duplicates(counts.assign(y=counts.index % 5 == 0), 1, rng)
    result = resample(frame.reset_index(), "y", "none")
    assert count_leaked_rows(result, list(counts.columns)) == 0


@pytest.mark.parametrize(
    ("seed", "column_count"), list(enumerate([1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6]))
)
def test_coincidental_matches_in_correlated_columns_do_not_change_the_split(seed, column_count):
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(200, 4000))
    latent = rng.normal(size=4000)[:row_count]
    frame = pd.DataFrame({"id": np.arange(row_count), "y": latent > 1})
    for index in range(column_count):
        frame[f"c{index}"] = (rng.uniform(0.5, 3) * (latent + rng.normal(size=row_count))).round()
    frame["again"] = frame["c0"].map("level {}".format)  # the same information as text
    assert_split_is_not_grouped(frame)


def test_functionally_dependent_columns_are_no_extra_evidence_of_duplicates():
    rng = np.random.default_rng(0)
    age, height, city = rng.integers([[18], [150], [0]], [[80], [200], [400]], (3, 2000))
    people = {"age": age, "born": 2024 - age, "cm": height, "inches": height / 2.54, "y": age > 70}
    assert_split_is_not_grouped(pd.DataFrame(people).reset_index())
    cities = {"city": city, "people": 17 * city, "y": age > 70}
    assert_split_is_not_grouped(pd.DataFrame(cities).reset_index())


def test_rows_that_differ_in_one_continuous_feature_are_near_duplicates():
    rng = np.random.default_rng(0)
    frame = add_duplicates(make_blobs((400, 100)), 1, rng)
    frame["cents"] = rng.lognormal(12, 2, len(frame)).astype(int)
    split = resample(frame, "y", "none").report["split"]
    assert split["copies"] == 0
    assert split["near_duplicates"] == frame.duplicated(FEATURES, keep=False).sum()
