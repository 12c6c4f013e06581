"""What every executor offers: a `map` that keeps the order, and runs only a few tasks ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

State = TypeVar("State")
Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Executor(Generic[State]):
    # Starts `function(state, task)` somewhere.
    submit: Callable[[Callable[[State, Any], Any], Any], Future[Any]]
    most_under_way: int
    # Whether the workers are on other machines, so that data should not pass through this one.
    is_cluster: bool = False

    def map(
        self, function: Callable[[State, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """Errors also come in order, so any number of workers reports the same one."""
        under_way: deque[Future[Result]] = deque()
        remaining = iter(tasks)
        failure = None
        while True:
            try:
                while not failure and len(under_way) < self.most_under_way:
                    under_way.append(self.submit(function, next(remaining)))
            except Exception as error:
                failure = error
            if not under_way:
                break
            yield under_way.popleft().result()
        if not isinstance(failure, StopIteration):
            raise failure or AssertionError
