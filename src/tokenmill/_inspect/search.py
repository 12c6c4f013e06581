"""Finds samples and dropped rows in an output. It reads as it goes, so its memory stays flat."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct, structs

from tokenmill._base.errors import TokenmillError, suggest
from tokenmill._base.tokens import PARTS, Flags
from tokenmill._inspect.show import BuiltFolder, Segment, ShownRow
from tokenmill._output.formats.origins import ShardOrigins

# A hit shows this many characters before its phrase, and after it.
_BEFORE, _AFTER = 30, 200
# A call begins with its tool's name, in every template, though an id may come first.
_TOKENS_WITH_THE_NAME = 48
# The arguments begin at their key, or else at a bracket that does not open the call's own object.
_ARGUMENTS = re.compile(
    r"""["'<](arguments|parameters?|arg_key)\b|[({](?!\s*["'](name|tool_\w+|id|type|function)["'])"""
)


class Filters(Struct, frozen=True, omit_defaults=True):
    # The phrase is found in any letter case.
    q: str = ""
    source: str = ""
    # This is any part of the file's path.
    file: str = ""
    split: str = ""
    shortest: int = 0
    longest: int = 0
    tool: str = ""
    warning: str = ""
    # The sample's row has an answer that is not trained for this reason.
    reason: str = ""


class Address(NamedTuple):
    split: str
    row: int
    # This is the sample's place in its row, from 1.
    number: int


class Hit(NamedTuple):
    address: Address
    # A pair has two sides, and any other sample one.
    sides: list[Segment]
    # This is the text before the phrase, the phrase and the text after it.
    around: tuple[str, str, str] | None


class Dropped(Struct):
    file: str
    line: int
    reason: str
    detail: str
    # An answer has its place in the chat here, and a whole row has none.
    message: int | None = None


class _Warned(Struct):
    code: str
    file: str
    lines: list[int]


class Search:
    def __init__(self, built: BuiltFolder, filters: Filters) -> None:
        self._built, self._filters = built, filters
        self._phrase = re.compile(re.escape(filters.q), re.IGNORECASE)
        self._tool = re.compile(rf"(?<![\w-]){re.escape(filters.tool)}(?![\w-])")

    def hits(
        self, after: Address | None = None, *, backwards: bool = False
    ) -> Iterator[Hit | None]:
        """Yield None for each row with no hit, so that a caller can give up on a long search."""
        built, step = self._built, -1 if backwards else 1
        splits = [name for name in built.row_counts if self._filters.split in ("", name)][::step]
        for split in splits[splits.index(after.split) if after and after.split in splits else 0 :]:
            start = after if after and after.split == split else None
            for shard in built.origins(split).shards(backwards=backwards):
                wanted = self._wanted(shard)
                if start:
                    wanted &= step * shard.rows >= step * start.row
                for number in np.unique(shard.rows[wanted])[::step].tolist():
                    own = wanted[slice(*np.searchsorted(shard.rows, [number, number + 1]))]
                    row = built.row(split, number)
                    for place in (np.flatnonzero(own) + 1)[::step].tolist():
                        address = Address(split, number, place)
                        if not start or (address < start if backwards else address > start):
                            yield self._hit(address, [s for s in row.segments if s.number == place])

    def _wanted(self, shard: ShardOrigins) -> Flags:
        filters = self._filters
        wanted = np.array([filters.source in ("", name) for name in shard.source_names])[
            shard.sources
        ]
        wanted &= np.array([filters.file in name for name in shard.file_names])[shard.files]
        for lines_of in self._lines:
            is_listed = np.zeros(len(wanted), np.bool_)
            for at, name in enumerate(shard.file_names):
                if name in lines_of:
                    is_listed |= (shard.files == at) & np.isin(shard.lines, lines_of[name])
            wanted &= is_listed
        flags: Flags = wanted
        return flags

    @cached_property
    def _lines(self) -> list[dict[str, list[int]]]:
        """For the warning and for the reason, list the lines of each file that have it."""
        warning, reason = self._filters.warning, self._filters.reason
        warned: dict[str, list[int]] = {}
        untrained: dict[str, list[int]] = {}
        for own in _listed(self._built, "warnings.jsonl", _Warned) if warning else ():
            if own.code == warning:
                warned.setdefault(own.file, []).extend(own.lines)
        for own in _listed(self._built, "dropped_answers.jsonl", Dropped) if reason else ():
            if own.reason == reason:
                untrained.setdefault(own.file, []).append(own.line)
        return [warned] * bool(warning) + [untrained] * bool(reason)

    def _hit(self, address: Address, sides: list[Segment]) -> Hit | None:
        filters, length = self._filters, max(side.depth + len(side.ids) for side in sides)
        if not filters.shortest <= length <= (filters.longest or length):
            return None
        if filters.tool and not any(map(self._calls_the_tool, sides)):
            return None
        for side in sides if filters.q else ():
            text = self._built.text_of(side.ids)
            # Folding the case first is several times faster than a search that ignores it.
            if filters.q.lower() in text.lower() and (found := self._phrase.search(text)):
                start, end = found.span()
                around = text[max(start - _BEFORE, 0) : start], found[0], text[end : end + _AFTER]
                return Hit(address, sides, around)
        return None if filters.q else Hit(address, sides, None)

    def _calls_the_tool(self, side: Segment) -> bool:
        if side.marks is None:
            return bool(self._tool.search(self._built.text_of(side.ids)))
        is_call = (side.marks % len(PARTS) == PARTS.index("calls")).view(np.int8)
        edges = np.flatnonzero(np.diff(is_call, prepend=0, append=0)).reshape(-1, 2).tolist()
        # One stretch holds all of an answer's calls, and a marker comes before each later one.
        is_marker = self._built.are_markers(side.ids)
        starts = (
            (at, stop)
            for start, stop in edges
            for at in (start, *(start + np.flatnonzero(is_marker[start:stop])).tolist())
        )
        heads = (side.ids[at : min(at + _TOKENS_WITH_THE_NAME, stop)] for at, stop in starts)
        return any(self._tool.search(_before_arguments(self._built.text_of(ids))) for ids in heads)


def matching_rows(built: BuiltFolder, filters: Filters) -> Iterator[ShownRow]:
    """Yield each sample that is found as a row of its own. Raise TokenmillError if none is."""
    known = {"source": [s["name"] for s in built.report["sources"]], "split": built.row_counts}
    for kind, names in known.items():
        if (given := getattr(filters, kind)) and given not in names:
            raise TokenmillError(f'the output has no {kind} "{given}"', suggest(given, names))
    hit = None
    for hit in filter(None, Search(built, filters).hits()):
        yield structs.replace(built.row(*hit.address[:2]), segments=hit.sides)
    if hit is None:
        raise TokenmillError("no sample matches")


def _before_arguments(call: str) -> str:
    return _ARGUMENTS.split(call, maxsplit=1)[0]


def dropped(built: BuiltFolder, filters: Filters) -> Iterator[Dropped]:
    """List the rows that were dropped, and then the answers that were left untrained."""
    for name in ("dropped.jsonl", "dropped_answers.jsonl"):
        for own in _listed(built, name, Dropped):
            is_wanted = filters.reason in ("", own.reason) and filters.file in own.file
            if is_wanted and filters.q.lower() in own.detail.lower():
                yield own


def untrained_answers(built: BuiltFolder, place: str) -> list[Dropped]:
    file, _, line = place.rpartition(":")
    own = _listed(built, "dropped_answers.jsonl", Dropped, having=f'"line":{line},'.encode())
    return [answer for answer in own if answer.file == file and answer.line == int(line)]


def _listed(built: BuiltFolder, name: str, kind: Any, having: bytes = b"") -> Iterator[Any]:
    if (path := built.file(name)).is_file():
        decode = msgspec.json.Decoder(kind).decode
        with built.reading(), path.open("rb") as lines:
            yield from (decode(line) for line in lines if having in line)
