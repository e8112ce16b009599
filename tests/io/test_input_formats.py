"""A format is recognized by its content, and an unsupported one is named with a conversion."""

import gzip
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from io_support import BLOB_CSV
from sklearn.datasets import dump_svmlight_file
from support import CUSTOMERS, make_blobs, run_process, write_file

UNSUPPORTED_FORMAT_WRITERS = {
    "a Stata file": lambda frame, file: frame.to_stata(file, write_index=False),
    "a NumPy array": lambda frame, file: np.save(file, frame.to_numpy()),
    "a NumPy archive": lambda frame, file: np.savez(file, X=frame.iloc[:, :3], y=frame["y"]),
    "a libsvm file": lambda frame, file: dump_svmlight_file(frame.iloc[:, :3], frame["y"], file),
}


@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "arrow"])
def test_format_of_standard_input_is_detected_from_its_content(cli, suffix):
    expected_path = Path(f"out.{suffix.removesuffix('.gz')}")
    cli(f"none {CUSTOMERS} -t churned -o in.{suffix} --no-split")
    cli(f"smote in.{suffix} -t churned -o {expected_path} --no-split")
    content = Path(f"in.{suffix}").read_bytes()
    process = run_process("smote", "-", "-t", "churned", "--no-split", input=content)
    assert process.stdout == expected_path.read_bytes()


def test_csv_header_may_start_like_bzip2(cli):
    write_file("in.csv", b"BZh9" + BLOB_CSV)
    assert cli("none in.csv -t y --no-split").out.startswith("BZh9x0")


@pytest.mark.parametrize(
    ("content", "description"),
    [
        (b'[\n  {"x": 1, "y": 0}]', "a JSON array"),
        (b"$FL2@(#) IBM SPSS", "an SPSS file"),
        (gzip.compress(b'[{"y": 1}]', mtime=0), "a JSON array"),
        (b"PK\x03\x04rest", "a zip archive"),
    ],
)
def test_unsupported_format_is_named(refusal, content, description):
    write_file("data", content)
    assert description in refusal("none data -t y -o out.csv")


@pytest.mark.parametrize("description", UNSUPPORTED_FORMAT_WRITERS)
def test_suggested_command_converts_the_unsupported_file(refusal, monkeypatch, description):
    frame = make_blobs((20, 10))
    with open("my data", "wb") as file:
        UNSUPPORTED_FORMAT_WRITERS[description](frame, file)
    cause, _, command = refusal("none 'my data' -t y -o out.csv").partition(". To convert it: ")
    assert cause.endswith(description)
    _, _, script, *arguments = shlex.split(command)
    monkeypatch.setattr(sys, "argv", ["-c", *arguments])
    exec(script, {})
    assert pd.read_csv("my data.csv").to_numpy() == pytest.approx(frame.to_numpy())
