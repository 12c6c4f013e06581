"""Chooses the rows to hold out, so that related rows are on one side of the split."""

import numpy as np

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import UsageError
from tokenmill._base.layout import Hashes, Positions, positions_of
from tokenmill._base.tokens import Flags, Numbers
from tokenmill._config.recipe import Recipe
from tokenmill._input.shapes.values import quoted
from tokenmill._pipeline.accounting.ledger import FIRST_SHOWN, Ledger
from tokenmill._pipeline.plan.hashes import earlier_copies, equal_to_any, joined
from tokenmill._pipeline.plan.seeding import generator
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.row_keys import Prompts

# An opening may be a greeting if it leads to this many different requests, in this share of rows.
_FEWEST_AFTER_A_GREETING, _LEAST_SHARE_OF_A_GREETING = 10, 0.05
# If no group fits the split, the smallest is held out unless it has more than this share of rows.
_MOST_OF_ONE_GROUP = 0.25


def validation_column(recipe: Recipe) -> str | None:
    return None if recipe.validation_by in ("row", "prompt") else recipe.validation_by


def after_greetings(keys: Prompts) -> tuple[Hashes, Hashes]:
    """Return each row's prompt and the key of its answer, passing over a greeting or notice.

    That is an opening of many chats which is short or always has the same reply, and after which
    the user asks for many different things.
    """
    openings, sizes = np.unique(keys.first, return_counts=True)
    least = max(_FEWEST_AFTER_A_GREETING, _LEAST_SHARE_OF_A_GREETING * len(keys.first))
    is_greeted = np.zeros(len(keys.first), np.bool_)
    for opening in openings[sizes >= least]:
        own = keys.first == opening
        is_stock = keys.is_short[own].all() or len(np.unique(keys.first_answers[own])) == 1
        if is_stock and len(np.unique(keys.second[own])) >= _FEWEST_AFTER_A_GREETING:
            is_greeted |= own
    prompts = np.where(is_greeted, keys.second, keys.first)
    return prompts, np.where(is_greeted, keys.second_answers, keys.first_answers)


def groups_of_rows(
    encoded: Encoded, keys: Prompts, links: Hashes, recipe: Recipe, ledger: Ledger
) -> Hashes:
    """Label each row with its group. Rows that share an answer are always in one."""
    prompts, answers = after_greetings(keys)
    groups = prompts if recipe.validation_by == "prompt" else answers
    if column := validation_column(recipe):
        firsts = positions_of(encoded.index.starts_row)
        _judge_missing(encoded, firsts[keys.values == 0], column, ledger)
        groups = np.where(keys.values == 0, answers, keys.values)
        copies, originals = earlier_copies(answers, np.ones(len(answers), np.bool_))
        groups = joined(groups, groups[copies], groups[originals])
    # These rows share an answer although their openings differ.
    linked = equal_to_any(keys.openings, links.ravel())
    these = np.concatenate([links[:, 0], keys.openings[linked]])
    return joined(groups, these, np.concatenate([links[:, 1], groups[linked]]))


def _judge_missing(encoded: Encoded, missing: Positions, column: str, ledger: Ledger) -> None:
    if len(missing) == np.count_nonzero(encoded.index.starts_row):
        raise UsageError(
            f"--validation-by: no row that is kept has a value for {quoted(column)}",
            "Give row, prompt or a column's name. A value inside an object takes a dotted path, "
            "as in meta.id.",
        )
    if len(missing):
        message = (
            f"the row has no value for {quoted(column)}, so --validation-by groups it with no "
            "other row. If every row should have one, check the data."
        )
        first = encoded.names_of(missing[:FIRST_SHOWN])
        ledger.note(Concern("validation_value_missing", message), len(missing), first)


def hold_out(groups: list[Hashes], amount: float, seed: int, ledger: Ledger) -> Hashes:
    """Choose the groups to hold out. `groups` has the labels of each source's rows.

    `amount` is a count, or a fraction if under 1. Groups are ranked by their label alone, so that
    neither the order of the rows nor another source changes the choice.
    """
    salt, factor = generator(seed, "split").integers(1 << 63, size=2, dtype=np.uint64)
    sized = [np.unique(own, return_counts=True) for own in groups]
    asked = [int(amount) if amount >= 1 else max(1, round(amount * len(own))) for own in groups]
    too_large = [
        labels[sizes > max(count, _room_for_one(sizes))]
        for (labels, sizes), count in zip(sized, asked, strict=True)
    ]
    barred, chosen = np.concatenate(too_large), []
    for (labels, sizes), count, account in zip(sized, asked, ledger.accounts, strict=True):
        free = np.flatnonzero(~equal_to_any(labels, barred))
        order = free[np.argsort((labels[free] ^ salt) * (factor | np.uint64(1)))]
        taken = order[: np.searchsorted(np.cumsum(sizes[order]), count) + 1]
        chosen.append(labels[taken])
        if 2 * (held := int(sizes[taken].sum())) < min(count, sizes.sum()):
            message = (
                f"only {held:,} of the {count:,} rows asked for were held out of {account.name}, "
                "since its other rows are in groups too large for the split. Raise --validation, "
                "or give --validation-by something with more values."
            )
            ledger.note(Concern("validation_too_small", message, "build"))
    return np.concatenate(chosen)


def _room_for_one(sizes: Numbers) -> int:
    """A split that is smaller than every group takes one of the smallest."""
    fewest = int(sizes.min()) if len(sizes) else 0
    return fewest if fewest <= _MOST_OF_ONE_GROUP * sizes.sum() else 0


def warn_of_leaks(
    encoded: Encoded, keys: Prompts, trained: Flags, held: Flags, recipe: Recipe, ledger: Ledger
) -> None:
    """`trained` and `held` have one value for each row."""
    if recipe.validation_by == "prompt":
        return
    prompts, leaking = after_greetings(keys)[0], held.copy()
    leaking[leaking] = equal_to_any(prompts[leaking], prompts[trained])
    if not leaking.any():
        return
    keeps = "keeps each prompt on one side"
    if any(source.split == "validation" for source in recipe.sources):
        keeps += ", and drops the training rows that have a validation source's prompts"
    message = (
        f"held out ({np.count_nonzero(held):,} in all), but the same prompt is in train, so the "
        f"validation loss may be too low. --validation-by prompt {keeps}."
    )
    firsts, rows = positions_of(encoded.index.starts_row), positions_of(leaking)
    twin = np.argmax(trained & (prompts == prompts[rows[0]]))
    twin_name, *first = encoded.names_of(firsts[[twin, *rows[:FIRST_SHOWN]]])
    concern = Concern("validation_leak", message)
    ledger.note(concern, len(rows), first)
    ledger.examples[concern] = f"{first[0]} has the prompt of {twin_name}."
