"""Alpaca: an instruction, an optional input, the output, and earlier turns as pairs."""

from tokenmill._base.chat import Chat, Message
from tokenmill._base.errors import RowError
from tokenmill._input.shapes.messages.chats import (
    ANSWER_COLUMNS,
    EXCHANGE_FIELDS,
    answer,
    make_chat,
    question,
)
from tokenmill._input.shapes.messages.turns import check_length, read_messages
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.values import as_list, as_text, is_empty


def history(row: Row) -> list[Message]:
    """The earlier turns, given as messages or as [question, answer] pairs."""
    if is_empty(row.fields.get("history", "")):
        return []
    pairs = as_list(row.fields["history"], '"history"')
    if all(isinstance(item, dict) for item in pairs):
        return read_messages(pairs, '"history"', row)
    check_length(2 * len(pairs))
    messages = []
    for number, item in enumerate(pairs, 1):
        what = f'item {number} of "history"'
        if len(pair := as_list(item, what)) != 2:
            raise RowError(f"{what} is not a pair", "Write each as [question, answer].")
        messages.append(Message("user", as_text(pair[0], what)))
        messages.append(Message("assistant", as_text(pair[1], what)))
    return messages


def _convert(row: Row) -> Chat:
    return make_chat([*history(row), question(row, "instruction"), answer(row, "output")], row)


ALPACA = Shape(
    "alpaca",
    _convert,
    {"instruction": ("instruction",), "output": ANSWER_COLUMNS},
    {**EXCHANGE_FIELDS, "input": ("input",), "history": ("history",)},
)
