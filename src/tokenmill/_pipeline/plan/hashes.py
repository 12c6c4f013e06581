"""Finds equal hashes in long arrays, with little memory beside the arrays themselves."""

import numpy as np

from tokenmill._base.layout import Hashes, Positions, chunks, positions_of
from tokenmill._base.tokens import Flags


def earlier_copies(hashes: Hashes, among: Flags) -> tuple[Positions, Positions]:
    """Return the positions whose hash came earlier, in order, and where each first came."""
    repeated = _repeated(hashes[among])
    is_copy = np.zeros(len(hashes), np.bool_)
    firsts = np.full(len(repeated), len(hashes), np.int32)
    originals = [np.empty(0, np.int32)]
    for part in chunks(len(hashes) if len(repeated) else 0):
        group = np.minimum(np.searchsorted(repeated, hashes[part]), len(repeated) - 1)
        members = positions_of((repeated[group] == hashes[part]) & among[part])
        group, members = group[members], members + part.start
        np.minimum.at(firsts, group, members)
        is_copy[members] = members != firsts[group]
        originals.append(firsts[group][is_copy[members]])
    return positions_of(is_copy), np.concatenate(originals)


def _repeated(hashes: Hashes) -> Hashes:
    hashes.sort()
    as_before = hashes[1:] == hashes[:-1]
    repeated: Hashes = hashes[1:][as_before & ~np.append(as_before[1:], False)]
    return repeated


def equal_to_any(hashes: Hashes, known: Hashes) -> Flags:
    """Return what `np.isin` would, in far less memory."""
    known, found = np.sort(known), np.zeros(len(hashes), np.bool_)
    for part in chunks(len(hashes) if len(known) else 0):
        found[part] = known.take(np.searchsorted(known, hashes[part]), mode="clip") == hashes[part]
    return found


def joined(labels: Hashes, these: Hashes, those: Hashes) -> Hashes:
    """Give all that the pairs connect the least of their labels, which no order changes."""
    parents: dict[int, int] = {}

    def root(label: int) -> int:
        while (parent := parents.setdefault(label, label)) != label:
            parents[label] = label = parents[parent]
        return label

    for this, that in np.unique(np.column_stack([these, those])[these != those], axis=0).tolist():
        low, high = sorted((root(this), root(that)))
        parents[high] = low
    if not parents:
        return labels
    old = np.array(sorted(parents), np.uint64)
    new = np.array(list(map(root, old.tolist())), np.uint64)
    at = np.minimum(np.searchsorted(old, labels), len(old) - 1)
    return np.where(old[at] == labels, new[at], labels)
