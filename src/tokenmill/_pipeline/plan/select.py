"""Which samples are used, and in which split."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._base.layout import ChatHashes, Hashes, Identities, Index, Positions, positions_of
from tokenmill._base.tokens import Flags
from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._pipeline.accounting.ledger import FIRST_SHOWN, Ledger
from tokenmill._pipeline.plan.hashes import earlier_copies, equal_to_any
from tokenmill._pipeline.plan.prefixes import find_prefixes
from tokenmill._pipeline.plan.split import hold_out, same_rows
from tokenmill._pipeline.storage.encoded import Encoded

_DUPLICATES = Concern(
    "duplicates", "identical to an earlier one. --dedupe keeps only the first.", "sample"
)
_PREFIXES = Concern(
    "prefixes",
    "the chat is the opening of a longer one, so its answers are trained more than once. "
    "--merge-prefixes keeps only the longer chat.",
)


def holds_rows_out(recipe: Recipe) -> bool:
    return bool(recipe.validation) or any(s.split == "validation" for s in recipe.sources)


def select(
    encoded: Encoded, identities: Identities, chats: ChatHashes, recipe: Recipe, ledger: Ledger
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
    kept = _handle_prefixes(encoded, chats, recipe, ledger, kept)
    kept = _handle_duplicates(encoded, identities.content, ledger, kept, recipe.dedupe)

    firsts = _first_kept_of_rows(index, kept)
    for account, own in zip(ledger.accounts, encoded.sources(), strict=True):
        account.rows_shortened = int(np.count_nonzero(index.shortened[own] & firsts[own]))
    if len(encoded.windows):
        _count_windows(encoded, kept, ledger)

    if recipe.validation:
        firsts &= ~held
        for own in encoded.sources():
            hashes = identities.row_content[own]
            firsts[own] = hold_out(hashes, firsts[own], recipe.validation, recipe.seed)
        held |= same_rows(
            index, identities, equal_to_any(identities.row_content, identities.row_content[firsts])
        )
    if not (kept & ~held).any():
        raise TokenmillError(
            "nothing is left to train: every row is in the validation split",
            "Hold out fewer rows, or add a source to train on.",
        )
    splits = {"train": kept & ~held, "validation": kept & held}
    return {name: positions_of(flags) for name, flags in splits.items() if flags.any()}


def _handle_prefixes(
    encoded: Encoded, chats: ChatHashes, recipe: Recipe, ledger: Ledger, kept: Flags
) -> Flags:
    if not len(chats.openings):
        return kept
    index = encoded.index
    firsts = positions_of(index.starts_row)
    groups = np.array(_groups(recipe), np.int32)[encoded.sources_of(firsts)]
    rows, longer = find_prefixes(chats, groups, kept[firsts], ~index.shortened[firsts])
    if not len(rows):
        return kept
    if not recipe.merge_prefixes:
        first = (f"{file}:{line}" for file, line in encoded.places_of(firsts[rows[:FIRST_SHOWN]]))
        ledger.note(_PREFIXES, len(rows), first)
        return kept
    places = encoded.places_of(firsts[longer])
    details = (f"it is the opening of {file}:{line}" for file, line in places)
    _drop(encoded, ledger, firsts[rows], "prefix", details)
    is_dropped = np.zeros(len(firsts) + 1, np.bool_)
    is_dropped[rows + 1] = True
    return kept & ~is_dropped[index.rows()]


def _groups(recipe: Recipe) -> list[int]:
    """A number for each source. Those with the same number train the same chat in the same way.

    A source with a repeat or share stands alone, since the mix may use only a part of it.
    """
    keys = [
        repr((source.split, settings_of(recipe, Labelling, source)))
        if source.repeat is None and source.share is None
        else str(number)
        for number, source in enumerate(recipe.sources)
    ]
    numbers = {key: number for number, key in enumerate(keys)}
    return [numbers[key] for key in keys]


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


def _count_windows(encoded: Encoded, kept: Flags, ledger: Ledger) -> None:
    samples, rows = encoded.windows[:, 0], encoded.index.rows()
    for account, own in zip(
        ledger.accounts, encoded.by_source(samples[kept[samples]]), strict=True
    ):
        # Splitting for history can make several samples of one window.
        windows = set(zip(rows[own].tolist(), encoded.windows_of(own)[:, 0].tolist(), strict=True))
        account.windows, account.rows_windowed = len(windows), len({row for row, _ in windows})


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
