"""How a template opens and closes an answer, learnt from small probe chats."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokenmill._base.chat import Message
from tokenmill._labelling.templates.dialect import Dialect
from tokenmill._labelling.templates.markers import Markers
from tokenmill._labelling.templates.probing import ANSWER, CALL, QUESTION, RESULT, probe
from tokenmill._labelling.templates.source import Source

_NEXT_QUESTION = Message("user", "Zq8")
_NEXT_ANSWER = Message("assistant", "Zq9")


@dataclass(frozen=True, slots=True)
class Grammar:
    markers: Markers
    # What the generation prompt adds, and the part of it that begins every answer.
    generation_prompt: str
    header: str
    # What ends an answer when it is the last turn, and when it is not.
    last_closing: str
    middle_closing: str
    # What the template writes after the last closing: an end-of-chat EOS, or the next header.
    trailer: str
    # Where answers have no closing: the tokens that stop an answer and a tool call.
    stop_after_answer: str
    stop_after_call: str
    # The stop tokens that the model's files declare, and all that end an answer here.
    declared_stops: tuple[str, ...]
    stops: tuple[str, ...]

    @property
    def is_open_ended(self) -> bool:
        return not self.middle_closing


def _between(text: str, first: str, second: str) -> str:
    return text.partition(first)[2].partition(second)[0]


def find_grammar(
    source: Source, dialect: Dialect, markers: Markers, declared_stops: Sequence[str]
) -> Grammar:
    def render(*messages: Message, prompt: bool = False) -> str:
        return probe(source, dialect, *messages, prompt=prompt)

    two_turns = render(QUESTION, ANSWER, _NEXT_QUESTION, _NEXT_ANSWER)
    one_turn = render(QUESTION, ANSWER)
    opening = one_turn.partition("Zq1")[0]
    after_question = render(QUESTION).partition("Zq1")[2]
    prompt = render(QUESTION, prompt=True).partition("Zq1")[2]
    generation_prompt = prompt[markers.shared(prompt, after_question) :]
    asked = len(prompt) - len(generation_prompt)
    followed = min(
        markers.shared(prompt, _between(text, "Zq1", "Zq2"))
        for text in (one_turn, two_turns or one_turn)
    )

    end = one_turn.partition("Zq2")[2]
    # A template for single turns only has no middle, and its end stands for one.
    middle = _between(two_turns, "Zq2", "Zq8") if "Zq2" in two_turns else end
    last_closing = _last_closing(end, middle, opening, after_question, markers, declared_stops)
    middle_closing = last_closing
    if not middle.startswith(last_closing):
        middle_closing = _middle_closing(last_closing, middle, opening, markers)

    end_of_call = render(QUESTION, CALL).partition("Zq5")[2]
    if middle_closing:
        after_answer = after_call = ""
        call_stop = markers.last(
            end_of_call.rstrip().removesuffix(end[len(last_closing) :].strip())
        )
        ends = [markers.last(last_closing)]
        if call_stop in markers.tokens and not markers.closes_a_pair(call_stop, source.text):
            ends.append(call_stop)
    else:
        to_result = _between(render(QUESTION, CALL, RESULT), "Zq5", "Zq7")
        after_answer = _stop_in(middle, markers, declared_stops)
        after_call = _stop_in(to_result.removeprefix(end_of_call.rstrip()), markers, declared_stops)
        ends = [markers.last(last_closing), after_answer, after_call]

    return Grammar(
        markers=markers,
        generation_prompt=generation_prompt,
        header=prompt[asked:followed],
        last_closing=last_closing,
        middle_closing=middle_closing,
        trailer=end[len(last_closing) :].rstrip(),
        stop_after_answer=after_answer,
        stop_after_call=after_call,
        declared_stops=tuple(declared_stops),
        stops=tuple(dict.fromkeys(stop for stop in (*ends, *declared_stops) if stop)),
    )


def through_stop(text: str, stops: Sequence[str]) -> str | None:
    """The text up to the end of the first stop in it."""
    ends = [text.find(stop) + len(stop) for stop in stops if stop and stop in text]
    return text[: min(ends)] if ends else None


def _last_closing(
    end: str,
    middle: str,
    opening: str,
    after_question: str,
    markers: Markers,
    declared_stops: Sequence[str],
) -> str:
    shared = end[: markers.shared(end, middle)]
    rest = end[len(shared) :].strip()
    ends_every_chat = after_question.rstrip().endswith(rest)
    follows_closing = opening.endswith(middle[len(shared) :])
    if rest and shared.strip() and (ends_every_chat or follows_closing):
        # The rest is a trailer. If it is a header, its first marker is among the shared text.
        is_header = markers.through_first(rest) != rest or rest not in markers.find_all(rest)
        end = markers.through_first(shared) if is_header else shared
    return through_stop(end, declared_stops) or end.rstrip()


def _middle_closing(last_closing: str, middle: str, opening: str, markers: Markers) -> str:
    shared = markers.shared(last_closing, middle)
    # If all that follows is the user's header, as the chat's start shows it, nothing closes.
    first = markers.through_first(middle[shared:])
    only_header = len(markers.find_all(middle)) <= 1 and opening.endswith(middle.lstrip())
    return "" if only_header and not shared else middle[:shared] + first


def _stop_in(gap: str, markers: Markers, declared_stops: Sequence[str]) -> str:
    """The next role's marker, if the model can write it as one token, or else the EOS."""
    marker = markers.through_first(gap).strip()
    return marker if marker in markers.tokens else next(iter(declared_stops), "")
