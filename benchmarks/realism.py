"""Counts the numeric columns in which synthetic rows are distinguishable from real rows."""

import numpy as np

import resample_cli

MAX_FREQUENCY_DIFFERENCE = 0.05
MIN_POINT_MASS = 0.1  # a value with a higher frequency in the minority must keep that frequency
MAX_LISTED_COLUMN_COUNT = 4


def find_distinguishable_columns(frame, numeric_names, sampler="smote", seed=0):
    """Return the `numeric_names` of `frame` that reveal the synthetic minority rows of `sampler`.

    In such a column, either values that are absent from train are more frequent in the synthetic
    rows than in the test rows, or a point mass of the minority is less frequent in the synthetic
    rows, by more than `MAX_FREQUENCY_DIFFERENCE`. `seed` seeds the split and the sampler.
    """
    result = resample_cli.resample(frame, "y", sampler, seed=seed)
    is_synthetic = result.origin["synthetic"].to_numpy()
    synthetic = result.train[is_synthetic & (result.train["y"] == 1)]
    train = frame.drop(result.test.index)
    minority = train[train["y"] == 1]
    distinguishable_names = []
    for name in numeric_names:
        synthetic_unseen_fraction = np.mean(~synthetic[name].isin(train[name]))
        test_unseen_fraction = np.mean(~result.test[name].isin(train[name]))
        unseen_excess = synthetic_unseen_fraction - test_unseen_fraction

        frequencies = minority[name].value_counts() / len(minority)
        point_masses = frequencies[frequencies > MIN_POINT_MASS]
        synthetic_counts = synthetic[name].value_counts().reindex(point_masses.index, fill_value=0)
        lost_masses = point_masses - synthetic_counts / len(synthetic)
        if (
            unseen_excess > MAX_FREQUENCY_DIFFERENCE
            or (lost_masses > MAX_FREQUENCY_DIFFERENCE).any()
        ):
            distinguishable_names.append(name)
    return distinguishable_names


def print_realism_table(tables):
    """Print a Markdown table of the distinguishable columns in `tables`, a dict of frames."""
    print("\n| Synthetic rows of smote | Distinguishable columns | Numeric columns | Examples |")
    print("| --- | ---: | ---: | --- |")
    distinguishable_count = 0
    numeric_count = 0
    for table_name, frame in tables.items():
        numeric_names = [
            name for name in frame.columns.drop("y") if frame[name].dtype.kind in "iuf"
        ]
        names = find_distinguishable_columns(frame, numeric_names)
        examples = ", ".join(names[:MAX_LISTED_COLUMN_COUNT])
        print(f"| {table_name} | {len(names)} | {len(numeric_names)} | {examples} |")
        distinguishable_count += len(names)
        numeric_count += len(numeric_names)
    print(f"| All | {distinguishable_count} | {numeric_count} | |")
