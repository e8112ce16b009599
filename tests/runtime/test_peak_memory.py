"""With --memory SIZE, the peak memory exceeds that of a tiny job by less than 1.5 times SIZE."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from support import COMMAND, CUSTOMERS, make_blobs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
MEMORY_MEGABYTES = 60
# A child's peak starts at its parent's, so a small intermediate process starts the command.
PRINT_PEAK_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure_peak_megabytes(arguments):
    """Return the peak resident memory of the command with `arguments`, on two threads."""
    command = [*COMMAND, *arguments.split(), "-q", "-j", "2"]
    process = subprocess.run(
        [sys.executable, "-c", PRINT_PEAK_SCRIPT, *command], capture_output=True, check=True
    )
    return int(process.stdout) / 1000


def measure_limited_run(sampler, input_path):
    """Return the peak megabytes of `sampler` under the memory limit. It writes out.parquet."""
    return measure_peak_megabytes(
        f"{sampler} {input_path} -t y -o out.parquet --memory {MEMORY_MEGABYTES}MB"
    )


@pytest.fixture(scope="module")
def max_megabytes(tmp_path_factory):
    output_path = tmp_path_factory.mktemp("baseline") / "out.parquet"
    baseline = measure_peak_megabytes(f"smote {CUSTOMERS} -t churned -o {output_path}")
    return baseline + 1.5 * MEMORY_MEGABYTES


def test_limit_holds_when_only_minority_rows_have_long_text(max_megabytes):
    frame = make_blobs((12_000, 6))
    frame["note"] = np.where(frame["y"] == 1, "long " * 8000, "")
    frame.to_csv("in.csv", index=False)
    assert measure_limited_run("random-over", "in.csv") < max_megabytes
    assert pq.read_metadata("out.parquet").num_rows == 2 * 9600


@pytest.mark.parametrize(
    ("is_list_column", "write_options"),
    [
        (False, {}),
        (False, {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}}),
        (True, {}),
    ],
    ids=["dictionary", "delta", "list"],
)
def test_limit_holds_for_parquet_that_is_far_larger_once_decoded(
    max_megabytes, is_list_column, write_options
):
    frame = make_blobs((59_000, 1000))
    texts = pa.array([letter * 5000 for letter in "abcde"]).take(np.arange(60_000) // 12_000)
    if is_list_column:
        texts = pa.ListArray.from_arrays(np.arange(60_001), texts)
    pq.write_table(pa.table(frame).append_column("text", texts), "in.parquet", **write_options)
    assert measure_limited_run("random-under", "in.parquet") < max_megabytes
    kept = pd.read_parquet("out.parquet").merge(frame.reset_index(), on=list(frame.columns))
    assert pa.array(kept["text"].tolist(), texts.type).equals(texts.take(kept["index"].to_numpy()))


def test_limit_holds_for_parquet_that_falls_back_from_dictionary_encoding(max_megabytes):
    rng = np.random.default_rng(0)
    distinct_texts = [f"{number:x}" * 200 for number in rng.integers(2**62, size=60_000)]
    pq.write_table(pa.table(make_blobs((59_000, 1000)).assign(text=distinct_texts)), "in.parquet")
    assert measure_limited_run("random-under", "in.parquet") < max_megabytes


@pytest.mark.parametrize("sampler", ["enn:k=500", "smote:k=500"])
def test_limit_holds_with_many_neighbors(max_megabytes, sampler):
    make_blobs((9000, 8000), apart=0.1).to_parquet("in.parquet")
    assert measure_limited_run(sampler, "in.parquet") < max_megabytes


@pytest.mark.parametrize("flags", [[], ["--memory", "20MB"]])
def test_command_succeeds_under_an_address_space_limit(flags):
    pyarrow.csv.write_csv(pa.table(make_blobs((100_000, 1000), columns=20).round(6)), "in.csv")
    command = [*COMMAND, "smote", "in.csv", "-t", "y", "-o", "out.csv", "-q", "-j", "2", *flags]
    limited_command = ["bash", "-c", 'ulimit -v 1500000; exec "$@"', "-", *command]
    process = subprocess.run(limited_command, capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")
