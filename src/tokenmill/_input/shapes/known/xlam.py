"""Salesforce's xLAM: a `query`, the `tools` on offer, and the calls that answer it."""

import re
from collections.abc import Mapping
from typing import Any

from tokenmill._base.chat import Chat, Message
from tokenmill._base.errors import RowError
from tokenmill._input.shapes.known.message_list import first_turn_keys
from tokenmill._input.shapes.messages.chats import CHAT_FIELDS, make_chat, question
from tokenmill._input.shapes.messages.tools import read_calls
from tokenmill._input.shapes.shape import Row, Shape

# Its parameters have Python's types, as in "List[int], optional".
_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
    **dict.fromkeys(["list", "tuple", "set"], "array"),
}


def _convert(row: Row) -> Chat:
    if not (calls := read_calls(row.fields["answers"], 'a call in "answers"')):
        raise RowError('"answers" has no call', "Add one, or remove the row.")
    answer = Message("assistant", None, tool_calls=tuple(calls))
    chat = make_chat([question(row, "query"), answer], row)
    for tool in chat.tools if chat.tools and "tools" in row.fields else ():
        if _is_xlams_own(parameters := tool["function"].get("parameters")):
            tool["function"]["parameters"] = _json_schema(parameters)
    return chat


def _is_xlams_own(parameters: object) -> bool:
    """xLAM lists the parameters by name, without JSON Schema's "type": "object" around them."""
    return isinstance(parameters, dict) and all(isinstance(p, dict) for p in parameters.values())


def _json_schema(parameters: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    properties, required = {}, []
    for name, parameter in parameters.items():
        written = str(parameter.get("type", "")).lower()
        json_type = _JSON_TYPES.get(re.split(r"\W", written)[0])
        properties[name] = parameter | {"type": json_type} if json_type else parameter
        if "default" not in parameter and not re.search("optional|default", written):
            required.append(name)
    return {"type": "object", "properties": properties, "required": required}


def _fits(fields: dict[str, Any]) -> bool:
    return first_turn_keys(fields["answers"]) >= {"name", "arguments"}


XLAM = Shape("xlam", _convert, {"query": ("query",), "answers": ("answers",)}, CHAT_FIELDS, _fits)
