"""The form in which a template expects its data, found by trying each."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from msgspec import structs

from tokenmill._chat import Chat, Message, ToolCall
from tokenmill._templates.shape import NO_CONTENT, Shape, message_fields, take_apart
from tokenmill._templates.source import Source, Variables
from tokenmill._templates.tracing.graph import Field

_INLINE_REASONING = re.compile(r"\s*<think>(.*?)</think>", re.DOTALL)
_OPEN_THINK = re.compile(r"<think>(\s*)\Z")


def arguments_as_json(arguments: Any) -> str:
    return json.dumps(arguments, ensure_ascii=False)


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

    def prepare(self, chat: Chat) -> Chat:
        if not self.wants_reasoning_apart:
            return chat
        return structs.replace(chat, messages=[_reasoning_apart(m) for m in chat.messages])

    def variables(
        self,
        shape: Shape,
        numbers: Sequence[int],
        value: Callable[[Field], Any],
        as_json: Callable[[Any], Any] = arguments_as_json,
    ) -> Variables:
        """The template's variables for some of a chat's messages."""
        variables = {str(field.key or "tools"): value(field) for field in shape.chat_fields()}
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
        values = map(value, message_fields(number, form))
        role = "system" if form.role == "developer" and not self.knows_developer else form.role
        texts = [next(values) for _ in range(form.parts or 1)]
        reasoning = next(values) if form.has_reasoning else None
        if reasoning is not None and (gap := self.inline_reasoning_gap) is not None:
            texts = [f"<think>{gap}{reasoning}{gap}</think>{gap * 2}{''.join(texts)}"]

        message: Variables = {"role": role}
        if form.parts == NO_CONTENT and form.calls and not texts:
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
        return dict(zip(form.extra_keys, values, strict=True)) | message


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


# Probes' texts are found again in what the template writes, so no template may hold them.
QUESTION = Message("user", "Zq1")
ANSWER = Message("assistant", "Zq2")
CALL = Message("assistant", None, tool_calls=(ToolCall("zq3", {"zq4": "Zq5"}, "zq6zq6zq6"),))
RESULT = Message("tool", "Zq7", extra={"tool_call_id": "zq6zq6zq6"})


def probe(source: Source, dialect: Dialect, *messages: Message, prompt: bool = False) -> str:
    shape, values = take_apart(Chat(list(messages)))
    by_field = dict(zip(shape.fields(), values, strict=True))
    variables = dialect.variables(shape, range(len(messages)), by_field.__getitem__)
    return source.try_render(prompt=prompt, **variables)


def find_dialect(source: Source) -> Dialect:
    dialect = Dialect(knows_developer="developer" in source.text)
    for learn in (_learn_content, _learn_calls, _learn_reasoning):
        dialect = learn(source, dialect)
    return dialect


def _learn_content(source: Source, dialect: Dialect) -> Dialect:
    if not all(text in probe(source, dialect, QUESTION, ANSWER) for text in ("Zq1", "Zq2")):
        roles = frozenset(("system", "developer", "user", "assistant", "tool"))
        with_parts = replace(dialect, needs_parts=roles)
        if "Zq2" in probe(source, with_parts, QUESTION, ANSWER):
            return with_parts

    def takes_parts(before: list[Message], role: Any, after: list[Message]) -> bool:
        trial = replace(dialect, takes_parts=frozenset([role]))
        text = probe(source, trial, *before, Message(role, ("Zq8", "Zq9")), *after)
        # A template that expects a string prints the list, keys and all.
        return (
            "Zq8" in text and "Zq9" in text and "text" not in text.split("Zq8")[1].split("Zq9")[0]
        )

    chats = {"system": ([], [QUESTION]), "user": ([], []), "assistant": ([QUESTION], [])}
    roles = frozenset(role for role, (a, b) in chats.items() if takes_parts(a, role, b))
    return replace(dialect, takes_parts=roles)


def _learn_calls(source: Source, dialect: Dialect) -> Dialect:
    forms: tuple[Literal["absent", "empty", "null"], ...] = ("absent", "empty", "null")
    for as_json in (False, True):
        for no_content in forms:
            trial = replace(dialect, no_content=no_content, wants_json_arguments=as_json)
            call = probe(source, trial, QUESTION, CALL).partition("Zq1")[2]
            if "Zq5" in call and "None" not in call and "{'zq4'" not in call:
                return trial
    return dialect


def _learn_reasoning(source: Source, dialect: Dialect) -> Dialect:
    def render(form: Dialect, answer: Message) -> str:
        return probe(source, form, QUESTION, answer).partition("Zq1")[2]

    apart = Message("assistant", "Zq2", reasoning="Zq8")
    inline = render(dialect, Message("assistant", "<think>\nZq8\n</think>\n\nZq2"))
    for trial in (dialect, replace(dialect, reasoning_keys=("reasoning",))):
        if "Zq8" in (text := render(trial, apart)):
            misplaced = text.count("<think>") != inline.count("<think>")
            return replace(trial, wants_reasoning_apart=misplaced)
    prefill = _OPEN_THINK.search(probe(source, dialect, QUESTION, prompt=True))
    if prefill and "Zq8" in inline:
        return replace(dialect, inline_reasoning_gap=prefill[1])
    return dialect
