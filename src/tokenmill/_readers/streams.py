"""Bytes read once from start to end, with a look at the first of them."""

from collections.abc import Callable

HEAD_BYTES = 1 << 16


class Stream:
    def __init__(self, more: Callable[[int], bytes]) -> None:
        """`more(n)` gives some bytes, about n of them, and none only at the end."""
        self._more = more
        self._waiting = b""
        self.position = 0
        self.head = self.read(HEAD_BYTES)
        self.unread(self.head)

    def read(self, size: int) -> bytes:
        """Exactly `size` bytes unless the stream ends, so that cuts depend on the data alone."""
        pieces, count = [self._waiting], len(self._waiting)
        while count < size and (piece := self._more(size - count)):
            pieces.append(piece)
            count += len(piece)
        data = b"".join(filter(None, pieces))
        self._waiting = data[size:]
        self.position += min(size, count)
        return data[:size]

    def readinto(self, buffer: memoryview) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def unread(self, data: bytes) -> None:
        self._waiting = data + self._waiting
        self.position -= len(data)
