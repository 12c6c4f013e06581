"""A block's task: find its entry, or else encode it and store one. This runs in the workers."""

from dataclasses import dataclass

from tokenmill._engine.encode import encode_block
from tokenmill._engine.entries import Summary, load_summary, store_entry
from tokenmill._engine.job import Worker
from tokenmill._engine.keys import block_key
from tokenmill._engine.tasks import BlockTask, with_data
from tokenmill._fingerprint import fingerprint


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    summary: Summary
    was_reused: bool


def find_or_encode(worker: Worker, task: BlockTask) -> Entry:
    # Read once, so that the name is that of the data encoded even if the file is changing.
    task = with_data(task)
    folder, key = worker.folders.blocks, block_key(task)
    name = f"{key}.block"
    if summary := load_summary(folder, name):
        return Entry(name, summary, was_reused=True)
    block = encode_block(worker, task, seed=int(key, 16))
    if not block.is_reusable:
        name = f"{fingerprint(key, block.summary.identities.content)}.block"
    store_entry(folder, name, block)
    return Entry(name, block.summary, was_reused=False)
