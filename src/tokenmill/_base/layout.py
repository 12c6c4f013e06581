"""The index of all samples, and the plan of which output row each goes in. Neither holds tokens.

Nothing else in memory grows with the data, so these use the narrowest integer types that will do.
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenmill._base.tokens import Flags, Numbers, offsets_of, ranges

Hashes = NDArray[np.uint64]
Counts = NDArray[np.int32]
# Each of these is a position in the index, and so stands for a sample.
Positions = NDArray[np.int32]

Integer = TypeVar("Integer", bound=np.integer)

MOST_SAMPLES = 2**31 - 1
_AT_ONCE = 1 << 18


class Index(Struct, frozen=True):
    """Columns with one value for each sample, in the order of the input."""

    lengths: Counts
    trained: Counts
    # Each answer that is trained is counted in exactly one sample.
    answers: NDArray[np.uint16]
    # This is the line of the sample's input row, counted from the start of its block.
    line: Counts
    # These say whether it is its row's first sample, and whether that row lost tokens to the limit.
    starts_row: Flags
    shortened: Flags

    def __len__(self) -> int:
        return len(self.lengths)

    def rows(self) -> Counts:
        """Return each sample's row, numbered from 1 through all sources."""
        return np.cumsum(self.starts_row, dtype=np.int32)


class Sharing(Struct, frozen=True):
    """Under --tree, these have a value for each sample. Otherwise they are empty."""

    # It takes this many tokens from the sample before it, and its block holds only the rest.
    shared: Counts
    # It may take this many from any other sample that has the same key.
    openings: Counts
    keys: Hashes

    def none(self) -> "Sharing":
        return Sharing(self.shared[:0], self.openings[:0], self.keys[:0])


class RowPlan(Struct, frozen=True):
    """Output rows as pieces of samples: row i has the pieces offsets[i]:offsets[i + 1]."""

    samples: Positions
    starts: Counts
    lengths: Counts
    offsets: Numbers

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @staticmethod
    def of_whole(samples: Positions, lengths: Counts, per_row: Numbers | None = None) -> "RowPlan":
        """Lay out uncut samples in this order. Row i takes `per_row[i]` of them, by default one."""
        offsets = np.arange(len(samples) + 1) if per_row is None else offsets_of(per_row)
        return RowPlan(samples, np.broadcast_to(np.int32(0), len(samples)), lengths, offsets)

    def row_lengths(self) -> Counts:
        lengths: Counts = np.add.reduceat(self.lengths, self.offsets[:-1], dtype=np.int32)
        return lengths

    def take(self, rows: Numbers) -> "RowPlan":
        counts = self.offsets[rows + 1] - self.offsets[rows]
        pieces = ranges(self.offsets[rows], counts)
        return RowPlan(
            self.samples[pieces], self.starts[pieces], self.lengths[pieces], offsets_of(counts)
        )


def positions_of(flags: Flags) -> Positions:
    return np.arange(len(flags), dtype=np.int32)[flags]


def distinct(values: NDArray[Integer]) -> NDArray[Integer]:
    """Do as `np.unique` does, which would import `numpy.ma` and add 10 ms to every build."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def owners_of(starts: Positions, samples: Positions) -> Positions:
    """Find which source, block or bucket each sample is in, given the first sample of each."""
    return (np.searchsorted(starts, samples, side="right") - 1).astype(np.int32)


def chunks(count: int) -> Iterator[slice]:
    """Yield slices that cover `count` items. They keep temporary arrays small."""
    return (slice(start, start + _AT_ONCE) for start in range(0, count, _AT_ONCE))


def cut_evenly(sizes: NDArray[np.integer], most: int) -> list[range]:
    """Cut the items into consecutive ranges whose sizes add up about equally, to about `most`."""
    ends = sizes.astype(np.int64)
    np.cumsum(ends, out=ends)
    count = -(-int(ends[-1]) // most) if len(ends) else 1
    cuts = np.searchsorted(
        ends, [int(ends[-1]) * n // count for n in range(1, count)], side="right"
    )
    bounds = sorted({0, *cuts.tolist(), len(sizes)})
    return list(map(range, bounds, bounds[1:])) or [range(0)]
