"""Mixes the sources: decides how often each sample is used."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenmill._base.errors import TokenmillError
from tokenmill._base.layout import MOST_SAMPLES, Counts, Index, Positions
from tokenmill._base.tokens import Numbers
from tokenmill._config.recipe import Recipe
from tokenmill._config.settings import Measure
from tokenmill._pipeline.plan.seeding import generator, shuffled


class MixFigures(Struct, frozen=True):
    """One value for each source."""

    # The number of its training samples, before and after mixing.
    available: Numbers
    used: Numbers
    # Its size after mixing: in tokens, and in the unit of `mix.by`.
    tokens: Numbers
    amounts: Numbers


def is_mix(recipe: Recipe) -> bool:
    return any(source.repeat is not None or source.share is not None for source in recipe.sources)


def mix(
    index: Index, available: list[Positions], recipe: Recipe
) -> tuple[MixFigures, list[Positions]]:
    """Returns the mix's figures, and each source's samples, repeated as often as they are used."""
    used = _draw_all(index, available, recipe) if is_mix(recipe) else available
    mixed = MixFigures(
        np.array(list(map(len, available))),
        np.array(list(map(len, used))),
        np.array([_total(_sizes("tokens", index, own)) for own in used]),
        np.array([_total(_sizes(recipe.mix.by, index, own)) for own in used]),
    )
    return mixed, used


def _sizes(measure: Measure, index: Index, samples: Positions) -> Counts:
    if measure == "samples":
        return np.broadcast_to(np.int32(1), len(samples))
    return (index.lengths if measure == "tokens" else index.trained)[samples]


def _total(sizes: Counts) -> int:
    return int(sizes.sum(dtype=np.int64))


def _draw_all(index: Index, parts: list[Positions], recipe: Recipe) -> list[Positions]:
    has_shares = any(source.share is not None for source in recipe.sources)
    sizes = [_sizes(recipe.mix.by if has_shares else "samples", index, part) for part in parts]
    amounts = _amounts(recipe, list(map(_total, sizes)), has_shares)
    samples = sum(
        len(s) * amount // _total(s) for s, amount in zip(sizes, amounts, strict=True) if amount
    )
    if samples > MOST_SAMPLES or not any(amounts):
        raise TokenmillError(
            f"the mix would have {samples:,} samples", "Check each repeat, share and total."
        )
    drawn = [
        part[draw(size, amount, generator(recipe.seed, "mix", str(source.name)))]
        for source, part, size, amount in zip(recipe.sources, parts, sizes, amounts, strict=True)
    ]
    if not any(map(len, drawn)):
        raise TokenmillError(
            "nothing is left to train: the mix's total is under one sample", "Raise it."
        )
    return drawn


def _amounts(recipe: Recipe, available: list[int], has_shares: bool) -> list[int]:
    sources = recipe.sources
    if not has_shares:
        repeats = [1 if source.repeat is None else source.repeat for source in sources]
        return [int(repeat * count + 0.5) for repeat, count in zip(repeats, available, strict=True)]
    for source, amount in zip(sources, available, strict=True):
        if source.share and not amount:
            raise TokenmillError(
                f"{source.name} has a share of the mix, and nothing is left of it to train",
                "Take it out of the recipe, or build it alone to see why its rows are dropped.",
            )
    return amounts_for_shares(
        [source.share or 0 for source in sources], available, recipe.mix.total
    )


def amounts_for_shares(
    shares: Sequence[float], available: Sequence[int], total: int | None
) -> list[int]:
    """Split `total` in these proportions. With no total, use the most that repeats nothing."""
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
    """Choose positions whose sizes add up to `amount`, to within half of one position's size.

    It takes whole copies of all positions, then a random part. So their counts differ by at most 1.
    """
    if not amount or not len(sizes):
        return np.empty(0, np.int32)
    copies, rest = divmod(amount, int(sizes.sum(dtype=np.int64)))
    order = shuffled(len(sizes), random)
    # Take a position if its midpoint is within the amount. Doubling keeps midpoints whole.
    middles = np.cumsum(sizes[order], dtype=np.int64)
    middles *= 2
    middles -= sizes[order]
    last = np.sort(order[: np.searchsorted(middles, 2 * rest, side="left")])
    return np.concatenate([np.tile(np.arange(len(sizes), dtype=np.int32), copies), last])
