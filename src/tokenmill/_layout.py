"""The index of all examples, and the plan of which go where. Neither holds a token."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from tokenmill._tokens import Flags, Numbers, offsets_of, ranges

Hashes = NDArray[np.uint64]


@dataclass(frozen=True, slots=True)
class Index:
    """One entry for each example, in the order of the input."""

    lengths: NDArray[np.int32]
    trained: NDArray[np.int32]
    # Of its ids and labels, and of the source row that it came from.
    content: Hashes
    row_content: Hashes
    line: Numbers
    source: NDArray[np.int32]
    # Whether it is its row's first example, and whether that row lost tokens to the limit.
    starts_row: Flags
    shortened: Flags

    def __len__(self) -> int:
        return len(self.lengths)

    def rows(self) -> Numbers:
        """Each example's row, numbered through all sources."""
        return np.cumsum(self.starts_row, dtype=np.int64) - 1

    @staticmethod
    def join(parts: Sequence["Index"]) -> "Index":
        names = (column.name for column in fields(Index))
        return Index(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


@dataclass(frozen=True, slots=True)
class Layout:
    """Output rows as pieces of examples: row i has the pieces offsets[i]:offsets[i + 1]."""

    examples: Numbers
    starts: NDArray[np.int32]
    lengths: NDArray[np.int32]
    offsets: Numbers

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @staticmethod
    def of_whole(
        examples: Numbers, lengths: NDArray[np.int32], per_row: Numbers | None = None
    ) -> "Layout":
        """Whole examples in this order: one in each row, or else `per_row`."""
        offsets = np.arange(len(examples) + 1) if per_row is None else offsets_of(per_row)
        return Layout(examples, np.zeros(len(examples), np.int32), lengths, offsets)

    def row_lengths(self) -> Numbers:
        return np.diff(offsets_of(self.lengths)[self.offsets])

    def take(self, rows: Numbers) -> "Layout":
        counts = self.offsets[rows + 1] - self.offsets[rows]
        pieces = ranges(self.offsets[rows], counts)
        return Layout(
            self.examples[pieces], self.starts[pieces], self.lengths[pieces], offsets_of(counts)
        )


def cut_evenly(sizes: Numbers, most: int) -> list[range]:
    """Consecutive ranges of about equal total size, each of about `most` or less."""
    ends = np.cumsum(sizes)
    count = -(-int(ends[-1]) // most) if len(ends) else 1
    cuts = np.searchsorted(
        ends, [int(ends[-1]) * n // count for n in range(1, count)], side="right"
    )
    bounds = sorted({0, *cuts.tolist(), len(sizes)})
    return list(map(range, bounds, bounds[1:])) or [range(0)]
