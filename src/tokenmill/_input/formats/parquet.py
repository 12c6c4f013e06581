"""Parquet. It is decoded as it is cut, since its footer does not say how large the rows are.

A value that many rows share is stored once, so a file of 300 bytes can hold gigabytes of text.
"""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill._base.errors import TokenmillError
from tokenmill._input.files.file import File
from tokenmill._input.formats import blocks
from tokenmill._input.formats.arrow import cut_and_count, decoded_sizes, decoding
from tokenmill._input.formats.blocks import Block

# The most rows that are decoded at once. The next rows may be much larger than the last.
_MOST_AT_ONCE = 512
# A column chunk up to this size is cheap to measure without expanding it.
_SMALL_CHUNK_BYTES = 16 << 20


def cut_parquet(handle: BinaryIO, file: File) -> Iterator[Block]:
    with decoding(file.name, "Parquet"):
        parquet = pq.ParquetFile(
            handle, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        for block, count in cut_and_count(_batches(parquet, handle, file.name)):
            block.stored_bytes = (file.size or 0) * count // max(parquet.metadata.num_rows, 1)
            yield block


def _batches(parquet: pq.ParquetFile, handle: BinaryIO, name: str) -> Iterator[pa.RecordBatch]:
    metadata, step, rows_read = parquet.metadata, 1, 0
    for group in range(metadata.num_row_groups):
        if _has_oversized_lists(metadata, group, handle):
            raise TokenmillError(
                f"{name}:{rows_read + 1}: the rows from here are over the limit of "
                f"{blocks.MAX_ROW_BYTES >> 20} MB each",
                "Split them into smaller rows.",
            )
        listed = rows_read + metadata.row_group(group).num_rows
        for batch in parquet.iter_batches(step, [group], use_threads=False):
            rows_read += batch.num_rows
            yield batch
            # Start with one row, and grow until a batch is half a block.
            fitting = batch.num_rows * blocks.BLOCK_BYTES // max(2 * batch.nbytes, 1)
            step = max(min(fitting, 4 * step, _MOST_AT_ONCE), 1)
            parquet.reader.set_batch_size(step)
        if rows_read != listed:
            raise ValueError("it does not have the rows that its footer lists")
    if rows_read != metadata.num_rows:
        raise ValueError("its footer contradicts itself")


def _has_oversized_lists(metadata: pq.FileMetaData, group: int, handle: BinaryIO) -> bool:
    """Whether the average row repeats items so often that even one row cannot be decoded."""
    row_group = metadata.row_group(group)
    limit = blocks.MAX_ROW_BYTES * row_group.num_rows
    for chunk in map(row_group.column, range(row_group.num_columns)):
        if chunk.num_values <= row_group.num_rows:
            continue
        if 8 * chunk.num_values > limit:
            return True
        size, columns = chunk.total_uncompressed_size, [chunk.path_in_schema]
        is_shared_text = chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
        if is_shared_text and size <= _SMALL_CHUNK_BYTES and size * chunk.num_values > limit:
            reader = pq.ParquetFile(handle, metadata=metadata, read_dictionary=columns)
            [column] = reader.read_row_group(group, columns, use_threads=False).columns
            if sum(decoded_sizes(part).sum() for part in column.chunks) > limit:
                return True
    return False
