"""Tells `prune` that a build is using a cache, by a file there that the build keeps rewriting."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from tokenmill._output.store.places import Listed, Place

IN_USE = re.compile(r"\.in-use-since-([0-9]{1,12})-[0-9a-f]{8}")
_SECONDS_BETWEEN_BEATS = 30
_SECONDS_UNTIL_DEAD = 300


@contextmanager
def using(cache: Place) -> Iterator[None]:
    marker, done = cache / f".in-use-since-{int(time.time())}-{os.urandom(4).hex()}", Event()

    def write() -> None:
        # A shared cache may be one that this user can only read.
        with suppress(OSError):
            marker.write(b"")

    def beat() -> None:
        while not done.wait(_SECONDS_BETWEEN_BEATS):
            write()

    write()
    beating = Thread(target=beat, daemon=True)
    beating.start()
    try:
        yield
    finally:
        done.set()
        beating.join()
        with suppress(OSError):
            marker.remove()


def in_use_since(files: Iterable[Listed]) -> float | None:
    """Return when the oldest of the builds that are running began."""
    alive = (file for file in files if file.time > time.time() - _SECONDS_UNTIL_DEAD)
    return min((int(name[1]) for f in alive if (name := IN_USE.fullmatch(f.name))), default=None)
