"""Searching and comparing texts."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache

Span = tuple[int, int]


def shared_length(left: str, right: str) -> int:
    """The length of the start that two texts share."""
    ends = range(1, min(len(left), len(right)) + 1)
    return bisect_left(ends, True, key=lambda end: not left.startswith(right[:end]))


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Matches as a tokenizer matches added tokens: leftmost, then longest."""
    return _any_of(tuple(texts))


@lru_cache(maxsize=64)
def _any_of(texts: tuple[str, ...]) -> re.Pattern[str]:
    longest_first = sorted(set(texts), key=lambda text: (-len(text), text))
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
