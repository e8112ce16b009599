"""Files with derived names, their manifest, and outputs that would overwrite an input."""

import errno
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import xxhash
from support import COMMAND, NUMERIC, make_blobs, read_rows

JOB = f"none {NUMERIC} -t class -o out.csv"
MANIFEST = Path(".out.csv.resample.toml")


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def assert_refused(refusal):
    """Asserts that a command line fails with `expected_text`, and changes no file."""

    def run_and_compare_files(line, expected_text, status=1):
        before = read_files()
        assert expected_text in refusal(line, status)
        assert read_files() == before

    return run_and_compare_files


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "tsv.zst", "jsonl.bz2", "parquet", "arrow"])
def test_manifest_records_relative_names_and_digests_of_derived_files(cli, suffix):
    Path("data").mkdir()
    train_path = Path(f"data/out.{suffix}").absolute()
    cli(f"none {NUMERIC} -t class -o {train_path} --cv 2 --valid-size 0.1 --valid-out v.csv")
    roles = ["test", "fold1", "fold1.valid", "fold2", "fold2.valid"]
    paths = [Path(f"data/out.{role}.{suffix}") for role in roles]
    assert tomllib.loads(Path(f"data/.out.{suffix}.resample.toml").read_text()) == {
        "version": 1,
        "xxh128": {path.name: xxhash.xxh128_hexdigest(path.read_bytes()) for path in paths},
    }


@pytest.mark.parametrize("flags", ["--no-split", "--test-out t.csv"])
def test_run_without_derived_names_writes_no_manifest(cli, flags):
    cli(f"{JOB} {flags}")
    assert not list(Path().glob(".*"))


def test_users_train_and_test_files_are_not_overwritten(assert_refused):
    Path("out.csv").write_text("user data")
    Path("out.test.csv").write_text("user data")
    assert_refused(JOB, "out.test.csv already exists")


@pytest.mark.parametrize("role", ["test", "valid", "fold2", "fold1.valid"])
def test_edited_file_is_not_overwritten_even_with_its_old_mtime(cli, assert_refused, role):
    job = f"{JOB} --valid-size 0.1 --cv 2"
    path = Path(f"out.{role}.csv")
    cli(job)
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(b"1", b"2", 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_refused(job, f"{path} already exists")


def test_rerun_succeeds_after_touch_and_in_a_copied_directory(cli, monkeypatch):
    Path("original").mkdir()
    monkeypatch.chdir("original")
    job = f"{JOB} --valid-size 0.2 --cv 2"
    cli(job)
    first_files = read_files()
    shutil.copytree(".", "../clone", copy_function=shutil.copyfile)
    Path("out.test.csv").touch()
    cli(f"{job} --seed 1")
    second_files = read_files()
    assert all(second_files[path] != content for path, content in first_files.items())
    monkeypatch.chdir("../clone")
    cli(f"{job} --seed 1")
    assert read_files() == second_files


@pytest.mark.parametrize("role", ["test", "valid", "fold1", "fold100.valid"])
def test_existing_derived_name_that_is_not_written_is_refused(assert_refused, role):
    Path(f"out.{role}.csv").write_text("user data")
    assert_refused(f"{JOB} --no-split", f"would not write out.{role}.csv")
    assert_refused(f"{JOB} --test-out t.csv", f"would not write out.{role}.csv")


def test_stale_validation_file_is_refused_after_touch(cli, assert_refused):
    cli(f"{JOB} --valid-size 0.2")
    Path("out.valid.csv").touch()
    assert_refused(JOB, "would not write out.valid.csv")


def test_outputs_without_a_manifest_are_replaced_only_by_equal_bytes(cli, assert_refused):
    cli(JOB)
    MANIFEST.unlink()
    assert_refused(f"{JOB} --seed 1", "--test-out")
    cli(JOB)
    cli(f"{JOB} --seed 1")


def test_named_file_is_overwritten_and_recorded_under_its_derived_name(cli):
    Path("out.test.csv").write_text("user data")
    cli(f"{JOB} --test-out ./out.test.csv")
    first_rows = read_rows("out.test.csv")
    cli(f"{JOB} --seed 1")
    assert read_rows("out.test.csv")[0] == first_rows[0] == read_rows(NUMERIC)[0]
    assert read_rows("out.test.csv") != first_rows


def test_file_derived_from_another_train_file_is_not_overwritten(cli, assert_refused):
    cli(f"{JOB} --cv 2")
    job = f"none {NUMERIC} -t class -o out.fold1.csv --valid-size 0.1"
    assert_refused(job, "out.fold1.valid.csv already exists")


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (b"version = 2\n", "Upgrade resample"),
        (b"", "expected version = 1"),
        (b"version = 1\nxxh128 = 3\n", "expected version = 1"),
        (b"<<<<<<< HEAD\n", "invalid TOML"),
        (b"\xff\x00", "invalid TOML"),
    ],
)
def test_invalid_manifest_is_refused(cli, assert_refused, content, expected_text):
    cli(JOB)
    MANIFEST.write_bytes(content)
    assert_refused(JOB, expected_text)


def test_manifest_cannot_be_another_output(assert_refused):
    assert_refused(f"{JOB} --removed {MANIFEST}", "another output", 2)


@pytest.mark.parametrize("failing_name", [MANIFEST.name, "out.test.csv"])
def test_manifest_and_outputs_are_rolled_back_together(
    cli, assert_refused, monkeypatch, failing_name
):
    cli(JOB)
    replace = Path.replace

    def replace_or_fail(path, target):
        if Path(target).name == failing_name:
            raise OSError(errno.EIO, "Input/output error")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    assert_refused(f"{JOB} --seed 1", failing_name)


@pytest.mark.parametrize("stem", ['a "b" \\c', "é😀\x7f\n", "year=2024"])
def test_file_names_round_trip_through_the_manifest(cli, stem):
    for seed in range(2):
        cli(f"none {NUMERIC} -t class -o '{stem}.csv' --seed {seed}")
    manifest = tomllib.loads(Path(f".{stem}.csv.resample.toml").read_text())
    assert list(manifest["xxh128"]) == [f"{stem}.test.csv"]


@pytest.mark.parametrize("stem", ["out", "year=2024"])
def test_manifest_is_not_read_as_a_table_part(cli, report, stem):
    Path("data").mkdir()
    cli(f"none {NUMERIC} -t class -o data/{stem}.csv")
    assert len(list(Path("data").iterdir())) == 3
    assert len(report("inspect data -t class")["inputs"]) == 2


def test_parallel_runs_in_one_directory_keep_their_digests(cli):
    jobs = [["none", str(NUMERIC), "-t", "class", "-q", "-o", f"{name}.csv"] for name in "abc"]
    children = [subprocess.Popen([*COMMAND, *job]) for job in jobs]
    assert [child.wait() for child in children] == [0, 0, 0]
    for name in "abc":
        Path(f"{name}.test.csv").touch()
        cli(f"none {NUMERIC} -t class -o {name}.csv --seed 1")


@pytest.mark.parametrize("create_link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("smote -o {}", "r.toml"),
        ("smote -o out.csv", "out.test.csv"),
        ("smote -o out.csv --test-out {}", "r.toml"),
        ("smote -o out.csv --origin {}", "r.toml"),
        ("smote -o out.csv --removed {}", "r.toml"),
        ("smote -o out.csv --report {}", "r.md"),
        ("inspect --roles-out {}", "r.toml"),
        ("inspect --report {}", "r.json"),
        ("compare --predictions {}", "r.toml"),
        ("compare --plot {}", "r.svg"),
        ("plot -o {}", "r.png"),
    ],
)
def test_roles_file_is_never_overwritten(cli, assert_refused, command, name, create_link):
    make_blobs((40, 20)).to_csv("in.csv", index=False)
    roles_path = "roles.toml" if create_link else name
    cli(f"inspect in.csv -t y --roles-out {roles_path}")
    if create_link:
        create_link(roles_path, name)
    job = f"{command.format(name)} in.csv -t y --roles {roles_path}"
    assert_refused(job, f"{name} is also the input {roles_path}", 2)


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_link_to_a_file_in_an_input_directory_is_refused(assert_refused, create_link):
    Path("data").mkdir()
    shutil.copy(NUMERIC, "data/part.csv")
    create_link("data/part.csv", "out.csv")
    assert_refused("none data -t class -o out.csv", "is also the input data/part.csv", 2)
