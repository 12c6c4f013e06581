"""Rows that are already tokens, such as a rollout's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill._base.chat import Tokenized
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import IGNORE, Flags
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.unsupported import MEDIA_FIELDS, check_supported
from tokenmill._input.shapes.values import as_list, has_items, quoted

_MASKS = ("loss_mask", "completion_mask", "assistant_masks", "response_mask", "action_mask")
MARKING_COLUMNS = ("labels", *_MASKS)


def _convert(row: Row) -> Tokenized:
    check_supported(row)
    ids = _numbers(row, "input_ids")
    if len(ids) and not 0 <= ids.min() <= ids.max() < 2**31:
        wrong = ids.min() if ids.min() < 0 else ids.max()
        raise RowError(f"{wrong} is not a token's id", "Correct the row.")
    _check_not_packed(row)
    is_real = np.ones(len(ids), np.bool_)
    if "attention_mask" in row.fields:
        is_real = _flags(row, "attention_mask", len(ids))
    trained = is_real if row.file_shape.trains_prompts else _trained(row, ids)
    return Tokenized("", ids[is_real].astype(np.uint32), trained[is_real])


def _trained(row: Row, ids: NDArray[np.int64]) -> Flags:
    if row.fields.keys().isdisjoint(("labels", "loss_mask")):
        raise RowError(
            "the row has tokens, but no labels or loss_mask to say which are trained",
            "Name its mask with --column loss_mask=NAME, or train every token with --train-on all.",
        )
    trained = np.ones(len(ids), np.bool_)
    if "loss_mask" in row.fields:
        trained = _flags(row, "loss_mask", len(ids))
    if "labels" in row.fields:
        labels = _numbers(row, "labels", len(ids))
        if len(wrong := np.flatnonzero((labels != IGNORE) & (labels != ids))):
            raise RowError(
                f"the label at position {wrong[0]:,} is neither {IGNORE} nor the id there",
                "Give labels that are not shifted: the trainer shifts them.",
            )
        trained &= labels != IGNORE
    return trained


def _numbers(row: Row, field: str, length: int | None = None) -> NDArray[np.int64]:
    what = quoted(row.file_shape.columns.get(field) or row.column_of(field))
    given: Any = row.fields[field]
    try:
        values = np.asarray(given if isinstance(given, np.ndarray) else as_list(given, what))
    except ValueError:
        values = np.array(None)
    with np.errstate(invalid="ignore"):
        numbers = values.astype(np.int64) if values.dtype.kind in "biuf" else None
    if numbers is None or values.ndim != 1 or not np.array_equal(numbers, values):
        raise RowError(f"{what} is not one list of whole numbers", "Give each sample its own row.")
    if length not in (None, len(numbers)):
        raise RowError(
            f"{what} has {len(numbers):,} values for {length:,} tokens",
            "Give one for each token, those of the prompt included.",
        )
    return numbers


def _flags(row: Row, field: str, length: int) -> Flags:
    numbers = _numbers(row, field, length)
    if length and not 0 <= numbers.min() <= numbers.max() <= 1:
        raise RowError(
            f"{quoted(row.column_of(field))} has values other than 0 and 1", "Use those."
        )
    return numbers.astype(np.bool_)


def _check_not_packed(row: Row) -> None:
    lengths, positions = row.fields.get("seq_lengths"), row.fields.get("position_ids")
    is_packed = has_items(lengths) and len(_numbers(row, "seq_lengths")) > 1
    if has_items(positions) and not is_packed:
        # Padding may have position 0 too, but only a sample goes on to position 1.
        numbers = _numbers(row, "position_ids")
        is_packed = int(np.count_nonzero((numbers[:-1] == 0) & (numbers[1:] == 1))) > 1
    if is_packed:
        raise RowError(
            "the row holds several packed samples, which would see each other",
            "Give each sample its own row.",
        )


def _fits(fields: dict[str, Any]) -> bool:
    try:
        return all(type(value) is int for value in as_list(fields["input_ids"], "")[:8])
    except RowError:
        return isinstance(fields["input_ids"], np.ndarray)


TOKENS = Shape(
    "tokens",
    _convert,
    {"input_ids": ("input_ids", "token_ids")},
    {
        "labels": ("labels",),
        "loss_mask": _MASKS,
        **{name: (name,) for name in ("attention_mask", "position_ids", "seq_lengths")},
        **MEDIA_FIELDS,
    },
    _fits,
)
