"""Gathers what one message says: text, reasoning, calls and images, and which are untrained."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice, pairwise, takewhile
from typing import Any

from msgspec import Struct, ValidationError, convert

from tokenmill._base.chat import UNTRAINED_PARTS, Mask, Message, ToolCall
from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.marks import mark_in
from tokenmill._input.shapes.messages.images import IMAGE_KEYS, image_in
from tokenmill._input.shapes.messages.tools import one_or_many, read_call
from tokenmill._input.shapes.shape import Row
from tokenmill._input.shapes.unsupported import MEDIA, media_error
from tokenmill._input.shapes.values import as_object, as_text, is_empty, quoted

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_REASONING_PARTS = ("reasoning", "thinking")
_CALL_PARTS = ("tool_call", "tool_use", "function_call")


class Content(Struct):
    row: Row
    # Errors call the message by this name.
    what: str
    texts: list[str] = []
    reasoning: list[str] = []
    calls: list[ToolCall] = []
    # Each image comes with the number of texts before it, as in `Message`.
    images: list[tuple[int, str | bytes | None]] = []
    # These four become the fields of a `Mask`.
    untrained_text: list[tuple[int, int, int]] = []
    untrained_calls: list[int] = []
    untrained_reasoning: bool = False
    broken_calls: list[tuple[int, str]] = []
    has_trained_part: bool = False

    def add_parts(self, parts: Iterable[Any]) -> None:
        where = f"a part of {self.what}"
        for item in parts:
            part = {"text": item} if isinstance(item, str) else as_object(item, where)
            kind = fold(as_text(part.get("type") or "text", where))
            if kind in IMAGE_KEYS:
                self.images.append((len(self.texts), image_in(part)))
                continue
            if kind in MEDIA or any(not is_empty(part[key]) for key in part.keys() & MEDIA):
                raise media_error(self.what)
            values = map(part.get, (kind, "text", "value", "content"))
            value = next((value for value in values if value is not None), None)
            mark = mark_in(part, where, self.row)
            self.has_trained_part |= mark is True
            if kind in _TEXT_PARTS:
                text = as_text(value, f"the text in {where}")
                if mark is False and text:
                    self.untrained_text.append((len(self.texts), 0, len(text)))
                self.texts.append(text)
            elif kind in _REASONING_PARTS:
                if part.get("redacted"):
                    # Its text is encrypted.
                    value = part.get("summary") or ""
                self.reasoning.append(as_text(value, f"the reasoning in {where}"))
                self.untrained_reasoning |= mark is False
            elif kind in _CALL_PARTS:
                self.add_calls(part if value is None else value, mark)
            else:
                raise RowError(
                    f"{where} has the unknown type {quoted(kind)}",
                    "Rewrite it as text, reasoning, tool_call or image, or remove it.",
                )

    def add_calls(self, value: object, mark: bool | None = None) -> None:
        what = f"a tool call of {self.what}"
        for item in one_or_many(value, what):
            given = as_object(item, what)
            marks = [mark, mark_in(given, what, self.row)]
            if isinstance(given.get("function"), dict):
                marks.append(mark_in(given["function"], what, self.row))
            call, problem = read_call(given, what)
            if False in marks:
                self.untrained_calls.append(len(self.calls))
            if problem:
                self.broken_calls.append((len(self.calls), problem.detail))
                self.row.has_broken_calls = True
            self.calls.append(call)

    def leave_untrained(self, parts: object) -> None:
        """Read the mask that an export wrote. It no longer fits if the answer was edited."""
        with suppress(ValidationError):
            mask = convert(as_object(parts, self.what), Mask)
            lengths = dict(enumerate(map(len, self.texts)))
            fits = all(0 <= start < end <= lengths.get(at, 0) for at, start, end in mask.text)
            is_ordered = all(a[0] < b[0] or a[::2] <= b[:2] for a, b in pairwise(mask.text))
            if mask and fits and is_ordered and {*mask.calls} <= {*range(len(self.calls))}:
                self.untrained_text, self.untrained_calls = list(mask.text), sorted({*mask.calls})
                self.untrained_reasoning = mask.reasoning
                return
        raise RowError(
            f'"{UNTRAINED_PARTS}" of {self.what} does not fit its text and calls',
            "Remove that key, and the answer follows its weight.",
        )

    def mask(self) -> Mask | None:
        text, calls = tuple(self.untrained_text), tuple(self.untrained_calls)
        return Mask(text, calls, self.untrained_reasoning, tuple(self.broken_calls)) or None


def are_parts(result: dict[Any, Any] | list[Any]) -> bool:
    """Tell whether a tool's result is a list of content parts, rather than JSON of its own."""
    return bool(result) and all(
        isinstance(part, dict) and part.get("type") in (*_TEXT_PARTS, *MEDIA) for part in result
    )


def check_broken_calls(messages: list[Message]) -> None:
    """A malformed call is allowed only if it is untrained, or failed and may yet be untrained."""
    for after, message in enumerate(messages, 1):
        if not (message.mask and message.train):
            continue
        results = takewhile(lambda m: m.role == "tool", islice(messages, after, None))
        if not any((result.extra or {}).get("is_error") for result in results):
            for call, problem in message.mask.broken_calls:
                if call not in message.mask.calls:
                    raise RowError(problem)
