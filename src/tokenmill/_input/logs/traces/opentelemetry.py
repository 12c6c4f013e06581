"""OpenTelemetry's spans, as OTLP's JSON or as its Python SDK prints them.

A call to a model has the attributes of the conventions for generative AI, or of OpenInference.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, convert

from tokenmill._input.logs.run import Json, LogFormat, Run, call_of, text_part
from tokenmill._input.logs.traces.spans import MODEL, TOOL, Span, add_chats, parsed
from tokenmill._input.shapes.columns import column_value

_KINDS = {
    **dict.fromkeys(("LLM", "chat", "text_completion", "generate_content", "completion"), MODEL),
    **dict.fromkeys(("TOOL", "execute_tool"), TOOL),
}
_KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type")
_MODEL_KEYS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_CONTENT_PREFIXES = (
    *("gen_ai.input.", "gen_ai.output.", "gen_ai.prompt", "gen_ai.completion", "gen_ai.tool."),
    *("llm.input_messages", "llm.output_messages", "llm.tools", "input.", "output."),
)


class _Scope(Struct):
    spans: list[Json] = []


class _Resource(Struct, rename="camel"):
    scope_spans: list[_Scope] = []


class _Pair(Struct):
    key: str
    value: Json = {}


class _Event(Struct):
    name: str = ""
    attributes: list[_Pair] | Json | None = None


class _Span(Struct):
    name: str = ""
    attributes: list[_Pair] | Json | None = None
    events: list[_Event] | None = None


def _fits(log: Json) -> bool:
    context = log.get("context")
    is_printed = isinstance(context, dict) and "span_id" in context and "attributes" in log
    return is_printed or isinstance(log.get("resourceSpans"), list)


def _read(run: Run) -> None:
    spans: list[Span] = []
    for line, logged in run.logged:
        run.line = line
        resources = convert(logged.get("resourceSpans", []), list[_Resource])
        inner = [span for each in resources for scope in each.scope_spans for span in scope.spans]
        spans += (_span(line, span) for span in (inner if "resourceSpans" in logged else [logged]))
    add_chats(run, spans)


def _span(line: int, logged: Json) -> Span:
    def first(*paths: str) -> Any:
        return next(filter(None, (column_value(logged, path) for path in paths)), None)

    span = convert(logged, _Span)
    attributes = _attributes(span.attributes)
    for event in span.events or ():
        if event.name.startswith("gen_ai."):
            attributes = _attributes(event.attributes) | attributes
    kind = str(next(filter(None, map(attributes.get, _KIND_KEYS)), ""))
    trace = str(first("traceId", "context.trace_id"))
    fields = {
        "trace_id": trace,
        "name": span.name,
        "model": next(filter(None, map(attributes.get, _MODEL_KEYS)), None),
        "attributes": {k: v for k, v in attributes.items() if not k.startswith(_CONTENT_PREFIXES)},
    }
    return Span(
        line=line,
        trace=trace,
        id=str(first("spanId", "context.span_id")),
        parent=str(first("parentSpanId", "parent_id")),
        name=str(attributes.get("gen_ai.tool.name") or attributes.get("tool.name") or span.name),
        kind=_KINDS.get(kind, kind),
        start=str(first("startTimeUnixNano", "start_time")).zfill(20),
        has_failed=first("status.code", "status.status_code") in (2, "STATUS_CODE_ERROR", "ERROR"),
        is_partial=bool(logged.get("droppedAttributesCount")),
        fields=fields,
        **content_in(attributes),
    )


def content_in(attributes: Json) -> Json:
    """Return the fields of a `Span` that hold a request and its response."""
    get = attributes.get
    asked = _listed(attributes, "llm.input_messages.") or _listed(attributes, "gen_ai.prompt.")
    said = _listed(attributes, "llm.output_messages.") or _listed(attributes, "gen_ai.completion.")
    tools = [
        parsed(column_value(tool, "tool.json_schema")) for tool in _listed(attributes, "llm.tools.")
    ]
    for tool in _listed(attributes, "llm.request.functions."):
        tools.append({**tool, "parameters": parsed(tool.get("parameters"))})
    stops = parsed(get("gen_ai.response.finish_reasons"))
    return {
        "input": get("gen_ai.input.messages")
        or list(map(_message, asked))
        or get("gen_ai.tool.call.arguments", get("input.value", get("gen_ai.prompt"))),
        "output": get("gen_ai.output.messages")
        or [{"role": "assistant", **_message(message)} for message in said]
        or get("gen_ai.tool.call.result", get("output.value", get("gen_ai.completion"))),
        "system": get("gen_ai.system_instructions"),
        "tools": get("gen_ai.tool.definitions")
        or tools
        or column_value(parsed(get("llm.invocation_parameters")), "tools"),
        "stop_reason": stops[0] if isinstance(stops, list) and stops else get("llm.finish_reason"),
    }


def _attributes(given: list[_Pair] | Json | None) -> Json:
    return {p.key: _value(p.value) for p in given} if isinstance(given, list) else given or {}


def _value(typed: Json) -> Any:
    match typed:
        case {"arrayValue": dict(array)}:
            return list(map(_value, convert(array.get("values", []), list[Json])))
        case {"kvlistValue": dict(pairs)}:
            return _attributes(convert(pairs.get("values", []), list[_Pair]))
        case {"intValue": str(digits)} if digits.isdecimal() and len(digits) < 20:
            return int(digits)
    return next(iter(typed.values()), None)


def _listed(attributes: Json, prefix: str) -> list[Json]:
    """Gather keys such as PREFIX.0.role into objects, in the order of their numbers."""
    items: dict[str, Json] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, rest = key[len(prefix) :].partition(".")
            if number.isdecimal():
                items.setdefault(number.zfill(20), {})[rest] = value
    return [items[number] for number in sorted(items)]


def _message(flat: Json) -> Json:
    """Read a message of OpenInference, or of the conventions' first version."""
    keys = {key.removeprefix("message."): value for key, value in flat.items()}
    calls = []
    for given in _listed(keys, "tool_calls."):
        call = {key.rpartition(".")[2]: value for key, value in given.items()}
        calls.append(call_of(call.get("id"), call.get("name"), call.get("arguments")))
    if name := keys.get("function_call_name"):
        calls.append(call_of(None, name, keys.get("function_call_arguments_json")))
    content = list(_parts(_listed(keys, "contents."))) or keys.get("content") or ""
    own: Json = {key: keys[key] for key in ("role", "tool_call_id", "finish_reason") if key in keys}
    return {**own, "content": content, **({"tool_calls": calls} if calls else {})}


def _parts(contents: list[Json]) -> Iterator[Json]:
    for flat in contents:
        part = {key.removeprefix("message_content."): value for key, value in flat.items()}
        if part.get("type") == "image":
            yield {"type": "image_url", "image_url": {"url": part.get("image.image.url")}}
        elif part.get("type") != "tool_use":
            # A call is among the message's `tool_calls` as well.
            yield {**text_part(part.get("text", "")), "type": part.get("type", "text")}


FORMAT = LogFormat("opentelemetry", "OpenTelemetry", True, _fits, _read, has_system_prompt=True)
