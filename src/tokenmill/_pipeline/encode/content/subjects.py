"""What the checks look at: the chats that the model should learn from, and their trained parts."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct, structs

from tokenmill._base.chat import (
    Chat,
    Completion,
    MaskedMessage,
    Message,
    Pair,
    Rated,
    Record,
)
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.masks import with_masks


class Finding(NamedTuple):
    concern: Concern
    row: int
    # What is wrong and where in the row, as in "message 2 is empty".
    detail: str


class Answer(Struct, gc=False):
    """A trained answer."""

    row: int
    # Its place in the chat, from 1.
    number: int
    message: Message
    # The trained parts of its content and of its reasoning.
    text: str
    reasoning: str | None


def chats_to_learn(records: Mapping[int, Record]) -> dict[int, Chat]:
    """An answer that is rejected or labelled bad may be so on purpose, and counts as untrained."""
    chats = {}
    for row, record in records.items():
        if type(record) is Chat:
            chats[row] = record
        elif isinstance(record, Completion):
            chats[row] = _as_chat(record)
        elif isinstance(record, Pair):
            chats[row] = _as_chat(record.chosen)
        elif isinstance(record, Rated):
            chat = chats[row] = _as_chat(record.answered)
            if not record.is_good:
                bad = structs.replace(chat.messages[-1], train=False)
                chats[row] = Chat([*chat.messages[:-1], bad])
    return chats


def _as_chat(side: Chat | Completion) -> Chat:
    if isinstance(side, Chat):
        return side
    return Chat([Message("user", side.prompt), Message("assistant", side.completion)])


def trained_answers(chats: Mapping[int, Chat], labelling: Labelling) -> list[Answer]:
    if labelling.untrained:
        chats = dict(_masked_chats(chats, labelling))
    trains_all = labelling.train_on == "all"
    answers = [
        Answer(row, number, message, message.content, message.reasoning)
        if type(message) is Message and type(message.content) is str
        else _trained_part(row, number, message, trains_all)
        for row, chat in chats.items()
        for number, message in enumerate(chat.messages, 1)
        if message.role == "assistant"
    ]
    if labelling.train_on == "last":
        answers = list({answer.row: answer for answer in answers}.values())
    return answers if trains_all else [answer for answer in answers if answer.message.train]


def _masked_chats(chats: Mapping[int, Chat], labelling: Labelling) -> Iterator[tuple[int, Chat]]:
    for row, chat in chats.items():
        # The labeller meets the same error, and refuses the row.
        with suppress(RowError):
            yield row, with_masks(chat, labelling)


def _trained_part(row: int, number: int, message: Message, trains_all: bool) -> Answer:
    texts, reasoning = message.texts(), message.reasoning
    if isinstance(message, MaskedMessage) and not trains_all:
        for part, start, end in reversed(message.untrained_text):
            texts[part] = texts[part][:start] + texts[part][end:]
        reasoning = None if message.untrained_reasoning else reasoning
    return Answer(row, number, message, "".join(texts), reasoning)
