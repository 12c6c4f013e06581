"""Files to block tasks. On a cluster, the cutting too is done by the workers."""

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
from tokenmill._input.shapes import Schema, detect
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

# A file's blocks, each with the file's schema, which is None until it has shown a row.
Cut = Iterable[tuple[Block, Schema | None]]


@dataclass(frozen=True, slots=True)
class BlockTask:
    file: int
    source: int
    source_key: str
    block: Block
    schema: Schema | None
    check_first_row: bool
    image_root: Path | None


@dataclass(slots=True)
class _SetAside(Pointer):
    """A block that one worker cut from a stream, and left for another."""

    file: Place

    def loaded(self) -> Block:
        content = self.file.read()
        # The name came with the task, so no one else's pickle is ever loaded.
        if not str(self.file).endswith(hashlib.sha256(content).hexdigest()):
            raise Interrupted(f"{self.file} is damaged", "Run the same command, which resumes.")
        block: Block = pickle.loads(content)
        return block


def block_tasks(
    executor: Executor[Worker],
    files: Sequence[SourceFile],
    recipe: Recipe,
    source_keys: Sequence[str],
    sample: int | None,
) -> Iterator[BlockTask]:
    """With `sample`, reading a source stops after that many rows."""
    rows_taken: Counter[int] = Counter()
    first_of_source: dict[int, int] = {}
    first_of_kind: dict[Kind, str] = {}
    for number, (entry, blocks) in enumerate(zip(files, _cuts(executor, files), strict=True)):
        source = entry.source
        is_early = number - first_of_source.setdefault(source, number) < _FILES_CHECKED
        if sample and rows_taken[source] >= sample:
            continue
        has_shown_rows = False
        for block, schema in blocks:
            checks_first = False
            if schema and not has_shown_rows:
                has_shown_rows, checks_first = True, is_early
                first_of_kind.setdefault(schema.gives, entry.name)
                kinds.check_one_kind(first_of_kind)
                kinds.check_settings(recipe, recipe.sources[source], entry.name, schema.gives)
                _check_needs_no_labels(recipe, entry, schema.name)
            if sample:
                left = sample - rows_taken[source]
                block = FirstRows(block.loaded(), left, stored_bytes=block.stored_bytes)
                rows = read(block)
                rows_taken[source] += len(rows.values) + len(rows.invalid)
            yield BlockTask(
                number, source, source_keys[source], block, schema, checks_first, entry.image_root
            )
            if sample and rows_taken[source] >= sample:
                break


def _cuts(executor: Executor[Worker], files: Sequence[SourceFile]) -> Iterator[Cut]:
    elsewhere = [executor.is_cluster and entry.file.is_reachable for entry in files]
    made = executor.map(_cut_and_set_aside, (f for f, e in zip(files, elsewhere, strict=True) if e))
    for entry, is_elsewhere in zip(files, elsewhere, strict=True):
        yield next(made) if is_elsewhere else _cut(entry)


def _cut(entry: SourceFile) -> Cut:
    schema = None
    for block in cut(entry.file):
        if not schema and (head := read(block, _ROWS_FOR_DETECTION).values):
            schema = detect(head, entry.file.reading, entry.name)
        yield block, schema


def _cut_and_set_aside(worker: Worker, entry: SourceFile) -> Cut:
    def set_aside(block: Block) -> Block:
        content = pickle.dumps(block)
        file = worker.folders.scratch / hashlib.sha256(content).hexdigest()
        file.write(content)
        return _SetAside(file, stored_bytes=block.stored_bytes)

    return [(b if isinstance(b, Pointer) else set_aside(b), schema) for b, schema in _cut(entry)]


def _check_needs_no_labels(recipe: Recipe, entry: SourceFile, schema: str) -> None:
    train_on = settings_of(recipe, Labelling, recipe.sources[entry.source]).train_on
    if TRAINERS[recipe.trainer].is_indexed and schema != "text" and train_on != "all":
        raise UsageError(
            f"{entry.name}: {recipe.trainer}'s format has no labels, so prompts are trained too",
            "If that is what you want, add --train-on all.",
        )
