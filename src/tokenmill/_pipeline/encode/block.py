"""One block, from its draft to tokens and a small index. This runs in the workers."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from tokenmill._base.chat import Rated, Record, Text
from tokenmill._base.concerns import Concern
from tokenmill._base.layout import Hashes, Identities, Index
from tokenmill._base.tokens import Extras, Ids, Numbers
from tokenmill._base.wording import valid_text
from tokenmill._labelling.checking import CHECK_ONE_IN, first_difference
from tokenmill._labelling.fit import Fitted, fit
from tokenmill._labelling.images import ImageLabeller
from tokenmill._labelling.preferences import longer_sides, with_both_sides
from tokenmill._labelling.samples import Samples
from tokenmill._pipeline.encode.block_images import BlockImages
from tokenmill._pipeline.encode.draft import BlockDraft
from tokenmill._pipeline.encode.tasks import BlockTask
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.storage.block_file import Drop, EncodedBlock, Summary
from tokenmill._pipeline.storage.lengths import tally_lengths
from tokenmill._pipeline.storage.token_files import to_stored

_LONGEST_CHECKED = 4096


def encode_block(worker: Worker, task: BlockTask, draft: BlockDraft, seed: int) -> EncodedBlock:
    """`seed` chooses the rows that are checked against the reference."""
    job, source = worker.job, worker.job.sources[task.source]
    labeller, records, with_images = worker.labeller(task.source), draft.records, draft.with_images
    images = None
    if isinstance(draft.prepared, BlockImages):
        images = ImageLabeller(labeller, worker.processor, draft.prepared.read, source.limit)
        samples = images.label(records, job.route)
    else:
        samples = labeller.complete(draft.prepared)
    checked = records if job.verify else _spot_checked(samples, seed, task.check_first_row)
    checked = [row for row in checked if row not in with_images]
    differing = (
        None if job.route == "reference" else first_difference(labeller, records, samples, checked)
    )
    label = (
        None
        if source.labelling.train_on == "last"
        else partial((images or labeller).label, route=job.route)
    )
    kind = task.schema.gives if task.schema else "plain"
    measured = longer_sides(samples) if kind == "pairs" else samples
    fitted = fit(measured, records, source.limit.max_length, source.limit.overflow, label)
    extras = []
    if images:
        extras = images.extras(fitted.samples)
    elif kind == "pairs":
        fitted = with_both_sides(fitted, samples)
    elif kind == "rated":
        kept = (records[row] for row in fitted.samples.rows.tolist())
        extras = [Extras(is_good=record.is_good) for record in kept if isinstance(record, Rated)]

    lines, refused = draft.lines, draft.refused | fitted.samples.refused
    dropped = [(line, "invalid", detail) for line, detail in draft.unreadable]
    dropped += [(int(lines[row]), error.reason, error.detail) for row, error in refused.items()]
    stored = to_stored(fitted.samples.tokens)
    row_content = np.empty(0, np.uint64)
    if job.hashes_rows:
        row_content = _hash_rows(records, len(lines))[fitted.samples.rows]
    summary = Summary(
        index=_index(fitted, lines),
        identities=Identities(_hash_samples(stored, fitted, extras), row_content),
        line_count=draft.line_count,
        rows_read=len(lines) + len(draft.unreadable),
        dropped=[Drop(line, reason, valid_text(why)) for line, reason, why in sorted(dropped)],
        concerns=_concerns_of_kept(draft.concerns, fitted.samples, lines),
        too_long=fitted.too_long,
        lengths=tally_lengths(measured, records, source),
        trained_lost={
            int(lines[row]): count
            for row, count in _trained_lost(samples, fitted, records, source.limit.overflow)
        },
        encoder=labeller.encoder_name(job.route),
        mismatch=None if differing is None else int(lines[differing]),
        image_columns=sorted({n for e in extras if e.images for n in ("images", *e.token_types)}),
    )
    return EncodedBlock(stored, extras, summary)


def _trained_lost(
    samples: Samples, fitted: Fitted, records: Mapping[int, Record], overflow: str | None
) -> list[tuple[int, int]]:
    if overflow not in ("cut", "turns") or not (len(fitted.shortened) or len(fitted.too_long)):
        return []
    before = np.bincount(samples.rows, samples.tokens.trained_counts())
    after = np.bincount(fitted.samples.rows, fitted.samples.tokens.trained_counts(), len(before))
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


def _spot_checked(samples: Samples, seed: int, first_too: bool) -> list[int]:
    short = samples.rows[samples.tokens.lengths <= _LONGEST_CHECKED]
    chosen = short[seed % CHECK_ONE_IN :: CHECK_ONE_IN]
    return list(dict.fromkeys([*short[: int(first_too)].tolist(), *chosen.tolist()]))


def _index(fitted: Fitted, lines: Numbers) -> Index:
    tokens, rows = fitted.samples.tokens, fitted.samples.rows
    return Index(
        lengths=tokens.lengths.astype(np.int32),
        trained=tokens.trained_counts().astype(np.int32),
        line=lines[rows].astype(np.int32),
        starts_row=np.diff(rows, prepend=-1) != 0,
        shortened=np.isin(rows, fitted.shortened),
    )


def _concerns_of_kept(
    of_rows: list[tuple[Concern, int]], samples: Samples, lines: Numbers
) -> list[tuple[Concern, Numbers]]:
    about: dict[Concern, list[int]] = defaultdict(list)
    for concern, row in of_rows:
        about[concern].append(row)
    for concern, rows in samples.concerns:
        about[concern] += rows
    is_kept = np.zeros(len(lines), np.bool_)
    is_kept[samples.rows] = True
    found = {concern: np.sort(np.array(rows, np.int64)) for concern, rows in about.items()}
    return [
        (concern._replace(message=valid_text(concern.message)), lines[rows[is_kept[rows]]])
        for concern, rows in found.items()
        if is_kept[rows].any()
    ]
