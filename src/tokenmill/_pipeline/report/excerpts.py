"""A few samples of each source in each split, for people to read."""

from collections.abc import Iterator, Mapping

import numpy as np
from msgspec import Struct, structs

from tokenmill._base.layout import Positions, RowPlan
from tokenmill._base.tokens import Tokens, offsets_of
from tokenmill._base.wording import with_numbers
from tokenmill._config.recipe import Recipe
from tokenmill._output.preference_columns import SIDES
from tokenmill._pipeline.plan.trees import as_stored
from tokenmill._pipeline.report.contents import used_samples
from tokenmill._pipeline.storage.block_file import gather_extras
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.token_files import from_stored, gather
from tokenmill._pipeline.write.locating import in_blocks

_MOST_OF_A_SOURCE = {"train": 5, "validation": 2}
_MOST_OF_A_SPLIT = 60


class Excerpt(Struct, frozen=True):
    split: str
    source: str
    place: str
    # Whether its input row gave other samples too.
    is_part: bool
    tokens: Tokens


def take_excerpts(encoded: Encoded, plans: Mapping[str, RowPlan], recipe: Recipe) -> list[Excerpt]:
    return [
        excerpt
        for split, plan in plans.items()
        for excerpt in _excerpts(encoded, split, _choose(encoded, split, plan), recipe)
    ]


def _choose(encoded: Encoded, split: str, plan: RowPlan) -> Positions:
    """Evenly spaced samples from those used of each source, starting with the first."""
    parts = [part for part in encoded.by_source(used_samples(encoded, plan)) if len(part)]
    most = max(1, min(_MOST_OF_A_SOURCE[split], _MOST_OF_A_SPLIT // len(parts)))
    return np.array(sorted({part[len(part) * n // most] for part in parts for n in range(most)}))


def _excerpts(encoded: Encoded, split: str, chosen: Positions, recipe: Recipe) -> list[Excerpt]:
    index = encoded.index
    blocks, lengths = encoded.blocks_of(chosen), index.lengths[chosen]
    files = encoded.files_of(blocks)
    plan, is_own = RowPlan.of_whole(chosen, lengths), np.ones(len(chosen), np.bool_)
    if encoded.has_trees:
        plan, _, is_own = as_stored(plan, encoded.sharing.shared)
    tokens = from_stored(gather(*in_blocks(encoded)(plan), plan.lengths), offsets_of(lengths))
    tokens.trained &= np.repeat(is_own, plan.lengths)
    if recipe.pack:
        tokens.trained[tokens.offsets[:-1]] = False
    names = [str(recipe.sources[source].name) for source in encoded.sources_of(chosen)]
    excerpts = [
        Excerpt(split, names[at], place, is_part, tokens.sample(at))
        for at, (place, is_part) in enumerate(_places(encoded, chosen))
    ]
    if encoded.kind == "plain":
        return excerpts
    extras = gather_extras(files, blocks, chosen - encoded.block_starts[blocks])
    return [
        structs.replace(
            excerpt, place=f"{excerpt.place} ({name})", tokens=excerpt.tokens.sides().sample(side)
        )
        for excerpt, own in zip(excerpts, extras, strict=True)
        for side, name in enumerate(
            SIDES if encoded.kind == "pairs" else ["good" if own.is_good else "bad"]
        )
    ]


def _places(encoded: Encoded, samples: Positions) -> Iterator[tuple[str, bool]]:
    """Each sample's place, as in "chats.jsonl:7 (sample 2 of 3)", and whether its row has more."""
    windows, in_rows = (
        encoded.windows_of(samples).tolist(),
        encoded.places_in_rows(samples).tolist(),
    )
    for place, window, of_row in zip(encoded.names_of(samples), windows, in_rows, strict=True):
        yield with_numbers(place, window, of_row), of_row[1] > 1
