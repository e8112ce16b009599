"""`Sampler(infer_roles=False)` treats every column as continuous."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from brute_force import (
    DistanceMatrix,
    apply_allknn,
    apply_enn,
    apply_ncr,
    apply_renn,
    apply_tomek,
    find_nearest,
)
from scipy.sparse import csc_array, csr_matrix, issparse

from resample_cli import ResampleError, Sampler
from resample_cli.samplers.registry import SAMPLER_SPECS

ROW_COUNT = 150
MINORITY_COUNT = 30


def make_data(seed=0):
    """Return a measurement, a counter, a flag and a rounded column, and their labels."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(ROW_COUNT) < MINORITY_COUNT).astype(int)
    columns = [
        rng.normal(size=ROW_COUNT) + y,
        np.arange(ROW_COUNT),
        rng.integers(2, size=ROW_COUNT),
        rng.normal(size=ROW_COUNT).round(1),
    ]
    return np.column_stack(columns), y


def encode_dictionary(values):
    return pa.chunked_array([pa.array(values).dictionary_encode()])


def create_sampler(chain="smote", **parameters):
    return Sampler(chain, infer_roles=False, **parameters)


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("scale", ["standard", "none"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("chain", "apply_cleaner"),
    [
        ("enn", apply_enn),
        ("tomek", apply_tomek),
        ("renn", apply_renn),
        ("allknn", apply_allknn),
        ("ncr", apply_ncr),
    ],
)
def test_cleaner_keeps_the_rows_of_brute_force(chain, apply_cleaner, seed, scale, has_missing):
    X, y = make_data(seed)
    if has_missing:
        X[::9, 3] = np.nan
    distances = DistanceMatrix.from_array(X, standardize=scale == "standard")
    expected_indices = apply_cleaner(distances, y, list(range(ROW_COUNT)), [0])
    sampler = create_sampler(chain, scale=scale)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    assert sampler.sample_indices_.tolist() == expected_indices
    np.testing.assert_array_equal(X_resampled, X[expected_indices])
    np.testing.assert_array_equal(y_resampled, y[expected_indices])


@pytest.mark.parametrize("seed", range(3))
def test_smote_interpolates_every_column_toward_a_nearest_neighbor(seed):
    X, y = make_data(seed)
    sampler = create_sampler(k=3, seed=seed)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    np.testing.assert_array_equal(X_resampled[:ROW_COUNT], X)
    assert np.bincount(y_resampled).tolist() == [ROW_COUNT - MINORITY_COUNT] * 2
    distances, minority_rows = DistanceMatrix.from_array(X), np.flatnonzero(y).tolist()
    for row, base in zip(X_resampled[ROW_COUNT:], sampler.sample_indices_[ROW_COUNT:], strict=True):
        offsets = X[find_nearest(distances, base, minority_rows, 3)] - X[base]
        steps = (row[0] - X[base, 0]) / offsets[:, :1]
        is_on_line = np.isclose(X[base] + steps * offsets, row).all(axis=1)
        assert (is_on_line & (steps[:, 0] >= 0) & (steps[:, 0] <= 1)).any()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [spec.name for spec in SAMPLER_SPECS])
def test_every_sampler_accepts_constant_and_missing_values_and_leaves_its_input_unchanged(name):
    X, y = make_data()
    X = np.asfortranarray(np.column_stack([X, np.ones(ROW_COUNT), np.full(ROW_COUNT, np.nan)]))
    X[::9, 3] = np.nan
    original = X.copy()
    sampler = create_sampler(name, add_weight=True)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    np.testing.assert_array_equal(X, original)
    assert not np.shares_memory(X, X_resampled)
    assert np.isfinite(X_resampled[:, :3]).all()
    assert (X_resampled[:, 4] == 1).all()
    np.testing.assert_allclose(np.bincount(y_resampled, sampler.sample_weight_), np.bincount(y))


@pytest.mark.parametrize("chain", ["smote", "enn", "random-over"])
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda X: pd.DataFrame(X).convert_dtypes(),
        lambda X: pl.DataFrame(X, orient="row"),
        lambda X: pa.table(dict(zip("abcd", X.T, strict=True))),
        csr_matrix,
        csc_array,
    ],
)
def test_each_container_gives_the_rows_of_an_array(convert, chain):
    X, y = make_data()
    expected_rows, _ = create_sampler(chain).fit_resample(X, y)
    actual, _ = create_sampler(chain).fit_resample(convert(X), y)
    assert type(actual) is type(convert(X))
    actual_rows = actual.toarray() if issparse(actual) else np.asarray(actual).astype(float)
    np.testing.assert_array_equal(actual_rows, expected_rows)


@pytest.mark.parametrize(
    ("dtype", "chain", "expected_dtype"),
    [("float32", "smote", "float32"), ("int16", "smote", "float64"), ("int16", "enn", "int16")],
)
def test_only_generated_values_change_a_dtype(dtype, chain, expected_dtype):
    X, y = make_data()
    assert create_sampler(chain).fit_resample(X.astype(dtype), y)[0].dtype == expected_dtype


def test_pandas_rows_keep_their_index_labels_and_string_classes():
    X, y = make_data()
    frame = pd.DataFrame(X, index=np.arange(ROW_COUNT) + 1000)
    labels = pd.Series(np.where(y, "yes", "no"), frame.index, name="churned")
    X_resampled, y_resampled = create_sampler(count={"yes": 40}).fit_resample(frame, labels)
    assert X_resampled.index.tolist() == y_resampled.index.tolist() == list(range(1000, 1160))
    assert y_resampled.tolist() == [*labels, *["yes"] * 10]


def test_a_synthetic_row_has_the_weight_of_its_base_row():
    sampler = create_sampler().fit(*make_data(), sample_weight=np.arange(ROW_COUNT))
    np.testing.assert_array_equal(sampler.sample_weight_, sampler.sample_indices_)


@pytest.mark.parametrize("convert", [pa.table, pl.from_arrow, lambda table: table.to_batches()[0]])
def test_nulls_of_a_dictionary_column_stay_null(convert):
    X, y = make_data()
    values = [10.0, None, 30.0] * (ROW_COUNT // 3)
    table = pa.table({"a": X[:, 0], "b": encode_dictionary(values)})
    X_resampled, _ = create_sampler().fit_resample(convert(table), y)
    assert pa.table(X_resampled)["b"].to_pylist()[:ROW_COUNT] == values


@pytest.mark.parametrize("convert", [lambda y: y, lambda y: pa.table({"y": y})])
def test_the_default_mode_drops_the_null_labels_of_a_dictionary_column(convert):
    X, _ = make_data()
    y = convert(encode_dictionary(["a", "b", None] * (ROW_COUNT // 3)))
    with pytest.warns(UserWarning, match="no-label"):
        sampler = Sampler("none").fit(X, y)
    assert sampler.sample_indices_.tolist() == [i for i in range(ROW_COUNT) if i % 3 != 2]


def test_big_endian_labels_and_masked_values_are_converted():
    X, y = make_data()
    masked = np.ma.masked_greater(X, 140)
    expected_rows, _ = create_sampler().fit_resample(masked.filled(np.nan), y)
    actual_rows, _ = create_sampler().fit_resample(masked, y.astype(">i4"))
    np.testing.assert_array_equal(actual_rows, expected_rows)


def test_the_report_of_an_earlier_fit_is_removed():
    X, y = make_data()
    sampler = Sampler().fit(X[:, :1], y)
    assert not hasattr(sampler.set_params(infer_roles=False).fit(X, y), "report_")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.full((ROW_COUNT, 2), "north")}, "must hold only numbers"),
        ({"X": np.zeros((ROW_COUNT, 1), "datetime64[ns]")}, "must hold only numbers"),
        ({"X": np.full((ROW_COUNT, 2), [0, -np.inf])}, "Column 1 of X .* infinite"),
        ({"X": pl.DataFrame({"a": range(ROW_COUNT)}).cast(pl.Date)}, "'a' has type date"),
        ({"X": pa.table({"a": np.zeros(ROW_COUNT, "M8[s]")})}, "'a' has type timestamp"),
        ({"X": np.ma.masked_equal([["a", "b"]] * ROW_COUNT, "a")}, "must hold only numbers"),
        ({"X": np.full((ROW_COUNT, 1), 10**400)}, "must hold only numbers"),
        ({"X": [[1], [1, 2]]}, "differ in length"),
        ({"y": encode_dictionary(["a", "b", None] * (ROW_COUNT // 3))}, "no label at index 2"),
        ({"sample_weight": 1 - make_data()[1]}, "class '1' has weight 0"),
        ({"y": np.zeros(ROW_COUNT)}, "1 class"),
        ({"y": np.linspace(0, 1, ROW_COUNT)}, "looks continuous"),
        ({"y": ["a", "b", np.nan] * (ROW_COUNT // 3)}, "no label at index 2"),
        ({"y": np.eye(ROW_COUNT)[:, :2]}, "in one column"),
        ({"y": [["a"], ["a", "b"]] * (ROW_COUNT // 2)}, "one label per row"),
        ({"sample_weight": np.arange(ROW_COUNT) - 1}, "0 or more"),
        ({"sample_weight": np.zeros(ROW_COUNT)}, "above zero"),
    ],
)
def test_invalid_data_is_rejected(changes, message):
    X, y = make_data()
    with pytest.raises(ResampleError, match=message):
        create_sampler().fit_resample(**{"X": X, "y": y} | changes)


@pytest.mark.parametrize(("name", "value"), [("carry", [0]), ("by", [2]), ("above", 0)])
def test_a_parameter_that_needs_roles_is_rejected(name, value):
    with pytest.raises(ResampleError, match=f"{name}.* needs infer_roles=True"):
        create_sampler(**{name: value}).fit(*make_data())
