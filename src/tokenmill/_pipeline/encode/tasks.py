"""Makes a task of each block. On a cluster, the workers cut the files into blocks."""

import hashlib
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from tokenmill._base.chat import Kind
from tokenmill._base.errors import Interrupted, UsageError
from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._input import Block, Pointer, read
from tokenmill._input.shapes import FileShape
from tokenmill._output.store import Place
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline import conflicts as kinds
from tokenmill._pipeline.encode.bundles import Cut, Group, cut_group, group_files
from tokenmill._pipeline.encode.sampling import FirstRows
from tokenmill._pipeline.executors import Executor
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.sources import SourceFile


@dataclass(frozen=True, slots=True)
class BlockTask:
    # The numbers of the block's files. Only a bundle has several.
    files: range
    source: int
    source_key: str
    block: Block
    schema: FileShape | None
    check_first_row: bool
    # For each file.
    image_roots: Sequence[Path | None]


@dataclass(slots=True)
class _SetAside(Pointer):
    """A block that one worker cut from a stream and saved for another to encode."""

    file: Place

    def loaded(self) -> Block:
        content = self.file.read()
        # The file's name is its checksum and came with the task, so only our pickle is loaded.
        if not str(self.file).endswith(hashlib.sha256(content).hexdigest()):
            raise Interrupted(f"{self.file} is damaged", "Run the same command, which resumes.")
        block: Block = pickle.loads(content)
        return block


def block_tasks(
    executor: Executor[Worker],
    files: Sequence[SourceFile],
    recipe: Recipe,
    source_keys: Sequence[str],
    first_rows: int | None,
) -> Iterator[BlockTask]:
    """With `first_rows`, reading a source stops after that many rows."""
    rows_taken: Counter[int] = Counter()
    first_of_kind: dict[Kind, str] = {}
    allowed: set[tuple[int, str, Kind]] = set()
    groups = list(group_files(files, bundles=not first_rows))
    for group, cuts in zip(groups, _cuts(executor, groups), strict=True):
        source, checks_first = group.files[0].source, group.is_checked
        if first_rows and rows_taken[source] >= first_rows:
            continue
        for block, shape, own in cuts:
            if shape and (source, shape.name, shape.gives) not in allowed:
                name = files[own.start].name
                first_of_kind.setdefault(shape.gives, name)
                kinds.check_one_kind(first_of_kind)
                kinds.check_settings(recipe, recipe.sources[source], name, shape.gives)
                _check_needs_no_labels(recipe, files[own.start], shape.name)
                allowed.add((source, shape.name, shape.gives))
            if first_rows:
                left = first_rows - rows_taken[source]
                block = FirstRows(block.loaded(), left, stored_bytes=block.stored_bytes)
                rows = read(block)
                rows_taken[source] += len(rows.values) + len(rows.invalid)
            is_first = checks_first and shape is not None
            checks_first &= not is_first
            roots = [files[number].image_root for number in own]
            yield BlockTask(own, source, source_keys[source], block, shape, is_first, roots)
            if first_rows and rows_taken[source] >= first_rows:
                break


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
        content = pickle.dumps(block)
        file = worker.folders.scratch / hashlib.sha256(content).hexdigest()
        file.write(content)
        return _SetAside(file, stored_bytes=block.stored_bytes)

    return [each._replace(block=set_aside(each.block)) for each in cut_group(group)]


def _check_needs_no_labels(recipe: Recipe, source_file: SourceFile, shape: str) -> None:
    train_on = settings_of(recipe, Labelling, recipe.sources[source_file.source]).train_on
    if TRAINERS[recipe.trainer].is_indexed and shape != "text" and train_on != "all":
        raise UsageError(
            f"{source_file.name}: {recipe.trainer}'s format has no labels, "
            "so prompts are trained too",
            "If that is what you want, add --train-on all.",
        )
