"""Marks the parts of answers that `--untrained` names. The labellers then find them on the page."""

from collections.abc import Sequence
from itertools import accumulate

from msgspec import structs

from tokenmill._base.chat import Chat, Mask, Message
from tokenmill._base.errors import RowError
from tokenmill._base.texts import any_of
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.templates.dialect import inline_reasoning


def with_masks(chat: Chat, labelling: Labelling) -> Chat:
    """Apply `--untrained` to a chat. Raise RowError if a malformed call would be trained."""
    if not labelling.untrained and not chat.has_masks():
        return chat
    messages = list(chat.messages)
    answers = [number for number, message in enumerate(messages) if message.role == "assistant"]
    trains_all = labelling.train_on == "all"
    for number in answers[-1:] if labelling.train_on == "last" else answers:
        if messages[number].train and not trains_all:
            messages[number] = _masked(messages, number, labelling.untrained)
        if mask := messages[number].mask:
            for call, problem in mask.broken_calls:
                if trains_all or (messages[number].train and call not in mask.calls):
                    raise RowError(problem)
    return structs.replace(chat, messages=messages)


def check_edges(chat: Chat, markers: Sequence[str]) -> None:
    """Refuse a mask that starts or ends inside a marker, which the template may replace whole."""
    for number, answer in enumerate(chat.messages):
        if not (answer.mask and answer.train and answer.mask.text):
            continue
        texts = answer.texts()
        starts = [0, *accumulate(map(len, texts))]
        edges = [starts[part] + edge for part, *span in answer.mask.text for edge in span]
        for marker in any_of(markers).finditer("".join(texts)):
            if any(marker.start() < edge < marker.end() for edge in edges):
                raise RowError(
                    f"an untrained part of message {number + 1} starts or ends inside {marker[0]}",
                    "Move its edge to one side of that marker.",
                )


def _masked(messages: list[Message], number: int, untrained: Sequence[str]) -> Message:
    answer = messages[number]
    texts = answer.texts()
    failed = failed_calls(messages, number) if "failed-calls" in untrained else []
    inline = inline_reasoning(texts[0]) if texts and "reasoning" in untrained else None
    reasoning = bool(answer.reasoning) and "reasoning" in untrained
    mask = answer.mask or Mask()
    ranges = list(mask.text)
    if inline:
        inside = [r for r in ranges if r[0] == 0 and r[1] <= inline.end()]
        ranges[: len(inside)] = [(0, 0, max([inline.end(), *(end for _, _, end in inside)]))]
    calls = tuple(sorted({*mask.calls, *failed}))
    mask = Mask(tuple(ranges), calls, mask.reasoning or reasoning, mask.broken_calls)
    if not (mask.text or mask.calls or mask.reasoning):
        return answer
    answer = structs.replace(answer, mask=mask)
    has_more = answer.trained_text().strip() or (answer.reasoning and not mask.reasoning)
    answer.train = bool(has_more) or len(calls) < len(answer.tool_calls)
    return answer


def failed_calls(messages: list[Message], number: int) -> list[int]:
    """List an answer's failed calls.

    A result belongs to the call with its id, or else to that in its place.
    """
    calls, failed = messages[number].tool_calls, []
    ids = [call.id for call in calls]
    for at, result in enumerate(messages[number + 1 : number + 1 + len(calls)]):
        if result.role != "tool":
            break
        extra = result.extra or {}
        if extra.get("is_error"):
            own = extra.get("tool_call_id")
            failed.append(ids.index(own) if own is not None and ids.count(own) == 1 else at)
    return failed
