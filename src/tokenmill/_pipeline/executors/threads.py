"""Workers that share this process, for work that mostly releases the GIL."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from tokenmill._pipeline.executors.executor import Executor, State


@contextmanager
def in_threads(state: State, workers: int) -> Iterator[Executor[State]]:
    if workers == 1:
        yield Executor(lambda function, task: _done(function, state, task), 1)
        return
    pool = ThreadPoolExecutor(workers, "tokenmill")
    try:
        yield Executor(lambda function, task: pool.submit(function, state, task), 4 * workers)
    finally:
        pool.shutdown(cancel_futures=True)


def _done(function: Callable[[State, Any], Any], state: State, task: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(function(state, task))
    return future
