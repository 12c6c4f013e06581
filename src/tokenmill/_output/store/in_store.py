"""Publishes an output in a store such as S3, which cannot rename.

The output is built under a hidden prefix and then copied into place, with its marker files last.
Workers write only under that prefix, so those of a build that was killed, or that lost its lease,
cannot damage another build's output.
"""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._output.store.contents import (
    MARKERS,
    refuse_foreign,
    refuse_users_files,
    remove_output,
)
from tokenmill._output.store.lease import Lease
from tokenmill._output.store.places import Remote


class OutputInStore:
    def __init__(self, target: Remote) -> None:
        parent, _, last = target.url.rpartition("/")
        if parent.endswith(":/"):
            raise UsageError(
                f"{target} is the root of a store",
                f"Use a folder in it, such as: -o {shlex.quote(f'{target}/data')}",
            )
        self._target = target
        self.beside = Remote(f"{parent}/.{last}.tokenmill")
        # This file exists while the output is being copied, and names the last file to copy.
        self._note = self.beside / "publishing"
        self._lease = Lease(self.beside / "leases", str(target))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other builds out, and clears what an earlier one left, except its blocks."""
        self._check()
        with self._lease.held():
            self._check()
            self._clear()
            try:
                yield
            finally:
                if self._lease.is_ours():
                    self._clear()

    def publish(self, unfinished: str) -> None:
        new = self.beside / unfinished
        names = new.sizes().keys()
        markers = [name for name in MARKERS if name in names]
        self._lease.confirm()
        self._check()
        self._note.write(markers[-1].encode())
        new.copy_to(self._target, sorted(names - set(markers)))
        self._lease.confirm()
        for marker in markers:
            new.copy_to(self._target, [marker])

    def _check(self) -> None:
        name, files = str(self._target), self._target.sizes().keys()
        if self._is_half_copied():
            refuse_foreign(name, files - self._copied_so_far())
        elif files:
            refuse_users_files(name, self._target, files)
            raise TokenmillError(
                f"{name} holds an earlier build, and a store cannot replace it in one step",
                "Give -o another folder, or delete that one first.",
            )

    def _is_half_copied(self) -> bool:
        return self._note.exists() and not (self._target / self._note.read().decode()).exists()

    def _copied_so_far(self) -> set[str]:
        """The files of the target that match a file of the unfinished output in name and size."""
        unfinished = {
            (name.partition("/")[2], size)
            for name, size in self.beside.sizes().items()
            if name.startswith("unfinished")
        }
        return {name for name, _ in self._target.sizes().items() & unfinished}

    def _clear(self) -> None:
        if self._is_half_copied():
            copied = self._copied_so_far()
            self._target.remove_files([name for name in MARKERS if name in copied])
            self._target.remove_files(sorted(copied - set(MARKERS)))
        self._note.remove()
        for folder in {name.partition("/")[0] for name in self.beside.sizes()}:
            if folder.startswith("unfinished"):
                remove_output(self.beside / folder)
