"""Where the untrained parts of a partly trained answer lie on a page.

With the first call untrained, Qwen3's turn is trained as

    ⟦Checking.\\n⟧<tool_call>…bad…</tool_call>\\n⟦<tool_call>…good…</tool_call><|im_end|>⟧

An untrained call or reasoning block takes the template's wrapper with it. Untrained text takes only
itself. Everything after the last trained part is untrained, the stop token included.
"""

from typing import NamedTuple

from tokenmill._base.chat import Mask
from tokenmill._base.texts import Span
from tokenmill._labelling.reference.pages import Mark, Page, Pages, Segment
from tokenmill._labelling.rendered import Refusal


class _Part(NamedTuple):
    """The data of a reasoning block or a call, or one segment or marker of the answer's text."""

    start: int
    end: int
    kind: str
    is_trained: bool


def untrained_spans(pages: Pages, page: Page, number: int, turn: Span) -> list[Span]:
    if (mask := pages.chat.messages[number].mask) is None:
        return []
    parts, text = sorted(_parts(pages, page, number, mask, turn)), page.text
    grammar = pages.template.grammar
    trained = [at for at, part in enumerate(parts) if part.is_trained]
    if not trained:
        return [turn] if parts else []

    def begins(at: int) -> int:
        """Return where a part starts, with its wrapper."""
        part, floor = parts[at], parts[at - 1].end if at else turn[0]
        if part.kind == "text":
            return turn[0] if mask.reasoning and not at else part.start
        if (
            part.kind == "call"
            and (found := text.rfind(grammar.call_opener, floor, part.start)) >= 0
        ):
            return found
        if at and parts[at - 1].kind == part.kind == "call":
            raise Refusal("mask_not_found", number)
        return ends(at - 1) if at and parts[at - 1].kind == "reasoning" else floor

    def ends(at: int) -> int:
        """Return where a part that is not the last ends, with its wrapper."""
        part, following = parts[at], parts[at + 1]
        if part.kind == "text":
            return part.end
        if part.kind == "call":
            return begins(at + 1) if following.kind == "call" else following.start
        gap = text[part.end : following.start]
        closers = pages.template.markers.find_all(gap)
        rest = gap.partition(closers[0])[2] if closers else ""
        return following.start - len(rest.removeprefix(grammar.reasoning_tail).lstrip())

    found = [(begins(at), ends(at)) for at in range(trained[-1]) if not parts[at].is_trained]
    if trained[-1] + 1 < len(parts):
        found.append((ends(trained[-1]), turn[1]))
    spans: list[Span] = []
    for start, end in found:
        if spans and not text[spans[-1][1] : start].strip():
            start = spans.pop()[0]
        # A space usually belongs to the token of the next word, which is to be trained.
        spans.append((start, end if end == turn[1] else start + len(text[start:end].rstrip(" "))))
    return spans


def _parts(pages: Pages, page: Page, number: int, mask: Mask, turn: Span) -> list[_Part]:
    def extent(segments: list[Segment]) -> Span | None:
        marks = (Mark(segment, is_last) for segment in segments for is_last in (False, True))
        found = [page.first[mark] for mark in marks if mark in page.first]
        return (
            (max(min(found), turn[0]), max(found) + 1) if found and max(found) >= turn[0] else None
        )

    message = pages.chat.messages[number]
    own = [segment for segment in pages.segments if segment.message == number]
    parts = []
    if reasoning := extent([segment for segment in own if segment.kind == "reasoning"]):
        parts.append(_Part(*reasoning, "reasoning", not mask.reasoning))
    for call in range(len(message.tool_calls)):
        if span := extent([segment for segment in own if segment.call == call]):
            parts.append(_Part(*span, "call", call not in mask.calls))
        elif call in mask.calls and (message.tool_calls[call].id or "\0") in page.text:
            raise Refusal("mask_not_found", number)

    at, unflagged = reasoning[1] if reasoning else turn[0], pages.unflagged
    for piece, is_trained in pages.pieces[number]:
        if isinstance(piece, Segment):
            span = extent([piece])
            if piece in unflagged and not is_trained:
                raise Refusal("mask_not_found", number)
        else:
            # The data's markers have no flags, so each is looked for before the next flag.
            limit = next((mark for mark, _ in page.marks if mark >= at), turn[1])
            found = page.text.find(piece, at, min(limit, turn[1]))
            span = (found, found + len(piece)) if found >= 0 else None
        if span:
            parts.append(_Part(*span, "text", is_trained))
            at = span[1]
    return parts
