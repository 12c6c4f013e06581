"""Parses one block's rows, converts them to records, and screens those."""

from dataclasses import dataclass, replace

import numpy as np

from tokenmill._base.chat import Record
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import Numbers
from tokenmill._config.reading import fold
from tokenmill._input import Rows, read
from tokenmill._input.shapes import Records, to_records
from tokenmill._labelling.images import chats_with_images
from tokenmill._labelling.tool_results import cut_tool_results
from tokenmill._output.kept_columns import kept_names
from tokenmill._pipeline.encode.block_images import BlockImages, set_images_aside
from tokenmill._pipeline.encode.content import Finding, find_faults
from tokenmill._pipeline.encode.tasks import BlockTask
from tokenmill._pipeline.job import Worker


@dataclass(frozen=True, slots=True)
class BlockRows:
    """A row's number is its position among the block's parsed rows."""

    parsed: Rows
    converted: Records
    # Each row's line in the block.
    lines: Numbers
    # By row: those to label, and those that are dropped already.
    records: dict[int, Record]
    refused: dict[int, RowError]
    faults: list[Finding]
    # By row, how many of its tool results were cut.
    results_cut: dict[int, int]
    with_images: set[int]
    images: BlockImages | None


def read_rows(worker: Worker, task: BlockTask) -> BlockRows:
    job, source = worker.job, worker.job.sources[task.source]
    parsed, converted = read(task.block), Records()
    if task.schema:
        labeller = worker.labeller(task.source)
        shape = replace(
            task.schema,
            kept_columns=tuple(map(fold, kept_names(job.keep_column).values())),
            adds_system_prompt=source.labelling.system is not None,
            trains_prompts=source.labelling.train_on == "all",
        )
        converted = to_records(
            parsed.values, shape, labeller.variables, template_words=labeller.words
        )
    records = dict(zip(converted.positions, converted.records, strict=True))
    refused = {row: RowError(detail) for row, detail in converted.invalid} | converted.unwanted
    if job.excluded and not source.is_validation:
        for row, place in job.excluded.matches(records).items():
            refused[row] = RowError(f"it overlaps the evaluation row {place}", reason="excluded")
            del records[row]
    faults = []
    if task.schema:
        faults = find_faults(
            records, parsed.values, converted.cut_off, task.schema, source, job.model
        )
    for concern, row, detail in faults:
        if concern.code in source.drop and row in records:
            refused[row] = RowError(detail, reason=concern.code)
            del records[row]
    results_cut = {}
    if most := source.labelling.max_tool_result:
        for row, record in records.items():
            records[row], results_cut[row] = cut_tool_results(record, most)
    with_images = chats_with_images(records)
    images = set_images_aside(worker, task, parsed, with_images) if with_images else None
    lines = np.array(parsed.lines, np.int64)
    return BlockRows(
        parsed, converted, lines, records, refused, faults, results_cut, set(with_images), images
    )
