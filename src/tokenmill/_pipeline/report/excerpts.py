"""A few samples of each source, for people to read."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from tokenmill._base.layout import RowPlan, positions_of
from tokenmill._base.tokens import Tokens, offsets_of
from tokenmill._base.wording import with_window
from tokenmill._config.recipe import Recipe
from tokenmill._output.preference_columns import SIDES
from tokenmill._pipeline.storage.block_file import gather_extras
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.token_files import from_stored, gather

_MOST_OF_A_SOURCE = 5
_MOST_IN_ALL = 60


class Excerpt(Struct, frozen=True):
    source: str
    place: str
    tokens: Tokens


def take_excerpts(encoded: Encoded, plans: Iterable[RowPlan], recipe: Recipe) -> list[Excerpt]:
    """Take evenly spaced samples from those used of each source, starting with the first."""
    index, count = encoded.index, len(recipe.sources)
    is_used = np.zeros(len(index), np.bool_)
    for row_plan in plans:
        is_used[row_plan.samples] = True
    most = max(1, min(_MOST_OF_A_SOURCE, _MOST_IN_ALL // count))
    parts = encoded.by_source(positions_of(is_used))
    chosen = np.array(sorted({p[len(p) * n // most] for p in parts if len(p) for n in range(most)}))

    blocks, lengths = encoded.blocks_of(chosen), index.lengths[chosen]
    files = encoded.files_of(blocks)
    before = map(slice, encoded.block_starts[blocks], chosen)
    starts = np.array([index.lengths[earlier].sum(dtype=np.int64) for earlier in before])
    tokens = from_stored(gather(files, blocks, starts, lengths), offsets_of(lengths))
    if recipe.pack:
        tokens.trained[tokens.offsets[:-1]] = False
    windows = encoded.windows_of(chosen).tolist()
    excerpts = [
        Excerpt(
            str(recipe.sources[source].name),
            with_window(f"{file}:{line}", windows[at]),
            tokens.sample(at),
        )
        for at, (source, (file, line)) in enumerate(
            zip(encoded.sources_of(chosen), encoded.places_of(chosen), strict=True)
        )
    ]
    if encoded.kind == "plain":
        return excerpts
    extras = gather_extras(files, blocks, chosen - encoded.block_starts[blocks])
    return [
        Excerpt(excerpt.source, f"{excerpt.place} ({name})", excerpt.tokens.sides().sample(side))
        for excerpt, own in zip(excerpts, extras, strict=True)
        for side, name in enumerate(
            SIDES if encoded.kind == "pairs" else ["good" if own.is_good else "bad"]
        )
    ]
