"""XTuner: a `conversation` of exchanges, each with `input`, `output` and perhaps `system`."""

from typing import Any

from tokenmill._base.chat import Chat, Message, Text
from tokenmill._config.reading import fold
from tokenmill._input.shapes.known.messages import first_turn_keys
from tokenmill._input.shapes.messages.chats import CHAT_FIELDS, make_chat, optional_text
from tokenmill._input.shapes.messages.turns import check_length, is_trained
from tokenmill._input.shapes.shape import Row, Shape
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
        output = as_text(turn.get("output"), f'"output" of {what}')
        train = is_trained(turn, what)
        # An output alone is XTuner's form of pre-training text.
        if len(turns) == 1 and train and not system and turn.get("input") == "":
            return Text(output)
        messages.append(Message("user", as_text(turn.get("input"), f'"input" of {what}')))
        messages.append(Message("assistant", output, train=train))
    return make_chat(messages, row)


def _fits(fields: dict[str, Any]) -> bool:
    return "output" in first_turn_keys(fields["conversation"])


XTUNER = Shape(
    "xtuner", _convert, {"conversation": ("conversation", "conversations")}, CHAT_FIELDS, _fits
)
