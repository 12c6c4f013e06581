"""TeleChat: `input` and `output`, with any earlier turns marked inside the input."""

import re
from typing import Any

from tokenmill._base.chat import Chat, Message, Role
from tokenmill._base.errors import RowError
from tokenmill._input.shapes.known.completion import has_turns
from tokenmill._input.shapes.messages.chats import (
    ANSWER_COLUMNS,
    CHAT_FIELDS,
    answer_text,
    make_chat,
)
from tokenmill._input.shapes.messages.turns import check_length
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.values import as_text

_MARKER = re.compile("(<_system>|<_user>|<_bot>)")
_ROLES: dict[str, Role] = {"<_system>": "system", "<_user>": "user", "<_bot>": "assistant"}


def _convert(row: Row) -> Chat:
    asked = as_text(row.fields["input"], '"input"').removesuffix("<_bot>")
    answered = answer_text(row, "output").removeprefix("<_bot>")
    opening = "" if _MARKER.match(asked) else "<_user>"
    _, *pieces = _MARKER.split(f"{opening}{asked}<_bot>{answered}")
    check_length(len(pieces) // 2)
    messages = [
        Message(_ROLES[marker], text.removesuffix("<_end>"))
        for marker, text in zip(pieces[::2], pieces[1::2], strict=True)
    ]
    roles = [message.role for message in messages[messages[0].role == "system" :]]
    if roles != ["user", "assistant"] * (len(roles) // 2):
        raise RowError(
            "the <_user> and <_bot> markers do not alternate",
            'Write "input" as <_user>question<_bot>answer<_user>question.',
        )
    return make_chat(messages, row)


def _fits(fields: dict[str, Any]) -> bool:
    """An API's request also has `input` and `output`, but they hold messages."""
    return not has_turns(fields["input"]) and not any(
        isinstance(value, dict | list) for value in fields.values()
    )


TELECHAT = Shape(
    "telechat", _convert, {"input": ("input",), "output": ANSWER_COLUMNS}, CHAT_FIELDS, _fits
)
