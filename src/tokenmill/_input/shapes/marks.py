"""The marks by which data says what not to train, on a message, a content part or a tool call."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.columns import unused_column
from tokenmill._input.shapes.shape import Row
from tokenmill._input.shapes.unused import holds_text
from tokenmill._input.shapes.values import as_flag, as_list, as_object, is_empty, quoted, shell_word

_ALWAYS_READ = ("weight", "loss", "train")
# True means trained, except under torchtune's `masked`. --column KEY= ignores any of these.
_IGNORABLE = ("loss_mask", "step_loss_mask", "loss_scale", "training", "trainable", "masked")
MARK_KEYS = frozenset([*_ALWAYS_READ, *_IGNORABLE])
RANGE_KEYS = ("train_detail", "training_detail")
# The optional fields for a column that has one flag for each message.
MARK_FIELDS: dict[str, tuple[str, ...]] = {
    "loss_mask": ("message_loss_mask", *_IGNORABLE[:-1], "weights", *_ALWAYS_READ),
    "masked": ("masked",),
}

TRAINED_PROMPT = Concern(
    "trained_prompt",
    "a user, system or tool message is marked as trained, but only answers are trained. "
    "To train every message, use --train-on all.",
)


def mark_in(keys: Mapping[Any, Any], what: str, row: Row) -> bool | None:
    """Whether the keys say to train, or None if they have no mark. If they disagree, False wins."""
    if MARK_KEYS.isdisjoint(keys):
        return None
    marks = []
    for key in (*_ALWAYS_READ, *_IGNORABLE):
        if is_empty(keys.get(key)) or (key in _IGNORABLE and key in row.file_shape.ignored):
            continue
        if (flag := as_flag(keys[key])) is None:
            ignoring = f" To ignore it: --column {key}=" if key in _IGNORABLE else ""
            raise RowError(
                f'{what} has the "{key}" {quoted(keys[key])}',
                f"Text is either trained or not: write 1 or 0, true or false.{ignoring}",
            )
        marks.append(flag != (key == "masked"))
    return all(marks) if marks else None


def untrained_ranges(detail: object, length: int, what: str) -> list[tuple[int, int]]:
    """Read Axolotl's ranges, which include their end. Text outside all of them is untrained."""
    where = f'"train_detail" of {what}'
    given = []
    for item in as_list(detail, where):
        span = as_object(item, where)
        start, last, flag = span.get("begin_offset"), span.get("end_offset"), span.get("train")
        if not (type(start) is type(last) is int and 0 <= start <= last <= length):
            raise RowError(
                f"{where} has a range that is not within its {length:,} characters",
                'Give each a "begin_offset" and an "end_offset", the last character\'s index.',
            )
        if as_flag(flag) is None:
            raise RowError(f'{where} has the "train" {quoted(flag)}', "Write true or false.")
        given.append((start, min(last + 1, length), as_flag(flag)))
    untrained = [(start, end) for start, end, is_trained in given if not is_trained]
    covered = 0
    for start, end, _ in sorted(given):
        untrained.append((covered, start))
        covered = max(covered, end)
    merged: list[tuple[int, int]] = []
    for start, end in sorted([*untrained, (covered, length)]):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif start < end:
            merged.append((start, end))
    return merged


def with_swift_marks(messages: Sequence[Any]) -> list[Any] | None:
    """Rewrite ms-swift's marks as ours, or return None if there are none."""
    if not any(isinstance(m, dict) and not MARK_KEYS.isdisjoint(m) for m in messages):
        return None
    rewritten: list[Any] = []
    for are_calls, run in groupby(messages, _is_call):
        items = list(run)
        if not are_calls:
            rewritten += map(_with_marked_parts, items)
            continue
        # Calls in a row are one turn, and the first mark among them holds for those with none.
        marks = ({k: m[k] for k in MARK_KEYS & m.keys() if not is_empty(m[k])} for m in items)
        own = list(marks)
        first = next(filter(None, own), {})
        rewritten += (call | (mark or first) for call, mark in zip(items, own, strict=True))
    return rewritten


def _is_call(message: object) -> bool:
    role = message.get("role") or message.get("from") if isinstance(message, dict) else None
    return role in ("tool_call", "function_call")


def _with_marked_parts(message: Any) -> Any:
    """A list of texts may come with a list of marks, one for each."""
    if not isinstance(message, dict) or not isinstance(texts := message.get("content"), list):
        return message
    keys = [key for key in ("loss", "loss_scale") if isinstance(message.get(key), list)]
    if not keys or any(len(message[key]) != len(texts) for key in keys):
        return message
    parts = [
        {"type": "text", "text": text, **{key: message[key][at] for key in keys}}
        for at, text in enumerate(texts)
    ]
    return {key: value for key, value in message.items() if key not in keys} | {"content": parts}


def with_row_marks(messages: Any, row: Row) -> Any:
    """The messages as they were saved, with the flags of the row's list copied onto them."""
    for field in MARK_FIELDS:
        if (value := row.fields.get(field)) is None:
            continue
        column = row.column_of(field)
        if not (value.startswith("[") if isinstance(value, str) else hasattr(value, "__len__")):
            # A single value under such a name, like `weight: 0.5`, is not about messages.
            if holds_text(column, value) and fold(column) not in row.file_shape.kept_columns:
                row.warn(unused_column(column))
            continue
        flags, items = as_list(value, quoted(column)), as_list(messages, "the messages")
        if len(flags) != len(items) or any(as_flag(flag) is None for flag in flags):
            raise RowError(
                f"{quoted(column)} is not one flag for each of the {len(items):,} messages",
                f"Write 1 or 0 for each, or ignore it: --column {shell_word(f'{column}=')}",
            )
        messages = []
        for item, flag in zip(items, flags, strict=True):
            message = as_object(item, "a message")
            is_trained = as_flag(flag) != (field == "masked")
            keeps_own = is_trained and not is_empty(message.get("train"))
            messages.append(message if keeps_own else {**message, "train": is_trained})
    return messages
