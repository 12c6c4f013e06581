"""Codex's rollout file. Its `response_item` events are the items of OpenAI's Responses API.

The history is replayed as Codex does when it resumes: a `compacted` event replaces it, and a
`thread_rolled_back` event removes the last turns.
"""

from typing import Any

from msgspec import Struct, convert

from tokenmill._input.logs.run import Json, LogChat, LogFormat, Run
from tokenmill._input.shapes.apis import responses

_EVENTS = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
# These are Codex's own records, and its encrypted summary, which no other model can read.
_NOT_MESSAGES = ("ghost_snapshot", "compaction", "compaction_summary", "other")
# Codex writes these as user messages, but they start no turn.
_CONTEXT_OPENINGS = (
    *("<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<skill>"),
    *("<turn_aborted>", "<user_shell_command>", "<subagent_notification>"),
)


class _Event(Struct):
    type: str | None = None
    payload: Json | None = None
    record_type: str | None = None


class _Instructions(Struct):
    text: str = ""


class _Session(Struct):
    base_instructions: _Instructions | str | None = None
    source: Any = None


class _Compaction(Struct):
    message: str = ""
    replacement_history: list[Json] | None = None


class _Rollback(Struct):
    num_turns: int


def _fits(event: Json) -> bool:
    if event.get("type") in _EVENTS:
        return "timestamp" in event and isinstance(event.get("payload"), dict)
    # Early versions wrote bare items, with these between them.
    return event == {"record_type": "state"}


def _read(run: Run) -> None:
    session: _Session | None = None
    chats = [LogChat(0, [], responses.messages)]
    for (line, event), (_, logged) in zip(run.each(_Event), run.logged, strict=True):
        payload, chat = logged if event.payload is None else event.payload, chats[-1]
        kind = str(payload.get("type") or "")
        is_item = event.type == "response_item" or (event.payload is None and event.type)
        if is_item and kind not in _NOT_MESSAGES:
            chat.line = chat.line or line
            chat.messages.append(_item(payload))
            continue
        run.count(event.type or event.record_type, kind if event.payload else None)
        # A session that was forked repeats its parent's `session_meta` after its own.
        if session is None and (event.type == "session_meta" or "instructions" in logged):
            session = convert(payload, _Session)
            run.fields |= {k: v for k, v in payload.items() if k != "base_instructions"}
        elif event.type == "turn_context":
            run.fields["model"] = payload.get("model")
        elif event.type == "compacted":
            context = _after_compaction(convert(payload, _Compaction), chat)
            chats.append(LogChat(line, [], responses.messages, context))
        elif kind == "thread_rolled_back":
            _roll_back(run, chats, convert(payload, _Rollback).num_turns)
    session = session or _Session()
    prompt = session.base_instructions
    text = prompt.text if isinstance(prompt, _Instructions) else prompt
    for chat in chats:
        chat.line = chat.line or 1
        chat.context = [{"role": "system", "content": text}] * bool(text) + chat.context
        chat.is_side_chain = isinstance(session.source, dict) and "subagent" in session.source
    run.chats += chats


def _item(payload: Json) -> Json:
    """Remove Codex's own keys from an item, and the parts that hold nothing readable."""
    item = {k: v for k, v in payload.items() if not k.startswith(("internal_", "metadata"))}
    if item.get("type") == "agent_message":
        # Another agent wrote it, so for this one it is input.
        item = {"role": "user", "content": item.get("content")}
    if isinstance(content := item.get("content"), list):
        item["content"] = [part for part in content if not _is_blank(part)]
    return item


def _is_blank(part: object) -> bool:
    if not isinstance(part, dict):
        return False
    if part.get("type") == "input_image":
        return not (part.get("image_url") or part.get("file_id"))
    return part.get("type") == "encrypted_content"


def _after_compaction(compaction: _Compaction, before: LogChat) -> list[Json]:
    if (history := compaction.replacement_history) is not None:
        return [_item(item) for item in history if item.get("type") not in _NOT_MESSAGES]
    # Early versions logged only the summary, which followed the user's messages.
    asked = [item for item in before.context + before.messages if item.get("role") == "user"]
    return [*asked, {"role": "user", "content": compaction.message}]


def _roll_back(run: Run, chats: list[LogChat], turns: int) -> None:
    """Removes the last turns. If a compaction was part of one, it is undone too."""
    while turns > 0:
        if chats[-1].messages:
            turns -= _starts_a_turn(chats[-1].messages.pop())
            run.count("rolled back")
        elif len(chats) > 1:
            chats.pop()
        else:
            return


def _starts_a_turn(item: Json) -> bool:
    content = item.get("content")
    first = content[0] if isinstance(content, list) and content else content
    text = first.get("text") if isinstance(first, dict) else first
    return item.get("role") == "user" and not str(text).lstrip().startswith(_CONTEXT_OPENINGS)


FORMAT = LogFormat("codex", "Codex", True, _fits, _read, inherits=True)
