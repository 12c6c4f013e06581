"""A chat as its shape, which many chats share, and its values."""

from functools import lru_cache
from itertools import chain, starmap
from typing import Any, NamedTuple, get_args

from tokenmill._base.chat import Chat, ImageMessage, Message, Role
from tokenmill._labelling.templates.tracing.graph import Field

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


_ONLY_TEXT = {role: MessageShape(role) for role in get_args(Role)}


class Shape(NamedTuple):
    # A message with nothing but one text is only its role, which is quicker to make and to hash.
    brief_messages: tuple[str | MessageShape, ...]
    has_tools: bool
    argument_names: tuple[str, ...]

    def message(self, number: int) -> MessageShape:
        return _in_full(self.brief_messages[number])

    def fields(self) -> list[Field]:
        """What each of the values is, in their order."""
        of_messages = starmap(message_fields, enumerate(self.brief_messages))
        return [*chain.from_iterable(of_messages), *self.chat_fields()]

    def chat_fields(self) -> list[Field]:
        tools = [Field(-1, "tools", "tools")] if self.has_tools else []
        return tools + [Field(-1, "argument", name) for name in self.argument_names]


@lru_cache(maxsize=4096)
def message_fields(number: int, brief: str | MessageShape) -> tuple[Field, ...]:
    message = _in_full(brief)
    # Templates move system text about, so it cannot show where a turn is.
    turn = -1 if message.role in ("system", "developer") else number
    fields = [Field(turn, message.role, (number, part)) for part in range(message.parts or 1)]
    if message.has_reasoning:
        fields.append(Field(turn, "reasoning", number))
    for call, has_id in enumerate(message.calls):
        kinds = ("call name", "call arguments", "call id")[: 2 + has_id]
        fields += [Field(turn, kind, (number, call)) for kind in kinds]
    return (*fields, *(Field(turn, "extra", (number, key)) for key in message.extra_keys))


def _in_full(brief: str | MessageShape) -> MessageShape:
    return _ONLY_TEXT[brief] if isinstance(brief, str) else brief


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
    names: tuple[str, ...] = ()
    if chat.template_args:
        names = tuple(chat.template_args)
        values.extend(chat.template_args.values())
    # A named tuple's own constructor is Python, and would be a fifth of a short chat's rendering.
    return tuple.__new__(Shape, (tuple(shapes), bool(chat.tools), names)), values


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
    calls = tuple([call.id is not None for call in message.tool_calls])
    images = tuple(at for at, _ in message.images) if isinstance(message, ImageMessage) else ()
    return MessageShape(
        message.role, parts, bool(message.reasoning), calls, tuple(extra), message.train, images
    )
