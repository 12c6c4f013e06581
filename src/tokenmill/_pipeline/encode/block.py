"""Takes one block from its bytes to a stored file of tokens. This runs in the workers."""

from collections.abc import Iterable
from functools import cache, partial
from itertools import pairwise

import msgspec
import numpy as np
from msgspec import Struct, structs
from xxhash import xxh3_64_intdigest

from tokenmill._base.errors import Interrupted, TokenmillError
from tokenmill._base.fingerprint import fingerprint
from tokenmill._base.layout import Hashes, Index, distinct
from tokenmill._base.tokens import Extras, Ids, Numbers
from tokenmill._input import Rows, read
from tokenmill._input.shapes.known.tokens import TOKENS
from tokenmill._labelling.samples import Samples
from tokenmill._pipeline.encode.block_images import BlockImages, key_with_images, set_images_aside
from tokenmill._pipeline.encode.exporting import export_block
from tokenmill._pipeline.encode.facts import account_for, read_kept_columns
from tokenmill._pipeline.encode.keys import block_key
from tokenmill._pipeline.encode.labelling import label_block
from tokenmill._pipeline.encode.sharing import find_sharing, repeated_tokens, stored_branches
from tokenmill._pipeline.encode.tasks import BlockPlace, BlockTask, GroupTask, Task, merging
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.prepare.hashes import Pictures, answer_keys, hash_chats, prompt_keys
from tokenmill._pipeline.prepare.rows import Prepared, convert, finish, screen
from tokenmill._pipeline.prepare.sketches import sketch
from tokenmill._pipeline.storage.block_file import (
    EncodedBlock,
    load_originals,
    load_summary,
    store_block,
)
from tokenmill._pipeline.storage.row_keys import Sketches
from tokenmill._pipeline.storage.summary import Keys, Summary
from tokenmill._pipeline.storage.token_files import add_marks, to_stored


class StoredBlock(Struct, frozen=True):
    name: str
    summary: Summary
    was_reused: bool


class Outcome(Struct, frozen=True):
    # There is no place if the block could not be cut, or was given by its name.
    place: BlockPlace | None
    # The main process raises an error, once it has judged the blocks before it.
    stored: StoredBlock | Exception


def run_task(worker: Worker, task: Task) -> list[Outcome]:
    """Return an outcome for each of the task's blocks, up to the first that fails."""
    outcomes, place = [], None
    try:
        for own in _blocks_of(task):
            if isinstance(own, str):
                outcomes.append(Outcome(None, _find(worker, own)))
                continue
            place = own.place
            outcomes.append(Outcome(place, _find_or_encode(worker, own)))
            place = None
    except (TokenmillError, OSError) as error:
        outcomes.append(Outcome(place, error))
    return outcomes


def _blocks_of(task: Task) -> Iterable[BlockTask | str]:
    if not isinstance(task, GroupTask):
        return [task]
    return task.blocks() if task.again is None else merging(task.blocks(), task.again)


def _find(worker: Worker, name: str) -> StoredBlock:
    if stored := _stored(worker, name.removesuffix(".block")):
        return stored
    raise Interrupted(f"{worker.folders.blocks / name} is gone", "Run the same command again.")


def _find_or_encode(worker: Worker, task: BlockTask) -> StoredBlock:
    """Reuse the block's file if it has been stored, and otherwise make it."""
    # The data is read once, so that the key matches what is encoded even if the file is changing.
    task = structs.replace(task, block=task.block.loaded())
    key = block_key(task)
    if task.verdicts is not None:
        key = fingerprint(key, msgspec.msgpack.encode(task.verdicts))
    if stored := _stored(worker, key):
        return stored
    source = worker.job.sources[task.source]
    # The user's own steps and conditions must see every row.
    skips = task.merged_lines and task.schema and not (source.steps or task.schema.where)
    parsed = read(task.block.skipping(task.merged_lines) if skips else task.block)
    settings = worker.preparation(task.source)
    parsed = source.steps.apply(parsed) if source.steps else parsed
    has_other_rows = task.verdicts and max(task.verdicts) >= len(parsed.values)
    if source.steps and (has_other_rows or not (task.schema or _is_all_filtered(parsed))):
        raise TokenmillError(
            "--map or --where gave another result when it was called again for the same rows",
            "Make its result depend on the row alone.",
        )
    if has_other_rows:
        raise Interrupted("a file changed while it was being read", "Run the same command again.")
    originals = cache(partial(load_originals, worker.folders.blocks))
    shape = task.schema and worker.job.shape_for(task.schema, source)
    rows = convert(parsed, shape, settings, task.verdicts or {}, lambda n, at: originals(n)[at])
    # An image may change while its row does not.
    if images := set_images_aside(worker, task, rows):
        key = key_with_images(key, images, worker)
        if stored := _stored(worker, key):
            return stored
    if shape and shape.name == TOKENS.name and (settings.excluded or worker.job.near_dedupe):
        worker.spell_out(rows.records.values())
    # A proxy's log grows with the square of its chats, so it is not encoded until it is merged.
    awaits = worker.job.merges and task.verdicts is None and rows.has_history()
    screen(rows, settings, skips_history=awaits)
    block = _encode_block(worker, task, rows, images, awaits, seed=int(key, 16))
    store_block(worker.folders.blocks, f"{key}.block", block)
    return StoredBlock(f"{key}.block", block.summary, was_reused=False)


def _is_all_filtered(parsed: Rows) -> bool:
    return len(parsed.filtered) == len(parsed.values)


def _stored(worker: Worker, key: str) -> StoredBlock | None:
    name = f"{key}.block"
    if not (summary := load_summary(worker.folders.blocks, name)):
        return None
    # `tokenmill prune` removes first what has gone unused for longest.
    (worker.folders.blocks / name).touch()
    return StoredBlock(name, summary, was_reused=True)


def _encode_block(
    worker: Worker,
    task: BlockTask,
    rows: Prepared,
    images: BlockImages | None,
    awaits_verdicts: bool,
    seed: int,
) -> EncodedBlock:
    """`seed` chooses the rows that are checked against the reference labeller."""
    job, source = worker.job, worker.job.sources[task.source]
    pictures: Pictures = images.hashes_of if images else lambda _: {}
    hashes = hash_chats(rows, pictures)
    answers, originals = answer_keys(rows, hashes, source.labelling, wanted=task.verdicts is None)
    if awaits_verdicts:
        rows.records.clear()
    finish(rows, source.labelling)
    if job.model:
        labelled = label_block(worker, task, rows, images, seed)
    else:
        labelled = export_block(rows, source.labelling, images)

    samples, lines = labelled.fitted.samples, np.array(rows.parsed.lines, np.int64)
    columns = read_kept_columns(rows.parsed, samples.rows, job.keep_column)
    account = account_for(rows, labelled, columns, source)
    may_share = job.model and task.schema and task.schema.gives == "plain"
    sharing = find_sharing(samples if may_share else Samples.none(), hashes.contexts)
    if job.trees and may_share:
        stored, sample_hashes = stored_branches(samples.tokens, sharing)
    else:
        stored = to_stored(samples.tokens)
        sample_hashes = _hash_samples(stored, samples.tokens.offsets, labelled.extras)
        if job.model:
            add_marks(stored, samples.tokens)
        if may_share:
            account.rows.counts["tokens_repeated"] = repeated_tokens(sharing, samples.rows)
        sharing = sharing.none()
    kept = distinct(samples.rows).tolist()
    summary = Summary(
        index=Index(
            lengths=samples.tokens.lengths.astype(np.int32),
            trained=samples.outline().trained_counts().astype(np.int32),
            answers=account.answers,
            line=lines[samples.rows].astype(np.int32),
            starts_row=np.diff(samples.rows, prepend=-1) != 0,
            shortened=np.isin(samples.rows, labelled.fitted.shortened),
        ),
        sharing=sharing,
        keys=Keys(
            samples=sample_hashes,
            answers=answers,
            prompts=prompt_keys(rows, hashes, kept * job.hashes_rows, job.validation_column),
            sketches=_sketches(rows, kept * job.near_dedupe, source.labelling.train_on, pictures),
        ),
        rows=account.rows,
        notes=account.notes,
        fit=account.fit,
        encoder=worker.encoder.name if job.model else "",
        mismatch=None if labelled.mismatch is None else int(lines[labelled.mismatch]),
        image_columns=sorted(
            {name for e in labelled.extras if e.images for name in ("images", *e.token_types)}
        ),
        awaits_verdicts=awaits_verdicts,
    )
    return EncodedBlock(stored, labelled.extras, columns.values, originals, summary)


def _hash_samples(stored: Ids, offsets: Numbers, extras: list[Extras]) -> Hashes:
    tokens, bounds = stored.data, pairwise(offsets.tolist())
    hashes = np.array([xxh3_64_intdigest(tokens[a:b]) for a, b in bounds], np.uint64)
    if extras:
        encoded = map(msgspec.msgpack.encode, extras)
        hashes ^= np.array(list(map(xxh3_64_intdigest, encoded)), np.uint64)
    return hashes


def _sketches(rows: Prepared, kept: list[int], train_on: str, pictures: Pictures) -> Sketches:
    if not kept:
        return np.empty(0, np.uint16)
    records = [rows.records[row] for row in kept]
    return sketch(records, train_on == "last", list(map(pictures, kept))).ravel()
