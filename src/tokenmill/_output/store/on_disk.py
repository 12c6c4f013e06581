"""Publishes an output on a disk: it is built in a hidden folder nearby, then renamed."""

import os
import shlex
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tokenmill._base.errors import TokenmillError
from tokenmill._output.store.contents import (
    FOLDERS,
    files_below,
    in_use,
    refuse_losses,
    refuse_users_files,
    remove_output,
)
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
        """Keeps other builds out, and clears what an earlier one left, except its blocks."""
        self._check()
        with self._locked():
            self._clear()
            # Another build may have just finished, or `_clear` may have restored an output.
            self._check()
            if self._target.exists():
                # Unfinished work is then as private as the output, and new files inherit the
                # output's group and default ACL. A read-only output must not stop the work.
                _copy_permissions(self._target, self.beside.path, stat.S_IRWXU)
            try:
                yield
            finally:
                self._clear()

    def publish(self, unfinished: str) -> None:
        self._check()
        new = self.beside.path / unfinished
        for folder in (*FOLDERS, "."):
            if (self._target / folder).is_dir() and (new / folder).is_dir():
                _copy_permissions(self._target / folder, new / folder)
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
                f"Use a folder inside it, such as: -o {shlex.quote(str(Path(name, 'data')))}",
            )
        if not any(target.iterdir()):
            return
        refuse_losses(name, Disk(target), self._inputs)
        refuse_users_files(name, Disk(target), list(files_below(target)))
        if not self._overwrite:
            raise TokenmillError(f"{name} holds an earlier build", "Replace it with --overwrite.")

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
            # Remove the file before releasing it. Afterwards, another build might hold it.
            with suppress(OSError):
                file.unlink()
            lock.release()
            with suppress(OSError):
                self.beside.path.rmdir()

    def _clear(self) -> None:
        unfinished = list(self.beside.path.glob("unfinished*"))
        # If a build was killed between the two renames of `publish`, restore the earlier output.
        if self._earlier.exists() and unfinished and not self._target.exists():
            self._earlier.rename(self._target)
        for folder in [self._earlier, *unfinished]:
            remove_output(Disk(folder))


def _copy_permissions(old: Path, new: Path, extra_mode: int = 0) -> None:
    """Copies a folder's owner, group, mode and ACLs, as far as this user and this disk allow."""
    status = old.stat()
    if hasattr(os, "chown"):
        # Any member may set the group, but only root may set the owner.
        for ids in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, *ids)
    with suppress(OSError):
        shutil.copystat(old, new)
        new.chmod(stat.S_IMODE(status.st_mode) | extra_mode)
        # `copystat` copied the old folder's times too.
        os.utime(new)


def _exchange(one: Path, other: Path) -> bool:
    """Swaps two folders in one step. Returns False where the system or the disk cannot."""
    if sys.platform != "linux":
        return False
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = _AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other)
    return rename is not None and rename(*paths, _RENAME_EXCHANGE) == 0
