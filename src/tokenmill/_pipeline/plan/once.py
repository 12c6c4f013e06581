"""Decides which row trains an answer that several rows hold, from their keys alone.

A proxy logs each request with its whole history, and a forked run repeats its parent's answers:

    line 1   q0 A0                  merged into line 3
    line 2   q0 a0 q1 A1            merged into line 3
    line 3   q0 a0 q1 a1 q2 A2      trains a0, a1 and A2
    line 4   q0 a0 q1 A1'           a retry: it shows a0, and trains A1'

An answer's *home* is the row that produced it, and gives its verdict and its reasoning. Its
*carrier* is the longest kept row that holds it, and trains it. Rows that share an answer form a
*family*. Arrays find the few families that need a decision, and each is then settled by itself.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct

from tokenmill._base.layout import Counts, Hashes, positions_of
from tokenmill._base.tokens import Flags, Numbers, offsets_of, ranges
from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._config.settings import Redacting
from tokenmill._pipeline.plan.hashes import earlier_copies, equal_to_any, joined
from tokenmill._pipeline.storage.answer_keys import (
    BAD_CODES,
    CODE_OF,
    TRAINED_ELSEWHERE,
    UNTRAINED_ELSEWHERE,
    AnswerKeys,
    Standing,
    Verdict,
)

_RESPONSE, _LAST, _HISTORY = int(Standing.RESPONSE), int(Standing.LAST), int(Standing.HISTORY)
_RUNS = (int(Standing.RUN), int(Standing.SIDE_RUN))
_ODD = np.uint64(0x9E3779B97F4A7C15)


def pools_of(recipe: Recipe) -> Hashes:
    """Number the sources, so that those which train a chat in the same way share a number.

    A source with a repeat or share stands alone, since the mix may use only a part of it.
    """
    keys = [
        repr([source.split, *(settings_of(recipe, own, source) for own in (Labelling, Redacting))])
        if source.repeat is None and source.share is None
        else str(number)
        for number, source in enumerate(recipe.sources)
    ]
    return np.array([keys.index(key) for key in keys], np.uint64)


class Settled:
    """The decisions, as columns. A new column takes no memory until it is written to."""

    def __init__(self, keys: AnswerKeys) -> None:
        rows, answers = len(keys.counts), len(keys.keys)
        self.offsets = offsets_of(keys.counts)
        self.changed: Flags = np.zeros(rows, np.bool_)
        # A merged row names the row that holds its answers, from 1. It is negative for a duplicate.
        self.merged_into = np.zeros(rows, np.int64)
        # These four are for each answer, as in `Verdict`. An original is a position from 1.
        self.codes = np.zeros(answers, np.uint8)
        self.originals = np.zeros(answers, np.int64)
        self.failed_calls = np.zeros(answers, np.uint64)
        self.endings = np.zeros(answers, np.bool_)
        # The report adds these up for each source.
        self.figures: dict[str, Counts] = {
            name: np.zeros(rows, np.int32)
            for name in ("answers_merged", "answers_withheld", "duplicate_answers")
        }
        self.links: Hashes = np.empty((0, 2), np.uint64)

    def verdict(
        self, row: int, name_of: Callable[[int], str], place_of: Callable[[int], tuple[str, int]]
    ) -> Verdict:
        own, merged = slice(*self.offsets[row : row + 2]), None
        if (into := int(self.merged_into[row])) > 0:
            merged = "prefix", f"it is the opening of {name_of(into - 1)}"
        elif into:
            merged = "duplicate", f"its answers are all in {name_of(-into - 1)}"
        originals, failed = self.originals[own].tolist(), self.failed_calls[own].tolist()
        return Verdict(
            self.codes[own].tobytes(),
            merged,
            {at: place_of(found - 1) for at, found in enumerate(originals) if found},
            {at: bits for at, bits in enumerate(failed) if bits},
            np.flatnonzero(self.endings[own]).tolist(),
        )


class _Row(Struct, gc=False, eq=False):
    number: int
    size: int
    whole: int
    drop: int
    opens_another: bool = False
    trains: bool = False


class _Copy(Struct, gc=False, eq=False):
    """An answer as it stands in one row."""

    at: int
    row: _Row
    key: int
    mark: int
    reasoning: int
    standing: int
    reason: int
    failed_calls: int
    is_last: bool


def settle(keys: AnswerKeys, pools: Hashes, merges: bool, dedupes: bool) -> Settled:
    """`pools` has a number for each row. Rows are compared only if they have the same."""
    settled = Settled(keys)
    salts = np.repeat(pools * _ODD, keys.counts) if pools.any() else None
    identities = keys.keys if salts is None else keys.keys ^ salts
    if merges:
        marks = keys.marks if salts is None else keys.marks ^ salts
        for rows in _families(keys, identities, marks, settled):
            _settle_family(_copies(keys, rows, settled.offsets), settled, dedupes)
    if not (merges and dedupes):
        is_trained = (settled.codes == 0) & (keys.reasons == 0)
        is_trained &= np.repeat(keys.drops == 0, keys.counts)
        copies, _ = earlier_copies(identities ^ keys.reasoning, is_trained)
        np.add.at(settled.figures["duplicate_answers"], _rows_of(copies, settled.offsets), 1)
    return settled


def _rows_of(answers: Counts, offsets: Numbers) -> Numbers:
    return np.searchsorted(offsets, answers, side="right") - 1


def _families(
    keys: AnswerKeys, identities: Hashes, marks: Hashes, settled: Settled
) -> Iterator[Numbers]:
    """Yield the rows of each family in which an answer may have to be left out."""
    offsets, rows = settled.offsets, positions_of(keys.counts > 0)
    # An answer's key covers its context, so rows that share an answer share their first.
    families = identities[offsets[rows]]
    is_history = keys.standings == _HISTORY
    if is_history.any():
        here, there = (offsets[_rows_of(a, offsets)] for a in _rewritten(keys, identities, marks))
        settled.links = np.unique(np.column_stack([keys.keys[here], keys.keys[there]]), axis=0)
        families = joined(families, identities[here], identities[there])
    copies, firsts = earlier_copies(families, np.ones(len(rows), np.bool_))
    if not len(copies):
        return
    # Identical rows are the user's own data, and --dedupe finds them by their samples.
    differs = keys.wholes[rows[copies]] != keys.wholes[rows[firsts]]
    differs |= is_history[offsets[rows[copies]]]
    members = positions_of(equal_to_any(families, families[copies[differs]]))
    members = members[np.argsort(families[members], kind="stable")]
    bounds = np.flatnonzero(np.diff(families[members], prepend=~families[members[:1]]))
    for start, stop in pairwise([*bounds.tolist(), len(members)]):
        yield rows[members[start:stop]].astype(np.int64)


def _rewritten(keys: AnswerKeys, identities: Hashes, marks: Hashes) -> tuple[Counts, Counts]:
    """Pair up the copies of an answer whose context a client changed between requests.

    It may have put the time in the system prompt, or trimmed old results or turns.
    """
    is_history = keys.standings == _HISTORY
    is_stray = is_history & ~equal_to_any(identities, identities[~is_history])
    if not is_stray.any():
        return positions_of(is_stray), positions_of(is_stray)
    among = np.concatenate([positions_of(keys.standings == _RESPONSE), positions_of(is_stray)])
    copies, firsts = earlier_copies(marks[among], np.ones(len(among), np.bool_))
    copies, firsts = among[copies], among[firsts]
    is_moved = is_stray[copies] & (identities[copies] != identities[firsts])
    return copies[is_moved], firsts[is_moved]


def _copies(keys: AnswerKeys, rows: Numbers, offsets: Numbers) -> list[_Copy]:
    counts = keys.counts[rows].astype(np.int64)
    at, columns = ranges(offsets[rows], counts), (keys.sizes, keys.wholes, keys.drops)
    own = list(map(_Row, rows.tolist(), *(column[rows].tolist() for column in columns)))
    is_last = np.zeros(len(at), np.bool_)
    is_last[np.cumsum(counts) - 1] = True
    of_answers = keys.keys, keys.marks, keys.reasoning, keys.standings, keys.reasons
    return list(
        map(
            _Copy,
            at.tolist(),
            (row for row, count in zip(own, counts.tolist(), strict=True) for _ in range(count)),
            *(column[at].tolist() for column in of_answers),
            keys.failed_calls[at].tolist() if len(keys.failed_calls) else [0] * len(at),
            is_last.tolist(),
        )
    )


def _group(copies: list[_Copy]) -> list[list[_Copy]]:
    """Group the copies by the answer that they are. Each group starts with its fullest copy.

    Two samplings may have the same key, and differ in their reasoning or their call ids.
    """
    groups: list[list[_Copy]] = []
    known: dict[tuple[int | None, int | None, int | None], list[_Copy]] = {}
    fullest_first = sorted(
        copies, key=lambda c: (c.standing != _RESPONSE, c.standing == _HISTORY, not c.reasoning)
    )
    for copy in fullest_first:
        key, mark, reasoning = copy.key, copy.mark, copy.reasoning
        group = known.get((key, mark, reasoning))
        if group is None and copy.standing == _HISTORY:
            group = (
                known.get((key, mark, None))
                or known.get((key, None, reasoning))
                or known.get((key, None, None))
                or known.get((None, mark, None))
            )
        elif group is None and copy.standing != _RESPONSE:
            # Only an answer that the chat has gone on from may have lost its reasoning.
            wanted = reasoning if reasoning or copy.is_last else None
            group = known.get((key, mark, wanted))
            if group is None and copy.standing not in _RUNS:
                group = known.get((key, None, wanted))
        if group is None:
            groups.append(group := [])
            for partly in ((key, mark, None), (key, None, reasoning), (key, None, None)):
                known.setdefault(partly, group)
            known[key, mark, reasoning] = group
            if copy.standing in (_RESPONSE, _HISTORY):
                known.setdefault((None, mark, None), group)
        group.append(copy)
    return groups


def _settle_family(copies: list[_Copy], settled: Settled, dedupes: bool) -> None:
    groups = _group(copies)
    for group in groups:
        most = max(copy.row.size for copy in group)
        for copy in group:
            copy.row.opens_another |= copy.is_last and copy.row.size < most
    for group in groups:
        if len(group) > 1 and _is_logged_again(group):
            _train_once(group, _homes(group), settled, dedupes)
        elif len(group) > 1 and dedupes and (kept := [c for c in group if not c.row.drop]):
            _train_once(kept, kept, settled, dedupes)
        else:
            for copy in group:
                copy.row.trains |= not copy.reason
    for group in groups:
        kept_rows = (copy.row for copy in group if not copy.row.drop)
        longest = max(kept_rows, key=lambda row: (row.size, -row.number), default=None)
        for row in (copy.row for copy in group if copy.is_last):
            if longest in (None, row) or row.trains or row.drop:
                continue
            if longest and (row.opens_another or settled.changed[row.number]):
                settled.changed[row.number] = True
                is_opening = row.size < longest.size
                settled.merged_into[row.number] = (longest.number + 1) * (1 if is_opening else -1)


def _is_logged_again(group: list[_Copy]) -> bool:
    """Whole chats that only begin alike are the user's own data, and do not count."""
    if any(copy.standing == _HISTORY or copy.row.opens_another for copy in group):
        return True
    return len({copy.row.whole for copy in group if copy.standing in _RUNS}) > 1


def _homes(group: list[_Copy]) -> list[_Copy]:
    """Return the copies that the model produced. A request may get the same response twice."""
    if responses := [copy for copy in group if copy.standing == _RESPONSE]:
        return responses
    own = [copy for copy in group if copy.standing != _HISTORY]
    if openings := [copy for copy in own if copy.row.opens_another]:
        shortest = min(copy.row.size for copy in openings)
        return [copy for copy in openings if copy.row.size == shortest]
    if own:
        return [min(own, key=lambda copy: (copy.standing == Standing.SIDE_RUN, copy.at))]
    # The log lacks its response, so no row's verdict is about this answer.
    return sorted(group, key=lambda copy: copy.row.size)


def _train_once(group: list[_Copy], homes: list[_Copy], settled: Settled, dedupes: bool) -> None:
    home = next((copy for copy in homes if not (copy.row.drop or copy.reason)), homes[0])
    # A later row may show that the user refused the call, or interrupted the answer.
    own = set(homes)
    later = (copy.reason for copy in group if copy.reason in BAD_CODES and copy not in own)
    reason = home.row.drop or home.reason or next(later, 0)
    owners = [home] if reason else _carriers(group, home, dedupes)
    for copy in set(group).difference(owners):
        settled.codes[copy.at] = UNTRAINED_ELSEWHERE if reason else TRAINED_ELSEWHERE
        settled.changed[copy.row.number] = True
    settled.figures["answers_merged"][owners[0].row.number] += len(group) > len(owners)
    is_withheld = home.row.drop and any(not (copy.row.drop or copy.reason) for copy in group)
    settled.figures["answers_withheld"][home.row.number] += bool(is_withheld)
    if is_withheld or (reason and not home.row.drop and reason != home.reason):
        settled.codes[home.at], settled.changed[home.row.number] = reason, True
    if reason:
        return
    failed = max(copy.failed_calls for copy in group)
    ends_a_row = any(copy.is_last and copy.row.size < owners[0].row.size for copy in group)
    for owner in owners:
        lacks_reasoning = bool(home.reasoning) and owner.reasoning != home.reasoning
        settled.originals[owner.at] = (home.at + 1) * lacks_reasoning
        settled.failed_calls[owner.at] = failed * (failed != owner.failed_calls)
        settled.endings[owner.at], owner.row.trains = ends_a_row, True
        if lacks_reasoning or ends_a_row or failed != owner.failed_calls:
            settled.changed[owner.row.number] = True


def _carriers(group: list[_Copy], home: _Copy, dedupes: bool) -> list[_Copy]:
    """Choose the copies to train.

    They have the context that produced the answer, and its reasoning.
    """
    has_original = home.standing == _RESPONSE or not home.reasoning
    able = [
        copy
        for copy in group
        if not copy.row.drop
        and copy.reason in (0, CODE_OF["masked"])
        and copy.key == home.key
        and (has_original or copy.reasoning == home.reasoning)
    ]
    carrier = max(able, key=lambda copy: (copy.row.size, -copy.at))
    if dedupes or carrier.standing == _HISTORY:
        return [carrier]
    # Identical rows are the user's own data, so each trains what the first of them does.
    return [copy for copy in able if copy.row.whole == carrier.row.whole]
