"""Workers in fresh interpreters.

Forking after a native thread pool has started can deadlock, and `spawn` would run an unguarded
script again. loky does neither.
"""

import os
import pickle
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from threading import Thread
from typing import Any

from tokenmill._base.errors import Interrupted
from tokenmill._pipeline.executors.executor import Executor, State
from tokenmill._pipeline.executors.machine import collect_garbage_rarely

_ONE_THREAD = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
)


@contextmanager
def in_processes(
    make_state: Callable[[], State], workers: int, folder: Path
) -> Iterator[Executor[State]]:
    """Each worker calls `make_state` once."""
    from loky import ProcessPoolExecutor

    # Pass the job in a file, so that all workers can read it at once.
    file = folder / "job.pickle"
    file.write_bytes(pickle.dumps(make_state))
    pool = ProcessPoolExecutor(
        workers, initializer=_start, initargs=(os.getpid(),), env=dict.fromkeys(_ONE_THREAD, "1")
    )
    try:
        yield Executor(partial(pool.submit, _run, file), 3 * workers, workers, "processes")
    except BrokenExecutor:
        raise Interrupted(
            "a worker process was killed, perhaps for lack of memory",
            "Run the same command, which resumes. If it happens again, use fewer --workers.",
        ) from None
    finally:
        pool.shutdown(kill_workers=True)


def _start(parent: int) -> None:
    # Ctrl-C reaches the whole process group, and only the parent should answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_garbage_rarely()
    Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


@cache
def _state(file: Path) -> Any:
    return pickle.loads(file.read_bytes())()


def _run(file: Path, function: Callable[[Any, Any], Any], task: Any) -> Any:
    return function(_state(file), task)
