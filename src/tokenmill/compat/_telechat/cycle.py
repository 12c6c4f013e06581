"""Packs whole samples into a given number of rows, repeating the data as often as needed."""

from bisect import bisect_left, insort

import numpy as np
from numpy.typing import NDArray

from tokenmill._base.layout import RowPlan
from tokenmill._base.tokens import Numbers


def fill_rows(
    samples: Numbers, lengths: NDArray[np.int32], size: int, rows: int, random: np.random.Generator
) -> RowPlan:
    """Fills `rows` rows of `size` tokens. Each pass over the data is shuffled and packed apart.

    Every length must be from 1 to `size`. A build's `pack` would not do here: it sorts by length,
    which would put the copies of a sample side by side in a row.
    """
    orders, counts = [], []
    while rows:
        order = random.permutation(len(samples))
        # Take only enough samples to fill the remaining rows.
        order = order[: np.searchsorted(np.cumsum(lengths[order]), rows * size) + 1]
        row_of = _best_fit_as_they_come(lengths[order].tolist(), size)
        # The last rows are the emptiest. Shuffle, so that any surplus rows are dropped at random.
        row_of = random.permutation(row_of.max() + 1)[row_of]
        counts.append(np.bincount(row_of)[:rows])
        orders.append(order[np.argsort(row_of, kind="stable")][: counts[-1].sum()])
        rows -= len(counts[-1])
    order = np.concatenate(orders)
    return RowPlan.of_whole(samples[order].astype(np.int32), lengths[order], np.concatenate(counts))


def _best_fit_as_they_come(lengths: list[int], size: int) -> Numbers:
    """Each sample's row: the fullest that has room for it, or else a new one."""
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
