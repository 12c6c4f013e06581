"""Codex's rollout file. Its `response_item` events are the items of OpenAI's Responses API.

The history is replayed as Codex does when it resumes: a `compacted` event replaces it, and a
`thread_rolled_back` event removes the last turns.
"""

import re
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct, convert

from tokenmill._input.logs.run import Beside, Gap, Json, LogChat, LogFormat, Run, unknown
from tokenmill._input.shapes.apis import responses
from tokenmill._input.shapes.apis.aside import MISSING

_EVENTS = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
# The model sees none of these. What a `world_state` tells it is logged as an item too.
_NOT_SHOWN = (
    *(None, "session_meta", "turn_context", "event_msg", "compacted", "world_state"),
    *("token_usage_record", "security_risk_score", "retained_context", "realtime_item"),
    "inter_agent_communication_metadata",
)
_NOT_MESSAGES = ("ghost_snapshot", "compaction_trigger", "other")
_ENCRYPTED_SUMMARIES = ("compaction", "compaction_summary", "context_compaction")
# Codex writes these as user messages, but they start no turn.
_CONTEXT = re.compile(
    r"""\s*(\#\ AGENTS\.md\ instructions | <(
        environment_context | user_instructions | skill | turn_aborted | user_shell_command
      | subagent_notification | recommended_plugins | goal_context | codex_internal_context
      | hook_prompt | external_\w+ | agent_message_board\w* )\b
    | Warning:\ (The\ maximum\ number\ of\ unified | apply_patch\ was | Your\ account\ was) )""",
    re.VERBOSE | re.IGNORECASE,
)
_MOST_ANCESTORS = 64


class _Event(Struct):
    type: str | None = None
    payload: Json | None = None
    record_type: str | None = None
    ordinal: int | None = None
    metadata: Json | None = None


class _Instructions(Struct):
    text: str = ""


class _Base(Struct):
    """The session goes on from this many events of another file."""

    thread_id: str
    end_ordinal_exclusive: int


class _Session(Struct):
    id: Any = None
    forked_from_id: Any = None
    base_instructions: _Instructions | str | None = None
    source: Any = None
    history_base: _Base | None = None


class _Compaction(Struct):
    message: str = ""
    replacement_history: list[Json] | None = None


class _Rollback(Struct):
    num_turns: int


class _FromAgent(Struct):
    author: str
    recipient: str
    trigger_turn: bool
    content: str = ""
    encrypted_content: str | None = None


def _fits(event: Json) -> bool:
    if event.get("type") in _EVENTS:
        return "timestamp" in event and isinstance(event.get("payload"), dict)
    # Early versions wrote bare items, with these between them.
    return event == {"record_type": "state"}


def _companions(first: Json, beside: Beside) -> dict[str, list[bytes]]:
    """Find the files that a forked session goes on from, which may be under another day."""
    found: dict[str, list[bytes]] = {}
    with suppress(msgspec.DecodeError):
        while len(found) < _MOST_ANCESTORS and (base := _session(first).history_base):
            if base.thread_id in found or not re.fullmatch(r"[\w-]+", base.thread_id):
                break
            name = f"rollout-*{base.thread_id}.jsonl*"
            if not (files := beside(name) or beside(f"../../../*/*/*/{name}")):
                break
            found[base.thread_id] = files[:1]
            first = msgspec.json.decode(files[0].partition(b"\n")[0], type=Json)
    return found


def _session(logged: Json) -> _Session:
    return convert(logged.get("payload") or logged, _Session)


def _read(run: Run) -> None:
    sessions: list[list[tuple[int, Json]]] = [[]]
    # A session that was forked repeats its ancestors' `session_meta` after its own.
    lineage: list[object] = []
    has_items = False
    for line, logged in run.logged:
        run.line = line
        if logged.get("type") == "session_meta":
            session = _session(logged)
            if has_items and session.id not in lineage:
                sessions.append([])
                lineage, has_items = [], False
            lineage += [session.id, session.forked_from_id]
        has_items |= logged.get("type") == "response_item"
        sessions[-1].append((line, logged))
    for events in sessions:
        run.chats += _chats(run, events)


def _chats(run: Run, events: list[tuple[int, Json]]) -> list[LogChat]:
    headers = (e for _, e in events if e.get("type") == "session_meta" or "instructions" in e)
    header = next(headers, {})
    session, chats = _session(header), [LogChat(0, [], responses.messages)]
    fields = {
        k: v for k, v in (header.get("payload") or header).items() if k != "base_instructions"
    }
    if base := session.history_base:
        if (start := _start(run, base)) is None:
            problem = (
                f"the session goes on from the session {base.thread_id[:60]}, whose file is not "
                "beside it. Read it in the folder where Codex saved both."
            )
            return [LogChat(events[0][0], [], problem=problem)]
        # The other file's own row trains these answers.
        _replay(Run(), start, chats, {})
        chats = [LogChat(0, [], responses.messages, chats[-1].context + chats[-1].messages)]
    _replay(run, events, chats, fields)
    prompt = session.base_instructions
    text = prompt.text if isinstance(prompt, _Instructions) else prompt
    for chat in chats:
        chat.line, chat.fields = chat.line or events[0][0], fields
        chat.context = [{"role": "system", "content": text}] * bool(text) + chat.context
        chat.is_side_chain = isinstance(session.source, dict) and "subagent" in session.source
    return chats


def _start(run: Run, base: _Base, depth: int = 0) -> list[tuple[int, Json]] | None:
    """Return the events that a session goes on from, or None if any is missing."""
    if base.thread_id not in run.beside or depth > _MOST_ANCESTORS:
        return None
    events: list[tuple[int, Json]] = []
    for at, data in enumerate(run.beside[base.thread_id][0].splitlines()):
        logged = msgspec.json.decode(data, type=Json)
        earlier = None if at else _session(logged).history_base
        if earlier and not (events := _start(run, earlier, depth + 1) or []):
            return None
        events.append((0, logged))
        if logged.get("ordinal", at) == base.end_ordinal_exclusive - 1:
            return events
    return None


def _replay(run: Run, events: list[tuple[int, Json]], chats: list[LogChat], fields: Json) -> None:
    for line, logged in events:
        run.line = line
        event, chat = convert(logged, _Event), chats[-1]
        payload = logged if event.payload is None else event.payload
        kind = str(payload.get("type") or "")
        is_item = event.type == "response_item" or (event.payload is None and event.type)
        if is_item and kind not in _NOT_MESSAGES:
            is_summary = event.metadata and event.metadata.get("compaction_output")
            chat.messages += map(_as_summary, _items(payload)) if is_summary else _items(payload)
            chat.line = chat.line or line
            continue
        if event.type == "inter_agent_communication":
            chat.messages.append(_from_agent(convert(payload, _FromAgent)))
            continue
        run.count(event.type or event.record_type, kind if event.payload else None)
        if event.type == "turn_context":
            fields["model"] = payload.get("model")
        elif event.type == "compacted":
            context = _after_compaction(convert(payload, _Compaction), chat)
            chats.append(LogChat(line, [], responses.messages, context))
        elif kind == "thread_rolled_back":
            _roll_back(run, chats, convert(payload, _Rollback).num_turns)
        elif not is_item and event.type not in _NOT_SHOWN:
            chat.messages.append(unknown("an event", event.type))


def _items(payload: Json) -> list[Json]:
    """Remove Codex's own keys from an item, and the parts that hold nothing readable."""
    item = {k: v for k, v in payload.items() if not k.startswith(("internal_", "metadata"))}
    if item.get("type") in _ENCRYPTED_SUMMARIES:
        return [Gap("an encrypted summary of the chat so far")]
    if item.get("type") == "agent_message":
        # Another agent wrote it, so for this one it is input.
        item = {"role": "user", "content": item.get("content")}
    elif item.get("role") == "assistant" and (text := _text(item)).startswith('{"'):
        with suppress(msgspec.DecodeError):
            return [_from_agent(msgspec.json.decode(text, type=_FromAgent))]
    if not isinstance(content := item.get("content"), list):
        return [item]
    kinds = [part.get("type") if isinstance(part, dict) else None for part in content]
    item["content"] = [part for part in content if not _is_blank(part)]
    is_encrypted = "encrypted_content" in kinds and item.get("role") == "user"
    return [item, Gap("another agent's encrypted message")] if is_encrypted else [item]


def _from_agent(message: _FromAgent) -> Json:
    if message.encrypted_content:
        return Gap("another agent's encrypted message")
    return {"role": "user", "content": message.content}


def _is_blank(part: object) -> bool:
    if not isinstance(part, dict):
        return False
    if part.get("type") == "input_image":
        return not (part.get("image_url") or part.get("file_id"))
    return part.get("type") == "encrypted_content"


def _as_summary(item: Json) -> Json:
    return {**item, MISSING: "the request for a summary, which Codex does not log"}


def _after_compaction(compaction: _Compaction, before: LogChat) -> list[Json]:
    # Early versions do not mark the model's summary, but the event's message ends with it.
    for last in before.messages[-1:]:
        text = _text(last).strip().lower() if last.get("role") == "assistant" else ""
        if text and compaction.message.rstrip().lower().endswith(text):
            before.messages[-1] = _as_summary(last)
    if (history := compaction.replacement_history) is not None:
        shown = (item for item in history if item.get("type") not in _NOT_MESSAGES)
        return [own for item in shown for own in _items(item)]
    # Early versions logged only the summary, which followed the user's messages.
    asked = [item for item in before.context + before.messages if item.get("role") == "user"]
    return [*asked, {"role": "user", "content": compaction.message}]


def _roll_back(run: Run, chats: list[LogChat], turns: int) -> None:
    """Remove the last turns. If a compaction was part of one, it is undone too."""
    while turns > 0:
        if len(chats) > 1 and not chats[-1].messages:
            chats.pop()
        elif items := chats[-1].messages or chats[-1].context:
            item = items.pop()
            turns -= item.get("role") == "user" and not any(map(_CONTEXT.match, _texts(item)))
            run.count("rolled back")
        else:
            return


def _texts(item: Json) -> list[str]:
    content = item.get("content")
    parts = content if isinstance(content, list) else [content]
    return [str(part.get("text") or "" if isinstance(part, dict) else part) for part in parts]


def _text(item: Json) -> str:
    return "".join(_texts(item))


FORMAT = LogFormat("codex", "Codex", True, _fits, _read, inherits=True, companions=_companions)
