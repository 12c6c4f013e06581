"""Finds the rows whose text is nearly that of an earlier row, from their sketches alone.

Rows that agree in a few columns, a *band*, fall into one bucket. Each row is compared with the
first of its bucket and no other, so a band costs one sort however many rows share a bucket.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from tokenmill._base.layout import Positions, positions_of
from tokenmill._base.tokens import Flags
from tokenmill._pipeline.plan.seeding import generator
from tokenmill._pipeline.storage.row_keys import (
    ANSWER,
    BITS_PER_VALUE,
    CONTEXT,
    FULL_WEIGHT,
    GROUP_COLUMNS,
    SHORT,
    SHORT_BUT_A_WORD,
    SYSTEM,
    TAG,
    TEXT,
    VALUES_PER_COLUMN,
    WEIGHT,
    Sketches,
)

Shares = NDArray[np.float32]

# The stored bits of two different MinHash values agree this often.
_CHANCE = 1 / (1 << BITS_PER_VALUE)
_LOWEST_BIT_OF_EACH_VALUE = 0x1111
# Two rows that are just at the threshold share this many buckets on average, so 95% share one.
_SHARED_BUCKETS = 3
_MOST_PASSES = 3
# A long prompt must not make copies of unrelated answers, nor a stock answer of unrelated prompts.
# So each part must be alike too. A row's differences may all be in one part, so a part may differ
# this many times as much as the whole.
_ANSWER_SLACK, _CONTEXT_SLACK = 2, 3
# So many sketches stay in the CPU's cache.
_AT_ONCE = 1 << 12


def find_near_copies(
    sketches: Sketches, rows: Positions, threshold: float
) -> tuple[Positions, Positions, Shares]:
    """Return the copies among `rows`, in rising order, each with its original and their similarity.

    An original comes before its copy in `rows`, is no copy itself, and was compared with it.
    """
    # `originals` gives each row's original, as a position in `rows`. That is itself if it is none.
    own = np.arange(len(rows), dtype=np.int32)
    originals = own.copy()

    def are_alike(these: Positions, those: Positions) -> Flags:
        return _similarities(sketches, rows[these], rows[those], threshold) >= threshold

    for _ in range(_MOST_PASSES):
        any_returned = False
        for band in _bands(sketches.shape[1], threshold):
            later, firsts = _buckets(sketches, rows, own[originals == own], band)
            alike = are_alike(later, firsts)
            if not alike.any():
                continue
            originals[later[alike]] = firsts[alike]
            # C was a copy of B, which is now a copy of A. If C is unlike A, it returns.
            orphans = positions_of(originals[originals] != originals)
            heirs = originals[originals[orphans]]
            alike = are_alike(orphans, heirs)
            originals[orphans] = np.where(alike, heirs, orphans)
            any_returned |= not alike.all()
        # A row that returned has missed some bands, in which it may meet another original.
        if not any_returned:
            break
    copies = positions_of(originals != own)
    copies = copies[np.argsort(rows[copies])]
    copies, originals = rows[copies], rows[originals[copies]]
    return copies, originals, _similarities(sketches, copies, originals, threshold)


def _bands(width: int, threshold: float) -> Iterator[list[int]]:
    """Yield each band's columns."""
    columns = list(range(width))
    text, tag = columns[TEXT], columns[TAG]
    yield columns
    # These are all pairs of the text's columns. Each round uses every column once.
    pairs = ((a, a ^ step) for step in range(1, len(text)) for a in text if a < a ^ step)
    agreeing = (threshold + (1 - threshold) * _CHANCE) ** (2 * VALUES_PER_COLUMN)
    for pair in islice(pairs, math.ceil(_SHARED_BUCKETS / agreeing)):
        yield [*pair, *tag]
    # Rows that share a long prompt, or a long answer, crowd the buckets above, which hides the
    # copies among them. Their other parts tell them apart.
    for part in (columns[TAG.stop :][ANSWER], columns[CONTEXT], columns[SYSTEM]):
        for at in range(len(part)):
            yield [text[-1 - at], part[at - 1], part[at], *tag]


def _buckets(
    sketches: Sketches, rows: Positions, among: Positions, band: list[int]
) -> tuple[Positions, Positions]:
    """Return those of `among` that are not the first of their bucket, and each one's first."""
    weights = generator(0, "band").integers(1 << 64, size=len(band), dtype=np.uint64)
    # The bucket goes in the high half and the position in the low, so one sort orders both.
    keys = np.zeros(len(sketches), "<u8")
    for part in _parts(len(sketches)):
        for column, weight in zip(band, weights, strict=True):
            keys[part] += sketches[part, column] * weight
    keys = keys[rows[among]]
    positions, buckets = keys.view("<i4").reshape(-1, 2).T
    positions[:] = among
    keys.sort()
    later = np.flatnonzero(buckets[1:] == buckets[:-1]) + 1
    # In a run of consecutive numbers, all share the bucket of the row just before the run.
    firsts = np.maximum.accumulate(np.where(np.diff(later, prepend=-1) > 1, later - 1, 0))
    return positions[later], positions[firsts]


def _similarities(
    sketches: Sketches, these: Positions, those: Positions, threshold: float
) -> Shares:
    """Return the similarity of each two rows' text, or 0 if they teach different things."""
    found, slack = np.empty(len(these), np.float32), 1 - threshold
    for part in _parts(len(these)):
        a, b = sketches.take(these[part], axis=0), sketches.take(those[part], axis=0)
        teach_the_same = (a[:, TAG] == b[:, TAG]).all(axis=1)
        teach_the_same &= _jaccard(a[:, CONTEXT], b[:, CONTEXT]) >= 1 - _CONTEXT_SLACK * slack
        for start in range(TAG.stop, sketches.shape[1], GROUP_COLUMNS):
            teach_the_same &= _answers_agree(a[:, start:], b[:, start:], 1 - _ANSWER_SLACK * slack)
        alike = _jaccard(a[:, TEXT], b[:, TEXT])
        # A shared system prompt makes no rows alike, but one that differs sets them apart.
        weight = np.maximum(a[:, WEIGHT], b[:, WEIGHT]) / np.float32(FULL_WEIGHT)
        with_system = alike + weight * (_jaccard(a[:, SYSTEM], b[:, SYSTEM]) - alike)
        found[part] = np.minimum(alike, with_system) * teach_the_same
    return found


def _answers_agree(a: Sketches, b: Sketches, least: float) -> Flags:
    as_long = _jaccard(a[:, ANSWER], b[:, ANSWER]) >= least
    as_short = (
        (a[:, SHORT] == b[:, SHORT])
        | (a[:, SHORT] == b[:, SHORT_BUT_A_WORD])
        | (a[:, SHORT_BUT_A_WORD] == b[:, SHORT])
    )
    return np.where((a[:, SHORT] != 0) & (b[:, SHORT] != 0), as_short, as_long)


def _jaccard(a: Sketches, b: Sketches) -> Shares:
    """Return the share of MinHash values that agree, less those that agree by chance."""
    bits = a ^ b
    bits |= bits >> 2
    bits |= bits >> 1
    differing = np.bitwise_count(bits & _LOWEST_BIT_OF_EACH_VALUE).sum(axis=1, dtype=np.float32)
    shares: Shares = 1 - differing / (a.shape[1] * VALUES_PER_COLUMN * (1 - _CHANCE))
    return shares


def _parts(count: int) -> Iterator[slice]:
    return (slice(start, start + _AT_ONCE) for start in range(0, count, _AT_ONCE))
