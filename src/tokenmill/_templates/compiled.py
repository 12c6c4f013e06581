"""A chat template that compiles itself for each shape of chat that it meets."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

from tokenmill._chat import Chat
from tokenmill._concerns import Concern
from tokenmill._errors import RowError
from tokenmill._labelling import Labelling
from tokenmill._templates.columns import Columns
from tokenmill._templates.grammar import find_grammar
from tokenmill._templates.markers import Markers
from tokenmill._templates.pages import Library, Pages
from tokenmill._templates.probing import find_dialect
from tokenmill._templates.samples import Sample, choose_samples
from tokenmill._templates.shape import Shape, take_apart
from tokenmill._templates.skeleton import Skeleton
from tokenmill._templates.source import Source, untraceable
from tokenmill._templates.tracing.graph import Untraceable
from tokenmill._templates.tracing.trace import Guards
from tokenmill._texts import Texts

_PLANS_PER_SHAPE = 32
# What was learnt is forgotten past these sizes, so that ever new shapes cannot fill memory.
_MOST_NODES = 200_000
_MOST_REMEMBERED = 10_000_000


@dataclass(frozen=True, slots=True)
class _Plan:
    """What becomes of every chat of one shape that passes the guards."""

    guards: Guards
    skeletons: list[Skeleton]
    concerns: list[Concern]


@dataclass(slots=True)
class Rendered:
    parts: list[Texts] = field(default_factory=list)
    refused: dict[int, RowError] = field(default_factory=dict)
    concerns: list[tuple[Concern, list[int]]] = field(default_factory=list)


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
        self._library = Library()
        self._plans: dict[Shape, list[_Plan]] = {}
        self._lock = Lock()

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
            shape, values = take_apart(self.dialect.prepare(chat))
            try:
                plan = self._make_plan(self._pages(Library(), shape, values), confirm_all=True)
            except RowError as error:
                into.refused[row] = error
            else:
                _fill(plan, shape, [row], {row: values}, into, guarded=False)

    def render_prompt(self, chat: Chat, into: Rendered) -> None:
        """What the model is given at inference."""
        shape, values = take_apart(self.dialect.prepare(chat))
        pages = self._pages(Library(), shape, values)
        numbers = range(len(chat.messages))
        sample = Sample(len(numbers), pages.render(numbers, prompt=True), all_trained=True)
        pages.confirm(numbers, prompt=True)
        plan = _Plan({}, [Skeleton(sample, pages.trace.graph, self._control)], [])
        _fill(plan, shape, [0], {0: values}, into, guarded=False)

    def _render_group(
        self, shape: Shape, rows: list[int], values: Mapping[int, list[Any]], into: Rendered
    ) -> None:
        for plan in self._plans.get(shape, ()):
            rows = _fill(plan, shape, rows, values, into)
            if not rows:
                return
        tried = 0
        while rows:
            row = rows.pop()
            try:
                plan = self._learn(shape, values[row])
            except RowError as error:
                into.refused[row] = error
                continue
            _fill(plan, shape, [row], values, into, guarded=False)
            tried += 1
            # Where every chat decides differently, trying each plan on all would be quadratic.
            if rows and (tried <= _PLANS_PER_SHAPE or tried.bit_count() == 1):
                rows = _fill(plan, shape, rows, values, into)

    def _learn(self, shape: Shape, values: list[Any]) -> _Plan:
        with self._lock:
            if len(self._library.graph) > _MOST_NODES or self._library.size > _MOST_REMEMBERED:
                self._library, self._plans = Library(), {}
            plan = self._make_plan(self._pages(self._library, shape, values), confirm_all=False)
            self._plans[shape] = [*self._plans.get(shape, ())[: _PLANS_PER_SHAPE - 1], plan]
            self._library.size += 50 * len(values) + 20 * len(plan.guards)
            return plan

    def _pages(self, library: Library, shape: Shape, values: list[Any]) -> Pages:
        return Pages(self.source, self.dialect, library, shape, values)

    def _make_plan(self, pages: Pages, confirm_all: bool) -> _Plan:
        try:
            samples, concerns = choose_samples(pages, self.grammar, self._labelling)
            trained = [(range(sample.messages), False) for sample in samples]
            for numbers, prompt in pages.rendered() if confirm_all else trained:
                pages.confirm(numbers, prompt)
        except Untraceable as error:
            raise untraceable(str(error)) from None
        skeletons = [Skeleton(sample, pages.trace.graph, self._control) for sample in samples]
        return _Plan(pages.trace.guards, skeletons, concerns)


def _fill(
    plan: _Plan,
    shape: Shape,
    rows: list[int],
    values: Mapping[int, list[Any]],
    into: Rendered,
    guarded: bool = True,
) -> list[int]:
    """Render the rows that fit a plan, and return the others."""
    columns = Columns(rows, values, {field: at for at, field in enumerate(shape.fields())})
    slots = (node for skeleton in plan.skeletons for node in skeleton.slots)
    others = columns.keep_fitting(plan.guards, slots) if guarded else []
    if columns.rows:
        into.parts += [skeleton.fill(columns) for skeleton in plan.skeletons]
        into.concerns += [(concern, columns.rows) for concern in plan.concerns]
    return others
