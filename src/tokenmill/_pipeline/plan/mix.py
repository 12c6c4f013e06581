"""How often each sample of a source is used."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenmill._base.layout import Positions
from tokenmill._pipeline.plan.seeding import shuffled


def amounts_for_shares(
    shares: Sequence[float], available: Sequence[int], total: int | None
) -> list[int]:
    """Whole amounts in these proportions. With no total, the largest mix that repeats nothing."""
    weights = np.array(shares) / sum(shares)
    most = np.array(available)
    if total is None:
        largest = (most[weights > 0] / weights[weights > 0]).min()
        return np.minimum(np.rint(weights * largest), most).astype(np.int64).tolist()  # type: ignore[no-any-return]
    amounts = np.floor(weights * total).astype(np.int64)
    by_remainder = np.argsort(amounts - weights * total, kind="stable")
    amounts[by_remainder[: total - amounts.sum()]] += 1
    return amounts.tolist()  # type: ignore[no-any-return]


def draw(sizes: NDArray[np.integer], amount: int, random: np.random.Generator) -> Positions:
    """Positions whose sizes add up to `amount`, to within half of one.

    Whole copies come first and a random part last, so no position is used twice more than another.
    """
    if not amount or not len(sizes):
        return np.empty(0, np.int32)
    copies, rest = divmod(amount, int(sizes.sum(dtype=np.int64)))
    order = shuffled(len(sizes), random)
    # Twice the sum up to the middle of each.
    middles = np.cumsum(sizes[order], dtype=np.int64)
    middles *= 2
    middles -= sizes[order]
    last = np.sort(order[: np.searchsorted(middles, 2 * rest, side="left")])
    return np.concatenate([np.tile(np.arange(len(sizes), dtype=np.int32), copies), last])
