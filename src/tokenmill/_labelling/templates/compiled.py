"""A chat template that compiles itself for each shape of chat that it meets."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any

from tokenmill._base.chat import Chat
from tokenmill._base.errors import RowError
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.templates.grammar import find_grammar
from tokenmill._labelling.templates.markers import Markers
from tokenmill._labelling.templates.pages import Pages
from tokenmill._labelling.templates.plans import Plan, Rendered
from tokenmill._labelling.templates.probing import find_dialect
from tokenmill._labelling.templates.samples import Sample, choose_samples
from tokenmill._labelling.templates.shape import Shape, take_apart
from tokenmill._labelling.templates.source import Source, untraceable
from tokenmill._labelling.templates.tracing.graph import Graph, Untraceable

_PLANS_PER_SHAPE = 32
# What was learnt is forgotten past about this size, so that ever new shapes cannot fill memory.
_MOST_BYTES = 64 << 20


class CompiledTemplate:
    def __init__(
        self,
        source: Source,
        markers: Markers,
        declared_stops: Sequence[str],
        control: re.Pattern[str],
        labelling: Labelling,
    ) -> None:
        self.source = source
        self.dialect = find_dialect(source)
        self.grammar = find_grammar(source, self.dialect, markers, declared_stops)
        self._control = control
        self._labelling = labelling
        self._lock = Lock()
        self._forget()

    def render(self, chats: Mapping[int, Chat], into: Rendered) -> None:
        """The fast path: trace one chat of each kind, and fill in the others."""
        groups: dict[Shape, list[int]] = defaultdict(list)
        values: dict[int, list[Any]] = {}
        prepare = self.dialect.prepare
        for row, chat in chats.items():
            shape, values[row] = take_apart(prepare(chat))
            groups[shape].append(row)
        for shape, rows in groups.items():
            self._render_group(shape, rows, values, into)

    def render_each(self, chats: Mapping[int, Chat], into: Rendered) -> None:
        """The reference path: reuse nothing, and check every rendering against plain Jinja."""
        for row, chat in chats.items():
            try:
                pages = self._pages_alone(chat)
                self._make_plan(pages, confirm_all=True).fill_traced(row, pages, into)
            except RowError as error:
                into.refused[row] = error

    def render_prompt(self, chat: Chat, into: Rendered) -> None:
        """What the model is given at inference."""
        pages, numbers = self._pages_alone(chat), range(len(chat.messages))
        sample = Sample(len(numbers), pages.render(numbers, prompt=True), all_trained=True)
        pages.confirm(numbers, prompt=True)
        Plan(pages, [sample], [], self._control).fill_traced(0, pages, into)

    def _render_group(
        self, shape: Shape, rows: list[int], values: Mapping[int, list[Any]], into: Rendered
    ) -> None:
        for plan in self._plans.get(shape, ()):
            rows = plan.fill(rows, values, into)
            if not rows:
                return
        tried = 0
        while rows:
            row = rows.pop()
            try:
                plan, pages = self._learn(shape, values[row])
            except RowError as error:
                into.refused[row] = error
                continue
            plan.fill_traced(row, pages, into)
            tried += 1
            # Where every chat decides differently, trying each plan on all would be quadratic.
            if rows and (tried <= _PLANS_PER_SHAPE or tried.bit_count() == 1):
                rows = plan.fill(rows, values, into)

    def _learn(self, shape: Shape, values: list[Any]) -> tuple[Plan, Pages]:
        with self._lock:
            if self._graph.size + self._size_of_plans > _MOST_BYTES:
                self._forget()
            pages = Pages(self.source, self.dialect, self._graph, shape, values)
            plan = self._make_plan(pages, confirm_all=False)
            self._plans[shape] = [*self._plans.get(shape, ())[: _PLANS_PER_SHAPE - 1], plan]
            self._size_of_plans += plan.size
            return plan, pages

    def _forget(self) -> None:
        self._graph = Graph()
        self._plans: dict[Shape, list[Plan]] = {}
        self._size_of_plans = 0

    def _pages_alone(self, chat: Chat) -> Pages:
        return Pages(self.source, self.dialect, Graph(), *take_apart(self.dialect.prepare(chat)))

    def _make_plan(self, pages: Pages, confirm_all: bool) -> Plan:
        try:
            samples, concerns = choose_samples(pages, self.grammar, self._labelling)
            trained = [(range(sample.messages), False) for sample in samples]
            for numbers, prompt in pages.rendered() if confirm_all else trained:
                pages.confirm(numbers, prompt)
        except Untraceable as error:
            raise untraceable(str(error)) from None
        return Plan(pages, samples, concerns, self._control)
