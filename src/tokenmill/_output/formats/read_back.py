"""Reads any row of a finished output by its number, whatever the trainer and format."""

import json
import os
import re
import struct
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenmill._base.errors import TokenmillError, check_format_version, suggest
from tokenmill._base.report import TREE_FORMAT_VERSION
from tokenmill._base.tokens import IGNORE, Numbers, offsets_of
from tokenmill._base.wording import inside
from tokenmill._output.formats.flat_arrays import read_arrays
from tokenmill._output.formats.indexed import read_indexed
from tokenmill._output.store.reading import OutputFolder

# A row is keyed by column. A list of integers is read as a NumPy array, and anything else as a
# Python value.
Row = dict[str, Any]


class _Shard(NamedTuple):
    rows: int
    read: Callable[[int], Row]


class SplitRows:
    """One split's rows, with the columns that were written. Tokens stay on disk until read."""

    def __init__(self, folder: OutputFolder, split: str) -> None:
        self._arguments = (folder, split)
        self._shards = [open_shard(path) for path in _shard_paths(folder, split)]
        self._offsets = offsets_of([shard.rows for shard in self._shards])
        # Not every format's names say how many shards there are.
        if len(self) != read_report(folder)["splits"][split]["rows"]:
            raise TokenmillError(
                f"the {split} split of {folder} lacks some of its rows",
                "Copy or build the output again.",
            )

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __getitem__(self, number: int) -> Row:
        if not -len(self) <= number < len(self):
            raise IndexError(f"there is no row {number}: the split has {len(self):,}")
        shard, row = _locate(self._offsets, int(number) % len(self))
        return self._shards[shard].read(row)

    def __reduce__(self) -> tuple[type["SplitRows"], tuple[OutputFolder, str]]:
        # Pickle only the path, so that a data loader's worker opens the files for itself.
        return SplitRows, self._arguments


def read_report(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Call this before reading other files: it checks the format version of the whole output."""
    path = Path(folder, "report.json").expanduser()
    if not path.is_file():
        raise TokenmillError(
            f"{folder} is not a tokenmill output",
            "Name the folder that a build wrote: the one that holds report.json.\n"
            "For another tool's data, use: tokenmill check --built DIR --model MODEL",
        )
    try:
        report = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise _unreadable(path, error) from error
    check_format_version(folder, report.get("format_version"), TREE_FORMAT_VERSION)
    return report


def _unreadable(path: Path, error: Exception) -> TokenmillError:
    return TokenmillError(f"{path} cannot be read: {error}", "Copy or build the output again.")


def _shard_paths(folder: OutputFolder, split: str) -> list[Path]:
    read_report(folder)
    splits = [name for name in ("train", "validation") if folder.has_folder(name)]
    if split not in splits:
        raise TokenmillError(f'{folder} has no split "{split}"', suggest(split, splits))
    # `datasets` leaves its cache files beside the shards, so the whole name must match.
    shard_name = re.compile(
        r"data-(\d+)-of-(\d+)\.(?:arrow|parquet|jsonl)|(\d+)-.*\.bin|token_ids_part_(\d+)\.npy"
    )
    local = folder.fetch(split)
    found = [match for path in local.iterdir() if (match := shard_name.fullmatch(path.name))]
    if not found or any(match[2] and int(match[2]) != len(found) for match in found):
        raise TokenmillError(
            f"{inside(str(folder), split)} lacks some of its shards",
            "Copy or build the output again.",
        )
    return [local / m[0] for m in sorted(found, key=lambda m: int(m[1] or m[3] or m[4]))]


def open_shard(path: Path) -> _Shard:
    try:
        return _OPENERS[path.suffix](path)
    except (OSError, ValueError, KeyError, struct.error) as error:
        raise _unreadable(path, error) from error


def _locate(offsets: Numbers, number: int) -> tuple[int, int]:
    """Return the shard or batch that holds this row, and the row's number within it."""
    part = int(np.searchsorted(offsets, number, side="right")) - 1
    return part, number - int(offsets[part])


def mapped(path: Path) -> pa.Buffer:
    # The mapping stays valid once the file is closed, so many shards use no file descriptors.
    with pa.memory_map(os.fsencode(path)) as file:
        return file.read_buffer()


def numbers_of(array: pa.Array) -> NDArray[Any]:
    """Return a NumPy view of an Arrow array of integers."""
    if array.null_count:
        raise TypeError("a list of numbers holds a null")
    # `to_numpy` would import pandas, where that is installed, which takes half a second.
    sign, width = "u" if pa.types.is_unsigned_integer(array.type) else "i", array.type.byte_width
    data = array.buffers()[1] or b""
    return np.frombuffer(data, f"{sign}{width}", len(array), array.offset * width)


def _in_parts(sizes: list[int], part: Callable[[int], pa.RecordBatch | pa.Table]) -> _Shard:
    offsets = offsets_of(sizes)

    def read(number: int) -> Row:
        at, row = _locate(offsets, number)
        table = part(at)
        return {name: _from_arrow(table[name][row]) for name in table.column_names}

    return _Shard(sum(sizes), read)


def _from_arrow(cell: pa.Scalar) -> Any:
    is_numbers = pa.types.is_list(cell.type) and pa.types.is_integer(cell.type.value_type)
    # A kept column may hold nulls.
    is_whole = is_numbers and cell.is_valid and not cell.values.null_count
    return numbers_of(cell.values) if is_whole else cell.as_py()


def _from_json(cell: Any) -> Any:
    is_numbers = isinstance(cell, list) and cell and type(cell[0]) is int
    try:
        return np.array(cell, np.int32) if is_numbers else cell
    except (TypeError, OverflowError):
        # A kept column may hold nulls, or larger numbers.
        return cell


def _open_arrow(path: Path) -> _Shard:
    batches = list(pa.ipc.open_stream(mapped(path)))
    return _in_parts(list(map(len, batches)), batches.__getitem__)


def _open_parquet(path: Path) -> _Shard:
    from pyarrow import parquet

    file = parquet.ParquetFile(mapped(path), pre_buffer=False)
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    return _in_parts(sizes, lambda group: _row_group(file, group))


@lru_cache(maxsize=8)
def _row_group(file: "pa.parquet.ParquetFile", group: int) -> pa.Table:
    # Arrow's threads do not survive the fork that starts a data loader's worker.
    return file.read_row_group(group, use_threads=False)


def _open_jsonl(path: Path) -> _Shard:
    with path.open("rb") as file:
        offsets = offsets_of(list(map(len, file)))
    text = memoryview(mapped(path)).cast("B")
    if bytes(text[-1:]) != b"\n":
        raise ValueError("its last line is cut short")

    def read(number: int) -> Row:
        columns = msgspec.json.decode(text[offsets[number] : offsets[number + 1]])
        return {name: _from_json(cell) for name, cell in columns.items()}

    return _Shard(len(offsets) - 1, read)


def _open_indexed(path: Path) -> _Shard:
    ids, offsets = read_indexed(path)
    return _Shard(len(offsets) - 1, lambda n: {"input_ids": ids[offsets[n] : offsets[n + 1]]})


def _open_arrays(path: Path) -> _Shard:
    tokens = read_arrays(path)

    def read(number: int) -> Row:
        sample = tokens.sample(number)
        ids = sample.ids.astype(np.int32)
        return {"input_ids": ids, "labels": np.where(sample.trained, ids, IGNORE)}

    return _Shard(len(tokens), read)


_OPENERS = {
    ".arrow": _open_arrow,
    ".parquet": _open_parquet,
    ".jsonl": _open_jsonl,
    ".bin": _open_indexed,
    ".npy": _open_arrays,
}
