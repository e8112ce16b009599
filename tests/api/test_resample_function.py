"""`resample` and `Sampler` on pandas frames: dtypes, index labels, errors and warnings."""

import gc
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from support import CUSTOMERS, make_blobs

from resample_cli import ResampleError, Sampler, resample
from resample_cli.io.table import Table


def test_function_returns_the_same_rows_and_report_as_the_command(report):
    source = CUSTOMERS.with_suffix(".parquet")
    command_report = report(
        f"smote:k=4+enn {source} -t churned -o out.parquet --seed 3 --ratio 0.5"
    )
    result = resample(pd.read_parquet(source), "churned", "smote:k=4+enn", seed=3, ratio=0.5)
    for frame, path in ((result.train, "out.parquet"), (result.test, "out.test.parquet")):
        pd.testing.assert_frame_equal(frame.reset_index(drop=True), pd.read_parquet(path))
    assert result.report == command_report | {
        "files": {},
        "command": None,
        "inputs": [{"name": "frame", "rows": 1500, "sha256": None}],
    }


@pytest.mark.parametrize("sampler", ["smote", "smote:categories=vote", "cluster-centroids", "enn"])
def test_dtypes_and_index_are_preserved_and_the_input_is_not_modified(sampler):
    numbers = np.random.default_rng(0).integers(0, 200, 300)
    frame = pd.DataFrame(
        {
            "small": numbers.astype(np.uint8),
            "single": (numbers / 7).astype(np.float32),
            "nullable": pd.array([n if n % 9 else None for n in numbers], "Int64"),
            "arrow": pd.array(numbers / 4, "float64[pyarrow]"),
            "category": pd.Categorical(numbers % 3, [2, 1, 0, 9], ordered=True),
            "text": pd.array([f"t{n % 4}" if n % 11 else None for n in numbers], "string"),
            "object": pd.Series([f"o{n % 2}" for n in numbers], dtype=object),
            "mixed": [n if n % 2 else "word" for n in numbers % 6],
            "binary": numbers % 2 == 0,
            "money": [Decimal(int(n)) / 100 for n in numbers],
            "when": pd.to_datetime(numbers, unit="D", utc=True),
            "month": pd.to_datetime(numbers, unit="D").to_period("M"),
            7: [[n] for n in numbers],
            "y": pd.Categorical(["rare" if n % 6 == 0 else "common" for n in range(300)]),
        }
    ).set_axis(np.arange(300) * 2)
    original = frame.copy()
    result = resample(frame, "y", sampler)
    pd.testing.assert_frame_equal(frame, original)
    pd.testing.assert_series_equal(result.train.dtypes, frame.dtypes)
    real_rows = result.train[~result.origin["synthetic"]]
    for partition in (real_rows, result.test):
        pd.testing.assert_frame_equal(partition, frame.loc[partition.index])
    assert result.train.index.append(result.test.index).is_unique
    assert set(result.train["mixed"]) == set(frame["mixed"])


def test_unknown_target_raises_with_a_suggestion():
    with pytest.raises(ResampleError, match="Did you mean 'x0'"):
        resample(make_blobs((50, 3)), "x00", "smote")


def test_unknown_keyword_raises_as_a_sampler_option():
    with pytest.raises(ResampleError, match="no option 'kk'"):
        resample(make_blobs((50, 3)), "y", "smote", kk=3)


def test_run_warning_is_issued_as_a_user_warning():
    with pytest.warns(UserWarning, match="k is lowered"):
        resample(make_blobs((50, 3)), "y", "smote")


def test_sampler_returns_x_and_y_in_their_input_types():
    frame = make_blobs((200, 30))
    X = frame.drop(columns="y")
    y = frame["y"].map({0: "no", 1: "yes"})
    expected = resample(frame, "y", "smote+enn", test_size=None).train
    from_pandas = Sampler("smote+enn").fit_resample(X, y)
    pd.testing.assert_frame_equal(from_pandas[0], expected.drop(columns="y"))
    pd.testing.assert_series_equal(from_pandas[1], expected["y"].map({0: "no", 1: "yes"}))
    from_arrays = Sampler("smote+enn").fit_resample(X.to_numpy(), list(frame["y"]))
    assert np.array_equal(np.column_stack(from_arrays), expected)
    assert list(X.columns) == ["x0", "x1", "x2"]


@pytest.mark.parametrize(
    ("convert", "role"),
    [
        (lambda x: pd.cut(x, 4), "category"),
        (lambda x: pd.Categorical(np.where(x > 0, 1, np.array("a", object))), "category"),
        (lambda x: pd.to_datetime(x * 300, unit="D").dt.to_period("M"), "discrete"),
        (lambda x: x.astype(pd.SparseDtype(float, 0)), "continuous"),
        (lambda x: x.astype(np.longdouble), "continuous"),
        (lambda x: x.astype(object).mask(x > 2, "?"), "continuous"),
        (lambda x: (x * 99).astype(int).astype(object).mask(x > 2, None), "continuous"),
    ],
)
def test_column_with_an_uncommon_dtype_gets_a_role_and_keeps_its_value_types(convert, role):
    frame = make_blobs((200, 40)).assign(x0=lambda frame: convert(frame["x0"]))
    result = resample(frame, "y", "smote")
    assert result.report["columns"][0]["role"] == role
    assert result.train["x0"].dtype == frame["x0"].dtype
    assert {value for value in result.train["x0"] if isinstance(value, str)} <= set(frame["x0"])
    assert (set(result.train["x0"]) <= set(frame["x0"])) == (role != "continuous")


@pytest.mark.parametrize("dtype", ["int8", "uint64", "Int64"])
def test_synthetic_rows_continue_an_integer_index(dtype):
    frame = make_blobs((100, 20)).set_axis(pd.Index(range(120), dtype))
    assert list(resample(frame, "y", "smote", test_size=None).train.index) == list(range(200))


def test_sampler_accepts_numpy_seed_negative_jobs_and_multiindex_columns():
    frame = make_blobs((60, 10))
    X, y = frame.drop(columns="y"), frame["y"]
    expected = Sampler(seed=3).fit_resample(X, y)[0]
    X.columns = pd.MultiIndex.from_product([["a"], X.columns])
    assert np.array_equal(Sampler(seed=np.int64(3), jobs=-1).fit_resample(X, y)[0], expected)


def test_sampler_rejects_a_seed_of_none():
    frame = make_blobs((60, 10))
    with pytest.raises(ResampleError, match="`seed` must be an integer"):
        Sampler(seed=None).fit_resample(frame.drop(columns="y"), frame["y"])


@pytest.mark.parametrize(
    ("options", "expected_pattern"),
    [
        ({"test_size": 1}, "`test_size` must be a fraction above 0 .* use test_size=None"),
        ({"key": "x0", "time": "x1"}, "key='x0' cannot be used with time='x1'"),
        ({"time": "word"}, "time_format='%d/%m/%Y'"),
        ({"test_size": "0.2"}, "must be a number"),
        ({"weight": "y0"}, "class '1' has weight 0"),
        ({"labels": np.array([0])}, "`labels`|labels="),
        ({"count": {1: 2}}, "`count` requests 2"),
        ({"carry": "--x"}, "no column '--x'"),
        ({"memory": 1000}, "memory=1000 is below the minimum of 10 KB"),
        ({"cv": 3.0}, "`cv` must be an integer"),
        ({"time_format": "%Q"}, "must be a strptime format"),
        (
            {"time": "x0", "test_from": 1, "test_size": 0.2},
            "test_from='1' cannot be used with test_size=0.2",
        ),
    ],
)
def test_errors_name_python_keywords(options, expected_pattern):
    frame = make_blobs((50, 20)).assign(word="abc", y0=lambda rows: 1 - rows["y"])
    with pytest.raises(ResampleError, match=expected_pattern):
        resample(frame, "y", **{"sampler": "smote", **options})


def test_float32_test_size_is_read_as_its_decimal_text():
    frame = make_blobs((500, 100))
    actual = resample(frame, "y", "none", test_size=np.float32(0.3))
    expected = resample(frame, "y", "none", test_size=0.3)
    assert json.dumps(actual.report) == json.dumps(expected.report)


def test_warnings_name_python_keywords_and_point_to_the_caller():
    frame = make_blobs((50, 20)).assign(day=[f"0{n % 9 + 1}/0{n % 7 + 1}/2024" for n in range(70)])
    with pytest.warns(UserWarning, match="`time_format`|time_format=") as caught:
        resample(frame, "y", "smote")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("sampler", ["smote:categories=vote+enn", "random-under"])
def test_input_table_is_freed_without_the_cycle_collector(sampler):
    frame = pd.read_parquet(CUSTOMERS.with_suffix(".parquet"))
    gc.collect()
    gc.disable()
    try:
        resample(frame, "churned", sampler)
        assert not [item for item in gc.get_objects() if isinstance(item, Table)]
    finally:
        gc.enable()
