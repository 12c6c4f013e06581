"""A conversation as the OpenHands SDK stores it: a file for each event, or a list of them."""

from typing import Any

import msgspec
from msgspec import Struct, convert, field

from tokenmill._input.logs.agents.litellm import reasoning_of
from tokenmill._input.logs.agents.openhands import named_tools
from tokenmill._input.logs.run import (
    Beside,
    Gap,
    Json,
    LogChat,
    LogFormat,
    Run,
    answer_of,
    branch_to,
    call_of,
    content_of,
    result_of,
    text_part,
    unknown,
)

_NOT_SHOWN = (
    *("CondensationRequest", "ConversationErrorEvent", "ConversationStateUpdateEvent"),
    *("HookExecutionEvent", "LLMCompletionLogEvent", "SecurityAnalysisEvent", "TokenEvent"),
    *("StreamingDeltaEvent", "PauseEvent", "InterruptEvent"),
)
# These tools word a result for the model with their own code, and the event lacks that text.
_WORDED_ELSEWHERE = ("BrowserObservation", "TaskObservation", "ConsultTomObservation")
# The terminal adds these to a command's output.
_TERMINAL_NOTES = {
    "working_dir": "Current working directory:",
    "py_interpreter_path": "Python interpreter:",
    "exit_code": "Command finished with exit code",
}


class _Call(Struct):
    id: str
    name: str
    arguments: Any = None


class _Observation(Struct):
    kind: str = ""
    content: list[Json] | str | None = None
    is_error: bool = False
    metadata: Json | None = None


class _Event(Struct):
    kind: str
    id: str
    parent_id: str | None = None
    system_prompt: Json | None = None
    dynamic_context: Json | None = None
    tools: list[Json] | None = None
    llm_message: Json = field(default_factory=dict)
    extended_content: list[Json] = []
    thought: list[Json] = []
    tool_call: _Call | None = None
    llm_response_id: str | None = None
    tool_call_id: str | None = None
    observation: _Observation | None = None
    error: str | None = None
    rejection_reason: str | None = None
    forgotten_event_ids: list[str] = []
    summary: str | None = None
    summary_offset: int | None = None


class _State(Struct):
    id: str | None = None
    leaf_event_id: str | None = None
    execution_status: str | None = None


# An event that the model is shown comes with its JSON, which has the reasoning in several forms.
_Shown = tuple[_Event, Json]


def _fits(event: Json) -> bool:
    is_event = str(event.get("kind")).endswith("Event")
    return is_event and event.keys() >= {"id", "timestamp", "source"}


def _companions(first: Json, beside: Beside) -> dict[str, list[bytes]]:
    own = f"event-00000-{first.get('id')}.json"
    if not str(first.get("id")).replace("-", "").isalnum() or not beside(own):
        return {}
    return {"events": beside("event-*.json"), "state": beside("../base_state.json")}


def _read(run: Run) -> None:
    if files := run.beside.get("events"):
        run.logged = [(n, msgspec.json.decode(data, type=Json)) for n, data in enumerate(files, 1)]
    [state] = [msgspec.json.decode(d, type=_State) for d in run.beside.get("state", ())] or [
        _State()
    ]
    run.fields |= {"id": state.id, "execution_status": state.execution_status}
    events: dict[str, tuple[int, _Shown]] = {}
    last = None
    for (line, event), (_, logged) in zip(run.each(_Event), run.logged, strict=True):
        # Early versions name no parent. Nor do the events that are no part of the tree.
        if event.kind in _NOT_SHOWN and not event.parent_id:
            run.count(event.kind)
            continue
        event.parent_id = event.parent_id or last
        events[last := event.id] = line, (event, logged)
    parents = {key: shown[0].parent_id for key, (_, shown) in events.items()}
    branch = branch_to(state.leaf_event_id if state.leaf_event_id in events else last, parents)
    run.events.update(["abandoned"] * (len(events) - len(branch)))
    # The events before `carried` were in an earlier chat.
    view: list[_Shown] = []
    carried, start = 0, 1
    for key in branch:
        line, (event, logged) = events[key]
        if event.kind in _NOT_SHOWN:
            run.count(event.kind)
        elif event.kind == "Condensation":
            run.count(event.kind)
            _add_chat(run, start, view, carried)
            forgotten = set(event.forgotten_event_ids)
            view = [shown for shown in view if shown[0].id not in forgotten]
            if event.summary is not None and event.summary_offset is not None:
                summary = _Event(
                    "CondensationSummaryEvent", f"{key}-summary", summary=event.summary
                )
                view.insert(event.summary_offset, (summary, {}))
            carried, start = len(view), line
        else:
            view.append((event, logged))
    _add_chat(run, start, view, carried)


def _add_chat(run: Run, line: int, view: list[_Shown], carried: int) -> None:
    first = view[0][0] if view else None
    context, tools = _messages(view[:carried]), named_tools(first.tools if first else None)
    if first and first.kind != "SystemPromptEvent":
        context.insert(0, Gap("the start of the chat, which is not in the log"))
    run.chats.append(LogChat(line, _messages(view[carried:]), None, context, tools))


def _messages(view: list[_Shown]) -> list[Json]:
    messages: list[Json] = []
    response = None
    for event, logged in view:
        if event.kind == "ActionEvent" and (given := event.tool_call):
            call = call_of(given.id, given.name, given.arguments)
            if response and event.llm_response_id == response:
                messages[-1]["tool_calls"].append(call)
            else:
                messages.append(answer_of(_content(event.thought), _reasoning(logged), [call]))
            response = event.llm_response_id
        else:
            messages.append(_message(event))
            response = None
    return messages


def _message(event: _Event) -> Json:
    match event.kind:
        case "SystemPromptEvent":
            parts = filter(None, (event.system_prompt, event.dynamic_context))
            return {"role": "system", "content": _content(list(parts))}
        case "MessageEvent":
            said = event.llm_message
            content = _content(
                convert(said.get("content", []), list[Json]) + event.extended_content
            )
            if said.get("role") == "assistant":
                return answer_of(content, _reasoning(said), [])
            return {"role": said.get("role"), "content": content}
        case "CondensationSummaryEvent":
            return {"role": "user", "content": event.summary}
        case "AgentErrorEvent":
            return result_of(event.tool_call_id, event.error, is_error=True)
        case "UserRejectObservation":
            return result_of(event.tool_call_id, f"Action rejected: {event.rejection_reason}")
        case "ObservationEvent" if seen := event.observation:
            if seen.kind in _WORDED_ELSEWHERE or not isinstance(seen.content, list):
                return unknown("a result", seen.kind)
            content = _content(_observed(seen, seen.content) + event.extended_content)
            return result_of(event.tool_call_id, content, seen.is_error)
    return unknown("an event", event.kind)


def _observed(observation: _Observation, parts: list[Json]) -> list[Json]:
    if observation.kind == "TerminalObservation" and (about := observation.metadata):
        text = "".join(str(part.get("text", "")) for part in parts)
        notes = (
            f"\n[{words} {about[key]}]"
            for key, words in _TERMINAL_NOTES.items()
            if about.get(key) not in (None, "", -1)
        )
        parts = [
            text_part(f"{about.get('prefix', '')}{text}{about.get('suffix', '')}{''.join(notes)}")
        ]
    return [text_part("[An error occurred during execution.]\n")] * observation.is_error + parts


def _content(parts: list[Json]) -> str | list[Json]:
    flat: list[Json] = []
    for part in parts:
        if part.get("type") == "image":
            urls = convert(part.get("image_urls"), list[str])
            flat += ({"type": "image", "image": url} for url in urls)
        else:
            flat.append(text_part(part["text"]) if "text" in part else part)
    return content_of(flat)


def _reasoning(logged: Json) -> str:
    item = convert(logged.get("responses_reasoning_item") or {}, Json)
    texts = convert(item.get("content") or item.get("summary") or [], list[str])
    return reasoning_of(logged) or "\n".join(texts)


FORMAT = LogFormat(
    "openhands_events", "OpenHands", True, _fits, _read, inherits=True, companions=_companions
)
