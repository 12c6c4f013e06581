"""A list of exchanges: XTuner's `input` and `output`, or `human` and `assistant`."""

from typing import Any

from tokenmill._base.chat import Chat, Message, Text
from tokenmill._config.reading import fold
from tokenmill._input.shapes.known.message_list import (
    ANSWER_KEYS,
    QUESTION_KEYS,
    first_turn_keys,
    is_exchange,
)
from tokenmill._input.shapes.marks import mark_in
from tokenmill._input.shapes.messages.chats import CHAT_FIELDS, make_chat, optional_text
from tokenmill._input.shapes.messages.turns import check_length
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.unused import unused_key, unused_keys
from tokenmill._input.shapes.values import as_list, as_object, as_text


def _convert(row: Row) -> Chat | Text:
    turns = as_list(row.fields["conversation"], '"conversation"')
    check_length(2 * len(turns))
    messages = []
    for number, item in enumerate(turns, 1):
        what = f"turn {number}"
        turn = {fold(str(key)): value for key, value in as_object(item, what).items()}
        if system := optional_text(turn, "system"):
            messages.append(Message("system", system))
        asked, answered = _key(turn, "input", *QUESTION_KEYS), _key(turn, "output", *ANSWER_KEYS)
        output = as_text(turn.get(answered), f'"{answered}" of {what}')
        others = {key: turn[key] for key in turn if key not in (asked, answered, "system")}
        # No template sees these keys, whatever words it has.
        for key in unused_keys(others, Row({}, row.file_shape)):
            row.warn(unused_key(key))
        train = mark_in(turn, what, row) is not False
        # An output alone is XTuner's form of pre-training text.
        if len(turns) == 1 and train and not system and turn.get("input") == "":
            return Text(output)
        messages.append(Message("user", as_text(turn.get(asked), f'"{asked}" of {what}')))
        messages.append(Message("assistant", output, train=train))
    return make_chat(messages, row)


def _key(turn: dict[str, Any], *names: str) -> str:
    return next((name for name in names if name in turn), names[0])


def _is_xtuner(fields: dict[str, Any]) -> bool:
    return "output" in first_turn_keys(fields["conversation"])


def _is_exchanges(fields: dict[str, Any]) -> bool:
    keys = first_turn_keys(fields["conversation"])
    return "output" not in keys and is_exchange(keys)


XTUNER = Shape(
    "xtuner", _convert, {"conversation": ("conversation", "conversations")}, CHAT_FIELDS, _is_xtuner
)
EXCHANGES = Shape(
    "exchanges",
    _convert,
    {"conversation": ("conversation", "conversations", "dialog", "dialogue", "turns", "history")},
    CHAT_FIELDS,
    _is_exchanges,
)
