"""The form in which a template expects its data."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import structs

from tokenmill._base.chat import Chat, Message
from tokenmill._labelling.templates.sandbox import FILTERS
from tokenmill._labelling.templates.shape import NO_CONTENT, Shape, message_fields
from tokenmill._labelling.templates.source import Variables
from tokenmill._labelling.templates.tracing.graph import Field

_INLINE_REASONING = re.compile(r"\s*<think>(.*?)</think>", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Dialect:
    # Roles whose content must be a list of parts, and those whose content may be.
    needs_parts: frozenset[str] = frozenset()
    takes_parts: frozenset[str] = frozenset()
    knows_developer: bool = False
    # What stands for the content of a message that is only tool calls.
    no_content: Literal["absent", "empty", "null"] = "empty"
    wants_json_arguments: bool = False
    # transformers gives reasoning under both of these names.
    reasoning_keys: tuple[str, ...] = ("thinking", "reasoning_content")
    # If reasoning must be part of the content: the whitespace that goes inside its tags.
    inline_reasoning_gap: str | None = None
    # The template writes its own reasoning block and would leave <think> in the answer.
    wants_reasoning_apart: bool = False
    # Some templates render nothing without these, so probes must give them.
    needs_system: bool = False
    needs_tools: bool = False

    def prepare(self, chat: Chat) -> Chat:
        if not self.wants_reasoning_apart:
            return chat
        return structs.replace(chat, messages=[_reasoning_apart(m) for m in chat.messages])

    def variables(
        self,
        shape: Shape,
        value: Callable[[Field], Any],
        as_json: Callable[[Any], Any] = FILTERS["tojson"],
    ) -> Variables:
        """The template's variables for a chat."""
        # A row's own tools come first among the fields, and win over an argument of that name.
        variables = {str(field.key): value(field) for field in reversed(shape.chat_fields())}
        numbers = range(len(shape.brief_messages))
        variables["messages"] = [self._message(shape, n, value, as_json) for n in numbers]
        return variables

    def _message(
        self,
        shape: Shape,
        number: int,
        value: Callable[[Field], Any],
        as_json: Callable[[Any], Any],
    ) -> Variables:
        form = shape.message(number)
        values = map(value, message_fields(number, shape.brief_messages[number]))
        role = "system" if form.role == "developer" and not self.knows_developer else form.role
        texts = [next(values) for _ in range(form.parts or 1)]
        reasoning = next(values) if form.has_reasoning else None
        if reasoning is not None and (gap := self.inline_reasoning_gap) is not None:
            texts = [f"<think>{gap}{reasoning}{gap}</think>{gap * 2}{''.join(texts)}"]

        message: Variables = {"role": role}
        if form.images:
            message["content"] = [{"type": "text", "text": text} for text in texts]
            for at in reversed(form.images):
                message["content"].insert(at, {"type": "image"})
        elif form.parts == NO_CONTENT and form.calls and not texts:
            if self.no_content != "absent":
                message["content"] = "" if self.no_content == "empty" else None
        elif role in self.needs_parts or (len(texts) > 1 and role in self.takes_parts):
            message["content"] = [{"type": "text", "text": text} for text in texts or [""]]
        else:
            message["content"] = "".join(texts)
        if reasoning is not None:
            message |= dict.fromkeys(self.reasoning_keys, reasoning)
        for has_id in form.calls:
            name, arguments = next(values), next(values)
            arguments = as_json(arguments) if self.wants_json_arguments else arguments
            call = {"id": next(values)} if has_id else {}
            call |= {"type": "function", "function": {"name": name, "arguments": arguments}}
            message.setdefault("tool_calls", []).append(call)
        if form.extra_keys:
            return dict(zip(form.extra_keys, values, strict=True)) | message
        return message


def _reasoning_apart(message: Message) -> Message:
    content = message.content
    if message.role != "assistant" or message.reasoning or not isinstance(content, str):
        return message
    inline = _INLINE_REASONING.match(content)
    if not inline:
        return message
    return structs.replace(
        message, reasoning=inline[1].strip("\n"), content=content[inline.end() :].lstrip("\n")
    )
