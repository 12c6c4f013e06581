"""pi's session file: a header, and then a tree of entries. The last entry ends the kept branch."""

from itertools import pairwise
from typing import Any

from msgspec import Struct, convert

from tokenmill._input.logs.run import (
    Gap,
    Json,
    LogChat,
    LogFormat,
    Run,
    answer_of,
    branch_to,
    call_of,
    content_of,
    ended,
    result_of,
    text_part,
    unknown,
)

_NOT_MESSAGES = (
    "model_change",
    "thinking_level_change",
    "custom",
    "label",
    "session_info",
    "usage",
)
_Content = str | list[Json] | None


class _Message(Struct, rename="camel"):
    role: str
    content: _Content = None
    model: str | None = None
    stop_reason: str | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    # A command that the user ran has these three.
    command: str = ""
    output: str = ""
    exclude_from_context: bool | None = None
    # A system message has these two.
    sections: dict[str, str | None] | None = None
    tools_added: list[Json] | None = None


class _Entry(Struct, rename="camel"):
    type: str | None = None
    id: str | None = None
    parent_id: str | None = None
    message: _Message | None = None
    content: _Content = None
    summary: str | None = None
    system_message: _Message | None = None
    first_kept_entry_id: str | None = None
    # Version 1 has no ids, and counts from the header.
    first_kept_entry_index: int | None = None


def _fits(entry: Json) -> bool:
    return entry.get("type") == "session" and entry.keys() >= {"id", "timestamp", "cwd"}


def _read(run: Run) -> None:
    starts = [at for at, (_, logged) in enumerate(run.logged) if not at or _fits(logged)]
    for start, end in pairwise([*starts, len(run.logged)]):
        run.count("session")
        _read_session(run, run.logged[start][1], run.logged[start + 1 : end])


def _read_session(run: Run, header: Json, logged: list[tuple[int, Json]]) -> None:
    entries: dict[str, tuple[int, _Entry]] = {}
    last = None
    for line, given in logged:
        run.line = line
        entry = convert(given, _Entry)
        if entry.id is None:
            entry.id, entry.parent_id = f"line {line}", last
        entries[last := entry.id] = line, entry
    branch = branch_to(last, {key: entry.parent_id for key, (_, entry) in entries.items()})
    run.events.update(["abandoned"] * (len(entries) - len(branch)))
    fields = {key: value for key, value in header.items() if key != "type"}
    chat = LogChat(entries[branch[0]][0] if branch else run.line, [], fields=fields)
    if branch and entries[branch[0]][1].parent_id:
        chat.messages.append(Gap("the start of the chat, which is not in the log"))
    # This has the messages of each entry on the branch so far.
    shown: dict[str, list[Json]] = {}
    tools: dict[Any, Json] = {}
    run.chats.append(chat)
    for key in branch:
        line, entry = entries[key]
        if entry.type == "compaction":
            run.count(entry.type)
            chat = LogChat(
                line, [], None, _after_compaction(entry, shown, list(entries)), fields=fields
            )
            run.chats.append(chat)
            shown[key] = []
        else:
            shown[key] = _messages(run, entry)
            chat.messages += shown[key]
        for message in filter(None, (entry.message, entry.system_message)):
            tools |= {str(tool.get("name")): tool for tool in message.tools_added or ()}
            fields |= {"model": message.model} if message.model else {}
        chat.tools = list(tools.values()) or None


def _after_compaction(entry: _Entry, shown: dict[str, list[Json]], order: list[str]) -> list[Json]:
    first, index = entry.first_kept_entry_id, entry.first_kept_entry_index or 0
    if first is None and 0 < index <= len(order):
        first = order[index - 1]
    keys = list(shown)
    start = keys.index(first) if first in shown else len(keys)
    system = [m for key in keys[:start] for m in shown[key] if m.get("role") == "system"]
    return [*system, _summary(entry), *(message for key in keys[start:] for message in shown[key])]


def _summary(entry: _Entry) -> Json:
    return {"role": "user", "content": f"<summary>\n{entry.summary}\n</summary>"}


def _messages(run: Run, entry: _Entry) -> list[Json]:
    message = entry.message
    if entry.type in _NOT_MESSAGES or (message and message.exclude_from_context):
        run.count(entry.type)
        return []
    if entry.type == "branch_summary":
        return [_summary(entry)]
    if entry.type == "custom_message":
        return [{"role": "user", "content": _content(entry.content)}]
    if entry.type != "message" or not message:
        run.count(entry.type)
        return [unknown("an entry", entry.type)]
    match message.role:
        case "assistant" if message.stop_reason in ("error", "aborted"):
            # pi leaves these out of every later request.
            run.count(message.role, message.stop_reason)
            return []
        case "assistant":
            return [ended(_answer(message.content), message.stop_reason)]
        case "toolResult":
            return [result_of(message.tool_call_id, _content(message.content), message.is_error)]
        case "user" | "custom" | "hookMessage":
            return [{"role": "user", "content": _content(message.content)}]
        case "bashExecution":
            return [{"role": "user", "content": f"$ {message.command}\n{message.output}"}]
        case "system":
            texts = filter(None, [_content(message.content), *(message.sections or {}).values()])
            text = "\n\n".join(text for text in texts if isinstance(text, str))
            return [{"role": "system", "content": text}] if text else []
    return [unknown("a message", message.role)]


def _answer(content: _Content) -> Json:
    parts, thoughts, calls = [], [], []
    for part in content if isinstance(content, list) else [text_part(content or "")]:
        if part.get("type") == "toolCall":
            calls.append(call_of(part.get("id"), part.get("name"), part.get("arguments")))
        elif part.get("type") != "thinking":
            parts.append(part)
        elif part.get("thinking") and not part.get("redacted"):
            thoughts.append(str(part["thinking"]))
    return answer_of(_content(parts), "\n".join(thoughts), calls)


def _content(content: _Content) -> str | list[Json]:
    return content_of(list(map(_part, content))) if isinstance(content, list) else content or ""


def _part(part: Json) -> Json:
    if part.get("type") == "image":
        return {"type": "image", "image": f"data:{part.get('mimeType')};base64,{part.get('data')}"}
    return part


FORMAT = LogFormat("pi", "pi", True, _fits, _read, inherits=True, skips_broken_lines=True)
