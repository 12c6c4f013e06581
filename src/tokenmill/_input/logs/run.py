"""What each log format is given, and what it fills in."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from tokenmill._base.concerns import Concern
from tokenmill._input.shapes.apis.aside import Aside
from tokenmill._input.shapes.endings import is_cut_off
from tokenmill._input.shapes.values import quoted

Json = dict[str, Any]
# A converter turns an API's messages into OpenAI's.
Converter = Callable[[Iterable[Any], Aside], list[Json]]
# This reads the files that match a pattern, which starts from the log's folder.
Beside = Callable[[str], list[bytes]]
Event = TypeVar("Event")


class Gap(dict[str, str]):
    """Stands among a chat's messages for something that the model saw and we cannot show."""

    def __init__(self, what: str) -> None:
        super().__init__(what=what)


def unknown(thing: str, kind: object) -> Gap:
    return Gap(f"{thing} of type {quoted(kind)}")


class LogChat(Struct):
    """What the model saw and wrote in one context."""

    line: int
    messages: list[Json]
    # This is None if the messages are in OpenAI's form already.
    convert: Converter | None = None
    # This comes before `messages`, and is not trained: a compaction may carry answers over.
    context: list[Json] = []
    tools: list[Json] | None = None
    is_side_chain: bool = False
    # If the log is one call to the model, its response is this many of the last messages.
    responses: int = 0
    # These add to the run's fields, for a file that holds several runs.
    fields: Json = {}
    aside: Aside = field(default_factory=Aside)
    # The chat is invalid for this reason.
    problem: str | None = None

    def openai_messages(self) -> list[Json] | None:
        """Return None if the chat has no answer of its own."""
        context, messages = self._converted(self.context), self._converted(self.messages)
        if not any(message.get("role") == "assistant" for message in messages):
            return None
        return [*map(untrained, context), *messages]

    def _converted(self, items: list[Json]) -> list[Json]:
        messages: list[Json] = []
        for kind, group in groupby(items, type):
            run = list(group)
            if kind is Gap:
                self.aside.miss(run[0]["what"])
            elif self.convert:
                messages += self.convert(run, self.aside)
            else:
                messages += map(self.aside.marked, run)
        return messages


class Run(Struct):
    # These are the file's JSON objects, each with its line.
    logged: list[tuple[int, Json]] = []
    # These are the files that the format's `companions` found.
    beside: Mapping[str, list[bytes]] = {}
    # An error's message names this line, which is the one being read.
    line: int = 1
    chats: list[LogChat] = []
    # --where and --keep-column can use these.
    fields: Json = {}
    # This counts the events that are not part of a chat, by type.
    events: Counter[str] = field(default_factory=Counter)
    concerns: list[tuple[Concern, int]] = []

    def each(self, kind: type[Event]) -> Iterator[tuple[int, Event]]:
        """Yield the logged objects, checked against a type."""
        for line, event in self.logged:
            self.line = line
            yield line, msgspec.convert(event, kind)

    def whole(self, kind: type[Event], *, but: tuple[str, ...]) -> Event:
        """Read a log that is one object. Its keys become the run's fields, `but` those named."""
        [(_, whole)] = self.logged
        self.fields |= {key: value for key, value in whole.items() if key not in but}
        return msgspec.convert(whole, kind)

    def count(self, *names: str | None) -> None:
        """Count an event that is not part of a chat, under a name such as system/api_error."""
        self.events["/".join(name[:60] for name in names if name) or "untyped"] += 1


class LogFormat(Struct, frozen=True):
    name: str
    title: str
    # A run is either all the objects of a file, or one object.
    has_events: bool
    # This is given the run's object, or one of its first events.
    fits: Callable[[Json], bool]
    read: Callable[[Run], None]
    # A run that was forked or resumed repeats its parent's answers, with no mark on them.
    inherits: bool = False
    # A chat of this format that has no system prompt truly had none.
    has_system_prompt: bool = False
    # Each event names its parent, so the reader notices if a broken line mattered.
    skips_broken_lines: bool = False
    # Given the object that `fits`, this reads the other files that the run needs.
    companions: Callable[[Json, Beside], dict[str, list[bytes]]] | None = None


def untrained(message: Json) -> Json:
    return {**message, "weight": 0} if message.get("role") == "assistant" else message


def ended(message: Json, stop_reason: object) -> Json:
    """Return the answer with its stop reason, if that says that it was cut off."""
    return {**message, "finish_reason": stop_reason} if is_cut_off(stop_reason) else message


def text_part(text: object) -> Json:
    return {"type": "text", "text": text}


def content_of(parts: list[Json]) -> str | list[Json]:
    """Give one text as a string, which is what most messages have and is quickest to read."""
    is_one_text = len(parts) == 1 and parts[0].get("type") == "text"
    return parts[0].get("text", parts) if is_one_text else parts or ""


def answer_of(content: str | list[Json], reasoning: str | None, calls: list[Json]) -> Json:
    answer: Json = {"role": "assistant", "content": content}
    if reasoning:
        answer["reasoning_content"] = reasoning
    if calls:
        answer["tool_calls"] = calls
    return answer


def call_of(call_id: object, name: object, arguments: object) -> Json:
    function = {"name": name, "arguments": arguments or {}}
    return {"id": call_id, "type": "function", "function": function}


def result_of(call_id: object, content: object, is_error: object = False) -> Json:
    result = {"role": "tool", "content": content}
    if call_id:
        result["tool_call_id"] = call_id
    return {**result, "is_error": True} if is_error else result


def branch_to(leaf: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """Return the ids from the root to this leaf. The first one's parent may be unknown."""
    branch: dict[str, None] = {}
    while leaf in parents and leaf is not None and leaf not in branch:
        branch[leaf] = None
        leaf = parents[leaf]
    return list(reversed(branch))
