"""gpt-oss's Harmony messages, in which a channel says what an assistant's text is for."""

from collections.abc import Iterable, Mapping
from typing import Any

from tokenmill._input.shapes.apis.aside import Aside
from tokenmill._input.shapes.apis.builder import (
    ChatBuilder,
    as_arguments,
    other_keys,
    text_part,
    unsupported_block,
)
from tokenmill._input.shapes.values import as_list, as_object

_MESSAGE_KEYS = frozenset(["role", "name", "content", "channel", "recipient", "content_type"])


def is_own_item(item: Mapping[str, Any]) -> bool:
    return item.get("role") == "assistant" and item.get("channel") in ("analysis", "commentary")


def messages(items: Iterable[Any], aside: Aside) -> list[Any]:
    chat = ChatBuilder(aside)
    for item in items:
        message = as_object(item, "a message")
        role, recipient = message.get("role"), message.get("recipient")
        if message.get("tool_calls"):
            chat.add_message(message)
            continue
        text = _text(message.get("content"), aside)
        if role == "tool":
            chat.add_result(None, [text], name=_tool_name(message.get("name") or ""))
            continue
        chat.begin(role, other_keys(message, _MESSAGE_KEYS))
        if role == "assistant" and recipient not in (None, "all"):
            chat.add_call(None, _tool_name(recipient), as_arguments(text))
        elif role == "assistant" and message.get("channel") == "analysis":
            chat.add_reasoning(text)
        elif text or role not in ("system", "developer"):
            chat.add(text)
    return chat.finish()


def _tool_name(recipient: object) -> str:
    return str(recipient).removeprefix("functions.")


def _text(content: object, aside: Aside) -> str:
    if not isinstance(content, list):
        return text_part(content or "")
    texts = []
    for value in content:
        part = as_object(value, "a content part")
        if (kind := part.get("type", "text")) == "text":
            texts.append(text_part(part.get("text")))
        elif kind == "developer_content":
            texts.append(text_part(part.get("instructions") or ""))
            for namespace in as_object(part.get("tools") or {}, '"tools"').values():
                aside.tools += as_list(as_object(namespace, '"tools"').get("tools"), '"tools"')
        elif kind == "system_content":
            aside.left_out.add(
                "Harmony's system message, in place of which a template has its own,"
            )
        else:
            raise unsupported_block(kind)
    return "".join(texts)
