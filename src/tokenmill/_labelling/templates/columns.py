"""Runs a trace's steps on many chats at once, one step at a time."""

from collections.abc import Callable, Iterable, Mapping
from itertools import compress
from typing import Any

from tokenmill._labelling.templates.tracing.graph import Field, Node
from tokenmill._labelling.templates.tracing.trace import Guards


class Columns:
    """Chats of one shape. `values` has each row's values, in the order that `places` gives."""

    def __init__(
        self, rows: list[int], values: Mapping[int, list[Any]], places: Mapping[Field, int]
    ) -> None:
        self.rows = rows
        self._values = values
        self._places = places
        self._known: dict[Node, list[Any]] = {}
        # The rows for which a step raised. The template must judge those itself.
        self._failed: set[int] = set()

    def __getitem__(self, node: Node) -> list[Any]:
        column = self._known.get(node)
        if column is None:
            column = self._known[node] = self._compute(node)
        return column

    def take_as_known(self, columns: Mapping[Node, list[Any]]) -> None:
        self._known.update(columns)

    def values_of(self, position: int) -> list[Any]:
        return self._values[self.rows[position]]

    def keep_fitting(self, guards: Guards, steps: Iterable[Node]) -> list[int]:
        """Keep the rows that pass every guard and can take every step, and return the others."""
        others: list[int] = []
        for node, expected in guards.items():
            column = self[node]
            if column.count(expected) < len(column):
                others += self._keep([value == expected for value in column])
                if not self.rows:
                    return others
        for node in steps:
            self[node]
        if self._failed:
            others += self._keep([row not in self._failed for row in self.rows])
        return others

    def _keep(self, passes: list[bool]) -> list[int]:
        others = [row for row, passed in zip(self.rows, passes, strict=True) if not passed]
        self.rows = list(compress(self.rows, passes))
        self._known = {node: list(compress(known, passes)) for node, known in self._known.items()}
        return others

    def _compute(self, node: Node) -> list[Any]:
        if node.field is not None:
            place, values = self._places[node.field], self._values
            return [values[row][place] for row in self.rows]
        if node.operation is None:
            return [node.constant] * len(self.rows)
        run = node.operation.run
        if not node.arguments:
            return [run() for _ in self.rows]
        arguments = list(map(self.__getitem__, node.arguments))
        try:
            return list(map(run, *arguments))
        except Exception:
            return [self._attempt(run, *given) for given in zip(self.rows, *arguments, strict=True)]

    def _attempt(self, run: Callable[..., Any], row: int, *arguments: Any) -> Any:
        try:
            return run(*arguments)
        except Exception:
            self._failed.add(row)
            return None
