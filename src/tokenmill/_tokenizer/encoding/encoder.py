"""One model's encoder: the Rust core where it can be used, and otherwise `tokenizers`."""

from functools import partial
from itertools import pairwise
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenmill._base import core
from tokenmill._base.errors import RowError
from tokenmill._base.model import Model
from tokenmill._base.tokens import Ids, Numbers, Tokens, offsets_of

if TYPE_CHECKING:
    from tokenmill._base import _native
    from tokenmill._tokenizer.encoding.library import Library

_NO_SPANS: Numbers = np.empty((0, 3), np.int64)


class Encoder:
    """Encodes texts, and loads each tokenizer when it is first needed. Threads may share it.

    `loaded` is the model's `tokenizers.Tokenizer`, if the caller has one. Its vocabulary is then
    shared, and not loaded again.
    """

    def __init__(self, model: Model, loaded: Any = None, *, use_core: bool = True) -> None:
        self._model, self._loaded = model, loaded
        # Each has its own lock, so that loading the library does not hold up the core's users.
        self._native_lock, self._library_lock = Lock(), Lock()
        self._native: _native.Encoder | None = None
        self._uses_core = use_core and bool(core.native)
        self._library: Library | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Encoder, use_core=self._uses_core), (self._model,)

    def native(self) -> "_native.Encoder | None":
        """Return the core's encoder, or None if it is absent or lacks this tokenizer."""
        if native := self._native:
            return native
        with self._native_lock:
            if core.native and self._uses_core and not self._native:
                try:
                    self._native = core.native.Encoder(
                        self._model.tokenizer_json, not self._model.sanitize_control_tokens
                    )
                except ValueError:
                    self._uses_core = False
            return self._native

    @property
    def may_be_native(self) -> bool:
        """Guess without loading anything. The core supports nearly every BPE tokenizer."""
        return self._uses_core and b'"merges"' in self._model.tokenizer_json

    @property
    def name(self) -> str:
        return "tokenmill" if self.native() else "tokenizers"

    def unload(self) -> None:
        """Free the tokenizers' memory. They load again if they are needed."""
        with self._native_lock, self._library_lock:
            self._native = self._library = None

    def encode(
        self, texts: list[str], spans: Numbers, as_text: Numbers
    ) -> tuple[Tokens, dict[int, RowError]]:
        """Return a sample for each text, and why any was refused. A refused text has no tokens.

        A token is trained if any part of it is in one of `spans`. The special tokens at `as_text`
        are encoded as ordinary text. Both have a line (text number, start, end) for each span, in
        characters and in order.
        """
        tokens, left = self._natively(texts, spans, as_text)
        if not left:
            return tokens, {}
        library, refused = self._load_library(), {}
        parts = []
        for number in left:
            try:
                own_spans, own_as_text = _spans_of(spans, number), _spans_of(as_text, number)
                ids, trained = library.encode(texts[number], own_spans, own_as_text)
            except RowError as error:
                refused[number] = error
                ids, trained = np.empty(0, np.uint32), np.empty(0, np.bool_)
            parts.append(Tokens(ids, trained, np.array([0, len(ids)])))
        return _replaced(tokens, left, Tokens.join(parts)), refused

    def ids(self, texts: list[str]) -> tuple[Ids, Numbers]:
        """Return the texts' ids end to end, and the offsets between them. May raise RowError."""
        tokens, left = self._natively(texts, _NO_SPANS, _NO_SPANS)
        if left:
            parts = self._load_library().ids([texts[number] for number in left])
            ids, offsets = np.concatenate(parts), offsets_of(list(map(len, parts)))
            tokens = _replaced(tokens, left, Tokens(ids, np.zeros(len(ids), np.bool_), offsets))
        return tokens.ids, tokens.offsets

    def lists(self, texts: list[str]) -> list[list[int]]:
        """Return the ids of each text. May raise RowError."""
        return as_lists(*self.ids(texts))

    def _natively(
        self, texts: list[str], spans: Numbers, as_text: Numbers
    ) -> tuple[Tokens, list[int]]:
        """Encode what the core can. Also return the numbers of the texts that it leaves empty."""
        if not texts or not (native := self.native()):
            offsets = np.zeros(len(texts) + 1, np.int64)
            empty = Tokens(np.empty(0, np.uint32), np.empty(0, np.bool_), offsets)
            return empty, list(range(len(texts)))
        tables = (np.asarray(table, np.int64).tobytes() for table in (spans, as_text))
        ids, trained, bounds, declined = native.encode(texts, *tables)
        arrays = np.frombuffer(ids, np.uint32), np.frombuffer(trained, np.bool_)
        return Tokens(*arrays, np.frombuffer(bounds, np.int64)), declined

    def _load_library(self) -> "Library":
        from tokenmill._tokenizer.encoding.library import load_library

        with self._library_lock:
            self._library = self._library or load_library(self._model, self._loaded)
            return self._library


def as_lists(ids: Ids, offsets: Numbers) -> list[list[int]]:
    flat = ids.tolist()
    return [flat[start:stop] for start, stop in pairwise(offsets.tolist())]


def _spans_of(table: Numbers, number: int) -> Numbers:
    table = table.reshape(-1, 3)
    first, last = np.searchsorted(table[:, 0], [number, number + 1])
    return table[first:last, 1:]


def _replaced(tokens: Tokens, numbers: list[int], replacements: Tokens) -> Tokens:
    if len(numbers) == len(tokens):
        return replacements
    places = np.arange(len(tokens))
    places[numbers] = len(tokens) + np.arange(len(numbers))
    return Tokens.join([tokens, replacements]).take(places)
