"""Fills a given number of rows with whole examples, in shuffled order and over and over."""

import numpy as np
from numpy.typing import NDArray

from tokenmill._layout import Layout
from tokenmill._tokens import Numbers, offsets_of


def fill_rows(
    examples: Numbers, lengths: NDArray[np.int32], size: int, rows: int, random: np.random.Generator
) -> Layout:
    """Each pass over the examples is shuffled anew, and a row ends where the next does not fit.

    Every length is from 1 to `size`. Unlike best fit, this does not put equal lengths side by side,
    so the copies of an example are no likelier than others to share a row.
    """
    # No row holds more than `size` tokens, so this many passes cannot run out.
    passes = rows * size // int(lengths.sum(dtype=np.int64)) + 1
    order = random.permuted(np.tile(np.arange(len(examples)), (passes, 1)), axis=1).ravel()
    offsets = offsets_of(lengths[order])
    next_start = np.searchsorted(offsets, offsets + size, side="right") - 1
    starts = [0]
    for _ in range(rows):
        starts.append(next_start.item(starts[-1]))
    order = order[: starts[-1]]
    return Layout.of_whole(examples[order], lengths[order], np.diff(starts))
