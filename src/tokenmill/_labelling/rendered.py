"""What either labeller makes of a chat, and the words for its warnings and refusals."""

import json
import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import NamedTuple

from tokenmill._base.concerns import DEPARTURES, Concern
from tokenmill._base.errors import RowError
from tokenmill._base.texts import Span


class RenderedSample(NamedTuple):
    """One sample as text. Positions count characters."""

    # It shows this many of the chat's first messages.
    messages: int
    text: str
    # A trained span is a message, a start and an end. The message is -1 if all is trained.
    trained: list[tuple[int, int, int]]
    # The data spells a special token at these places.
    control_text: list[Span]
    # A mask leaves out these parts of those turns. No token that touches one is trained.
    untrained: list[Span]
    # Each stretch of the chat's own text has its start, its end and its mark.
    parts: list[tuple[int, int, int]] = []  # noqa: RUF012


class Note(NamedTuple):
    """Something to report about one chat, with its first occurrence as an example."""

    # `concern_of` turns this into a concern.
    kind: str
    times: int = 1
    message: int = 0
    # These two start where inference and training first differ.
    at_inference: str = ""
    in_training: str = ""
    # The remedy would add this much: bytes of text at first, and tokens once the chat is encoded.
    cost: int = 0
    # A note of the kind `INEXACT` lists the answers that it is about.
    answers: list[int] = []  # noqa: RUF012


Rendered = tuple[list[RenderedSample], list[Note]]

EXAMPLE_LENGTH = 120
# This kind of note is about answers that are not trained after exactly their inference prompt.
INEXACT = "inexact_prompt"

_LEFT_OUT = {
    "tools": "tool definitions",
    "system": "system messages",
    "developer": "developer messages",
    "user": "text of user messages",
    "assistant": "text of answers",
    "tool": "tool results",
    "reasoning": "reasoning",
    "call": "tool calls",
}
_CONCERNS = {
    "history_differs": Concern(
        "history_differs",
        "the template changes its own markers once more turns follow, which loses none of your "
        "text. --history split trains each answer exactly as at inference, for {cost}.",
        "answer",
    ),
    "history_loses_text": Concern(
        "history_loses_text",
        "the template removes some of your text, such as reasoning, once more turns follow, so it "
        "is not trained. --history auto keeps it, in further samples, for {cost}.",
        "answer",
    ),
    "prompt_not_followed": Concern(
        "prompt_not_followed",
        "the template's finished turn does not begin with its own generation prompt, so training "
        "starts where they first differ. If you serve with that prompt, look for a --template-arg "
        "that changes it.",
        "answer",
    ),
    "history_loses_stop": Concern(
        "history_loses_stop",
        "once more turns follow, the template ends an answer in a token that does not stop "
        "generation, so it does not teach the model to stop. --history auto gives each such "
        "answer a sample of its own.",
        "answer",
    ),
    "text_after_call": Concern(
        "template_drops_data",
        "the template writes the text beside a call after the call's stop token, so that text is "
        "not trained. If it should be, choose another with --template.",
        "answer",
    ),
    "pieces_lose_context": Concern(
        "pieces_lose_context",
        "the chat was cut into pieces, and each piece after the first starts in mid-text, with no "
        "system prompt or task. --overflow window gives every sample those, and whole turns.",
    ),
    **{code: Concern(code, "") for code in (*DEPARTURES, INEXACT)},
    **{
        f"drops {kind}": Concern(
            "template_drops_data",
            f"the template leaves out {what}, which the model will not see. "
            "If it should, choose another with --template.",
        )
        for kind, what in _LEFT_OUT.items()
    },
}

_ANOTHER_TEMPLATE = "Choose a template that can express it with --template."
_REFUSALS = {
    "too_many_tokens": (
        "the chat's samples come to over 64 million tokens, which is the limit for one chat",
        "Split the chat, lower --max-length, or give it one sample with --history keep.",
    ),
    "no_answer": ("the chat has no answer", ""),
    "training_off": ("training is turned off for its answers", ""),
    "call_left_out": (
        "the chat template leaves out the tool call in message {}, or its tool's name",
        _ANOTHER_TEMPLATE,
    ),
    "answer_left_out": ("the chat template leaves out the answer in message {}", _ANOTHER_TEMPLATE),
    "no_stop": (
        "the chat template ends the answer in message {} with no token that stops generation",
        _ANOTHER_TEMPLATE,
    ),
    "stop_inside": (
        "the chat template writes a stop token in the middle of the answer in message {}",
        _ANOTHER_TEMPLATE,
    ),
    "not_found": (
        "the answer in message {} cannot be found for certain in what the chat template renders",
        "",
    ),
    "mask_not_found": (
        "the untrained part of message {} cannot be found for certain in what the chat template "
        "renders",
        "Turn training off for the whole message.",
    ),
    "lost_in_history": (
        "the chat template leaves out or breaks up the answer in message {} once more turns follow",
        "--history auto trains it in a sample of its own.",
    ),
}


def joined(notes: Iterable[Note]) -> list[Note]:
    """Join the notes on a chat's windows. Answers add up, and a row counts once."""
    by_kind: dict[str, Note] = {}
    for note in notes:
        first = by_kind.setdefault(note.kind, note)
        if first is not note and (note.answers or concern_of(note.kind).unit == "answer"):
            times, cost = first.times + note.times, first.cost + note.cost
            answers = first.answers + note.answers
            by_kind[note.kind] = first._replace(times=times, cost=cost, answers=answers)
    return list(by_kind.values())


def concern_of(kind: str) -> Concern:
    return _CONCERNS.get(kind) or left_to_reference(kind.removeprefix("lacks "), "row")


def left_to_reference(construct: str, unit: str) -> Concern:
    message = (
        f"the Rust core lacks {construct}, so the reference labeller was used. "
        "The result is the same, but much slower."
    )
    return Concern("reference_labeller", message, unit)


class Refusal(RowError):
    """A labeller's reason not to label a chat. `message` counts from 0."""

    def __init__(self, kind: str, message: int = 0) -> None:
        cause, remedy = _REFUSALS[kind]
        reason = "nothing_to_train" if kind in ("no_answer", "training_off") else "invalid"
        super().__init__(cause.format(message + 1), remedy, reason)
        self.kind, self.message = kind, message

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return RowError, (self.cause, self.remedy, self.reason)


def example(note: Note) -> str:
    """Name the message and quote the text that differs, if the note has any."""
    if not (note.at_inference or note.in_training):
        return ""
    if note.kind == "history_loses_text":
        return (
            f"message {note.message + 1} loses the text that begins {_quoted(note.at_inference)}."
        )
    before, after = (re.findall(r"<[^<>\s]+>|\w+|.", text, re.DOTALL) for text in note[3:5])
    # The texts are taken to agree again where they share their longest run.
    again = SequenceMatcher(None, before, after, autojunk=False).find_longest_match()
    if again.size and (again.a or again.b):
        before, after = before[: again.a], after[: again.b]
    return (
        f"the answer in message {note.message + 1} comes with {_quoted(''.join(before))} at "
        f"inference, and with {_quoted(''.join(after))} there in training."
    )


def _quoted(text: str) -> str:
    shown = text[:60] + ("…" if len(text) > 60 else "")
    return json.dumps(shown, ensure_ascii=False) if text else "nothing"
