"""Finds rows that overlap an evaluation set: those that share a run of 13 words with it."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenmill._base.chat import Record, Text, chats_of
from tokenmill._base.layout import Hashes
from tokenmill._base.notices import own_words
from tokenmill._base.tokens import Numbers, offsets_of, ranges

RUN = 13
# An evaluation text shorter than RUN matches only as a whole. One shorter than this never matches,
# since so few words recur by chance.
FEWEST_WORDS = 5
# A run is boilerplate if different texts have it in this many evaluation rows, and in this share.
_FEWEST_ROWS_OF_BOILERPLATE, _LEAST_SHARE_OF_BOILERPLATE = 3, 0.005
# These roles, types and keys hold what the harness or a tool wrote.
_NOT_ASKED = frozenset(
    [
        *("system", "developer", "tools", "functions", "tool", "observation", "ipython"),
        *("tool_result", "function_call_output", "functionResponse", "toolResult"),
    ]
)
_USERS, _CONTENTS = ("user", "human"), ("content", "value", "parts", "text")
# A longer chat is taken for an agent's run, even if its commands and results are plain text.
_MOST_MESSAGES_OF_A_CHAT = 20

# A character is a separator, part of a word, or a word by itself, as in Chinese.
_OTHER, _LETTER, _WORD = 0, 1, 2
# These are kana, CJK ideographs and Hangul syllables.
_CJK = "[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]"
# A large odd multiplier mixes the bits of a hash.
_ODD = np.uint64(0x9E3779B97F4A7C15)
_FILTER_BITS = np.uint64(24)


class _Task(str):
    """The request that an agent's run works on. The run's other text is not compared.

    Unrelated runs take the same steps, and their tasks quote the same code and instructions. So a
    row matches a task only if it has half of the runs of words that are the task's own.
    """


class EvaluationSet(Struct, frozen=True):
    # Each length of run has the runs' sorted hashes, and for each an index into `places`.
    runs: dict[int, tuple[Hashes, Numbers]]
    # This has the file and line of each evaluation text.
    places: list[str]
    # A row must have this many of each text's runs.
    needed: Numbers
    # This says for each value of a hash's top bits whether any run has it, which rules most out.
    possible: NDArray[np.bool_]

    def matches(self, records: Mapping[int, Record]) -> dict[int, str]:
        """Find the rows that overlap. Each gets a sentence that names and quotes its match."""
        pairs = [(row, text) for row, record in records.items() for text in _texts_of(record)]
        words = _Words([text for _, text in pairs])
        rows, found = np.array([row for row, _ in pairs], np.int64)[words.owners], {}
        for length, runs in _runs(words.hashes):
            if length not in self.runs:
                continue
            known, places = self.runs[length]
            starts = np.flatnonzero(self.possible[runs >> (64 - _FILTER_BITS)])
            at = np.minimum(np.searchsorted(known, runs[starts]), len(known) - 1)
            hit = known[at] == runs[starts]
            hit &= words.owners[starts] == words.owners[starts + length - 1]
            pairs_hit = np.column_stack([rows[starts[hit]], at[hit]])
            once = np.sort(np.unique(pairs_hit, axis=0, return_index=True)[1])
            starts, matched = starts[hit][once], places[at[hit][once]]
            both = np.column_stack([rows[starts], matched])
            _, firsts, counts = np.unique(both, axis=0, return_index=True, return_counts=True)
            is_enough = counts >= self.needed[matched[firsts]]
            firsts, counts = firsts[is_enough], counts[is_enough]
            # Each row names the evaluation text with which it shares the most runs.
            best = {int(both[n, 0]): n for n in firsts[np.argsort(counts, kind="stable")].tolist()}
            for row, n in best.items():
                quote = words.quote(int(starts[n]), length)
                found[row] = f'it overlaps the evaluation row {self.places[matched[n]]}: "{quote}"'
        return found


def index_evaluation_set(texts: Sequence[str], places: list[str]) -> EvaluationSet:
    """`places` says where each text is, as file:line."""
    # A text that comes again, as a question does with each of its answers, is no boilerplate.
    first_places = dict(zip(reversed(texts), reversed(places), strict=True))
    texts = list(dict.fromkeys(texts))
    places = [first_places[text] for text in texts]
    rows = np.unique(places, return_inverse=True)[1]
    most = max(_FEWEST_ROWS_OF_BOILERPLATE, _LEAST_SHARE_OF_BOILERPLATE * len(set(places)))
    words = _Words(texts)
    owners, known = words.owners, {}
    wanted = np.minimum(np.bincount(owners, minlength=len(texts)), RUN)
    possible = np.zeros(1 << int(_FILTER_BITS), np.bool_)
    for length, runs in _runs(words.hashes):
        first = owners[: len(runs)]
        keep = (first == owners[length - 1 :]) & (wanted[first] == length)
        if length < FEWEST_WORDS or not keep.any():
            continue
        hashes, at, numbers = np.unique(runs[keep], return_index=True, return_inverse=True)
        in_rows = np.unique(numbers * len(texts) + rows[first[keep]]) // len(texts)
        is_own = np.bincount(in_rows) < most
        if is_own.any():
            known[length] = hashes[is_own], first[keep][at][is_own]
            possible[hashes[is_own] >> (64 - _FILTER_BITS)] = True
    own = sum(np.bincount(owners, minlength=len(texts)) for _, owners in known.values())
    needed = np.array([isinstance(text, _Task) for text in texts], np.int64) * own // 2
    return EvaluationSet(known, places, needed, possible)


def evaluation_texts(value: object) -> Iterator[str]:
    """Yield the strings of an evaluation row, except those that unrelated rows share.

    Those are system prompts, tools, their results and a harness's notices.
    """
    if isinstance(value, str):
        yield own_words(value)
    elif isinstance(value, Mapping):
        if not _is_from_harness(value):
            for key, item in value.items():
                if key not in _NOT_ASKED:
                    yield from evaluation_texts(item)
    elif isinstance(value, list | tuple):
        if (task := _task_of_run(value)) is not None:
            yield _Task(task)
        else:
            for item in value:
                yield from evaluation_texts(item)


def _is_from_harness(value: Mapping[str, object]) -> bool:
    return any(str(value.get(key)) in _NOT_ASKED for key in ("role", "from", "type"))


def _task_of_run(items: Sequence[object]) -> str | None:
    """If these are the messages of an agent's run, return the user's first request."""
    messages = [item for item in items if isinstance(item, Mapping)]
    asked = [m for m in messages if m.get("role", m.get("from")) in _USERS]
    later = messages[messages.index(asked[0]) :] if asked else []
    if len(later) <= _MOST_MESSAGES_OF_A_CHAT and not any(map(_is_from_harness, later)):
        return None
    said = (evaluation_texts({k: v for k, v in m.items() if k in _CONTENTS}) for m in asked)
    # Shorter strings, such as a part's type, are too short to match anything.
    requests = (" ".join(text for text in texts if len(text) > 12) for texts in said)
    return next(filter(None, requests), "")


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings_in(item)


def _texts_of(record: Record) -> Iterator[str]:
    if isinstance(record, Text):
        yield record.text
    for message in (message for chat in chats_of(record) for message in chat.messages):
        yield " ".join(message.texts())
        if message.reasoning or message.tool_calls:
            yield from _strings_in([message.reasoning, *(c.arguments for c in message.tool_calls)])


def _runs(words: Hashes) -> Iterator[tuple[int, Hashes]]:
    """Yield the hash of the run that starts at each word, for each length up to RUN."""
    runs = words
    for length in range(2, min(RUN, len(words)) + 1):
        runs = runs[:-1] * _ODD + words[length - 1 :]
        yield length, runs


class _Words:
    """The hash of every word in some texts, and the index of the text that each is in."""

    def __init__(self, texts: Sequence[str]) -> None:
        folded = [unicodedata.normalize("NFKC", text).casefold() + " " for text in texts]
        self._text = f" {''.join(folded)} "
        letters = np.frombuffer(self._text.encode("utf-32-le", "replace"), "<u4")
        kinds = _kinds()[letters]
        joined = (kinds[1:] == _LETTER) & (kinds[:-1] == _LETTER)
        self._starts = starts = np.flatnonzero((kinds[1:] != _OTHER) & ~joined) + 1
        self._ends = np.flatnonzero((kinds[:-1] != _OTHER) & ~joined) + 1
        lengths, bounds = self._ends - starts, offsets_of(list(map(len, folded)))
        self.owners: Numbers = np.searchsorted(bounds, starts - 1, side="right") - 1
        # Hash each letter with its position in its word, and sum over the word.
        places = ranges(np.zeros_like(starts), lengths).view(np.uint64)
        mixed = ((places << np.uint64(21)) + letters[kinds != _OTHER]) * _ODD
        mixed ^= mixed >> np.uint64(29)
        self.hashes: Hashes = np.add.reduceat(mixed * _ODD, offsets_of(lengths)[:-1])
        self.hashes ^= self.hashes >> np.uint64(32)

    def quote(self, first: int, count: int) -> str:
        return " ".join(self._text[self._starts[first] : self._ends[first + count - 1]].split())[
            :200
        ]


@cache
def _kinds() -> NDArray[np.uint8]:
    """Class each code point as _OTHER, _LETTER or _WORD."""
    kinds = np.zeros(0x110000, np.uint8)
    characters = "".join(map(chr, range(0x40000)))
    # Marks count as letters, or a Hindi word would fall apart at every vowel.
    kinds[:0x20000] = [unicodedata.category(c)[0] in "LMN" for c in characters[:0x20000]]
    for run in re.finditer(f"{_CJK}+", characters):
        kinds[run.start() : run.end()] = _WORD
    return kinds
