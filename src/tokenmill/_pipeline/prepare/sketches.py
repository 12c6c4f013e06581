"""Sketches the text of one block's rows, from which planning finds near copies."""

from collections.abc import Mapping, Sequence
from itertools import chain
from string import whitespace

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenmill._base.chat import Chat, Message, Pair, Rated, Record, Text, chats_of
from tokenmill._base.json_text import compact_json
from tokenmill._base.layout import Hashes
from tokenmill._base.tokens import offsets_of
from tokenmill._pipeline.storage.row_keys import (
    ANSWER,
    BITS_PER_VALUE,
    FULL_WEIGHT,
    TEXT,
    VALUES_PER_COLUMN,
    Sketches,
)

# This maps the path, URL or bytes of each of a row's images to a hash of the picture.
_Images = Mapping[str | bytes, str]

_SYSTEM_ROLES = ("system", "developer")
_LOWER_CASE, _SPACES = bytes(range(256)).lower(), whitespace.encode()

# A shingle is 8 bytes of UTF-8: about two English words or three Chinese characters. It is read
# as one number, so no language needs splitting into words, and no shingle needs hashing here.
_SHINGLE = 8
# This stands before each message, so that no shingle spans two. UTF-8 never has the byte.
_GAP_BYTE = 0xFF
_GAP = bytes([_GAP_BYTE]) * (_SHINGLE - 1)
# The shingles of so few rows stay in the CPU's cache. From 256 texts on, rensa would also use
# more cores than --workers allows.
_ROWS_AT_ONCE = 32
_VALUES = TEXT.stop * VALUES_PER_COLUMN

# In an answer of up to this many bytes, one other word or digit makes it another answer.
_SHORT_ANSWER = 64
_ANSWER_OPENING = len(_GAP) + len("assistant")
_CJK_STOPS, _STOPS = str.maketrans("。！？，、", " " * 5), whitespace + ".!?,"


def _system_prompts(messages: list[Message]) -> list[Message]:
    return [message for message in messages if message.role in _SYSTEM_ROLES]


def _text(message: Message) -> str:
    """Call ids are left out, since two logs of the same chat differ in them."""
    if type(message.content) is str and not (message.reasoning or message.tool_calls):
        return message.content
    calls = (call.name + compact_json(call.arguments) for call in message.tool_calls)
    return " ".join([message.reasoning or "", *message.texts(), *calls])


def _folded(text: str) -> bytes:
    return text.encode(errors="surrogatepass").translate(_LOWER_CASE, _SPACES)


def _image_hashes(messages: list[Message], images: _Images) -> bytes:
    """Images count by their content, since a path may name another picture in another folder."""
    if not images:
        return b""
    return "".join(images.get(image or "", "") for image in Chat(messages).images()).encode()


def sketch(records: Sequence[Record], only_last: bool, images: Sequence[_Images]) -> Sketches:
    # Each record gives the text of its context, and then that of each side's answers.
    parts: list[bytes] = []
    tags: list[bytes] = []
    short_answers: list[int] = []
    systems: list[bytes] = []
    weights: list[int] = []
    for record, own_images in zip(records, images, strict=True):
        # Plain text is nobody's turn.
        sides = (
            [[Message("tool", record.text)]]
            if isinstance(record, Text)
            else [chat.messages for chat in chats_of(record)]
        )
        divided = [_divide(side, only_last or isinstance(record, Pair | Rated)) for side in sides]
        parts.append(_spelled(divided[0][0]))
        for _, answers in divided:
            parts.append(_spelled(answers))
            is_short = len(parts[-1]) - len(answers) * _ANSWER_OPENING <= _SHORT_ANSWER
            short_answers += _short_hashes(answers) if is_short else (0, 0)
        systems.append(_spelled(_system_prompts(sides[0])))
        rest = sum(map(len, parts[-1 - len(sides) :]))
        weights.append(FULL_WEIGHT * len(systems[-1]) // max(len(systems[-1]) + rest, 1))
        label = bytes([record.is_good]) if isinstance(record, Rated) else b""
        tags.append(label + _image_hashes(sides[0], own_images))

    count = len(records)
    step = _ROWS_AT_ONCE * len(parts) // count
    values = np.hstack([_minhashes(parts[at : at + step]) for at in range(0, len(parts), step)])
    values = values.reshape(count, -1, _VALUES)
    of_parts = _packed(values[..., : ANSWER.stop * VALUES_PER_COLUMN])
    groups = np.dstack([of_parts[:, 1:], np.array(short_answers, np.uint16).reshape(count, -1, 2)])
    return np.hstack(
        [
            # The MinHash of a union is the least of its parts' values.
            _packed(values.min(axis=1)),
            of_parts[:, 0],
            _system_sketches(systems),
            np.array(weights, np.uint16)[:, None],
            np.array([xxh3_64_intdigest(tag) % 2**32 for tag in tags], "<u4")
            .view("<u2")
            .reshape(count, -1),
            groups.reshape(count, -1),
        ]
    )


def _system_sketches(systems: Sequence[bytes]) -> Sketches:
    """Most rows share their system prompt with others, so each distinct one is sketched once."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(systems))}
    texts = list(numbers)
    parts = [
        _minhashes(texts[at : at + _ROWS_AT_ONCE]) for at in range(0, len(texts), _ROWS_AT_ONCE)
    ]
    values = np.hstack(parts).reshape(-1, _VALUES)[:, : ANSWER.stop * VALUES_PER_COLUMN]
    return _packed(values)[[numbers[text] for text in systems]]


def _divide(messages: list[Message], only_last: bool) -> tuple[list[Message], list[Message]]:
    """Return the context and the trained answers. A system prompt counts if nothing else asks."""
    context, answers = [], []
    for message in messages:
        if message.role == "assistant" and message.train:
            answers.append(message)
        elif message.role not in _SYSTEM_ROLES:
            context.append(message)
    context = context or _system_prompts(messages)
    return (context + answers[:-1], answers[-1:]) if only_last else (context, answers)


def _spelled(messages: list[Message]) -> bytes:
    return b"".join([_GAP + _folded(message.role + _text(message)) for message in messages])


def _short_hashes(answers: list[Message]) -> tuple[int, int]:
    """For "Paris. Thanks!", hash "paris.thanks" and of "paris". Neither is ever 0."""
    whole = " ".join(map(_text, answers)).translate(_CJK_STOPS).strip().rstrip(_STOPS)
    but_a_word = whole and whole.rsplit(maxsplit=1)[0].rstrip(_STOPS)
    first, second = (xxh3_64_intdigest(_folded(text)) % 0xFFFF + 1 for text in (whole, but_a_word))
    return first, second


def _minhashes(texts: Sequence[bytes]) -> NDArray[np.uint32]:
    """Return the MinHash values of each text in turn."""
    from rensa import RMinHash

    made = RMinHash.digest_matrix_from_flat_token_hashes(*_shingles(texts), _VALUES, seed=0)
    return np.fromiter(chain.from_iterable(made.to_rows()), np.uint32, len(texts) * _VALUES)


def _packed(values: NDArray[np.uint32]) -> Sketches:
    bits = values.astype(np.uint16) % (1 << BITS_PER_VALUE)
    places = 1 << np.arange(VALUES_PER_COLUMN, dtype=np.uint16) * BITS_PER_VALUE
    columns: Sketches = bits.reshape(*values.shape[:-1], -1, VALUES_PER_COLUMN) @ places
    return columns


def _shingles(texts: Sequence[bytes]) -> tuple[Hashes, list[int]]:
    """Return the shingle that ends at each byte of a message, and where each text's begin."""
    joined = b"".join([_GAP, *texts])
    last_bytes = np.frombuffer(joined, np.uint8)[len(_GAP) :]
    windows: Hashes = np.ndarray(len(last_bytes), "<u8", joined, strides=(1,))
    sizes = np.array([len(text) - text.count(_GAP_BYTE) for text in texts])
    return windows[last_bytes != _GAP_BYTE], offsets_of(sizes).tolist()
