"""Sorts the typed parts of a message's content into text, reasoning, calls and images."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tokenmill._base.chat import ToolCall
from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.messages.images import IMAGE_KEYS, image_in
from tokenmill._input.shapes.messages.tools import read_calls
from tokenmill._input.shapes.unsupported import MEDIA, media_error
from tokenmill._input.shapes.values import as_object, as_text, is_empty, quoted

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_REASONING_PARTS = ("reasoning", "thinking")
_CALL_PARTS = ("tool_call", "tool_use", "function_call")


@dataclass(slots=True)
class Content:
    """All that one message says."""

    texts: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    # How many texts come before each image, and its path, URL or bytes.
    images: list[tuple[int, str | bytes | None]] = field(default_factory=list)

    def add_parts(self, parts: Iterable[Any], what: str) -> None:
        where = f"a part of {what}"
        for item in parts:
            part = {"text": item} if isinstance(item, str) else as_object(item, where)
            kind = fold(as_text(part.get("type") or "text", where))
            if kind in IMAGE_KEYS:
                self.images.append((len(self.texts), image_in(part)))
                continue
            if kind in MEDIA or any(not is_empty(part[key]) for key in part.keys() & MEDIA):
                raise media_error(what)
            values = map(part.get, (kind, "text", "value", "content"))
            value = next((value for value in values if value is not None), None)
            if kind in _TEXT_PARTS:
                self.texts.append(as_text(value, f"the text in {where}"))
            elif kind in _REASONING_PARTS:
                self.reasoning.append(as_text(value, f"the reasoning in {where}"))
            elif kind in _CALL_PARTS:
                self.calls += read_calls(part if value is None else value, f"a tool call of {what}")
            else:
                raise RowError(
                    f"{where} has the unknown type {quoted(kind)}",
                    "Rewrite it as text, reasoning, tool_call or image, or remove it.",
                )


def are_parts(result: dict[Any, Any] | list[Any]) -> bool:
    """Whether a tool's result is a list of content parts, rather than JSON of its own."""
    return bool(result) and all(
        isinstance(part, dict) and part.get("type") in (*_TEXT_PARTS, *MEDIA) for part in result
    )
