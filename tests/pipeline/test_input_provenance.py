"""A report identifies its command, its input files and its split."""

import hashlib
import json
from pathlib import Path

import numpy as np
from support import CUSTOMERS, make_blobs, run_process


def compute_digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_reports_record_the_command_the_input_and_the_split(cli):
    command = (
        f"smote {CUSTOMERS} -t churned -o 'my train.csv' --key customer_id --report - --report r.md"
    )
    result = cli(command)
    report, digest = json.loads(result.out), compute_digest(CUSTOMERS)
    assert report["command"] == f"resample {command}"
    assert report["inputs"] == [{"name": str(CUSTOMERS), "rows": 1500, "sha256": digest}]
    assert report["libraries"]["numpy"] == np.__version__
    methods_paragraph = Path("r.md").read_text().strip().rpartition("\n")[2]
    for expected_text in (digest, "XXH64", "Chawla", "test rows"):
        assert expected_text in methods_paragraph
    assert "hash of 'customer_id'" in result.err
    assert "% of test" in result.err


def test_standard_input_has_the_digest_of_its_bytes():
    arguments = ["inspect", "-", "-t", "churned", "--report", "-"]
    process = run_process(*arguments, input=CUSTOMERS.read_bytes())
    assert json.loads(process.stdout)["inputs"][0]["sha256"] == compute_digest(CUSTOMERS)


def test_report_and_rows_cannot_both_go_to_standard_output(cli):
    assert "output" in cli(f"none {CUSTOMERS} -t churned --no-split --report -", status=2).err


def test_each_file_of_a_directory_has_its_own_digest(report):
    Path("table").mkdir()
    row_counts = {Path("table/a.parquet"): 30, Path("table/b.parquet"): 40}
    for path, row_count in row_counts.items():
        make_blobs((row_count - 10, 10)).to_parquet(path)
    assert report("none table -t y -o out.csv")["inputs"] == [
        {"name": str(path), "rows": row_count, "sha256": compute_digest(path)}
        for path, row_count in row_counts.items()
    ]
