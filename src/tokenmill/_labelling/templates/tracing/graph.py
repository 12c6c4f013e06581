"""The recorded steps: where each slot's text comes from."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from sys import getsizeof
from typing import Any, NamedTuple

# Unicode's planes 4 to 13 are unassigned. Only templates must be free of them: data is never
# part of a text that holds slots.
_FIRST_SLOT, _LAST_SLOT = 0x40000, 0xDFFFF
SLOT = re.compile(f"([{chr(_FIRST_SLOT)}-{chr(_LAST_SLOT)}])")


class Untraceable(Exception):
    """The template used data in a way that cannot be followed."""


class Field(NamedTuple):
    """One value of a chat, such as the content of its third message."""

    # The message's number, or -1 for what has no fixed place: tools, system text, arguments.
    turn: int
    kind: str
    key: Hashable


@dataclass(frozen=True, eq=False, slots=True)
class Operation:
    run: Callable[..., Any]
    # The result's type depends on the arguments' types alone, so it needs no guard.
    typed: bool = False
    # The result holds all the words of the first argument.
    keeps_text: bool = False
    # No text of a later argument reaches the result.
    first_only: bool = False


@dataclass(eq=False, slots=True)
class Node:
    """A field, a constant, or an operation on other nodes."""

    operation: Operation | None = None
    arguments: tuple["Node", ...] = ()
    field: Field | None = None
    constant: Any = None
    # The fields, and the template's own strings, that may be part of the value.
    fields: frozenset[Field] = frozenset()
    literals: frozenset[str] = frozenset()
    # The latest turn among the fields.
    turn: int = -1
    slot: str = ""
    # The core, where that is another node. Naming itself would keep a node from being freed.
    inner: "Node | None" = None

    @property
    def core(self) -> "Node":
        """This value before it was trimmed, quoted or the like."""
        return self.inner or self


class Graph:
    """Gives equal steps the same node and slot, so that renderings can be compared as strings."""

    def __init__(self) -> None:
        self._nodes: dict[Hashable, Node] = {}
        self.by_slot: dict[str, Node] = {}
        self._extra_size = 0

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return 700 * len(self._nodes) + self._extra_size

    def field(self, field: Field) -> Node:
        if field not in self._nodes:
            self._nodes[field] = Node(field=field, fields=frozenset([field]), turn=field.turn)
        return self._nodes[field]

    def constant(self, value: Hashable) -> Node:
        key = (type(value), value)
        if key not in self._nodes:
            literals = frozenset([value] if isinstance(value, str) else [])
            self._nodes[key] = Node(constant=value, literals=literals)
            self._extra_size += getsizeof(value)
        return self._nodes[key]

    def step(self, operation: Operation, arguments: tuple[Node, ...]) -> Node:
        key = (operation, arguments)
        node = self._nodes.get(key)
        if node is None:
            sources = arguments[:1] if operation.first_only else arguments
            node = self._nodes[key] = Node(
                operation,
                arguments,
                fields=frozenset().union(*(node.fields for node in sources)),
                literals=frozenset().union(*(node.literals for node in sources)),
                turn=max((node.turn for node in sources), default=-1),
                inner=arguments[0].core if operation.keeps_text and arguments[0].fields else None,
            )
            self._extra_size += sum(map(getsizeof, (arguments, node.fields, node.literals)))
        return node

    def slot(self, node: Node) -> str:
        if not node.slot:
            if _FIRST_SLOT + len(self.by_slot) > _LAST_SLOT:
                raise Untraceable("it cuts the data into too many pieces")
            node.slot = chr(_FIRST_SLOT + len(self.by_slot))
            self.by_slot[node.slot] = node
        return node.slot

    def pieces(self, text: str) -> list[Node]:
        """A text with slots, as constants and the slots' nodes."""
        return [self.by_slot.get(part) or self.constant(part) for part in SLOT.split(text) if part]
