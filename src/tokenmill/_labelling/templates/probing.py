"""Finds a template's dialect, by rendering small chats in each form."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any, Literal, get_args

from msgspec import structs

from tokenmill._base.chat import Chat, Message, Role, ToolCall
from tokenmill._base.errors import RowError
from tokenmill._labelling.templates.dialect import Dialect
from tokenmill._labelling.templates.jinja import Jinja

# A probe's texts are looked for in what the template writes, so they are unlike any word.
QUESTION = Message("user", "Zq1")
ANSWER = Message("assistant", "Zq2")
CALL = Message("assistant", None, tool_calls=(ToolCall("zq3", {"zq4": "Zq5"}, "zq6zq6zq6"),))
TWO_CALLS = Message("assistant", None, tool_calls=CALL.tool_calls * 2)
RESULT = Message("tool", "Zq7", extra={"tool_call_id": "zq6zq6zq6", "name": "zq3"})
NEXT_QUESTION = Message("user", "Zq8")
NEXT_ANSWER = Message("assistant", "Zq9")
SYSTEM = Message("system", "Zq0")
_PARAMETERS = {"type": "object", "properties": {"zq4": {"type": "string", "description": "A."}}}
TOOL = {"name": "zq3", "description": "A.", "parameters": _PARAMETERS | {"required": ["zq4"]}}

OPEN_THINK = re.compile(r"<think>(\s*)\Z")


def probe(
    jinja: Jinja,
    dialect: Dialect,
    *messages: Message,
    prompt: bool = False,
    arguments: dict[str, Any] | None = None,
) -> str:
    """Return a small chat's text, or nothing if the template refuses it."""
    chat = probe_chat(dialect, *messages)
    for tools in (chat.tools, None) if chat.tools and not dialect.needs_tools else (chat.tools,):
        with suppress(RowError):
            variables = dialect.variables(Chat(chat.messages, tools, arguments))
            return jinja.render(variables | {"add_generation_prompt": prompt})
    return ""


def probe_chat(dialect: Dialect, *messages: Message) -> Chat:
    """Make a chat of these messages, with whatever the template cannot do without."""
    chat = [SYSTEM] if dialect.needs_system and messages[0].role != "system" else []
    for message in messages:
        lacks = dialect.needs_reasoning and message.role == "assistant" and not message.reasoning
        chat.append(structs.replace(message, reasoning="Zqr") if lacks else message)
    has_tools = dialect.needs_tools or any(message.tool_calls for message in messages)
    return Chat(chat, [{"type": "function", "function": TOOL}] if has_tools else None)


def find_dialect(jinja: Jinja, declared_stops: Sequence[str]) -> Dialect:
    """A template that fails every probe gets the usual form, since real chats may still render."""
    dialect = _learn_calls(jinja, _simplest_that_renders(jinja), declared_stops)
    return _learn_reasoning(jinja, _learn_parts(jinja, dialect))


def _simplest_that_renders(jinja: Jinja) -> Dialect:
    usual = Dialect(knows_developer="developer" in jinja.source)
    for reasoning, tools, system, parts in product((False, True), repeat=4):
        trial = structs.replace(
            usual,
            needs_reasoning=reasoning,
            needs_tools=tools,
            needs_system=system,
            needs_parts=get_args(Role) if parts else (),
        )
        text = probe(jinja, trial, QUESTION, ANSWER)
        if "Zq1" in text and "Zq2" in text and "'Zq2'}" not in text:
            # The word may stand in a comment, or in a message that refuses the role.
            developer = Message("developer", "Zq8")
            knows = usual.knows_developer and "Zq8" in probe(jinja, trial, developer, QUESTION)
            return structs.replace(trial, knows_developer=knows)
    return usual


def _learn_parts(jinja: Jinja, dialect: Dialect) -> Dialect:
    def takes_parts(before: list[Message], role: Any, after: list[Message]) -> bool:
        trial = structs.replace(dialect, takes_parts=(role,))
        text = probe(jinja, trial, *before, Message(role, ("Zq8", "Zq9")), *after)
        # A template that expects a string prints the list, keys and all.
        between = text.partition("Zq8")[2].partition("Zq9")
        return bool(between[1]) and "text" not in between[0]

    chats = {"system": ([], [QUESTION]), "user": ([], []), "assistant": ([QUESTION], [])}
    roles = tuple(role for role, (a, b) in chats.items() if takes_parts(a, role, b))
    dialect = structs.replace(dialect, takes_parts=roles)
    # A template that loops over a result's parts would write a string one character at a time.
    for trial in (dialect, structs.replace(dialect, needs_parts=(*dialect.needs_parts, "tool"))):
        text = probe(jinja, trial, QUESTION, CALL, RESULT)
        if "Zq7" in text and "'Zq7'}" not in text and '"Zq7"}]' not in text:
            return trial
    return dialect


def _learn_calls(jinja: Jinja, dialect: Dialect, declared_stops: Sequence[str]) -> Dialect:
    """Return the first form that renders a call best.

    `merits` lists what counts, weightiest first.
    """
    closing = probe(jinja, dialect, QUESTION, ANSWER).partition("Zq2")[2].strip()

    def merits(trial: Dialect) -> tuple[bool, ...]:
        last, mid_chat = (
            probe(jinja, trial, QUESTION, CALL, *rest).partition("Zq1")[2]
            for rest in ((), (RESULT, ANSWER, NEXT_QUESTION, NEXT_ANSWER))
        )
        end = last.partition("Zq5")[2]
        answered = probe(jinja, trial, QUESTION, CALL, RESULT)
        return (
            "Zq5" in last,
            not any(python in last + mid_chat for python in ("None", "{'zq4'")),
            bool(mid_chat),
            any(stop in end for stop in (closing, *declared_stops)),
            probe(jinja, trial, QUESTION, CALL, RESULT, CALL).startswith(answered),
        )

    forms: tuple[Literal["absent", "empty", "null"], ...] = ("absent", "empty", "null")
    # Where no form shows the call, an empty string at least lets the template render the rest.
    best, most = dialect, (False, *[True] * 4)
    for as_json, no_content in product((False, True), forms):
        trial = structs.replace(dialect, no_content=no_content, wants_json_arguments=as_json)
        if (found := merits(trial)) > most:
            best, most = trial, found
        if all(found):
            break
    # Some templates write an empty text block before a call, unless the content is null.
    null = structs.replace(best, no_content="null")
    as_null, as_best = (probe(jinja, form, QUESTION, CALL) for form in (null, best))
    is_shorter = len("".join(as_null.split())) < len("".join(as_best.split()))
    return null if is_shorter and merits(null) >= most else best


def _learn_reasoning(jinja: Jinja, dialect: Dialect) -> Dialect:
    def render(form: Dialect, answer: Message) -> str:
        return probe(jinja, form, QUESTION, answer).partition("Zq1")[2]

    apart = Message("assistant", "Zq2", reasoning="Zq8")
    inline = render(dialect, Message("assistant", "<think>\nZq8\n</think>\n\nZq2"))
    for trial in (dialect, structs.replace(dialect, reasoning_keys=("reasoning",))):
        if "Zq8" in (text := render(trial, apart)):
            misplaced = text.count("<think>") != inline.count("<think>")
            return structs.replace(trial, wants_reasoning_apart=misplaced)
    as_part = structs.replace(dialect, wants_reasoning_part=True, reasoning_keys=())
    text = render(as_part, apart)
    if "Zq8" in text and "Zq2" in text and not re.search("['\"]Zq8", text):
        return structs.replace(as_part, wants_reasoning_apart=True)
    if "Zq8" in render(dialect, structs.replace(CALL, reasoning="Zq8")):
        # It reads the field only beside calls, where it may leave the content out.
        dialect = structs.replace(dialect, wants_call_reasoning_apart=True)
    prefill = OPEN_THINK.search(probe(jinja, dialect, QUESTION, prompt=True))
    if not prefill:
        return structs.replace(dialect, strips_reasoning="Zq8" not in inline)
    if "Zq8" in inline and inline.count("<think>") == 1:
        return structs.replace(dialect, inline_reasoning_gap=prefill[1])
    # The labeller itself will put the reasoning after the prompt's <think>.
    return structs.replace(dialect, wants_reasoning_apart=True)
