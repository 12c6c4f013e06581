"""Answers in which one passage comes again and again, with nothing in between.

A loop must fill a good part of its text, so a few probes are enough to land in it. A probe is a
short piece of the text. If the same piece stands nearby, the distance may be the loop's period.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokenmill._base.concerns import LOOPING_ANSWER
from tokenmill._base.texts import shared_length
from tokenmill._input.shapes.values import quoted
from tokenmill._pipeline.prepare.answers import Answer, Finding

# Sound answers have shorter repeats, such as the rows of a grid or some placeholder text. So a
# loop is either short and most of its text, or long and a fair part of it. Lengths are characters.
_FEWEST_TIMES = 4
_SHORT_LOOP, _MOST = 200, 0.6
_LONG_LOOP, _FAIR_PART = 1000, 0.1
_PROBE = 32
# A probe may occur several times in one period, so this many of its next places are tried.
_PERIODS_TRIED = 8


class _Loop(NamedTuple):
    passage: str
    length: int


def loops(answers: Sequence[Answer]) -> Iterator[Finding]:
    for answer in answers:
        loop = _find_loop(answer.text) if len(answer.text) >= _SHORT_LOOP else None
        if answer.reasoning and not loop:
            loop = _find_loop(answer.reasoning)
        if loop:
            times = loop.length // len(loop.passage)
            detail = f"message {answer.number} repeats {quoted(loop.passage)} {times:,} times"
            yield Finding(LOOPING_ANSWER, answer.row, detail, answer)


def _find_loop(text: str) -> _Loop | None:
    size = len(text)
    # In a short text, any loop covers the middle. Nearly every text is ruled out here.
    middle = (size - _PROBE) // 2
    if size * _MOST <= _LONG_LOOP and text.count(text[middle : middle + _PROBE]) < 2:
        return None
    shortest = int(max(_SHORT_LOOP, min(size * _MOST, _LONG_LOOP), size * _FAIR_PART))
    # At this stride, some probe lands in any such loop with a whole period still to come.
    stride = shortest - shortest // _FEWEST_TIMES - 2 * _PROBE
    longest_period = size // _FEWEST_TIMES
    for start in range(stride, size - _PROBE, stride):
        probe, again = text[start : start + _PROBE], start
        for _ in range(_PERIODS_TRIED):
            again = text.find(probe, again + _PROBE, start + longest_period + _PROBE)
            if again < 0:
                break
            loop = _repeats_around(text, start, again)
            if loop and loop.length >= max(shortest, _FEWEST_TIMES * len(loop.passage)):
                # Rules, padding and tables of zeros have no letters, and may be long.
                has_letters = any(map(str.isalpha, set(loop.passage)))
                if has_letters or loop.length >= max(_LONG_LOOP, size * _MOST):
                    return loop
                break
    return None


def _repeats_around(text: str, start: int, end: int) -> _Loop | None:
    """Return the stretch in which `text[start:end]` repeats, if it does."""
    passage = text[start:end]
    if not (text.startswith(passage, end) or text.endswith(passage, 0, start)):
        return None
    first = start - shared_length(text[:start][::-1], text[:end][::-1])
    last = end + shared_length(text[end:], text[start:])
    # The passage may be several periods, as "abab" is.
    period = (passage * 2).find(passage, 1)
    return _Loop(text[first : first + period], last - first)
