"""Finds a template's dialect, by rendering small chats in each form."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Literal

from tokenmill._base.chat import Chat, Message, ToolCall
from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._labelling.templates.dialect import Dialect
from tokenmill._labelling.templates.shape import take_apart
from tokenmill._labelling.templates.source import Source
from tokenmill._labelling.templates.tracing.budget import Budget
from tokenmill._labelling.templates.tracing.graph import Graph
from tokenmill._labelling.templates.tracing.trace import Trace

# Probes' texts are found again in what the template writes, so no template may hold them.
QUESTION = Message("user", "Zq1")
ANSWER = Message("assistant", "Zq2")
CALL = Message("assistant", None, tool_calls=(ToolCall("zq3", {"zq4": "Zq5"}, "zq6zq6zq6"),))
RESULT = Message("tool", "Zq7", extra={"tool_call_id": "zq6zq6zq6"})
_SYSTEM = Message("system", "Zq0")
_PARAMETERS = {"type": "object", "properties": {"zq4": {"type": "string", "description": "A."}}}
_TOOL = {"name": "zq3", "description": "A.", "parameters": _PARAMETERS | {"required": ["zq4"]}}
_ROLES = frozenset(("system", "developer", "user", "assistant", "tool"))
_OPEN_THINK = re.compile(r"<think>(\s*)\Z")


def probe(source: Source, dialect: Dialect, *messages: Message, prompt: bool = False) -> str:
    """A small chat's text, or nothing if the template refuses it."""
    try:
        return _render(source, dialect, messages, prompt)
    except RowError:
        return ""


def _render(source: Source, dialect: Dialect, messages: Sequence[Message], prompt: bool) -> str:
    if dialect.needs_system and messages[0].role != "system":
        messages = [_SYSTEM, *messages]
    tools = [{"type": "function", "function": _TOOL}] if dialect.needs_tools else None
    shape, values = take_apart(Chat(list(messages), tools))
    by_field = dict(zip(shape.fields(), values, strict=True))
    variables = dialect.variables(shape, by_field.__getitem__)
    trace = Trace(Graph(), {})
    trace.budget = Budget(len(messages), len(source.text))
    return source.trace(trace, variables | {"add_generation_prompt": prompt})


def find_dialect(source: Source) -> Dialect:
    dialect = _simplest_that_renders(source)
    for learn in (_learn_parts, _learn_calls, _learn_reasoning):
        dialect = learn(source, dialect)
    return dialect


def _simplest_that_renders(source: Source) -> Dialect:
    plain = Dialect(knows_developer="developer" in source.text)
    for tools, system, parts in product((False, True), (False, True), (frozenset[str](), _ROLES)):
        trial = replace(plain, needs_tools=tools, needs_system=system, needs_parts=parts)
        text = probe(source, trial, QUESTION, ANSWER)
        if "Zq1" in text and "Zq2" in text and "'Zq2'}" not in text:
            return trial
    try:
        _render(source, plain, [QUESTION, ANSWER], False)
        why = "it leaves out or rewrites the question or the answer"
    except RowError as error:
        why = error.cause.removeprefix("the chat template refused it: ")
    raise TokenmillError(
        f"answers cannot be found for certain, since the chat template fails a plain chat: {why}",
        "Give it what it asks for with --template-arg, or choose another with --template.",
    )


def _learn_parts(source: Source, dialect: Dialect) -> Dialect:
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
