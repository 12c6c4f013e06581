"""Accounts for every row and answer: what was read, what was left out and why, and the warnings."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

import numpy as np
from msgspec import Struct, field

from tokenmill._base.chat import Kind
from tokenmill._base.concerns import NOTES, Concern
from tokenmill._base.json_text import compact_json
from tokenmill._base.layout import Positions, distinct
from tokenmill._base.report import FileDrops, FilesLeftOut
from tokenmill._base.tokens import Numbers
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.lengths import LengthTally
from tokenmill._pipeline.storage.summary import FitFacts, RowFacts, Summary

FIRST_SHOWN = 3
_WARNINGS = "warnings.jsonl"
_FILES_SHOWN = 20
# An output has each of these files only if there is something to list.
DROPPED_ANSWERS, _REDACTIONS = "dropped_answers.jsonl", "redactions.jsonl"


class Tally(Struct):
    """A count of rows or answers, with the first few places as file:line."""

    count: int = 0
    first: list[str] = []

    def add(self, place: str) -> None:
        self.count += 1
        if len(self.first) < FIRST_SHOWN and place not in self.first:
            self.first.append(place)


class Account(Struct):
    """The counts for one source."""

    name: str
    rows_read: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    # Each reason has its first rows, as "file:line: detail", and its first files by name.
    first_dropped: dict[str, list[str]] = {}
    dropped_by_file: dict[str, dict[str, FileDrops]] = {}
    # Answers move from the first count to the second as planning drops their samples.
    answers_trained: int = 0
    untrained: Counter[str] = field(default_factory=Counter)
    # These are plain sums. Most are named as the report's figures are.
    counts: Counter[str] = field(default_factory=Counter)
    schemas: dict[str, None] = {}
    concerns: Counter[Concern] = field(default_factory=Counter)
    # These are the lengths of the shortest and longest sample that was dropped as too long.
    too_long_range: tuple[int, ...] = ()
    # A row may be dropped as too long before its tokens are counted.
    has_unmeasured: bool = False
    # These rows lost trained tokens to shortening.
    losing: Tally = field(default_factory=Tally)
    # These answers fit in no window. The longest needs this many tokens.
    unfit: Tally = field(default_factory=Tally)
    longest_answer: int = 0
    files_left_out: list[FilesLeftOut] = []
    redacted: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)
    tool_calls: Counter[str] = field(default_factory=Counter)
    # For each name that --where reads, this says whether any row has it.
    where_names: dict[str, bool] = {}


class BlockLines(Struct, frozen=True):
    """Turns a block's lines into those of its files."""

    names: Sequence[str]
    # Each file starts at a line of the block, and has a number to add to the block's lines.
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
        # A concern's example is the first row that has it, as "file:line: sentence".
        self.examples: dict[Concern, str] = {}
        self.remedy_tokens: Counter[Concern] = Counter()
        # Each kept column has the types of its values, each with its first row as file:line.
        self.kept_types: dict[str, dict[str, str]] = {}
        self.kind: Kind = "plain"
        self.lengths = LengthTally()
        self.has_images = False
        self._dropped_file, self._folder = dropped_file, folder
        # An earlier pass or attempt may have begun the files.
        dropped_file.seek(0)
        dropped_file.truncate()
        for name in (DROPPED_ANSWERS, _REDACTIONS, _WARNINGS):
            (folder / name).unlink(missing_ok=True)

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

    def untrain(self, encoded: Encoded, samples: Positions, reason: str) -> None:
        """Count the answers of these samples, which are in the order of the input, as untrained."""
        for account, own in zip(self.accounts, encoded.by_source(samples), strict=True):
            if count := int(encoded.index.answers[own].sum(dtype=np.int64)):
                account.answers_trained -= count
                account.untrained[reason] += count

    def enter_block(self, source: int, block: Summary, lines: BlockLines) -> None:
        account, index = self.accounts[source], block.index
        account.answers_trained += int(index.answers.sum(dtype=np.int64))
        account.counts["tokens_fitted"] += int(index.lengths.sum(dtype=np.int64))
        account.counts["trained_fitted"] += int(index.trained.sum(dtype=np.int64))
        self._enter_rows(source, block.rows, lines)
        self._enter_answers(account, block.rows, lines)
        self._enter_redactions(account, block.rows, lines)
        self._enter_fit(account, block.fit, lines)
        if sum(drop.reason == "too_long" for drop in block.rows.dropped) > len(block.fit.too_long):
            account.has_unmeasured = True
        for concern, own in block.notes.concerns:
            account.concerns[concern] += len(own)
            self.note(concern, len(own), map(lines.name, distinct(own)[:FIRST_SHOWN].tolist()))
            self._list_warned(concern, own, lines)
        for concern, line, sentence in block.notes.examples:
            self.examples.setdefault(concern, f"{lines.name(line)}: {sentence}")
        self.remedy_tokens.update(dict(block.notes.remedy_tokens))

    def _list_warned(self, concern: Concern, own: Numbers, lines: BlockLines) -> None:
        if concern.message and concern.code not in NOTES:
            places = groupby(map(lines.place, distinct(own).tolist()), itemgetter(0))
            entries = [
                {"code": concern.code, "file": file, "lines": [n for _, n in its]}
                for file, its in places
            ]
            self._list(_WARNINGS, entries)

    def _enter_rows(self, source: int, rows: RowFacts, lines: BlockLines) -> None:
        account = self.accounts[source]
        account.rows_read += rows.rows_read
        for drop in rows.dropped:
            self.drop(source, *lines.place(drop.line), drop.reason, drop.detail)
        account.untrained.update(rows.untrained)
        account.counts.update(rows.counts)
        account.passed_over.update(rows.passed_over)
        account.events.update(rows.events)
        account.tool_calls.update(rows.tool_calls)
        for name, is_found in rows.where_names.items():
            account.where_names[name] = is_found or account.where_names.get(name, False)
        for name, types in rows.kept_types.items():
            for kind, line in types.items():
                self.kept_types.setdefault(name, {}).setdefault(kind, lines.name(line))

    def _enter_answers(self, account: Account, rows: RowFacts, lines: BlockLines) -> None:
        entries = []
        for answer in rows.dropped_answers:
            file, line = lines.place(answer.line)
            fields = {"file": file, "line": line, "message": answer.message}
            fields |= {"reason": answer.reason, "detail": answer.detail}
            if answer.tokens is not None:
                fields["tokens"] = answer.tokens
                account.unfit.add(f"{file}:{line}")
                account.longest_answer = max(account.longest_answer, answer.tokens)
            entries.append(fields)
        account.counts["answers_listed"] += len(entries)
        self._list(DROPPED_ANSWERS, entries)

    def _enter_redactions(self, account: Account, rows: RowFacts, lines: BlockLines) -> None:
        entries = []
        for own_line, kind, count in rows.redactions:
            file, line = lines.place(own_line)
            entries.append({"file": file, "line": line, "kind": kind, "count": count})
            account.redacted[kind] += count
        self._list(_REDACTIONS, entries)

    def _list(self, name: str, entries: Sequence[object]) -> None:
        if entries:
            with (self._folder / name).open("ab") as listing:
                listing.writelines(f"{compact_json(entry)}\n".encode() for entry in entries)

    def _enter_fit(self, account: Account, fit: FitFacts, lines: BlockLines) -> None:
        self.lengths.add(fit.lengths)
        for line, tokens in fit.trained_lost.items():
            account.counts["trained_lost"] += tokens
            account.losing.add(lines.name(line))
        if len(fit.too_long):
            account.counts["samples_too_long"] += len(fit.too_long)
            account.counts["tokens_too_long"] += fit.lengths.tokens_of(fit.too_long)
            ends = (*account.too_long_range, int(fit.too_long.min()), int(fit.too_long.max()))
            account.too_long_range = min(ends), max(ends)
