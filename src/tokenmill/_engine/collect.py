"""Encodes all blocks, and joins what they report into one index, in the order of the input."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tokenmill._chat import Kind
from tokenmill._engine.encode import BlockTask, EncodedBlock, encode_block
from tokenmill._engine.job import Worker
from tokenmill._engine.judge import judge_block, judge_source, judge_whole
from tokenmill._engine.ledger import FIRST_SHOWN, Ledger
from tokenmill._engine.sources import SourceFile, block_tasks
from tokenmill._executors import Executor
from tokenmill._layout import Index
from tokenmill._recipe import Recipe
from tokenmill._tokens import Numbers, offsets_of


@dataclass(frozen=True, slots=True)
class Encoded:
    index: Index
    # Each block's first example, and its file.
    block_starts: Numbers
    block_files: Numbers
    file_names: list[str]
    encoder: str
    kind: Kind
    # "images" and then the processor's token types, or none if no kept row has an image.
    image_columns: tuple[str, ...]

    def blocks_of(self, examples: Numbers) -> Numbers:
        return np.searchsorted(self.block_starts, examples, side="right") - 1

    def places_of(self, examples: Numbers) -> Iterator[tuple[str, int]]:
        """Each example's file and line."""
        files = self.block_files[self.blocks_of(examples)].tolist()
        return zip(
            (self.file_names[f] for f in files), self.index.line[examples].tolist(), strict=True
        )


def encode_all(
    executor: Executor[Worker],
    files: Sequence[SourceFile],
    recipe: Recipe,
    ledger: Ledger,
    advance: Callable[[int], None],
    sample: int | None,
) -> Encoded:
    block_files: list[int] = []
    under_way: deque[BlockTask] = deque()

    def tasks() -> Iterator[BlockTask]:
        for task in block_tasks(files, recipe, block_files, sample):
            under_way.append(task)
            yield task

    indexes: list[Index] = []
    lines_before = [0] * len(files)
    judged, encoder = 0, ""
    image_columns: set[str] = set()
    for block in executor.map(encode_block, tasks()):
        task = under_way.popleft()
        for source in range(judged, task.source):
            judge_source(recipe, source, ledger)
        judged, encoder, number = task.source, block.encoder, block_files[task.number]
        name, before = files[number].name, lines_before[number]
        ledger.kind = task.schema.gives if task.schema else ledger.kind
        judge_block(recipe, task.source, block, name, before, ledger)
        _enter(ledger, task, block, name, before)
        image_columns |= block.image_columns
        indexes.append(replace(block.index, line=block.index.line + before))
        lines_before[number] += block.line_count
        advance(task.block.stored_bytes)
    for source in range(judged, len(recipe.sources)):
        judge_source(recipe, source, ledger)
    judge_whole(ledger)
    starts = offsets_of(list(map(len, indexes)))[:-1]
    return Encoded(
        Index.join(indexes),
        starts,
        np.array(block_files),
        [f.name for f in files],
        encoder,
        ledger.kind,
        tuple(sorted(image_columns)),
    )


def _enter(ledger: Ledger, task: BlockTask, block: EncodedBlock, file: str, before: int) -> None:
    account = ledger.accounts[task.source]
    account.rows_read += block.rows_read
    account.tokens_fitted += int(block.index.lengths.sum(dtype=np.int64))
    account.trained_fitted += int(block.index.trained.sum(dtype=np.int64))
    account.trained_lost += sum(block.trained_lost.values())
    account.rows_losing += len(block.trained_lost)
    room = FIRST_SHOWN - len(account.first_losing)
    account.first_losing += [f"{file}:{before + line}" for line in list(block.trained_lost)[:room]]
    ledger.lengths.add(block.lengths)
    if task.schema:
        account.schemas[task.schema.name] = None
    if len(block.too_long):
        account.tokens_too_long += int(block.too_long.sum())
        ends = (*account.too_long_range, int(block.too_long.min()), int(block.too_long.max()))
        account.too_long_range = min(ends), max(ends)
    for line, reason, detail in block.dropped:
        ledger.drop(task.source, file, before + line, reason, detail)
    for concern, lines in block.concerns.items():
        account.concerns[concern] += len(lines)
        first = np.unique(lines)[:FIRST_SHOWN].tolist()
        ledger.note(concern, len(lines), (f"{file}:{before + line}" for line in first))
