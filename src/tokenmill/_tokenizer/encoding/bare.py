"""Texts to ids, with no template, BOS or labels, for callers that lay the tokens out themselves."""

import warnings
from collections.abc import Callable
from functools import cached_property
from itertools import chain, pairwise
from threading import Lock

import numpy as np

from tokenmill._base.errors import TokenmillError
from tokenmill._base.model import Model
from tokenmill._base.tokens import Ids, Numbers, offsets_of
from tokenmill._tokenizer.encoding.encoders import Encoders, FastEncoder

EncodeLists = Callable[[list[str]], list[list[int]]]

# Loading a native encoder takes as long as the reference needs for this much text.
CHARACTERS_PER_VOCABULARY_ENTRY = 20
# The reference is 40 times slower, so checking one character in 500 adds 8%.
_CHECKED_FIRST, _CHECKED_ONE_IN = 20_000, 500


class BareEncoder:
    """Uses `reference` until it has met `patience` characters, and a native encoder after that.

    A little of all that the native encoder makes is still compared with the reference.
    """

    def __init__(self, reference: EncodeLists, load: Callable[[], Encoders], patience: int) -> None:
        self._reference = reference
        self._load = load
        self._patience = patience
        self._may_check: float = _CHECKED_FIRST
        self._lock = Lock()

    @staticmethod
    def of_model(model: Model, patience: int) -> "BareEncoder":
        encoders = Encoders(model)
        if not patience:
            encoders.start_loading()
        return BareEncoder(
            lambda texts: encoders.reference().lists(texts), lambda: encoders, patience
        )

    def encode(self, texts: list[str]) -> tuple[Ids, Numbers]:
        """All the ids end to end, and the offsets between the texts."""
        return self._natively(texts) or _flat(self._reference(texts))

    def lists(self, texts: list[str]) -> list[list[int]]:
        if not (made := self._natively(texts)):
            return self._reference(texts) if texts else []
        ids = made[0].tolist()
        return [ids[start:stop] for start, stop in pairwise(made[1].tolist())]

    def _natively(self, texts: list[str]) -> tuple[Ids, Numbers] | None:
        size = sum(map(len, texts))
        self._patience -= size
        if self._patience >= 0 or not texts:
            return None
        with self._lock:
            fast = self._fast
        if fast is None:
            return None
        ids, offsets = self._completed(texts, fast)
        if self._agrees(texts, size, ids, offsets):
            return ids, offsets
        self._fast = None
        warnings.warn(
            f"{fast.name} differs from the tokenizer on this text, so it is no longer used. "
            f"Earlier texts may be wrong too: uninstall {fast.name} and run again.",
            stacklevel=2,
        )
        return None

    @cached_property
    def _fast(self) -> FastEncoder | None:
        try:
            encoders = self._load()
        except TokenmillError:
            return None
        encoders.start_loading()
        return encoders.fast()

    def _completed(self, texts: list[str], fast: FastEncoder) -> tuple[Ids, Numbers]:
        """The reference takes a text that was refused, or that the normaliser would change."""
        ids, offsets = fast.encode(texts)
        doubtful = np.flatnonzero((offsets[1:] == offsets[:-1]) | ~fast.widths.unchanged(texts))
        left = [number for number in doubtful.tolist() if texts[number]]
        if not left:
            return ids, offsets
        parts = np.split(ids, offsets[1:-1])
        for number, row in zip(left, self._reference([texts[n] for n in left]), strict=True):
            parts[number] = np.array(row, np.uint32)
        return np.concatenate(parts), offsets_of(list(map(len, parts)))

    def _agrees(self, texts: list[str], size: int, ids: Ids, offsets: Numbers) -> bool:
        self._may_check += size / _CHECKED_ONE_IN
        if self._may_check <= 0:
            return True
        step = max(1, int(size / self._may_check))
        numbers = range(min(step, len(texts)) // 2, len(texts), step)
        chosen = [texts[number] for number in numbers]
        self._may_check -= sum(map(len, chosen))
        made = [ids[offsets[number] : offsets[number + 1]].tolist() for number in numbers]
        return made == self._reference(chosen)


def _flat(rows: list[list[int]]) -> tuple[Ids, Numbers]:
    offsets = offsets_of(list(map(len, rows)))
    return np.fromiter(chain.from_iterable(rows), np.uint32, offsets[-1]), offsets
