"""Adds to an encoded block what later stages must know about its rows. Runs in the workers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from tokenmill._base.chat import Record
from tokenmill._base.concerns import Concern
from tokenmill._base.json_text import compact_json
from tokenmill._base.layout import ChatHashes
from tokenmill._base.tokens import Numbers
from tokenmill._base.wording import valid_text
from tokenmill._input.formats.blocks import Rows
from tokenmill._input.shapes.columns import column_value
from tokenmill._output.kept_columns import kept_names, type_of
from tokenmill._pipeline.plan.prefixes import hash_chats
from tokenmill._pipeline.storage.block_file import EncodedBlock


class KeptColumns(NamedTuple):
    # For each sample, the JSON of its row's value in each column.
    values: list[list[str]]
    # For each column: the types of its values, each with the first line that has it.
    types: dict[str, dict[str, int]]
    # Each with its row.
    concerns: list[tuple[Concern, int]]


def read_kept_columns(
    parsed: Rows, sample_rows: Numbers, keep_column: Sequence[str]
) -> KeptColumns:
    """`sample_rows` is the row of each sample, as an index into `parsed`."""
    rows = sample_rows.tolist() if keep_column else []
    values: dict[int, list[str]] = {row: [] for row in rows}
    types: dict[str, dict[str, int]] = {}
    concerns = []
    for name, path in kept_names(keep_column).items():
        found = types[name] = {}
        for row, kept in values.items():
            kept.append(compact_json(column_value(parsed.values[row], path)))
            found.setdefault(type_of(msgspec.json.decode(kept[-1])), parsed.lines[row])
            if kept[-1] == "null":
                concerns.append((_missing(path), row))
    return KeptColumns([values[row] for row in rows], types, concerns)


def with_row_facts(
    block: EncodedBlock,
    parsed: Rows,
    records: Mapping[int, Record],
    sample_rows: Numbers,
    *,
    where_names: dict[str, bool],
    columns: KeptColumns,
    train_on: str,
) -> EncodedBlock:
    """`sample_rows` is the row of each sample, as a key of `records`."""
    summary = block.summary
    rows = sample_rows[summary.index.starts_row].tolist()
    # Where only the last answer is trained, a chat and its opening train different answers.
    is_compared = train_on != "last"
    summary = replace(
        summary,
        file_starts=parsed.file_starts,
        passed_over=dict(parsed.passed_over),
        events={valid_text(kind): count for kind, count in parsed.events.items()},
        where_names=where_names,
        kept_types=columns.types,
        chats=hash_chats([records[row] for row in rows])
        if is_compared
        else ChatHashes.of_no_chats(len(rows)),
    )
    return replace(block, summary=summary, kept=columns.values)


def _missing(column: str) -> Concern:
    return Concern(
        "kept_column_missing",
        f'the row has no value for "{column}", so its kept column is null. '
        "If every row should have one, check the data.",
    )
