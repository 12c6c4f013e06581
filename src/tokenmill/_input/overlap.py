"""Finds rows that overlap an evaluation set: those that share a run of 13 words with it."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tokenmill._base.chat import Completion, Pair, Rated, Record, Text
from tokenmill._base.layout import Hashes
from tokenmill._base.tokens import Numbers, offsets_of, ranges

RUN = 13
# An evaluation text shorter than RUN matches only as a whole. One shorter than this never matches,
# since so few words recur by chance.
FEWEST_WORDS = 5

# A character is a separator, part of a word, or a word by itself, as in Chinese.
_OTHER, _LETTER, _WORD = 0, 1, 2
# Kana, CJK ideographs and Hangul syllables.
_CJK = "[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]"
# A large odd multiplier, which mixes the bits of a hash.
_ODD = np.uint64(0x9E3779B97F4A7C15)
_FILTER_BITS = np.uint64(24)


@dataclass(frozen=True, slots=True)
class EvaluationSet:
    # For each length of run: the runs' sorted hashes, and for each an index into `places`.
    runs: dict[int, tuple[Hashes, Numbers]]
    # The file and line of each evaluation text.
    places: list[str]
    # Indexed by a hash's top bits: whether any run has them. This rules out nearly every run.
    possible: NDArray[np.bool_]

    def matches(self, records: Mapping[int, Record]) -> dict[int, str]:
        """The rows that overlap, each with the place of an evaluation row that it matches."""
        pairs = [(row, text) for row, record in records.items() for text in _texts_of(record)]
        words, owners = _words([text for _, text in pairs])
        found: dict[int, str] = {}
        for length, runs in _runs(words):
            if length in self.runs:
                known, places = self.runs[length]
                starts = np.flatnonzero(self.possible[runs >> (64 - _FILTER_BITS)])
                at = np.minimum(np.searchsorted(known, runs[starts]), len(known) - 1)
                hit = (known[at] == runs[starts]) & (owners[starts] == owners[starts + length - 1])
                found |= _best_places(pairs, owners[starts[hit]], places[at[hit]], self.places)
        return found


def _best_places(
    pairs: list[tuple[int, str]], texts: Numbers, places: Numbers, names: list[str]
) -> dict[int, str]:
    """For each row, the evaluation row with which it shares the most runs."""
    both, counts = np.unique(np.column_stack([texts, places]), axis=0, return_counts=True)
    rising = both[np.argsort(counts, kind="stable")].tolist()
    return {pairs[text][0]: names[place] for text, place in rising}


def index_evaluation_set(texts: Sequence[str], places: list[str]) -> EvaluationSet:
    """`places` says where each text is, as file:line."""
    words, owners = _words(texts)
    wanted = np.minimum(np.bincount(owners, minlength=len(texts)), RUN)
    known = {}
    possible = np.zeros(1 << int(_FILTER_BITS), np.bool_)
    for length, runs in _runs(words):
        first = owners[: len(runs)]
        keep = (first == owners[length - 1 :]) & (wanted[first] == length)
        if length >= FEWEST_WORDS and keep.any():
            hashes, at = np.unique(runs[keep], return_index=True)
            known[length] = hashes, first[keep][at]
            possible[hashes >> (64 - _FILTER_BITS)] = True
    return EvaluationSet(known, places, possible)


def strings_in(value: object) -> Iterator[str]:
    """Every string in a row, except system prompts and tools, which unrelated rows share."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        if value.get("role", value.get("from")) not in ("system", "developer"):
            for key, item in value.items():
                if key not in ("system", "tools", "functions"):
                    yield from strings_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from strings_in(item)


def _texts_of(record: Record) -> Iterator[str]:
    if isinstance(record, Text):
        yield record.text
    elif isinstance(record, Completion):
        yield from (record.prompt, record.completion)
    elif isinstance(record, Pair):
        yield from (*_texts_of(record.chosen), *_texts_of(record.rejected))
    elif isinstance(record, Rated):
        yield from _texts_of(record.answered)
    else:
        for message in record.messages:
            yield " ".join(strings_in(message.content))
            if message.reasoning or message.tool_calls:
                yield from strings_in(
                    [message.reasoning, *(c.arguments for c in message.tool_calls)]
                )


def _runs(words: Hashes) -> Iterator[tuple[int, Hashes]]:
    """The hash of the run that starts at each word, for each length up to RUN."""
    runs = words
    for length in range(2, min(RUN, len(words)) + 1):
        runs = runs[:-1] * _ODD + words[length - 1 :]
        yield length, runs


def _words(texts: Sequence[str]) -> tuple[Hashes, Numbers]:
    """The hash of every word in all the texts, and the index of the text that each is in."""
    folded = [unicodedata.normalize("NFKC", text).casefold() + " " for text in texts]
    letters = np.frombuffer(f" {''.join(folded)} ".encode("utf-32-le", "replace"), "<u4")
    kinds = _kinds()[letters]
    joined = (kinds[1:] == _LETTER) & (kinds[:-1] == _LETTER)
    starts = np.flatnonzero((kinds[1:] != _OTHER) & ~joined) + 1
    lengths = np.flatnonzero((kinds[:-1] != _OTHER) & ~joined) + 1 - starts
    if not len(starts):
        return np.empty(0, np.uint64), np.empty(0, np.int64)
    # Hash each letter with its position in its word, and sum over the word.
    places = ranges(np.zeros_like(starts), lengths).view(np.uint64)
    mixed = ((places << np.uint64(21)) + letters[kinds != _OTHER]) * _ODD
    mixed ^= mixed >> np.uint64(29)
    words = np.add.reduceat(mixed * _ODD, offsets_of(lengths)[:-1])
    words ^= words >> np.uint64(32)
    return words, np.searchsorted(offsets_of(list(map(len, folded))), starts - 1, side="right") - 1


@cache
def _kinds() -> NDArray[np.uint8]:
    """For each code point: _OTHER, _LETTER or _WORD."""
    kinds = np.zeros(0x110000, np.uint8)
    characters = "".join(map(chr, range(0x40000)))
    # Marks count as letters, or a Hindi word would fall apart at every vowel.
    kinds[:0x20000] = [unicodedata.category(c)[0] in "LMN" for c in characters[:0x20000]]
    for run in re.finditer(f"{_CJK}+", characters):
        kinds[run.start() : run.end()] = _WORD
    return kinds
