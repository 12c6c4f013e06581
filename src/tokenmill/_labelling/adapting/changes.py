"""Edits that put a chat's text in a form which more templates can show.

Each returns None if it has nothing to change. What it does to a message never depends on a later
answer, so an answer's prompt is adapted alike in training and at inference.
"""

import re
from collections.abc import Callable, Iterator
from functools import wraps
from hashlib import sha256
from itertools import count
from typing import Any, Concatenate, ParamSpec

from msgspec import structs

from tokenmill._base.chat import Chat, Mask, Message, ToolCall, joined

SYSTEM_ROLES = ("system", "developer")
# This is the id of a model that spells a call's name and number there, as in functions.tide:0.
NAMED_ID = re.compile(r"(?:functions\.)?(.+):\d+")
_SHORT_ID = re.compile("[A-Za-z0-9]{9}")
_GAP = "\n\n"
_Rest = ParamSpec("_Rest")


def numbered(chat: Chat) -> Chat:
    """Give each message its place, which the edits then carry along."""
    if chat.messages[-1].places:
        return chat
    messages = [structs.replace(m, places=(at,)) for at, m in enumerate(chat.messages)]
    return structs.replace(chat, messages=messages)


def of_messages(
    edit: Callable[Concatenate[list[Message], _Rest], Iterator[Message]],
) -> Callable[Concatenate[Chat, _Rest], Chat | None]:
    """Turn a function that yields the new messages into an edit."""

    @wraps(edit)
    def change(chat: Chat, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> Chat | None:
        messages = list(edit(chat.messages, *args, **kwargs))
        return None if messages == chat.messages else structs.replace(chat, messages=messages)

    return change


@of_messages
def without_empty_answers(messages: list[Message]) -> Iterator[Message]:
    for m in messages:
        if m.role != "assistant" or m.tool_calls or m.reasoning or any(m.texts()):
            yield m


@of_messages
def join_in_a_row(messages: list[Message], roles: tuple[str, str]) -> Iterator[Message]:
    """System messages are joined only where they open the chat, and no answer after its calls."""
    last, is_opening = messages[0], True
    for message in messages[1:]:
        is_opening &= last.role in SYSTEM_ROLES
        may_join = is_opening if roles[0] in SYSTEM_ROLES else not last.tool_calls
        if may_join and (last.role, message.role) == roles:
            last = joined(last, message, _GAP)
        else:
            yield last
            last = message
    yield last


@of_messages
def system_as_user(messages: list[Message], after: str, role: str) -> Iterator[Message]:
    """Give the user each run of system messages that starts with `role` and follows `after`."""
    before, moves = "start", False
    for message in messages:
        moves = message.role in SYSTEM_ROLES and (moves or (before, message.role) == (after, role))
        yield structs.replace(message, role="user") if moves else message
        before = message.role


def _turns(messages: list[Message]) -> Iterator[tuple[Message, list[Message], list[Message]]]:
    """Yield each answer with its results, and with the other messages before the next answer."""
    starts = [at for at, m in enumerate(messages) if not at or m.role == "assistant"]
    for start, end in zip(starts, [*starts[1:], len(messages)], strict=True):
        head, *rest = messages[start:end]
        results = [m for m in rest if m.role == "tool" and head.tool_calls]
        yield head, results, [m for m in rest if m.role != "tool" or not head.tool_calls]


def _owners(calls: tuple[ToolCall, ...], results: list[Message]) -> list[int]:
    """Return each result's call, by its id or else by its place."""
    places = {call.id: at for at, call in enumerate(calls) if call.id}
    ids = [(result.extra or {}).get("tool_call_id") for result in results]
    if len(places) == len(calls) and all(type(id_) is str and id_ in places for id_ in ids):
        return [places[str(id_)] for id_ in ids]
    return [min(at, len(calls) - 1) for at in range(len(results))]


@of_messages
def results_first(messages: list[Message]) -> Iterator[Message]:
    for head, results, others in _turns(messages):
        yield from (head, *results, *others)


@of_messages
def one_call_a_turn(messages: list[Message]) -> Iterator[Message]:
    """The first turn keeps the answer's text and reasoning."""
    for head, results, others in _turns(messages):
        own: list[list[Message]] = [[] for _ in head.tool_calls]
        for owner, result in zip(_owners(head.tool_calls, results), results, strict=True):
            own[owner].append(result)
        for at, its_results in enumerate(own):
            yield from (_only_call(head, at) if len(own) > 1 else head, *its_results)
        yield from others if own else (head, *others)


def _only_call(answer: Message, at: int) -> Message:
    turn = structs.replace(answer, tool_calls=answer.tool_calls[at : at + 1])
    if at:
        turn.content = turn.reasoning = None
    if mask := answer.mask:
        broken = tuple((0, why) for call, why in mask.broken_calls if call == at)
        calls = (0,) * (at in mask.calls)
        turn.mask = Mask(() if at else mask.text, calls, mask.reasoning and not at, broken) or None
        has_more = turn.trained_text().strip() or (turn.reasoning and not mask.reasoning)
        turn.train &= bool(has_more or not calls)
    return turn


@of_messages
def text_into_reasoning(messages: list[Message], has_reasoning: bool) -> Iterator[Message]:
    for m in messages:
        text = "".join(m.texts())
        if m.tool_calls and text and bool(m.reasoning) == has_reasoning and not _is_uneven(m):
            both = _GAP.join(part for part in (m.reasoning, text) if part and part.strip())
            m = structs.replace(m, content=None, reasoning=both or None)
        yield m


@of_messages
def reasoning_into_text(messages: list[Message]) -> Iterator[Message]:
    for m in messages:
        if m.tool_calls and m.reasoning and any(m.texts()) and m.mask and _is_uneven(m):
            thought = Message("assistant", m.reasoning, train=m.train and not m.mask.reasoning)
            rest = structs.replace(m, reasoning=None, mask=structs.replace(m.mask, reasoning=False))
            m = joined(thought, rest, _GAP)
        yield m


def _is_uneven(answer: Message) -> bool:
    """Reasoning is trained or not as a whole, so it cannot take in text with a mask of its own."""
    return bool(answer.mask and (answer.mask.text or answer.mask.reasoning))


def short_id(call: ToolCall, number: int) -> str:
    """Mistral's ids are nine letters or digits. A given id alone decides the new one."""
    if call.id and _SHORT_ID.fullmatch(call.id):
        return call.id
    return sha256((call.id or str(number)).encode()).hexdigest()[:9]


def missing_id(call: ToolCall, number: int) -> str:
    return call.id or short_id(call, number)


def named_id(call: ToolCall, number: int) -> str:
    named = NAMED_ID.fullmatch(call.id or "")
    return named[0] if named and named[1] == call.name else f"functions.{call.name}:{number}"


@of_messages
def with_ids(messages: list[Message], id_of: Callable[[ToolCall, int], str]) -> Iterator[Message]:
    """Give each call the id that `id_of` makes of it and of its number in the chat."""
    numbers = count()

    def of_call(call: ToolCall) -> ToolCall:
        return structs.replace(call, id=id_of(call, next(numbers)))

    return _with_results(messages, of_call, "tool_call_id", lambda call: call.id)


@of_messages
def with_named_results(messages: list[Message]) -> Iterator[Message]:
    return _with_results(messages, lambda call: call, "name", lambda call: call.name)


def _with_results(
    messages: list[Message],
    of_call: Callable[[ToolCall], ToolCall],
    key: str,
    value_of: Callable[[ToolCall], object],
) -> Iterator[Message]:
    """Change each call, and set a key of its results from the changed call."""
    values: dict[int, object] = {}
    answers = {}
    for head, results, _ in _turns(messages):
        calls = tuple(map(of_call, head.tool_calls))
        answers[id(head)] = structs.replace(head, tool_calls=calls)
        for owner, result in zip(_owners(head.tool_calls, results), results, strict=True):
            values[id(result)] = value_of(calls[owner])
    for m in messages:
        if id(m) in values:
            yield structs.replace(m, extra=(m.extra or {}) | {key: values[id(m)]})
        else:
            yield answers.get(id(m), m)


def with_tool_field(chat: Chat, field: str) -> Chat | None:
    """Add a field that a definition lacks, with a value that says nothing."""

    def filled(tool: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(function := tool.get("function"), dict):
            return tool
        schema = function.get("parameters")
        own: dict[str, Any] = {}
        if field == "description" and function.get(field) is None:
            own = {field: ""}
        elif field == "parameters" and schema is None:
            own = {field: {"type": "object", "properties": {}, "required": []}}
        elif field == "properties" and isinstance(schema, dict):
            given = schema.get(field) if isinstance(schema.get(field), dict) else {}
            described = {
                name: about | {"description": about.get("description") or ""}
                if isinstance(about, dict)
                else about
                for name, about in (given or {}).items()
            }
            own = {"parameters": schema | {field: described}}
        return tool | {"function": function | own}

    tools = list(map(filled, chat.tools or ()))
    return None if tools == (chat.tools or []) else structs.replace(chat, tools=tools)
