"""What one traced chat teaches about all that are like it, and how those are filled in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._base.texts import Texts
from tokenmill._labelling.templates.columns import Columns
from tokenmill._labelling.templates.pages import Pages
from tokenmill._labelling.templates.samples import Sample
from tokenmill._labelling.templates.skeleton import Skeleton


@dataclass(slots=True)
class Rendered:
    parts: list[Texts] = field(default_factory=list)
    refused: dict[int, RowError] = field(default_factory=dict)
    concerns: list[tuple[Concern, list[int]]] = field(default_factory=list)


class Plan:
    """What becomes of every chat of one shape that decides as the traced one did."""

    def __init__(
        self, pages: Pages, samples: list[Sample], concerns: list[Concern], control: re.Pattern[str]
    ) -> None:
        trace = pages.trace
        self._skeletons = [Skeleton(sample, trace.graph, control) for sample in samples]
        self._concerns = concerns
        self._places = {field: place for place, field in enumerate(pages.values)}
        self._guards = trace.guards
        slots = [node for skeleton in self._skeletons for node in skeleton.slots]
        # A step that raises refuses the chat, even if its result is never written.
        self._steps = [*slots, *trace.unguarded_steps()]

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        parts = len(self._places) + len(self._guards) + len(self._steps)
        pinned = sum(len(value) for value in self._guards.values() if isinstance(value, str))
        return 1000 * (1 + len(self._skeletons)) + 70 * parts + pinned

    def fill(self, rows: list[int], values: Mapping[int, list[Any]], into: Rendered) -> list[int]:
        """Render the rows that fit, and return the others."""
        columns = Columns(rows, values, self._places)
        others = columns.keep_fitting(self._guards, self._steps)
        if columns.rows:
            self._write(columns, into)
        return others

    def fill_traced(self, row: int, pages: Pages, into: Rendered) -> None:
        """Render the chat that this plan was made from, whose steps have all been run."""
        columns = Columns([row], {row: list(pages.values.values())}, self._places)
        for skeleton in self._skeletons:
            columns.take_as_known({node: [pages.trace.value(node)] for node in skeleton.slots})
        self._write(columns, into)

    def _write(self, columns: Columns, into: Rendered) -> None:
        into.parts += [skeleton.fill(columns) for skeleton in self._skeletons]
        into.concerns += [(concern, columns.rows) for concern in self._concerns]
