"""Which rows are held out for validation."""

import numpy as np

from tokenmill._layout import Hashes, Index
from tokenmill._planning.seeding import generator
from tokenmill._tokens import Flags


def hold_out(rows: Hashes, amount: float, seed: int) -> Hashes:
    """The rows of one source to hold out: a count of them, or a fraction, of at least one.

    The rows are ranked by their content alone, so that neither their order nor another source
    changes the choice, and identical rows are chosen together.
    """
    count = int(amount) if amount >= 1 else max(1, round(amount * len(rows)))
    if not amount or not len(rows):
        return rows[:0]
    salt, factor = generator(seed, "split").integers(1 << 63, size=2, dtype=np.uint64)
    ranks = (rows ^ salt) * (factor | np.uint64(1))
    last = min(count, len(rows)) - 1
    return rows.compress(ranks <= np.partition(ranks, last)[last])


def same_rows(index: Index, chosen: Flags) -> Flags:
    """Every example of the chosen rows, and of all rows that are identical to one."""
    alone = index.starts_row & np.append(index.starts_row[1:], True)
    # Rows that differ only in what the template trims give the same sample.
    same_sample = alone & np.isin(index.content, index.content[chosen & alone])
    return np.isin(index.row_content, index.row_content[chosen | same_sample])
