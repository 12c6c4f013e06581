"""Fills a given number of rows with whole examples, passing over them as often as that takes."""

from bisect import bisect_left, insort

import numpy as np
from numpy.typing import NDArray

from tokenmill._base.layout import Layout
from tokenmill._base.tokens import Numbers


def fill_rows(
    examples: Numbers, lengths: NDArray[np.int32], size: int, rows: int, random: np.random.Generator
) -> Layout:
    """Every length is from 1 to `size`. Each pass is shuffled anew, and has rows of its own.

    `pack` sorts by length, which would put the copies of an example side by side in a row.
    """
    orders, counts = [], []
    while rows:
        order = random.permutation(len(examples))
        # This many tokens cannot fit into fewer rows than are still wanted.
        order = order[: np.searchsorted(np.cumsum(lengths[order]), rows * size) + 1]
        row_of = _best_fit_as_they_come(lengths[order].tolist(), size)
        # The rows opened last are the emptiest, so those that are kept are chosen at random.
        row_of = random.permutation(row_of.max() + 1)[row_of]
        counts.append(np.bincount(row_of)[:rows])
        orders.append(order[np.argsort(row_of, kind="stable")][: counts[-1].sum()])
        rows -= len(counts[-1])
    order = np.concatenate(orders)
    return Layout.of_whole(examples[order].astype(np.int32), lengths[order], np.concatenate(counts))


def _best_fit_as_they_come(lengths: list[int], size: int) -> Numbers:
    """Each example's row: the fullest that has room for it, or else a new one."""
    rooms: list[int] = []
    rows_with: dict[int, list[int]] = {}
    row_of, row_count = [], 0
    for length in lengths:
        at = bisect_left(rooms, length)
        if at == len(rooms):
            row, room = row_count, size
            row_count += 1
        else:
            room = rooms[at]
            row = rows_with[room].pop()
            if not rows_with[room]:
                del rooms[at], rows_with[room]
        row_of.append(row)
        if room - length not in rows_with:
            insort(rooms, room - length)
        rows_with.setdefault(room - length, []).append(row)
    return np.array(row_of)
