"""Rewrites a row of OpenAI's chat form as the log that each tool would have saved of that chat.

Nothing here comes from tokenmill. A log is a dict, or a list of the lines of a JSON Lines file.
Every call in the row must have its result right after its answer.
"""

import json

from support.api_forms import as_anthropic, as_responses, request_and_response

STAMP = "2026-01-01T00:00:00Z"


def _calls(message):
    for call in message.get("tool_calls") or []:
        yield call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])


def _results(row):
    return {m["tool_call_id"]: m["content"] for m in row["messages"] if m["role"] == "tool"}


def _said(row):
    return [message for message in row["messages"] if message["role"] != "tool"]


def _text(message):
    return [{"type": "text", "text": message["content"]}] if message.get("content") else []


def _chained(entries, key, parent):
    ids = [None, *(f"{n:08}" for n in range(len(entries)))]
    return [entry | {key: ids[n + 1], parent: ids[n]} for n, entry in enumerate(entries)]


def _anthropic_events(row):
    for n, message in enumerate(as_anthropic(row)["messages"]):
        yield {"type": message["role"], "message": message | {"id": f"msg_{n}", "model": "m"}}


def as_claude_code(row, run):
    events = [event | {"sessionId": run, "isSidechain": False} for event in _anthropic_events(row)]
    return _chained(events, "uuid", "parentUuid")


def as_claude_stream(row, run):
    events = (event | {"parent_tool_use_id": None} for event in _anthropic_events(row))
    return [e | {"session_id": run} for e in ({"type": "system", "subtype": "init"}, *events)]


def as_codex(row, run):
    items = [("response_item", {"type": "message"} | item) for item in as_responses(row)["input"]]
    events = [("session_meta", {"id": run}), *items]
    return [{"timestamp": STAMP, "type": kind, "payload": payload} for kind, payload in events]


def as_pi(row, run):
    def message(m):
        if m["role"] == "tool":
            return {"role": "toolResult", "toolCallId": m["tool_call_id"], "content": _text(m)}
        thought = m.get("reasoning_content")
        thinking = [{"type": "thinking", "thinking": thought}] if thought else []
        calls = [{"type": "toolCall", "id": i, "name": n, "arguments": a} for i, n, a in _calls(m)]
        return {"role": m["role"], "content": [*thinking, *_text(m), *calls]}

    entries = [{"type": "message", "message": message(m)} for m in row["messages"]]
    header = {"type": "session", "version": 3, "id": run, "timestamp": STAMP, "cwd": "/work"}
    return [header, *_chained(entries, "id", "parentId")]


def as_opencode(row, run):
    def parts(m):
        if m.get("reasoning_content"):
            yield {"type": "reasoning", "text": m["reasoning_content"]}
        yield from _text(m)
        for call_id, name, arguments in _calls(m):
            state = {"status": "completed", "input": arguments, "output": results[call_id]}
            yield {"type": "tool", "callID": call_id, "tool": name, "state": state}

    results = _results(row)
    messages = [
        {"info": {"id": f"msg_{n}", "role": m["role"]}, "parts": list(parts(m))}
        for n, m in enumerate(_said(row))
    ]
    return {"info": {"id": run}, "messages": messages}


def as_gemini_cli(row, run):
    def call(call_id, name, arguments):
        result = {"id": call_id, "name": name, "response": {"output": results[call_id]}}
        return {"id": call_id, "name": name, "args": arguments} | {
            "result": [{"functionResponse": result}]
        }

    def message(n, m):
        thoughts = [{"description": m["reasoning_content"]}] if m.get("reasoning_content") else []
        kind = "user" if m["role"] == "user" else "gemini"
        head = {"id": f"{n}", "type": kind, "content": m.get("content") or ""}
        return head | {"thoughts": thoughts, "toolCalls": [call(*c) for c in _calls(m)]}

    results = _results(row)
    return [{"sessionId": run, "projectHash": "0"}, *(message(*m) for m in enumerate(_said(row)))]


def as_openhands_events(row, _):
    def events(n, m):
        thought = {"reasoning_content": m.get("reasoning_content")}
        if m["role"] == "tool":
            seen = {"tool_call_id": m["tool_call_id"], "observation": {"content": _text(m)}}
            yield {"kind": "ObservationEvent", **seen}
        elif not m.get("tool_calls"):
            said = {"role": m["role"], "content": _text(m), **thought}
            yield {"kind": "MessageEvent", "llm_message": said}
        for at, call in enumerate(m.get("tool_calls") or []):
            first = {} if at else {"thought": _text(m), **thought}
            given = {"tool_call": {"id": call["id"], **call["function"]}, "llm_response_id": f"{n}"}
            yield {"kind": "ActionEvent", **given, **first}

    listed = [{"kind": "SystemPromptEvent", "system_prompt": {"text": "Be brief."}}]
    listed += (event for numbered in enumerate(row["messages"]) for event in events(*numbered))
    return _chained(
        [e | {"timestamp": STAMP, "source": "agent"} for e in listed], "id", "parent_id"
    )


def as_atif(row, run):
    def step(n, m):
        source = "agent" if m["role"] == "assistant" else m["role"]
        head = {"step_id": n + 1, "source": source, "message": m.get("content") or ""}
        if m.get("reasoning_content"):
            head["reasoning_content"] = m["reasoning_content"]
        if not (calls := list(_calls(m))):
            return head
        given = [{"tool_call_id": i, "function_name": n, "arguments": a} for i, n, a in calls]
        seen = [{"source_call_id": i, "content": results[i]} for i, _, _ in calls]
        return head | {"tool_calls": given, "observation": {"results": seen}}

    results, steps = _results(row), enumerate(_said(row))
    head = {"schema_version": "ATIF-v1.6", "session_id": run}
    return head | {"agent": {"name": "a", "version": "1"}, "steps": [step(*s) for s in steps]}


def as_inspect(row, run):
    def message(n, m):
        thought = m.get("reasoning_content")
        reasoning = [{"type": "reasoning", "reasoning": thought}] if thought else []
        calls = [{"id": i, "function": name, "arguments": a} for i, name, a in _calls(m)]
        head = {"id": f"{n}", "role": m["role"], "content": [*reasoning, *_text(m)]}
        return head | {"tool_calls": calls or None, "tool_call_id": m.get("tool_call_id")}

    pool = [message(*numbered) for numbered in enumerate(row["messages"])]
    events = [
        {"event": "model", "model": "m", "input_refs": [[0, n]]}
        | {"output": {"choices": [{"message": m, "stop_reason": "stop"}]}}
        for n, m in enumerate(pool)
        if m["role"] == "assistant"
    ]
    sample = {"id": run, "messages": pool, "events": events, "events_data": {"messages": pool}}
    return {"version": 2, "eval": {"task": "t", "model": "m"}, "samples": [sample]}


def as_chatgpt(row, run):
    """An answer here has only one call, so each call is followed by its result."""

    def messages(m):
        if m.get("reasoning_content"):
            thoughts = [{"content": m["reasoning_content"]}]
            yield m["role"], "all", {"content_type": "thoughts", "thoughts": thoughts}
        if m.get("content"):
            yield m["role"], "all", {"content_type": "text", "parts": [m["content"]]}
        for call_id, name, arguments in _calls(m):
            yield m["role"], name, {"content_type": "code", "text": json.dumps(arguments)}
            yield "tool", "all", {"content_type": "execution_output", "text": results[call_id]}

    results = _results(row)
    nodes = [
        {"message": {"author": {"role": role}, "recipient": to, "content": content}}
        for m in _said(row)
        for role, to, content in messages(m)
    ]
    mapping = {node["id"]: node for node in _chained(nodes, "id", "parent")}
    return {"id": run, "mapping": mapping, "current_node": list(mapping)[-1]}


def _with_parts(m):
    if m["role"] == "tool":
        result = {"type": "tool_call_response", "id": m["tool_call_id"], "response": m["content"]}
        return {"role": "tool", "parts": [result]}
    texts = (("reasoning", m.get("reasoning_content")), ("text", m.get("content")))
    parts = [{"type": kind, "content": text} for kind, text in texts if text]
    parts += ({"type": "tool_call", "id": i, "name": n, "arguments": a} for i, n, a in _calls(m))
    return {"role": m["role"], "parts": parts}


def as_opentelemetry(row, run):
    """This has the chat's last call to the model."""
    *asked, answer = map(_with_parts, row["messages"])
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(asked),
        "gen_ai.output.messages": json.dumps([answer | {"finish_reason": "stop"}]),
    }
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    span = {"traceId": run, "spanId": "1", "name": "chat", "attributes": pairs}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def as_langfuse(row, run):
    """This has the chat's last call to the model."""
    request, response = request_and_response(row, "openai")
    head = {"id": "1", "traceId": run, "startTime": STAMP, "type": "GENERATION"}
    said = {"input": request["messages"], "output": response["choices"][0]["message"]}
    return {"id": run, "observations": [head | said]}


LOG_FORMS = {
    name.removeprefix("as_"): form
    for name, form in dict(globals()).items()
    if name.startswith("as_") and form.__module__ == __name__
}


def save_log(log, path):
    """Save it under this name, with the suffix that it needs."""
    lines = log if isinstance(log, list) else [log]
    path = path.with_suffix(".jsonl" if isinstance(log, list) else ".json")
    path.write_bytes("".join(json.dumps(e, ensure_ascii=False) + "\n" for e in lines).encode())
    return path
