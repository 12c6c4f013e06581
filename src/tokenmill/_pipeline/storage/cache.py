"""Shrinks a cache of block files. It removes no file that a build did not write."""

import math
import re
import time
from typing import NamedTuple

from tokenmill._output.store import Disk, Place
from tokenmill._output.store.cache_use import IN_USE, in_use_since
from tokenmill._output.store.places import PARTIAL
from tokenmill._pipeline.storage.block_file import is_block_file

_BLOCK = re.compile(r"[0-9a-f]{32}\.block")
_UNFINISHED = re.compile(rf"\.[0-9a-f]{{16}}{re.escape(PARTIAL)}")
# A block is written in a moment, so an unfinished file of this age is from a build that died.
_SECONDS_UNTIL_ABANDONED = 3600
_SECONDS_OF_CLOCK_DRIFT = 60


class Pruned(NamedTuple):
    blocks_removed: int
    bytes_removed: int
    blocks_left: int
    bytes_left: int
    # A build is running, and more blocks would have gone if it did not need them.
    was_in_use: bool


def prune(folder: Place, most_bytes: int) -> Pruned:
    """Remove the blocks that have gone unused for longest, until the rest fit."""
    files = sorted(folder.files(), key=lambda file: (file.time, file.name))
    blocks = [
        f for f in files if _BLOCK.fullmatch(f.name) and is_block_file(folder / f.name, f.size)
    ]
    spared_from = math.inf
    if (since := in_use_since(files)) is not None:
        # A build touches each block that it reuses, which a store cannot record.
        spared_from = since - _SECONDS_OF_CLOCK_DRIFT if isinstance(folder, Disk) else -math.inf
    left, count = sum(block.size for block in blocks), 0
    while left > most_bytes and blocks[count].time < spared_from:
        left, count = left - blocks[count].size, count + 1
    abandoned_before = time.time() - _SECONDS_UNTIL_ABANDONED
    leftovers = (f for f in files if _UNFINISHED.fullmatch(f.name) or IN_USE.fullmatch(f.name))
    removed = blocks[:count] + [file for file in leftovers if file.time < abandoned_before]
    folder.remove_files([file.name for file in removed])
    freed = sum(file.size for file in removed)
    return Pruned(count, freed, len(blocks) - count, left, left > most_bytes)
