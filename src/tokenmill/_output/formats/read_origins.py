"""Where the samples of a finished output came from."""

import re
from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tokenmill._base.format_version import check_format_version
from tokenmill._output.formats.origins import FORMAT_VERSION
from tokenmill._output.formats.read_back import mapped, numbers_of


class Origin(NamedTuple):
    source: str
    # As file:line.
    place: str


class RowPlace(NamedTuple):
    # The shard's name without its suffix, and the row's number in it.
    shard: str
    row: int
    # One for each sample, in their order in the row.
    origins: list[Origin]


class SplitOrigins:
    """A file for each shard. They are mapped, so only the parts that are looked at are read."""

    def __init__(self, folder: Path, split: str) -> None:
        found = {
            int(match[1]): path
            for path in (folder / "origins").iterdir()
            if (match := re.fullmatch(rf"{split}-(?:data-)?(\d+)-.*\.arrow", path.name))
        }
        self._split, self._files = split, [found[number] for number in sorted(found)]

    def place_of(self, row: int) -> RowPlace:
        file = self._files[bisect_right(self._files, row, key=_first_row) - 1]
        table = _read(file)
        rows = numbers_of(table["row"])
        first, last = np.searchsorted(rows, [row, row + 1]).tolist()
        samples = table[first:last].to_pylist()
        origins = [Origin(s["source"], f"{s['file']}:{s['line']}") for s in samples]
        return RowPlace(file.stem.removeprefix(f"{self._split}-"), row - int(rows[0]), origins)

    def file_names(self) -> set[str]:
        return {name for table in map(_read, self._files) for name in _file_names(table)}

    def rows_from(self, name: str, line: int) -> list[int]:
        rows: list[int] = []
        for table in map(_read, self._files):
            if name in (names := _file_names(table)):
                at = np.flatnonzero(numbers_of(table["line"]) == line)
                at = at[numbers_of(table["file"].indices)[at] == names.index(name)]
                rows += numbers_of(table["row"])[at].tolist()
        return list(dict.fromkeys(rows))


def _read(file: Path) -> pa.RecordBatch:
    reader = pa.ipc.open_file(mapped(file))
    check_format_version(file, int(reader.schema.metadata[b"format_version"]), FORMAT_VERSION)
    return reader.get_batch(0)


def _first_row(file: Path) -> int:
    return int(numbers_of(_read(file)["row"])[0])


def _file_names(table: pa.RecordBatch) -> list[str]:
    return list(table["file"].dictionary.to_pylist())
