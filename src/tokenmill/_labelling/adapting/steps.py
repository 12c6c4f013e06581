"""The adaptations, in the order in which they apply, each with a small chat that calls for it."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, product
from operator import attrgetter
from typing import Any

from msgspec import Struct, structs

from tokenmill._base.chat import Chat, Mask, Message, ToolCall
from tokenmill._labelling.adapting import changes
from tokenmill._labelling.adapting.changes import SYSTEM_ROLES
from tokenmill._labelling.templates.probing import (
    ANSWER,
    CALL,
    NEXT_ANSWER,
    NEXT_QUESTION,
    QUESTION,
    RESULT,
    SYSTEM,
    TOOL,
)

# A feature is two roles that follow one another, or a word for something that a chat has.
Feature = tuple[str, str] | str
_ROLE = attrgetter("role")


class Step(Struct, frozen=True, eq=False):
    # This is its key under `departures`.
    code: str
    # Only a chat with this feature can need the step.
    feature: Feature
    example: list[Message]
    change: Callable[[Chat], Chat | None]
    # The example declares this tool in place of the usual one.
    tool: dict[str, Any] | None = None


def features_of(chat: Chat) -> set[Feature]:
    """Every chat passes through here, so it looks at each message only briefly."""
    found: set[Feature] = set(pairwise(["start", *map(_ROLE, chat.messages)]))
    if chat.tools:
        found.add("tools")
    for message in chat.messages:
        if message.role != "assistant":
            continue
        text = message.content if type(message.content) is str else "".join(message.texts())
        if "<" in text:
            found.add("markers")
        if message.tool_calls:
            found.add("calls")
            found.add("text beside a call" if text else "calls")
            found.add("parallel calls" if len(message.tool_calls) > 1 else "calls")
        elif not text:
            found.add("empty answer")
    return found


def _calls(*ids: str | None, named: bool = True) -> list[Message]:
    """Return a chat whose first answer has a call for each id, to a tool of its own."""
    calls = tuple(ToolCall(f"zq3{n or ''}", {"zq4": f"Zqa{n}"}, id_) for n, id_ in enumerate(ids))
    results = []
    for number, call in enumerate(calls):
        keys = {"tool_call_id": call.id, "name": named and call.name}
        results.append(Message("tool", f"Zqb{number}", extra={k: v for k, v in keys.items() if v}))
    return [QUESTION, Message("assistant", None, tool_calls=calls), *results, ANSWER]


def _system_steps() -> Iterator[Step]:
    for roles in product(SYSTEM_ROLES, repeat=2):
        opening = [Message(role, f"Zqs{at}") for at, role in enumerate(roles)]  # type: ignore[arg-type]
        join = partial(changes.join_in_a_row, roles=(roles[0], roles[1]))
        yield Step("system_joined", (roles[0], roles[1]), [*opening, QUESTION, ANSWER], join)
    places = {
        "start": ([], [QUESTION]),
        "user": ([SYSTEM, QUESTION], []),
        "assistant": ([SYSTEM, QUESTION, ANSWER], [NEXT_QUESTION]),
        "tool": ([SYSTEM, QUESTION, CALL, RESULT], []),
    }
    for (after, (before, following)), role in product(places.items(), SYSTEM_ROLES):
        example = [*before, Message(role, "Zqs"), *following, NEXT_ANSWER]  # type: ignore[arg-type]
        move = partial(changes.system_as_user, after=after, role=role)
        yield Step("system_moved", (after, role), example, move)


def _tool_steps() -> Iterator[Step]:
    bare = {"type": "object", "properties": {"zq4": {"type": "string"}}, "required": ["zq4"]}
    for field in ("description", "parameters", "properties"):
        tool = {key: value for key, value in TOOL.items() if key != field}
        tool |= {"parameters": bare} if field == "properties" else {}
        fill = partial(changes.with_tool_field, field=field)
        yield Step("tools_completed", "tools", [QUESTION, ANSWER], fill, tool)


def _text_step(reasoning: str | None) -> Step:
    call = structs.replace(CALL, content="Zqt", reasoning=reasoning)
    move = partial(changes.text_into_reasoning, has_reasoning=bool(reasoning))
    return Step("text_in_reasoning", "text beside a call", [QUESTION, call, RESULT, ANSWER], move)


def _id_step(id_of: Callable[[ToolCall, int], str], *ids: str | None) -> Step:
    example = _calls(*ids, named=None not in ids)
    return Step("call_ids_given", "calls", example, partial(changes.with_ids, id_of=id_of))


def _join_step(role: str, *example: Message) -> Step:
    join = partial(changes.join_in_a_row, roles=(role, role))
    return Step("messages_joined", (role, role), list(example), join)


TEXT_ALONE, TEXT_WITH_REASONING = _text_step(None), _text_step("Zqr")
MASKED_WITH_REASONING = Step(
    "text_in_reasoning",
    "text beside a call",
    [QUESTION, structs.replace(CALL, content="Zqt", reasoning="Zqr", mask=Mask(reasoning=True))],
    changes.reasoning_into_text,
)
NAMED_IDS = _id_step(changes.named_id, "zq6zq6zq6")
MISSING_IDS = _id_step(changes.missing_id, None, None)
STEPS = [
    *_tool_steps(),
    Step(
        "empty_answer_removed",
        "empty answer",
        [QUESTION, Message("assistant", "", train=False), NEXT_QUESTION, ANSWER],
        changes.without_empty_answers,
    ),
    *_system_steps(),
    Step(
        "results_moved",
        ("user", "tool"),
        [QUESTION, CALL, NEXT_QUESTION, RESULT, ANSWER],
        changes.results_first,
    ),
    _join_step("user", QUESTION, NEXT_QUESTION, ANSWER),
    _join_step("assistant", QUESTION, ANSWER, NEXT_ANSWER),
    Step(
        "calls_split",
        "parallel calls",
        # Some templates go wrong only from the third call.
        _calls("zq6zq6zq0", "zq6zq6zq1", "zq6zq6zq2"),
        changes.one_call_a_turn,
    ),
    MASKED_WITH_REASONING,
    TEXT_WITH_REASONING,
    TEXT_ALONE,
    _id_step(changes.short_id, "call_zq6zq6zq6zq6"),
    NAMED_IDS,
    MISSING_IDS,
    Step("results_named", "calls", _calls("zq6zq6zq6", named=False), changes.with_named_results),
]
