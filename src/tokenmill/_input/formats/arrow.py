"""Arrow files, and the tables and datasets that a Python caller passes in."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa

from tokenmill._base.errors import UsageError
from tokenmill._input.files.file import damaged
from tokenmill._input.formats import blocks
from tokenmill._input.formats.arrow_values import table_rows
from tokenmill._input.formats.blocks import Block, Rows

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
# A column that repeats one value takes no room in Arrow, but does as rows.
MAX_BLOCK_ROWS = 50_000


@dataclass(slots=True)
class ArrowRows(Block):
    # An IPC stream: a pickled slice would carry all of the table that it came from.
    data: bytes

    def rows(self, limit: int | None) -> Rows:
        return table_rows(pa.ipc.open_stream(self.data).read_all(), limit)


@contextmanager
def decoding(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(name, f"{kind} file", error) from None
    except MemoryError:
        raise damaged(name, f"{kind} file", "it lists a part too large for memory") from None


def cut_arrow(handle: BinaryIO, name: str) -> Iterator[Block]:
    with decoding(name, "Arrow"):
        yield from cut_batches(read_batches(handle))


def cut_table(table: Any) -> Iterator[Block]:
    try:
        reader = pa.RecordBatchReader.from_stream(table)
    except pa.ArrowException as error:
        raise UsageError(f"the data is no table: {error}", "Pass one with named columns.") from None
    return cut_batches(reader)


def cut_dataset(dataset: Any) -> Iterator[Block]:
    # Unlike `dataset.data`, this follows `select`, `filter` and `shuffle`.
    tables = dataset.with_format("arrow").iter(batch_size=1000)
    return cut_batches(batch for table in tables for batch in table.combine_chunks().to_batches())


def cut_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    held: list[pa.RecordBatch] = []
    size = count = 0
    for batch in batches:
        for piece in _pieces(batch):
            held.append(piece)
            size, count = size + piece.nbytes, count + piece.num_rows
            if size >= blocks.BLOCK_BYTES * 3 // 4 or count >= MAX_BLOCK_ROWS:
                yield block_of(held)
                held, size, count = [], 0, 0
    if count:
        yield block_of(held)


def _pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    fields = [field.with_type(_self_contained(field.type)) for field in batch.schema]
    if fields != list(batch.schema):
        batch = batch.cast(pa.schema(fields))
    fitting = batch.num_rows * blocks.BLOCK_BYTES // max(batch.nbytes, 1)
    step = min(max(fitting, 1), MAX_BLOCK_ROWS)
    return (batch.slice(start, step) for start in range(0, batch.num_rows, step))


def _self_contained(kind: pa.DataType) -> pa.DataType:
    """A slice of a dictionary, or of Polars' string views, would carry every row's text."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_dictionary(kind):
        return _self_contained(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_self_contained(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = _self_contained(kind.value_type)
        return kind if items == kind.value_type else pa.large_list(items)
    return kind


def block_of(batches: list[pa.RecordBatch]) -> Block:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return ArrowRows(sink.getvalue().to_pybytes())


def read_batches(handle: BinaryIO) -> Iterator[pa.RecordBatch]:
    for batch in _batches(handle):
        # The file has no checksum, and Arrow follows a damaged offset without looking.
        batch.validate(full=True)
        yield batch


def _batches(handle: BinaryIO) -> Iterator[pa.RecordBatch]:
    handle.seek(0)
    if handle.read(6) == b"ARROW1":
        reader = pa.ipc.open_file(handle)
        yield from map(reader.get_batch, range(reader.num_record_batches))
        return
    # Arrow takes a stream that was cut between two batches for a whole one.
    size = handle.seek(-len(_END_OF_STREAM), 2) + len(_END_OF_STREAM)
    if handle.read() != _END_OF_STREAM:
        raise ValueError("it stops before its end marker")
    handle.seek(0)
    yield from pa.ipc.open_stream(handle)
    if handle.tell() != size:
        raise ValueError("more data follows its end marker")
