"""Answers whose own text spells one of the template's markers."""

import re
from collections.abc import Iterator
from functools import cache

from msgspec import structs

from tokenmill._base.chat import Mask, Message
from tokenmill._base.texts import any_of
from tokenmill._labelling.adapting.changes import of_messages
from tokenmill._labelling.templates import ChatTemplate
from tokenmill._labelling.templates.dialect import inline_reasoning, with_reasoning_apart
from tokenmill._labelling.templates.probing import QUESTION, probe


class SpeltMarkers:
    """Many templates cut an answer at </think>, even where it only talks about that marker."""

    def __init__(self, template: ChatTemplate) -> None:
        self._template, self._spelt = template, any_of(template.spelt)
        self._is_kept = cache(self._probe)

    def misread(self, answer: Message) -> str | None:
        """Return a marker of the answer that the template would take for its own in any case."""
        marker = self._acted_on(answer)
        return marker if marker and not self._field_helps(answer, marker) else None

    def with_field(self, answer: Message) -> Message:
        """A template looks for reasoning in the text only if the field for it is missing."""
        if not ((marker := self._acted_on(answer)) and self._field_helps(answer, marker)):
            return answer
        answer = with_reasoning_apart(answer)
        field = dict.fromkeys(self._template.dialect.reasoning_keys, "")
        return structs.replace(answer, extra=(answer.extra or {}) | field)

    def _acted_on(self, answer: Message) -> str | None:
        text = "".join(answer.texts())
        if not self._spelt.search(text):
            return None
        inline = None if answer.reasoning else inline_reasoning(text)
        if not inline and self._spelt.match(text.lstrip()):
            # An answer that opens with a marker is written in the model's own format.
            return None
        found = dict.fromkeys(self._spelt.findall(text, inline.end() if inline else 0))
        return next((m for m in found if not self._is_kept(m, bool(answer.reasoning), False)), None)

    def _field_helps(self, answer: Message, marker: str) -> bool:
        return self._is_kept(marker, bool(with_reasoning_apart(answer).reasoning), True)

    def _probe(self, marker: str, has_reasoning: bool, has_field: bool) -> bool:
        """Say whether the template treats the marker as it does any other word."""
        jinja, dialect = self._template.jinja, self._template.dialect
        plain = Message("assistant", "Zq2 Zqm Zq8", "Zqr" if has_reasoning else None)
        field = dict.fromkeys(dialect.reasoning_keys, "") if has_field else None
        spelt = structs.replace(plain, content=f"Zq2 {marker} Zq8", extra=field)
        expected = probe(jinja, dialect, QUESTION, plain).replace("Zqm", marker)
        return probe(jinja, dialect, QUESTION, spelt) == expected


@of_messages
def with_markers_kept(messages: list[Message], markers: SpeltMarkers) -> Iterator[Message]:
    return (markers.with_field(m) if m.role == "assistant" else m for m in messages)


@of_messages
def with_results_masked(messages: list[Message], tags: tuple[str, ...]) -> Iterator[Message]:
    """Some data keeps a whole exchange in one answer. The model must not learn to write results."""
    opener, closer = map(re.escape, tags)
    # In the middle of a line, the tag is being talked about.
    result = re.compile(rf"(?<![^\n>]){opener}(?:(?!{opener}).)*?{closer}", re.DOTALL)
    for m in messages:
        texts = enumerate(m.texts() if m.role == "assistant" and m.train else ())
        found = [(at, *r.span()) for at, t in texts if tags[1] in t for r in result.finditer(t)]
        if not found:
            yield m
            continue
        mask, ranges = m.mask or Mask(), list[tuple[int, int, int]]()
        for part, start, end in sorted([*mask.text, *found]):
            if ranges and ranges[-1][0] == part and ranges[-1][2] >= start:
                _, start, reached = ranges.pop()
                end = max(end, reached)
            ranges.append((part, start, end))
        yield structs.replace(m, mask=structs.replace(mask, text=tuple(ranges)))
