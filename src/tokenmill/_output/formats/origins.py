"""Writes and reads an output's `origins/`: the source, file and line of every sample."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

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
        origins = [
            Origin(
                s["source"],
                f"{s['file']}:{s['line']}",
                (s["window"], s["windows"]) if s.get("window") else None,
            )
            for s in samples
        ]
        return RowPlace(file.stem.removeprefix(f"{self._split}-"), row - int(rows[0]), origins)

    def file_names(self) -> set[str]:
        return {name for table in map(_read, self._files) for name in _file_names(table)}

    def rows_from(self, name: str, line: int) -> list[int]:
        """Return the output rows that hold a sample from this line of the input file `name`."""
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
