"""A lock for stores such as S3, which have no locks of their own.

The build that created the highest-numbered file in a folder holds the lock, and rewrites that file
every second as a heartbeat. If the file stops changing, that build was killed, and whoever creates
the next number takes over.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from threading import Event, Thread

from tokenmill._output.store.contents import in_use
from tokenmill._output.store.places import Remote

_SECONDS_BETWEEN_BEATS = 1.0
_BEATS_TO_WAIT = 10


class Lease:
    def __init__(self, folder: Remote, output: str) -> None:
        self._folder, self._output = folder, output
        self._holder = os.urandom(8).hex().encode()
        self._number = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        last = self._last()
        if last and self._is_alive(last):
            raise in_use(self._output)
        self._number = last + 1
        self._folder.make()
        try:
            (self._folder / str(self._number)).create(self._holder)
        except FileExistsError:
            raise in_use(self._output) from None
        done = Event()
        beating = Thread(target=self._beat, args=(done,), daemon=True)
        beating.start()
        try:
            yield
        finally:
            done.set()
            beating.join()
            if self.is_ours():
                self._folder.remove()

    def is_ours(self) -> bool:
        return self._last() == self._number and self._read(self._number).startswith(self._holder)

    def confirm(self) -> None:
        if not self.is_ours():
            raise in_use(self._output)

    def _last(self) -> int:
        return max((int(name) for name in self._folder.sizes() if name.isdigit()), default=0)

    def _read(self, number: int) -> bytes:
        try:
            return (self._folder / str(number)).read()
        except FileNotFoundError:
            return b""

    def _is_alive(self, number: int) -> bool:
        first = self._read(number)
        for _ in range(_BEATS_TO_WAIT):
            time.sleep(_SECONDS_BETWEEN_BEATS)
            if self._read(number) != first:
                return True
        return False

    def _beat(self, done: Event) -> None:
        for beat in count():
            if done.wait(_SECONDS_BETWEEN_BEATS):
                return
            with suppress(OSError):
                if self.is_ours():
                    (self._folder / str(self._number)).write(self._holder, b" %d" % beat)
