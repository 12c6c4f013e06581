"""Looks up tokens in a vocabulary by searching its JSON text, without parsing all of it.

Loading needs only the vocabulary's size and the ids of the added tokens. Parsing 128,000 to
262,000 tokens for that takes 80 to 140 ms longer, before any encoding can start.
"""

import re
from functools import cached_property

import msgspec

_ESCAPE = re.compile(rb"\\(?:u00[01][0-9a-f]|.)")
_LAST_ID = re.compile(rb":\s*(\d+)\s*}$")
# After this many searches, parsing the whole vocabulary is cheaper than searching again.
_MOST_SCANS = 12


class Vocabulary:
    """The model's own tokens, without the added ones. Malformed JSON raises ValueError."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._scanned: dict[str, dict[str, int]] = {}
        escapes = _ESCAPE.findall(text)
        # If the file uses optional escapes, such as \u003c for <, a search could miss a token.
        self._can_scan = text.startswith(b"{") and not {b"\\u", b"\\/"} & set(escapes)
        count = (text.count(b'"') - escapes.count(b'\\"')) // 2
        last = _LAST_ID.search(text[-64:])
        # tokenizers writes the tokens in order of id, so the last id shows if any is skipped.
        if text.startswith(b"[") or (last and int(last[1]) == count - 1):
            self.count, self.largest_id = count, count - 1
        else:
            self.count, self.largest_id = len(self._all), max(self._all.values(), default=-1)

    def id_of(self, token: str) -> int | None:
        # One search finds all tokens with the same start. Most added tokens start with < or [.
        start = token[:1] if token.startswith(("<", "[")) else token[:2]
        if start not in self._scanned:
            # A quote before a space or a colon could be the end of a token, not its start.
            is_ambiguous = start[:1] in " :"
            if not self._can_scan or is_ambiguous or len(self._scanned) == _MOST_SCANS:
                return self._all.get(token)
            self._scanned[start] = self._starting_with(start)
        return self._scanned[start].get(token)

    def token_of(self, id_: int) -> str | None:
        return next((token for token, found in self._all.items() if found == id_), None)

    def _starting_with(self, start: str) -> dict[str, int]:
        spelled = re.escape(msgspec.json.encode(start)[1:-1])
        # Matching the token's start first, and then the quote before it, is much faster than
        # stopping at every quote.
        entry = rb'%b(?<=[^\\]"%b)(?:[^"\\]|\\.)*"\s*:\s*\d+' % (spelled, spelled)
        entries = b",".join(b'"' + found for found in re.findall(entry, self._text))
        return msgspec.json.decode(b"{%b}" % entries, type=dict[str, int])

    @cached_property
    def _all(self) -> dict[str, int]:
        if self._text.startswith(b"["):
            pieces = msgspec.json.decode(self._text, type=list[tuple[str, float]])
            return {piece: id_ for id_, (piece, _) in enumerate(pieces)}
        return msgspec.json.decode(self._text, type=dict[str, int])
