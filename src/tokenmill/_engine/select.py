"""Which examples are used, and in which split."""

import numpy as np

from tokenmill._concerns import Concern
from tokenmill._engine.collect import Encoded
from tokenmill._engine.ledger import FIRST_SHOWN, Ledger
from tokenmill._errors import TokenmillError
from tokenmill._planning.duplicates import earlier_copies
from tokenmill._planning.split import hold_out, same_rows
from tokenmill._recipe import Recipe
from tokenmill._tokens import Flags, Numbers

_DUPLICATES = Concern(
    "duplicates", "identical to an earlier one. --dedupe keeps only the first.", "sample"
)


def select(encoded: Encoded, recipe: Recipe, ledger: Ledger) -> dict[str, Numbers]:
    """Each split's examples, in the order of the input, before any is repeated."""
    index = encoded.index
    is_own = np.array([source.split == "validation" for source in recipe.sources])[index.source]
    kept = np.ones(len(index), np.bool_)
    if is_own.any():
        kept = is_own | ~same_rows(index, is_own)
        leaked = np.flatnonzero(~kept & index.starts_row)
        details = ["it is identical to a row of the validation set"] * len(leaked)
        _drop(encoded, ledger, leaked, "in_validation", details)
    kept = _handle_duplicates(encoded, ledger, kept, recipe.dedupe)

    firsts = _first_kept_of_rows(encoded, kept)
    shortened = np.bincount(index.source[firsts], index.shortened[firsts], len(recipe.sources))
    for account, count in zip(ledger.accounts, shortened, strict=True):
        account.rows_shortened = int(count)

    held = is_own
    if recipe.validation:
        firsts = firsts[~is_own[firsts]]
        by_source = np.split(firsts, np.flatnonzero(np.diff(index.source[firsts])) + 1)
        chosen = [
            hold_out(index.row_content[rows], recipe.validation, recipe.seed) for rows in by_source
        ]
        held = is_own | same_rows(index, np.isin(index.row_content, np.concatenate(chosen)))
    if not (kept & ~held).any():
        raise TokenmillError(
            "nothing is left to train: every row is in the validation split",
            "Hold out fewer rows, or add a source to train on.",
        )
    splits = {"train": np.flatnonzero(kept & ~held), "validation": np.flatnonzero(kept & held)}
    return {name: examples for name, examples in splits.items() if len(examples)}


def _handle_duplicates(encoded: Encoded, ledger: Ledger, kept: Flags, dedupe: bool) -> Flags:
    index = encoded.index
    candidates = np.flatnonzero(kept)
    copies, originals = (candidates[at] for at in earlier_copies(index.content[candidates]))
    if not len(copies):
        return kept
    counts = np.bincount(index.source[copies], minlength=len(ledger.accounts))
    for account, count in zip(ledger.accounts, counts.tolist(), strict=True):
        account.duplicates = count
    if not dedupe:
        first = (f"{file}:{line}" for file, line in encoded.places_of(copies[:FIRST_SHOWN]))
        ledger.note(_DUPLICATES, len(copies), first)
        return kept
    kept = kept.copy()
    kept[copies] = False
    rows = index.rows()
    has_examples = np.bincount(rows[kept], minlength=rows[-1] + 1) > 0
    gone = index.starts_row[copies] & ~has_examples[rows[copies]]
    details = [
        f"it is identical to {file}:{line}" for file, line in encoded.places_of(originals[gone])
    ]
    _drop(encoded, ledger, copies[gone], "duplicate", details)
    return kept


def _first_kept_of_rows(encoded: Encoded, kept: Flags) -> Numbers:
    examples = np.flatnonzero(kept)
    return examples.compress(np.diff(encoded.index.rows()[examples], prepend=-1) != 0)


def _drop(
    encoded: Encoded, ledger: Ledger, examples: Numbers, reason: str, details: list[str]
) -> None:
    sources = encoded.index.source[examples].tolist()
    for source, (file, line), detail in zip(
        sources, encoded.places_of(examples), details, strict=True
    ):
        ledger.drop(source, file, line, reason, detail)
