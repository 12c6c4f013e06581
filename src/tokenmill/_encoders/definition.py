"""What the encoders need to know of a tokenizer.json, read without building the tokenizer."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

_object = msgspec.json.Decoder(dict[str, Raw])


class Definition:
    def __init__(self, tokenizer_json: bytes) -> None:
        self._parts = _object.decode(tokenizer_json)
        self._model = _object.decode(self._parts["model"])
        self.normalizers = list(_steps(self._parts.get("normalizer"), "normalizers"))
        self.pre_tokenizers = list(_steps(self._parts.get("pre_tokenizer"), "pretokenizers"))

    def model_setting(self, name: str) -> Any:
        return msgspec.json.decode(self._model.get(name, b"null"))

    @property
    def is_bpe(self) -> bool:
        return "merges" in self._model

    @property
    def is_byte_level(self) -> bool:
        return self.is_bpe and any(step["type"] == "ByteLevel" for step in self.pre_tokenizers)

    def lean_json(self) -> bytes:
        """The same tokenizer with no post-processor, in the form that loads fastest.

        A post-processor adds nothing to a chat, but may trim offsets. Merges written as "a b" load
        in half the time of ["a", "b"] in every library, and mean the same if no token has a space.
        """
        model = self._model
        if self.is_bpe and (merges := _merges_as_strings(model["merges"])):
            model = model | {"merges": merges}
        return msgspec.json.encode(self._parts | {"model": model, "post_processor": None})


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


def _steps(stage: Any, key: str) -> Iterator[dict[str, Any]]:
    if isinstance(stage, Raw):
        stage = msgspec.json.decode(stage)
    if stage and stage["type"] == "Sequence":
        for step in stage[key]:
            yield from _steps(step, key)
    elif stage:
        yield stage
