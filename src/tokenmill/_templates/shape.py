"""A chat as its shape, which many chats share, and its values."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tokenmill._chat import Chat, ImageMessage, Message
from tokenmill._templates.tracing.graph import Field

NO_CONTENT, ONE_TEXT = -1, 0


class MessageShape(NamedTuple):
    role: str
    # NO_CONTENT, ONE_TEXT or the number of parts.
    parts: int = ONE_TEXT
    has_reasoning: bool = False
    # For each tool call, whether it has an id.
    calls: tuple[bool, ...] = ()
    extra_keys: tuple[str, ...] = ()
    train: bool = True
    # How many text parts come before each image.
    images: tuple[int, ...] = ()


class Shape(NamedTuple):
    # A message with nothing but one text is only its role, which is quicker to make and to hash.
    brief_messages: tuple[str | MessageShape, ...]
    has_tools: bool
    argument_names: tuple[str, ...]

    def message(self, number: int) -> MessageShape:
        brief = self.brief_messages[number]
        return MessageShape(brief) if isinstance(brief, str) else brief

    def fields(self) -> list[Field]:
        """What each of the values is, in their order."""
        fields = [
            field
            for number in range(len(self.brief_messages))
            for field in message_fields(number, self.message(number))
        ]
        return fields + self.chat_fields()

    def chat_fields(self) -> list[Field]:
        tools = [Field(-1, "tools", "tools")] if self.has_tools else []
        return tools + [Field(-1, "argument", name) for name in self.argument_names]


def message_fields(number: int, message: MessageShape) -> Iterator[Field]:
    # Templates move system text about, so it cannot show where a turn is.
    turn = -1 if message.role in ("system", "developer") else number
    for part in range(message.parts or 1):
        yield Field(turn, message.role, (number, part))
    if message.has_reasoning:
        yield Field(turn, "reasoning", number)
    for call, has_id in enumerate(message.calls):
        yield Field(turn, "call name", (number, call))
        yield Field(turn, "call arguments", (number, call))
        if has_id:
            yield Field(turn, "call id", (number, call))
    for key in message.extra_keys:
        yield Field(turn, "extra", (number, key))


def take_apart(chat: Chat) -> tuple[Shape, list[Any]]:
    shapes: list[str | MessageShape] = []
    values: list[Any] = []
    for m in chat.messages:
        content = m.content
        if type(content) is str and m.train and not (m.reasoning or m.tool_calls or m.extra):
            shapes.append(m.role)
            values.append(content)
        else:
            shapes.append(_take_apart_message(m, values))
    if chat.tools:
        values.append(chat.tools)
    if not chat.template_args:
        return Shape(tuple(shapes), bool(chat.tools), ()), values
    values.extend(chat.template_args.values())
    return Shape(tuple(shapes), bool(chat.tools), tuple(chat.template_args)), values


def _take_apart_message(message: Message, values: list[Any]) -> MessageShape:
    content = message.content
    if isinstance(content, str):
        parts = ONE_TEXT
        values.append(content)
    else:
        parts = len(content) if content else NO_CONTENT
        values.extend(content or ())
    if message.reasoning:
        values.append(message.reasoning)
    for call in message.tool_calls:
        values += [call.name, call.arguments]
        if call.id is not None:
            values.append(call.id)
    extra = message.extra or {}
    values.extend(extra.values())
    calls = tuple(call.id is not None for call in message.tool_calls)
    images = tuple(at for at, _ in message.images) if isinstance(message, ImageMessage) else ()
    return MessageShape(
        message.role, parts, bool(message.reasoning), calls, tuple(extra), message.train, images
    )
