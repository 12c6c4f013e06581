"""Shards as Arrow, Parquet or JSON Lines."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenmill._output.batch import Cells, Column

Batches = Iterator[Mapping[str, Column | Cells]]


def arrow_array(values: NDArray[np.integer]) -> pa.Array:
    # `pa.array` would import pandas, where that is installed, which takes half a second.
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def arrow_type(name: str) -> pa.DataType:
    is_list = name.startswith("list<")
    return pa.list_(arrow_type(name[5:-1])) if is_list else pa.type_for_alias(name)


def _as_arrow(column: Column | Cells) -> pa.Array:
    if isinstance(column, Cells):
        return pa.array(column.values, arrow_type(column.type))
    offsets = arrow_array(column.offsets.astype(np.int32))
    return pa.ListArray.from_arrays(offsets, arrow_array(column.values))


def _as_python(column: Column | Cells) -> Iterator[Any]:
    if isinstance(column, Cells):
        return iter(column.values)
    return (row.tolist() for row in np.split(column.values, column.offsets[1:-1]))


def _record_batch(columns: Mapping[str, Column | Cells]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(_as_arrow, columns.values())), list(columns))


def _write_arrow(file: BinaryIO, batches: Batches) -> None:
    first = _record_batch(next(batches))
    with pa.ipc.new_stream(file, first.schema) as writer:
        for batch in chain([first], map(_record_batch, batches)):
            writer.write_batch(batch)


def _write_parquet(file: BinaryIO, batches: Batches) -> None:
    from pyarrow import parquet

    first = _record_batch(next(batches))
    with parquet.ParquetWriter(file, first.schema, compression="zstd") as writer:
        for batch in chain([first], map(_record_batch, batches)):
            writer.write_batch(batch)


def _write_jsonl(file: BinaryIO, batches: Batches) -> None:
    encoder = msgspec.json.Encoder()
    for columns in batches:
        for row in zip(*map(_as_python, columns.values()), strict=True):
            file.write(encoder.encode(dict(zip(columns, row, strict=True))) + b"\n")


WRITE_TABLE: dict[str, Callable[[BinaryIO, Batches], None]] = {
    "arrow": _write_arrow,
    "parquet": _write_parquet,
    "jsonl": _write_jsonl,
}


def describe_split(folder: Path, files: Sequence[str], fingerprint: str) -> None:
    """Write the files that `datasets.load_from_disk` needs. The fingerprint keys `map`'s cache."""
    state: dict[str, object] = {
        "_data_files": [{"filename": name} for name in files],
        "_fingerprint": fingerprint,
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": folder.name,
    }
    folder.mkdir(exist_ok=True)
    (folder / "state.json").write_text(json.dumps(state, indent=2) + "\n")
    (folder / "dataset_info.json").write_text("{}\n")


def describe_dataset(folder: Path, splits: Sequence[str]) -> None:
    (folder / "dataset_dict.json").write_text(json.dumps({"splits": list(splits)}) + "\n")
