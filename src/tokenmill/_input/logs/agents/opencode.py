"""What `opencode export` prints: a session's messages, each with its typed parts."""

from typing import Any

from msgspec import Struct, field

from tokenmill._input.logs.run import (
    Gap,
    Json,
    LogChat,
    LogFormat,
    Run,
    answer_of,
    call_of,
    content_of,
    ended,
    result_of,
    text_part,
    unknown,
)

# OpenCode keeps these for itself. A subtask is also logged as a call.
_NOT_SHOWN = ("step-start", "step-finish", "snapshot", "patch", "agent", "retry", "subtask")
# The text of such a file is in a part of its own.
_READ_AS_TEXT = ("text/plain", "application/x-directory")


class _File(Struct):
    mime: str = ""
    url: str = ""


class _State(Struct):
    status: str | None = None
    input: Any = None
    output: str | None = None
    error: str | None = None
    attachments: list[_File] | None = None


class _Part(_File, kw_only=True):
    type: str
    text: str = ""
    ignored: bool | None = None
    tool: str | None = None
    call_id: str | None = field(default=None, name="callID")
    state: _State = field(default_factory=_State)
    tail_start_id: str | None = None


class _Info(Struct):
    role: str
    id: str | None = None
    model: str | None = field(default=None, name="modelID")
    # This is true for the answer that sums the chat up. A user's message has an object here.
    summary: Any = None
    error: Any = None
    finish: str | None = None


class _Message(Struct):
    info: _Info
    parts: list[_Part] = []


class _Revert(Struct):
    message_id: str | None = field(default=None, name="messageID")


class _Session(Struct):
    parent_id: str | None = field(default=None, name="parentID")
    revert: _Revert | None = None


class _Export(Struct):
    info: _Session
    messages: list[_Message]


def _fits(log: Json) -> bool:
    messages = log.get("messages")
    first = messages[0] if isinstance(messages, list) and messages else None
    return "info" in log and isinstance(first, dict) and first.keys() >= {"info", "parts"}


def _read(run: Run) -> None:
    export = run.whole(_Export, but=("messages",))
    is_side_chain, revert = bool(export.info.parent_id), export.info.revert
    run.chats.append(LogChat(1, [], is_side_chain=is_side_chain))
    shown: dict[str | None, list[Json]] = {}
    tail_start = None
    for at, message in enumerate(export.messages):
        info = message.info
        if revert and info.id == revert.message_id:
            run.events["reverted"] += len(export.messages) - at
            break
        if compactions := [part for part in message.parts if part.type == "compaction"]:
            run.count("compaction")
            tail_start = compactions[0].tail_start_id
        elif info.summary is True and not info.error:
            summary = "".join(part.text for part in message.parts if part.type == "text")
            kept = list(shown)[list(shown).index(tail_start) :] if tail_start in shown else []
            context = [{"role": "user", "content": summary}, *(m for k in kept for m in shown[k])]
            run.chats.append(LogChat(len(run.chats) + 1, [], None, context, None, is_side_chain))
        elif info.error and not _was_stopped_midway(message):
            # OpenCode leaves these out of every later request.
            run.count("error")
        else:
            run.fields |= {"model": info.model} if info.model else {}
            shown[info.id or str(at)] = own = _messages(run, message)
            run.chats[-1].messages += own


def _was_stopped_midway(message: _Message) -> bool:
    error = message.info.error
    is_abort = isinstance(error, dict) and error.get("name") == "MessageAbortedError"
    return is_abort and any(part.type in ("text", "tool") for part in message.parts)


def _messages(run: Run, message: _Message) -> list[Json]:
    steps: list[list[_Part]] = [[]]
    gaps: list[Json] = []
    for part in message.parts:
        if part.type in _NOT_SHOWN or part.ignored or part.mime in _READ_AS_TEXT:
            run.count(part.type)
            if part.type == "step-start":
                steps.append([])
        elif part.type in ("text", "reasoning", "tool") or part.mime.startswith("image/"):
            steps[-1].append(part)
        else:
            gaps.append(unknown("a part", part.mime or part.type))
    info, messages = message.info, list(gaps)
    steps = list(filter(None, steps))
    for parts in steps:
        content = content_of([_said(part) for part in parts if part.type in ("text", "file")])
        if info.role != "assistant":
            messages.append({"role": info.role, "content": content})
            continue
        reasoning = "\n".join(part.text for part in parts if part.type == "reasoning" and part.text)
        used = [part for part in parts if part.type == "tool"]
        calls = [call_of(part.call_id, part.tool, part.state.input) for part in used]
        stop = "aborted" if info.error else None if info.finish == "unknown" else info.finish
        messages.append(ended(answer_of(content, reasoning, calls), parts is steps[-1] and stop))
        messages += map(_result, used)
    return messages


def _said(part: _Part) -> Json:
    return text_part(part.text) if part.type == "text" else {"type": "image", "image": part.url}


def _result(part: _Part) -> Json:
    state = part.state
    if state.status == "error":
        return result_of(part.call_id, state.error or "", is_error=True)
    if state.status != "completed":
        return Gap("the result of a call that never finished")
    files = state.attachments or []
    if other := next((file for file in files if not file.mime.startswith("image/")), None):
        return unknown("a file", other.mime)
    images = ({"type": "image", "image": file.url} for file in files)
    return result_of(part.call_id, content_of([text_part(state.output or ""), *images]))


FORMAT = LogFormat("opencode", "OpenCode", False, _fits, _read, inherits=True)
