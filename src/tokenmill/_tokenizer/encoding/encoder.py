"""One model's encoder: the Rust core where it can be used, and otherwise `tokenizers`."""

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
    """It loads each tokenizer when that is first needed. Threads may share it.

    `loaded` is the model's `tokenizers.Tokenizer`, if the caller has one. Its vocabulary is then
    shared, and not loaded again.
    """

    def __init__(self, model: Model, loaded: Any = None) -> None:
        self._model, self._loaded = model, loaded
        # One lock for each, so that loading the library does not hold up the core's users.
        self._native_lock, self._library_lock = Lock(), Lock()
        self._native: _native.Encoder | None = None
        self._is_unsupported = False
        self._library: Library | None = None

    def __reduce__(self) -> tuple[type["Encoder"], tuple[Model]]:
        return Encoder, (self._model,)

    def native(self) -> "_native.Encoder | None":
        """None if the core is not installed, or does not support this tokenizer."""
        if native := self._native:
            return native
        with self._native_lock:
            if core.native and not (self._native or self._is_unsupported):
                try:
                    self._native = core.native.Encoder(
                        self._model.tokenizer_json, not self._model.sanitize_control_tokens
                    )
                except ValueError:
                    self._is_unsupported = True
            return self._native

    @property
    def may_be_native(self) -> bool:
        """A guess that loads nothing. The core supports nearly every BPE tokenizer."""
        is_bpe = b'"merges"' in self._model.tokenizer_json
        return bool(core.native) and is_bpe and not self._is_unsupported

    @property
    def name(self) -> str:
        return "tokenmill" if self.native() else "tokenizers"

    def unload(self) -> None:
        """Free the tokenizers' memory. They load again if they are needed."""
        with self._native_lock, self._library_lock:
            self._native = self._library = None

    def encode(
        self, texts: list[str], spans: Numbers, as_text: Numbers, *, reference: bool = False
    ) -> tuple[Tokens, dict[int, RowError]]:
        """One sample for each text, and why any text was refused. A refused text's is empty.

        A token is trained if any part of it is in one of `spans`. The special tokens at `as_text`
        are encoded as ordinary text. Both have a line (text number, start, end) for each span, in
        characters and in order. With `reference`, the core is not used.
        """
        tokens, left = self._natively(texts, spans, as_text, reference)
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
        """The texts' ids end to end, and the offsets between them. Raises RowError."""
        tokens, left = self._natively(texts, _NO_SPANS, _NO_SPANS, reference=False)
        if left:
            parts = self._load_library().ids([texts[number] for number in left])
            ids, offsets = np.concatenate(parts), offsets_of(list(map(len, parts)))
            tokens = _replaced(tokens, left, Tokens(ids, np.zeros(len(ids), np.bool_), offsets))
        return tokens.ids, tokens.offsets

    def lists(self, texts: list[str]) -> list[list[int]]:
        """The ids of each text. Raises RowError."""
        return as_lists(*self.ids(texts))

    def _natively(
        self, texts: list[str], spans: Numbers, as_text: Numbers, reference: bool
    ) -> tuple[Tokens, list[int]]:
        """What the core can encode, and the numbers of the texts that it leaves empty."""
        if reference or not texts or not (native := self.native()):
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
