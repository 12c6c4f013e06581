"""What each log format is given, and what it fills in."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from tokenmill._base.concerns import Concern
from tokenmill._input.shapes.endings import is_cut_off

Json = dict[str, Any]
# A converter turns an API's messages into OpenAI's, and adds to the set what has no place in them.
Converter = Callable[[list[Json], set[str]], list[Json]]
Event = TypeVar("Event")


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

    def openai_messages(self, left_out: set[str]) -> list[Json] | None:
        """Return None if the chat has no answer of its own."""
        context, messages = self.context, self.messages
        if self.convert:
            context, messages = self.convert(context, left_out), self.convert(messages, left_out)
        if not any(message.get("role") == "assistant" for message in messages):
            return None
        return [*map(untrained, context), *messages]


class Run(Struct):
    # These are the file's JSON objects, each with its line.
    logged: list[tuple[int, Json]] = []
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
        """Counts an event that is not part of a chat, under a name such as system/api_error."""
        self.events["/".join(name[:60] for name in names if name) or "untyped"] += 1


class LogFormat(Struct, frozen=True):
    name: str
    title: str
    # The log is either JSON Lines of events, or one JSON object.
    has_lines: bool
    # This is given the whole object, or one of the first events.
    fits: Callable[[Json], bool]
    read: Callable[[Run], None]
    # A run that was forked or resumed repeats its parent's answers, with no mark on them.
    inherits: bool = False


def untrained(message: Json) -> Json:
    return {**message, "weight": 0} if message.get("role") == "assistant" else message


def ended(message: Json, stop_reason: object) -> Json:
    """Return the answer with its stop reason, if that says that it was cut off."""
    return {**message, "finish_reason": stop_reason} if is_cut_off(stop_reason) else message
