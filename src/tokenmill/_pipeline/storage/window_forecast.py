"""Estimates what windows would make of chats at other limits, from the outline of their samples.

It follows `Windowing`: a window has the system prompt, the tools, the task and the latest request,
some earlier turns, and then as many turns as fit. A turn that ends a sample of the whole chat ends
one in its window too.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, count, pairwise
from typing import NamedTuple

import numpy as np

from tokenmill._base.chat import Chat, Message, Record
from tokenmill._base.layout import distinct
from tokenmill._base.notices import requests_in
from tokenmill._base.tokens import PARTS, Numbers, offsets_of
from tokenmill._labelling.samples import Samples

# These stand in where only a message's characters are known. Results are denser than prose.
_CHARACTERS_IN_A_TOKEN, _IN_A_RESULTS_TOKEN, _MARKER_TOKENS = 4.2, 3.2, 8
# A window is planned from estimates, and is kept once it is nearly full.
_FILL = 0.97
# Of a block's chats whose lengths lie between the same two limits, this many stand for all.
_CHATS_FOLLOWED = 12


class _Run(NamedTuple):
    message: int
    sample: int
    start: int
    stop: int
    ends_sample: bool


class _Turns(NamedTuple):
    """Each has a value for every trained answer. All but the last five count tokens."""

    sizes: Numbers
    # A later sample of the chat leaves out this much of the turn, which is its reasoning.
    removed: Numbers
    # A window that begins with the turn repeats these. It gives up the task if it must.
    fixed: Numbers
    request: Numbers
    task: Numbers
    ends_sample: Numbers
    # These are the chat's first turn, the one after its last, and the size of its longest sample.
    first: Numbers
    stop: Numbers
    longest: Numbers
    # The chat stands for this many.
    weight: Numbers


def forecast_windows(
    samples: Samples, records: Mapping[int, Record], limits: Numbers, context: float, trees: bool
) -> Numbers:
    """For each limit, count the chats in windows, those that lose no answer, answers and tokens."""
    figures = np.zeros((len(limits), 4), np.int64)
    table: list[tuple[int, ...]] = []
    for chat, runs, longest, weight in _long_chats(samples, records, limits):
        place = len(table), len(table) + len(runs), longest, weight
        # The tokens of the system prompt, the tools and the template come before "user".
        parts = samples.tokens.sample(runs[0].sample).marks[: runs[0].start] % len(PARTS)
        fixed = int(np.count_nonzero(parts < PARTS.index("user")))
        table += [(*turn, *place) for turn in _turns_of(chat, runs, fixed)]
    if table:
        turns = _Turns(*np.array(table, np.int64).T)
        for at, limit in enumerate(limits[limits < turns.longest.max()].tolist()):
            figures[at] = _at_limit(turns, limit, context, trees)
    return figures


def _long_chats(
    samples: Samples, records: Mapping[int, Record], limits: Numbers
) -> Iterator[tuple[Chat, list[_Run], int, int]]:
    """Yield some chats that are over a limit, each with its runs, its size and its weight."""
    outline, rows = samples.outline(), samples.rows
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    stops, longest = np.append(starts[1:], len(rows)), np.maximum.reduceat(outline.lengths, starts)
    firsts, over = offsets_of(outline.run_counts).tolist(), np.searchsorted(limits, longest)
    chats = map(records.__getitem__, rows[starts].tolist())
    over *= [type(chat) is Chat and len(chat.messages) > 3 for chat in chats]
    by_size = np.argsort(longest, kind="stable")
    for level in distinct(over[over > 0]):
        alike = by_size[over[by_size] == level]
        for group in np.array_split(alike, min(len(alike), _CHATS_FOLLOWED)):
            chosen = group[len(group) // 2]
            runs = [
                _Run(message, own, start, stop, at == firsts[own + 1] - 1)
                for own in range(starts[chosen], stops[chosen])
                for message, at, (start, stop) in zip(
                    samples.answers[own],
                    count(firsts[own]),
                    outline.runs[firsts[own] : firsts[own + 1]].tolist(),
                )
            ]
            chat = records[int(rows[starts[chosen]])]
            if runs and runs[0].message >= 0 and isinstance(chat, Chat):
                yield chat, sorted(runs), int(longest[chosen]), len(group)


def _turns_of(chat: Chat, runs: Sequence[_Run], fixed: int) -> Iterator[tuple[int, ...]]:
    """Sizes are exact between answers of one sample, and are estimated from the text elsewhere."""
    messages = chat.messages
    guesses = _sizes_of(messages, runs)
    before, requests = [0, *accumulate(guesses)], set(requests_in(messages))
    task, latest = min(requests, default=0), None
    head = next(n for n, own in enumerate(messages) if own.role not in ("system", "developer"))
    fixed = max(fixed - _MARKER_TOKENS * (runs[0].message - head), 0)
    asked: float = runs[0].start - fixed
    begins, is_split = head, runs[0].sample != runs[-1].sample
    for run, following in zip(runs, [*runs[1:], None], strict=True):
        answer = run.message
        if own := [n for n in range(begins, answer) if n in requests]:
            latest = own[-1]
        request = 0 if own or latest is None else guesses[latest]
        opening = guesses[task] if task < begins and task != latest else 0
        begins, stop = answer + 1, following.message if following else len(messages)
        while begins < stop and messages[begins].role == "tool":
            begins += 1
        results, between = (before[end] - before[answer + 1] for end in (begins, stop))
        scale = 1.0
        if following and following.sample == run.sample and between:
            scale = (following.start - run.stop) / between
        size = run.stop - run.start
        removed = min(len(messages[answer].reasoning or "") / _CHARACTERS_IN_A_TOKEN, size)
        turn = asked + size + results * scale, removed * is_split, fixed, request, opening
        yield *map(int, turn), run.ends_sample
        asked = (between - results) * scale


def _sizes_of(messages: Sequence[Message], runs: Sequence[_Run]) -> list[float]:
    """Guess each message's tokens, and correct for the language and tokenizer by what is known."""
    guesses = [
        sum(map(len, message.texts()))
        / (_IN_A_RESULTS_TOKEN if message.role == "tool" else _CHARACTERS_IN_A_TOKEN)
        for message in messages
    ]
    # A few short messages should not correct much.
    known = guessed = 100.0
    for run, following in pairwise(runs):
        if following.sample == run.sample and following.message == run.message + 2:
            known += max(following.start - run.stop - _MARKER_TOKENS, 0)
            guessed += guesses[run.message + 1]
    for run in runs:
        if not (messages[run.message].tool_calls or messages[run.message].reasoning):
            known, guessed = known + run.stop - run.start, guessed + guesses[run.message]
    return [guess * known / guessed + _MARKER_TOKENS for guess in guesses]


def _at_limit(turns: _Turns, limit: int, context: float, trees: bool) -> list[int]:
    sizes, places = turns.sizes, np.arange(len(turns.sizes))
    before = offsets_of(sizes - turns.removed)
    # Plan the window that would begin at each turn, and then follow them from each chat's first.
    opening = turns.fixed + turns.request
    is_possible = opening + sizes <= limit
    opening += turns.task * (opening + turns.task + sizes <= limit)
    room = np.minimum(context * limit, limit - opening - sizes).clip(0)
    shown = np.maximum(np.searchsorted(before, before[:-1] - room), turns.first)
    opening = np.minimum(opening, (turns.fixed + turns.request + turns.task)[shown])
    ends = np.searchsorted(before, before[shown] + _FILL * limit - opening, side="right") - 1
    ends = ends.clip(places + 1, turns.stop)
    following, chosen = np.where(is_possible, ends, places + 1).tolist(), []
    chats = np.flatnonzero((places == turns.first) & (turns.longest > limit))
    for at, stop in zip(chats.tolist(), turns.stop[chats].tolist(), strict=True):
        while at < stop:
            chosen.append(at)
            at = following[at]
    begins = np.array(chosen, np.int64)
    begins = begins[is_possible[begins]]
    ends, base, removed = ends[begins], (opening - before[shown])[begins], offsets_of(turns.removed)
    tokens = base + before[ends] + removed[ends] - removed[begins]
    if not trees:
        counts, reaches = (offsets_of(turns.ends_sample * own) for own in (1, before[1:]))
        tokens += (counts[ends - 1] - counts[begins]) * base + reaches[ends - 1] - reaches[begins]
    kept = np.bincount(turns.first[begins], ends - begins, len(sizes))[chats]
    is_whole, weights = kept == (turns.stop - turns.first)[chats], turns.weight[chats]
    figures = weights @ (kept > 0), weights @ is_whole, weights @ kept
    return [*map(int, figures), int(turns.weight[begins] @ tokens)]
