"""Arrow files, and the tables and datasets that a Python caller passes in."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._input.files.file import damaged
from tokenmill._input.formats import blocks
from tokenmill._input.formats.arrow_values import table_rows
from tokenmill._input.formats.blocks import Block, Rows

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
# Small values take far more memory as Python objects than in Arrow.
_MOST_ROWS = 50_000
_OFFSET_TYPES = {
    pa.string(): "i4",
    pa.binary(): "i4",
    pa.large_string(): "i8",
    pa.large_binary(): "i8",
}


@dataclass(slots=True)
class ArrowRows(Block):
    # The rows are in Arrow's IPC format, since pickling a slice would copy the whole table.
    data: bytes

    def rows(self, limit: int | None) -> Rows:
        table = pa.ipc.open_stream(self.data).read_all()
        rows = table_rows(table, limit)
        rows.may_hold_bytes = any("binary" in str(kind) for kind in table.schema.types)
        return rows


@dataclass(slots=True)
class OversizedRow(Block):
    def rows(self, limit: int | None) -> Rows:
        return Rows(invalid=[(1, blocks.too_large())], line_count=1)


@contextmanager
def decoding(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, pa.ArrowCapacityError):
        raise TokenmillError(
            f"{name}: a part of the {kind} file does not fit in memory",
            "Save it with smaller rows or batches. If it should be small, copy it again.",
        ) from None
    except pa.ArrowNotImplementedError as error:
        raise TokenmillError(
            f"{name}: pyarrow cannot read this {kind} file ({error})",
            "Save it with plain column types and smaller row groups, or as JSON Lines.",
        ) from None
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(name, f"{kind} file", error) from None


def cut_arrow(handle: BinaryIO, name: str) -> Iterator[Block]:
    with decoding(name, "Arrow"):
        yield from cut_batches(read_batches(handle))


def cut_table(table: Any) -> Iterator[Block]:
    try:
        reader = pa.RecordBatchReader.from_stream(table)
    except pa.ArrowException as error:
        raise UsageError(
            f"the data is not a table: {error}", "Pass one with named columns."
        ) from None
    return cut_batches(reader)


def cut_dataset(dataset: Any) -> Iterator[Block]:
    # Unlike `dataset.data`, this follows `select`, `filter` and `shuffle`.
    tables = dataset.with_format("arrow").iter(batch_size=1000)
    return cut_batches(batch for table in tables for batch in table.combine_chunks().to_batches())


def cut_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    for block, _ in cut_and_count(batches):
        yield block


def cut_and_count(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Block, int]]:
    """Blocks of about 2 MB once decoded, each with its number of rows."""
    held: list[pa.RecordBatch] = []
    size = count = 0
    for piece in chain.from_iterable(map(_pieces, batches)):
        if piece is not None:
            held.append(piece)
            size, count = size + piece.nbytes, count + piece.num_rows
        if held and (piece is None or size >= blocks.BLOCK_BYTES * 3 // 4 or count >= _MOST_ROWS):
            yield _block_of(held), count
            held, size, count = [], 0, 0
        if piece is None:
            yield OversizedRow(), 1
    if held:
        yield _block_of(held), count


def _pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch | None]:
    """Slices of at most a block each. None stands for a row that is over the limit."""
    without_views = _plain_schema(batch.schema, keep_dictionaries=True)
    plain = _plain_schema(batch.schema, keep_dictionaries=False)
    if without_views != batch.schema:
        batch = batch.cast(without_views)
    has_dictionary, count = plain != without_views, batch.num_rows
    if not has_dictionary and batch.nbytes <= blocks.BLOCK_BYTES and 0 < count <= _MOST_ROWS:
        yield batch
        return
    ends = _running_total(sum(map(decoded_sizes, batch.columns), np.zeros(count, np.int64)))
    start = 0
    while start < count:
        stop = int(np.searchsorted(ends, ends[start] + blocks.BLOCK_BYTES, "right")) - 1
        stop = min(max(stop, start + 1), start + _MOST_ROWS)
        if ends[start + 1] - ends[start] > blocks.MAX_ROW_BYTES:
            stop = start + 1
            yield None
        elif has_dictionary:
            # Casting a slice of a list column would decode the items of other rows too.
            yield batch.take(np.arange(start, stop)).cast(plain)
        else:
            yield batch.slice(start, stop - start)
        start = stop


def decoded_sizes(array: pa.Array) -> NDArray[np.int64]:
    """About how many bytes each value takes once dictionaries are expanded."""
    kind, count = array.type, len(array)
    if isinstance(kind, pa.BaseExtensionType):
        return decoded_sizes(array.storage)
    if count == 0:
        return np.zeros(0, np.int64)
    if types.is_dictionary(kind) and len(array.dictionary):
        sizes: NDArray[np.int64] = decoded_sizes(array.dictionary)[array.indices.fill_null(0)]
        return np.where(array.is_valid(), sizes, 0) if array.null_count else sizes
    if types.is_struct(kind):
        return sum(map(decoded_sizes, array.flatten()), np.zeros(count, np.int64))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_map(kind):
        offsets = array.offsets.to_numpy()
        items = decoded_sizes(array.values.slice(offsets[0], offsets[-1] - offsets[0]))
        ends: NDArray[np.int64] = _running_total(items)[offsets - offsets[0]]
        return np.diff(ends)
    if width := _OFFSET_TYPES.get(kind):
        offsets = np.frombuffer(array.buffers()[1], width, array.offset + count + 1)
        return np.diff(offsets[array.offset :]).astype(np.int64) + 4
    return np.full(count, array.nbytes // count, np.int64)


def _running_total(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate(([0], np.cumsum(sizes)))


def _plain_schema(schema: pa.Schema, *, keep_dictionaries: bool) -> pa.Schema:
    """Replaces the types whose slices carry every row's text: string views and dictionaries."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if types.is_string_view(kind):
            return pa.large_string()
        if types.is_dictionary(kind):
            values = plain(kind.value_type)
            return pa.dictionary(kind.index_type, values) if keep_dictionaries else values
        if types.is_struct(kind):
            return pa.struct([field.with_type(plain(field.type)) for field in kind])
        if types.is_list(kind) or types.is_large_list(kind):
            items = plain(kind.value_type)
            return kind if items == kind.value_type else pa.large_list(items)
        return kind

    return pa.schema([field.with_type(plain(field.type)) for field in schema])


def _block_of(batches: list[pa.RecordBatch]) -> Block:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return ArrowRows(sink.getvalue().to_pybytes())


def read_batches(handle: BinaryIO) -> Iterator[pa.RecordBatch]:
    for batch in _batches(handle):
        # The file has no checksum, and Arrow does not check offsets before it follows them.
        batch.validate(full=True)
        yield batch


def _batches(handle: BinaryIO) -> Iterator[pa.RecordBatch]:
    handle.seek(0)
    if handle.read(6) == b"ARROW1":
        reader = pa.ipc.open_file(handle)
        yield from map(reader.get_batch, range(reader.num_record_batches))
        return
    # Arrow itself accepts a stream that was cut off between two batches.
    size = handle.seek(-len(_END_OF_STREAM), 2) + len(_END_OF_STREAM)
    if handle.read() != _END_OF_STREAM:
        raise ValueError("it stops before its end marker")
    handle.seek(0)
    yield from pa.ipc.open_stream(handle)
    if handle.tell() != size:
        raise ValueError("more data follows its end marker")
