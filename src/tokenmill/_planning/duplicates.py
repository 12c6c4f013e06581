"""Finds the examples that equal an earlier one."""

import numpy as np

from tokenmill._layout import Hashes
from tokenmill._tokens import Numbers


def earlier_copies(hashes: Hashes) -> tuple[Numbers, Numbers]:
    """The positions that repeat an earlier hash, in rising order, and the first that has it."""
    in_order = np.sort(hashes)
    repeated = np.unique(in_order[1:][in_order[1:] == in_order[:-1]])
    if not len(repeated):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    group = np.minimum(np.searchsorted(repeated, hashes), len(repeated) - 1)
    members = np.flatnonzero(repeated[group] == hashes)
    firsts = members[np.unique(group[members], return_index=True)[1]][group[members]]
    return members[members != firsts], firsts[members != firsts]
