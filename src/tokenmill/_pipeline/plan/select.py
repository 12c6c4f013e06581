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
from tokenmill._pipeline.plan.groups import groups_of_samples, warn_of_leaks
from tokenmill._pipeline.plan.hashes import earlier_copies, equal_to_any
from tokenmill._pipeline.plan.near_copies import find_near_copies
from tokenmill._pipeline.plan.prefixes import find_prefixes
from tokenmill._pipeline.plan.split import hold_out, same_rows
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.row_keys import RowKeys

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
    encoded: Encoded,
    identities: Identities,
    chats: ChatHashes,
    keys: RowKeys,
    recipe: Recipe,
    ledger: Ledger,
) -> dict[str, Positions]:
    """Each split's samples, in the order of the input, before any is repeated."""
    index = encoded.index
    are_own = [source.split == "validation" for source in recipe.sources]
    held = np.repeat(are_own, np.diff(encoded.source_starts))
    groups = None
    if recipe.validation_by != "row" and holds_rows_out(recipe):
        groups = groups_of_samples(encoded, keys, identities.row_content, recipe, ledger)
    kept = _drop_what_is_held(encoded, identities, groups, held, recipe, ledger)
    kept = _handle_prefixes(encoded, chats, recipe, ledger, kept)
    # An identical row is a `duplicate` under --dedupe. Otherwise it is a near copy like any other,
    # and must be gone before duplicates are counted for the warning.
    if recipe.dedupe:
        kept = _handle_duplicates(encoded, identities.content, ledger, kept, dedupe=True)
    if recipe.near_dedupe:
        kept = _drop_near_copies(encoded, keys, kept, held, recipe.near_threshold, ledger)
    if not recipe.dedupe:
        _handle_duplicates(encoded, identities.content, ledger, kept, dedupe=False)

    firsts = _first_kept_of_rows(index, kept)
    for account, own in zip(ledger.accounts, encoded.sources(), strict=True):
        account.rows_shortened = int(np.count_nonzero(index.shortened[own] & firsts[own]))
    if len(encoded.windows):
        _count_windows(encoded, kept, ledger)

    if recipe.validation:
        firsts &= ~held
        hashes = identities.row_content if groups is None else groups
        for own in encoded.sources():
            firsts[own] = hold_out(hashes[own], firsts[own], recipe.validation, recipe.seed)
        chosen = equal_to_any(hashes, hashes[firsts])
        held |= same_rows(index, identities, chosen) if groups is None else chosen
    splits = {"train": kept & ~held, "validation": kept & held}
    if not splits["train"].any():
        finer = "" if groups is None else " give --validation-by something with more values,"
        raise TokenmillError(
            "nothing is left to train: every row is in the validation split",
            f"Hold out fewer rows,{finer} or add a source to train on.",
        )
    if splits["validation"].any():
        in_train, in_validation = (_rows_with_any(index, flags) for flags in splits.values())
        warn_of_leaks(encoded, keys.prompts, in_train, in_validation, recipe, ledger)
    return {name: positions_of(flags) for name, flags in splits.items() if flags.any()}


def _drop_what_is_held(
    encoded: Encoded,
    identities: Identities,
    groups: Hashes | None,
    held: Flags,
    recipe: Recipe,
    ledger: Ledger,
) -> Flags:
    """Drops the training rows that belong with a validation source's. Returns the samples left."""
    if not held.any():
        return np.ones_like(held)
    index = encoded.index
    kept = held | ~same_rows(index, identities, held)
    details = repeat("it is identical to a row of the validation set")
    _drop(encoded, ledger, positions_of(~kept & index.starts_row), "in_validation", details)
    if groups is None:
        return kept
    related = kept & ~held & equal_to_any(groups, groups[held])
    details = repeat(f"it has the same {recipe.validation_by} as a row of the validation set")
    _drop(encoded, ledger, positions_of(related & index.starts_row), "in_validation", details)
    return kept & ~related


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
        ledger.note(_PREFIXES, len(rows), encoded.names_of(firsts[rows[:FIRST_SHOWN]]))
        return kept
    details = (f"it is the opening of {name}" for name in encoded.names_of(firsts[longer]))
    _drop(encoded, ledger, firsts[rows], "prefix", details)
    return _without_rows(index, kept, rows)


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
        ledger.note(_DUPLICATES, len(copies), encoded.names_of(copies[:FIRST_SHOWN]))
        return kept
    kept = kept.copy()
    kept[copies] = False
    index = encoded.index
    gone = index.starts_row[copies] & ~_rows_with_any(index, kept)[index.rows()[copies] - 1]
    details = (f"it is identical to {name}" for name in encoded.names_of(originals[gone]))
    _drop(encoded, ledger, copies[gone], "duplicate", details)
    return kept


def _drop_near_copies(
    encoded: Encoded, keys: RowKeys, kept: Flags, held: Flags, threshold: float, ledger: Ledger
) -> Flags:
    index = encoded.index
    firsts, is_kept = positions_of(index.starts_row), _rows_with_any(index, kept)
    # A validation source comes first, so that a copy is dropped from train and not from it.
    rows = np.concatenate([positions_of(is_kept & side) for side in (held[firsts], ~held[firsts])])
    sketches = keys.sketches.reshape(len(firsts), -1)
    copies, originals, shares = find_near_copies(sketches, rows, threshold)
    details = (
        f"it is a near copy ({share:.0%} alike) of {name}"
        for share, name in zip(shares, encoded.names_of(firsts[originals]), strict=True)
    )
    _drop(encoded, ledger, firsts[copies], "near_duplicate", details)
    return _without_rows(index, kept, copies)


def _count_windows(encoded: Encoded, kept: Flags, ledger: Ledger) -> None:
    samples, rows = encoded.windows[:, 0], encoded.index.rows()
    for account, own in zip(
        ledger.accounts, encoded.by_source(samples[kept[samples]]), strict=True
    ):
        # Splitting for history can make several samples of one window.
        windows = set(zip(rows[own].tolist(), encoded.windows_of(own)[:, 0].tolist(), strict=True))
        account.windows, account.rows_windowed = len(windows), len({row for row, _ in windows})


def _rows_with_any(index: Index, flags: Flags) -> Flags:
    """For each row, whether any of its samples has the flag."""
    rows = index.rows()
    has_any = np.zeros(rows[-1] + 1, np.bool_)
    has_any[rows[flags]] = True
    return has_any[1:]


def _without_rows(index: Index, kept: Flags, dropped: Positions) -> Flags:
    rows = index.rows()
    is_dropped = np.zeros(rows[-1] + 1, np.bool_)
    is_dropped[dropped + 1] = True
    return kept & ~is_dropped[rows]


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
