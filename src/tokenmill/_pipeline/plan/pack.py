"""Puts samples into rows of a fixed size."""

from bisect import bisect_left, insort

import numpy as np

from tokenmill._base.layout import Counts, Positions, RowPlan
from tokenmill._base.tokens import Numbers, offsets_of
from tokenmill._pipeline.plan.seeding import shuffled


def pack(samples: Positions, lengths: Counts, size: int, random: np.random.Generator) -> RowPlan:
    """Pack whole samples by best-fit decreasing. The rows come out in a random order."""
    # Shuffle first, or neighbours of equal length in the input would tend to share a row.
    order = shuffled(len(samples), random)
    order = order[_argsort_small(size - lengths[order])]
    row_of = _best_fit(lengths[order], size)
    row_of = shuffled(int(row_of.max(initial=-1)) + 1, random)[row_of]
    order = order[np.argsort(row_of, kind="stable")]
    per_row = np.bincount(row_of)
    return RowPlan.of_whole(samples[order], lengths[order], per_row)


def wrap(samples: Positions, lengths: Counts, size: int) -> RowPlan:
    """Put the samples end to end, and start a new row every `size` tokens."""
    offsets = offsets_of(lengths)
    row_starts = np.arange(0, offsets[-1], size)
    firsts = np.searchsorted(offsets, row_starts, side="right") - 1
    is_cut = offsets[firsts] < row_starts
    cut, at = firsts[is_cut], (row_starts - offsets[firsts])[is_cut]
    starts = np.insert(np.zeros_like(lengths), cut + 1, at)
    return RowPlan(
        np.insert(samples, cut, samples[cut]),
        starts,
        np.insert(lengths, cut, at) - starts,
        np.append(firsts + np.cumsum(is_cut), len(starts)),
    )


def _argsort_small(values: Counts) -> Numbers:
    # NumPy sorts 16-bit numbers by radix, in linear time.
    fits = values.max(initial=0) < 1 << 16
    return np.argsort(values.astype(np.uint16) if fits else values, kind="stable")


class _OpenRows:
    """The rows that are not yet full, grouped by the room that they have left."""

    def __init__(self) -> None:
        self._rooms: list[int] = []
        self._rows: dict[int, list[Numbers]] = {}

    def add(self, room: int, rows: Numbers) -> None:
        if room and len(rows):
            if room not in self._rows:
                insort(self._rooms, room)
            self._rows.setdefault(room, []).append(rows)

    def tightest(self, length: int) -> int | None:
        at = bisect_left(self._rooms, length)
        return self._rooms[at] if at < len(self._rooms) else None

    def take(self, room: int, most: int) -> Numbers:
        stack = self._rows[room]
        rows = stack.pop()
        if len(rows) > most:
            stack.append(rows[most:])
        if not stack:
            del self._rows[room], self._rooms[bisect_left(self._rooms, room)]
        return rows[:most]


def _best_fit(lengths: Counts, size: int) -> Counts:
    """Returns each sample's row. `lengths` must be sorted from longest to shortest.

    Best fit puts a sample in the row with the least room that can hold it. That row stays the best
    choice for more samples of the same length, until it is too full. So all samples of one length
    are placed in a few steps: five rows with room for 100 take ten samples of 40 at once.
    """
    row_of = np.empty(len(lengths), np.int32)
    open_rows, row_count, placed = _OpenRows(), 0, 0
    ends = [*(np.flatnonzero(np.diff(lengths)) + 1).tolist(), len(lengths)]
    for end in ends:
        while left := end - placed:
            length = int(lengths[placed])
            room = open_rows.tightest(length)
            each = min((room or size) // length, left)
            if room:
                rows = open_rows.take(room, left // each)
            else:
                rows = np.arange(row_count, row_count + left // each)
                row_count += len(rows)
            row_of[placed : placed + each * len(rows)] = rows.repeat(each) if each > 1 else rows
            placed += each * len(rows)
            open_rows.add((room or size) - each * length, rows)
    return row_of
