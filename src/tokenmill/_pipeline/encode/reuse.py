"""Reuses a block's file if it has been stored, and else encodes it. This runs in the workers."""

from dataclasses import dataclass, replace

from tokenmill._pipeline.encode.block import encode_block
from tokenmill._pipeline.encode.block_images import key_with_images
from tokenmill._pipeline.encode.keys import block_key
from tokenmill._pipeline.encode.rows import read_rows
from tokenmill._pipeline.encode.tasks import BlockTask
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.storage.block_file import Summary, load_summary, store_block


@dataclass(frozen=True, slots=True)
class StoredBlock:
    name: str
    summary: Summary
    was_reused: bool


def find_or_encode(worker: Worker, task: BlockTask) -> StoredBlock:
    # The data is read once, so that the key matches what is encoded even if the file is changing.
    task = replace(task, block=task.block.loaded())
    key = block_key(task)
    if stored := _stored(worker, key):
        return stored
    rows = read_rows(worker, task)
    # An image may change while its row does not.
    if rows.images:
        key = key_with_images(key, rows.images, worker)
        if stored := _stored(worker, key):
            return stored
    block = encode_block(worker, task, rows, seed=int(key, 16))
    store_block(worker.folders.blocks, f"{key}.block", block)
    return StoredBlock(f"{key}.block", block.summary, was_reused=False)


def _stored(worker: Worker, key: str) -> StoredBlock | None:
    name = f"{key}.block"
    if not (summary := load_summary(worker.folders.blocks, name)):
        return None
    # `tokenmill prune` removes first what has gone unused for longest.
    (worker.folders.blocks / name).touch()
    return StoredBlock(name, summary, was_reused=True)
