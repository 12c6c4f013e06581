"""A recipe's sources and evaluation sets, as files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tokenmill._base.errors import Interrupted, TokenmillError
from tokenmill._base.wording import valid_text
from tokenmill._config.reading import Reading
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._input import File, LeftOut, Missing, find, read_file
from tokenmill._input.overlap import EvaluationSet, index_evaluation_set, strings_in

# What the user named, how it is read, and the files that were found there.
Listing = tuple[object, Reading, Sequence[File]]


@contextmanager
def noticing_changes(listings: Sequence[Listing], *, only_on_error: bool = False) -> Iterator[None]:
    """A file that is being rewritten may look damaged or out of reach. The change is the cause."""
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


def _refuse_changed(listings: Sequence[Listing]) -> None:
    for path, reading, files in listings:
        if not isinstance(path, str | os.PathLike) or not files[0].is_reachable:
            continue
        old = {file.name: file for file in files}
        try:
            new = {file.name: file for file in find(path, reading)}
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


@dataclass(frozen=True, slots=True)
class SourceFile:
    source: int
    file: File
    # What the source's folder or glob held but was not read. Only its first file has this.
    left_out: tuple[LeftOut, ...] = ()

    @property
    def name(self) -> str:
        return valid_text(self.file.name)

    @property
    def image_root(self) -> Path | None:
        if given := self.file.reading.image_root:
            return Path(given).expanduser().absolute()
        return self.file.local_path and self.file.local_path.parent


def find_files(recipe: Recipe) -> list[SourceFile]:
    return [
        SourceFile(number, file)
        for number, source in enumerate(recipe.sources)
        for file in find(source.path, settings_of(recipe, Reading, source))
    ]


def listings_of(files: Sequence[SourceFile], recipe: Recipe) -> list[Listing]:
    found: list[list[File]] = [[] for _ in recipe.sources]
    for entry in files:
        found[entry.source].append(entry.file)
    return [
        (source.path, settings_of(recipe, Reading, source), own)
        for source, own in zip(recipe.sources, found, strict=True)
    ]


def read_evaluation_sets(recipe: Recipe) -> EvaluationSet | None:
    reading = Reading(encoding=recipe.encoding)
    listings = [(path, reading, find(path, reading)) for path in recipe.exclude]
    texts, places = [], []
    with noticing_changes(listings):
        for file in (file for _, _, files in listings for file in files):
            for rows in read_file(file):
                for line, detail in rows.invalid[:1]:
                    raise TokenmillError(
                        f"{file.name}:{line}: {detail}",
                        "Mend it: the copies of a row that cannot be read would be missed.",
                    )
                for value, line in zip(rows.values, rows.lines, strict=True):
                    found = list(strings_in(value))
                    texts += found
                    places += [f"{file.name}:{line}"] * len(found)
    return index_evaluation_set(texts, places) if recipe.exclude else None
