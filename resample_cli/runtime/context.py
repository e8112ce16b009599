"""The execution context of a run: its limits, its store, its workers and its warnings.

Code gets it from `get_context()`. A task that `map` or `map_kernel` starts has a context of its
own, which has the run's limits, runs nested tasks serially, and stores its results in memory. A
task's warnings are issued when its result is taken, so they come in the order of the tasks.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import pyarrow as pa

from resample_cli.exceptions import DataError, ResampleError
from resample_cli.messages import Parameter
from resample_cli.runtime import machine
from resample_cli.runtime.budget import INDEX_BYTES, MATRIX_CELL_BYTES, MemoryBudget
from resample_cli.runtime.store import SpillStore
from resample_cli.runtime.warnings import RunWarning, collect_warnings, issue_warning
lazy from resample_cli.runtime.cluster import connect_cluster


@dataclass
class StageProgress:
    """The progress of the current stage of a run, as a progress bar shows it."""

    label: str = "Starting"
    done: int = 0
    total: int | None = None
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float | None:
        if not (self.done and self.total):
            return None
        return (time.monotonic() - self.started) * (self.total - self.done) / self.done


@dataclass(frozen=True)
class TaskFailure:
    """The exception that a task raised, returned in place of its result."""

    error: Exception

    @property
    def may_be_import_race(self) -> bool:
        """Whether the task deserves one more attempt, with no other task running.

        A library that imports a module late exposes it half-initialized to the other threads, and
        no list could name every such import.
        """
        return not isinstance(self.error, ResampleError | MemoryError)


@dataclass
class ExecutionContext:
    """The resources of a run. Without executors, every task runs serially in the caller."""

    budget: MemoryBudget
    thread_count: int = 1
    store: SpillStore = field(default_factory=lambda: SpillStore(math.inf))
    threads: Executor | None = None
    cluster: Executor | None = None
    cluster_thread_count: int = 0
    progress: StageProgress = field(default_factory=StageProgress)
    max_output_rows: float = math.inf
    warnings: list[RunWarning] = field(default_factory=list)

    @property
    def worker_count(self) -> int:
        return self.cluster_thread_count or self.thread_count

    def start_stage(self, label: str) -> None:
        """Begin the stage of the run that the progress bar calls `label`."""
        self.progress = StageProgress(label)
        if self.store.has_spilled:  # Arrow would hold on to what the last stage freed
            pa.default_memory_pool().release_unused()

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], item_bytes: int = 1
    ) -> Iterator[Result]:
        """Return `function` of each of `items`, in order, computed on the threads.

        As many items are in flight as the budget allows for items of `item_bytes`.
        """
        if isinstance(items, Sized) and len(items) == 1:  # a thread would only add its own delay
            return map(function, items)
        max_in_flight = min(
            2 * self.thread_count, max(1, self.budget.in_flight_bytes // item_bytes)
        )
        return self._iter_results(self.threads, function, items, max_in_flight)

    def map_kernel[Item, Result](
        self, kernel: Callable[[Item], Result], tasks: Iterable[Item]
    ) -> Iterator[Result]:
        """Return `kernel` of each of `tasks`, in order, computed on the cluster or else the
        threads.
        """
        return self._iter_results(
            self.cluster or self.threads, kernel, tasks, 3 * self.worker_count
        )

    def map_fits[Item, Result](
        self, function: Callable[[Item], Result], tasks: Iterable[Item], processes: Executor | None
    ) -> Iterator[Result | TaskFailure]:
        """Return `function` of each of `tasks`, computed on the cluster, `processes` or the
        threads.

        A task that raises gives a `TaskFailure`, and does not stop the others.
        """
        executor = self.cluster or processes or self.threads
        return self._iter_outcomes(executor, function, tasks, 2 * self.worker_count)

    @contextmanager
    def open_nested_context(self) -> Iterator[ExecutionContext]:
        """Enter a context for part of the run, whose progress is hidden and whose store ends with
        it.
        """
        inner = replace(self, store=self.store.create_sibling(), progress=StageProgress())
        token = _active_context.set(inner)
        try:
            yield inner
        finally:
            _active_context.reset(token)
            inner.store.close()

    def call_in_thread[Result](self, function: Callable[[], Result]) -> Result:
        """Return `function()`, computed off the main thread so that signals are still handled."""
        return next(self._iter_results(self.threads, lambda call: call(), [function], 1))

    def check_output_size(self, row_count: int, feature_count: int) -> None:
        """Raise `DataError` if `row_count` rows of `feature_count` would not fit in memory or on
        disk.
        """
        advice = t"Request fewer rows with {Parameter('ratio')} or {Parameter('count')}"
        if row_count * INDEX_BYTES > max(self.budget.total_bytes, 2**29):
            raise DataError(
                t"{row_count:,} rows would need "
                t"{machine.format_byte_size(row_count * INDEX_BYTES)} of memory. {advice}, or "
                t"raise {Parameter('memory')}."
            )
        value_bytes = row_count * feature_count * 8
        exceeds_scratch = (
            value_bytes > self.budget.resident_bytes
            and value_bytes > self.store.get_free_disk_bytes()
        )
        if exceeds_scratch or row_count > self.max_output_rows:
            raise DataError(
                t"{row_count:,} rows would not fit on the disk. {advice}, or free space."
            )

    def check_matrix_size(self, row_count: int, class_count: int, purpose: str) -> None:
        """Raise `DataError` if the matrix of `row_count` by `class_count` for `purpose` is too
        large.

        Such a matrix cannot be spilled to disk.
        """
        if (size := MATRIX_CELL_BYTES * row_count * class_count) > max(
            self.budget.total_bytes, 2**29
        ):
            raise DataError(
                t"{purpose} needs {machine.format_byte_size(size)} for {row_count:,} rows of "
                t"{class_count:,} classes. Raise {Parameter('memory')}, or run it on a part of the "
                t"rows."
            )

    def _iter_results[Item, Result](
        self,
        executor: Executor | None,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        max_in_flight: int,
    ) -> Iterator[Result]:
        """Yield the results of `_iter_outcomes`, and raise the first failure."""
        for outcome in self._iter_outcomes(executor, function, items, max_in_flight):
            if isinstance(outcome, TaskFailure):
                raise outcome.error
            yield outcome

    def _iter_outcomes[Item, Result](
        self,
        executor: Executor | None,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        max_in_flight: int,
    ) -> Iterator[Result | TaskFailure]:
        """Yield `function` of each of `items` or its failure, in order, with `max_in_flight`
        pending.
        """
        total = len(items) if isinstance(items, Sized) else None
        progress = self.progress = StageProgress(self.progress.label, total=total)
        if executor is None:
            yield from (_call_catching(function, item) for item in items)
            return
        task = partial(_run_task, self.budget, self.max_output_rows, function)
        pending: deque[tuple[Item, Future[tuple[Result | TaskFailure, list[RunWarning]]]]] = deque()

        def take_oldest_outcome() -> Result | TaskFailure:
            item, future = pending.popleft()
            outcome, warnings = future.result()
            if isinstance(outcome, TaskFailure) and outcome.may_be_import_race:
                wait([other for _, other in pending])
                outcome, warnings = executor.submit(task, item).result()
            for warning in warnings:
                issue_warning(*warning)
            progress.done += 1
            return outcome

        for item in items:
            pending.append((item, executor.submit(task, item)))
            if len(pending) >= max_in_flight:
                yield take_oldest_outcome()
        while pending:
            yield take_oldest_outcome()


_active_context: ContextVar[ExecutionContext] = ContextVar("context")


def get_context() -> ExecutionContext:
    """Return the context of this run or task or, outside both, a serial one in memory."""
    return _active_context.get(None) or ExecutionContext(_get_default_budget())


@cache
def _get_default_budget() -> MemoryBudget:
    return MemoryBudget(machine.get_default_memory())


def compute_block_width(row_count: int) -> int:
    """Return how many columns of `row_count` rows are processed as one matrix."""
    return max(get_context().budget.column_block_cells // max(row_count, 1), 1)


def _run_task[Item, Result](
    budget: MemoryBudget,
    max_output_rows: float,
    function: Callable[[Item], Result],
    item: Item,
) -> tuple[Result | TaskFailure, list[RunWarning]]:
    """Return the outcome of `function(item)` and its warnings, in a serial context with these
    limits.
    """
    token = _active_context.set(ExecutionContext(budget, max_output_rows=max_output_rows))
    try:
        with collect_warnings() as warnings:
            return _call_catching(function, item), warnings
    finally:
        _active_context.reset(token)


def _call_catching[Item, Result](
    function: Callable[[Item], Result], item: Item
) -> Result | TaskFailure:
    try:
        return function(item)
    except Exception as error:  # a model of the user's may raise anything
        return TaskFailure(error)


@contextmanager
def open_context(
    jobs: int | None = None,
    memory: int | None = None,
    scratch: Path | None = None,
    cluster: str | None = None,
    spill: bool = True,
) -> Iterator[ExecutionContext]:
    """Enter the context of a run on `jobs` threads, with a limit of `memory` bytes.

    With `spill`, data beyond the limit goes to the directory `scratch`. `cluster` is the address of
    a Dask scheduler, or "local". None selects a default that suits the machine.
    """
    thread_count = jobs or machine.count_usable_cores()
    budget = MemoryBudget(memory or machine.get_default_memory())
    with ExitStack() as stack:
        store = SpillStore(0 if cluster else budget.resident_bytes if spill else math.inf, scratch)
        stack.callback(store.close)
        threads = ThreadPoolExecutor(thread_count)
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        context = ExecutionContext(budget, thread_count, store, threads)
        context.warnings = stack.enter_context(collect_warnings())
        if cluster:
            context.cluster, context.cluster_thread_count = stack.enter_context(
                connect_cluster(cluster, thread_count, store.get_directory())
            )
        stack.callback(_active_context.reset, _active_context.set(context))
        yield context
