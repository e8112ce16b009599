"""Times jobs on tables larger than `--memory`, and prints a Markdown table.

Usage: large.py [REGEX...]. A job runs if every REGEX matches its "ARGUMENTS TABLE". The tables of
all jobs need 45 GB of disk.
"""

import re
import sys
import tempfile
from pathlib import Path

from run import ensure_table, mark_if_missed, measure_command

MAX_SLOWDOWN = 3  # relative to a run without --memory, which is measured for the CSV tables
TIMEOUT_SECONDS = 3600
# The arguments of `resample`, and a table name as large_tables.py parses it.
JOBS = [
    ("smote --memory 100MB", "40K-100-5%.csv"),
    ("smote --memory 100MB", "4K-1000-5%.csv"),
    ("enn --memory 100MB", "40K-100-5%.csv"),
    ("enn --memory 100MB", "4K-1000-5%.csv"),
    ("smote --shuffle --memory 500MB", "3M-30-0.1%.csv"),
    ("smote --memory 500MB", "3M-30-0.1%.csv"),
    ("enn --memory 500MB", "3M-30-0.1%.csv"),
    ("nearmiss-1 --memory 500MB", "3M-30-0.1%.csv"),
    ("random-under --memory 4GB", "20M-50-1%"),
    ("weighted-under --memory 4GB", "20M-50-1%"),
    ("smote:ratio=0.05 --memory 4GB", "20M-50-1%"),
    ("nearmiss-1 --memory 4GB", "20M-30-0.01%"),
    ("tomek --memory 4GB", "20M-30-0.01%"),
    ("nearmiss-1 --memory 4GB --cluster local", "20M-30-0.01%"),
]


def measure_resample(arguments, input_path):
    """Return the `Measurement` of `resample` with the string `arguments` on `input_path`."""
    output_name = "train.csv" if input_path.suffix == ".csv" else "train.parquet"
    with tempfile.TemporaryDirectory() as directory_name:
        output_directory = Path(directory_name)
        command = [sys.executable, "-m", "resample_cli", *arguments.split(), input_path]
        command += ["-t", "class", "-o", output_directory / output_name]
        return measure_command(command, output_directory, TIMEOUT_SECONDS)


def main(patterns):
    """Print a row for each of `JOBS` that matches all the regular expressions in `patterns`."""
    print("| Job | Table | Seconds | Slowdown | Peak, MB |")
    print("| --- | --- | ---: | ---: | ---: |")
    for arguments, table_name in JOBS:
        if not all(re.search(pattern, f"{arguments} {table_name}") for pattern in patterns):
            continue
        input_path = ensure_table(table_name, generator_script="large_tables.py")
        measurement = measure_resample(arguments, input_path)
        slowdown_cell = ""
        if input_path.suffix == ".csv":
            in_memory = measure_resample(arguments.partition(" --memory")[0], input_path)
            slowdown = measurement.seconds / in_memory.seconds
            slowdown_cell = mark_if_missed(f"{slowdown:.1f}×", slowdown > MAX_SLOWDOWN)
        cells = [
            f"`{arguments}`",
            table_name,
            f"{measurement.seconds:.1f}",
            slowdown_cell,
            f"{measurement.peak_megabytes:,.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
