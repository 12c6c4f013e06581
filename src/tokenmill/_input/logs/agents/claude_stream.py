"""What `claude -p --output-format stream-json` prints: each message in Anthropic's form."""

from msgspec import Struct

from tokenmill._input.logs.run import Gap, Json, LogChat, LogFormat, Run, ended, unknown
from tokenmill._input.shapes.apis import anthropic
from tokenmill._input.shapes.apis.aside import MISSING

# The model sees none of these. `stream_event` repeats an answer in pieces.
_NOT_MESSAGES = (
    *("system", "result", "stream_event", "rate_limit_event", "tool_progress", "auth_status"),
    *("tool_use_summary", "prompt_suggestion", "control_request", "control_response", "keep_alive"),
)


class _Message(Struct):
    id: str | None = None
    model: str | None = None
    content: str | list[Json] = ""
    stop_reason: object = None


class _Event(Struct):
    type: str | None = None
    subtype: str | None = None
    session_id: str | None = None
    parent_tool_use_id: str | None = None
    message: _Message | str | None = None
    error: object = None


def _fits(event: Json) -> bool:
    if event.get("type") == "system":
        return event.get("subtype") == "init" and "session_id" in event
    is_message = event.get("type") in ("user", "assistant") and "message" in event
    return is_message and event.keys() >= {"session_id", "parent_tool_use_id"}


def _read(run: Run) -> None:
    # A subagent's chat is known by the call that started it.
    chats: dict[str | None, LogChat] = {}
    # Each block of an answer is an event, and a result may come between two of them.
    answers: dict[str, Json] = {}
    fields: Json = {}
    for line, event in run.each(_Event):
        if event.session_id not in (None, fields.get("session_id")):
            chats, fields = {}, {"session_id": event.session_id}
        chain, message = event.parent_tool_use_id, event.message
        if event.type in _NOT_MESSAGES:
            run.count(event.type, event.subtype)
            if event.subtype == "compact_boundary":
                chats.pop(chain, None)
            elif event.type == "result":
                fields |= {"result": event.subtype}
            continue
        if chain not in chats:
            chats[chain] = LogChat(line, [], anthropic.messages, [], None, bool(chain), 0, fields)
            run.chats.append(chats[chain])
        messages = chats[chain].messages
        if not isinstance(message, _Message) or event.type not in ("user", "assistant"):
            messages.append(unknown("an event", event.type))
        elif event.type == "user":
            messages.append({"role": "user", "content": message.content})
        elif message.model == "<synthetic>" or event.error:
            run.count(event.type, "synthetic")
        else:
            fields.setdefault("model", message.model)
            _add_answer(messages, answers, message, str(message.id or line))


def _add_answer(messages: list[Json], answers: dict[str, Json], piece: _Message, key: str) -> None:
    if key not in answers:
        answers[key] = {"role": "assistant", "content": []}
        if not messages:
            answers[key][MISSING] = "the user's prompt, which the stream leaves out"
        elif messages[-1].get("role") == "assistant":
            messages.append(Gap("a later prompt, which the stream leaves out"))
        messages.append(answers[key])
    answers[key]["content"] += [piece.content] if isinstance(piece.content, str) else piece.content
    answers[key] |= ended({}, piece.stop_reason)


FORMAT = LogFormat("claude_stream", "Claude Code", True, _fits, _read, inherits=True)
