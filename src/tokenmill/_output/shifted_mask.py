"""Megatron-Bridge's `loss_mask` and `seq_start_id`, and the way back to labels and lengths.

Its mask is shifted and its ids are not: `loss_mask[i]` says whether token i + 1 is trained.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tokenmill._base.tokens import IGNORE
from tokenmill._output.batch import Column, OutputRows


def loss_mask(batch: OutputRows) -> Column:
    tokens = batch.segments
    mask = np.roll(tokens.trained, -1).view(np.int8)
    mask[tokens.offsets[1:] - 1] = 0
    return Column(mask, tokens.offsets[batch.row_segments])


def sample_starts(batch: OutputRows) -> Column:
    offsets, firsts = batch.segments.offsets, batch.row_segments
    starts = offsets[:-1] - np.repeat(offsets[firsts[:-1]], np.diff(firsts))
    return Column(starts.astype(np.int32), firsts)


def unshifted_row(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the row as `input_ids`, `labels` and `seq_lengths`.

    Another trainer's is left as it is.
    """
    if "loss_mask" not in row or "seq_start_id" not in row:
        return row
    ids, mask, starts = (
        np.asarray(row[name], np.int64) for name in ("input_ids", "loss_mask", "seq_start_id")
    )
    labels = np.where(np.roll(mask, 1), ids, IGNORE)
    labels[starts] = IGNORE
    return {"input_ids": ids, "labels": labels, "seq_lengths": np.diff(starts, append=len(ids))}
