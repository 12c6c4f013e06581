"""The form in which a template expects its data, such as content as a string or as parts."""

import re
from typing import Any, Literal

from msgspec import Struct, structs

from tokenmill._base.chat import Chat, Message, ToolCall
from tokenmill._labelling.templates.jinja import to_json

Variables = dict[str, Any]

_OPENED = re.compile(r"\s*<think>((?:[^<]++|<(?!/think>))*+)</think>", re.DOTALL)
# In a sentence, in code or in quotes, a marker is being talked about.
MENTION = r"(?<=[ `'\"(]){}(?!\n)"
_UNOPENED = re.compile(rf"(.*?)(?!{MENTION.format('</think>')})</think>", re.DOTALL)


class Dialect(Struct, frozen=True):
    # The first roles must have their content as a list of parts, and the second may.
    needs_parts: tuple[str, ...] = ()
    takes_parts: tuple[str, ...] = ()
    knows_developer: bool = False
    # This stands for the content of a message that has only tool calls.
    no_content: Literal["absent", "empty", "null"] = "empty"
    wants_json_arguments: bool = False
    # transformers gives reasoning under both of these names.
    reasoning_keys: tuple[str, ...] = ("thinking", "reasoning_content")
    # The template reads reasoning only from a content part of the type "thinking".
    wants_reasoning_part: bool = False
    # If reasoning must be part of the content, this whitespace goes inside its tags.
    inline_reasoning_gap: str | None = None
    # The template would double, misplace or remove a <think> block that is part of the content.
    wants_reasoning_apart: bool = False
    # The template would do that only beside tool calls.
    wants_call_reasoning_apart: bool = False
    # The template removes reasoning even from the last answer.
    strips_reasoning: bool = False
    # Some templates render nothing without these, so probes must give them.
    needs_system: bool = False
    needs_tools: bool = False
    needs_reasoning: bool = False

    def variables(self, chat: Chat) -> Variables:
        """Return the template's variables. The chat's tools win over an argument of that name."""
        tools = {"tools": chat.tools} if chat.tools else {}
        messages = [self._message(message) for message in chat.messages]
        return {**(chat.template_args or {}), **tools, "messages": messages}

    def _message(self, message: Message) -> Variables:
        role, texts, reasoning = message.role, message.texts(), message.reasoning
        role = "system" if role == "developer" and not self.knows_developer else role
        if reasoning and (gap := self.inline_reasoning_gap) is not None:
            texts = [f"<think>{gap}{reasoning}{gap}</think>{gap * 2}{''.join(texts)}"]

        given: Variables = {"role": role}
        if message.images:
            given["content"] = [{"type": "text", "text": text} for text in texts]
            for at, _ in reversed(message.images):
                given["content"].insert(at, {"type": "image"})
        elif reasoning and self.wants_reasoning_part:
            parts = [{"type": "text", "text": text} for text in texts if text]
            given["content"] = [{"type": "thinking", "thinking": reasoning}, *parts]
        elif message.tool_calls and self._has_no_content(texts):
            if self.no_content == "null":
                given["content"] = None
        elif role in self.needs_parts or (len(texts) > 1 and role in self.takes_parts):
            given["content"] = [{"type": "text", "text": text} for text in texts or [""]]
        else:
            given["content"] = "".join(texts)
        if reasoning:
            given |= dict.fromkeys(self.reasoning_keys, reasoning)
        if message.tool_calls:
            given["tool_calls"] = [self._call(call) for call in message.tool_calls]
        return (message.extra or {}) | given

    def _has_no_content(self, texts: list[str]) -> bool:
        """A template that needs null beside calls would leave them out for an empty string too."""
        return (
            texts in ([], [""])
            if self.no_content == "null"
            else self.no_content == "absent" and not texts
        )

    def _call(self, call: ToolCall) -> Variables:
        # A string is a malformed call, which stays as it was written.
        as_json = self.wants_json_arguments and not isinstance(call.arguments, str)
        arguments = to_json(call.arguments) if as_json else call.arguments
        with_id = {} if call.id is None else {"id": call.id}
        return with_id | {
            "type": "function",
            "function": {"name": call.name, "arguments": arguments},
        }


def inline_reasoning(text: str) -> re.Match[str] | None:
    """Match the reasoning that opens an answer. A server's prompt may have held its <think>."""
    # Looking for one character is many times faster than looking for several.
    if "<" not in text or (end := text.find("</think>")) < 0:
        return None
    if text.find("<think>", 0, end) >= 0:
        return _OPENED.match(text)
    return _UNOPENED.match(text, 0, end + len("</think>\n"))


def has_reasoning(message: Message) -> bool:
    if message.reasoning or message.role != "assistant":
        return bool(message.reasoning and message.reasoning.strip())
    inline = inline_reasoning("".join(message.texts()))
    return bool(inline and inline[1].strip())


def chat_has_reasoning(chat: Chat) -> bool:
    return chat.is_part_of_reasoned or any(map(has_reasoning, chat.messages))


def with_reasoning_apart(message: Message) -> Message:
    """Move a <think> block that opens an answer to the message's own field for reasoning."""
    content = message.content
    if message.role != "assistant" or message.reasoning or not isinstance(content, str):
        return message
    inline = inline_reasoning(content)
    if not inline:
        return message
    rest = content[inline.end() :].lstrip("\n")
    message = structs.replace(message, reasoning=inline[1].strip("\n"), content=rest)
    if message.mask is None:
        return message
    # A mask that touches the block takes all of it. The others move with the text.
    cut, ranges = len(content) - len(rest), message.mask.text
    message.mask = structs.replace(
        message.mask,
        reasoning=any(start < inline.end() for _, start, _ in ranges),
        text=tuple((0, max(a - cut, 0), b - cut) for _, a, b in ranges if b > cut),
    )
    return message
