"""How a template opens and closes an answer, learnt from small probe chats.

Under ChatML, a finished answer is `<|im_start|>assistant\\nBlue.<|im_end|>\\n`. Its *header* is
`<|im_start|>assistant\\n`, and its *closing* is `<|im_end|>`, which is also its stop token. What
ends every chat after the last closing, such as an EOS or the next header, is the *trailer*.
"""

import re
from collections.abc import Sequence
from functools import partial

from msgspec import Struct, structs

from tokenmill._base.chat import Message
from tokenmill._base.texts import shared_length
from tokenmill._labelling.templates.dialect import Dialect
from tokenmill._labelling.templates.jinja import Jinja
from tokenmill._labelling.templates.markers import Markers, closes_a_pair
from tokenmill._labelling.templates.probing import (
    ANSWER,
    CALL,
    NEXT_ANSWER,
    NEXT_QUESTION,
    QUESTION,
    RESULT,
    TWO_CALLS,
    probe,
)

# This is the assistant's name in a header, with the punctuation or marker that ends it.
_ROLE_NAME = re.compile(
    r"(?i)(?:assistant|model|bot|gpt|response)[^\w\s<]*(?:<[^<>\s]*end[^<>\s]*>)?\n*"
)


class Grammar(Struct, frozen=True):
    generation_prompt: str
    # Empty where the user's turn writes it, as with [/INST].
    header: str
    last_closing: str
    trailer: str
    # This says whether an answer has no closing of its own, so that the next turn's marker has to
    # stop it.
    is_open_ended: bool
    # These are the tokens to append where a chat ends with an answer, or a call, that nothing
    # closes.
    stop_after_answer: str
    stop_after_call: str
    # These are the stop tokens that were found here, and those that the model's files declare.
    stops: tuple[str, ...]
    # This is what ends an answer once more turns follow, where that differs, as gpt-oss's <|end|>
    # does.
    history_stops: tuple[str, ...]
    # These are the template's other markers that may end an answer, since they close no pair.
    possible_stops: tuple[str, ...]
    # This is what begins each of several calls, such as <tool_call>. Empty if the name begins it.
    call_opener: str
    # These stand around a tool's result, as <tool_response> and </tool_response> do.
    result_tags: tuple[str, ...]
    # A reasoning block may be closed by a marker and then this, as in <|close|>think<|sep|>.
    reasoning_tail: str
    # Where the template shows reasoning only beside a call, these are what it writes around it.
    reasoning_opening: str = ""
    reasoning_closing: str = ""


def find_grammar(
    jinja: Jinja, dialect: Dialect, markers: Markers, declared: Sequence[str]
) -> Grammar:
    render = partial(probe, jinja, dialect)
    one_turn = render(QUESTION, ANSWER)
    two_turns = render(QUESTION, ANSWER, NEXT_QUESTION, NEXT_ANSWER) or one_turn
    opening = one_turn.partition("Zq1")[0]
    after_question = render(QUESTION).partition("Zq1")[2]
    prompt = render(QUESTION, prompt=True).partition("Zq1")[2]
    generation_prompt = prompt[markers.shared(prompt, after_question) :]
    before_answers = [_between(text, "Zq1", "Zq2") for text in (one_turn, two_turns)]

    end = one_turn.partition("Zq2")[2]
    # A template for single turns has no middle, and its end stands for one.
    middle = _between(two_turns, "Zq2", "Zq8") if "Zq2" in two_turns and "Zq8" in two_turns else end
    last_closing = _last_closing(end, middle, opening, after_question, markers, declared)
    middle_closing = last_closing
    if not middle.startswith(last_closing):
        middle_closing = _middle_closing(last_closing, middle, opening, markers)
    trailer = end[len(last_closing) :].rstrip()
    if trailer.strip() == markers.last(last_closing):
        # A stop token that is written twice could not be told from the closing.
        trailer = ""
    is_open_ended = "Zq2" in one_turn and not middle_closing
    after_answer = _next_marker(middle, markers, declared) if is_open_ended else ""
    stops = [stop for stop in (markers.last(last_closing), after_answer) if stop]
    reasoned = render(QUESTION, Message("assistant", "Zq2", reasoning="Zq8"))
    inside_answers = (
        _between(reasoned, "Zq8", "Zq2") if "Zq2" in reasoned.partition("Zq8")[2] else ""
    )
    if stops and declared and stops[0] not in declared and stops[0] in inside_answers:
        # Generation goes on through a closing that also ends the reasoning, so a stop must follow.
        stops, after_answer = [], declared[0]

    # A call may end in a stop token of its own, or get one only once its result follows.
    spelt = (m for m in markers.find_all(jinja.source) if m not in inside_answers)
    possible = [m for m in spelt if not closes_a_pair(m, jinja.source)]
    call_end = render(QUESTION, CALL).partition("Zq5")[2].rstrip()
    call_end, after_call = call_end.removesuffix(trailer.strip()).rstrip(), ""
    if not _through_stop(call_end, [*stops, *declared]):
        to_result = _between(render(QUESTION, CALL, RESULT), "Zq5", "Zq7").removeprefix(call_end)
        following, last = markers.through_first(to_result).strip(), markers.last(call_end)
        # With one marker between turns, each role's header is what stops the turn before it.
        headers_stop = is_open_ended and len(markers.find_all(middle)) <= 1
        if following in (*stops, *declared) or (headers_stop and following in markers.tokens):
            after_call = following
        elif last in markers.tokens and last in possible:
            stops.append(last)
        elif headers_stop:
            after_call = next(iter(declared), "")
        stops.append(after_call)

    # What closes earlier answers stops generation too, unless answers also hold it.
    middle_stop = markers.last(middle_closing)
    if middle_stop in markers.tokens and middle_stop not in inside_answers:
        stops.append(middle_stop)
    return Grammar(
        generation_prompt=generation_prompt,
        header=_header(generation_prompt, prompt, before_answers, markers),
        last_closing=last_closing,
        trailer=trailer,
        is_open_ended=is_open_ended,
        stop_after_answer=after_answer,
        stop_after_call=after_call,
        stops=_distinct(*stops, *declared),
        history_stops=_distinct(*stops, *declared, middle_stop),
        possible_stops=_distinct(*possible),
        call_opener=_call_opener(render(QUESTION, TWO_CALLS), [*stops, *declared], markers),
        result_tags=_result_tags(render(QUESTION, CALL, RESULT), markers),
        reasoning_tail=_reasoning_tail(reasoned, markers),
    )


def with_reasoning_wrapper(grammar: Grammar, jinja: Jinja, dialect: Dialect) -> Grammar:
    """Learn what stands around reasoning, from all that it adds to a call."""
    plain = probe(jinja, dialect, QUESTION, CALL)
    reasoned = probe(jinja, dialect, QUESTION, structs.replace(CALL, reasoning="Zq8"))
    before, _, after = reasoned.partition("Zq8")
    start = before.rfind(grammar.header) + len(grammar.header)
    if not (grammar.header and before[:start] == plain[:start] and after.endswith(plain[start:])):
        return grammar
    closing = after.removesuffix(plain[start:])
    return structs.replace(grammar, reasoning_opening=before[start:], reasoning_closing=closing)


def _result_tags(answered: str, markers: Markers) -> tuple[str, ...]:
    before, _, after = answered.partition("Zq5")[2].partition("Zq7")
    pairs = (
        (opener, closer)
        for closer in markers.find_all(after)[:2]
        for opener in markers.find_all(before)[-2:]
        if opener != closer and closes_a_pair(closer, opener)
    )
    return next(pairs, ())


def _reasoning_tail(reasoned: str, markers: Markers) -> str:
    before, _, after = reasoned.partition("Zq8")
    first, *rest = [*markers.find_all(after.partition("Zq2")[0]), ""]
    tail = rest and re.match(rf"\w+{re.escape(rest[0])}", after.partition(first)[2])
    return tail[0] if tail and rest[0] and before.endswith(tail[0]) else ""


def _distinct(*texts: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))


def _between(text: str, first: str, second: str) -> str:
    return text.partition(first)[2].partition(second)[0]


def _through_stop(text: str, stops: Sequence[str]) -> str | None:
    """Return the text up to the end of the first stop in it."""
    ends = [text.find(stop) + len(stop) for stop in stops if stop and stop in text]
    return text[: min(ends)] if ends else None


def _header(
    generation_prompt: str, prompt: str, before_answers: list[str], markers: Markers
) -> str:
    """Return the longest start of the generation prompt that finished answers have too."""
    asked = generation_prompt.lstrip()
    if asked:
        starts = (before[at:] for before in before_answers[:1] for at in range(len(before)))
        best = max(starts, key=lambda start: markers.shared(asked, start), default="")
        header = asked[: markers.shared(asked, best)]
        while header not in before_answers[-1]:
            header = header[: markers.shared(header, header[:-1])]
        return header
    # With no generation prompt, a header is known by the role that it names.
    written = before_answers[0][markers.shared(before_answers[0], prompt) :].lstrip()
    role = None if _ROLE_NAME.search(prompt) else _ROLE_NAME.search(written)
    return written[: role.end()] if role else ""


def _last_closing(
    end: str,
    middle: str,
    opening: str,
    after_question: str,
    markers: Markers,
    declared: Sequence[str],
) -> str:
    """`end` follows the last answer, and `middle` lies between an answer and the next question."""
    shared = end[: markers.shared(end, middle)]
    if closing := _through_stop(shared, declared):
        return closing
    rest = end[len(shared) :].strip()
    question_closing = markers.through_first(after_question).strip()
    if rest and question_closing in markers.tokens and question_closing in shared:
        # What closes a question closes an answer too, and the rest is a trailer.
        return "".join(shared.partition(question_closing)[:2])
    ends_every_chat = after_question.rstrip().endswith(rest)
    follows_closing = opening.endswith(middle[len(shared) :])
    if rest and shared.strip() and (ends_every_chat or follows_closing):
        # The rest is a trailer. If it is a header, its first marker is among the shared text.
        is_header = markers.through_first(rest) != rest or rest not in markers.find_all(rest)
        end = markers.through_first(shared) if is_header else shared
    return _through_stop(end, declared) or end.rstrip()


def _middle_closing(last_closing: str, middle: str, opening: str, markers: Markers) -> str:
    shared = markers.shared(last_closing, middle)
    # If all that follows is the user's header, as the chat's start shows it, nothing closes.
    first = markers.through_first(middle[shared:])
    only_header = len(markers.find_all(middle)) <= 1 and opening.endswith(middle.lstrip())
    return "" if only_header and not shared else middle[:shared] + first


def _call_opener(two_calls: str, stops: list[str], markers: Markers) -> str:
    """Return the first marker, or else the first text, that comes before both calls' names."""
    first, _, rest = two_calls.partition("Zq1")[2].partition("zq3")
    second, named, _ = rest.partition("Zq5")[2].partition("zq3")
    # A call's id and number may come before its name, and differ from call to call.
    first, second = (re.sub(r"\d", "0", text)[::-1] for text in (first, second))
    shared = first[: shared_length(first, second)][::-1] if named else ""
    # The two may also share the last characters of different markers.
    shared = re.sub(r"\A[^<\s]*>", "", shared)
    openers = (marker for marker in markers.find_all(shared) if marker not in stops)
    return next(openers, re.split("zq|0", shared)[0].strip())


def _next_marker(gap: str, markers: Markers, declared: Sequence[str]) -> str:
    """Return the next role's marker, if the model can write it as one token, or else the EOS."""
    marker = markers.through_first(gap).strip()
    return marker if marker in markers.tokens else next(iter(declared), "")
