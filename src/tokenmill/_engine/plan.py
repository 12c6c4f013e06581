"""From each split's examples to its rows: mix, shuffle, pack."""

from dataclasses import dataclass

import numpy as np

from tokenmill._errors import TokenmillError
from tokenmill._layout import Index, Layout
from tokenmill._planning.mix import amounts_for_shares, draw
from tokenmill._planning.pack import pack, wrap
from tokenmill._planning.seeding import generator
from tokenmill._recipe import Recipe
from tokenmill._settings import Limit, Measure
from tokenmill._tokens import Numbers

_MOST_SAMPLES = 4_000_000_000


@dataclass(frozen=True, slots=True)
class Mixed:
    """The training examples with their repeats, and each source's part in them."""

    examples: Numbers
    available: Numbers
    used: Numbers


def is_mix(recipe: Recipe) -> bool:
    return any(source.repeat is not None or source.share is not None for source in recipe.sources)


def sizes_by(measure: Measure, index: Index, examples: Numbers) -> Numbers:
    if measure == "samples":
        return np.ones(len(examples), np.int64)
    return (index.lengths if measure == "tokens" else index.trained)[examples].astype(np.int64)


def by_source(index: Index, examples: Numbers, count: int) -> list[Numbers]:
    """The examples are in the order of the input."""
    return np.split(examples, np.searchsorted(index.source[examples], np.arange(1, count)))


def mix(index: Index, examples: Numbers, recipe: Recipe) -> Mixed:
    parts = by_source(index, examples, len(recipe.sources))
    available = np.array(list(map(len, parts)))
    if not is_mix(recipe):
        return Mixed(examples, available, available)
    has_shares = any(source.share is not None for source in recipe.sources)
    sizes = [sizes_by(recipe.mix.by if has_shares else "samples", index, part) for part in parts]
    amounts = _amounts(recipe, [int(size.sum()) for size in sizes], has_shares)
    samples = sum(
        len(s) * amount // int(s.sum()) for s, amount in zip(sizes, amounts, strict=True) if amount
    )
    if samples > _MOST_SAMPLES or not any(amounts):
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
    return Mixed(np.concatenate(drawn), available, np.array(list(map(len, drawn))))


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


def lay_out(index: Index, examples: Numbers, recipe: Recipe, split: str) -> Layout:
    random = generator(recipe.seed, "order", split)
    if split == "train" and (recipe.shuffle or is_mix(recipe)):
        examples = random.permutation(examples)
    lengths = index.lengths[examples]
    if not recipe.pack or recipe.max_length is None:
        return Layout.of_whole(examples, lengths)
    if any(recipe._group(Limit, source).overflow == "wrap" for source in recipe.sources):
        return wrap(examples, lengths, recipe.max_length)
    return pack(examples, lengths, recipe.max_length, random)
