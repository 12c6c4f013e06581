"""A recipe's sources and evaluation sets, as files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenmill._engine.changes import Listing, noticing_changes
from tokenmill._errors import TokenmillError
from tokenmill._overlap import EvaluationSet, index_evaluation_set, strings_in
from tokenmill._readers import File, find, read_file
from tokenmill._reading import Reading
from tokenmill._recipe import Recipe
from tokenmill._wording import valid_text


@dataclass(frozen=True, slots=True)
class SourceFile:
    source: int
    file: File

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
        for file in find(source.path, recipe._group(Reading, source))
    ]


def listings_of(files: Sequence[SourceFile], recipe: Recipe) -> list[Listing]:
    found: list[list[File]] = [[] for _ in recipe.sources]
    for entry in files:
        found[entry.source].append(entry.file)
    return [
        (source.path, recipe._group(Reading, source), own)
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
