"""Makes samples fit the length limit, and leaves out those with nothing to train."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import partial

import numpy as np
from msgspec import Struct, structs

from tokenmill._base.chat import Chat, Message, Record, Text
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import Numbers, ranges
from tokenmill._config.labelling import Labelling
from tokenmill._config.settings import Limit
from tokenmill._labelling.rendered import Note, joined
from tokenmill._labelling.samples import Samples
from tokenmill._labelling.windows import Label, Measure, Windowing, longest

# A binary search narrows the places to end a chat down to this many, and then each is tried.
_ENDINGS_TRIED = 6


class Fitted(Struct, frozen=True):
    samples: Samples
    # These kept rows lost tokens to the limit.
    shortened: Numbers
    # These are the lengths of the samples that were dropped as too long.
    too_long: Numbers
    # For each row that became windows, this lists how many samples each window gave.
    windows: dict[int, list[int]] = {}
    windows_without_task: int = 0
    # An answer that fits no window, in a row that was kept, is listed as row, message and tokens.
    answers_too_long: list[tuple[int, int, int]] = []


def useful_length(limit: Limit) -> int | None:
    """Return how many of a chat's tokens `fit` can use, if it will not use them all."""
    return None if limit.overflow in ("split", "wrap") else limit.max_length


def fit(
    samples: Samples,
    records: Mapping[int, Record],
    limit: Limit,
    labelling: Labelling,
    label: Label,
    measure: Measure,
) -> Fitted:
    samples = _trainable(samples, "no token of it is trained")
    lengths, max_length, overflow = samples.outline().lengths, limit.max_length, limit.overflow
    if max_length is None or overflow == "wrap" or not (lengths > max_length).any():
        return Fitted(samples, np.empty(0, np.int64), np.empty(0, np.int64))

    over = np.flatnonzero(lengths > max_length)
    rows = samples.rows[over].tolist()
    for_text = "split" if overflow in (None, "window", "drop-chats") else overflow
    for_chats = "drop" if overflow in (None, "drop-chats") else overflow
    ways = np.array([for_text if type(records[r]) is Text else for_chats for r in rows])
    pieces = np.ones(len(lengths), np.int64)
    pieces[over] = np.where(ways == "split", -(-lengths[over] // max_length), ways == "cut")
    fitted = _cut_up(samples, pieces, max_length)
    chats = {row: chat for row in rows if isinstance(chat := records[row], Chat)}
    windowed = Fitted(Samples.none(), np.empty(0, np.int64), np.empty(0, np.int64))
    if overflow == "turns":
        # With only the last answer trained, a chat's first turns have nothing to train.
        may_shorten = chats if labelling.train_on != "last" else {}
        shorter = [
            first_turns(row, chat, _ends_of_answers(chat), max_length, label)
            for row, chat in may_shorten.items()
        ]
        fitted = Samples.merge([fitted.without(rows), *filter(None, shorter)])
    elif overflow == "window":
        # A window could part an image from the text about it.
        chats = {row: chat for row, chat in chats.items() if not chat.has_images()}
        windowed = _in_windows(chats, max_length, labelling, label, measure)
        fitted = Samples.merge([fitted.without(list(chats)), windowed.samples])
    elif overflow == "cut":
        fitted = _without_cut_answers(fitted, samples, chats, max_length, label)
    elif overflow == "split":
        notes = [(row, Note("pieces_lose_context")) for row in chats]
        fitted = structs.replace(fitted, notes=fitted.notes + notes)

    kept = np.isin(rows, fitted.rows)
    refused = {
        row: RowError(
            f"it has {length:,} tokens, and the limit is {max_length:,}", reason="too_long"
        )
        for row, length in zip(rows, lengths[over].tolist(), strict=True)
        if row not in fitted.refused
    }
    refused = {row: refused[row] for row in np.array(rows)[~kept].tolist() if row in refused}
    size = int(samples.rows[-1]) + 1
    before = np.bincount(samples.rows, lengths, size)
    after = np.bincount(fitted.rows, fitted.tokens.lengths, size)
    # A chat in windows may have fewer tokens than before, and still have all its answers.
    after[list(windowed.windows)] = 0
    lost_tokens = np.flatnonzero((after > 0) & (after < before))
    return structs.replace(
        windowed,
        samples=structs.replace(fitted, refused=fitted.refused | refused),
        shortened=np.sort(np.concatenate([lost_tokens, windowed.shortened])),
        too_long=lengths[over][(ways == "drop") | ~kept],
    )


def _in_windows(
    chats: Mapping[int, Chat], limit: int, labelling: Labelling, label: Label, measure: Measure
) -> Fitted:
    parts, sizes, without_task, too_long = [], {}, 0, []
    for row, chat in chats.items():
        # One question and its answer cannot be made any shorter.
        if sum(m.role in ("user", "assistant") for m in chat.messages) <= 2:
            continue
        try:
            windows = Windowing(row, chat, limit, labelling, label, measure).make()
        except RowError as error:
            parts.append(Samples.none({row: error}))
            continue
        if own := [w for w in (_trainable(w, "") for w in windows.samples) if len(w.rows)]:
            merged = Samples.merge(own)
            parts.append(
                structs.replace(
                    merged, notes=[(row, n) for n in joined(n for _, n in merged.notes)]
                )
            )
            sizes[row] = [len(window.rows) for window in own]
            without_task += windows.without_task
            too_long += [(row, *answer) for answer in windows.too_long]
    shortened = np.array(sorted({row for row, _, _ in too_long}), np.int64)
    return Fitted(Samples.merge(parts), shortened, shortened[:0], sizes, without_task, too_long)


def _trainable(samples: Samples, why: str) -> Samples:
    """Drop the samples with no trained token. A row that loses all of its own is refused."""
    outline = samples.outline()
    samples, counts = structs.replace(samples, uncut=outline), outline.run_counts
    if counts.all():
        return samples
    kept = samples.take(np.flatnonzero(counts))
    gone = np.setdiff1d(samples.rows, kept.rows).tolist()
    refused = dict.fromkeys(gone, RowError(why, reason="nothing_to_train"))
    return structs.replace(kept, refused=kept.refused | refused)


def _cut_up(samples: Samples, counts: Numbers, limit: int) -> Samples:
    """Cut sample `i` into pieces of `limit` tokens, and keep the first `counts[i]` of them."""
    tokens = samples.tokens
    numbers = np.repeat(np.arange(len(tokens)), counts)
    skipped = ranges(np.zeros_like(counts), counts) * limit
    lengths = np.minimum(tokens.lengths[numbers] - skipped, limit)
    if np.array_equal(lengths, samples.outline().lengths[numbers]):
        return samples.take(numbers)
    pieces = tokens.pieces(tokens.offsets[numbers] + skipped, lengths)
    answers = [samples.answers[number] for number in numbers.tolist()]
    cut = structs.replace(
        samples, tokens=pieces, rows=samples.rows[numbers], answers=answers, uncut=None
    )
    return _trainable(cut, f"no trained token is among its first {limit:,}")


def _without_cut_answers(
    cut: Samples, whole: Samples, chats: Mapping[int, Chat], limit: int, label: Label
) -> Samples:
    """Take the answers that start past the limit out of the lists of those that are trained."""
    answers, runs_left = list(cut.answers), cut.outline().run_counts
    runs = whole.outline().run_counts
    for row, chat in chats.items():
        runs_before = {tuple(whole.answers[at]): runs[at] for at in whole.numbers_of(row)}
        for at in cut.numbers_of(row).tolist():
            if runs_before[tuple(answers[at])] == len(answers[at]):
                answers[at] = answers[at][: runs_left[at]]
                continue
            # A mask, or --train-on all, hides which run of trained tokens is which answer.
            is_past = partial(_starts_past, row, chat, limit, label)
            answers[at] = answers[at][: bisect_left(answers[at], True, 1, key=is_past)]
    return structs.replace(cut, answers=answers)


def _starts_past(row: int, chat: Chat, limit: int, label: Label, answer: int) -> bool:
    """Label the chat up to a stand-in for the answer, whose run of trained tokens is the last."""
    opening = [*chat.messages[:answer], Message("assistant", ".")]
    outline = label({row: structs.replace(chat, messages=opening)}).outline()
    if not len(outline.runs):
        return False
    start, end = outline.runs[-1].tolist()
    # Where every token is trained, the one run ends just after the stand-in.
    return bool((start or end - 2) >= limit)


def _ends_of_answers(chat: Chat) -> list[int]:
    return [n + 1 for n, m in enumerate(chat.messages[:-1]) if m.role == "assistant" and m.train]


def first_turns(
    row: int, record: Chat, ends: list[int], limit: int | None, label: Label
) -> Samples | None:
    """Label the longest opening of a chat that fits, among those with `ends` messages."""

    def attempt(end: int) -> Samples | None:
        shorter = label({row: structs.replace(record, messages=record.messages[:end])})
        return shorter if 0 < longest(shorter) <= (limit or longest(shorter)) else None

    while len(ends) > _ENDINGS_TRIED:
        middle = len(ends) // 2
        ends = ends[middle:] if attempt(ends[middle]) else ends[:middle]
    return next(filter(None, map(attempt, reversed(ends))), None)
