"""Finds the files of a recipe's sources and evaluation sets, and notices if they change."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from tokenmill._base.errors import Interrupted, TokenmillError
from tokenmill._base.wording import valid_text
from tokenmill._config.reading import Reading
from tokenmill._config.recipe import Recipe, Source, settings_of
from tokenmill._input import File, LeftOut, Missing, check_together, list_source, read_file
from tokenmill._input.overlap import EvaluationSet, evaluation_texts, index_evaluation_set
from tokenmill._input.own_steps import Steps, steps_of

# A listing is what the user named, how it is read, and the files that were found there.
SourceListing = tuple[object, Reading, Sequence[File]]


@contextmanager
def noticing_changes(
    listings: Sequence[SourceListing], *, only_on_error: bool = False
) -> Iterator[None]:
    """Raise `Interrupted` if a file changed while the body ran.

    A file that is being rewritten may look damaged or missing, so this error replaces that one.
    """
    try:
        yield
    except TokenmillError as error:
        try:
            _refuse_changed(listings)
        except Interrupted as change:
            raise change from error
        except TokenmillError:
            pass
        raise
    if not only_on_error:
        _refuse_changed(listings)


def _refuse_changed(listings: Sequence[SourceListing]) -> None:
    for path, reading, files in listings:
        if not all(file.is_reachable for file in files):
            continue
        old = {file.name: file for file in files}
        try:
            new = {file.name: file for file in list_source(path, reading).files}
        except Missing:
            new = {}
        for name in old | new:
            if old.get(name) != new.get(name):
                what = "changed" if name in new else "was removed or emptied"
                raise Interrupted(
                    f"{name}: the file {what if name in old else 'appeared'} "
                    "while the data was being read",
                    "Run the same command once nothing is writing there. It resumes.",
                )


class SourceFile(Struct, frozen=True):
    source: int
    file: File
    # The source's folder or glob held these, and they were not read. Only its first file has this.
    left_out: tuple[LeftOut, ...] = ()
    steps: Steps | None = None

    @property
    def name(self) -> str:
        return valid_text(self.file.name)

    @property
    def image_root(self) -> Path | None:
        if given := self.file.reading.image_root:
            return Path(given).expanduser().absolute()
        return self.file.local_path and self.file.local_path.parent


def find_files(recipe: Recipe) -> list[SourceFile]:
    found = []
    for number, source in enumerate(recipe.sources):
        steps = steps_of(settings_of(recipe, Reading, source))
        (first, *others), left_out = list_source(source.path, _reading_of(recipe, source))
        check_together([first, *others])
        found.append(SourceFile(number, first, left_out, steps))
        found += (SourceFile(number, file, (), steps) for file in others)
    return found


def _reading_of(recipe: Recipe, source: Source) -> Reading:
    """Files are sent to workers with these settings, so functions are left to `Steps`."""
    reading = settings_of(recipe, Reading, source)
    return replace(reading, map=None, where=None if callable(reading.where) else reading.where)


def listings_of(files: Sequence[SourceFile], recipe: Recipe) -> list[SourceListing]:
    found: list[list[File]] = [[] for _ in recipe.sources]
    for source_file in files:
        found[source_file.source].append(source_file.file)
    return [
        (source.path, _reading_of(recipe, source), own)
        for source, own in zip(recipe.sources, found, strict=True)
    ]


def read_evaluation_sets(recipe: Recipe) -> EvaluationSet | None:
    reading = Reading(encoding=recipe.encoding, data_split="all")
    listings = [(path, reading, list_source(path, reading).files) for path in recipe.exclude]
    texts, places = [], []
    with noticing_changes(listings):
        for file in (file for _, _, files in listings for file in files):
            for rows in read_file(file):
                for line, detail in rows.invalid[:1]:
                    raise TokenmillError(
                        f"{file.name}:{line}: {detail}",
                        "Correct the row, or its copies in the data would be missed.",
                    )
                for value, line in zip(rows.values, rows.lines, strict=True):
                    found = list(evaluation_texts(value))
                    texts += found
                    places += [f"{file.name}:{line}"] * len(found)
    return index_evaluation_set(texts, places) if recipe.exclude else None
