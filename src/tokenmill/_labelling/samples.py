"""The labelled samples that a batch of rows gave, and what became of the other rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import Numbers, Tokens


@dataclass(frozen=True, slots=True)
class Samples:
    tokens: Tokens
    # The row that each sample came from, in rising order.
    rows: Numbers
    refused: dict[int, RowError] = field(default_factory=dict)
    concerns: list[tuple[Concern, list[int]]] = field(default_factory=list)

    def take(self, numbers: Numbers) -> "Samples":
        return replace(self, tokens=self.tokens.take(numbers), rows=self.rows[numbers])

    def of_row(self, row: int) -> Tokens:
        first, last = np.searchsorted(self.rows, [row, row + 1])
        return self.tokens.take(np.arange(first, last))

    def without(self, rows: Sequence[int]) -> "Samples":
        if not rows:
            return self
        gone = set(rows)
        concerns = [(c, [row for row in about if row not in gone]) for c, about in self.concerns]
        return replace(self.take(np.flatnonzero(~np.isin(self.rows, rows))), concerns=concerns)

    @staticmethod
    def merge(parts: Sequence["Samples"]) -> "Samples":
        rows = np.concatenate([np.empty(0, np.int64), *(part.rows for part in parts)])
        return Samples(
            Tokens.join([part.tokens for part in parts if len(part.rows)]),
            rows,
            {row: error for part in parts for row, error in part.refused.items()},
            [concern for part in parts for concern in part.concerns],
        ).take(np.argsort(rows, kind="stable"))
