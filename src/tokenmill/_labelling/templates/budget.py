"""Stops a template that loops or grows without end."""

from collections.abc import Iterable, Iterator, Sized
from operator import length_hint
from typing import Any

from tokenmill._base.errors import TokenmillError

_LARGEST_WIDTH = 10_000_000


class RunawayTemplate(TokenmillError):
    """Stops the whole build: no row is to blame, and trying every row would take too long."""


def runaway(what: str) -> RunawayTemplate:
    return RunawayTemplate(
        f"the chat template was stopped because it {what}",
        "Mend the template, or choose another with --template.",
    )


class Budget:
    """What one rendering may use. It counts work, not time, so every machine agrees.

    `size` is the number of characters in the chat and the template.
    """

    def __init__(self, messages: int, size: int) -> None:
        # Some real templates look back over all messages at each message.
        self._steps = 300_000 + 20 * messages * messages + 10 * size
        self._largest = 5_000_000 + 2_000 * messages + 20 * size

    def step(self) -> None:
        self._steps -= 1
        if self._steps < 0:
            raise runaway("loops without end")

    def counted(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.step()
            yield item

    def check_size(self, size: int) -> None:
        if size > self._largest:
            raise runaway("grows without end")

    def checked(self, value: Any) -> Any:
        if isinstance(value, str | list | tuple):
            self.check_size(len(value))
        elif isinstance(value, int):
            self.check_size(value.bit_length() * 100)
        return value

    def check_arithmetic(self, sign: str, left: Any, right: Any) -> None:
        """Refuse a result that would fill memory before it could be measured."""
        if sign == "**" and isinstance(left, int) and isinstance(right, int):
            self.check_size(left.bit_length() * right * 100)
        for items, times in ((left, right), (right, left)):
            if sign == "*" and isinstance(items, str | list | tuple) and isinstance(times, int):
                self.check_size(len(items) * times)

    def check_call(self, name: str, subject: Any, arguments: list[Any]) -> None:
        """The same for a filter or a string's method, whose numbers may be widths or counts."""
        if any(type(value) is int and abs(value) > _LARGEST_WIDTH for value in arguments):
            raise runaway("grows without end")
        if (
            name == "replace"
            and [isinstance(a, str) for a in (subject, *arguments[:2])] == [True] * 3
        ):
            self.check_size(subject.count(arguments[0]) * len(arguments[1]))
        elif name == "join" and isinstance(subject, Sized) and arguments:
            self.check_size(len(subject) * length_hint(arguments[0]))
