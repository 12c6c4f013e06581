"""Records as the rows that other tools read: OpenAI's fine-tuning form, and TRL's for pairs."""

import base64
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from tokenmill._base.chat import (
    UNTRAINED_PARTS,
    Chat,
    Continuation,
    Message,
    Pair,
    Rated,
    Record,
    Text,
    chats_of,
)
from tokenmill._base.errors import RowError
from tokenmill._base.json_text import json_bytes

Json = dict[str, Any]
# Given an image's path, URL or bytes, this returns the file's content.
ReadImage = Callable[[str | bytes], bytes]

COLUMNS = (
    *("messages", "text", "prompt", "chosen", "rejected", "margin", "completion", "label"),
    *("tools", "chat_template_kwargs"),
)
# These keys say why an answer is bad. By now that is decided, and its weight says so.
_JUDGED_KEYS = frozenset(["missing_context", "finish_reason", "stop_reason"])
_IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def row_of(record: Record, read_image: ReadImage) -> Json:
    if isinstance(record, Text):
        return {"text": record.text}
    first, *others = chats_of(record)
    if isinstance(record, Pair) and isinstance(record.chosen, Continuation):
        texts = ("".join(str(m.content) for m in side.messages) for side in (first, *others))
        row: Json = dict(zip(("chosen", "rejected"), texts, strict=True))
    elif isinstance(record, Pair | Rated):
        *prompt, answer = _messages(first, read_image, weighted=False)
        if isinstance(record, Rated):
            row = {"prompt": prompt, "completion": [answer], "label": record.is_good}
        else:
            rejected = _messages(others[0], read_image, weighted=False)[-1:]
            row = {"prompt": prompt, "chosen": [answer], "rejected": rejected}
    else:
        row = {"messages": _messages(first, read_image, weighted=True)}
    if isinstance(record, Pair) and record.margin is not None:
        row["margin"] = record.margin
    if first.tools:
        row["tools"] = first.tools
    if first.template_args:
        row["chat_template_kwargs"] = first.template_args
    return row


def is_partly_trained(answer: Message) -> bool:
    mask = answer.mask
    return bool(mask and answer.train and (mask.text or mask.calls or mask.reasoning))


def _messages(chat: Chat, read_image: ReadImage, *, weighted: bool) -> list[Json]:
    messages: list[Json] = []
    unanswered: deque[str] = deque()
    for number, message in enumerate(chat.messages):
        content = message.content
        if type(content) is tuple:
            content = _parts(message, read_image)  # type: ignore[assignment]
        written: Json = {"role": message.role, "content": content}
        messages.append(written)
        if extra := message.extra:
            written |= {key: value for key, value in extra.items() if key not in _JUDGED_KEYS}
        if message.role == "tool":
            _link(written, unanswered)
        elif message.role == "assistant":
            if message.reasoning is not None:
                written["reasoning_content"] = message.reasoning
            if message.tool_calls:
                written["tool_calls"] = _calls(message, number)
                unanswered = deque(call["id"] for call in written["tool_calls"])
            if weighted and (message.mask or not message.train):
                written |= _weight(message)
    return messages


def _weight(answer: Message) -> Json:
    """The form trains an answer whole or not at all. Only tokenmill reads the parts' key."""
    if (mask := answer.mask) and is_partly_trained(answer):
        parts = {"text": mask.text, "calls": mask.calls, "reasoning": mask.reasoning}
        return {"weight": 0, UNTRAINED_PARTS: parts}
    return {} if answer.train else {"weight": 0}


def _calls(answer: Message, number: int) -> list[Json]:
    """The form needs an id for every call."""
    return [
        {
            "id": call.id or f"call_{number}_{at}",
            "type": "function",
            "function": {"name": call.name, "arguments": _as_text(call.arguments)},
        }
        for at, call in enumerate(answer.tool_calls)
    ]


def _as_text(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json_bytes(arguments).decode()


def _link(result: Json, unanswered: deque[str]) -> None:
    """The results are in the order of their calls by now."""
    own: Any = result.get("tool_call_id")
    if own is None and unanswered:
        result["tool_call_id"] = unanswered.popleft()
    elif own in unanswered:
        unanswered.remove(own)


def _parts(message: Message, read_image: ReadImage) -> list[Json]:
    parts: list[Json] = [{"type": "text", "text": text} for text in message.texts()]
    images: Iterable[tuple[int, str | bytes | None]] = reversed(message.images)
    for at, source in images:
        parts.insert(at, {"type": "image_url", "image_url": {"url": _url(source, read_image)}})
    return parts


def _url(source: str | bytes | None, read_image: ReadImage) -> str:
    """A file is put into the row, since its path would mean nothing where the row is going."""
    if source is None:
        raise RowError("an image has no file", "Give its path, or use --no-images.")
    if isinstance(source, str) and source.startswith(("http://", "https://", "data:")):
        return source
    content = read_image(source)
    for start, kind in _IMAGE_TYPES.items():
        if content.startswith(start):
            return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    raise RowError("an image is not PNG, JPEG, GIF or WebP", "Convert it, or use --no-images.")
