"""A JSON array, or pretty-printed objects one after another, read in constant memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenmill._base.errors import TokenmillError
from tokenmill._input.files.streams import Stream
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import Block, Rows
from tokenmill._input.formats.json.rows import add_json, skip_gap


class Scan(NamedTuple):
    # These are the chunk's positions just after each row, and of the array's own brackets.
    ends: list[int]
    brackets: list[int]
    # This is the first bracket that matches no other.
    stray: int | None


class Scanner:
    """Finds where rows end without parsing them, so that the workers can do the parsing.

    It is given consecutive chunks of an array of rows, or of bare rows one after another.
    """

    def __init__(self, in_array: bool) -> None:
        self._row_depth = int(in_array)
        self.depth = 0
        # The next chunk gets a quote before it if this one ends inside a string, and a backslash
        # if this one ends in the middle of an escape.
        self._prefix = b""

    def scan(self, chunk: bytes) -> Scan:
        data = np.frombuffer(self._prefix + chunk, np.uint8)
        # Setting this bit turns [ \ ] into { | }, so one comparison finds all six.
        braces = (data | 0x20) - ord("{")
        places = np.flatnonzero((braces < 3) | (data == 34) | (data == 44) | (data == 10))
        marks = data[places]

        slashes = places[marks == ord("\\")]
        order = np.arange(len(slashes))
        run_starts = np.maximum.accumulate(np.where(np.diff(slashes, prepend=-2) > 1, order, 0))
        escaped = np.zeros(len(data) + 1, np.bool_)
        escaped[slashes[(order - run_starts) % 2 == 0] + 1] = True

        quotes = np.cumsum((marks == ord('"')) & ~escaped[places])
        # No string holds a line break, so a stray quote misleads only to the end of its line.
        quotes -= np.maximum.accumulate(np.where(marks == ord("\n"), quotes, 0))
        outside = quotes % 2 == 0
        places = places[outside] - len(self._prefix)
        marks = marks[outside]
        self._prefix = b'"' * int(not outside[-1:].all()) + b"\\" * int(escaped[-1])

        opens, closes = (marks | 0x20) == ord("{"), (marks | 0x20) == ord("}")
        depths = self.depth + np.cumsum(opens.astype(np.int8) - closes)
        self.depth = int(depths[-1]) if len(depths) else self.depth
        ends = (depths == self._row_depth) & ((marks == ord("}")) | (marks == ord(",")))
        outer = (opens | closes) & (depths - opens < self._row_depth)
        stray = places[outer & ((depths < 0) | (marks >= ord("{")))]
        cuts = places[ends | outer] + 1
        return Scan(
            # In "}," both characters end the same row, so keep only the first.
            cuts[np.diff(cuts, prepend=-1) > 1].tolist(),
            places[outer].tolist(),
            int(stray[0]) if len(stray) else None,
        )


_REMEDY = "Correct its brackets and quotes, or copy the file again if it was cut off."


@dataclass(slots=True)
class JsonRows(Block):
    data: bytes
    # Each row ends at one of these places in `data`. Commas and spaces may come before a row.
    ends: list[int]
    # If the whole file is one line, rows are numbered instead.
    numbered: bool

    def rows(self, limit: int | None) -> Rows:
        rows, data = Rows(), self.data
        view, start, counted, line = memoryview(data), 0, 0, int(not self.numbered)
        for end in self.ends:
            if limit is not None and len(rows.values) >= limit:
                break
            if (start := skip_gap(data, start, end)) < end:
                line += 1 if self.numbered else data.count(b"\n", counted, start)
                counted = start
                add_json(rows, line, view[start:end])
            start = end
        rows.line_count = line if self.numbered else line - 1 + data.count(b"\n", counted)
        return rows


def cut_json(stream: Stream, name: str) -> Iterator[JsonRows]:
    scanner = Scanner(in_array=stream.head.startswith(b"[", skip_gap(stream.head)))
    numbered = b"\n" not in stream.head.strip()
    # `pending` is the text after the last whole row, and it starts on `line`.
    pending, line = bytearray(), 1

    def refuse(position: int, problem: str) -> TokenmillError:
        offset = stream.tell() - len(pending) + position
        row_line = line + pending.count(b"\n", 0, position)
        place = f"{name}, byte {offset:,}" if numbered else f"{name}:{row_line}"
        return TokenmillError(f"{place}: {problem}", _REMEDY)

    while chunk := stream.read(blocks.BLOCK_BYTES):
        ends, brackets, stray = scanner.scan(chunk)
        before = len(pending)
        pending += chunk
        if stray is not None:
            raise refuse(before + stray, "the JSON has a bracket that matches none")
        for bracket in brackets:
            pending[before + bracket] = ord(" ")
        if (before + ends[0] if ends else len(pending)) > blocks.MAX_ROW_BYTES:
            limit = f"the limit of {blocks.MAX_ROW_BYTES >> 20} MB"
            raise refuse(skip_gap(pending), f"the row never ends, or is over {limit}")
        if ends:
            data = bytes(memoryview(pending)[: before + ends[-1]])
            del pending[: len(data)]
            line += data.count(b"\n")
            yield JsonRows(data, [before + end for end in ends], numbered)
    # After a missing bracket, the rows cannot be told apart or counted.
    if scanner.depth:
        raise refuse(skip_gap(pending), "the JSON is cut off, or the row here is never closed")
    if pending:
        yield JsonRows(bytes(pending), [len(pending)], numbered)
