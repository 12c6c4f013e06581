"""Gemini and Vertex AI: messages have `parts`. REST writes keys in camelCase, and SDKs do not."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from tokenmill._input.shapes.apis import telemetry
from tokenmill._input.shapes.apis.aside import Aside
from tokenmill._input.shapes.apis.builder import (
    ChatBuilder,
    Part,
    base64_image_part,
    function_tool,
    image_part,
    json_part,
    other_keys,
    text_part,
    unsupported_block,
)
from tokenmill._input.shapes.values import as_list, as_object

_MESSAGE_KEYS = frozenset(["role", "parts"])
# A part with only these keys says nothing.
_BARE_KEYS = ("text", "thought", "thoughtSignature", "thought_signature")
# The API wants a result to be an object, so text is wrapped under one of these keys.
_RESULT_KEYS = ("output", "result", "content", "error")


def messages(items: Iterable[Any], aside: Aside) -> list[Any]:
    chat = ChatBuilder(aside)
    for item in _with_bare_parts_joined(items):
        message = as_object(item, "a message")
        parts = message.get("parts")
        if not parts or message.get("content") or message.get("tool_calls"):
            chat.add_message(message)
            continue
        role = message.get("role") or "user"
        chat.begin("assistant" if role == "model" else role, other_keys(message, _MESSAGE_KEYS))
        for part in [parts] if isinstance(parts, dict) else as_list(parts, '"parts"'):
            _add_part(chat, {"text": part} if isinstance(part, str) else as_object(part, "a part"))
    return chat.finish()


def _with_bare_parts_joined(items: Iterable[Any]) -> Iterator[Any]:
    """The SDK takes texts and parts in place of messages, and makes one message of each run."""
    for role, run in groupby(items, _role_of_bare_part):
        parts = list(run)
        yield from [{"role": role, "parts": parts}] if role else parts


def _role_of_bare_part(item: object) -> str | None:
    if isinstance(item, dict) and item.keys().isdisjoint(("role", "parts", "content")):
        return "model" if item.get("functionCall") or item.get("function_call") else "user"
    return "user" if isinstance(item, str) else None


def _add_part(chat: ChatBuilder, part: Mapping[str, Any]) -> None:
    chat.mark(part)
    if part.get("type"):
        telemetry.add_part(chat, part)
    elif text := part.get("text"):
        if part.get("thought"):
            chat.add_reasoning(text)
        else:
            chat.add(text_part(text))
    elif call := _object(part, "functionCall", "function_call"):
        chat.add_call(call.get("id"), call.get("name"), call.get("args"))
    elif result := _object(part, "functionResponse", "function_response"):
        _add_result(chat, result)
    elif code := _object(part, "executableCode", "executable_code"):
        chat.add_call(code.get("id"), "code_execution", {"code": code.get("code")})
    elif run := _object(part, "codeExecutionResult", "code_execution_result"):
        has_failed = run.get("outcome") not in (None, "OUTCOME_OK")
        chat.add_result(run.get("id"), [text_part(run.get("output") or "")], has_failed)
    elif call := _object(part, "toolCall", "tool_call"):
        chat.add_call(call.get("id"), _server_tool(call), call.get("args"))
    elif result := _object(part, "toolResponse", "tool_response"):
        _add_result(chat, result)
    elif any(value is not None and key not in _BARE_KEYS for key, value in part.items()):
        chat.add(_image(part))
    elif text is not None and not part.get("thought"):
        chat.add(text_part(text))


def _server_tool(call: Mapping[str, Any]) -> object:
    keys = ("toolName", "tool_name", "toolType", "tool_type")
    return next(filter(None, map(call.get, keys)), None)


def _object(part: Mapping[str, Any], camel_case: str, snake_case: str) -> Mapping[str, Any] | None:
    value = part.get(camel_case) or part.get(snake_case)
    return as_object(value, f'"{camel_case}"') if value else None


def _add_result(chat: ChatBuilder, result: Mapping[str, Any]) -> None:
    value, is_error = result.get("response"), False
    if isinstance(value, dict):
        is_error = bool(value.get("error"))
        if len(value) == 1 and (key := next(iter(value))) in _RESULT_KEYS:
            value = value[key]
    parts: list[Part] = [] if value is None else [json_part(value)]
    for part in as_list(result.get("parts") or [], '"parts"'):
        parts.append(_image(as_object(part, "a part")))
    chat.add_result(result.get("id"), parts, is_error, result.get("name"))


def _image(part: Mapping[str, Any]) -> Part:
    file = _object(part, "inlineData", "inline_data") or _object(part, "fileData", "file_data")
    if not file:
        raise unsupported_block(next((key for key in part if part[key] is not None), None))
    media_type = str(file.get("mimeType") or file.get("mime_type") or "file")
    if not media_type.startswith("image/"):
        raise unsupported_block(media_type)
    if data := file.get("data"):
        return base64_image_part(media_type, data)
    return image_part(file.get("fileUri") or file.get("file_uri"))


def function_tools(declarations: object) -> list[dict[str, Any]]:
    tools = []
    for item in as_list(declarations, '"functionDeclarations"'):
        tool = as_object(item, "a tool definition")
        given = tool.get("parametersJsonSchema") or tool.get("parameters_json_schema")
        tools.append(function_tool(tool, given or _json_schema(tool.get("parameters"))))
    return tools


def _json_schema(schema: Any) -> Any:
    """Gemini's own schemas write types in capitals, and its SDK fills unset keys with null."""
    if isinstance(schema, list):
        return list(map(_json_schema, schema))
    if not isinstance(schema, dict):
        return schema
    rewritten: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "type" and isinstance(value, str):
            rewritten[key] = value.lower()
        elif key in ("properties", "defs", "$defs") and isinstance(value, dict):
            rewritten[key] = {name: _json_schema(inner) for name, inner in value.items()}
        elif value is not None or key == "default":
            is_nested = key in ("items", "anyOf", "any_of", "additionalProperties")
            rewritten["anyOf" if key == "any_of" else key] = (
                _json_schema(value) if is_nested else value
            )
    return rewritten
