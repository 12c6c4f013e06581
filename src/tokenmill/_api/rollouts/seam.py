"""The template's text between an answer and the next message, and how much of it the ids have."""

from functools import cached_property

from msgspec import Struct

from tokenmill._base.errors import RowError
from tokenmill._base.texts import any_of
from tokenmill._labelling.templates import ChatTemplate
from tokenmill._labelling.templates.markers import closes_a_pair

# Shorter plain text, such as the "[" that opens a list of results, says nothing as an answer's end.
_SHORTEST_HEADER = 4


class Seam(Struct, frozen=True, dict=True):
    """Under ChatML, `stop` is `<|im_end|>`, and `lead` is `\\n<|im_start|>user\\n`."""

    template: ChatTemplate
    # This is what the closing has before its stop token, such as Command R's <|END_RESPONSE|>.
    before_stop: str
    # Empty where a header in plain text is all that lies between two turns.
    stop: str
    lead: str
    # This says whether the stop token opens the next turn, as GLM's <|user|> does, and closes
    # nothing.
    stop_is_header: bool
    # After a call: the marker that ends the call itself, such as </tool_call>, if it has one.
    call_end: str = ""

    @property
    def text(self) -> str:
        return self.before_stop + self.stop + self.lead

    def written(self, tail: str) -> int:
        """Return how many of the seam's characters are not needed after ids that end in `tail`."""
        if self.stop and not self.stop_is_header:
            # Any other stop token closes the turn as well as the template's own.
            tail = any_of(self.template.grammar.history_stops).sub(lambda _: self.stop, tail)
        if length := self._overlap(tail):
            return length
        if length := self._overlap(tail.rstrip()):
            # The ids have whitespace of their own there.
            return _after_spaces(self.text, length)
        spaces = range(_after_spaces(self.text, 0), -1, -1)
        return next(length for length in spaces if tail.endswith(self.text[:length]))

    def header_in(self, tail: str) -> str:
        """Return as much of the next turn's header as `tail` ends in."""
        return self.text[self._header_start : self.written(tail)]

    @property
    def _header_start(self) -> int:
        closing = self.before_stop + ("" if self.stop_is_header else self.stop)
        return _after_spaces(self.text, len(closing))

    def _overlap(self, tail: str) -> int:
        return next((end for piece, end in self._pieces if tail.endswith(piece)), 0)

    @cached_property
    def _pieces(self) -> list[tuple[str, int]]:
        """Return the parts of the seam that ids may end in, and where each ends.

        Longest comes first.

        A part starts where the closing, the stop token or the header does. A later start would
        take the end of a generation prompt, such as <|end_header_id|>, for the next header.
        """
        text, markers = self.text, self.template.markers
        spelt = any_of(markers.tokens).finditer(text)
        inside_tokens = {at for token in spelt for at in range(token.start() + 1, token.end())}
        pieces = []
        for at in {0, len(self.before_stop), self._header_start}:
            start = _after_spaces(text, at)
            first = markers.through_first(text[start:])
            if first in (*markers.tokens, self.stop) or len(first) >= _SHORTEST_HEADER:
                ends = range(start + max(len(first), 1), len(text) + 1)
                pieces += [(text[start:end], end) for end in ends if end not in inside_tokens]
        return sorted(pieces, key=lambda piece: (-len(piece[0]), piece[1]))


def find_seam(template: ChatTemplate, gap: str, rest: str, follows_call: bool) -> Seam:
    """`gap` lies between an answer's last text and the next message's first. `rest` follows it."""
    grammar = template.grammar
    found = any_of(grammar.history_stops).search(gap)
    if not found:
        if follows_call:
            raise RowError(
                "the chat template ends a tool call with no token that stops generation",
                "Choose a template that can express it.",
            )
        return Seam(template, "", "", gap, stop_is_header=True)
    before, stop, lead = gap[: found.start()], found[0], gap[found.end() :]
    call_end = ""
    if follows_call:
        # The rest of the call is for the model to write, and is no part of the closing.
        call = before.removesuffix(grammar.last_closing.removesuffix(stop)).rstrip()
        before, last = before[len(call) :], template.markers.find_all(call)[-1:]
        call_end = next(filter(call.endswith, last), "")
    is_header = grammar.is_open_ended and (stop == grammar.stop_after_call or not lead.strip())
    # Gemma 4 stops at <|tool_response>, which <tool_response|> closes after the result.
    opens_a_pair = any(closes_a_pair(marker, stop) for marker in template.markers.find_all(rest))
    return Seam(template, before, stop, lead, is_header or opens_a_pair, call_end)


def _after_spaces(text: str, at: int) -> int:
    return len(text) - len(text[at:].lstrip())
