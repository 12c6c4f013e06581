"""One model's encoders, loaded once for each process and only when they are needed."""

from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from threading import Lock, Thread

import numpy as np

from tokenmill._encoders.definition import Definition
from tokenmill._encoders.hard_text import hard_texts
from tokenmill._encoders.native import Encode, Load, candidates
from tokenmill._encoders.reference import Reference
from tokenmill._encoders.widths import Widths, find_widths
from tokenmill._model import Model
from tokenmill._tokens import offsets_of


@dataclass(frozen=True, slots=True)
class FastEncoder:
    name: str
    encode: Encode
    widths: Widths


class Encoders:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._lock = Lock()
        self._fast_lock = Lock()
        self._loading: dict[str, Future[Encode | None]] = {}
        self._definition = Definition(model.tokenizer_json)
        self._candidates = candidates(self._definition)
        self._json = self._definition.lean_json()

    def start_loading(self) -> None:
        """Load the first choice of native encoder beside other work, since it releases the GIL."""
        name, load = next(iter(self._candidates.items()), ("", None))
        future: Future[Encode | None] = Future()
        if load and self._loading.setdefault(name, future) is future:
            Thread(target=lambda: future.set_result(self._try(load)), daemon=True).start()

    def reference(self) -> Reference:
        with self._lock:
            return self._reference

    def fast(self) -> FastEncoder | None:
        """The fastest encoder that matches the reference on hard text, if any does."""
        with self._fast_lock:
            return self._fast

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._model, self._json)

    @cached_property
    def _fast(self) -> FastEncoder | None:
        texts = hard_texts(self._model)
        expected = list(map(self.reference().ids, texts))
        widths = find_widths(self._definition, self._model)
        if widths is None:
            return None
        for name, load in self._candidates.items():
            encode = self._loading[name].result() if name in self._loading else self._try(load)
            if encode and _matches(encode, texts, expected):
                return FastEncoder(name, encode, widths)
        return None

    def _try(self, load: Load) -> Encode | None:
        try:
            return load(self._json)
        except KeyboardInterrupt:
            raise
        except BaseException:
            # A panic in Rust is no Exception.
            return None


def _matches(encode: Encode, texts: list[str], expected: list[list[int]]) -> bool:
    try:
        ids, offsets = encode(texts)
    except Exception:
        return False
    same_ids = np.array_equal(ids, list(chain.from_iterable(expected)))
    return same_ids and np.array_equal(offsets, offsets_of(list(map(len, expected))))
