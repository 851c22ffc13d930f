"""The cores and memory that this process may use. In a container, that is less than the host has."""

import ctypes
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_CONTROL_GROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def usable_cpus() -> int:
    """The cores that the process may run on, or its CPU quota rounded up if that is less."""
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([os.process_cpu_count() or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def usable_memory() -> int:
    """In bytes."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def release_free_memory() -> None:
    """Linux's allocator keeps what each thread has freed, which adds up to hundreds of megabytes over a run."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for the process's control group and each one above it that sets a limit.

    Version 2 of Linux's control groups has no controller name; version 1 has a folder for each controller.
    """
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                files = [_CONTROL_GROUPS / controller / group / name for name in names]
                words = [word for file in files if os.access(file, os.R_OK) for word in file.read_text().split()]
                if words and all(map(str.isdigit, words)):
                    yield [int(word) for word in words]
