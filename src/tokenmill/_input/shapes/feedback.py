"""Preference data: tells pairs and rated answers from plain rows, and applies --chosen-only."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from tokenmill._base.chat import Chat, Completion, Kind, Message, Pair, Rated, Record
from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.columns import columns_named
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.values import as_flag, is_empty, quoted, shell_word


def kind_of_rows(
    shape: Shape,
    rows: Sequence[Mapping[Any, Any]],
    free: list[str],
    named: dict[str, str],
    chosen_only: bool,
) -> Kind:
    """Tell whether a file's first rows are plain, pairs, or answers rated good or bad."""
    if "rejected" in shape.required:
        return "pairs"
    if "rejected" in shape.optional and (
        "rejected" in named or columns_named(shape.optional["rejected"], free)
    ):
        return "pairs"
    if "kto_tag" not in shape.optional:
        return "plain"
    if "kto_tag" in named:
        return "rated"
    for column in [*free, *filter(None, [named.get("label")])]:
        is_tag = fold(column) == "kto_tag"
        if is_tag or fold(column) == "label" or column == named.get("label"):
            values = (row.get(column) for row in rows)
            count = sum(not is_empty(v) if is_tag else _is_rating(v, chosen_only) for v in values)
            if 2 * count > len(rows):
                return "rated"
    return "plain"


def _is_rating(value: object, chosen_only: bool) -> bool:
    """A `label` of 0 or 1 could be a class, so it is a rating only under --chosen-only."""
    if chosen_only:
        return as_flag(value) is not None
    return isinstance(value, bool) or (isinstance(value, str) and fold(value) in ("true", "false"))


def as_context(messages: list[Message]) -> list[Message]:
    """Mark the answers as untrained. A preference is about the last answer, not earlier ones."""
    return [structs.replace(m, train=False) if m.role == "assistant" else m for m in messages]


def shared_turns(chosen: list[Message], rejected: list[Message], row: Row) -> int:
    """Count the messages that both sides start with. The rest of each side is its answer."""
    if chosen[:-1] == rejected[:-1]:
        return len(chosen) - 1
    if not row.file_shape.chosen_only:
        raise RowError(
            "the chosen and rejected sides differ before their last message",
            "Only final answers can be compared: end both sides at the first answer that differs, "
            "or train on the chosen side alone with --chosen-only.",
        )
    shared = next(
        (n for n, (a, b) in enumerate(zip(chosen, rejected, strict=False)) if a != b),
        min(len(chosen), len(rejected)),
    )
    # Training starts at an answer, and has at least the last one.
    answers = [n for n, message in enumerate(chosen) if message.role == "assistant"]
    return next((n for n in answers if n >= shared), answers[-1])


def with_feedback(record: Record, row: Row) -> Record:
    """Finish a record of preference data: attach its rating, or keep only what was preferred."""
    if isinstance(record, Pair):
        return record.chosen if row.file_shape.chosen_only else record
    if row.file_shape.holds == "pairs":
        raise RowError("the row has no rejected answer", "Add one, or remove the row.")
    assert isinstance(record, Chat | Completion)
    label = row.fields.get("kto_tag", row.fields.get("label"))
    if (is_good := as_flag(label)) is None:
        field = "kto_tag" if "kto_tag" in row.fields else "label"
        column = row.column_of(field)
        raise RowError(
            f"the answer's label is {quoted(label)}, not true or false",
            "Label every answer of this file, or ignore the labels: "
            f"--column {shell_word(f'{column}=')}",
        )
    if isinstance(record, Chat):
        *prompt, answer = record.messages
        if answer.role != "assistant":
            raise RowError("the labelled chat does not end in an answer", "End it with one.")
        record = structs.replace(record, messages=[*as_context(prompt), answer])
    if not row.file_shape.chosen_only:
        if isinstance(record, Chat) and record.has_images():
            raise RowError(
                "images are supported in pairs, but not with answers labelled good or bad",
                "Remove the row, or use --chosen-only.",
            )
        return Rated(record, is_good)
    return record


def is_labelled_bad(row: Row) -> bool:
    """Tell whether --chosen-only leaves out this row of rated data."""
    label = row.fields.get("kto_tag", row.fields.get("label"))
    return row.file_shape.chosen_only and not as_flag(label)
