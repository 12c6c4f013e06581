"""Makes a chat of each call to a model, from a request and a response in any API's form."""

from contextlib import suppress
from operator import attrgetter
from typing import Any

from msgspec import Struct

from tokenmill._base.errors import RowError
from tokenmill._input.logs.run import Json, LogChat, Run, ended, result_of
from tokenmill._input.shapes.apis import anthropic
from tokenmill._input.shapes.apis.answers import answer_in
from tokenmill._input.shapes.apis.aside import Aside
from tokenmill._input.shapes.apis.forms import rewriter_for
from tokenmill._input.shapes.columns import column_value
from tokenmill._input.shapes.values import as_list, kind_of, unpacked

MODEL, TOOL = "model", "tool"
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")


class Span(Struct, kw_only=True):
    line: int
    trace: str
    id: str
    parent: str | None
    name: str
    # This is MODEL, TOOL or the trace's own word for another kind of span.
    kind: str
    # This only has to sort in the order of time.
    start: str
    input: Any = None
    output: Any = None
    system: Any = None
    tools: Any = None
    stop_reason: Any = None
    has_failed: bool = False
    # The trace says that it lost some of the span's data.
    is_partial: bool = False
    fields: Json = {}


def parsed(value: Any) -> Any:
    """A trace stores a structure as JSON text, sometimes twice over."""
    for _ in range(2):
        if isinstance(value, str) and value.startswith(("{", "[", '"')):
            with suppress(RowError):
                value = unpacked(value, "a span's value")
    return value


def add_chats(run: Run, spans: list[Span]) -> None:
    by_id = {(span.trace, span.id): span for span in spans}
    # Under each parent, this has the latest call's chat and the tools that have run since.
    latest: dict[object, tuple[LogChat, list[Span]]] = {}
    for span in sorted(by_id.values(), key=attrgetter("start")):
        place = span.trace, span.parent
        if span.kind == TOOL and place in latest:
            latest[place][1].append(span)
        if span.kind != MODEL:
            run.count("span", span.kind.lower())
        elif span.has_failed or span.output in (None, "", [], {}):
            run.count("span", MODEL, "failed" if span.has_failed else "without content")
        else:
            chat = LogChat(span.line, [], fields=span.fields)
            try:
                _fill(chat, span, by_id.get((span.trace, span.parent or "")), latest.get(place))
            except RowError as error:
                chat.problem = error.detail
            if chat.responses or chat.problem:
                run.chats.append(chat)
                latest[place] = chat, []
    run.chats.sort(key=attrgetter("line"))


def _fill(
    chat: LogChat, span: Span, parent: Span | None, before: tuple[LogChat, list[Span]] | None
) -> None:
    request, aside = parsed(span.input), chat.aside
    if span.is_partial:
        aside.miss("the attributes that the span dropped")
    asked = _request(request, aside)
    settings = request if isinstance(request, dict) else {}
    tools = parsed(span.tools) or settings.get("tools")
    chat.tools = list(as_list(tools, "the tools")) if tools else None
    if not any(message.get("role") == "user" for message in asked) and before:
        # The server or the agent held the history, so the span has only what was new.
        earlier, ran = before
        if not (asked or ran or earlier.problem):
            pieces = [*earlier.messages[-earlier.responses :], *_response(span, earlier.aside)]
            earlier.messages[-earlier.responses :] = whole = _joined(pieces)
            earlier.responses = len(whole)
            return
        results = [message for message in asked if message.get("role") == "tool"]
        chat.messages = [*earlier.messages, *(results or _results(earlier.messages, ran, aside))]
        chat.tools, chat.problem = chat.tools or earlier.tools, earlier.problem
        aside.missing = aside.missing or earlier.aside.missing
    else:
        if not any(message.get("role") in ("user", "system") for message in asked):
            aside.miss("the request, which the trace does not have whole")
        chat.messages = [*_system(span, parent, asked, aside), *asked]
    response = _response(span, aside)
    chat.messages += response
    chat.responses = len(response)


def _request(request: Any, aside: Aside) -> list[Json]:
    if isinstance(request, dict):
        lists = (request.get(key) for key in ("messages", "input", "contents", "prompt"))
        request = [request] if "role" in request else next(filter(None, lists), None)
    if isinstance(request, str):
        request = [{"role": "user", "content": request}]
    if not isinstance(request, list):
        return []
    # Langfuse lists LangChain's tools among the messages.
    aside.tools += (item["content"] for item in request if _is_definition(item))
    return _rewritten([item for item in request if not _is_definition(item)], aside)


def _is_definition(item: object) -> bool:
    content = item.get("content") if isinstance(item, dict) and item.get("role") == "tool" else None
    return isinstance(content, dict) and ("function" in content or "input_schema" in content)


def _rewritten(items: list[Any], aside: Aside) -> list[Json]:
    # Anthropic's reader leaves OpenAI's messages as they are.
    return (rewriter_for(items) or anthropic.messages)(items, aside)


def _system(span: Span, parent: Span | None, asked: list[Json], aside: Aside) -> list[Json]:
    """An agent's span may hold the instructions for the calls that it makes."""
    if asked and asked[0].get("role") in ("system", "developer"):
        return []
    for holder in filter(None, (span, parent)):
        request = parsed(holder.input)
        settings = request if isinstance(request, dict) else {}
        if system := parsed(holder.system) or next(
            filter(None, map(settings.get, _SYSTEM_KEYS)), None
        ):
            parts = system.get("parts") if isinstance(system, dict) else system
            return _rewritten(
                [{"role": "system", "parts": [parts] if isinstance(parts, str) else parts}], aside
            )
    return []


def _response(span: Span, aside: Aside) -> list[Json]:
    output, stop = parsed(span.output), span.stop_reason
    if isinstance(output, list) and all(isinstance(m, dict) and "parts" in m for m in output):
        # Each of several finished messages is another choice.
        messages = output[:1] if all(message.get("finish_reason") for message in output) else output
    elif isinstance(output, str):
        messages = [{"role": "assistant", "content": output}]
    elif answer := answer_in(output, aside):
        messages, stop = answer.messages, answer.stop or stop
    else:
        raise RowError(
            f"a model call's output is {kind_of(output)}, and not in the form of a known API",
            "Trace the model's whole response.",
        )
    messages = _rewritten(messages, aside)
    return [*messages[:-1], *(ended(last, stop) for last in messages[-1:])]


def _joined(pieces: list[Json]) -> list[Json]:
    """Some tracers give each block of an answer a span of its own."""
    first, *others = pieces
    if any(piece.get("content") or piece.get("role") != "assistant" for piece in others):
        return pieces
    calls = [call for piece in pieces for call in piece.get("tool_calls") or ()]
    return [{**first, "tool_calls": calls}]


def _results(messages: list[Json], ran: list[Span], aside: Aside) -> list[Json]:
    """Find the result of each of the last answer's calls, by the tool's name and arguments."""
    results, unused = [], list(ran)
    for call in (messages[-1].get("tool_calls") if messages else None) or [{}]:
        name, arguments = (column_value(call, f"function.{key}") for key in ("name", "arguments"))
        for span in unused:
            given = parsed(span.input)
            if span.name == name and parsed(arguments) in (given, column_value(given, "input")):
                output = parsed(span.output)
                content = (
                    column_value(output, "content", output) if isinstance(output, dict) else output
                )
                results.append(result_of(call.get("id"), content, span.has_failed))
                unused.remove(span)
                break
        else:
            aside.miss("the request, which the trace does not have whole")
    return results
