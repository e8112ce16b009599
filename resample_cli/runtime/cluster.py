"""Runs tasks on Dask. A task names its rows and files, and the worker reads their values."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

lazy import dask
lazy import distributed

from resample_cli import __version__
from resample_cli.exceptions import DataError, UsageError
from resample_cli.messages import Parameter
from resample_cli.runtime.processes import block_interrupts

CONNECT_TIMEOUT_SECONDS = 10
DASK_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1 GB",
    "logging.distributed": "critical",
}


class _OpaqueExecutor(Executor):
    """An executor that hides the arguments from Dask, which would convert their named tuples."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._executor.submit(_call_task, partial(fn, *args, **kwargs))


@contextmanager
def connect_cluster(
    address: str, worker_count: int, scratch: Path
) -> Iterator[tuple[Executor, int]]:
    """Yield an executor on the cluster at `address`, and the number of tasks that it runs at once.

    The address "local" starts `worker_count` workers here. Every worker must see `scratch`.
    """
    try:
        import_module("distributed")
    except ImportError:
        raise UsageError(
            t"{Parameter('cluster')} needs Dask. Install it with: pip install 'resample-cli[dask]' "
            t"(in a checkout: pip install '.[dask]')."
        ) from None
    logging.disable()
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(DASK_CONFIG))
        try:
            scheduler = (
                stack.enter_context(_start_local_cluster(worker_count, scratch))
                if address == "local"
                else address
            )
            if address != "local":
                _check_scheduler(address)
            client = distributed.Client(
                scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
            stack.callback(client.close)
            client.wait_for_workers(1, timeout=3 * CONNECT_TIMEOUT_SECONDS)
        except DataError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            raise DataError(
                f"Cannot use the Dask cluster at {address} ({str(error).strip()}). "
                "Check that its scheduler and a worker are running."
            ) from error
        _check_workers(client, scratch)
        try:
            executor = _OpaqueExecutor(client.get_executor(pure=False))
            yield executor, sum(client.nthreads().values())
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise DataError(
                t"The Dask cluster at {address} lost its scheduler, or repeatedly lost workers. "
                t"See its logs, or lower {Parameter('memory')} for smaller tasks."
            ) from error


@contextmanager
def _start_local_cluster(worker_count: int, scratch: Path) -> Iterator[Any]:
    """Yield a cluster of `worker_count` single-threaded workers, with their files in `scratch`."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"temporary-directory": str(scratch)}))
        with block_interrupts():
            cluster = distributed.LocalCluster(
                n_workers=worker_count,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        yield cluster


def _check_scheduler(address: str) -> None:
    """Raise `DataError` if the scheduler at `address` has another version of Dask.

    This uses no client, which would fail obscurely on such a scheduler.
    """

    async def fetch_versions() -> Any:
        security = distributed.Security().get_connection_args("client")
        async with distributed.rpc(
            address, timeout=CONNECT_TIMEOUT_SECONDS, connection_args=security
        ) as scheduler:
            return await asyncio.wait_for(scheduler.versions(), 2 * CONNECT_TIMEOUT_SECONDS)

    remote_version, local_version = (
        asyncio.run(fetch_versions())["packages"]["distributed"],
        distributed.__version__,
    )
    if remote_version != local_version:
        raise DataError(
            f"The Dask scheduler at {address} has version {remote_version}, and this machine has "
            f"{local_version}. Install the same on both: pip install distributed=={remote_version}."
        )


def _check_workers(client: Any, scratch: Path) -> None:
    """Raise `DataError` if a worker of `client` lacks this version of the package, or `scratch`."""
    for worker, version in client.run(metadata.version, "resample-cli", on_error="return").items():
        if version != __version__:
            raise DataError(f"Worker {worker} lacks resample-cli {__version__}. Install it there.")
    for worker, is_visible in client.run(os.path.isdir, str(scratch)).items():
        if not is_visible:
            raise DataError(
                t"Worker {worker} cannot see {scratch}. Set {Parameter('scratch')} to a directory "
                t"that every machine mounts at the same path."
            )


def _call_task(task: Callable[[], Any]) -> Any:
    return task()
