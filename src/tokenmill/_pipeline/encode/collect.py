"""Joins what the blocks report into one index, in the order of the input."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import Struct, structs

from tokenmill._base.errors import TokenmillError
from tokenmill._base.layout import MOST_SAMPLES
from tokenmill._base.report import FilesLeftOut
from tokenmill._base.wording import valid_text
from tokenmill._config.recipe import Recipe
from tokenmill._output.store import Place
from tokenmill._pipeline.accounting.judge import judge_block, judge_source, judge_whole
from tokenmill._pipeline.accounting.ledger import BlockLines, Ledger
from tokenmill._pipeline.encode.block import StoredBlock
from tokenmill._pipeline.encode.tasks import BlockPlace
from tokenmill._pipeline.executors import give_back_memory
from tokenmill._pipeline.sources import SourceFile
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.summary import Keys

_BLOCKS_BETWEEN_TRIMS = 16

Columns = TypeVar("Columns", bound=Struct)


class _Growing(Generic[Columns]):
    """Columns that grow in place. Joining the blocks at the end would take twice the memory."""

    def __init__(self, like: Columns) -> None:
        self._like = like
        self._columns = [
            _Growing(column) if isinstance(column, Struct) else bytearray()
            for column in structs.astuple(like)
        ]

    def add(self, part: Columns) -> None:
        for column, values in zip(self._columns, structs.astuple(part), strict=True):
            if isinstance(column, _Growing):
                column.add(values)
            else:
                column.extend(values.tobytes())

    def whole(self) -> Columns:
        columns: list[Any] = [
            column.whole() if isinstance(column, _Growing) else np.frombuffer(column, like.dtype)
            for column, like in zip(self._columns, structs.astuple(self._like), strict=True)
        ]
        return type(self._like)(*columns)


class Collector:
    """Takes the blocks in order. It enters each in the ledger, which may stop the build."""

    def __init__(self, files: Sequence[SourceFile], recipe: Recipe, ledger: Ledger) -> None:
        self.ledger, self._recipe = ledger, recipe
        self._file_names, self._lines_before = [file.name for file in files], [0] * len(files)
        # Each list has an item for each block.
        self.names: list[str] = []
        self.places: list[BlockPlace] = []
        self.lines: list[BlockLines] = []
        self.was_reused: list[bool] = []
        self.awaits_verdicts: list[bool] = []
        # These give each block's first sample, and its first row and answer in the `AnswerKeys`.
        self._sample_starts, self.row_starts, self.answer_starts = [0], [0], [0]
        self._source_starts = [0]
        # Each file of each block has its first sample, its number, and what to add to its lines.
        self._parts: list[tuple[int, int, int]] = []
        self._windows = [np.empty((0, 3), np.int32)]
        self._image_columns: set[str] = set()
        for file in files:
            account = ledger.accounts[file.source]
            account.counts["files_read"] += 1
            account.files_left_out += [
                FilesLeftOut(reason=valid_text(own.reason), files=own.files, first=list(own.first))
                for own in file.left_out
            ]

    def lines_of(self, files: range, starts: list[int]) -> BlockLines:
        """Place the lines of the block that comes next."""
        shifts = [self._lines_before[files.start] - start for start in starts]
        return BlockLines(self._file_names[files.start : files.stop], starts, shifts)

    def add(self, place: BlockPlace, stored: StoredBlock) -> None:
        block, ledger, count = stored.summary, self.ledger, self._sample_starts[-1]
        self._end_sources_before(place.source)
        own, starts = place.files, block.rows.file_starts
        lines = self.lines_of(own, starts)
        if place.schema:
            ledger.kind = place.schema.gives
            ledger.accounts[place.source].schemas[place.schema.name] = None
        ledger.has_images |= bool(block.image_columns)
        judge_block(self._recipe, place.source, block, lines, ledger)
        ledger.enter_block(place.source, block, lines)

        if not self.names:
            self._index, self._keys = _Growing(block.index), _Growing(block.keys)
            self._sharing = _Growing(block.sharing)
        self._index.add(block.index)
        self._sharing.add(block.sharing)
        self._keys.add(block.keys)
        if len(windows := block.fit.windows):
            at = np.flatnonzero(windows[:, 0])
            self._windows.append(np.column_stack([at + count, windows[at]]).astype(np.int32))
        firsts = (count + np.searchsorted(block.index.line, starts)).tolist()
        self._parts += zip(firsts, own, lines.shifts, strict=True)
        self._image_columns.update(block.image_columns)
        self._lines_before[own.start] += block.rows.line_count
        self._encoder = block.encoder
        self.names.append(stored.name)
        self.places.append(place)
        self.lines.append(lines)
        self.was_reused.append(stored.was_reused)
        self.awaits_verdicts.append(block.awaits_verdicts)
        self._sample_starts.append(count + len(block.index))
        self.row_starts.append(self.row_starts[-1] + len(block.keys.answers.counts))
        self.answer_starts.append(self.answer_starts[-1] + len(block.keys.answers.keys))
        if self._sample_starts[-1] > MOST_SAMPLES:
            raise TokenmillError(
                f"{lines.names[0]}: the build has over {MOST_SAMPLES:,} samples",
                "Build it in parts.",
            )
        if len(self.names) % _BLOCKS_BETWEEN_TRIMS == 0:
            give_back_memory()

    def _end_sources_before(self, source: int) -> None:
        while len(self._source_starts) <= source:
            judge_source(self._recipe, len(self._source_starts) - 1, self.ledger)
            self._source_starts.append(self._sample_starts[-1])

    def finish(self, folder: Place) -> tuple[Encoded, Keys]:
        self._end_sources_before(len(self._recipe.sources))
        if not self.names:
            judge_whole(self._recipe, self.ledger)
        part_starts, part_files, part_shifts = np.array(self._parts).T
        encoded = Encoded(
            index=self._index.whole(),
            sharing=self._sharing.whole(),
            source_starts=np.array(self._source_starts, np.int32),
            block_starts=np.array(self._sample_starts[:-1], np.int32),
            block_names=self.names,
            part_starts=part_starts.astype(np.int32),
            part_files=part_files.astype(np.int32),
            part_shifts=part_shifts,
            blocks_reused=sum(self.was_reused),
            folder=folder,
            file_names=self._file_names,
            encoder=self._encoder,
            windows=np.concatenate(self._windows),
            kind=self.ledger.kind,
            image_columns=tuple(sorted(self._image_columns)),
        )
        keys = self._keys.whole()
        del self._index, self._keys, self._sharing
        return encoded, keys
