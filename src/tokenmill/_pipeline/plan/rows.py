"""Plans each split's output rows: mixes, shuffles and packs its samples."""

import numpy as np
from msgspec import structs

from tokenmill._base.layout import Positions, RowPlan
from tokenmill._config.recipe import Recipe, row_length_of, settings_of
from tokenmill._config.settings import Limit
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline.plan.mix import MixFigures, is_mix, mix
from tokenmill._pipeline.plan.pack import pack, wrap
from tokenmill._pipeline.plan.seeding import generator
from tokenmill._pipeline.plan.trees import pack_trees
from tokenmill._pipeline.storage.encoded import Encoded


def plan(
    encoded: Encoded, splits: dict[str, Positions], recipe: Recipe
) -> tuple[MixFigures, dict[str, RowPlan]]:
    index = encoded.index
    mixed, used = mix(index, encoded.by_source(splits["train"]), recipe)
    if TRAINERS[recipe.trainer].is_indexed:
        # Such a trainer repeats and shuffles for itself, by the weights that we print.
        return mixed, {n: RowPlan.of_whole(own, index.lengths[own]) for n, own in splits.items()}
    if is_mix(recipe):
        splits = splits | {"train": np.concatenate(used)}
    del used
    return mixed, {name: _lay_out(encoded, own, recipe, name) for name, own in splits.items()}


def _lay_out(encoded: Encoded, samples: Positions, recipe: Recipe, split: str) -> RowPlan:
    index, random = encoded.index, generator(recipe.seed, "order", split)
    if recipe.tree and (size := row_length_of(recipe)):
        return pack_trees(index, encoded.sharing, samples, size, random)
    if split == "train" and (recipe.shuffle or is_mix(recipe)):
        samples = random.permutation(samples)
    lengths = index.lengths[samples]
    if not recipe.pack or recipe.max_length is None:
        return RowPlan.of_whole(samples, lengths)
    lengths = TRAINERS[recipe.trainer].padded_lengths(lengths, recipe.sample_multiple)
    if any(settings_of(recipe, Limit, source).overflow == "wrap" for source in recipe.sources):
        rows = wrap(samples, lengths, recipe.max_length)
    else:
        rows = pack(samples, lengths, recipe.max_length, random)
    if recipe.sample_multiple == 1:
        return rows
    # The rows now have room for each sample's padding, but a plan lists only real tokens.
    unpadded = index.lengths[rows.samples] - rows.starts
    return structs.replace(rows, lengths=np.minimum(rows.lengths, unpadded))
