"""Look-ups in a vocabulary that stays as JSON text where it can: parsing one slows start-up."""

import re
from functools import cached_property

import msgspec

_ESCAPE = re.compile(rb"\\(?:u00[01][0-9a-f]|.)")
_LAST_ID = re.compile(rb":\s*(\d+)\s*}$")
# Beyond this, one parse is cheaper than more scans.
_MOST_SCANS = 12


class Vocabulary:
    """The model's own tokens, without the added ones. Malformed JSON raises ValueError."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._scanned: dict[str, dict[str, int]] = {}
        escapes = _ESCAPE.findall(text)
        # With optional escapes, a token has more than one spelling to search for.
        self._can_scan = text.startswith(b"{") and not {b"\\u", b"\\/"} & set(escapes)
        count = (text.count(b'"') - escapes.count(b'\\"')) // 2
        last = _LAST_ID.search(text[-64:])
        # tokenizers writes entries in order, so the last id shows that none is skipped.
        if text.startswith(b"[") or (last and int(last[1]) == count - 1):
            self.count, self.largest_id = count, count - 1
        else:
            self.count, self.largest_id = len(self._all), max(self._all.values(), default=-1)

    def id_of(self, token: str) -> int | None:
        # Added tokens begin in very few ways.
        start = token[:1] if token.startswith(("<", "[")) else token[:2]
        if start not in self._scanned:
            # After a closing quote come only whitespace and a colon.
            is_ambiguous = start[:1] in " :"
            if not self._can_scan or is_ambiguous or len(self._scanned) == _MOST_SCANS:
                return self._all.get(token)
            self._scanned[start] = self._starting_with(start)
        return self._scanned[start].get(token)

    def token_of(self, id_: int) -> str | None:
        return next((token for token, found in self._all.items() if found == id_), None)

    def _starting_with(self, start: str) -> dict[str, int]:
        spelled = re.escape(msgspec.json.encode(start)[1:-1])
        # Looking back for the opening quote lets the search skip the many others.
        entry = rb'%b(?<=[^\\]"%b)(?:[^"\\]|\\.)*"\s*:\s*\d+' % (spelled, spelled)
        entries = b",".join(b'"' + found for found in re.findall(entry, self._text))
        return msgspec.json.decode(b"{%b}" % entries, type=dict[str, int])

    @cached_property
    def _all(self) -> dict[str, int]:
        if self._text.startswith(b"["):
            pieces = msgspec.json.decode(self._text, type=list[tuple[str, float]])
            return {piece: id_ for id_, (piece, _) in enumerate(pieces)}
        return msgspec.json.decode(self._text, type=dict[str, int])
