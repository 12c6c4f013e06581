"""A sample's text with holes for the data, which many chats fill at once."""

import json
import re
from itertools import accumulate, chain, repeat

import numpy as np

from tokenmill._base.errors import RowError
from tokenmill._base.texts import Span, Texts
from tokenmill._labelling.templates.columns import Columns
from tokenmill._labelling.templates.samples import Sample
from tokenmill._labelling.templates.tracing.graph import Graph, Node


class Skeleton:
    def __init__(self, sample: Sample, graph: Graph, control: re.Pattern[str]) -> None:
        text = sample.page.text + sample.missing_stop
        self._control = control
        self._pieces = graph.pieces(text) or [graph.constant("")]
        self.slots = sample.page.nodes
        self._marker_count = len(control.findall(text))

        spans = [(turn.start, turn.end + len(turn.missing_stop)) for turn in sample.turns]
        bounds = np.array([(0, len(text))] if sample.all_trained else spans)
        positions = np.array(sample.page.positions, dtype=np.int64)
        # A bound is this many literal characters, plus the text of this many slots.
        self._slots_before = np.searchsorted(positions, bounds)
        self._literal_before = bounds - self._slots_before
        if sample.turns:
            self._literal_before[:, 0] += [turn.prefilled for turn in sample.turns]

    def fill(self, columns: Columns) -> Texts:
        count = len(columns.rows)
        texts = list(map("".join, zip(*map(columns.__getitem__, self._pieces), strict=True)))
        data = chain(repeat("", count), *map(columns.__getitem__, self.slots))
        lengths = np.fromiter(map(len, data), np.int64, count * (1 + len(self.slots)))
        data_before = lengths.reshape(-1, count).cumsum(axis=0).T
        spans = np.empty((count, len(self._slots_before), 3), np.int64)
        spans[:, :, 0] = np.arange(count)[:, None]
        spans[:, :, 1:] = data_before[:, self._slots_before] + self._literal_before
        return Texts(
            texts=texts,
            rows=np.array(columns.rows, dtype=np.int64),
            spans=spans.reshape(-1, 3),
            marker_counts=np.full(count, self._marker_count),
            find_control_text=lambda number: self._control_text(columns, number, texts[number]),
        )

    def _control_text(self, columns: Columns, number: int, text: str) -> list[Span]:
        ends = list(accumulate(len(columns[node][number]) for node in self._pieces))
        slots = [
            (node, start, end)
            for node, start, end in zip(self._pieces, [0, *ends], ends, strict=False)
            if node.slot and start < end
        ]
        found = []
        first = 0
        for token in self._control.finditer(text):
            while first < len(slots) and slots[first][2] <= token.start():
                first += 1
            in_data = first < len(slots) and slots[first][1] < token.end()
            if in_data and not _is_templates_own(token[0], slots[first][0], columns, number):
                found.append(token.span())
        return found


def _is_templates_own(token: str, slot: Node, columns: Columns, number: int) -> bool:
    """A template may work a marker of its own into the data, say with `replace`."""
    if not any(token in literal for literal in slot.literals):
        return False
    if token in json.dumps(columns.values_of(number), ensure_ascii=False):
        raise RowError(
            f"the data spells {token}, and the chat template mixes it with its own",
            f"Take it out of the data, or use --keep-token '{token}'.",
        )
    return True
