"""From each split's samples to its rows: mix, shuffle, pack."""

from dataclasses import dataclass

import numpy as np

from tokenmill._base.errors import TokenmillError
from tokenmill._base.layout import MOST_SAMPLES, Counts, Index, Layout, Positions
from tokenmill._base.tokens import Numbers
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._config.settings import Limit, Measure
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline.plan.mix import amounts_for_shares, draw
from tokenmill._pipeline.plan.pack import pack, wrap
from tokenmill._pipeline.plan.seeding import generator
from tokenmill._pipeline.storage.encoded import Encoded


@dataclass(frozen=True, slots=True)
class Mixed:
    """For each source: its training samples before and after mixing, and the latter's sizes."""

    available: Numbers
    used: Numbers
    tokens: Numbers
    # In the mix's own measure.
    amounts: Numbers


def is_mix(recipe: Recipe) -> bool:
    return any(source.repeat is not None or source.share is not None for source in recipe.sources)


def plan(
    encoded: Encoded, splits: dict[str, Positions], recipe: Recipe
) -> tuple[Mixed, dict[str, Layout]]:
    index, available = encoded.index, encoded.by_source(splits["train"])
    used = _mix(index, available, recipe) if is_mix(recipe) else available
    mixed = Mixed(
        np.array(list(map(len, available))),
        np.array(list(map(len, used))),
        np.array([_total(_sizes("tokens", index, own)) for own in used]),
        np.array([_total(_sizes(recipe.mix.by, index, own)) for own in used]),
    )
    if TRAINERS[recipe.trainer].is_indexed:
        # Such a trainer repeats and shuffles for itself, by the weights that we print.
        return mixed, {n: Layout.of_whole(own, index.lengths[own]) for n, own in splits.items()}
    if is_mix(recipe):
        splits = splits | {"train": np.concatenate(used)}
    del used
    return mixed, {name: _lay_out(index, own, recipe, name) for name, own in splits.items()}


def _sizes(measure: Measure, index: Index, samples: Positions) -> Counts:
    if measure == "samples":
        return np.broadcast_to(np.int32(1), len(samples))
    return (index.lengths if measure == "tokens" else index.trained)[samples]


def _total(sizes: Counts) -> int:
    return int(sizes.sum(dtype=np.int64))


def _mix(index: Index, parts: list[Positions], recipe: Recipe) -> list[Positions]:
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


def _lay_out(index: Index, samples: Positions, recipe: Recipe, split: str) -> Layout:
    random = generator(recipe.seed, "order", split)
    if split == "train" and (recipe.shuffle or is_mix(recipe)):
        samples = random.permutation(samples)
    lengths = index.lengths[samples]
    if not recipe.pack or recipe.max_length is None:
        return Layout.of_whole(samples, lengths)
    if any(settings_of(recipe, Limit, source).overflow == "wrap" for source in recipe.sources):
        return wrap(samples, lengths, recipe.max_length)
    return pack(samples, lengths, recipe.max_length, random)
