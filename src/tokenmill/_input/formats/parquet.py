"""Parquet. Workers read small row groups themselves; the cutter divides large ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill._input.files.file import File, opened
from tokenmill._input.formats import blocks
from tokenmill._input.formats.arrow import MAX_BLOCK_ROWS, block_of, cut_batches, decoding
from tokenmill._input.formats.blocks import Block, Pointer


@dataclass(slots=True)
class RowGroups(Pointer):
    file: File
    groups: list[int]

    def loaded(self) -> Block:
        with opened(self.file) as handle, decoding(self.file.name, "Parquet"):
            parquet = _open(handle)
            batches = list(_batches(parquet, self.groups, MAX_BLOCK_ROWS))
            return block_of(batches or [pa.RecordBatch.from_pylist([], parquet.schema_arrow)])


def cut_parquet(handle: BinaryIO, file: File, *, workers_can_open: bool) -> Iterator[Block]:
    with decoding(file.name, "Parquet"):
        parquet = _open(handle)
        for groups, size, count in _runs(parquet.metadata):
            stored = (file.size or 0) * count // max(parquet.metadata.num_rows, 1)
            if workers_can_open and size <= 3 * blocks.BLOCK_BYTES and count <= MAX_BLOCK_ROWS:
                yield RowGroups(file, groups, stored_bytes=stored)
                continue
            step = min(max(count * blocks.BLOCK_BYTES // max(size, 1), 1), MAX_BLOCK_ROWS)
            for batch in _batches(parquet, groups, step):
                pieces = list(cut_batches([batch]))
                for block in pieces:
                    block.stored_bytes = stored * batch.num_rows // count // len(pieces)
                    yield block


def _open(handle: BinaryIO) -> pq.ParquetFile:
    return pq.ParquetFile(
        handle, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )


def _batches(parquet: pq.ParquetFile, groups: list[int], step: int) -> Iterator[pa.RecordBatch]:
    missing = sum(parquet.metadata.row_group(group).num_rows for group in groups)
    for batch in parquet.iter_batches(step, groups, use_threads=False):
        missing -= batch.num_rows
        yield batch
    if missing:
        raise ValueError("it does not have the rows that its footer lists")


def _runs(metadata: pq.FileMetaData) -> Iterator[tuple[list[int], int, int]]:
    """Row groups that begin in the same block of the data, with their bytes and rows."""
    groups, start = [], 0
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        groups.append((start // blocks.BLOCK_BYTES, index, group.total_byte_size, group.num_rows))
        start += group.total_byte_size
    if sum(group[3] for group in groups) != metadata.num_rows:
        raise ValueError("its footer contradicts itself")
    for _, run in groupby(groups, key=lambda group: group[0]):
        _, indices, sizes, counts = zip(*run, strict=True)
        yield list(indices), sum(sizes), sum(counts)
