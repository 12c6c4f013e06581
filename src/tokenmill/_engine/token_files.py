"""A block's tokens on disk until they are written: one number each, trained in its top bit."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from tokenmill._tokens import Ids, Numbers, Tokens, offsets_of

_TRAINED_BIT = 31
PADDING = -1


def token_file(work: Path, block: int) -> Path:
    return work / f"{block}.tokens"


def to_stored(tokens: Tokens) -> Ids:
    stored = tokens.trained.astype(np.uint32)
    stored <<= _TRAINED_BIT
    stored |= tokens.ids
    return stored


def from_stored(stored: Ids, offsets: Numbers) -> Tokens:
    return Tokens(stored & np.uint32((1 << _TRAINED_BIT) - 1), stored.view(np.int32) < 0, offsets)


def gather(work: Path, blocks: Numbers, starts: Numbers, lengths: Numbers, pad_id: int) -> Ids:
    """These pieces of the blocks' tokens, end to end. A piece of the block PADDING is padding."""
    offsets = offsets_of(lengths)
    gathered = np.empty(offsets[-1], np.uint32)
    # Pieces that follow one another in a file, as in an unshuffled build, are one copy.
    follows = (blocks[1:] == blocks[:-1]) & (starts[1:] == starts[:-1] + lengths[:-1])
    firsts = np.flatnonzero(np.append(True, ~follows)[: len(blocks)])
    runs = np.column_stack([starts[firsts], offsets[firsts], offsets[np.append(firsts[1:], -1)]])
    order = np.argsort(blocks[firsts], kind="stable")
    used, bounds = np.unique(blocks[firsts][order], return_index=True)
    for block, (first, last) in zip(used.tolist(), pairwise([*bounds, len(order)]), strict=True):
        copies = runs[order[first:last]].tolist()
        if block == PADDING:
            for _, at, end in copies:
                gathered[at:end] = pad_id
            continue
        source, target = np.memmap(token_file(work, block), np.uint32, "r").data, gathered.data
        for start, at, end in copies:
            target[at:end] = source[start : start + end - at]
    return gathered
