"""Rows with no template, as texts with trained spans. BOS and EOS are added later, as ids."""

import re
from collections.abc import Mapping

import numpy as np

from tokenmill._base.chat import Completion, Text
from tokenmill._base.texts import Texts


def render_plain(
    records: Mapping[int, Text | Completion], eos: str, control: re.Pattern[str], train_all: bool
) -> Texts:
    """A text that ends in `eos` loses it here, so that the sample ends in one EOS and not two."""
    texts, starts = [], []
    for record in records.values():
        if isinstance(record, Text):
            texts.append(record.text.removesuffix(eos))
            starts.append(0)
        else:
            texts.append(record.prompt + record.completion.removesuffix(eos))
            starts.append(0 if train_all else len(record.prompt))
    return Texts(
        texts=texts,
        rows=np.fromiter(records, np.int64, len(records)),
        spans=np.column_stack([np.arange(len(texts)), starts, list(map(len, texts))]),
        marker_counts=np.zeros(len(texts), np.int64),
        find_control_text=lambda number: [
            token.span() for token in control.finditer(texts[number])
        ],
    )
