"""What the report should say about a block's kept rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from tokenmill._base.concerns import Concern
from tokenmill._base.tokens import Numbers
from tokenmill._base.wording import valid_text
from tokenmill._labelling.rendered import concern_of, example
from tokenmill._labelling.samples import Samples
from tokenmill._pipeline.encode.rows import BlockRows


class BlockNotes(NamedTuple):
    # Each concern's lines. A line is repeated for each of its answers that has the concern.
    concerns: list[tuple[Concern, Numbers]]
    examples: dict[Concern, tuple[int, str]]
    remedy_tokens: dict[Concern, int]


def collect_notes(
    rows: BlockRows, kept: Samples, of_columns: Iterable[tuple[Concern, int]]
) -> BlockNotes:
    """Gathers the concerns of every step. `of_columns` has those of --keep-column, with rows."""
    line_of = dict(zip(kept.rows.tolist(), rows.lines[kept.rows].tolist(), strict=True))
    lines: dict[Concern, list[int]] = defaultdict(list)
    # The reader's concerns are about lines of the file, which need not have given a row.
    for concern, line in rows.parsed.concerns:
        lines[concern].append(line)
    for concern, row in chain(rows.converted.concerns, of_columns):
        if row in line_of:
            lines[concern].append(line_of[row])

    examples: dict[Concern, tuple[int, str]] = {}
    for concern, row, detail in rows.faults:
        if row in line_of:
            lines[concern].append(line_of[row])
            examples.setdefault(concern, (line_of[row], f"{detail}."))

    costs: Counter[Concern] = Counter()
    for row, note in sorted(kept.notes):
        if row in line_of:
            concern = concern_of(note.kind)
            if concern not in lines and (sentence := example(note)):
                examples[concern] = line_of[row], sentence
            lines[concern] += [line_of[row]] * note.times
            costs[concern] += note.cost
    return BlockNotes(
        concerns=[
            (concern._replace(message=valid_text(concern.message)), np.sort(own))
            for concern, own in lines.items()
        ],
        examples=examples,
        remedy_tokens={c: cost for c, cost in costs.items() if "{cost}" in c.message},
    )


def history_tokens(samples: Samples) -> int:
    """The tokens of all but the last sample of each chat, which only a split history has."""
    has_next = np.diff(samples.rows, append=-1) == 0
    return int(samples.outline().lengths[has_next].sum()) if has_next.any() else 0
