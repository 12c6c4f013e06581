"""How much of this machine we may use. A container or a job may allow far less than it has.

`loky.cpu_count()` reads only the root cgroup, so it misses the limits of a Slurm job or a systemd
unit. It also knows nothing of memory, and importing it would slow every build's start.
"""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")
# Enough for a large tokenizer and a few blocks.
_BYTES_PER_WORKER = 700 << 20


def usable_cores(cgroup: Path = _CGROUP, own: Path = _OWN_GROUPS) -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for group in _groups(cgroup, own, "cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        for quota in (_numbers(group / "cpu.max"), version_1):
            if len(quota) == 2:
                cores = min(cores, math.ceil(quota[0] / quota[1]))
    return max(cores, 1)


def workers_that_fit(cgroup: Path = _CGROUP, own: Path = _OWN_GROUPS) -> int:
    """How many worker processes fit in memory, beside the main process."""
    limits = [
        limit
        for group in _groups(cgroup, own, "memory")
        for name in ("memory.max", "memory.limit_in_bytes")
        for limit in _numbers(group / name)
    ]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return max(1, min(limits, default=1 << 40) // _BYTES_PER_WORKER - 1)


def _groups(cgroup: Path, own: Path, controller: str) -> set[Path]:
    """This process's cgroup and all its parents. A limit may be set on any of them."""
    groups = {cgroup, cgroup / controller}
    with suppress(OSError):
        for line in own.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            # Version 2 has one tree, whose line names no controller.
            if not controllers or controller in controllers.split(","):
                tree, path = cgroup / (controllers and controller), Path(name.lstrip("/"))
                groups |= {tree / part for part in (path, *path.parents)}
    return groups


def _numbers(file: Path) -> list[int]:
    """The numbers in a cgroup file. "max" and -1 mean that there is no limit, and are skipped."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdigit()]
    except OSError:
        return []


def give_back_memory() -> None:
    """Return freed memory to the system. glibc would keep it in the heap of each thread."""
    if sys.platform == "linux":
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
