"""Writes one table for run.py.

Usage: tables.py PATH. The stem of PATH is a key of `TABLE_BUILDERS`, and its suffix is the format.
"""

import math
import sys
from pathlib import Path

import numpy as np
import polars as pl
from quality_tables import CATEGORY_COUNTS, generate_mixed
from scipy.signal import lfilter
from scipy.special import expit

from resample_cli.pipeline.generation import GenerateOptions, generate_table
from resample_cli.runtime.context import open_context

DEFAULT_ROW_COUNT = 100_000
DECIMAL_PLACES = 6
# The size and imbalance of the public credit card fraud data set.
FRAUD_ROW_COUNT = 284_807
FRAUD_FRACTION = 492 / FRAUD_ROW_COUNT
PART_FILE_COUNT = 500  # of the table "500-files"
# These tables are written by `np.savetxt`, with every digit of a float64.
FLOAT_FORMAT_BY_TABLE = {"savetxt": "%.18e", "17-digits": "%.17g"}

rng = np.random.default_rng(0)  # a process writes one table, so each table starts from this seed


def generate_numeric(row_count, feature_count, minority_fraction=0.01, class_fractions=None):
    """Return the table of `resample generate` with `row_count` rows and `feature_count` features.

    Its classes have `class_fractions`. By default there are two, one with `minority_fraction`.
    """
    class_fractions = class_fractions or [1 - minority_fraction, minority_fraction]
    options = GenerateOptions(row_count, feature_count, class_fractions)
    with open_context():
        return pl.from_arrow(generate_table(options, as_text=False))


def transform_features(frame, transform):
    """Return `frame` with `transform` applied to the matrix of its features."""
    feature_names = frame.columns[:-1]
    values = transform(frame.select(feature_names).to_numpy()).round(DECIMAL_PLACES)
    return pl.DataFrame(values, feature_names).with_columns(frame["class"])


def replace_with_noise(values):
    """Return Gaussian noise in the shape of `values`."""
    return rng.normal(size=values.shape)


def add_heavy_tails(values):
    """Return `values`, each multiplied by a log-normal factor."""
    return values * rng.lognormal(0, 2, values.shape)


def duplicate_first_row(values):
    """Return a copy of `values` in which a random third of the rows equal the first."""
    values = values.copy()
    values[rng.random(len(values)) < 1 / 3] = values[0]
    return values


def add_text_columns(frame, **choices_by_name):
    """Return `frame` with a column per entry of `choices_by_name`, sampled from its strings."""
    return frame.with_columns(
        pl.Series(name, rng.choice(choices, len(frame)))
        for name, choices in choices_by_name.items()
    )


def generate_embeddings(row_count, dimension, topic_count=50):
    """Return `row_count` unit vectors of size `dimension`, clustered around `topic_count` topics.

    As in real embeddings, a few directions have most of the variance. The minority class is
    concentrated in three topics.
    """
    topics = rng.integers(topic_count, size=row_count)
    centers = rng.normal(size=(topic_count, dimension))
    latent = centers[topics] + rng.normal(size=(row_count, dimension))
    rotation, _ = np.linalg.qr(rng.normal(size=(dimension, dimension)))
    vectors = (latent / np.arange(1, dimension + 1) ** 0.5) @ rotation
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    is_minority = rng.random(row_count) < np.where(topics < 3, 0.6, 0.015)
    return pl.DataFrame({"embedding": vectors.astype(np.float32), "class": is_minority.astype(int)})


def generate_trips(row_count=337_000, route_count=400, weather_count=9):
    """Return a log of `row_count` flights, in which many rows share their feature values.

    The categories and the distance depend on one of `route_count` routes. The `weather_count`
    weather columns depend on the hour, and have missing values.
    """
    hour_count = 365 * 24
    days = rng.integers(365, size=row_count)
    hours = np.sort(days * 24 + rng.integers(5, 23, size=row_count))  # since the start of the year
    routes = (route_count * rng.random(row_count) ** 2).astype(int)  # low numbers are frequent

    # The weather is an AR(1) process plus a yearly cycle.
    drift = lfilter([0.3], [1, -0.95], rng.normal(size=(weather_count, hour_count)))
    yearly_cycle = np.cos(2 * np.pi * np.arange(hour_count) / hour_count)
    weather = drift + np.outer(rng.normal(size=weather_count), yearly_cycle)
    log_odds = -4.2 + 0.9 * weather[0, hours] + 0.6 * rng.normal(size=route_count)[routes]
    missing_fractions = np.linspace(0.005, 0.2, weather_count)
    weather[rng.random(weather.shape) < missing_fractions[:, None]] = np.nan
    weather_names = [f"weather{index}" for index in range(weather_count)]
    frame = pl.DataFrame(weather.round(1)[:, hours].T, weather_names).fill_nan(None)

    categorical_columns = {}
    for category_count in CATEGORY_COUNTS:
        codes = rng.permutation(route_count) % category_count
        categorical_columns[f"kind{category_count}"] = np.char.add("k", codes.astype(str))[routes]
    columns = {
        "month": hours // 24 // 31,
        "day": hours // 24 % 31,
        "minute": hours % 24 * 60 + 5 * rng.integers(12, size=row_count),
        "distance": rng.integers(100, 2500, size=route_count)[routes],
        **categorical_columns,
        "class": (rng.random(row_count) < expit(log_odds)).astype(int),
    }
    return frame.with_columns(**columns)


def generate_binary_features(row_count=200_000, feature_count=39, factor_count=4):
    """Return `row_count` rows of `feature_count` binary features, with a 2.2% minority.

    The features and the class follow `factor_count` latent factors, so many rows are duplicates.
    """
    column_count = feature_count + 1  # the last one decides the class
    factors = rng.normal(size=(row_count, factor_count))
    loadings = rng.normal(0, 2, (factor_count, column_count))
    log_odds = factors @ loadings + rng.normal(-3, 2, column_count)
    values = (log_odds + rng.logistic(size=log_odds.shape) > 0).astype(int)
    risk = log_odds[:, -1] + rng.logistic(size=row_count)
    labels = (risk > np.quantile(risk, 0.978)).astype(int)
    return pl.DataFrame(values[:, :-1]).with_columns(pl.Series("class", labels))


def generate_predictions(row_count=1_000_000):
    """Return `row_count` predicted probabilities with their true classes, 1% of them positive."""
    is_positive = rng.random(row_count) < 0.01
    probabilities = expit(rng.normal(size=row_count) + 3 * is_positive - 5)
    return pl.DataFrame({"probability": probabilities, "class": is_positive.astype(int)})


def generate_multilabel(row_count=300_000, label_count=100):
    """Return `row_count` rows of one feature and `label_count` labels, from 20% to 0.1% set."""
    has_label = rng.random((row_count, label_count)) < np.geomspace(0.2, 0.001, label_count)
    label_names = [f"label{index}" for index in range(label_count)]
    frame = pl.DataFrame(has_label.astype(np.int8), label_names)
    return frame.with_columns(x=rng.normal(size=row_count))


def generate_fraud(scale=1):
    """Return a table shaped like the credit card fraud data, with `scale` times its rows."""
    return generate_numeric(scale * FRAUD_ROW_COUNT, 30, FRAUD_FRACTION)


def generate_quoted_text():
    """Return a numeric table with three text columns that need quoting in CSV."""
    return add_text_columns(
        generate_numeric(DEFAULT_ROW_COUNT, 12),
        city=["Paris, France", "Lyon, France", 'Washington, "DC"', "Oslo"],
        plan=["basic", "plus", "premium, yearly"],
        note=[f'Call {index}: asked for "help", again' for index in range(10 * DEFAULT_ROW_COUNT)],
    )


TABLE_BUILDERS = {
    # Sizes
    "small": lambda: generate_numeric(2000, 10, minority_fraction=0.03),
    "mid": lambda: generate_numeric(30_000, 30),
    "fraud": generate_fraud,
    "fraud-x10": lambda: generate_fraud(scale=10),
    "million": lambda: generate_numeric(1_000_000, 10, class_fractions=[0.85, 0.1, 0.05]),
    # Widths
    "3-columns": lambda: generate_numeric(300_000, 3),
    "3-columns-40%": lambda: generate_numeric(300_000, 3, minority_fraction=0.4),
    "8-columns": lambda: generate_numeric(DEFAULT_ROW_COUNT, 8),
    "8-columns-40%": lambda: generate_numeric(DEFAULT_ROW_COUNT, 8, minority_fraction=0.4),
    "100-columns": lambda: generate_numeric(50_000, 100),
    "500-columns": lambda: generate_numeric(20_000, 500),
    "8000-columns": lambda: generate_numeric(1000, 7999, minority_fraction=0.05),
    "20000-columns": lambda: generate_numeric(1000, 19_999, minority_fraction=0.05),
    # Targets
    "0.1%": lambda: generate_numeric(DEFAULT_ROW_COUNT, 20, minority_fraction=0.001),
    "40%": lambda: generate_numeric(DEFAULT_ROW_COUNT, 20, minority_fraction=0.4),
    "10-classes": lambda: generate_numeric(
        50_000, 20, class_fractions=[0.55, *np.linspace(0.09, 0.01, 9)]
    ),
    "100-labels": generate_multilabel,
    "predictions": generate_predictions,
    # Feature distributions
    "noise": lambda: transform_features(
        generate_numeric(DEFAULT_ROW_COUNT, 20, minority_fraction=0.2), replace_with_noise
    ),
    "heavy-tails": lambda: transform_features(
        generate_numeric(DEFAULT_ROW_COUNT, 20), add_heavy_tails
    ),
    "duplicates": lambda: transform_features(
        generate_numeric(DEFAULT_ROW_COUNT, 20), duplicate_first_row
    ),
    # Feature types
    "mixed": lambda: pl.from_pandas(
        generate_mixed(337_000, intercept=-6.5).rename(columns={"y": "class"})
    ),
    "trips": generate_trips,
    "flags": generate_binary_features,
    "5000-levels": lambda: add_text_columns(
        generate_numeric(20_000, 10), shop=[f"s{index}" for index in range(5000)]
    ),
    "384-vectors": lambda: generate_embeddings(50_000, 384),
    "768-vectors": lambda: generate_embeddings(30_000, 768),
    # File layouts and text formats
    "500-files": generate_fraud,
    "savetxt": lambda: generate_numeric(DEFAULT_ROW_COUNT, 20),
    "17-digits": lambda: generate_numeric(DEFAULT_ROW_COUNT, 20),
    "mixed-types": lambda: add_text_columns(
        generate_numeric(DEFAULT_ROW_COUNT, 20), code=["7", "a7", "b"]
    ),
    "quoted-text": generate_quoted_text,
}


def write_table(table, path, suffix):
    """Write `table` to `path` in the format of `suffix`, which defaults to CSV."""
    if suffix == ".parquet":
        table.write_parquet(path, compression="snappy")
    elif suffix == ".arrow":
        table.write_ipc(path)
    elif suffix == ".arff":
        attributes = "".join(f"@attribute {name} numeric\n" for name in table.columns)
        rows = table.write_csv(float_precision=DECIMAL_PLACES, include_header=False)
        path.write_text(f"@relation table\n{attributes}@data\n{rows}")
    elif suffix == ".xlsx":
        with open(path, "wb") as file:
            table.to_pandas().to_excel(file, index=False, engine="openpyxl")
    elif suffix == ".jsonl":
        # The column `code` of "mixed-types" gets both JSON numbers and JSON strings.
        path.write_text(table.write_ndjson().replace('"code":"7"', '"code":7'))
    else:
        table.write_csv(path, float_precision=DECIMAL_PLACES)


def write_full_precision_csv(table, path, float_format):
    """Write `table` to `path` with the printf-style `float_format`, using every digit."""
    values = table.to_numpy()
    values[:, :-1] *= np.pi  # the features were rounded to `DECIMAL_PLACES`
    header = ",".join(table.columns)
    np.savetxt(path, values, fmt=float_format, delimiter=",", header=header, comments="")


def write_part_files(table, directory, suffix):
    """Write `table` to a new `directory`, as `PART_FILE_COUNT` files in the format of `suffix`."""
    directory.mkdir()
    rows_per_file = math.ceil(len(table) / PART_FILE_COUNT)
    for index, part in enumerate(table.iter_slices(rows_per_file)):
        write_table(part, directory / f"part-{index:03}{suffix}", suffix)


def main(path):
    """Generate the table that the stem of `path` names, and write it to `path`."""
    table = TABLE_BUILDERS[path.stem]()
    partial_path = path.with_suffix(".partial")  # an interrupted run must leave nothing at `path`
    if path.stem in FLOAT_FORMAT_BY_TABLE:
        write_full_precision_csv(table, partial_path, FLOAT_FORMAT_BY_TABLE[path.stem])
    elif path.stem == "500-files":
        write_part_files(table, partial_path, path.suffix)
    else:
        write_table(table, partial_path, path.suffix)
    partial_path.rename(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
