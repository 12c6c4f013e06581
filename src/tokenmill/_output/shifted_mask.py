"""Megatron-Bridge's `loss_mask` and `seq_start_id`, and the way back to labels and lengths.

Its mask is shifted and its ids are not: `loss_mask[i]` says whether token i + 1 is trained.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tokenmill._base.tokens import IGNORE
from tokenmill._output.batch import Batch, Column

SHIFTED_COLUMNS = ("input_ids", "loss_mask", "seq_start_id")


def loss_mask(batch: Batch) -> Column:
    tokens = batch.segments
    mask = np.roll(tokens.trained, -1).view(np.int8)
    mask[tokens.offsets[1:] - 1] = 0
    return Column(mask, tokens.offsets[batch.row_segments])


def sample_starts(batch: Batch) -> Column:
    offsets, firsts = batch.segments.offsets, batch.row_segments
    starts = offsets[:-1] - np.repeat(offsets[firsts[:-1]], np.diff(firsts))
    return Column(starts.astype(np.int32), firsts)


def unshifted(ids: Column, mask: Column, starts: Column) -> dict[str, Column]:
    """The same rows as `input_ids`, `labels` and `seq_lengths`."""
    firsts = starts.values + np.repeat(ids.offsets[:-1], np.diff(starts.offsets))
    lengths = np.diff(firsts, append=len(ids.values))
    begins_each_row = np.isin(ids.offsets[:-1], firsts).all()
    if not (np.array_equal(ids.offsets, mask.offsets) and begins_each_row and (lengths > 0).all()):
        raise ValueError("loss_mask or seq_start_id does not fit input_ids")
    labels = np.where(np.roll(mask.values, 1), ids.values, IGNORE)
    labels[firsts] = IGNORE
    return {
        "input_ids": ids,
        "labels": Column(labels, ids.offsets),
        "seq_lengths": Column(lengths, starts.offsets),
    }


def unshifted_row(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """`unshifted`, for one row. A row of any other trainer is returned as it is."""
    if not all(name in row for name in SHIFTED_COLUMNS):
        return row
    given = (np.asarray(row[name], np.int64) for name in SHIFTED_COLUMNS)
    columns = unshifted(*(Column(values, np.array([0, len(values)])) for values in given))
    return {name: column.values for name, column in columns.items()}
