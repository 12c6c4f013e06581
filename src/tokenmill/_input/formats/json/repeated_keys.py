"""Warns of a key that an object has twice. Parsers keep its last value and drop the other."""

import json
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from tokenmill._base.concerns import Concern
from tokenmill._input.formats.blocks import Rows


def may_repeat_a_key(data: bytes, values: list[object]) -> bool:
    """A quick test of a whole block: does the text have as many keys as were parsed from it?"""
    text = np.frombuffer(data, np.uint8)
    before_colons = np.flatnonzero(text[2:] == ord(":"))
    ends_a_key = (text[before_colons + 1] == ord('"')) & (text[before_colons] != ord("\\"))
    return int(np.count_nonzero(ends_a_key)) != _count_keys(values)


def note_repeated_key(rows: Rows, line: int, text: bytes, value: object) -> None:
    if text.count(b'":') - text.count(b'\\":') == _count_keys([value]):
        return
    repeated = []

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


def _count_keys(level: list[Any]) -> int:
    count = 0
    while level:
        objects = [value for value in level if type(value) is dict]
        arrays = [value for value in level if type(value) is list]
        count += sum(map(len, objects))
        level = list(chain.from_iterable(chain(map(dict.values, objects), arrays)))
    return count
