"""Shrinks a cache of block files. It removes no file that a build did not write."""

import re
import time
from typing import NamedTuple

from tokenmill._output.store import Place
from tokenmill._output.store.places import PARTIAL

_BLOCK = re.compile(r"[0-9a-f]{32}\.block")
_UNFINISHED = re.compile(rf"\.[0-9a-f]{{16}}{re.escape(PARTIAL)}")
# A block is written in a moment, so an unfinished file of this age is from a build that died.
_SECONDS_UNTIL_ABANDONED = 3600


class Pruned(NamedTuple):
    blocks_removed: int
    bytes_removed: int
    blocks_left: int
    bytes_left: int


def prune(folder: Place, most_bytes: int) -> Pruned:
    """Removes the blocks that have gone unused for longest, until the rest fit."""
    files = sorted(folder.files(), key=lambda file: (file.time, file.name))
    blocks = [file for file in files if _BLOCK.fullmatch(file.name)]
    left, count = sum(block.size for block in blocks), 0
    while left > most_bytes:
        left, count = left - blocks[count].size, count + 1
    abandoned_before = time.time() - _SECONDS_UNTIL_ABANDONED
    removed = blocks[:count]
    removed += [f for f in files if _UNFINISHED.fullmatch(f.name) and f.time < abandoned_before]
    folder.remove_files([file.name for file in removed])
    return Pruned(count, sum(file.size for file in removed), len(blocks) - count, left)
