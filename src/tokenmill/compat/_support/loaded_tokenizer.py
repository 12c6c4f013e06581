"""What we load for a caller's transformers tokenizer, kept for as long as that is unchanged."""

import warnings
from collections.abc import Callable
from itertools import chain
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, ref

import numpy as np
from tokenizers import Tokenizer

from tokenmill._base import core
from tokenmill._base.errors import RowError, TokenmillError, UsageError
from tokenmill._base.model import Model
from tokenmill._base.tokens import Ids, Numbers, offsets_of
from tokenmill._tokenizer.encoding import Encoder, as_lists
from tokenmill._tokenizer.loading import load_model

Made = TypeVar("Made")

# All of the first characters are checked, and then one in so many. The tokenizer is about 40 times
# slower than the core, so that adds about 8%.
_CHECKED_FIRST, _CHECKED_ONE_IN = 20_000, 500


class PerTokenizer(Generic[Made]):
    """Caches `make(tokenizer)` until the tokenizer is changed or freed.

    The result must hold no strong reference to the tokenizer, or neither is ever freed.
    """

    def __init__(self, make: Callable[[Any], Made]) -> None:
        self._make = make
        self._made: WeakKeyDictionary[Any, tuple[object, Made]] = WeakKeyDictionary()

    def __call__(self, tokenizer: Any) -> Made:
        check_tokenizer(tokenizer)
        state = _state(tokenizer)
        known = self._made.get(tokenizer)
        if known is None or known[0] != state:
            known = self._made[tokenizer] = state, self._make(tokenizer)
        return known[1]


def check_tokenizer(tokenizer: Any) -> None:
    if isinstance(tokenizer, str) or not hasattr(tokenizer, "encode"):
        raise UsageError(
            f"the tokenizer cannot be a {type(tokenizer).__name__}",
            "Give a loaded one: AutoTokenizer.from_pretrained(...).",
        )


def _state(tokenizer: Any) -> object:
    """The parts of a tokenizer that callers change. This runs on every call, so keep it cheap."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    # len() would copy the whole vocabulary.
    added = (
        backend.get_added_tokens_decoder()
        if backend
        else getattr(tokenizer, "added_tokens_encoder", ())
    )
    settings = ("chat_template", "special_tokens_map", "split_special_tokens")
    return len(added), [getattr(tokenizer, name, None) for name in settings]


def encoder_sharing(tokenizer: Any, model: Model) -> Encoder:
    """An encoder for the tokenizer's own `model`, which reuses its loaded vocabulary if it can."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    # Our model has dropout turned off, so it cannot share a vocabulary that has it on.
    can_share = isinstance(backend, Tokenizer) and not getattr(backend.model, "dropout", None)
    return Encoder(model, backend if can_share else None)


class CheckedEncoder:
    """Encodes as `tokenizer.encode(text, add_special_tokens=False)` does, but with the core.

    A caller's tokenizer may differ from its files in ways that we cannot see. So a sample of the
    texts is also given to the tokenizer, and after one difference it encodes everything.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = ref(tokenizer)
        self._encoder = _core_encoder(tokenizer)
        # How many characters may be checked now.
        self._allowance: float = _CHECKED_FIRST

    def ids(self, texts: list[str]) -> tuple[Ids, Numbers]:
        """The texts' ids end to end, and the offsets between them."""
        if made := self._by_core(texts):
            return made
        rows = self._by_tokenizer(texts)
        return np.fromiter(chain.from_iterable(rows), np.uint32), offsets_of(list(map(len, rows)))

    def lists(self, texts: list[str]) -> list[list[int]]:
        made = self._by_core(texts)
        return as_lists(*made) if made else self._by_tokenizer(texts)

    def _by_core(self, texts: list[str]) -> tuple[Ids, Numbers] | None:
        try:
            made = self._encoder.ids(texts) if self._encoder else None
        except RowError:
            # The caller expects the tokenizer's own error.
            return None
        if made and not self._agrees(texts, *made):
            made = self._encoder = None
            warnings.warn(
                "tokenmill's encoder differs from the tokenizer on this text, so the tokenizer "
                "is used from now on. Check the ids of any earlier texts.",
                stacklevel=3,
            )
        return made

    def _agrees(self, texts: list[str], ids: Ids, offsets: Numbers) -> bool:
        size = sum(map(len, texts))
        self._allowance += size / _CHECKED_ONE_IN
        if self._allowance <= 0:
            return True
        step = max(1, int(size / self._allowance))
        numbers = range(min(step, len(texts)) // 2, len(texts), step)
        chosen = [texts[number] for number in numbers]
        self._allowance -= sum(map(len, chosen))
        rows = [ids[offsets[number] : offsets[number + 1]].tolist() for number in numbers]
        return rows == self._by_tokenizer(chosen)

    def _by_tokenizer(self, texts: list[str]) -> list[list[int]]:
        tokenizer: Any = self._tokenizer()
        if len(texts) < 2 or not callable(tokenizer):
            return [tokenizer.encode(text, add_special_tokens=False) for text in texts]
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        rows: list[list[int]] = tokenizer(texts, **options)["input_ids"]
        return rows


def _core_encoder(tokenizer: Any) -> Encoder | None:
    """None where the tokenizer itself must encode, or would be as fast."""
    if not core.native or getattr(tokenizer, "split_special_tokens", False):
        return None
    try:
        encoder = encoder_sharing(tokenizer, load_model(tokenizer))
    except TokenmillError:
        return None
    return encoder if encoder.native() else None


bare_encoder = PerTokenizer(CheckedEncoder)


class WithFastEncode:
    """Stands in for a tokenizer, for code that encodes one bare text at a time."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._encoder = bare_encoder(tokenizer)

    def encode(self, text: str, **options: Any) -> list[int]:
        if options == {"add_special_tokens": False}:
            return self._encoder.lists([text])[0]
        return list(self._tokenizer.encode(text, **options))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tokenizer, name)
