"""One block, read and rendered: all that can be done before an encoder is loaded."""

from dataclasses import dataclass

import numpy as np

from tokenmill._base.chat import Chat, Record
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import Numbers
from tokenmill._input import read
from tokenmill._input.shapes import Records, to_records
from tokenmill._labelling.labeller import Draft
from tokenmill._pipeline.encode.block_images import BlockImages, set_images_aside
from tokenmill._pipeline.encode.tasks import BlockTask
from tokenmill._pipeline.job import Worker


@dataclass(frozen=True, slots=True)
class BlockDraft:
    """Rows are those that could be parsed, counted from 0."""

    lines: Numbers
    line_count: int
    # By line, why it could not be parsed.
    unreadable: list[tuple[int, str]]
    records: dict[int, Record]
    refused: dict[int, RowError]
    concerns: list[tuple[Concern, int]]
    with_images: set[int]
    # Where rows have images, rendering needs tokens, so it is the images that are made ready.
    prepared: Draft | BlockImages


def draft_block(worker: Worker, task: BlockTask) -> BlockDraft:
    job, rows = worker.job, read(task.block)
    converted = to_records(rows.values, task.schema) if task.schema else Records()
    records = dict(zip(converted.positions, converted.records, strict=True))
    refused = {row: RowError(detail) for row, detail in converted.invalid} | converted.unwanted
    if job.excluded and not job.sources[task.source].is_validation:
        for row, place in job.excluded.matches(records).items():
            refused[row] = RowError(f"it overlaps the evaluation row {place}", reason="excluded")
            del records[row]
    with_images = {row: r for row, r in records.items() if type(r) is Chat and r.has_images()}
    return BlockDraft(
        lines=np.array(rows.lines, np.int64),
        line_count=rows.line_count,
        unreadable=rows.invalid,
        records=records,
        refused=refused,
        concerns=converted.concerns,
        with_images=set(with_images),
        prepared=(
            set_images_aside(worker, task, with_images.values())
            if with_images
            else worker.labeller(task.source).draft(records, job.route)
        ),
    )
