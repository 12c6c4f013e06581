"""Makes samples fit the length limit, and leaves out those with nothing to train."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from tokenmill._base.chat import Chat, Record, Text
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import Numbers, ranges
from tokenmill._config.settings import Limit, Overflow
from tokenmill._labelling.samples import Samples

# Labels records again, as when a chat has been shortened.
Label = Callable[[Mapping[int, Record]], Samples]

# A binary search narrows the places to end a chat down to this many, and then each is tried.
_ENDINGS_TRIED = 6


@dataclass(frozen=True, slots=True)
class Fitted:
    samples: Samples
    # The kept rows that lost tokens to the limit.
    shortened: Numbers
    # The lengths of the samples that were dropped as too long.
    too_long: Numbers


def useful_length(limit: Limit) -> int | None:
    """How many of a chat's tokens `fit` can use, if it will not use them all."""
    return None if limit.overflow in ("split", "wrap") else limit.max_length


def fit(
    samples: Samples,
    records: Mapping[int, Record],
    max_length: int | None,
    overflow: Overflow | None,
    label: Label | None,
) -> Fitted:
    """`label` is None where a chat may not lose its last turns."""
    samples = _trainable(samples, "no token of it is trained")
    lengths = samples.outline().lengths
    if max_length is None or overflow == "wrap" or not (lengths > max_length).any():
        return Fitted(samples, np.empty(0, np.int64), np.empty(0, np.int64))

    over = np.flatnonzero(lengths > max_length)
    rows = samples.rows[over].tolist()
    ways = np.array([overflow or ("split" if type(records[r]) is Text else "drop") for r in rows])
    pieces = np.ones(len(lengths), np.int64)
    pieces[over] = np.where(ways == "split", -(-lengths[over] // max_length), ways == "cut")
    fitted = _cut_up(samples, pieces, max_length)
    if overflow == "turns" and label:
        shorter = [
            _first_turns(row, records[row], max_length, label) for row in dict.fromkeys(rows)
        ]
        fitted = Samples.merge([fitted.without(rows), *filter(None, shorter)])
    elif overflow == "turns":
        fitted = fitted.without(rows)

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
    return Fitted(
        replace(fitted, refused=fitted.refused | refused),
        np.flatnonzero((after > 0) & (after < before)),
        lengths[over][(ways == "drop") | ~kept],
    )


def _trainable(samples: Samples, why: str) -> Samples:
    """Drop the samples with no trained token. A row that loses all of its own is refused."""
    outline = samples.outline()
    samples, counts = replace(samples, uncut=outline), outline.run_counts
    if counts.all():
        return samples
    kept = samples.take(np.flatnonzero(counts))
    gone = np.setdiff1d(samples.rows, kept.rows).tolist()
    refused = dict.fromkeys(gone, RowError(why, reason="nothing_to_train"))
    return replace(kept, refused=kept.refused | refused)


def _cut_up(samples: Samples, counts: Numbers, limit: int) -> Samples:
    """Cut sample `i` into pieces of `limit` tokens, and keep the first `counts[i]` of them."""
    tokens = samples.tokens
    numbers = np.repeat(np.arange(len(tokens)), counts)
    skipped = ranges(np.zeros_like(counts), counts) * limit
    lengths = np.minimum(tokens.lengths[numbers] - skipped, limit)
    pieces = tokens.pieces(tokens.offsets[numbers] + skipped, lengths)
    cut = replace(samples, tokens=pieces, rows=samples.rows[numbers], uncut=None)
    return _trainable(cut, f"no trained token is among its first {limit:,}")


def _first_turns(row: int, record: Record, limit: int, label: Label) -> Samples | None:
    """The longest start of a chat that ends in a trained answer and fits."""
    if not isinstance(record, Chat):
        return None
    messages = record.messages
    ends = [n + 1 for n, m in enumerate(messages[:-1]) if m.role == "assistant" and m.train]

    def attempt(end: int) -> Samples | None:
        shorter = label({row: structs.replace(record, messages=messages[:end])})
        fits = len(shorter.rows) and shorter.outline().lengths.max() <= limit
        return shorter if fits else None

    while len(ends) > _ENDINGS_TRIED:
        middle = len(ends) // 2
        ends = ends[middle:] if attempt(ends[middle]) else ends[:middle]
    return next(filter(None, map(attempt, reversed(ends))), None)
