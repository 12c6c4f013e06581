"""What every executor offers: a `map` that keeps the order, and runs only a few tasks ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

State = TypeVar("State")
Task = TypeVar("Task")
Result = TypeVar("Result")

# While one long task runs, the results of this many rounds of later ones may wait for it.
_ROUNDS_AHEAD = 32


@dataclass(frozen=True, slots=True)
class Executor(Generic[State]):
    # Starts `function(state, task)` somewhere.
    submit: Callable[[Callable[[State, Any], Any], Any], Future[Any]]
    most_under_way: int
    cores: int = 1
    kind: Literal["threads", "processes", "ray"] = "threads"

    def map(
        self, function: Callable[[State, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """Errors also come in order, so any number of workers reports the same one."""
        in_order: deque[Future[Result]] = deque()
        under_way: set[Future[Result]] = set()
        remaining, most = iter(tasks), self.most_under_way
        failure = None
        while True:
            try:
                while (
                    not failure and len(under_way) < most and len(in_order) < _ROUNDS_AHEAD * most
                ):
                    in_order.append(self.submit(function, next(remaining)))
                    under_way.add(in_order[-1])
            except Exception as error:
                failure = error
            if not in_order:
                break
            if in_order[0].done():
                under_way.discard(in_order[0])
                yield in_order.popleft().result()
            else:
                under_way = wait({*under_way, in_order[0]}, return_when=FIRST_COMPLETED).not_done
        if not isinstance(failure, StopIteration):
            raise failure or AssertionError
