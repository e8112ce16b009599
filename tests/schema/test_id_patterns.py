"""Patterns in a column's values distinguish ids and codes from quantities, whatever its name."""

import numpy as np
import pandas as pd
import pytest
from support import make_blobs

import resample_cli

ROW_COUNT = 600
ARGUMENTS = "in.csv -t y -o out.csv"


def create_rng():
    return np.random.default_rng(1)


def write_input(**columns):
    """Write `columns` to in.csv, after a feature and the target, and return the frame."""
    rng = np.random.default_rng(0)
    feature = rng.normal(size=ROW_COUNT).round(4)
    labels = (rng.random(ROW_COUNT) < 0.15).astype(int)
    frame = pd.DataFrame({"x": feature, "y": labels, **columns})
    frame.to_csv("in.csv", index=False)
    return frame


def get_role(record, name="c"):
    return next(column["role"] for column in record["columns"] if column["name"] == name)


def generate_people():
    """Return an id `c` that repeats in four consecutive rows, and an attribute of it."""
    ids = create_rng().choice(900_000, ROW_COUNT // 4, replace=False)
    return {"c": ids.repeat(4), "born": create_rng().integers(1940, 2000, len(ids)).repeat(4)}


UNNAMED_IDS = {
    "runs": {"c": generate_people()["c"]},
    "rising": {"c": np.cumsum(create_rng().integers(1, 500, ROW_COUNT))},
    "unique": {"c": create_rng().choice(4 * ROW_COUNT, ROW_COUNT, replace=False)},
    "jagged": {"c": create_rng().choice(np.arange(1, 21), ROW_COUNT, p=np.tile([0.09, 0.01], 10))},
    "determinant": {
        name: create_rng().permutation(values) for name, values in generate_people().items()
    },
}


@pytest.mark.parametrize("pattern", UNNAMED_IDS)
def test_id_with_an_uninformative_name_is_copied(cli, pattern):
    frame = write_input(**UNNAMED_IDS[pattern])
    cli(f"smote {ARGUMENTS} --origin origin.csv")
    train = pd.read_csv("out.csv")
    source_indices = pd.read_csv("origin.csv")["row"] - 1
    assert list(train["c"]) == list(frame["c"][source_indices])
    assert train["x"].nunique() > 700


@pytest.mark.parametrize("upper_bound", [60, 5000, 10**5])
def test_uniform_integers_are_continuous(report, upper_bound):
    write_input(c=create_rng().integers(upper_bound, size=ROW_COUNT))
    assert get_role(report(f"smote {ARGUMENTS}")) == "continuous"


def test_skewed_quantity_whose_name_ends_in_id_is_continuous(report):
    write_input(bid=create_rng().gamma(2, 100, ROW_COUNT).astype(int))
    assert get_role(report(f"smote {ARGUMENTS}"), "bid") == "continuous"


def test_sorted_quantity_stays_in_distances(report):
    write_input(c=np.sort(create_rng().choice(800_000, ROW_COUNT, replace=False)) + 100_000)
    assert get_role(report(f"smote {ARGUMENTS}")) == "discrete"


def test_long_unsorted_serial_numbers_are_discrete(report):
    write_input(c=10**8 + create_rng().choice(9 * 10**8, ROW_COUNT, replace=False))
    assert get_role(report(f"smote {ARGUMENTS}")) == "discrete"


def test_numbers_that_are_unique_within_blocks_are_discrete():
    rng = np.random.default_rng(0)
    pupils = np.concatenate([rng.permutation(90)[: rng.integers(30, 80)] for _ in range(30)])
    frame = pd.DataFrame(
        {"a": pupils, "b": rng.permutation(pupils), "y": rng.random(len(pupils)) < 0.2}
    )
    record = resample_cli.resample(frame, "y", "smote").report
    assert (get_role(record, "a"), get_role(record, "b")) == ("discrete", "continuous")


def test_codes_are_distinguished_from_quantities_by_their_lack_of_order():
    rng = np.random.default_rng(0)
    job, years = rng.integers(40, size=(2, 2000))
    frame = pd.DataFrame({"job": 100 + 7 * job, "years": years, "y": rng.random(2000) < 0.2})
    for name in ("pay", "hours", "risk"):
        frame[name] = rng.normal(size=40)[job] + years / 15 + rng.normal(size=2000)
    record = resample_cli.resample(frame, "y", "smote").report
    assert (get_role(record, "job"), get_role(record, "years")) == ("discrete", "continuous")


def test_binary_column_or_count_is_not_an_id_whatever_its_name(report):
    write_input(
        student=create_rng().choice(["Yes", "No"], ROW_COUNT),
        family=create_rng().poisson(3, ROW_COUNT),
        email="no",
        grade=[f"{letter}{digit}" for letter in "ABCDEF" for digit in "12345"] * 20,
    )
    record = report(f"none {ARGUMENTS} --strict")
    assert record["split"]["shared_ids"] == record["split"]["groups"] == []


def test_id_in_both_partitions_fails_strict_mode_until_grouped_or_allowed(cli, report):
    write_input(**generate_people())
    command = f"none {ARGUMENTS} --strict"
    assert "--allow shared-id" in cli(command, status=1).err
    assert report(f"{command} --allow shared-id")["warning_names"] == ["shared-id"]
    assert report(f"{command} --group c")["warnings"] == []


@pytest.mark.parametrize("is_sorted", [True, False])
def test_unnamed_entity_id_in_both_partitions_gets_a_warning(report, is_sorted):
    rng = create_rng()
    person = np.arange(1000) // 5
    attributes = rng.choice(["F", "M"], 200) if is_sorted else rng.integers(1940, 2000, 200)
    frame = make_blobs((800, 200)).assign(zper=person + 5000, trait=attributes[person])
    if not is_sorted:
        frame = frame.sample(frac=1, random_state=0)
    frame.to_csv("in.csv", index=False)
    assert report(f"none {ARGUMENTS}")["warning_names"] == ["shared-id"]


@pytest.mark.parametrize("name", ["patient", "pid"])
def test_column_reported_as_a_shared_id_is_copied(name):
    ids = np.random.default_rng(0).permutation(600) % 200 + 1
    frame = make_blobs((540, 60)).assign(**{name: ids})
    result = resample_cli.resample(frame, "y", "smote")
    assert "shared-id" in result.report["warning_names"]
    assert result.train[name].tolist() == frame[name][result.origin["row"] - 1].tolist()
