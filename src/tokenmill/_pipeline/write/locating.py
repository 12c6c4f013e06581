"""Where each piece's tokens are read from: its block, or a bucket.

A shuffled shard has samples from every block, so the number of reads is shards times blocks. That
is too many in a remote store, or with many blocks. There, each group of blocks is first copied into
a temporary file, a bucket, in the order of the output. A shard then reads one range of each bucket.
"""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct

from tokenmill._base.layout import Counts, Positions, RowPlan, chunks, cut_evenly, owners_of
from tokenmill._base.tokens import Numbers, offsets_of
from tokenmill._output.store import Disk, Place
from tokenmill._pipeline.executors import Executor
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.token_files import TokenFiles, gather

_MOST_BLOCKS_READ_IN_PLACE = 256
_BUCKETS_WANTED = 256
_BUCKET_TOKENS = 1 << 24, 1 << 26
_MOST_PIECES = 1 << 18

# Given some output rows, returns the files to read, and each piece's file and start in it.
# It must be called on the rows in order.
Locate = Callable[[RowPlan], tuple[TokenFiles, Positions, Numbers]]


class BucketTask(Struct, frozen=True):
    bucket: Place
    files: TokenFiles
    blocks: Positions
    starts: Numbers
    lengths: Counts


def needs_buckets(encoded: Encoded, row_plan: RowPlan) -> bool:
    is_near = isinstance(encoded.folder, Disk)
    if is_near and len(encoded.block_names) <= _MOST_BLOCKS_READ_IN_PLACE:
        return False
    return bool((row_plan.samples[1:] < row_plan.samples[:-1]).any())


def locator(
    executor: Executor[Worker], encoded: Encoded, row_plan: RowPlan, folder: Place
) -> Locate:
    """Returns the function that locates pieces. If buckets are needed, fills them first."""
    from_blocks = in_blocks(encoded)
    if not needs_buckets(encoded, row_plan):
        return from_blocks
    bucket_starts = _first_samples_of_buckets(encoded)

    def tasks() -> Iterator[BucketTask]:
        buckets = np.empty(len(row_plan.samples), np.min_scalar_type(len(bucket_starts)))
        counts = np.zeros(len(bucket_starts), np.int64)
        for part in chunks(len(buckets)):
            buckets[part] = owners_of(bucket_starts, row_plan.samples[part])
            counts += np.bincount(buckets[part], minlength=len(counts))
        by_bucket = np.split(np.argsort(buckets, kind="stable"), np.cumsum(counts))
        for number, at in enumerate(by_bucket):
            if len(at):
                own = RowPlan(
                    row_plan.samples[at], row_plan.starts[at], row_plan.lengths[at], at[:0]
                )
                yield BucketTask(folder / str(number), *from_blocks(own), own.lengths)

    folder.make()
    for _ in executor.map(_fill_bucket, tasks()):
        pass
    filled = np.zeros(len(bucket_starts), np.int64)

    def in_buckets(part: RowPlan) -> tuple[TokenFiles, Positions, Numbers]:
        buckets = owners_of(bucket_starts, part.samples)
        order = np.argsort(buckets, kind="stable")
        totals = np.bincount(buckets, part.lengths, len(filled)).astype(np.int64)
        starts = np.empty(len(order), np.int64)
        starts[order] = offsets_of(part.lengths[order])[:-1]
        starts += (filled - offsets_of(totals)[:-1])[buckets]
        filled[:] += totals
        names = {number: str(number) for number in np.flatnonzero(totals).tolist()}
        return TokenFiles(folder, names), buckets, starts

    return in_buckets


def in_blocks(encoded: Encoded) -> Locate:
    # The sum may wrap around, since only differences within a block are used.
    lengths = encoded.stored_lengths().view(np.uint32)
    offsets = np.cumsum(lengths, dtype=np.uint32)
    offsets -= lengths

    def locate(part: RowPlan) -> tuple[TokenFiles, Positions, Numbers]:
        blocks = encoded.blocks_of(part.samples)
        starts = offsets[part.samples] - offsets[encoded.block_starts[blocks]]
        return encoded.files_of(blocks), blocks, starts.astype(np.int64) + part.starts

    return locate


def _first_samples_of_buckets(encoded: Encoded) -> Positions:
    lengths, starts = encoded.stored_lengths(), np.unique(encoded.block_starts)
    starts = starts[starts < len(lengths)]
    tokens = np.add.reduceat(lengths, starts, dtype=np.int32).astype(np.int64)
    most = int(np.clip(tokens.sum() // _BUCKETS_WANTED, *_BUCKET_TOKENS))
    sizes = np.maximum(tokens, np.diff(starts, append=len(lengths)) * most // _MOST_PIECES)
    return starts[[blocks.start for blocks in cut_evenly(sizes, most)]]


def _fill_bucket(_: Worker, task: BucketTask) -> None:
    with task.bucket.writing() as file:
        for part in cut_evenly(task.lengths, task.files.tokens_at_once):
            at = slice(part.start, part.stop)
            file.write(gather(task.files, task.blocks[at], task.starts[at], task.lengths[at]).data)
