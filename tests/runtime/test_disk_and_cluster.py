"""A run gives the same output in memory, spilled to disk and on a Dask cluster."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support import (
    COMMAND,
    CUSTOMER_ROWS,
    CUSTOMERS,
    drop_timings,
    make_blobs,
    run_process,
    write_file,
    write_rows,
)

from resample_cli.samplers.registry import REGISTRY

IN_MEMORY_SAMPLERS = [name for name, spec in REGISTRY.items() if spec.needs_memory]
BLOCKWISE_SAMPLERS = [
    "label-errors:folds=2" if name == "label-errors" else name
    for name in REGISTRY
    if name not in IN_MEMORY_SAMPLERS
]
CHAINS = ["smote:categories=vote+enn", "cnn:classes=all,order=boundary", "smote+tomek --shuffle"]
SLOW_MODEL_SOURCE = """
import pathlib, time

class Model:
    predict_proba = None

    def fit(self, X, y, sample_weight=None):
        pathlib.Path("fitting").touch()
        time.sleep(60)
"""
SIGINT_EXIT_STATUS = 128 + signal.SIGINT
# Runs the marked tests in one xdist worker, so that only one cluster starts.
shares_cluster = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as local_cluster:
        yield local_cluster


@pytest.fixture(autouse=True)
def scratch_directory(temporary_working_directory):
    """Create the directory `scratch`, and check that the test leaves it empty."""
    Path("scratch").mkdir()
    yield
    assert not list(Path("scratch").iterdir())


def read_outputs(stem, suffix=".csv"):
    """Return the bytes of the train file and of the test file that are named `stem`."""
    return Path(f"{stem}{suffix}").read_bytes(), Path(f"{stem}.test{suffix}").read_bytes()


def interrupt_command(arguments, trigger_pattern):
    """Start the command, interrupt it once a path matches `trigger_pattern`, and return it."""
    process = subprocess.Popen(
        [*COMMAND, *arguments], stderr=subprocess.PIPE, start_new_session=True
    )
    while not any(Path().glob(trigger_pattern)):
        assert process.poll() is None
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGINT)  # a terminal signals the whole process group
    return process


@shares_cluster
@pytest.mark.parametrize("sampler", BLOCKWISE_SAMPLERS + CHAINS)
def test_output_is_identical_in_memory_on_disk_and_on_dask(cli, cluster, sampler):
    write_rows("in.csv", CUSTOMER_ROWS[:180])
    command = f"{sampler} in.csv -t churned --scratch scratch"
    cli(f"{command} -o memory.csv")
    cli(f"{command} -o disk.csv --memory 30KB")
    cli(f"{command} -o dask.csv --memory 1MB --cluster {cluster.scheduler_address}")
    assert read_outputs("memory") == read_outputs("disk") == read_outputs("dask")


@shares_cluster
def test_output_is_unchanged_when_a_worker_is_killed(cli, cluster):
    from distributed import Client

    make_blobs((9000, 900), columns=6).to_parquet("in.parquet")
    cli("enn in.parquet -t y -o memory.csv")
    with Client(cluster, set_as_default=False) as client:
        worker_pid = next(iter(client.run(os.getpid).values()))
    worker_killed = threading.Event()

    def kill_worker_when_busy():
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            workers = list(cluster.scheduler.workers.values())
            if sum(len(worker.processing) for worker in workers) > 3:
                os.kill(worker_pid, signal.SIGKILL)
                worker_killed.set()
                return
            time.sleep(0.001)

    threading.Thread(target=kill_worker_when_busy, daemon=True).start()
    flags = f"--memory 1MB --scratch scratch --cluster {cluster.scheduler_address}"
    cli(f"enn in.parquet -t y -o dask.csv {flags}")
    assert worker_killed.is_set()
    assert read_outputs("dask") == read_outputs("memory")


@shares_cluster
def test_compare_report_is_identical_in_memory_on_disk_and_on_dask(report, cluster):
    command = (
        f"compare {CUSTOMERS} -t churned -s smote+enn -s weighted-under --folds 2 -j 1 "
        "--model-option max_iter=5 --scratch scratch"
    )
    expected = drop_timings(report(command))
    assert drop_timings(report(f"{command} --cluster {cluster.scheduler_address}")) == expected
    assert drop_timings(report(f"{command} --memory 100KB")) == expected


@shares_cluster
def test_scheduler_version_mismatch_names_both_versions(refusal, cluster, monkeypatch):
    import distributed

    handlers = cluster.scheduler.handlers
    monkeypatch.setattr(cluster.scheduler, "_get_handler_cache", {})  # earlier tests filled it
    monkeypatch.setitem(handlers, "versions", lambda: {"packages": {"distributed": "2024.8.0"}})
    monkeypatch.setitem(handlers, "identity", lambda: {})  # it took no arguments in that version
    flags = f"--scratch scratch --cluster {cluster.scheduler_address}"
    error = refusal(f"enn {CUSTOMERS} -t churned -o out.csv {flags}")
    assert f"version 2024.8.0, and this machine has {distributed.__version__}" in error


def test_local_cluster_gives_the_same_output_and_removes_its_files(cli):
    command = f"smote+enn {CUSTOMERS} -t churned"
    cli(f"{command} -o memory.csv")
    arguments = f"{command} -o dask.csv -q --cluster local".split()
    environment = os.environ | {"TMPDIR": str(Path("scratch").absolute())}
    process = run_process(*arguments, env=environment)
    assert (process.returncode, process.stderr) == (0, b"")
    assert read_outputs("dask") == read_outputs("memory")


def test_sigint_stops_the_worker_processes_of_compare():
    write_file("slow.py", SLOW_MODEL_SOURCE)
    arguments = ["compare", CUSTOMERS, "-t", "churned", "--model", "slow:Model", "-j", "2"]
    process = interrupt_command(arguments, trigger_pattern="fitting")
    _, stderr = process.communicate(timeout=20)  # a surviving worker would keep the pipe open
    assert (process.returncode, stderr) == (SIGINT_EXIT_STATUS, b"")


def test_sigint_stops_a_local_cluster_and_leaves_no_file():
    os.mkfifo("fifo")  # it has no reader, so the run blocks while it writes its outputs
    arguments = ["enn", CUSTOMERS, "-t", "churned", "-o", "out.csv", "--test-out", "fifo"]
    arguments += ["--cluster", "local", "--scratch", "scratch"]
    process = interrupt_command(arguments, trigger_pattern=".resample-*/new")
    _, stderr = process.communicate()
    assert (process.returncode, stderr) == (SIGINT_EXIT_STATUS, b"")
    assert sorted(path.name for path in Path().iterdir()) == ["fifo", "scratch"]


def test_missing_dask_error_says_how_to_install_it(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    error = refusal(f"enn {CUSTOMERS} -t churned -o out.csv --cluster local", status=2)
    assert "pip install" in error


@pytest.mark.parametrize("sampler", IN_MEMORY_SAMPLERS)
def test_memory_error_suggests_a_chain_that_fits(cli, refusal, sampler):
    arguments = f"{CUSTOMERS} -t churned -o out.csv --memory 250KB --scratch scratch"
    suggested_chain = re.search(r"random-under\S*[a-z]", refusal(f"{sampler} {arguments}"))[0]
    assert f"Step {sampler}" in cli(f"{suggested_chain} {arguments}").err


def test_memory_check_counts_the_rows_that_reach_the_step(cli, refusal):
    arguments = f"{CUSTOMERS} -t churned -o out.csv --memory 250KB --scratch scratch"
    assert "1,050 rows" in refusal(f"random-under:ratio=0.05+cluster-centroids {arguments}")
    assert "Step cluster" in cli(f"nearmiss-1:ratio=0.5+cluster-centroids {arguments}").err


@pytest.mark.parametrize("suffix", [".parquet", ".csv.gz", ".csv.zst"])
def test_output_of_a_spilled_run_does_not_depend_on_jobs(cli, suffix):
    command = f"smote {CUSTOMERS} -t churned --memory 300KB --scratch scratch"
    cli(f"{command} -o serial{suffix} --jobs 1")
    cli(f"{command} -o parallel{suffix} --jobs 5")
    assert read_outputs("serial", suffix) == read_outputs("parallel", suffix)
