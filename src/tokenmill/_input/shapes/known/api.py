"""A request to a chat API, perhaps with its response, as proxies and batch APIs log them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tokenmill._base.chat import Chat, Message
from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.apis import gemini, responses
from tokenmill._input.shapes.apis.answers import answer_in
from tokenmill._input.shapes.apis.aside import MISSING, Aside, take_aside
from tokenmill._input.shapes.apis.builder import function_tool
from tokenmill._input.shapes.columns import columns_named
from tokenmill._input.shapes.endings import is_cut_off
from tokenmill._input.shapes.marks import MARK_FIELDS, with_row_marks
from tokenmill._input.shapes.messages.chats import CHAT_FIELDS, make_chat, system_message
from tokenmill._input.shapes.messages.turns import read_messages
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.values import (
    as_list,
    as_object,
    as_text,
    is_empty,
    is_missing,
    kind_of,
    quoted,
    unpacked,
)

_CHAT_KEYS = ("messages", "contents", "input")
# Logs keep the request under one of these keys, or under two of them: `request.body`.
_REQUEST_KEYS = (
    *("request", "request_body", "body", "params", "responses_create_params"),
    *("modelInput", "input", "inputBodyJson"),
)
_RESPONSE_COLUMNS = ("response", "response_body", "modeloutput", "output", "result")
_STORED_CONTEXT = (
    *("previous_response_id", "previous_interaction_id", "conversation"),
    *("cachedContent", "cached_content"),
)

# Such text is a server's reply and not the model's answer: an event stream, or JSON with a bill.
_RAW_RESPONSE = re.compile(r'(?:data|event): |\{.*"usage(?:Metadata)?"\s*:\s*\{', re.DOTALL)


def flattened(row: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Return the row with its request's keys as columns, and without nulls."""
    columns = dict(row)
    for key in _REQUEST_KEYS:
        if key in columns and (request := _request_in(columns[key])):
            del columns[key]
            columns |= request
            break
    # Google's SDK takes the system prompt and the tools inside `config`.
    if "contents" in columns:
        columns.pop("toolConfig", None)
        if isinstance(columns.get("config"), dict):
            columns |= columns.pop("config")
        columns.pop("tool_config", None)
    # In the Responses API, this says how hard to think.
    if isinstance(columns.get("reasoning"), dict):
        del columns["reasoning"]
    return {name: value for name, value in columns.items() if not is_missing(value)}


def _request_in(value: Any, may_descend: bool = True) -> Mapping[Any, Any] | None:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(RowError):
            value = unpacked(value, "the request")
    if not isinstance(value, Mapping):
        return None
    if any(value.get(key) is not None for key in _CHAT_KEYS):
        return value
    inner = (_request_in(value.get(key), False) for key in _REQUEST_KEYS if may_descend)
    return next(filter(None, inner), None)


def is_request(row: Mapping[Any, Any]) -> bool:
    """A row with `messages` of its own counts only if it also has a response."""
    columns = flattened(row)
    if "messages" in columns:
        return "messages" not in row or has_response(columns)
    given = columns.get("input", columns.get("contents"))
    return _is_list(given) or (given is not None and has_response(columns))


def awaits_answer(messages: object) -> bool:
    """Beside a chat that has its last answer, a response is something else, such as a judge's."""
    try:
        return as_object(as_list(messages, "")[-1], "").get("role") != "assistant"
    except (RowError, IndexError):
        return False


def has_response(row: Mapping[Any, Any]) -> bool:
    return any(is_response(row[column]) for column in columns_named(_RESPONSE_COLUMNS, row))


def is_response(value: object) -> bool:
    try:
        return answer_in(value, Aside()) is not None
    except RowError:
        return True


def _is_list(value: object) -> bool:
    """Tell whether it is a list of objects, perhaps saved as a string."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(RowError):
            value = unpacked(value, "the input")
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _convert(row: Row) -> Chat:
    aside = Aside()
    messages = _request_messages(row, aside)
    if not is_empty(row.fields.get("stored_context")):
        aside.miss("the start of the chat, which only the vendor's server has")
        _mark_missing(messages, aside.missing)
    if "response" in row.fields:
        _add_answer(messages, row, aside)
    elif "error" in row.fields and not is_empty(row.fields["error"]):
        raise _failed()
    # An API shows the model its system prompt even if the messages start with another.
    system = system_message(row.fields.pop("system", None), row)
    if system and messages[:1] != [system]:
        messages.insert(0, system)
    take_aside(aside, row)
    without_server_keys(row)
    return make_chat(messages, row)


def _request_messages(row: Row, aside: Aside) -> list[Message]:
    if "messages" in row.fields:
        return read_messages(with_row_marks(row.fields["messages"], row), '"messages"', row)
    if (given := row.fields.get("input")) is None:
        raise RowError(
            'the row has no request with "messages", "contents" or "input"',
            "Save each response in the same row as its request.",
        )
    if isinstance(given, str) and not _is_list(given):
        return [Message("user", as_text(given, '"input"'))]
    items = [given] if isinstance(given, dict) else as_list(given, "the request's input")
    items = with_row_marks(items, row)
    is_gemini = fold(row.column_of("input")) == "contents" or (
        bool(items) and isinstance(items[0], dict) and items[0].get("parts")
    )
    rewrite = gemini.messages if is_gemini else responses.messages
    return read_messages(rewrite(items, aside), "the request's input", row)


def _add_answer(messages: list[Message], row: Row, aside: Aside) -> None:
    response = row.fields["response"]
    aside.missing = aside.missing or row.missing
    answer = answer_in(response, aside)
    if answer is None:
        if not isinstance(response, str) or _RAW_RESPONSE.match(response):
            raise RowError(
                f"the response is {kind_of(response)}, and not in the form of a known API",
                "If it was streamed, join its chunks. Otherwise say where the answer is: "
                "--column response=PATH",
            )
        if is_empty(response):
            raise _failed()
        turns = [Message("assistant", as_text(response, "the response"))]
        _mark_missing(turns, aside.missing)
    else:
        if answer.history:
            messages[:] = read_messages(answer.history, "the response's history", row)
        turns = read_messages(answer.messages, "the response", row)
        if turns and turns[0].role == "user":
            # A compaction's summary has replaced the request's messages.
            messages[:] = [*(m for m in messages if m.role == "system"), turns.pop(0)]
        if not any(any(turn.content or ()) or turn.tool_calls for turn in turns):
            raise _failed()
        # The items of a response are marked one by one, so those before a gap are trained.
        if not any(MISSING in (turn.extra or ()) for turn in turns):
            _mark_missing(turns, aside.missing)
        if is_cut_off(answer.stop):
            row.cut_off = f"the response has the stop reason {quoted(answer.stop)}"
        if answer.has_alternatives:
            aside.left_out.add("every choice of the response but the first")
    row.responses = len(turns)
    if answer and answer.history:
        # The SDK's own requests are not logged, so this row produced their answers too.
        asked = max((at for at, m in enumerate(messages) if m.role == "user"), default=-1)
        row.responses += len(messages) - asked - 1
    if messages[-len(turns) :] == turns:
        # The log had already added the answer to the messages.
        return
    if answer and answer.continues_request and messages and messages[-1].role == "assistant":
        start, rest = messages[-1], turns[0]
        is_unmarked = start.train and not (start.mask or rest.mask)
        if is_unmarked and not start.tool_calls:
            rest.content = "".join([*(start.content or ()), *(rest.content or ())])
            rest.reasoning = rest.reasoning or start.reasoning
            messages.pop()
    messages += turns


def _mark_missing(messages: list[Message], missing: str | None) -> None:
    for message in messages if missing else ():
        if message.role == "assistant":
            message.extra = {MISSING: missing, **(message.extra or {})}


def _failed() -> RowError:
    return RowError("the request failed, or its response has no answer", reason="nothing_to_train")


def without_server_keys(row: Row) -> None:
    """Rewrite the Responses API's flat functions, whose `"strict": false` is for its server."""
    if not is_empty(tools := row.fields.get("tools")):
        tools = unpacked(tools, '"tools"')
        if isinstance(tools, list):
            row.fields["tools"] = [
                function_tool(tool, tool.get("parameters")) if _is_flat(tool) else tool
                for tool in tools
            ]


def _is_flat(tool: object) -> bool:
    return isinstance(tool, dict) and tool.get("type") == "function" and not tool.get("function")


API = Shape(
    "api",
    _convert,
    {},
    {
        "messages": ("messages",),
        "input": ("input", "contents"),
        "response": _RESPONSE_COLUMNS,
        "error": ("error",),
        "stored_context": tuple(name.lower() for name in _STORED_CONTEXT),
        **CHAT_FIELDS,
        **MARK_FIELDS,
        "system": (
            *CHAT_FIELDS["system"],
            "instructions",
            "systeminstruction",
            "system_instruction",
        ),
    },
    # `user` is the caller's id, and `output_text` repeats the answer.
    spare=("user", "output_text"),
    prepare=flattened,
)
