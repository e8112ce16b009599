"""Imports that race between threads, and the process-wide state that a run must restore.

An import only races in a process that has not done it yet, so those tests start a subprocess.
"""

import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from support import COMMAND, CUSTOMERS, make_blobs, run_compare, run_process, write_file
from threadpoolctl import threadpool_info, threadpool_limits

import resample_cli
from resample_cli.runtime.threads import limit_model_threads

TIMEOUT_SECONDS = 20
SLOW_MODULE_SOURCE = "import time\ntime.sleep(0.5)\nREADY = True\n"
# The second fit starts while the first is still importing `slow`.
LATE_IMPORT_MODEL_SOURCE = """
import itertools, sys, time
from sklearn.dummy import DummyClassifier

fit_counter = itertools.count()

class Model(DummyClassifier):
    def fit(self, X, y, sample_weight=None):
        if next(fit_counter) == 1:
            time.sleep(0.2)
        if "slow" not in sys.modules:
            import slow
        sys.modules["slow"].READY  # scikit-learn looks up pandas in the same way
        return super().fit(X, y, sample_weight)
"""
# Forces the race: the second pilot model starts while pandas is partially initialized.
SLOW_PANDAS_SCRIPT = """
import itertools, runpy, sys, time
from sklearn.ensemble import HistGradientBoostingClassifier

original_fit = HistGradientBoostingClassifier.fit
fit_counter = itertools.count()

def delay_second_fit(*arguments):
    if next(fit_counter) == 1:
        time.sleep(0.2)
    return original_fit(*arguments)

def delay_pandas_import(event, arguments):
    if event == "import" and arguments[0] == "pandas.compat":
        time.sleep(0.5)

HistGradientBoostingClassifier.fit = delay_second_fit
sys.addaudithook(delay_pandas_import)
runpy.run_module("resample_cli", run_name="__main__")
"""
MULTITHREADED_WORKER_SCRIPT = """
import sys
from distributed import LocalCluster
from resample_cli.cli.entry import run_command

if __name__ == "__main__":
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        exit_status = run_command([*sys.argv[1:], "--cluster", cluster.scheduler_address])
    sys.exit(exit_status)
"""
COMPARE_ARGUMENTS = (
    f"compare {CUSTOMERS} -t churned -s none --folds 2 --model late:Model --strict -j 2".split()
)


@pytest.fixture
def late_import_model():
    """Write the model `late:Model`, whose `fit` imports a slow module."""
    write_file("slow.py", SLOW_MODULE_SOURCE)
    write_file("late.py", LATE_IMPORT_MODEL_SOURCE)


def test_pilot_models_with_categories_wait_for_the_pandas_import():
    arguments = f"weighted-under {CUSTOMERS} -t churned -o out.csv -j 2".split()
    subprocess.run([sys.executable, "-c", SLOW_PANDAS_SCRIPT, *arguments], check=True)


def test_late_import_succeeds_in_a_user_model(late_import_model):
    process = run_process(*COMPARE_ARGUMENTS)
    assert (process.returncode, process.stderr) == (0, b"")


def test_late_import_succeeds_on_multithreaded_dask_worker(late_import_model):
    write_file("job.py", MULTITHREADED_WORKER_SCRIPT)
    subprocess.run([sys.executable, "job.py", *COMPARE_ARGUMENTS], check=True)


def test_local_cluster_imports_a_model_from_the_working_directory(late_import_model):
    interpreter, *module_arguments = COMMAND
    # -P keeps the working directory out of sys.path, as the installed command does.
    command = [interpreter, "-P", *module_arguments, *COMPARE_ARGUMENTS, "--cluster", "local"]
    subprocess.run(command, check=True, timeout=60)


def test_importing_a_model_from_the_working_directory_restores_sys_path():
    write_file("nearby_model.py", "from sklearn.dummy import DummyClassifier")
    path_before = sys.path.copy()
    run_compare(make_blobs((200, 40)), ["none"], "nearby_model:DummyClassifier", folds=2)
    assert sys.path == path_before


def get_blas_thread_counts():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


class BlockingClassifier(LogisticRegression):
    """A model whose `fit` blocks until it is released, and then adds a warning filter."""

    # By `max_iter`, which identifies a model across clones: its (started, released) events.
    events: ClassVar = {}

    def fit(self, X, y, sample_weight=None):
        started, released = self.events[self.max_iter]
        started.set()
        assert released.wait(TIMEOUT_SECONDS)
        assert set(get_blas_thread_counts()) == {1}
        warnings.simplefilter("ignore")
        return super().fit(X, y, sample_weight)


def test_overlapping_runs_restore_blas_threads_and_warning_filters():
    frame = make_blobs((200, 40))
    events = {max_iter: (threading.Event(), threading.Event()) for max_iter in (100, 101)}
    BlockingClassifier.events = events
    with ThreadPoolExecutor(1) as executor:
        blas_limit = executor.submit(threadpool_limits, 2, "blas").result()
    thread_counts_before = get_blas_thread_counts()
    filters_before = warnings.filters.copy()
    with blas_limit, ThreadPoolExecutor(2) as executor:
        runs = []
        for max_iter, (started, _) in events.items():
            options = {"model": BlockingClassifier(max_iter=max_iter), "folds": 2, "jobs": 1}
            runs.append(executor.submit(resample_cli.compare, frame, "y", ["none"], **options))
            assert started.wait(TIMEOUT_SECONDS)
        # The first run to start ends first, so the two are not nested.
        for run, (_, released) in zip(runs, events.values(), strict=True):
            released.set()
            assert run.result()["failed"] == []
        assert set(thread_counts_before) == {2}
        assert get_blas_thread_counts() == thread_counts_before
        assert warnings.filters == filters_before


def test_parsing_dates_on_threads_issues_no_warning_and_adds_no_filter():
    days = pd.date_range("2021-01-13", periods=240)
    frame = make_blobs((200, 40))
    datetime_formats = ["%d %b %Y", "%B %d, %Y", "%d/%m/%Y %H:%M", "%d-%b-%y", "%Y/%m/%d %I:%M %p"]
    for datetime_format in datetime_formats:
        frame[datetime_format] = days.strftime(datetime_format)
    with warnings.catch_warnings(action="error"):
        filters_before = warnings.filters.copy()
        columns = resample_cli.inspect(frame, "y", jobs=4)["columns"]
        assert warnings.filters == filters_before
    assert [column["reason"] for column in columns[3:]] == ["dates or times"] * 5


def test_filters_emptied_by_another_thread_cause_no_spurious_warning():
    frame = make_blobs((40, 20))
    with warnings.catch_warnings(record=True) as recorded, limit_model_threads():
        warnings.resetwarnings()
        RandomForestClassifier(2).fit(frame.drop(columns="y"), frame["y"])
        warnings.warn("from the model", stacklevel=1)
    assert [str(warning.message) for warning in recorded] == ["from the model"]
