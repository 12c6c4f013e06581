"""What every chat shape shares: the columns beside the turns, and a lone exchange."""

from typing import Any

from tokenmill._base.chat import Chat, Message
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._input.shapes import unsupported
from tokenmill._input.shapes.messages.images import with_images
from tokenmill._input.shapes.messages.tools import read_tools
from tokenmill._input.shapes.messages.turns import check_length
from tokenmill._input.shapes.shape import Row
from tokenmill._input.shapes.values import as_json, as_object, as_text, is_empty

CHAT_FIELDS = {
    "system": ("system", "system_prompt", "system_message"),
    "tools": ("tools", "functions"),
    "chat_template_kwargs": ("chat_template_kwargs",),
    **unsupported.MEDIA_FIELDS,
    **unsupported.LABEL_FIELDS,
}
_BESIDE_TURNS = frozenset([*CHAT_FIELDS, "variables"])
EXCHANGE_FIELDS = {**CHAT_FIELDS, "reasoning": ()}
ANSWER_COLUMNS = ("output", "completion", "response", "answer", "solution", "target", "a")

_SECOND_SYSTEM = Concern(
    "unused_column",
    "the system column was not used, since the chat starts with another system message. "
    "Remove one of the two.",
)


def make_chat(messages: list[Message], row: Row) -> Chat:
    fields = row.fields
    if not messages:
        raise RowError("the chat has no messages", "Remove the row.")
    # The usual row has its turns and nothing else.
    if _BESIDE_TURNS.isdisjoint(fields):
        check_length(len(messages))
        return Chat(messages)
    if "images" in fields:
        messages = with_images(messages, fields.pop("images"))
    unsupported.check_supported(row)
    if system := optional_text(fields, "system"):
        if messages[0].role not in ("system", "developer"):
            messages.insert(0, Message("system", system))
        elif messages[0].content != system:
            row.concerns += (_SECOND_SYSTEM,)
    check_length(len(messages))
    template_args = fields.get("variables", {})
    if not is_empty(given := fields.get("chat_template_kwargs")):
        what = '"chat_template_kwargs"'
        template_args = template_args | as_json(as_object(given, what), what)
    return Chat(messages, read_tools(fields.get("tools")), template_args or None)


def optional_text(fields: dict[str, Any], field: str) -> str:
    value = fields.get(field, "")
    if type(value) is str and value.isascii():
        return "" if value.isspace() else value
    return "" if is_empty(value) else as_text(value, f'"{field}"')


def answer_text(row: Row, field: str) -> str:
    value = row.fields[field]
    if is_empty(value):
        raise _empty(row, field)
    if type(value) is str and value.isascii():
        return value
    return as_text(value, f'"{row.schema.columns[field]}"')


def answer(row: Row, field: str) -> Message:
    reasoning = optional_text(row.fields, "reasoning") or None
    return Message("assistant", answer_text(row, field), reasoning)


def question(row: Row, field: str) -> Message:
    """The field and, on the next line, the row's `input`: the join that LLaMA-Factory makes."""
    asked, given = optional_text(row.fields, field), optional_text(row.fields, "input")
    if not (asked or given):
        raise _empty(row, field)
    return Message("user", f"{asked}\n{given}" if asked and given else asked or given)


def _empty(row: Row, field: str) -> RowError:
    return RowError(f'"{row.schema.columns[field]}" is empty', "Fill it in, or remove the row.")
