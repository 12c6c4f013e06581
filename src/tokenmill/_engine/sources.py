"""A recipe's sources as files, and those files as tasks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenmill._chat import Kind
from tokenmill._engine import kinds
from tokenmill._engine.encode import BlockTask
from tokenmill._engine.sampling import FirstRows
from tokenmill._errors import TokenmillError, UsageError
from tokenmill._labelling import Labelling
from tokenmill._overlap import EvaluationSet, index_evaluation_set, strings_in
from tokenmill._readers import File, cut, find, read
from tokenmill._reading import Reading
from tokenmill._recipe import Recipe
from tokenmill._schemas import detect
from tokenmill._writers.trainers import TRAINERS

_ROWS_FOR_DETECTION = 200
# The first row of this many files of each source is checked against the reference.
_FILES_CHECKED = 16


@dataclass(frozen=True, slots=True)
class SourceFile:
    source: int
    file: File

    @property
    def name(self) -> str:
        # A file's name need not be valid UTF-8, and everything that we write must be.
        return self.file.name.encode(errors="backslashreplace").decode()

    @property
    def image_root(self) -> Path | None:
        if given := self.file.reading.image_root:
            return Path(given).expanduser().absolute()
        return self.file.local_path and self.file.local_path.parent


def find_files(recipe: Recipe) -> list[SourceFile]:
    return [
        SourceFile(number, file)
        for number, source in enumerate(recipe.sources)
        for file in find(source.path, recipe._group(Reading, source))
    ]


def block_tasks(
    files: Sequence[SourceFile], recipe: Recipe, block_files: list[int], sample: int | None
) -> Iterator[BlockTask]:
    """Each block's file is noted in `block_files` as its task is made.

    With `sample`, reading a source stops after that many rows.
    """
    rows_taken: Counter[int] = Counter()
    first_of_source: dict[int, int] = {}
    first_of_kind: dict[Kind, str] = {}
    for number, entry in enumerate(files):
        is_early = number - first_of_source.setdefault(entry.source, number) < _FILES_CHECKED
        if sample and rows_taken[entry.source] >= sample:
            continue
        schema = None
        for block in cut(entry.file):
            head = [] if schema else read(block, _ROWS_FOR_DETECTION).values
            if head:
                schema = detect(head, entry.file.reading, entry.name)
                first_of_kind.setdefault(schema.gives, entry.name)
                kinds.check_one_kind(first_of_kind)
                kinds.check_settings(recipe, recipe.sources[entry.source], entry.name, schema.gives)
                _check_needs_no_labels(recipe, entry, schema.name)
            if sample:
                left = sample - rows_taken[entry.source]
                block = FirstRows(block, left, stored_bytes=block.stored_bytes)
                rows = read(block)
                rows_taken[entry.source] += len(rows.values) + len(rows.invalid)
            block_files.append(number)
            yield BlockTask(
                len(block_files) - 1,
                entry.source,
                block,
                schema,
                is_early and bool(head),
                entry.image_root,
            )
            if sample and rows_taken[entry.source] >= sample:
                break


def _check_needs_no_labels(recipe: Recipe, entry: SourceFile, schema: str) -> None:
    train_on = recipe._group(Labelling, recipe.sources[entry.source]).train_on
    if TRAINERS[recipe.trainer].is_indexed and schema != "text" and train_on != "all":
        raise UsageError(
            f"{entry.name}: {recipe.trainer}'s format has no labels, so prompts are trained too",
            "If that is what you want, add --train-on all.",
        )


def read_evaluation_sets(recipe: Recipe) -> EvaluationSet | None:
    texts, places = [], []
    for path in recipe.exclude:
        for file in find(path, Reading(encoding=recipe.encoding)):
            before = 0
            for rows in map(read, cut(file)):
                for line, detail in rows.invalid[:1]:
                    raise TokenmillError(
                        f"{file.name}:{before + line}: {detail}",
                        "Mend it: the copies of a row that cannot be read would be missed.",
                    )
                for value, line in zip(rows.values, rows.lines, strict=True):
                    found = list(strings_in(value))
                    texts += found
                    places += [f"{file.name}:{before + line}"] * len(found)
                before += rows.line_count
    return index_evaluation_set(texts, places) if recipe.exclude else None
