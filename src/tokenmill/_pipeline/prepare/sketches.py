"""Sketches the text of one block's rows, from which planning finds near copies."""

from collections.abc import Mapping, Sequence
from string import whitespace

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenmill._base.chat import Chat, Message, Pair, Rated, Record, Text, chats_of
from tokenmill._base.json_text import compact_json
from tokenmill._pipeline.prepare.minhash import GAP, VALUES, folded, minhashes
from tokenmill._pipeline.storage.row_keys import (
    ANSWER,
    BITS_PER_VALUE,
    FULL_WEIGHT,
    VALUES_PER_COLUMN,
    Sketches,
)

# This maps the path, URL or bytes of each of a row's images to a hash of the picture.
_Images = Mapping[str | bytes, str]

_SYSTEM_ROLES = ("system", "developer")
# In an answer of up to this many bytes, one other word or digit makes it another answer.
_SHORT_ANSWER = 64
_ANSWER_OPENING = len(GAP) + len("assistant")
_CJK_STOPS, _STOPS = str.maketrans("。！？，、", " " * 5), whitespace + ".!?,"


def _text(message: Message) -> str:
    """Call ids are left out, since two logs of the same chat differ in them."""
    if type(message.content) is str and not (message.reasoning or message.tool_calls):
        return message.content
    calls = (call.name + compact_json(call.arguments) for call in message.tool_calls)
    return " ".join([message.reasoning or "", *message.texts(), *calls])


def _image_hashes(chat: Chat, images: _Images) -> bytes:
    """Images count by their content, since a path may name another picture in another folder."""
    return "".join(images.get(image or "", "") for image in chat.images()).encode()


def sketch(records: Sequence[Record], only_last: bool, images: Sequence[_Images]) -> Sketches:
    # Each record gives its system prompt, its context, and then each side's answers.
    parts: list[list[Message]] = []
    tags = np.zeros(len(records), "<u4")
    for at, (record, own_images) in enumerate(zip(records, images, strict=True)):
        if isinstance(record, Text):
            # Plain text is nobody's turn.
            parts += [], [Message("tool", record.text)], []
            continue
        chat, *others = chats_of(record)
        parts += _divide(chat.messages, only_last or isinstance(record, Pair | Rated))
        parts += (_divide(other.messages, only_last=True)[2] for other in others)
        if own_images or type(record) is Rated:
            label = bytes([record.is_good]) if type(record) is Rated else b""
            tags[at] = xxh3_64_intdigest(label + _image_hashes(chat, own_images)) % 2**32

    strings = [string for part in parts for m in part for string in (m.role, _text(m))]
    counts, rows = list(map(len, parts)), len(records)
    values, sizes = minhashes(strings, counts)
    is_short = (sizes - np.multiply(counts, _ANSWER_OPENING) <= _SHORT_ANSWER).reshape(rows, -1)
    is_short[:, :2] = False
    short_answers = np.zeros((len(parts), 2), np.uint16)
    for at in np.flatnonzero(is_short).tolist():
        short_answers[at] = _short_hashes(parts[at])
    values, sizes = values.reshape(rows, -1, VALUES), sizes.reshape(rows, -1)
    # The MinHash of a union is the least of its parts' values, and so is a shorter MinHash.
    fewer = ANSWER.stop * VALUES_PER_COLUMN
    of_parts = _packed(values.reshape(rows, -1, VALUES // fewer, fewer).min(axis=2))
    groups = np.dstack([of_parts, short_answers.reshape(rows, -1, 2)])[:, 2:]
    weights = FULL_WEIGHT * sizes[:, :1] // sizes.sum(axis=1, keepdims=True).clip(1)
    return np.hstack(
        [
            _packed(values[:, 1:].min(axis=1)),
            of_parts[:, 1],
            of_parts[:, 0],
            weights.astype(np.uint16),
            tags.view("<u2").reshape(rows, -1),
            groups.reshape(rows, -1),
        ]
    )


def _divide(messages: list[Message], only_last: bool) -> tuple[list[Message], ...]:
    """Return the system prompts, the context and the trained answers."""
    systems, context, answers = [], [], []
    for message in messages:
        if message.role == "assistant" and message.train:
            answers.append(message)
        elif message.role in _SYSTEM_ROLES:
            systems.append(message)
        else:
            context.append(message)
    # A system prompt counts as the context if nothing else asks.
    context = context or systems
    if only_last:
        return systems, context + answers[:-1], answers[-1:]
    return systems, context, answers


def _short_hashes(answers: list[Message]) -> tuple[int, int]:
    """For "Paris. Thanks!", hash "paris.thanks" and of "paris". Neither is ever 0."""
    whole = " ".join(map(_text, answers)).translate(_CJK_STOPS).strip().rstrip(_STOPS)
    but_a_word = whole and whole.rsplit(maxsplit=1)[0].rstrip(_STOPS)
    first, second = (xxh3_64_intdigest(folded(text)) % 0xFFFF + 1 for text in (whole, but_a_word))
    return first, second


def _packed(values: NDArray[np.uint32]) -> Sketches:
    bits = values.astype(np.uint16) & (1 << BITS_PER_VALUE) - 1
    parts = np.split(bits, VALUES_PER_COLUMN, axis=-1)
    columns: Sketches = np.bitwise_or.reduce([p << n * BITS_PER_VALUE for n, p in enumerate(parts)])
    return columns
