"""Gemini CLI's session: one object with its messages, or lines that add, rewind and patch them."""

import re
from typing import Any

from msgspec import Struct, convert, field

from tokenmill._input.logs.run import Gap, Json, LogChat, LogFormat, Run, unknown
from tokenmill._input.shapes.apis import gemini

_NOTICES = ("info", "error", "warning")
# Gemini CLI logs its own commands, such as /help, as the user's messages.
_COMMAND = re.compile(r"\s*/[a-z][\w:-]*(\s|$)")


class _Thought(Struct):
    subject: str = ""
    description: str = ""


class _Call(Struct):
    name: str
    id: str | None = None
    args: Any = None
    result: Any = None


class _Message(Struct, rename="camel"):
    type: str
    id: str | None = None
    content: Any = None
    model: str | None = None
    thoughts: list[_Thought | str] | None = None
    tool_calls: list[_Call] | None = None


class _Patch(Struct, rename="camel"):
    remove_ids: list[str] = []


class _Record(Struct):
    rewind_to: str | None = field(default=None, name="$rewindTo")
    update: Json | None = field(default=None, name="$set")
    patch: _Patch | None = field(default=None, name="$patch")


def _fits(record: Json) -> bool:
    return record.keys() >= {"sessionId", "projectHash"}


def _read(run: Run) -> None:
    # Each context maps the id of a message to its line and its latest version.
    contexts: list[tuple[Json, dict[str, tuple[int, _Message]]]] = [({}, {})]
    for (line, record), (_, logged) in zip(run.each(_Record), run.logged, strict=True):
        fields, messages = contexts[-1]
        if _fits(logged) and fields.get("sessionId") not in (None, logged["sessionId"]):
            contexts.append(({}, {}))
            fields, messages = contexts[-1]
        if record.rewind_to is not None:
            ids = list(messages)
            for key in ids[ids.index(record.rewind_to) if record.rewind_to in messages else 0 :]:
                del messages[key]
                run.count("rewound")
        elif record.patch:
            # A patch shortens old results for later requests. The model saw them whole.
            run.count("patch")
            if removed := {*record.patch.remove_ids} & messages.keys():
                contexts.append((fields, {k: v for k, v in messages.items() if k not in removed}))
        elif (about := record.update or (logged if _fits(logged) else None)) is not None:
            fields |= {key: value for key, value in about.items() if key != "messages"}
            if "messages" in about:
                listed = enumerate(convert(about["messages"], list[_Message]))
                contexts.append((fields, {m.id or f"{line} {at}": (line, m) for at, m in listed}))
        else:
            message = convert(logged, _Message)
            messages[message.id or str(line)] = line, message
    _add_chats(run, contexts)


def _add_chats(run: Run, contexts: list[tuple[Json, dict[str, tuple[int, _Message]]]]) -> None:
    seen: set[tuple[str, str]] = set()
    for fields, messages in contexts:
        session, is_side_chain = str(fields.get("sessionId")), fields.get("kind") == "subagent"
        chat = LogChat(0, [], gemini.messages, [], None, is_side_chain, 0, dict(fields))
        answered: set[object] = set()
        asked = (_parts(m.content) for _, m in messages.values() if m.type == "user")
        apart: set[object] = {_id_in(part, "functionResponse") for parts in asked for part in parts}
        for key, (line, message) in messages.items():
            own = _messages(run, message, answered, apart)
            if (session, key) in seen:
                own = [m if type(m) is Gap else {**m, "weight": 0} for m in own]
            else:
                chat.line = chat.line or line
            seen.add((session, key))
            chat.messages += own
            chat.fields |= {"model": message.model} if message.model else {}
        if chat.line:
            run.chats.append(chat)


def _messages(run: Run, message: _Message, answered: set[object], apart: set[object]) -> list[Json]:
    """`answered` gathers the calls whose results are given. Those in `apart` have a message."""
    parts = _parts(message.content)
    is_command = len(parts) == 1 and _COMMAND.match(str(parts[0].get("text")))
    if message.type in _NOTICES or (message.type == "user" and is_command):
        run.count("command" if message.type == "user" else message.type)
        return []
    if message.type == "user":
        # Recent versions log a result both with its call and as the user's next message.
        new = [part for part in parts if _id_in(part, "functionResponse") not in answered]
        return [{"role": "user", "parts": new}] if new else []
    if message.type != "gemini":
        return [unknown("a message", message.type)]
    has_thoughts = any(part.get("thought") for part in parts)
    thoughts = () if has_thoughts else map(_thought, message.thoughts or ())
    written = {_id_in(part, "functionCall") for part in parts}
    calls = [call for call in message.tool_calls or () if str(call.id) not in written]
    parts = [*thoughts, *parts]
    parts += ({"functionCall": {"id": c.id, "name": c.name, "args": c.args}} for c in calls)
    messages: list[Json] = [{"role": "model", "parts": parts}] if parts else []
    for call in message.tool_calls or ():
        if call.result:
            answered.add(str(call.id))
            messages.append({"role": "user", "parts": _result(call)})
        elif str(call.id) not in apart:
            messages.append(Gap("a call's result, of which the log has only what the user saw"))
    return messages


def _parts(content: Any) -> list[Json]:
    listed = content if isinstance(content, list) else [content]
    return convert([{"text": p} if isinstance(p, str) else p for p in listed if p], list[Json])


def _id_in(part: Json, key: str) -> str | None:
    return str(part[key].get("id")) if isinstance(part.get(key), dict) else None


def _thought(thought: _Thought | str) -> Json:
    if not isinstance(thought, str):
        # The model writes each thought's subject in bold, and Gemini CLI splits it off.
        subject = thought.subject and f"**{thought.subject}**\n\n"
        thought = subject + thought.description
    return {"text": thought, "thought": True}


def _result(call: _Call) -> list[Json]:
    parts = _parts(call.result)
    if any("functionResponse" in part for part in parts):
        return parts
    text = "".join(str(part["text"]) for part in parts if "text" in part)
    result = {"functionResponse": {"id": call.id, "name": call.name, "response": {"output": text}}}
    return [result, *(part for part in parts if "text" not in part)]


FORMAT = LogFormat("gemini_cli", "Gemini CLI", True, _fits, _read)
