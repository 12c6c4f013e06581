"""Writes one shard: gathers its tokens, and makes the trainer's columns. Runs in the workers."""

from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import Literal

import numpy as np
from msgspec import Struct

from tokenmill._base.chat import Kind
from tokenmill._base.layout import Counts, Positions, cut_evenly
from tokenmill._base.tokens import PARTS, Extras, Numbers, offsets_of
from tokenmill._config.settings import Writing
from tokenmill._output.batch import OutputRows
from tokenmill._output.formats.origins import Origins, write_origins
from tokenmill._output.formats.parts import PartRuns, write_parts
from tokenmill._output.image_columns import image_columns
from tokenmill._output.kept_columns import kept_columns
from tokenmill._output.preference_columns import margins
from tokenmill._output.store import Checksum, checksummed
from tokenmill._output.trainer import Columns
from tokenmill._output.trainers import TRAINERS
from tokenmill._output.tree_rows import TREE_COLUMNS
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.storage.block_file import gather_extras, gather_kept
from tokenmill._pipeline.storage.token_files import PADDING, TokenFiles, from_stored, gather

_BATCH_TOKENS = 1 << 19


class Pieces(Struct, frozen=True):
    """Row i has the pieces offsets[i]:offsets[i + 1], each a range of one file's tokens."""

    files: Positions
    starts: Numbers
    lengths: Counts
    # Each piece takes this much room in its row: its length, and its padding under
    # --sample-multiple.
    spans: Counts
    sources: Positions
    # This has each piece's block, and its sample counted from that block's first.
    blocks: Positions
    samples: Positions
    offsets: Numbers
    # In a tree, each piece has its first depth. A borrowed one has PADDING as its block.
    depths: Counts | None = None

    def row_lengths(self) -> Numbers:
        return np.diff(offsets_of(self.spans)[self.offsets])

    def padded(self, side: Literal["left", "right"], length: int) -> "Pieces":
        room = length - self.row_lengths()
        at = (self.offsets[:-1] if side == "left" else self.offsets[1:])[room > 0]
        return Pieces(
            np.insert(self.files, at, PADDING),
            np.insert(self.starts, at, 0),
            np.insert(self.lengths, at, room[room > 0]),
            np.insert(self.spans, at, room[room > 0]),
            np.insert(self.sources, at, 0),
            np.insert(self.blocks, at, PADDING),
            np.insert(self.samples, at, 0),
            self.offsets + offsets_of(room > 0),
        )


class ShardSettings(Struct, frozen=True):
    """What all shards of a build have in common."""

    writing: Writing
    packed: bool
    trees: bool
    pad_id: int
    kind: Kind
    image_columns: tuple[str, ...]
    # This has the type of each column of --keep-column.
    kept_columns: dict[str, str]
    has_margins: bool
    # A check makes and counts the rows, and writes no file.
    writes: bool

    def training_columns(self, has_suffix: bool = False) -> Columns:
        trainer, is_padded = TRAINERS[self.writing.trainer], self.writing.pad is not None
        if self.trees:
            return TREE_COLUMNS
        columns = trainer.columns_for(self.kind, self.packed, is_padded)
        columns = {**columns, "margin": margins} if self.has_margins else columns
        return {**columns, **image_columns(self.image_columns, has_suffix)}


class ShardTask(Struct, frozen=True):
    # This is its path in the output.
    name: str
    pieces: Pieces
    tokens: TokenFiles
    # These are the block files of its samples, which hold their extras and kept columns.
    block_files: TokenFiles
    origins: Origins
    shared: ShardSettings


class Tally(Struct, frozen=True):
    """Each source's trained tokens, and its tokens of each part. Padding is the template's."""

    trained: Numbers
    by_part: Numbers


def write_shard(worker: Worker, task: ShardTask) -> tuple[Tally, dict[str, Checksum]]:
    """Return what was written, and the checksums of the files."""
    from tokenmill._output.formats.flat_arrays import write_arrays
    from tokenmill._output.formats.indexed import write_index, write_tokens
    from tokenmill._output.formats.tables import WRITE_TABLE

    shared, path = task.shared, PurePosixPath(task.name)
    count = len(worker.job.sources)
    tally = Tally(np.zeros(count, np.int64), np.zeros((count, len(PARTS)), np.int64))
    runs: list[PartRuns] = []
    checksums: dict[str, Checksum] = {}
    batches = _batches(task, tally, runs)
    if not shared.writes:
        for _ in batches:
            pass
        return tally, checksums
    new_file = partial(checksummed, worker.folders.unfinished, sums=checksums)
    trainer, vocabulary_size = TRAINERS[shared.writing.trainer], worker.model.vocabulary_size
    if trainer.storage == "indexed":
        with new_file(task.name) as file:
            write_tokens(file, map(OutputRows.input_ids, batches), vocabulary_size)
        with new_file(str(path.with_suffix(".idx"))) as file:
            write_index(file, task.pieces.lengths, vocabulary_size)
    elif trainer.storage == "flat_arrays":
        samples = (batch.segments for batch in batches)
        write_arrays(new_file, task.name, samples, task.pieces.lengths, vocabulary_size)
    else:
        has_suffix = "token_type_ids" in shared.image_columns and worker.processor().takes_suffix
        kept = kept_columns(shared.kept_columns, shared.packed)
        columns = {**shared.training_columns(has_suffix), **kept}
        tables = ({name: make(batch) for name, make in columns.items()} for batch in batches)
        with new_file(task.name) as file:
            WRITE_TABLE[str(shared.writing.format)](file, tables)
    with new_file(f"origins/{path.parent}-{path.stem}.arrow") as file:
        write_origins(file, task.origins)
    with new_file(f"parts/{path.parent}-{path.stem}.arrow") as file:
        write_parts(file, runs)
    return tally, checksums


def _batches(task: ShardTask, tally: Tally, runs: list[PartRuns]) -> Iterator[OutputRows]:
    """Several batches are read at once. How many does not change the shard's bytes."""
    pieces, shared = task.pieces, task.shared
    samples = task.block_files, pieces.blocks, pieces.samples
    has_extras = shared.kind == "rated" or shared.image_columns or shared.has_margins
    extras = gather_extras(*samples) if has_extras else []
    kept = gather_kept(*samples) if shared.kept_columns and shared.writes else []
    batches = cut_evenly(pieces.row_lengths(), _BATCH_TOKENS)
    step = task.tokens.tokens_at_once // _BATCH_TOKENS
    for first in range(0, len(batches), step):
        yield from _gathered(task, batches[first : first + step], extras, kept, tally, runs)


def _gathered(
    task: ShardTask,
    batches: list[range],
    extras: list[Extras],
    kept: list[list[str]],
    tally: Tally,
    runs: list[PartRuns],
) -> Iterator[OutputRows]:
    pieces, shared, done = task.pieces, task.shared, 0
    at = slice(pieces.offsets[batches[0].start], pieces.offsets[batches[-1].stop])
    stored = gather(
        task.tokens, pieces.files[at], pieces.starts[at], pieces.lengths[at], shared.pad_id
    )
    for rows in batches:
        row_segments = pieces.offsets[rows.start : rows.stop + 1]
        own = slice(row_segments[0], row_segments[-1])
        ends, offsets = np.cumsum(pieces.lengths[own]), offsets_of(pieces.spans[own])
        tokens = stored[done : done + ends[-1]]
        done += ends[-1]
        if offsets[-1] > ends[-1]:
            padding = pieces.spans[own] - pieces.lengths[own]
            tokens = np.insert(tokens, np.repeat(ends, padding), shared.pad_id)
        segments = from_stored(tokens, offsets)
        if shared.packed or TRAINERS[shared.writing.trainer].joins_samples:
            # A packed sample's first token would be predicted from its neighbour's last.
            segments.trained[offsets[:-1]] = False
        depths = None if pieces.depths is None else pieces.depths[own]
        if depths is not None:
            segments.trained &= np.repeat(pieces.blocks[own] != PADDING, segments.lengths)
        np.add.at(tally.trained, pieces.sources[own], segments.trained_counts())
        runs.append(made := PartRuns.of(segments.marks, offsets, row_segments - own.start))
        np.add.at(
            tally.by_part,
            (pieces.sources[own][made.segments], made.marks % len(PARTS)),
            made.lengths,
        )
        is_padding = pieces.files[own] == PADDING
        yield OutputRows(
            segments, is_padding, row_segments - own.start, extras[own], kept[own], depths
        )
