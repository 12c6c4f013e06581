"""A tokenizer that transformers has loaded, or must load for us."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tokenmill._errors import TokenmillError
from tokenmill._models.agreement import first_disagreement
from tokenmill._models.chat_templates import by_name
from tokenmill._models.classes import CLASSES
from tokenmill._models.document import Document
from tokenmill._models.draft import Draft
from tokenmill._models.location import Location
from tokenmill._models.stand_ins import stand_ins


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
