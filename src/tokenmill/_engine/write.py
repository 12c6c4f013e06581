"""One shard, from the blocks' token files to the trainer's columns. This runs in the workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from tokenmill._chat import Kind
from tokenmill._engine.extras import gather_extras
from tokenmill._engine.job import Worker
from tokenmill._engine.token_files import PADDING, from_stored, gather
from tokenmill._layout import cut_evenly
from tokenmill._settings import Writing
from tokenmill._tokens import Numbers, offsets_of
from tokenmill._writers.batch import Batch
from tokenmill._writers.images import image_columns
from tokenmill._writers.origins import Origins, write_origins
from tokenmill._writers.trainers import TRAINERS

# Tokens that are gathered at once, and in one record batch.
SHARD_TOKENS = 1 << 24
_BATCH_TOKENS = 1 << 19


@dataclass(frozen=True, slots=True)
class Pieces:
    """Row i has the pieces offsets[i]:offsets[i + 1], each a stretch of one block's tokens."""

    blocks: Numbers
    starts: Numbers
    lengths: Numbers
    sources: Numbers
    # Each piece's example, counted from its block's first.
    examples: Numbers
    offsets: Numbers

    def row_lengths(self) -> Numbers:
        return np.diff(offsets_of(self.lengths)[self.offsets])

    def rows(self, rows: range) -> "Pieces":
        offsets = self.offsets[rows.start : rows.stop + 1]
        at = slice(offsets[0], offsets[-1])
        return Pieces(
            self.blocks[at],
            self.starts[at],
            self.lengths[at],
            self.sources[at],
            self.examples[at],
            offsets - offsets[0],
        )

    def padded(self, side: Literal["left", "right"], length: int) -> "Pieces":
        room = length - self.row_lengths()
        at = (self.offsets[:-1] if side == "left" else self.offsets[1:])[room > 0]
        return Pieces(
            np.insert(self.blocks, at, PADDING),
            np.insert(self.starts, at, 0),
            np.insert(self.lengths, at, room[room > 0]),
            np.insert(self.sources, at, 0),
            np.insert(self.examples, at, 0),
            self.offsets + offsets_of(room > 0),
        )


@dataclass(frozen=True, slots=True)
class ShardTask:
    path: Path
    origins_path: Path
    pieces: Pieces
    origins: Origins
    writing: Writing
    packed: bool
    pad_id: int
    # For a check: the rows are made and counted, and no file is written.
    only_counts: bool
    kind: Kind
    image_columns: tuple[str, ...]


def write_shard(worker: Worker, task: ShardTask) -> Numbers:
    """Returns each source's trained tokens, as written."""
    from tokenmill._writers.indexed import write_indexed
    from tokenmill._writers.tables import WRITE_TABLE

    trained = np.zeros(len(worker.job.sources), np.int64)
    batches = _batches(worker.job.work, task, trained)
    if task.only_counts:
        for _ in batches:
            pass
        return trained
    trainer = TRAINERS[task.writing.trainer]
    if trainer.is_indexed:
        write_indexed(task.path, map(Batch.input_ids, batches), worker.job.model.vocabulary_size)
    else:
        columns = trainer.columns_for(task.kind, task.packed, task.writing.pad is not None)
        has_suffix = "token_type_ids" in task.image_columns and worker.processor().takes_suffix
        columns = {**columns, **image_columns(task.image_columns, has_suffix)}
        tables = ({name: make(batch) for name, make in columns.items()} for batch in batches)
        WRITE_TABLE[task.writing.format](task.path, tables)
    write_origins(task.origins_path, task.origins)
    return trained


def _batches(work: Path, task: ShardTask, trained: Numbers) -> Iterator[Batch]:
    has_extras = task.kind == "rated" or task.image_columns
    for part in map(task.pieces.rows, cut_evenly(task.pieces.row_lengths(), SHARD_TOKENS)):
        stored = gather(work, part.blocks, part.starts, part.lengths, task.pad_id)
        extras = gather_extras(work, part.blocks, part.examples) if has_extras else []
        done, pieces_done = 0, 0
        for pieces in map(part.rows, cut_evenly(part.row_lengths(), _BATCH_TOKENS)):
            offsets = offsets_of(pieces.lengths)
            segments = from_stored(stored[done : done + offsets[-1]], offsets)
            done += offsets[-1]
            if task.packed:
                # A packed sample's first token would be predicted from its neighbour's last.
                segments.trained[offsets[:-1]] = False
            np.add.at(trained, pieces.sources, segments.trained_counts())
            own = extras[pieces_done : pieces_done + len(segments)]
            pieces_done += len(segments)
            yield Batch(segments, pieces.blocks == PADDING, pieces.offsets, own)
