"""Finds where the rows of a JSON array end, without parsing them.

The cutter is serial, so this works on whole arrays of bytes, as simdjson's first stage does.
"""

from typing import NamedTuple

import numpy as np


class Scan(NamedTuple):
    # Positions in the chunk: just after each row, and of each bracket of the array itself.
    ends: list[int]
    brackets: list[int]
    # A bracket that cannot be where it is.
    stray: int | None


class Scanner:
    """Takes consecutive chunks of one array of rows, or of bare rows one after another."""

    def __init__(self, in_array: bool) -> None:
        self._row_depth = int(in_array)
        self.depth = 0
        # What puts the next chunk in the state in which the last one ended.
        self._prefix = b""

    def scan(self, chunk: bytes) -> Scan:
        data = np.frombuffer(self._prefix + chunk, np.uint8)
        # This bit is all that tells [ ] \ from { } |.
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
            # No row lies between two neighbouring marks, such as those of "},".
            cuts[np.diff(cuts, prepend=-1) > 1].tolist(),
            places[outer].tolist(),
            int(stray[0]) if len(stray) else None,
        )
