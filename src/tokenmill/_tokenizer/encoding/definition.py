"""Parts of a tokenizer.json, read without building the tokenizer."""

from typing import Any

import msgspec
from msgspec import Raw

_NULL = Raw(b"null")
_NOT_FOR_IDS = ("post_processor", "decoder", "padding", "truncation")


def vocabulary_of(tokenizer_json: bytes) -> Any:
    """Ids by token, or for a Unigram model a list of tokens with their scores."""
    return msgspec.json.decode(_fields(_fields(tokenizer_json)["model"])["vocab"])


def lean_json(tokenizer_json: bytes) -> bytes:
    """A tokenizer that gives the same ids, in the form that `tokenizers` loads fastest.

    Merges written as "a b" load in half the time of ["a", "b"], and mean the same if no token has
    a space. The post-processor is left out, because it may trim offsets.
    """
    parts = {k: v for k, v in _fields(tokenizer_json).items() if k not in _NOT_FOR_IDS}
    model = _fields(parts["model"])
    if merges := _merges_as_strings(model.get("merges", _NULL)):
        model["merges"] = merges
    return msgspec.json.encode({**parts, "model": model})


def _fields(text: bytes | Raw) -> dict[str, Raw]:
    return msgspec.json.decode(text, type=dict[str, Raw])


def _merges_as_strings(merges: Raw) -> Raw | None:
    # Decoding 500,000 pairs would take longer than it saves, so edit the JSON as text. No JSON
    # string holds a raw line break, so once it is indented, these separators cannot be in a token.
    start, joint, between, end = b'[\n [\n  "', b'",\n  "', b'"\n ],\n [\n  "', b'"\n ]\n]'
    pairs = msgspec.json.format(merges, indent=1)
    if not pairs.startswith(start):
        return None
    inner = pairs[len(start) : -len(end)].replace(between, b'","').replace(joint, b" ")
    joined = b'["' + inner + b'"]'
    has_spaces = joined.count(b" ") != pairs.count(joint) or b"\\u0020" in joined
    # In this form, a merge that starts with "#version" would be skipped as a header.
    return None if has_spaces or b'"#version' in joined else Raw(joined)
