"""An output on a disk. It is made in a hidden folder beside its place, and renamed into it."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tokenmill._base.errors import TokenmillError
from tokenmill._output.store.contents import has_our_report, in_use, refuse_foreign, remove_output
from tokenmill._output.store.places import Disk

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class OutputOnDisk:
    def __init__(self, name: str, target: Disk, overwrite: bool, inputs: Sequence[Path]) -> None:
        self._name, self._target, self._overwrite = name, target.path, overwrite
        self._inputs = inputs
        self.beside = Disk(target.path.parent / f".{target.path.name}.tokenmill")
        self._earlier = self.beside.path / "earlier"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other builds out, and clears all that an earlier one left but its blocks."""
        self._check()
        with self._locked():
            self._clear()
            # The build that held the lock, or the clearing, may have put a folder there.
            self._check()
            try:
                yield
            finally:
                self._clear()

    def publish(self, unfinished: str) -> None:
        self._check()
        new = self.beside.path / unfinished
        if self._target.exists() and any(self._target.iterdir()):
            if _exchange(new, self._target):
                return
            self._target.rename(self._earlier)
        new.replace(self._target)

    def _check(self) -> None:
        name, target = self._name, self._target
        if not target.exists():
            return
        if not target.is_dir():
            raise TokenmillError(f"{name} is a file", "Give -o a folder that does not exist yet.")
        if os.path.ismount(target) or target == Path.cwd():
            raise TokenmillError(
                f"{name} cannot be replaced, since it is a mount point or the current folder",
                f"Give -o a folder inside it, such as {Path(name) / 'data'}.",
            )
        if not (entries := [entry.name for entry in target.iterdir()]):
            return
        refuse_foreign(name, entries, has_our_report(Disk(target)))
        if not self._overwrite:
            raise TokenmillError(f"{name} holds an earlier build", "Replace it with --overwrite.")
        for file in self._inputs:
            if file.resolve().is_relative_to(target):
                raise TokenmillError(
                    f"the input {file} is inside {name}", "Give -o another folder."
                )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        self.beside.make()
        file = self.beside.path / "lock"
        lock = FileLock(file, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise in_use(self._name) from None
        try:
            yield
        finally:
            # Removed while it is still held, so that no other build can be holding this file.
            with suppress(OSError):
                file.unlink()
            lock.release()
            with suppress(OSError):
                self.beside.path.rmdir()

    def _clear(self) -> None:
        unfinished = list(self.beside.path.glob("unfinished*"))
        # A build that ended between its two renames gives the earlier output back.
        if self._earlier.exists() and unfinished and not self._target.exists():
            self._earlier.rename(self._target)
        for folder in [self._earlier, *unfinished]:
            remove_output(Disk(folder))


def _exchange(one: Path, other: Path) -> bool:
    """Swaps two folders in one step, where the system and the file system can."""
    if sys.platform != "linux":
        return False
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = _AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other)
    return rename is not None and rename(*paths, _RENAME_EXCHANGE) == 0
