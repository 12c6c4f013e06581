"""Which rows judge their answers, and what becomes of such a row."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from tokenmill._base.chat import Chat, Completion, Kind, Message, Pair, Rated, Record
from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.values import as_flag, is_empty, quoted


def kind_of_rows(
    shape: Shape, rows: Sequence[Mapping[Any, Any]], free: list[str], named: dict[str, str]
) -> Kind:
    if "rejected" in shape.required:
        return "pairs"
    if "kto_tag" not in shape.optional:
        return "plain"
    if "kto_tag" in named:
        return "rated"
    for column in [*free, *filter(None, [named.get("label")])]:
        is_tag = fold(column) == "kto_tag"
        if is_tag or fold(column) == "label" or column == named.get("label"):
            values = (row.get(column) for row in rows)
            # Under the name `label`, 0 and 1 may as well be classes.
            count = sum(not is_empty(v) if is_tag else _is_true_or_false(v) for v in values)
            if 2 * count > len(rows):
                return "rated"
    return "plain"


def _is_true_or_false(value: object) -> bool:
    return isinstance(value, bool) or (isinstance(value, str) and fold(value) in ("true", "false"))


def as_context(messages: list[Message]) -> list[Message]:
    """Nobody judged the answers inside a prompt, so they are not trained."""
    return [structs.replace(m, train=False) if m.role == "assistant" else m for m in messages]


def with_feedback(record: Record, row: Row) -> Record:
    """The record of a row in a file of pairs or of rated answers."""
    side = record.chosen if isinstance(record, Pair) else record
    if isinstance(side, Chat) and side.has_images() and not row.schema.chosen_only:
        raise RowError(
            "images in preference data are not supported", "Remove the row, or use --chosen-only."
        )
    if isinstance(record, Pair):
        return record.chosen if row.schema.chosen_only else record
    assert isinstance(record, Chat | Completion)
    label = row.fields.get("kto_tag", row.fields.get("label"))
    if (is_good := as_flag(label)) is None:
        raise RowError(
            f"the answer's label is {quoted(label)}, not true or false",
            "Label every answer of this file, or ignore the labels: --column label=",
        )
    if isinstance(record, Chat):
        *prompt, answer = record.messages
        if answer.role != "assistant":
            raise RowError("the labelled chat does not end in an answer", "End it with one.")
        record = structs.replace(record, messages=[*as_context(prompt), answer])
    if not row.schema.chosen_only:
        return Rated(record, is_good)
    if not is_good:
        raise RowError("the answer is labelled bad", reason="labelled_bad")
    return record
