"""How tokens are stored between encoding and writing: a uint32 each.

The top bit says "trained", the next eight are the token's mark, and the rest is its id.
"""

import errno
from itertools import pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenmill._base.layout import Counts, Positions
from tokenmill._base.tokens import Ids, Numbers, Tokens, offsets_of
from tokenmill._output.store import Disk, Place

_TRAINED_BIT, _ID_BITS = 31, 23
MOST_IDS = 1 << _ID_BITS
TOKEN_BYTES = 4
PADDING = -1


class TokenFiles(Struct, frozen=True):
    """Block files or buckets, by number. Both kinds begin with their tokens."""

    folder: Place
    names: dict[int, str]

    @property
    def tokens_at_once(self) -> int:
        """How many to gather in one go. In a remote store, take more to save requests."""
        return 1 << 21 if isinstance(self.folder, Disk) else 1 << 26


def to_stored(tokens: Tokens) -> Ids:
    stored = tokens.trained.astype(np.uint32)
    stored <<= _TRAINED_BIT
    stored |= tokens.ids
    return stored


def add_marks(stored: Ids, tokens: Tokens) -> None:
    """This comes after hashing, since equal samples are duplicates whatever their marks."""
    stored |= np.left_shift(tokens.marks, _ID_BITS, dtype=np.uint32)


def from_stored(stored: Ids, offsets: Numbers) -> Tokens:
    marks = (stored >> _ID_BITS).astype(np.uint8)
    return Tokens(stored & np.uint32(MOST_IDS - 1), stored.view(np.int32) < 0, offsets, marks)


def gather(
    files: TokenFiles,
    numbers: Positions,
    starts: NDArray[np.integer],
    lengths: Counts,
    pad_id: int = 0,
) -> Ids:
    """Read pieces of the files, and join them in one array.

    Piece i is `lengths[i]` tokens from `starts[i]` in file `numbers[i]`. If that number is PADDING,
    the piece is filled with `pad_id`.
    """
    offsets = offsets_of(lengths)
    gathered = np.empty(offsets[-1], np.uint32)
    if PADDING in numbers:
        gathered.fill(pad_id)
    # Join pieces that follow one another in a file, as in an unshuffled build, into runs. A run is
    # its start in the file, and its start and end in the result.
    follows = (numbers[1:] == numbers[:-1]) & (starts[1:] == starts[:-1] + lengths[:-1])
    firsts = np.flatnonzero(np.append(True, ~follows))
    runs = np.column_stack([starts[firsts], offsets[firsts], offsets[np.append(firsts[1:], -1)]])
    order = np.argsort(numbers[firsts], kind="stable")
    order = order[numbers[firsts][order] != PADDING]
    runs = runs[order]
    used, bounds = np.unique(numbers[firsts][order], return_index=True)
    lows = np.minimum.reduceat(runs[:, 0], bounds).tolist()
    highs = np.maximum.reduceat(runs[:, 0] + runs[:, 2] - runs[:, 1], bounds).tolist()
    wanted = [
        (files.names[number], low * TOKEN_BYTES, high * TOKEN_BYTES)
        for number, low, high in zip(used.tolist(), lows, highs, strict=True)
    ]
    target, parts = gathered.data.cast("B"), pairwise([*bounds.tolist(), len(runs)])
    runs *= TOKEN_BYTES
    for (name, low, high), source, (first, last) in zip(
        wanted, files.folder.ranges(wanted), parts, strict=True
    ):
        if len(source) != high - low:
            raise OSError(errno.EIO, "an encoded block was cut short", str(files.folder / name))
        runs[first:last, 0] -= low
        begins, ats, ends = runs[first:last].T
        stops = begins + ends - ats
        for begin, stop, at, end in zip(
            *(c.tolist() for c in (begins, stops, ats, ends)), strict=True
        ):
            target[at:end] = source[begin:stop]
    return gathered
