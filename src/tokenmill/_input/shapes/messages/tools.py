"""Reads tool definitions, calls and results into the one form that templates are given."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Any

from msgspec import structs

from tokenmill._base.chat import Message, ToolCall
from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._input.shapes.apis.aside import Aside
from tokenmill._input.shapes.apis.forms import rewritten_tools
from tokenmill._input.shapes.values import (
    as_json,
    as_list,
    as_object,
    as_text,
    is_empty,
    parse_strict_json,
    unpacked,
)

_DEFINITION = "a tool definition"
_CALL_KEYS = frozenset(["id", "type", "function", "index"])
# Hermes' data has each result inside these tags, which templates write themselves.
RESULT_TAG = "<tool_response>"
_RESULT_END = "</tool_response>"
_BETWEEN_RESULTS = re.compile(rf"{_RESULT_END}\s*{RESULT_TAG}")


def read_tools(value: object, aside: Aside) -> list[dict[str, Any]] | None:
    """Definitions as {"type": "function", "function": {...}}, or None if there are none."""
    tools = parse_strict_json(value) if type(value) is str else None
    if type(tools) is not list or set(map(type, tools)) != {dict}:
        given = one_or_many(value, '"tools"')
        tools = [as_json(as_object(tool, _DEFINITION), _DEFINITION) for tool in given]
    # Bedrock's `toolConfig` and an MCP server's listing hold the list under `tools`.
    if len(tools) == 1 and isinstance(tools[0].get("tools"), list) and "name" not in tools[0]:
        return read_tools(tools[0]["tools"], aside)
    definitions = []
    for tool in tools:
        rewritten = None if tool.get("function") else rewritten_tools(tool, aside)
        if rewritten is None:
            definitions.append(_definition(tool))
        else:
            definitions += map(_definition, rewritten)
    return definitions or None


def _definition(tool: dict[str, Any]) -> dict[str, Any]:
    if "function" not in tool:
        if tool.get("type") == "function":
            del tool["type"]
        tool = {"function": tool}
    if not isinstance(tool["function"], dict) or is_empty(tool["function"].get("name")):
        raise RowError(
            f"{_DEFINITION} has no function name", 'Give each a "name" and its "parameters".'
        )
    return tool if "type" in tool else {"type": "function", **tool}


def read_given_tools(given: object) -> str:
    """Return the definitions of --tools as JSON. A file may hold a list, or one on each line."""
    name, aside = f"--tools {given}" if isinstance(given, str) else "tools", Aside()
    try:
        if isinstance(given, str):
            content = Path(given).expanduser().read_bytes()
            text = content.decode(json.detect_encoding(content)).strip()
            is_one_a_line = re.search(r"^\{.*\}\s*\n\{", text) is not None
            given = list(filter(str.strip, text.split("\n"))) if is_one_a_line else text
        if (tools := read_tools(given, aside)) and not aside.left_out:
            return json.dumps(tools, ensure_ascii=False)
        problem = f"{min(aside.left_out)} would be lost" if tools else "it defines no tool"
    except OSError as error:
        raise TokenmillError(f"{name}: {error.strerror}", "Check the path.") from None
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text"
    except RowError as error:
        problem = error.cause
    raise TokenmillError(
        f"{name}: {problem}",
        'Write a JSON list such as [{"name": "...", "description": "...", "parameters": {...}}].',
    )


@lru_cache(maxsize=4)
def default_tools(text: str) -> list[dict[str, Any]]:
    """What `read_given_tools` returned, parsed once and shared by all chats."""
    tools: list[dict[str, Any]] = json.loads(text)
    return tools


def read_calls(value: object, what: str) -> list[ToolCall]:
    """Calls that will be trained, so a malformed one is an error."""
    calls = []
    for item in one_or_many(value, what):
        call, problem = read_call(as_object(item, what), what)
        if problem:
            raise problem
        calls.append(call)
    return calls


def usual_calls(calls: Any) -> tuple[ToolCall, ...] | None:
    """A shortcut for calls exactly as OpenAI writes them. None leaves them to `read_call`."""
    if type(calls) is not list:
        return None
    found = []
    try:
        for call in calls:
            call_id, function = call.get("id"), call["function"]
            name, given = function["name"], function["arguments"]
            arguments = parse_strict_json(given) if type(given) is str else as_json(given, "")
            is_usual = type(arguments) is dict and len(function) == 2 and call.keys() <= _CALL_KEYS
            if not (is_usual and _is_plain(name) and (call_id is None or _is_plain(call_id))):
                return None
            found.append(ToolCall(name, arguments, call_id))
    except (KeyError, TypeError, AttributeError, RowError):
        return None
    return tuple(found)


def _is_plain(name: object) -> bool:
    return type(name) is str and name.isascii() and bool(name.strip())


def one_or_many(value: object, what: str) -> list[Any]:
    if type(value) is list:
        return value
    if is_empty(value) or is_empty(value := unpacked(value, what)):
        return []
    return [value] if isinstance(value, Mapping) else list(as_list(value, what))


def read_call(call: Mapping[Any, Any], what: str) -> tuple[ToolCall, RowError | None]:
    """If its arguments are malformed text, the call keeps that text and comes with the error."""
    function = call if is_empty(call.get("function")) else as_object(call["function"], what)
    if isinstance(custom := call.get("custom"), Mapping):
        function = {"name": custom.get("name"), "arguments": {"input": custom.get("input")}}
    if is_empty(function.get("name")):
        raise RowError(f"{what} names no function", 'Give it a "name" and its "arguments".')
    given = map(function.get, ("arguments", "parameters", "args", "input"))
    arguments: object = next(filterfalse(is_empty, given), {})
    where = f'"arguments" in {what}'
    name = as_text(function["name"], what)
    call_id = None if is_empty(call.get("id")) else as_text(call["id"], what)
    try:
        return ToolCall(name, as_json(as_object(arguments, where), where), call_id), None
    except RowError as problem:
        if not isinstance(arguments, str):
            raise
        return ToolCall(name, as_text(arguments, where), call_id), problem


def unwrapped_results(message: Message) -> list[Message]:
    """One message for each result that is inside <tool_response> tags, without the tags."""
    text = message.content.strip() if isinstance(message.content, str) else ""
    if not (text.startswith(RESULT_TAG) and text.endswith(_RESULT_END)):
        return [message]
    results = _BETWEEN_RESULTS.split(text[len(RESULT_TAG) : -len(_RESULT_END)])
    return [structs.replace(message, content=result.strip("\n")) for result in results]


def order_results(messages: list[Message]) -> None:
    """Put the results of parallel calls in the calls' order, since most templates show no ids."""
    for start, message in enumerate(messages, 1):
        if len(message.tool_calls) < 2:
            continue
        end = start
        while end < len(messages) and messages[end].role == "tool":
            end += 1
        results = messages[start:end]
        for attribute, key in (("id", "tool_call_id"), ("name", "name")):
            places = {getattr(call, attribute): n for n, call in enumerate(message.tool_calls)}
            labels = [(result.extra or {}).get(key) for result in results]
            are_known = all(isinstance(label, str) and label in places for label in labels)
            if are_known and len(places) == len(message.tool_calls):
                order = sorted(range(len(results)), key=[places[x] for x in labels].__getitem__)
                messages[start:end] = [results[n] for n in order]
                break
