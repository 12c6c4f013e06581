"""Adds to an encoded block what later stages must know about its rows. Runs in the workers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from tokenmill._base.chat import Record
from tokenmill._base.concerns import Concern
from tokenmill._base.json_text import compact_json
from tokenmill._base.layout import ChatHashes
from tokenmill._base.tokens import Numbers
from tokenmill._base.wording import valid_text
from tokenmill._input.formats.blocks import Rows
from tokenmill._input.shapes.columns import column_value, unused_column
from tokenmill._output.kept_columns import kept_names, type_of
from tokenmill._pipeline.plan.prefixes import hash_chats
from tokenmill._pipeline.storage.block_file import EncodedBlock


def with_row_facts(
    block: EncodedBlock,
    parsed: Rows,
    records: Mapping[int, Record],
    sample_rows: Numbers,
    *,
    where_names: dict[str, bool],
    keep_column: Sequence[str],
    train_on: str,
) -> EncodedBlock:
    """`sample_rows` is the row of each sample: a key of `records` and an index into `parsed`."""
    summary = block.summary
    rows = sample_rows[summary.index.starts_row].tolist()
    lines_of: dict[Concern, list[int]] = defaultdict(list)
    for concern, line in parsed.concerns:
        lines_of[concern._replace(message=valid_text(concern.message))].append(line)

    values: dict[int, list[str]] = {row: [] for row in rows} if keep_column else {}
    types: dict[str, dict[str, int]] = {}
    for name, path in kept_names(keep_column).items():
        found = types[name] = {}
        for row, kept in values.items():
            kept.append(compact_json(column_value(parsed.values[row], path)))
            found.setdefault(type_of(msgspec.json.decode(kept[-1])), parsed.lines[row])
            if kept[-1] == "null":
                lines_of[_missing(path)].append(parsed.lines[row])

    now_used = set(map(unused_column, kept_names(keep_column).values()))
    concerns = [(concern, lines) for concern, lines in summary.concerns if concern not in now_used]
    concerns += [(concern, np.array(lines)) for concern, lines in lines_of.items()]
    # Where only the last answer is trained, a chat and its opening train different answers.
    is_compared = train_on != "last"
    summary = replace(
        summary,
        concerns=concerns,
        file_starts=parsed.file_starts,
        passed_over=dict(parsed.passed_over),
        events={valid_text(kind): count for kind, count in parsed.events.items()},
        where_names=where_names,
        kept_types=types,
        chats=hash_chats([records[row] for row in rows])
        if is_compared
        else ChatHashes.of_no_chats(len(rows)),
    )
    of_samples = [values[row] for row in sample_rows.tolist()] if keep_column else []
    return replace(block, summary=summary, kept=of_samples)


def _missing(column: str) -> Concern:
    return Concern(
        "kept_column_missing",
        f'the row has no value for "{column}", so its kept column is null. '
        "If every row should have one, check the data.",
    )
