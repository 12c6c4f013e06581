"""Liger's token layout: each line between the tokenizer's own BOS and EOS, cut and padded."""

from dataclasses import dataclass

import numpy as np

from tokenmill._base.errors import UsageError
from tokenmill._base.tokens import Ids, Numbers, ranges
from tokenmill._input import Rows
from tokenmill._output.batch import Column
from tokenmill.compat._support.blocks import BareEncoder


@dataclass(frozen=True, slots=True)
class LineLayout:
    max_length: int
    prefix: tuple[int, ...]
    suffix: tuple[int, ...]
    pad_id: int
    padding_side: str
    truncation_side: str

    def __post_init__(self) -> None:
        least = len(self.prefix) + len(self.suffix) + 1
        if type(self.max_length) is not int or self.max_length < least:
            raise UsageError(
                f"max_length cannot be {self.max_length!r}",
                f"With this tokenizer, it must be a whole number of at least {least}.",
            )

    def encode(self, encoder: BareEncoder, rows: Rows) -> tuple[Ids, Numbers]:
        """The lines' ids end to end, cut to fit but not yet padded, and their lengths."""
        ids, offsets = encoder.ids(rows.values)  # type: ignore[arg-type]
        lengths = np.diff(offsets)
        kept = np.minimum(lengths, self.max_length - len(self.prefix) - len(self.suffix))
        starts = offsets[1:] - kept if self.truncation_side == "left" else offsets[:-1]
        return ids[ranges(starts, kept)], kept

    def columns(self, ids: Ids, lengths: Numbers) -> dict[str, Column]:
        width, framed = self.max_length, lengths + len(self.prefix) + len(self.suffix)
        offsets = np.arange(len(lengths) + 1) * width
        starts = offsets[1:] - framed if self.padding_side == "left" else offsets[:-1]
        input_ids = np.full(offsets[-1], self.pad_id, np.int32)
        input_ids[ranges(starts + len(self.prefix), lengths)] = ids
        for place, id_ in enumerate(self.prefix):
            input_ids[starts + place] = id_
        for place, id_ in enumerate(self.suffix, len(self.prefix)):
            input_ids[starts + lengths + place] = id_
        mask = np.zeros(offsets[-1], np.int8)
        mask[ranges(starts, framed)] = 1
        return {"input_ids": Column(input_ids, offsets), "attention_mask": Column(mask, offsets)}
