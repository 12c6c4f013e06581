"""Harbor's Agent Trajectory Interchange Format: a list of steps, each with its calls' results."""

import re
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tokenmill._base.concerns import Concern
from tokenmill._input.logs.run import (
    Beside,
    Json,
    LogChat,
    LogFormat,
    Run,
    answer_of,
    call_of,
    ended,
    result_of,
    untrained,
)
from tokenmill._input.shapes.columns import column_value

_Content = str | list[Json] | None
# Claude Code's summary begins so, and Harbor marks no boundary there.
_CLAUDE_SUMMARY = "This session is being continued from a previous conversation"
_QUESTIONS_FILE = re.compile(r"[\w.-]+-questions\.json")
_REWRITTEN = Concern(
    "rewritten_answers",
    "Harbor rewrote the answers as a plan and tool calls, though the prompt asks the model for "
    "another form. To log what the model wrote, run Terminus with trajectory_config's raw_content.",
)


class _Call(Struct):
    function_name: str
    tool_call_id: str | None = None
    arguments: Any = None


class _Reference(Struct):
    trajectory_path: str | None = None


class _Result(Struct):
    source_call_id: str | None = None
    content: _Content = None
    subagent_trajectory_ref: list[_Reference] | None = None


class _Observation(Struct):
    results: list[_Result] = []


class _ContextManagement(Struct):
    boundary: str | None = None


class _Extra(Struct):
    context_management: _ContextManagement | None = None
    is_sidechain: Any = None
    agent_id: Any = None
    stop_reason: Any = None


class _Step(Struct):
    source: Literal["system", "user", "agent"]
    message: _Content = None
    model_name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: _Extra | None = None


class _Agent(Struct):
    name: str | None = None
    model_name: str | None = None
    tool_definitions: list[Json] | None = None
    extra: Json | None = None


class _Trajectory(Struct):
    steps: list[_Step]
    agent: _Agent | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None


def _fits(log: Json) -> bool:
    return str(log.get("schema_version")).startswith("ATIF-")


def _companions(log: Json, beside: Beside) -> dict[str, list[bytes]]:
    """A trial's result is above its `agent` folder, or above its `steps` if it has several."""
    found = {"result": beside("../result.json") or beside("../../../result.json")}
    with suppress(msgspec.ValidationError):
        names = map(_questions_file, msgspec.convert(log, _Trajectory).steps)
        found |= {name: beside(name) for name in names if name}
    return found


def _questions_file(step: _Step) -> str | None:
    results = step.observation.results if step.observation else ()
    paths = (ref.trajectory_path or "" for r in results for ref in r.subagent_trajectory_ref or ())
    return next(filter(_QUESTIONS_FILE.fullmatch, paths), None)


def _read(run: Run) -> None:
    trajectory = run.whole(_Trajectory, but=("steps", "subagent_trajectories"))
    agent = trajectory.agent or _Agent()
    run.fields.setdefault("model", agent.model_name)
    for data in run.beside.get("result", ()):
        run.fields = _trial_fields(data) | run.fields
    _add_chats(run, trajectory, is_side_chain="parent_session_id" in (agent.extra or ()))


def _trial_fields(data: bytes) -> Json:
    # A trial that is still running may have written only part of its result.
    with suppress(msgspec.DecodeError):
        result = msgspec.json.decode(data, type=Json)
        if "task_name" in result:
            given = column_value(result, "verifier_result.rewards")
            rewards = given if isinstance(given, dict) else {}
            only = next(iter(rewards.values())) if len(rewards) == 1 else None
            fields = {key: result.get(key) for key in ("task_name", "trial_name", "exception_info")}
            return {**fields, "rewards": rewards, "reward": rewards.get("reward", only)}
    return {}


def _add_chats(run: Run, trajectory: _Trajectory, *, is_side_chain: bool) -> None:
    # Harbor lists the steps of Claude Code's subagents among those of the main chat.
    chains: dict[str | None, list[_Step]] = {None: []}
    for step in trajectory.steps:
        if step.model_name == "<synthetic>":
            run.count("synthetic")
        else:
            chain = str(step.extra.agent_id) if step.extra and step.extra.is_sidechain else None
            chains.setdefault(chain, []).append(step)
    for chain, steps in chains.items():
        for chat in _chats(run, steps, trajectory.agent or _Agent()):
            chat.line, chat.is_side_chain = len(run.chats) + 1, is_side_chain or chain is not None
            run.chats.append(chat)
    for inner in trajectory.subagent_trajectories or ():
        _add_chats(run, inner, is_side_chain=True)


def _chats(run: Run, steps: list[_Step], agent: _Agent) -> list[LogChat]:
    is_terminus = str(agent.name).startswith("terminus")
    # The system steps at the start stay in force after a compaction.
    system: list[Json] = []
    chats = [LogChat(0, [], None, system)]
    for step in steps:
        management = step.extra and step.extra.context_management
        if step.source == "system" and management and management.boundary == "replace":
            run.count("compaction")
            chats.append(LogChat(0, _results(step), None, system))
            if is_terminus:
                _add_handoff(run, chats[-1], chats[0].messages[:1], step)
        elif step.source == "system" and len(chats) == 1 and not chats[0].messages:
            system += _said("system", step.message) + _results(step)
        elif isinstance(step.message, str) and step.message.startswith(_CLAUDE_SUMMARY):
            chats.append(LogChat(0, _messages(step), None, system))
        else:
            chats[-1].messages += _messages(step)
    for chat in chats:
        chat.tools = agent.tool_definitions
        if is_terminus:
            # Terminus gives its instructions as the user's first message.
            chat.fields["log_has_system_prompt"] = True
    if is_terminus and any(step.tool_calls for step in steps):
        run.concerns.append((_REWRITTEN, len(run.chats) + 1))
    return chats


def _add_handoff(run: Run, chat: LogChat, task: list[Json], boundary: _Step) -> None:
    """Terminus keeps its first message, and then has the model ask about the summary."""
    chat.context = [*chat.context, *task]
    if not (files := run.beside.get(_questions_file(boundary) or "")):
        chat.aside.left_out.add("the summary before a handoff, whose file is not beside the log,")
    for data in files or ():
        for step in msgspec.json.decode(data, type=_Trajectory).steps:
            chat.context += _messages(step)


def _messages(step: _Step) -> list[Json]:
    # Most templates allow a system message only at the start.
    if step.source != "agent":
        return _said("user", step.message) + _results(step)
    calls = [call_of(c.tool_call_id, c.function_name, c.arguments) for c in step.tool_calls or ()]
    answer = answer_of(_content(step.message), step.reasoning_content, calls)
    answer = ended(answer, step.extra and step.extra.stop_reason)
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
            of_calls.append(result_of(call_id, _content(result.content)))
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


FORMAT = LogFormat("atif", "ATIF", False, _fits, _read, companions=_companions)
