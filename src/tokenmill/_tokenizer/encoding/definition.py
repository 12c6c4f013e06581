"""What the encoders need to know of a tokenizer.json, read without building the tokenizer."""

from typing import Any

import msgspec
from msgspec import Raw

_NULL = Raw(b"null")


class _Parts(msgspec.Struct):
    """Those that decide ids. A post-processor adds nothing to a chat, but may trim offsets."""

    model: dict[str, Raw]
    added_tokens: Raw = Raw(b"[]")
    normalizer: Raw = _NULL
    pre_tokenizer: Raw = _NULL


class Definition:
    def __init__(self, tokenizer_json: bytes) -> None:
        self._parts = msgspec.json.decode(tokenizer_json, type=_Parts)
        self._model = self._parts.model
        self.normalizers = _steps(msgspec.json.decode(self._parts.normalizer), "normalizers")
        self.pre_tokenizers = _steps(
            msgspec.json.decode(self._parts.pre_tokenizer), "pretokenizers"
        )

    def model_setting(self, name: str) -> Any:
        return msgspec.json.decode(self._model.get(name, _NULL))

    @property
    def is_bpe(self) -> bool:
        return "merges" in self._model

    @property
    def is_byte_level(self) -> bool:
        return self.is_bpe and any(step["type"] == "ByteLevel" for step in self.pre_tokenizers)

    def lean_json(self) -> bytes:
        """A tokenizer that gives the same ids, in the form that loads fastest.

        Merges written as "a b" load in half the time of ["a", "b"] in every library, and mean the
        same if no token has a space.
        """
        model = self._model
        if self.is_bpe and (merges := _merges_as_strings(model["merges"])):
            model = model | {"merges": merges}
        return msgspec.json.encode(msgspec.structs.replace(self._parts, model=model))


def _merges_as_strings(merges: Raw) -> Raw | None:
    # No JSON string holds a raw line break, so once laid out, the joints are plain to find.
    start, joint, between, end = b'[\n [\n  "', b'",\n  "', b'"\n ],\n [\n  "', b'"\n ]\n]'
    pairs = msgspec.json.format(merges, indent=1)
    if not pairs.startswith(start):
        return None
    inner = pairs[len(start) : -len(end)].replace(between, b'","').replace(joint, b" ")
    joined = b'["' + inner + b'"]'
    has_spaces = joined.count(b" ") != pairs.count(joint) or b"\\u0020" in joined
    # The older form also takes a merge that starts with "#version" for a header.
    return None if has_spaces or b'"#version' in joined else Raw(joined)


def _steps(stage: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    if stage and stage["type"] == "Sequence":
        return [step for inner in stage[key] for step in _steps(inner, key)]
    return [stage] if stage else []
