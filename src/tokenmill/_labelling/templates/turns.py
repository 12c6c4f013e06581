"""Where an answer is trained: from the end of its prompt, through the token that stops it.

Everything here reads pages, in which data is hidden behind slots. So no text of the user's can be
mistaken for a header or a closing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from tokenmill._base.errors import RowError
from tokenmill._base.texts import shared_length
from tokenmill._labelling.templates.grammar import Grammar, through_stop
from tokenmill._labelling.templates.markers import Markers
from tokenmill._labelling.templates.pages import Page, Pages
from tokenmill._labelling.templates.tracing.graph import SLOT, Field, Operation

# Rendering each answer's whole history is quadratic. Past this many messages, an answer's prompt
# is rendered from the chat's first and latest exchanges alone.
WHOLE_HISTORY = 128
_KEPT_MESSAGES = 8


@dataclass(frozen=True, slots=True)
class Turn:
    """An answer's place on a page."""

    start: int
    # Characters after `start` that are still prompt, because the data repeats a prefill.
    prefilled: int
    follows_prompt: bool
    end: int = 0
    # The stop token to add, where the page ends with this answer and has none.
    missing_stop: str = ""


class Answer:
    """One assistant message, as it is rendered when it is the last."""

    def __init__(self, pages: Pages, grammar: Grammar, number: int) -> None:
        self.number = number
        self._pages = pages
        self._grammar = grammar
        self._form = pages.shape.message(number)
        self._history = _history(pages, number)
        self.has_whole_history = len(self._history) == number
        self._prompt = self._render_prompt()
        with_answer = range(number + 1) if self.has_whole_history else (*self._history, number)
        self.page = pages.render(with_answer)
        start = self._start(self.page)
        if start is None:
            raise self.uncertain()
        self._body_end, self._closing = self._own_closing(start)
        self._text = self.page.text[start.start : self._body_end] + self._closing
        self.turn = self._finish(self.page, start, start.start + len(self._text))
        self.has_prompts_history = self._has_prompts_history()

    def find(self, page: Page) -> Turn | None:
        """This answer on a page where more may follow it, if it can be found for certain."""
        if page is self.page:
            return self.turn
        start = self._start(page)
        if start is None:
            return None
        as_when_last = page.text.startswith(self._text, start.start)
        end = start.start + len(self._text) if as_when_last else self._rewritten_end(page, start)
        return None if end is None else self._finish(page, start, end)

    def uncertain(self) -> RowError:
        return RowError(
            f"the answer in message {self.number + 1} cannot be found for certain in what the "
            "chat template renders"
        )

    def _has_prompts_history(self) -> bool:
        """Whether earlier turns stay as the prompt had them, once this answer follows."""
        prompt, page = self._prompt, self.page
        if prompt is None or page.text.startswith(prompt.text):
            return True
        asked = prompt.text[: prompt.last_placed_before(len(prompt.text))[0]]
        return self._pages.trace.equal(
            asked, page.text[: page.last_placed_before(self.turn.start)[0]]
        )

    def _render_prompt(self) -> Page | None:
        # A chat may open with the assistant, and then there is no prompt to ask the template for.
        if not self._history:
            return None
        try:
            return self._pages.render(self._history, prompt=True)
        except RowError:
            if any(self._pages.shape.message(n).role == "user" for n in self._history):
                raise
            return None

    def _start(self, page: Page) -> Turn | None:
        grammar, prompt = self._grammar, self._prompt
        if prompt and page.text.startswith(prompt.text):
            return Turn(len(prompt.text), 0, True)
        reached = page.reaches(self.number)
        anchor, anchor_turn = page.last_placed_before(reached)
        asked = grammar.generation_prompt
        if prompt:
            prompt_anchor, prompt_turn = prompt.last_placed_before(len(prompt.text))
            if prompt_turn != anchor_turn:
                return None
            lead = prompt.text[prompt_anchor:]
            if page.text.startswith(lead, anchor):
                return Turn(anchor + len(lead), 0, True)
            before = self._pages.render(self._history)
            closing = before.text[before.last_placed_before(len(before.text))[0] :]
            closed = grammar.markers.shared(lead, closing)
            asked = lead[closed:]
            if page.text.startswith(lead[:closed], anchor):
                return self._parting(page, anchor + closed, asked)
        # The turn before is not closed as it is in the prompt, so look for this turn's header.
        header = grammar.header
        if not header or page.text.count(header, anchor, reached) != 1:
            return None
        return self._parting(page, page.text.index(header, anchor), asked)

    def _parting(self, page: Page, header_at: int, asked: str) -> Turn:
        """Follow the generation prompt as far as the turn does."""
        markers = self._grammar.markers
        end = min(header_at + len(asked) + 80, page.reaches(self.number + 1))
        turn = page.text[header_at:end]
        followed = markers.shared(asked, turn)
        rest, prefilled = asked[followed:], 0
        if rest and SLOT.match(turn, shared_length(asked, turn)):
            prefilled = self._pages.trace.observe(_shared(markers), rest, turn[followed:])
        return Turn(header_at + followed, prefilled, prefilled == len(rest))

    def _own_closing(self, start: Turn) -> tuple[int, str]:
        grammar, page = self._grammar, self.page
        slots = page.slots_in(start.start, len(page.text))
        if (
            any(_mixes_turns(node.fields) for _, node in slots)
            or page.reaches(self.number) < start.start
        ):
            raise self.uncertain()
        body_end = slots[-1][0] + 1 if slots else start.start
        closing = page.text[body_end:].rstrip().removesuffix(grammar.trailer).rstrip()
        closing = through_stop(closing, grammar.declared_stops) or closing
        if grammar.is_open_ended:
            if slots and any(map(grammar.markers.find_all, slots[-1][1].literals)):
                raise self.uncertain()
            return body_end, closing.removesuffix(grammar.last_closing)
        stop = grammar.markers.last(closing)
        is_marker = stop in grammar.markers.find_all(closing)
        in_pair = grammar.markers.closes_a_pair(stop, page.text[start.start :])
        if not closing.endswith(grammar.stops) and (not is_marker or in_pair):
            raise RowError(
                f"the chat template ends the answer in message {self.number + 1} with no token "
                "that stops generation"
            )
        return body_end, closing

    def _rewritten_end(self, page: Page, start: Turn) -> int | None:
        grammar = self._grammar
        slots = page.slots_in(start.start, page.reaches(self.number + 1))
        if any(_mixes_turns(node.fields) for _, node in slots):
            return None
        # A tool result's header may repeat the call's name, so the last slot need not be ours.
        ends = [at + 1 for at, node in reversed(slots) if node.turn == self.number] or [start.start]
        for end in ends:
            if page.text.startswith(self._closing, end) and (self._closing or end > start.start):
                return end + len(self._closing)
        if grammar.is_open_ended:
            return None
        stops = (grammar.markers.last(self._closing), grammar.middle_closing)
        for end in ends:
            if closing := through_stop(page.literal_from(end), stops):
                return end + len(closing)
        return None

    def _finish(self, page: Page, start: Turn, end: int) -> Turn:
        grammar = self._grammar
        if not grammar.is_open_ended:
            return replace(start, end=end)
        following = page.literal_from(end)
        if next_marker := grammar.markers.through_first(following):
            return replace(start, end=end + len(next_marker))
        stop = grammar.stop_after_call if self._form.calls else grammar.stop_after_answer
        if end + len(following) < len(page.text) or not stop:
            raise RowError(
                f"nothing in the chat template ends the answer in message {self.number + 1}, so "
                "the model could not learn to stop",
                "Choose another template with --template.",
            )
        return replace(start, end=len(page.text), missing_stop=stop)


@cache
def _shared(markers: Markers) -> Operation:
    return Operation(markers.shared, typed=True)


def _mixes_turns(fields: frozenset[Field]) -> bool:
    return len({field.turn for field in fields if field.turn >= 0}) > 1


def _history(pages: Pages, number: int) -> Sequence[int]:
    """The messages from which an answer's prompt is rendered."""
    if number < WHOLE_HISTORY:
        return range(number)

    def role(at: int) -> str:
        return pages.shape.message(at).role

    # The messages that are left out begin and end so that roles still follow in the same order.
    for resumed in range(number - _KEPT_MESSAGES, number - WHOLE_HISTORY // 2, -1):
        for left in range(_KEPT_MESSAGES, 2 * _KEPT_MESSAGES):
            if (role(left - 1), role(left)) == (role(resumed - 1), role(resumed)):
                return (*range(left), *range(resumed, number))
    return range(number)
