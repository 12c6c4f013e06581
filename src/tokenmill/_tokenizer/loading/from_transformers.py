"""Converts a transformers tokenizer to a tokenizer.json: the caller's, or one that we load.

Custom code can do anything, so the result is kept only if it encodes a set of hard texts as the
tokenizer itself does.
"""

import copy
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tokenmill._base.errors import TokenmillError
from tokenmill._base.model import AddedToken
from tokenmill._tokenizer.encoding.first_check import HARD_TEXTS
from tokenmill._tokenizer.loading.chat_templates import by_name
from tokenmill._tokenizer.loading.definition.classes import CLASSES
from tokenmill._tokenizer.loading.definition.declared import Declared
from tokenmill._tokenizer.loading.definition.document import Document, special
from tokenmill._tokenizer.loading.definition.framing import set_frame
from tokenmill._tokenizer.loading.files import read_bytes
from tokenmill._tokenizer.loading.location import Location
from tokenmill._tokenizer.loading.parts import ModelParts, formatted_by_code
from tokenmill._tokenizer.loading.vocabularies.from_sentencepiece import (
    convert_sentencepiece,
    parse_sentencepiece,
)
from tokenmill._tokenizer.loading.vocabularies.from_tekken import read_tekken
from tokenmill._tokenizer.loading.vocabularies.from_tiktoken import convert_ranks

_SETTINGS = (
    "model_max_length",
    "padding_side",
    "truncation_side",
    "split_special_tokens",
    "sanitize_control_tokens",
    "chat_control_tokens",
)
_CALL = {"id": "zq6zq6zq6", "type": "function", "function": {"name": "zq3", "arguments": {"b": 1}}}
_PARAMETERS = {"type": "object", "properties": {"b": {"type": "integer", "description": "B."}}}
_TOOL = {
    "type": "function",
    "function": {"name": "zq3", "description": "A.", "parameters": _PARAMETERS},
}
_CHAT = [
    {"role": "user", "content": "Zq1"},
    {"role": "assistant", "content": "Zq2", "reasoning_content": "Zq8"},
    {"role": "user", "content": "Zq9"},
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "content": "Zq7", "tool_call_id": "zq6zq6zq6"},
]


def _first_disagreement(document: Document, tokenizer: Any) -> str | None:
    """A text that the two encode differently, or None if they agree on all that are tried."""
    from tokenizers import Tokenizer

    candidate: Any = Tokenizer.from_str(document.to_json().decode())
    # From tokenizers 1.0 on, only a compiled tokenizer can encode.
    if hasattr(candidate, "compile"):
        candidate = candidate.compile()
    added = list(document.added)
    # Check every added token alone, and a few of them next to words, spaces and each other.
    few = dict.fromkeys([*tokenizer.all_special_tokens[:16], *added[:8], *added[-8:]])
    neighbours = [f"{t}one{t} two {t}\nthree\n{t}{t}  " for t in few]
    for text in [*HARD_TEXTS, *neighbours, *added]:
        for framed in (False, True):
            expected = tokenizer.encode(text, add_special_tokens=framed)
            if list(candidate.encode(text, add_special_tokens=framed).ids) != list(expected):
                return text
    return None


def read_with_transformers(location: Location, *, trust_remote_code: bool) -> ModelParts:
    try:
        from transformers import AutoTokenizer
    except ImportError as error:
        raise TokenmillError(
            f"the tokenizer of {location.name} needs transformers",
            "Install it: pip install transformers",
        ) from error
    try:
        tokenizer = AutoTokenizer.from_pretrained(
            location.repository or str(location.path),
            revision=location.commit or "main",
            trust_remote_code=trust_remote_code,
        )
    except Exception as error:  # Custom code can raise anything.
        cause = str(error).strip().partition("\n")[0]
        raise TokenmillError(
            f"transformers cannot load the tokenizer of {location.name}: {cause}",
            "If the model has a tokenizer.json, give that file as --model."
            if trust_remote_code
            else "If it needs its own code and you trust that, pass --trust-remote-code.",
        ) from error
    return read_loaded(tokenizer, location.path)


def is_tokenizer(source: object) -> bool:
    return hasattr(source, "special_tokens_map") and hasattr(source, "encode")


def read_loaded(tokenizer: Any, folder: Path | None) -> ModelParts:
    """Reads the tokenizer as it is now. `folder` is where it was loaded from, if that is known."""
    if type(tokenizer).__name__.startswith("MistralCommon"):
        if (file := Path(tokenizer._tokenizer_path)).suffix == ".json":
            return read_tekken(file)
        raise _inexpressible(type(tokenizer), "it reads a SentencePiece file in a way of its own")
    # The caller may have changed these since loading, so `init_kwargs` may be out of date.
    config = getattr(tokenizer, "init_kwargs", {}) | {
        key: getattr(tokenizer, key) for key in _SETTINGS if hasattr(tokenizer, key)
    }
    named = tokenizer.special_tokens_map.items()
    parts = ModelParts(
        _express(tokenizer, folder),
        {name: token for name, token in named if token and isinstance(token, str)},
        by_name(tokenizer.chat_template),
        # transformers, too, saves the last two settings only if they are in use.
        tokenizer_config={
            key: value
            for key, value in config.items()
            if key not in _SETTINGS[-2:] or value not in (None, False)
        },
    )
    if _formats_chats_itself(tokenizer):
        parts.why_no_template = formatted_by_code(f"{type(tokenizer).__name__}.apply_chat_template")
    return parts


def _formats_chats_itself(tokenizer: Any) -> bool:
    """Say whether the tokenizer overrides apply_chat_template, to give other text or ids."""
    name = "apply_chat_template"
    stock = (kind for kind in type(tokenizer).__mro__ if kind.__name__ == "PreTrainedTokenizerBase")
    usual = getattr(next(stock, None), name, None)
    own = getattr(tokenizer, name, None)
    if not (usual and own) or getattr(own, "__func__", None) is usual:
        return False

    def ids(apply: Any, length: int) -> object:
        options = {
            "tools": [_TOOL] if length > 3 else None,
            "add_generation_prompt": length % 2 == 1,
        }
        try:
            return apply(copy.deepcopy(_CHAT[:length]), tokenize=True, return_dict=False, **options)
        except Exception:  # A template may refuse a chat, and custom code can raise anything.
            return None

    return any(ids(own, n) != ids(partial(usual, tokenizer), n) for n in range(1, len(_CHAT) + 1))


def _express(tokenizer: Any, folder: Path | None) -> Document:
    kind = type(tokenizer)
    backend = getattr(tokenizer, "backend_tokenizer", None)
    candidates: Iterable[Document]
    if backend is None:
        candidates = _candidates(tokenizer, folder)
    elif (
        kind.__module__.startswith("transformers.")
        and kind.__name__.removesuffix("Fast") in CLASSES
    ):
        return _serialise(backend, kind)
    else:
        candidates = [_serialise(backend, kind)]
        if backend.truncation or backend.padding:
            # Encoding would reset both, and the caller's tokenizer must not change.
            tokenizer = copy.deepcopy(tokenizer)
    cause = "it has no tokenizer.json, SentencePiece model or tiktoken ranks"
    try:
        for document in candidates:
            text = _first_disagreement(document, tokenizer)
            if text is None:
                return document
            cause = f"its code encodes {text!r} differently"
    except Exception as error:  # Custom code can raise anything.
        cause = f"{type(error).__name__}: {error}"
    raise _inexpressible(kind, cause)


def _serialise(backend: Any, kind: type) -> Document:
    try:
        return Document.parse(backend.to_str().encode())
    except Exception as error:  # tokenizers raises a bare Exception for a step written in Python.
        raise _inexpressible(kind, str(error)) from error


def _inexpressible(kind: type, cause: str) -> TokenmillError:
    return TokenmillError(
        f"{kind.__name__} cannot be expressed as a tokenizer.json: {cause}",
        "If the model has a tokenizer.json that you trust, give that file as --model.",
    )


def _candidates(tokenizer: Any, folder: Path | None) -> Iterator[Document]:
    """Each tokenizer.json that may encode as this tokenizer, which is written in Python, does."""
    added = [
        AddedToken(id_, t.content, t.special, t.lstrip, t.rstrip, False, t.single_word)
        for id_, t in sorted(tokenizer.added_tokens_decoder.items())
    ]
    for document in _base_documents(tokenizer, folder):
        document.add(added)
        document.add(special(t) for t in tokenizer.all_special_tokens if t not in document.added)
        _copy_frame(tokenizer, document)
        yield document


def _base_documents(tokenizer: Any, folder: Path | None) -> Iterator[Document]:
    """From its folder, from a SentencePiece or tiktoken object in it, or from transformers."""
    if folder and (folder / "tokenizer.json").is_file():
        yield Document.parse(read_bytes(folder / "tokenizer.json"))
    for part in list(vars(tokenizer).values()):
        if hasattr(part, "serialized_model_proto"):
            file = parse_sentencepiece(part.serialized_model_proto())
            yield convert_sentencepiece(file, Declared(), legacy=True)
            yield convert_sentencepiece(file, Declared(), legacy=False)
        elif hasattr(part, "_mergeable_ranks"):
            document = convert_ranks(part._mergeable_ranks, part._pat_str)
            document.add(map(special, sorted(part._special_tokens, key=part._special_tokens.get)))
            yield document
    # In transformers 4, classes such as Qwen2Tokenizer are written in Python, and have a converter.
    if type(tokenizer).__module__.startswith("transformers."):
        from transformers.convert_slow_tokenizer import SLOW_TO_FAST_CONVERTERS

        if converter := SLOW_TO_FAST_CONVERTERS.get(type(tokenizer).__name__):
            yield Document.parse(converter(tokenizer).converted().to_str().encode())


def _copy_frame(tokenizer: Any, document: Document) -> None:
    """Makes `document` put the same tokens around a text as the tokenizer does."""
    text = tokenizer.encode("a", add_special_tokens=False)
    framed = tokenizer.encode("a")
    start = next((i for i in range(len(framed)) if framed[i : i + len(text)] == text), 0)
    before, after = (
        [token for id_ in side if (token := document.token_of(id_))]
        for side in (framed[:start], framed[start + len(text) :])
    )
    set_frame(document, before, after)
