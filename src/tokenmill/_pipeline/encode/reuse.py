"""A block's task: find its entry, or else encode it and store one. This runs in the workers."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tokenmill._pipeline import workers
from tokenmill._pipeline.encode.block import encode_block
from tokenmill._pipeline.encode.block_images import BlockImages, key_with_images
from tokenmill._pipeline.encode.draft import BlockDraft, draft_block
from tokenmill._pipeline.encode.keys import block_key
from tokenmill._pipeline.encode.tasks import BlockTask
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.storage.block_file import Summary, load_summary, store_entry


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    summary: Summary
    was_reused: bool


@dataclass(frozen=True, slots=True)
class _Missing:
    task: BlockTask
    key: str
    draft: BlockDraft


Work = BlockTask | _Missing | Entry


def find_or_encode(worker: Worker, work: Work) -> Entry:
    if isinstance(work, BlockTask):
        work = _look_up(worker, work)
    if isinstance(work, Entry):
        return work
    block = encode_block(worker, work.task, work.draft, seed=int(work.key, 16))
    store_entry(worker.folders.blocks, f"{work.key}.block", block)
    return Entry(f"{work.key}.block", block.summary, was_reused=False)


def begun_while_loading(worker: Worker, tasks: Iterator[BlockTask]) -> Iterator[Work]:
    """The same tasks, of which this thread drafts the first while another loads the encoder."""
    begun: deque[Work] = deque()
    failure = None
    try:
        if worker.encoders.is_loading:
            worker.encoders.load_the_rest()
        while worker.encoders.is_loading and len(begun) < workers.MOST_DRAFTED_AHEAD:
            begun.append(_look_up(worker, next(tasks)))
    except StopIteration:
        pass
    except Exception as error:
        # Errors keep their place in the order of the blocks.
        failure = error
    while begun:
        yield begun.popleft()
    if failure:
        raise failure
    yield from tasks


def _look_up(worker: Worker, task: BlockTask) -> Entry | _Missing:
    # Read once, so that the name is that of the data encoded even if the file is changing.
    loaded = replace(task, block=task.block.loaded())
    key = block_key(loaded)
    if entry := _stored(worker, key):
        return entry
    draft = draft_block(worker, loaded)
    # An image may change while its row does not.
    if isinstance(draft.prepared, BlockImages):
        key = key_with_images(key, draft.prepared, worker)
        if entry := _stored(worker, key):
            return entry
    return _Missing(task, key, draft)


def _stored(worker: Worker, key: str) -> Entry | None:
    summary = load_summary(worker.folders.blocks, f"{key}.block")
    return Entry(f"{key}.block", summary, was_reused=True) if summary else None
