"""Where an answer is trained on a page: from the end of its prompt, through its stop token."""

import re
from contextlib import suppress
from typing import NamedTuple

from tokenmill._base.errors import RowError
from tokenmill._base.texts import Span, any_of
from tokenmill._labelling.reference.pages import NONE, Mark, Page, Pages, Segment
from tokenmill._labelling.rendered import refusal
from tokenmill._labelling.templates.probing import OPEN_THINK

_EMPTY_THINK = re.compile(r"\s*(<think>\s*)?</think>")


class Turn(NamedTuple):
    """An answer's place on a page."""

    # There are several where the template writes one message as several turns.
    spans: list[Span]
    # This is the stop token to append, where the page ends with this answer and has none.
    missing_stop: str = ""

    @property
    def end(self) -> int:
        return self.spans[-1][1]


class Restoration(NamedTuple):
    """Reasoning to put back: `before + reasoning + after` replaces `span` of the answer's page."""

    span: Span
    before: str
    reasoning: str
    after: str


class Departure(NamedTuple):
    """How an answer's own page differs from its prompt: a kind of note, and the two texts."""

    kind: str
    prompt: str
    page: str


class RenderedAnswer:
    """One assistant message. Its own page is the chat up to and including it."""

    def __init__(self, pages: Pages, number: int, whole: Page) -> None:
        self.number, self._message = number, pages.chat.messages[number]
        self._grammar, self._markers = pages.template.grammar, pages.template.markers
        prompt, self.page = None, whole
        # A template may refuse part of a chat that it renders whole. Then we do without that part.
        with suppress(RowError):
            prompt = pages.render(number, prompt=True) if number else None
        with suppress(RowError):
            self.page = whole if number + 1 == whole.messages else pages.render(number + 1)
        unflagged = pages.unflagged
        self._segments = [s for s in pages.segments if s.message == number and s not in unflagged]
        # The lead is what the prompt has after the last text of the earlier messages.
        self._lead = None if prompt is None else prompt.text[_anchor(prompt, len(prompt.text)) :]

        if self.lacks_a_call(self.page, len(self.page.text)):
            raise refusal("call_left_out", number)
        if self.lacks_its_text(self.page, len(self.page.text)):
            raise refusal("answer_left_out", number)
        found = self._start(self.page)
        body = found and self._body(self.page, found[0])
        if not found or not body:
            raise refusal("not_found", number)
        start, unfollowed = found
        self._closing, self._is_closed = self._own_closing(*body)
        self.turn = self._own_turn(start, *body)
        self.restoration = self._restoration(start, unfollowed)
        has_more = self._message.tool_calls or self.segments("assistant") or self.restoration
        if not has_more and _lacks(self.page, self.turn.end, self.segments("reasoning")):
            raise refusal("answer_left_out", number)
        self.departure = prompt and self._departure(prompt, start)

    def find(self, page: Page) -> Turn | None:
        """Find this answer on a page where more messages may follow, if its place is certain."""
        if page.messages == self.page.messages:
            return self.turn
        found = self._start(page)
        body = found and self._body(page, found[0])
        if not found or not body:
            return None
        (body_end, limit), grammar = body, self._grammar
        following, bare = (
            page.text[body_end:limit],
            self._closing.removesuffix(grammar.last_closing),
        )
        end = None
        if self._is_closed and following.startswith(self._closing):
            end = body_end + len(self._closing), ""
        elif (grammar.is_open_ended or not self._is_closed) and following.startswith(bare):
            end = self._open_end(page, body_end + len(bare), limit)
        elif stop := page.find_stop(grammar.history_stops, body_end, limit):
            end = stop[1], ""
        spans = end and self._spans(page, found[0], body_end, end[0])
        return Turn(spans, end[1]) if end and spans else None

    def segments(self, kind: str, call: int = NONE) -> list[Segment]:
        return [s for s in self._segments if s.kind == kind and s.call == call]

    def lacks_a_call(self, page: Page, end: int) -> bool:
        """A call is shown by one of its text arguments or, if it has none, by its name or id."""
        turn = page.text[_anchor(page, self._reached(page)) : end]
        for at, call in enumerate(self._message.tool_calls):
            if self._message.mask and at in self._message.mask.calls:
                continue
            name = [] if call.id and call.id in turn else self.segments("name", at)
            if _lacks(page, end, self.segments("arguments", at) or name):
                return True
        return False

    def lacks_its_text(self, page: Page, end: int) -> bool:
        """Text beside a call may be left out. That is only a warning."""
        return not self._message.tool_calls and _lacks(page, end, self.segments("assistant"))

    def _reached(self, page: Page) -> int:
        """Return where the text of this message, or of a later one, first appears."""
        placed = ((at, mark.segment) for mark, at in page.first.items() if mark.segment.is_placed)
        return next((at for at, s in placed if s.message >= self.number), len(page.text))

    def _start(self, page: Page) -> tuple[int, str] | None:
        """Return where training starts, and the end of the prompt that the page does not follow."""
        grammar, header, text = self._grammar, self._grammar.header, page.text
        reached = self._reached(page)
        at, lead = _anchor(page, reached), self._lead
        if lead is None:
            # With no prompt, as when the assistant opens the chat, only the header can guide us.
            at = max((at + 1 for at, _ in page.marks if at < reached), default=0)
            lead = grammar.generation_prompt.lstrip() or header
            if not header or (at := text.find(header, at, reached)) < 0:
                return None
        if header and header in lead and not text.startswith(lead, at):
            # Line the two up at this answer's header. Empty answers may put others before it.
            *earlier, after = lead.split(header)
            gaps = text[at:reached].split(header, len(earlier))
            if len(gaps) > len(earlier):
                at, lead = reached - len(header + gaps[-1]), header + after
        start, rest = self._follow(lead, text, at, reached)
        is_unclosed = any(stop in rest for stop in grammar.stops)
        if is_unclosed and page.find_stop(grammar.stops, start, reached):
            # The turn before is not closed yet, and nothing shows where it ends.
            return None
        if header and header not in lead and text[start:reached].lstrip().startswith(header):
            # A header is never trained, even where the template's prompt lacks it.
            start = text.index(header, start) + len(header)
        return start, rest

    def _follow(self, lead: str, text: str, at: int, reached: int) -> tuple[int, str]:
        """Follow the prompt while the page agrees with it, even across other whitespace."""
        followed = self._markers.shared(lead, text[at:])
        while True:
            at, lead = at + followed, lead[followed:]
            asked, written = lead.lstrip(), text[at:reached].lstrip()
            if not (followed := self._markers.shared(asked, written)):
                return at, lead
            at, lead = reached - len(written), asked

    def _body(self, page: Page, start: int) -> tuple[int, int] | None:
        """Return where the answer's own text ends, and where another message's begins."""
        own = (at + 1 for mark, at in page.first.items() if mark.segment.message == self.number)
        others = (at for at, m in page.marks if at >= start and m.segment.message != self.number)
        body_end, limit = max([start, *own]), next(others, len(page.text))
        return (body_end, limit) if body_end <= limit else None

    def _own_closing(self, body_end: int, limit: int) -> tuple[str, bool]:
        """Return what follows the answer's text on its own page, and if it ends in a stop token."""
        grammar, page = self._grammar, self.page
        stops = grammar.stops if page.messages == self.number + 1 else grammar.history_stops
        closing = page.text[body_end:limit].rstrip().removesuffix(grammar.trailer).rstrip()
        if stop := page.find_stop(stops, body_end, body_end + len(closing)):
            return page.text[body_end : stop[1]], True
        may_stop = not grammar.is_open_ended and not self._stop_to_add()
        return closing, may_stop and closing.endswith(grammar.possible_stops)

    def _own_turn(self, start: int, body_end: int, limit: int) -> Turn:
        end: tuple[int, str] | None = body_end + len(self._closing), ""
        if not self._is_closed:
            end = self._open_end(self.page, body_end + len(self._closing), limit)
        if not end:
            raise refusal("no_stop", self.number)
        if not (spans := self._spans(self.page, start, body_end, end[0])):
            raise refusal("stop_inside", self.number)
        return Turn(spans, end[1])

    def _stop_to_add(self) -> str:
        grammar = self._grammar
        after_call = grammar.stop_after_call if self._message.tool_calls else ""
        return after_call or grammar.stop_after_answer

    def _open_end(self, page: Page, at: int, limit: int) -> tuple[int, str] | None:
        """An answer with no closing ends with the next turn's token, or else gets a stop token."""
        if not (self._grammar.is_open_ended or self._stop_to_add()):
            return None
        rest, stop = page.text[at:limit].lstrip(), self._stop_to_add()
        if marker := any_of(self._grammar.history_stops).match(rest):
            return limit - len(rest) + marker.end(), ""
        # Any other header, such as "User:" in plain text, would not stop generation.
        return (limit, stop) if stop and not rest and limit == len(page.text) else None

    def _spans(self, page: Page, start: int, body_end: int, end: int) -> list[Span] | None:
        """Training never runs past a stop token. It resumes after the header that follows it."""
        grammar, spans, at = self._grammar, [], start
        own = [at for mark, at in page.first.items() if mark.segment.message == self.number]
        while stop := page.find_stop(grammar.stops, at, body_end):
            at = stop[1]
            next_text = next((mark for mark in own if mark >= at), body_end)
            header = page.text.find(grammar.header, at, next_text) if grammar.header else -1
            if header < 0:
                return None
            # A first turn with none of the answer's text would teach an empty answer.
            if any(start <= mark < at for mark in own):
                spans.append((start, at))
            start = at = header + len(grammar.header)
        return [*spans, (start, end)]

    def _restoration(self, start: int, unfollowed: str) -> Restoration | None:
        """Where the prompt opens <think> and the template removes the reasoning, we put it back."""
        opened, reasoning = OPEN_THINK.search(self._lead or ""), self._message.reasoning
        own = self.segments("reasoning")
        if not (opened and reasoning and own) or self.page.messages != self.number + 1:
            return None
        if any(mark.segment in own for mark in self.page.first) or start != self.turn.spans[0][0]:
            return None
        empty, gap = _EMPTY_THINK.match(self.page.text, start), opened[1]
        after = f"{gap}</think>" if empty else f"{gap}</think>{gap * 2}"
        span = start, empty.end() if empty else start
        return Restoration(span, unfollowed, reasoning.strip("\n"), after)

    def _departure(self, prompt: Page, start: int) -> Departure | None:
        # Restoring reasoning puts back the end of the prompt too.
        trained_after = self.page.text[:start] + (
            self.restoration.before if self.restoration else ""
        )
        if trained_after == prompt.text:
            return None
        anchor = _anchor(self.page, self._reached(self.page))
        if trained_after[anchor:] == self._lead:
            return Departure("prompt_rewritten", prompt.text, self.page.text)
        return Departure("prompt_not_followed", self._lead or "", self.page.text[anchor:])


def _lacks(page: Page, end: int, segments: list[Segment]) -> bool:
    """Say whether there are segments, and none of them is on the page before `end`."""
    marks = (Mark(segment, is_last) for segment in segments for is_last in (False, True))
    return bool(segments) and not any(page.shows(mark, end) for mark in marks)


def _anchor(page: Page, before: int) -> int:
    """Return the end of the last text before this position that shows where a turn is."""
    ends = (at + 1 for mark, at in page.first.items() if at < before and mark.segment.is_placed)
    return max(ends, default=0)
