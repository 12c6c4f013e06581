"""Anthropic's Messages API: content is a list of typed blocks, and results are in user turns."""

from collections.abc import Iterable, Mapping
from typing import Any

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
from tokenmill._input.shapes.values import as_list, as_object

_MESSAGE_KEYS = frozenset(["role", "content", "id", "type", "model", "usage"])
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_OWN_TYPES = ("redacted_thinking", "search_result", "server_tool_use", "mcp_tool_use", "compaction")


def is_own_block(block: Mapping[str, Any]) -> bool:
    """Tell whether only this API has the block. OpenAI's reader takes its commonest blocks."""
    kind = block.get("type")
    if kind in ("image", "document"):
        return isinstance(block.get("source"), dict)
    return isinstance(kind, str) and (kind.endswith("tool_result") or kind in _OWN_TYPES)


def messages(items: Iterable[Any], left_out: set[str]) -> list[Any]:
    chat = ChatBuilder()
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
            _add_block(chat, as_object(given, "a content block"), left_out)
    return chat.finish()


def _add_block(chat: ChatBuilder, block: Mapping[str, Any], left_out: set[str]) -> None:
    chat.mark(block)
    kind = block.get("type")
    if kind == "text":
        chat.add(text_part(block.get("text")))
    elif kind in _CALLS:
        chat.add_call(block.get("id"), block.get("name"), block.get("input"))
    elif kind == "thinking":
        chat.add_reasoning(block.get("thinking") or block.get("text"))
    elif kind in ("tool_result", "mcp_tool_result"):
        parts = _parts(block.get("content"), left_out)
        chat.add_result(block.get("tool_use_id"), parts, block.get("is_error"))
    elif isinstance(kind, str) and kind.endswith("_tool_result"):
        result = _readable(block.get("content"), left_out)
        chat.add_result(block.get("tool_use_id"), [json_part(result)])
    elif kind in ("compaction", "container_upload"):
        left_out.add(f"a {kind} block")
    elif kind != "redacted_thinking":
        for part in _parts([block], left_out):
            chat.add(part)


def _parts(content: object, left_out: set[str]) -> list[Part]:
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
            parts += _document(block, left_out)
        elif kind == "tool_reference":
            parts.append(json_part({"type": kind, "tool_name": block.get("tool_name")}))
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


def _document(block: Mapping[str, Any], left_out: set[str]) -> list[Part]:
    if block.get("title") or block.get("context"):
        left_out.add("a document's title or context")
    if block["type"] == "search_result":
        return _parts(block.get("content"), left_out)
    source = as_object(block.get("source"), "a document's source")
    if source.get("type") not in ("text", "content"):
        raise unsupported_block(source.get("media_type") or "document")
    return _parts(source.get("data") or source.get("content"), left_out)


def _readable(result: object, left_out: set[str]) -> object:
    """Return a server tool's result without the pages of a web search, which are encrypted."""
    if not isinstance(result, list):
        return result
    pages = [dict(as_object(page, "a search result")) for page in as_list(result, "a result")]
    if [page for page in pages if page.pop("encrypted_content", None)]:
        left_out.add("the encrypted text of search results")
    return pages
