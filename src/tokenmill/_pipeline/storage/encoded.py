"""All that is known of the samples once every block is encoded."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct

from tokenmill._base.chat import Kind
from tokenmill._base.layout import (
    Counts,
    Index,
    Positions,
    Sharing,
    chunks,
    distinct,
    owners_of,
    positions_of,
)
from tokenmill._base.tokens import Numbers
from tokenmill._output.store import Place
from tokenmill._pipeline.storage.token_files import TokenFiles


class Encoded(Struct, frozen=True):
    index: Index
    sharing: Sharing
    # The position of each source's first sample, followed by the total number of samples.
    source_starts: Positions
    # For each block: its first sample, and the name of its block file.
    block_starts: Positions
    block_names: list[str]
    # A part is what one block holds of one input file. For each: its first sample, its file, and
    # what to add to the block's lines to get the file's.
    part_starts: Positions
    part_files: Positions
    part_shifts: Numbers
    blocks_reused: int
    folder: Place
    file_names: list[str]
    encoder: str
    # For each sample that is a window: its position, its number in its chat, and the chat's count.
    windows: Positions
    kind: Kind
    # "images" and then the processor's token types, or none if no kept row has an image.
    image_columns: tuple[str, ...]

    @property
    def has_trees(self) -> bool:
        return len(self.sharing.shared) > 0

    def stored_lengths(self) -> Counts:
        return self.index.lengths - self.sharing.shared if self.has_trees else self.index.lengths

    def sources(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.source_starts.tolist())]

    def by_source(self, samples: Positions) -> list[Positions]:
        """The samples must be in the order of the input."""
        return np.split(samples, np.searchsorted(samples, self.source_starts[1:-1]))

    def sources_of(self, samples: Positions) -> Positions:
        return owners_of(self.source_starts, samples)

    def blocks_of(self, samples: Positions) -> Positions:
        return owners_of(self.block_starts, samples)

    def files_and_lines(self, samples: Positions) -> tuple[Positions, Numbers]:
        parts = owners_of(self.part_starts, samples)
        return self.part_files[parts], self.part_shifts[parts] + self.index.line[samples]

    def windows_of(self, samples: Positions) -> Positions:
        """For each sample, which window it is and of how many, or two zeros if it is none."""
        if not len(self.windows):
            return np.zeros((len(samples), 2), np.int32)
        nearest = self.windows.take(np.searchsorted(self.windows[:, 0], samples), 0, mode="clip")
        found: Positions = nearest[:, 1:] * (nearest[:, :1] == samples[:, None])
        return found

    def places_in_rows(self, samples: Positions) -> Positions:
        """For each sample, say which of its input row's it is, from 1, and of how many."""
        starts = positions_of(np.append(self.index.starts_row, True))
        rows = owners_of(starts, samples)
        return np.column_stack([samples - starts[rows] + 1, starts[rows + 1] - starts[rows]])

    def places_of(self, samples: Positions) -> Iterator[tuple[str, int]]:
        """Each sample's file and line."""
        for part in chunks(len(samples)):
            files, lines = self.files_and_lines(samples[part])
            names = map(self.file_names.__getitem__, files.tolist())
            yield from zip(names, lines.tolist(), strict=True)

    def names_of(self, samples: Positions) -> Iterator[str]:
        """Each sample's place, as file:line."""
        return (f"{file}:{line}" for file, line in self.places_of(samples))

    def files_of(self, blocks: Positions) -> TokenFiles:
        return TokenFiles(self.folder, {b: self.block_names[b] for b in distinct(blocks).tolist()})
