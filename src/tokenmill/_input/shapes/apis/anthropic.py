"""Anthropic's Messages API: content is a list of typed blocks, and results are in user turns."""

from collections.abc import Iterable, Mapping
from typing import Any

from tokenmill._input.shapes.apis.aside import Aside
from tokenmill._input.shapes.apis.builder import (
    ChatBuilder,
    Part,
    base64_image_part,
    image_part,
    json_part,
    other_keys,
    text_part,
    unsupported_block,
)
from tokenmill._input.shapes.endings import is_cut_off
from tokenmill._input.shapes.values import as_list, as_object, quoted

_MESSAGE_KEYS = frozenset(["role", "content", "id", "type", "model", "usage"])
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_TOOL_CHANGES = ("tool_addition", "tool_removal")
# The first is encrypted, and the second only says which model wrote what follows.
_WITHOUT_TEXT = ("redacted_thinking", "fallback")
_OWN_TYPES = (
    *("search_result", "server_tool_use", "mcp_tool_use", "compaction", "container_upload"),
    *("mcp_tool_listing", *_TOOL_CHANGES, *_WITHOUT_TEXT),
)


def is_own_block(block: Mapping[str, Any]) -> bool:
    """Tell whether only this API has the block. OpenAI's reader takes its commonest blocks."""
    kind = block.get("type")
    if kind in ("image", "document"):
        return isinstance(block.get("source"), dict)
    return isinstance(kind, str) and (kind.endswith("tool_result") or kind in _OWN_TYPES)


def messages(items: Iterable[Any], aside: Aside) -> list[Any]:
    chat = ChatBuilder(aside)
    for item in items:
        message = as_object(item, "a message")
        content = message.get("content")
        if message.get("tool_calls") or not content or not isinstance(content, (str, list)):
            chat.add_message(message)
            continue
        keys = other_keys(message, _MESSAGE_KEYS)
        if keys and not is_cut_off(keys.get("stop_reason")):
            keys.pop("stop_reason", None)
        chat.begin(message.get("role"), keys)
        for block in [content] if isinstance(content, str) else content:
            given = {"type": "text", "text": block} if isinstance(block, str) else block
            _add_block(chat, as_object(given, "a content block"), aside)
    return chat.finish()


def _add_block(chat: ChatBuilder, block: Mapping[str, Any], aside: Aside) -> None:
    chat.mark(block)
    kind = block.get("type")
    if kind == "text":
        chat.add(text_part(block.get("text")))
    elif kind in _CALLS:
        chat.add_call(block.get("id"), block.get("name"), block.get("input"))
    elif kind == "thinking":
        chat.add_reasoning(block.get("thinking") or block.get("text"))
    elif kind in ("tool_result", "mcp_tool_result"):
        parts = _parts(block.get("content"), aside)
        chat.add_result(block.get("tool_use_id"), parts, block.get("is_error"))
    elif isinstance(kind, str) and kind.endswith("_tool_result"):
        result = _readable(block.get("content"), aside)
        chat.add_result(block.get("tool_use_id"), [json_part(result)])
    elif kind == "compaction":
        # One that failed has no content, and changes nothing.
        if block.get("content"):
            chat.restart(block["content"])
    elif kind == "mcp_tool_listing":
        aside.tools += as_list(block.get("tools"), "a server's tools")
    elif kind == "container_upload" or kind in _TOOL_CHANGES:
        aside.miss(f"a block of type {quoted(kind)}")
    elif kind not in _WITHOUT_TEXT:
        for part in _parts([block], aside):
            chat.add(part)


def _parts(content: object, aside: Aside) -> list[Part]:
    if content is None or isinstance(content, str):
        return [content or ""]
    if not isinstance(content, list) or not all(map(_is_block, content)):
        return [json_part(content)]
    parts: list[Part] = []
    for block in content:
        kind = block["type"]
        if kind == "text":
            parts.append(text_part(block.get("text")))
        elif kind == "image" and block.get("source"):
            parts.append(_image(as_object(block["source"], "an image's source")))
        elif kind in ("document", "search_result"):
            parts += _document(block, aside)
        elif kind == "tool_reference":
            parts.append(json_part({"type": kind, "tool_name": block.get("tool_name")}))
        elif kind == "browser_state":
            parts.append(json_part(block))
        else:
            # OpenAI's reader knows it, or says that nothing does.
            parts.append(block)
    return parts


def _is_block(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") is not None


def _image(source: Mapping[str, Any]) -> Part:
    if source.get("type") == "base64":
        return base64_image_part(source.get("media_type"), source.get("data"))
    return image_part(source.get("url"))


def _document(block: Mapping[str, Any], aside: Aside) -> list[Part]:
    if block.get("title") or block.get("context"):
        aside.left_out.add("a document's title or context")
    if block["type"] == "search_result":
        return _parts(block.get("content"), aside)
    source = as_object(block.get("source"), "a document's source")
    if source.get("type") not in ("text", "content"):
        raise unsupported_block(source.get("media_type") or "document")
    return _parts(source.get("data") or source.get("content"), aside)


def _readable(result: object, aside: Aside) -> object:
    """Return a server tool's result without what is encrypted or is a file's bytes."""
    if isinstance(result, list):
        return [_readable(item, aside) for item in result]
    if not isinstance(result, dict):
        return result
    is_file = result.get("type") == "base64"
    hidden = [key for key in result if key.startswith("encrypted_") or (is_file and key == "data")]
    if any(map(result.get, hidden)):
        aside.left_out.add("the encrypted text or the file in a server tool's result")
    return {key: _readable(value, aside) for key, value in result.items() if key not in hidden}
