"""How much of this machine's memory we may use. A container may allow far less than it has."""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# A worker holds a large tokenizer and a few blocks.
_BYTES_PER_WORKER = 700 << 20


def workers_that_fit(limit_file: Path = _CONTAINER_LIMIT) -> int:
    """Return how many worker processes fit in memory, beside the main process."""
    memory = 1 << 40
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    # The file holds "max" if there is no limit.
    with suppress(OSError, ValueError):
        memory = min(memory, int(limit_file.read_text()))
    return max(1, memory // _BYTES_PER_WORKER - 1)


def collect_garbage_rarely() -> None:
    """Parsed rows hold no reference cycles, and looking for them would cost a tenth of a build."""
    gc.set_threshold(200_000, 20, 20)


def give_back_memory() -> None:
    """Return freed memory to the system. glibc would keep it in the heap of each thread."""
    if sys.platform == "linux":
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
