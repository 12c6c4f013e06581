"""Makes a task of each block. On a cluster, the workers cut the files into blocks."""

import hashlib
import os
import pickle
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np
from msgspec import Struct, structs

from tokenmill._base.chat import Kind
from tokenmill._base.errors import Interrupted, UsageError
from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._input import Block, Pointer, read
from tokenmill._input.shapes import FileShape
from tokenmill._output.store import Place
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline.accounting import conflicts as kinds
from tokenmill._pipeline.encode.bundles import Cut, Group, cut_group, group_files
from tokenmill._pipeline.encode.sampling import FirstRows
from tokenmill._pipeline.executors import Executor
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.sources import SourceFile
from tokenmill._pipeline.storage.answer_keys import Verdict

_AGAIN = "Run the same command, which resumes."


class BlockTask(Struct, frozen=True):
    # These are the numbers of the block's files. Only a bundle has several.
    files: range
    source: int
    source_key: str
    block: Block
    schema: FileShape | None
    check_first_row: bool
    # Each of its files has one.
    image_roots: Sequence[Path | None]
    # These are keyed by row. They are None until all the blocks have been compared.
    verdicts: dict[int, Verdict] | None = None
    # Each of these lines has one row, whose answers are all accounted for in other rows.
    merged_lines: frozenset[int] = frozenset()


@dataclass(slots=True)
class _SetAside(Pointer):
    """A block that one worker cut from a stream and saved for another to encode."""

    file: Place
    # The data is not redacted yet, and a build that is killed leaves the file behind. So it is
    # stored under this key, which is only ever in memory.
    key: bytes

    def loaded(self) -> Block:
        content = self.file.read()
        # The file's name is its checksum and came with the task, so only our pickle is loaded.
        if not str(self.file).endswith(hashlib.sha256(content).hexdigest()):
            raise Interrupted(f"{self.file} is damaged", _AGAIN)
        block: Block = pickle.loads(_scrambled(content, self.key))
        return block


def _scrambled(content: bytes, key: bytes) -> bytes:
    """Apply SHAKE-128 as a stream cipher. Doing so again gives the content back."""
    stream = hashlib.shake_128(key).digest(len(content))
    return (np.frombuffer(content, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()


class BlockTasks:
    """Makes the tasks in order, and can make some of them again once they have verdicts.

    A file is then cut a second time. What cannot be read twice, such as standard input, waits in
    a temporary file that has no name.
    """

    def __init__(
        self,
        executor: Executor[Worker],
        files: Sequence[SourceFile],
        recipe: Recipe,
        source_keys: Sequence[str],
        first_rows: int | None,
        spool: BinaryIO,
    ) -> None:
        """With `first_rows`, reading a source stops after that many rows."""
        self._executor, self._files, self._recipe = executor, files, recipe
        self._source_keys, self._first_rows, self._spool = source_keys, first_rows, spool
        self._groups = list(group_files(files, bundles=not first_rows))
        # Each block has its group's number, and its place in the spool if it waits there.
        self._blocks: list[tuple[int, int | None]] = []

    def __iter__(self) -> Iterator[BlockTask]:
        rows_taken: Counter[int] = Counter()
        first_of_kind: dict[Kind, str] = {}
        allowed: set[tuple[int, str, Kind]] = set()
        most, cuts = self._first_rows, _cuts(self._executor, self._groups)
        for number, (group, own) in enumerate(zip(self._groups, cuts, strict=True)):
            source = group.files[0].source
            if most and rows_taken[source] >= most:
                continue
            waits = self._recipe.merge_prefixes and (most or not group.files[0].file.is_reachable)
            for task in self._tasks(group, own):
                if (shape := task.schema) and (source, shape.name, shape.gives) not in allowed:
                    found = self._files[task.files.start]
                    first_of_kind.setdefault(shape.gives, found.name)
                    kinds.check_one_kind(first_of_kind)
                    kinds.check_settings(
                        self._recipe, self._recipe.sources[source], found.name, shape.gives
                    )
                    _check_needs_no_labels(self._recipe, found, shape.name)
                    allowed.add((source, shape.name, shape.gives))
                if most:
                    left, stored = most - rows_taken[source], task.block.stored_bytes
                    task = structs.replace(
                        task, block=FirstRows(task.block.loaded(), left, stored_bytes=stored)
                    )
                    rows = read(task.block)
                    rows_taken[source] += len(rows.values) + len(rows.invalid)
                self._blocks.append((number, self._spool.tell() if waits else None))
                if waits:
                    pickle.dump(task, self._spool)
                yield task
                if most and rows_taken[source] >= most:
                    break

    def again(self, wanted: Collection[int]) -> Iterator[BlockTask]:
        """Yield the tasks of the blocks with these numbers, in order."""
        numbers = sorted({self._blocks[n][0] for n in wanted if self._blocks[n][1] is None})
        cuts = _cuts(self._executor, [self._groups[number] for number in numbers])
        cut_again = set(numbers)
        for number, own in groupby(enumerate(self._blocks), lambda block: block[1][0]):
            tasks = self._tasks(self._groups[number], next(cuts)) if number in cut_again else None
            for block, (_, place) in own:
                if tasks and not (task := next(tasks, None)):
                    raise Interrupted("a file became shorter while it was being read", _AGAIN)
                if block in wanted and place is not None:
                    self._spool.seek(place)
                    yield pickle.load(self._spool)
                elif block in wanted and task:
                    yield task

    def _tasks(self, group: Group, cuts: Iterable[Cut]) -> Iterator[BlockTask]:
        source, checks_first = group.files[0].source, group.is_checked
        for block, shape, own in cuts:
            is_first = checks_first and shape is not None
            checks_first &= not is_first
            roots = [self._files[number].image_root for number in own]
            yield BlockTask(own, source, self._source_keys[source], block, shape, is_first, roots)


def _cuts(executor: Executor[Worker], groups: Sequence[Group]) -> Iterator[Iterable[Cut]]:
    elsewhere = [
        executor.is_cluster and all(found.file.is_reachable for found in group.files)
        for group in groups
    ]
    made = executor.map(_cut_and_set_aside, compress(groups, elsewhere))
    for group, is_elsewhere in zip(groups, elsewhere, strict=True):
        yield next(made) if is_elsewhere else cut_group(group)


def _cut_and_set_aside(worker: Worker, group: Group) -> list[Cut]:
    def set_aside(block: Block) -> Block:
        if isinstance(block, Pointer):
            return block
        key = os.urandom(16)
        content = _scrambled(pickle.dumps(block), key)
        file = worker.folders.scratch / hashlib.sha256(content).hexdigest()
        file.write(content)
        return _SetAside(file, key, stored_bytes=block.stored_bytes)

    return [each._replace(block=set_aside(each.block)) for each in cut_group(group)]


def _check_needs_no_labels(recipe: Recipe, source_file: SourceFile, shape: str) -> None:
    train_on = settings_of(recipe, Labelling, recipe.sources[source_file.source]).train_on
    if TRAINERS[recipe.trainer].is_indexed and shape != "text" and train_on != "all":
        raise UsageError(
            f"{source_file.name}: {recipe.trainer}'s format has no labels, "
            "so prompts are trained too",
            "If that is what you want, add --train-on all.",
        )
