"""Finds the text of the user's that a template leaves out."""

import re
from collections.abc import Iterable
from typing import Any

from tokenmill._labelling.templates.pages import Page, Pages
from tokenmill._labelling.templates.tracing.graph import Field, Node, Operation
from tokenmill._labelling.templates.turns import Answer, Turn

# A template that cuts a text at such a tag writes the tag again itself.
_TAG = re.compile(r"<[^<>\s]{1,64}>")


def _lacks(value: Any, rendered: str) -> bool:
    if not isinstance(value, str):
        return bool(value) and not rendered
    return any(piece.strip() not in rendered for piece in _TAG.split(value))


_LACKS = Operation(_lacks, typed=True)


def _is_lost(pages: Pages, node: Node, kept: Iterable[Node]) -> bool:
    trace = pages.trace
    rendered = "".join(map(trace.graph.slot, kept))
    return bool(trace.observe(_LACKS, trace.stand_in(node), rendered))


def loses_text(pages: Pages, answer: Answer, page: Page, turn: Turn) -> bool:
    """Whether the answer or its prompt has less of the data on this page than when it is last."""
    for core in answer.page.first_seen:
        if page.first_seen.get(core, turn.end) >= turn.end:
            kept = (node for at, node in page.slots_of(core.fields) if at < turn.end)
            if _is_lost(pages, core, kept):
                return True
    return False


def left_out(pages: Pages, shown: Iterable[Page]) -> list[Field]:
    """The fields of which some text is on none of the pages."""
    nodes = dict.fromkeys(node for page in shown for node in page.nodes)
    shown_whole = {node.core.field for node in nodes}
    doubtful: dict[Field, list[Node]] = {
        field: []
        for field in pages.values
        if field not in shown_whole and field.kind not in ("call id", "extra", "argument")
    }
    for node in nodes if doubtful else ():
        for field in node.fields & doubtful.keys():
            doubtful[field].append(node)
    graph = pages.trace.graph
    return [field for field, kept in doubtful.items() if _is_lost(pages, graph.field(field), kept)]


def is_left_out_altogether(pages: Pages, answer: Answer) -> bool:
    """Whether an answer has something to say, and its turn shows none of it."""
    shown = {
        field
        for _, node in answer.page.slots_in(answer.turn.start, answer.turn.end)
        for field in node.fields
    }
    said = [
        field
        for field in pages.fields_of(answer.number)
        if field.kind in ("assistant", "reasoning", "call name", "call arguments")
    ]
    if shown.intersection(said):
        return False
    return any(_is_lost(pages, pages.trace.graph.field(field), []) for field in said)
