"""Where an answer is trained on a page: from the end of its prompt, through its stop token."""

import re
from contextlib import suppress
from typing import NamedTuple

from tokenmill._base.chat import ToolCall
from tokenmill._base.errors import RowError
from tokenmill._base.texts import Span, any_of
from tokenmill._labelling.reference.pages import NONE, Mark, Page, Pages, Segment, spliced
from tokenmill._labelling.rendered import Refusal
from tokenmill._labelling.templates.probing import OPEN_THINK

_EMPTY_THINK = re.compile(r"\s*(<think>\s*)?</think>")


class Turn(NamedTuple):
    """An answer's place on a page."""

    start: int
    end: int
    # This is the stop token to append, where the page ends with this answer and has none.
    missing_stop: str = ""


class RenderedAnswer:
    """One assistant message. Its own page is the chat up to and including it.

    Where the template's rendering of that is not what happens at inference, we mend the page, so
    that it is the answer's prompt followed by what the model would write.
    """

    def __init__(self, pages: Pages, number: int, whole: Page) -> None:
        self.number, self._message = number, pages.chat.messages[number]
        self._grammar, self._markers = pages.template.grammar, pages.template.markers
        self._follows_result = number > 0 and pages.chat.messages[number - 1].role == "tool"
        prompt, self.page = None, whole
        # A template may refuse part of a chat that it renders whole. Then we do without that part.
        with suppress(RowError):
            prompt = pages.render(number, prompt=True) if number else None
        with suppress(RowError):
            self.page = whole if number + 1 == whole.messages else pages.render(number + 1)
        unflagged = pages.unflagged
        self._segments: dict[tuple[str, int], list[Segment]] = {}
        for segment in pages.segments:
            if segment.message == number and segment not in unflagged:
                self._segments.setdefault((segment.kind, segment.call), []).append(segment)
        # The lead is what the prompt has after the last text of the earlier messages.
        self._lead = None if prompt is None else prompt.text[_anchor(prompt, len(prompt.text)) :]

        if self.lacks_a_call(self.page, len(self.page.text)):
            raise Refusal("call_left_out", number)
        if self.lacks_its_text(self.page, len(self.page.text)):
            raise Refusal("answer_left_out", number)
        # These are the kinds of departure that mending the page took.
        self.mends: list[str] = []
        if prompt and self.page.messages == number + 1:
            self.page = self._mended(pages, prompt)
        start = self._start(self.page)
        if start is None or not (body := self._body(self.page, start)):
            raise Refusal("not_found", number)
        self._closing, self._is_closed = self._own_closing(*body)
        self.turn = self._own_turn(start, *body)
        has_more = self._message.tool_calls or self.segments("assistant")
        if not has_more and _lacks(self.page, self.turn.end, self.segments("reasoning")):
            raise Refusal("answer_left_out", number)
        self.follows_prompt = prompt is not None and self.page.text[:start] == prompt.text
        # If it does not, these are the prompt and the page from the last text that they share.
        self.departure = None
        if self._lead is not None and not self.follows_prompt:
            anchor = _anchor(self.page, self._reached(self.page))
            self.departure = self._lead, self.page.text[anchor:]
        self.goes_on_after_stop = max(self._own_marks(self.page), default=0) >= self.turn.end

    def find(self, page: Page) -> Turn | None:
        """Find this answer on a page where more messages may follow, if its place is certain."""
        if page is self.page:
            return self.turn
        start = self._start(page)
        if start is None or not (body := self._body(page, start)):
            return None
        (body_end, limit), grammar = body, self._grammar
        following = page.text[body_end:limit]
        bare = self._closing.removesuffix(grammar.last_closing)
        end = None
        if self._is_closed and following.startswith(self._closing):
            end = body_end + len(self._closing), ""
        elif (grammar.is_open_ended or not self._is_closed) and following.startswith(bare):
            end = self._open_end(page, body_end + len(bare), limit)
        elif stop := page.find_stop(grammar.history_stops, body_end, limit):
            end = stop[1], ""
        stops_early = page.find_stop(grammar.stops, start, body_end)
        return Turn(start, *end) if end and not stops_early else None

    def segments(self, kind: str, call: int = NONE) -> list[Segment]:
        return self._segments.get((kind, call), [])

    def lacks_a_call(self, page: Page, end: int) -> bool:
        """A call must show one of its text arguments, and its name or an id that holds the name."""
        turn = page.text[_anchor(page, self._reached(page)) : end]
        for at, call in enumerate(self._message.tool_calls):
            if self._message.mask and at in self._message.mask.calls:
                continue
            is_named = is_named_by_id(call) and str(call.id) in turn
            name = [] if is_named else self.segments("name", at)
            if _lacks(page, end, name) or _lacks(page, end, self.segments("arguments", at)):
                return True
        return False

    def lacks_its_text(self, page: Page, end: int) -> bool:
        """Text beside a call may be left out. That is only a warning."""
        return not self._message.tool_calls and _lacks(page, end, self.segments("assistant"))

    def _reached(self, page: Page) -> int:
        """Return where the text of this message, or of a later one, first appears."""
        placed = ((at, mark.segment) for mark, at in page.first.items() if mark.segment.is_placed)
        return next((at for at, s in placed if s.message >= self.number), len(page.text))

    def _own_marks(self, page: Page, of_calls: bool = False) -> list[int]:
        own = ((at, m.segment) for m, at in page.first.items() if m.segment.message == self.number)
        return [at for at, segment in own if not of_calls or segment.call != NONE]

    def _start(self, page: Page) -> int | None:
        """Return where training starts."""
        if not (parting := self._parting(page)):
            return None
        start, header, reached = parting[0], self._grammar.header, self._reached(page)
        if gap := self._stop_and_header(page, start, reached):
            # The prompt has left the turn before this one open.
            return gap[1]
        is_lacking = self._lead is not None and header not in self._lead
        # Where a prompt has no header after a tool's result, the model must write one itself.
        is_the_models = self._follows_result and self._grammar.generation_prompt.strip()
        if (
            is_lacking
            and not is_the_models
            and page.text[start:reached].lstrip().startswith(header)
        ):
            return page.text.index(header, start) + len(header)
        return start

    def _parting(self, page: Page) -> tuple[int, str] | None:
        """Return where the page parts from the prompt, and what the prompt has after that."""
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
        body_end = max([start, *(at + 1 for at in self._own_marks(page))])
        calls_end = max(self._own_marks(page, of_calls=True), default=body_end)
        if page.find_stop(self._grammar.stops, calls_end, body_end):
            # The template writes the text beside a call after the call's stop token.
            body_end = calls_end + 1
        marks = ((at, mark.segment.message) for at, mark in page.marks if at >= start)
        limit = next((at for at, message in marks if message != self.number), len(page.text))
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
            raise Refusal("no_stop", self.number)
        if self.page.find_stop(self._grammar.stops, start, body_end):
            raise Refusal("stop_inside", self.number)
        return Turn(start, *end)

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

    def _mended(self, pages: Pages, prompt: Page) -> Page:
        page = self.page
        if not (parting := self._parting(page)):
            return page
        start, unfollowed = parting
        parts: list[tuple[Page, int, int] | str] = [(page, 0, start)]
        is_rewritten = not page.text.startswith(prompt.text[: _anchor(prompt, len(prompt.text))])
        if is_rewritten or not all(page.shows(mark, start) for mark in prompt.first):
            parts = [(prompt, 0, len(prompt.text) - len(unfollowed))]
            self.mends.append("prompt_restored")
        is_removed = _lacks(page, len(page.text), self.segments("reasoning"))
        if is_removed and (wrapper := self._reasoning_wrapper(start)):
            (opening, closing, start), reasoning = wrapper, pages.reasoning_of(self.number)
            parts = [(prompt, 0, len(prompt.text)), opening]
            parts += [(reasoning, 0, len(reasoning.text)), closing]
            self.mends.append("reasoning_restored")
        first_call = min(self._own_marks(page, of_calls=True), default=0)
        if gap := self._stop_and_header(page, self._reached(page), first_call):
            # Training these would teach the model to stop before it has made its call.
            parts.append((page, start, gap[0]))
            start = gap[1]
            self.mends.append("call_joined")
        parts.append((page, start, len(page.text)))
        return spliced(page.messages, parts) if self.mends else page

    def _reasoning_wrapper(self, start: int) -> tuple[str, str, int] | None:
        """Return what goes before and after restored reasoning, and where the page resumes."""
        lead = self._lead or ""
        if opened := OPEN_THINK.search(lead):
            empty, gap = _EMPTY_THINK.match(self.page.text, start), opened[1]
            return "", f"{gap}</think>{'' if empty else gap * 2}", empty.end() if empty else start
        opening, closing = self._grammar.reasoning_opening, self._grammar.reasoning_closing
        if not opening or lead.rstrip().endswith(closing.strip()):
            return None
        return "" if lead.endswith(opening) else opening, closing, start

    def _stop_and_header(self, page: Page, start: int, end: int) -> Span | None:
        header, stop = self._grammar.header, page.find_stop(self._grammar.stops, start, end)
        if not (stop and header) or (at := page.text.find(header, stop[1], end)) < 0:
            return None
        return stop[0], at + len(header)


def is_named_by_id(call: ToolCall) -> bool:
    """Some models spell a tool's name only inside the call's id, as in functions.tide:0."""
    return call.name in (call.id or "")


def _lacks(page: Page, end: int, segments: list[Segment]) -> bool:
    """Say whether there are segments, and none of them is on the page before `end`."""
    marks = (Mark(segment, is_last) for segment in segments for is_last in (False, True))
    return bool(segments) and not any(page.shows(mark, end) for mark in marks)


def _anchor(page: Page, before: int) -> int:
    """Return the end of the last text before this position that shows where a turn is."""
    ends = (at + 1 for mark, at in page.first.items() if at < before and mark.segment.is_placed)
    return max(ends, default=0)
