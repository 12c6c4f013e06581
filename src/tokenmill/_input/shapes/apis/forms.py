"""Tells which API a list of messages or a tool definition came from, and has it rewritten."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tokenmill._input.shapes.apis import anthropic, bedrock, gemini, harmony, responses
from tokenmill._input.shapes.apis.aside import Aside
from tokenmill._input.shapes.apis.builder import function_tool
from tokenmill._input.shapes.values import as_list, as_object, quoted

Rewriter = Callable[[Iterable[Any], Aside], list[Any]]

_WHAT = "a tool definition"
_DECLARATIONS = ("functionDeclarations", "function_declarations")
# Each of these keys turns on a tool that Google or Amazon defines.
_BUILT_IN_KEY = re.compile(
    r"(google_?(search|search_?retrieval|maps)|code_?execution|url_?context|retrieval|computer_?use"
    r"|(file|enterprise_?web|parallel_?ai|exa_?ai)_?search|mcp_?servers|systemTool)",
    re.IGNORECASE,
)


def rewriter_for(items: Iterable[Any]) -> Rewriter | None:
    """None if the messages can be read as they are."""
    for item in items:
        if not isinstance(item, dict):
            continue
        content = item.get("content")
        if responses.is_own_item(item):
            return responses.messages
        if harmony.is_own_item(item):
            return harmony.messages
        if content is None and item.get("parts"):
            return gemini.messages
        if isinstance(content, list) and item.get("role") != "tool":
            for block in content:
                if isinstance(block, dict) and block.get("type") != "text":
                    if anthropic.is_own_block(block):
                        return anthropic.messages
                    if bedrock.is_own_block(block):
                        return bedrock.messages
    return None


def rewritten_tools(tool: Mapping[str, Any], aside: Aside) -> list[dict[str, Any]] | None:
    """The functions that a vendor's definition holds, or None if it is no vendor's."""
    kind = tool.get("type")
    # The second spelling is that of MCP servers.
    if (schema := tool.get("input_schema") or tool.get("inputSchema")) is not None:
        return [function_tool(tool, schema)]
    if kind is None and "name" not in tool:
        given = [key for key, value in tool.items() if value is not None]
        declared = [tool[key] for key in given if key in _DECLARATIONS]
        built_in = [_built_in(key, aside) for key in filter(_BUILT_IN_KEY.fullmatch, given)]
        if declared or built_in:
            return [*(own for each in declared for own in gemini.function_tools(each)), *built_in]
    if tool.get("toolSpec"):
        spec = as_object(tool["toolSpec"], _WHAT)
        schema = as_object(spec.get("inputSchema") or {}, _WHAT).get("json")
        return [function_tool(spec, schema and as_object(schema, _WHAT))]
    if kind == "custom" and not tool.get("parameters"):
        return [responses.custom_tool(as_object(tool.get("custom") or tool, _WHAT), aside)]
    if kind == "namespace":
        return _in_namespace(tool, aside)
    if tool.get("cachePoint"):
        return []
    if kind == "mcp":
        # The server's tools are defined by the item that lists them.
        return []
    if kind not in (None, "function") and not (tool.get("parameters") or tool.get("description")):
        return [_built_in(str(tool.get("name") or kind), aside)]
    return None


def _built_in(name: str, aside: Aside) -> dict[str, Any]:
    """A request names such a tool, and does not say what it takes. Its calls use the plain name."""
    aside.left_out.add(f"all but the name of the built-in tool {quoted(name)}")
    name = re.sub(r"(_use)?_preview.*|_[\d_]+$", "", re.sub("(?<=[a-z])(?=[A-Z])", "_", name))
    return function_tool({"name": name.lower()}, None)


def _in_namespace(namespace: Mapping[str, Any], aside: Aside) -> list[dict[str, Any]]:
    tools = []
    for item in as_list(namespace.get("tools"), "a namespace's tools"):
        tool = dict(as_object(item, _WHAT))
        tool["name"] = f"{namespace.get('name')}.{tool.get('name')}"
        tools += rewritten_tools(tool, aside) or [function_tool(tool, tool.get("parameters"))]
    return tools
