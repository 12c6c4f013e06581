"""What we load for a caller's transformers tokenizer, kept for as long as that is unchanged."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, ref

from tokenizers import Tokenizer

from tokenmill._base.errors import UsageError
from tokenmill._base.model import Model
from tokenmill._tokenizer.encoding import Encoders
from tokenmill._tokenizer.encoding.bare import CHARACTERS_PER_VOCABULARY_ENTRY, BareEncoder
from tokenmill._tokenizer.encoding.reference import Reference
from tokenmill._tokenizer.loading import load_model

Made = TypeVar("Made")


class PerTokenizer(Generic[Made]):
    """What `make` returns must not refer to the tokenizer strongly, or neither is ever freed."""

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
    """What callers change after loading. It is asked for on every call, so it must be cheap."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    # len() would copy the whole vocabulary.
    added = (
        backend.get_added_tokens_decoder()
        if backend
        else getattr(tokenizer, "added_tokens_encoder", ())
    )
    settings = ("chat_template", "special_tokens_map", "split_special_tokens")
    return len(added), [getattr(tokenizer, name, None) for name in settings]


class _SharingEncoders(Encoders):
    def __init__(self, model: Model, backend: Tokenizer) -> None:
        super().__init__(model)
        self._shared = Reference(model, backend)

    def reference(self) -> Reference:
        return self._shared


def encoders_sharing(tokenizer: Any, model: Model) -> Encoders:
    """For the tokenizer's own `model`, with no second load of its vocabulary if that can be."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    # The model has dropout turned off, and the caller's tokenizer must not change.
    if isinstance(backend, Tokenizer) and not getattr(backend.model, "dropout", None):
        return _SharingEncoders(model, backend)
    return Encoders(model)


def _load_encoders(tokenizer: Any) -> Encoders:
    return encoders_sharing(tokenizer, load_model(tokenizer))


def _bare_encoder(tokenizer: Any) -> BareEncoder:
    patience = getattr(tokenizer, "vocab_size", 1 << 40) * CHARACTERS_PER_VOCABULARY_ENTRY
    weak = ref(tokenizer)
    return BareEncoder(
        lambda texts: _encode(weak(), texts), lambda: _load_encoders(weak()), patience
    )


def _encode(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    if len(texts) < 2 or not callable(tokenizer):
        return [tokenizer.encode(text, add_special_tokens=False) for text in texts]
    encoded = tokenizer(texts, add_special_tokens=False, return_attention_mask=False, verbose=False)
    rows: list[list[int]] = encoded["input_ids"]
    return rows


# The tokenizer itself encodes until there has been enough text to pay for loading a faster encoder.
bare_encoder = PerTokenizer(_bare_encoder)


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
