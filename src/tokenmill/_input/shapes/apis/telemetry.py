"""The typed parts of a message in OpenTelemetry's conventions for generative AI."""

from collections.abc import Mapping
from typing import Any

from tokenmill._input.shapes.apis.builder import (
    ChatBuilder,
    base64_image_part,
    image_part,
    json_part,
    unsupported_block,
)


def add_part(chat: ChatBuilder, part: Mapping[str, Any]) -> None:
    kind, call_id = part["type"], part.get("id")
    if kind == "text" and isinstance(part.get("content"), str):
        chat.add(part["content"])
    elif kind == "reasoning":
        chat.add_reasoning(part.get("content") or part.get("text"))
    elif kind == "tool_call" and "name" in part:
        chat.add_call(call_id, part["name"], part.get("arguments"))
    elif kind == "server_tool_call":
        chat.add_call(call_id, part.get("name"), part.get(kind))
    elif kind in ("tool_call_response", "server_tool_call_response"):
        # Early versions of the conventions say `result`.
        values = (part[key] for key in ("response", "result", kind) if part.get(key) is not None)
        chat.add_result(call_id, [json_part(next(values, ""))])
    elif kind in ("blob", "uri", "file"):
        media_type = str(part.get("mime_type") or part.get("modality") or kind)
        if not media_type.startswith("image"):
            raise unsupported_block(media_type)
        data = part.get("content")
        chat.add(base64_image_part(media_type, data) if data else image_part(part.get("uri")))
    else:
        # Other libraries also keep a list of `parts`. OpenAI's reader knows this one, or refuses.
        chat.add(part)
