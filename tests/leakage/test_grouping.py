"""Duplicates, entity ids and named groups stay in one partition, and no other column does."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import CUSTOMERS, NUMERIC, build_compare_folds, make_blobs, read_rows, write_rows

from resample_cli import resample
from resample_cli.api.frames import convert_frame
from resample_cli.leakage.duplicates import find_identical_rows
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.dataset import split_table
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.schema.profile.profile import TableProfile
from resample_cli.schema.profile.row_hashes import hash_cells


def build_all_splits(frame, **options):
    """Return the train and held-out indices of the test split, the folds and bootstrap draws."""
    dataset = split_table(convert_frame(frame), TableOptions("y", **options))
    return [
        (dataset.train_indices, dataset.test_indices),
        *build_compare_folds(frame, dataset.options),
        *build_compare_folds(frame, dataset.options, bootstrap=2),
    ]


def count_shared_values(frame, columns, **options):
    """Return, per split, how many distinct values of `columns` are in both partitions."""
    key = frame[columns].astype(str).fillna("").agg("|".join, axis=1).to_numpy()
    splits = build_all_splits(frame, **options)
    return [len(set(key[train]) & set(key[held_out])) for train, held_out in splits]


def build_table_with_duplicates(seed, record_count, row_count=500):
    rng = np.random.default_rng(seed)
    frame = make_blobs((record_count * 5 // 6, record_count // 6), seed=seed).round(2)
    frame["note"] = [f"message {'long ' * (n % 9)}{n % 40}" for n in range(len(frame))]
    frame = frame.iloc[rng.integers(len(frame), size=row_count)].reset_index(drop=True)
    frame.loc[rng.random(row_count) < 0.03, "y"] = 1  # a duplicate may have another label
    return frame


@pytest.mark.parametrize(("seed", "record_count"), [(0, 3000), (1, 300), (2, 60)])
def test_duplicates_stay_in_one_partition(seed, record_count):
    frame = build_table_with_duplicates(seed, record_count)
    features = list(frame.columns.drop("y"))
    assert not any(count_shared_values(frame, features))
    assert all(count_shared_values(frame, features, no_group=True))
    test = resample(frame, "y", "none").test
    expected_counts = (frame["y"].value_counts() * 0.2).round()
    assert (
        abs(test["y"].value_counts() - expected_counts) <= (0 if record_count > 60 else 3)
    ).all()


@pytest.mark.parametrize(
    ("equal_count", "other_count", "is_frequent"),
    [(20, 100, False), (21, 100, True), (30, 2970, False), (31, 2969, True)],
)
def test_large_set_of_equal_rows_may_be_split(equal_count, other_count, is_frequent):
    frame = make_blobs((other_count + equal_count - 40, 40))
    frame.iloc[:equal_count, :3] = 0.0
    result = resample(frame, "y", "none")
    assert (result.report["split"]["copies"] == 0) == is_frequent
    assert result.test.equals(resample(frame, "y", "none", no_group=True).test) == is_frequent
    assert (0 < (result.test["x0"] == 0).sum() < equal_count) == is_frequent


@pytest.mark.parametrize("seed", range(8))
def test_identical_rows_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    value_pools = [
        ["", "a", "a\0", "12345678", "123456789", "abcdefgh12345678", "12345678abcdefgh", None],
        [0.0, 1.5, np.nan],
        [0, 1, 2**63 - 1],
        [True, False],
        [[1], [1, 2], []],
        [date(2020, 1, 1), date(2020, 1, 2), None],
    ]
    value_pools[0].remove(["", None][seed % 2])  # as text, both are empty
    selected_pools = [value_pools[index] for index in rng.permutation(6)[: 1 + seed]]
    rows = [[cells[rng.integers(len(cells))] for cells in selected_pools] for _ in range(400)]
    row_strings = [repr(row) for row in rows]
    parser = ColumnParser(
        TableProfile(convert_frame(pd.DataFrame(rows).assign(y=0)), TableOptions("y")),
        np.arange(400),
    )
    first_indices = find_identical_rows(parser, range(len(selected_pools)))
    assert first_indices.tolist() == [row_strings.index(row) for row in row_strings]


def test_cell_hash_is_independent_of_the_array_offset():
    cells = pa.array([f"{'x' * (n % 30)}{n}" for n in range(500)])
    assert hash_cells(cells[200:300]).tolist() == hash_cells(cells)[200:300].tolist()
    assert len(set(hash_cells(cells))) == 500


def build_visits(name, format_id, patient_count=80, seed=0):
    """Return five similar rows and one random label per patient, whose id is the column `name`."""
    rng = np.random.default_rng(seed)
    patient = rng.permutation(np.arange(patient_count).repeat(5))
    frame = pd.DataFrame(rng.normal(size=(patient_count, 3))[patient], columns=list("abc"))
    frame += rng.normal(0, 0.05, frame.shape)
    labels = rng.permutation(patient_count) < patient_count / 4
    return frame.assign(**{name: [format_id(n) for n in patient]}, y=labels[patient].astype(int))


@pytest.mark.parametrize(
    ("name", "format_id", "patient_count"),
    [
        ("patient_id", lambda n: 1000 + n, 16),
        ("SubjectID", float, 30),
        ("Patient No", lambda n: f"{n:04}", 30),
        ("who", lambda n: f"P-{n}", 30),
        ("name", lambda n: f"{chr(65 + n % 26)}. {chr(65 + n // 26)}ane", 80),
        ("3", lambda n: 7 * n, 80),
        ("caseid", lambda n: f"1-{n % 9 + 1}-{n // 9 + 10}", 30),
        ("PATNO", lambda n: n + 0.5, 30),
    ],
)
def test_id_that_determines_the_label_becomes_the_group(cli, name, format_id, patient_count):
    frame = build_visits(name, format_id, patient_count)
    assert not any(count_shared_values(frame, [name]))
    assert all(count_shared_values(frame, [name], no_group=True))
    frame.to_csv("in.csv", index=False)
    assert f"Split by '{name}'" in cli("none in.csv -t y -o out.csv").err


@pytest.mark.parametrize("options", ["", "--no-split"])
def test_random_labels_per_patient_score_at_chance_level(report, options):
    build_visits("patient_id", int, 150).to_csv("in.csv", index=False)
    model = "--model forest --model-option n_estimators=20"
    record = report(f"compare in.csv -t y -s none {model} --folds 2 {options}")
    assert record["results"][0]["roc_auc"]["mean"] < 0.65


def test_a_few_wrong_labels_or_missing_ids_do_not_hide_the_id():
    frame = build_visits("patient_id", float, 200)
    frame.loc[:2, "y"] = 1 - frame["y"]
    frame.loc[600:, "patient_id"] = np.nan
    result = resample(frame, "y", "none")
    assert not set(result.train["patient_id"].dropna()) & set(result.test["patient_id"])
    assert 40 < result.test["patient_id"].isna().sum() < 120


@pytest.mark.parametrize(
    "build_column",
    [
        lambda y, rng: {"age": rng.integers(0, 60, 900) + 60 * y},
        lambda y, rng: {"age": [f"{n} yrs" for n in rng.integers(0, 60, 900) + 60 * y]},
        lambda y, rng: {"amount_paid": rng.integers(0, 60, 900) + 60 * y},
        lambda y, rng: {"class_id": y + 7},
        lambda y, rng: {"subtype": [f"kind {n}" for n in rng.integers(0, 12, 900) * 2 + y]},
        lambda y, rng: {"refund": y * rng.integers(1, 70, 900)},
        lambda y, rng: {"amount": rng.integers(0, 3000, 900)},
        lambda y, rng: {"id": np.arange(900)},
    ],
)
def test_column_that_is_not_an_entity_id_does_not_change_the_split(build_column):
    frame = make_blobs((700, 200))
    frame = frame.assign(**build_column(frame["y"], np.random.default_rng(0)))
    assert resample(frame, "y", "none").test.equals(
        resample(frame, "y", "none", no_group=True).test
    )


def test_id_with_mixed_labels_is_reported_as_shared(cli):
    frame = make_blobs((400, 100)).assign(shop_id=np.random.default_rng(0).integers(300, size=500))
    with pytest.warns(UserWarning, match="shop_id"):
        result = resample(frame, "y", "none")
    fraction = result.test["shop_id"].isin(result.train["shop_id"]).mean()
    assert result.report["split"]["shared_ids"] == [{"column": "shop_id", "share": fraction}]
    frame.to_csv("in.csv", index=False)
    stderr = cli("none in.csv -t y -o out.csv --strict", status=1).err
    assert f"{fraction:.1%}" in stderr
    assert "--group" in stderr


@pytest.mark.parametrize(
    ("arguments", "expected_first_rows", "expected_sum"),
    [
        (f"{CUSTOMERS} -t churned", [4, 7, 10, 21, 23, 24, 28, 36], 227350),
        (
            f"{CUSTOMERS} -t churned --seed 5 --test-size 0.3",
            [7, 8, 12, 13, 15, 20, 25, 32],
            353538,
        ),
        (f"{CUSTOMERS} -t churned --group region", [2, 7, 10, 17, 22, 28, 36, 37], 213029),
        (f"{CUSTOMERS} -t churned --group age", [15, 25, 30, 31, 32, 33, 36, 46], 229436),
        (f"{CUSTOMERS} -t churned --time signed_up", [6, 7, 8, 9, 24, 28, 32, 33], 224498),
        (f"{NUMERIC} -t class", [5, 9, 14, 16, 19, 26, 28, 29], 404444),
    ],
)
def test_test_rows_equal_those_of_the_first_release(
    cli, arguments, expected_first_rows, expected_sum
):
    cli(f"none {arguments} -o out.csv --origin origin.csv")
    train = {int(row[0]) for row in read_rows("origin.csv")[1:]}
    test = sorted(set(range(1, len(read_rows(arguments.split()[0])))) - train)
    assert (test[:8], sum(test)) == (expected_first_rows, expected_sum)


def test_rows_linked_through_any_group_column_stay_together(report):
    rng = np.random.default_rng(0)
    frame = make_blobs((500, 100)).assign(
        card=rng.integers(700, size=600), device=rng.integers(900, size=600)
    )
    frame["device"] = frame["device"].mask(rng.random(600) < 0.5)
    frame.to_csv("in.csv", index=False)
    report("none in.csv -t y -o out.csv --group card --group device")
    train, test = pd.read_csv("out.csv"), pd.read_csv("out.test.csv")
    for name in ("card", "device"):
        assert not set(train[name].dropna()) & set(test[name].dropna())
    # A missing value links no rows.
    assert train["device"].isna().any()
    assert test["device"].isna().any()
    assert np.allclose(
        resample(frame, "y", "none", group=["card", "device"]).test["x0"], test["x0"]
    )


@pytest.mark.parametrize("strings", [["", "NA", "?", "null"], ["7", "7.0", "7.00", " 7"]])
@pytest.mark.parametrize("seed", range(8))
def test_equivalent_strings_form_one_group(cli, strings, seed):
    groups = [*strings * 3, *(f"g{n // 3}" for n in range(48))]
    write_rows("in.csv", [["g", "y"], *([group, n % 2] for n, group in enumerate(groups))])
    cli(f"none in.csv -t y -o out.csv --group g --test-size 0.5 --seed {seed}")
    assert sum(row[0] in strings for row in read_rows("out.csv")) in (0, 12)


@pytest.mark.parametrize(
    "convert_id",
    [lambda frame: frame.set_index("pid"), lambda frame: frame.assign(pid=frame["pid"].map(bytes))],
    ids=["index", "binary"],
)
def test_id_is_found_in_a_saved_index_or_a_binary_column(report, convert_id):
    frame = build_visits("pid", int)
    frame["pid"] += 100 * frame["y"]  # the cases are numbered after the controls
    convert_id(frame).to_parquet("in.parquet")
    assert report("none in.parquet -t y -o out.parquet")["split"]["groups"] == ["pid"]


def test_two_ids_that_determine_the_label_are_linked_unless_they_form_a_giant_group():
    frame = build_visits("patient_id", int, 200)
    first_visit = ~frame["patient_id"].duplicated()
    uses_next_device = first_visit & (frame["patient_id"] % 3 > 0)
    frame["device_id"] = 2 * (frame["patient_id"] + uses_next_device) + frame["y"]
    assert not any(
        count_shared_values(frame, ["patient_id"]) + count_shared_values(frame, ["device_id"])
    )
    frame["device_id"] = 2 * np.random.default_rng(0).integers(75, size=len(frame)) + frame["y"]
    with pytest.warns(UserWarning, match="no split keeps them all apart"):
        resample(frame, "y", "none")


def test_id_that_determines_a_rare_label_becomes_the_group():
    patient = np.arange(100).repeat(2)
    frame = make_blobs((200,)).assign(patient_id=patient, y=patient % 33 == 5)
    assert resample(frame, "y", "none").report["split"]["group_found"]


def test_sorting_by_label_does_not_make_a_quantity_an_id():
    rng = np.random.default_rng(0)
    frame = (
        make_blobs((3000, 2000)).assign(age=rng.integers(10, 80, 5000)).sort_values(["y", "age"])
    )
    frame = frame[(frame["age"] % 2 == frame["y"]) | (frame["age"] > 20)]
    assert resample(frame, "y", "none").report["split"]["groups"] == []
