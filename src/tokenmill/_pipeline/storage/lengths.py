"""Samples' lengths before the limit, and what each usual limit would do to them.

Each block gives a small tally, and the build adds those up, so no length is kept for each sample.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from msgspec import Struct, field

from tokenmill._base.chat import Record, Text
from tokenmill._base.layout import distinct
from tokenmill._base.report import LengthBin, Lengths, LimitEffect
from tokenmill._base.tokens import Flags, Numbers, offsets_of
from tokenmill._config.labelling import Labelling
from tokenmill._config.settings import Limit
from tokenmill._labelling.samples import Samples
from tokenmill._pipeline.storage.window_forecast import forecast_windows

_USUAL_LIMITS = [1 << power for power in range(8, 18)]
_PERCENTILES = (50, 90, 95, 99)
_BINS_PER_DOUBLING = 4
_EFFECTS = (
    "rows_whole",
    "rows_shortened",
    "rows_dropped",
    "rows_saved_by_turns",
    "tokens",
    "answers",
)


class LengthTally(Struct):
    # These are the distinct lengths in rising order, and how many samples have each.
    lengths: Numbers = field(default_factory=lambda: np.empty(0, np.int64))
    counts: Numbers = field(default_factory=lambda: np.empty(0, np.int64))
    # Each limit has the figures that `_EFFECTS` names.
    effects: dict[int, Numbers] = {}
    # A pair's length is that of its longer side. This adds up the other sides for each length.
    shorter_sides: Counter[int] = field(default_factory=Counter)
    runs: int = 0

    def add(self, other: "LengthTally") -> None:
        at = np.searchsorted(self.lengths, other.lengths)
        is_new = np.append(self.lengths, -1)[at] != other.lengths
        self.counts[at[~is_new]] += other.counts[~is_new]
        self.lengths = np.insert(self.lengths, at[is_new], other.lengths[is_new])
        self.counts = np.insert(self.counts, at[is_new], other.counts[is_new])
        self.runs += other.runs
        self.shorter_sides.update(other.shorter_sides)
        for limit, figures in other.effects.items():
            self.effects[limit] = self.effects.get(limit, 0) + figures

    def tokens_of(self, too_long: Numbers) -> int:
        """Count all tokens of the samples that were too long, with both sides of each pair."""
        return int(too_long.sum()) + sum(self.shorter_sides[n] for n in set(too_long.tolist()))


class _Trainable(Struct, frozen=True):
    """The samples that have something to train. `starts` and `run_ends` count through the block."""

    starts: Numbers
    lengths: Numbers
    rows: Numbers
    is_text: Flags
    first_trained: Numbers
    run_ends: Numbers
    # Each sample has these runs of trained tokens. A run is nearly always an answer.
    first_runs: Numbers
    run_counts: Numbers


def tally_lengths(
    samples: Samples,
    records: Mapping[int, Record],
    limit: Limit,
    labelling: Labelling,
    pairs: Samples | None,
    trees: bool,
) -> LengthTally:
    """Count the samples' lengths. Where there are `pairs`, `samples` are their longer sides."""
    trainable = _trainable(samples, records)
    if not len(trainable.lengths):
        return LengthTally()
    limits = sorted({*_USUAL_LIMITS, *filter(None, [limit.max_length])})
    effects = _effects(trainable, np.array(limits), limit.overflow, labelling.train_on)
    if limit.overflow == "window" and pairs is None:
        context = labelling.window_context
        kept, whole, runs, tokens = forecast_windows(
            samples, records, np.array(limits), context, trees
        ).T
        effects += np.column_stack([whole, kept - whole, -kept, kept * 0, tokens, runs])
        if trees:
            effects[:, _EFFECTS.index("tokens")] -= _shared(trainable, np.array(limits))
    lengths, groups, counts = np.unique(trainable.lengths, return_inverse=True, return_counts=True)
    tally = LengthTally(lengths, counts, dict(zip(limits, effects, strict=True)))
    tally.runs = len(trainable.run_ends)
    if pairs is not None:
        sums = np.bincount(groups, pairs.tokens.lengths - trainable.lengths).astype(np.int64)
        tally.shorter_sides.update(dict(zip(lengths.tolist(), sums.tolist(), strict=True)))
    return tally


def _trainable(samples: Samples, records: Mapping[int, Record]) -> _Trainable:
    outline = samples.outline()
    starts, kept = offsets_of(outline.lengths)[:-1], outline.run_counts > 0
    first_trained = outline.runs[offsets_of(outline.run_counts)[:-1][kept], 0]
    run_ends = outline.runs[:, 1] + np.repeat(starts, outline.run_counts)
    rows = samples.rows[kept]
    is_text = np.array([type(records[row]) is Text for row in rows.tolist()], np.bool_)
    runs = offsets_of(outline.run_counts)[:-1][kept], outline.run_counts[kept]
    return _Trainable(
        starts[kept], outline.lengths[kept], rows, is_text, first_trained, run_ends, *runs
    )


def _shared(samples: _Trainable, limits: Numbers) -> Numbers:
    """Estimate what trees save on the chats that fit: the prompts of all but their last samples."""
    starts = np.flatnonzero(np.diff(samples.rows, prepend=-1))
    longest = np.maximum.reduceat(samples.lengths, starts)
    lasts = np.append(starts[1:], len(samples.rows)) - 1
    saved = np.add.reduceat(samples.first_trained, starts) - samples.first_trained[lasts]
    shared: Numbers = (saved * (longest <= limits[:, None])).sum(axis=1)
    return shared


def _effects(samples: _Trainable, limits: Numbers, overflow: str | None, train_on: str) -> Numbers:
    row_starts = np.flatnonzero(np.diff(samples.rows, prepend=-1))
    before = np.add.reduceat(samples.lengths, row_starts)
    effects: Numbers = np.tile(
        [len(before), 0, 0, 0, before.sum(), len(samples.run_ends)], (len(limits), 1)
    )
    # From here on, arrays have a line for each limit that some sample is over.
    tight = limits[limits < samples.lengths.max(), None]

    def left_of(way: str | None) -> Numbers:
        left = _left_of_long(samples, tight, way, train_on)
        return np.where(samples.lengths > tight, left, samples.lengths)

    left = left_of(overflow)
    if overflow == "window":
        # Windows replace all of a chat's samples if any is too long. They are forecast apart.
        longest = np.maximum.reduceat(samples.lengths, row_starts)
        fits = np.repeat(longest, np.diff(row_starts, append=len(samples.rows))) <= tight
        left = samples.lengths * (fits | samples.is_text)
    after, by_turns = (np.add.reduceat(own, row_starts, axis=1) for own in (left, left_of("turns")))
    is_saved = (after == 0) & (by_turns > 0) & (overflow != "window")
    runs = samples.run_counts * (left > 0)
    if overflow in ("cut", "turns"):
        ended = np.searchsorted(samples.run_ends, samples.starts + left, side="right")
        runs = np.minimum(np.maximum(ended - samples.first_runs, 1), runs)
    figures = (after == before, (after > 0) & (after < before), after == 0, is_saved, after, runs)
    effects[: len(tight)] = np.column_stack([figure.sum(axis=1) for figure in figures])
    return effects


def _left_of_long(samples: _Trainable, limit: Numbers, way: str | None, train_on: str) -> Numbers:
    """Return the tokens that each sample would keep if it were over the limit."""
    if way in (None, "drop-chats"):
        return samples.lengths * samples.is_text
    if way in ("split", "wrap"):
        skipped: Numbers = samples.first_trained // limit * limit
        return samples.lengths - skipped if way == "split" else samples.lengths
    if way == "cut":
        return np.where(samples.first_trained < limit, limit, 0)
    if way != "turns" or train_on == "last":
        return np.zeros_like(samples.lengths)
    if train_on == "all":
        # The labels do not show where turns end.
        return limit * ~samples.is_text
    # This is a forecast. It assumes that a shortened chat has the same trailer as a whole one.
    ends, run_ends = samples.starts + samples.lengths, np.append(0, samples.run_ends)
    trailer = (ends - run_ends[np.searchsorted(run_ends, ends, side="right") - 1])[~samples.is_text]
    after_answer = int(trailer.min()) if len(trailer) else 0
    last = np.searchsorted(run_ends, samples.starts + limit - after_answer, side="right") - 1
    left = run_ends[last.clip(0)] - samples.starts
    return np.where(left > 0, left + after_answer, 0)


def lengths_report(tally: LengthTally, max_length: int | None) -> Lengths:
    lengths, counts = tally.lengths, tally.counts
    reached, total = np.cumsum(counts), int(counts.sum())
    steps = np.arange((int(lengths[-1]).bit_length()) * _BINS_PER_DOUBLING + 1)
    usual_tops = np.rint(2 ** (steps / _BINS_PER_DOUBLING)).astype(np.int64)
    tops = distinct(np.append([0, max_length or 0], usual_tops))
    bins = np.searchsorted(tops, lengths)
    in_bin = np.bincount(bins, counts)
    return Lengths(
        samples=total,
        tokens=int((lengths * counts).sum()),
        shortest=int(lengths[0]),
        longest=int(lengths[-1]),
        percentiles={
            f"p{p}": int(lengths[np.searchsorted(reached * 100, total * p)]) for p in _PERCENTILES
        },
        histogram=[
            LengthBin(first=int(tops[at - 1]) + 1, last=int(tops[at]), samples=int(in_bin[at]))
            for at in range(bins[0], bins[-1] + 1)
        ],
    )


def limit_effects(tally: LengthTally, max_length: int | None) -> list[LimitEffect]:
    """Forecast the build's own limit, and each usual one up to the first that fits every sample.

    These are figures from before deduplication and the mix, and `answers` counts runs.
    """
    longest = int(tally.lengths[-1])
    all_tokens = int(tally.lengths @ tally.counts) + tally.shorter_sides.total()

    def effect(limit: int, figures: Numbers) -> LimitEffect:
        named = dict(zip(_EFFECTS, figures.tolist(), strict=True))
        shorter = sum(tokens for length, tokens in tally.shorter_sides.items() if length <= limit)
        total = named["tokens"] + shorter
        return LimitEffect(
            max_length=limit, token_share=total / all_tokens, total_tokens=total, **named
        )

    return [
        effect(limit, figures)
        for limit, figures in sorted(tally.effects.items())
        if limit < 2 * longest or limit in (max_length, _USUAL_LIMITS[0])
    ]
