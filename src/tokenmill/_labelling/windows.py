"""`--overflow window`: makes a chat that is too long into several shorter chats.

A *turn* here is an answer, with the user messages just before it and its tool results. A window is

    the system messages, the user's first request (the task), the user message being replied to,
    some earlier turns as untrained context, and then the turns that it trains.

Sizes are first estimated from the text of each turn. The window is then labelled, and planned again
with a corrected estimate if it is too long or has much room left.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate

import msgspec
from msgspec import Struct, structs

from tokenmill._base.chat import Chat, Message, Record
from tokenmill._base.errors import RowError
from tokenmill._base.notices import requests_in
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.samples import Samples
from tokenmill._labelling.templates.dialect import chat_has_reasoning

# This labels records again, as when a chat has been shortened.
Label = Callable[[Mapping[int, Record]], Samples]
# This counts the tokens of each text.
Measure = Callable[[list[str]], list[int]]

# We guess that a template adds this to each message and call. Labelling corrects the guess.
_MARKER_TOKENS = 8
# A window is planned at most this many times, and not again once it fills this share of the limit.
_MOST_PLANS = 4
_FULL_ENOUGH = 0.85


class Windows(Struct):
    """What one chat became."""

    samples: list[Samples] = []
    without_task: int = 0
    # An answer that does not fit even alone is listed by its number from 1 and its tokens.
    too_long: list[tuple[int, int]] = []


class Windowing:
    def __init__(
        self, row: int, chat: Chat, limit: int, labelling: Labelling, label: Label, measure: Measure
    ) -> None:
        chat = structs.replace(chat, is_part_of_reasoned=chat_has_reasoning(chat))
        self._row, self._chat, self._limit, self._label = row, chat, limit, label
        messages, self._train_on = chat.messages, labelling.train_on
        # With every token trained, context would be trained twice.
        self._context = 0 if self._train_on == "all" else labelling.window_context * limit
        self._head = next(
            n for n, m in enumerate(messages) if m.role not in ("system", "developer")
        )
        # A window repeats what the user asked for, and not a harness's notice.
        self._requests = list(requests_in(messages)) or [
            n for n, m in enumerate(messages) if m.role == "user"
        ]
        self._task = self._requests[0] if self._requests else None
        self._turns = list(_turns(messages, self._head))
        sizes = measure(list(map(_text_of, messages)))
        self._sizes = [
            size + _MARKER_TOKENS * (1 + len(message.tool_calls))
            for size, message in zip(sizes, messages, strict=True)
        ]
        self._before = [0, *accumulate(self._sizes)]
        # The system messages and tools take `_fixed` tokens. The rest takes `_scale` times its
        # estimate.
        self._scale = 1.0
        shortest = [*messages[: self._head], Message("user", "."), Message("assistant", ".")]
        self._fixed = longest(label({row: structs.replace(chat, messages=shortest)}))

    def make(self) -> Windows:
        """Raise RowError if the template refuses even the smallest window for an answer."""
        windows, messages, turns = Windows(), self._chat.messages, self._turns
        pending = [
            at
            for at, (_, answer, _) in enumerate(turns)
            if messages[answer].train or self._train_on == "all"
        ]
        if self._train_on == "last":
            pending = pending[-1:]
        while pending:
            done = self._add_window(windows, pending)
            del pending[:done]
        return windows

    def _add_window(self, windows: Windows, pending: list[int]) -> int:
        """Train as many of the pending turns as fit, and say how many that settled."""
        first = pending[0]
        has_task = self._task is not None and self._task < self._turns[first][0]
        for with_task in (True, False) if has_task else (True,):
            if best := self._largest_that_fits(pending, with_task):
                start, count, samples = best
            else:
                start, count, samples = first, 1, self._try(first, first, first, with_task)
            if self._fits(samples):
                if self._train_on == "last":
                    start, samples = self._with_most_history(start, samples, first, with_task)
                windows.samples.append(samples)
                windows.without_task += not with_task and self._lacks_task(start)
                return count
        for error in samples.refused.values():
            if error.reason == "invalid":
                raise RowError(f"as a window, {error.cause}", error.remedy)
        if len(samples.rows):
            windows.too_long.append((self._turns[first][1] + 1, longest(samples)))
        return 1

    def _largest_that_fits(
        self, pending: list[int], with_task: bool
    ) -> tuple[int, int, Samples] | None:
        """Return its first turn, how many of the pending turns it trains, and its samples."""
        tried, best = set(), None
        for _ in range(_MOST_PLANS):
            start, count = self._plan(pending, with_task)
            if (start, count) in tried:
                break
            tried.add((start, count))
            samples = self._try(start, pending[0], pending[count - 1], with_task)
            if self._fits(samples) and (not best or longest(samples) > longest(best[2])):
                best = start, count, samples
                if longest(samples) >= _FULL_ENOUGH * self._limit:
                    break
        return best

    def _plan(self, pending: list[int], with_task: bool) -> tuple[int, int]:
        """Choose the context's first turn, and how many pending turns seem to fit after it."""

        def fits(start: int, last: int) -> bool:
            return self._fixed + self._scale * self._estimate(start, last, with_task) <= self._limit

        first = start = pending[0]
        shown = self._before[self._turns[first][0]]
        context = self._context / self._scale
        while start and shown - self._before[self._turns[start - 1][0]] <= context:
            if not fits(start - 1, first):
                break
            start -= 1
        count = 1
        while count < len(pending) and fits(start, pending[count]):
            count += 1
        return start, count

    def _with_most_history(
        self, start: int, samples: Samples, last: int, with_task: bool
    ) -> tuple[int, Samples]:
        """For a lone trained answer, drop only as many of the oldest turns as we must."""
        too_early = -1
        while start - too_early > 1:
            middle = (start + too_early) // 2
            if self._fits(longer := self._try(middle, last, last, with_task)):
                start, samples = middle, longer
            else:
                too_early = middle
        return start, samples

    def _opening(self, start: int, with_task: bool) -> list[int]:
        """Return the messages that come before the window's turns."""
        begins, answer, _ = self._turns[start]
        latest = self._requests[: bisect_left(self._requests, answer)][-1:]
        wanted = {self._task if with_task else None, *latest}
        return [*range(self._head), *sorted(n for n in wanted if n is not None and n < begins)]

    def _lacks_task(self, start: int) -> bool:
        is_earlier = self._task is not None and self._task < self._turns[start][0]
        return is_earlier and self._task not in self._opening(start, with_task=False)

    def _estimate(self, start: int, last: int, with_task: bool) -> int:
        opening = sum(
            self._sizes[number] for number in self._opening(start, with_task)[self._head :]
        )
        return opening + self._before[self._turns[last][2]] - self._before[self._turns[start][0]]

    def _try(self, start: int, first: int, last: int, with_task: bool) -> Samples:
        """Label the turns from `start` to `last`, of which those from `first` are trained."""
        messages = self._chat.messages
        begins, trained, ends = self._turns[start][0], self._turns[first][0], self._turns[last][2]
        opening = self._opening(start, with_task)
        window = [messages[number] for number in opening]
        for message in messages[begins:trained]:
            is_answer = message.role == "assistant"
            window.append(structs.replace(message, train=False) if is_answer else message)
        window += messages[trained:ends]
        samples = self._label({self._row: structs.replace(self._chat, messages=window)})
        if (rest := longest(samples) - self._fixed) > 0:
            self._scale = rest / self._estimate(start, last, with_task)
        shift = begins - len(opening)
        answers = [[at + shift for at in own] for own in samples.answers]
        notes = [
            (r, n._replace(answers=[at + shift for at in n.answers])) for r, n in samples.notes
        ]
        return structs.replace(samples, answers=answers, notes=notes)

    def _fits(self, samples: Samples) -> bool:
        return 0 < longest(samples) <= self._limit


def longest(samples: Samples) -> int:
    return int(samples.outline().lengths.max(initial=0))


def _turns(messages: list[Message], start: int) -> Iterator[tuple[int, int, int]]:
    """Yield each turn's first message, its answer, and the message after its last."""
    answers = [number for number, message in enumerate(messages) if message.role == "assistant"]
    for answer, following in zip(answers, [*answers[1:], len(messages)], strict=True):
        end = (
            max([answer, *(n for n in range(answer, following) if messages[n].role == "tool")]) + 1
        )
        yield start, answer, end
        start = end


def _text_of(message: Message) -> str:
    return "".join([*message.texts(), message.reasoning or "", _as_json(message.tool_calls)])


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode() if value else ""
