"""Searches a block's rows. One fast pass over all their text picks the places for the rules."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import cast

from tokenmill._base import core
from tokenmill._base.json_text import json_bytes
from tokenmill._input.redaction.personal import personal_details_in
from tokenmill._input.redaction.secrets import ANCHORS, Found, secrets_in

_Search = Callable[[list[bytes]], list[list[int]]]

# The rules see this many bytes around each place. A private key's body needs more.
_BEFORE, _AFTER, _AFTER_A_KEY_HEADER = 100, 150, 24_000
_REST_OF_WORD = re.compile(rb"[^ ]{0,20000}")


def search(rows: Sequence[object], *, personal: bool) -> dict[int, list[Found]]:
    """Return what each row holds, in order, if it holds anything."""
    texts = list(map(_as_json, rows))
    places = enumerate(_search_for_anchors()(texts))
    found = {row: list(_secrets_near(texts[row], own)) for row, own in places if own}
    for row, text in enumerate(texts if personal else ()):
        found.setdefault(row, []).extend(sorted(personal_details_in(text)))
    return {row: own for row, own in found.items() if own}


def _as_json(row: object) -> bytes:
    try:
        return json_bytes(row)
    except TypeError:
        # A row in memory may have keys that JSON cannot have.
        return json_bytes(repr(row))
    except RecursionError:
        # Such a row is refused, and nothing of it is written.
        return b""


@cache
def _search_for_anchors() -> _Search:
    if core.native:
        return cast(_Search, core.native.Search(ANCHORS).starts)
    anchors = re.compile(ANCHORS.encode())
    return lambda texts: [[match.start() for match in anchors.finditer(text)] for text in texts]


def _secrets_near(text: bytes, places: list[int]) -> Iterator[Found]:
    """Neighbouring places share a stretch of text, so the rules read no byte twice."""
    stretches: list[list[int]] = []
    for place in places:
        end = place + (_AFTER_A_KEY_HEADER if text.startswith(b"BEGIN ", place) else _AFTER)
        if not stretches or place - _BEFORE > stretches[-1][1]:
            stretches.append([max(place - _BEFORE, 0), 0])
        if end > stretches[-1][1]:
            rest = _REST_OF_WORD.match(text, end)
            stretches[-1][1] = rest.end() if rest else end
    for start, end in stretches:
        yield from secrets_in(text[start:end].decode(errors="ignore"))
