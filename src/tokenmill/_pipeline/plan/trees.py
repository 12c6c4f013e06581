"""Lays samples out as trees, in which a sample holds only what it adds to the one before it.

In the plan, a piece's start is the number of tokens that its sample shares, and so its first depth.
"""

from collections import deque
from itertools import pairwise

import numpy as np

from tokenmill._base.layout import Counts, Hashes, Index, Positions, RowPlan, Sharing
from tokenmill._base.tokens import Flags, Numbers, offsets_of, ranges
from tokenmill._pipeline.plan.pack import pack

# Chats with one opening are joined into parts of a row, so that a row still mixes several kinds. A
# part is made larger if its opening would be over an eighth of it.
_MOST_PARTS, _OPENINGS_IN_A_PART = 4, 8
# Dividing a tree where that repeats under this share of a row costs less than the gaps it fills.
_CHEAP_SHARE = 0.02


def pack_trees(
    index: Index, sharing: Sharing, samples: Positions, size: int, random: np.random.Generator
) -> RowPlan:
    samples, starts = _as_chains(sharing.shared, samples)
    lengths = index.lengths[samples]
    _divide(starts, lengths, size)
    firsts = np.flatnonzero(starts == 0)
    counts, sizes = np.diff(firsts, append=len(samples)), np.add.reduceat(lengths - starts, firsts)
    roots, lasts = samples[firsts], samples[firsts + counts - 1]
    # The next tree goes on from this one's last sample, so that must have the opening too.
    openings = sharing.openings[roots] * (sharing.keys[roots] == sharing.keys[lasts])
    parts = _join(openings, sharing.keys[roots], sizes.astype(np.int32), size, random)
    starts[firsts[parts.samples]] = parts.starts
    rows = pack(np.arange(len(parts), dtype=np.int32), parts.row_lengths(), size, random)
    trees = parts.take(rows.samples.astype(np.int64))
    order = ranges(firsts[trees.samples], counts[trees.samples])
    offsets = offsets_of(counts[trees.samples])[trees.offsets[rows.offsets]]
    return RowPlan(samples[order], starts[order], (lengths - starts)[order], offsets)


def _as_chains(shared: Counts, samples: Positions) -> tuple[Positions, Counts]:
    """Order the samples as in the input, and say what each shares with the one now before it.

    Where the mix repeats samples, all first copies come first, and then all second ones.
    """
    samples = np.sort(samples)
    copy = np.arange(len(samples)) - np.searchsorted(samples, samples)
    samples = samples[np.argsort(copy, kind="stable")]
    starts, steps = shared[samples], np.diff(samples, prepend=len(shared))
    starts[steps <= 0] = 0
    for at in np.flatnonzero((steps > 1) & (starts > 0)).tolist():
        starts[at] = shared[samples[at - 1] + 1 : samples[at] + 1].min()
    return samples, starts


def _divide(starts: Counts, lengths: Counts, size: int) -> None:
    """Begin new trees inside those that are larger than a row, where that repeats least."""
    bounds = np.append(np.flatnonzero(starts == 0), len(starts))
    sizes = np.add.reduceat((lengths - starts).astype(np.int64), bounds[:-1])
    for tree in np.flatnonzero(sizes > size // 2).tolist():
        own = slice(bounds[tree], bounds[tree + 1])
        if sizes[tree] > size:
            starts[own][_cheapest_cuts(starts[own].tolist(), lengths[own].tolist(), size)] = 0
        starts[own][starts[own] <= _CHEAP_SHARE * size] = 0


def _cheapest_cuts(starts: list[int], lengths: list[int], size: int) -> list[int]:
    """A tree that begins at sample i repeats starts[i] tokens more than if it had gone on."""
    added = offsets_of([length - start for start, length in zip(starts, lengths, strict=True)])
    cost, came_from = 0, []
    # Each place at which the last tree may begin comes with the cost of all trees up to it.
    options: deque[tuple[int, int]] = deque()
    for at, start in enumerate(starts):
        while options and options[-1][0] >= cost + start:
            options.pop()
        options.append((cost + start, at))
        # A later beginning never makes the tree larger, so the oldest option ends first.
        while starts[options[0][1]] + added[at + 1] - added[options[0][1]] > size:
            options.popleft()
        cost = options[0][0]
        came_from.append(options[0][1])
    cuts = [came_from[-1]]
    while cuts[-1]:
        cuts.append(came_from[cuts[-1] - 1])
    return cuts


def _join(
    openings: Counts, keys: Hashes, sizes: Counts, size: int, random: np.random.Generator
) -> RowPlan:
    """Plan the parts of rows. A piece is a tree, and all but a part's first skip their opening."""
    most = size // np.clip(size // (_OPENINGS_IN_A_PART * openings.clip(1)), 1, _MOST_PARTS)
    can_join: Flags = (openings > 0) & (sizes <= most)
    alone, joining = (np.flatnonzero(own).astype(np.int32) for own in (~can_join, can_join))
    joining = joining[np.argsort(keys[joining], kind="stable")]
    bounds = np.flatnonzero(np.diff(keys[joining], prepend=np.uint64(0), append=np.uint64(0)))
    trees: list[Positions] = [alone]
    counts: list[Numbers] = [np.ones(len(alone), np.int64)]
    for start, stop in pairwise(bounds.tolist()):
        own = joining[start:stop]
        opening = int(openings[own[0]])
        joined = pack(own, sizes[own] - opening, int(most[own[0]]) - opening, random)
        trees.append(joined.samples)
        counts.append(np.diff(joined.offsets))
    order, offsets = np.concatenate(trees), offsets_of(np.concatenate(counts))
    skipped = openings[order]
    skipped[offsets[:-1]] = 0
    return RowPlan(order, skipped, sizes[order] - skipped, offsets)


def as_stored(plan: RowPlan, shared: Counts) -> tuple[RowPlan, Counts, Flags]:
    """Turn pieces of whole samples into pieces of what the blocks hold of them.

    A piece may need tokens that only earlier samples hold, which it then borrows. Also return each
    new piece's first depth, and whether it is its sample's own.
    """
    samples, depths = plan.samples, np.maximum(plan.starts, shared[plan.samples])
    lengths, places = plan.starts + plan.lengths - depths, []
    borrowed: list[tuple[int, int, int]] = []
    for at in np.flatnonzero(depths > plan.starts).tolist():
        lender, end, own = int(samples[at]), int(depths[at]), []
        while end > plan.starts[at]:
            lender -= 1
            if (start := max(int(shared[lender]), int(plan.starts[at]))) < end:
                own.append((lender, start, end - start))
                end = start
        borrowed += reversed(own)
        places += [at] * len(own)
    columns = np.array(borrowed, np.int32).reshape(-1, 3).T
    is_own = np.insert(np.ones(len(samples), np.bool_), places, False)
    samples, depths, lengths = (
        np.insert(mine, places, lent)
        for mine, lent in zip((samples, depths, lengths), columns, strict=True)
    )
    offsets = plan.offsets + np.searchsorted(places, plan.offsets)
    return RowPlan(samples, depths - shared[samples], lengths, offsets), depths, is_own
