"""Encodes all blocks. Those whose answers also stand in other rows are then encoded again.

Ordinary data has few such blocks or none, so it takes one pass. A proxy's log is only hashed in the
first pass, and only the rows that train something are encoded in the second.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain
from tempfile import TemporaryFile

import numpy as np
from msgspec import Struct, structs

from tokenmill._base.errors import TokenmillError
from tokenmill._base.layout import Hashes
from tokenmill._input.own_steps import StepFailed
from tokenmill._pipeline.accounting.conflicts import ShapeCheck
from tokenmill._pipeline.accounting.judge import judge_whole
from tokenmill._pipeline.accounting.ledger import Ledger
from tokenmill._pipeline.encode.block import Outcome, StoredBlock, run_task
from tokenmill._pipeline.encode.collect import Collector
from tokenmill._pipeline.encode.keys import source_keys
from tokenmill._pipeline.encode.tasks import BlockPlace, Merging, Tasks
from tokenmill._pipeline.executors import Executor
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.plan.once import Settled, pools_of, settle
from tokenmill._pipeline.request import Request
from tokenmill._pipeline.storage.answer_keys import AnswerKeys
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.summary import Keys


class AllEncoded(Struct, frozen=True):
    encoded: Encoded
    keys: Keys
    # Each line has the keys of two first answers, whose chats share a later answer.
    links: Hashes
    ledger: Ledger


def encode_all(
    request: Request,
    executor: Executor[Worker],
    worker: Worker,
    new_ledger: Callable[[], Ledger],
    on_block: Callable[[BlockPlace, StoredBlock], None],
) -> AllEncoded:
    files, recipe, folder = request.files, request.recipe, worker.folders.blocks
    with TemporaryFile() as file:
        spool = file if recipe.merge_prefixes else None
        tasks = Tasks(executor, files, source_keys(worker.job), request.goal.sample, spool)
        first, shapes = Collector(files, recipe, new_ledger()), ShapeCheck(recipe)
        for outcome in chain.from_iterable(executor.map(run_task, tasks)):
            place = outcome.place
            if place and place.schema:
                shapes.check(place.source, files[place.files.start].name, place.schema)
            if place and isinstance(failure := outcome.stored, StepFailed):
                row = first.lines_of(place.files, failure.file_starts).name(failure.line)
                remedy = "Correct the function. To leave such a row out, have it return None."
                raise TokenmillError(f"{row}: {failure.cause}", remedy)
            stored = _unless_failed(outcome)
            assert place
            first.add(place, stored)
            on_block(place, stored)
        encoded, keys = first.finish(folder)

        sources = np.repeat([place.source for place in first.places], np.diff(first.row_starts))
        settled = settle(
            keys.answers, pools_of(recipe)[sources], recipe.merge_prefixes, recipe.dedupe
        )
        changed = np.searchsorted(first.row_starts, np.flatnonzero(settled.changed), "right") - 1
        again = {*changed.tolist(), *np.flatnonzero(first.awaits_verdicts).tolist()}
        last = first
        if again:
            answers = keys.answers
            del encoded, keys
            last = Collector(files, recipe, new_ledger())
            advance = request.progress("Merging", len(first.names))
            of_block = partial(_merging, again, first, answers, settled)
            second = tasks.again(first.places, again, of_block)
            outcomes = chain.from_iterable(executor.map(run_task, second))
            for number, stored in enumerate(map(_unless_failed, outcomes)):
                was_reused = stored.was_reused and first.was_reused[number]
                last.add(first.places[number], structs.replace(stored, was_reused=was_reused))
                advance(1)
            encoded, keys = last.finish(folder)
    for name, of_rows in settled.figures.items():
        totals = np.bincount(sources, of_rows, len(recipe.sources)).tolist()
        for account, total in zip(last.ledger.accounts, totals, strict=True):
            account.counts[name] = int(total)
    judge_whole(recipe, last.ledger)
    return AllEncoded(encoded, keys, settled.links, last.ledger)


def _unless_failed(outcome: Outcome) -> StoredBlock:
    if isinstance(outcome.stored, Exception):
        raise outcome.stored
    return outcome.stored


def _merging(
    again: set[int], first: Collector, keys: AnswerKeys, settled: Settled, number: int
) -> Merging | str:
    """Return a block's verdicts, or only its file's name if it stays as it is."""

    def name_of(row: int) -> str:
        return first.lines[bisect_right(first.row_starts, row) - 1].name(int(keys.lines[row]))

    def place_of(answer: int) -> tuple[str, int]:
        block = bisect_right(first.answer_starts, answer) - 1
        return first.names[block], answer - first.answer_starts[block]

    if number not in again:
        return first.names[number]
    start, stop = first.row_starts[number : number + 2]
    rows = np.flatnonzero(settled.changed[start:stop]).tolist()
    lines = keys.lines[start:stop].tolist()
    verdicts = {row: settled.verdict(start + row, name_of, place_of) for row in rows}
    on_line, merged = Counter(lines), (r for r, own in verdicts.items() if own.is_all_elsewhere)
    return Merging(verdicts, frozenset(lines[row] for row in merged if on_line[lines[row]] == 1))
