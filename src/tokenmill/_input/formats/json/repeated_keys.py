"""Warns of a key that an object has twice. Parsers keep its last value and drop the other."""

import json
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from tokenmill._base.concerns import Concern
from tokenmill._input.formats.blocks import Rows

# NumPy is fastest on pieces that stay in the processor's cache.
_PIECE_BYTES = 1 << 17


def may_repeat_a_key(data: bytes, values: list[object]) -> bool:
    """A quick test of a whole block: does the text have as many keys as were parsed from it?"""
    text, keys = np.frombuffer(data, np.uint8), 0
    for start in range(0, len(text), _PIECE_BYTES):
        piece = text[start : start + _PIECE_BYTES + 2]
        # A key ends with an unescaped quote and a colon.
        ends = (piece[:-2] != ord("\\")) & (piece[1:-1] == ord('"')) & (piece[2:] == ord(":"))
        keys += int(np.count_nonzero(ends))
    return not _has_keys(values, keys)


def note_repeated_key(rows: Rows, line: int, text: bytes, value: object) -> None:
    if _has_keys([value], text.count(b'":') - text.count(b'\\":')):
        return
    repeated: list[str] = []

    def check(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        kept = dict(pairs)
        if len(kept) < len(pairs):
            repeated.extend(key for key, item in pairs if kept[key] != item)
        return kept

    with suppress(ValueError, RecursionError):
        parser = json.JSONDecoder(object_pairs_hook=check, strict=False)
        parser.raw_decode(text.decode("utf-8-sig").lstrip())
    if repeated:
        message = (
            f'an object has the key "{repeated[0][:60]}" twice, and only its last value was used. '
            'Remove one, or add the "}, {" that is missing between two objects.'
        )
        rows.concerns.append((Concern("repeated_key", message), line))


def _has_keys(level: list[Any], count: int) -> bool:
    """Counts keys one level of nesting at a time, and stops as soon as it has found them all."""
    while level:
        try:
            # A level is usually all objects, as rows and messages are.
            count -= sum(map(dict.__len__, level))
            objects, arrays = level, []
        except TypeError:
            objects = [value for value in level if type(value) is dict]
            arrays = [value for value in level if type(value) is list]
            count -= sum(map(len, objects))
        if objects and count <= 0:
            break
        level = list(chain.from_iterable(chain(map(dict.values, objects), arrays)))
    return count == 0
