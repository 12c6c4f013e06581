"""Bytes read once from start to end, with a look at the first of them."""

from collections.abc import Callable, Iterator

HEAD_BYTES = 1 << 16
# A file's read() sets aside as much memory as it is asked for.
_MOST_AT_ONCE = 1 << 24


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
        while count < size and (piece := self._more(min(size - count, _MOST_AT_ONCE))):
            pieces.append(piece)
            count += len(piece)
        data = b"".join(filter(None, pieces))
        self._waiting = data[size:]
        self.position += min(size, count)
        return data[:size]

    def chunks(self) -> Iterator[bytes]:
        return iter(lambda: self.read(_MOST_AT_ONCE), b"")

    def readinto(self, buffer: memoryview) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def unread(self, data: bytes) -> None:
        self._waiting = data + self._waiting
        self.position -= len(data)
