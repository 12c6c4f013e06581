"""Stops a template that loops or grows without end."""

from collections.abc import Iterable, Iterator
from typing import Any

from tokenmill._base.errors import TokenmillError

_LARGEST_NUMBER = 10_000_000


class RunawayTemplate(TokenmillError):
    """No row is to blame, and trying every row would take for ever, so it stops the build."""


def runaway(what: str) -> RunawayTemplate:
    return RunawayTemplate(
        f"the chat template was stopped because it {what}",
        "Mend the template, or choose another with --template.",
    )


class Budget:
    """What one rendering may use. Counting work, not time, gives the same answer on any machine."""

    def __init__(self, messages: int, data_size: int) -> None:
        # Some real templates look back over all messages at each message.
        self._steps = 300_000 + 20 * messages * messages + 10 * data_size
        self._largest = 5_000_000 + 2_000 * messages + 20 * data_size
        self._written = 0

    def step(self, count: int = 1) -> None:
        self._steps -= count
        if self._steps < 0:
            raise runaway("loops without end")

    def counted(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.step()
            yield item

    def allow_size(self, size: int) -> None:
        if size > self._largest:
            raise runaway("grows without end")

    def write(self, size: int) -> None:
        self._written += size
        # A macro's output is written again by its caller.
        self.allow_size(self._written // 10)

    def allow(self, value: Any) -> Any:
        if isinstance(value, (str, list, tuple)):
            self.allow_size(len(value))
        elif isinstance(value, int):
            self.allow_size(value.bit_length() * 100)
        return value

    def allow_arguments(self, arguments: Iterable[Any]) -> None:
        """A number may be a width or a count, which would fill memory before we saw the result."""
        if any(type(value) is int and abs(value) > _LARGEST_NUMBER for value in arguments):
            raise runaway("grows without end")
