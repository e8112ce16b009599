"""Worker processes, for work that holds the GIL. They are reused from one run to the next."""

import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import resource_tracker
from typing import Any

lazy from joblib.externals.loky import get_reusable_executor
lazy from joblib.externals.loky.backend import resource_tracker as loky_tracker

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter

IDLE_TIMEOUT_SECONDS = 60
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)

_started_pools: set[Any] = set()


@contextmanager
def open_worker_processes(worker_count: int, libraries: Sequence[str]) -> Iterator[Executor]:
    """Yield an executor of `worker_count` processes, which begin at once to import `libraries`."""
    loky_tracker.ensure_running()  # as for the other tracker, below
    with block_interrupts():
        # With other arguments the workers are started anew, so they always have our import path.
        pool = get_reusable_executor(
            worker_count,
            timeout=IDLE_TIMEOUT_SECONDS,
            initializer=_initialize_worker,
            initargs=(sys.path[:], os.getcwd()),
            env=SINGLE_THREAD_ENVIRONMENT,
        )
        _started_pools.add(pool)
        for _ in range(worker_count):
            pool.submit(_import_libraries, libraries)
    try:
        yield pool
    except BaseException as error:
        stop_workers()  # or they would finish tasks that nobody waits for
        if isinstance(error, BrokenExecutor):
            raise DataError(
                t"A worker process died, perhaps for lack of memory. Lower {Parameter('jobs')}: "
                t"with 1, the model is fitted in this process."
            ) from error
        raise


def stop_workers() -> None:
    """Kill every worker process that this module has started."""
    while _started_pools:
        _started_pools.pop().shutdown(kill_workers=True)


@contextmanager
def block_interrupts() -> Iterator[None]:
    """Block SIGINT inside this block, so that the child processes started there never receive it.

    Ctrl-C goes to the whole process group, and the parent must be the one that stops its children.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # it would lift the mask when it starts
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _initialize_worker(import_path: list[str], working_directory: str) -> None:
    sys.path[:] = import_path
    os.chdir(working_directory)
    warnings.simplefilter("ignore")  # the libraries' own


def _import_libraries(libraries: Sequence[str]) -> None:
    for name in libraries:
        import_module(name)
