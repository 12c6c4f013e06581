"""Cuts files into blocks and detects their shapes. Neighbouring small files share a block."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from tokenmill._base.errors import TokenmillError
from tokenmill._input import Block, Bundle, cut, read
from tokenmill._input.formats import blocks
from tokenmill._input.own_steps import StepFailed, Steps
from tokenmill._input.shapes import FileShape, detect
from tokenmill._pipeline.sources import SourceFile

# The first files of each source stay apart, so that the first row of each can be checked.
FILES_CHECKED = 16
_ROWS_FOR_DETECTION = 200
_MOST_FILES = 256
# A file is small if this many of it fit into a block.
_FEWEST_FILES = 4


class Group(NamedTuple):
    """Neighbouring files of one source, which are cut together."""

    # This is the first one's number among all the build's files.
    first: int
    files: Sequence[SourceFile]
    is_checked: bool


class Cut(NamedTuple):
    block: Block
    # The shape is None until a block of the file has had a row.
    shape: FileShape | None
    # These are the numbers of its files. Only a bundle has several.
    files: range


def group_files(files: Sequence[SourceFile], *, bundles: bool) -> Iterator[Group]:
    """A group ends after a file that is chosen by its name and size, about once in a block.

    Adding a file to a folder then changes its own group, and leaves most others in the cache.
    """
    first_of_source: dict[int, int] = {}
    start, size, block_bytes = 0, 0, blocks.BLOCK_BYTES
    for number, found in enumerate(files):
        is_checked = number - first_of_source.setdefault(found.source, number) < FILES_CHECKED
        own = found.file.text_size
        if is_checked or not bundles or own is None or own * _FEWEST_FILES > block_bytes:
            if start < number:
                yield Group(start, files[start:number], False)
            yield Group(number, [found], is_checked)
            start, size = number + 1, 0
            continue
        weight = max(own, block_bytes // _MOST_FILES)
        size += weight
        mark = xxh3_64_intdigest(found.name.rpartition("/")[2].encode(), own) % (block_bytes // 2)
        if size >= block_bytes or (4 * size >= block_bytes and mark < weight):
            yield Group(start, files[start : number + 1], False)
            start, size = number + 1, 0
    if start < len(files):
        yield Group(start, files[start:], False)


def cut_group(group: Group) -> Iterator[Cut]:
    if len(group.files) == 1:
        yield from _cut_file(group.files[0], group.first)
        return
    waiting: list[list[Cut]] = []
    try:
        for number, found in enumerate(group.files, group.first):
            cuts = _cut_file(found, number, loaded=True)
            # A small JSON file is two blocks: its rows, and what follows the last of them.
            head = list(islice(cuts, 3))
            fits = 0 < len(head) < 3 and _is_small(head, found)
            if waiting and not (fits and head[-1].shape == waiting[0][-1].shape):
                yield _bundled(waiting)
                waiting = []
            if fits:
                waiting.append(head)
            else:
                yield from chain(head, cuts)
    except Exception:
        # An error in an earlier file's rows must come first, as it would without bundles.
        if waiting:
            yield _bundled(waiting)
        raise
    if waiting:
        yield _bundled(waiting)


def _cut_file(found: SourceFile, number: int, *, loaded: bool = False) -> Iterator[Cut]:
    shape = None
    for block in cut(found.file):
        if loaded:
            stored_bytes, block = block.stored_bytes, block.loaded()
            block.stored_bytes = stored_bytes
        for_now = None
        if not shape and found.steps:
            shape, for_now = _shapes_after(found.steps, block, found)
        elif not shape and (head := block.preview(_ROWS_FOR_DETECTION)):
            shape = detect(head, found.file.reading, found.name)
        yield Cut(block, shape or for_now, range(number, number + 1))


def _shapes_after(
    steps: Steps, block: Block, found: SourceFile
) -> tuple[FileShape | None, FileShape | None]:
    """Return the file's shape or, while the steps leave out every row, one for this block."""
    reading, left_out = replace(found.file.reading, where=None), []
    # A worker meets the same failure, and then the row's line is known.
    with suppress(StepFailed):
        for limit in (_ROWS_FOR_DETECTION, None):
            rows = steps.apply(parsed := read(block, limit))
            if kept := [value for at, value in enumerate(rows.values) if at not in rows.filtered]:
                return detect(kept[:_ROWS_FOR_DETECTION], reading, found.name), None
            left_out = rows.values[:_ROWS_FOR_DETECTION]
            if len(parsed.values) != limit:
                break
    # The responses of these rows must still be withheld from the history of later ones.
    with suppress(TokenmillError):
        shape = detect(left_out, reading, found.name) if left_out else None
        return None, shape if shape and shape.name in ("api", "agent_log") else None
    return None, None


def _is_small(cuts: list[Cut], found: SourceFile) -> bool:
    """The size of a compressed file's text was only an estimate."""
    is_exact = found.file.text_size == found.file.size
    return (
        is_exact
        or len(pickle.dumps([each.block for each in cuts])) * _FEWEST_FILES <= blocks.BLOCK_BYTES
    )


def _bundled(files: list[list[Cut]]) -> Cut:
    own = [[each.block for each in cuts] for cuts in files]
    bundle = Bundle(own, stored_bytes=sum(block.stored_bytes for block in chain(*own)))
    return Cut(bundle, files[0][-1].shape, range(files[0][0].files.start, files[-1][0].files.stop))
