"""Vector columns, such as embeddings: their distances, their synthetic values and their output."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import find_kept_indices, get_synthetic_rows, run_compare, run_sampler

import resample_cli
from resample_cli.samplers.registry import REGISTRY

ROW_COUNT = 300
LIST_DTYPES = [pa.list_(pa.float32(), 12), pa.large_list(pa.float64()), pa.list_(pa.float16())]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normalize_rows(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def draw_embeddings(rng, dimension=12, has_unit_norm=False):
    """Return vectors whose direction depends on the class, and their binary labels."""
    y = (rng.random(ROW_COUNT) < 0.25).astype(int)
    means = y[:, None] * 1.5 / dimension**0.5
    vectors = normalize_rows(rng.normal(means, 1, (ROW_COUNT, dimension)))
    if not has_unit_norm:
        vectors *= rng.lognormal(0, 1, (ROW_COUNT, 1))
    return vectors, y


def compute_squared_distances(vectors, scalars):
    """Return the manual's pairwise distances, with an infinite diagonal.

    A vector contributes 2 (1 - cosine), divided by the variance of the normalized vectors.
    """
    is_missing = np.isnan(vectors[:, 0])
    directions = normalize_rows(vectors)
    variance = directions[~is_missing].var(axis=0).sum()
    directions[is_missing] = directions[~is_missing].mean(axis=0)
    distances = ((directions[:, None] - directions) ** 2).sum(axis=2) / variance
    distances += is_missing[:, None] != is_missing
    distances += (scalars[:, None] - scalars) ** 2 / scalars.var()
    np.fill_diagonal(distances, np.inf)
    return distances


@pytest.mark.parametrize("dimension", [2, 12, 96])
@pytest.mark.parametrize(("seed", "missing_fraction"), [(0, 0), (1, 0.05), (2, 0), (3, 0.05)])
def test_cleaners_use_the_neighbors_that_brute_force_finds(seed, missing_fraction, dimension):
    rng = np.random.default_rng(seed)
    vectors, y = draw_embeddings(rng, dimension)
    scalars = rng.normal(size=ROW_COUNT)
    vectors[rng.random(ROW_COUNT) < missing_fraction] = np.nan
    cells = [None if np.isnan(vector[0]) else vector for vector in vectors]
    frame = pd.DataFrame({"v": cells, "n": scalars, "y": y})
    neighbors = compute_squared_distances(vectors, scalars).argsort(axis=1)
    is_misclassified = (y == 0) & (y[neighbors[:, :3]].sum(axis=1) >= 2)
    assert find_kept_indices(frame, "enn") == np.flatnonzero(~is_misclassified).tolist()
    nearest = neighbors[:, 0]
    is_in_tomek_link = (y == 0) & (y[nearest] == 1) & (nearest[nearest] == np.arange(ROW_COUNT))
    assert find_kept_indices(frame, "tomek") == np.flatnonzero(~is_in_tomek_link).tolist()


def test_synthetic_vector_lies_between_its_base_row_and_a_neighbor(rng):
    vectors, y = draw_embeddings(rng)
    result = run_sampler(pd.DataFrame({"v": list(vectors), "y": y}), "smote")
    synthetic, base_indices = get_synthetic_rows(result)
    minority_indices = np.flatnonzero(y)
    directions = normalize_rows(vectors)
    assert len(synthetic) > 100
    for vector, base_index in zip(synthetic["v"], base_indices, strict=True):
        similarities = directions[minority_indices] @ directions[base_index]
        neighbor_indices = minority_indices[np.argsort(-similarities)[1:6]]
        steps = (vector - vectors[base_index]) / (vectors[neighbor_indices] - vectors[base_index])
        assert ((np.ptp(steps, axis=1) < 1e-6) & (steps[:, 0] > 0) & (steps[:, 0] < 1)).any()


@pytest.mark.parametrize("sampler", sorted(REGISTRY))
def test_every_sampler_accepts_a_vector_as_the_only_feature(rng, sampler):
    vectors, y = draw_embeddings(rng, has_unit_norm=True)
    train = run_sampler(pd.DataFrame({"v": vectors.tolist(), "y": y}), sampler).train
    assert all(type(cell) is list for cell in train["v"])
    assert np.linalg.norm(train["v"].tolist(), axis=1) == pytest.approx(1)


@pytest.mark.parametrize("dtype", LIST_DTYPES, ids=str)
def test_parquet_output_keeps_dtype_unit_norm_and_nulls_in_memory_and_on_disk(cli, rng, dtype):
    vectors, y = draw_embeddings(rng, has_unit_norm=True)
    cells = list(vectors.astype(dtype.value_type.to_pandas_dtype()))
    cells[np.flatnonzero(y)[0]] = None
    pq.write_table(pa.table({"v": pa.array(cells, dtype), "y": y}), "in.parquet")
    cli("smote in.parquet -t y -o out.parquet --no-split")
    cli("smote in.parquet -t y -o disk.parquet --no-split --memory 100KB")
    table = pq.read_table("out.parquet")
    assert table.schema == pq.read_schema("in.parquet")
    assert table.equals(pq.read_table("disk.parquet"))
    synthetic = table["v"][ROW_COUNT:].drop_null().to_pylist()
    assert len(synthetic) < len(table) - ROW_COUNT
    assert len(set(map(tuple, synthetic))) > 0.9 * len(synthetic)
    assert np.linalg.norm(np.array(synthetic, float), axis=1) == pytest.approx(1, abs=2e-3)


def test_json_vectors_keep_their_decimal_places(cli, rng):
    vectors, y = draw_embeddings(rng)
    rows = zip(vectors.round(4).tolist(), y.tolist(), strict=True)
    lines = [json.dumps({"v": vector, "y": label}) + "\n" for vector, label in rows]
    Path("in.jsonl").write_text("".join(lines))
    cli("smote in.jsonl -t y -o out.jsonl --no-split")
    output_lines = Path("out.jsonl").read_text().splitlines()
    output_vectors = np.array([json.loads(line)["v"] for line in output_lines])
    assert len(np.unique(output_vectors, axis=0)) > ROW_COUNT + 100
    assert (output_vectors == output_vectors.round(4)).all()


def test_models_use_vector_coordinates_unless_the_column_is_passthrough(rng):
    vectors, y = draw_embeddings(rng, has_unit_norm=True)
    frame = pd.DataFrame({"v": list(vectors), "n": rng.normal(size=ROW_COUNT), "y": y})

    def compute_roc_auc(**options):
        return run_compare(frame, ["none"], **options)["results"][0]["roc_auc"]["mean"]

    assert compute_roc_auc() > 0.75
    assert compute_roc_auc(carry=["v"]) < 0.65


def test_lists_of_unequal_length_are_passthrough(rng):
    vectors, y = draw_embeddings(rng)
    ragged = [vector[: 3 + index % 4] for index, vector in enumerate(vectors)]
    frame = pd.DataFrame({"fixed_length": list(vectors), "ragged": ragged, "y": y})
    columns = resample_cli.inspect(frame, "y")["columns"]
    assert [column["role"] for column in columns] == ["vector", "carried"]


def test_duplicate_vectors_stay_in_one_partition(rng):
    vectors, y = draw_embeddings(rng)
    frame = pd.DataFrame({"v": [*vectors, *vectors], "y": [*y, *y]})
    test_indices = resample_cli.resample(frame, "y", "none").test.index
    assert set(test_indices % ROW_COUNT) == set(test_indices[test_indices < ROW_COUNT])
    assert len(test_indices) == 2 * len(set(test_indices % ROW_COUNT)) == 120
