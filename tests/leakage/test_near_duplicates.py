"""Near duplicates stay in one partition, and a table without them keeps its test rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import build_compare_folds

from resample_cli import resample
from resample_cli.api.frames import convert_frame
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.dataset import split_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MEASUREMENTS = ["value", "income", "claims", "age"]


def build_table(seed=0, record_count=400, class_count=2, duplicated_class=1, category_count=2):
    """Return a table with random labels, and the record that each of its rows repeats."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(1, class_count, record_count) * (rng.random(record_count) < 0.3)
    frame = pd.DataFrame(
        {
            "value": rng.lognormal(8, 1, record_count).round(2),
            "income": rng.integers(20_000, 99_000, record_count),
            "claims": rng.gamma(2, 200, record_count).round(2),
            "age": rng.integers(18, 80, record_count),
            "y": labels,
        }
    )
    is_duplicated = (labels == duplicated_class) | (duplicated_class is None)
    repeat_counts = np.where(is_duplicated, rng.integers(1, 6, record_count), 1)
    records = rng.permutation(np.arange(record_count).repeat(repeat_counts))
    frame = frame.iloc[records].reset_index(drop=True)
    for number in range(category_count):
        frame[f"category{number}"] = rng.choice(list("abcde"), len(frame))
    return frame, records


def assert_groups_equal_records(frame, records):
    """Compare every pair of rows: two rows stay together exactly if they are one record."""
    groups = split_table(convert_frame(frame), TableOptions("y")).splitter.get_group_ids(
        np.arange(len(frame))
    )
    assert np.array_equal(groups[:, None] == groups, records[:, None] == records)


def assert_no_near_duplicates(frame):
    assert resample(frame, "y", "none").report["split"]["near_duplicates"] == 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"duplicated_class": 0},
        {"duplicated_class": None},
        {"category_count": 1},
        {"category_count": 30},
        {"class_count": 5, "duplicated_class": 3},
        {"record_count": 60},
    ],
    ids=str,
)
def test_groups_equal_the_duplicated_records(options):
    assert_groups_equal_records(*build_table(**options))


EXTRA_COLUMNS = {
    "row_number": lambda rng, count: np.arange(count),
    "text_id": lambda rng, count: [f"K{number:05}" for number in rng.permutation(count)],
    "date": lambda rng, count: rng.integers(19_000, 19_365, count).astype("datetime64[D]"),
    "timestamp": lambda rng, count: 1_700_000_000 + rng.integers(10**7, size=count),
    "day": lambda rng, count: rng.integers(365, size=count),
    "noise": lambda rng, count: rng.normal(size=count),
}


@pytest.mark.parametrize(
    "names", [*([name] for name in EXTRA_COLUMNS), EXTRA_COLUMNS], ids=" ".join
)
def test_unrelated_high_cardinality_columns_do_not_hide_near_duplicates(names):
    frame, records = build_table()
    for name in names:
        frame.insert(0, name, EXTRA_COLUMNS[name](np.random.default_rng(len(name)), len(frame)))
    assert_groups_equal_records(frame, records)


@pytest.mark.parametrize("columns", [["value", "income"], ["claims", "age"]], ids=" ".join)
def test_two_shared_columns_are_enough(columns):
    frame, records = build_table()
    assert_groups_equal_records(frame.drop(columns=list({*MEASUREMENTS} - {*columns})), records)


def test_several_integer_columns_identify_a_record_together():
    frame, records = build_table(record_count=800)
    values = np.random.default_rng(1).integers(40, size=(800, 6))[records]
    assert_groups_equal_records(
        frame.drop(columns=MEASUREMENTS).join(pd.DataFrame(values)), records
    )


@pytest.mark.parametrize("seed", range(3))
def test_duplicates_with_a_missing_value_are_linked(seed):
    frame, records = build_table(seed)
    frame["income"] += 0.5  # as an integer that mostly repeats, it would be taken for an entity id
    missing_index = np.random.default_rng(seed).integers(10, size=len(frame))
    frame[MEASUREMENTS] = frame[MEASUREMENTS].mask(missing_index[:, None] == np.arange(4))
    assert_groups_equal_records(frame, records)


@pytest.mark.parametrize("common_value", [0, np.nan])
def test_duplicates_whose_key_holds_a_common_value_are_linked(common_value):
    frame, records = build_table()
    frame = frame.drop(columns=["income", "age"])
    frame.loc[records % 2 == 0, "claims"] = common_value
    assert_groups_equal_records(frame, records)


@pytest.mark.parametrize(("positive_count", "repeat_count"), [(4, 2), (4, 3), (8, 2)])
def test_duplicates_in_a_small_class_are_linked(positive_count, repeat_count):
    frame, _ = build_table(duplicated_class=-1, category_count=0)
    frame["y"] = (frame.index < positive_count).astype(int)
    records = np.arange(len(frame)).repeat(np.where(frame["y"], repeat_count, 1))
    frame = frame.iloc[records].reset_index(drop=True)
    assert_groups_equal_records(frame.assign(category=np.resize(list("abc"), len(frame))), records)


def test_unnamed_id_that_determines_the_label_is_copied_into_synthetic_rows(cli):
    rng = np.random.default_rng(0)
    entities = rng.permutation(np.arange(150).repeat(4))
    frame = pd.DataFrame(
        {
            "x0": rng.choice(np.arange(100, 1000), 150, replace=False)[entities],
            "x1": rng.normal(size=600),
            "x2": rng.normal(size=600),
            "y": (rng.random(150) < 0.25).astype(int)[entities],
        }
    )
    frame.to_csv("in.csv", index=False)
    cli("smote in.csv -t y -o out.csv")
    positive_ids = {*frame["x0"][frame["y"] == 1]}
    for train in (pd.read_csv("out.csv"), resample(frame, "y", "smote").train):
        assert len(train) > len(frame)
        assert {*train["x0"][train["y"] == 1]} < positive_ids
    # Without the grouping, nothing marks x0 as an id.
    train = resample(frame, "y", "smote", no_group=True).train
    assert {*train["x0"][train["y"] == 1]} - positive_ids


def test_chance_matches_in_coarse_columns_do_not_displace_the_finest_column():
    frame, records = build_table(record_count=2000, category_count=3)
    counts = np.random.default_rng(1).geometric(0.25, (2000, 5))[records]
    frame = frame.drop(columns=["income", "claims", "age"]).join(pd.DataFrame(counts))
    frame = frame.reset_index()
    result = resample(frame, "y", "none")
    shared_records = {*records[result.train["index"]]} & {*records[result.test["index"]]}
    assert not shared_records


def test_a_few_mismatched_labels_do_not_hide_near_duplicates():
    frame, records = build_table()
    frame.loc[::50, "y"] = 1 - frame["y"]
    assert_groups_equal_records(frame, records)


def test_no_record_crosses_a_split_a_fold_or_a_bootstrap_draw():
    frame, records = build_table()

    def count_shared_records(**options):
        dataset = split_table(convert_frame(frame), TableOptions("y", valid_size=0.2, **options))
        train, valid, test = dataset.split.by_name.values()
        folds = [
            *build_compare_folds(frame, dataset.options),
            *build_compare_folds(frame, dataset.options, bootstrap=2),
        ]
        splits = [(train, valid), (train, test), (valid, test), *folds]
        return [len({*records[fitted]} & {*records[held_out]}) for fitted, held_out in splits]

    assert not any(count_shared_records())
    assert all(count_shared_records(no_group=True))


def test_every_input_format_gives_the_test_rows_of_python(cli):
    frame, _ = build_table()
    frame = frame.assign(claims=frame["claims"].mask(frame.index % 9 == 0), row=frame.index)
    expected = resample(frame, "y", "none").test["row"].tolist()
    assert expected != resample(frame, "y", "none", no_group=True).test["row"].tolist()
    frame.to_csv("plain.csv", index=False)
    frame.to_csv("comma.csv", index=False, sep=";", decimal=",")
    frame.assign(value=frame["value"].map("${:,.2f}".format)).to_csv("dollars.csv", index=False)
    frame.astype({"claims": "float32"}).to_parquet("typed.parquet")
    for number, name in enumerate(["plain.csv", "comma.csv", "dollars.csv", "typed.parquet"]):
        cli(f"none {name} -t y -o out{number}.parquet")
        assert pd.read_parquet(f"out{number}.test.parquet")["row"].tolist() == expected, name


def test_command_keeps_records_within_each_fold_and_reports_them(cli, report):
    frame, records = build_table()
    frame.assign(row=frame.index).to_csv("in.csv", index=False)
    expected_count = int((np.bincount(records)[records] > 1).sum())
    message = cli("none in.csv -t y -o out.csv --cv 2 --report report.md").err
    assert f"{expected_count} rows have a near duplicate" in message
    assert "Near duplicates (" in Path("report.md").read_text()
    paths = ["out.fold1.csv", "out.fold1.valid.csv", "out.test.csv"]
    assert sum(len({*records[pd.read_csv(path)["row"]]}) for path in paths) == len({*records})
    for options, count in (("", expected_count), ("--no-group", 0)):
        split = report(f"none in.csv -t y -o other.csv {options}")["split"]
        assert split["near_duplicates"] == count


def test_compare_scores_random_labels_at_chance_level(report):
    build_table(category_count=1)[0].to_csv("in.csv", index=False)
    command = "compare in.csv -t y -s none --model forest --model-option n_estimators=20 --folds 3"
    assert report(command)["results"][0]["roc_auc"]["mean"] < 0.6
    assert report(f"{command} --no-group")["results"][0]["roc_auc"]["mean"] > 0.7


def generate_coarse_integers(rng, count):
    shape = count, rng.integers(2, 6)
    return rng.integers(rng.integers(11, 60), size=shape)


def generate_correlated_integers(rng, count):
    return (rng.normal(0, 15, (count, 1)) + rng.normal(0, 1, (count, 5))).round()


def generate_point_masses(rng, count):
    return rng.lognormal(size=(count, 4)).round(2) * (rng.random((count, 1)) < 0.5)


def generate_unit_conversions(rng, count):
    return rng.integers(3 * count, size=(count, 1)) * np.array([1, 2.54, -0.3])


def generate_products(rng, count):
    quantity, price = rng.integers(1, 30, count), rng.integers(100, 300, count)
    return np.c_[quantity * price, quantity, price, quantity * price * 0.2]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "generate_values",
    [
        generate_coarse_integers,
        generate_correlated_integers,
        generate_point_masses,
        generate_unit_conversions,
        generate_products,
    ],
)
def test_chance_matches_are_not_near_duplicates_even_if_they_determine_the_label(
    generate_values, seed
):
    rng = np.random.default_rng(seed)
    count = rng.integers(200, 3000)
    values = generate_values(rng, count)
    frame = pd.DataFrame(values).assign(y=values[:, 0] > np.quantile(values[:, 0], 0.8))
    assert_no_near_duplicates(frame.assign(category=rng.choice(list("abcde"), count)))


@pytest.mark.parametrize(
    ("site_count", "site_determines_label", "measurement_count"),
    [(300, False, 0), (40, True, 0), (300, True, 2)],
)
def test_coordinates_of_a_site_are_not_near_duplicates(
    site_count, site_determines_label, measurement_count
):
    rng = np.random.default_rng(0)
    sites = rng.integers(site_count, size=1200)
    frame = pd.DataFrame(rng.normal(size=(1200, measurement_count)))
    frame[["latitude", "longitude"]] = rng.uniform(40, 42, (site_count, 2))[sites]
    frame["species"] = rng.choice(list("abcdefgh"), 1200)
    rates = rng.beta(1, 4, site_count)[sites]
    assert_no_near_duplicates(
        frame.assign(y=rates > (0.3 if site_determines_label else rng.random(1200)))
    )


def test_exact_duplicates_alone_are_not_near_duplicates():
    assert_no_near_duplicates(build_table(category_count=0)[0])
