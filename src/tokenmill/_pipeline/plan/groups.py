"""Keeps the rows of one prompt, or of one value of a column, on one side of the split."""

import numpy as np

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import UsageError
from tokenmill._base.layout import Hashes, Positions, positions_of
from tokenmill._base.tokens import Flags
from tokenmill._config.recipe import Recipe
from tokenmill._input.shapes.values import quoted
from tokenmill._pipeline.accounting.ledger import FIRST_SHOWN, Ledger
from tokenmill._pipeline.plan.hashes import equal_to_any
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.row_keys import RowKeys


def validation_column(recipe: Recipe) -> str | None:
    return None if recipe.validation_by in ("row", "prompt") else recipe.validation_by


def groups_of_samples(
    encoded: Encoded, keys: RowKeys, row_content: Hashes, recipe: Recipe, ledger: Ledger
) -> Hashes:
    """A row with no prompt, or no value, is grouped only with the rows that are identical to it."""
    of_rows = keys.prompts
    if column := validation_column(recipe):
        of_rows = keys.values
        _judge_missing(
            encoded, positions_of(encoded.index.starts_row)[of_rows == 0], column, ledger
        )
    groups = of_rows[encoded.index.rows() - 1]
    np.copyto(groups, row_content, where=groups == 0)
    return groups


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


def warn_of_leaks(
    encoded: Encoded, prompts: Hashes, trained: Flags, held: Flags, recipe: Recipe, ledger: Ledger
) -> None:
    """`prompts`, `trained` and `held` have one value for each row."""
    leaking = held & (prompts != 0)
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
