"""Makes a chat from its messages and the row's other fields, such as `system` and `tools`."""

from typing import Any

from tokenmill._base.chat import MAX_MESSAGES, Chat, Message
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._input.shapes import unsupported
from tokenmill._input.shapes.apis.aside import Aside, take_aside
from tokenmill._input.shapes.messages.images import with_images
from tokenmill._input.shapes.messages.parts import check_broken_calls
from tokenmill._input.shapes.messages.tools import default_tools, read_tools
from tokenmill._input.shapes.messages.turns import check_length, read_messages
from tokenmill._input.shapes.shape import Row
from tokenmill._input.shapes.values import as_json, as_object, as_text, is_empty

# The optional fields of every shape that gives a chat.
CHAT_FIELDS = {
    "system": ("system", "system_prompt", "system_message"),
    "tools": ("tools", "functions", "toolconfig", "tool_defs", "tool_definitions"),
    "chat_template_kwargs": ("chat_template_kwargs",),
    **unsupported.MEDIA_FIELDS,
    **unsupported.LABEL_FIELDS,
}
_OTHER_FIELDS = frozenset([*CHAT_FIELDS, "variables"])
# Those of a shape whose row is one question and its answer.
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
    if row.has_broken_calls:
        check_broken_calls(messages)
    # Most rows have nothing but their messages.
    is_alone = _OTHER_FIELDS.isdisjoint(fields) and not (row.file_shape.tools or row.added_tools)
    if is_alone and len(messages) <= MAX_MESSAGES:
        return Chat(messages)
    if "images" in fields:
        messages = with_images(messages, fields.pop("images"))
    unsupported.check_supported(row)
    if system := system_message(fields.get("system"), row):
        if messages[0].role not in ("system", "developer"):
            messages.insert(0, system)
        elif messages[0].content != system.content:
            row.warn(_SECOND_SYSTEM)
    check_length(len(messages))
    template_args = fields.get("variables", {})
    if not is_empty(given := fields.get("chat_template_kwargs")):
        what = '"chat_template_kwargs"'
        template_args = template_args | as_json(as_object(given, what), what)
    return Chat(messages, _tools(row), template_args or None)


def system_message(value: Any, row: Row) -> Message | None:
    """From text, a list of Anthropic's or Bedrock's blocks, or Gemini's object with `parts`."""
    if is_empty(value):
        return None
    if isinstance(value, dict) and "parts" in value:
        item = {"role": "system", "parts": value["parts"]}
    elif isinstance(value, list):
        item = {"role": "system", "content": value}
    else:
        return Message("system", as_text(value, '"system"'))
    return next(iter(read_messages([item], '"system"', row)), None)


def _tools(row: Row) -> list[dict[str, Any]] | None:
    aside = Aside()
    tools = read_tools(row.fields["tools"], aside) if "tools" in row.fields else None
    if row.added_tools:
        both = [*(tools or ()), *(read_tools(list(row.added_tools), aside) or ())]
        tools = list({str(tool["function"]["name"]): tool for tool in both}.values()) or None
    take_aside(aside, row)
    if tools is None and row.file_shape.tools:
        return default_tools(row.file_shape.tools)
    return tools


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
    return as_text(value, f'"{row.file_shape.columns[field]}"')


def answer(row: Row, field: str) -> Message:
    reasoning = optional_text(row.fields, "reasoning") or None
    return Message("assistant", answer_text(row, field), reasoning)


def question(row: Row, field: str) -> Message:
    """The field's text, with the row's `input` on the next line, as LLaMA-Factory joins them."""
    asked, given = optional_text(row.fields, field), optional_text(row.fields, "input")
    if not (asked or given):
        raise _empty(row, field)
    return Message("user", f"{asked}\n{given}" if asked and given else asked or given)


def _empty(row: Row, field: str) -> RowError:
    return RowError(f'"{row.file_shape.columns[field]}" is empty', "Fill it in, or remove the row.")
