"""The labelled samples that a batch of rows gave, and what became of the other rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct, structs

from tokenmill._base.errors import RowError
from tokenmill._base.layout import distinct
from tokenmill._base.tokens import Flags, Ids, Marks, Numbers, Tokens, offsets_of, ranges
from tokenmill._labelling.rendered import Note


class Outline(Struct, frozen=True):
    """Samples without their ids: how long each is, and which runs of its tokens are trained."""

    lengths: Numbers
    # These give the start and end of each run within its sample, and each sample's number of runs.
    runs: Numbers
    run_counts: Numbers

    @staticmethod
    def of(tokens: Tokens) -> "Outline":
        changes = np.flatnonzero(tokens.trained[1:] != tokens.trained[:-1]) + 1
        bounds = distinct(np.concatenate([changes, tokens.offsets]))
        runs = np.column_stack([bounds[:-1], bounds[1:]])[tokens.trained[bounds[:-1]]]
        counts = np.diff(np.searchsorted(runs[:, 0], tokens.offsets))
        return Outline(
            tokens.lengths, runs - np.repeat(tokens.offsets[:-1], counts)[:, None], counts
        )

    @staticmethod
    def join(parts: Sequence["Outline"]) -> "Outline":
        columns = zip(*((part.lengths, part.runs, part.run_counts) for part in parts), strict=True)
        return Outline(*map(np.concatenate, columns))

    def take(self, numbers: Numbers) -> "Outline":
        counts = self.run_counts[numbers]
        runs = self.runs[ranges(offsets_of(self.run_counts)[numbers], counts)]
        return Outline(self.lengths[numbers], runs, counts)

    def trained_counts(self) -> Numbers:
        return np.diff(offsets_of(self.runs[:, 1] - self.runs[:, 0])[offsets_of(self.run_counts)])


class _Branch(Struct, eq=False):
    # The first `shared` tokens are those of `before`, and are not trained.
    before: "_Branch | None"
    shared: int
    tail: Tokens


class Branches(Tokens):
    """Samples that hold only what they add to earlier ones. Whole ones are made when asked for."""

    def __init__(self, branches: list[_Branch]) -> None:
        self._branches = branches
        self.offsets = offsets_of([own.shared + len(own.tail.ids) for own in branches])

    @staticmethod
    def of_tails(tails: Tokens, shared: Numbers) -> "Branches":
        branches: list[_Branch] = []
        for at, count in enumerate(shared.tolist()):
            branches.append(_Branch(branches[-1] if count else None, count, tails.sample(at)))
        return Branches(branches)

    @staticmethod
    def join(parts: Sequence[Tokens]) -> Tokens:
        if not any(isinstance(part, Branches) for part in parts):
            return Tokens.join(parts)
        each = (
            p if isinstance(p, Branches) else Branches.of_tails(p, p.lengths * 0) for p in parts
        )
        return Branches([branch for part in each for branch in part._branches])

    @cached_property
    def _whole(self) -> Tokens:
        return Tokens.join(list(map(self.sample, range(len(self)))))

    @cached_property
    def ids(self) -> Ids:  # type: ignore[override]
        return self._whole.ids

    @cached_property
    def trained(self) -> Flags:  # type: ignore[override]
        return self._whole.trained

    @cached_property
    def _marks(self) -> Marks:  # type: ignore[override]
        return self._whole.marks

    def sample(self, number: int) -> Tokens:
        own = branch = self._branches[number]
        pieces, end = [(own.tail, len(own.tail.ids))], own.shared
        while end and branch.before:
            if (branch := branch.before).shared < end:
                pieces.insert(0, (branch.tail, end - branch.shared))
                end = branch.shared
        ids = np.concatenate([tail.ids[:count] for tail, count in pieces])
        marks = np.concatenate([tail.marks[:count] for tail, count in pieces])
        trained = np.concatenate([np.zeros(own.shared, np.bool_), own.tail.trained])
        return Tokens(ids, trained, np.array([0, len(ids)]), marks)

    def tail(self, number: int, start: int) -> Tokens:
        own = self._branches[number]
        return own.tail if start == own.shared else super().tail(number, start)

    def shared_with_previous(self, number: int) -> int:
        own = self._branches[number]
        is_known = own.before is self._branches[number - 1]
        return own.shared if is_known else super().shared_with_previous(number)

    def take(self, numbers: Numbers) -> Tokens:
        return Branches([self._branches[number] for number in numbers.tolist()])


class Samples(Struct, frozen=True):
    tokens: Tokens
    # Each sample came from one of these rows, which are in rising order.
    rows: Numbers
    # For each sample, these are the positions of the messages that it trains, if it is a chat's.
    answers: Sequence[Sequence[int]]
    refused: dict[int, RowError] = {}
    notes: list[tuple[int, Note]] = []
    # The core cuts a sample's tokens at the length limit. This describes the whole samples.
    uncut: Outline | None = None

    @staticmethod
    def none(refused: dict[int, RowError] | None = None) -> "Samples":
        return Samples(Tokens.join([]), np.empty(0, np.int64), [], refused or {})

    def outline(self) -> Outline:
        return self.uncut or Outline.of(self.tokens)

    def with_tokens(self, tokens: Tokens) -> "Samples":
        return structs.replace(self, tokens=tokens, uncut=None)

    def take(self, numbers: Numbers) -> "Samples":
        uncut = self.uncut and self.uncut.take(numbers)
        tokens, answers = self.tokens.take(numbers), [self.answers[n] for n in numbers.tolist()]
        return structs.replace(
            self, tokens=tokens, rows=self.rows[numbers], answers=answers, uncut=uncut
        )

    def numbers_of(self, row: int) -> Numbers:
        return np.arange(*np.searchsorted(self.rows, [row, row + 1]))

    def of_row(self, row: int) -> Tokens:
        return self.tokens.take(self.numbers_of(row))

    def without(self, rows: Sequence[int]) -> "Samples":
        if not rows:
            return self
        gone = set(rows)
        notes = [(row, note) for row, note in self.notes if row not in gone]
        return structs.replace(self.take(np.flatnonzero(~np.isin(self.rows, rows))), notes=notes)

    @staticmethod
    def merge(parts: Sequence["Samples"]) -> "Samples":
        filled = [part for part in parts if len(part.rows)]
        rows = np.concatenate([np.empty(0, np.int64), *(part.rows for part in filled)])
        is_cut = any(part.uncut for part in filled)
        joined = Samples(
            Branches.join([part.tokens for part in filled]),
            rows,
            [answers for part in filled for answers in part.answers],
            {row: error for part in parts for row, error in part.refused.items()},
            [note for part in parts for note in part.notes],
            Outline.join([part.outline() for part in filled]) if is_cut else None,
        )
        return joined.take(np.argsort(rows, kind="stable")) if len(filled) > 1 else joined
