"""Harbor's Agent Trajectory Interchange Format: a list of steps, each with its calls' results."""

from typing import Any, Literal

from msgspec import Struct

from tokenmill._input.logs.run import Json, LogChat, LogFormat, Run, untrained

_Content = str | list[Json] | None


class _Call(Struct):
    function_name: str
    tool_call_id: str | None = None
    arguments: Any = None


class _Result(Struct):
    source_call_id: str | None = None
    content: _Content = None


class _Observation(Struct):
    results: list[_Result] = []


class _ContextManagement(Struct):
    boundary: str | None = None


class _Extra(Struct):
    context_management: _ContextManagement | None = None


class _Step(Struct):
    source: Literal["system", "user", "agent"]
    message: _Content = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: _Extra | None = None


class _Agent(Struct):
    model_name: str | None = None
    tool_definitions: list[Json] | None = None


class _Trajectory(Struct):
    steps: list[_Step]
    agent: _Agent | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None


def _fits(log: Json) -> bool:
    return str(log.get("schema_version")).startswith("ATIF-")


def _read(run: Run) -> None:
    trajectory = run.whole(_Trajectory, but=("steps", "subagent_trajectories"))
    run.fields.setdefault("model", trajectory.agent and trajectory.agent.model_name)
    _add_chats(run, trajectory, is_side_chain=False)


def _add_chats(run: Run, trajectory: _Trajectory, *, is_side_chain: bool) -> None:
    # The system steps at the start, which stay in force after a compaction.
    system: list[Json] = []
    chats: list[list[Json]] = [[]]
    for step in trajectory.steps:
        management = step.extra and step.extra.context_management
        if step.source == "system" and management and management.boundary == "replace":
            run.count("compaction")
            chats.append(_results(step))
        elif step.source == "system" and chats == [[]]:
            system += _said("system", step.message) + _results(step)
        else:
            chats[-1] += _messages(step)
    tools = trajectory.agent.tool_definitions if trajectory.agent else None
    for messages in chats:
        line = len(run.chats) + 1
        run.chats.append(LogChat(line, messages, None, system, tools, is_side_chain))
    for inner in trajectory.subagent_trajectories or ():
        _add_chats(run, inner, is_side_chain=True)


def _messages(step: _Step) -> list[Json]:
    # Most templates allow a system message only at the start.
    if step.source != "agent":
        return _said("user", step.message) + _results(step)
    answer: Json = {"role": "assistant", "content": _content(step.message)}
    if step.reasoning_content:
        answer["reasoning_content"] = step.reasoning_content
    if step.tool_calls:
        answer["tool_calls"] = [
            {
                "id": call.tool_call_id,
                "type": "function",
                "function": {"name": call.function_name, "arguments": call.arguments or {}},
            }
            for call in step.tool_calls
        ]
    # A step that called no model was written by the agent's own code.
    is_context = step.is_copied_context or step.llm_call_count == 0
    return [untrained(answer) if is_context else answer, *_results(step)]


def _results(step: _Step) -> list[Json]:
    """A result that belongs to no call is shown to the model as a user's message."""
    results, calls = step.observation.results if step.observation else [], step.tool_calls or []
    ids = [result.source_call_id for result in results]
    if len(results) == len(calls) and not any(ids):
        ids = [call.tool_call_id for call in calls]
    of_calls, others = [], []
    for result, call_id in zip(results, ids, strict=True):
        if call_id and calls:
            content = _content(result.content)
            of_calls.append({"role": "tool", "tool_call_id": call_id, "content": content})
        else:
            others += _said("user", result.content)
    return of_calls + others


def _said(role: str, content: _Content) -> list[Json]:
    return [{"role": role, "content": _content(content)}] if content else []


def _content(content: _Content) -> str | list[Json]:
    return list(map(_part, content)) if isinstance(content, list) else content or ""


def _part(part: Json) -> Json:
    if part.get("type") == "image" and isinstance(source := part.get("source"), dict):
        return {"type": "image_url", "image_url": {"url": source.get("path")}}
    return {key: value for key, value in part.items() if value is not None}


FORMAT = LogFormat("atif", "ATIF", False, _fits, _read)
