"""Writes and reads an output's `origins/`: the source, file and line of every sample."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from tokenmill._base.errors import check_format_version
from tokenmill._base.layout import Positions
from tokenmill._base.tokens import Numbers, offsets_of
from tokenmill._output.formats.flat_arrays import IDS_FILE, shard_files
from tokenmill._output.formats.read_back import mapped, numbers_of
from tokenmill._output.formats.tables import arrow_array

FORMAT_VERSION = 1


class Origins(Struct, frozen=True):
    """One shard's origins. `source`, `file` and `line` have an item for each sample, in order."""

    # This is the number of the shard's first row within its split.
    first_row: int
    # Row i of the shard holds the samples row_offsets[i]:row_offsets[i + 1].
    row_offsets: Numbers
    source: Positions
    file: Positions
    line: Numbers
    source_names: Mapping[int, str]
    file_names: Mapping[int, str]
    # If the build has windows: for each sample, which it is and of how many, or two zeros.
    windows: Positions | None = None
    # If any input row gave several samples: for each, which of its row's it is and of how many.
    of_rows: Positions | None = None


def write_origins(file: BinaryIO, origins: Origins) -> None:
    per_row = np.diff(origins.row_offsets)
    columns = {
        "row": arrow_array(origins.first_row + np.repeat(np.arange(len(per_row)), per_row)),
        "source": _named(origins.source, origins.source_names),
        "file": _named(origins.file, origins.file_names),
        "line": arrow_array(origins.line),
    }
    if origins.windows is not None:
        columns["window"], columns["windows"] = map(arrow_array, origins.windows.T)
    if origins.of_rows is not None:
        columns["sample"], columns["samples"] = map(arrow_array, origins.of_rows.T)
    metadata = {"format_version": str(FORMAT_VERSION)}
    batch = pa.RecordBatch.from_arrays(list(columns.values()), list(columns), metadata=metadata)
    with pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)


def _named(numbers: Positions, names: Mapping[int, str]) -> pa.DictionaryArray:
    used, indices = np.unique(numbers, return_inverse=True)
    encoded = [names[number].encode() for number in used.tolist()]
    offsets = offsets_of(list(map(len, encoded))).astype(np.int32)
    texts = pa.StringArray.from_buffers(
        len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )
    return pa.DictionaryArray.from_arrays(arrow_array(indices.astype(np.int32)), texts)


class Origin(NamedTuple):
    source: str
    # The place is written as file:line.
    place: str
    # This says which window of its chat the sample is, from 1, and of how many.
    window: tuple[int, int] | None = None
    # This says the same of its input row's samples, if there are several.
    of_row: tuple[int, int] | None = None


class ShardOrigins(NamedTuple):
    """The arrays have an item for each sample. Two of them are positions among the names."""

    rows: Numbers
    sources: Positions
    files: Positions
    lines: Numbers
    source_names: list[str]
    file_names: list[str]


class RowPlace(NamedTuple):
    # These are the shard's name without its suffix, and the row's number in it.
    shard: str
    row: int
    # Each sample has one, in the order of the row.
    origins: list[Origin]


def files_of_shard(shard: str, table_format: str) -> tuple[str, ...]:
    """Return the files that `RowPlace.shard` stands for. The first is the one to open."""
    if IDS_FILE.fullmatch(f"{shard}.npy"):
        return shard_files(f"{shard}.npy")
    suffixes = [table_format] if shard.startswith("data-") else ["bin", "idx"]
    return tuple(f"{shard}.{suffix}" for suffix in suffixes)


class SplitOrigins:
    """One split's origins. The files are memory-mapped, so only the parts in use are read."""

    def __init__(self, folder: Path, split: str) -> None:
        found = {
            int(match[1]): path
            for path in (folder / "origins").iterdir()
            if (
                match := re.fullmatch(
                    rf"{split}-(?:data-|token_ids_part_)?(\d+)(?:-.*)?\.arrow", path.name
                )
            )
        }
        self._split, self._files = split, [found[number] for number in sorted(found)]

    def place_of(self, row: int) -> RowPlace:
        file = self._files[bisect_right(self._files, row, key=_first_row) - 1]
        table = _read(file)
        rows = numbers_of(table["row"])
        first, last = np.searchsorted(rows, [row, row + 1]).tolist()
        samples = table[first:last].to_pylist()
        origins = list(map(_origin, samples))
        return RowPlace(file.stem.removeprefix(f"{self._split}-"), row - int(rows[0]), origins)

    def shards(self, *, backwards: bool) -> Iterator[ShardOrigins]:
        for table in map(_read, self._files[:: -1 if backwards else 1]):
            named = table["source"], table["file"]
            sources, files = (numbers_of(column.indices) for column in named)
            names = [column.dictionary.to_pylist() for column in named]
            yield ShardOrigins(
                numbers_of(table["row"]), sources, files, numbers_of(table["line"]), *names
            )

    def file_names(self) -> set[str]:
        return {name for table in map(_read, self._files) for name in _file_names(table)}

    def samples_from(self, name: str, line: int) -> Iterator[tuple[int, int, Origin]]:
        """Yield the row of each sample from this input line, its place there and its origin."""
        for table in map(_read, self._files):
            if name in (names := _file_names(table)):
                rows, at = (
                    numbers_of(table["row"]),
                    np.flatnonzero(numbers_of(table["line"]) == line),
                )
                for own in at[numbers_of(table["file"].indices)[at] == names.index(name)].tolist():
                    place = own - int(np.searchsorted(rows, rows[own])) + 1
                    yield int(rows[own]), place, _origin(table[own : own + 1].to_pylist()[0])


def _origin(cells: dict[str, Any]) -> Origin:
    window = (cells["window"], cells["windows"]) if cells.get("window") else None
    of_row = (cells["sample"], cells["samples"]) if cells.get("samples", 1) > 1 else None
    return Origin(cells["source"], f"{cells['file']}:{cells['line']}", window, of_row)


def _read(file: Path) -> pa.RecordBatch:
    reader = pa.ipc.open_file(mapped(file))
    check_format_version(file, int(reader.schema.metadata[b"format_version"]), FORMAT_VERSION)
    return reader.get_batch(0)


def _first_row(file: Path) -> int:
    return int(numbers_of(_read(file)["row"])[0])


def _file_names(table: pa.RecordBatch) -> list[str]:
    return list(table["file"].dictionary.to_pylist())
