"""Runs a trace's steps on many chats at once, one step at a time."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

from tokenmill._templates.tracing.graph import Field, Node
from tokenmill._templates.tracing.trace import Guards

_FAILED = object()


class Columns:
    """Chats of one shape. `values` has each row's values, in the order that `places` gives."""

    def __init__(
        self, rows: list[int], values: Mapping[int, list[Any]], places: Mapping[Field, int]
    ) -> None:
        self.rows = rows
        self._values = values
        self._places = places
        self._known: dict[Node, list[Any]] = {}

    def __getitem__(self, node: Node) -> list[Any]:
        if node not in self._known:
            self._known[node] = self._compute(node)
        return self._known[node]

    def values_of(self, position: int) -> list[Any]:
        return self._values[self.rows[position]]

    def _compute(self, node: Node) -> list[Any]:
        if node.field is not None:
            place, values = self._places[node.field], self._values
            return [values[row][place] for row in self.rows]
        if node.operation is None:
            return [node.constant] * len(self.rows)
        if not node.arguments:
            return [node.operation.run() for _ in self.rows]
        arguments = [self[argument] for argument in node.arguments]
        try:
            return list(map(node.operation.run, *arguments))
        except Exception:
            return [_attempt(node, values) for values in zip(*arguments, strict=True)]

    def keep_passing(self, guards: Guards) -> list[int]:
        """Keep the rows that pass every guard, and return the others."""
        failing: list[int] = []
        for node, expected in guards.items():
            column = self[node]
            if column.count(expected) == len(column):
                continue
            passes = [value == expected for value in column]
            failing += [row for row, passed in zip(self.rows, passes, strict=True) if not passed]
            self.rows = list(compress(self.rows, passes))
            if not self.rows:
                break
            self._known = {key: list(compress(known, passes)) for key, known in self._known.items()}
        return failing


def _attempt(node: Node, arguments: tuple[Any, ...]) -> Any:
    """A step that fails for one row passes no guard, so the template judges that row itself."""
    assert node.operation is not None
    try:
        return node.operation.run(*arguments)
    except Exception:
        return _FAILED
