"""How much of this machine we may use. A container may allow far less than the machine has."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# A large tokenizer in two encoders, and a few blocks.
_BYTES_PER_WORKER = 700 << 20


def usable_cores(cgroup: Path = _CGROUP) -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    version_1 = _numbers(cgroup / "cpu/cpu.cfs_quota_us") + _numbers(
        cgroup / "cpu/cpu.cfs_period_us"
    )
    for quota in (_numbers(cgroup / "cpu.max"), version_1):
        if len(quota) == 2:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return max(cores, 1)


def workers_that_fit(cgroup: Path = _CGROUP) -> int:
    """How many worker processes memory allows, beside the one that leads them."""
    limits = _numbers(cgroup / "memory.max") + _numbers(cgroup / "memory/memory.limit_in_bytes")
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return max(1, min(limits, default=1 << 40) // _BYTES_PER_WORKER - 1)


def _numbers(file: Path) -> list[int]:
    """No limit is written as "max" or -1, and neither is taken for a number."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdigit()]
    except OSError:
        return []
