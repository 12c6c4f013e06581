"""A list of messages, in OpenAI's, ShareGPT's or a like spelling, to `Message`s."""

import json
from collections.abc import Mapping
from typing import Any, cast, get_args

from tokenmill._base.chat import MAX_MESSAGES, Message, Role, ToolCall
from tokenmill._base.errors import RowError, UsageError, suggest
from tokenmill._config.reading import fold
from tokenmill._input.shapes.messages.images import IMAGE_KEYS, image_in, image_message
from tokenmill._input.shapes.messages.tools import read_calls
from tokenmill._input.shapes.shape import Schema
from tokenmill._input.shapes.unsupported import MEDIA, media_error
from tokenmill._input.shapes.values import (
    as_flag,
    as_json,
    as_list,
    as_object,
    as_text,
    is_empty,
    is_missing,
    quoted,
)

# An assistant's turn whose content is the JSON of its calls.
_CALL = "function_call"
_SPELLINGS = {
    "system": ("system",),
    "developer": ("developer",),
    "user": ("user", "human", "prompter"),
    "assistant": ("assistant", "gpt", "chatgpt", "model", "bot", "ai"),
    "tool": ("tool", "observation", "function", "ipython", "tool_response", "function_response"),
    _CALL: (_CALL, "tool_call"),
}
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_TRAIN_KEYS = ("weight", "loss", "train")
_TEXT_PARTS = ("text", "input_text", "output_text")
_REASONING_PARTS = ("reasoning", "thinking")
_CALL_PARTS = ("tool_call", "tool_use", "function_call")
_PART_TYPES = (*_TEXT_PARTS, *_REASONING_PARTS, *_CALL_PARTS)


def known_roles(given: dict[str, str]) -> dict[str, str]:
    roles = {name: role for role, names in _SPELLINGS.items() for name in names}
    for name, role in given.items():
        if fold(role) not in _SPELLINGS:
            raise UsageError(
                f'--role {name}={role}: no role is "{role}"', suggest(role, _SPELLINGS)
            )
        roles[fold(name)] = fold(role)
    return roles


def check_length(count: int) -> None:
    if count > MAX_MESSAGES:
        raise RowError(
            f"the chat has {count:,} messages, over the limit of {MAX_MESSAGES:,}", "Split it."
        )


def read_messages(value: object, what: str, schema: Schema) -> list[Message]:
    items = value if type(value) is list else as_list(value, what)
    check_length(len(items))
    roles, role_key, content_key = schema.roles, schema.role_key, schema.content_key
    messages: list[Message] = []
    for item in items:
        # Nearly every message is a role and a string. Here it costs a tenth of `_message`.
        if type(item) is dict and len(item) == 2:
            try:
                role: Any = roles[item[role_key]]
                content = item[content_key]
                if type(content) is str and role != _CALL:
                    if not content.isascii():
                        # The quickest way to find a lone surrogate.
                        content.encode("utf-16")
                    messages.append(Message(role, content))
                    continue
            except (KeyError, TypeError, UnicodeEncodeError):
                pass
        messages.append(_message(item, f"message {len(messages) + 1}", schema))
    return messages


def is_trained(pairs: Mapping[str, Any], what: str) -> bool:
    for key in _TRAIN_KEYS:
        if is_empty(pairs.get(key)):
            continue
        flag = as_flag(pairs[key])
        if flag is None:
            raise RowError(
                f'{what} has the "{key}" {quoted(pairs[key])}',
                "A message is trained or not: write 1 or 0, true or false.",
            )
        if not flag:
            return False
    return True


def _message(item: object, what: str, schema: Schema) -> Message:
    given = {
        key if type(key) is str and key.isascii() else as_text(key, what): value
        for key, value in as_object(item, what).items()
        if type(value) is str or not is_missing(value)
    }
    # Whatever is not taken out of this reaches the template under the user's own key.
    rest = dict(zip(map(fold, given), given.values(), strict=True))
    if not all(map(is_empty, map(rest.get, rest.keys() & MEDIA))):
        raise media_error(what)
    role = _role(_take(rest, fold(schema.role_key), "role", "from", "speaker"), what, schema)
    content = _take(rest, fold(schema.content_key), "content", "value", "text")
    train = rest.keys().isdisjoint(_TRAIN_KEYS) or is_trained(
        {key: rest.pop(key, None) for key in _TRAIN_KEYS}, what
    )
    reasoning: list[str] = []
    for key in filter(rest.__contains__, _REASONING_KEYS):
        # Some servers write the same reasoning under two keys.
        if (thought := as_text(rest.pop(key), f"the reasoning of {what}")) not in reasoning:
            reasoning.append(thought)
    call = f"a tool call of {what}"
    calls: list[ToolCall] = []
    for key in filter(rest.__contains__, ("tool_calls", _CALL)):
        calls += read_calls(rest.pop(key), call)

    texts: list[str] = []
    images: list[tuple[int, str | bytes | None]] = []
    if role == _CALL:
        role, calls = "assistant", calls + read_calls(content, call)
    elif role == "tool" and isinstance(content, dict | list) and not _are_parts(content):
        texts = [json.dumps(as_json(content, what), ensure_ascii=False)]
    elif isinstance(content, (list, tuple)):
        texts = _read_parts(content, what, reasoning, calls, images)
    elif content is not None:
        texts = [as_text(content, f"the content of {what}")]

    if not (texts or images or calls or any(reasoning)):
        raise RowError(
            f"{what} has no content",
            "Fill it in, or name the key that holds it: --column content=KEY",
        )
    if role != "assistant" and (calls or any(reasoning)):
        raise RowError(
            f"{what} has tool calls or reasoning, but its role is {role}",
            "Only an assistant's message may: correct the role.",
        )
    extra = {k: as_json(v, f"{quoted(k)} of {what}") for k, v in given.items() if fold(k) in rest}
    message = Message(
        cast(Role, role),
        tuple(texts) if len(texts) > 1 else next(iter(texts), None),
        "\n".join(filter(None, reasoning)) if reasoning else None,
        tuple(calls),
        train,
        extra or None,
    )
    return image_message(message, texts, images) if images else message


def _take(pairs: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if key in pairs:
            return pairs.pop(key)
    return None


def _role(name: object, what: str, schema: Schema) -> str:
    if type(name) is str and name in schema.roles:
        return schema.roles[name]
    if is_empty(name):
        raise RowError(
            f"{what} has no role", "Add one, or name the key that holds it: --column role=KEY"
        )
    spelled = fold(as_text(name, f"the role of {what}"))
    if spelled not in schema.roles:
        raise RowError(
            f"{what} has the role {quoted(name)}",
            f"Known roles: {', '.join(get_args(Role))}. "
            f"Say which it is: --role {quoted(spelled)[1:-1]}=assistant",
        )
    return schema.roles[spelled]


def _are_parts(content: dict[Any, Any] | list[Any]) -> bool:
    """Whether a tool's result is a list of content parts, rather than JSON of its own."""
    return bool(content) and all(
        isinstance(part, dict) and part.get("type") in (*_TEXT_PARTS, *MEDIA) for part in content
    )


def _read_parts(
    parts: list[Any] | tuple[Any, ...],
    what: str,
    reasoning: list[str],
    calls: list[ToolCall],
    images: list[tuple[int, str | bytes | None]],
) -> list[str]:
    """The text parts. The others are added to `reasoning`, `calls` and `images`."""
    texts: list[str] = []
    where = f"a part of {what}"
    for item in parts:
        part = {"text": item} if isinstance(item, str) else as_object(item, where)
        kind = fold(as_text(part.get("type") or "text", where))
        if kind in IMAGE_KEYS:
            images.append((len(texts), image_in(part)))
            continue
        if kind in MEDIA or any(not is_empty(part[key]) for key in part.keys() & MEDIA):
            raise media_error(what)
        values = (part.get(key) for key in (kind, "text", "value", "content"))
        value = next((value for value in values if value is not None), None)
        if kind in _TEXT_PARTS:
            texts.append(as_text(value, f"the text in {where}"))
        elif kind in _REASONING_PARTS:
            reasoning.append(as_text(value, f"the reasoning in {where}"))
        elif kind in _CALL_PARTS:
            calls += read_calls(part if value is None else value, f"a tool call of {what}")
        else:
            raise RowError(f"{where} has the type {quoted(kind)}", suggest(kind, _PART_TYPES))
    return texts
