"""A list of messages: OpenAI's `role` and `content`, or ShareGPT's `from` and `value`."""

from typing import Any

from tokenmill._base.chat import Chat
from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.messages.chats import CHAT_FIELDS, make_chat
from tokenmill._input.shapes.messages.turns import read_messages
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.values import as_list, as_object

_COLUMNS = ("messages", "conversations", "conversation", "chat", "dialog", "dialogue")


def first_turn_keys(turns: object) -> set[str]:
    """The folded keys of a list's first object, or none if it is not such a list."""
    try:
        return {fold(str(key)) for key in as_object(as_list(turns, "")[0], "")}
    except (RowError, IndexError):
        return set()


def _convert(row: Row) -> Chat:
    return make_chat(read_messages(row.fields["messages"], '"messages"', row.schema), row)


def _is_sharegpt(fields: dict[str, Any]) -> bool:
    return "from" in first_turn_keys(fields["messages"])


def _is_messages(fields: dict[str, Any]) -> bool:
    keys = first_turn_keys(fields["messages"])
    return bool(keys) and not keys & {"from", "output"}


# `role` and `content` name keys of each message, not columns.
_OPTIONAL = {**CHAT_FIELDS, "role": (), "content": ()}

MESSAGES = Shape("messages", _convert, {"messages": _COLUMNS}, _OPTIONAL, _is_messages)
SHAREGPT = Shape(
    "sharegpt",
    _convert,
    {"messages": ("conversations", *_COLUMNS)},
    _OPTIONAL,
    _is_sharegpt,
    message_keys=("from", "value"),
)
