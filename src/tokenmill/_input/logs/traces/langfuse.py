"""Langfuse's export: a trace with its observations, or observations by themselves."""

from collections.abc import Iterator

from msgspec import convert

from tokenmill._input.logs.run import Json, LogFormat, Run
from tokenmill._input.logs.traces.opentelemetry import content_in
from tokenmill._input.logs.traces.spans import MODEL, TOOL, Span, add_chats, parsed
from tokenmill._input.shapes.columns import column_value

_KINDS = {"GENERATION": MODEL, "TOOL": TOOL}


def _fits(log: Json) -> bool:
    listed = log.get("observations") or log.get("data")
    return _is_observation(listed[0] if isinstance(listed, list) and listed else log)


def _is_observation(value: object) -> bool:
    # The page and the API write keys in camelCase, and an export to a bucket does not.
    spellings = ({"traceId", "startTime", "type"}, {"trace_id", "start_time", "type"})
    return isinstance(value, dict) and any(value.keys() >= keys for keys in spellings)


def _read(run: Run) -> None:
    spans: list[Span] = []
    for line, logged in run.logged:
        run.line = line
        spans += _spans(line, logged)
    add_chats(run, spans)


def _spans(line: int, logged: Json) -> Iterator[Span]:
    if _is_observation(logged):
        yield _span(line, logged, {})
        return
    trace = convert(logged.get("trace") or logged, Json)
    scores = convert(trace.get("scores") or [], list[Json | str])
    fields = {
        "session_id": trace.get("sessionId"),
        "tags": trace.get("tags"),
        "scores": {str(s.get("name")): s.get("value") for s in scores if isinstance(s, dict)},
    }
    for observation in convert(logged.get("observations") or logged.get("data") or [], list[Json]):
        yield _span(line, observation, fields)


def _span(line: int, observation: Json, of_trace: Json) -> Span:
    get = observation.get
    metadata, parameters = parsed(get("metadata")), get("modelParameters", get("model_parameters"))
    attributes = column_value(metadata, "attributes")
    # A span that came through OpenTelemetry keeps its attributes there.
    content = content_in(attributes if isinstance(attributes, dict) else {})
    content["tools"] = content["tools"] or column_value(parsed(parameters), "tools")
    content |= {key: get(key) for key in ("input", "output") if get(key) is not None}
    trace, kind = str(get("traceId", get("trace_id"))), str(get("type"))
    model = get("model", get("provided_model_name"))
    return Span(
        line=line,
        trace=trace,
        id=str(get("id")),
        parent=str(get("parentObservationId", get("parent_observation_id"))),
        name=str(get("name")),
        kind=_KINDS.get(kind, kind),
        start=str(get("startTime", get("start_time"))),
        has_failed=get("level") == "ERROR",
        fields={
            **of_trace,
            "trace_id": trace,
            "name": get("name"),
            "model": model,
            "metadata": metadata,
        },
        **content,
    )


FORMAT = LogFormat("langfuse", "Langfuse", True, _fits, _read, has_system_prompt=True)
