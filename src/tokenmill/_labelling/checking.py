"""Compares what the fast path made with the reference path."""

from collections.abc import Iterable, Mapping

from tokenmill._base.chat import Record
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.samples import Samples

# The reference is forty times slower, so checking one row in this many adds a few percent.
CHECK_ONE_IN = 1024


def first_difference(
    labeller: Labeller, records: Mapping[int, Record], made: Samples, rows: Iterable[int]
) -> int | None:
    """The first of these rows whose ids, labels or refusal differ, if any does."""
    chosen = {row: records[row] for row in rows}
    if not chosen:
        return None
    expected = labeller.label(chosen, "reference")
    for row in chosen:
        same_fate = (row in made.refused) == (row in expected.refused)
        if not same_fate or not made.of_row(row).equals(expected.of_row(row)):
            return row
    return None
