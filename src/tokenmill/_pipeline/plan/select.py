"""Which samples are used, and in which split."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._base.layout import Hashes, Identities, Index, Positions, positions_of
from tokenmill._base.tokens import Flags
from tokenmill._config.recipe import Recipe
from tokenmill._pipeline.accounting.ledger import FIRST_SHOWN, Ledger
from tokenmill._pipeline.plan.duplicates import earlier_copies
from tokenmill._pipeline.plan.split import equal_to_any, hold_out, same_rows
from tokenmill._pipeline.storage.encoded import Encoded

_DUPLICATES = Concern(
    "duplicates", "identical to an earlier one. --dedupe keeps only the first.", "sample"
)


def holds_rows_out(recipe: Recipe) -> bool:
    return bool(recipe.validation) or any(s.split == "validation" for s in recipe.sources)


def select(
    encoded: Encoded, identities: Identities, recipe: Recipe, ledger: Ledger
) -> dict[str, Positions]:
    """Each split's samples, in the order of the input, before any is repeated."""
    index = encoded.index
    are_own = [source.split == "validation" for source in recipe.sources]
    held = np.repeat(are_own, np.diff(encoded.source_starts))
    kept = np.ones(len(index), np.bool_)
    if held.any():
        kept = held | ~same_rows(index, identities, held)
        details = repeat("it is identical to a row of the validation set")
        _drop(encoded, ledger, positions_of(~kept & index.starts_row), "in_validation", details)
    kept = _handle_duplicates(encoded, identities.content, ledger, kept, recipe.dedupe)

    firsts = _first_kept_of_rows(index, kept)
    for account, own in zip(ledger.accounts, encoded.sources(), strict=True):
        account.rows_shortened = int(np.count_nonzero(index.shortened[own] & firsts[own]))

    if recipe.validation:
        firsts &= ~held
        for own in encoded.sources():
            hashes = identities.row_content[own]
            firsts[own] = hold_out(hashes, firsts[own], recipe.validation, recipe.seed)
        held |= same_rows(index, identities, equal_to_any(identities.row_content, firsts))
    if not (kept & ~held).any():
        raise TokenmillError(
            "nothing is left to train: every row is in the validation split",
            "Hold out fewer rows, or add a source to train on.",
        )
    splits = {"train": kept & ~held, "validation": kept & held}
    return {name: positions_of(flags) for name, flags in splits.items() if flags.any()}


def _handle_duplicates(
    encoded: Encoded, content: Hashes, ledger: Ledger, kept: Flags, dedupe: bool
) -> Flags:
    copies, originals = earlier_copies(content, kept)
    if not len(copies):
        return kept
    for account, own in zip(ledger.accounts, encoded.by_source(copies), strict=True):
        account.duplicates = len(own)
    if not dedupe:
        first = (f"{file}:{line}" for file, line in encoded.places_of(copies[:FIRST_SHOWN]))
        ledger.note(_DUPLICATES, len(copies), first)
        return kept
    kept = kept.copy()
    kept[copies] = False
    gone = (encoded.index.starts_row & ~_row_has_any(encoded.index, kept))[copies]
    places = encoded.places_of(originals[gone])
    details = (f"it is identical to {file}:{line}" for file, line in places)
    _drop(encoded, ledger, copies[gone], "duplicate", details)
    return kept


def _row_has_any(index: Index, flags: Flags) -> Flags:
    rows = index.rows()
    has_any = np.zeros(rows[-1] + 1, np.bool_)
    has_any[rows[flags]] = True
    return has_any[rows]


def _first_kept_of_rows(index: Index, kept: Flags) -> Flags:
    rows, firsts = index.rows()[kept], np.zeros_like(kept)
    firsts[kept] = np.append(True, rows[1:] != rows[:-1])
    return firsts


def _drop(
    encoded: Encoded, ledger: Ledger, samples: Positions, reason: str, details: Iterable[str]
) -> None:
    remaining = iter(details)
    for source, own in enumerate(encoded.by_source(samples)):
        for file, line in encoded.places_of(own):
            ledger.drop(source, file, line, reason, next(remaining))
