"""OpenAI's Responses API: a flat list of items, in which each call and each result is an item."""

from collections.abc import Iterable, Mapping
from typing import Any

from tokenmill._input.shapes.apis.aside import Aside
from tokenmill._input.shapes.apis.builder import (
    ChatBuilder,
    Part,
    function_tool,
    image_part,
    json_part,
    other_keys,
    text_part,
    unsupported_block,
)
from tokenmill._input.shapes.apis.interactions import STEP_TYPES, as_item
from tokenmill._input.shapes.marks import MARK_KEYS
from tokenmill._input.shapes.values import as_list, as_object, quoted

_MESSAGE_KEYS = frozenset(["type", "id", "status", "role", "content", "phase"])
_ITEM_KEYS = _MESSAGE_KEYS | {
    *("call_id", "name", "namespace", "arguments", "input", "caller"),
    *("summary", "encrypted_content", *MARK_KEYS),
}
# These built-in tools' results are items too. Each has the key that holds its arguments.
_BUILT_IN_CALLS = {
    "local_shell_call": "action",
    "shell_call": "action",
    "computer_call": "action",
    "apply_patch_call": "operation",
    "tool_search_call": "arguments",
    "clock_call": "arguments",
}
# These hosted tools' items hold their arguments, and also their result if the request asked for it.
_HOSTED_CALLS = {
    "web_search_call": ("action", "results"),
    "file_search_call": ("queries", "results"),
    "code_interpreter_call": ("code", "outputs"),
}
_WITH_TOOLS = ("additional_tools", "mcp_list_tools", "configuration_update")
_OWN_TYPES = frozenset(["reasoning", "compaction", "item_reference", *_WITH_TOOLS, *STEP_TYPES])
_TEXT_TYPES = ("input_text", "output_text", "text", "summary_text", "reasoning_text")
_MEDIA_TYPES = (
    *("image", "input_image", "computer_screenshot"),
    *("input_file", "input_audio", "input_video", "encrypted_content"),
)


def is_own_item(item: Mapping[str, Any]) -> bool:
    kind = item.get("type")
    if not isinstance(kind, str) or item.get("role") is not None:
        return kind == "additional_tools"
    return kind in _OWN_TYPES or kind.endswith(("_call", "_call_output"))


def messages(items: Iterable[Any], aside: Aside) -> list[Any]:
    chat = ChatBuilder(aside)
    for value in items:
        item = as_object(value, "an item")
        kind = item.get("type") or "message"
        if not isinstance(kind, str):
            raise unsupported_block(kind)
        if kind in STEP_TYPES:
            aside.tools += as_list(item.get("added_tools") or [], "a step's tools")
            item = as_item(item)
            kind = item.get("type", "message")
        if kind == "message":
            _add_message(chat, item)
        elif kind in _WITH_TOOLS:
            aside.tools += as_list(item.get("tools") or [], "an item's tools")
        elif kind == "tool_search_output":
            chat.add_result(item.get("call_id"), [json_part(item.get("tools"))])
        elif kind.endswith("_call_output"):
            call_id = item.get("call_id") or item.get("id")
            chat.add_result(call_id, _result(item.get("output")), item.get("status") == "failed")
        else:
            _add_to_answer(chat, kind, item, aside)
    return chat.finish()


def _add_message(chat: ChatBuilder, item: Mapping[str, Any]) -> None:
    content = item.get("content")
    if item.get("tool_calls") or not content or not isinstance(content, (str, list)):
        chat.add_message(item)
        return
    chat.begin(item.get("role"), _keys_of(item, _MESSAGE_KEYS))
    for part in [content] if isinstance(content, str) else content:
        chat.mark(part if isinstance(part, dict) else {})
        chat.add(_part(part))


def _add_to_answer(chat: ChatBuilder, kind: str, item: Mapping[str, Any], aside: Aside) -> None:
    call_id, name = item.get("call_id") or item.get("id"), item.get("name")
    if item.get("namespace"):
        name = f"{item['namespace']}.{name}"
    is_usual = kind in ("function_call", "custom_tool_call", "reasoning")
    chat.begin("assistant", _keys_of(item, _ITEM_KEYS) if is_usual else None)
    chat.mark(item)
    if kind == "function_call":
        chat.add_call(call_id, name, item.get("arguments"))
    elif kind == "reasoning":
        for part in as_list(item.get("content") or item.get("summary") or [], "the reasoning"):
            chat.add_reasoning(_part(part))
    elif kind == "custom_tool_call":
        chat.add_call(call_id, name, {"input": item.get("input")})
    elif kind in _BUILT_IN_CALLS:
        arguments = item.get(_BUILT_IN_CALLS[kind])
        if item.get("actions"):
            arguments = {"actions": item["actions"]}
        chat.add_call(call_id, kind.removesuffix("_call"), arguments)
    elif kind in _HOSTED_CALLS and item.get(_HOSTED_CALLS[kind][1]) is not None:
        key, result = _HOSTED_CALLS[kind]
        arguments = item.get(key) if key == "action" else {key: item.get(key)}
        chat.add_call(call_id, kind.removesuffix("_call"), arguments)
        chat.add_result(call_id, [json_part(item[result])], item.get("status") == "failed")
    elif kind == "mcp_call":
        chat.add_call(call_id, name, item.get("arguments"))
        chat.add_result(
            call_id, _result(item.get("error") or item.get("output")), item.get("error")
        )
    else:
        aside.miss(f"an item of type {quoted(kind)}")


def _keys_of(item: Mapping[str, Any], defined: frozenset[str]) -> dict[str, Any] | None:
    """Return the keys to pass on. An item that was cut off keeps saying so in later requests."""
    keys = other_keys(item, defined)
    if item.get("status") == "incomplete":
        return {**(keys or {}), "finish_reason": "incomplete"}
    return keys


def _part(value: object) -> Part:
    if isinstance(value, str):
        return value
    part = as_object(value, "a content part")
    kind = part.get("type")
    if kind in _TEXT_TYPES and part.get("text") is not None:
        return text_part(part["text"])
    if kind in ("input_image", "computer_screenshot"):
        return image_part(part.get("image_url"))
    if kind == "input_file":
        raise unsupported_block(kind)
    return part


def _result(output: object) -> list[Part]:
    if output is None or isinstance(output, str):
        return [output or ""]
    parts = output if isinstance(output, list) else [output]
    types = (*_TEXT_TYPES, *_MEDIA_TYPES)
    if all(isinstance(part, dict) and part.get("type") in types for part in parts):
        return list(map(_part, parts))
    return [json_part(output)]


def custom_tool(tool: Mapping[str, Any], aside: Aside) -> dict[str, Any]:
    """A custom tool takes free text. Templates know only functions, so that text is `input`."""
    if isinstance(form := tool.get("format"), dict) and form.get("type") == "grammar":
        aside.left_out.add("a custom tool's grammar")
    properties = {"input": {"type": "string"}}
    return function_tool(tool, {"type": "object", "properties": properties, "required": ["input"]})
