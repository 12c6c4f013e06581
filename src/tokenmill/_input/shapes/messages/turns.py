"""Reads a list of messages: OpenAI's, ShareGPT's, or any API's once `apis` has rewritten it."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast, get_args

from tokenmill._base.chat import MAX_MESSAGES, UNTRAINED_PARTS, Message, Role, joined
from tokenmill._base.errors import RowError, UsageError, suggest
from tokenmill._config.reading import fold
from tokenmill._input.shapes.apis.aside import Aside, take_aside
from tokenmill._input.shapes.apis.builder import REASONING_MARKS
from tokenmill._input.shapes.apis.forms import rewriter_for
from tokenmill._input.shapes.marks import (
    MARK_KEYS,
    RANGE_KEYS,
    TRAINED_PROMPT,
    mark_in,
    untrained_ranges,
    with_swift_marks,
)
from tokenmill._input.shapes.messages.images import image_message
from tokenmill._input.shapes.messages.parts import Content, are_parts
from tokenmill._input.shapes.messages.tools import (
    RESULT_TAG,
    order_results,
    unwrapped_results,
    usual_calls,
)
from tokenmill._input.shapes.shape import Row
from tokenmill._input.shapes.unsupported import MEDIA, media_error
from tokenmill._input.shapes.unused import unused_key, unused_keys
from tokenmill._input.shapes.values import (
    as_json,
    as_list,
    as_object,
    as_text,
    has_items,
    is_empty,
    is_missing,
    quoted,
    shell_word,
)

# An assistant's turn has this role if its content is the JSON of its calls.
_CALL = "function_call"
_SPELLINGS = {
    "system": ("system",),
    "developer": ("developer",),
    "user": ("user", "human", "prompter"),
    "assistant": ("assistant", "gpt", "chatgpt", "model", "bot", "ai", "chatbot"),
    "tool": ("tool", "observation", "function", "ipython", "tool_response", "function_response"),
    _CALL: (_CALL, "tool_call"),
}
_SPEAKERS = frozenset(["system", "developer", "user", "assistant"])
_CONTENT_KEYS = ("content", "value", "text", "message")
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
# OpenRouter and LiteLLM give the reasoning as a list of blocks, often beside its plain text.
_REASONING_LISTS = ("reasoning_details", "thinking_blocks")
# --column KEY= takes these out of a message. Any other key that it names only gets no warning.
_IGNORABLE_KEYS = (*_REASONING_KEYS, *_REASONING_LISTS, *RANGE_KEYS, "refusal")
_RESULT_KEYS = frozenset(["role", "content", "tool_call_id", "name", "is_error"])
_ANSWER_KEYS = frozenset(["role", "content", "reasoning_content", "tool_calls"])
# LLaMA-Factory puts the reasoning before a call's JSON, and allows tags around that JSON.
_THOUGHT = re.compile(r"\s*<think>(.*?)</think>", re.DOTALL)
_CALL_TAGS = re.compile(r"</tool_call>\s*<tool_call>")
# Quoting looks for secrets, and a file has few different keys.
_quoted_key = lru_cache(maxsize=256)(quoted)


def known_roles(given: dict[str, str]) -> dict[str, str]:
    """Map each folded name to the role that it means, including those that --role gives."""
    roles = {name: role for role, names in _SPELLINGS.items() for name in names}
    for name, role in given.items():
        if fold(role) not in _SPELLINGS:
            raise UsageError(
                f'--role {name}={role}: "{role}" is not a role', suggest(role, _SPELLINGS)
            )
        roles[fold(name)] = fold(role)
    return roles


def check_length(count: int) -> None:
    if count > MAX_MESSAGES:
        raise RowError(
            f"the chat has {count:,} messages, over the limit of {MAX_MESSAGES:,}", "Split it."
        )


def read_messages(value: object, what: str, row: Row, may_rewrite: bool = True) -> list[Message]:
    items = value if type(value) is list else as_list(value, what)
    if len(items) > MAX_MESSAGES:
        check_length(len(items))
    shape = row.file_shape
    roles, role_key, content_key = shape.roles, shape.role_key, shape.content_key
    if shape.ignored and not shape.ignored.isdisjoint(_IGNORABLE_KEYS):
        items = [_without_ignored(item, shape.ignored) for item in items]
    messages: list[Message] = []
    # This counts how many more items than messages there are so far, to number a message in errors.
    surplus = 0
    for item in items:
        if usual := _usual(item, roles, role_key, content_key):
            messages.append(usual)
            continue
        if may_rewrite and (rewrite := rewriter_for(items)):
            aside = Aside()
            rewritten = rewrite(items, aside)
            take_aside(aside, row)
            return read_messages(rewritten, what, row, may_rewrite=False)
        if may_rewrite and (marked := with_swift_marks(items)):
            return read_messages(marked, what, row, may_rewrite=False)
        may_rewrite = False
        number = len(messages) + surplus + 1
        _add_message(messages, item, f"message {number}", row)
        surplus = number - len(messages)
    if len(messages) > 2:
        order_results(messages)
    return messages


def _without_ignored(item: object, ignored: frozenset[str]) -> object:
    if not isinstance(item, dict):
        return item
    unwanted = ignored.intersection(_IGNORABLE_KEYS)
    return {key: value for key, value in item.items() if fold(str(key)) not in unwanted}


def _usual(item: Any, roles: dict[str, str], role_key: str, content_key: str) -> Message | None:
    """Read a message that is spelled as usual, or return None to leave it to `_add_message`.

    Nearly every message is usual, and takes a tenth of the time here.
    """
    if type(item) is not dict:
        return None
    try:
        role: Any = roles[item[role_key]]
        content = item.get(content_key)
        if type(content) is list and role != "tool":
            [part] = content
            if len(part) != 1 + (part.get("type") in ("text", "input_text", "output_text")):
                return None
            content = part["text"] + ""
        if content is not None and not (type(content) is str and _is_valid(content)):
            return None
        if len(item) == 2 and content is not None and role in _SPEAKERS:
            return Message(role, content)
        if role_key != "role" or content_key != "content":
            return None
        if role == "tool":
            if content is None or not item.keys() <= _RESULT_KEYS or RESULT_TAG in content[:40]:
                return None
            extra = dict(item)
            del extra["role"], extra["content"]
            for value in extra.values():
                if value is not True and not (type(value) is str and value.isascii()):
                    return None
            return Message(role, content, None, (), True, extra or None)
        if role != "assistant" or not item.keys() <= _ANSWER_KEYS:
            return None
        reasoning = item.get("reasoning_content")
        if reasoning is not None and not (type(reasoning) is str and _is_valid(reasoning)):
            return None
        calls = () if item.get("tool_calls") is None else usual_calls(item["tool_calls"])
        if calls is None or (content is None and not calls):
            return None
        return Message(role, content, reasoning, calls)
    except (KeyError, TypeError, ValueError, AttributeError):
        return None


def _is_valid(text: str) -> bool:
    """Raise UnicodeEncodeError for a lone surrogate."""
    return text.isascii() or bool(text.encode())


def _add_message(messages: list[Message], item: object, what: str, row: Row) -> None:
    """Read any message. It may join the message before it, or become several."""
    given = {
        key if type(key) is str and key.isascii() else as_text(key, what): value
        for key, value in as_object(item, what).items()
        if type(value) is str or not is_missing(value)
    }
    # Each key is popped as it is read. Those that are left go to the template.
    rest = dict(zip(map(fold, given), given.values(), strict=True))
    rest.pop("cache_control", None)
    if not all(map(is_empty, map(rest.get, rest.keys() & MEDIA))):
        raise media_error(what)
    role = _role(_pop(rest, fold(row.file_shape.role_key), "role", "from", "speaker"), what, row)
    mark = mark_in(rest, what, row)
    for key in rest.keys() & MARK_KEYS:
        del rest[key]
    if role == "tool" and as_object(item, what).get("content", "") is None:
        # A function may return nothing.
        rest.setdefault(next(filter(rest.__contains__, _CONTENT_KEYS), "content"), "")
    content = _content(rest, role, mark, what, row)
    if role == "assistant" and not is_empty(parts := rest.pop(UNTRAINED_PARTS, None)):
        content.leave_untrained(parts)
        mark = True
    extra = {
        k: as_json(v, f"{_quoted_key(k)} of {what}") for k, v in given.items() if fold(k) in rest
    }
    _check_content(content, role, unused_keys(extra, row), what, row)

    message = Message(
        "assistant" if role == _CALL else cast(Role, role),
        tuple(content.texts) if len(content.texts) > 1 else next(iter(content.texts), None),
        "\n".join(filter(None, content.reasoning)) if content.reasoning else None,
        tuple(content.calls),
        mark is not False,
        extra or None,
        mask=content.mask() if role in ("assistant", _CALL) else None,
    )
    if content.images:
        messages.append(image_message(message, content.texts, content.images))
    elif role == "tool":
        messages += unwrapped_results(message)
    elif message.role != "assistant":
        messages.append(message)
    elif role == _CALL and content.calls and messages and messages[-1].role == "assistant":
        # ms-swift saves an answer's text and each of its calls as a message.
        messages[-1] = joined(messages[-1], message)
    else:
        messages.append(message)


def _content(rest: dict[str, Any], role: str, mark: bool | None, what: str, row: Row) -> Content:
    content = Content(row, what)
    value = _pop(rest, fold(row.file_shape.content_key), *_CONTENT_KEYS)
    for key in filter(rest.__contains__, _REASONING_KEYS):
        thought = rest.pop(key)
        if isinstance(thought, list):
            # Axolotl marks parts of the reasoning, which we train only as a whole.
            parts = Content(row, what)
            parts.add_parts(thought)
            content.untrained_reasoning |= bool(parts.untrained_text or parts.untrained_reasoning)
            thought = "".join([*parts.reasoning, *parts.texts])
        # Some servers write the same reasoning under two keys.
        if (thought := as_text(thought, f"the reasoning of {what}")) not in content.reasoning:
            content.reasoning.append(thought)
    for key in filter(rest.__contains__, ("tool_calls", _CALL)):
        content.add_calls(rest.pop(key))

    if role == _CALL:
        _add_written_calls(content, value, mark)
    elif role == "tool" and isinstance(value, dict | list) and not are_parts(value):
        content.texts.append(json.dumps(as_json(value, what), ensure_ascii=False))
    elif isinstance(value, (list, tuple)):
        content.add_parts(value)
    elif value is not None:
        content.texts.append(as_text(value, f"the content of {what}"))

    _add_ranges(content, rest, mark)
    for marks in as_list(rest.pop(REASONING_MARKS, []), what):
        content.untrained_reasoning |= mark_in(as_object(marks, what), what, row) is False
    is_marked = mark or (mark is None and content.has_trained_part)
    if is_marked and role not in ("assistant", _CALL) and not row.file_shape.trains_prompts:
        row.warn(TRAINED_PROMPT)
    if role == "assistant":
        if isinstance(rest.get("refusal"), str) and not any(content.texts):
            content.texts = (
                list(filter(None, [as_text(rest.pop("refusal"), what)])) or content.texts
            )
        for key in _REASONING_LISTS:
            if thoughts := _listed_reasoning(rest.get(key), what):
                del rest[key]
                if not any(content.reasoning):
                    content.reasoning += filter(None, thoughts)
    return content


def _listed_reasoning(blocks: object, what: str) -> list[str]:
    """Return each block's text, which is empty if it is encrypted. Unknown blocks give []."""
    if not isinstance(blocks, list) or not all(isinstance(block, dict) for block in blocks):
        return []
    texts = [b.get("text") or b.get("thinking") or b.get("summary") or "" for b in blocks]
    is_known = all(
        text or b.get("data") or b.get("signature") for text, b in zip(texts, blocks, strict=True)
    )
    return [as_text(text, f"the reasoning of {what}") for text in texts] if is_known else []


def _add_written_calls(content: Content, value: object, mark: bool | None) -> None:
    if not isinstance(value, str):
        content.add_calls(value)
        return
    if thought := _THOUGHT.match(value):
        content.reasoning.append(as_text(thought[1], content.what).strip("\n"))
        value = value[thought.end() :]
    pieces: Sequence[str] = [value]
    if (text := value.strip()).startswith("<tool_call>"):
        pieces = _CALL_TAGS.split(text.removeprefix("<tool_call>").removesuffix("</tool_call>"))
    try:
        for piece in pieces:
            content.add_calls(piece)
    except RowError:
        if mark is not False:
            raise
        # Not even the name can be read, so the untrained turn stays as text.
        content.calls, content.untrained_calls, content.broken_calls = [], [], []
        content.texts.append(as_text(value, content.what))


def _add_ranges(content: Content, rest: dict[str, Any], mark: bool | None) -> None:
    """Apply Axolotl's `train_detail`, which marks ranges of the text."""
    details = [rest.pop(key) for key in RANGE_KEYS if key in rest and rest[key] != ""]
    of_reasoning, thought = rest.pop("reasoning_training_detail", None), "".join(content.reasoning)
    if has_items(of_reasoning):
        lost = untrained_ranges(of_reasoning, len(thought), content.what)
        content.untrained_reasoning |= bool(lost)
    # Axolotl trains a message that is marked as trained whole if its list is empty.
    if not details or (mark and not has_items(details[0])):
        return
    # The ranges count only the content, and Axolotl trains nothing else of such a message.
    content.untrained_reasoning |= bool(thought) and not has_items(of_reasoning)
    if len(content.texts) > 1 or content.images:
        raise RowError(
            f'{content.what} has "train_detail", but its content is not one text',
            'Mark the parts instead, with "train": false.',
        )
    length = sum(map(len, content.texts))
    ranges = untrained_ranges(details[0], length, content.what)
    content.has_trained_part |= bool(length) and ranges != [(0, length)]
    content.untrained_text = content.untrained_text or [(0, start, end) for start, end in ranges]


def _check_content(content: Content, role: str, unused: list[str], what: str, row: Row) -> None:
    has_more_than_text = content.images or content.calls or any(content.reasoning)
    if not (content.texts or has_more_than_text):
        key = shell_word(f"content={unused[0] if unused else 'KEY'}")
        raise RowError(
            f"{what} has no content", f"Fill it in, or name the key that holds it: --column {key}"
        )
    if role not in ("assistant", _CALL) and (content.calls or any(content.reasoning)):
        raise RowError(
            f"{what} has tool calls or reasoning, but its role is {role}",
            "Only an assistant's message can have them: correct the role.",
        )
    is_empty_answer = (
        role == "assistant" and not content.calls and all(map(is_empty, content.texts))
    )
    if unused and is_empty_answer and row.template_words is not None:
        raise RowError(
            f"{what} is an empty answer with text under {quoted(unused[0])}, "
            "which the chat template does not read",
            "Move that text into its content or tool calls. "
            f"To train the empty answer: --column {shell_word(f'{unused[0]}=')} "
            "--allow empty_answer",
        )
    for key in unused:
        row.warn(unused_key(key))


def _pop(keys: dict[str, Any], *names: str) -> Any:
    """Remove and return the value of the first name that is there."""
    for name in names:
        if name in keys:
            return keys.pop(name)
    return None


def _role(name: object, what: str, row: Row) -> str:
    roles = row.file_shape.roles
    if type(name) is str and name in roles:
        return roles[name]
    if is_empty(name):
        raise RowError(
            f"{what} has no role", "Add one, or name the key that holds it: --column role=KEY"
        )
    spelled = fold(as_text(name, f"the role of {what}"))
    if spelled not in roles:
        raise RowError(
            f"{what} has the role {quoted(name)}",
            f"Known roles: {', '.join(get_args(Role))}. "
            f"Say which it is: --role {shell_word(f'{spelled}=assistant')}",
        )
    return roles[spelled]
