"""Splits by `--key`: a row's partition depends only on the canonical text of its key."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import xxhash
from support import make_blobs, read_rows, write_rows

from resample_cli import resample

START = datetime(2024, 1, 1)
KEY_COUNT = 60


def test_key_hash_is_frozen():
    assert xxhash.xxh64_intdigest(b"abc", 0) == 0x44BC2CF5AD770999  # a test vector of XXH64
    keys = [*map(str, range(200)), *(f"é-{length}-{'x' * length}" for length in range(100))]
    frame = pd.DataFrame({"k": keys, "y": np.arange(300) % 2})
    result = resample(frame, "y", "none", key="k", seed=7, valid_size=0.1, cv=3)
    hashes = {key: xxhash.xxh64_intdigest(key.encode(), 7) for key in keys}
    assert list(result.test["k"]) == [key for key in keys if hashes[key] / 2**64 < 0.2]
    assert list(result.valid["k"]) == [key for key in keys if 0.2 <= hashes[key] / 2**64 < 0.3]
    for fold_index, fold in enumerate(result.folds):
        expected_keys = [key for key in result.train["k"] if hashes[key] % 3 == fold_index]
        assert list(fold.valid["k"]) == expected_keys
    assert list(result.test.index[:8]) == [6, 18, 28, 31, 35, 42, 45, 47]


def test_keys_keep_their_partition_when_the_table_grows_and_is_shuffled():
    frame = make_blobs((900, 100)).assign(k=np.arange(1000) // 2)
    before = resample(frame[:700], "y", "none", key="k").test
    after = resample(frame.sample(frac=1, random_state=0), "y", "none", key="k").test
    assert sorted(after.index[after.index < 700]) == list(before.index)


@pytest.mark.parametrize(
    ("formatters", "make_key"),
    [
        ([str, "{}.0".format, " +{:020}".format], lambda index: 10**15 + 10 * index),
        (["{:.0f}".format, "{:.2f}".format], lambda index: 1e15 + 10.0 * index),
        ([str, "{:.3f}".format], lambda index: index / 4 - 5),
        (
            [lambda key: str(float(key))],
            lambda index: Decimal(index).scaleb(-1).quantize(Decimal("0.01")),
        ),
        ([str, "{}T00:00:00".format], lambda index: START.date() + timedelta(index)),
        ([str, datetime.isoformat], lambda index: START + timedelta(seconds=index / 2)),
        ([str], lambda index: START.replace(tzinfo=UTC) + timedelta(hours=index)),
    ],
    ids=["integer", "large float", "float", "decimal", "date", "datetime", "UTC datetime"],
)
def test_every_text_form_of_a_key_has_its_partition_in_parquet(cli, formatters, make_key):
    def find_test_rows(input_path):
        cli(f"none {input_path} -t y --key k -o out.csv")
        return [row[0] for row in read_rows("out.test.csv")]

    keys = [make_key(index) for index in range(KEY_COUNT)]
    table = pa.table({"n": range(KEY_COUNT), "k": keys, "y": np.arange(KEY_COUNT) % 2})
    pq.write_table(table, "in.parquet")
    for format_key in formatters:
        rows = ([index, format_key(key), index % 2] for index, key in enumerate(keys))
        write_rows("in.csv", [["n", "k", "y"], *rows])
        assert find_test_rows("in.csv") == find_test_rows("in.parquet")


def make_numeric_keys(dtype, rng):
    """Return keys of `dtype`, and their canonical text as the manual defines it."""
    significands = rng.integers(-(10**6), 10**6, KEY_COUNT) * 2 + 1
    min_exponent, max_exponent = (-13, -1) if dtype == "float32" else (-12, 8)
    exponents = rng.integers(min_exponent, max_exponent + 1, KEY_COUNT)
    texts = [
        format(Decimal(int(significand)).scaleb(int(exponent)).normalize(), "f")
        for significand, exponent in zip(significands, exponents, strict=True)
    ]
    return pa.array(texts).cast(pa.decimal128(38, 12) if dtype == "decimal" else dtype), texts


def make_timestamp_keys(time_zone, rng):
    """Return timestamps in `time_zone`, and their canonical text as the manual defines it."""
    seconds = rng.integers(10**9, size=KEY_COUNT)
    microseconds = seconds * 10**6 + rng.choice([0, 500_000, 123_456], KEY_COUNT)
    timestamps = pa.array(microseconds, pa.timestamp("us", time_zone))
    return timestamps, [str(timestamp) for timestamp in timestamps.to_pylist()]


@pytest.mark.parametrize("extension", ["parquet", "arrow"])
@pytest.mark.parametrize(
    ("make_keys", "key_type"),
    [
        (make_numeric_keys, "float64"),
        (make_numeric_keys, "float32"),
        (make_numeric_keys, "decimal"),
        (make_timestamp_keys, "UTC"),
        (make_timestamp_keys, "Europe/London"),
        (make_timestamp_keys, "Asia/Kolkata"),
        (make_timestamp_keys, "-03:00"),
    ],
)
def test_key_keeps_its_partition_through_format_conversions(cli, make_keys, key_type, extension):
    def find_train_rows(inputs, output="probe.csv"):
        cli(f"none {inputs} -t y --key k --test-size 0.5 -o {output} --origin origin.csv")
        return read_rows("origin.csv")

    keys, texts = make_keys(key_type, np.random.default_rng(0))
    labels = np.arange(KEY_COUNT) % 2
    write_rows("in.csv", [["k", "y"], *zip(texts, labels, strict=True)])
    write_table = pq.write_table if extension == "parquet" else pyarrow.feather.write_feather
    write_table(pa.table({"k": keys, "y": labels}), f"in.{extension}")
    expected_rows = find_train_rows("in.csv")
    assert find_train_rows(f"in.{extension}") == expected_rows
    for source, target in (("csv", extension), (extension, "csv"), (extension, "jsonl")):
        find_train_rows(f"in.{source}", f"out.{target}")
        # Split again, the train file, which is read first, is exactly the train partition.
        train_rows = find_train_rows(f"out.{target} out.test.{target}")
        assert len(train_rows) == len(expected_rows)
        assert train_rows[-1][0] == str(len(expected_rows) - 1)


def test_key_stays_text_if_a_numeric_type_would_change_its_canonical_form(cli):
    write_rows("in.csv", [["k", "y"], *([f"{index}e-09", index % 2] for index in range(1, 60))])
    cli("none in.csv -t y --key k -o out.parquet")
    assert pq.read_schema("out.parquet").field("k").type == pa.string()


@pytest.mark.parametrize("missing_key", ["", " ", "NA"])
def test_missing_key_is_refused(refusal, missing_key):
    rows = ([missing_key if index == 3 else index, index % 2] for index in range(30))
    write_rows("in.csv", [["k", "y"], *rows])
    error = refusal("none in.csv -t y -o out.csv --key k")
    assert "1 row" in error and "line 5" in error


@pytest.mark.parametrize(
    ("flags", "expected_advice"),
    [
        ("--key visit", "--key"),
        ("--time visit", "time"),
        ("--key visit --no-split --cv 2", "--key"),
    ],
)
def test_key_or_time_split_warns_of_an_entity_id_that_determines_the_label(
    report, flags, expected_advice
):
    patient_ids = np.arange(400) % 80
    frame = make_blobs((400,)).assign(
        visit=np.arange(400), patient_id=patient_ids, y=patient_ids % 4 == 0
    )
    frame.to_csv("in.csv", index=False)
    (warning,) = report(f"none in.csv -t y -o out.csv {flags}")["warnings"]
    assert "'patient_id'" in warning
    assert expected_advice in warning.rpartition(". ")[2]
    assert not report("none in.csv -t y -o other.csv --key patient_id")["warnings"]
