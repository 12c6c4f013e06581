"""What every chat shape shares: the columns beside the turns, and a lone exchange."""

from typing import Any

from tokenmill._chat import Chat, Message
from tokenmill._concerns import Concern
from tokenmill._errors import RowError
from tokenmill._schemas import unsupported
from tokenmill._schemas.images import with_images
from tokenmill._schemas.shape import Row
from tokenmill._schemas.tools import read_tools
from tokenmill._schemas.turns import check_length
from tokenmill._schemas.values import as_json, as_object, as_text, is_empty

CHAT_FIELDS = {
    "system": ("system", "system_prompt", "system_message"),
    "tools": ("tools", "functions"),
    "chat_template_kwargs": ("chat_template_kwargs",),
    **unsupported.MEDIA_FIELDS,
    **unsupported.LABEL_FIELDS,
}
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
    # The usual row has its messages and nothing else.
    if len(fields) == 1:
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
    template_args = None
    if not is_empty(given := fields.get("chat_template_kwargs")):
        what = '"chat_template_kwargs"'
        template_args = as_json(as_object(given, what), what) or None
    return Chat(messages, read_tools(fields.get("tools")), template_args)


def optional_text(fields: dict[str, Any], field: str) -> str:
    return "" if is_empty(fields.get(field)) else as_text(fields[field], f'"{field}"')


def answer_text(row: Row, field: str) -> str:
    if is_empty(row.fields[field]):
        raise RowError(f'"{row.schema.columns[field]}" is empty', "Fill it in, or remove the row.")
    return as_text(row.fields[field], f'"{row.schema.columns[field]}"')


def answer(row: Row, field: str) -> Message:
    reasoning = optional_text(row.fields, "reasoning") or None
    return Message("assistant", answer_text(row, field), reasoning)


def question(row: Row, field: str) -> Message:
    """The field and, on the next line, the row's `input`: the join that LLaMA-Factory makes."""
    parts = (optional_text(row.fields, field), optional_text(row.fields, "input"))
    if not any(parts):
        raise RowError(f'"{row.schema.columns[field]}" is empty', "Fill it in, or remove the row.")
    return Message("user", "\n".join(filter(None, parts)))
