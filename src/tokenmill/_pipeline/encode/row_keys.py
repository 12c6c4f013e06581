"""Hashes and sketches the text of one block's rows. This runs in the workers."""

from collections.abc import Mapping, Sequence
from itertools import chain
from string import whitespace

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenmill._base.chat import Chat, Completion, Message, Pair, Rated, Record, Text, sides_of
from tokenmill._base.json_text import compact_json
from tokenmill._base.layout import Hashes, distinct
from tokenmill._base.tokens import Numbers, offsets_of
from tokenmill._input.shapes.columns import column_value
from tokenmill._pipeline.encode.rows import BlockRows
from tokenmill._pipeline.job import Job
from tokenmill._pipeline.storage.row_keys import (
    ANSWER,
    BITS_PER_VALUE,
    TEXT,
    VALUES_PER_COLUMN,
    RowKeys,
    Sketches,
)

# The hash of each of a row's images, by its path, URL or bytes.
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


def row_keys(job: Job, source: int, block: BlockRows, sample_rows: Numbers) -> RowKeys:
    """`sample_rows` is the row of each sample."""
    prompts = values = np.empty(0, np.uint64)
    sketches = np.empty(0, np.uint16)
    rows = distinct(sample_rows).tolist() if job.hashes_rows or job.near_dedupe else []
    records = [block.records[row] for row in rows]
    images: list[_Images] = (
        list(map(block.images.hashes_of, rows)) if block.images else [{}] * len(rows)
    )
    if job.hashes_rows:
        prompts = _hashes(list(map(_prompt, records, images)))
    if column := job.validation_column:
        values = _hashes([_cell(column_value(block.parsed.values[row], column)) for row in rows])
    if job.near_dedupe and records:
        only_last = job.sources[source].labelling.train_on == "last"
        sketches = _sketches(records, only_last, images).ravel()
    return RowKeys(prompts, values, sketches)


def _hashes(values: Sequence[bytes]) -> Hashes:
    """An empty value gets 0."""
    return np.array([xxh3_64_intdigest(value) if value else 0 for value in values], np.uint64)


def _cell(value: object) -> bytes:
    """7, 7.0 and "7" are one value, since files of different types spell an id differently."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str):
        # NaN is written as null too.
        value = compact_json(value).removeprefix("null")
    return value.encode(errors="surrogatepass")


def _prompt(record: Record, images: _Images) -> bytes:
    """What the user says before the first reply. If the user never speaks, the system prompt."""
    messages, asked = record.messages if type(record) is Chat else _sides(record)[0], []
    for message in messages:
        if message.role == "user":
            asked.append(message)
        elif asked and message.role == "assistant":
            break
    asked = asked or _system_prompts(messages)
    text = "\n".join([_text(message).strip() for message in asked]).encode(errors="surrogatepass")
    return text + _image_hashes(asked, images) if images else text


def _system_prompts(messages: list[Message]) -> list[Message]:
    return [message for message in messages if message.role in _SYSTEM_ROLES]


def _sides(record: Record) -> list[list[Message]]:
    """The messages of a chat, or of each side of a pair. Plain text is nobody's turn."""
    if isinstance(record, Chat):
        return [record.messages]
    if isinstance(record, Completion):
        return [[Message("user", record.prompt), Message("assistant", record.completion)]]
    if isinstance(record, Text):
        return [[Message("tool", record.text)]]
    return [_sides(side)[0] for side in sides_of(record)]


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


def _sketches(records: Sequence[Record], only_last: bool, images: Sequence[_Images]) -> Sketches:
    # For each record: the text of its context, and then that of each side's answers.
    parts: list[bytes] = []
    tags: list[bytes] = []
    short_answers: list[int] = []
    for record, own_images in zip(records, images, strict=True):
        sides = _sides(record)
        divided = [_divide(side, only_last or isinstance(record, Pair | Rated)) for side in sides]
        parts.append(_spelled(divided[0][0]))
        for _, answers in divided:
            parts.append(_spelled(answers))
            is_short = len(parts[-1]) - len(answers) * _ANSWER_OPENING <= _SHORT_ANSWER
            short_answers += _short_hashes(answers) if is_short else (0, 0)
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
            _hashes(tags).astype("<u4").view("<u2").reshape(count, -1),
            groups.reshape(count, -1),
        ]
    )


def _divide(messages: list[Message], only_last: bool) -> tuple[list[Message], list[Message]]:
    """The context and the trained answers. System prompts count only if nothing else asks."""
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
    """For "Paris. Thanks!", the hashes of "paris.thanks" and of "paris". Neither is ever 0."""
    whole = " ".join(map(_text, answers)).translate(_CJK_STOPS).strip().rstrip(_STOPS)
    but_a_word = whole and whole.rsplit(maxsplit=1)[0].rstrip(_STOPS)
    first, second = (xxh3_64_intdigest(_folded(text)) % 0xFFFF + 1 for text in (whole, but_a_word))
    return first, second


def _minhashes(texts: Sequence[bytes]) -> NDArray[np.uint32]:
    """The values of each text in turn."""
    from rensa import RMinHash

    made = RMinHash.digest_matrix_from_flat_token_hashes(*_shingles(texts), _VALUES, seed=0)
    return np.fromiter(chain.from_iterable(made.to_rows()), np.uint32, len(texts) * _VALUES)


def _packed(values: NDArray[np.uint32]) -> Sketches:
    bits = values.astype(np.uint16) % (1 << BITS_PER_VALUE)
    places = 1 << np.arange(VALUES_PER_COLUMN, dtype=np.uint16) * BITS_PER_VALUE
    columns: Sketches = bits.reshape(*values.shape[:-1], -1, VALUES_PER_COLUMN) @ places
    return columns


def _shingles(texts: Sequence[bytes]) -> tuple[Hashes, list[int]]:
    """The shingle that ends at each byte of a message, and where each text's shingles begin."""
    joined = b"".join([_GAP, *texts])
    last_bytes = np.frombuffer(joined, np.uint8)[len(_GAP) :]
    windows: Hashes = np.ndarray(len(last_bytes), "<u8", joined, strides=(1,))
    sizes = np.array([len(text) - text.count(_GAP_BYTE) for text in texts])
    return windows[last_bytes != _GAP_BYTE], offsets_of(sizes).tolist()
