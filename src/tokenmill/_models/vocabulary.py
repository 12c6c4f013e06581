"""Look-ups in a vocabulary that stays as JSON text where it can: parsing one slows start-up."""

import re
from functools import cached_property

import msgspec

# Inside a key a quote is escaped, and a closing quote is never followed by a bracket.
_BRACKETED_ENTRY = re.compile(rb'"(?<!\\")[<\[](?:[^"\\]|\\.)*"\s*:\s*\d+')
_ESCAPED_BRACKET = re.compile(rb"\\u00(?:3[cC]|5[bB])")
_LAST_ID = re.compile(rb":\s*(\d+)\s*}$")


class Vocabulary:
    """The model's own tokens, without the added ones. Malformed JSON raises ValueError."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._is_list = text.startswith(b"[")
        self.count, self.largest_id = self._measure()

    def id_of(self, token: str) -> int | None:
        if token.startswith(("<", "[")):
            return self._bracketed.get(token)
        return self._all.get(token)

    def token_of(self, id_: int) -> str | None:
        return next((token for token, found in self._all.items() if found == id_), None)

    def _measure(self) -> tuple[int, int]:
        if self._is_list:
            count = max(self._all.values(), default=-1) + 1
            return count, count - 1
        # tokenizers writes entries in order, so the last id shows that none is skipped.
        if last := _LAST_ID.search(self._text[-64:]):
            unescaped = self._text.replace(b"\\\\", b"")
            count = (unescaped.count(b'"') - unescaped.count(b'\\"')) // 2
            if int(last[1]) == count - 1:
                return count, count - 1
        return len(self._all), max(self._all.values(), default=-1)

    @cached_property
    def _bracketed(self) -> dict[str, int]:
        """The tokens that begin as nearly all added tokens do."""
        if self._is_list or _ESCAPED_BRACKET.search(self._text):
            return self._all
        entries = b",".join(_BRACKETED_ENTRY.findall(self._text))
        return msgspec.json.decode(b"{%b}" % entries, type=dict[str, int])

    @cached_property
    def _all(self) -> dict[str, int]:
        if self._is_list:
            pieces = msgspec.json.decode(self._text, type=list[tuple[str, float]])
            return {piece: id_ for id_, (piece, _) in enumerate(pieces)}
        return msgspec.json.decode(self._text, type=dict[str, int])
