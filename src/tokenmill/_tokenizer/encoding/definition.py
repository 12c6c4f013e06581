"""Parts of a tokenizer.json, read without building the tokenizer."""

from typing import Any

import msgspec
from msgspec import Raw

_NULL = Raw(b"null")


class _Parts(msgspec.Struct):
    """The parts that decide ids. The post-processor is left out, because it may trim offsets."""

    model: dict[str, Raw]
    added_tokens: Raw = Raw(b"[]")
    normalizer: Raw = _NULL
    pre_tokenizer: Raw = _NULL


def vocabulary_of(tokenizer_json: bytes) -> Any:
    """Ids by token, or for a Unigram model a list of tokens with their scores."""
    return msgspec.json.decode(msgspec.json.decode(tokenizer_json, type=_Parts).model["vocab"])


def lean_json(tokenizer_json: bytes) -> bytes:
    """A tokenizer that gives the same ids, in the form that `tokenizers` loads fastest.

    Merges written as "a b" load in half the time of ["a", "b"], and mean the same if no token has
    a space.
    """
    parts = msgspec.json.decode(tokenizer_json, type=_Parts)
    if merges := _merges_as_strings(parts.model.get("merges", _NULL)):
        parts.model["merges"] = merges
    return msgspec.json.encode(parts)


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
