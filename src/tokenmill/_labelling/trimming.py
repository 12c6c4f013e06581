"""Takes out of records what --no-reasoning, --no-images and --max-tool-result name."""

from itertools import pairwise
from typing import Any

from msgspec import structs

from tokenmill._base.chat import (
    Chat,
    Completion,
    Message,
    Pair,
    Rated,
    Record,
    joined,
    sides_of,
    with_chats,
    with_sides,
)
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.templates.dialect import inline_reasoning, with_reasoning_apart

IMAGE_PLACEHOLDER = "[image]"


def trimmed(record: Record, labelling: Labelling) -> Record:
    """Apply --no-reasoning and --no-images."""
    if not (labelling.no_reasoning or labelling.no_images):
        return record
    if isinstance(record, Pair | Rated):
        sides: list[Any] = [trimmed(side, labelling) for side in sides_of(record)]
        return with_sides(record, sides)
    if isinstance(record, Completion) and labelling.no_reasoning:
        [_, answer] = map(_without_reasoning, record.as_chat().messages)
        return structs.replace(record, completion=answer.content)
    if not isinstance(record, Chat):
        return record
    messages = (
        map(_without_reasoning, record.messages) if labelling.no_reasoning else record.messages
    )
    return structs.replace(
        record, messages=list(map(_without_images, messages) if labelling.no_images else messages)
    )


def _without_reasoning(message: Message) -> Message:
    if message.role != "assistant":
        return message
    message = structs.replace(message, reasoning=None)
    if type(message.content) is tuple and inline_reasoning("".join(message.content)):
        message = joined(Message("assistant", "", train=message.train), message)
    message = structs.replace(with_reasoning_apart(message), reasoning=None)
    message.mask = (message.mask and structs.replace(message.mask, reasoning=False)) or None
    return message


def _without_images(message: Message) -> Message:
    if not message.images:
        return message
    parts = message.texts()
    for at, _ in reversed(message.images):
        parts.insert(at, IMAGE_PLACEHOLDER)
    text = ""
    for before, part in pairwise(["", *parts]):
        # A placeholder gets a line of its own, unless the text sets it apart already.
        touches = text[-1:].strip() and part[:1].strip() and IMAGE_PLACEHOLDER in (before, part)
        text += f"\n{part}" if touches else part
    return structs.replace(message, content=text, images=())


def cut_tool_results(record: Record, most: int) -> tuple[Record, int]:
    """Leave at most `most` characters of each result. Also return how many results were cut."""
    count = 0

    def cut_chat(chat: Chat) -> Chat:
        nonlocal count
        messages = [_cut(m, most) if m.role == "tool" else m for m in chat.messages]
        # The two sides of a pair have the same results, so only one side's are counted.
        count = sum(new is not old for new, old in zip(messages, chat.messages, strict=True))
        return structs.replace(chat, messages=messages)

    return with_chats(record, cut_chat), count


def _cut(result: Message, most: int) -> Message:
    parts = result.texts()
    length = sum(map(len, parts))
    if length <= most:
        return result
    start, end = most - most // 2, length - most // 2
    marker, kept, at = f"\n[... {length - most} characters cut ...]\n", [], 0
    for part in parts:
        is_marked = at <= start < at + len(part)
        kept.append(part[: max(start - at, 0)] + marker * is_marked + part[max(end - at, 0) :])
        at += len(part)
    # An image's place is counted in parts, so there the parts must stay.
    content = tuple(kept) if result.images else "".join(kept)
    return structs.replace(result, content=content)
