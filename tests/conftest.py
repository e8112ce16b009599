import gc
import os
import shutil

from support import CUSTOMERS

os.environ.update(dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1"))
import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest

from resample_cli.cli.entry import run_command
from resample_cli.runtime.context import open_context

gc.set_threshold(200_000)  # as the command does


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def disabled_fsync(monkeypatch):
    """Skip fsync, which would take a tenth of the suite's time. Subprocesses still sync."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def workspace():
    """An open execution context with two threads, for tests of the context itself."""
    with open_context(jobs=2) as context:
        yield context


@pytest.fixture
def cli(capfd):
    """Return a function that runs a command line in this process, and checks its exit status."""

    def run_line(line, status=0):
        exit_status = run_command(shlex.split(line))
        result = CommandResult(exit_status, *capfd.readouterr())
        assert exit_status == status, result.err
        return result

    return run_line


@pytest.fixture
def report(cli):
    """Return a function that runs a command line, and returns its JSON report."""

    def run_line(line):
        cli(f"{line} --report report.json")
        return json.loads(Path("report.json").read_text())

    return run_line


@pytest.fixture
def refusal(cli):
    """Return a function that runs a failing command line, and returns its one-line error.

    The command must leave no new file.
    """

    def run_line(line, status=1):
        files_before = sorted(Path().iterdir())
        error = cli(line, status).err
        assert error.startswith("Error: ")
        assert error.count("\n") == 1
        assert sorted(Path().iterdir()) == files_before
        return error

    return run_line


@pytest.fixture
def samples():
    """Copy the sample tables into the working directory."""
    for suffix in (".csv", ".parquet"):
        shutil.copy(CUSTOMERS.with_suffix(suffix), ".")
