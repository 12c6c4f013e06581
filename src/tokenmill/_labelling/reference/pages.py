"""Renders a chat's first messages, and finds where the chat's own text lies in the result.

Jinja gives only a string. So each page is rendered twice: once from the chat, and once from a copy
with a numbered flag around each piece of its text. If removing the flags gives the first rendering,
they show where the data went. Text that the data merely shares with the template cannot mislead us.
"""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import count, pairwise
from typing import Any, NamedTuple

from msgspec import Struct, structs

from tokenmill._base.chat import Chat, Message, ToolCall
from tokenmill._base.errors import RowError
from tokenmill._base.texts import Span, any_of
from tokenmill._labelling.templates import ChatTemplate

NONE = -1


class Segment(Struct, frozen=True, eq=False):
    """A run of a message's text between the template's markers, without whitespace at its ends."""

    # This is a role, "reasoning", "tools", or the "name" or "arguments" of a call.
    kind: str
    message: int
    call: int
    text: str

    @property
    def is_placed(self) -> bool:
        """Templates move system text and tools about, so those cannot show where a turn is."""
        return self.kind not in ("system", "developer", "tools")


# This is a segment of a text, or a marker between two.
Piece = Segment | str


class Mark(NamedTuple):
    """The first or the last character of a segment."""

    segment: Segment
    is_last: bool


class Page(Struct, frozen=True):
    """The rendering of a chat's first `messages`."""

    messages: int
    text: str
    # Every mark with its position, in the page's order, and the first position of each.
    marks: list[tuple[int, Mark]]
    first: dict[Mark, int]
    # These are the positions of all flags. A marker with a flag inside it came from the data.
    flags: list[int]

    def shows(self, mark: Mark, before: int) -> bool:
        return self.first.get(mark, before) < before

    def is_data(self, start: int, end: int) -> bool:
        after = bisect_left(self.flags, start + 1)
        return after < len(self.flags) and self.flags[after] < end

    def find_stop(self, stops: tuple[str, ...], start: int, end: int) -> Span | None:
        """Return the first of these tokens that the template itself wrote between two positions."""
        found = (stop.span() for stop in any_of(stops).finditer(self.text, start, end))
        return next((span for span in found if not self.is_data(*span)), None)


def spliced(messages: int, parts: list[tuple[Page, int, int] | str]) -> Page:
    """Make a page of stretches of other pages, and of text that counts as the template's."""
    text, marks, flags = "", [], []
    for part in parts:
        if isinstance(part, str):
            text += part
            continue
        page, start, end = part
        shift = len(text) - start
        marks += [(at + shift, mark) for at, mark in page.marks if start <= at < end]
        flags += [at + shift for at in page.flags if start <= at <= end]
        text += page.text[start:end]
    return _page(messages, text, marks, flags)


def _page(messages: int, text: str, marks: list[tuple[int, Mark]], flags: list[int]) -> Page:
    first: dict[Mark, int] = {}
    for at, mark in marks:
        first.setdefault(mark, at)
    return Page(messages, text, marks, first, flags)


class Pages:
    def __init__(self, template: ChatTemplate, chat: Chat) -> None:
        self.template, self.chat = template, chat
        self._variables = template.dialect.variables(chat)
        spelt = repr(self._variables)
        self._size = len(spelt)
        # Digits and tildes pass unchanged through `upper`, `tojson` and escaping.
        self._flag = next(f"~{n}~" for n in count(73829164) if f"~{n}~" not in spelt)
        # Each flag stands for a segment, or for None inside a marker that the data spells.
        self._flagged: list[Segment | None] = []
        self._cuts = re.compile(f"({any_of(template.cuts).pattern})")
        self._watched = any_of(template.watched)
        self._watched_in_results = any_of([*template.watched, *template.guarded_in_results])
        # These are the flags that would change what the template does, as when it tests a text's
        # length.
        self._left_off: set[int] = set()
        # Each partly trained answer has the pieces of its text, and whether each is trained.
        self.pieces: dict[int, list[tuple[Piece, bool]]] = {}
        self._with_flags = self._flag_chat(lambda _: True)
        self.segments = [segment for segment in self._flagged if segment]

    @property
    def unflagged(self) -> set[Segment | None]:
        return {self._flagged[number] for number in self._left_off}

    def render(self, messages: int, prompt: bool = False) -> Page:
        text = self._render(self._variables, messages, prompt)
        read = partial(self._read_flags, text, messages, prompt)
        if page := read(self._with_flags):
            return page
        if not read(self._flag_chat(lambda _: False)):
            raise RowError(
                "the labels cannot be found for certain, since the chat template renders the same "
                "chat in different ways",
                "Choose another template with --template.",
            )
        # Put the flags back, half of those in doubt at a time, keeping all that do no harm.
        harmless: set[int] = set()
        doubtful = [sorted(set(range(len(self._flagged))) - self._left_off)]
        while doubtful:
            trial = doubtful.pop()
            if read(self._flag_chat((harmless | set(trial)).__contains__)):
                harmless.update(trial)
            elif len(trial) > 1:
                doubtful += [trial[len(trial) // 2 :], trial[: len(trial) // 2]]
            else:
                self._left_off.update(trial)
        self._with_flags = self._flag_chat(harmless.__contains__)
        return self.render(messages, prompt)

    def reasoning_of(self, number: int) -> Page:
        """Return a page that holds only one message's reasoning."""
        return self._read((self._with_flags.messages[number].reasoning or "").strip("\n"), 0)

    def _render(self, variables: dict[str, Any], messages: int, prompt: bool) -> str:
        own = {"messages": variables["messages"][:messages], "add_generation_prompt": prompt}
        # Flags make the text longer, and the budget must allow for them.
        return self.template.jinja.render(variables | own, self._size + 40 * len(self._flagged))

    def _read_flags(self, text: str, messages: int, prompt: bool, flagged: Chat) -> Page | None:
        try:
            variables = self.template.dialect.variables(flagged)
            page = self._read(self._render(variables, messages, prompt), messages)
        except RowError:
            return None
        return page if page.text == text else None

    def _read(self, flagged: str, messages: int) -> Page:
        parts, marks, flags, at = re.split(rf"{self._flag}(\d+)~", flagged), [], [], 0
        for before, flag in zip(parts[::2], parts[1::2], strict=False):
            at += len(before)
            flags.append(at)
            number, is_last = divmod(int(flag), 2)
            # A template that cuts a text may leave part of a flag, with any digits after it.
            if number < len(self._flagged) and (segment := self._flagged[number]):
                marks.append((at - is_last, Mark(segment, bool(is_last))))
        return _page(messages, "".join(parts[::2]), marks, flags)

    def _flag_chat(self, is_wanted: Callable[[int], bool]) -> Chat:
        """Return a copy of the chat that has the wanted flags."""
        numbers = count()

        def flag(segment: Segment | None) -> tuple[str, str, Segment | None]:
            if (number := next(numbers)) == len(self._flagged):
                self._flagged.append(segment)
            opening, closing = (f"{self._flag}{2 * number + end}~" for end in (0, 1))
            return *((opening, closing) if is_wanted(number) else ("", "")), self._flagged[number]

        def inside_markers(value: Any, kind: str = "") -> Any:
            watched = self._watched_in_results if kind == "tool" else self._watched

            def flagged(text: str) -> str:
                return watched.sub(lambda m: m[0][0] + flag(None)[0] + m[0][1:], text)

            return _map_strings(value, flagged, flagged)

        def cut_up(text: str, kind: str, message: int, call: int, pieces: list[Piece]) -> str:
            parts = self._cuts.split(text)
            for at, part in enumerate(parts):
                if at % 2:
                    parts[at] = inside_markers(part, kind)
                    pieces.append(part)
                elif core := part.strip():
                    opening, closing, segment = flag(Segment(kind, message, call, core))
                    parts[at] = part.replace(core, opening + core + closing, 1)
                    pieces.append(segment or core)
            return "".join(parts)

        def around_segments(value: Any, kind: str, message: int, call: int = NONE) -> Any:
            return _map_strings(
                value, lambda text: cut_up(text, kind, message, call, []), inside_markers
            )

        def flag_content(number: int, message: Message) -> Any:
            if (mask := message.mask) is None:
                return around_segments(message.content, message.role, number)
            parts, self.pieces[number] = count(), []

            def flagged(text: str) -> str:
                part, stretches = next(parts), []
                edges = [edge for at, *span in mask.text if at == part for edge in span]
                for at, (start, end) in enumerate(pairwise([0, *edges, len(text)])):
                    pieces: list[Piece] = []
                    stretches.append(cut_up(text[start:end], message.role, number, NONE, pieces))
                    self.pieces[number] += [(piece, at % 2 == 0) for piece in pieces]
                return "".join(stretches)

            return _map_strings(message.content, flagged, flagged)

        def flag_message(number: int, message: Message) -> Message:
            calls = tuple(
                ToolCall(
                    around_segments(call.name, "name", number, at),
                    around_segments(call.arguments, "arguments", number, at),
                    inside_markers(call.id),
                )
                for at, call in enumerate(message.tool_calls)
            )
            return structs.replace(
                message,
                content=flag_content(number, message),
                reasoning=around_segments(message.reasoning, "reasoning", number),
                tool_calls=calls,
                extra=inside_markers(message.extra),
            )

        def flag_tool(tool: dict[str, Any]) -> Any:
            # Templates branch on a tool's types and names, so its description stands for it.
            function, flagged = tool.get("function"), inside_markers(tool)
            if isinstance(function, dict):
                key = "description" if function.get("description") else "name"
                if key in function:
                    flagged["function"][key] = around_segments(function[key], "tools", NONE)
            return flagged

        messages = [flag_message(*numbered) for numbered in enumerate(self.chat.messages)]
        tools = list(map(flag_tool, self.chat.tools or ()))
        return Chat(messages, tools, inside_markers(self.chat.template_args))


def _map_strings(value: Any, on_value: Callable[[str], str], on_key: Callable[[Any], Any]) -> Any:
    if isinstance(value, str):
        return on_value(value)
    if isinstance(value, dict):
        return {
            on_key(key) if isinstance(key, str) else key: _map_strings(item, on_value, on_key)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(_map_strings(item, on_value, on_key) for item in value)
    return value
