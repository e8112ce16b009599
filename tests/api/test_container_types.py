"""Polars frames, Arrow tables, sparse matrices and masked arrays as inputs."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.utils import get_tags
from support import CUSTOMERS

import resample_cli
from resample_cli import ResampleError, Sampler


def make_arrays():
    rng = np.random.default_rng(0)
    y = (np.arange(300) % 6 == 0).astype(int)
    return rng.normal(y[:, None], 1, (300, 4)), y


def read_customers(library):
    frame = pl.read_csv(CUSTOMERS, try_parse_dates=True)
    plans = pl.Enum(sorted(frame["plan"].drop_nulls().unique()))
    frame = frame.cast({"plan": plans, "region": pl.Categorical, "support_calls": pl.Int8})
    return frame if library == "polars" else frame.to_arrow()


@pytest.mark.parametrize("library", ["polars", "arrow"])
@pytest.mark.parametrize("sampler", ["smote+enn", "weighted-under"])
def test_result_keeps_the_frame_type_and_matches_the_pandas_result(library, sampler):
    frame = read_customers(library)
    result = resample_cli.resample(frame, "churned", sampler, cv=2)
    expected = resample_cli.resample(frame.to_pandas(), "churned", sampler, cv=2)
    for partition in (result.train, result.test, result.valid, result.folds[0].train):
        assert type(partition) is type(frame)
        assert partition.schema == frame.schema
    assert type(result.origin) is type(frame)
    for name in ("customer_id", "total_paid"):
        assert np.array_equal(result.train[name], expected.train[name], equal_nan=True)
        assert np.array_equal(result.test[name], expected.test[name], equal_nan=True)
    assert np.array_equal(result.weights, expected.weights)


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_inspect_compare_and_sampler_accept_polars_and_arrow(library):
    frame = read_customers(library)
    assert resample_cli.inspect(frame, "churned")["split"]["rows"]["input"] == len(frame)
    report = resample_cli.compare(frame, "churned", ["none"], model="logistic")
    assert report["recommended"] == "none"
    sampler = Sampler("smote")
    X, y = sampler.fit_resample(frame.select(["age", "total_paid"]), frame["churned"])
    assert (type(X), type(y)) == (type(frame), type(frame["churned"]))
    assert len(X) == len(y) > len(frame)
    assert sampler.feature_names_in_.tolist() == ["age", "total_paid"]


@pytest.mark.parametrize("create_frame", [pl.DataFrame, pa.table, pd.DataFrame])
@pytest.mark.parametrize("weight", ["Sample_Weight", "sample_weight", None])
def test_input_weight_column_is_updated_in_each_frame_type(create_frame, weight):
    X, y = make_arrays()
    frame = create_frame({"Sample_Weight": np.ones(300), "x": X[:, 0], "y": y})
    options = {"weight": weight, "add_weight": True, "test_size": None}
    train = resample_cli.resample(frame, "y", "random-under", **options).train
    assert train.shape == (100, 3)
    assert np.array_equal(train["Sample_Weight"], np.where(train["y"], 1, 5))


@pytest.mark.parametrize("name", ["random-under", "random-over", "smote", "enn"])
@pytest.mark.parametrize("sparse_class", [sparse.csr_matrix, sparse.csc_array])
def test_sparse_matrix_gives_the_same_rows_as_its_dense_copy(name, sparse_class):
    X, y = make_arrays()
    X[X < 0] = 0
    resampled, labels = Sampler(name).fit_resample(sparse_class(X), y)
    dense, dense_labels = Sampler(name).fit_resample(X, y)
    assert type(resampled) is sparse_class
    assert np.array_equal(resampled.toarray(), dense)
    assert np.array_equal(labels, dense_labels)


def test_sparse_matrix_too_large_to_densify_needs_a_random_sampler():
    X = sparse.eye_array(3000, 10**9, format="csr")
    y = np.arange(3000) % 6 == 0
    assert Sampler("random-under").fit_resample(X, y)[0].shape == (1000, 10**9)
    with pytest.raises(ResampleError, match=r"dense copy.*random-under"):
        Sampler("smote").fit_resample(X, y)


def test_random_state_replaces_seed_and_sample_indices_locate_the_rows():
    X, y = make_arrays()
    sampler = Sampler("random-under", random_state=7)
    resampled = sampler.fit_resample(X, y)[0]
    assert np.array_equal(resampled, X[sampler.sample_indices_])
    assert np.array_equal(resampled, Sampler("random-under", seed=7).fit_resample(X, y)[0])
    assert not np.array_equal(resampled, Sampler("random-under").fit_resample(X, y)[0])
    assert not hasattr(sampler, "feature_names_in_")
    assert get_tags(sampler).estimator_type == "sampler"


@pytest.mark.parametrize("seed", range(5))
def test_index_labels_of_synthetic_rows_differ_from_those_of_test_rows(seed):
    X, y = make_arrays()
    frame = pd.DataFrame(X).assign(y=y)
    result = resample_cli.resample(frame, "y", "smote", time=None, test_size=0.5, seed=seed)
    assert result.train.index.append(result.test.index).is_unique


@pytest.mark.parametrize(("sampler", "dtype"), [("rose", float), ("smote", np.longdouble)])
def test_synthetic_rows_keep_the_dtype_of_a_sparse_matrix(sampler, dtype):
    X, y = make_arrays()
    rows = Sampler(sampler).fit_resample(sparse.csr_matrix(X, dtype=dtype), y)[0]
    assert rows.dtype == dtype
    assert np.array_equal(rows.toarray(), Sampler(sampler).fit_resample(X, y)[0])


def test_masked_value_is_treated_as_missing():
    X, y = make_arrays()
    X[::12, 0] = -1e6
    rows = Sampler("smote").fit_resample(np.ma.masked_less(X, -100), y)[0]
    expected = Sampler("smote").fit_resample(np.where(X < -100, np.nan, X), y)[0]
    assert np.array_equal(rows, expected, equal_nan=True)


def test_arrow_table_may_have_duplicate_column_names():
    X, y = make_arrays()
    table = pa.table([X[:, 0], X[:, 1], y], names=["x", "x", "y"])
    assert resample_cli.resample(table, "y", "smote").train.schema == table.schema
