"""The CPU and memory limits of the machine, and of the container, job or shell that we run in."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
lazy import resource

from resample_cli.exceptions import UsageError
from resample_cli.messages import Parameter

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
MIN_MEMORY_BYTES = 10_000
FALLBACK_MEMORY_BYTES = 8 * 10**9  # where the system does not tell, as on Windows


def count_usable_cores() -> int:
    """Return the number of cores that the CPU affinity and any cgroup quota allow."""
    counts = [os.process_cpu_count() or 1]
    for file_names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
        counts += [
            math.ceil(quota / period) for quota, period in _iter_cgroup_limits("cpu", file_names)
        ]
    return min(counts)


def get_default_memory() -> int:
    """Return half of the memory allowed, which leaves room for the page cache."""
    limits = [FALLBACK_MEMORY_BYTES]
    if hasattr(os, "sysconf"):
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += [limit for (limit,) in _iter_cgroup_limits("memory", [name])]
    if address_space := get_address_space_limit():
        limits.append(address_space // 2)  # libraries and threads reserve the other half
    return min(limits) // 2


def get_address_space_limit() -> int | None:
    """Return the bytes of address space that `ulimit -v` allows, or None if there is no limit."""
    with suppress(ImportError):
        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            return limit
    return None


def _iter_cgroup_limits(controller: str, file_names: list[str]) -> Iterator[list[int]]:
    """Yield the numbers in `file_names` for each of our cgroups that limits `controller`."""
    for directory in _iter_cgroup_directories(controller):
        with suppress(OSError, ValueError):  # absent, or the word "max"
            numbers = [
                int(word) for name in file_names for word in (directory / name).read_text().split()
            ]
            if min(numbers) > 0:
                yield numbers


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directory of this process's cgroup for `controller`, and those of its ancestors."""
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (
                    CGROUP_ROOT / controllers / ancestor for ancestor in (group, *group.parents)
                )


def format_byte_size(size: float) -> str:
    """Return `size`, a number of bytes, in the largest decimal unit that suits it."""
    for unit in ("bytes", "KB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:,.0f} TB"


def check_memory(size: int) -> None:
    """Raise `UsageError` if the memory limit `size`, in bytes, is too small to be meant."""
    if size < MIN_MEMORY_BYTES:
        raise UsageError(
            t"{Parameter('memory', size)} is below the minimum of "
            t"{format_byte_size(MIN_MEMORY_BYTES)}. Raise it: a number without a unit counts bytes."
        )
