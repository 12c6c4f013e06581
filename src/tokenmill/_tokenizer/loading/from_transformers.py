"""A tokenizer that transformers has loaded, or must load for us."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading.chat_templates import by_name
from tokenmill._tokenizer.loading.definition.classes import CLASSES
from tokenmill._tokenizer.loading.definition.document import Document
from tokenmill._tokenizer.loading.draft import Draft
from tokenmill._tokenizer.loading.location import Location
from tokenmill._tokenizer.loading.stand_ins import stand_ins

_HARD_TEXTS = (
    "",
    " ",
    "Hello, World! It's 12345.678; they'RE  here.",
    "  leading and trailing  ",
    "tabs\tand\r\nlines\n\n\n    indented\n",
    "def f(x):\n        return {'a': x[0] // 2}  # camelCase snake_case",
    "é e\u0301 ﬁ Ａ１ ß İ \u00a0\u2028\u200b\u3000",
    "你好，世界。こんにちは 한국어 مرحبا नमस्ते ไทย Привет",
    "👩\u200d👩\u200d👧 🇫🇷 \U00020000 \x00\x7f\ufffd",
    "▁already ▁▁marked Ġ ##sub <0x41> <b>",
    "a" * 300 + " " * 40 + "=" * 70,
)


def first_disagreement(document: Document, tokenizer: Any) -> str | None:
    from tokenizers import Tokenizer

    candidate = Tokenizer.from_buffer(document.to_json())
    added = list(document.added)
    # Every added token's id is checked, and how a few of them treat their neighbours.
    few = dict.fromkeys([*tokenizer.all_special_tokens[:16], *added[:8], *added[-8:]])
    neighbours = [f"{t}one{t} two {t}\nthree\n{t}{t}  " for t in few]
    for text in [*_HARD_TEXTS, *neighbours, *added]:
        for framed in (False, True):
            expected = tokenizer.encode(text, add_special_tokens=framed)
            if candidate.encode(text, add_special_tokens=framed).ids != list(expected):
                return text
    return None


def read_with_transformers(location: Location, *, trust_remote_code: bool) -> Draft:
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


def read_loaded(tokenizer: Any, folder: Path | None) -> Draft:
    keys = ("model_max_length", "padding_side", "truncation_side", "split_special_tokens")
    config = {key: getattr(tokenizer, key) for key in keys if hasattr(tokenizer, key)}
    named = tokenizer.special_tokens_map.items()
    return Draft(
        _express(tokenizer, folder),
        {name: token for name, token in named if token and isinstance(token, str)},
        by_name(tokenizer.chat_template),
        tokenizer_config=getattr(tokenizer, "init_kwargs", {}) | config,
    )


def _express(tokenizer: Any, folder: Path | None) -> Document:
    kind = type(tokenizer)
    backend = getattr(tokenizer, "backend_tokenizer", None)
    candidates: Iterable[Document]
    if backend is None:
        candidates = stand_ins(tokenizer, folder)
    elif kind.__module__.startswith("transformers.") and kind.__name__ in CLASSES:
        return _serialise(backend, kind)
    else:
        candidates = [_serialise(backend, kind)]
        if backend.truncation or backend.padding:
            # Encoding would reset both, and the caller's tokenizer must not change.
            tokenizer = copy.deepcopy(tokenizer)
    cause = "it has no tokenizer.json, SentencePiece model or tiktoken ranks"
    try:
        for document in candidates:
            text = first_disagreement(document, tokenizer)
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
