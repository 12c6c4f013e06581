"""A conversation in ChatGPT's export: a tree of messages, of which `current_node` ends the kept."""

from typing import Any

from msgspec import Struct, field

from tokenmill._input.logs.run import (
    Gap,
    Json,
    LogChat,
    LogFormat,
    Run,
    answer_of,
    branch_to,
    content_of,
    ended,
    result_of,
    text_part,
    unknown,
)
from tokenmill._input.shapes.apis import anthropic
from tokenmill._input.shapes.apis.builder import as_arguments
from tokenmill._input.shapes.columns import column_value

# Each type of content has its text under these keys.
_TEXT_KEYS = {
    **dict.fromkeys(("text", "multimodal_text"), ("parts",)),
    **dict.fromkeys(("code", "execution_output", "system_error"), ("text",)),
    **dict.fromkeys(("tether_quote", "sonic_webpage"), ("text",)),
    "tether_browsing_display": ("result",),
    "thoughts": ("thoughts", "parts"),
    "user_editable_context": ("user_profile", "user_instructions"),
    "model_editable_context": ("model_set_context",),
}


class _Author(Struct):
    role: str


class _Message(Struct):
    author: _Author
    content: Json
    id: str | None = None
    recipient: str | None = None
    status: str | None = None
    weight: Any = None
    metadata: Json = field(default_factory=dict)


class _Node(Struct):
    parent: str | None = None
    message: _Message | None = None


class _Conversation(Struct):
    mapping: dict[str, _Node]
    current_node: str | None = None


def _fits(log: Json) -> bool:
    return isinstance(log.get("mapping"), dict) and "current_node" in log


def _read(run: Run) -> None:
    conversation = run.whole(_Conversation, but=("mapping",))
    nodes = conversation.mapping
    branch = branch_to(conversation.current_node, {key: node.parent for key, node in nodes.items()})
    for key in nodes.keys() - {*branch}:
        if nodes[key].message:
            run.count("abandoned")
    # Anthropic's reader joins an answer's reasoning, text and calls, which are separate here.
    chat = LogChat(1, [], anthropic.messages)
    if branch and nodes[branch[0]].parent:
        chat.messages.append(Gap("the start of the chat, which is not in the export"))
    open_call = None
    for key in branch:
        if not (message := nodes[key].message):
            continue
        role, kind = message.author.role, str(message.content.get("content_type"))
        # A recap only tells the user how long the model thought.
        if message.weight == 0 or kind == "reasoning_recap":
            run.count(role, kind)
        elif (parts := _parts(message.content, kind)) is None:
            chat.messages.append(unknown("a message", kind))
        elif role == "assistant" and kind != "model_editable_context":
            chat.messages += _answer(message, kind, parts, key)
            open_call = key if message.recipient not in (None, "all") else None
            run.fields["model"] = message.metadata.get("model_slug")
        else:
            chat.messages += _input(message, kind, parts, open_call)
    run.chats.append(chat)


def _parts(content: Json, kind: str) -> list[Json] | None:
    """Return None if the content, or a part of it, is of a type that we do not know."""
    if kind not in _TEXT_KEYS:
        return None
    values: list[Any] = []
    for value in map(content.get, _TEXT_KEYS[kind]):
        values += value if isinstance(value, list) else [value]
    parts = []
    for value in filter(None, values):
        if isinstance(value, str):
            parts.append(text_part(value))
        elif not isinstance(value, dict):
            return None
        elif value.get("content_type") == "image_asset_pointer":
            parts.append({"type": "image", "image": value.get("asset_pointer")})
        elif kind == "thoughts" or value.get("content_type") == "audio_transcription":
            parts.append(text_part(value.get("content") or value.get("text") or ""))
        else:
            return None
    return parts


def _answer(message: _Message, kind: str, parts: list[Json], key: str) -> list[Json]:
    text = "\n\n".join(str(part["text"]) for part in parts if "text" in part)
    if kind == "thoughts":
        block: Json = {"type": "thinking", "thinking": text}
    elif message.recipient not in (None, "all"):
        block = {"type": "tool_use", "id": key, "name": message.recipient}
        block["input"] = as_arguments(text)
    elif text:
        block = text_part(text)
    else:
        return []
    stop = column_value(message.metadata, "finish_details.type")
    if message.status not in (None, "finished_successfully"):
        stop = message.status
    answer = ended(answer_of([block], None, []), stop)
    has_image = any("image" in part for part in parts)
    return [Gap("an image that the model made"), answer] if has_image else [answer]


def _input(message: _Message, kind: str, parts: list[Json], call_id: str | None) -> list[Json]:
    role = message.author.role
    if role == "tool" and call_id:
        lost = Gap("a tool's result, which the export leaves out")
        return [result_of(call_id, content_of(parts)) if parts else lost]
    if kind.endswith("_editable_context"):
        role, parts = "system", [text_part("\n\n".join(p["text"] for p in parts))] * bool(parts)
    said = {"role": "system" if role == "system" else "user", "content": content_of(parts)}
    attached = message.metadata.get("attachments") or ()
    if any(not str(column_value(file, "mime_type")).startswith("image/") for file in attached):
        return [said, Gap("an attached file, which the export leaves out")]
    return [said] if parts else []


FORMAT = LogFormat("chatgpt", "ChatGPT", False, _fits, _read, inherits=True)
