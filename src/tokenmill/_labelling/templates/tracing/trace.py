"""One chat's run through a template: real values on one side, slots and guards on the other."""

import operator
from collections.abc import Hashable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from typing import Any, NoReturn

from jinja2 import Undefined
from markupsafe import Markup

from tokenmill._labelling.templates.tracing.budget import Budget
from tokenmill._labelling.templates.tracing.graph import (
    SLOT,
    Field,
    Graph,
    Node,
    Operation,
    Untraceable,
)

Guards = dict[Node, Any]

# The trace of the rendering that is under way.
TRACE: ContextVar["Trace"] = ContextVar("trace")

_SEQUENCES: tuple[type[Any], ...] = (
    list,
    tuple,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)

JOIN = Operation(lambda *texts: "".join(texts), typed=True)
TO_TEXT = Operation(str, typed=True, keeps_text=True)
_MARKUP = Operation(Markup, typed=True, keeps_text=True)
_PLAIN_TEXT = Operation(str.__str__, typed=True, keeps_text=True)
_TYPE = Operation(type, typed=True)
_TRUTH = Operation(bool, typed=True)
_LENGTH = Operation(len, typed=True)
_EQUAL = Operation(operator.eq, typed=True)
_NEGATE = Operation(operator.neg, typed=True)
_AS_LIST = Operation(list, typed=True, keeps_text=True)
_AT = Operation(operator.getitem, first_only=True)
_LIST = Operation(lambda *items: list(items), typed=True)
_TUPLE = Operation(lambda *items: items, typed=True)
DICT = Operation(lambda *items: dict(zip(items[::2], items[1::2], strict=True)), typed=True)


class Opaque:
    """Data that is not text (tools, arguments, a number) as the template holds it."""

    __slots__ = ("_items", "_trace", "node", "value")

    def __init__(self, trace: "Trace", node: Node, value: Any) -> None:
        self._trace = trace
        self.node = node
        self.value = value
        self._items: list[Any] | None = None

    def __bool__(self) -> bool:
        return bool(self._trace.observe(_TRUTH, self))

    def __len__(self) -> int:
        return int(self._trace.observe(_LENGTH, self))

    def __iter__(self) -> Iterator[Any]:
        if self._items is None:
            items = self._trace.apply(_AS_LIST, self)
            self._items = [self._trace.apply(_AT, items, at) for at in range(len(items))]
        return iter(self._items)

    def __index__(self) -> int:
        return operator.index(self._trace.pin(self))

    def __neg__(self) -> Any:
        return self._trace.apply(_NEGATE, self)

    def __str__(self) -> str:
        return str(self._trace.apply(TO_TEXT, self))

    def _refuse(self, *_: object) -> NoReturn:
        raise Untraceable("it handles tools or arguments in an unusual way")

    __eq__ = __hash__ = __repr__ = _refuse


def holds_data(value: Any) -> bool:
    if isinstance(value, str):
        return not value.isascii() and SLOT.search(value) is not None
    if type(value) is dict:
        return any(map(holds_data, value.values()))
    if isinstance(value, _SEQUENCES):
        return any(map(holds_data, value))
    return type(value) is Opaque


def is_data(value: Any) -> bool:
    """Whether the value is itself data, and not a list or dict that merely holds some."""
    return type(value) is Opaque or (isinstance(value, str) and holds_data(value))


@cache
def with_keywords(operation: Operation, names: tuple[str, ...]) -> Operation:
    """The same operation, taking its keyword arguments last, by position."""
    count = len(names)

    def run(*arguments: Any) -> Any:
        keywords = dict(zip(names, arguments[-count:], strict=True))
        return operation.run(*arguments[:-count], **keywords)

    return replace(operation, run=run) if names else operation


class Trace:
    def __init__(self, graph: Graph, fields: Mapping[Field, Any]) -> None:
        self.graph = graph
        self.guards: Guards = {}
        self.budget = Budget(0, 0)
        # What the template was given for each use of data, since a chat's renderings repeat them.
        self.results: dict[Hashable, Any] = {}
        self._truths: dict[str, bool] = {}
        self._values: dict[Node, Any] = {graph.field(key): value for key, value in fields.items()}

    def value(self, node: Node) -> Any:
        if node in self._values:
            return self._values[node]
        if node.operation is None:
            return node.constant
        arguments = [self.value(argument) for argument in node.arguments]
        if node.operation is JOIN:
            self.budget.allow_size(sum(map(len, arguments)))
        value = self._values[node] = self.budget.allow(node.operation.run(*arguments))
        return value

    def unguarded_steps(self) -> list[Node]:
        """The steps that were run and might raise for another chat, as trimming cannot."""
        return [
            node
            for node in self._values
            if node.operation and not node.operation.keeps_text and node not in self.guards
        ]

    def node(self, value: Any) -> Node:
        """The node for anything that a template can hold."""
        graph = self.graph
        if type(value) is Opaque:
            return value.node
        if isinstance(value, str):
            node = graph.by_slot.get(value)
            if node is None:
                if not holds_data(value):
                    return graph.constant(value)
                node = graph.step(JOIN, tuple(graph.pieces(str(value))))
            # A slot's type is that of the string around it, whatever made its text.
            kind = _MARKUP if isinstance(value, Markup) else _PLAIN_TEXT
            same = isinstance(self.value(node), Markup) == isinstance(value, Markup)
            return node if same else graph.step(kind, (node,))
        if isinstance(value, dict):
            items = [part for pair in value.items() for part in pair]
            return graph.step(DICT, tuple(map(self.node, items)))
        if isinstance(value, _SEQUENCES):
            kind = _TUPLE if isinstance(value, tuple) else _LIST
            return graph.step(kind, tuple(map(self.node, value)))
        if value is None or isinstance(value, (int, float, range, Undefined)):
            return graph.constant(value)
        raise Untraceable(f"it mixes data with a {type(value).__name__}")

    def real(self, value: Any) -> Any:
        return self.value(self.node(value))

    def filled(self, text: str) -> str:
        """A text with its slots filled, without recording it as a step."""
        parts = SLOT.split(text)
        parts[1::2] = [self.value(self.graph.by_slot[slot]) for slot in parts[1::2]]
        self.budget.allow_size(sum(map(len, parts)))
        return "".join(parts)

    def stand_in(self, node: Node, typed: bool = False) -> Any:
        """What the template gets in place of a node's value."""
        value = self.value(node)
        if not typed:
            self.guards[self.graph.step(_TYPE, (node,))] = type(value)
        if isinstance(value, str):
            return type(value)(self.graph.slot(node))
        if isinstance(value, bool):
            self.guards[node] = value
        if value is None or isinstance(value, (bool, Undefined)):
            return value
        return Opaque(self, node, value)

    def apply(self, operation: Operation, *arguments: Any) -> Any:
        node = self.graph.step(operation, tuple(map(self.node, arguments)))
        return self.stand_in(node, operation.typed)

    def observe(self, operation: Operation, *arguments: Any) -> Any:
        """The real result. Only chats that give the same one can reuse this trace."""
        node = self.graph.step(operation, tuple(map(self.node, arguments)))
        value = self.guards[node] = self.value(node)
        return value

    def pin(self, value: Any) -> Any:
        """The real value, for a use that decides something and writes nothing."""
        if not holds_data(value):
            return value
        node = self.node(value)
        real = self.guards[node] = self.value(node)
        return real

    def equal(self, left: str, right: str) -> bool:
        return left == right or bool(self.observe(_EQUAL, left, right))

    def decide(self, value: Any) -> Any:
        """The same value, in a form whose Python truth is the real one."""
        if not isinstance(value, str) or value.isascii():
            return value
        is_true = self._truths.get(value)
        if is_true is None:
            is_true = bool(SLOT.sub("", value)) or self.observe(_TRUTH, value)
            if len(value) == 1:
                self._truths[value] = is_true
        return value if is_true else type(value)()
