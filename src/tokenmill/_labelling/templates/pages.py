"""Renderings of a chat's first messages, with slots in place of its data."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from tokenmill._labelling.templates.dialect import Dialect
from tokenmill._labelling.templates.shape import Shape, message_fields
from tokenmill._labelling.templates.source import Source, Variables, untraceable
from tokenmill._labelling.templates.tracing.budget import Budget
from tokenmill._labelling.templates.tracing.graph import SLOT, Field, Graph, Node
from tokenmill._labelling.templates.tracing.operations import filter_operation
from tokenmill._labelling.templates.tracing.trace import Trace


class Page:
    """One rendering, and where its slots are. Most prompts are only ever compared as text."""

    def __init__(self, text: str, graph: Graph) -> None:
        self.text = text
        self._graph = graph

    @cached_property
    def _split(self) -> list[str]:
        return SLOT.split(self.text)

    @cached_property
    def nodes(self) -> list[Node]:
        """What fills each slot."""
        return list(map(self._graph.by_slot.__getitem__, self._split[1::2]))

    @cached_property
    def positions(self) -> list[int]:
        return list(accumulate(map(len, self._split)))[:-1:2]

    @cached_property
    def first_seen(self) -> dict[Node, int]:
        """Where each piece of data first appears."""
        cores = [node.core for node in reversed(self.nodes)]
        return dict(zip(cores, reversed(self.positions), strict=True))

    @cached_property
    def _latest_turns(self) -> list[int]:
        latest = -1
        return [latest := node.turn if node.turn > latest else latest for node in self.nodes]

    def reaches(self, turn: int) -> int:
        """The position of the first data of this turn or a later one, or else the end."""
        index = bisect_left(self._latest_turns, turn)
        return self.positions[index] if index < len(self.nodes) else len(self.text)

    def slots_in(self, start: int, end: int) -> list[tuple[int, Node]]:
        within = slice(bisect_left(self.positions, start), bisect_left(self.positions, end))
        return list(zip(self.positions[within], self.nodes[within], strict=True))

    def slots_of(self, fields: frozenset[Field]) -> list[tuple[int, Node]]:
        found = dict(slot for field in fields for slot in self._by_field.get(field, ()))
        return sorted(found.items())

    @cached_property
    def _by_field(self) -> dict[Field, list[tuple[int, Node]]]:
        by_field: dict[Field, list[tuple[int, Node]]] = {}
        for slot in zip(self.positions, self.nodes, strict=True):
            for field in slot[1].fields:
                by_field.setdefault(field, []).append(slot)
        return by_field

    def last_placed_before(self, end: int) -> tuple[int, int]:
        """The position after the last data that belongs to a turn, and that turn."""
        for index in reversed(range(bisect_left(self.positions, end))):
            if (turn := self.nodes[index].turn) >= 0:
                return self.positions[index] + 1, turn
        return 0, -1

    def literal_from(self, position: int) -> str:
        slot = SLOT.search(self.text, position)
        return self.text[position : slot.start() if slot else None]


class Pages:
    """Renders one chat, and gathers the guards that all its renderings rest on."""

    def __init__(
        self, source: Source, dialect: Dialect, graph: Graph, shape: Shape, values: list[Any]
    ) -> None:
        self.shape = shape
        self.values = dict(zip(shape.fields(), values, strict=True))
        self.trace = Trace(graph, self.values)
        self._source = source
        self._dialect = dialect
        self._size = sum(len(value if isinstance(value, str) else repr(value)) for value in values)
        self._seen: dict[tuple[Sequence[int], bool], Page] = {}
        self._renew_budget()

    def render(self, numbers: Sequence[int], prompt: bool = False) -> Page:
        page = self._seen.get((numbers, prompt))
        if page is None:
            self._renew_budget()
            text = self._source.trace(self.trace, _only(self._stand_ins, numbers, prompt))
            page = self._seen[numbers, prompt] = Page(text, self.trace.graph)
        return page

    def fields_of(self, number: int) -> tuple[Field, ...]:
        return message_fields(number, self.shape.brief_messages[number])

    def rendered(self) -> list[tuple[Sequence[int], bool]]:
        return list(self._seen)

    def confirm(self, numbers: Sequence[int], prompt: bool = False) -> None:
        """Check a page against Jinja's own rendering of the real data."""
        plain = self._source.render(_only(self._real, numbers, prompt))
        if self.trace.filled(self.render(numbers, prompt).text) != plain:
            raise untraceable("it renders the same chat in different ways")

    @cached_property
    def _real(self) -> Variables:
        return self._dialect.variables(self.shape, self.values.__getitem__)

    @cached_property
    def _stand_ins(self) -> Variables:
        return self._dialect.variables(self.shape, self._stand_in, self._as_json)

    def _renew_budget(self) -> None:
        messages = len(self.shape.brief_messages)
        self.trace.budget = Budget(messages, self._size + len(self._source.text))

    def _stand_in(self, field: Field) -> Any:
        may_be_anything = field.kind in ("extra", "argument")
        return self.trace.stand_in(self.trace.graph.field(field), typed=not may_be_anything)

    def _as_json(self, arguments: Any) -> Any:
        return self.trace.apply(filter_operation("tojson"), arguments)


def _only(variables: Variables, numbers: Sequence[int], prompt: bool) -> Variables:
    messages = list(map(variables["messages"].__getitem__, numbers))
    return variables | {"messages": messages, "add_generation_prompt": prompt}
