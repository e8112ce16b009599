"""Real processes: pipes, signals, full disks and exit codes."""

import errno
import os
import pty
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pyarrow as pa
import pytest
import xxhash
from support import COMMAND, CUSTOMERS, run_process

SMOTE = ["smote", str(CUSTOMERS), "-t", "churned"]


@pytest.fixture
def earlier_outputs():
    """Creates the outputs of an earlier run, and asserts afterwards that no file changed."""
    Path("scratch").mkdir()
    for name in ("out.csv", "out.test.csv"):
        Path(name).write_text("earlier")
    digest = xxhash.xxh128_hexdigest(b"earlier")
    manifest = f'version = 1\n[xxh128]\n"out.test.csv" = "{digest}"\n'
    Path(".out.csv.resample.toml").write_text(manifest)
    os.mkfifo("fifo")
    before = sorted(Path().rglob("*"))
    yield
    assert sorted(Path().rglob("*")) == before
    assert Path("out.csv").read_text() == Path("out.test.csv").read_text() == "earlier"


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_piped_run_writes_the_same_bytes_as_a_run_on_files(cli, suffix):
    source = CUSTOMERS.with_suffix(suffix)
    cli(f"smote {source} -t churned -o out{suffix}")
    piped = run_process(
        "smote", "-", "-t", "churned", "--test-out", f"t{suffix}", input=source.read_bytes()
    )
    assert piped.stdout == Path(f"out{suffix}").read_bytes()
    assert b"Imbalance ratio" in piped.stderr
    assert b"\x1b" not in piped.stderr


def test_broken_pipe_exits_silently_with_141(earlier_outputs):
    command = [*COMMAND, *SMOTE, "--per-row", "500", "--test-out", "out.test.csv"]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    child.stdout.readline()
    child.stdout.close()
    assert (child.stderr.read(), child.wait()) == (b"", 141)


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_stop_signal_removes_temporary_files_and_sets_the_exit_status(
    earlier_outputs, signal_number, status
):
    flags = ["-o", "out.csv", "--origin", "fifo", "--memory", "50KB", "--scratch", "scratch"]
    child = subprocess.Popen([*COMMAND, *SMOTE, *flags], stderr=subprocess.PIPE)
    while len(list(Path().glob(".resample-*/new"))) < 2:  # then it waits for the FIFO's reader
        assert child.poll() is None
        time.sleep(0.01)
    assert list(Path("scratch").glob("*/*"))
    child.send_signal(signal_number)
    assert (child.stderr.read(), child.wait()) == (b"", status)


@pytest.mark.parametrize(
    "flags",
    [
        ["-o", "out.csv"],
        ["-o", "x.parquet"],
        ["-o", "x.csv.zst"],
        ["-o", "out.csv", "--memory", "50KB"],
    ],
)
def test_full_disk_gives_a_one_line_error_and_changes_no_file(earlier_outputs, flags):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    finished = run_process(*SMOTE, *flags, "--scratch", "scratch", preexec_fn=limit_file_size)
    assert finished.returncode == 1
    assert finished.stderr.startswith(b"Error: Cannot write")
    assert finished.stderr.count(b"\n") == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_failure_of_the_last_output_rolls_back_the_others(earlier_outputs):
    finished = run_process(*SMOTE, "-o", "out.csv", "--origin", "/dev/full")
    assert (finished.returncode, b"No space left" in finished.stderr) == (1, True)


def test_unwritable_directory_gives_an_error_that_names_the_path(earlier_outputs):
    Path("scratch").chmod(0o555)
    directory = "/proc" if os.geteuid() == 0 else "scratch"  # permissions do not stop root
    finished = run_process(*SMOTE, "-o", "out.csv", "--test-out", f"{directory}/test.csv")
    assert finished.returncode == 1
    assert finished.stderr.startswith(f"Error: Cannot write {directory}/test.csv".encode())


@pytest.fixture(params=["hard links", "no hard links"])
def hard_link_support(request, monkeypatch):
    def raise_unsupported(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", raise_unsupported)


def test_failed_rename_is_rolled_back(earlier_outputs, hard_link_support, refusal, monkeypatch):
    replace = Path.replace

    def replace_or_fail(path, target):
        if Path(target).name == "last.json":
            raise OSError(errno.EIO, "Input/output error")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    assert "last.json" in refusal(f"{' '.join(SMOTE)} -o out.csv --origin o.csv --report last.json")


def test_symlinks_and_fifos_are_written_through(cli):
    cli(f"{' '.join(SMOTE)} -o plain.csv")
    Path("real.csv").touch(0o640)
    Path("link.csv").symlink_to("real.csv")
    os.mkfifo("fifo")
    child = subprocess.Popen([*COMMAND, *SMOTE, "-o", "link.csv", "--test-out", "fifo", "-q"])
    assert Path("fifo").read_bytes() == Path("plain.test.csv").read_bytes()
    assert child.wait() == 0
    assert Path("link.csv").is_symlink()
    assert Path("fifo").is_fifo()
    assert Path("real.csv").read_bytes() == Path("plain.csv").read_bytes()
    assert Path("real.csv").stat().st_mode & 0o777 == 0o640


def test_output_that_is_an_input_or_another_output_is_rejected(refusal):
    Path("a.test.csv").write_bytes(CUSTOMERS.read_bytes())
    Path("link.csv").symlink_to("a.test.csv")
    os.link("a.test.csv", "hard.csv")
    for flags in ("-o a.test.csv", "-o link.csv", "-o hard.csv", "-o a.csv"):
        assert "is also the input" in refusal(f"none a.test.csv -t churned {flags}", 2)
    assert "another output" in refusal("none a.test.csv -t churned -o b.csv --test-out ./b.csv", 2)
    with open("a.test.csv") as redirected:
        finished = run_process("none", "-", "-t", "churned", "-o", "a.csv", stdin=redirected)
    assert finished.returncode == 2


@pytest.mark.parametrize(
    ("arguments", "status"), [(["smote"], 2), (["none", "x", "-t", "y", "--no-split"], 1)]
)
def test_error_prints_one_line_and_sets_the_exit_status(arguments, status):
    finished = run_process(*arguments)
    assert (finished.returncode, finished.stdout, finished.stderr.count(b"\n")) == (status, b"", 1)


@pytest.mark.parametrize(
    ("arguments", "slow_module"),
    [
        (["--help"], "numpy"),
        (["smote+enn", "--help"], "numpy"),
        (["compare", "--help"], "numpy"),
        (["list"], "numpy"),
        ([*SMOTE, "-o", "out.parquet"], "pandas"),
        (
            ["smote+enn", CUSTOMERS.with_suffix(".parquet"), "-t", "churned", "-o", "o.csv"],
            "pandas",
        ),
        (["inspect", *SMOTE[1:]], "pandas"),
    ],
)
def test_command_does_not_import_a_slow_module_that_it_does_not_need(arguments, slow_module):
    command = [sys.executable, "-X", "importtime", "-m", "resample_cli", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " click\n" in imports
    assert f" {slow_module}\n" not in imports


@pytest.mark.parametrize("no_color", ["", "1"])
def test_terminal_shows_progress_and_respects_no_color(no_color):
    controller, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    command = [*COMMAND, "smote", "-", "-t", "churned", "-o", "out.csv"]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=terminal, env=environment)
    os.close(terminal)
    output = b""
    while b"Reading" not in output:  # it is waiting for its input
        output += os.read(controller, 4096)
    child.stdin.write(CUSTOMERS.read_bytes())
    child.stdin.close()
    while b"test rows" not in output:
        output += os.read(controller, 4096)
    assert child.wait() == 0
    os.close(controller)
    assert (b"\x1b[36m" in output) == (not no_color)


@pytest.mark.parametrize(
    ("words", "expected_completion"),
    [
        ("near", "nearmiss-2"),
        ("enn --vo", "--vote"),
        ("enn --vote m", "majority"),
        ("compare -s tom", "tomek"),
    ],
)
def test_shell_completion_offers_samplers_options_and_choices(words, expected_completion):
    request = {"COMP_WORDS": f"resample {words}", "COMP_CWORD": str(len(words.split()))}
    finished = run_process(env={**os.environ, **request, "_RESAMPLE_COMPLETE": "bash_complete"})
    assert f"plain,{expected_completion}" in finished.stdout.decode().splitlines()


@pytest.mark.parametrize("redirection", ["0<&-", "1>&-", "2>&-", "2>/dev/full"])
def test_files_are_written_without_the_standard_streams(redirection):
    line = ["bash", "-c", f'"$@" {redirection}', "-", *COMMAND, *SMOTE, "-o", "out.csv"]
    assert subprocess.run(line, capture_output=True).returncode == 0
    assert len(Path("out.csv").read_text().splitlines()) == 2301


def test_output_is_synced_and_then_replaced_atomically(cli, hard_link_support, monkeypatch):
    replace = Path.replace
    fsync = os.fsync
    synced_files = set()
    replacements = []

    def record_fsync(descriptor):
        status = os.fstat(descriptor)
        synced_files.add((status.st_ino, status.st_size))
        fsync(descriptor)

    def record_replace(path, target):
        is_synced = (path.stat().st_ino, path.stat().st_size) in synced_files
        replacements.append((Path(target).name, Path(target).exists(), is_synced))
        return replace(path, target)

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(os, "fsync", record_fsync)
    monkeypatch.setattr(Path, "replace", record_replace)
    cli(f"none {CUSTOMERS} -t churned -o out.csv --no-split")
    assert replacements == [("out.csv", True, True)]
    assert Path("out.csv").read_bytes() == CUSTOMERS.read_bytes()


def test_failed_sync_changes_no_file(earlier_outputs, refusal, monkeypatch):
    def raise_io_error(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", raise_io_error)
    assert "Cannot write out.csv" in refusal(f"{' '.join(SMOTE)} -o out.csv")


def test_failure_to_start_a_thread_gives_an_error_and_changes_no_file(
    earlier_outputs, refusal, monkeypatch
):
    def raise_thread_error(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", raise_thread_error)
    assert "Out of memory or of threads" in refusal(f"{' '.join(SMOTE)} -o out.csv")


def test_existing_file_at_a_derived_path_is_replaced_only_once_it_is_named(cli, refusal):
    job = f"none {CUSTOMERS} -t churned -o out.csv"
    test_path = Path("out.test.csv")
    test_path.write_text("user data")
    assert "out.test.csv already exists" in refusal(job)
    assert cli(f"{job} --origin -", 1).out == ""
    assert test_path.read_text() == "user data"
    cli(f"{job} --test-out out.test.csv")
    first_content = test_path.read_bytes()
    Path("out.csv").unlink()
    cli(job)  # the same content
    cli(f"{job} --seed 1")  # a rerun
    assert test_path.read_bytes() != first_content


def test_zstd_input_that_starts_with_a_skippable_frame_is_read(cli):
    with open("in.csv.zst", "wb") as file:
        for part in (b"x,y\n1,a\n", b"2,b\n"):  # as pzstd does, each frame follows its length
            frame = pa.compress(part, "zstd", asbytes=True)
            file.write(b"\x50\x2a\x4d\x18\x04\0\0\0" + len(frame).to_bytes(4, "little") + frame)
    assert cli("none in.csv.zst -t y --no-split").out == "x,y\n1,a\n2,b\n"


INTERRUPTED_IMPORT_SCRIPT = """
import runpy, signal, sys, time

def raise_sigint():
    signal.raise_signal(signal.SIGINT)

def raise_as_import_error():
    try:
        raise_sigint()
    except BaseException:
        raise ImportError from None

def raise_in_finalizer():
    type("Finalized", (), {"__del__": lambda _: raise_sigint()})()
    time.sleep(2)

class InterruptingFinder:
    def find_spec(name, *_):
        if name == module:
            globals()[interrupt]()

interrupt, module = sys.argv.pop(), sys.argv.pop()
sys.meta_path.insert(0, InterruptingFinder)
runpy.run_module("resample_cli", run_name="__main__")
"""


@pytest.mark.parametrize("module", ["click", "numpy"])
@pytest.mark.parametrize(
    "interrupt", ["raise_sigint", "raise_as_import_error", "raise_in_finalizer"]
)
def test_sigint_during_an_import_exits_silently_with_130(earlier_outputs, module, interrupt):
    command = [
        sys.executable,
        "-c",
        INTERRUPTED_IMPORT_SCRIPT,
        *SMOTE,
        "-o",
        "out.csv",
        module,
        interrupt,
    ]
    finished = subprocess.run(command, capture_output=True)
    assert (finished.stderr, finished.returncode) == (b"", 130)
