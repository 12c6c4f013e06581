"""A source of bytes as a buffered file that is read once, from start to end."""

import io
from collections.abc import Callable
from typing import Any

HEAD_BYTES = 1 << 16
# A file's read() allocates as many bytes as it is asked for, however few are left.
_MOST_AT_ONCE = 1 << 24


class Stream(io.BufferedReader):
    """`read(n)` gives exactly n bytes until the end, so blocks are cut alike from any source."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        """`read(n)` may give more or fewer than n bytes, but none only at the end."""
        self._source = _Raw(read)
        super().__init__(self._source, HEAD_BYTES)
        # The first bytes, for detecting the file's type. They are not consumed.
        self.head = self.peek()

    def unread(self, data: bytes) -> None:
        self._source.unread(data + self.read(len(self.peek())))


class _Raw(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._waiting = memoryview(b"")
        self._position = 0
        self._has_ended = False

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def unread(self, data: bytes) -> None:
        self._waiting = memoryview(data + self._waiting)
        self._position -= len(data)

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while room := len(buffer) - filled:
            data = self._waiting
            if not data and not self._has_ended:
                data = memoryview(self._read(min(room, _MOST_AT_ONCE)))
            if not data:
                self._has_ended = True
                break
            taken, self._waiting = data[:room], data[room:]
            buffer[filled : filled + len(taken)] = taken
            filled += len(taken)
        self._position += filled
        return filled
