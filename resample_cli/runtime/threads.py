"""Limits BLAS and OpenMP to one thread inside our tasks, and restores the process afterwards."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import lru_cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

SPURIOUS_WARNING = "`sklearn.utils.parallel.delayed` should be used with"


class SharedSetting:
    """A process-wide setting that its first user applies, and its last user undoes."""

    def __init__(self, apply_setting: Callable[[], AbstractContextManager[Any]]) -> None:
        self._apply_setting, self._exit_stack = apply_setting, ExitStack()
        self._user_count, self._lock = 0, threading.Lock()

    @contextmanager
    def acquire(self) -> Iterator[None]:
        """Keep the setting applied inside this block."""
        with self._lock:
            if not self._user_count:
                self._exit_stack.enter_context(self._apply_setting())
            self._user_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._user_count -= 1
                if not self._user_count:
                    self._exit_stack.close()


@contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread inside this block.

    A dedicated thread sets the limit, since only the thread that sets it can lift it.
    """
    with ThreadPoolExecutor(1) as owner:
        limit = ExitStack()
        owner.submit(
            lambda: limit.enter_context(_select_thread_pools("blas").limit(limits=1))
        ).result()
        try:
            yield
        finally:
            owner.submit(limit.close).result()


@contextmanager
def _guard_warning_filters() -> Iterator[None]:
    """Restore the warning filters after this block, and drop a spurious warning inside it.

    scikit-learn clears the filters for a moment inside each call. On several threads it can leave
    them changed, or find them empty and then warn for every tree. No filter could suppress that
    warning, so it is dropped where it would be shown.
    """
    with warnings.catch_warnings():
        show_warning = warnings.showwarning

        def show_unless_spurious(message: Warning | str, *details: Any) -> None:
            if not str(message).startswith(SPURIOUS_WARNING):
                show_warning(message, *details)

        warnings.showwarning = show_unless_spurious  # type: ignore[assignment]
        yield


single_threaded_blas = SharedSetting(_limit_blas_threads)
_saved_warning_filters = SharedSetting(_guard_warning_filters)


@contextmanager
def limit_model_threads(may_use_pandas: bool = False) -> Iterator[None]:
    """Limit OpenMP to one thread around a call of a model. The limit holds for this thread only.

    With `may_use_pandas`, pandas is imported first. scikit-learn imports it on meeting a
    categorical feature, and fails in any thread that looks for pandas meanwhile; importing it here
    makes each thread wait instead.
    """
    if may_use_pandas:
        import_module("pandas")
    with _saved_warning_filters.acquire(), _select_thread_pools("openmp").limit(limits=1):
        yield


def _select_thread_pools(user_api: str) -> ThreadpoolController:
    return _find_thread_pools(len(sys.modules)).select(user_api=user_api)


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """Return a controller of the loaded libraries, cached while `module_count` stays the same.

    The search for libraries is slow, and only an import can load a new one.
    """
    return ThreadpoolController()
