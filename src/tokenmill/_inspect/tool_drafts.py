"""Drafts tool definitions from the calls in some data, for logs that have none."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field

from tokenmill._base.chat import Chat, chats_of
from tokenmill._config.recipe import Recipe
from tokenmill._input import read
from tokenmill._input.shapes import to_records
from tokenmill._pipeline.encode.bundles import cut_group, group_files
from tokenmill._pipeline.sources import find_files

_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
# An object with more keys than this, or below this depth, is a mapping of the user's own data.
_MOST_PROPERTIES, _MOST_DEPTH = 64, 4


class _Values(Struct):
    """What was seen at one place in a tool's arguments. No value itself is kept."""

    types: Counter[str] = field(default_factory=Counter)
    properties: "dict[str, _Values]" = {}
    items: "_Values | None" = None

    def add(self, value: object, depth: int = 0) -> None:
        self.types[_TYPES.get(type(value), "number")] += 1
        if isinstance(value, dict) and depth < _MOST_DEPTH:
            for key, inner in value.items():
                if key not in self.properties and len(self.properties) <= _MOST_PROPERTIES:
                    self.properties[key] = _Values()
                if key in self.properties:
                    self.properties[key].add(inner, depth + 1)
        elif isinstance(value, list) and value and depth < _MOST_DEPTH:
            self.items = self.items or _Values()
            for item in value:
                self.items.add(item, depth + 1)

    def schema(self) -> dict[str, Any]:
        types = [kind for kind, _ in self.types.most_common()]
        if "number" in types and "integer" in types:
            types.remove("integer")
        schema: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
        if self.items:
            schema["items"] = self.items.schema()
        if "object" in types and len(self.properties) <= _MOST_PROPERTIES:
            given = self.properties.items()
            schema["properties"] = {key: own.schema() for key, own in given}
            always = self.types["object"]
            schema["required"] = [key for key, own in given if own.types.total() == always]
        return schema


class Draft(Struct, frozen=True):
    definition: dict[str, Any]
    calls: int


def chats_in(recipe: Recipe) -> Iterator[Chat]:
    for group in group_files(find_files(recipe), bundles=False):
        for block, shape, _ in cut_group(group):
            rows, steps = read(block), group.files[0].steps
            rows = steps.apply(rows) if steps else rows
            for record in (
                to_records(rows.values, shape, skipped=rows.filtered).records if shape else ()
            ):
                yield from chats_of(record)


def draft_tools(chats: Iterable[Chat]) -> list[Draft]:
    """List the most called tool first. A definition that the data has is kept as it is."""
    arguments: dict[str, _Values] = {}
    known: dict[str, dict[str, Any]] = {}
    for chat in chats:
        for tool in chat.tools or ():
            name = str(tool["function"]["name"])
            known[name] = tool["function"] | known.get(name, {})
        for call in (call for message in chat.messages for call in message.tool_calls):
            if isinstance(call.arguments, dict):
                arguments.setdefault(call.name, _Values()).add(call.arguments)
    drafts = []
    for name, seen in arguments.items():
        drafted = {"name": name, "description": "", "parameters": seen.schema()}
        definition = {"type": "function", "function": drafted | known.get(name, {})}
        drafts.append(Draft(definition, seen.types.total()))
    return sorted(drafts, key=lambda draft: -draft.calls)
