"""Each column gets a role from its values, unless an option declares one. Sentinels are masked."""

import numpy as np
import pandas as pd
import pytest
from support import read_rows, write_rows

ROW_COUNT = 200
INTEGERS = np.random.default_rng(0).integers(1, 10**6, ROW_COUNT)
SMOTE_COMMAND = "smote in.csv -t y -o out.csv"


def write_input(**columns):
    """Write `columns` to in.csv, after a continuous feature and the target."""
    feature = np.random.default_rng(1).random(ROW_COUNT).round(4)
    columns = {"other": feature, "y": ["a", "a", "a", "b"] * (ROW_COUNT // 4), **columns}
    write_rows("in.csv", [list(columns), *zip(*columns.values(), strict=True)])


def get_role(record, name):
    return next(column["role"] for column in record["columns"] if column["name"] == name)


@pytest.mark.parametrize(
    ("name", "cells", "expected_role"),
    [
        ("x", ["7"] * ROW_COUNT, "carried"),
        ("x", [""] * ROW_COUNT, "carried"),
        ("id", INTEGERS, "carried"),
        ("customerID", INTEGERS, "carried"),
        ("ID number", INTEGERS, "carried"),
        ("paid", INTEGERS, "continuous"),
        ("Residence_type", INTEGERS, "continuous"),
        ("x", np.random.default_rng(0).permutation(ROW_COUNT) + 1000, "carried"),
        ("x", [f"user{n}" for n in range(ROW_COUNT)], "carried"),
        ("x", [f"{n} " + "long text " * 20 for n in range(ROW_COUNT)], "carried"),
        ("x", [f"{n % 5} " + "long text " * 20 for n in range(ROW_COUNT)], "category"),
        ("x", [10**18 + int(n) for n in INTEGERS], "carried"),
        ("shop_id", INTEGERS % 30, "category"),
        ("x", [f"{n % 40:03}" for n in range(ROW_COUNT)], "category"),
        ("x", INTEGERS % 2 * 2.5, "category"),
        ("x", ["1", "", ""] * 66 + ["1", ""], "category"),
        ("x", INTEGERS % 3, "discrete"),
        ("x", INTEGERS % 10, "discrete"),
        ("x", INTEGERS % 11, "continuous"),
        ("x", np.datetime64("2020-01-01T00:00:00") + INTEGERS.astype("m8[s]"), "discrete"),
        ("x", [n if n % 3 else "null" for n in INTEGERS], "continuous"),
        ("x", [n if n % 9 else "-inf" for n in INTEGERS], "continuous"),
    ],
    ids=lambda value: value if isinstance(value, str) else str(value[1])[:12],
)
def test_role_is_inferred_from_name_and_values(report, name, cells, expected_role):
    write_input(**{name: cells})
    record = report(SMOTE_COMMAND)
    assert get_role(record, name) == expected_role
    assert record["warning_names"] == (["shared-id"] if name == "shop_id" else [])


def test_numbers_among_many_dashes_are_continuous(report):
    write_input(x=[n / 100 if n % 5 == 0 else "-" for n in INTEGERS])
    assert get_role(report(SMOTE_COMMAND), "x") == "continuous"


def test_telephone_numbers_are_copied(cli):
    phone_numbers = [f"+4477009{n:06}" for n in INTEGERS]
    write_input(x=phone_numbers)
    cli(SMOTE_COMMAND)
    assert {row[2] for row in read_rows("out.csv")[1:]} <= set(phone_numbers)


def test_options_override_inferred_roles(report):
    write_input(a=INTEGERS, b=INTEGERS % 50, c=INTEGERS % 5)
    record = report(f"{SMOTE_COMMAND} --carry A --category b --number c")
    assert [get_role(record, name) for name in "abc"] == ["carried", "category", "continuous"]


@pytest.mark.parametrize(
    ("options", "status", "expected_text"),
    [
        ("--number words", 1, "holds no numbers. Remove --number words."),
        ("--carry word", 1, "Did you mean 'words'"),
        ("--carry a --number a", 2, "both --carry and --number. Choose one"),
        ("--weight a --category a", 2, "both --weight and --category. Choose one"),
        ("--category y", 2, "is the target. Remove --category y."),
    ],
)
def test_impossible_role_option_is_refused(refusal, options, status, expected_text):
    write_input(a=INTEGERS, words=["p", "q"] * 100)
    assert expected_text in refusal(f"{SMOTE_COMMAND} {options}", status)


def test_declared_sentinel_is_never_interpolated(cli):
    write_input(x=[-999 if n % 3 == 0 else n for n in INTEGERS])
    cli(f"{SMOTE_COMMAND} --missing -999")
    assert {row[2] for row in read_rows("out.csv")[1:] if int(row[2]) < 0} == {"-999"}


@pytest.mark.parametrize(
    ("upper_bound", "extreme", "extreme_count", "expected_sentinels"),
    [(44, 99, 20, []), (41_000, 99_999, 20, []), (44, 9999, 1, []), (44, 9999, 20, [9999])],
)
def test_sentinel_must_repeat_and_lie_far_outside_the_range(
    report, upper_bound, extreme, extreme_count, expected_sentinels
):
    other_values = np.random.default_rng(1).integers(1, upper_bound, 600 - extreme_count)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600).round(4), "y": rng.random(600) < 0.15})
    frame.assign(c=np.r_[[extreme] * extreme_count, other_values]).to_csv("in.csv", index=False)
    assert report(f"{SMOTE_COMMAND} --no-split")["columns"][-1]["markers"] == expected_sentinels
