"""Gathers an API's blocks, in order, into messages of OpenAI's chat form."""

import json
from collections.abc import Mapping
from typing import Any

from tokenmill._base.errors import RowError
from tokenmill._input.shapes.apis.aside import Aside
from tokenmill._input.shapes.marks import MARK_KEYS
from tokenmill._input.shapes.values import as_flag, as_json, as_text, parse_strict_json, quoted

# Text, or a content part in OpenAI's form.
Part = str | Mapping[str, Any]
# The key of a rewritten message that lists the marks of its reasoning blocks.
REASONING_MARKS = "reasoning_marks"


class ChatBuilder:
    """Call `begin` for each message or item of the API, then `add` and so on for its blocks.

    A tool's result becomes a message of its own. An answer that was saved in pieces becomes one
    message: reasoning, text and calls join, but a second text with no call before it is a new turn.
    """

    def __init__(self, aside: Aside) -> None:
        self.aside = aside
        self._messages: list[Any] = []
        # The message that is still being added to, and the keys to pass on with it.
        self._open: dict[str, Any] | None = None
        self._open_keys: dict[str, Any] = {}
        self._role: object = None
        self._keys: dict[str, Any] | None = None
        self._is_first_block = True
        self._marks: dict[str, Any] = {}

    def begin(self, role: object, keys: dict[str, Any] | None = None) -> None:
        """`keys` are those that the API does not define, such as `weight`. They are passed on."""
        if role != "assistant" or self._role != "assistant":
            self._close()
        self._role, self._keys, self._is_first_block, self._marks = role, keys, True, {}

    def mark(self, block: Mapping[str, Any]) -> None:
        """Pass the block's marks, such as `"train": false`, on to what is added next."""
        if self._marks or not MARK_KEYS.isdisjoint(block):
            self._marks = {key: block[key] for key in MARK_KEYS.intersection(block)}

    def add(self, part: Part) -> None:
        if self._marks and isinstance(part, str):
            part = {"type": "text", "text": part, **self._marks}
        if self._follows_text() and self._open:
            if "tool_calls" in self._open:
                self._open["content"].append("\n\n")
            else:
                self._close()
        self._message()["content"].append(part)

    def add_reasoning(self, text: object) -> None:
        if not text:
            return
        if self._follows_text() and self._open and "tool_calls" not in self._open:
            self._close()
        text = text if type(text) is str else as_text(text, "the reasoning")
        message = self._message()
        earlier = message.get("reasoning_content")
        message["reasoning_content"] = f"{earlier}\n{text}" if earlier else text
        if self._marks:
            message.setdefault(REASONING_MARKS, []).append(self._marks)

    def add_call(self, call_id: object, name: object, arguments: object) -> None:
        function = {"name": name, "arguments": arguments}
        call = {"id": call_id, "type": "function", "function": function, **self._marks}
        self._message().setdefault("tool_calls", []).append(call)

    def add_result(
        self, call_id: object, parts: list[Part], is_error: object = False, name: object = None
    ) -> None:
        message = {"role": "tool", "content": _content(parts) or ""}
        if call_id:
            message["tool_call_id"] = call_id
        elif name:
            message["name"] = name
        if is_error:
            message["is_error"] = True
        self.add_message(message)

    def add_message(self, message: object) -> None:
        """Add a message that is already in OpenAI's form."""
        self._close()
        self._messages.append(self.aside.marked(message))

    def restart(self, summary: object) -> None:
        """The model was shown only the system prompt and this summary of the chat so far."""
        self._close()
        system = [m for m in self._messages if m.get("role") in ("system", "developer")]
        if len(system) < len(self._messages):
            self.aside.left_out.add("the chat before a compaction, which its summary replaced,")
        self._messages = [*system, {"role": "user", "content": text_part(summary)}]

    def finish(self) -> list[Any]:
        self._close()
        return self._messages

    def _follows_text(self) -> bool:
        return self._is_first_block and self._open is not None and any(self._open["content"])

    def _message(self) -> dict[str, Any]:
        if self._open is None:
            self._open = {"role": self._role, "content": []}
        if self._keys:
            # If any piece of an answer is marked as untrained, the whole answer is.
            for key, value in self._keys.items():
                if key not in self._open_keys or as_flag(value) is (key == "masked"):
                    self._open_keys[key] = value
        self._is_first_block = False
        return self._open

    def _close(self) -> None:
        if (message := self._open) is not None:
            message["content"] = _content(message["content"])
            if self._open_keys:
                message, self._open_keys = self._open_keys | message, {}
            self._messages.append(self.aside.marked(message))
            self._open = None


def _content(parts: list[Part]) -> Any:
    if len(parts) > 1:
        parts = [part for part in parts if part] or [""]
    if len(parts) == 1 and type(parts[0]) is str:
        return parts[0]
    return [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts] or None


def other_keys(item: Mapping[str, Any], defined: frozenset[str]) -> dict[str, Any] | None:
    if item.keys() <= defined:
        return None
    return {key: value for key, value in item.items() if key not in defined and value is not None}


def text_part(value: object) -> str:
    return value if type(value) is str else as_text(value, "the text of a block")


def json_part(value: object) -> str:
    """A tool's result as text. One that is not text already is written as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(as_json(value, "a tool's result"), ensure_ascii=False)


def as_arguments(text: str) -> object:
    """Templates know only functions, so a call's free text becomes the argument `input`."""
    parsed = parse_strict_json(text) if text.lstrip().startswith("{") else None
    return parsed if isinstance(parsed, dict) else {"input": text}


def image_part(source: object) -> Part:
    if not source:
        raise RowError(
            "an image is stored with the API's vendor, and the row has only its id",
            "Put its path, URL or base64 data in the row.",
        )
    return {"type": "image", "image": source}


def base64_image_part(media_type: object, data: object) -> Part:
    if isinstance(data, str):
        # Google's SDK writes the URL-safe alphabet.
        data = f"data:{media_type};base64,{data.replace('-', '+').replace('_', '/')}"
    return image_part(data)


def unsupported_block(kind: object) -> RowError:
    return RowError(
        f"a message holds a block of type {quoted(kind)}, which is not text or an image",
        "Replace it with its text, or leave such rows out with a higher --max-invalid.",
    )


def function_tool(tool: Mapping[str, Any], parameters: object) -> dict[str, Any]:
    """A definition in OpenAI's form, without the keys that only steer the vendor's server."""
    function = {
        "name": tool.get("name"),
        "description": tool.get("description"),
        "parameters": parameters,
        "strict": tool.get("strict") or None,
    }
    return {"type": "function", "function": {k: v for k, v in function.items() if v is not None}}
