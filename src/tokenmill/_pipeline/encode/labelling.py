"""Labels one block's records, checks them against the reference, and fits their samples."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from msgspec import Struct, structs

from tokenmill._base.chat import Chat, Pair, Rated, Record
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import Extras
from tokenmill._labelling.checking import rows_to_check, spot_check, verify
from tokenmill._labelling.fit import Fitted, first_turns, fit, useful_length
from tokenmill._labelling.images import ImageLabeller, chats_with_images
from tokenmill._labelling.preferences import longer_sides, with_both_sides
from tokenmill._labelling.samples import Samples
from tokenmill._labelling.windows import Label
from tokenmill._pipeline.encode.block_images import BlockImages
from tokenmill._pipeline.encode.tasks import BlockTask
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.prepare.rows import Prepared


class Labelled(Struct, frozen=True):
    # These are the samples before the limit. It applies to `measured`, the longer side of a pair.
    whole: Samples
    measured: Samples
    fitted: Fitted
    extras: list[Extras]
    # Only the openings of these rows are trained, since the whole has this error.
    rescued: dict[int, RowError]
    # The core and the reference labeller differ on this row.
    mismatch: int | None


def label_block(
    worker: Worker, task: BlockTask, rows: Prepared, pictures: BlockImages | None, seed: int
) -> Labelled:
    labeller, records = worker.labeller(task.source), rows.records
    limit = worker.job.sources[task.source].limit
    images = pictures and ImageLabeller(labeller, worker.processor, pictures.read, limit)
    unchecked = images.label if images else partial(labeller.label, limit=useful_length(limit))
    mismatches: list[int | None] = []

    def label(some: Mapping[int, Record]) -> Samples:
        made = unchecked(some)
        if worker.job.verify:
            mismatches.append(verify(worker.reference(task.source), _checkable(some), made))
        return made

    whole = label(records)
    if not worker.job.verify:
        # A long chat can take as long to check as a block to encode, so only one always is.
        first, checkable = task.check_first_row, _checkable(records) if images else records
        chosen = rows_to_check(checkable, seed, first, long=first and task.files.start == 0)
        mismatches.append(spot_check(labeller, checkable, whole, chosen, seed))

    # A proxy's last request may be invalid or too long where its earlier ones were not.
    endings = {
        row: [rows.answers[row][at].number for at in verdict.endings]
        for row, verdict in (task.verdicts or {}).items()
        if verdict.endings and row in records
    }
    whole, rescued = _with_valid_openings(whole, records, endings, label)
    kind = task.schema.gives if task.schema else "plain"
    measured = longer_sides(whole) if kind == "pairs" else whole
    fitted = fit(measured, records, limit, labeller.labelling, label, labeller.measure)
    if kind == "pairs":
        fitted = with_both_sides(fitted, whole)
    if limit.overflow in ("drop", "drop-chats"):
        fitted = _with_short_openings(fitted, whole, records, endings, limit.max_length, label)
    extras = images.extras(fitted.samples) if images else []
    if kind == "rated":
        kept = (records[row] for row in fitted.samples.rows.tolist())
        extras = [Extras(is_good=record.is_good) for record in kept if isinstance(record, Rated)]
    elif worker.job.scores_sequences:
        kept = (records[row] for row in fitted.samples.rows.tolist())
        margins = [record.margin for record in kept if isinstance(record, Pair)]
        extras = extras or [Extras(margin=margin) for margin in margins]
    mismatch = next((row for row in mismatches if row is not None), None)
    return Labelled(whole, measured, fitted, extras, rescued, mismatch)


def _checkable(records: Mapping[int, Record]) -> dict[int, Record]:
    """Only the reference labels a row with images, so there is nothing to compare it with."""
    with_images = chats_with_images(records)
    return {row: record for row, record in records.items() if row not in with_images}


def _with_valid_openings(
    samples: Samples, records: dict[int, Record], endings: Mapping[int, list[int]], label: Label
) -> tuple[Samples, dict[int, RowError]]:
    """Replace an invalid chat with the longest valid one of the rows that were merged into it."""
    openings, errors = {}, {}
    for row in sorted(endings.keys() & samples.refused.keys()):
        chat, error = records[row], samples.refused[row]
        if not isinstance(chat, Chat) or error.reason != "invalid":
            continue
        if opening := first_turns(row, chat, endings[row], None, label):
            end = max(map(max, opening.answers)) + 1
            records[row] = structs.replace(chat, messages=chat.messages[:end])
            openings[row], errors[row] = opening, error
    return _replaced(samples, openings), errors


def _with_short_openings(
    fitted: Fitted,
    whole: Samples,
    records: Mapping[int, Record],
    endings: Mapping[int, list[int]],
    limit: int | None,
    label: Label,
) -> Fitted:
    """Replace a chat that is too long with a merged row that fits, if that trains more."""
    openings = {}
    for row, ends in endings.items():
        chat, trained = records[row], _count_answers(fitted.samples, row)
        if isinstance(chat, Chat) and trained < _count_answers(whole, row):
            opening = first_turns(row, chat, ends, limit, label)
            if opening and _count_answers(opening, row) > trained:
                openings[row] = opening
    shortened = np.union1d(fitted.shortened, np.array(list(openings), np.int64))
    return structs.replace(fitted, samples=_replaced(fitted.samples, openings), shortened=shortened)


def _replaced(samples: Samples, by_row: Mapping[int, Samples]) -> Samples:
    if not by_row:
        return samples
    merged = Samples.merge([samples.without(list(by_row)), *by_row.values()])
    return structs.replace(
        merged, refused={r: e for r, e in merged.refused.items() if r not in by_row}
    )


def _count_answers(samples: Samples, row: int) -> int:
    return sum(len(samples.answers[at]) for at in samples.numbers_of(row))
