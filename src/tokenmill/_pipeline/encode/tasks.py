"""Cuts files into blocks, and makes a task of each. On a cluster, the workers do the cutting."""

import hashlib
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenmill._base.chat import Kind
from tokenmill._base.errors import Interrupted, UsageError
from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._input import Block, Pointer, cut, read
from tokenmill._input.shapes import FileShape, detect
from tokenmill._output.store import Place
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline import conflicts as kinds
from tokenmill._pipeline.encode.sampling import FirstRows
from tokenmill._pipeline.executors import Executor
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.sources import SourceFile

_ROWS_FOR_DETECTION = 200
# The first row of this many files of each source is checked against the reference.
_FILES_CHECKED = 16

# A file's blocks, each with the file's shape. That is None until a block has had a row.
Cut = Iterable[tuple[Block, FileShape | None]]


@dataclass(frozen=True, slots=True)
class BlockTask:
    file: int
    source: int
    source_key: str
    block: Block
    schema: FileShape | None
    check_first_row: bool
    image_root: Path | None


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
    first_of_source: dict[int, int] = {}
    first_of_kind: dict[Kind, str] = {}
    for number, (source_file, blocks) in enumerate(zip(files, _cuts(executor, files), strict=True)):
        source = source_file.source
        is_early = number - first_of_source.setdefault(source, number) < _FILES_CHECKED
        if first_rows and rows_taken[source] >= first_rows:
            continue
        has_had_rows = False
        for block, shape in blocks:
            checks_first = False
            if shape and not has_had_rows:
                has_had_rows, checks_first = True, is_early
                first_of_kind.setdefault(shape.gives, source_file.name)
                kinds.check_one_kind(first_of_kind)
                kinds.check_settings(recipe, recipe.sources[source], source_file.name, shape.gives)
                _check_needs_no_labels(recipe, source_file, shape.name)
            if first_rows:
                left = first_rows - rows_taken[source]
                block = FirstRows(block.loaded(), left, stored_bytes=block.stored_bytes)
                rows = read(block)
                rows_taken[source] += len(rows.values) + len(rows.invalid)
            yield BlockTask(
                number,
                source,
                source_keys[source],
                block,
                shape,
                checks_first,
                source_file.image_root,
            )
            if first_rows and rows_taken[source] >= first_rows:
                break


def _cuts(executor: Executor[Worker], files: Sequence[SourceFile]) -> Iterator[Cut]:
    elsewhere = [executor.is_cluster and source_file.file.is_reachable for source_file in files]
    made = executor.map(_cut_and_set_aside, (f for f, e in zip(files, elsewhere, strict=True) if e))
    for source_file, is_elsewhere in zip(files, elsewhere, strict=True):
        yield next(made) if is_elsewhere else _cut(source_file)


def _cut(source_file: SourceFile) -> Cut:
    shape = None
    for block in cut(source_file.file):
        if not shape and (head := block.preview(_ROWS_FOR_DETECTION)):
            shape = detect(head, source_file.file.reading, source_file.name)
        yield block, shape


def _cut_and_set_aside(worker: Worker, source_file: SourceFile) -> Cut:
    def set_aside(block: Block) -> Block:
        content = pickle.dumps(block)
        file = worker.folders.scratch / hashlib.sha256(content).hexdigest()
        file.write(content)
        return _SetAside(file, stored_bytes=block.stored_bytes)

    return [
        (b if isinstance(b, Pointer) else set_aside(b), shape) for b, shape in _cut(source_file)
    ]


def _check_needs_no_labels(recipe: Recipe, source_file: SourceFile, shape: str) -> None:
    train_on = settings_of(recipe, Labelling, recipe.sources[source_file.source]).train_on
    if TRAINERS[recipe.trainer].is_indexed and shape != "text" and train_on != "all":
        raise UsageError(
            f"{source_file.name}: {recipe.trainer}'s format has no labels, "
            "so prompts are trained too",
            "If that is what you want, add --train-on all.",
        )
