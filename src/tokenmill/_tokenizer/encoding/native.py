"""Native encoders, behind one small interface. A new one is a `Load`, listed in `candidates`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from threading import Lock
from typing import Any

import numpy as np

from tokenmill._base.tokens import Ids, Numbers, offsets_of
from tokenmill._tokenizer.encoding.definition import Definition
from tokenmill._tokenizer.encoding.widths import is_countable

# Texts to their ids, end to end, and the offsets between them. It uses only the calling thread,
# and raises ValueError if it cannot take one of them.
Encode = Callable[[list[str]], tuple[Ids, Numbers]]
Load = Callable[[bytes], Encode]

# gigatoken keeps every word that it meets, in up to ten times the size of the text.
_GIGATOKEN_CHARACTERS_PER_LOAD = 24 << 20
# Its batch call takes a few milliseconds to make a cache, which a sample or two do not repay.
_TEXTS_WORTH_A_BATCH, _CHARACTERS_WORTH_A_BATCH = 16, 100_000


@contextmanager
def _environment(**settings: str) -> Iterator[None]:
    """A library reads its thread count once, on first use. The caller's own stays as it was."""
    added = settings.keys() - os.environ.keys()
    os.environ.update({name: settings[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _fastokens(tokenizer_json: bytes) -> Encode:
    import fastokens

    # Its own pool gains little, since a batch is split only within each text. Our threads each
    # call it instead, and it releases the GIL. Its caches have a fixed bound.
    with _environment(FASTOKENS_BPE_THREADS="1"):
        tokenizer = fastokens.Tokenizer.from_json_str(tokenizer_json.decode())
        tokenizer.encode_batch_flat(["start " * 20_000] * 2)

    def encode(texts: list[str]) -> tuple[Ids, Numbers]:
        ids, offsets = tokenizer.encode_batch_flat(texts)
        return np.frombuffer(ids, "<u4"), np.frombuffer(offsets, "<i8")

    return encode


class _Gigatoken:
    """Its `encode` holds the GIL, and has a cache that only a fresh load empties.

    A SentencePiece batch releases the GIL, and has a cache that ends with the call.
    """

    def __init__(self, tokenizer_json: bytes) -> None:
        from gigatoken import Tokenizer, gigatoken_rs

        self._load: Callable[[], Any] = lambda: Tokenizer.from_json(tokenizer_json).backend
        self._tokenizer = self._load()
        self._is_sentencepiece = isinstance(self._tokenizer, gigatoken_rs.SentencePieceTokenizer)
        self._lock = Lock()
        self._cached_characters = 0
        # The library refuses `encode` while a batch is under way.
        self._batches = 0

    def __call__(self, texts: list[str]) -> tuple[Ids, Numbers]:
        size = sum(map(len, texts))
        is_large = len(texts) >= _TEXTS_WORTH_A_BATCH or size >= _CHARACTERS_WORTH_A_BATCH
        with self._lock:
            if not (self._is_sentencepiece and (is_large or self._batches)):
                return self._one_by_one(texts, size)
            self._batches += 1
        try:
            rows = self._tokenizer.encode_batch(texts, parallel=False)
        finally:
            with self._lock:
                self._batches -= 1
        # It gives an Awkward Array, whose parts are the ids and the offsets.
        return rows.layout.content.data, rows.layout.offsets.data

    def _one_by_one(self, texts: list[str], size: int) -> tuple[Ids, Numbers]:
        if self._cached_characters > _GIGATOKEN_CHARACTERS_PER_LOAD:
            # First, so that the two are never held at once.
            del self._tokenizer
            self._tokenizer, self._cached_characters = self._load(), 0
        self._cached_characters += size
        parts = [np.empty(0, np.uint32), *map(self._tokenizer.encode, texts)]
        return np.concatenate(parts), offsets_of(list(map(len, parts[1:])))


def candidates(definition: Definition) -> dict[str, Load]:
    """The installed encoders that might take this tokenizer, fastest first."""
    if not is_countable(definition):
        return {}
    order: dict[str, Load] = {"fastokens": _fastokens, "gigatoken": _Gigatoken}
    names = list(order) if definition.is_byte_level else reversed(order)
    return {name: order[name] for name in names if find_spec(name)}
