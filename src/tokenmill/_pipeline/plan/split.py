"""Which rows are held out for validation."""

import numpy as np

from tokenmill._base.layout import Hashes, Identities, Index
from tokenmill._base.tokens import Flags
from tokenmill._pipeline.plan.hashes import equal_to_any
from tokenmill._pipeline.plan.seeding import generator


def hold_out(hashes: Hashes, is_candidate: Flags, amount: float, seed: int) -> Flags:
    """Choose one source's rows to hold out. `amount` is a count, or a fraction if under 1.

    The rows are ranked by their content alone, so that neither their order nor another source
    changes the choice, and identical rows are chosen together.
    """
    chosen, ranks = np.zeros_like(is_candidate), hashes[is_candidate]
    if not amount or not len(ranks):
        return chosen
    count = int(amount) if amount >= 1 else max(1, round(amount * len(ranks)))
    salt, factor = generator(seed, "split").integers(1 << 63, size=2, dtype=np.uint64)
    ranks ^= salt
    ranks *= factor | np.uint64(1)
    last = min(count, len(ranks)) - 1
    chosen[is_candidate] = ranks <= np.partition(ranks, last)[last]
    return chosen


def same_rows(index: Index, identities: Identities, chosen: Flags) -> Flags:
    """Every sample of the chosen rows, and of all rows that are identical to one."""
    alone = index.starts_row & np.append(index.starts_row[1:], True)
    # Rows that differ only in what the template trims give the same sample.
    same_sample = alone & equal_to_any(identities.content, identities.content[chosen & alone])
    return equal_to_any(identities.row_content, identities.row_content[chosen | same_sample])
