"""Says which part of the chat each stretch of a sample is. The core's parts.rs does the same."""

from tokenmill._base.chat import Chat
from tokenmill._base.texts import any_of
from tokenmill._base.tokens import PARTS, mark_of
from tokenmill._labelling.reference.pages import NONE, Page

_PART_OF_KIND = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("name", "arguments"), "calls"),
    "tools": "tool_definitions",
    "tool": "tool_results",
    "assistant": "answers",
    "user": "user",
    "reasoning": "reasoning",
}
_STRUCTURED = (PARTS.index("calls"), PARTS.index("tool_definitions"))


def parts_of(page: Page, chat: Chat, cuts: list[str]) -> list[tuple[int, int, int]]:
    """Return the start, end and mark of each stretch. What lies between them is the template's."""
    spans: list[list[int]] = []
    last, part = None, ""
    for at, (segment, is_last) in page.marks:
        if not is_last:
            part, end = _PART_OF_KIND[segment.kind], spans[-1][1] if spans else 0
            if part == "answers" and page.text[end:at].rstrip().endswith("<think>"):
                part = "reasoning"
        elif (part, segment.kind) != ("reasoning", "assistant"):
            part = _PART_OF_KIND[segment.kind]
        if last == (segment.message, part):
            spans[-1][1] = at + 1
        else:
            why = 0 if segment.message == NONE else chat.messages[segment.message].why_untrained
            spans.append([at, at + 1, mark_of(part, why)])
        last = segment.message, part
    # Only the texts inside calls and definitions are marked, so these reach to the next marker.
    markers = any_of(cuts)
    for number, span in enumerate(spans):
        if span[2] % len(PARTS) in _STRUCTURED:
            before = spans[number - 1][1] if number else 0
            after = spans[number + 1][0] if number + 1 < len(spans) else len(page.text)
            span[0] = max(
                (m.end() for m in markers.finditer(page.text, before, span[0])), default=before
            )
            following = markers.search(page.text, span[1], after)
            span[1] = following.start() if following else after
    return [(start, end, mark) for start, end, mark in spans]
