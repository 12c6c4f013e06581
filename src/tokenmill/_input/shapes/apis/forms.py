"""Tells which API a list of messages or a tool definition came from, and has it rewritten."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tokenmill._input.shapes.apis import anthropic, bedrock, gemini, responses
from tokenmill._input.shapes.apis.builder import function_tool
from tokenmill._input.shapes.values import as_list, as_object, quoted

Rewriter = Callable[[Iterable[Any], set[str]], list[Any]]

_WHAT = "a tool definition"
# Tools that the vendor defines. A request names them, and does not say what they take.
_BUILT_IN_KEYS = (
    *("googleSearch", "google_search", "googleSearchRetrieval", "google_search_retrieval"),
    *("codeExecution", "code_execution", "urlContext", "url_context", "retrieval", "systemTool"),
)


def rewriter_for(items: Iterable[Any]) -> Rewriter | None:
    """None if the messages can be read as they are."""
    for item in items:
        if not isinstance(item, dict):
            continue
        content = item.get("content")
        if responses.is_own_item(item):
            return responses.messages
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


def rewritten_tools(tool: Mapping[str, Any], left_out: set[str]) -> list[dict[str, Any]] | None:
    """The functions that a vendor's definition holds, or None if it is no vendor's."""
    kind = tool.get("type")
    # The second spelling is that of MCP servers.
    if (schema := tool.get("input_schema") or tool.get("inputSchema")) is not None:
        return [function_tool(tool, schema)]
    declared = tool.get("functionDeclarations", tool.get("function_declarations"))
    if declared is not None:
        return gemini.function_tools(declared)
    if tool.get("toolSpec"):
        spec = as_object(tool["toolSpec"], _WHAT)
        schema = as_object(spec.get("inputSchema") or {}, _WHAT).get("json")
        return [function_tool(spec, schema and as_object(schema, _WHAT))]
    if kind == "custom" and not tool.get("parameters"):
        return [responses.custom_tool(as_object(tool.get("custom") or tool, _WHAT), left_out)]
    if kind == "namespace":
        return _in_namespace(tool, left_out)
    if tool.get("cachePoint"):
        return []
    built_in = next((key for key in _BUILT_IN_KEYS if tool.get(key) is not None), kind)
    if built_in not in (None, "function") and not (
        tool.get("parameters") or tool.get("description")
    ):
        left_out.add(f"the definition of the built-in tool {quoted(tool.get('name') or built_in)}")
        return []
    return None


def _in_namespace(namespace: Mapping[str, Any], left_out: set[str]) -> list[dict[str, Any]]:
    tools = []
    for item in as_list(namespace.get("tools"), "a namespace's tools"):
        tool = dict(as_object(item, _WHAT))
        tool["name"] = f"{namespace.get('name')}.{tool.get('name')}"
        tools += rewritten_tools(tool, left_out) or [function_tool(tool, tool.get("parameters"))]
    return tools
