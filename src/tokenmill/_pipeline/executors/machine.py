"""How much of this machine we may use. A container may allow far less than the machine has."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")
# A large tokenizer in two encoders, and a few blocks.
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
    """How many worker processes memory allows, beside the one that leads them."""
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
    """Ours and those above it. A container's is the root, but that of a Slurm job is not."""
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
    """No limit is written as "max" or -1, and neither is taken for a number."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdigit()]
    except OSError:
        return []


def give_back_memory() -> None:
    """glibc keeps what one stage has freed in each thread's heap, where the next may not use it."""
    if sys.platform == "linux":
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
