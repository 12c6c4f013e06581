"""Divides a build's input into the tasks of its workers.

A task is one block, or a group of files that the worker cuts into blocks itself. With the second
kind, no data passes through the main process.
"""

import pickle
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct, structs

from tokenmill._base.errors import Interrupted
from tokenmill._input import Block, read
from tokenmill._input.shapes import FileShape
from tokenmill._pipeline.encode.bundles import Group, cut_group, group_files
from tokenmill._pipeline.encode.sampling import FirstRows
from tokenmill._pipeline.executors import Executor
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.sources import SourceFile
from tokenmill._pipeline.storage.answer_keys import Verdict

# A group's progress and errors show only once it is done, so on one machine it has at most the
# second size. Up to the first, it ends too soon to keep the other workers waiting.
_SMALL_GROUP, _LARGEST_LOCAL_GROUP = 8 << 20, 256 << 20


class BlockPlace(Struct, frozen=True):
    """Where a block's rows come from, and what they are."""

    source: int
    files: range
    schema: FileShape | None
    stored_bytes: int


class Merging(NamedTuple):
    """What the other blocks mean for one block's rows. The fields are those of `BlockTask`."""

    verdicts: dict[int, Verdict]
    merged_lines: frozenset[int]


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

    @property
    def place(self) -> BlockPlace:
        return BlockPlace(self.source, self.files, self.schema, self.block.stored_bytes)


class GroupTask(Struct, frozen=True):
    group: Group
    source_key: str
    # The second pass has an item for each block. A name is that of a stored block, which stays.
    again: Sequence[Merging | str] | None = None

    def blocks(self) -> Iterator[BlockTask]:
        group, checks_first = self.group, self.group.is_checked
        for block, shape, own in cut_group(group):
            is_first = checks_first and shape is not None
            checks_first &= not is_first
            roots = [group.files[number - group.first].image_root for number in own]
            source = group.files[0].source
            yield BlockTask(own, source, self.source_key, block, shape, is_first, roots)


# A name stands for a block that is stored already.
Task = GroupTask | BlockTask | str


def merging(
    blocks: Iterator[BlockTask], again: Iterable[Merging | str]
) -> Iterator[BlockTask | str]:
    """Give a group's blocks their verdicts."""
    for own in again:
        if not (task := next(blocks, None)):
            raise Interrupted(
                "a file became shorter while it was being read",
                "Run the same command, which resumes.",
            )
        yield own if isinstance(own, str) else structs.replace(task, **own._asdict())


class Tasks:
    """Makes the tasks in order, and can make them again once some blocks have verdicts.

    A file is then cut a second time. What cannot be read twice, such as standard input, waits in
    a temporary file that has no name.
    """

    def __init__(
        self,
        executor: Executor[Worker],
        files: Sequence[SourceFile],
        source_keys: Sequence[str],
        first_rows: int | None,
        spool: BinaryIO | None,
    ) -> None:
        """With `first_rows`, reading a source stops after that many rows."""
        self._first_rows, self._spool = first_rows, spool
        groups = list(group_files(files, bundles=not first_rows))
        self._groups = [GroupTask(group, source_keys[group.files[0].source]) for group in groups]
        self._is_whole = [False] * len(groups) if first_rows else _taken_whole(groups, executor)
        # A group whose blocks wait in the spool has their places here.
        self._spooled: dict[int, list[int]] = defaultdict(list)

    def __iter__(self) -> Iterator[Task]:
        rows_taken: Counter[int] = Counter()
        most = self._first_rows
        for number, whole in enumerate(self._groups):
            first = whole.group.files[0]
            if self._is_whole[number]:
                yield whole
            if self._is_whole[number] or (most and rows_taken[first.source] >= most):
                continue
            for task in whole.blocks():
                if most:
                    left, stored = most - rows_taken[task.source], task.block.stored_bytes
                    task = structs.replace(
                        task, block=FirstRows(task.block.loaded(), left, stored_bytes=stored)
                    )
                    rows = read(task.block)
                    rows_taken[task.source] += len(rows.values) + len(rows.invalid)
                if self._spool and (most or not first.file.is_reachable):
                    self._spooled[number].append(self._spool.tell())
                    pickle.dump(task, self._spool)
                yield task
                if most and rows_taken[task.source] >= most:
                    break

    def again(
        self,
        places: Sequence[BlockPlace],
        changed: set[int],
        of_block: Callable[[int], Merging | str],
    ) -> Iterator[Task]:
        """`of_block` gives a changed block's verdicts, and any other's stored name."""
        firsts = [whole.group.first for whole in self._groups]
        groups = [bisect_right(firsts, place.files.start) - 1 for place in places]
        for number, own in groupby(range(len(places)), groups.__getitem__):
            blocks, whole = list(own), self._groups[number]
            again = map(of_block, blocks)
            if changed.isdisjoint(blocks):
                yield from (name for name in again if isinstance(name, str))
            elif self._is_whole[number]:
                yield structs.replace(whole, again=list(again))
            else:
                is_spooled = number in self._spooled
                yield from merging(self._unspooled(number) if is_spooled else whole.blocks(), again)

    def _unspooled(self, number: int) -> Iterator[BlockTask]:
        for place in self._spooled[number]:
            assert self._spool
            self._spool.seek(place)
            yield pickle.load(self._spool)


def _taken_whole(groups: Sequence[Group], executor: Executor[Worker]) -> list[bool]:
    """One worker takes a whole group if the input after it keeps the others busy meanwhile."""
    if executor.kind == "threads":
        return [False] * len(groups)
    sizes = [sum(found.file.text_size or 0 for found in group.files) for group in groups]
    total, chosen = sum(sizes), []
    for group, size, done in zip(groups, sizes, accumulate(sizes), strict=True):
        is_shared = size <= _SMALL_GROUP or size * (executor.cores - 1) <= total - done
        files = [found.file for found in group.files]
        if executor.kind == "ray":
            can_open = all(file.size is not None for file in files)
        else:
            can_open = size <= _LARGEST_LOCAL_GROUP and all(file.is_seekable for file in files)
        chosen.append(is_shared and can_open)
    return chosen
