"""Encodes all blocks, and joins what they report into one index, in the order of the input."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from typing import Any, Generic, TypeVar

import numpy as np

from tokenmill._base.errors import TokenmillError
from tokenmill._base.layout import MOST_SAMPLES, ChatHashes, Identities, Index
from tokenmill._base.report import FilesLeftOut
from tokenmill._base.wording import valid_text
from tokenmill._config.recipe import Recipe
from tokenmill._pipeline.accounting.judge import judge_block, judge_source, judge_whole
from tokenmill._pipeline.accounting.ledger import BlockLines, Ledger
from tokenmill._pipeline.encode.keys import source_keys
from tokenmill._pipeline.encode.reuse import find_or_encode
from tokenmill._pipeline.encode.tasks import BlockTask, block_tasks
from tokenmill._pipeline.executors import Executor, give_back_memory
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.sources import SourceFile
from tokenmill._pipeline.storage.block_file import Summary
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.row_keys import RowKeys

_BLOCKS_BETWEEN_TRIMS = 16

Columns = TypeVar("Columns", Index, Identities, ChatHashes, RowKeys)


class _Growing(Generic[Columns]):
    """Columns that grow in place. Joining the blocks at the end would take twice the memory."""

    def __init__(self, kind: type[Columns]) -> None:
        self._kind: type[Columns] = kind
        self._bytes = {column.name: bytearray() for column in fields(kind)}
        self._types: dict[str, Any] = {}

    def add(self, part: Columns) -> None:
        for name, column in self._bytes.items():
            column += getattr(part, name).tobytes()
            self._types[name] = getattr(part, name).dtype

    def whole(self) -> Columns:
        return self._kind(*(np.frombuffer(self._bytes[n], t) for n, t in self._types.items()))


def encode_all(
    executor: Executor[Worker],
    worker: Worker,
    files: Sequence[SourceFile],
    recipe: Recipe,
    ledger: Ledger,
    on_block: Callable[[BlockTask, Summary, bool], None],
    sample: int | None,
) -> tuple[Encoded, Identities, ChatHashes, RowKeys]:
    under_way: deque[BlockTask] = deque()

    def tasks() -> Iterator[BlockTask]:
        for task in block_tasks(executor, files, recipe, source_keys(worker.job), sample):
            under_way.append(task)
            yield task

    _enter_files(ledger, files)
    index, identities, chats = _Growing(Index), _Growing(Identities), _Growing(ChatHashes)
    keys = _Growing(RowKeys)
    # For each file of each block: its first sample, its number, and what to add to its lines.
    parts: list[tuple[int, int, int]] = []
    file_names, lines_before = [file.name for file in files], [0] * len(files)
    names, block_starts, source_starts = [], [], [0]
    count, reused, encoder = 0, 0, ""
    windows = [np.empty((0, 3), np.int32)]
    image_columns: set[str] = set()

    def end_sources_before(source: int) -> None:
        while len(source_starts) <= source:
            judge_source(recipe, len(source_starts) - 1, ledger)
            source_starts.append(count)

    for stored in executor.map(find_or_encode, tasks()):
        task, block = under_way.popleft(), stored.summary
        end_sources_before(task.source)
        own, starts = task.files, block.file_starts
        shifts = [lines_before[own.start] - start for start in starts]
        lines = BlockLines(file_names[own.start : own.stop], starts, shifts)
        if task.schema:
            ledger.kind = task.schema.gives
            ledger.accounts[task.source].schemas[task.schema.name] = None
        ledger.has_images |= bool(block.image_columns)
        judge_block(recipe, task.source, block, lines, ledger)
        ledger.enter_block(task.source, block, lines)
        index.add(block.index)
        identities.add(block.identities)
        chats.add(block.chats)
        keys.add(block.keys)
        if len(block.windows):
            at = np.flatnonzero(block.windows[:, 0])
            windows.append(np.column_stack([at + count, block.windows[at]]).astype(np.int32))
        firsts = (count + np.searchsorted(block.index.line, starts)).tolist()
        parts += zip(firsts, own, shifts, strict=True)
        block_starts.append(count)
        names.append(stored.name)
        image_columns.update(block.image_columns)
        lines_before[own.start] += block.line_count
        count, reused, encoder = count + len(block.index), reused + stored.was_reused, block.encoder
        if count > MOST_SAMPLES:
            raise TokenmillError(
                f"{lines.names[0]}: the build has over {MOST_SAMPLES:,} samples",
                "Build it in parts.",
            )
        on_block(task, block, stored.was_reused)
        if len(names) % _BLOCKS_BETWEEN_TRIMS == 0:
            give_back_memory()
    end_sources_before(len(recipe.sources))
    judge_whole(recipe, ledger)
    part_starts, part_files, part_shifts = np.array(parts).T
    encoded = Encoded(
        index=index.whole(),
        source_starts=np.array(source_starts, np.int32),
        block_starts=np.array(block_starts, np.int32),
        block_names=names,
        part_starts=part_starts.astype(np.int32),
        part_files=part_files.astype(np.int32),
        part_shifts=part_shifts,
        blocks_reused=reused,
        folder=worker.folders.blocks,
        file_names=file_names,
        encoder=encoder,
        windows=np.concatenate(windows),
        kind=ledger.kind,
        image_columns=tuple(sorted(image_columns)),
    )
    return encoded, identities.whole(), chats.whole(), keys.whole()


def _enter_files(ledger: Ledger, files: Sequence[SourceFile]) -> None:
    for file in files:
        account = ledger.accounts[file.source]
        account.files_read += 1
        account.files_left_out += [
            FilesLeftOut(reason=valid_text(left.reason), files=left.files, first=list(left.first))
            for left in file.left_out
        ]
