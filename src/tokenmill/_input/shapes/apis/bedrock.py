"""Bedrock's Converse API: each block is an object whose one key names its type."""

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
from tokenmill._input.shapes.values import as_list, as_object

_MESSAGE_KEYS = frozenset(["role", "content"])
_OWN_KEYS = (
    *("toolUse", "toolResult", "reasoningContent", "cachePoint", "guardContent"),
    *("citationsContent", "searchResult", "document", "image", "video", "audio"),
    *("toolAddition", "toolRemoval"),
)


def is_own_block(block: Mapping[str, Any]) -> bool:
    return block.get("type") is None and any(isinstance(block.get(k), dict) for k in _OWN_KEYS)


def messages(items: Iterable[Any], aside: Aside) -> list[Any]:
    chat = ChatBuilder(aside)
    for item in items:
        message = as_object(item, "a message")
        content = message.get("content")
        if message.get("tool_calls") or not content or not isinstance(content, list):
            chat.add_message(message)
            continue
        chat.begin(message.get("role"), other_keys(message, _MESSAGE_KEYS))
        for block in content:
            _add_block(chat, as_object(block, "a content block"), aside)
    return chat.finish()


def _add_block(chat: ChatBuilder, block: Mapping[str, Any], aside: Aside) -> None:
    chat.mark(block)
    if (text := block.get("text")) is not None:
        chat.add(text_part(text))
    elif block.get("toolUse"):
        call = as_object(block["toolUse"], '"toolUse"')
        chat.add_call(call.get("toolUseId"), call.get("name"), call.get("input"))
    elif block.get("toolResult"):
        result = as_object(block["toolResult"], '"toolResult"')
        parts = _parts(result.get("content"), aside)
        chat.add_result(result.get("toolUseId"), parts, result.get("status") == "error")
    elif block.get("reasoningContent"):
        readable = as_object(block["reasoningContent"], '"reasoningContent"').get("reasoningText")
        chat.add_reasoning(readable and as_object(readable, '"reasoningText"').get("text"))
    else:
        for part in _parts([block], aside):
            chat.add(part)


def _parts(blocks: object, aside: Aside) -> list[Part]:
    parts: list[Part] = []
    for block in as_list(blocks or [], "a block's content"):
        for kind, value in as_object(block, "a content block").items():
            # Arrow gives every block the keys of all the others, as nulls.
            if value is None or kind == "cachePoint":
                continue
            if kind == "text":
                # In `guardContent`, the text is wrapped once more.
                parts.append(text_part(value.get("text") if isinstance(value, dict) else value))
            elif kind == "json":
                parts.append(json_part(value))
            else:
                parts += _nested_parts(kind, value, aside)
    return parts


def _nested_parts(kind: str, value: Any, aside: Aside) -> list[Part]:
    match kind, value:
        case "image", {"source": {"bytes": str() | bytes() as data}}:
            return [base64_image_part(f"image/{value.get('format')}", data)]
        case "image", {"source": {"s3Location": {"uri": uri}}}:
            return [image_part(uri)]
        case "guardContent", dict():
            return _parts([value], aside)
        case "citationsContent" | "searchResult", {"content": content}:
            return _parts(content, aside)
        case "document", {"source": {"text": str(text)}}:
            aside.left_out.add("a document's name or context")
            return [text]
        case "document", {"source": {"content": list(content)}}:
            aside.left_out.add("a document's name or context")
            return _parts(content, aside)
    raise unsupported_block(kind)
