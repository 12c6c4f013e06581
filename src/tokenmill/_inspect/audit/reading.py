"""Reads tokenized data from disk, as batches of flat columns."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from msgspec import Struct

from tokenmill._base.errors import TokenmillError
from tokenmill._base.layout import cut_evenly
from tokenmill._base.tokens import IGNORE, Numbers, offsets_of
from tokenmill._config.reading import Reading
from tokenmill._input import File, find, read_file
from tokenmill._input.files.file import damaged, opened
from tokenmill._input.formats.arrow import decoding, read_batches
from tokenmill._input.formats.file_types import binary_type
from tokenmill._output.batch import Column
from tokenmill._output.formats.flat_arrays import IDS_FILE, read_arrays
from tokenmill._output.formats.indexed import read_indexed
from tokenmill._output.formats.read_back import numbers_of
from tokenmill._output.preference_columns import holds_preferences
from tokenmill._output.tree_rows import holds_trees

_BATCH_TOKENS = 1 << 20
_PARQUET_ROWS = 256
# Our name for each column that the audit reads, by the names that tools give it.
_NAMES = {
    "tokens": "input_ids",
    "input_ids": "input_ids",
    "labels": "labels",
    "loss_mask": "loss_mask",
    "completion_mask": "completion_mask",
    "assistant_masks": "assistant_masks",
    "attention_mask": "attention_mask",
    "input_pos": "position_ids",
    "position_ids": "position_ids",
    "seq_lens": "seq_lengths",
    "seq_lengths": "seq_lengths",
    "seq_start_id": "seq_start_id",
}
TRL_MASKS = ("completion_mask", "assistant_masks")
# These may hold weights. A token with any weight but 0 is trained.
LOSS_MASKS = ("loss_mask", *TRL_MASKS)
# These columns must hold integers. A mask may have any type, as it may for a model.
_IDS = ("input_ids", "labels")


class Table(Struct, frozen=True):
    columns: dict[str, Column]
    # This is each row's line, from 1. In a file with no lines, such as Parquet, it is the row's
    # number.
    lines: Numbers

    def rows(self, start: int, stop: int) -> "Table":
        def part(column: Column) -> Column:
            offsets = column.offsets[start : stop + 1]
            return Column(column.values[offsets[0] : offsets[-1]], offsets - offsets[0])

        return Table({n: part(c) for n, c in self.columns.items()}, self.lines[start:stop])


def find_tokenized(given: str) -> list[File]:
    """Return the files of every split."""
    path = Path(given).expanduser()
    if not path.is_dir():
        return find(given, Reading())
    if (path / "dataset_dict.json").exists() or (path / "recipe.yaml").exists():
        marks = ("state.json", "data-*", "*.idx", "token_ids_part_*")
        splits = [p for p in sorted(path.iterdir()) if any(any(p.glob(mark)) for mark in marks)]
        if splits:
            return [file for p in splits for file in find_tokenized(str(Path(given, p.name)))]
    indexed = [index.with_suffix(".bin") for index in sorted(path.glob("*.idx"))]
    indexed += sorted(path.glob("token_ids_part_*.npy"))
    files = [file for p in indexed for file in find(str(Path(given, p.name)), Reading())]
    return files or find(given, Reading())


def read_tables(file: File) -> Iterator[Table]:
    for table in _tables(file):
        sizes = np.diff(table.columns["input_ids"].offsets)
        for rows in filter(None, cut_evenly(sizes + 1, _BATCH_TOKENS)):
            yield table.rows(rows.start, rows.stop)


def _tables(file: File) -> Iterator[Table]:
    if file.local_path and file.local_path.suffix == ".bin":
        try:
            ids = read_indexed(file.local_path)
        except Exception as error:
            raise damaged(file.name, "indexed dataset", error) from None
        yield Table({"input_ids": ids}, np.arange(1, len(ids.offsets)))
        return
    if file.local_path and IDS_FILE.fullmatch(file.local_path.name):
        yield from _from_arrays(file.local_path, file.name)
        return
    if file.is_seekable:
        with opened(file) as handle:
            kind = binary_type(handle.read(64), file.name)
            if kind in ("arrow", "parquet"):
                read = read_batches if kind == "arrow" else _parquet_batches
                with decoding(file.name, kind.capitalize()):
                    yield from _from_batches(read(handle), file.name)
                return
    for rows in read_file(file):
        for line, detail in rows.invalid[:1]:
            raise TokenmillError(f"{file.name}:{line}: {detail}", "Correct that row.")
        if rows.values:
            yield _from_values(rows.values, np.array(rows.lines), file.name)


def _from_arrays(path: Path, file: str) -> Iterator[Table]:
    try:
        tokens = read_arrays(path)
    except (OSError, ValueError) as error:
        raise damaged(file, "OLMo-core", error) from None
    for rows in cut_evenly(tokens.lengths, _BATCH_TOKENS):
        part = tokens.take(np.arange(rows.start, rows.stop))
        ids = part.ids.astype(np.int64)
        values = {"input_ids": ids, "labels": np.where(part.trained, ids, IGNORE)}
        yield Table({n: Column(v, part.offsets) for n, v in values.items()}, np.array(rows) + 1)


def _parquet_batches(handle: BinaryIO) -> Iterator[pa.RecordBatch]:
    from pyarrow import parquet

    file = parquet.ParquetFile(handle, buffer_size=1 << 20, pre_buffer=False)
    yield from file.iter_batches(_PARQUET_ROWS, use_threads=False)


def _from_batches(batches: Iterable[pa.RecordBatch], file: str) -> Iterator[Table]:
    done = 0
    for batch in filter(len, batches):
        columns = {}
        for ours, theirs in _chosen(batch.schema.names, file).items():
            try:
                lists = batch[theirs]
                if ours in LOSS_MASKS:
                    lists = lists.cast(pa.large_list(pa.bool_()))
                lists = lists.cast(pa.large_list(pa.int64()))
                lengths = numbers_of(lists.value_lengths())
                columns[ours] = Column(numbers_of(lists.flatten()), offsets_of(lengths))
            except (pa.ArrowException, TypeError):
                raise _not_numbers(file, theirs) from None
            is_whole = pa.types.is_integer(batch[theirs].type.value_type)
            if ours in _IDS and lengths.any() and not is_whole:
                raise _not_numbers(file, theirs)
        yield Table(columns, np.arange(len(batch)) + done + 1)
        done += len(batch)


def _from_values(values: list[Any], lines: Numbers, file: str) -> Table:
    columns = {}
    names = values[0] if isinstance(values[0], Mapping) else ()
    for ours, theirs in _chosen(names, file).items():
        lists = [row.get(theirs) if isinstance(row, Mapping) else None for row in values]
        for line, value in zip(lines, lists, strict=True):
            if not isinstance(value, list):
                raise _not_numbers(f"{file}:{line}", theirs)
        try:
            items: Iterable[Any] = chain.from_iterable(lists)  # type: ignore[arg-type]
            if ours in LOSS_MASKS:
                items = map(operator.truth, map(abs, items))
            flat = np.fromiter(map(operator.index, items) if ours in _IDS else items, np.int64)
        except (TypeError, ValueError, OverflowError):
            raise _not_numbers(file, theirs) from None
        columns[ours] = Column(flat, offsets_of([len(value or ()) for value in lists]))
    return Table(columns, lines)


def _chosen(names: Iterable[str], file: str) -> dict[str, str]:
    found = list(names)
    chosen = {ours: theirs for theirs, ours in _NAMES.items() if theirs in found}
    if "input_ids" not in chosen and holds_trees(found):
        raise TokenmillError(
            "the rows are trees, which the audit does not read",
            "Audit a build with --history split and no --tree, which has the same samples.",
        )
    if "input_ids" not in chosen and holds_preferences(found):
        raise TokenmillError(
            f"{file} holds preference data, and --built audits only fine-tuning data",
            "To read the rows of a tokenmill output, use: tokenmill show DIR",
        )
    if "input_ids" not in chosen:
        raise TokenmillError(
            f"{file} has no input_ids" + (f", only {', '.join(found[:8])}" if found else ""),
            "--built is for tokenized data. To check rows of text, leave it out.",
        )
    return chosen


def _not_numbers(place: str, column: str) -> TokenmillError:
    return TokenmillError(
        f"{place}: {column} is not a list of whole numbers in every row",
        "Audit the data as the trainer is given it: one flat list for each row, with no nulls.",
    )
