"""Renderings of a chat's first messages, with slots in place of its data."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from tokenmill._templates.dialect import Dialect, arguments_as_json
from tokenmill._templates.shape import Shape, message_fields
from tokenmill._templates.source import Source, untraceable
from tokenmill._templates.tracing.budget import Budget
from tokenmill._templates.tracing.graph import SLOT, Field, Graph, Node, Operation
from tokenmill._templates.tracing.trace import Guards, Trace

_AS_JSON = Operation(arguments_as_json, typed=True, keeps_text=True)
_PAGES_PER_SHAPE = 16


class Page:
    """One rendering, and where its slots are."""

    def __init__(self, text: str, graph: Graph, guards: Guards) -> None:
        self.text = text
        self.guards = guards
        self.slots = [(slot.start(), graph.by_slot[slot[0]]) for slot in SLOT.finditer(text)]
        self._positions = [position for position, _ in self.slots]
        self._latest_turns = list(accumulate((node.turn for _, node in self.slots), max))
        # Where each piece of data first appears.
        self.first_seen = {node.core: position for position, node in reversed(self.slots)}

    def reaches(self, turn: int) -> int:
        """The position of the first data of this turn or a later one, or else the end."""
        index = bisect_left(self._latest_turns, turn)
        return self._positions[index] if index < len(self.slots) else len(self.text)

    def slots_in(self, start: int, end: int) -> list[tuple[int, Node]]:
        return self.slots[bisect_left(self._positions, start) : bisect_left(self._positions, end)]

    def slots_of(self, fields: frozenset[Field]) -> list[tuple[int, Node]]:
        found = dict(slot for field in fields for slot in self._by_field.get(field, ()))
        return sorted(found.items())

    @cached_property
    def _by_field(self) -> dict[Field, list[tuple[int, Node]]]:
        by_field: dict[Field, list[tuple[int, Node]]] = {}
        for slot in self.slots:
            for field in slot[1].fields:
                by_field.setdefault(field, []).append(slot)
        return by_field

    def last_placed_before(self, end: int) -> tuple[int, int]:
        """The position after the last data that belongs to a turn, and that turn."""
        for index in reversed(range(bisect_left(self._positions, end))):
            position, node = self.slots[index]
            if node.turn >= 0:
                return position + 1, node.turn
        return 0, -1

    def literal_from(self, position: int) -> str:
        slot = SLOT.search(self.text, position)
        return self.text[position : slot.start() if slot else None]


class Library:
    """The pages of earlier chats. Chats that begin alike need many of the same ones."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.pages: dict[Hashable, list[Page]] = {}
        self.size = 0


class Pages:
    """Renders one chat, and gathers the guards that all its renderings rest on."""

    def __init__(
        self, source: Source, dialect: Dialect, library: Library, shape: Shape, values: list[Any]
    ) -> None:
        self.shape = shape
        self.values = dict(zip(shape.fields(), values, strict=True))
        self.trace = Trace(library.graph, self.values)
        self._source = source
        self._dialect = dialect
        self._library = library
        self._size = sum(len(value if isinstance(value, str) else repr(value)) for value in values)
        self._seen: dict[tuple[Sequence[int], bool], Page] = {}
        self._renew_budget()

    def render(self, numbers: Sequence[int], prompt: bool = False) -> Page:
        if (numbers, prompt) not in self._seen:
            page = self._seen[numbers, prompt] = self._find_or_trace(numbers, prompt)
            self.trace.guards.update(page.guards)
        return self._seen[numbers, prompt]

    def fields_of(self, number: int) -> list[Field]:
        return list(message_fields(number, self.shape.message(number)))

    def rendered(self) -> list[tuple[Sequence[int], bool]]:
        return list(self._seen)

    def confirm(self, numbers: Sequence[int], prompt: bool = False) -> None:
        """Check a page against Jinja's own rendering of the real data."""
        variables = self._dialect.variables(self.shape, numbers, self.values.__getitem__)
        plain = self._source.render(variables | {"add_generation_prompt": prompt})
        if self.trace.real(self.render(numbers, prompt).text) != plain:
            raise untraceable("it renders the same chat in different ways")

    def _renew_budget(self) -> None:
        messages = len(self.shape.brief_messages)
        self.trace.budget = Budget(messages, self._size + len(self._source.text))

    def _find_or_trace(self, numbers: Sequence[int], prompt: bool) -> Page:
        shape, trace = self.shape, self.trace
        forms = tuple(shape.brief_messages[number] for number in numbers)
        known = self._library.pages.setdefault((numbers, forms, prompt, shape[1:]), [])
        page = next((page for page in known if self._fits(page)), None)
        if page is None:
            gathered, trace.guards = trace.guards, {}
            try:
                self._renew_budget()
                variables = self._dialect.variables(shape, numbers, self._stand_in, self._as_json)
                text = self._source.trace(trace, variables | {"add_generation_prompt": prompt})
                page = Page(text, trace.graph, trace.guards)
            finally:
                # A refusal, too, rests on what was decided before it.
                trace.guards = gathered | trace.guards if page is None else gathered
            known[:] = [page, *known[: _PAGES_PER_SHAPE - 1]]
            self._library.size += len(text) + 20 * len(numbers)
        return page

    def _fits(self, page: Page) -> bool:
        try:
            fits = self.trace.passes(page.guards)
            return fits and all(self.trace.value(node) is not None for _, node in page.slots)
        except Exception:
            # Tracing this chat itself will raise the same, as the template's refusal.
            return False

    def _stand_in(self, field: Field) -> Any:
        may_be_anything = field.kind in ("extra", "argument")
        return self.trace.stand_in(self.trace.graph.field(field), typed=not may_be_anything)

    def _as_json(self, arguments: Any) -> Any:
        return self.trace.apply(_AS_JSON, arguments)
