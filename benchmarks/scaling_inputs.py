"""Any amount of distinct chats, made by dealing a corpus's text out again into the same chats."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from corpus import Row

# A few words, or a clause of Chinese or Japanese.
_PHRASE = re.compile(r".{1,24}(?:.{0,40}?[\s，。、])?", re.DOTALL)
_DEALT = ("content", "reasoning_content")
# Stands for a phrase while a row is written as JSON. No row of the corpus has it.
_PLACE = "\U0010fffd"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _pieces(row: Row) -> Iterator[tuple[str, bool]]:
    """The row's line in pieces, each with whether it is a phrase that may move."""
    phrases: list[str] = []

    def with_places(text: str) -> str:
        # Markup stays where it is, since a stray <think> would change what a message means.
        parts = _PHRASE.findall(text)
        phrases.extend(part for part in parts if "<" not in part)
        return "".join(part if "<" in part else _PLACE for part in parts)

    messages = [
        {k: with_places(v) if k in _DEALT and isinstance(v, str) else v for k, v in message.items()}
        for message in row["messages"]
    ]
    first, *others = (_json(row | {"messages": messages}) + "\n").split(_PLACE)
    yield first, False
    for phrase, after in zip(phrases, others, strict=True):
        yield _json(phrase)[1:-1], True
        if after:
            yield after, False


def write_copies(rows: list[Row], size: float, folder: Path) -> int:
    """Writes files of Zstandard, about `size` bytes of text in all. Returns the exact number.

    Each file has the corpus's rows, roles, tools and calls, with its phrases in a new random order.
    """
    texts, moves = zip(*(piece for row in rows for piece in _pieces(row)), strict=True)
    pieces, places = pa.array(texts), np.flatnonzero(moves)
    each = pieces.buffers()[2].size
    order, count = np.arange(len(pieces)), round(size / each)
    for number in range(count):
        order[places] = np.random.default_rng(number).permutation(places)
        with pa.CompressedOutputStream(str(folder / f"{number:04}.jsonl.zst"), "zstd") as file:
            file.write(pieces.take(order).buffers()[2][:each])
    return count * each
