"""A chat written as one text, with turns that start "Human:" and "Assistant:", as in HH-RLHF."""

import re

from msgspec import structs

from tokenmill._base.chat import Chat, Message, Pair
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._input.shapes.feedback import as_context, shared_turns
from tokenmill._input.shapes.messages.chats import (
    ANSWER_COLUMNS,
    CHAT_FIELDS,
    answer_text,
    make_chat,
    optional_text,
)
from tokenmill._input.shapes.messages.turns import check_length
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.unsupported import CHOSEN_COLUMNS, REJECTED_COLUMNS

_TURN = re.compile(r"(?:\A\n?|\n\n)(Human|Assistant):")
_LOOKS_LIKE_ONE = Concern(
    "transcript",
    'the text has "Human:" and "Assistant:" turns, and was read as plain text. '
    "To make a chat of those turns, use --schema transcript.",
)


def warn_if_transcript(text: str, row: Row) -> None:
    if text.startswith(("\n\nHuman:", "Human:")) and "\n\nAssistant:" in text:
        row.warn(_LOOKS_LIKE_ONE)


def _convert(row: Row) -> Chat | Pair:
    chosen = _turns(row, "transcript")
    if "rejected" not in row.fields:
        return make_chat(chosen, row)
    rejected = _turns(row, "rejected")
    if chosen[-1].role != "assistant" or rejected[-1].role != "assistant":
        raise RowError("a side does not end in an answer", 'End both with an "Assistant:" turn.')
    shared = shared_turns(chosen, rejected, row)
    chat = make_chat([*as_context(chosen[:shared]), *chosen[shared:]], row)
    return Pair(chat, structs.replace(chat, messages=[*chat.messages[:-1], rejected[-1]]))


def _turns(row: Row, field: str) -> list[Message]:
    prompt = optional_text(row.fields, "prompt")
    text = optional_text(row.fields, field) if field == "rejected" else answer_text(row, field)
    opening, *pieces = _TURN.split(text if text.startswith(prompt) else prompt + text)
    if not pieces:
        raise RowError(
            'the text has no "Human:" turn',
            'Start each turn with a blank line, then "Human:" or "Assistant:".',
        )
    check_length(len(pieces) // 2)
    messages = [Message("system", opening.strip())] if opening.strip() else []
    for speaker, said in zip(pieces[::2], pieces[1::2], strict=True):
        messages.append(Message("user" if speaker == "Human" else "assistant", said.strip()))
    if messages[-1].role == "assistant" and not messages[-1].content:
        raise RowError("the last answer is empty", "Fill it in, or remove the row.")
    return messages


TRANSCRIPT = Shape(
    "transcript",
    _convert,
    {"transcript": (*CHOSEN_COLUMNS, "transcript", "text", *ANSWER_COLUMNS)},
    {"rejected": REJECTED_COLUMNS, "prompt": ("prompt",), **CHAT_FIELDS},
)
