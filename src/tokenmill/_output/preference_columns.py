"""The columns of preference data.

A side is a prompt and one answer. A pair has two sides, chosen and rejected. A rated row has one.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill._base.tokens import IGNORE, Tokens, offsets_of
from tokenmill._output.batch import Cells, Column, OutputRows

SIDES = ("chosen", "rejected")


def _side(batch: OutputRows, name: str) -> Tokens:
    sides = batch.segments.sides()
    if name not in SIDES:
        return sides
    return sides.take(np.arange(SIDES.index(name), len(sides), 2))


def answer_ids(side: str) -> Callable[[OutputRows], Column]:
    def column(batch: OutputRows) -> Column:
        tokens = _side(batch, side)
        ids = tokens.ids[tokens.trained]
        return Column(ids.view(np.int32), offsets_of(tokens.trained_counts()))

    return column


def prompt_ids(side: str) -> Callable[[OutputRows], Column]:
    def column(batch: OutputRows) -> Column:
        tokens = _side(batch, side)
        lengths = tokens.lengths - tokens.trained_counts()
        return Column(tokens.ids[~tokens.trained].view(np.int32), offsets_of(lengths))

    return column


def of_side(
    side: str, make: Callable[[OutputRows], Column | Cells]
) -> Callable[[OutputRows], Column | Cells]:
    """Makes an ordinary column, such as `labels`, from one side of each pair."""
    return lambda batch: make(OutputRows(_side(batch, side), batch.is_padding, batch.row_segments))


def is_good(batch: OutputRows) -> Cells:
    return Cells([extras.is_good for extras in batch.extras], "bool")


def margins(batch: OutputRows) -> Cells:
    """A margin of 0 gives the same loss as none."""
    return Cells([extras.margin or 0.0 for extras in batch.extras], "float64")


def nothing(batch: OutputRows) -> Cells:
    return Cells([None] * (len(batch.row_segments) - 1), "null")


def holds_preferences(names: Mapping[str, Any] | list[str]) -> bool:
    return any(name in names for name in ("prompt_ids", "chosen_ids", "chosen_input_ids"))


def sides_of(row: Mapping[str, Any]) -> dict[str, tuple[NDArray[np.integer], NDArray[np.integer]]]:
    """Return the ids and labels of each side of an output row, as chosen, rejected, good or bad."""
    if "chosen_input_ids" in row:
        return {side: (row[f"{side}_input_ids"], row[f"{side}_labels"]) for side in SIDES}
    if "label" in row:
        answers = {"good" if row["label"] else "bad": row["completion_ids"]}
    else:
        answers = {side: row[f"{side}_ids"] for side in SIDES}
    if "prompt_ids" in row:
        prompt = row["prompt_ids"]
    else:
        # A reward model's sequences are whole, so their prompt is what they both begin with.
        chosen, rejected = map(np.asarray, answers.values())
        both = min(len(chosen), len(rejected))
        prompt = chosen[: np.append(chosen[:both] != rejected[:both], True).argmax()]
        answers = {side: ids[len(prompt) :] for side, ids in answers.items()}
    return {
        name: (np.append(prompt, ids), np.append(np.full(len(prompt), IGNORE), ids))
        for name, ids in answers.items()
    }
