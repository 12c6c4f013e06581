"""Rewrites a row of OpenAI's chat form, `{"messages", "tools"}`, as each other API would have it.

Nothing here comes from tokenmill. The forms follow the types in the vendors' SDKs.
"""

import json
from itertools import groupby


def _parts_of(row):
    """The system prompt, the other messages, and the tools' functions."""
    messages = row["messages"]
    has_system = messages[0]["role"] == "system"
    functions = [tool["function"] for tool in row.get("tools") or []]
    return messages[0]["content"] if has_system else None, messages[has_system:], functions


def _calls(message):
    for call in message.get("tool_calls") or []:
        yield call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])


def _turns(messages, blocks_of):
    """Each turn's role and blocks. A run of results is one user turn."""
    for is_result, run in groupby(messages, lambda message: message["role"] == "tool"):
        if is_result:
            yield "user", [block for message in run for block in blocks_of(message)]
        else:
            yield from ((message["role"], list(blocks_of(message))) for message in run)


def _defined(function, **parameters):
    return {key: function[key] for key in ("name", "description") if key in function} | parameters


def _filled(**keys):
    return {key: value for key, value in keys.items() if value}


def as_anthropic(row):
    def blocks(m):
        if m["role"] == "tool":
            result = {"tool_use_id": m["tool_call_id"], "content": m["content"]}
            yield {"type": "tool_result", **result, **_filled(is_error=m.get("is_error"))}
            return
        if m.get("reasoning_content"):
            yield {"type": "thinking", "thinking": m["reasoning_content"], "signature": "c2ln"}
        if m.get("content") is not None:
            yield {"type": "text", "text": m["content"]}
        for call_id, name, arguments in _calls(m):
            yield {"type": "tool_use", "id": call_id, "name": name, "input": arguments}

    system, messages, functions = _parts_of(row)
    return _filled(
        system=system and [{"type": "text", "text": system}],
        messages=[{"role": role, "content": content} for role, content in _turns(messages, blocks)],
        tools=[_defined(f, input_schema=f["parameters"]) for f in functions],
    )


def as_bedrock(row):
    def blocks(m):
        if m["role"] == "tool":
            result = {"toolUseId": m["tool_call_id"], "content": [{"text": m["content"]}]}
            yield {"toolResult": result | {"status": "error" if m.get("is_error") else "success"}}
            return
        if m.get("reasoning_content"):
            yield {"reasoningContent": {"reasoningText": {"text": m["reasoning_content"]}}}
        if m.get("content") is not None:
            yield {"text": m["content"]}
        for call_id, name, arguments in _calls(m):
            yield {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments}}

    system, messages, functions = _parts_of(row)
    tools = [{"toolSpec": _defined(f, inputSchema={"json": f["parameters"]})} for f in functions]
    return _filled(
        system=system and [{"text": system}],
        messages=[{"role": role, "content": content} for role, content in _turns(messages, blocks)],
        toolConfig=_filled(tools=tools),
    )


def as_gemini(row):
    names = {}

    def parts(m):
        if m["role"] == "tool":
            response = {"error" if m.get("is_error") else "output": m["content"]}
            call = {"id": m["tool_call_id"], "name": names.get(m["tool_call_id"])}
            yield {"functionResponse": call | {"response": response}}
            return
        if m.get("reasoning_content"):
            yield {"text": m["reasoning_content"], "thought": True}
        if m.get("content") is not None:
            yield {"text": m["content"]}
        for call_id, name, arguments in _calls(m):
            names[call_id] = name
            yield {"functionCall": {"id": call_id, "name": name, "args": arguments}}

    system, messages, functions = _parts_of(row)
    declared = [_defined(f, parametersJsonSchema=f["parameters"]) for f in functions]
    return _filled(
        systemInstruction=system and {"parts": [{"text": system}]},
        contents=[
            {"role": "model" if role == "assistant" else role, "parts": content}
            for role, content in _turns(messages, parts)
        ],
        tools=declared and [{"functionDeclarations": declared}],
    )


def as_responses(row):
    """This API has no mark for a result that is an error."""

    def items(m):
        if m["role"] == "tool":
            result = {"call_id": m["tool_call_id"], "output": m["content"]}
            yield {"type": "function_call_output", **result}
            return
        if m.get("reasoning_content"):
            summary = [{"type": "summary_text", "text": m["reasoning_content"]}]
            yield {"type": "reasoning", "id": "rs_1", "summary": summary}
        if m["role"] != "assistant":
            yield {"role": m["role"], "content": [{"type": "input_text", "text": m["content"]}]}
        elif m.get("content") is not None:
            text = {"type": "output_text", "text": m["content"], "annotations": []}
            head = {"type": "message", "id": "msg_1", "status": "completed", "role": "assistant"}
            yield head | {"content": [text]}
        for call in m.get("tool_calls") or []:
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}

    system, messages, functions = _parts_of(row)
    return _filled(
        instructions=system,
        input=[item for message in messages for item in items(message)],
        tools=[
            {"type": "function", **_defined(f, parameters=f["parameters"], strict=False)}
            for f in functions
        ],
    )


FORMS = {
    "anthropic": as_anthropic,
    "bedrock": as_bedrock,
    "gemini": as_gemini,
    "responses": as_responses,
}


def request_and_response(row, form):
    """The chat without its last answer, and that answer. `form` is "openai" or one of FORMS."""
    *asked, answer = row["messages"]
    if form == "openai":
        choice = {"index": 0, "message": answer, "finish_reason": "stop"}
        return row | {"messages": asked}, {"object": "chat.completion", "choices": [choice]}
    [turns] = FORMS[form]({"messages": [answer]}).values()
    response = {
        "anthropic": {"type": "message", **turns[0], "stop_reason": "end_turn"},
        "bedrock": {"output": {"message": turns[0]}, "stopReason": "end_turn"},
        "gemini": {"candidates": [{"content": turns[0], "finishReason": "STOP"}]},
        "responses": {"object": "response", "status": "completed", "output": turns},
    }[form]
    return FORMS[form](row | {"messages": asked}), response
