"""Decides which samples are used, and in which split."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from tokenmill._base.errors import TokenmillError
from tokenmill._base.layout import Hashes, Index, Positions, positions_of
from tokenmill._base.tokens import Flags
from tokenmill._config.recipe import Recipe, holds_rows_out
from tokenmill._pipeline.accounting.ledger import Ledger
from tokenmill._pipeline.plan.groups import groups_of_rows, hold_out, warn_of_leaks
from tokenmill._pipeline.plan.hashes import earlier_copies, equal_to_any
from tokenmill._pipeline.plan.near_copies import find_near_copies
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.row_keys import Sketches
from tokenmill._pipeline.storage.summary import Keys


def select(
    encoded: Encoded, keys: Keys, links: Hashes, recipe: Recipe, ledger: Ledger
) -> dict[str, Positions]:
    """Return each split's samples, in the order of the input, before any is repeated."""
    index, selection = encoded.index, _Selection(encoded, ledger)
    sources = encoded.sources_of(selection.firsts)
    # `held` and `groups` have a value for each row.
    held = np.array([source.split == "validation" for source in recipe.sources])[sources]
    groups = np.empty(0, np.uint64)
    if holds_rows_out(recipe):
        groups = groups_of_rows(encoded, keys.prompts, links, recipe, ledger)
    if held.any():
        shared = "an answer" if recipe.validation_by == "row" else f"its {recipe.validation_by}"
        related = positions_of(~held & equal_to_any(groups, groups[held]))
        details = repeat(f"it shares {shared} with a row of the validation set")
        selection.drop_rows(related, "in_validation", details)
    # An identical row is a `duplicate` under --dedupe. Otherwise it is a near copy like any other,
    # and must be gone before duplicates are counted.
    if recipe.dedupe:
        selection.count_duplicates(keys.samples, drops=True)
    if recipe.near_dedupe:
        selection.drop_near_copies(keys.sketches, held, recipe.near_threshold)
    if not recipe.dedupe:
        selection.count_duplicates(keys.samples, drops=False)
    kept, is_kept = selection.kept, _rows_with_any(index, selection.kept)

    shortened = np.bincount(
        sources, index.shortened[selection.firsts] & is_kept, len(recipe.sources)
    )
    for account, count in zip(ledger.accounts, shortened.tolist(), strict=True):
        account.counts["rows_shortened"] = int(count)
    if len(encoded.windows):
        _count_windows(encoded, kept, ledger)

    if recipe.validation:
        free = is_kept & ~held
        of_sources = [groups[free & (sources == number)] for number in range(len(recipe.sources))]
        held |= equal_to_any(groups, hold_out(of_sources, recipe.validation, recipe.seed, ledger))
    if is_kept.any() and not (is_kept & ~held).any():
        raise TokenmillError(
            "nothing is left to train: every row is in the validation split",
            "Hold out fewer rows, give --validation-by something with more values, or add a "
            "source to train on.",
        )
    if (is_kept & held).any():
        warn_of_leaks(encoded, keys.prompts, is_kept & ~held, is_kept & held, recipe, ledger)
    is_held = held[index.rows() - 1]
    splits = {"train": kept & ~is_held, "validation": kept & is_held}
    return {name: positions_of(flags) for name, flags in splits.items() if flags.any()}


class _Selection:
    """The samples that are still kept. Whatever it drops, it enters in the ledger."""

    def __init__(self, encoded: Encoded, ledger: Ledger) -> None:
        self._encoded, self._ledger = encoded, ledger
        self.kept = np.ones(len(encoded.index), np.bool_)
        # This is each row's first sample.
        self.firsts = positions_of(encoded.index.starts_row)

    def drop_rows(self, rows: Positions, reason: str, details: Iterable[str]) -> None:
        is_dropped = np.zeros(len(self.firsts) + 1, np.bool_)
        is_dropped[rows + 1] = True
        self._drop_samples(positions_of(is_dropped[self._encoded.index.rows()] & self.kept), reason)
        self._list(self.firsts[rows], reason, details)

    def count_duplicates(self, hashes: Hashes, *, drops: bool) -> None:
        encoded, index = self._encoded, self._encoded.index
        copies, originals = earlier_copies(hashes, self.kept)
        for account, own in zip(self._ledger.accounts, encoded.by_source(copies), strict=True):
            account.counts["duplicates"] = len(own)
        if drops and len(copies):
            self._drop_samples(copies, "duplicate")
            is_kept = _rows_with_any(index, self.kept)[index.rows()[copies] - 1]
            gone = index.starts_row[copies] & ~is_kept
            details = (f"it is identical to {name}" for name in encoded.names_of(originals[gone]))
            self._list(copies[gone], "duplicate", details)

    def drop_near_copies(self, sketches: Sketches, held: Flags, threshold: float) -> None:
        encoded, firsts = self._encoded, self.firsts
        rows = positions_of(_rows_with_any(encoded.index, self.kept))
        # The first of two copies stays. So a validation source comes first, and a chat comes
        # before its own opening.
        answers = np.add.reduceat(encoded.index.answers, firsts, dtype=np.int32)
        rows = rows[np.lexsort((-answers[rows], ~held[rows]))]
        copies, originals, shares = find_near_copies(
            sketches.reshape(len(firsts), -1), rows, threshold
        )
        details = (
            f"it is a near copy ({share:.0%} alike) of {name}"
            for share, name in zip(shares, encoded.names_of(firsts[originals]), strict=True)
        )
        self.drop_rows(copies, "near_duplicate", details)

    def _drop_samples(self, samples: Positions, reason: str) -> None:
        self.kept[samples] = False
        self._ledger.untrain(self._encoded, samples, reason)

    def _list(self, samples: Positions, reason: str, details: Iterable[str]) -> None:
        remaining = iter(details)
        for source, own in enumerate(self._encoded.by_source(samples)):
            for file, line in self._encoded.places_of(own):
                self._ledger.drop(source, file, line, reason, next(remaining))


def _count_windows(encoded: Encoded, kept: Flags, ledger: Ledger) -> None:
    samples, rows = encoded.windows[:, 0], encoded.index.rows()
    of_sources = encoded.by_source(samples[kept[samples]])
    for account, own in zip(ledger.accounts, of_sources, strict=True):
        # Splitting for history can make several samples of one window.
        windows = set(zip(rows[own].tolist(), encoded.windows_of(own)[:, 0].tolist(), strict=True))
        account.counts["windows"] = len(windows)
        account.counts["rows_windowed"] = len({row for row, _ in windows})


def _rows_with_any(index: Index, flags: Flags) -> Flags:
    """Tell for each row whether any of its samples has the flag."""
    rows = index.rows()
    has_any = np.zeros(rows[-1] + 1, np.bool_)
    has_any[rows[flags]] = True
    return has_any[1:]
