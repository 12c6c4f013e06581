"""Finished rows, from which each trainer takes its columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenmill._base.tokens import Extras, Flags, Numbers, Tokens, offsets_of


class Column(NamedTuple):
    """A list for each row: row i has values[offsets[i]:offsets[i + 1]]."""

    values: NDArray[np.integer]
    offsets: Numbers


class Cells(NamedTuple):
    """A value for each row."""

    values: list[Any]
    # This is Arrow's name for the type, such as "bool" or "list<string>".
    type: str


class OutputRows(Struct, frozen=True):
    # These are the rows' tokens, in segments. A segment is a sample, a piece of one, or a row's
    # padding.
    segments: Tokens
    is_padding: Flags
    # Row i has the segments row_segments[i]:row_segments[i + 1].
    row_segments: Numbers
    # Each segment has one. Empty unless the data has images or rated answers.
    extras: Sequence[Extras] = ()
    # Each segment has the JSON of its value in each kept column.
    kept: Sequence[Sequence[str]] = ()
    # In a tree, each segment's positions start from its depth.
    depths: NDArray[np.int32] | None = None

    def input_ids(self) -> Column:
        return self._per_token(self.segments.ids.view(np.int32))

    def labels(self) -> Column:
        return self._per_token(self.segments.labels())

    def attention_mask(self) -> Column:
        return self._per_token(np.repeat((~self.is_padding).view(np.int8), self.segments.lengths))

    def position_ids(self) -> Column:
        """Positions, which start again in each segment."""
        # `ranges` gives the same, but is slower since it works in 64 bits.
        positions = np.arange(len(self.segments.ids), dtype=np.int32)
        starts = self.segments.offsets[:-1] - (0 if self.depths is None else self.depths)
        positions -= np.repeat(starts.astype(np.int32), self.segments.lengths)
        return self._per_token(positions)

    def sample_numbers(self) -> Column:
        """Return for each token the number of its sample in the row, from 1. Padding has 0."""
        seen = offsets_of(~self.is_padding)
        before_row = np.repeat(seen[self.row_segments[:-1]], np.diff(self.row_segments))
        numbers = np.where(self.is_padding, 0, seen[1:] - before_row).astype(np.int32)
        return self._per_token(np.repeat(numbers, self.segments.lengths))

    def segment_lengths(self) -> Column:
        """Padding is a segment too, so that the lengths add up to the row's."""
        return Column(self.segments.lengths.astype(np.int32), self.row_segments)

    def _per_token(self, values: NDArray[np.integer]) -> Column:
        return Column(values, self.segments.offsets[self.row_segments])
