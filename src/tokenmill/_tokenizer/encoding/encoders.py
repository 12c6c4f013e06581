"""One model's encoders, loaded once for each process and only when they are needed."""

from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from threading import Lock, Thread
from typing import Literal

import numpy as np

from tokenmill._base.model import Model
from tokenmill._base.tokens import Ids, Numbers
from tokenmill._tokenizer.encoding.definition import Definition
from tokenmill._tokenizer.encoding.hard_text import hard_texts
from tokenmill._tokenizer.encoding.native import Encode, Load, candidates
from tokenmill._tokenizer.encoding.reference import Reference
from tokenmill._tokenizer.encoding.widths import Widths, find_widths

# native: compiled templates and a native encoder. compiled: those templates and `tokenizers`, for
# input too small to be worth loading more. reference: Jinja and `tokenizers`, row by row.
Route = Literal["native", "compiled", "reference"]


@dataclass(frozen=True, slots=True)
class FastEncoder:
    name: str
    native: Encode
    widths: Widths

    def encode(self, texts: list[str]) -> tuple[Ids, Numbers]:
        """A text that the encoder refuses gets no ids, and is for the reference to take."""
        try:
            return self.native(texts)
        except ValueError:
            if len(texts) < 2:
                return np.empty(0, np.uint32), np.zeros(len(texts) + 1, np.int64)
        half = len(texts) // 2
        (first, before), (second, after) = self.encode(texts[:half]), self.encode(texts[half:])
        return np.append(first, second), np.append(before, after[1:] + len(first))


class Encoders:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._lock = Lock()
        self._fast_lock = Lock()
        self._loading: dict[str, Future[Encode | None]] = {}
        self._definition = Definition(model.tokenizer_json)
        self._candidates = candidates(self._definition)

    @property
    def shares_well_among_threads(self) -> bool:
        """Whether the first choice of encoder lets several threads encode at once."""
        names = self._candidates
        return "fastokens" in names if self._definition.is_byte_level else bool(names)

    def start_loading(self) -> None:
        """Load the first choice of native encoder beside other work: fastokens releases the GIL."""
        name, load = next(iter(self._candidates.items()), ("", None))
        future: Future[Encode | None] = Future()
        if load and self._loading.setdefault(name, future) is future:
            tokenizer_json = self._json
            Thread(
                target=lambda: future.set_result(_try(load, tokenizer_json)), daemon=True
            ).start()

    @property
    def is_loading(self) -> bool:
        return not all(future.done() for future in self._loading.values())

    def load_the_rest(self) -> None:
        """All that `fast` needs but the native encoder."""
        with self._fast_lock:
            self.reference()
            self._widths  # noqa: B018

    def reference(self) -> Reference:
        with self._lock:
            return self._reference

    def fast(self) -> FastEncoder | None:
        """The fastest encoder that matches the reference on hard text, if any does."""
        with self._fast_lock:
            return self._fast

    def unload(self) -> None:
        """They load again if they are needed."""
        with self._fast_lock, self._lock:
            self._loading.clear()
            for name in ("_fast", "_widths", "_reference", "_json"):
                vars(self).pop(name, None)

    @cached_property
    def _json(self) -> bytes:
        return self._definition.lean_json()

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._model, self._json)

    @cached_property
    def _widths(self) -> Widths:
        return find_widths(self._definition, self._model)

    @cached_property
    def _fast(self) -> FastEncoder | None:
        if not self._candidates:
            return None
        reference, texts = self.reference(), hard_texts(self._model)
        widths = self._widths
        for name, load in self._candidates.items():
            loading = self._loading.get(name)
            encode = loading.result() if loading else _try(load, self._json)
            if encode and _matches(encode, reference, texts):
                return FastEncoder(name, encode, widths)
        return None


def _try(load: Load, tokenizer_json: bytes) -> Encode | None:
    try:
        return load(tokenizer_json)
    except KeyboardInterrupt:
        raise
    except BaseException:
        # A panic in Rust is no Exception.
        return None


def _matches(encode: Encode, reference: Reference, texts: list[str]) -> bool:
    """Each text alone and then all together, since an encoder may have a way for each."""
    try:
        texts = [_within_reach(encode, reference, text) for text in texts]
        alone = [encode([text])[0].tolist() for text in texts]
        ids, offsets = encode(texts)
    except Exception:
        return False
    together = [ids[start:stop].tolist() for start, stop in pairwise(offsets)]
    return alone == together == list(map(reference.ids, texts))


def _within_reach(encode: Encode, reference: Reference, text: str) -> str:
    """A vocabulary may lack a few bytes, which the reference skips. Only those may be refused."""
    try:
        encode([text])
    except ValueError:
        return "".join(filter(reference.ids, text))
    return text
