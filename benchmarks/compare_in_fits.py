"""Times the default `compare` as a multiple of one gradient boosting fit, in a Markdown table.

Usage: compare_in_fits.py [PATH:TARGET...], where the arguments are additional tables.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from run import RESAMPLE_EXECUTABLE, ensure_table, mark_if_missed, measure_command
from sklearn.ensemble import HistGradientBoostingClassifier

GENERATED_TABLES = ("fraud.csv", "mixed.csv")
MAX_FIT_EQUIVALENTS = 12  # the requirement: `compare` takes at most as long as this many fits
REPEAT_COUNT = 3
TRAIN_FRACTION = 0.8  # as in the default split
TIMEOUT_SECONDS = 3600


def measure_fit_seconds(path, target):
    """Return the best time of a fit that predicts `target` from a train split of the file `path`.

    The fit uses all cores. Imports and reading are not timed.
    """
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    train = frame.sample(frac=TRAIN_FRACTION, random_state=0)
    train = train.astype({name: "category" for name in train if train[name].dtype.kind == "O"})
    labels = train.pop(target)
    durations = []
    for _ in range(REPEAT_COUNT):
        start_time = time.perf_counter()
        HistGradientBoostingClassifier(l2_regularization=1, early_stopping=False).fit(train, labels)
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_compare_seconds(path, target):
    """Return the wall time of the default `resample compare` on the file `path` and `target`."""
    command = [RESAMPLE_EXECUTABLE, "compare", path, "-t", target]
    with tempfile.TemporaryDirectory() as output_directory:
        return measure_command(command, Path(output_directory), TIMEOUT_SECONDS).seconds


def main(table_specs):
    """Print a row for each of `GENERATED_TABLES` and each PATH:TARGET in `table_specs`."""
    tables = [(ensure_table(name), "class") for name in GENERATED_TABLES]
    for table_spec in table_specs:
        path, target = table_spec.split(":")
        tables.append((Path(path), target))
    print("| Table | `compare`, s | One fit, s | Fits |")
    print("| --- | ---: | ---: | ---: |")
    for path, target in tables:
        fit_seconds = measure_fit_seconds(path, target)
        compare_seconds = measure_compare_seconds(path, target)
        ratio = compare_seconds / fit_seconds
        ratio_cell = mark_if_missed(f"{ratio:.0f}", ratio > MAX_FIT_EQUIVALENTS)
        cells = [path.name, f"{compare_seconds:.1f}", f"{fit_seconds:.2f}", ratio_cell]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
