"""What each log format is given, and what it fills in."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from tokenmill._base.concerns import Concern

Json = dict[str, Any]
# Turns an API's messages into OpenAI's, and adds to the set what has no place in them.
Converter = Callable[[list[Json], set[str]], list[Json]]
Event = TypeVar("Event")


@dataclass(slots=True)
class LogChat:
    """What the model saw and wrote in one context."""

    line: int
    messages: list[Json]
    # None if the messages are in OpenAI's form already.
    convert: Converter | None = None
    # What comes before `messages`, and is not trained: a compaction may carry answers over.
    context: list[Json] = field(default_factory=list)
    tools: list[Json] | None = None
    is_side_chain: bool = False
    # Why the model stopped in each of the chat's own answers, as far as the log says.
    stop_reasons: list[object] = field(default_factory=list)

    def openai_messages(self, left_out: set[str]) -> list[Json] | None:
        """Returns None if the chat has no answer of its own."""
        context, messages = self.context, self.messages
        if self.convert:
            context, messages = self.convert(context, left_out), self.convert(messages, left_out)
        if not any(message.get("role") == "assistant" for message in messages):
            return None
        return [*map(untrained, context), *messages]


@dataclass(slots=True)
class Run:
    # The file's JSON objects, each with its line.
    logged: list[tuple[int, Json]] = field(default_factory=list)
    # The line that is being read, for an error's message.
    line: int = 1
    chats: list[LogChat] = field(default_factory=list)
    # What --where and --keep-column can use.
    fields: Json = field(default_factory=dict)
    # The events that are not part of a chat, by type.
    events: Counter[str] = field(default_factory=Counter)
    concerns: list[tuple[Concern, int]] = field(default_factory=list)

    def each(self, kind: type[Event]) -> Iterator[tuple[int, Event]]:
        """The logged objects, checked against a type."""
        for line, event in self.logged:
            self.line = line
            yield line, msgspec.convert(event, kind)

    def whole(self, kind: type[Event], *, but: tuple[str, ...]) -> Event:
        """For a log that is one object. Its keys become the run's fields, `but` those named."""
        [(_, whole)] = self.logged
        self.fields |= {key: value for key, value in whole.items() if key not in but}
        return msgspec.convert(whole, kind)

    def count(self, *names: str | None) -> None:
        """Counts an event that is not part of a chat, under a name such as system/api_error."""
        self.events["/".join(name[:60] for name in names if name) or "untyped"] += 1


@dataclass(frozen=True, slots=True)
class LogFormat:
    name: str
    title: str
    # Whether the log is JSON Lines of events, and not one JSON object.
    has_lines: bool
    # Given the whole object, or one of the first events.
    fits: Callable[[Json], bool]
    read: Callable[[Run], None]


def untrained(message: Json) -> Json:
    return {**message, "weight": 0} if message.get("role") == "assistant" else message
