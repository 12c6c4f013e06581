"""Accounts for every row: how many were read, which were dropped and why, and what to warn of."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tokenmill._base.chat import Kind
from tokenmill._base.concerns import Concern
from tokenmill._base.json_text import compact_json
from tokenmill._base.layout import distinct
from tokenmill._base.report import FileDrops, FilesLeftOut
from tokenmill._pipeline.storage.block_file import Summary
from tokenmill._pipeline.storage.lengths import LengthTally

FIRST_SHOWN = 3
_FILES_SHOWN = 20
# An output has this file only if some answer was left out of a chat that was kept.
DROPPED_ANSWERS = "dropped_answers.jsonl"


@dataclass(slots=True)
class Account:
    """The counts for one source."""

    name: str
    rows_read: int = 0
    rows_shortened: int = 0
    duplicates: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    # For each reason, its first rows as "file:line: detail".
    first_dropped: dict[str, list[str]] = field(default_factory=dict)
    # For each reason, its first files by name.
    dropped_by_file: dict[str, dict[str, FileDrops]] = field(default_factory=dict)
    schemas: dict[str, None] = field(default_factory=dict)
    concerns: Counter[Concern] = field(default_factory=Counter)
    tokens_fitted: int = 0
    samples_too_long: int = 0
    tokens_too_long: int = 0
    # The shortest and longest sample that was dropped as too long.
    too_long_range: tuple[int, ...] = ()
    # Whether a row was dropped as too long before its tokens were counted.
    has_unmeasured: bool = False
    trained_fitted: int = 0
    # The trained tokens lost to shortening, the number of rows that lost any, and the first of
    # those rows as file:line.
    trained_lost: int = 0
    rows_losing: int = 0
    first_losing: list[str] = field(default_factory=list)
    too_long_with_turns: int = 0
    rows_windowed: int = 0
    windows: int = 0
    windows_without_task: int = 0
    tool_results_cut: int = 0
    # The answers that fit in no window: how many, the first as file:line, and the longest.
    answers_too_long: int = 0
    first_answers_too_long: list[str] = field(default_factory=list)
    longest_answer: int = 0
    files_read: int = 0
    files_left_out: list[FilesLeftOut] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)
    # Each name that --where reads, and whether any row has it.
    where_names: dict[str, bool] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class BlockLines:
    """Turns a block's lines into those of its files."""

    names: Sequence[str]
    # For each file: the block's line at which it starts, and what to add to the block's lines.
    starts: Sequence[int]
    shifts: Sequence[int]

    def place(self, line: int) -> tuple[str, int]:
        file = bisect_right(self.starts, line) - 1
        return self.names[file], line + self.shifts[file]

    def name(self, line: int) -> str:
        return "{}:{}".format(*self.place(line))


class Ledger:
    def __init__(self, names: Iterable[str], dropped_file: BinaryIO, folder: Path) -> None:
        self.accounts = [Account(name) for name in names]
        self.counts: Counter[Concern] = Counter()
        self.first: dict[Concern, list[str]] = {}
        # For a concern, the first row that has it, as "file:line: sentence".
        self.examples: dict[Concern, str] = {}
        self.remedy_tokens: Counter[Concern] = Counter()
        self.history_tokens = 0
        # For each kept column: the types of its values, each with its first row as file:line.
        self.kept_types: dict[str, dict[str, str]] = {}
        self.kind: Kind = "plain"
        self.lengths = LengthTally()
        self.has_images = False
        self._dropped_file, self._dropped_answers = dropped_file, folder / DROPPED_ANSWERS
        # An earlier attempt at this build may have begun the file.
        self._dropped_answers.unlink(missing_ok=True)

    def drop(self, source: int, file: str, line: int, reason: str, detail: str) -> None:
        account = self.accounts[source]
        account.dropped[reason] += 1
        first = account.first_dropped.setdefault(reason, [])
        if len(first) < FIRST_SHOWN:
            first.append(f"{file}:{line}: {detail}")
        files = account.dropped_by_file.setdefault(reason, {})
        if file not in files and len(files) < _FILES_SHOWN:
            files[file] = FileDrops(file=file, rows=0, first=[])
        if own := files.get(file):
            own.rows += 1
            if own.rows <= FIRST_SHOWN:
                own.first.append(f"{file}:{line}: {detail}")
        fields = {"file": file, "line": line, "reason": reason, "detail": detail}
        self._dropped_file.write(f"{compact_json(fields)}\n".encode())

    def note(self, concern: Concern, count: int = 1, places: Iterable[str] = ()) -> None:
        self.counts[concern] += count
        first = self.first.get(concern, [])
        self.first[concern] = list(dict.fromkeys([*first, *places]))[:FIRST_SHOWN]

    def enter_block(self, source: int, block: Summary, lines: BlockLines) -> None:
        account = self.accounts[source]
        account.rows_read += block.rows_read
        account.tokens_fitted += int(block.index.lengths.sum(dtype=np.int64))
        account.trained_fitted += int(block.index.trained.sum(dtype=np.int64))
        account.trained_lost += sum(block.trained_lost.values())
        account.rows_losing += len(block.trained_lost)
        room = FIRST_SHOWN - len(account.first_losing)
        account.first_losing += map(lines.name, list(block.trained_lost)[:room])
        self.lengths.add(block.lengths)
        if len(block.too_long):
            account.samples_too_long += len(block.too_long)
            account.tokens_too_long += block.lengths.tokens_of(block.too_long)
            ends = (*account.too_long_range, int(block.too_long.min()), int(block.too_long.max()))
            account.too_long_range = min(ends), max(ends)
        if sum(drop.reason == "too_long" for drop in block.dropped) > len(block.too_long):
            account.has_unmeasured = True
        for line, reason, detail in block.dropped:
            self.drop(source, *lines.place(line), reason, detail)
        for concern, own in block.concerns:
            account.concerns[concern] += len(own)
            self.note(concern, len(own), map(lines.name, distinct(own)[:FIRST_SHOWN].tolist()))
        for concern, (line, sentence) in block.examples.items():
            self.examples.setdefault(concern, f"{lines.name(line)}: {sentence}")
        self.remedy_tokens.update(block.remedy_tokens)
        self.history_tokens += block.history_tokens
        account.passed_over.update(block.passed_over)
        account.events.update(block.events)
        for name, is_found in block.where_names.items():
            account.where_names[name] = is_found or account.where_names.get(name, False)
        for name, types in block.kept_types.items():
            for kind, line in types.items():
                self.kept_types.setdefault(name, {}).setdefault(kind, lines.name(line))
        account.too_long_with_turns += block.too_long_with_turns
        account.windows_without_task += block.windows_without_task
        account.tool_results_cut += block.tool_results_cut
        if block.answers_too_long:
            self._drop_answers(account, block, lines)

    def _drop_answers(self, account: Account, block: Summary, lines: BlockLines) -> None:
        with self._dropped_answers.open("ab") as listing:
            for line, message, tokens in block.answers_too_long:
                file, in_file = lines.place(line)
                fields = {"file": file, "line": in_file, "message": message, "tokens": tokens}
                listing.write(f"{compact_json(fields)}\n".encode())
                account.answers_too_long += 1
                account.longest_answer = max(account.longest_answer, tokens)
                place, first = lines.name(line), account.first_answers_too_long
                if len(first) < FIRST_SHOWN and place not in first:
                    first.append(place)
