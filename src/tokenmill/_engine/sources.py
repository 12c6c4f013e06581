"""A recipe's sources and evaluation sets, as files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from tokenmill._errors import Interrupted, TokenmillError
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


def refuse_changed(files: Sequence[SourceFile], recipe: Recipe) -> None:
    """Blocks that were read at different times must come from one version of the input."""
    for number, source in enumerate(recipe.sources):
        before = [entry.file for entry in files if entry.source == number]
        if not isinstance(source.path, str | os.PathLike) or not before[0].is_reachable:
            continue
        for old, new in zip_longest(before, find(source.path, recipe._group(Reading, source))):
            if old != new:
                is_added = old is None or (new and new.name not in {file.name for file in before})
                raise Interrupted(
                    f"{(new if is_added else old).name}: the file "
                    f"{'appeared' if is_added else 'changed'} while the data was being read",
                    "Run the same command once nothing is writing there. It resumes.",
                )


def read_evaluation_sets(recipe: Recipe) -> EvaluationSet | None:
    texts, places = [], []
    for path in recipe.exclude:
        for file in find(path, Reading(encoding=recipe.encoding)):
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
