"""Tool definitions and tool calls, in the one form that templates are given."""

from collections.abc import Mapping
from itertools import filterfalse
from typing import Any

from tokenmill._base.chat import ToolCall
from tokenmill._base.errors import RowError
from tokenmill._input.shapes.values import (
    as_json,
    as_list,
    as_object,
    as_text,
    is_empty,
    plain_value_of,
    unpacked,
)

_DEFINITION = "a tool definition"


def read_tools(value: object) -> list[dict[str, Any]] | None:
    tools = plain_value_of(value) if type(value) is str else None
    if type(tools) is not list or set(map(type, tools)) != {dict}:
        given = _one_or_many(value, '"tools"')
        tools = (as_json(as_object(tool, _DEFINITION), _DEFINITION) for tool in given)
    return list(map(_definition, tools)) or None


def read_calls(value: object, what: str) -> list[ToolCall]:
    return [_call(as_object(call, what), what) for call in _one_or_many(value, what)]


def _one_or_many(value: object, what: str) -> list[Any]:
    if type(value) is list:
        return value
    if is_empty(value) or is_empty(value := unpacked(value, what)):
        return []
    return [value] if isinstance(value, Mapping) else list(as_list(value, what))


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


def _call(call: Mapping[Any, Any], what: str) -> ToolCall:
    function = call if is_empty(call.get("function")) else as_object(call["function"], what)
    if is_empty(function.get("name")):
        raise RowError(f"{what} names no function", 'Give it a "name" and its "arguments".')
    given = map(function.get, ("arguments", "parameters", "args", "input"))
    arguments: object = next(filterfalse(is_empty, given), {})
    where = f'"arguments" in {what}'
    return ToolCall(
        as_text(function["name"], what),
        as_json(as_object(arguments, where), where),
        None if is_empty(call.get("id")) else as_text(call["id"], what),
    )
