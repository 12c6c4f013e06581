"""Writes and reads an output's `parts/`: which part of its chat each token of each row is."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from tokenmill._base.errors import check_format_version
from tokenmill._base.layout import distinct
from tokenmill._base.tokens import PARTS, WHY_UNTRAINED, Marks, Numbers, offsets_of
from tokenmill._output.formats.read_back import mapped, numbers_of
from tokenmill._output.formats.tables import arrow_array

FORMAT_VERSION = 1


class PartRuns(NamedTuple):
    """Runs of tokens with one mark. None crosses the end of a sample."""

    marks: Marks
    lengths: Numbers
    # Each run is in one of the batch's segments, and each row has this many runs.
    segments: Numbers
    per_row: Numbers

    @staticmethod
    def of(marks: Marks, offsets: Numbers, row_segments: Numbers) -> "PartRuns":
        changes = np.flatnonzero(marks[1:] != marks[:-1]) + 1
        bounds = distinct(np.concatenate([changes, offsets]))
        segments = np.searchsorted(offsets, bounds[:-1], side="right") - 1
        per_row = np.diff(np.searchsorted(bounds, offsets[row_segments]))
        return PartRuns(marks[bounds[:-1]], np.diff(bounds), segments, per_row)


def write_parts(file: BinaryIO, batches: Sequence[PartRuns]) -> None:
    marks, lengths, _, per_row = map(np.concatenate, zip(*batches, strict=True))
    offsets = arrow_array(offsets_of(per_row).astype(np.int32))
    columns = [
        pa.ListArray.from_arrays(offsets, arrow_array(values))
        for values in (marks, lengths.astype(np.int32))
    ]
    metadata = {"format_version": str(FORMAT_VERSION), "parts": json.dumps(PARTS)}
    metadata["why_untrained"] = json.dumps(WHY_UNTRAINED)
    batch = pa.RecordBatch.from_arrays(columns, ["marks", "lengths"], metadata=metadata)
    with pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)


def read_parts(file: Path, row: int) -> Marks | None:
    """Return the mark of each token of one row. The outputs of version 0.1.0 have none."""
    if not file.is_file():
        return None
    reader = pa.ipc.open_file(mapped(file))
    check_format_version(file, int(reader.schema.metadata[b"format_version"]), FORMAT_VERSION)
    marks, lengths = (numbers_of(column[row].values) for column in reader.get_batch(0).columns)
    return np.repeat(marks, lengths)
