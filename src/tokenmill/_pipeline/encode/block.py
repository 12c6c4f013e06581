"""Labels one block's records, and fits and indexes its samples. This runs in the workers."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from tokenmill._base.chat import Chat, Rated, Record, Text
from tokenmill._base.layout import Hashes, Identities, Index
from tokenmill._base.tokens import Extras, Ids, Numbers
from tokenmill._base.wording import valid_text
from tokenmill._labelling.checking import rows_to_check, spot_check, verify
from tokenmill._labelling.fit import Fitted, fit, useful_length
from tokenmill._labelling.images import ImageLabeller
from tokenmill._labelling.preferences import longer_sides, with_both_sides
from tokenmill._labelling.samples import Samples
from tokenmill._labelling.windows import Label
from tokenmill._pipeline.encode.notes import collect_notes, history_tokens
from tokenmill._pipeline.encode.row_facts import read_kept_columns, with_row_facts
from tokenmill._pipeline.encode.row_keys import row_keys
from tokenmill._pipeline.encode.rows import BlockRows
from tokenmill._pipeline.encode.tasks import BlockTask
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.storage.block_file import Drop, EncodedBlock, Summary
from tokenmill._pipeline.storage.lengths import tally_lengths
from tokenmill._pipeline.storage.token_files import to_stored


def encode_block(worker: Worker, task: BlockTask, rows: BlockRows, seed: int) -> EncodedBlock:
    """`seed` chooses the rows that are checked against the reference labeller."""
    job, source = worker.job, worker.job.sources[task.source]
    labeller, records, limit = worker.labeller(task.source), rows.records, source.limit
    images = rows.images and ImageLabeller(labeller, worker.processor, rows.images.read, limit)
    label: Label = partial(labeller.label, reference=job.reference, limit=useful_length(limit))
    if images:
        label = partial(images.label, reference=job.reference)
    samples = label(records)
    differing = None if job.reference else _check(worker, task, rows, samples, seed)

    kind = task.schema.gives if task.schema else "plain"
    measured = longer_sides(samples) if kind == "pairs" else samples

    def label_again(shorter: Mapping[int, Record]) -> Samples:
        nonlocal differing
        made = label(shorter)
        if job.verify and differing is None and not shorter.keys() & rows.with_images:
            differing = verify(labeller, shorter, made)
        return made

    fitted = fit(measured, records, limit, source.labelling, label_again, labeller.measure)
    if kind == "pairs":
        fitted = with_both_sides(fitted, samples)
    extras = []
    if images:
        extras = images.extras(fitted.samples)
    elif kind == "rated":
        kept = (records[row] for row in fitted.samples.rows.tolist())
        extras = [Extras(is_good=record.is_good) for record in kept if isinstance(record, Rated)]

    lines, parsed, refused = rows.lines, rows.parsed, rows.refused | fitted.samples.refused
    dropped = [(line, "invalid", detail) for line, detail in parsed.invalid]
    dropped += [(int(lines[row]), error.reason, error.detail) for row, error in refused.items()]
    stored = to_stored(fitted.samples.tokens)
    row_content = np.empty(0, np.uint64)
    if job.hashes_rows:
        row_content = _hash_rows(records, len(lines))[fitted.samples.rows]
    columns = read_kept_columns(parsed, fitted.samples.rows, job.keep_column)
    notes = collect_notes(rows, fitted.samples, columns.concerns)
    summary = Summary(
        index=_index(fitted, lines),
        identities=Identities(_hash_samples(stored, fitted, extras), row_content),
        keys=row_keys(job, task.source, rows, fitted.samples.rows),
        line_count=parsed.line_count,
        rows_read=len(lines) + len(parsed.invalid),
        dropped=[Drop(line, reason, valid_text(why)) for line, reason, why in sorted(dropped)],
        concerns=notes.concerns,
        examples=notes.examples,
        remedy_tokens=notes.remedy_tokens,
        history_tokens=history_tokens(samples),
        too_long=fitted.too_long,
        too_long_with_turns=sum(
            error.reason == "too_long" and _has_several_turns(records.get(row))
            for row, error in fitted.samples.refused.items()
        ),
        windows=_window_numbers(fitted),
        windows_without_task=fitted.windows_without_task,
        answers_too_long=[(int(lines[row]), at, size) for row, at, size in fitted.answers_too_long],
        tool_results_cut=sum(
            rows.results_cut.get(row, 0) for row in set(fitted.samples.rows.tolist())
        )
        if rows.results_cut
        else 0,
        lengths=tally_lengths(measured, records, source, samples if kind == "pairs" else None),
        trained_lost={
            int(lines[row]): count
            for row, count in _trained_lost(samples, fitted, records, limit.overflow)
        },
        encoder="tokenizers" if job.reference else worker.encoder.name,
        mismatch=None if differing is None else int(lines[differing]),
        image_columns=sorted({n for e in extras if e.images for n in ("images", *e.token_types)}),
    )
    return with_row_facts(
        EncodedBlock(stored, extras, summary),
        parsed,
        records,
        fitted.samples.rows,
        where_names=rows.converted.where_names,
        columns=columns,
        train_on=source.labelling.train_on,
    )


def _has_several_turns(record: Record | None) -> bool:
    return isinstance(record, Chat) and sum(m.role == "assistant" for m in record.messages) > 1


def _window_numbers(fitted: Fitted) -> Numbers:
    """For each sample: which window of its chat it is, and of how many. Zeros if it is none."""
    numbers = np.zeros((len(fitted.samples.rows) if fitted.windows else 0, 2), np.int64)
    for row, sizes in fitted.windows.items():
        own = fitted.samples.numbers_of(row)
        numbers[own, 0], numbers[own, 1] = np.repeat(np.arange(len(sizes)) + 1, sizes), len(sizes)
    return numbers


def _trained_lost(
    samples: Samples, fitted: Fitted, records: Mapping[int, Record], overflow: str | None
) -> list[tuple[int, int]]:
    """Each chat that shortening took trained tokens from, and how many it took."""
    if overflow not in ("cut", "turns") or not (len(fitted.shortened) or len(fitted.too_long)):
        return []
    before = np.bincount(samples.rows, samples.outline().trained_counts())
    after = np.bincount(fitted.samples.rows, fitted.samples.outline().trained_counts(), len(before))
    # The rows that `turns` cannot shorten are counted as too long.
    rows = np.flatnonzero((after < before) & ((after > 0) | (overflow == "cut"))).tolist()
    return [(r, int(before[r] - after[r])) for r in rows if type(records[r]) is not Text]


def _hash_rows(records: Mapping[int, Record], count: int) -> Hashes:
    hashes = np.zeros(count, np.uint64)
    # JSON, unlike MessagePack, has room for any whole number.
    encoded = map(msgspec.json.encode, records.values())
    hashes[list(records)] = np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(records))
    return hashes


def _hash_samples(stored: Ids, fitted: Fitted, extras: list[Extras]) -> Hashes:
    tokens, bounds = stored.data, pairwise(fitted.samples.tokens.offsets.tolist())
    hashes = np.array([xxh3_64_intdigest(tokens[a:b]) for a, b in bounds], np.uint64)
    if extras:
        hashes ^= np.array(
            [xxh3_64_intdigest(msgspec.msgpack.encode(e)) for e in extras], np.uint64
        )
    return hashes


def _check(
    worker: Worker, task: BlockTask, rows: BlockRows, samples: Samples, seed: int
) -> int | None:
    """The first checked row that the reference labeller treats differently, if any."""
    labeller, records = worker.labeller(task.source), rows.records
    if rows.with_images:
        records = {row: record for row, record in records.items() if row not in rows.with_images}
    if worker.job.verify:
        return verify(labeller, records, samples)
    # A long chat can take as long to check as a block to encode, so only one is always checked.
    first = task.check_first_row
    chosen = rows_to_check(records, seed, first, long=first and task.files.start == 0)
    return spot_check(labeller, records, samples, chosen, seed)


def _index(fitted: Fitted, lines: Numbers) -> Index:
    tokens, rows = fitted.samples.tokens, fitted.samples.rows
    return Index(
        lengths=tokens.lengths.astype(np.int32),
        trained=fitted.samples.outline().trained_counts().astype(np.int32),
        line=lines[rows].astype(np.int32),
        starts_row=np.diff(rows, prepend=-1) != 0,
        shortened=np.isin(rows, fitted.shortened),
    )
