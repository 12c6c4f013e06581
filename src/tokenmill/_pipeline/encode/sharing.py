"""Finds the tokens that a block's samples share, which `--tree` stores and trains only once."""

from collections import defaultdict

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenmill._base.layout import Hashes, Sharing
from tokenmill._base.tokens import Ids, Numbers, Tokens, common_length
from tokenmill._labelling.samples import Samples
from tokenmill._pipeline.storage.token_files import add_marks, to_stored

# Sharing a shorter opening among chats would save less than its run of attention costs.
_SHORTEST_OPENING = 32


def find_sharing(samples: Samples, contexts: Hashes) -> Sharing:
    """`contexts` hashes each row's tools and system prompt, and is 0 for a row with neither."""
    tokens, rows = samples.tokens, samples.rows
    shared, openings = np.zeros((2, len(rows)), np.int32)
    keys, follows = np.zeros(len(rows), np.uint64), np.diff(rows, prepend=-1) == 0
    for at in np.flatnonzero(follows).tolist():
        shared[at] = tokens.shared_with_previous(at)
    groups: dict[int, list[int]] = defaultdict(list)
    firsts = np.flatnonzero(~follows & (contexts[rows] > 0))
    for at, context in zip(firsts.tolist(), contexts[rows[firsts]].tolist(), strict=True):
        groups[context].append(at)
    for members in (own for own in groups.values() if len(own) > 1):
        if len(opening := _opening(tokens, members)) >= _SHORTEST_OPENING:
            openings[members], keys[members] = len(opening), xxh3_64_intdigest(opening.tobytes())
    # A chat's later samples begin with its opening as far as they share its first sample.
    for at in np.flatnonzero(follows).tolist() if keys.any() else ():
        if shared[at] >= openings[at - 1]:
            openings[at], keys[at] = openings[at - 1], keys[at - 1]
    return Sharing(shared, openings, keys)


def _opening(tokens: Tokens, members: list[int]) -> Ids:
    opening = tokens.sample(members[0]).ids
    for at in members:
        sample = tokens.sample(at)
        opening = opening[: min(common_length(opening, sample.ids), int(sample.trained.argmax()))]
        if len(opening) <= _SHORTEST_OPENING:
            break
    return opening[:-1]


def repeated_tokens(sharing: Sharing, rows: Numbers) -> int:
    """Estimate what `--tree` would save."""
    firsts = np.diff(rows, prepend=-1) != 0
    _, once = np.unique(sharing.keys[firsts], return_index=True)
    openings = sharing.openings[firsts].astype(np.int64)
    return int(sharing.shared.sum(dtype=np.int64) + openings.sum() - openings[once].sum())


def stored_branches(tokens: Tokens, sharing: Sharing) -> tuple[Ids, Hashes]:
    """Return what each sample adds to the one before, and the hash of each whole sample."""
    whole, tails, hashes = np.empty(tokens.lengths.max(initial=0), np.uint32), [], []
    for at, start in enumerate(sharing.shared.tolist()):
        tail = tokens.tail(at, start)
        end = start + len(tail.ids)
        whole[start:end] = stored = to_stored(tail)
        hashes.append(xxh3_64_intdigest(whole[:end].data))
        whole[start:end] = tail.ids
        add_marks(stored, tail)
        tails.append(stored)
    return np.concatenate([whole[:0], *tails]), np.array(hashes, np.uint64)
