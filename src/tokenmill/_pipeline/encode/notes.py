"""What the report should say about a block's kept rows."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from tokenmill._base.concerns import Concern
from tokenmill._base.tokens import Numbers
from tokenmill._base.wording import valid_text
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.rendered import Note, concern_of, example
from tokenmill._labelling.samples import Samples
from tokenmill._pipeline.encode.rows import BlockRows


class BlockNotes(NamedTuple):
    # Each concern's lines. A line is repeated for each of its answers that has the concern.
    concerns: list[tuple[Concern, Numbers]]
    examples: dict[Concern, tuple[int, str]]
    remedy_tokens: dict[Concern, int]


def collect_notes(rows: BlockRows, kept: Samples, labelling: Labelling) -> BlockNotes:
    line_of = dict(zip(kept.rows.tolist(), rows.lines[kept.rows].tolist(), strict=True))
    lines: dict[Concern, list[int]] = defaultdict(list)
    for concern, row in rows.converted.concerns:
        if row in line_of:
            lines[concern].append(line_of[row])

    first: dict[Concern, tuple[int, Note]] = {}
    costs: Counter[Concern] = Counter()
    for row, note in sorted(kept.notes):
        if row in line_of:
            concern = concern_of(note.kind)
            lines[concern] += [line_of[row]] * note.times
            first.setdefault(concern, (line_of[row], note))
            costs[concern] += note.cost
    # Reading a row cannot see these settings, which are the remedies for its warnings.
    is_settled = {
        "no_system_prompt": labelling.system is not None,
        "trained_prompt": labelling.train_on == "all",
    }
    return BlockNotes(
        concerns=[
            (concern._replace(message=valid_text(concern.message)), np.sort(own))
            for concern, own in lines.items()
            if not is_settled.get(concern.code)
        ],
        examples={c: (line, said) for c, (line, note) in first.items() if (said := example(note))},
        remedy_tokens={c: cost for c, cost in costs.items() if "{cost}" in c.message},
    )


def history_tokens(samples: Samples) -> int:
    """The tokens of all but the last sample of each chat, which only a split history has."""
    has_next = np.diff(samples.rows, append=-1) == 0
    return int(samples.outline().lengths[has_next].sum()) if has_next.any() else 0
